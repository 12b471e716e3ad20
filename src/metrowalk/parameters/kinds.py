"""The kinds of parameter that a user can declare. Each checks its own arguments."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from metrowalk.parameters.priors.distribution import family, scalar_distributions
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
    """What all kinds have: a shape, and bounds and an optional start and prior of that shape."""

    takes: tuple[str, ...] = ("continuous",)  # The sorts of prior.

    def __init__(self, lower: Any, upper: Any, shape: int | tuple[int, ...], start: Any, prior: Any) -> None:
        self.prior = prior
        self.distributions: np.ndarray | None = None  # Each entry's, if they are independent.
        self.shape = tuple(whole_number(n, "shape", 1) for n in (shape if np.iterable(shape) else [shape]))  # type: ignore[union-attr]
        if prior is not None:
            self._read_prior()
        self.lower = self._shaped(-np.inf if lower is None else lower, "lower")
        self.upper = self._shaped(np.inf if upper is None else upper, "upper")
        self.start = None if start is None else self._shaped(start, "start")
        if (self.lower > self.upper).any() or (
            (self.lower == self.upper).any() and not isinstance(self, Integer)
        ):
            raise ValueError(f"lower must be below upper, but they are {lower!r} and {upper!r}.")
        if self.distributions is not None and not isinstance(self, Circular):
            self._keep_to_support(self.distributions)
        elif isinstance(self, Real) and prior is not None and np.isfinite([self.lower, self.upper]).any():
            raise ValueError("A multivariate normal prior cannot be cut to bounds. Leave them out.")

    def _read_prior(self) -> None:
        sort, shape = _sort_and_shape(self.prior)
        if sort not in self.takes:
            raise TypeError(
                f"{type(self).__name__}'s prior must be {' or '.join(self.takes)}, but this one is {sort}."
            )
        self.shape = self.shape or shape
        scalar = sort in ("continuous", "discrete")
        tail = self.shape[len(self.shape) - len(shape) :]
        broadcasts = len(tail) == len(shape) and all(n in (1, m) for n, m in zip(shape, tail, strict=True))
        if not (broadcasts if scalar else shape == self.shape):
            raise ValueError(f"The prior has shape {shape}, but the parameter has shape {self.shape}.")
        if scalar:
            self.distributions = np.broadcast_to(scalar_distributions(self.prior), self.shape)

    def _keep_to_support(self, distributions: np.ndarray) -> None:
        low, high = np.reshape(
            np.transpose([(d.lower, d.upper) for d in distributions.flat]), (2, *self.shape)
        )
        lower, upper = np.asarray(np.maximum(self.lower, low)), np.asarray(np.minimum(self.upper, high))
        if (lower > upper if isinstance(self, Integer) else lower >= upper).any():
            raise ValueError(
                f"The prior is from {low} to {high}, and has no mass between the bounds, {self.lower} and "
                f"{self.upper}."
            )
        if family(self.prior) == "vonmises" and not np.isfinite(upper - lower).all():
            raise ValueError("A von Mises prior repeats. Write mw.Circular(-np.pi, np.pi, prior=...).")
        self.lower, self.upper = lower, upper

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

    takes = ("continuous", "multivariate normal")

    def __init__(
        self,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        *,
        shape: int | tuple[int, ...] = (),
        start: ArrayLike | None = None,
        prior: Any = None,
    ) -> None:
        super().__init__(lower, upper, shape, start, prior)


class Integer(Parameter):
    """An integer, or an array of them, from `lower` to `upper`, both included."""

    takes = ("discrete",)

    def __init__(
        self,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        *,
        shape: int | tuple[int, ...] = (),
        start: ArrayLike | None = None,
        prior: Any = None,
    ) -> None:
        super().__init__(lower, upper, shape, start, prior)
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
        prior: Any = None,
    ) -> None:
        super().__init__(lower, upper, shape, start, prior)
        period = self.upper - self.lower
        if not np.isfinite(period).all() or np.ptp(self.lower) or np.ptp(self.upper):
            raise ValueError("Circular needs one finite lower and one finite upper, such as 0 and 2 * np.pi.")


class Simplex(Parameter):
    """`size` positive numbers that sum to 1."""

    takes = ("Dirichlet",)

    def __init__(self, size: int, *, start: ArrayLike | None = None, prior: Any = None) -> None:
        super().__init__(0, 1, whole_number(size, "A Simplex's size", 2), start, prior)


class Ordered(Parameter):
    """`size` increasing numbers, all above `lower`."""

    def __init__(
        self, size: int, lower: float | None = None, *, start: ArrayLike | None = None, prior: Any = None
    ) -> None:
        if lower is not None and np.ndim(lower):
            raise TypeError(f"Ordered takes one number as lower, not {lower!r}.")
        super().__init__(lower, None, whole_number(size, "An Ordered's size", 1), start, prior)
        if self.distributions is not None and len(set(self.distributions.flat)) > 1:
            raise ValueError("Ordered takes one prior for all its entries, which are then its sorted draws.")


class Fixed:
    """A number, or an array of them, that the density gets as it is."""

    def __init__(self, value: ArrayLike) -> None:
        numbers(value, "A Fixed value")
        array = np.array(without_unit(value, "A Fixed value"))
        array.flags.writeable = False  # Every call gets this one array.
        self.value, self.shape = array if array.ndim else array.item(), array.shape

    def __repr__(self) -> str:
        return f"Fixed({self.value!r})"


def _sort_and_shape(prior: Any) -> tuple[str, tuple[int, ...]]:
    if family(prior) == "dirichlet":
        return "Dirichlet", np.shape(prior.alpha)
    if family(prior) == "multivariate_normal":
        return "multivariate normal", np.shape(prior.mean)
    distributions = scalar_distributions(prior)
    if distributions.size == 0:
        raise ValueError("A prior's arguments must not be empty.")
    return "discrete" if distributions.flat[0].discrete else "continuous", distributions.shape


def as_kind(prior: Any, lower: float | None = None, upper: float | None = None) -> Parameter:
    """The kind for which a bare prior stands."""
    sort, shape = _sort_and_shape(prior)
    if sort == "Dirichlet":
        return Simplex(shape[0], prior=prior)
    return (Integer if sort == "discrete" else Real)(lower, upper, prior=prior)
