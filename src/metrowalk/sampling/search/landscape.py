"""Keep the record of a search: which peaks there are, and how many climbers reached each."""

from dataclasses import dataclass, field

import numpy as np

from metrowalk.sampling.limits import roughness
from metrowalk.sampling.mixture import log_sum_exp
from metrowalk.sampling.search.climb import Climbers, climb
from metrowalk.sampling.search.peaks import Peak, describe, polish
from metrowalk.sampling.search.starts import Starts
from metrowalk.sampling.target import Target

HEAVY = 7  # A peak within this of the best log mass may hold a thousandth of the whole.
ARRIVALS = 4  # Once each peak has had this many climbers, a like one has been missed with odds of about e^-4.
VALLEY = np.array([0.01, 0.03, 0.08, 0.15, 0.25, 0.38, 0.5, 0.62, 0.75, 0.9])
FAR_LOG = 20  # Beyond e^20, a difference of large terms may be all rounding error.
MANY_PEAKS = 5
OWN_STEPS = 4  # Enough for a climber to fall into a basin of its own, if it started in one.
WAY = np.array([[0.01, 0.05, 0.15], [0.35, 0.6, 0.85]])  # Where to look for a valley on the way to a peak.


def credible_margin(dimension: int) -> float:
    """How far below the best a peak's log mass may lie. Laplace's error grows with the dimension."""
    return 12 + dimension / 2


@dataclass
class Landscape:
    """What the climbers have found so far."""

    target: Target
    starts: Starts
    allowance: int
    peaks: list[Peak] = field(default_factory=list)
    proven_mass: float = -np.inf  # The most that a sharp peak or a trial sample has shown.
    lowly: list[float] = field(default_factory=list)  # The heights of tops too low to be worth describing.
    necks: list[float] = field(default_factory=list)  # The heights at which climbers gave up in a funnel.
    start_values: list[float] = field(default_factory=list)  # The user's own, with no Jacobian.
    in_noise: int = 0  # The climbers that ended where the density is only rounding error.
    exhausted: bool = False
    steps: int = 0  # Of the present wave.

    def log_density(self, u: np.ndarray) -> np.ndarray:
        """Past the allowance everything is -inf, uncalled, which brings every climber to rest."""
        self.exhausted |= self.target.tally.evaluations + u.size // u.shape[-1] > self.allowance
        if self.exhausted or u.size == 0:
            return np.full(u.shape[:-1], -np.inf)
        return self.target.log_density(u)

    def credible(self) -> list[Peak]:
        least = self.proven_mass - credible_margin(self.target.layout.dimension)
        heaviest = sorted(self.peaks, key=lambda peak: -peak.log_mass)
        return [peak for peak in heaviest if peak.log_mass > least] or heaviest[:1]

    def arrived(self, c: Climbers) -> np.ndarray:
        holds = [peak.holds(self.target.layout, c.point, c.height) for peak in self.peaks if peak.sharp]
        return np.any([np.zeros(len(c.height), bool), *holds], axis=0)

    def hasten(self, c: Climbers) -> np.ndarray:
        """`arrived`, after every other step has let the climbers take a short cut."""
        self.steps += 1
        if self.steps >= OWN_STEPS and self.steps % 2 == OWN_STEPS % 2:
            self.short_cut(c, ~self.arrived(c))
        return self.arrived(c)

    def short_cut(self, c: Climbers, chosen: np.ndarray) -> None:
        """While one peak is known, put on it each chosen climber from which the straight way only rises.

        That can skip over other peaks, so a few climbers must get there unaided, and only they count.
        """
        peaks = self.credible()
        if len(peaks) != 1 or not peaks[0].sharp or self.tops() > 2 or self.target.layout.integer.any():
            return
        chosen = chosen & (c.number >= ARRIVALS - peaks[0].arrivals + 1)
        rows, heights = np.flatnonzero(chosen & (c.height < peaks[0].height)), c.height.copy()
        for shares in WAY:
            way = c.point[rows, None] + shares[:, None] * (peaks[0].point - c.point[rows, None])
            along = np.column_stack([heights[rows], self.log_density(way)])
            heights[rows] = along[:, -1]
            rows = rows[(np.diff(along) > 0).all(axis=1) & (along[:, -1] <= peaks[0].height)]
        c.point[rows], c.height[rows], c.number[rows] = peaks[0].point, peaks[0].height, -1

    def known(self, c: Climbers) -> bool:
        """Whether one climber stands on a known peak, which then counts it."""
        for peak in self.peaks:
            if peak.holds(self.target.layout, c.point, c.height)[0]:
                peak.arrivals += int(c.number[0] >= 0)
                return True
        return False

    def explore(self, points: np.ndarray, heights: np.ndarray) -> None:
        layout = self.target.layout
        self.start_values += (heights - layout.constrain(points)[1]).tolist()
        axes = np.count_nonzero(~layout.integer)
        sharp = [peak for peak in self.credible() if peak.sharp]
        frame = sharp[0].frame[:, :axes] if sharp else 0.1 * np.eye(layout.dimension)[:, ~layout.integer]
        climbers = Climbers(points, heights, np.tile(frame, (len(points), 1, 1)), np.arange(len(points)))
        climbers = climbers[[row for row in range(len(points)) if not self.known(climbers[[row]])]]
        if len(climbers.height) == 0:
            return
        self.steps, first = 0, climbers[[0]]
        ascent = climb(self.log_density, layout, climbers, self.hasten)
        self.short_cut(ascent.top, ~self.arrived(ascent.top))
        collapsed = ascent.collapsed & ~self.arrived(ascent.top)
        self.necks += ascent.top.height[collapsed].tolist()
        for row in np.argsort(-ascent.top.height, kind="stable"):
            self.record((ascent.bulk if collapsed[row] else ascent.top)[[row]], is_top=not collapsed[row])
        if not self.peaks:  # The chains must begin somewhere.
            self.add(describe(self.log_density, layout, first, sharp=False))

    def record(self, c: Climbers, is_top: bool) -> None:
        layout, d = self.target.layout, self.target.layout.dimension
        if self.known(c):
            return
        far = layout.logarithmic & (abs(c.point[0]) > FAR_LOG)
        if far.any() and roughness(self.log_density, c.point[0], 1e-12 * c.point[0] * far) > 0.3:
            self.in_noise += 1  # A lucky rounding error can tower over the true peak.
            return
        rough_mass = c.height[0] + np.linalg.slogdet(c.frame[0][~layout.integer])[1] + d
        if rough_mass < self.proven_mass - 3 * credible_margin(d):
            self.lowly += [c.height[0]] * is_top
            return
        if is_top and rough_mass < self.proven_mass + 2 * credible_margin(d) and self.joins(c):
            return
        sharp = is_top and polish(self.log_density, layout, c)
        if not self.known(c):
            self.add(describe(self.log_density, layout, c, sharp))

    def joins(self, c: Climbers) -> bool:
        """Whether no valley parts one climber from a higher peak, which then counts it.

        Climbers stall on kinks and on ridges among integers, and each such place would pass for a peak.
        """
        layout, point, height = self.target.layout, c.point[0], c.height[0]
        few_values = layout.integer & (
            layout.coordinates["upper"] - layout.coordinates["lower"] < len(VALLEY)
        )
        higher = [
            p for p in self.credible() if p.height > height - 0.5 and (p.point == point)[few_values].all()
        ]
        for peak in higher[:2]:
            way = point + VALLEY[:, None] * (peak.point - point)
            if self.log_density(way).min() > height - 1:
                peak.arrivals += 1
                return True
        return False

    def add(self, peak: Peak) -> None:
        """A normal that is only a hint may overstate its mass wildly. Importance sampling seldom does."""
        proven, d = peak.log_mass, len(peak.point)
        if not peak.sharp:
            z = self.starts.rng.standard_normal((16 + d, d))
            log_weights = (
                self.log_density(peak.point + z @ peak.frame.T) - peak.height + (z**2).sum(axis=1) / 2
            )
            proven += float(np.clip(log_sum_exp(log_weights) - np.log(len(z)), -1e300, 0))
            if proven > -1e300:
                peak.log_mass = min(peak.log_mass, proven + credible_margin(d) / 2)
        self.peaks.append(peak)
        self.proven_mass = max(self.proven_mass, proven)

    def tops(self) -> int:
        return len(self.peaks) + len(self.lowly)

    def lone_tops(self) -> int:
        """The tops reached only once. Over the starts, it estimates the basins unseen (Good-Turing)."""
        gaps = np.diff(np.sort(self.lowly), prepend=-np.inf, append=np.inf) > 0.05
        return sum(p.sharp and p.arrivals == 1 for p in self.peaks) + int((gaps[1:] & gaps[:-1]).sum())

    def is_rugged(self) -> bool:
        """Whether the basins unseen could well hide a better peak.

        With few peaks, they must add up to much of the best one's basin. Among many, as in the fit of a
        period, the best may have a small basin, so the search goes on until it has seen nearly all the space.
        """
        arrivals, lone = self.credible()[0].arrivals, self.lone_tops()
        if sum(peak.sharp for peak in self.peaks) >= MANY_PEAKS:
            return arrivals < 16 * ARRIVALS and lone > 0.01 * len(self.start_values)
        return arrivals < 3 * ARRIVALS and lone > max(1, arrivals / 3)

    def looks_unlogged(self) -> bool:
        """Never negative, and nearly 0 at many starts."""
        values, layout = np.array(self.start_values), self.target.layout
        highest = max(p.height - layout.constrain(p.point[None])[1][0] for p in self.peaks)
        highest = max(highest, values.max())
        return bool(
            not layout.integer.any()
            and values.min() > -1e-12
            and highest > 1e-9
            and np.mean(values < 1e-4 * highest) > 0.1
        )

    def rare_peaks(self) -> bool:
        """Whether a peak that matters was reached so seldom that others like it may remain."""
        return any(
            p.sharp and p.arrivals < ARRIVALS and p.log_mass > self.proven_mass - HEAVY for p in self.peaks
        )
