"""All the priors as one array of numbers, and the log prior in compiled code.

The array holds the number of terms and a constant; then four numbers for each term: its form, its first entry
of x, a count, and where its data begin; then the data.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metrowalk.compiling import compiled

PIECES = 0  # `count` + 1 edges, then the Chebyshev coefficients of each piece. Outside the edges, -inf.
POWER = 1  # a log x, for one number a.
QUADRATIC = 2  # -|W (x - mean)|² / 2 over `count` entries: the mean, then the rows of the lower triangular W.

COEFFICIENTS = 16  # Enough for a logarithm over a factor of 4, to 1e-8.
NO_PRIORS = np.zeros(2)


class Term(NamedTuple):
    form: int
    entry: int
    size: int
    data: np.ndarray


def pack(terms: Sequence[Term], constant: float) -> np.ndarray:
    """Terms that share their data share it in the table too."""
    parts, places, end = [], {}, 2 + 4 * len(terms)
    for term in terms:
        if id(term.data) not in places:
            places[id(term.data)], end = end, end + len(term.data)
            parts.append(term.data)
    heads = [(term.form, term.entry, term.size, places[id(term.data)]) for term in terms]
    return np.concatenate([[len(terms), constant], np.ravel(heads), *parts])


@compiled(_nrt=False)
def log_prior(table: np.ndarray, x: np.ndarray) -> float:
    total = table[1]
    for head in range(2, 2 + 4 * int(table[0]), 4):
        form, entry, count, data = (
            table[head],
            int(table[head + 1]),
            int(table[head + 2]),
            int(table[head + 3]),
        )
        if form == PIECES:
            total += _piecewise(table, data, count, x[entry])
        elif form == POWER:
            total += table[data] * np.log(x[entry])
        else:
            for i in range(count):
                z = 0.0
                for j in range(i + 1):
                    z += table[data + (1 + i) * count + j] * (x[entry + j] - table[data + j])
                total -= z * z / 2
    return total


@compiled(_nrt=False)
def _piecewise(table: np.ndarray, data: int, count: int, x: float) -> float:
    low, high = data, data + count
    if not table[low] <= x <= table[high]:
        return -np.inf
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if table[middle] <= x else (low, middle)
    t = 2 * (x - table[low]) / (table[high] - table[low]) - 1
    first = data + count + 1 + (low - data) * COEFFICIENTS
    b1 = b2 = 0.0
    for k in range(COEFFICIENTS - 1, 0, -1):  # Clenshaw's recurrence.
        b1, b2 = table[first + k] - b2 + 2 * t * b1, b1
    return table[first] + (t * b1 - b2)


@compiled()
def log_priors(table: np.ndarray, x: np.ndarray) -> np.ndarray:
    values = np.empty(len(x))
    for row in range(len(x)):
        values[row] = log_prior(table, x[row])
    return values
