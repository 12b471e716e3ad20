"""A component's coefficients as one list of terms, and the further terms that its residuals call for."""

from dataclasses import replace

import numpy as np

from metrowalk.sampling.proposal.component import (
    AXIS,
    CONSTANT,
    HINGE,
    LOG_HINGE,
    LOG_SD,
    MEAN,
    MOST_BEND,
    OFFSET,
    PLAIN,
    SHAPE,
    SHAPES,
    SQUARE,
    TERM,
    Component,
)
from metrowalk.sampling.proposal.scores import Scores, fill_terms

SHARES = np.array([0.001, 0.008, 0.12, 0.5, 0.88, 0.992, 0.999])  # Of the points, below each knot of a hinge.
LEADERS = 12  # The first coordinates, which may bend any later one. Others bend only their neighbours.
PARTNERS = 3  # The coordinates on which one depends most. Its slopes on them may vary.
FREE_AXES = 20  # Up to this many coordinates, every turn of the axes is fitted at once.


def make_terms(coordinate: np.ndarray, **fields: np.ndarray | float) -> np.ndarray:
    terms = np.zeros(len(coordinate), TERM)
    for name, value in {"coordinate": coordinate, "partner": -1, "slope": 1.0, **fields}.items():
        terms[name] = value
    return terms


def join(*parts: np.ndarray) -> np.ndarray:
    """NumPy takes long to compare the fields of structured arrays, so they are joined as bytes."""
    return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts]).view(TERM)


def _linear(part: int, chosen: np.ndarray, coefficient: np.ndarray | float = 0.0) -> np.ndarray:
    i, j = np.nonzero(chosen)
    return make_terms(i, part=part, form=PLAIN, source=j, coefficient=coefficient)


def present_terms(c: Component) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms that are always fitted, those that may be dropped, and the shapes not yet in use."""
    i, column = np.indices(c.marginal.shape).reshape(2, -1)
    marginal = make_terms(i, part=OFFSET + column, form=CONSTANT, coefficient=c.marginal.ravel())
    always, used = marginal["part"] <= SHAPE, marginal["coefficient"] != 0
    free = marginal[always]
    if c.turns and c.dimension <= FREE_AXES and len(c.terms) + np.count_nonzero(c.marginal[:, 2:]):
        free = join(
            free,
            _linear(
                AXIS,
                np.triu(np.ones(c.axes.shape), 1)
                + np.outer(c.drivers, np.ones(c.dimension)) * np.tri(c.dimension, k=-1),
            ),
        )
    # Where the SD varies, a constant in the mean is not the same as an offset in e.
    constant = c.terms["form"] == CONSTANT
    lacking = np.setdiff1d(c.terms["coordinate"][c.terms["part"] == LOG_SD], c.terms["coordinate"][constant])
    free = join(free, c.terms[constant], make_terms(lacking, part=MEAN, form=CONSTANT))
    linear = _linear(MEAN, c.linear != 0, c.linear[c.linear != 0])
    return free, join(marginal[used & ~always], linear, c.terms[~constant]), marginal[~used & ~always]


def with_terms(c: Component, terms: np.ndarray, coefficient: np.ndarray, log_mass: float) -> Component:
    """The component that has these terms and no others. A term of the axes adds one v to another."""
    terms = terms.copy()
    terms["coefficient"] = coefficient
    i, j, part = terms["coordinate"], terms["source"], terms["part"]
    marginal, linear, turn = np.zeros_like(c.marginal), np.zeros_like(c.linear), np.eye(c.dimension)
    is_marginal, is_turn = part >= OFFSET, part == AXIS
    is_linear = (part == MEAN) & (terms["form"] == PLAIN) & (terms["partner"] < 0)
    marginal[i[is_marginal], part[is_marginal] - OFFSET] = coefficient[is_marginal]
    marginal[:, 2:] /= np.maximum(1, abs(marginal[:, 2:] @ SHAPES[1:]).max(axis=1, keepdims=True) / MOST_BEND)
    linear[i[is_linear], j[is_linear]] = coefficient[is_linear]
    turn[i[is_turn], j[is_turn]] = coefficient[is_turn]
    others = np.flatnonzero(~(is_marginal | is_turn | is_linear) & (coefficient != 0))
    others = others[np.argsort(i[others], kind="stable")]
    if is_turn.any():
        return Component(log_mass, c.center, turn @ c.axes, linear, marginal, terms[others], c.turns, c.tail)
    new = replace(c, log_mass=log_mass, linear=linear, marginal=marginal, terms=terms[others])
    vars(new).update(inverse=c.inverse, log_determinant=c.log_determinant)
    return new


def _heavy_tailed(c: Component) -> np.ndarray:
    """The coordinates whose spread varies. Far beyond the points, a line in one of them would be wild."""
    return np.isin(np.arange(c.dimension), c.terms["coordinate"][c.terms["part"] == LOG_SD])


def _features(c: Component, v: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Curves in each leading v, with knots at its quantiles, and the square of every v."""
    d, leaders = c.dimension, min(c.dimension - 1, LEADERS)
    order = np.argsort(v[:leaders], axis=1)
    below = np.cumsum(weight[order], axis=1)
    places = (below[:, None] < SHARES[:, None] * weight.sum()).sum(axis=2)
    knots = np.take_along_axis(v[:leaders], np.take_along_axis(order, places, 1), 1)
    gaps = np.diff(knots) + 1e-9 * np.ptp(knots, axis=1, keepdims=True) + 1e-30
    slopes = 2 / np.minimum(gaps[:, 1:], gaps[:, :-1])
    slopes[:, [0, -1]] = 2 / gaps[:, [1, -2]]
    # Logs of the distance from either end, as from a wall, and outward from the middle, as along a cone.
    knot = np.hstack([knots[:, 1:-1], knots[:, 1:-1], knots[:, [0, -1, 3, 3]]])
    slope = np.hstack([slopes, -slopes, [2, -2] / gaps[:, [0, -1]], [1, -1] * slopes[:, [2]]])
    form = np.tile(np.repeat([HINGE, LOG_HINGE], [2 * slopes.shape[1], 4]), leaders)
    source = np.repeat(np.arange(leaders), knot.shape[1])
    form[_heavy_tailed(c)[source]] = LOG_HINGE
    curves = make_terms(0 * source, form=form, source=source, knot=knot.ravel(), slope=slope.ravel())
    return join(make_terms(np.zeros(d, int), form=SQUARE, source=np.arange(d)), curves)


def offered_terms(
    c: Component, scores: Scores, root: np.ndarray, residual: np.ndarray, least: float
) -> np.ndarray:
    """The new terms whose score tests promise most. `scores` and `residual` are weighted by `root`."""
    v, d, weight = scores.v, c.dimension, root**2
    if d == 1:
        return np.zeros(0, TERM)
    curves = _features(c, v, weight)
    values = np.empty((d + len(curves), len(root)))
    values[:d] = v
    fill_terms(curves, v, np.ones((1, 1, len(root))), values[d:])
    # What a constant and a straight line can do is left to them.
    values -= (values @ weight / weight.sum())[:, None]
    lines = values[curves["source"]]
    values[d:] -= lines * (((values[d:] * lines) @ weight) / (lines**2 @ weight + 1e-300))[:, None]
    features = join(make_terms(np.zeros(d, int), form=PLAIN, source=np.arange(d)), curves)

    strongest = np.argsort(-abs(c.linear) - 1e-9 * np.eye(d, k=-1) - 1e-10 / (1 + np.arange(d)), axis=1)[
        :, :PARTNERS
    ]
    i, rank = np.nonzero(strongest < np.arange(d)[:, None])
    parts = [MEAN, LOG_SD, AXIS][: 2 + (c.turns and d > FREE_AXES)]
    hosts = join(
        make_terms(np.tile(np.arange(d), len(parts)), part=np.repeat(parts, d), form=CONSTANT),
        make_terms(i, part=MEAN, form=CONSTANT, partner=strongest[i, rank]),
    )
    rows, values = _single(scores.rows(hosts)), _single(values)
    gain = ((rows * residual.astype(np.float32)) @ values.T) ** 2 / (rows**2 @ (values**2).T + 1e-30)
    turn, plain = hosts["part"] == AXIS, features["form"] == PLAIN
    earlier = features["source"] < hosts["coordinate"][:, None]
    gain *= np.where(turn[:, None], plain & (features["source"] > hosts["coordinate"][:, None]), earlier)
    gain[:d, :d] *= c.linear == 0
    gain[d : 2 * d, d : 2 * d] = 0.0  # A square in a log SD is wild beyond the points.

    count = min(gain.size - 1, 16 + 4 * d)
    chosen = gain > max(least / 8, np.partition(gain.ravel(), -count - 1)[-count - 1])
    chosen[:d, :d] |= gain[:d, :d] > least
    chosen[np.arange(len(gain)), gain.argmax(axis=1)] |= gain.max(axis=1) > least / 2
    # A curve is offered with its straight line, which the screening has taken for granted.
    host, feature = np.nonzero(chosen)
    chosen[host, features["source"][feature]] = True
    chosen[:d, :d] &= c.linear == 0
    held = c.terms[(c.terms["partner"] < 0) & (c.terms["form"] != CONSTANT)]
    chosen[held["part"] * d + held["coordinate"], held["source"]] |= (held["part"] == LOG_SD) | (
        c.linear[held["coordinate"], held["source"]] == 0
    )
    chosen[d : 2 * d, :d] &= ~_heavy_tailed(c)
    host, feature = np.nonzero(chosen)
    terms = features[feature]
    for name in ("coordinate", "part", "partner"):
        terms[name] = hosts[name][host]
    return terms


def _single(rows: np.ndarray) -> np.ndarray:
    """Single precision is enough to rank terms, and twice as fast."""
    return (rows / (abs(rows).max(axis=1, keepdims=True) + 1e-300)).astype(np.float32)
