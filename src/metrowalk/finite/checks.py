"""Checks on the plain arguments of `FiniteChain`."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from metrowalk.finite.states import States

SMALLEST_TOLERANCE = 1e-12  # A smaller distance is lost in rounding.


def checked_tolerance(value: Any) -> float:
    if not isinstance(value, numbers.Real) or not SMALLEST_TOLERANCE <= float(value) < 1:
        raise ValueError(f"tolerance must be at least {SMALLEST_TOLERANCE:g} and below 1, not {value!r}.")
    return float(value)


def real_numbers(values: np.ndarray, states: States, noun: str) -> np.ndarray:
    """One float for each state. Text is refused, even where it spells a number."""
    if values.dtype.kind not in "biuf":
        for position, value in enumerate(values.tolist()):
            if not isinstance(value, float | int | numbers.Real | Decimal | np.bool_):
                raise TypeError(f"The {noun} of state {states.label(position)!r} is {value!r}, not a number.")
    try:
        return values.astype(np.float64)
    except OverflowError:
        raise ValueError(f"A {noun} is too large for a float (1.8e308). Scale them down.") from None
