"""One scalar's draws, made ready to be drawn: a bounded number of them, on a line, with their bins."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metrowalk.results.circular import unwrap
from metrowalk.results.digits import in_full
from metrowalk.results.result import Column, Result
from metrowalk.results.uncertainty import standard_error

PLOTTED_DRAWS = 400_000  # More would not move a histogram's bars by a pixel.
BINS = 60
LEAST_MODE = 0.003  # A far bin with this share of the draws is a mode to be shown, not a tail.
# Matplotlib's own arithmetic fails on axes beyond these.
LARGEST = 1e300
SMALLEST = 1e-280
LARGEST_COUNT = 2**48  # Near 2**53 every float is whole, and none lies between two integers.


@dataclass(frozen=True)
class Scalar:
    column: Column
    dropped: np.ndarray | None = None
    prior: np.ndarray | None = None
    like: np.ndarray | None = None  # Other draws of a circular parameter, about whose mean to unwrap these.

    @property
    def name(self) -> str:
        return self.column.name

    @cached_property
    def sparse(self) -> np.ndarray:
        return self.column.values[:, :: max(1, math.ceil(self.column.values.size / PLOTTED_DRAWS))]

    @cached_property
    def values(self) -> np.ndarray:
        """As (chain, draw), with NaN for what cannot be drawn."""
        return self.on_line(self.sparse)

    @cached_property
    def finite(self) -> np.ndarray:
        is_lost = np.isnan(self.values)
        return self.values[~is_lost] if is_lost.any() else self.values.ravel()

    def on_line(self, values: np.ndarray) -> np.ndarray:
        """Any values of this scalar, as floats to be drawn beside its draws."""
        like = self.sparse if self.like is None else self.like
        values = np.array(unwrap(values, self.column.period, like), dtype=float)
        values[np.abs(values) > LARGEST] = np.nan
        return values

    @cached_property
    def is_discrete(self) -> bool:
        return bool(np.all((self.finite == np.rint(self.finite)) & (np.abs(self.finite) < LARGEST_COUNT)))

    @cached_property
    def is_constant(self) -> bool:
        return all(each.size and each.min() == each.max() for each in (self.sparse, self.column.values))

    @cached_property
    def excuse(self) -> str | None:
        """The sentence that takes the place of a figure which would be blank."""
        drawn = self.sparse
        if drawn.size == 0:
            return "There are no draws."
        if self.is_constant:
            return f"Every draw is {in_full(drawn.flat[0])}."
        if np.isnan(drawn).mean() > 0.5:
            return "Most draws are NaN."
        if self.finite.size < drawn.size / 2:
            return f"The draws run away to {drawn.flat[np.nanargmax(np.abs(drawn))]:.2g}, too far to plot."
        if 0 < (largest := np.abs(self.finite).max()) < SMALLEST:
            return f"The draws are all within {largest:.2g} of 0, too near to plot."
        return None

    @cached_property
    def effective_size(self) -> float:
        """NaN where it cannot be had."""
        values = (self.values - self.finite[0]) / np.ptp(self.finite)
        return float((values.std() / standard_error(values)) ** 2)

    @cached_property
    def window(self) -> tuple[float, float]:
        """All but the far tails, which would squeeze a Cauchy's bulk into one bin."""
        values = self.finite
        least, far, near, near_top, far_top, most = np.quantile(values, [0, 0.001, 0.025, 0.975, 0.999, 1])
        reach = (near_top - near) / 2 or np.inf
        lower, upper = max(far, near - reach), min(far_top, near_top + reach)
        if far < lower or upper < far_top:
            counts, coarse = np.histogram(values, BINS, (far, far_top))
            heavy = np.flatnonzero(counts > LEAST_MODE * values.size)
            if heavy[0] < np.searchsorted(coarse, lower) - 1:
                lower = coarse[heavy[0]]
            if heavy[-1] >= np.searchsorted(coarse, upper):
                upper = coarse[heavy[-1] + 1]
        is_compact = most - least <= 1.5 * (upper - lower) or (self.is_discrete and most - least < BINS)
        if is_compact or lower == upper:
            lower, upper = least, most
        if self.is_discrete:
            return math.floor(lower) - 0.5, math.ceil(upper) + 0.5
        margin = max(1e-12 * abs(lower), 1e-300) if lower < upper else max(abs(lower), 1) / 2
        return lower - margin, upper + margin

    def edges(self, bins: int) -> np.ndarray:
        """Of at most this many equal bins over the window. An integer's bins each hold as many values."""
        lower, upper = self.window
        if not self.is_discrete:
            return np.linspace(lower, upper, bins + 1)
        width = math.ceil((upper - lower) / max(bins, BINS // 2))
        return lower + float(width) * np.arange(math.ceil((upper - lower) / width) + 1)


def scalars(result: Result, columns: list[Column]) -> list[Scalar]:
    dropped, priors = (
        {column.name: column.values for column in result.columns(arrays)}
        for arrays in (result.warm_up, result.prior)
    )
    priors = {name: values for name, values in priors.items() if not np.isnan(values).all()}
    return [Scalar(column, dropped.get(column.name), priors.get(column.name)) for column in columns]
