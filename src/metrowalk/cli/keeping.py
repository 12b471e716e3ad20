"""A run that has not converged never replaces the file of a better one. It goes beside it."""

import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from metrowalk.cli.summaries import FAILED
from metrowalk.report.page_content import Report
from metrowalk.results.digits import printable
from metrowalk.results.result import Result


def saved_run(path: Path) -> Result | None:
    """The run that --out saved there. None for any other file, and for a checkpoint, which holds more."""
    import h5py

    from metrowalk.results.files import load

    try:
        return load(path) if h5py.is_hdf5(path) else None
    except (ValueError, OSError):
        return None


def place_for_draws(path: Path, result: Result) -> Path:
    def is_no_better(file: Path) -> bool:
        earlier = saved_run(file)
        return earlier is not None and not earlier.converged and _size(earlier) <= _size(result)

    return path if result.converged else _free_place(path, is_no_better, "the draws")


def place_for_view(path: Path, report: Report) -> Path:
    """For a page or a figure. One of a run that has not converged holds the sentence that says so."""
    if not report.problems:
        return path
    return _free_place(path, lambda file: FAILED.encode() in file.read_bytes(), "the new one")


def figure_mark(path: Path, report: Report) -> dict[str, Any]:
    """The keywords of savefig that put that sentence in a figure's metadata."""
    if not report.problems:
        return {}
    is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
    return {"pil_kwargs": {"comment": FAILED}} if is_jpeg else {"metadata": {"Title": FAILED}}


def _free_place(path: Path, is_no_better: Callable[[Path], bool], what: str) -> Path:
    """The first of run.nc, run.partial.nc, run.partial-2.nc, ... at which nothing would be lost."""
    place, numbers = path, count(1)
    while place.exists() and not (place.is_file() and (not place.stat().st_size or is_no_better(place))):
        number = next(numbers)
        place = path.with_stem(f"{path.stem}.partial{f'-{number}' * (number > 1)}")
    if place != path:
        kept = f"kept the earlier {path}, since this run has not converged. Look for {what} in {place}."
        print(f"metrowalk: {printable(kept)}", file=sys.stderr)
    return place


def _size(result: Result) -> int:
    return sum(draws.size for draws in result.draws.values())
