"""A report, or an error, as text for a terminal or a pipe."""

import json
import math
import shutil
import sys
import textwrap
from typing import Any

from rich.cells import cell_len

from metrowalk.cli.advice import in_flags
from metrowalk.report.page_content import Report, TextTable
from metrowalk.results.digits import printable

WIDEST_PROSE = 100
PRINTED_ROWS = 250


def as_text(report: Report) -> str:
    width = max((len(name) for name, _ in report.facts), default=0) + 2
    blocks = [
        [printable(report.title)],
        _table_lines(report.table),
        [f"{name + ':':{width}}{printable(value)}" for name, value in report.facts],
        *(
            [printable(section.heading), *(f"  {printable(line)}".rstrip() for line in section.lines)]
            for section in report.sections
        ),
        [
            _wrapped(report.verdict),
            *(_wrapped(f"Problem: {problem}") for problem in report.problems),
            *(_wrapped(f"Note: {note}") for note in report.notes),
        ],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_json(report: Report) -> str:
    words = {"verdict": report.verdict, "problems": list(report.problems), "notes": list(report.notes)}
    return json.dumps(_plain(report.data() | words), indent=2, default=str, allow_nan=False)


def complain(error: Exception, command: str) -> None:
    named = isinstance(error, OSError) and error.filename
    message = f"{error.filename}: {error.strerror}." if named else str(error)  # type: ignore[attr-defined]
    lines = in_flags("\n".join([message, *getattr(error, "__notes__", [])]), command).split("\n")
    print("metrowalk: " + "\n".join(map(printable, lines)), file=sys.stderr)


def _table_lines(table: TextTable) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (table.columns, *table.rows[:PRINTED_ROWS])]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]))
    omitted = table.omitted + len(table.rows[PRINTED_ROWS:])
    return [*lines, *([f"... and {omitted:,} more rows, which --json lists"] if omitted else [])]


def _wrapped(text: str) -> str:
    """Prose folded for a terminal; a pipe gets whole lines, to search."""
    if not sys.stdout.isatty():
        return printable(text)
    width = min(shutil.get_terminal_size().columns, WIDEST_PROSE)
    return textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False)


def _plain(value: Any) -> Any:
    """The value as JSON can hold it: no NumPy types, and null for NaN or infinity."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
