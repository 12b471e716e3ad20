"""Laws on the line: a quick log density, normalised, beside the SciPy law that gives the exact answers."""

from collections.abc import Callable
from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Any

import numpy as np
from scipy import stats

LARGEST_EXPONENT = 200.0  # Its exponential can still be squared and summed.


@dataclass(frozen=True)
class Law:
    terms: Callable[[np.ndarray], np.ndarray]  # The log density, less `constant`.
    constant: float
    exact: Any

    def log_density(self, z: np.ndarray) -> Any:
        """Of independent coordinates along the last axis."""
        return self.terms(z).sum(axis=-1) + z.shape[-1] * self.constant


def safe_exp(z: Any) -> Any:
    return np.exp(np.minimum(z, LARGEST_EXPONENT))


LAWS = {
    "normal": Law(lambda z: -0.5 * z * z, -0.5 * log(2 * pi), stats.norm()),
    "gumbel": Law(lambda z: -z - safe_exp(-z), 0.0, stats.gumbel_r()),
    "laplace": Law(lambda z: -np.abs(z), -log(2), stats.laplace()),
    "logistic": Law(lambda z: z - 2 * np.logaddexp(0, z), 0.0, stats.logistic()),
    "student": Law(lambda z: -3 * np.log1p(z * z / 5), lgamma(3) - lgamma(2.5) - log(5 * pi) / 2, stats.t(5)),
}
