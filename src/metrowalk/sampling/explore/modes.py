"""Describe where an optimiser stopped as a normal distribution: Laplace's fit, where there is one."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.parameters.transform import PLAIN
from metrowalk.sampling.evaluation.limits import HUGE, at_limits
from metrowalk.sampling.explore.differences import LogDensity, both_ways
from metrowalk.sampling.explore.optimise import FEW, Curvature, optimise
from metrowalk.sampling.explore.steps import Ends, Optimisers, reach

HEAVY = 7  # A mode within this of the best log mass may hold a thousandth of the whole.
CELL_SD = 0.3  # About the SD of a uniform number in one integer's cell.
WIDEST = 8  # Of a hint, in an optimiser's longest steps.
SPIKE_RISE = 25  # The log of the most that a spike may be expected to rise above its slab.


@dataclass
class Mode:
    point: np.ndarray
    log_p: float
    cov_factor: np.ndarray  # Square: the normal is point + cov_factor @ z.
    sharp: bool  # Otherwise it is a plateau, a ridge, a wall or a funnel, and its normal is only a hint.
    arrivals: int = 1
    rise: float = 0.0  # How much higher the density is known to go in its basin, as down a funnel's neck.

    @property
    def top(self) -> float:
        return self.log_p + self.rise

    @cached_property
    def log_mass(self) -> float:
        log_volume = max(np.linalg.slogdet(self.cov_factor)[1], -1e300)
        return self.log_p + log_volume + len(self.point) / 2 * np.log(2 * np.pi)

    @cached_property
    def _inverse(self) -> np.ndarray:
        scale = np.linalg.norm(self.cov_factor, axis=1)
        return np.linalg.pinv(self.cov_factor / scale[:, None]) / scale

    def drop(self, layout: Layout, points: np.ndarray) -> np.ndarray:
        """How far its normal falls from the centre to each of the points."""
        return np.asarray(((layout.shortest(points - self.point) @ self._inverse.T) ** 2).sum(axis=1) / 2)

    def holds(self, layout: Layout, points: np.ndarray, log_ps: np.ndarray) -> np.ndarray:
        """Which points are on this mode: near it, and as high as its normal says."""
        expected = self.drop(layout, points)
        drop = self.log_p - log_ps
        near = (expected < 1) & (drop > -0.5)
        if not self.sharp or layout.integer.any():
            return near
        return near | ((expected < 8 + 2 * len(self.point)) & (abs(drop - expected) < 0.3 * expected))


def _stayed(log_p: float, ends: Ends, c: Optimisers) -> np.ndarray:
    return (c.log_p - log_p < 0.2) | ends(c)


def polish(measure: Curvature, layout: Layout, c: Optimisers, ends: Ends) -> bool:
    """Whiten one optimiser's axes by the Hessian and go on, until it stays. Is the top sharp?"""
    if c.cov_factor.shape[2] == 0:
        return True
    log_density = measure.log_density
    for _ in range(8 if c.cov_factor.shape[2] <= FEW else 3):
        curvature = measure.whiten(layout, c)
        if np.isnan(curvature).any():
            return False
        cov_factor = c.cov_factor[0].copy()
        before = c.log_p[0]
        ascent = optimise(log_density, layout, c, partial(_stayed, before, ends))
        stayed = c.log_p[0] - before < 0.2
        if ascent.collapsed[0] or not (stayed or ascent.rested[0]):
            return False
        if stayed and abs(curvature).min() > 1e-3 and abs(curvature).max() < 1e2:
            c.cov_factor[0] = cov_factor
            # A normal falls by 1.125 at 1.5 SD. A ridge falls much faster there, and a plateau not at all.
            drop = c.log_p[0] - both_ways(log_density, c.point[0], 1.5 * cov_factor.T)[1].max(axis=0)
            return bool(curvature.min() > 0 and ((drop > 0.2) & (drop < 3)).all())
    return False


def describe(log_density: LogDensity, layout: Layout, c: Optimisers, sharp: bool) -> Mode:
    """The mode at one optimiser. Axes that have no curvature to go by get their width by trial."""
    point, log_p, reals = c.point[0], c.log_p[0], c.cov_factor[0]
    if not sharp:
        point, log_p = _off_ties(log_density, layout, point, log_p, reals)
        reals = reals * _widths(log_density, layout, point, log_p, reals.T, 0.0)
    units = np.eye(layout.dimension)[layout.integer]
    widths = _widths(log_density, layout, point, log_p, units, 1.0)
    cov_factor = np.hstack([reals, units.T * np.where(widths < 1, CELL_SD, widths)])
    cov_factor *= np.minimum(1, (np.minimum(layout.period / 3, HUGE)[:, None] / abs(cov_factor)).min(axis=0))
    return Mode(point, log_p, cov_factor, sharp)


def _off_ties(
    log_density: LogDensity, layout: Layout, point: np.ndarray, log_p: float, cov_factor: np.ndarray
) -> tuple[np.ndarray, float]:
    """Step aside from equal values or a 0. From there a chain would slide down a funnel's axis for ever."""
    values = np.append(point[~layout.integer], 0.0)
    if len(np.unique(values)) == len(values):
        return point, log_p
    for size in 0.1 * 1e-3 ** np.arange(4):  # The axes may be far too wide for so deep a neck.
        aside = point + cov_factor @ (size * np.sin(1 + np.arange(cov_factor.shape[1])))
        if (there := log_density(aside[None])[0]) > log_p - len(point):
            return aside, there
    return point, log_p


def _widths(
    log_density: LogDensity, layout: Layout, point: np.ndarray, log_p: float, axes: np.ndarray, least: float
) -> np.ndarray:
    """The multiple of each axis, within a factor of 2, at which both sides have fallen by a half."""
    low, high = np.full(len(axes), -np.inf), np.full(len(axes), np.inf)  # As powers of 2.
    power = np.zeros(len(axes))
    rows = np.arange(len(axes))
    while len(rows):
        steps = 2 ** power[rows, None] * axes[rows]
        fallen = (abs(steps) > WIDEST * reach(layout, point)).any(axis=1)
        fallen[~fallen] = both_ways(log_density, point, steps[~fallen])[1].max(axis=0) < log_p - 0.5
        high[rows[fallen]], low[rows[~fallen]] = power[rows[fallen]], power[rows[~fallen]]
        outward = np.where(np.isinf(high), 1.5 * low + 1, 1.5 * high - 1)
        power = np.where(np.isinf(high - low), outward, (low + high) / 2)
        rows = np.flatnonzero((high - low > 1) & (abs(power) < 200) & (2**power >= least))
    return 2 ** np.where(np.isinf(high), low, high - 0.5)


def broad_base(log_density: LogDensity, layout: Layout, mode: Mode, rng: np.random.Generator) -> Mode | None:
    """A far wider normal under a spike, if the mass dips and then rises again on a ladder of scales."""
    d = layout.dimension
    z = rng.standard_normal((3, d))
    steps = z * np.sqrt(d) / np.linalg.norm(z, axis=1, keepdims=True) @ mode.cov_factor.T
    best, last, most = None, 0.0, -5.0  # Log masses, relative to the mode's.
    for scale in 3.0 ** np.arange(1, 16):
        if (scale * abs(steps) > 2 * reach(layout, mode.point)).any():
            break
        log_p = np.sort(both_ways(log_density, mode.point, scale * steps)[1].ravel())[3] + d / 2
        mass = log_p - mode.log_p + d * np.log(scale)
        if mass < -10 - 16 * d:
            break
        if mass > max(last, most) and scale > 20:  # A nearer base is within reach of the mode's own tails.
            best, most = Mode(mode.point, log_p, scale * mode.cov_factor, sharp=False), mass
        last = mass
    return best


def spikes_at_zero(log_density: LogDensity, layout: Layout, mode: Mode) -> tuple[np.ndarray, np.ndarray]:
    """Points and log densities where setting a coordinate to 0 gives far more than the mode's normal would.

    A spike-and-slab prior puts a mode there, in a basin too narrow for any start to hit.
    """
    covariance = mode.cov_factor @ mode.cov_factor.T
    drop = mode.point**2 / covariance.diagonal() / 2
    rows = np.flatnonzero((layout.coordinates["kind"] == PLAIN) & (drop > 1e-4) & (drop < SPIKE_RISE))
    points = mode.point - (covariance * mode.point / covariance.diagonal()).T[rows]
    points[np.arange(len(rows)), rows] = 0.0
    log_ps = log_density(points)
    points, log_ps, axes = (each[log_ps > mode.log_p - drop[rows] + 1] for each in (points, log_ps, rows))
    aside = 0.2 * np.sqrt(covariance.diagonal()) * np.eye(len(drop))[axes]
    stands_out = log_ps > log_density(points + np.array([aside, -aside])).max(axis=0) + 0.5
    return points[stands_out], log_ps[stands_out]


def runaway(
    log_density: LogDensity, layout: Layout, mode: Mode, rng: np.random.Generator
) -> tuple[int, float] | None:
    """An entry of x, and its value, along which the density holds up to the limits of floating point."""
    steps = np.vstack([np.eye(layout.dimension), -np.eye(layout.dimension)])[np.tile(~layout.circular, 2)]
    # Step aside first: from a point of exact symmetry, the neck of a proper funnel has no end either.
    origin = mode.point + ~layout.integer * (mode.cov_factor @ rng.normal(0, 0.1, layout.dimension))
    log_p = log_density(origin[None])[0]
    if log_p < mode.log_p - 10 - layout.dimension:
        origin, log_p = mode.point, mode.log_p
    sd = np.linalg.norm(mode.cov_factor, axis=1)
    points, mass = np.tile(origin, (len(steps), 1)), np.zeros(len(steps))
    while len(points):
        x, _ = layout.constrain(points)
        for row, entry in zip(*np.nonzero(at_limits(layout, x) & (mass[:, None] > -4)), strict=True):
            return int(entry), float(x[row, entry])
        # Strides begin short, and never skip the band that counts as the limit.
        distance = abs(points - origin)
        plain = np.maximum(3 * sd, np.where(distance < 1e3 * sd, 2, 99) * distance)
        size = np.where(
            layout.logarithmic, np.where(abs(points) > 40, 20, 2), np.maximum(plain, layout.integer)
        )
        points = points + steps * np.maximum(size, 1e-9 * abs(points))
        # A tail must fall faster than 1 / distance to have a finite integral. It may dip, and then level off.
        spread = (abs(points - origin) * ~layout.logarithmic / sd).max(axis=1)
        mass = log_density(points) + np.log(np.maximum(1, spread)) - log_p
        holding = mass > np.where(spread > 0, -25, -4)
        points, steps, mass = points[holding], steps[holding], mass[holding]
    return None
