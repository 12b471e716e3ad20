"""Bulk ESS, tail ESS and rank R-hat (Vehtari et al. 2021), from one sort of each column.

The figures are those of arviz-stats, which the tests hold them to. The sampler checks its draws many
times in a run, and can afford neither that package's import nor its five sorts a column.
"""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from metrowalk.results.autocorrelation import effective_size
from metrowalk.results.circular import Period, unwrap
from metrowalk.results.ranks import Stays, normal_scores

T = TypeVar("T")

FEWEST_DRAWS = 4  # Each half of a chain needs a variance.
TAILS = (0.05, 0.95)
THREADED_DRAWS = 10_000  # A shorter column spends most of its time in Python, holding the GIL.
WORKING_COPIES = 5  # Arrays of a column's size that one thread holds at once.
SPARE_VALUES = 2**24  # Temporary values (128 MB) that any run may use, however few its draws.


@dataclass(frozen=True)
class Diagnostics:
    """One entry for each column, NaN where it is constant, too short or not finite."""

    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    r_hat: np.ndarray


def diagnose(columns: Sequence[np.ndarray], periods: Sequence[Period | None]) -> Diagnostics:
    """Diagnose columns of one shape, (chain, draw). R-hat compares half chains, so one chain has one too."""
    if len(columns) == 0 or columns[0].shape[1] < FEWEST_DRAWS:
        return Diagnostics(*np.full((3, len(columns)), np.nan))
    chains, draws = columns[0].shape
    table = normal_scores(chains * (draws - draws % 2))

    def one(i: int) -> tuple[float, float, float]:
        return _diagnose_column(unwrap(columns[i], periods[i]), table)

    return Diagnostics(*np.array(map_columns(one, len(columns), chains * draws)).T)


def map_columns(function: Callable[[int], T], count: int, size: int) -> list[T]:
    """Call `function` with each column's index, on as many threads as keep memory near the draws' own."""
    affordable = max(count * size, SPARE_VALUES) // max(WORKING_COPIES * size, 1)
    threads = min(os.cpu_count() or 1, count, affordable)
    # Each thread has its own error state. A run that failed may hold draws that overflow.
    function = np.errstate(all="ignore")(function)
    if size < THREADED_DRAWS or threads < 2:
        return [function(i) for i in range(count)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, range(count)))


def split(column: np.ndarray) -> np.ndarray:
    """A float copy with each chain cut in two. A chain of odd length loses its middle draw."""
    half = column.shape[1] // 2
    return np.concatenate((column[:, :half], column[:, -half:]), out=np.empty((2 * len(column), half)))


def _diagnose_column(column: np.ndarray, table: np.ndarray) -> tuple[float, float, float]:
    halves = split(column)
    if not -np.inf < halves.min() < halves.max() < np.inf:
        return np.nan, np.nan, np.nan
    stays = Stays(halves)
    middles = column[:, column.shape[1] // 2] if column.shape[1] % 2 else np.empty(0)
    cuts = {_tail_cut(stays, middles, share) for share in TAILS}
    ess_tail = np.fmin.reduce(
        [effective_size(np.less_equal(halves, cut, out=np.empty_like(halves))) for cut in cuts]
    )
    shape = halves.shape
    del halves
    # Draws that are all equally far from their median, as a fair coin's, have no folded R-hat.
    folded_r_hat = _r_hat(stays, stays.distance_scores(table))
    scores = stays.scores(table)
    r_hat, lengths = np.fmax(_r_hat(stays, scores), folded_r_hat), stays.timed_lengths
    del stays
    return effective_size(np.repeat(scores, lengths).reshape(shape)), ess_tail, r_hat


def _tail_cut(stays: Stays, middles: np.ndarray, share: float) -> float:
    """This quantile of the stays and `middles` together, but never the largest value.

    Every draw is at or below the largest, and a discrete column's 95% quantile is often just that.
    """
    size = stays.size
    fraction, whole = math.modf(share * (size + middles.size - 1))
    rank = int(whole)
    first = max(rank - middles.size, 0)
    near = stays.at(np.arange(first, min(rank + 2, size)))
    below, above = np.sort(np.concatenate((near, middles)))[rank - first :][:2]
    cut = below + fraction * (above - below)
    return float(min(cut, stays.values[np.searchsorted(stays.values, stays.values[-1]) - 1]))


def _r_hat(stays: Stays, scores: np.ndarray) -> float:
    length = stays.size // (stays.firsts.size - 1)
    weighted = scores * stays.timed_lengths
    means = np.add.reduceat(weighted, stays.firsts[:-1]) / length
    # Normal scores are of order one, so the raw second moment loses nothing that matters.
    within = max(np.einsum("i,i->", weighted, scores) / stays.size - np.mean(means**2), 0.0)
    return float(np.sqrt((length - 1) / length * (means.var(ddof=1) / within + 1)))
