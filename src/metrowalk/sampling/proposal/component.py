"""One component of q: a normal distribution, bent by a triangular map (Rosenblatt 1952).

    v   = axes @ (u - center)
    e_i = (v_i - mean_i) / exp(log_sd_i)      both are sums of terms in the earlier v
    e_i = G_i(z_i)                            a monotone spline, which gives skew and tails

z is standard normal. Curved means straighten bananas, and a log SD that varies undoes a funnel.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# G is quadratic between these z, and straight beyond them.
KNOTS = np.array([-9.0, -3.6, -2.7, -1.8, -0.9, 0.0, 0.9, 1.8, 2.7, 3.6, 9.0])
MIDDLE = len(KNOTS) // 2
_Z = np.clip(KNOTS, KNOTS[1], KNOTS[-2])
# log G' at the knots is a sum of these shapes. The first alone gives a normal.
SHAPES = np.array([_Z**0, _Z, _Z**2 / 2, abs(_Z), *(np.maximum(side * _Z - 1.8, 0) for side in (-1, 1))])
MOST_BEND = 7.0  # Of log G', from its value in the middle. It keeps G invertible in floating point.

# A term adds coefficient * form(slope * (v[source] - knot)) * v[partner] to a part of one coordinate.
MEAN, LOG_SD, AXIS, OFFSET, SHAPE = range(5)  # The parts. Each shape has one, from SHAPE on.
PLAIN, SQUARE, HINGE, LOG_HINGE, CONSTANT = range(5)  # The forms.
TERM = np.dtype(
    [(name, np.int64) for name in ("coordinate", "part", "form", "source", "partner")]
    + [(name, float) for name in ("knot", "slope", "coefficient")]
)
NO_TERMS = np.zeros(0, TERM)


@dataclass(frozen=True)
class Component:
    log_mass: float  # Of the part of the target that it stands for.
    center: np.ndarray
    axes: np.ndarray
    linear: np.ndarray  # Below the diagonal, each mean's slopes on the earlier v.
    marginal: np.ndarray  # For each coordinate, G(0) and then the weight of each of SHAPES.
    terms: np.ndarray  # The others, in order of their coordinate.
    turns: bool = False  # Whether a fit may turn the axes. If not, they are the user's, in some order.
    tail: float = 1e-4  # The share of its Student t part, as fitted.

    @property
    def dimension(self) -> int:
        return len(self.center)

    @property
    def size(self) -> int:
        """The number of its fitted coefficients."""
        shapes = np.count_nonzero(self.marginal[:, 2:])
        return int(1 + 2 * self.dimension + shapes + np.count_nonzero(self.linear) + len(self.terms))

    @cached_property
    def inverse(self) -> np.ndarray:
        unit = np.linalg.norm(self.axes, axis=0)
        return np.linalg.inv(self.axes / unit) / unit[:, None]

    @cached_property
    def log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.axes)[1])

    @cached_property
    def spline(self) -> tuple[np.ndarray, np.ndarray]:
        """G and G' at the knots. Past the fitted ones, G' grows on, and regains its value in the middle."""
        bend = self.marginal[:, 2:] @ SHAPES[1:]
        slope = np.exp(bend + self.marginal[:, 1:2])
        ends, inner = slope[:, [1, -2]], slope[:, [2, -3]]
        grown = ends + np.maximum(ends - inner, 0) * (KNOTS[1] - KNOTS[0]) / (KNOTS[2] - KNOTS[1])
        slope[:, [0, -1]] = np.maximum(grown, slope[:, [MIDDLE]])
        value = np.zeros_like(slope)
        np.cumsum((slope[:, 1:] + slope[:, :-1]) * np.diff(KNOTS) / 2, axis=1, out=value[:, 1:])
        return value + (self.marginal[:, :1] - value[:, [MIDDLE]]), slope

    @property
    def drivers(self) -> np.ndarray:
        """Which coordinates bend the mean of another, or set its spread."""
        return np.bincount(self.terms["source"], self.terms["form"] != CONSTANT, minlength=self.dimension) > 0

    def weighing(self, log_mass: float) -> "Component":
        """With another mass. It keeps what it has cached."""
        new = replace(self, log_mass=float(log_mass))
        vars(new).update({name: value for name, value in vars(self).items() if name not in vars(new)})
        return new

    def independent(self) -> "Component":
        """Of a normal: with no slopes, and each coordinate as narrow as it is given all the others."""
        marginal = self.marginal.copy()
        rows = (np.eye(self.dimension) - self.linear) * np.exp(-marginal[:, 1:2])
        marginal[:, 1] = -np.log(np.linalg.norm(rows, axis=0))
        return replace(self, linear=0 * self.linear, marginal=marginal)

    def moved_to(self, z: np.ndarray) -> "Component":
        """With the same dependence, but centred on the point that has this z, and with normal marginals."""
        value, slope = self.spline
        beyond, marginal = z - np.clip(z, KNOTS[0], KNOTS[-1]), np.zeros_like(self.marginal)
        for i, j in enumerate(np.clip(np.searchsorted(KNOTS, z) - 1, 0, len(KNOTS) - 2)):
            here, way = np.interp(z[i], KNOTS, slope[i]), z[i] - beyond[i] - KNOTS[j]
            marginal[i, 0] = value[i, j] + way * (slope[i, j] + here) / 2 + beyond[i] * here
            marginal[i, 1] = np.log(0.7 * max(here, slope[i, MIDDLE]))
        return replace(self, marginal=marginal)

    def moved(self, shift: np.ndarray | float, factor: np.ndarray | float) -> "Component":
        """Shifted by so many SDs, and then so many times as wide."""
        marginal = self.marginal.copy()
        marginal[:, 0] += shift * np.exp(marginal[:, 1])
        marginal[:, 1] += np.log(factor)
        return replace(self, marginal=marginal)


def normal(
    log_mass: float,
    center: np.ndarray,
    cov_factor: np.ndarray,
    basis: np.ndarray | None = None,
    allowed: np.ndarray | bool = True,
) -> Component:
    """The law of center + cov_factor @ z, with the rows of `basis` as its axes. By default it whitens.

    Each coordinate depends only on the earlier ones that it is `allowed` to.
    """
    d, turns = len(center), basis is None or np.count_nonzero(basis) > len(center)
    if basis is None:
        unit = np.linalg.norm(cov_factor, axis=1) + 1e-150
        basis = np.linalg.inv(lower_factor(cov_factor / unit[:, None])) / unit
    axes = basis / (np.linalg.norm(basis @ cov_factor, axis=1, keepdims=True) + 1e-150)
    lower = lower_factor(axes @ cov_factor)
    sd = np.diag(lower)
    linear = np.tril(-np.linalg.inv(lower / sd), -1) * allowed
    linear[abs(linear) < 1e-6 * sd[:, None]] = 0.0  # What rounding leaves of an exact independence.
    marginal = np.zeros((d, 1 + len(SHAPES)))
    marginal[:, 1] = np.log(sd)
    return Component(log_mass, center, axes, linear, marginal, NO_TERMS, bool(turns))


def lower_factor(cov_factor: np.ndarray) -> np.ndarray:
    """The covariance's Cholesky factor, never singular. QR keeps the precision that squares lose."""
    floor = np.diag(1e-15 * np.linalg.norm(cov_factor, axis=1) + 1e-150)
    lower = np.asarray(np.linalg.qr(np.hstack([cov_factor, floor]).T, mode="r")).T
    return lower * np.sign(np.diag(lower))
