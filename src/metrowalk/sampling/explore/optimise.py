"""Climb the log density from many points in lockstep, so that every round of calls is one batch.

This is BFGS on central differences, in the factored form of Powell and Coope: each optimiser keeps a set
of axes, rescaled at every step to unit curvature. Differences are taken along those axes, so their size
suits the density whatever its units. Integer coordinates climb by strides of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.evaluation.limits import HUGE
from metrowalk.sampling.explore.differences import LogDensity, both_ways, hessians, on_own_axes

FEW = 12  # Coordinates, up to which BFGS learns the curvature about as soon as a Hessian would.
SPAN = 0.3  # Of a difference, in SDs: wide enough to ride over an ODE solver's noise.
SETTLED_GAIN = 0.02  # A rise of the log density below this no longer matters to a sampler.
PATIENCE = 6  # Steps without a gain before an optimiser stops; only 2 once its covariance factor has settled.
COLLAPSE_STEPS = 6  # Steps of shrinking mass that tell a funnel's neck from the flank of a narrow mode.
PATTERN_STEPS = 4  # With integers, an optimiser tries going on the way that so many steps have led it.


@dataclass
class Optimisers:
    """One row for each optimiser."""

    point: np.ndarray
    log_p: np.ndarray
    cov_factor: np.ndarray  # (optimiser, coordinate, axis), with an axis for each real coordinate.
    number: np.ndarray  # Tells the optimisers of a wave apart.

    def __getitem__(self, rows: np.ndarray | list[int]) -> "Optimisers":
        return Optimisers(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: np.ndarray, other: "Optimisers") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)


@dataclass
class Ascent:
    top: Optimisers  # Where each optimiser stopped.
    bulk: Optimisers  # Where it saw the most mass (log density times volume): in a funnel, far from the top.
    collapsed: np.ndarray  # Whether the top holds far less mass than the bulk.


def difference_span(log_p: np.ndarray) -> np.ndarray:
    """Wider where the log density is so large that rounding would swamp a second difference."""
    return np.maximum(SPAN, np.sqrt(abs(log_p) * 1e-12))


def reach(layout: Layout, point: np.ndarray) -> np.ndarray:
    """The longest step in each coordinate. Long steps in a log would ask the density for absurd values."""
    return np.where(layout.logarithmic, 3 + abs(point) / 2, np.minimum(layout.period / 3, HUGE))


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
    arrived: Callable[[Optimisers], np.ndarray],
    curvature: Curvature | None = None,
    least_gain: float = SETTLED_GAIN,
) -> Ascent:
    """Move `optimisers` uphill, in place, until they settle or have `arrived` at a known mode."""
    count, d, axes = optimisers.cov_factor.shape
    everyone = np.arange(count)
    bulk, most_mass = optimisers[everyone], np.full(count, -np.inf)
    last_step, last_gradient = np.zeros((2, count, axes))
    trust = np.ones(count)
    strides = np.ones((count, d - axes))
    log_volume = np.linalg.slogdet(optimisers.cov_factor[:, ~layout.integer])[1]
    stalled, shrinking = np.zeros((2, count), int)
    rows, earlier = everyone, optimisers.point.copy()
    for step in range(60 + 6 * d + 100 * (axes < d)):
        c = optimisers[rows]
        before = c.log_p.copy()
        busy = np.zeros(len(rows), bool)
        if axes:
            gradient, factor, nearby = _measure(log_density, layout, c)
            c.cov_factor *= factor[:, None]
            log_volume[rows] += np.log(factor).sum(axis=1)
            busy = (abs(np.log(factor)) > 1).any(axis=1)

            mass = c.log_p + log_volume[rows] - np.log1p(gradient**2).sum(axis=1) / 2
            better = mass > most_mass[rows]
            bulk[rows[better]], most_mass[rows[better]] = c[better], mass[better]
            shrinking[rows] = np.where(mass < most_mass[rows] - 10 - d, shrinking[rows] + 1, 0)

            if curvature and d > FEW and count == 1 and curvature.is_due(step):
                slope = np.linalg.lstsq(c.cov_factor[0].T, gradient[0])[0]
                curvature.whiten(layout, c)
                gradient, log_volume[0] = (
                    slope @ c.cov_factor,
                    np.linalg.slogdet(c.cov_factor[0, ~layout.integer])[1],
                )
            else:
                column = last_step[rows] / factor
                row = _bfgs(column, last_gradient[rows] * factor - gradient)
                c.cov_factor += (c.cov_factor @ column[:, :, None]) * row[:, None]
                log_volume[rows] += np.log(abs(1 + np.vecdot(column, row)))
                gradient = gradient + row * np.vecdot(column, gradient)[:, None]
            length, held_back = _line_search(log_density, layout, c, gradient, trust[rows])
            trust[rows] *= np.where(held_back, 8.0, 1.0)
            lost = nearby.log_p > c.log_p  # At a wall, a saddle or a step, a difference may beat the line.
            c.point[lost], c.log_p[lost], length[lost] = nearby.point[lost], nearby.log_p[lost], 0.0
            last_step[rows], last_gradient[rows] = length[:, None] * gradient, gradient
        if axes < d:
            busy |= (strides[rows] > 1).any(axis=1)
            reals_log_p = c.log_p.copy()
            strides[rows] = _stride(log_density, layout, c, strides[rows])
            if step % PATTERN_STEPS == PATTERN_STEPS - 1:
                if step > PATTERN_STEPS:
                    _go_on(log_density, layout, c, c.point - earlier[rows])
                earlier[rows] = c.point
            strode = c.log_p > reals_log_p
            last_step[rows[strode]] = 0.0  # The next gradient is of another slice.
            before[strode] = -np.inf  # However small the gain, the stride is still doubling.
        idle = c.log_p - before < least_gain
        stalled[rows] = np.where(idle, stalled[rows] + np.where(busy, 1, PATIENCE // 2), 0)
        done = (stalled[rows] >= PATIENCE) | (shrinking[rows] >= COLLAPSE_STEPS) | arrived(c)
        optimisers[rows] = c
        rows = rows[~(done | (abs(c.point) > HUGE).any(axis=1))]
        if len(rows) == 0:
            break
    return Ascent(optimisers, bulk, shrinking > 0)


def _highest(points: np.ndarray, log_ps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each optimiser's best of `both_ways`."""
    points, log_ps = np.concatenate(points, axis=1), np.concatenate(log_ps, axis=1)
    best = np.arange(len(log_ps)), log_ps.argmax(axis=1)
    return points[best], log_ps[best]


def _measure(
    log_density: LogDensity, layout: Layout, c: Optimisers
) -> tuple[np.ndarray, np.ndarray, Optimisers]:
    """The gradient along axes of unit curvature, the factor that makes them so, and the best point seen."""
    span, log_p = difference_span(c.log_p)[:, None], c.log_p[:, None]
    room = (reach(layout, c.point)[:, :, None] / abs(c.cov_factor)).min(axis=1)
    span = np.minimum(span, room)
    points, log_ps = both_ways(log_density, c.point, (c.cov_factor * span[:, None]).transpose(0, 2, 1))
    up, down = log_ps - log_p
    gradient, curvature = (up - down) / (2 * span), abs(up + down) / span**2
    factor = np.clip(curvature**-0.5, 1e-3, np.where((up == 0) & (down == 0), 1e3, 10.0))
    # Beside a wall, follow the open side if it rises, and otherwise close in on the wall.
    walled, rise = ~np.isfinite(curvature), np.maximum(np.maximum(up, down), 0)
    gradient = np.where(walled, np.where(up > down, rise, -rise) / span, gradient)
    factor = np.minimum(np.where(walled, np.where(rise > 0, 1.0, 0.2), factor), room)
    return (
        np.clip(gradient * factor, -HUGE, HUGE),
        factor,
        Optimisers(*_highest(points, log_ps), c.cov_factor, c.number),
    )


def _bfgs(step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """r such that M M' is the BFGS update of an identity inverse Hessian, for M = I + step r'."""
    inner = (step * change).sum(axis=1, keepdims=True)
    length = np.linalg.norm(step, axis=1, keepdims=True)
    safe = (inner > 1e-4 * length * np.linalg.norm(change, axis=1, keepdims=True)) & (
        inner > 1e-8 * length**2
    )
    return np.where(safe, step / (length * np.sqrt(inner)) - change / inner, 0.0)


def _line_search(
    log_density: LogDensity, layout: Layout, c: Optimisers, gradient: np.ndarray, trust: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Try the Newton step, then longer or shorter ones unless it gained as promised. Return the lengths.

    A plain coordinate may be the user's own log, so its steps are bounded too, by `trust` times its size.
    Also return who was held back by that, and gained as promised.
    """
    origin, base = c.point.copy(), c.log_p.copy()
    direction = np.einsum("sij,sj->si", c.cov_factor, gradient)
    size = np.maximum(3 + abs(origin), np.linalg.norm(c.cov_factor, axis=2))
    longest = (np.minimum(reach(layout, origin), trust[:, None] * size) / abs(direction)).min(axis=1)
    taken = np.zeros(len(origin))

    def attempt(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        points = origin[rows, None] + lengths[:, :, None] * direction[rows, None]
        log_ps = log_density(points)
        best = log_ps.argmax(axis=1)
        won = np.flatnonzero(log_ps.max(axis=1) > c.log_p[rows])
        at = won, best[won]
        c.point[rows[won]], c.log_p[rows[won]], taken[rows[won]] = points[at], log_ps[at], lengths[at]
        return taken[rows] == lengths[:, -1]

    tried = np.minimum(1.0, longest)
    rows = np.arange(len(origin))
    attempt(rows, tried[:, None])
    promised = (gradient**2).sum(axis=1) * (tried - tried**2 / 2)
    ratio = (c.log_p - base) / promised
    longer = ratio > 1.25
    rows = np.flatnonzero((longer | (ratio < 0.5)) & (promised > 1e-4))
    for _ in range(6):
        rows = rows[~longer[rows] | (tried[rows] < longest[rows])]
        if len(rows) == 0:
            break
        lengths = tried[rows, None] * np.where(longer[rows, None], [2.5, 8.0], [0.4, 0.1])
        lengths = np.minimum(lengths, longest[rows, None])
        tried[rows] = lengths[:, -1]
        last_won = attempt(rows, lengths)
        rows = rows[
            np.where(longer[rows], last_won, (taken[rows] == 0) & (promised[rows] * tried[rows] > 1e-3))
        ]
    return taken, (taken == longest) & (ratio > 0.7)


def _go_on(log_density: LogDensity, layout: Layout, c: Optimisers, way: np.ndarray) -> None:
    """Hooke and Jeeves's pattern move. Strides only zigzag up a ridge that joins integers to the rest."""
    rows = np.flatnonzero(way[:, layout.integer].any(axis=1))
    while len(rows := rows[(abs(way[rows]) < reach(layout, c.point[rows])).all(axis=1)]):
        points = c.point[rows] + way[rows]
        log_ps = log_density(points)
        won = log_ps > c.log_p[rows]
        rows = rows[won]
        c.point[rows], c.log_p[rows], way[rows] = points[won], log_ps[won], 2 * way[rows]


def _stride(log_density: LogDensity, layout: Layout, c: Optimisers, strides: np.ndarray) -> np.ndarray:
    """Move the integers: all that gain, or else the one that gains most. Return the next strides."""
    steps = strides[:, :, None] * np.eye(layout.dimension)[layout.integer]
    points, log_ps = both_ways(log_density, c.point, steps)
    gains = log_ps.max(axis=0) > c.log_p[:, None]
    best, best_log_p = _highest(points, log_ps)
    several = np.flatnonzero(gains.sum(axis=1) > 1)
    joint = (c.point + np.einsum("sa,sai->si", gains * np.where(log_ps[0] > log_ps[1], 1, -1), steps))[
        several
    ]
    joint_log_p = log_density(joint)
    won = joint_log_p > best_log_p[several]
    best[several[won]], best_log_p[several[won]] = joint[won], joint_log_p[won]
    moved = best_log_p > c.log_p
    c.point[moved], c.log_p[moved] = best[moved], best_log_p[moved]
    return np.where(gains, 2 * strides, np.maximum(1, strides // 2))
