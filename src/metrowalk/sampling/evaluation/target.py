"""The distribution to sample: a density on its layout, with a count of every call."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn, Protocol

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.parameters.slot import Slot
from metrowalk.sampling.evaluation.density import Density, Part, Values
from metrowalk.sampling.evaluation.floor import Floor
from metrowalk.sampling.evaluation.journal import Journal

TIMINGS_KEPT = 1000  # Enough for a steady median, which still follows the run.


class Evaluator(Protocol):
    """Whoever calls the density."""

    width: int  # How many calls it can make at once.

    @property
    def useful_width(self) -> int:
        """`width`, or 1 while a call is so quick that sending it in vain costs more than it can save."""

    def parts(self, x: np.ndarray, strict: bool) -> Generator[tuple[int, Part], None, None]:
        """The parts of `x` as they are finished, each after the index of its first row. Some may be empty.

        A row that raised is left out. Of up to `useful_width` rows, each is a part of its own.
        """

    def copies(self) -> "tuple[Evaluator, Evaluator] | None":
        """If workers hold copies of the density: an evaluator for those, and one for the original."""


class BudgetSpent(Exception):
    """The next calls would pass max_evaluations."""


def failed(log_density: np.ndarray) -> np.ndarray:
    """Where the density gave NaN or +inf, or its arithmetic raised."""
    return ~(log_density < np.inf)


@dataclass
class Tally:
    evaluations: int = 0  # The values that the run has asked for. The seed fixes it, so budgets go by it.
    failures: int = 0
    extra: int = 0  # Calls repeated, cut short or prefetched in vain, less values from a checkpoint.
    noise: float = 0.0  # The SD of values at one point, where that was too small to refuse.

    @property
    def calls(self) -> int:
        return self.evaluations + self.extra


@dataclass
class Target:
    layout: Layout
    density: Density
    evaluator: Evaluator
    tally: Tally
    on_part: Callable[[], None] = lambda: None
    journal: Journal | None = None
    noisy: bool = False
    budget: float = np.inf
    floor: Floor = field(default_factory=Floor)
    stage: str = "searching"  # Or "fitting", "burn-in" or "drawing". The progress bar shows it.
    timings: deque[float] = field(default_factory=lambda: deque(maxlen=TIMINGS_KEPT))  # Seconds a call.

    @property
    def calls_left(self) -> float:
        return self.budget - self.tally.calls

    def values(self, x: np.ndarray, strict: bool = False) -> Values:
        if len(x) == 0:
            return Values(np.empty(0))
        values = self.journal.values(x, self.call) if self.journal and not strict else self.call(x, strict)
        return self.counted(values)

    def counted(self, values: Values) -> Values:
        """Note that the run has asked for `values`."""
        self.tally.evaluations += len(values)
        self.tally.extra -= len(values)
        self.tally.failures += len(values) - int(np.count_nonzero(values.log_density < np.inf))
        return values

    def ahead(self, x: np.ndarray) -> list[Values | Exception]:
        """What each row returns or raises, in case the run asks for it. Until `counted`, it is extra."""
        errors: dict[bytes, Exception] = {}
        call = partial(self.call, errors=errors)
        values = self.journal.values(x, call) if self.journal else call(x)
        return [errors.get(point.tobytes(), values[row : row + 1]) for row, point in enumerate(x)]

    def call(
        self,
        x: np.ndarray,
        strict: bool = False,
        journal: Journal | None = None,
        errors: dict[bytes, Exception] | None = None,
    ) -> Values:
        """Really call the density. Nothing that the draws depend on is changed.

        With `errors`, a row that raises gets NaN, and its exception goes there under the row's bytes.
        """
        if len(x) > self.calls_left:
            raise BudgetSpent
        # Rows whose arithmetic fails are called again: a vectorized density's, once for each halving.
        safe = max(
            1, int(min(len(x), self.calls_left / (len(x).bit_length() + 1 if self.density.vectorized else 2)))
        )
        if safe < len(x):
            return Values.join([self.call(rows, strict, journal, errors) for rows in (x[:safe], x[safe:])])
        done = {}
        with closing(self.evaluator.parts(x, strict)) as parts:
            for begin, part in parts:
                self.tally.extra += part.calls
                if rows := len(part.values):
                    done[begin] = part.values
                    if part.seconds:
                        self.timings.append(part.seconds / rows)
                    if journal is not None:
                        journal.add(x[begin : begin + rows], part.values)
                if errors is not None and isinstance(part.error, Exception):
                    errors[x[begin + rows].tobytes()] = part.error
                    done[begin + rows] = Values(np.full(1, np.nan))
                elif part.error is not None:
                    raise part.error
                self.on_part()
        return done[0] if len(done) == 1 else Values.join([done[begin] for begin in sorted(done)])

    def log_density(self, u: np.ndarray) -> np.ndarray:
        """The log density of u, over its last axis; -inf outside the bounds and where the density fails."""
        x, log_p = self.layout.constrain(u.reshape(-1, u.shape[-1]))
        inside = log_p > -np.inf
        values = self.values(x[inside]).log_density
        log_p[inside] += np.where(self.floor.covers(values), -np.inf, values)
        log_p[failed(log_p)] = -np.inf
        return log_p.reshape(u.shape[:-1])

    def raise_failure(self, x: np.ndarray, where: str) -> NoReturn:
        """Raise the density's own exception at `x`, or else say what it returned there."""
        value = self.values(x[None], strict=True).log_density[0]
        raise ValueError(
            f"The density returned {value if failed(value) else 'NaN'} at {self.density.describe(x)}, "
            f"{where}. Declare bounds that exclude such points, or return -inf there."
        )


def by_product_slots(values: Values, layout: Layout) -> tuple[Slot, ...]:
    for name in values.by_products:
        if name in layout.labels or any(name == slot.name for slot in layout.slots):
            raise ValueError(f"The by-product {name!r} has a parameter's name. Give it another.")
    return slots_of(values)


def slots_of(values: Values) -> tuple[Slot, ...]:
    """Where each by-product sits in a flat row."""
    slots: list[Slot] = []
    for name, array in values.by_products.items():
        slots.append(Slot(name, array.shape[1:], slots[-1].end if slots else 0))
    return tuple(slots)
