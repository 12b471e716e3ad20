"""Fit the monotone table that turns one coordinate's residuals into a standard normal.

Between neighbouring quantiles the table's log slope can be read off, with a known variance. It is smoothed
as much as the data allow; complete smoothing leaves a straight line, which is a normal distribution.
"""

import math
from functools import cache

import numpy as np

from metrowalk.sampling.fitting.examples import quantiles
from metrowalk.sampling.mixture import GRID, GRID_MIDDLE, GRID_STEP, Mixture

BIN = 0.25  # In z.
SMOOTHING = 10.0 ** np.arange(-1, 7)
REOPENING = 2.0  # How fast the log slope recovers from a cliff, for each unit of z.
TAIL_GROWTH = 0.15  # Beyond the data the log slope rises at least this fast: too heavy a tail costs little.
MIDDLES = (GRID[1:] + GRID[:-1]) / 2


@cache
def _bins(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For `count` bins a side: their edges, the normal CDF there, and the eigensystem of roughness."""
    edges = BIN * np.arange(-count, count + 1)
    shares = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in edges])
    bends = np.diff(np.eye(2 * count), 2, axis=0) / np.sqrt(np.diff(shares))
    return edges, shares, *np.linalg.eigh(bends.T @ bends)


def integrated(slope: np.ndarray) -> np.ndarray:
    """The table, from 0, that has this slope in each cell of the last axis."""
    table = np.zeros((*slope.shape[:-1], len(GRID)))
    np.cumsum(slope * GRID_STEP, axis=-1, out=table[..., 1:])
    return table


def with_slopes(q: Mixture, log_slope: np.ndarray) -> Mixture:
    """`q` with tables of these log slopes, each through the same median as before."""
    slope = np.exp(log_slope)
    # A cell must stay wide enough to be told from its neighbours in floating point.
    least = 1e-12 * (slope.max(axis=-1, keepdims=True) + abs(q.table[..., [GRID_MIDDLE]]))
    table = integrated(np.maximum(slope, least))
    table += (q.table - table)[..., [GRID_MIDDLE]]
    return q._replace(table=table, log_slope=np.log(np.diff(table) / GRID_STEP))


def stretched(q: Mixture, rise: float) -> Mixture:
    """`q` with longer tails: its log slopes gain `rise` for each unit of z, shared among the coordinates."""
    return with_slopes(
        q, q.log_slope + rise / math.sqrt(q.order.shape[1]) * np.clip(abs(MIDDLES) - 1.2, 0, 2)
    )


def with_open_tails(log_slope: np.ndarray, edge: float) -> np.ndarray:
    """Beyond z = ±`edge`, let the slope grow, and soon be no less than it is in the middle.

    Examples that end in a cliff may have met a wall, or only the end of what the chains have seen so far.
    """
    beyond = np.clip(abs(MIDDLES) - edge, 0, 3)
    inner = np.flatnonzero(beyond == 0)
    at_edge = np.where(MIDDLES < 0, log_slope[..., inner[:1]], log_slope[..., inner[-1:]])
    middle = np.maximum(at_edge, log_slope[..., [GRID_MIDDLE]])
    floor = np.minimum(at_edge + REOPENING * beyond, middle + TAIL_GROWTH * beyond)
    return np.where(beyond > 0, np.maximum(log_slope, floor), log_slope)


def fit_table(e: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """The value of e at each z of the grid, and the number of parameters that this spent."""
    worth = weight.sum()
    mean = weight @ e / worth
    straight = mean + max(math.sqrt(weight @ (e - mean) ** 2 / worth), 1e-8) * GRID
    if worth < 40:
        return straight, 0.0
    all_shares = _bins(14)[1]
    edges, shares, roughness, basis = _bins(min(14, int(np.count_nonzero(all_shares[:14] * worth > 1.5))))
    places = quantiles(e, weight, shares)
    counts = worth * np.diff(shares)
    widths = np.maximum(np.diff(places), 1e-6 * BIN * (places[-1] - places[0]) + 1e-300)
    # The log of a mean of few spacings is biased low.
    log_slope = np.log(widths / BIN) + 0.5 / (counts + 0.5)

    scores = basis.T @ (np.sqrt(counts) * log_slope)
    kept = 1 / (1 + SMOOTHING[:, None] * np.maximum(roughness, 0) / worth)
    loss = (((1 - kept) * scores) ** 2).sum(axis=1) + 3 * kept.sum(axis=1)
    if counts @ (log_slope - math.log((straight[1] - straight[0]) / GRID_STEP)) ** 2 < loss.min():
        return straight, 0.0
    best = kept[loss.argmin()]
    smooth = basis @ (best * scores) / np.sqrt(counts)

    middles = (edges[1:] + edges[:-1]) / 2
    outward = np.clip(np.array([smooth[0] - smooth[2], smooth[-1] - smooth[-3]]) / (2 * BIN), 0, 2.0)
    beyond = np.clip(abs(MIDDLES) - middles[-1], 0, 2.5) * np.where(MIDDLES < 0, *outward)
    slope = np.exp(with_open_tails(np.interp(MIDDLES, middles, smooth) + beyond, edges[-1]))
    table = integrated(np.maximum(slope, 1e-10 * slope.max()))
    # Match the quantiles, trusting each as its sampling variance deserves.
    trust = (np.exp(-(edges**2) / 2) / np.interp(edges, MIDDLES, slope)) ** 2 / (shares * (1 - shares))
    return table + trust @ (places - np.interp(edges, GRID, table)) / trust.sum(), float(best.sum())
