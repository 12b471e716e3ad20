"""A density of θ, tabulated, and its highest-density region."""

from dataclasses import dataclass

import numpy as np

from metrowalk.floats import default_float_errors
from metrowalk.results.uncertainty import quantile_error

Interval = tuple[float, float]

FLOOR = -1000.0  # Stands for a log density of -inf, between which nothing can be interpolated.
TILT = 1e-6  # Where the density is flat, any stretch would serve: this much slope picks the central one.


@dataclass(frozen=True)
class Curve:
    theta: np.ndarray  # Increasing from 0 to 1.
    log_density: np.ndarray

    @default_float_errors
    def density(self, theta: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(theta, self.theta, np.maximum(self.log_density, FLOOR)))

    def hdi(
        self, draws: np.ndarray, prob: float, ess: float = np.nan
    ) -> tuple[list[Interval], list[Interval]]:
        """The stretches where the density is above the level that `prob` of the draws are above.

        This is the estimate of Hyndman (1996). It finds separate pieces, and its ends are steadier than
        those of the shortest interval. Their standard errors, at this ESS, come second.
        """
        if draws.size == 0:
            return [], []
        ordered = np.sort(draws, axis=None)
        median = ordered[ordered.size // 2]
        theta = np.union1d(self.theta, median)
        heights = np.interp(theta, self.theta, np.maximum(self.log_density, FLOOR))
        heights -= TILT * np.abs(theta - median) / (ordered[-1] - ordered[0] or 1)
        levels = np.sort(np.interp(ordered, theta, heights))
        level = levels[int((1 - prob) * (levels.size - 1))]
        above = heights >= level
        i = np.flatnonzero(above[:-1] != above[1:])
        slopes = (heights[i + 1] - heights[i]) / (theta[i + 1] - theta[i])
        crossings = theta[i] + (level - heights[i]) / slopes
        errors = quantile_error(levels, level, ess) / np.abs(slopes)
        first, last = theta[:1][above[:1]], theta[-1:][above[-1:]]
        return _pairs(np.r_[first, crossings, last]), _pairs(np.r_[0 * first, errors, 0 * last])


def _pairs(values: np.ndarray) -> list[Interval]:
    return [(first, second) for first, second in values.reshape(-1, 2).tolist()]
