"""What one cell holds: a label, a word, or a number in either decimal convention."""

import re
import unicodedata

from metrowalk.results.digits import DIRECTION_CONTROLS, printable

# Only workbooks give floats, and those need no decimal convention.
Cell = str | float

MISSING_WORDS = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "n.a", "#n/a", "<na>", "nan", "null", "missing"}
)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two before the last group of three are the Indian way: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{thousands} '’_]\d{{3}})+|(?:,\d\d)+,\d{{3}})"
    fraction = rf"[{decimal}]\d*"
    return re.compile(
        rf"[+-]?(?:{grouped}(?:{fraction})?|(?:\d+(?:{fraction})?|[{decimal}]\d+)(?:[eE][+-]?\d+)?)", re.ASCII
    )


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
# Text that was copied from a web page, or typed right to left, carries these unseen.
_UNSEEN = str.maketrans("", "", DIRECTION_CONTROLS)
_TO_PYTHON = {".": str.maketrans("", "", ", '’_"), ",": str.maketrans(",", ".", ". '’_")}


def _seen(text: str) -> str:
    return text if text.isascii() else text.translate(_UNSEEN)


def number(cell: Cell, decimal: str) -> float | None:
    """The cell's value where `decimal` is the decimal mark, or None if it is no such number."""
    if not isinstance(cell, str):
        return cell
    if cell.isdecimal():
        return float(cell)
    text = unicodedata.normalize("NFKC", _seen(cell)).strip().replace("−", "-")
    if not _PATTERNS[decimal].fullmatch(text) or (decimal == "," and text.count(",") > 1):
        return None
    return float(text.translate(_TO_PYTHON[decimal]))


def numbers(cell: Cell) -> list[float]:
    """The cell's value with a decimal point and with a decimal comma, where it has one."""
    return [value for mark in ".," if (value := number(cell, mark)) is not None]


def is_number(cell: Cell) -> bool:
    return bool(numbers(cell))


def label(cell: Cell) -> str:
    """The cell as a name: one spelling for accents, and single spaces."""
    if not isinstance(cell, str):
        return f"{cell:.15g}"
    if cell.isascii() and cell.isalnum():  # Most cells, and they have nothing to change.
        return cell
    return printable(" ".join(unicodedata.normalize("NFC", _seen(cell)).split()))


def word(cell: Cell) -> str:
    """The cell as it is compared with a column name or an outcome: in any case and width."""
    return label(unicodedata.normalize("NFKC", label(cell)).casefold().replace("_", " "))


def plain(cell: Cell) -> str:
    """One spelling for an outcome or a group, which may end in a full stop."""
    return word(cell).removesuffix(".")
