"""Describe the place where a climber stopped as a normal distribution: Laplace's fit, where there is one."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.parameters.transform import PLAIN
from metrowalk.sampling.limits import HUGE, at_limits
from metrowalk.sampling.search.climb import Climbers, LogDensity, both_ways, climb, difference_span, reach

CELL_SD = 0.3  # About the SD of a uniform number in one integer's cell.
WIDEST = 8  # Of a hint, in a climber's longest steps.
SPIKE_HEIGHT = 25  # The log of the most that a spike may be expected to rise above its slab.


@dataclass
class Peak:
    point: np.ndarray
    height: float
    frame: np.ndarray  # Square: the normal is point + frame @ z.
    sharp: bool  # Otherwise it is a plateau, a ridge, a wall or a funnel, and its normal is only a hint.
    arrivals: int = 1

    @cached_property
    def log_mass(self) -> float:
        log_volume = max(np.linalg.slogdet(self.frame)[1], -1e300)
        return self.height + log_volume + len(self.point) / 2 * np.log(2 * np.pi)

    @cached_property
    def _inverse(self) -> np.ndarray:
        scale = np.linalg.norm(self.frame, axis=1)
        return np.linalg.pinv(self.frame / scale[:, None]) / scale

    def holds(self, layout: Layout, points: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Which points are on this peak: near it, and as high as its normal says."""
        offset = points - self.point
        period = layout.period[layout.circular]
        offset[:, layout.circular] = (offset[:, layout.circular] + period / 2) % period - period / 2
        expected = ((offset @ self._inverse.T) ** 2).sum(axis=1) / 2
        drop = self.height - heights
        near = (expected < 1) & (drop > -0.5)
        if not self.sharp or layout.integer.any():
            return near
        return near | ((expected < 8 + 2 * len(self.point)) & (abs(drop - expected) < 0.3 * expected))


def _stayed(height: float, c: Climbers) -> np.ndarray:
    return c.height - height < 0.2


def polish(log_density: LogDensity, layout: Layout, c: Climbers) -> bool:
    """Whiten one climber's frame by the Hessian and climb on, until it stays. Is the top sharp?"""
    if c.frame.shape[2] == 0:
        return True
    for _ in range(8):
        hessian = _hessian(log_density, c.point[0], c.height[0], c.frame[0])
        if not np.isfinite(hessian).all():
            return False
        curvature, axes = np.linalg.eigh(-hessian)
        frame = c.frame[0] @ axes / np.sqrt(np.maximum(abs(curvature), 1e-6))
        c.frame[0] = frame = frame * np.minimum(
            1, (reach(layout, c.point[0])[:, None] / abs(frame)).min(axis=0)
        )
        before = c.height[0]
        if climb(log_density, layout, c, partial(_stayed, before)).collapsed[0]:
            return False
        if _stayed(before, c)[0] and abs(curvature).min() > 1e-3 and abs(curvature).max() < 1e2:
            c.frame[0] = frame
            # A normal falls by 1.125 at 1.5 SD. A ridge falls much faster there, and a plateau not at all.
            drop = c.height[0] - both_ways(log_density, c.point[0], 1.5 * frame.T)[1].max(axis=0)
            return bool(curvature.min() > 0 and ((drop > 0.2) & (drop < 3)).all())
    return False


def describe(log_density: LogDensity, layout: Layout, c: Climbers, sharp: bool) -> Peak:
    """The peak at one climber. Axes that have no curvature to go by get their width by trial."""
    point, height, reals = c.point[0], c.height[0], c.frame[0]
    if not sharp:
        point, height = _off_ties(log_density, layout, point, height, reals)
        reals = reals * _widths(log_density, layout, point, height, reals.T, 0.0)
    units = np.eye(layout.dimension)[layout.integer]
    widths = _widths(log_density, layout, point, height, units, 1.0)
    frame = np.hstack([reals, units.T * np.where(widths < 1, CELL_SD, widths)])
    frame *= np.minimum(1, (np.minimum(layout.period / 3, HUGE)[:, None] / abs(frame)).min(axis=0))
    return Peak(point, height, frame, sharp)


def _off_ties(
    log_density: LogDensity, layout: Layout, point: np.ndarray, height: float, frame: np.ndarray
) -> tuple[np.ndarray, float]:
    """Step aside from equal values or a 0. From there a chain would slide down a funnel's axis for ever."""
    values = np.append(point[~layout.integer], 0.0)
    if len(np.unique(values)) == len(values):
        return point, height
    aside = point + frame @ (0.1 * np.sin(1 + np.arange(frame.shape[1])))
    there = log_density(aside[None])[0]
    return (aside, there) if there > -np.inf else (point, height)


def _hessian(log_density: LogDensity, point: np.ndarray, height: float, frame: np.ndarray) -> np.ndarray:
    span = difference_span(np.asarray(height))
    i, j = np.triu_indices(frame.shape[1], 1)
    steps = span * np.vstack([frame.T, frame.T[i] + frame.T[j]])
    second = (both_ways(log_density, point, steps)[1] - height).sum(axis=0) / span**2
    diagonal, pairs = np.split(second, [frame.shape[1]])
    hessian = np.diag(diagonal)
    hessian[i, j] = hessian[j, i] = (pairs - diagonal[i] - diagonal[j]) / 2
    return hessian


def _widths(
    log_density: LogDensity, layout: Layout, point: np.ndarray, height: float, axes: np.ndarray, least: float
) -> np.ndarray:
    """The multiple of each axis, within a factor of 2, at which both sides have fallen by a half."""
    low, high = np.full(len(axes), -np.inf), np.full(len(axes), np.inf)  # As powers of 2.
    power = np.zeros(len(axes))
    rows = np.arange(len(axes))
    while len(rows):
        steps = 2 ** power[rows, None] * axes[rows]
        fallen = (abs(steps) > WIDEST * reach(layout, point)).any(axis=1)
        fallen[~fallen] = both_ways(log_density, point, steps[~fallen])[1].max(axis=0) < height - 0.5
        high[rows[fallen]], low[rows[~fallen]] = power[rows[fallen]], power[rows[~fallen]]
        outward = np.where(np.isinf(high), 1.5 * low + 1, 1.5 * high - 1)
        power = np.where(np.isinf(high - low), outward, (low + high) / 2)
        rows = np.flatnonzero((high - low > 1) & (abs(power) < 200) & (2**power >= least))
    return 2 ** np.where(np.isinf(high), low, high - 0.5)


def broad_base(log_density: LogDensity, layout: Layout, peak: Peak, rng: np.random.Generator) -> Peak | None:
    """A far wider normal under a spike, if the mass dips and then rises again on a ladder of scales."""
    d = layout.dimension
    z = rng.standard_normal((3, d))
    steps = z * np.sqrt(d) / np.linalg.norm(z, axis=1, keepdims=True) @ peak.frame.T
    best, last, most = None, 0.0, -5.0  # Log masses, relative to the peak's.
    for scale in 3.0 ** np.arange(1, 16):
        if (scale * abs(steps) > 2 * reach(layout, peak.point)).any():
            break
        height = np.sort(both_ways(log_density, peak.point, scale * steps)[1].ravel())[3] + d / 2
        mass = height - peak.height + d * np.log(scale)
        if mass < -10 - 16 * d:
            break
        if mass > max(last, most) and scale > 20:  # A nearer base is within reach of the peak's own tails.
            best, most = Peak(peak.point, height, scale * peak.frame, sharp=False), mass
        last = mass
    return best


def spikes_at_zero(log_density: LogDensity, layout: Layout, peak: Peak) -> tuple[np.ndarray, np.ndarray]:
    """Points and heights where setting a coordinate to 0 gives far more than the peak's normal would.

    A spike-and-slab prior puts a mode there, in a basin too narrow for any start to hit.
    """
    covariance = peak.frame @ peak.frame.T
    drop = peak.point**2 / covariance.diagonal() / 2
    rows = np.flatnonzero((layout.coordinates["kind"] == PLAIN) & (drop > 1e-4) & (drop < SPIKE_HEIGHT))
    points = peak.point - (covariance * peak.point / covariance.diagonal()).T[rows]
    points[np.arange(len(rows)), rows] = 0.0
    heights = log_density(points)
    points, heights, axes = (each[heights > peak.height - drop[rows] + 1] for each in (points, heights, rows))
    aside = 0.2 * np.sqrt(covariance.diagonal()) * np.eye(len(drop))[axes]
    stands_out = heights > log_density(points + np.array([aside, -aside])).max(axis=0) + 0.5
    return points[stands_out], heights[stands_out]


def runaway(
    log_density: LogDensity, layout: Layout, peak: Peak, rng: np.random.Generator
) -> tuple[int, float] | None:
    """An entry of x, and its value, along which the density holds up to the limits of floating point."""
    steps = np.vstack([np.eye(layout.dimension), -np.eye(layout.dimension)])[np.tile(~layout.circular, 2)]
    # Step aside first: from a point of exact symmetry, the neck of a proper funnel has no end either.
    origin = peak.point + ~layout.integer * (peak.frame @ rng.normal(0, 0.1, layout.dimension))
    height = log_density(origin[None])[0]
    if height < peak.height - 10 - layout.dimension:
        origin, height = peak.point, peak.height
    sd = np.linalg.norm(peak.frame, axis=1)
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
        mass = log_density(points) + np.log(np.maximum(1, spread)) - height
        holding = mass > np.where(spread > 0, -25, -4)
        points, steps, mass = points[holding], steps[holding], mass[holding]
    return None
