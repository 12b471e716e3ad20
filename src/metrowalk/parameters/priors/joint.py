"""The prior of a whole vector x: independent blocks, with gaps where none was declared."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import ndtr

from metrowalk.parameters.kinds import Ordered, Parameter, Simplex
from metrowalk.parameters.priors.blocks import Block, Dirichlet, Marginal, Normal, Sorted
from metrowalk.parameters.priors.table import pack

SHOWN_DRAWS = 1000
LANDMARKS = np.array([0.001, 0.05, 0.25, 0.5, 0.75, 0.95, 0.999])


@dataclass(frozen=True)
class JointPrior:
    size: int
    blocks: dict[int, Block]  # By the first entry of each.

    @staticmethod
    def of(parameters: Mapping[str, Parameter]) -> "JointPrior":
        blocks: dict[int, Block] = {}
        begin, marginal = 0, cache(Marginal)
        for name, p in parameters.items():
            try:
                if p.prior is None:
                    pass
                elif isinstance(p, Simplex):
                    blocks[begin] = Dirichlet(np.asarray(p.prior.alpha, float))
                elif p.distributions is None:
                    blocks[begin] = Normal(p.prior.mean, p.prior.cov)
                else:
                    each = list(map(marginal, p.distributions.flat, p.lower.flat, p.upper.flat))
                    blocks |= dict(
                        enumerate([Sorted(each[0], len(each))] if isinstance(p, Ordered) else each, begin)
                    )
            except ValueError as error:
                raise ValueError(f"The prior of {name} cannot be used: {error}") from None
            begin += p.lower.size
        return JointPrior(begin, blocks)

    @cached_property
    def table(self) -> np.ndarray:
        terms = [
            term._replace(entry=j + term.entry) for j, block in self.blocks.items() for term in block.terms
        ]
        return pack(terms, sum(block.constant for block in self.blocks.values()))

    @np.errstate(all="ignore")
    def from_cube(self, cube: np.ndarray) -> np.ndarray:
        """Rows of x, with NaN where there is no prior. Integers are not rounded."""
        x = np.full(cube.shape, np.nan)
        for j, block in self.blocks.items():
            x[:, j : j + block.size] = block.from_cube(cube[:, j : j + block.size])
        return x

    def extremes(self, score: float) -> np.ndarray:
        """A row of x for each entry, in which that entry has this normal score."""
        scores = np.zeros((self.size, self.size))
        for j, block in self.blocks.items():
            scores[j : j + block.size, j : j + block.size] = score * block.directions()
        return self.from_cube(ndtr(scores))

    def even_draws(self) -> np.ndarray:
        """For figures: a Latin hypercube, so that a scalar's draws are its exact quantiles."""
        levels = np.tile((np.arange(SHOWN_DRAWS)[:, None] + 0.5) / SHOWN_DRAWS, self.size)
        return self.from_cube(np.random.default_rng(0).permuted(levels, axis=0))

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Quantiles that tell one prior from another, rounded so that every machine finds the same."""
        x = self.from_cube(np.tile(LANDMARKS[:, None], self.size))
        with np.errstate(all="ignore"):
            unit = 2.0 ** np.round(np.log2(abs(np.gradient(x, axis=0))) - 20.3)
            return np.where(unit > 0, np.round(x / unit) * unit, x) + 0.0

    @property
    def median(self) -> np.ndarray:
        return self.landmarks[len(LANDMARKS) // 2]
