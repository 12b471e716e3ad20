"""A scalar log density as polynomial pieces, each halved until it fits.

The pieces begin at the distribution's quantiles, and at distances from its median and its bounds that grow by
a constant factor. So the fit is as good a million SDs out, or 1e-200 from a bound, as in the middle.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from metrowalk.parameters.kinds import LARGEST_INTEGER
from metrowalk.parameters.priors.distribution import Distribution
from metrowalk.parameters.priors.table import COEFFICIENTS

TOLERANCE = 1e-8  # In the log density.
ROUNDING = 1e-13  # The share of a large log density that its own arithmetic may lose.
REACH = 1e120  # Beyond any draw that a run accepts.
NEAREST = 1e-300  # To a bound.
ZERO = -1e18  # A log density so low that it has no digits left before the point.
SUBNORMAL = -760, -700  # Here a log density that is computed as log(pdf) loses its digits.
GROWTH = 4.0
HALVINGS = 64  # Enough to place a jump between two neighbouring floats.
NEGLIGIBLE = 32.0  # The log of how much lighter than the heaviest piece one must be to count for no mass.
STEEPEST = 2.0  # The range of the log density over a piece that does count, so that quadrature is exact.
FEW_INTEGERS = 64  # Fewer than this in a piece are listed one by one.
CROWD = 2048  # More unfinished pieces than this mean noise in the density, which halving cannot cure.
NOISY_MASS = 1e-8  # Then a piece will do if it misplaces less than this share of the mass.
MOST_PIECES = 200_000

NODES = -np.cos(np.linspace(0, np.pi, COEFFICIENTS * 3 // 2))  # With both ends, so that no jump is missed.
LEVELS = np.arange(1, 100) / 100  # None further out, where some of SciPy's quantiles take minutes.


class Pieces(NamedTuple):
    """Those of a discrete distribution have their edges half way between integers."""

    edges: np.ndarray
    coefficients: np.ndarray  # (piece, coefficient)

    def at(self, t: np.ndarray) -> np.ndarray:
        """The log density in each piece, at places from -1 to 1."""
        return self.coefficients[:, :1] + self.coefficients[:, 1:] @ _basis(t)[:, 1:].T

    def log_masses(self) -> np.ndarray:
        t, weights = legendre.leggauss(COEFFICIENTS)
        return np.logaddexp.reduce(self.at(t) + np.log(weights / 2), axis=1) + np.log(np.diff(self.edges))


def _basis(t: np.ndarray) -> np.ndarray:
    return chebyshev.chebvander(t, COEFFICIENTS - 1)


@np.errstate(all="ignore")
def tabulate(distribution: Distribution, lower: float, upper: float) -> Pieces:
    knots = _first_knots(distribution, lower, upper)
    low, high = knots[:-1], knots[1:]
    begins, fits = [], []
    heaviest, noisy = -np.inf, False
    for halving in range(HALVINGS + 1):
        x, values = _sampled(distribution, low, high, lower, upper)
        coefficients, error, allowed = _fitted(x, values, low, high, distribution.discrete)
        top, bottom, width = values.max(axis=1), values.min(axis=1), high - low
        heaviest = max(heaviest, (bottom + np.log(width)).max())
        log_share = top + np.log(width) - heaviest
        done = (error <= allowed) & ((top - bottom <= STEEPEST) | (log_share < -NEGLIGIBLE))
        if distribution.discrete:
            done, smallest = done & (width >= FEW_INTEGERS), width == 1
        else:
            smallest = width <= np.maximum(16 * np.spacing(abs(low)), GROWTH * NEAREST)
        rough = smallest | (top < ZERO) | (halving == HALVINGS)
        rough |= (SUBNORMAL[0] < bottom) & (top < SUBNORMAL[1]) & (top - bottom <= STEEPEST)
        if noisy := noisy or len(low) > CROWD:
            rough |= (np.minimum(error, 1) * np.exp(log_share) < NOISY_MASS) & (top - bottom <= STEEPEST)
            rough |= log_share < -NEGLIGIBLE
        level = (top == bottom) | (top < ZERO) | (~done & ~(error < 0.01))
        coefficients[level] = 0.0
        coefficients[level, 0] = np.where(top < ZERO, -np.inf, values[:, len(NODES) // 2])[level]
        done |= rough
        begins.append(low[done])
        fits.append(coefficients[done])
        low, high = low[~done], high[~done]
        if not len(low):
            break
        if sum(map(len, begins)) + len(low) > MOST_PIECES:
            raise ValueError(
                f"its log density is too rough to tabulate, as near {np.median(low):.6g}. Give the parameter "
                "narrower bounds, or add the log prior to your function."
            )
        middle = low + ((high - low) // 2 if distribution.discrete else (high - low) / 2)
        low, high = np.append(low, middle), np.append(middle, high)
    return _merged(np.concatenate(begins), np.concatenate(fits), knots[-1])


def _first_knots(distribution: Distribution, lower: float, upper: float) -> np.ndarray:
    quantiles = distribution.quantile(LEVELS)
    low, median, high = np.clip(distribution.quantile(np.array([0.25, 0.5, 0.75])), -REACH, REACH)
    scale = high - low if high - low > NEAREST else 1.0
    reach = LARGEST_INTEGER if distribution.discrete else REACH
    first, last = max(lower, -reach), min(upper, reach)
    outward = _ladder(scale, 2 * reach)
    knots = [quantiles, median - outward, median + outward]
    for bound, inward in (lower, 1), (upper, -1):
        if math.isfinite(bound):
            nearest = max(NEAREST, 16 * np.spacing(abs(bound)), distribution.discrete)
            knots.append(bound + inward * _ladder(nearest, abs(median - bound) + scale))
    inner = np.concatenate(knots)
    if distribution.discrete:  # Each quantile gets a piece of its own: its neighbours may have no mass.
        inner, first, last = np.append(np.round(inner) - 0.5, quantiles + 0.5), first - 0.5, last + 0.5
    return np.unique([first, *inner[(first < inner) & (inner < last)], last])


def _ladder(least: float, most: float) -> np.ndarray:
    return GROWTH ** np.arange(math.floor(math.log(least, GROWTH)), math.log(most, GROWTH), dtype=float)


def _sampled(
    distribution: Distribution, low: np.ndarray, high: np.ndarray, lower: float, upper: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's nodes, and the log density at them."""
    if distribution.discrete:
        x = np.round(low[:, None] + 0.5 + (high - low - 1)[:, None] * (NODES + 1) / 2)
    else:
        x = low[:, None] + (high - low)[:, None] * (NODES + 1) / 2
        x = np.clip(x, np.nextafter(lower, upper), np.nextafter(upper, lower))
    values = distribution.log_density(x.ravel()).reshape(x.shape)
    return x, np.where(values < np.inf, values, -np.inf)


def _fitted(
    x: np.ndarray, values: np.ndarray, low: np.ndarray, high: np.ndarray, discrete: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each piece's least-squares coefficients, its largest residual, and the largest that is allowed."""
    middle = values[:, [len(NODES) // 2]]
    coefficients = np.zeros((len(x), COEFFICIENTS))
    error = np.where((values == middle).all(axis=1), 0.0, np.inf)
    rows = np.isfinite(values).all(axis=1) & (error > 0)
    allowed = TOLERANCE + ROUNDING * abs(values).min(axis=1)
    if discrete:
        rows &= high - low >= FEW_INTEGERS
        basis = _basis(2 * (x - low[:, None])[rows] / (high - low)[rows, None] - 1)
    else:
        basis = _basis(NODES)
        # The nodes are rounded, which moves each value by the slope times the spacing of floats.
        spacings = np.spacing(np.maximum(abs(low), abs(high))) / (high - low)
        allowed[rows] += 8 * (np.ptp(values, axis=1) * spacings)[rows]
    rises = (values - middle)[rows, :, None]
    fit = np.linalg.pinv(basis) @ rises
    error[rows] = np.nan_to_num(abs(basis @ fit - rises).max(axis=(1, 2)), nan=np.inf)
    coefficients[rows] = fit[..., 0]
    coefficients[:, 0] += middle[:, 0]
    return coefficients, error, allowed


def _merged(begins: np.ndarray, coefficients: np.ndarray, end: float) -> Pieces:
    """In order, with each run of equal level pieces as one."""
    order = begins.argsort()
    begins, coefficients = begins[order], coefficients[order]
    level = np.count_nonzero(coefficients[:, 1:], axis=1) == 0
    kept = np.append(True, ~(level[1:] & level[:-1] & (coefficients[1:, 0] == coefficients[:-1, 0])))
    return Pieces(np.append(begins[kept], end), coefficients[kept])
