"""Keep the record of a search: which modes there are, and how many optimisers reached each."""

from dataclasses import dataclass, field

import numpy as np

from metrowalk.parameters.transform import ABOVE, BELOW, INCREMENT
from metrowalk.sampling.evaluation.limits import roughness
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.explore.bulk import at_bulk
from metrowalk.sampling.explore.modes import HEAVY, Mode, describe, polish
from metrowalk.sampling.explore.optimise import Curvature, optimise
from metrowalk.sampling.explore.short_cuts import ENDED, Referee, ends_in_spike
from metrowalk.sampling.explore.starts import Starts
from metrowalk.sampling.explore.steps import Optimisers
from metrowalk.sampling.proposal.mixture import log_sum_exp

ARRIVALS = (
    4  # Once each mode has had this many optimisers, a like one has been missed with odds of about e^-4.
)
VALLEY = np.array([0.01, 0.03, 0.08, 0.15, 0.25, 0.38, 0.5, 0.62, 0.75, 0.9])
FAR_LOG = 20  # Beyond e^20, a difference of large terms may be all rounding error.
LOG_RANGE = 8.0  # Above the start, in a log: a factor of 3,000.
EDGE = 0.04  # Of the priors' range.
ROUGH_GAIN = 0.1  # At which later optimisers stop. Those that have found something new are polished.


def credible_margin(dimension: int) -> float:
    """How far below the best a mode's log mass may lie. Laplace's error grows with the dimension."""
    return 12 + dimension / 2


@dataclass
class Landscape:
    """What the optimisers have found so far."""

    target: Target
    starts: Starts
    allowance: int
    modes: list[Mode] = field(default_factory=list)
    proven_mass: float = -np.inf  # The most that a sharp mode or a trial sample has shown.
    lowly: list[float] = field(
        default_factory=list
    )  # The log densities of tops too low to be worth describing.
    start_values: list[float] = field(default_factory=list)  # The user's own, with no Jacobian.
    in_noise: int = 0  # The optimisers that ended where the density is only rounding error.
    exhausted: bool = False
    detours: int = 0  # The optimisers that had no straight way to a mode.

    def __post_init__(self) -> None:
        self.curvature, self.box = Curvature(self.log_density), self.target.layout.prior_box

    def keep_near(self, first: np.ndarray) -> None:
        """Give each unbounded log that has no prior a range too. At a huge rate an ODE solver would stall."""
        layout = self.target.layout
        free = np.isin(layout.coordinates["kind"], [ABOVE, BELOW, INCREMENT]) & np.isinf(self.box).all(axis=0)
        self.box = np.where(free, first + np.array([[-2], [1]]) * LOG_RANGE, self.box)
        self.leave_the_box(first[None])

    def log_density(self, u: np.ndarray) -> np.ndarray:
        """Past the allowance everything is -inf, uncalled, which brings every optimiser to rest."""
        self.exhausted |= self.target.tally.evaluations + u.size // u.shape[-1] > self.allowance
        if self.exhausted or u.size == 0:
            return np.full(u.shape[:-1], -np.inf)
        inside, log_p = ((u >= self.box[0]) & (u <= self.box[1])).all(axis=-1), np.full(u.shape[:-1], -np.inf)
        log_p[inside] = self.target.log_density(u[inside])
        return log_p

    def leave_the_box(self, points: np.ndarray) -> bool:
        """The search keeps to the box, unless the density leads to one of `points`, near its edge."""
        room = np.minimum(points - self.box[0], self.box[1] - points)
        pressed = (room < EDGE * np.ptp(self.box, axis=0)).any(axis=0)
        if pressed.any():
            self.box = np.where(pressed, [[-np.inf], [np.inf]], self.box)
        return bool(pressed.any())

    def log_evidence(self) -> float:
        """Hints along one ridge overlap, so only the best counts."""
        return float(
            log_sum_exp(np.array([p.log_mass for n, p in enumerate(self.credible()) if p.sharp or n == 0]))
        )

    def credible(self) -> list[Mode]:
        least = self.proven_mass - credible_margin(self.target.layout.dimension)
        heaviest = sorted(self.modes, key=lambda mode: -mode.log_mass)
        # A hint's mass is a poor guess, so one that is as high as the best may well be its like.
        return [
            p
            for p in heaviest
            if p.log_mass > least or (not p.sharp and abs(p.log_p - heaviest[0].log_p) < 1)
        ] or heaviest[:1]

    def known(self, c: Optimisers) -> bool:
        """Whether one optimiser stands on a known mode, which then counts it."""
        for mode in self.modes:
            if mode.holds(self.target.layout, c.point, c.log_p)[0]:
                mode.arrivals += 1
                return True
        return False

    def explore(self, points: np.ndarray, log_ps: np.ndarray, cov_factors: np.ndarray | None = None) -> None:
        """Optimise from `points`, and record the tops. With `cov_factors`, they are aimed and go unaided."""
        layout, from_anywhere = self.target.layout, cov_factors is None
        self.start_values += (log_ps - layout.constrain(points)[1]).tolist()
        if cov_factors is None or layout.integer.any() or len(points) == 0:
            cov_factors = self._first_axes()
        cov_factors = np.broadcast_to(cov_factors, (len(points), *cov_factors.shape[-2:]))
        c = Optimisers(points, log_ps, cov_factors, np.arange(len(points)))
        c = c[[row for row in range(len(points)) if not self.known(c[[row]])]]
        if len(c.log_p) == 0:
            return
        first, referee = c[[0]], self._referee(from_anywhere)
        if self.modes:
            level = self.credible()[0].log_p if from_anywhere else None
            ascent = optimise(self.log_density, layout, c, referee, None, ROUGH_GAIN, level)
        else:
            ascent = optimise(self.log_density, layout, c, referee, self.curvature)
        self.detours += referee.detours * from_anywhere
        highest = max([c.log_p.max(), *(mode.log_p for mode in self.modes)])
        while self.leave_the_box(c.point[c.log_p > highest - HEAVY]):
            ascent = optimise(self.log_density, layout, c, referee.arrived)
        collapsed = ascent.collapsed & ~referee.arrived(c)
        for row in np.argsort(-c.log_p, kind="stable"):
            if c.number[row] != ENDED:
                self.record(c[[row]], ascent.bulk[[row]], collapsed[row], ascent.rested[row], from_anywhere)
        if self.modes and not self.credible()[0].sharp:
            self._move_up_the_neck(self.credible()[0], ascent.bulk[[int(ascent.most_mass.argmax())]])
        if not self.modes:  # The chains must begin somewhere.
            self.add(describe(self.log_density, layout, first, sharp=False))

    def _move_up_the_neck(self, hint: Mode, bulk: Optimisers) -> None:
        """Optimisers that end on a hint may have passed a place with more mass, which then takes over."""
        layout = self.target.layout
        if bulk.log_p[0] < hint.log_p - layout.dimension and bulk.log_mass(layout)[0] > self.proven_mass:
            mode = describe(self.log_density, layout, bulk, sharp=False)
            mode.rise = hint.top - mode.log_p
            self.add(mode)

    def _first_axes(self) -> np.ndarray:
        """The user's. Far from a mode, its correlations only mislead."""
        layout, sharp = self.target.layout, [mode for mode in self.credible() if mode.sharp]
        sd = np.linalg.norm(sharp[0].cov_factor, axis=1) if sharp else np.full(layout.dimension, 0.1)
        return np.diag(sd)[:, ~layout.integer]

    def _referee(self, short_cuts: bool) -> Referee:
        return Referee(
            self.log_density, self.target.layout, self.modes, self.credible() if short_cuts else []
        )

    def record(
        self, top: Optimisers, bulk: Optimisers, collapsed: bool, rested: bool, short_cuts: bool
    ) -> None:
        """Count one optimiser for a known mode, or describe a new one. In a neck, its bulk counts."""
        layout, d = self.target.layout, self.target.layout.dimension
        c = bulk if collapsed else top
        if self.known(c):
            return
        far = layout.logarithmic & (abs(c.point[0]) > FAR_LOG)
        if far.any() and roughness(self.log_density, c.point[0], 1e-12 * c.point[0] * far) > 0.3:
            self.in_noise += 1  # A lucky rounding error can tower over the true mode.
            return
        rough_mass = max(c.log_mass(layout)[0], bulk.log_mass(layout)[0])
        if rough_mass < self.proven_mass - 3 * credible_margin(d):
            self.lowly += [c.log_p[0]] * bool(rested and not collapsed)
            return
        if rough_mass < self.proven_mass + 2 * credible_margin(d) and self.joins(c):
            return
        c.number[0] = 1  # It has been unaided long enough.
        sharp = not collapsed and polish(self.curvature, layout, c, self._referee(short_cuts))
        if c.number[0] == ENDED or self.known(c):
            return
        mode = at_bulk(self.curvature, layout, describe(self.log_density, layout, c, sharp))
        mode.rise = max(0, top.log_p[0] - mode.log_p)
        c.point[0], c.log_p[0] = mode.point, mode.log_p
        if mode.sharp or mode.log_mass > self.proven_mass + HEAVY or not self.joins(c):
            self.add(mode)

    def joins(self, c: Optimisers) -> bool:
        """Whether no valley parts one optimiser from a higher mode, which then counts it.

        Optimisers stall on kinks and on ridges among integers, and each such place would pass for a mode.
        """
        layout, point, log_p = self.target.layout, c.point[0], c.log_p[0]
        few_values = layout.integer & (
            layout.coordinates["upper"] - layout.coordinates["lower"] < len(VALLEY)
        )
        higher = [p for p in self.credible() if p.top > log_p - 0.5 and (p.point == point)[few_values].all()]
        for mode in sorted(higher, key=lambda mode: mode.drop(layout, c.point)[0])[:2]:
            way = point + VALLEY[:, None] * (mode.point - point)
            along = np.array([log_p, *self.log_density(way), mode.log_p])
            if along.min() > min(log_p, mode.log_p) - 1 and not ends_in_spike(along):
                mode.arrivals += 1
                return True
        return False

    def add(self, mode: Mode) -> None:
        """A normal that is only a hint may overstate its mass wildly. Importance sampling seldom does."""
        proven, d = mode.log_mass, len(mode.point)
        if not mode.sharp:
            z = self.starts.rng.standard_normal((16 + d, d))
            log_weights = (
                self.log_density(mode.point + z @ mode.cov_factor.T) - mode.log_p + (z**2).sum(axis=1) / 2
            )
            proven += float(np.clip(log_sum_exp(log_weights) - np.log(len(z)), -1e300, 0))
            if proven > -1e300:
                mode.log_mass = min(mode.log_mass, proven + credible_margin(d) / 2)
        self.modes.append(mode)
        self.proven_mass = max(self.proven_mass, proven)

    def tops(self) -> int:
        return len(self.modes) + len(self.lowly)

    def lone_tops(self) -> int:
        """The tops reached only once. Over the starts, it estimates the basins unseen (Good-Turing)."""
        gaps = np.diff(np.sort(self.lowly), prepend=-np.inf, append=np.inf) > 0.05
        return sum(p.sharp and p.arrivals == 1 for p in self.modes) + int((gaps[1:] & gaps[:-1]).sum())

    def is_rugged(self) -> bool:
        """Whether the basins unseen add up to much of the best one's."""
        arrivals = self.credible()[0].arrivals
        return arrivals < 3 * ARRIVALS and self.lone_tops() > max(1, arrivals / 3)

    def looks_unlogged(self) -> bool:
        """Never negative, and nearly 0 at many starts."""
        values, layout = np.array(self.start_values), self.target.layout
        highest = max(p.log_p - layout.constrain(p.point[None])[1][0] for p in self.modes)
        highest = max(highest, values.max())
        return bool(
            not layout.integer.any()
            and values.min() > -1e-12
            and highest > 1e-9
            and np.mean(values < 1e-4 * highest) > 0.1
        )

    def rare_modes(self, arrivals: int) -> bool:
        """Whether a mode that matters was reached so seldom that others like it may remain."""
        return any(
            p.sharp and p.arrivals < arrivals and p.log_mass > self.proven_mass - HEAVY for p in self.modes
        )
