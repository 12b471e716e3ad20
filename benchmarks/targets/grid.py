"""Exact answers by quadrature, for models whose other parameters integrate out in closed form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import log, pi
from typing import Any

import numpy as np

from benchmarks.targets.exact import RAREST, Quantity, Target, marginal, of

LEVELS = (0.01, 0.05, 0.25, 0.5, 0.95, 0.99)
NODES = 0.5 + np.array([-0.5, 0.5]) / 3**0.5  # Gauss-Legendre's two, in a cell of width 1: exact for cubics.
LOG_ROOT_2PI = 0.5 * log(2 * pi)


@dataclass(frozen=True)
class Axis:
    """A function of one draw, and the edges of the cells that cover its range."""

    label: str
    quantity: Quantity
    edges: np.ndarray

    @property
    def nodes(self) -> np.ndarray:
        return (self.edges[:-1, None] + np.diff(self.edges)[:, None] * NODES).ravel()

    @property
    def weights(self) -> np.ndarray:
        return np.repeat(np.diff(self.edges) / len(NODES), len(NODES))


def cells(knots: Sequence[float], counts: Sequence[int]) -> np.ndarray:
    """The edges of `counts[i]` equal cells from each `knots[i]` to the next."""
    return np.interp(np.arange(sum(counts) + 1), np.cumsum([0, *counts]), knots)


class AxisLaw:
    """The part of a SciPy law that `marginal` reads, from the probability at each node of an axis."""

    def __init__(self, axis: Axis, masses: np.ndarray) -> None:
        self.axis, self.masses = axis, masses
        self.below = np.append(0, masses.cumsum())[:: len(NODES)]

    def cdf(self, x: Any) -> Any:
        return np.interp(x, self.axis.edges, self.below)

    def ppf(self, level: float) -> float:
        """The edge nearest the quantile, since `cdf` is exact at edges, of those that `chance` will judge."""
        judged = (self.below >= RAREST) & (self.below <= 1 - RAREST)
        return self.axis.edges[judged][np.abs(self.below[judged] - level).argmin()]

    def stats(self, _moments: str) -> tuple[float, ...]:
        mean = self.masses @ self.axis.nodes
        variance, third, fourth = (self.masses @ (self.axis.nodes - mean) ** power for power in (2, 3, 4))
        return mean, variance, third / variance**1.5, fourth / variance**2 - 3


@dataclass(frozen=True)
class Grid:
    """`log_marginal` takes an open mesh of the axes, and gives the log of the density's integral over all
    else. It includes the axes' Jacobians, and is -inf outside the support.
    """

    log_marginal: Callable[..., np.ndarray]
    axes: list[Axis]

    def integrate(self) -> tuple[list[AxisLaw], float]:
        """The law along each axis, and the log of the whole integral."""
        heights = self.log_marginal(*np.ix_(*(axis.nodes for axis in self.axes)))
        peak = heights.max()
        masses = np.exp(heights - peak) * reduce(np.multiply.outer, (axis.weights for axis in self.axes))
        total, every = masses.sum(), set(range(masses.ndim))
        laws = [AxisLaw(axis, masses.sum(tuple(every - {i})) / total) for i, axis in enumerate(self.axes)]
        return laws, float(peak + log(total))


@dataclass(frozen=True)
class GridTarget(Target):
    grids: tuple[Grid, ...] = ()  # Kept so that they can be checked against finer ones.


def on_grids(log_density: Callable[..., float], params: Any, *grids: Grid) -> GridTarget:
    """A target with answers for every axis. Several grids stand for independent factors of the density."""
    answers, log_evidence = [], 0.0
    for grid in grids:
        laws, log_integral = grid.integrate()
        log_evidence += log_integral
        for law in laws:
            answers += marginal(law.axis.label, law.axis.quantity, law, LEVELS)
    return GridTarget(log_density, params, answers, log_evidence, grids=grids)


def log_of(name: str, *index: int) -> Quantity:
    return lambda draws: np.log(of(name, *index)(draws))


def asinh_of(name: str) -> Quantity:
    """A scale on which a heavy tail of either sign has moments."""
    return lambda draws: np.arcsinh(draws[name])


def normal(x: Any, sd: Any) -> Any:
    """The log density of N(0, sd), element by element."""
    return -0.5 * (x / sd) ** 2 - np.log(sd) - LOG_ROOT_2PI


def normals(x: np.ndarray, sd: float) -> float:
    """`normal(x, sd).sum()` for a vector and one SD, but quicker."""
    z = x / sd
    return -0.5 * float(z @ z) - len(z) * (log(sd) + LOG_ROOT_2PI)
