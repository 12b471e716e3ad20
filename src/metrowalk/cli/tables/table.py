"""Rows of cells with their lines in the file, and the columns that a command asks for."""

import re
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Self

import numpy as np

from metrowalk.cli.tables.cells import MISSING_WORDS, Cell, is_number, label, word

HEAD_ROWS = 100  # The header is sought, and a column's kind judged, in this many rows.
LISTED = 10  # Lines or values named in one message.


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about the file; None leaves it to the reader."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    totals: str | None = None
    spellings: str | None = None

    @classmethod
    def from_flags(cls, arguments: Namespace) -> Self:
        return cls(**{each.name: vars(arguments).get(each.name) for each in fields(cls)})


@dataclass
class Table:
    path: Path
    options: ReadOptions
    delimiter: str | None  # None for a workbook.
    rows: list[list[Cell]]  # Those that are not empty.
    lines: list[int]  # Where each starts in the file, from 1.
    notes: list[str]  # What was left out or assumed, for the command to show.
    names: list[str] = field(default_factory=list)  # Empty where a column has no name.

    def column(self, index: int) -> tuple[list[Cell], np.ndarray]:
        """The distinct cells, and each row's position among them. A million rows may hold only a few."""
        positions: dict[Cell, int] = {}
        codes = [positions.setdefault(row[index], len(positions)) for row in self.rows]
        return list(positions), np.array(codes)

    def title(self, index: int) -> str:
        return f"column {self.names[index]!r}" if self.names[index] else f"column {index + 1}"

    def fault(self, row: int | np.integer, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.lines[row]}: {problem}")

    def drop(self, row: int, reason: str) -> None:
        self.notes.append(f"Left out line {self.lines[row]}: {reason}.")
        del self.rows[row], self.lines[row]

    def filled(self, taken: Collection[int | None] = ()) -> list[int]:
        """The columns that hold anything, other than those `taken`."""
        columns = enumerate(zip(*self.rows[:HEAD_ROWS], strict=True))
        return [index for index, cells in columns if index not in taken and any(map(label, cells))]

    def is_numeric(self, index: int) -> bool:
        """Whether a column is meant for numbers: a stray word must not pass the choice to another column."""
        words = (word(row[index]) for row in self.rows[:HEAD_ROWS])
        cells = [cell.removesuffix("%") for cell in words if cell not in MISSING_WORDS]
        return bool(cells) and 2 * sum(map(is_number, cells)) >= len(cells)

    def first_text(self, taken: Collection[int | None]) -> int | None:
        """The first column of words, which is where labels usually are."""
        return next((index for index in self.filled(taken) if not self.is_numeric(index)), None)

    def numbers_the_rows(self, index: int) -> bool:
        """Whether this is a first column that counts up by one, as R and pandas write."""
        cells = [label(row[index]) for row in self.rows[:HEAD_ROWS]]
        if index != self.filled()[0] or not all(map(str.isdecimal, cells)):
            return False
        return bool((np.diff(list(map(float, cells))) == 1).all()) and (len(cells) > 2 or cells[0] in "01")

    def find(
        self, flag: str, given: str | None, usual: Sequence[str], taken: Collection[int | None] = ()
    ) -> int | None:
        """The column that `flag` names or numbers; with no flag, the one with a usual name, if any."""
        words = list(map(word, self.names))
        if given is None:
            # "Population (2010)" and "population_2010" are populations; "Population density" is not.
            words = [re.sub(r"\(.*\)|\[.*\]|\b(19|20)\d\d\b", "", name).strip(" ,:") for name in words]
        elif word(given) not in words and given.isdecimal():
            words = [str(index + 1) for index in range(len(words))]
        for name in usual if given is None else [word(given)]:
            found = [index for index, each in enumerate(words) if each == name and index not in taken]
            if len(found) > 1:
                raise self.choice(f"has {len(found)} columns of {name!r}", f"{flag} NUMBER")
            if found:
                return found[0]
        if given is not None:
            use = " that is not already in use" * (word(given) in words)
            raise self.choice(f"has no column {given!r}{use}", flag)
        return None

    def choice(self, problem: str, flag: str) -> ValueError:
        """The error that asks the user to choose a column."""
        listed = ", ".join(f"{index + 1} {name!r}" for index, name in enumerate(self.names[:30]))
        return ValueError(
            f"{self.path} {problem}. Choose with {flag}, by name or number. Above line {self.lines[0]} "
            f"the columns are: {listed}. If that is not the header, give --header-line."
        )


def some(items: Sequence[object]) -> str:
    """The first few, for a message."""
    return ", ".join(map(str, items[:LISTED])) + f" and {len(items) - LISTED:,} more" * (len(items) > LISTED)
