"""What a command has to say, as plain data that the terminal, JSON and the page each render."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from metrowalk.results.result import Result

MOST_ROWS = 10_000  # Of a page's table, which a browser still opens at once. The JSON has them all.
MOST_CURVES = 6  # Proportions that one figure can show as curves, each in its own colour.


@dataclass(frozen=True)
class Span:
    """A row's estimate and the pieces of its interval, as shares of the way along an axis."""

    middle: float
    pieces: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Spans:
    """A further column that only the page has, which draws each row's interval."""

    ends: tuple[str, str]
    rows: Sequence[Span]


@dataclass(frozen=True)
class TextTable:
    """The first column holds labels, and the others figures."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    omitted: int = 0  # Rows that only the JSON lists.
    spans: Spans | None = None


@dataclass(frozen=True)
class Section:
    heading: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Illustration:
    caption: str | None  # None for a figure that the page leaves to --plot.
    draw: Callable[[], Figure]  # Called only for --plot or --report, as Matplotlib is slow to import.
    can_narrow: bool = False  # It lays itself out anew at a phone's width.


@dataclass(frozen=True)
class Draws:
    """The run behind a report, and how to draw it."""

    result: Result
    prob: float
    names: Sequence[str] | None = None


@dataclass(frozen=True)
class Settling:
    """The exact distribution of a walk at a series of times, beside its target."""

    labels: list[str]
    target: list[float]
    times: list[int]
    distributions: list[list[float]]
    distances: list[float]
    burn_in: int | None  # The first frame after it.


@dataclass(frozen=True, kw_only=True)
class Report:
    title: str
    verdict: str
    table: TextTable
    data: Callable[[], dict[str, Any]]  # The same figures at full precision, for --json.
    illustrations: Sequence[Illustration] = ()  # --plot saves the first, or else a figure of the draws.
    draws: Draws | None = None
    facts: Sequence[tuple[str, str]] = ()
    sections: Sequence[Section] = ()
    problems: Sequence[str] = ()  # Any of these means that the run did not converge.
    notes: Sequence[str] = field(default_factory=list)
    settling: Callable[[], Settling] | None = None
