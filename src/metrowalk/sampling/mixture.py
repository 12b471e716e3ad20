"""The learned proposal q: a mixture of normal distributions, each bent by its own triangular map.

A component turns u into z one coordinate at a time, in its own order:

    v_i = (u_i - center_i) / scale_i
    e_i = (v_i - mean_i) / exp(log_sd_i)    both are functions of the earlier v and z
    z_i = a monotone table's value at e_i

z is standard normal, or with probability `tail` a Student t, which keeps the tails of q heavy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metrowalk.compiling import compiled

TAIL_DF = 3.0  # The t's degrees of freedom: heavier than nearly any posterior's tails.
GRID_END = 8.0  # Tables span z = ±8 and continue as straight lines.
GRID_CELLS = 128  # A power of two, for the bisection.
GRID_STEP = 2 * GRID_END / GRID_CELLS
GRID_MIDDLE = GRID_CELLS // 2  # Where z = 0.
GRID = np.linspace(-GRID_END, GRID_END, GRID_CELLS + 1)
MAX_TERMS = 16  # For each coordinate.
MAX_LOG_SD = 40.0  # Keeps the map invertible in floating point, however far out.

# A mean or a log SD depends on "inputs": the number 1, then for each earlier coordinate its v, its z, and for
# each knot two hinges, softplus(±SHARPNESS (v - knot)). A term is a coefficient times two inputs.
KNOTS = (-1.2, 0.0, 1.2)
SHARPNESS = 2.0  # A hinge bends over about one SD, and dies away exponentially on its flat side.
INPUTS = 2 + 2 * len(KNOTS)  # For each coordinate.
TERM = np.dtype([("first", np.int64), ("second", np.int64), ("coefficient", float), ("in_log_sd", np.int64)])


class Mixture(NamedTuple):
    """Every array has the component as its first axis; a second axis runs over its ordered coordinates."""

    weight: np.ndarray
    tail: np.ndarray
    log_volume: np.ndarray  # The sum of the logs of `scale`.
    order: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    linear: np.ndarray  # The mean's slopes on earlier v below the diagonal, and its intercept on it.
    terms: np.ndarray
    term_count: np.ndarray
    table: np.ndarray  # e at each z of GRID.
    log_slope: np.ndarray  # log de/dz in each cell of GRID.

    def log_densities(self, u: np.ndarray) -> np.ndarray:
        """log of (weight * density) at each row of `u`: (row, component, normal or t)."""
        parts = np.empty((len(u), len(self.weight), 2))
        _evaluate_rows(self, np.ascontiguousarray(u), parts.reshape(len(u), -1), self.scratch())
        return parts

    def log_density(self, u: np.ndarray) -> np.ndarray:
        return log_sum_exp(self.log_densities(u).reshape(len(u), -1))

    def normals(self, k: int, u: np.ndarray) -> np.ndarray:
        """The z of each row of `u`, by component k's map."""
        z = np.empty(u.shape)
        _map_rows(self, k, np.ascontiguousarray(u), z, self.scratch()[0])
        return z

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of u from the first component."""
        z, u = rng.standard_normal((2, count, self.order.shape[1]))
        heavy = rng.random(count) < self.tail[0]
        z *= np.where(heavy, np.sqrt(TAIL_DF / rng.chisquare(TAIL_DF, count)), 1)[:, None]
        _unmap_rows(self, 0, z, u, self.scratch()[0])
        return u

    def linear_frame(self, k: int) -> np.ndarray:
        """The linear part of component k's map from z to u."""
        unit = np.eye(self.order.shape[1]) - np.tril(self.linear[k], -1)
        frame = self.scale[k, :, None] * np.linalg.inv(unit) * np.exp(self.log_slope[k, :, GRID_MIDDLE])
        return frame[np.argsort(self.order[k])]

    def scratch(self) -> np.ndarray:
        """Working space for the compiled functions: rows for the inputs, z, the parts of q and the |z|²."""
        components, dimension = self.order.shape
        return np.ones((4, max(2 * components, INPUTS * dimension + 1)))

    def select(self, components: np.ndarray | list[int]) -> "Mixture":
        return Mixture(*(field[components] for field in self))

    def weighted(self, weight: np.ndarray) -> "Mixture":
        return self._replace(weight=weight / weight.sum())


def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Along the last axis. SciPy's version takes longer to import than a small run takes."""
    top = np.maximum(values.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(values - top[..., None]).sum(axis=-1))


def log_mean_exp(values: np.ndarray) -> float:
    return float(log_sum_exp(values)) - math.log(values.size)


def join(mixtures: Sequence[Mixture]) -> Mixture:
    return Mixture(*(np.concatenate(fields) for fields in zip(*mixtures, strict=True)))


def blend(q: Mixture, other: Mixture, share: float) -> Mixture:
    return join([q, other]).weighted(np.append(q.weight * (1 - share), other.weight * share))


def component(
    order: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    linear: np.ndarray,
    table: np.ndarray,
    terms: Sequence[np.ndarray] = (),
    tail: float = 0.1,
) -> Mixture:
    """A mixture of one component."""
    padded, count = np.zeros((len(order), MAX_TERMS), TERM), np.zeros(len(order), np.int64)
    for i, own in enumerate(terms):
        padded[i, : len(own)], count[i] = own, len(own)
    log_slope = np.log(np.diff(table) / GRID_STEP)
    fields = (1.0, tail, np.log(scale).sum(), order, center, scale, linear, padded, count, table, log_slope)
    return Mixture(*(np.ascontiguousarray(np.asarray(field)[None]) for field in fields))


def lower_factor(frame: np.ndarray) -> np.ndarray:
    """The Cholesky factor of frame @ frame.T, up to signs. QR keeps the precision that squares lose."""
    return np.asarray(np.linalg.qr(frame.T, mode="r")).T


def unbent(center: np.ndarray, frame: np.ndarray, tail: float = 0.1) -> Mixture:
    """The component u = center + frame @ z."""
    scale = np.linalg.norm(frame, axis=1)
    triangle = lower_factor(frame / scale[:, None])
    sd = np.maximum(abs(np.diag(triangle)), 1e-15)
    unit = np.tril(triangle / np.copysign(sd, np.diag(triangle)), -1) + np.eye(len(sd))
    linear = np.tril(-np.linalg.inv(unit), -1)
    return component(np.arange(len(sd)), center, scale, linear, sd[:, None] * GRID, tail=tail)


@compiled(_nrt=False, forceinline=True)
def _conditional(q: Mixture, k: int, i: int, inputs: np.ndarray) -> tuple[float, float]:
    """The mean and log SD of coordinate i, given the earlier ones."""
    mean, log_sd = q.linear[k, i, i], 0.0
    for j in range(i):
        mean += q.linear[k, i, j] * inputs[INPUTS * j + 1]
    for n in range(q.term_count[k, i]):
        term = q.terms[k, i, n]
        own = term["first"] - (term["first"] - 1) % INPUTS  # The v that this input belongs to.
        if term["first"] > own + 1 and inputs[own + 2] < 0:
            for j in range(len(KNOTS)):
                a = SHARPNESS * (inputs[own] - KNOTS[j])
                curve = math.log1p(np.exp(-abs(a)))
                inputs[own + 2 + 2 * j], inputs[own + 3 + 2 * j] = max(-a, 0.0) + curve, max(a, 0.0) + curve
        value = term["coefficient"] * inputs[term["first"]] * inputs[term["second"]]
        if term["in_log_sd"]:
            log_sd += value
        else:
            mean += value
    return mean, min(max(log_sd, -MAX_LOG_SD), MAX_LOG_SD)


@compiled(_nrt=False, forceinline=True)
def _set_inputs(inputs: np.ndarray, i: int, v: float, z: float) -> None:
    """The -1 marks the hinges as not yet worked out: most are never needed."""
    inputs[INPUTS * i + 1], inputs[INPUTS * i + 2], inputs[INPUTS * i + 3] = v, z, -1.0


@compiled(_nrt=False)
def to_normal(q: Mixture, k: int, u: np.ndarray, z: np.ndarray, inputs: np.ndarray) -> tuple[float, float]:
    """Fill `z` by component k's map. Return |z|² and log |du/dz|."""
    radius2, log_volume = 0.0, q.log_volume[k]
    for i in range(len(u)):
        mean, log_sd = _conditional(q, k, i, inputs)
        v = (u[q.order[k, i]] - q.center[k, i]) / q.scale[k, i]
        e = (v - mean) * np.exp(-log_sd) if log_sd != 0 else v - mean
        cell, stride = 0, GRID_CELLS // 2
        while stride:
            cell += stride * (q.table[k, i, cell + stride] <= e)
            stride //= 2
        low, high = q.table[k, i, cell], q.table[k, i, cell + 1]
        z[i] = (cell + (e - low) / (high - low)) * GRID_STEP - GRID_END
        _set_inputs(inputs, i, v, z[i])
        radius2 += z[i] * z[i]
        log_volume += log_sd + q.log_slope[k, i, cell]
    return radius2, log_volume


@compiled(_nrt=False)
def from_normal(q: Mixture, k: int, z: np.ndarray, u: np.ndarray, inputs: np.ndarray) -> None:
    """Fill `u` by the inverse of component k's map."""
    for i in range(len(u)):
        mean, log_sd = _conditional(q, k, i, inputs)
        place = (z[i] + GRID_END) / GRID_STEP
        cell = int(min(place, GRID_CELLS - 1)) if place > 0 else 0
        low, high = q.table[k, i, cell], q.table[k, i, cell + 1]
        e = low + (place - cell) * (high - low)
        v = mean + (e * np.exp(log_sd) if log_sd != 0 else e)
        _set_inputs(inputs, i, v, z[i])
        u[q.order[k, i]] = q.center[k, i] + q.scale[k, i] * v


@compiled(_nrt=False)
def evaluate(q: Mixture, u: np.ndarray, scratch: np.ndarray) -> float:
    """Return log q(u), and leave each component's two log parts in scratch[2] and its |z|² in scratch[3]."""
    d, parts = len(u), scratch[2]
    normal_constant = -d / 2 * np.log(2 * math.pi)
    t_constant = math.lgamma((TAIL_DF + d) / 2) - math.lgamma(TAIL_DF / 2) - d / 2 * np.log(TAIL_DF * math.pi)
    top = -1e300
    for k in range(len(q.weight)):
        radius2, log_volume = to_normal(q, k, u, scratch[1], scratch[0])
        if not radius2 < np.inf:
            radius2, log_volume = np.inf, 0.0
        scratch[3, k] = radius2
        normal = normal_constant - radius2 / 2
        student = t_constant - (TAIL_DF + d) / 2 * np.log(1 + radius2 / TAIL_DF)
        parts[2 * k] = np.log(q.weight[k] * (1 - q.tail[k])) + normal - log_volume
        parts[2 * k + 1] = np.log(q.weight[k] * q.tail[k]) + student - log_volume
        top = max(top, max(parts[2 * k], parts[2 * k + 1]))
    total = 0.0
    for n in range(2 * len(q.weight)):
        total += np.exp(parts[n] - top)
    return top + np.log(total)


@compiled(_nrt=False)
def _evaluate_rows(q: Mixture, u: np.ndarray, parts: np.ndarray, scratch: np.ndarray) -> None:
    for row in range(len(u)):
        evaluate(q, u[row], scratch)
        for n in range(parts.shape[1]):
            parts[row, n] = scratch[2, n]


@compiled(_nrt=False)
def _map_rows(q: Mixture, k: int, u: np.ndarray, z: np.ndarray, inputs: np.ndarray) -> None:
    for row in range(len(u)):
        to_normal(q, k, u[row], z[row], inputs)


@compiled(_nrt=False)
def _unmap_rows(q: Mixture, k: int, z: np.ndarray, u: np.ndarray, inputs: np.ndarray) -> None:
    for row in range(len(z)):
        from_normal(q, k, z[row], u[row], inputs)
