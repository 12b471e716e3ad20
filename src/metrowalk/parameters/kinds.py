"""The kinds of parameter that a user can declare. Each checks its own arguments."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from metrowalk.parameters.units import without_unit

LARGEST_INTEGER = 2.0**51  # Up to here a float64 holds k and k ± 1/2 exactly.


def numbers(value: Any, what: str) -> np.ndarray:
    """A float64 copy of `value`, or an error that names `what`."""
    value = without_unit(value, what)
    try:
        if np.asarray(value).dtype.kind not in "biufO":
            raise TypeError
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise TypeError(f"{what} must be a real number or an array of them, not {value!r}.") from None
    if np.isnan(array).any():
        raise ValueError(f"{what} must hold no NaN or None, but is {value!r}.")
    return array


def whole_number(value: Any, what: str, least: int) -> int:
    """`value` as an int; 1e6 counts as one."""
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be a whole number, not {value!r}.") from None
    if number < least:
        raise ValueError(f"{what} must be at least {least}, not {number}.")
    return number


class Parameter:
    """What all kinds have: a shape, and bounds and an optional start of that shape."""

    def __init__(self, lower: Any, upper: Any, shape: int | tuple[int, ...], start: Any) -> None:
        self.shape = tuple(whole_number(n, "shape", 1) for n in (shape if np.iterable(shape) else [shape]))  # type: ignore[union-attr]
        self.lower = self._shaped(-np.inf if lower is None else lower, "lower")
        self.upper = self._shaped(np.inf if upper is None else upper, "upper")
        self.start = None if start is None else self._shaped(start, "start")
        if (self.lower > self.upper).any() or (
            (self.lower == self.upper).any() and not isinstance(self, Integer)
        ):
            raise ValueError(f"lower must be below upper, but they are {lower!r} and {upper!r}.")

    def _shaped(self, value: Any, what: str) -> np.ndarray:
        array = numbers(value, what)
        try:
            return np.broadcast_to(array, self.shape)
        except ValueError:
            raise ValueError(
                f"{what} has shape {array.shape}, but the parameter has shape {self.shape}. "
                "Make them agree, with shape= or the size."
            ) from None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.lower.tolist()}, {self.upper.tolist()}, shape={self.shape})"


class Real(Parameter):
    """A real number, or an array of them, strictly between `lower` and `upper`."""

    def __init__(
        self,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        *,
        shape: int | tuple[int, ...] = (),
        start: ArrayLike | None = None,
    ) -> None:
        super().__init__(lower, upper, shape, start)


class Integer(Parameter):
    """An integer, or an array of them, from `lower` to `upper`, both included."""

    def __init__(
        self,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        *,
        shape: int | tuple[int, ...] = (),
        start: ArrayLike | None = None,
    ) -> None:
        super().__init__(lower, upper, shape, start)
        for what, value in (("lower", self.lower), ("upper", self.upper), ("start", self.start)):
            if value is None:
                continue
            if (value != np.round(value)).any() or (abs(value[np.isfinite(value)]) > LARGEST_INTEGER).any():
                raise ValueError(f"An Integer's {what} must be whole and within ±2**51, not {value}.")


class Circular(Parameter):
    """An angle, or any quantity whose `upper` is the same place as its `lower`."""

    def __init__(
        self,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        shape: int | tuple[int, ...] = (),
        start: ArrayLike | None = None,
    ) -> None:
        super().__init__(lower, upper, shape, start)
        period = self.upper - self.lower
        if not np.isfinite(period).all() or np.ptp(self.lower) or np.ptp(self.upper):
            raise ValueError("Circular needs one finite lower and one finite upper, such as 0 and 2 * np.pi.")


class Simplex(Parameter):
    """`size` positive numbers that sum to 1."""

    def __init__(self, size: int, *, start: ArrayLike | None = None) -> None:
        super().__init__(0, 1, whole_number(size, "A Simplex's size", 2), start)


class Ordered(Parameter):
    """`size` increasing numbers, all above `lower`."""

    def __init__(self, size: int, lower: float | None = None, *, start: ArrayLike | None = None) -> None:
        if lower is not None and np.ndim(lower):
            raise TypeError(f"Ordered takes one number as lower, not {lower!r}.")
        super().__init__(lower, None, whole_number(size, "An Ordered's size", 1), start)
