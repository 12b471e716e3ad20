"""Which parameters vary together, so that a figure with room for only some pairs shows those that matter."""

import math
from dataclasses import dataclass

import numpy as np

from metrowalk.report.scalar import Scalar

MOST_DRAWS = 4000  # Enough to tell correlations apart by 0.02.


@dataclass(frozen=True)
class Pair:
    first: Scalar
    second: Scalar
    correlation: float  # Of the ranks.


def strongest_pairs(scalars: list[Scalar], count: int) -> list[Pair]:
    """By their ranks, and their ranks' distances from the middle, so that bends and funnels count too."""
    if len(scalars) < 2:
        return []
    ranks = np.array([_standardised(_ranks(scalar)) for scalar in scalars])
    spreads = np.array([_standardised(np.abs(each)) for each in ranks])
    correlations, bends = ranks @ ranks.T, np.abs(ranks @ spreads.T)
    strengths = np.maximum.reduce([np.abs(correlations), bends, bends.T, np.abs(spreads @ spreads.T)])
    firsts, seconds = np.triu_indices(len(scalars), 1)
    order = np.argsort(-strengths[firsts, seconds], kind="stable")[:count]
    return [
        Pair(scalars[i], scalars[j], correlations[i, j])
        for i, j in zip(firsts[order], seconds[order], strict=True)
    ]


def most_dependent(scalars: list[Scalar], count: int) -> list[Scalar]:
    """The members of the strongest pairs, in their own order."""
    if len(scalars) <= count:
        return scalars
    names: set[str] = set()
    for pair in strongest_pairs(scalars, count**2):
        if len(more := names | {pair.first.name, pair.second.name}) <= count:
            names = more
    return [scalar for scalar in scalars if scalar.name in names]


def _ranks(scalar: Scalar) -> np.ndarray:
    """Ties share their mean rank."""
    values = scalar.values.ravel()[:: math.ceil(scalar.values.size / MOST_DRAWS)]
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[places]


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    return centred / max(np.linalg.norm(centred), 1e-9)
