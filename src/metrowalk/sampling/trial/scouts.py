"""A trial's calls of the density: loose points, and short chains confined to a remote part of the target."""

from dataclasses import dataclass

import numpy as np

from metrowalk.sampling.chains import Driver
from metrowalk.sampling.epoch import Epoch
from metrowalk.sampling.kernel import COORDINATE, LOG_JACOBIAN, VALUE, Proposal, point_rows
from metrowalk.sampling.mixture import Mixture
from metrowalk.sampling.proposals import within
from metrowalk.sampling.target import Target
from metrowalk.sampling.trial.problems import NO_CALLS, Unfinished

LOCAL_MOVES = np.array([2, 3, 1, 2, COORDINATE, 3, 2, 4], np.int8)  # Steps of every size.
LOG_P, LOG_W = -2, -1  # The last two of a point's features. The others are its coordinates.
FIRST_INDEX = 2**24  # Of a walk, so that it shares no random numbers with an epoch of the run.


def features(q: Mixture, u: np.ndarray, log_p: np.ndarray) -> np.ndarray:
    return np.column_stack([u, log_p, log_p - q.log_density(u)])


@dataclass(frozen=True)
class Walls:
    """Each walker stays where its `sign` times its `feature` is at least its `level`. w = p/`q`."""

    q: Mixture
    feature: np.ndarray
    sign: np.ndarray
    level: np.ndarray


class _Walk(Epoch):
    @property
    def block(self) -> int:
        """No more random numbers than the longest walk needs."""
        return 2 * len(LOCAL_MOVES)


@dataclass
class _Confined(Driver):
    walls: Walls

    def fill(self, points: np.ndarray) -> None:
        """A candidate beyond its wall gets -inf. If a coordinate puts it there, that takes no call."""
        walls, u = self.walls, points[..., -self.target.layout.dimension :]
        column = (-1,) + (1,) * (points.ndim - 2)  # The first axis is the walker.
        feature, sign, level = (each.reshape(column) for each in (walls.feature, walls.sign, walls.level))
        score = u[np.arange(len(u)), ..., np.maximum(walls.feature, 0)]
        points[(feature >= 0) & (sign * score < level), LOG_JACOBIAN] = -np.inf
        super().fill(points)
        score = np.where(feature < 0, points[..., VALUE] + points[..., LOG_JACOBIAN], score)
        if (weighed := (feature == LOG_W) & np.isfinite(score)).any():
            score[weighed] -= walls.q.log_density(u[weighed])
        points[~(sign * score >= level), VALUE] = -np.inf


@dataclass
class Scouts:
    driver: Driver
    fence: np.ndarray  # The limits of u beyond which the density is rounding error.
    last_call: int  # The tally that the trial must not pass.
    rng: np.random.Generator

    @property
    def target(self) -> Target:
        return self.driver.target

    @property
    def calls(self) -> int:
        return self.target.tally.evaluations

    def _afford(self, calls: int) -> None:
        if self.calls + calls > self.last_call:
            raise Unfinished(NO_CALLS)

    def log_density(self, u: np.ndarray, fence: np.ndarray) -> np.ndarray:
        """Beyond either fence it is -inf, uncalled."""
        self._afford(len(u))
        lower, upper = within(fence, self.fence)
        inside, log_p = ((u > lower) & (u < upper)).all(axis=1), np.full(len(u), -np.inf)
        log_p[inside] = self.target.log_density(u[inside])
        return log_p

    def walk(self, proposal: Proposal, at: np.ndarray, walls: Walls, steps: int) -> tuple[Epoch, np.ndarray]:
        """A walker from each row of features in `at`. Return their steps, and the features where they end."""
        self._afford(len(at) * steps)
        driver, u, log_p = self.driver, at[:, :LOG_P], at[:, LOG_P]
        x, log_jacobian = self.target.layout.constrain(u)
        unused = [np.zeros((len(u), *slot.shape)) for slot in driver.by_products]
        states = point_rows(proposal.q.log_density(u), log_jacobian, log_p - log_jacobian, x, unused, u)
        epoch = _Walk.begin(int(self.rng.integers(FIRST_INDEX, 2**62)), proposal, states)
        epoch.reserve(steps)
        _Confined(self.target, driver.settings, driver.by_products, walls).advance(epoch, steps)
        states = epoch.states
        return epoch, features(walls.q, states[:, -u.shape[1] :], states[:, VALUE] + states[:, LOG_JACOBIAN])
