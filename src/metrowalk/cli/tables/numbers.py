"""A column's numbers, read in the one decimal convention that the file supports; and rows of totals."""

import re

import numpy as np

from metrowalk.cli.tables.cells import Cell, is_number, label, number, word
from metrowalk.cli.tables.table import HEAD_ROWS, Table

TOTAL = re.compile(
    r"((grand|sub) ?-?)?totals?\b.*|.* totals?|sum|summe|gesamt|insgesamt|totale|totaal|somme"
    r"|合計|総計|総数|計"
)
TOTAL_TOLERANCE = 0.01  # Published totals differ from the sum of their rounded parts.
MAX_COUNT = 2**53  # Floats hold every whole number up to here.


def read_numbers(table: Table, index: int, *, whole: bool = False) -> np.ndarray:
    """A column of finite numbers that are not negative, or an error that names the first line that is not."""
    distinct, codes = table.column(index)
    # A column of shares is as good as one of weights, if all of it is shares.
    shares = not whole and all(label(cell).endswith("%") for cell in distinct)
    bare = [label(cell)[:-1] for cell in distinct] if shares else distinct

    def fault(is_bad: np.ndarray, problem: str) -> ValueError:
        text = label(distinct[is_bad.argmax()])[:60]
        shown = repr(text) if text else "the empty cell"
        return table.fault(is_bad[codes].argmax(), f"{shown} in {table.title(index)} {problem}")

    def refuse(is_bad: np.ndarray, problem: str) -> None:
        if is_bad.any():
            raise fault(is_bad, problem)

    # A row for each decimal mark, with NaN where a cell is no number under it.
    marks = table.options.decimal or ".,"
    readings = np.array([[number(cell, mark) for cell in bare] for mark in marks], float)
    failed = np.isnan(readings)
    convention = f" with --decimal {marks!r}" if len(marks) == 1 else ""
    cure = "Correct it, remove the row, or give --header-line if it is the header."
    refuse(failed.all(axis=0), f"is not a number{convention}. {cure}")
    refuse(failed.cumsum(axis=1).all(axis=0), "and a number above it use different decimal marks.")
    readings = readings[~failed.any(axis=1)]
    refuse(readings[0] < 0, "is negative.")
    refuse(readings[0] > (MAX_COUNT if whole else np.finfo(float).max), "is too large.")

    if (values := _settle(table, readings, whole)) is None:
        differ = readings[0] != readings[1]
        point, comma = readings[:, differ.argmax()]
        both = f"is {point:.15g} with --decimal point, or {comma:.15g} with --decimal comma."
        raise fault(differ, f"{both} Say which.")
    refuse(whole & (values % 1 != 0), "is not a whole number, as a count must be.")
    return values[codes]


def _settle(table: Table, readings: np.ndarray, whole: bool) -> np.ndarray | None:
    """The right reading of a column such as 1,234, with a point or with a comma, from what else is known."""
    # Where the comma is the decimal mark, programs separate with semicolons.
    if (readings[0] == readings[-1]).all() or table.delimiter == ",":
        return readings[0]
    if whole and len(fitting := readings[(readings % 1 == 0).all(axis=1)]) == 1:
        return fitting[0]
    # A point elsewhere proves little, since 1.2 may be a section or a version. A decimal comma is proof.
    others = (cell for row in table.rows[:HEAD_ROWS] for cell in row)
    return readings[1] if any(number(cell, ".") is None and is_number(cell) for cell in others) else None


def is_total(cell: Cell) -> bool:
    return TOTAL.fullmatch(word(cell).rstrip(":")) is not None


def drop_totals(table: Table, labels: int | None, columns: np.ndarray) -> np.ndarray:
    """The columns, each a row of this array, without the rows of totals, which leave the table too."""
    if table.options.totals == "keep" or len(table.rows) < 2:
        return columns
    names = ["" if labels is None else row[labels] for row in table.rows]
    totals = set(filter(is_total, dict.fromkeys(names)))
    marked = np.array([name in totals for name in names])
    sums = columns[:, ~marked].sum(axis=1)
    for at in np.flatnonzero(marked).tolist():
        if table.options.totals != "drop" and not np.allclose(columns[:, at], sums, TOTAL_TOLERANCE, 0):
            problem = "the row is marked as a total, but is not the sum of the others."
            raise table.fault(at, f"{problem} Say what to do with --totals drop or --totals keep.")
    for at in (0, -1):
        is_sum = not marked.any() and np.allclose(2 * columns[:, at], sums, 1e-9, 0)
        is_unnamed = at and labels is not None and not label(table.rows[at][labels])
        # The sum alone is no proof: the weights 1, 2, 3 end in one.
        if is_sum and (is_unnamed or any(map(is_total, table.rows[at]))):
            marked[at] = True
        elif is_sum and len(table.rows) > 3:
            table.notes.append(f"Line {table.lines[at]} is the sum of the others. If a total, remove it.")
    for at in np.flatnonzero(marked)[::-1].tolist():
        table.drop(at, "it is a total")
    return columns[:, ~marked]
