"""The prior of some neighbouring entries of x: its terms in the table, and its map from the unit cube."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.special import betaincinv, gammaln, ndtri

from metrowalk.parameters.priors.distribution import Distribution
from metrowalk.parameters.priors.pieces import NEAREST, REACH, tabulate
from metrowalk.parameters.priors.table import PIECES, POWER, QUADRATIC, Term

CELLS = 32  # In each piece. The log density is taken as straight across one, which is right to about 1e-3.
MASS_TOLERANCE = 2e-3
LEAST_CDF_MASS = 1e-4  # A smaller difference of two values of a CDF may have few true digits.


class Block(ABC):
    size: int
    terms: list[Term]  # Their entries count from the block's first.
    constant: float

    @abstractmethod
    def from_cube(self, cube: np.ndarray) -> np.ndarray:
        """Rows of x, which follow the prior if the rows of `cube` are uniform. Integers are not rounded."""

    def directions(self) -> np.ndarray:
        """For each entry, the unit vector of normal scores that moves it most."""
        return np.eye(self.size)


class Marginal(Block):
    """One scalar, cut to its bounds and renormalised."""

    size = 1

    @np.errstate(all="ignore")
    def __init__(self, distribution: Distribution, lower: float, upper: float) -> None:
        self._pieces = pieces = tabulate(distribution, lower, upper)
        self._inside = np.nextafter(pieces.edges[[0, -1]], pieces.edges[[-1, 0]])
        self._log_masses = pieces.log_masses()
        tabulated = float(np.logaddexp.reduce(self._log_masses))
        if tabulated == -np.inf:
            raise ValueError(f"it has no mass between the bounds, {lower:g} and {upper:g}.")
        self.constant = -_log_mass(distribution, lower, upper, tabulated)
        self.terms = [Term(PIECES, 0, len(pieces.coefficients), np.append(pieces.edges, pieces.coefficients))]

    @cached_property
    def _cells(self) -> tuple[np.ndarray, ...]:
        """Each cell's beginning, its width, the rise of the log density across it, and its share."""
        shares = np.exp(self._log_masses - np.logaddexp.reduce(self._log_masses))
        kept, t = shares > 0, np.linspace(-1, 1, CELLS + 1)
        values = self._pieces.at(t)[kept]
        rises = np.diff(values)
        rises = np.copysign(np.clip(abs(rises), 1e-12, 700), rises)
        masses = np.exp(values[:, :-1] - values[:, :-1].max(axis=1, keepdims=True)) * np.expm1(rises) / rises
        masses *= (shares[kept] / masses.sum(axis=1))[:, None]
        widths = np.repeat(np.diff(self._pieces.edges)[kept, None] / CELLS, CELLS, axis=1)
        begins = self._pieces.edges[:-1][kept, None] + widths * np.arange(CELLS)
        return tuple(each[masses > 0] for each in (begins, widths, rises, masses))

    def from_cube(self, cube: np.ndarray) -> np.ndarray:
        begins, widths, rises, masses = self._cells
        totals = np.cumsum(masses)
        cell = np.searchsorted(totals, cube * totals[-1])
        share = np.clip(1 - (totals[cell] - cube * totals[-1]) / masses[cell], 0, 1)
        across = np.minimum(np.log1p(share * np.expm1(rises[cell])) / rises[cell], 1)
        return np.clip(begins[cell] + widths[cell] * across, *self._inside)


def _log_mass(distribution: Distribution, lower: float, upper: float, tabulated: float) -> float:
    """The mass within the bounds. Some, as of a gamma of shape 0.001, may lie where floats cannot reach."""
    mass = 1.0
    if lower > distribution.lower or upper < distribution.upper:
        if distribution.cdf is None:
            return tabulated
        below = distribution.cdf(np.array([lower - distribution.discrete]))[0] if lower > -np.inf else 0.0
        mass = (distribution.cdf(np.array([upper]))[0] if upper < np.inf else 1.0) - below
        if not mass > LEAST_CDF_MASS:
            return tabulated
    excess = tabulated - math.log(mass)
    if excess > MASS_TOLERANCE or (excess < -MASS_TOLERANCE and _within_floats(distribution)):
        raise ValueError(
            f"its density adds up to {np.exp(excess):.4g} times what it should. It must be normalised, and "
            "agree with its ppf."
        )
    return math.log(mass)


def _within_floats(distribution: Distribution) -> bool:
    tails = distribution.quantile(np.array([0.1 * MASS_TOLERANCE, 1 - 0.1 * MASS_TOLERANCE]))
    room = abs(tails - [distribution.lower, distribution.upper])
    apart = distribution.discrete or (room > np.maximum(NEAREST, 1e-13 * abs(tails))).all()
    return bool(apart and abs(tails).max() < REACH)


class Sorted(Block):
    """Independent draws from one distribution, put in increasing order."""

    def __init__(self, marginal: Marginal, size: int) -> None:
        self._marginal, self.size = marginal, size
        self.terms = [marginal.terms[0]._replace(entry=j) for j in range(size)]
        self.constant = size * marginal.constant + math.lgamma(size + 1)

    def from_cube(self, cube: np.ndarray) -> np.ndarray:
        """Each is the least of those that remain, above the one before."""
        log_above = np.cumsum(np.log1p(-cube) / np.arange(self.size, 0, -1), axis=1)
        return self._marginal.from_cube(-np.expm1(log_above))


class Dirichlet(Block):
    def __init__(self, alpha: np.ndarray) -> None:
        self._alpha, self.size = alpha, len(alpha)
        self.terms = [Term(POWER, j, 1, np.array([a - 1.0])) for j, a in enumerate(alpha)]
        self.constant = float(gammaln(alpha.sum()) - gammaln(alpha).sum())

    def from_cube(self, cube: np.ndarray) -> np.ndarray:
        """By breaking a stick: each takes a beta-distributed share of what is left."""
        own, rest = self._alpha[:-1], np.cumsum(self._alpha[::-1])[-2::-1]
        taken, left = betaincinv(own, rest, cube[:, :-1]), betaincinv(rest, own, 1 - cube[:, :-1])
        ones = np.ones((len(cube), 1))
        x = np.hstack([taken, ones]) * np.hstack([ones, np.cumprod(left, axis=1)])
        return np.clip(x, NEAREST, np.nextafter(1, 0))


class Normal(Block):
    def __init__(self, mean: np.ndarray, covariance: np.ndarray) -> None:
        try:
            self._factor = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise ValueError("its covariance must be positive definite.") from None
        self._mean, self.size = mean, len(mean)
        self.terms = [Term(QUADRATIC, 0, self.size, np.append(mean, np.linalg.inv(self._factor)))]
        self.constant = float(-np.log(np.diag(self._factor)).sum() - self.size * math.log(2 * math.pi) / 2)

    def from_cube(self, cube: np.ndarray) -> np.ndarray:
        return self._mean + ndtri(cube) @ self._factor.T

    def directions(self) -> np.ndarray:
        return self._factor / np.linalg.norm(self._factor, axis=1, keepdims=True)
