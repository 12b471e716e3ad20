"""Fit the last stretch of the target along one coordinate, and carry that fit a little further."""

from dataclasses import dataclass

import numpy as np

from metrowalk.sampling.fitting.components import enough_for_a_map, fit_map
from metrowalk.sampling.fitting.examples import Examples
from metrowalk.sampling.fitting.marginal import stretched
from metrowalk.sampling.fitting.polish import evened, parameter_count, polish
from metrowalk.sampling.mixture import GRID, Mixture

LONGER_TAILS = 0.7  # A fit to few examples makes the ridge too narrow.
BEHIND = 2.5  # The stretches behind the frontier that a fit learns from.


@dataclass(frozen=True)
class Frontier:
    driver: int  # The coordinate, such as the log of a group-level SD.
    place: float
    stretch: float  # The distance over which a fit is trusted. Its sign points outward.

    @property
    def edge(self) -> tuple[int, int]:
        return self.driver, 1 if self.stretch > 0 else -1

    def depth(self, u: np.ndarray) -> np.ndarray:
        """How many stretches beyond the frontier each point lies."""
        return (u[:, self.driver] - self.place) / self.stretch

    def deepest(self, examples: Examples) -> np.ndarray:
        return examples.u[self.depth(examples.u).argmax()]

    def outermost(self, examples: Examples, count: int, rng: np.random.Generator) -> Examples:
        """That many of the deepest examples, and ever fewer of those behind them."""
        chance = np.minimum(1, count / (1 + np.argsort(np.argsort(-self.depth(examples.u)))))
        return examples.scaled((rng.random(len(chance)) < chance) / chance)

    def levelled(self, examples: Examples) -> Examples:
        """The examples nearby, weighted so that each part of a stretch counts for what it knows."""
        near = examples.scaled(self.depth(examples.u) > -BEHIND)
        _, part = np.unique(np.floor(2 * self.depth(near.u)), return_inverse=True)
        share = near.weight / np.bincount(part, near.weight)[part]
        return Examples(near.u, near.log_p, share / np.bincount(part, share**2)[part])

    def fit(self, examples: Examples, order: np.ndarray, rough: np.ndarray) -> Mixture | None:
        """A component that the driver leads, or None if the examples are too few."""
        if examples.worth < enough_for_a_map(len(order)):
            return None
        fit, _ = fit_map(examples, np.append(self.driver, order[order != self.driver]))
        even = evened(examples, parameter_count(fit))
        return polish(fit._replace(tail=fit.tail / 10), even, rough, unfold=True) or fit

    def component(self, fit: Mixture) -> Mixture:
        """`fit`, with its driver spread round the frontier and all else following."""
        moved = stretched(fit, LONGER_TAILS)
        places = self.place + abs(self.stretch) * GRID
        moved.table[0, 0] = (places - moved.center[0, 0]) / moved.scale[0, 0] - moved.linear[0, 0, 0]
        moved.log_slope[0, 0] = np.log(abs(self.stretch) / moved.scale[0, 0])
        return moved._replace(tail=np.full(1, 0.1), weight=np.ones(1))
