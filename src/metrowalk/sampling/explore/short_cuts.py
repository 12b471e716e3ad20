"""End an optimiser as soon as it is seen to be on the hill of a known mode: the hill-valley test.

The test takes a few points on the straight way to that mode. It may skip over a small hill, but it is so much
cheaper than the rest of the climb that the further starts more than make up for that.
"""

from dataclasses import dataclass

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.explore.differences import LogDensity
from metrowalk.sampling.explore.modes import HEAVY, Mode
from metrowalk.sampling.explore.steps import Optimisers

OWN_STEPS = 2  # Between two tests. Most optimisers have by then fallen into the basin that they started in.
WAY = np.array([0, 0.01, 0.05, 0.15, 0.35, 0.6, 0.85, 1])
STEEPENING = 3  # A way whose slope grows by more than this has crossed to another hill.
LATE = 6  # After so many steps a crossing would show as a valley.
GOALS = 3  # The nearest modes. The hill may be that of a further one, if its tails are heavier.
UNAIDED = 8  # One optimiser in so many is not tested until it is near the top,
NEAR_TOP = 10  # which is within this much of it for each coordinate.
ENDED = -1  # The number of an optimiser that took a short cut.


def ends_in_spike(along: np.ndarray) -> np.ndarray:
    """Whether the log densities on the way to a mode rise only at its end, so that it crosses a plain."""
    nearly, whole = along[..., -2] - along[..., 0], along[..., -1] - along[..., 0]
    return np.asarray((whole > 0) & (nearly < whole / 4 - 1))


@dataclass
class Referee:
    """Says after each step which optimisers of one wave may stop."""

    log_density: LogDensity
    layout: Layout
    modes: list[Mode]
    goals: list[Mode]  # The modes to which there may be short cuts.
    steps: int = 0
    detours: int = 0  # The optimisers that failed the test twice: a sign that there is more than one hill.

    def __call__(self, c: Optimisers) -> np.ndarray:
        self.steps += 1
        going, aided = ~self.arrived(c), c.number % UNAIDED > 0
        if self.steps % OWN_STEPS == 0 and self.goals and not self.layout.integer.any():
            self._test(c, going, aided)
        going &= c.number != ENDED
        self.detours += int(np.count_nonzero(going & aided)) * (self.steps == 2 * OWN_STEPS)
        return ~going | (bool(self.modes) and self.steps > 30 + min(3 * self.layout.dimension, 48))

    def arrived(self, c: Optimisers) -> np.ndarray:
        holds = [mode.holds(self.layout, c.point, c.log_p) for mode in self.modes if mode.sharp]
        return np.any([c.number == ENDED, *holds], axis=0)

    def _test(self, c: Optimisers, chosen: np.ndarray, aided: np.ndarray) -> None:
        layout = self.layout
        nearest = np.argsort([goal.drop(layout, c.point) for goal in self.goals], axis=0)[:GOALS]
        row = np.broadcast_to(np.arange(len(chosen)), nearest.shape)
        log_p, top, log_mass = np.array([[g.log_p, g.top, g.log_mass] for g in self.goals]).T[:, nearest]
        lesser = (c.log_p < log_p) | ((c.log_p < top) & (c.log_mass(layout) < log_mass + HEAVY))
        tried = chosen & lesser & (aided | (c.log_p > log_p - NEAR_TOP * layout.dimension))
        row, goal, here = row[tried], nearest[tried], c.point[row[tried]]
        way = layout.shortest(np.array([each.point for each in self.goals])[goal] - here)
        between = self.log_density(here[:, None] + WAY[1:-1, None] * way[:, None])
        along = np.column_stack([c.log_p[row], between, log_p[tried]])
        slope = np.diff(along) / np.diff(WAY)
        one_hill = (slope[:, 1:] < np.maximum(0, STEEPENING * slope[:, :-1])).all(axis=1)
        if self.steps > LATE:
            before, after = (
                np.maximum.accumulate(along, axis=1),
                np.maximum.accumulate(along[:, ::-1], axis=1),
            )
            one_hill |= ((np.minimum(before, after[:, ::-1]) - along).max(axis=1) < 1) & ~ends_in_spike(along)
        passed = one_hill & (along.max(axis=1) < top[tried] + 0.5)
        ended, first = np.unique(row[passed], return_index=True)
        c.number[ended] = ENDED
        for k in goal[passed][first]:
            self.goals[k].arrivals += 1
