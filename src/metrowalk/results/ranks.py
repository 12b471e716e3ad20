"""The normal scores of draws' ranks, from one sort.

A rejected move repeats a draw, so the unit here is the stay: a stretch of equal draws within a row.
"""

import numpy as np
from scipy.special import ndtri

from metrowalk.compiling import compiled


def normal_scores(size: int) -> np.ndarray:
    """Blom's normal score for the ranks 1, 1.5, 2, ... up to the median. The others mirror these."""
    shares = np.arange(size, dtype=np.float64)
    shares += 2 * (1 - 3 / 8)
    shares /= 2 * (size + 1 / 4)
    return ndtri(shares, out=shares)


class Stays:
    """The stays of a finite float array (row, draw). `values`, `lengths` and `order` are sorted by value."""

    def __init__(self, rows: np.ndarray) -> None:
        values, lengths = np.empty(rows.size + 1), np.empty(rows.size + 1, dtype=np.uint32)
        self.firsts = np.empty(len(rows) + 1, dtype=np.int64)  # Of each row's stays, in time order.
        _find_stays(rows, values, lengths, self.firsts)
        self.timed_lengths = lengths[: self.firsts[-1]]
        self.order, self.values = _sort(values[: self.firsts[-1]])
        del values
        self.lengths = self.timed_lengths.take(self.order)
        self.size = rows.size

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """The draws at these places in sorted order."""
        counts = np.cumsum(self.lengths, dtype=np.uint32)
        return self.values[np.searchsorted(counts, ranks.astype(np.uint32), side="right")]

    def scores(self, table: np.ndarray) -> np.ndarray:
        """The normal score of each stay, in time order."""
        scores = np.empty_like(self.values)
        _score(np.append(self.values[:-1] == self.values[1:], False), self.lengths, self.order, table, scores)
        return scores

    def distance_scores(self, table: np.ndarray) -> np.ndarray:
        """The same for each stay's distance from the median: a merge of the two sides, so no second sort."""
        median = (self.at(table.size // 2 - np.arange(2)) / 2).sum()  # Halved first, so as not to overflow.
        merged = (
            np.empty(self.values.size, dtype=bool),
            np.empty_like(self.lengths),
            np.empty_like(self.order),
        )
        _fold(self.values, self.lengths, self.order, median, *merged)
        scores = np.empty_like(self.values)
        _score(*merged, table, scores)
        return scores


def _sort(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts `values`, and them in it.

    NumPy sorts values several times faster than it finds their order, so each carries its index in its
    last bits. That leaves only near ties to be put in order afterwards.
    """
    keys = values - values[values.size // 2]
    np.clip(keys, -1e308, 1e308, out=keys)
    mask = 2 ** values.size.bit_length() - 1
    bits = keys.view(np.int64)
    bits &= ~mask
    bits |= np.arange(values.size, dtype=np.uint32)
    keys.sort()
    is_near = (bits[1:] ^ bits[:-1]).view(np.uint64) <= mask
    order = np.bitwise_and(bits, mask, out=bits).astype(np.uint32)
    ordered = values.take(bits)
    if (ordered[1:] < ordered[:-1]).any():
        near = np.flatnonzero(np.append(is_near, False) | np.append(False, is_near))
        mended = near[np.argsort(ordered[near])]
        order[near], ordered[near] = order[mended], ordered[mended]
    return order, ordered


@compiled()
def _find_stays(rows: np.ndarray, values: np.ndarray, lengths: np.ndarray, firsts: np.ndarray) -> None:
    stay = firsts[0] = 0
    for row in range(len(rows)):
        previous, length = rows[row, 0], 0
        for value in rows[row]:
            # No branch here: whether a move was accepted is as unpredictable as anything can be.
            moved = value != previous
            stay += moved
            length = length * (1 - moved) + 1
            values[stay], lengths[stay], previous = value, length, value
        stay = firsts[row + 1] = stay + 1


@compiled()
def _score(
    ties_next: np.ndarray, lengths: np.ndarray, order: np.ndarray, table: np.ndarray, scores: np.ndarray
) -> None:
    """Put the score of each sorted value at its place in time. Ties share their mean rank."""
    first = below = 0
    while first < lengths.size:
        end, tied = first, 0
        while end == first or ties_next[end - 1]:
            tied += lengths[end]
            end += 1
        twice = 2 * below + tied - 1
        score = table[twice] if twice < table.size else -table[2 * table.size - 2 - twice]
        while first < end:
            scores[order[first]] = score
            first += 1
        below += tied


@compiled()
def _fold(
    values: np.ndarray,
    lengths: np.ndarray,
    order: np.ndarray,
    median: float,
    ties_next: np.ndarray,
    folded_lengths: np.ndarray,
    folded_order: np.ndarray,
) -> None:
    """Merge from both ends inwards, so that neither side can run out first."""
    left, right, farther = 0, values.size - 1, np.nan
    for place in range(values.size - 1, -1, -1):
        below, above = median - values[left], values[right] - median
        is_left = below > above
        taken = left if is_left else right
        ties_next[place], farther = max(below, above) == farther, max(below, above)
        folded_lengths[place], folded_order[place] = lengths[taken], order[taken]
        left += is_left
        right -= 1 - is_left
