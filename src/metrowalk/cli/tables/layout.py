"""Find the table in a sheet. A row that holds a value is data, however it starts: #1 may be an island."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from statistics import median_high

from metrowalk.cli.tables.cells import MISSING_WORDS, Cell, is_number, label, word
from metrowalk.cli.tables.sheets import read_sheets
from metrowalk.cli.tables.table import HEAD_ROWS, ReadOptions, Table, some

NOTE = re.compile(r"#(?!\d|\w+[/!?])|[*†※]|```|.*(\D[:：]|[:：]\D)")  # Not #1, #DIV/0! or 10:30.
UNIT = re.compile(r"[-–—:$€£¥%#]*|\(.*\)|\[.*\]")
SPOILT_NUMBER = re.compile(r"#\w+[/!?]|inf$|[^(\[]*\b(?!(19|20)\d\d\b)\d")  # Such as "about 170".
DATA = frozenset({"value", "year", "echo"})

Shape = Counter[str]  # How many of a row's filled cells are of each kind.
Opposites = Sequence[Collection[str]]  # Words that fill a column together, such as yes and no.


def read_table(
    path: Path, options: ReadOptions, names: Collection[str | None], values: Opposites = ()
) -> Table:
    """The table in a CSV, TSV or workbook. `names` would mark its header, and `values` a row of data."""
    shapes = partial(_shapes, names={word(name) for name in names if name}, values=values)

    def promise(table: Table) -> tuple[bool, bool, bool]:
        """How much a sheet looks like the table, rather than the notes that go with it."""
        kinds = sum(shapes(table.rows[:HEAD_ROWS]), Shape())
        return bool(kinds["value"] or kinds["year"]), "name" in kinds, bool(kinds)

    table = max(read_sheets(path, options), key=promise)
    if not table.rows:
        raise ValueError(f"{path} is empty.")
    header, first = _find_header(table, shapes(table.rows[:HEAD_ROWS]))
    table.names = [""] * len(table.rows[first]) if header is None else list(map(label, table.rows[header]))
    del table.rows[:first], table.lines[:first]
    if not table.rows:
        raise ValueError(f"{path} has no rows below its header.")
    if min(len(table.rows), len(table.names)) > 1 and all(map(UNIT.fullmatch, map(label, table.rows[0]))):
        table.drop(0, "it holds units")
    _drop_footnotes(table, shapes(table.rows[-HEAD_ROWS:][::-1]))
    _square(table)
    return table


def _shapes(rows: list[list[Cell]], names: Collection[str], values: Opposites) -> list[Shape]:
    """Each row's shape, judged against the rows after it."""

    def kind(cell: str, later: set[str]) -> str:
        if is_number(cell):
            return "year" if re.fullmatch(r"(19|20)\d\d", cell) else "value"  # A year may name a column.
        # "success" heads a column of 1 and 0, but is a value in a column with "failure".
        kin = {other for words in values if cell in words for other in words}
        if kin and (kin & later or not (cell in names or any(map(is_number, later)))):
            return "value"
        return "name" if cell in names else "echo" if cell in later or cell in MISSING_WORDS else "text"

    found, columns = [], defaultdict[int, set[str]](set)
    for row in reversed(rows):
        found.append(Shape())
        for index, cell in enumerate(map(word, row)):
            if cell:
                found[-1][kind(cell, columns[index])] += 1
                columns[index].add(cell)
    return found[::-1]


def _is_marked(row: list[Cell]) -> bool:
    return NOTE.match(next(filter(None, map(label, row)), "")) is not None


def _find_header(table: Table, head: list[Shape]) -> tuple[int | None, int]:
    """The position of the header, if there is one, and of the first row of data."""
    rows, lines, given = table.rows, table.lines, table.options.header_line
    if given and given not in lines[:-1]:
        raise ValueError(f"--header-line {given} is empty in {table.path}, or has no rows below it.")
    if given is not None:
        return (lines.index(given), lines.index(given) + 1) if given else (None, 0)
    # A title fills one cell, so it cannot head several columns.
    width = min(2, median_high(shape.total() for shape in head[len(head) // 2 :]))
    wide = [at for at, shape in enumerate(head) if shape.total() >= width]
    first = next((at for at in wide if DATA & head[at].keys()), len(head))
    # Below rows of data, one usual name is likelier to be a label, such as Total.
    named = [at for at in wide if head[at]["name"] > (at > first) and not head[at]["value"]]
    top = next((at for at in wide if not _is_marked(rows[at])), wide[0])
    question = "this is a heading or a row of data. Give --header-line the header's line, or 0 for none."
    if named or DATA.isdisjoint(head[top]):
        columns = zip(rows[top], rows[min(first, len(rows) - 1)], strict=False)
        if not named and any(SPOILT_NUMBER.match(word(cell)) and is_number(below) for cell, below in columns):
            raise table.fault(top, question)
        top = max(named, key=lambda at: (head[at]["name"], head[at].total()), default=top)
        if above := [lines[at] for at in range(top) if head[at]["value"]]:
            table.notes.append(f"Left out line {some(above)}, above the header.")
        return top, top + 1
    if head[first]["year"] and not head[first]["value"]:
        raise table.fault(first, question)
    # A title that touches the data, and has its columns, may as well be a label whose number is missing.
    touches = first and lines[first - 1] == lines[first] - 1 and len(rows[first - 1]) == len(rows[first])
    if touches and label(rows[first - 1][0]) and not _is_marked(rows[first - 1]):
        raise table.fault(first - 1, question)
    return None, first


def _drop_footnotes(table: Table, upwards: list[Shape]) -> None:
    """A note holds no value. It has a mark that the first row lacks, or is prose below an empty row."""
    rows, lines, count = table.rows, table.lines, 0
    for at, shape in enumerate(upwards[:-1], 1):
        is_marked = _is_marked(rows[-at]) and not _is_marked(rows[0])
        text = " ".join(map(word, rows[-at])).strip()
        if shape["value"] or shape["echo"] or (shape["year"] and not (is_marked and ":" in text)):
            break
        is_apart = lines[-at] > lines[-at - 1] + 1 and shape.total() == 1 < len(table.names)
        if is_marked or (is_apart and (" " in text or at > 1)):
            count = at
    for _ in range(count):
        table.drop(-1, "it is a note below the table")


def _square(table: Table) -> None:
    """Give every row one cell for each column, and refuse a row that a stray delimiter has shifted."""
    width = len(table.names)
    for at in [at for at, row in enumerate(table.rows) if len(row) != width]:
        row = table.rows[at]
        if any(map(label, row[width:])):
            raise table.fault(
                at,
                f"{len(row)} values for {width} columns. Put quotation marks around a value that holds "
                f"{table.delimiter!r}, or give --delimiter or --header-line.",
            )
        table.rows[at] = row[:width] + [""] * (width - len(row))
    # A header that ends in a comma leaves room for the 207 of an unquoted 953,207.
    if table.delimiter == "," and any(table.names) and not table.names[-1]:
        spare = max(index for index, name in enumerate(table.names) if name) + 1
        for at, row in enumerate(table.rows):
            if is_number(row[spare]) and is_number(row[spare - 1]):
                raise table.fault(
                    at,
                    f"{row[spare]!r} is in a column with no name. Name the column, or put quotation marks "
                    "around a number that holds a comma.",
                )
