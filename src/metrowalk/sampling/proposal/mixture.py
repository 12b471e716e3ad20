"""q as the compiled step needs it: its components in arrays, their maps both ways, and its density.

Each component has two parts. In one z is standard normal. In the other, the defensive one, it is a Student
t, scaled by `reach` in each coordinate.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metrowalk.compiling import compiled
from metrowalk.sampling.proposal.component import (
    CONSTANT,
    HINGE,
    KNOTS,
    LOG_SD,
    PLAIN,
    SQUARE,
    Component,
)

MAX_LOG_SD = 200.0  # Keeps the map invertible in floating point, however far out.
V, MEANS, Z, PARTS, RADII, SLOPES, LOG_SDS = range(7)  # The rows of the compiled functions' scratch space.


def tail_df(dimension: int) -> float:
    """With many coordinates, a t of few degrees of freedom would seldom have even the right radius."""
    return max(3.0, dimension / 3)


class Mixture(NamedTuple):
    """The first axis of each array but `terms` is the component. Matrices are stored by column."""

    share: np.ndarray  # Of the normal part, and of the defensive one.
    log_constant: np.ndarray  # Of each part's density, with its share.
    center: np.ndarray
    axes: np.ndarray
    inverse: np.ndarray
    linear: np.ndarray
    value: np.ndarray
    slope: np.ndarray
    reach: np.ndarray
    first_term: np.ndarray  # Of each coordinate, and then one past the last.
    terms: np.ndarray
    df: float

    def log_parts(self, u: np.ndarray) -> np.ndarray:
        """log of (share * density) at each row of `u`, as (row, component, part)."""
        parts = np.empty((len(u), *self.share.shape))
        _evaluate_rows(
            self,
            np.ascontiguousarray(u),
            parts.reshape(len(u), self.share.size),
            np.empty(len(u)),
            self.scratch(),
        )
        return parts

    def log_density(self, u: np.ndarray) -> np.ndarray:
        log_q = np.empty(len(u))
        _evaluate_rows(self, np.ascontiguousarray(u), np.empty((len(u), 0)), log_q, self.scratch())
        return log_q

    def normals(self, k: int, u: np.ndarray) -> np.ndarray:
        """The z of each row of `u`, by component k's map."""
        z = np.empty(u.shape)
        _map_rows(self, k, np.ascontiguousarray(u), z, self.scratch())
        return z

    def points(self, k: int | np.ndarray, z: np.ndarray) -> np.ndarray:
        """The u of each row of `z`, by the map of component k, or of one component for each row.

        Far out, rounding can break the map. Such a row holds a NaN.
        """
        u = np.empty(z.shape)
        _unmap_rows(self, np.full(len(z), k), np.ascontiguousarray(z), u, self.scratch())
        return u

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each part gets its share of them, by systematic sampling."""
        parts = np.searchsorted(np.cumsum(self.share)[:-1], (np.arange(count) + rng.random()) / count)
        k, heavy = np.divmod(parts, 2)
        scale = self.reach[k] * np.sqrt(self.df / rng.chisquare(self.df, count))[:, None]
        return self.points(k, rng.standard_normal(scale.shape) * np.where(heavy[:, None], scale, 1.0))

    def scratch(self) -> np.ndarray:
        return np.zeros((7, max(self.share.size, self.center.shape[1])))


def mixture(
    components: Sequence[Component],
    weight: np.ndarray | None = None,
    tail: float | np.ndarray = 0.0,
    reach: np.ndarray | None = None,
) -> Mixture:
    """By default the weights are the components' masses. `tail` is the least share of each defensive part."""
    d, count = components[0].dimension, len(components)
    if weight is None:
        log_mass = np.array([each.log_mass for each in components])
        weight = np.exp(log_mass - log_mass.max()) + 1e-300
    reach = np.ones((count, d)) if reach is None else reach
    tail = np.maximum(tail, [each.tail for each in components])
    share = np.column_stack([weight * (1 - tail), weight * tail]) / weight.sum()
    df = tail_df(d)
    student = math.lgamma((df + d) / 2) - math.lgamma(df / 2) - d / 2 * math.log(df * math.pi)
    log_constant = np.log(share) + [[each.log_determinant] for each in components]
    log_constant[:, 0] -= d / 2 * math.log(2 * math.pi)
    log_constant[:, 1] += student - np.log(reach).sum(axis=1)
    first_term, before = np.empty((count, d + 1), np.int64), 0
    for k, each in enumerate(components):
        first_term[k] = before + np.searchsorted(each.terms["coordinate"], np.arange(d + 1))
        before += len(each.terms)
    fields = [(c.center, c.axes.T, c.inverse.T, c.linear.T, *c.spline) for c in components]
    stacked = [np.array(field, order="C") for field in zip(*fields, strict=True)]
    terms = components[0].terms if count == 1 else np.concatenate([each.terms for each in components])
    return Mixture(share, log_constant, *stacked, reach, first_term, terms, df)  # type: ignore[call-arg, arg-type]


def middle(c: Component) -> np.ndarray:
    """The point at which z is 0."""
    return mixture([c]).points(0, np.zeros((1, c.dimension)))[0]


def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Along the last axis. SciPy's version takes longer to import than a small run takes."""
    top = values.max(axis=-1, initial=-1e300)
    return top + np.log(np.exp(values - top[..., None]).sum(axis=-1))


@compiled(_nrt=False, forceinline=True)
def form_at(form: int, a: float) -> tuple[float, float]:
    """A form's value and derivative. A hinge is 0 up to -1, and straight from 1, with a parabola between."""
    if form == PLAIN:
        return a, 1.0
    if form == SQUARE:
        return a * a, 2 * a
    if form == CONSTANT:
        return 1.0, 0.0
    rise = min(max((a + 1) / 2, 0.0), 1.0)
    hinge = rise * rise + max(a - 1, 0.0)
    return (hinge, rise) if form == HINGE else (np.log1p(hinge), rise / (1 + hinge))


@compiled(_nrt=False, forceinline=True)
def _conditional(q: Mixture, k: int, i: int, scratch: np.ndarray) -> tuple[float, float]:
    """The mean and log SD of coordinate i, given the earlier ones."""
    mean, log_sd = scratch[MEANS, i], 0.0
    for n in range(q.first_term[k, i], q.first_term[k, i + 1]):
        term = q.terms[n]
        value = (
            term["coefficient"]
            * form_at(term["form"], term["slope"] * (scratch[V, term["source"]] - term["knot"]))[0]
        )
        if term["partner"] >= 0:
            value *= scratch[V, term["partner"]]
        if term["part"] == LOG_SD:
            log_sd += value
        else:
            mean += value
    return mean, min(max(log_sd, -MAX_LOG_SD), MAX_LOG_SD)


@compiled(_nrt=False, forceinline=True)
def _add_column(out: np.ndarray, column: np.ndarray, factor: float) -> None:
    """Products go by column, since sums by row do not vectorise without a change in rounding."""
    for i in range(len(column)):
        out[i] += factor * column[i]


@compiled(_nrt=False, forceinline=True)
def segment(values: np.ndarray, value: float) -> int:
    """Between which two knots `value` lies. The outermost segments go on for ever."""
    count = 0
    for j in range(1, len(KNOTS) - 1):
        count += values[j] <= value
    return count


@compiled(_nrt=False)
def to_normal(q: Mixture, k: int, u: np.ndarray, scratch: np.ndarray) -> float:
    """Fill scratch[Z] by component k's map. Return log |dv/dz|."""
    d = len(u)
    for i in range(d):
        scratch[V, i] = scratch[MEANS, i] = 0.0
    for j in range(d):
        _add_column(scratch[V], q.axes[k, j], u[j] - q.center[k, j])
    log_volume, volume = 0.0, 1.0
    for i in range(d):
        mean, log_sd = _conditional(q, k, i, scratch)
        e = (scratch[V, i] - mean) * np.exp(-log_sd) if log_sd != 0 else scratch[V, i] - mean
        _add_column(scratch[MEANS], q.linear[k, i], scratch[V, i])
        j = segment(q.value[k, i], e)
        inside = min(max(e, q.value[k, i, 0]), q.value[k, i, -1])
        rise, low, high = inside - q.value[k, i, j], q.slope[k, i, j], q.slope[k, i, j + 1]
        slope = low
        if high != low:
            slope = np.sqrt(low * low + 2 * rise * (high - low) / (KNOTS[j + 1] - KNOTS[j]))
        z = KNOTS[j] + 2 * rise / (low + slope)
        scratch[Z, i] = z if e == inside else z + (e - inside) / slope
        scratch[SLOPES, i], scratch[LOG_SDS, i] = slope, log_sd
        log_volume, volume = log_volume + log_sd, volume * slope
        if not 1e-100 < volume < 1e100:
            log_volume, volume = log_volume + np.log(volume), 1.0
    return log_volume + np.log(volume)


@compiled(_nrt=False)
def from_normal(q: Mixture, k: int, z: np.ndarray, u: np.ndarray, scratch: np.ndarray) -> None:
    """Fill `u` by the inverse of component k's map."""
    d = len(u)
    for i in range(d):
        u[i] = scratch[MEANS, i] = 0.0
    for i in range(d):
        mean, log_sd = _conditional(q, k, i, scratch)
        j = segment(KNOTS, z[i])
        inside = min(max(z[i], KNOTS[0]), KNOTS[-1])
        way, low = inside - KNOTS[j], q.slope[k, i, j]
        slope = low + (q.slope[k, i, j + 1] - low) * way / (KNOTS[j + 1] - KNOTS[j])
        e = q.value[k, i, j] + way * (low + slope) / 2 + (z[i] - inside) * slope
        v = scratch[V, i] = mean + (e * np.exp(log_sd) if log_sd != 0 else e)
        _add_column(scratch[MEANS], q.linear[k, i], v)
        _add_column(u, q.inverse[k, i], v)
    for i in range(d):
        u[i] += q.center[k, i]


@compiled(_nrt=False)
def evaluate(q: Mixture, u: np.ndarray, scratch: np.ndarray) -> float:
    """Return log q(u). Leave the log of each part in scratch[PARTS], and its |z|² in scratch[RADII]."""
    top = -1e300
    for k in range(len(q.share)):
        log_volume, plain, scaled = to_normal(q, k, u, scratch), 0.0, 0.0
        for i in range(len(u)):
            plain += scratch[Z, i] ** 2
            scaled += (scratch[Z, i] / q.reach[k, i]) ** 2
        if not plain + abs(log_volume) < np.inf:
            plain, scaled, log_volume = np.inf, np.inf, 0.0
        normal = q.log_constant[k, 0] - log_volume - plain / 2
        student = q.log_constant[k, 1] - log_volume - (q.df + len(u)) / 2 * np.log(1 + scaled / q.df)
        scratch[RADII, 2 * k], scratch[RADII, 2 * k + 1] = plain, scaled
        scratch[PARTS, 2 * k], scratch[PARTS, 2 * k + 1] = normal, student
        top = max(top, max(normal, student))
    total = 0.0
    for n in range(q.share.size):
        if scratch[PARTS, n] > top - 37:  # Smaller parts are lost in rounding.
            total += np.exp(scratch[PARTS, n] - top)
    return top + np.log(total)


@compiled(_nrt=False)
def _evaluate_rows(
    q: Mixture, u: np.ndarray, parts: np.ndarray, log_q: np.ndarray, scratch: np.ndarray
) -> None:
    for row in range(len(u)):
        log_q[row] = evaluate(q, u[row], scratch)
        for n in range(parts.shape[1]):
            parts[row, n] = scratch[PARTS, n]


@compiled(_nrt=False)
def _map_rows(q: Mixture, k: int, u: np.ndarray, z: np.ndarray, scratch: np.ndarray) -> None:
    for row in range(len(u)):
        to_normal(q, k, u[row], scratch)
        for i in range(z.shape[1]):
            z[row, i] = scratch[Z, i]


@compiled(_nrt=False)
def _unmap_rows(q: Mixture, k: np.ndarray, z: np.ndarray, u: np.ndarray, scratch: np.ndarray) -> None:
    for row in range(len(z)):
        from_normal(q, k[row], z[row], u[row], scratch)
        to_normal(q, k[row], u[row], scratch)
        for i in range(z.shape[1]):
            if not abs(scratch[Z, i] - z[row, i]) < 0.02 + 0.002 * abs(z[row, i]):
                u[row, 0] = np.nan
