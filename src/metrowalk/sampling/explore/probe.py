"""The calls that warm-up makes outside the chains. They stay inside a truncation, and within an allowance."""

from dataclasses import dataclass

import numpy as np

from metrowalk.sampling.evaluation.target import Target


class OutOfCalls(Exception):
    """The next calls would leave too few for the chains."""


@dataclass
class Probe:
    target: Target
    truncation: np.ndarray  # The lower and upper limits of u.
    last_call: int  # The tally that must not be passed.
    rng: np.random.Generator

    @property
    def calls(self) -> int:
        return self.target.tally.evaluations

    def inside(self, u: np.ndarray) -> np.ndarray:
        return ((u > self.truncation[0]) & (u < self.truncation[1])).all(axis=-1)

    def log_density(self, u: np.ndarray) -> np.ndarray:
        """Beyond the truncation it is -inf, uncalled."""
        inside, log_p = self.inside(u), np.full(u.shape[:-1], -np.inf)
        if self.calls + np.count_nonzero(inside) > self.last_call:
            raise OutOfCalls
        log_p[inside] = self.target.log_density(u[inside])
        return log_p
