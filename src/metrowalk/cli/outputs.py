"""The files that a command writes: checked before the run, and each replaced in one step after it."""

import os
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from metrowalk.cli.advice import with_flags
from metrowalk.cli.keeping import figure_mark, place_for_view, saved_run
from metrowalk.cli.summaries import FAILED
from metrowalk.cli.terminal import as_json, as_text
from metrowalk.report.page_content import Draws, Report
from metrowalk.results.atomic import replacing

OUTPUT_FLAGS = ("out", "checkpoint", "plot", "report", "latex")
INPUT_ARGUMENTS = ("file", "source", "prior")
SUFFIXES = {
    "plot": (".png", ".svg", ".pdf", ".jpg", ".jpeg"),
    "report": (".html", ".htm"),
    "latex": (".tex",),
}


def check_outputs(arguments: Namespace) -> None:
    """Refuse an output that could not be written, or that would replace an input or another output."""
    given = vars(arguments)
    if given.get("figure") and not arguments.plot:
        raise ValueError("--figure chooses what --plot saves. Add --plot FILE.")
    if given.get("show") and not (arguments.plot or arguments.report or arguments.latex):
        raise ValueError("--show chooses what --plot, --report and --latex show. Add one of them.")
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
    """Print the report, then save its files. A failure of the one does not cost the other."""
    report = with_flags(report, arguments.command)
    try:
        print(as_json(report) if arguments.json else as_text(report), flush=True)
    finally:
        try:
            if report.draws and arguments.show:
                report = replace(report, draws=_with_names(report.draws, arguments.show))
        finally:  # The names are known only after the run, so a slip in them must not cost its files.
            _save_files(report, arguments)


def _with_names(draws: Draws, given: list[str]) -> Draws:
    """A group may be given by its label alone."""
    result = draws.result
    rows = [column.name for column in result.columns()]
    known = {str(label): f"theta[{label}]" for label in result.labels.get("theta", [])}
    known |= {name: name for name in [*result, *rows]}
    if unknown := [name for name in given if name not in known]:
        raise ValueError(
            f"--show: nothing is named {unknown[0]!r}, so the files show the usual choice. The names are "
            f"{rows!r:.200}."
        )
    return replace(draws, names=[known[name] for name in given])


def _save_files(report: Report, arguments: Namespace) -> None:
    draws = report.draws
    if draws and arguments.latex:
        mark = f"% {FAILED}\n" if report.problems else ""
        with replacing(place_for_view(arguments.latex, report)) as file:
            file.write((mark + draws.result.medians(names=draws.names).to_latex()).encode())
    if arguments.plot:
        if draws and (arguments.figure or not report.illustrations):
            figure = draws.result.plot(arguments.figure, draws.names, prob=draws.prob)
        else:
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
