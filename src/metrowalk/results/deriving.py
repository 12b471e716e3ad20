"""Apply a user's function of one draw to every draw, many to a call where that gives the same answer."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from metrowalk.parameters.units import without_unit
from metrowalk.results.digits import printable

PROBES = 32  # Evenly spaced draws at which a whole-array answer is compared with the function of one draw.
BATCH = 2**15  # Draws in one call: few enough for the cache, and for a function with large temporaries.
BATCH_VALUES = 2**18  # The same bound on the values that one call returns.

Arrays = dict[str, np.ndarray]


class Batching(NamedTuple):
    """Where a batch's chain and draw axes go in each argument, and where they come back in the value."""

    given: tuple[int, int]
    returned: tuple[int, int]
    spare: bool = False  # Each argument ends in a further axis of length 1, to broadcast against the data.


BATCHINGS = (
    Batching((0, 1), (0, 1)),  # x[..., 0], x.sum(axis=-1)
    Batching((-2, -1), (-2, -1)),  # x[0], w @ x
    Batching((-2, -1), (0, 1), spare=True),  # logpdf(y, x[0] + x[1] * t)
)


def derive_quantity(name: str, function: Callable[..., Any], quantities: Arrays) -> np.ndarray:
    """The function's value at each draw, as (chain, draw, *shape)."""
    inputs = _inputs(name, function, quantities)
    layout = next(iter(inputs.values())).shape[:2]
    if 0 in layout:
        return np.empty(layout)
    probes = _probes(inputs, layout)
    expected = _one_by_one(name, function, inputs, zip(*probes, strict=True))
    size = min(BATCH, BATCH_VALUES // max(expected[0].size, 1))

    @np.errstate(all="ignore")
    def agrees(values: np.ndarray) -> bool:
        return values.shape == expected.shape and np.allclose(values, expected, 1e-12, 0, equal_nan=True)

    # The probes go first: np.outer(x, x) of a whole batch would fill the memory.
    probed = {key: values[probes][None] for key, values in inputs.items()}
    for batching in BATCHINGS:
        # If it was written for one draw alone, any real fault will show when it is called so.
        with suppress(Exception):
            if agrees(_in_batches(name, function, probed, batching, size)[0]):
                values = _in_batches(name, function, inputs, batching, size)
                if agrees(values[probes]):
                    return values
    return _at_every_draw(name, function, inputs)


def predict_quantity(
    name: str, function: Callable[..., Any], quantities: Arrays, rng: np.random.Generator
) -> np.ndarray:
    """The same for a random function. No two calls agree, so nothing could show that a batch is right."""
    inputs = _inputs(name, function, quantities, supplied=("rng",))
    extras = {"rng": rng} if "rng" in inspect.signature(function).parameters else {}
    return _at_every_draw(name, lambda **draw: function(**draw, **extras), inputs)


def observations(name: str, data: Any) -> np.ndarray:
    """A copy of the user's data as an array, with NaN for what is masked."""
    data = _without_units(data, f"The observed {name!r}")
    try:
        values = np.array(data, subok=np.ma.isMA(data))
    except ValueError as error:
        raise ValueError(f"The observed {name!r} must be an array, with rows of one length.") from error
    if values.dtype.kind not in "biuf":
        raise TypeError(f"The observed {name!r} must be real numbers, not {data!r:.80}.")
    return np.ma.filled(values.astype(np.float64), np.nan) if np.ma.is_masked(values) else np.asarray(values)


def _inputs(
    name: str, function: Callable[..., Any], quantities: Arrays, supplied: tuple[str, ...] = ()
) -> Arrays:
    name, offer = printable(name), f"This result has {', '.join(map(repr, quantities))}."
    if not callable(function):
        raise TypeError(f"{name} must be a function whose arguments are named after quantities. {offer}")
    inputs: Arrays = {}
    for argument in inspect.signature(function).parameters.values():
        if argument.kind is argument.VAR_KEYWORD:
            inputs |= quantities
        elif argument.name in quantities and argument.kind is not argument.POSITIONAL_ONLY:
            inputs[argument.name] = quantities[argument.name]
        elif argument.default is argument.empty and argument.name not in supplied:
            raise ValueError(f"The function for {name} takes {argument.name!r}, not a quantity. {offer}")
    inputs = {key: values for key, values in inputs.items() if key not in supplied}
    if not inputs:
        raise ValueError(f"The function for {name} takes no quantity as an argument. {offer}")
    return inputs


def _at_every_draw(name: str, function: Callable[..., Any], inputs: Arrays) -> np.ndarray:
    layout = next(iter(inputs.values())).shape[:2]
    values = _one_by_one(name, function, inputs, np.ndindex(layout))
    return values.reshape(layout + values.shape[1:])


def _one_by_one(
    name: str, function: Callable[..., Any], inputs: Arrays, places: Iterable[tuple[int, ...]]
) -> np.ndarray:
    returned = []
    for chain, draw in places:
        try:
            value = function(**{key: values[chain, draw].copy() for key, values in inputs.items()})
        except Exception as error:
            error.add_note(
                f"While computing {name!r} at chain {chain}, draw {draw}. The function gets one draw, "
                "without the chain and draw axes: write x[0] or x[..., 0] for the first element of x."
            )
            raise
        # A simulator may fill the same array at every call.
        returned.append(value.copy() if isinstance(value, np.ndarray) else value)
    return _numbers(name, returned)


def _probes(inputs: Arrays, layout: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Draws spread over the run, and inputs' extremes, where a rare branch is likeliest to be taken."""
    head = (layout[0], min(layout[1], max(1, BATCH // layout[0])))
    extremes = [
        np.unravel_index(find(values[:, : head[1]]) // values[0, 0].size, head)
        for values in inputs.values()
        for find in (np.argmin, np.argmax)
    ]
    spread = np.unravel_index(np.linspace(0, layout[0] * layout[1] - 1, PROBES).astype(int), layout)
    return tuple(np.column_stack([spread, *extremes]))


def _in_batches(
    name: str, function: Callable[..., Any], inputs: Arrays, batching: Batching, size: int
) -> np.ndarray:
    """Call the function on copies of about `size` draws at once."""
    layout = next(iter(inputs.values())).shape[:2]
    length, parts = max(1, size // layout[0]), []

    def argument(values: np.ndarray) -> np.ndarray:
        values = np.moveaxis(values, (0, 1), batching.given).copy(order="K")
        return values[..., None] if batching.spare else values

    for first in range(0, layout[1], length):
        returned = function(**{key: argument(v[:, first : first + length]) for key, v in inputs.items()})
        parts.append(np.moveaxis(_numbers(name, returned), batching.returned, (0, 1)))
    values = np.concatenate(parts, axis=1)
    return values.reshape(layout + values.shape[2:])


def _numbers(name: str, returned: Any) -> np.ndarray:
    function = f"The function for {printable(name)}"
    returned = _without_units(returned, f"The value of {printable(name)}")
    try:
        values = np.asarray(returned)
    except ValueError as error:
        raise ValueError(f"{function} must return the same shape at every draw.") from error
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{function} must return real numbers, not {values.flat[0]!r}.")
    return values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values


def _without_units(value: Any, what: str) -> Any:
    if isinstance(value, list | tuple):
        return [item if isinstance(item, float) else _without_units(item, what) for item in value]
    return without_unit(value, what)
