"""The files that a command writes: checked before the run, and each replaced in one step after it."""

import os
import tempfile
from argparse import Namespace
from pathlib import Path

from metrowalk.cli.keeping import figure_mark, place_for_view, saved_run
from metrowalk.cli.terminal import as_json, as_text
from metrowalk.report.page_content import Report
from metrowalk.results.atomic import replacing

OUTPUT_FLAGS = ("out", "checkpoint", "plot", "report")
INPUT_ARGUMENTS = ("file", "source", "prior")
SUFFIXES = {"plot": (".png", ".svg", ".pdf", ".jpg", ".jpeg"), "report": (".html", ".htm")}


def check_outputs(arguments: Namespace) -> None:
    """Refuse an output that could not be written, or that would replace an input or another output."""
    given = vars(arguments)
    inputs = [Path(given[name]) for name in INPUT_ARGUMENTS if os.path.exists(given.get(name) or "")]
    taken = dict.fromkeys(inputs, "an input")
    for name in OUTPUT_FLAGS:
        if (path := given.get(name)) is None:
            continue
        for other, role in taken.items():
            if _same_file(path, other):
                raise ValueError(f"--{name} {path} is also {role}. Give it another name.")
        taken[path] = f"the file of --{name}"
        if name in SUFFIXES and path.suffix.lower() not in SUFFIXES[name]:
            raise ValueError(f"--{name} {path} must end in one of {', '.join(SUFFIXES[name])}.")
        _check_writable(path, f"--{name} {path}")
    # A model may read its data from any file, a netCDF one included, so only an earlier run is replaced.
    if (out := given.get("out")) and out.exists() and out.stat().st_size and saved_run(out) is None:
        raise ValueError(f"--out {out} exists, and is not a saved run from --out. Give it another name.")


def deliver(report: Report, arguments: Namespace) -> None:
    """Print the report, then save its figure and its page. A failure of the one does not cost the other."""
    try:
        print(as_json(report) if arguments.json else as_text(report), flush=True)
    finally:
        if arguments.plot and report.illustrations:
            figure = report.illustrations[0].draw()
            with replacing(plot := place_for_view(arguments.plot, report)) as file:
                figure.savefig(file, format=plot.suffix[1:].lower(), **figure_mark(plot, report))
        if arguments.report:
            from metrowalk.report.page import render_page

            page = render_page(report)
            with replacing(place_for_view(arguments.report, report)) as file:
                file.write(page.encode())


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _check_writable(path: Path, what: str) -> None:
    if path.exists() and not path.is_file():
        raise ValueError(f"{what} is a folder or a device. Give the name of a file.")
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"{what} is read-only.")
    folder = Path(os.path.realpath(path)).parent
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"{what} cannot be written in the folder {folder}: {error.strerror}.") from None
