"""A target with exact answers, and the laws that those answers come from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import brentq

Quantity = Callable[[Any], np.ndarray]  # From draws by name to a (chain, draw) array.

LEVELS = (0.05, 0.5, 0.95)
RAREST = 0.01  # A rarer event shows too seldom in 2,000 effective draws for a normal z.


@dataclass(frozen=True)
class Answer:
    """The exact mean and variance of a function of one draw."""

    label: str
    quantity: Quantity
    mean: float
    variance: float


@dataclass(frozen=True)
class Target:
    log_density: Callable[..., float]
    params: Any
    answers: list[Answer]
    log_evidence: float | None = None
    options: dict[str, Any] = field(default_factory=dict)  # Further arguments of `mw.sample`.
    view: Callable[[Any], Any] = lambda draws: draws  # From a run's draws to those that the answers read.
    rotatable: bool = True  # False where 64-bit floats cannot hold the target along other axes.


def of(name: str, *index: int) -> Quantity:
    return lambda draws: draws[name][:, :, *index]


def chance(label: str, event: Quantity, probability: float) -> list[Answer]:
    if not RAREST <= round(probability, 6) <= 1 - RAREST:
        return []
    return [Answer(f"P({label})", event, probability, probability * (1 - probability))]


def tails(label: str, quantity: Quantity, law: Any, levels: Iterable[float] = LEVELS) -> list[Answer]:
    """The mass below each quantile of `law`. These need no moments."""
    answers = []
    for cut in np.unique([law.ppf(level) for level in levels]):
        answers += chance(
            f"{label} <= {cut:.4g}", lambda draws, cut=cut: quantity(draws) <= cut, law.cdf(cut)
        )
    return answers


def marginal(label: str, quantity: Quantity, law: Any, levels: Iterable[float] = LEVELS) -> list[Answer]:
    """The mean, the spread and the tails of a quantity whose `law` has four moments.

    The spread is the mean squared distance from the exact mean, in SDs, so that it too is a plain mean.
    """
    mean, variance, _, excess = map(float, law.stats("mvsk"))
    return [
        Answer(f"mean {label}", lambda draws: quantity(draws) - mean, 0.0, variance),
        Answer(f"SD {label}", lambda draws: (quantity(draws) - mean) ** 2 / variance, 1.0, excess + 2),
        *tails(label, quantity, law, levels),
    ]


class Mixture:
    """The part of a SciPy law that `marginal` reads, for a weighted sum of a frozen array of laws."""

    def __init__(self, weights: Any, parts: Any) -> None:
        self.weights, self.parts = np.divide(weights, np.sum(weights)), parts

    def cdf(self, x: float) -> float:
        return float(self.weights @ self.parts.cdf(x))

    def ppf(self, level: float) -> float:
        ends = self.parts.ppf(level)
        return brentq(lambda x: self.cdf(x) - level, ends.min() - 1, ends.max() + 1, maxiter=500)

    def stats(self, _moments: str) -> tuple[float, ...]:
        means, v, skew, excess = self.parts.stats("mvsk")
        mean = self.weights @ means
        d, third = means - mean, skew * v**1.5
        variance = self.weights @ (v + d**2)
        skewness = self.weights @ (third + 3 * d * v + d**3) / variance**1.5
        fourth = self.weights @ ((excess + 3) * v**2 + 4 * d * third + 6 * d**2 * v + d**4)
        return mean, variance, skewness, fourth / variance**2 - 3


def normalised(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Probabilities, and the log of the weights' sum."""
    total = float(np.logaddexp.reduce(log_weights, axis=None))
    return np.exp(log_weights - total), total


def midpoints(lower: float, upper: float, count: int) -> tuple[np.ndarray, float]:
    """The nodes and the step of the midpoint rule."""
    step = (upper - lower) / count
    return lower + step * (np.arange(count) + 0.5), step
