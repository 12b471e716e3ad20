"""Climb the log density from many points in lockstep, so that every round of calls is one batch.

This is BFGS on central differences, in the factored form of Powell and Coope: each climber keeps a frame
of axes, rescaled at every step to unit curvature. Differences are taken along those axes, so their size
suits the density whatever its units. Integer coordinates climb by strides of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.limits import HUGE

LogDensity = Callable[[np.ndarray], np.ndarray]

SPAN = 0.3  # Of a difference, in SDs: wide enough to ride over an ODE solver's noise.
SETTLED_GAIN = 0.02  # A rise of the log density below this no longer matters to a sampler.
PATIENCE = 6  # Steps without a gain before a climber stops; only 2 once its frame has settled.
COLLAPSE_STEPS = 6  # Steps of shrinking mass that tell a funnel's neck from the flank of a narrow peak.
PATTERN_STEPS = 4  # With integers, a climber tries going on the way that so many steps have led it.


@dataclass
class Climbers:
    """One row for each climber."""

    point: np.ndarray
    height: np.ndarray
    frame: np.ndarray  # (climber, coordinate, axis), with an axis for each real coordinate.
    number: np.ndarray  # Tells the climbers of a wave apart.

    def __getitem__(self, rows: np.ndarray | list[int]) -> "Climbers":
        return Climbers(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: np.ndarray, other: "Climbers") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)


@dataclass
class Ascent:
    top: Climbers  # Where each climber stopped.
    bulk: Climbers  # Where it saw the most mass (height times volume): in a funnel, far from the top.
    collapsed: np.ndarray  # Whether the top holds far less mass than the bulk.


def difference_span(height: np.ndarray) -> np.ndarray:
    """Wider where the log density is so large that rounding would swamp a second difference."""
    return np.maximum(SPAN, np.sqrt(abs(height) * 1e-12))


def reach(layout: Layout, point: np.ndarray) -> np.ndarray:
    """The longest step in each coordinate. Long steps in a log would ask the density for absurd values."""
    return np.where(layout.logarithmic, 3 + abs(point) / 2, np.minimum(layout.period / 3, HUGE))


def climb(
    log_density: LogDensity, layout: Layout, climbers: Climbers, arrived: Callable[[Climbers], np.ndarray]
) -> Ascent:
    """Move `climbers` uphill, in place, until they settle or have `arrived` at a known peak."""
    count, d, axes = climbers.frame.shape
    everyone = np.arange(count)
    bulk, most_mass = climbers[everyone], np.full(count, -np.inf)
    last_step, last_gradient = np.zeros((2, count, axes))
    trust = np.ones(count)
    strides = np.ones((count, d - axes))
    log_volume = np.linalg.slogdet(climbers.frame[:, ~layout.integer])[1]
    stalled, shrinking = np.zeros((2, count), int)
    rows, earlier = everyone, climbers.point.copy()
    for step in range(60 + 6 * d + 100 * (axes < d)):
        c = climbers[rows]
        before = c.height.copy()
        busy = np.zeros(len(rows), bool)
        if axes:
            gradient, factor, nearby = _measure(log_density, layout, c)
            c.frame *= factor[:, None]
            log_volume[rows] += np.log(factor).sum(axis=1)
            busy = (abs(np.log(factor)) > 1).any(axis=1)

            mass = c.height + log_volume[rows] - np.log1p(gradient**2).sum(axis=1) / 2
            better = mass > most_mass[rows]
            bulk[rows[better]], most_mass[rows[better]] = c[better], mass[better]
            shrinking[rows] = np.where(mass < most_mass[rows] - 10 - d, shrinking[rows] + 1, 0)

            update = _bfgs(last_step[rows] / factor, last_gradient[rows] * factor - gradient)
            c.frame = c.frame @ update
            log_volume[rows] += np.linalg.slogdet(update)[1]
            gradient = np.einsum("sij,si->sj", update, gradient)
            length, held_back = _line_search(log_density, layout, c, gradient, trust[rows])
            trust[rows] *= np.where(held_back, 8.0, 1.0)
            lost = nearby.height > c.height  # At a wall, a saddle or a step, a difference may beat the line.
            c.point[lost], c.height[lost], length[lost] = nearby.point[lost], nearby.height[lost], 0.0
            last_step[rows], last_gradient[rows] = length[:, None] * gradient, gradient
        if axes < d:
            busy |= (strides[rows] > 1).any(axis=1)
            reals_height = c.height.copy()
            strides[rows] = _stride(log_density, layout, c, strides[rows])
            if step % PATTERN_STEPS == PATTERN_STEPS - 1:
                if step > PATTERN_STEPS:
                    _go_on(log_density, layout, c, c.point - earlier[rows])
                earlier[rows] = c.point
            strode = c.height > reals_height
            last_step[rows[strode]] = 0.0  # The next gradient is of another slice.
            before[strode] = -np.inf  # However small the gain, the stride is still doubling.
        idle = c.height - before < SETTLED_GAIN
        stalled[rows] = np.where(idle, stalled[rows] + np.where(busy, 1, PATIENCE // 2), 0)
        done = (stalled[rows] >= PATIENCE) | (shrinking[rows] >= COLLAPSE_STEPS) | arrived(c)
        climbers[rows] = c
        rows = rows[~(done | (abs(c.point) > HUGE).any(axis=1))]
        if len(rows) == 0:
            break
    return Ascent(climbers, bulk, shrinking > 0)


def both_ways(log_density: LogDensity, point: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points `point` ± each row of `steps`, and their heights, with the sign as the first axis."""
    points = point[..., None, :] + np.array([steps, -steps])
    return points, log_density(points)


def _highest(points: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each climber's best of `both_ways`."""
    points, heights = np.concatenate(points, axis=1), np.concatenate(heights, axis=1)
    best = np.arange(len(heights)), heights.argmax(axis=1)
    return points[best], heights[best]


def _measure(log_density: LogDensity, layout: Layout, c: Climbers) -> tuple[np.ndarray, np.ndarray, Climbers]:
    """The gradient along axes of unit curvature, the factor that makes them so, and the best point seen."""
    span, height = difference_span(c.height)[:, None], c.height[:, None]
    room = (reach(layout, c.point)[:, :, None] / abs(c.frame)).min(axis=1)
    span = np.minimum(span, room)
    points, heights = both_ways(log_density, c.point, (c.frame * span[:, None]).transpose(0, 2, 1))
    up, down = heights - height
    gradient, curvature = (up - down) / (2 * span), abs(up + down) / span**2
    factor = np.clip(curvature**-0.5, 1e-3, np.where((up == 0) & (down == 0), 1e3, 10.0))
    # Beside a wall, follow the open side if it rises, and otherwise close in on the wall.
    walled, rise = ~np.isfinite(curvature), np.maximum(np.maximum(up, down), 0)
    gradient = np.where(walled, np.where(up > down, rise, -rise) / span, gradient)
    factor = np.minimum(np.where(walled, np.where(rise > 0, 1.0, 0.2), factor), room)
    return (
        np.clip(gradient * factor, -HUGE, HUGE),
        factor,
        Climbers(*_highest(points, heights), c.frame, c.number),
    )


def _bfgs(step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """M such that M M' is the BFGS update of an identity inverse Hessian, wherever that is safe."""
    inner = (step * change).sum(axis=1, keepdims=True)
    length = np.linalg.norm(step, axis=1, keepdims=True)
    safe = (inner > 1e-4 * length * np.linalg.norm(change, axis=1, keepdims=True)) & (
        inner > 1e-8 * length**2
    )
    row = np.where(safe, step / (length * np.sqrt(inner)) - change / inner, 0.0)
    return np.eye(step.shape[1]) + step[:, :, None] * row[:, None, :]


def _line_search(
    log_density: LogDensity, layout: Layout, c: Climbers, gradient: np.ndarray, trust: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Try the Newton step, then longer or shorter ones unless it gained as promised. Return the lengths.

    A plain coordinate may be the user's own log, so its steps are bounded too, by `trust` times its size.
    Also return who was held back by that, and gained as promised.
    """
    origin, base = c.point.copy(), c.height.copy()
    direction = np.einsum("sij,sj->si", c.frame, gradient)
    size = np.maximum(3 + abs(origin), np.linalg.norm(c.frame, axis=2))
    longest = (np.minimum(reach(layout, origin), trust[:, None] * size) / abs(direction)).min(axis=1)
    taken = np.zeros(len(origin))

    def attempt(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        points = origin[rows, None] + lengths[:, :, None] * direction[rows, None]
        heights = log_density(points)
        best = heights.argmax(axis=1)
        won = np.flatnonzero(heights.max(axis=1) > c.height[rows])
        at = won, best[won]
        c.point[rows[won]], c.height[rows[won]], taken[rows[won]] = points[at], heights[at], lengths[at]
        return taken[rows] == lengths[:, -1]

    tried = np.minimum(1.0, longest)
    rows = np.arange(len(origin))
    attempt(rows, tried[:, None])
    promised = (gradient**2).sum(axis=1) * (tried - tried**2 / 2)
    ratio = (c.height - base) / promised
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


def _go_on(log_density: LogDensity, layout: Layout, c: Climbers, way: np.ndarray) -> None:
    """Hooke and Jeeves's pattern move. Strides only zigzag up a ridge that joins integers to the rest."""
    rows = np.flatnonzero(way[:, layout.integer].any(axis=1))
    while len(rows := rows[(abs(way[rows]) < reach(layout, c.point[rows])).all(axis=1)]):
        points = c.point[rows] + way[rows]
        heights = log_density(points)
        won = heights > c.height[rows]
        rows = rows[won]
        c.point[rows], c.height[rows], way[rows] = points[won], heights[won], 2 * way[rows]


def _stride(log_density: LogDensity, layout: Layout, c: Climbers, strides: np.ndarray) -> np.ndarray:
    """Move the integers: all that gain, or else the one that gains most. Return the next strides."""
    steps = strides[:, :, None] * np.eye(layout.dimension)[layout.integer]
    points, heights = both_ways(log_density, c.point, steps)
    gains = heights.max(axis=0) > c.height[:, None]
    best, best_height = _highest(points, heights)
    several = np.flatnonzero(gains.sum(axis=1) > 1)
    joint = (c.point + np.einsum("sa,sai->si", gains * np.where(heights[0] > heights[1], 1, -1), steps))[
        several
    ]
    joint_height = log_density(joint)
    won = joint_height > best_height[several]
    best[several[won]], best_height[several[won]] = joint[won], joint_height[won]
    moved = best_height > c.height
    c.point[moved], c.height[moved] = best[moved], best_height[moved]
    return np.where(gains, 2 * strides, np.maximum(1, strides // 2))
