"""Credible intervals of draws."""

from numbers import Real

import numpy as np


def check_prob(prob: float) -> None:
    if not isinstance(prob, Real) or not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")


@np.errstate(all="ignore")
def hdi(values: np.ndarray, prob: float) -> tuple[float, float]:
    """The shortest single interval that holds `prob` of the values."""
    from arviz_stats.base import array_stats  # Half a second, so not before it is needed.

    lower, upper = array_stats.hdi(np.asarray(values, dtype=np.float64).ravel(), float(prob))
    return float(lower), float(upper)


def eti(values: np.ndarray, prob: float) -> tuple[float, float]:
    """The interval that leaves out as many values on each side."""
    lower, upper = quantiles(values, [(1 - prob) / 2, (1 + prob) / 2])
    return lower, upper


def quantiles(values: np.ndarray, shares: list[float]) -> list[float]:
    """Each is a value that was drawn, so an integer's are integers."""
    return np.quantile(values, shares, method="inverted_cdf").tolist()


INTERVALS = {"hdi": hdi, "eti": eti}
