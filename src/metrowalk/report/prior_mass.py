"""A prior's mass in each bin of a histogram, from draws of the prior."""

import numpy as np
from scipy.interpolate import PchipInterpolator

# Exact quantiles have spacings that change smoothly. Between random draws, the log spacing jumps by about 1.
ROUGH = 0.2
ROUGH_PIECES = 16  # Of equal mass, for random draws: the density in each is then known to about a tenth.


def prior_mass(draws: np.ndarray, edges: np.ndarray, is_discrete: bool) -> np.ndarray:
    """Differences of the interpolated distribution function, so that a bin needs no draw inside it."""
    ordered = np.sort(draws[~np.isnan(draws)])
    values, firsts, counts = np.unique(ordered, return_index=True, return_counts=True)
    if values.size < 3 or (is_discrete and np.median(np.diff(values)) <= 1):
        return np.histogram(ordered, edges)[0] / draws.size
    shares = (firsts + counts / 2) / draws.size
    if np.median(np.abs(np.diff(np.log(np.diff(values) / np.diff(shares))))) > ROUGH:
        knots = np.unique(np.linspace(0, values.size - 1, ROUGH_PIECES + 1).round().astype(int))
        values, shares = values[knots], shares[knots]
    # Half a draw's mass lies beyond each end, as up to a uniform prior's bounds.
    half = 0.5 / draws.size
    slopes = np.diff(values)[[0, -1]] / np.diff(shares)[[0, -1]]
    values = np.r_[values[0] - half * slopes[0], values, values[-1] + half * slopes[1]]
    shares = np.r_[shares[0] - half, shares, shares[-1] + half]
    # In units of the window, so that the interpolant's powers stay in range.
    places, distinct = np.unique(np.clip((values - edges[0]) / np.ptp(edges), -1e50, 1e50), return_index=True)
    if places.size < 2:
        return np.zeros(edges.size - 1)
    wanted = np.clip((edges - edges[0]) / np.ptp(edges), places[0], places[-1])
    density = PchipInterpolator(places, shares[distinct]).derivative()
    # Not the difference of two shares, which rounding would swamp in a very narrow bin.
    is_coarse = np.diff(np.searchsorted(places, wanted)) > 0
    rises = np.diff(density.antiderivative()(wanted))
    return np.maximum(
        np.where(is_coarse, rises, density((wanted[:-1] + wanted[1:]) / 2) * np.diff(wanted)), 0
    )
