"""Climb the log density from many points in lockstep, so that every round of calls is one batch.

This is BFGS on central differences, in the factored form of Powell and Coope: each optimiser keeps a set
of axes, rescaled at every step to unit curvature. Differences are taken along those axes, so their size
suits the density whatever its units. Integer coordinates climb by strides of their own.

Far below the best that is known, a density has steep walls and kinks that say nothing of its top. There the
differences are wider, as in implicit filtering, and the axes are restarted every few steps.
"""

from dataclasses import dataclass

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.evaluation.limits import HUGE
from metrowalk.sampling.explore import steps
from metrowalk.sampling.explore.differences import LogDensity, both_ways, hessians, on_own_axes
from metrowalk.sampling.explore.steps import LEAST_FACTOR, SPAN, Ends, Optimisers, difference_span, reach

FEW = 12  # Coordinates, up to which BFGS learns the curvature about as soon as a Hessian would.
SETTLED_GAIN = 0.02  # A rise of the log density below this no longer matters to a sampler.
PATIENCE = 6  # Steps without a gain before an optimiser stops; only 2 once its covariance factor has settled.
COLLAPSE_STEPS = 6  # Steps of shrinking mass that tell a funnel's neck from the flank of a narrow mode.
RESTART_STEPS = 12  # Or as many as there are coordinates, which BFGS needs to learn anything.
FILTER = 0.1  # The span of a difference far below the top, over the distance from it in each coordinate.
PATTERN_STEPS = 4  # With integers, an optimiser tries going on the way that so many steps have led it.


class Ascent:
    """What some optimisers have met on their way up."""

    def __init__(self, start: Optimisers) -> None:
        count = len(start.log_p)
        self.bulk = start[np.arange(count)]  # Where each saw the most mass: in a funnel, far from the top.
        self.most_mass = np.full(count, -np.inf)
        self.shrinking, self.stalled = np.zeros((2, count), int)  # Steps in a row.

    @property
    def collapsed(self) -> np.ndarray:
        """Whether the top holds far less mass than the bulk."""
        return self.shrinking > 0

    @property
    def rested(self) -> np.ndarray:
        """Whether it stopped for want of gains, and was not cut short."""
        return self.stalled >= PATIENCE

    def weigh(self, rows: np.ndarray, c: Optimisers, mass: np.ndarray, sound: np.ndarray) -> None:
        """Note the `mass` about each. Its volume is a guess, so only a great fall in that shows a neck."""
        better = (mass > self.most_mass[rows]) & (sound | (self.most_mass[rows] == -np.inf))
        self.bulk[rows[better]], self.most_mass[rows[better]] = c[better], mass[better]
        loss, rise = self.most_mass[rows] - mass, c.log_p - self.bulk.log_p[rows]
        in_neck = (loss > 10) & (loss + rise > 20 + 2 * c.point.shape[1])
        self.shrinking[rows] = np.where(in_neck, self.shrinking[rows] + 1, 0)


@dataclass
class Curvature:
    """Measures Hessians. The first is on the user's axes, and shows which pairs of coordinates interact."""

    log_density: LogDensity
    linked: np.ndarray | None = None

    @property
    def is_sparse(self) -> bool:
        return self.linked is not None and self.linked.mean() < 0.3

    def is_due(self, step: int) -> bool:
        """BFGS spends about as many calls between two Hessians as they take."""
        every = 4 if self.linked is None else 4 + int(self.linked.sum()) // (4 * len(self.linked))
        return step % every == 2

    def links(
        self, layout: Layout, point: np.ndarray, cov_factor: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        if self.linked is None:
            self.linked = np.ones((layout.dimension,) * 2, bool)
            if layout.dimension > 2 and not layout.integer.any():  # Step aside from any symmetry.
                aside = point + cov_factor @ rng.normal(0, 0.2, len(cov_factor))
                self.linked = None
                self._on_own_axes(aside, self.log_density(aside[None])[0], cov_factor)
        assert self.linked is not None
        return self.linked

    def _on_own_axes(self, point: np.ndarray, log_p: float, cov_factor: np.ndarray) -> np.ndarray:
        differences, hessian = on_own_axes(self.log_density, point, log_p, cov_factor, SPAN, self.linked)
        if self.linked is None:
            self.linked = ~(abs(differences) < 1e-13 * (abs(log_p) + 1e3)) | np.eye(len(point), dtype=bool)
        return hessian

    def whiten(self, layout: Layout, c: Optimisers) -> np.ndarray:
        """Give one optimiser's axes unit curvature. Return the curvatures that they had, NaN at a wall."""
        point, log_p, cov_factor = c.point[0], c.log_p[0], c.cov_factor[0]
        span, axes = difference_span(log_p), cov_factor.shape[1]
        if axes > FEW:  # Curvature in a few mixed directions shows whether a Hessian would be any news.
            mixed = np.random.default_rng(0).choice([-1, 1], (8, axes)) / np.sqrt(axes)
            bend = (log_p - both_ways(self.log_density, point, span * mixed @ cov_factor.T)[1]).sum(
                axis=0
            ) / span**2
            if np.std(bend) * axes < 1 and abs(bend.mean() - 1) < 0.1:
                return np.ones(axes)
        if axes == len(point) > FEW and (self.linked is None or self.is_sparse):
            hessian = self._on_own_axes(point, log_p, cov_factor)
        else:
            hessian = hessians(self.log_density, c.point, c.log_p, span * cov_factor.T)[0] / span**2
        if not np.isfinite(hessian).all():
            return np.full(axes, np.nan)
        curvature, turn = np.linalg.eigh(-hessian)
        cov_factor = cov_factor @ turn / np.sqrt(np.maximum(abs(curvature), 1e-6))
        c.cov_factor[0] = cov_factor * np.minimum(
            1, (reach(layout, point)[:, None] / abs(cov_factor)).min(axis=0)
        )
        return curvature


def optimise(
    log_density: LogDensity,
    layout: Layout,
    optimisers: Optimisers,
    arrived: Ends,
    curvature: Curvature | None = None,
    least_gain: float = SETTLED_GAIN,
    level: float | None = None,
) -> Ascent:
    """Move `optimisers` uphill, in place, until they settle or have `arrived` at a known mode.

    `level` is the log density where most of the known mass lies, for optimisers that start from anywhere.
    """
    count, d, axes = optimisers.cov_factor.shape
    rows, ascent, earlier = np.arange(count), Ascent(optimisers), optimisers.point.copy()
    last_step, last_gradient = np.zeros((2, count, axes))
    trust, strides = np.ones(count), np.ones((count, d - axes))
    first_sds, restart_log_p, age = (
        np.linalg.norm(optimisers.cov_factor, axis=2),
        optimisers.log_p.copy(),
        0 * rows,
    )
    for step in range(60 + 6 * d + 100 * (axes < d)):
        c = optimisers[rows]
        before, busy = c.log_p.copy(), np.zeros(len(rows), bool)
        depth = np.zeros(len(rows))
        if level is not None:
            depth = np.maximum(0, max(level, ascent.bulk.log_p[ascent.most_mass.argmax()]) - c.log_p)
        if axes:
            gradient, factor, nearby = steps.measure(log_density, layout, c, FILTER * np.sqrt(depth / d))
            c.cov_factor *= factor[:, None]
            busy = (abs(np.log(factor)) > 1).any(axis=1)
            mass = c.log_mass(layout) - np.log1p(gradient**2).sum(axis=1) / 2
            ascent.weigh(rows, c, mass, factor.min(axis=1) > LEAST_FACTOR)
            if curvature and d > FEW and count == 1 and curvature.is_due(step):
                slope = np.linalg.lstsq(c.cov_factor[0].T, gradient[0])[0]
                curvature.whiten(layout, c)
                gradient = slope @ c.cov_factor
            else:
                column = last_step[rows] / factor
                row = steps.bfgs(column, last_gradient[rows] * factor - gradient)
                c.cov_factor += (c.cov_factor @ column[:, :, None]) * row[:, None]
                gradient = gradient + row * np.vecdot(column, gradient)[:, None]
            length, held_back = steps.line_search(log_density, layout, c, gradient, trust[rows])
            trust[rows] *= np.where(held_back, 8.0, 1.0)
            lost = nearby.log_p > c.log_p  # At a wall, a saddle or a step, a difference may beat the line.
            c.point[lost], c.log_p[lost], length[lost] = nearby.point[lost], nearby.log_p[lost], 0.0
            last_step[rows], last_gradient[rows] = length[:, None] * gradient, gradient
        if axes < d:
            busy |= (strides[rows] > 1).any(axis=1)
            reals_log_p = c.log_p.copy()
            strides[rows] = steps.stride(log_density, layout, c, strides[rows])
            if step % PATTERN_STEPS == PATTERN_STEPS - 1:
                if step > PATTERN_STEPS:
                    steps.go_on(log_density, layout, c, c.point - earlier[rows])
                earlier[rows] = c.point
            strode = c.log_p > reals_log_p
            last_step[rows[strode]] = 0.0  # The next gradient is of another slice.
            before[strode] = -np.inf  # However small the gain, the stride is still doubling.
        idle = c.log_p - before < least_gain
        ascent.stalled[rows] = np.where(idle, ascent.stalled[rows] + np.where(busy, 1, PATIENCE // 2), 0)

        age[rows] += 1
        deep = depth > 10 + d
        stale = np.where(ascent.rested[rows], depth > 2, deep & (age[rows] >= max(RESTART_STEPS, d)))
        stale &= c.log_p > restart_log_p[rows] + 1
        at = rows[stale]
        c.cov_factor[stale] = first_sds[at, :, None] * np.eye(d)[:, ~layout.integer]
        restart_log_p[at], age[at], last_step[at], ascent.stalled[at] = c.log_p[stale], 0, 0.0, 0
        ascent.shrinking[rows[deep]] = 0

        done = ascent.rested[rows] | (ascent.shrinking[rows] >= COLLAPSE_STEPS) | arrived(c)
        optimisers[rows] = c
        rows = rows[~(done | (abs(c.point) > HUGE).any(axis=1))]
        if len(rows) == 0:
            break
    return ascent
