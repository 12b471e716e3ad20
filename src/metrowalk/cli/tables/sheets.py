"""A file's rows of cells, from delimited text or from a workbook."""

import csv
import gc
import io
import re
from collections.abc import Iterable
from itertools import groupby, islice
from pathlib import Path

from metrowalk.cli.tables.cells import Cell, is_number, word
from metrowalk.cli.tables.table import ReadOptions, Table

MAX_FILE_BYTES = 256 * 2**20  # Millions of rows; the cells take some 20 times the file's size in memory.
MAX_SHEET_CELLS = 50_000_000
WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp932", "cp1252")
DELIMITERS = "\t;,|"  # A tie goes to the earlier: a comma is the likeliest to be part of a value.
ONE_COLUMN = "\x1f"  # A delimiter that no table holds.
DECLARATION = re.compile(r'"?sep=(.)[^\r\n]*', re.IGNORECASE)  # Excel's first line.
SAMPLE_LINES = 200


def read_sheets(path: Path, options: ReadOptions) -> list[Table]:
    """The visible sheets of a workbook, or the one sheet that a text file is."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB. Total its rows first.")
    if not content:
        raise ValueError(f"{path} is empty.")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _workbook_sheets(path, content, options)
    return [_text_sheet(path, content, options)]


def _workbook_sheets(path: Path, content: bytes, options: ReadOptions) -> list[Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    wanted = options.sheet
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [
            book.get_sheet_by_name(each.name)
            for each in book.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet
            and (word(each.name) == word(wanted) if wanted else each.visible == SheetVisibleEnum.Visible)
        ]
    except CalamineError as error:
        raise ValueError(f"{path} is not a workbook that can be read ({error}). Save it as xlsx.") from None
    if not sheets:
        raise ValueError(f"{path} has no such sheet. Give --sheet one of: {', '.join(book.sheet_names)}.")
    if sum((sheet.total_height + 1) * (sheet.total_width + 1) for sheet in sheets) > MAX_SHEET_CELLS:
        raise ValueError(f"{path} spans more than the limit of {MAX_SHEET_CELLS:,} cells.")
    found = []
    for sheet in sheets:
        grid = enumerate(sheet.to_python(skip_empty_area=False), 1)
        rows = {at: list(map(_workbook_cell, row)) for at, row in grid if "".join(map(str, row)).strip()}
        notes = [f"Read the sheet {sheet.name!r}. Choose another with --sheet."] * (len(sheets) > 1)
        found.append(Table(path, options, None, list(rows.values()), list(rows), notes))
    return found


def _workbook_cell(value: object) -> Cell:
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else str(value)


def _text_sheet(path: Path, content: bytes, options: ReadOptions) -> Table:
    from chardet import detect

    encoding = (
        options.encoding or detect(content, max_bytes=len(content), include_encodings=ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise ValueError(
            f"{path} holds control characters. Save it as CSV or xlsx, or give --encoding utf-8."
        )
    try:
        text = content.decode(encoding).removeprefix("\ufeff").replace("\0", "")
    except (UnicodeDecodeError, LookupError) as error:
        raise ValueError(f"{path} cannot be read as {encoding} ({error}). Name its --encoding.") from None
    is_sure = options.encoding or text.isascii() or encoding.lower().startswith("utf")
    notes = [] if is_sure else [f"Read the text as {encoding}. If names look wrong, give --encoding."]

    declared = DECLARATION.match(text)
    delimiter = options.delimiter or (declared[1] if declared else _find_delimiter(path, text))
    file = io.StringIO(text[declared.end() :] if declared else text, newline="")
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list = []
    lines, line = [], 1
    gc.disable()  # Rows hold no cycles, and searching them for some would take longer than reading them.
    try:
        for row in reader:
            if "".join(row).strip():
                rows.append(row)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: a quotation mark does not end its value ({error}).") from None
    finally:
        gc.freeze()
        gc.enable()
    return Table(path, options, delimiter, rows, lines, notes)


def _find_delimiter(path: Path, text: str) -> str:
    numbered = enumerate(islice(io.StringIO(text[: 2**20], newline=None), SAMPLE_LINES), 1)
    sample = {at: line.strip(" \n")[: csv.field_size_limit()] for at, line in numbered if line.strip()}
    lines = list(sample.values())
    split = {
        mark: [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in lines]
        for mark in DELIMITERS
    }
    # A table is an unbroken run of lines that the delimiter splits; titles and notes split by chance.
    run = {mark: _longest_run(len(row) > 1 for row in rows) for mark, rows in split.items()}
    rivals = [mark for mark in DELIMITERS if run[mark] and 2 * run[mark] >= max(run.values())]
    shared = [at for at in range(len(lines)) if all(len(split[mark][at]) > 1 for mark in rivals)]

    def fit(mark: str) -> tuple[int, int]:
        return sum(len(cell) for at in shared for cell in split[mark][at] if is_number(cell)), run[mark]

    best = max(rivals, key=fit, default=ONE_COLUMN)
    lone = [at for at, line in enumerate(lines) if is_number(line)]
    if best != "," or not lone or (lone[0] == 0 and len(lone) < len(lines)):
        return best
    # Lines such as 1,5 are one number or two. The line above them shows which, as does a line with no comma.
    if lone[0]:
        return "," if len(split[","][lone[0] - 1]) > 1 else ONE_COLUMN
    if run[","] < len(lines):
        return ONE_COLUMN
    raise ValueError(
        f"{path}, line {next(iter(sample))}: {lines[0]!r} is one number or two. "
        "Say which with --delimiter none or --delimiter comma."
    )


def _longest_run(flags: Iterable[bool]) -> int:
    return max((sum(run) for _, run in groupby(flags)), default=0)
