"""Read every form of weights into states and their log weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Any

import numpy as np

from metrowalk.finite.checks import real_numbers
from metrowalk.finite.states import States
from metrowalk.memory import require_memory

MOST_STATES = 50_000_000  # A line this long takes some 5 GB.
BYTES_PER_ENTRY = 40  # A copy, and the arrays that are worked out from it.


@dataclass(frozen=True)
class Weights:
    states: States
    log: np.ndarray  # The largest is 0.
    target: np.ndarray
    given: np.ndarray | None  # As the user wrote them, for exact arithmetic. None if they wrote logs.


def read_weights(weights: Any, log: bool) -> Weights:
    states, given = _states_and_values(weights)
    noun = "log weight" if log else "weight"
    values = real_numbers(given, states, noun)
    zero = -np.inf if log else 0.0
    largest = values.max()
    if not (values.min() >= zero and largest < np.inf):
        bad = int(np.argmin((values >= zero) & (values < np.inf)))
        cure = "Use -inf for an impossible state." if log else "If these are log weights, pass log=True."
        raise ValueError(
            f"The {noun} of state {states.label(bad)!r} is {values[bad]:g}, but it must be finite"
            f"{'' if log else ' and not negative'}. {cure}"
        )
    if not log and given.dtype == object and (lost := (values == 0) & (given != 0)).any():
        raise ValueError(
            f"The weight of state {states.label(int(lost.argmax()))!r} is too small for a float. "
            "Give logarithms, with log=True."
        )
    if largest == zero:
        raise ValueError(
            f"All weights are zero (states {states.name(range(states.size))}). At least one must be positive."
        )
    with np.errstate(divide="ignore", under="ignore"):
        if log:
            logs = values - largest
            target = np.exp(logs)
        else:
            target = values / largest
            # Dividing first keeps the digits that tell near-equal weights apart, but it can underflow.
            logs = np.log(target)
            tiny = target < np.finfo(float).tiny
            logs[tiny] = np.log(values[tiny]) - np.log(largest)
        target /= target.sum()
    target.flags.writeable = False
    return Weights(states, logs, target, None if log else given)


def is_series(value: Any) -> bool:
    """Recognise a pandas Series without the cost of importing pandas."""
    return hasattr(value, "iloc") and value.ndim == 1


def _states_and_values(weights: Any) -> tuple[States, np.ndarray]:
    keys = None
    if is_series(weights):
        if not weights.index.is_unique:
            twice = weights.index[weights.index.duplicated()].tolist()[0]
            raise ValueError(f"weights lists state {twice!r} more than once. Give each state one weight.")
        keys, weights = tuple(weights.index.tolist()), weights.to_numpy()
    elif isinstance(weights, Mapping):
        keys, weights = tuple(weights), list(weights.values())
    elif hasattr(weights, "columns"):
        raise TypeError("weights is a DataFrame. Pass one column of it, or its .to_numpy() for a grid.")
    elif isinstance(weights, str | bytes) or not (isinstance(weights, Sequence) or np.ndim(weights)):
        raise TypeError(
            f"weights must be a sequence, a mapping, a Series or an array, not {type(weights).__name__}."
        )
    size = weights.size if isinstance(weights, np.ndarray) else len(weights)
    if size > MOST_STATES:
        raise ValueError(f"weights has {size:,} states, and the limit is {MOST_STATES:,}.")
    values = as_array(weights, "weights")
    if values.size == 0:
        raise ValueError("weights is empty. Give at least one state.")
    if keys is not None and values.ndim != 1:
        raise ValueError(f"weights must give each state one number, but {keys[0]!r} has several.")
    return States(values.shape, keys), values.ravel()


def as_array(values: Any, argument: str) -> np.ndarray:
    """A copy in which a masked entry is NaN, and no entry is changed to match its neighbours' type."""
    size = values.size if isinstance(values, np.ndarray) else length_hint(values)
    require_memory(BYTES_PER_ENTRY * size, f"The {size:,} entries of {argument}", "Use fewer states.")
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.array(values)
    except ValueError:
        raise ValueError(f"{argument} has rows of different lengths.") from None
    rounded = array.dtype.kind == "f" and isinstance(values, Sequence) and bool((abs(array) > 2**53).any())
    return np.array(values, dtype=object) if rounded or array.dtype.kind in "SU" else array
