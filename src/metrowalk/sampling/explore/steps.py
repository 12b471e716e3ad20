"""Optimisers that move in lockstep, and the parts of one step: differences, BFGS, a line search, strides."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.evaluation.limits import HUGE
from metrowalk.sampling.explore.differences import LogDensity, both_ways

SPAN = 0.3  # Of a difference, in SDs: wide enough to ride over an ODE solver's noise.
LEAST_FACTOR = 1e-3  # By which an axis shrinks in one step. It may then still be far too long.


@dataclass
class Optimisers:
    """One row for each optimiser."""

    point: np.ndarray
    log_p: np.ndarray
    cov_factor: np.ndarray  # (optimiser, coordinate, axis), with an axis for each real coordinate.
    number: np.ndarray  # Tells the optimisers of a wave apart.

    def log_mass(self, layout: Layout) -> np.ndarray:
        """A rough guess at the mass about each."""
        return self.log_p + np.linalg.slogdet(self.cov_factor[:, ~layout.integer])[1] + layout.dimension

    def __getitem__(self, rows: np.ndarray | list[int]) -> "Optimisers":
        return Optimisers(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: np.ndarray, other: "Optimisers") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)


Ends = Callable[[Optimisers], np.ndarray]  # Which of them may stop.


def difference_span(log_p: np.ndarray) -> np.ndarray:
    """Wider where the log density is so large that rounding would swamp a second difference."""
    return np.maximum(SPAN, np.sqrt(abs(log_p) * 1e-12))


def reach(layout: Layout, point: np.ndarray) -> np.ndarray:
    """The longest step in each coordinate. Long steps in a log would ask the density for absurd values."""
    return np.where(layout.logarithmic, 3 + abs(point) / 2, np.minimum(layout.period / 3, HUGE))


def _highest(points: np.ndarray, log_ps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each optimiser's best of `both_ways`."""
    points, log_ps = np.concatenate(points, axis=1), np.concatenate(log_ps, axis=1)
    best = np.arange(len(log_ps)), log_ps.argmax(axis=1)
    return points[best], log_ps[best]


def measure(
    log_density: LogDensity, layout: Layout, c: Optimisers, wider: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Optimisers]:
    """The gradient along axes of unit curvature, the factor that makes them so, and the best point seen."""
    # A difference may be `wider` than usual, as long as it stays small beside the coordinates themselves.
    most = ((3 + abs(c.point[:, :, None])) / abs(c.cov_factor)).min(axis=1) / 5
    span = np.maximum(np.minimum(wider[:, None], most), difference_span(c.log_p)[:, None])
    log_p = c.log_p[:, None]
    room = (reach(layout, c.point)[:, :, None] / abs(c.cov_factor)).min(axis=1)
    span = np.minimum(span, room)
    points, log_ps = both_ways(log_density, c.point, (c.cov_factor * span[:, None]).transpose(0, 2, 1))
    up, down = log_ps - log_p
    gradient, curvature = (up - down) / (2 * span), abs(up + down) / span**2
    factor = np.clip(curvature**-0.5, LEAST_FACTOR, np.where((up == 0) & (down == 0), 1e3, 10.0))
    # Beside a wall, follow the open side if it rises, and otherwise close in on the wall.
    walled, rise = ~np.isfinite(curvature), np.maximum(np.maximum(up, down), 0)
    gradient = np.where(walled, np.where(up > down, rise, -rise) / span, gradient)
    factor = np.minimum(np.where(walled, np.where(rise > 0, 1.0, 0.2), factor), room)
    return (
        np.clip(gradient * factor, -HUGE, HUGE),
        factor,
        Optimisers(*_highest(points, log_ps), c.cov_factor, c.number),
    )


def bfgs(step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """r such that M M' is the BFGS update of an identity inverse Hessian, for M = I + step r'."""
    inner = (step * change).sum(axis=1, keepdims=True)
    length = np.linalg.norm(step, axis=1, keepdims=True)
    safe = (inner > 1e-4 * length * np.linalg.norm(change, axis=1, keepdims=True)) & (
        inner > 1e-8 * length**2
    )
    return np.where(safe, step / (length * np.sqrt(inner)) - change / inner, 0.0)


def line_search(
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


def go_on(log_density: LogDensity, layout: Layout, c: Optimisers, way: np.ndarray) -> None:
    """Hooke and Jeeves's pattern move. Strides only zigzag up a ridge that joins integers to the rest."""
    rows = np.flatnonzero(way[:, layout.integer].any(axis=1))
    while len(rows := rows[(abs(way[rows]) < reach(layout, c.point[rows])).all(axis=1)]):
        points = c.point[rows] + way[rows]
        log_ps = log_density(points)
        won = log_ps > c.log_p[rows]
        rows = rows[won]
        c.point[rows], c.log_p[rows], way[rows] = points[won], log_ps[won], 2 * way[rows]


def stride(log_density: LogDensity, layout: Layout, c: Optimisers, strides: np.ndarray) -> np.ndarray:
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
