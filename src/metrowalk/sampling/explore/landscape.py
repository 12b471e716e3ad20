"""Keep the record of a search: which modes there are, and how many optimisers reached each."""

from dataclasses import dataclass, field

import numpy as np

from metrowalk.parameters.transform import ABOVE, BELOW, INCREMENT
from metrowalk.sampling.evaluation.limits import roughness
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.explore.modes import Mode, describe, polish
from metrowalk.sampling.explore.optimise import FEW, SETTLED_GAIN, Curvature, Optimisers, optimise
from metrowalk.sampling.explore.starts import Starts
from metrowalk.sampling.proposal.mixture import log_sum_exp

HEAVY = 7  # A mode within this of the best log mass may hold a thousandth of the whole.
ARRIVALS = (
    4  # Once each mode has had this many optimisers, a like one has been missed with odds of about e^-4.
)
VALLEY = np.array([0.01, 0.03, 0.08, 0.15, 0.25, 0.38, 0.5, 0.62, 0.75, 0.9])
FAR_LOG = 20  # Beyond e^20, a difference of large terms may be all rounding error.
LOG_RANGE = 8.0  # Above the start, in a log: a factor of 3,000.
MANY = 16  # Coordinates. With more, only two optimisers of a wave go unaided, and short cuts count too.
EDGE = 0.04  # Of the priors' range.
ROUGH_GAIN = 0.1  # At which later optimisers stop. Those that have found something new are polished.
OWN_STEPS = 4  # Enough for an optimiser to fall into a basin of its own, if it started in one.
WAY = np.array([[0.01, 0.05, 0.15], [0.35, 0.6, 0.85]])  # Where to look for a valley on the way to a mode.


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
    necks: list[float] = field(
        default_factory=list
    )  # The log densities at which optimisers gave up in a funnel.
    start_values: list[float] = field(default_factory=list)  # The user's own, with no Jacobian.
    in_noise: int = 0  # The optimisers that ended where the density is only rounding error.
    exhausted: bool = False
    steps: int = 0  # Of the present wave.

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

    def arrived(self, c: Optimisers) -> np.ndarray:
        holds = [mode.holds(self.target.layout, c.point, c.log_p) for mode in self.modes if mode.sharp]
        return np.any([np.zeros(len(c.log_p), bool), *holds], axis=0)

    def hasten(self, c: Optimisers) -> np.ndarray:
        """`arrived`, after every other step has let the optimisers take a short cut."""
        self.steps += 1
        if self.steps >= OWN_STEPS and self.steps % 2 == OWN_STEPS % 2:
            self.short_cut(c, ~self.arrived(c))
        is_late = bool(self.modes) and self.steps > 30 + min(3 * c.point.shape[1], 48)
        return self.arrived(c) | (c.number < 0) | is_late

    def short_cut(self, c: Optimisers, chosen: np.ndarray) -> None:
        """While one mode is known, put on it each chosen optimiser from which the straight way only rises.

        That can skip over other modes, so a few optimisers must get there unaided, and only they count.
        """
        modes, dear = self.credible(), c.point.shape[1] > MANY
        if (
            len(modes) != 1
            or not (modes[0].sharp or dear)
            or self.tops() > 2
            or self.target.layout.integer.any()
        ):
            return
        chosen = chosen & ((c.number >= ARRIVALS - modes[0].arrivals + 1) | (dear & (c.number > 1)))
        rows, log_ps = np.flatnonzero(chosen & (c.log_p < modes[0].log_p)), c.log_p.copy()
        for shares in WAY:
            way = c.point[rows, None] + shares[:, None] * (modes[0].point - c.point[rows, None])
            along = np.column_stack([log_ps[rows], self.log_density(way)])
            log_ps[rows] = along[:, -1]
            rows = rows[(np.diff(along) > 0).all(axis=1) & (along[:, -1] <= modes[0].log_p)]
        c.point[rows], c.log_p[rows], c.number[rows] = modes[0].point, modes[0].log_p, -1
        modes[0].arrivals += len(rows) * dear

    def known(self, c: Optimisers) -> bool:
        """Whether one optimiser stands on a known mode, which then counts it."""
        for mode in self.modes:
            if mode.holds(self.target.layout, c.point, c.log_p)[0]:
                mode.arrivals += int(c.number[0] >= 0)
                return True
        return False

    def explore(self, points: np.ndarray, log_ps: np.ndarray, cov_factors: np.ndarray | None = None) -> None:
        layout = self.target.layout
        self.start_values += (log_ps - layout.constrain(points)[1]).tolist()
        axes = int(np.count_nonzero(~layout.integer))
        sharp = [mode for mode in self.credible() if mode.sharp or (axes > FEW and not self.necks)]
        cov_factor = (
            sharp[0].cov_factor[:, :axes] if sharp else 0.1 * np.eye(layout.dimension)[:, ~layout.integer]
        )
        if cov_factors is not None and len(points) and not layout.integer.any():
            cov_factor = cov_factors
        optimisers = Optimisers(
            points,
            log_ps,
            np.broadcast_to(cov_factor, (len(points), layout.dimension, axes)).copy(),
            np.arange(len(points)),
        )
        optimisers = optimisers[[row for row in range(len(points)) if not self.known(optimisers[[row]])]]
        if len(optimisers.log_p) == 0:
            return
        self.steps, first = 0, optimisers[[0]]
        ascent = optimise(
            self.log_density,
            layout,
            optimisers,
            self.hasten,
            None if self.modes else self.curvature,
            ROUGH_GAIN if self.modes else SETTLED_GAIN,
        )
        highest = max([ascent.top.log_p.max(), *(mode.log_p for mode in self.modes)])
        while self.leave_the_box(ascent.top.point[ascent.top.log_p > highest - HEAVY]):
            ascent = optimise(self.log_density, layout, ascent.top, self.arrived)
        self.short_cut(ascent.top, ~self.arrived(ascent.top))
        collapsed = ascent.collapsed & ~self.arrived(ascent.top)
        self.necks += ascent.top.log_p[collapsed].tolist()
        for row in np.argsort(-ascent.top.log_p, kind="stable"):
            if ascent.top.number[row] >= 0 or self.modes[0].sharp:
                self.record((ascent.bulk if collapsed[row] else ascent.top)[[row]], is_top=not collapsed[row])
        if axes > MANY and self.modes and not self.credible()[0].sharp:
            # Rounding ends so steep a neck before its mass is seen to collapse. The bulk is on the way.
            mass = ascent.bulk.log_p + np.linalg.slogdet(ascent.bulk.cov_factor[:, ~layout.integer])[1]
            if ascent.bulk.log_p[mass.argmax()] < self.credible()[0].log_p - 2 * axes:
                self.record(ascent.bulk[[mass.argmax()]], is_top=False)
        if not self.modes:  # The chains must begin somewhere.
            self.add(describe(self.log_density, layout, first, sharp=False))

    def record(self, c: Optimisers, is_top: bool) -> None:
        layout, d = self.target.layout, self.target.layout.dimension
        if self.known(c):
            return
        far = layout.logarithmic & (abs(c.point[0]) > FAR_LOG)
        if far.any() and roughness(self.log_density, c.point[0], 1e-12 * c.point[0] * far) > 0.3:
            self.in_noise += 1  # A lucky rounding error can tower over the true mode.
            return
        rough_mass = c.log_p[0] + np.linalg.slogdet(c.cov_factor[0][~layout.integer])[1] + d
        if rough_mass < self.proven_mass - 3 * credible_margin(d):
            self.lowly += [c.log_p[0]] * is_top
            return
        if is_top and rough_mass < self.proven_mass + 2 * credible_margin(d) and self.joins(c):
            return
        sharp = is_top and polish(self.curvature, layout, c)
        if not self.known(c):
            self.add(describe(self.log_density, layout, c, sharp))

    def joins(self, c: Optimisers) -> bool:
        """Whether no valley parts one optimiser from a higher mode, which then counts it.

        Optimisers stall on kinks and on ridges among integers, and each such place would pass for a mode.
        """
        layout, point, log_p = self.target.layout, c.point[0], c.log_p[0]
        few_values = layout.integer & (
            layout.coordinates["upper"] - layout.coordinates["lower"] < len(VALLEY)
        )
        higher = [
            p for p in self.credible() if p.log_p > log_p - 0.5 and (p.point == point)[few_values].all()
        ]
        for mode in higher[:2]:
            way = point + VALLEY[:, None] * (mode.point - point)
            if self.log_density(way).min() > log_p - 1:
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
