"""The nested samplers' usual problems: a likelihood, priors in two forms, and the log evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from math import log, pi
from pathlib import Path
from typing import Any

import numba
import numpy as np
from scipy import special, stats

import metrowalk as mw
from benchmarks.targets.exact import midpoints

# Each EPRV3 data set's file, and its log10 evidence for one planet. These reference values are not recomputed
# here. They are good to 0.004, and come from importance sampling over a fine grid of periods, with the linear
# parameters drawn from their conditional normal.
PLANETS = {
    "planet1": ("rvs_0001.txt", -193.673),
    "planet4": ("rvs_0004.txt", -160.520),
    "planet5": ("rvs_0005.txt", -164.571),
}


@dataclass(frozen=True)
class Problem:
    log_likelihood: Callable[[np.ndarray], float]
    priors: list[Any]
    transform: Callable[[np.ndarray], np.ndarray]  # The same priors, as a map from the unit cube.
    log_evidence: float
    periodic: list[int] | None = None


def in_box(
    log_likelihood: Callable[[np.ndarray], float], size: int, low: float, high: float, log_integral: float
) -> Problem:
    width = high - low
    priors = [stats.uniform(low, width)] * size
    return Problem(log_likelihood, priors, lambda cube: low + width * cube, log_integral - size * log(width))


def loggamma(size: int) -> Problem:
    """Beaujean and Caldwell (2013), in the unit cube: four modes, and skewed in half the coordinates."""
    scale, centres = 1 / 30, np.array([1 / 3, 2 / 3])
    skewed = np.arange(size) <= size // 2
    skewed[1] = False
    constant = -size * log(scale) - 0.5 * log(2 * pi) * np.sum(~skewed) - 2 * log(2)

    def log_likelihood(x):
        z = (x - centres[:, None]) / scale
        low, high = np.where(skewed, z - np.exp(z), -0.5 * z * z)
        return np.logaddexp(low[:2], high[:2]).sum() + high[2:].sum() + constant

    laws = [stats.loggamma(1, centres, scale) if each else stats.norm(centres, scale) for each in skewed]
    inside = np.array([law.cdf(1) - law.cdf(0) for law in laws])
    log_integral = np.log(inside[:2].mean(axis=1)).sum() + np.log(inside[2:, 1]).sum()
    return in_box(log_likelihood, size, 0, 1, log_integral)


def rosenbrock(size: int) -> Problem:
    """Rosenbrock's coupled valley, within ±5. Only neighbours interact, so it integrates link by link."""

    def link(a, b):
        return -100 * (b - a * a) ** 2 - (1 - a) ** 2

    grid, step = midpoints(-5, 5, 2000)
    kernel, tail = np.exp(link(grid[:, None], grid)) * step, np.ones(len(grid))
    for _ in range(size - 1):
        tail = kernel @ tail
    return in_box(lambda x: link(x[:-1], x[1:]).sum(), size, -5, 5, log(tail.sum() * step))


def funnel(size: int) -> Problem:
    """Karamanis and Beutler's funnel, within ±10: x[0] is the log variance of the rest, which correlate."""
    correlation, edge, rest = 0.95, 10, size - 1
    across, along = 1 - correlation, 1 + (rest - 1) * correlation  # The correlation matrix's eigenvalues.
    constant = size * log(2 * pi) + (rest - 1) * log(across) + log(along)

    def log_likelihood(x):
        v, y = x[0], x[1:]
        common = y.sum() ** 2 / rest
        squares = (y @ y - common) / across + common / along
        return -0.5 * (v * v + rest * v + squares * np.exp(-v) + constant)

    # Given x[0] and their common factor, the rest are independent.
    grid, step = midpoints(-edge, edge, 400)
    given = stats.norm(correlation**0.5 * grid, across**0.5)
    reach, weights = edge * np.exp(-grid / 2)[:, None], stats.norm.pdf(grid) * step
    inside = weights @ (given.cdf(reach) - given.cdf(-reach)) ** rest @ weights
    return in_box(log_likelihood, size, -edge, edge, log(inside))


def eggbox() -> Problem:
    """Feroz, Hobson and Bridges (2009): 18 peaks of one height, of which the box cuts 10."""

    def log_likelihood(x):
        return (2 + np.cos(x[0] / 2) * np.cos(x[1] / 2)) ** 5

    grid, step = midpoints(0, 10 * pi, 1000)
    log_integral = special.logsumexp(log_likelihood((grid[:, None], grid))) + 2 * log(step)
    return in_box(log_likelihood, 2, 0, 10 * pi, log_integral)


@numba.njit
def radial_velocity(times, period, amplitude, eccentricity, periastron, mean_anomaly):
    """A star's velocity from one Keplerian orbit. Kepler's equation is solved by Newton's method."""
    velocity, e = np.empty(len(times)), eccentricity
    along, across = amplitude * np.cos(periastron), amplitude * np.sin(periastron) * np.sqrt(1 - e * e)
    for i, time in enumerate(times):
        mean = (mean_anomaly + 2 * pi * time / period + pi) % (2 * pi) - pi
        eccentric = mean + 0.85 * e * np.sign(mean)  # Danby's start, from which Newton's method converges.
        for _ in range(50):
            sine, cosine = np.sin(eccentric), np.cos(eccentric)
            miss = eccentric - e * sine - mean
            if abs(miss) < 1e-10:
                break
            eccentric -= miss / (1 - e * cosine)
        velocity[i] = (along * (1 - e * e) * cosine - across * sine) / (1 - e * cosine)
    return velocity


def one_planet(table: np.ndarray, log_evidence: float) -> Problem:
    """The EPRV3 evidence challenge (Nelson et al. 2020, arXiv 1806.04683), under its broad priors.

    The table's columns are days, velocities and their errors. The parameters are the period, amplitude,
    eccentricity, argument of periastron, mean anomaly at the mean time, offset and jitter.
    """
    days, velocities, errors = table.T
    days = days - days.mean()
    lag = np.subtract.outer(days, days)
    activity = 3 * np.exp(-0.5 * ((np.sin(pi * lag / 20) / 0.5) ** 2 + (lag / 50) ** 2))
    # Jitter adds a multiple of the identity, so one decomposition serves every call.
    variances, axes = np.linalg.eigh(activity + np.diag(errors**2))

    def log_likelihood(x):
        residuals = (velocities - x[5] - radial_velocity(days, *x[:5])) @ axes
        total = variances + x[6] ** 2
        return -0.5 * np.sum(residuals**2 / total + np.log(2 * pi * total))

    eccentricity = stats.rayleigh(scale=0.2)
    below_one, turn = eccentricity.cdf(1), mw.Circular(0, 2 * pi, prior=stats.uniform(0, 2 * pi))
    priors = [
        stats.loguniform(1.25, 1e4),
        stats.loguniform(1, 1000, loc=-1),
        mw.Real(0, 1, prior=eccentricity),
        turn,
        turn,
        stats.uniform(-1000, 2000),
        stats.loguniform(1, 100, loc=-1),
    ]

    def transform(cube):
        return np.array(
            [
                1.25 * (1e4 / 1.25) ** cube[0],
                1000 ** cube[1] - 1,
                0.2 * np.sqrt(-2 * np.log1p(-below_one * cube[2])),
                2 * pi * cube[3],
                2 * pi * cube[4],
                2000 * cube[5] - 1000,
                100 ** cube[6] - 1,
            ]
        )

    return Problem(log_likelihood, priors, transform, log_evidence, periodic=[3, 4])


def planet(name: str, folder: Path) -> Problem:
    file, log10_evidence = PLANETS[name]
    return one_planet(np.loadtxt(folder / file), log10_evidence * log(10))


BOXES: dict[str, Callable[[], Problem]] = {
    "loggamma30": lambda: loggamma(30),
    "rosenbrock10": lambda: rosenbrock(10),
    "funnel20": lambda: funnel(20),
    "eggbox": eggbox,
}
