"""Weighted points that stand for the target, for a proposal to learn from."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Examples:
    """The weights sum to the number of independent draws that the points are worth."""

    u: np.ndarray
    log_p: np.ndarray
    weight: np.ndarray

    @property
    def worth(self) -> float:
        return float(self.weight.sum())

    def scaled(self, factor: float | np.ndarray) -> "Examples":
        """With each weight times `factor`, less the points that no longer count."""
        weight = self.weight * factor
        keep = weight > 1e-5 * weight.mean() if len(weight) else np.zeros(0, bool)
        return Examples(self.u[keep], self.log_p[keep], weight[keep])

    def thinned(self, rows: int, rng: np.random.Generator) -> "Examples":
        """At most `rows` points, by systematic resampling. Light ones get more than their share."""
        if len(self.weight) <= rows:
            return self
        chance = np.sqrt(self.weight)
        chance = np.minimum(1, chance * rows / chance.sum())
        keep = np.diff(np.floor(np.cumsum(chance) + rng.random()), prepend=0) > 0
        weight = self.weight[keep] / chance[keep]
        return Examples(self.u[keep], self.log_p[keep], weight * min(self.worth, kish(weight)) / weight.sum())


def pool(*parts: Examples) -> Examples:
    return Examples(*(np.concatenate([getattr(p, name) for p in parts]) for name in ("u", "log_p", "weight")))


def kish(weight: np.ndarray) -> float:
    """Kish's effective size of a weighted sample."""
    total = weight.sum()
    return float(total**2 / (weight @ weight)) if total > 0 else 0.0


def quantiles(values: np.ndarray, weight: np.ndarray, shares: np.ndarray | list[float]) -> np.ndarray:
    order = np.argsort(values)
    below = np.cumsum(weight[order])
    return np.interp(np.multiply(shares, below[-1]), below - weight[order] / 2, values[order])
