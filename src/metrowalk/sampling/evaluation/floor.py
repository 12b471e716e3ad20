"""Recognise a huge negative number that a density writes in place of -inf.

A far tail can be just as low, but it slopes. A floor is level, and far below what lies elsewhere.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

ALWAYS = -1e100  # No arithmetic that a search does survives values below this.
LOW = -999.0  # The highest number that people write for -inf.
DEPTH = 100.0  # Below the best value, at which a level region can hold no mass.
REPEATS = 3  # Two equal values may come from mirrored points.
LEVEL = 1e-4  # Of the value. A floor may have a log prior added to it.
ABSURD = -1e10  # A density that is constant at this value or below is no density.


@dataclass
class Floor:
    level: float = ALWAYS  # Values at or below it count as -inf.
    _best: float = -np.inf
    _seen: Counter[float] = field(default_factory=Counter)

    def covers(self, values: np.ndarray) -> np.ndarray:
        """Which of the density's `values` stand for -inf. Any that has come up before is remembered."""
        self._best = values[values < np.inf].max(initial=self._best)
        covered = values <= self.level
        low = np.flatnonzero((values < min(LOW, self._best - DEPTH)) & ~covered)
        self._seen.update(lows := values[low].tolist())
        covered[low] = [self._seen[value] >= REPEATS for value in lows]
        return covered


def is_level(value: float, others: np.ndarray) -> bool:
    """Whether `value` may be a floor, given the values at some points far from its own."""
    return value <= LOW and int(np.count_nonzero(abs(others - value) <= LEVEL * -value)) >= len(others) / 2
