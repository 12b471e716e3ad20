"""Carry a distribution forward in compiled code: step by step, or t steps in about 9 √t products.

The leap rests on P^t = E[T_k(P)], where T_k is Chebyshev's polynomial and k is how far a fair coin's walk
gets in t steps (Carne, 1985). Its terms have both signs, so its error is absolute, not relative.
"""

import math
from functools import cached_property, partial

import numpy as np

from metrowalk.compiling import compiled
from metrowalk.finite.moves import MoveTable
from metrowalk.memory import require_memory

NEGLIGIBLE = 1e-300  # Dropped: subnormal numbers are slow on many processors.
BLOCK = 1024  # States that are updated together, and
DEPTH = 32  # steps that they are taken through while they are in the cache.
WORK_A_CALL = 2e8  # Ctrl-C waits for the compiled call to end.
LEAP_SDS = 9  # The coin's walk goes further with probability 2e-19.
SHORTEST_LEAP = 200
MOST_GROWTH = 1e5  # Of rounding errors in a leap.
Index = np.uint64  # Spares Numba's test for a negative index, so that the loops are vectorised.
NO_WEIGHTS = np.empty(0)


class Stepper:
    """Lines and grids have few diagonals, and go several times faster by diagonal than by row.

    `work` is that of one step. A unit of work takes about a nanosecond.
    """

    def __init__(self, table: MoveTable) -> None:
        self._table = table
        self._rows = table.proposal.indptr, table.proposal.indices, table.chance, table.stay
        entries, in_bands = len(table.chance) + table.size, len(table.offsets) * table.size
        self._banded = in_bands <= 3 * entries
        self.work = 40 + in_bands / 6 if self._banded else 10.0 + entries
        self.row_work = 10.0 + entries

    @cached_property
    def _kernel(self) -> partial[None]:
        if not self._banded:
            return partial(_by_rows, *self._rows)
        offsets = self._table.offsets
        bands = np.zeros((len(offsets), self._table.size))
        _fill_bands(*self._rows[:3], offsets, bands)
        bands[offsets == 0] = self._table.stay
        return partial(_by_diagonals, bands, offsets)

    def advance(self, law: np.ndarray, steps: int) -> np.ndarray:
        """Every entry keeps its relative accuracy, however small it is."""
        law = self._run(law, 0, steps, NO_WEIGHTS)[steps % 2]
        return law / law.sum()

    def can_leap(self, law: np.ndarray, steps: int) -> bool:
        """T_k(P) keeps the norm in which a state counts as 1 / π, so that norm bounds every term."""
        with np.errstate(divide="ignore", over="ignore", under="ignore"):
            held = law > 0
            return (
                steps >= SHORTEST_LEAP
                and np.sum(law[held] / self._table.target[held] * law[held]) <= MOST_GROWTH**2
            )

    def leap_work(self, steps: int) -> float:
        return min(steps, 1.3 * LEAP_SDS * math.sqrt(steps)) * self.work

    def leap(self, law: np.ndarray, steps: int) -> np.ndarray:
        require_memory(32 * LEAP_SDS * math.isqrt(steps), f"A leap of {steps:,} steps", "Ask for fewer.")
        ends = np.arange(steps % 2, LEAP_SDS * math.sqrt(steps), 2)
        binomial = np.cumprod(np.append(1, (steps - ends) / (steps + ends + 2)))
        weights = np.zeros(2 * len(binomial))
        weights[steps % 2 :: 2] = binomial
        laws = self._run(law, self.advance(law, 1), len(weights) - 1, weights[1:])  # T_-1 is T_1.
        law = np.maximum(laws[2] + weights[0] / 2 * law, 0)
        return law / law.sum()

    def distances(self, law: np.ndarray, steps: int) -> np.ndarray:
        """The total variation after each of 1 to `steps` steps."""
        distances, laws = np.empty(steps), np.stack([law, law, law])
        most = _steps_a_call(self.row_work)
        for done in range(0, steps, most):
            _trace(*self._rows, laws, self._table.target, distances[done : done + most])
        return distances

    def _run(self, law: np.ndarray, before: np.ndarray | int, steps: int, weights: np.ndarray) -> np.ndarray:
        """Step to and fro between rows 0 and 1. With weights, row 2 sums the weighted Chebyshev terms."""
        laws = np.zeros((3, len(law)))
        laws[0], laws[1] = law, before
        most = _steps_a_call(self.work)
        for done in range(0, steps, most):
            self._kernel(laws, min(most, steps - done), weights[done : done + most])
        return laws


def _steps_a_call(work: float) -> int:
    return 2 * math.ceil(WORK_A_CALL / work / 2)  # Even, so that the next call starts from row 0.


@compiled()
def _fill_bands(
    indptr: np.ndarray, candidates: np.ndarray, chance: np.ndarray, offsets: np.ndarray, bands: np.ndarray
) -> None:
    """bands[k, j] is the chance of moving from j - offsets[k] to j."""
    for i in range(len(indptr) - 1):
        k = 0
        for move in range(indptr[i], indptr[i + 1]):
            while offsets[k] != candidates[move] - i:
                k += 1
            bands[k, candidates[move]] = chance[move]


@compiled(inline="always")
def _begin_step(laws: np.ndarray, new: int, begin: int, end: int, weights: np.ndarray) -> None:
    """T_k+1 = 2 (P T_k - T_k-1 / 2), and row `new` holds T_k-1."""
    carried = -0.5 if len(weights) else 0.0
    for j in range(Index(begin), Index(end)):
        laws[new, j] *= carried


@compiled(inline="always")
def _end_step(laws: np.ndarray, new: int, begin: int, end: int, weights: np.ndarray, step: int) -> None:
    gain, weight = (2.0, weights[step]) if len(weights) else (1.0, 0.0)
    for j in range(Index(begin), Index(end)):
        laws[new, j] = gain * laws[new, j] if abs(laws[new, j]) > NEGLIGIBLE else 0.0
    if weight:
        for j in range(Index(begin), Index(end)):
            laws[2, j] += weight * laws[new, j]


@compiled(inline="always")
def _spread(
    indptr: np.ndarray,
    candidates: np.ndarray,
    chance: np.ndarray,
    stay: np.ndarray,
    laws: np.ndarray,
    old: int,
) -> None:
    for i in range(len(stay)):
        mass = laws[old, i]
        if mass:
            laws[1 - old, i] += mass * stay[i]
            for move in range(Index(indptr[i]), Index(indptr[i + 1])):
                laws[1 - old, Index(candidates[move])] += mass * chance[move]


@compiled()
def _by_rows(
    indptr: np.ndarray,
    candidates: np.ndarray,
    chance: np.ndarray,
    stay: np.ndarray,
    laws: np.ndarray,
    steps: int,
    weights: np.ndarray,
) -> None:
    for step in range(steps):
        _begin_step(laws, ~step & 1, 0, len(stay), weights)
        _spread(indptr, candidates, chance, stay, laws, step & 1)
        _end_step(laws, ~step & 1, 0, len(stay), weights, step)


@compiled()
def _trace(
    indptr: np.ndarray,
    candidates: np.ndarray,
    chance: np.ndarray,
    stay: np.ndarray,
    laws: np.ndarray,
    target: np.ndarray,
    distances: np.ndarray,
) -> None:
    for step in range(len(distances)):
        new = ~step & 1
        for j in range(len(stay)):
            laws[new, j] = 0.0
        _spread(indptr, candidates, chance, stay, laws, step & 1)
        scale, total = 1 / np.sum(laws[new]), 0.0
        for j in range(len(stay)):
            laws[new, j] = scale * laws[new, j] if laws[new, j] > NEGLIGIBLE else 0.0
            total += abs(laws[new, j] - target[j])
        distances[step] = min(total / 2, 1.0)


@compiled()
def _by_diagonals(
    bands: np.ndarray, offsets: np.ndarray, laws: np.ndarray, steps: int, weights: np.ndarray
) -> None:
    """Only the states that the mass has reached are touched.

    Each step trails the one before it by the longest move, so that one sweep through memory makes many.
    """
    size, reach = laws.shape[1], max(-offsets[0], offsets[-1])
    low, high = 0, size
    for done in range(0, steps, DEPTH):
        while laws[0, low] == 0 and laws[1, low] == 0:
            low += 1
        while laws[0, high - 1] == 0 and laws[1, high - 1] == 0:
            high -= 1
        depth = min(DEPTH, steps - done)
        low, high = max(0, low - depth * reach), min(size, high + depth * reach)
        for front in range(low, high + (depth - 1) * reach, BLOCK):
            for step in range(depth):
                begin, end = max(low, front - step * reach), min(high, front + BLOCK - step * reach)
                if begin >= end:
                    continue
                old, new = step & 1, ~step & 1
                _begin_step(laws, new, begin, end, weights)
                for k in range(len(offsets)):
                    first, last = max(begin, offsets[k]), min(end, size + offsets[k])
                    to, origin = Index(first), Index(first - offsets[k])
                    for j in range(Index(max(0, last - first))):
                        laws[new, to + j] += bands[k, to + j] * laws[old, origin + j]
                _end_step(laws, new, begin, end, weights, done + step)
