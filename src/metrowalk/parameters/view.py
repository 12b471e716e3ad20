"""For a vector that the density does not get as it is sampled: the map between the two, and its names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class View:
    """The user's `prior_transform`, or the filling in of fixed entries."""

    transform: Callable[[np.ndarray], Any]
    labels: tuple[str, ...]
    periods: dict[str, tuple[float, float]]  # By label.
    prior_draws: np.ndarray
    fixed: np.ndarray | None = None  # NaN for each sampled entry. None with a `prior_transform`.

    @property
    def sampled(self) -> np.ndarray:
        """Which entries of the user's starts and proposals are the sampler's."""
        return np.ones(len(self.labels), bool) if self.fixed is None else np.isnan(self.fixed)


def filling(fixed: np.ndarray, rows: bool) -> Callable[[np.ndarray], np.ndarray]:
    """A function that puts its argument in the place of the NaNs. Numba can compile that for one vector."""
    free = np.flatnonzero(np.isnan(fixed))

    def fill(x: np.ndarray) -> np.ndarray:
        whole = fixed.copy()
        whole[free] = x
        return whole

    def fill_rows(x: np.ndarray) -> np.ndarray:
        whole = np.tile(fixed, (len(x), 1))
        whole[:, free] = x
        return whole

    fill.__module__ = "fixed"  # It is compiled in every process, as the density is, and needs no notice.
    return fill_rows if rows else fill
