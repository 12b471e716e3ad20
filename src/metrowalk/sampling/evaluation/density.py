"""Call the user's density on rows of x, and check what it returns. Worker processes need only this file."""

import math
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from metrowalk.parameters.slot import TRANSFORMED, Slot, transformed
from metrowalk.parameters.units import without_unit
from metrowalk.sampling.evaluation.running import Running

VECTORIZED_ROWS = 4096  # The most in one call: a density may hold a (rows, data) array for each.
PART_SECONDS = 0.25  # After this long, calls are handed back, so that they can be shown and saved.

# What `math`, and what NumPy and SciPy, say in a ValueError of a number that has overflowed or underflowed.
_MATH_WORDS = re.compile(
    r"math domain error" if sys.version_info < (3, 14) else r"expected (a|argument) .*, got \S+"
)
_LIBRARY_WORDS = re.compile(r"infs or NaNs|must be finite|positive definite")
_BLOBS = "The density returned a tuple. To keep by-products, return (log density, {'name': value})."
_workqueue = threading.RLock()


@dataclass(frozen=True)
class Values:
    """The log density of some rows, and their by-products. NaN marks a row whose arithmetic failed."""

    log_density: np.ndarray
    by_products: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.log_density)

    def __getitem__(self, rows: np.ndarray | slice) -> "Values":
        return Values(self.log_density[rows], {name: array[rows] for name, array in self.by_products.items()})

    @staticmethod
    def join(parts: Sequence["Values"]) -> "Values":
        """Rows that came without a by-product, as those at -inf may, get NaN for it."""
        if len(parts) == 1:
            return parts[0]
        shapes = {name: array.shape[1:] for part in parts for name, array in part.by_products.items()}
        by_products = {}
        for name, shape in shapes.items():
            arrays = [p.by_products.get(name, np.full((len(p.log_density), *shape), np.nan)) for p in parts]
            lacking = any(name not in p.by_products and np.isfinite(p.log_density).any() for p in parts)
            if lacking or any(array.shape[1:] != shape for array in arrays):
                raise ValueError(
                    f"The by-product {name!r} must be returned in one shape wherever the density is finite."
                )
            by_products[name] = np.concatenate(arrays)
        return Values(np.concatenate([part.log_density for part in parts]), by_products)


class Part(NamedTuple):
    """The values of the first rows of a batch, and what they cost."""

    values: Values
    calls: int  # Repeats, and the one that raised, included.
    seconds: float
    error: BaseException | None = None  # What the next row raised.


def is_arithmetic(error: BaseException) -> bool:
    """Whether sound code may raise this when we probe it far from the posterior."""
    if type(error) is not ValueError:
        return isinstance(error, ArithmeticError | np.linalg.LinAlgError)
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if frame.f_globals.get("__name__", "").partition(".")[0] in ("numpy", "scipy"):
        return bool(_LIBRARY_WORDS.search(str(error)))
    return bool(_MATH_WORDS.fullmatch(str(error)))


def numba_turn() -> AbstractContextManager[Any]:
    """A lock, once Numba's `workqueue` layer is in use: it aborts the process if two threads enter it."""
    with suppress(
        KeyError, ValueError, AttributeError
    ):  # Numba is not loaded, or has run nothing in parallel.
        if sys.modules["numba"].threading_layer() == "workqueue":
            return _workqueue
    return nullcontext()


@dataclass
class Density:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    slots: tuple[Slot, ...]
    by_keyword: bool
    vectorized: bool
    fixed: dict[str, Any] = field(default_factory=dict)  # Further keyword arguments.
    transform: Callable[[np.ndarray], Any] | None = None  # From a row to the vector that the function gets,
    transformed_size: int = 0  # which has this length.
    few_shapes: bool = False  # JAX compiles anew for each size of batch, so it gets powers of 2 alone.
    running: Running = field(default_factory=Running)

    def attempt(self, x: np.ndarray, strict: bool = False, seconds: float = PART_SECONDS) -> Part:
        """Evaluate rows for about `seconds`. An arithmetic exception gives NaN, unless `strict`."""
        with np.errstate(all="ignore"), numba_turn():
            if self.vectorized:
                rows = 2 ** (len(x).bit_length() - 1) if self.few_shapes else len(x)
                x = x[: min(rows, VECTORIZED_ROWS)]
                self.running.begin(lambda: x)
                part = self._all_rows(x, strict)
            else:
                numbers: list[float] = []
                self.running.begin(lambda: x[len(numbers) :][:1])
                part = self._each_row(x, strict, seconds, numbers)
        if not isinstance(part.error, KeyboardInterrupt):  # That call is yet to be named.
            self.running.end()
        return part

    def describe(self, x: np.ndarray) -> str:
        if self.transform is not None:
            with suppress(Exception):  # The transform may be what failed.
                row = x[None] if self.vectorized else x
                return f"x={np.ravel(self.transform(row.copy())).tolist()}"
            return f"the point {x.tolist()} of the unit cube"
        return ", ".join(f"{slot.name}={slot.take(x).tolist()}" for slot in self.slots)

    def _columns(self, x: np.ndarray) -> list[np.ndarray]:
        return [slot.take(x).copy() for slot in self.slots]  # The density may change or keep what it gets.

    def _transformed(self, x: np.ndarray, kept: np.ndarray) -> np.ndarray:
        assert self.transform is not None
        kept[...] = vector = transformed(self.transform, x, kept.shape)
        return vector

    def _with_vectors(self, values: Values, vectors: np.ndarray) -> Values:
        if self.transform is None:
            return values
        return Values(values.log_density, {TRANSFORMED: vectors[: len(values)], **values.by_products})

    def _calls(self, columns: Sequence[Any], vectors: Any) -> Iterator[Any]:
        """What the function returns for each row. It is lazy, and goes on after an exception.

        `vectors` is filled with what the transform makes of each row.
        """
        if self.transform is not None:
            columns = [map(self._transformed, columns[0], vectors)]
        if not self.by_keyword:
            return map(self.function, columns[0], *map(repeat, self.args))
        function, args, names = self.function, self.args, [slot.name for slot in self.slots]
        if self.fixed:
            function = partial(function, **self.fixed)
        return map(lambda *row: function(*args, **dict(zip(names, row, strict=True))), *columns)

    def _each_row(self, x: np.ndarray, strict: bool, seconds: float, numbers: list[float]) -> Part:
        """`numbers` gains each row's value as it comes."""
        columns = [c.tolist() if c.ndim == 1 and c.dtype.kind == "i" else c for c in self._columns(x)]
        vectors = np.full((len(x), self.transformed_size), np.nan)
        call = self._calls(columns, vectors).__next__
        others, raised = {}, None
        began = perf_counter()
        deadline = began + seconds
        for row in range(len(x)):
            try:
                returned = call()
                if not isinstance(returned, float):
                    others[row] = _read(returned, None)
                    returned = others[row].log_density[0]
            except BaseException as error:
                if strict or not is_arithmetic(error):
                    raised = _noted(error, f"at {self.describe(x[row])}")
                    break
                returned = math.nan
            numbers.append(returned)
            if perf_counter() > deadline:
                break
        values = Values(np.array(numbers))
        if numbers and any(other.by_products for other in others.values()):
            values = Values.join([others.get(row) or values[row : row + 1] for row in range(len(values))])
        values = self._with_vectors(values, vectors)
        return Part(values, len(numbers) + (raised is not None), perf_counter() - began, raised)

    def _all_rows(self, x: np.ndarray, strict: bool) -> Part:
        """One call. If its arithmetic raises, the halves are tried, down to the rows at fault."""
        began = perf_counter()
        try:
            vectors = np.empty((len(x), self.transformed_size))
            returned = next(self._calls([[column] for column in self._columns(x)], [vectors]))
            values = self._with_vectors(_read(returned, len(x)), vectors)
            first = returned[0] if isinstance(returned, tuple) else returned
            self.few_shapes |= hasattr(first, "block_until_ready")
            return Part(values, len(x), perf_counter() - began)
        except BaseException as error:
            if strict or not is_arithmetic(error):
                where = "at" if len(x) == 1 else f"on {len(x)} rows, the first of them"
                return Part(Values(np.empty(0)), len(x), 0.0, _noted(error, f"{where} {self.describe(x[0])}"))
        if len(x) == 1:
            return Part(Values(np.full(1, np.nan)), 1, perf_counter() - began)
        parts = [self._all_rows(x[: len(x) // 2], strict)]
        if parts[0].error is None:
            parts.append(self._all_rows(x[len(x) // 2 :], strict))
        values, calls = Values.join([part.values for part in parts]), sum(part.calls for part in parts)
        return Part(values, len(x) + calls, perf_counter() - began, parts[-1].error)


def _noted(error: BaseException, where: str) -> BaseException:
    if isinstance(error, SystemExit):  # It would end the user's script in silence, as if all were well.
        cause, error = error, RuntimeError(f"The density called exit({error.code!r}).")
        error.__cause__ = cause
    if isinstance(error, Exception):
        error.add_note(f"The density was called {where}.")
    return error


def _array(value: Any, what: str) -> np.ndarray:
    value = without_unit(value, what)
    if hasattr(value, "detach"):  # A PyTorch tensor, perhaps on a GPU or in a graph.
        value = value.detach().cpu().double()
    elif hasattr(value, "filled"):  # A masked array: what lies under its mask is no value.
        value = value.astype(float).filled(np.nan)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} must be a real number, but the density returned {value!r}.")
    return array.astype(float)


def _holds_blobs(returned: Sequence[Any], rows: int) -> bool:
    """emcee takes a (value, blob) for each row. An array of values and one of blobs is as natural."""
    return any(isinstance(item, tuple) for item in returned) or (
        isinstance(returned, tuple) and len(returned) > 1 and np.shape(returned[0]) == (rows,)
    )


def _read(returned: Any, rows: int | None) -> Values:
    """What one call returned, for one point or for a batch of `rows`."""
    by_products: Mapping[str, Any] = {}
    if isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], Mapping):
        returned, by_products = returned
    elif isinstance(returned, tuple) and rows is None and len(returned) > 1:
        if isinstance(returned[0], float) and returned[0] == -math.inf:
            return Values(np.full(1, -np.inf))
        raise TypeError(_BLOBS)
    elif isinstance(returned, tuple | list) and rows is not None and _holds_blobs(returned, rows):
        raise TypeError(_BLOBS)
    log_density = _array(returned, "The log density")
    if log_density.size != (rows or 1):
        cure = "one number: sum the terms" if rows is None else f"one number for each of its {rows} rows"
        raise ValueError(
            f"The density returned an array of shape {log_density.shape}. It must return {cure}."
        )
    if by_products and not np.isfinite(log_density).any():  # They are never kept, so any placeholder will do.
        by_products = {}
    arrays = {str(name): _array(value, f"The by-product {name!r}") for name, value in by_products.items()}
    for name, array in arrays.items():
        if rows is None:
            arrays[name] = array[None]
        elif array.shape[:1] != (rows,):
            raise ValueError(
                f"The by-product {name!r} has shape {array.shape}, but the batch has {rows} rows."
            )
    return Values(log_density.reshape(-1), arrays)
