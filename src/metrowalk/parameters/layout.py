"""Where each named parameter sits in one flat vector, and what kind each entry is."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from metrowalk.parameters import transform as t
from metrowalk.parameters.kinds import (
    LARGEST_INTEGER,
    Circular,
    Integer,
    Ordered,
    Parameter,
    Real,
    Simplex,
    numbers,
)
from metrowalk.parameters.slot import Slot

# A bound this far out stands for none. It is still checked, but a map through it would lose all precision.
NO_BOUND = 1e15


@dataclass(frozen=True)
class Layout:
    slots: tuple[Slot, ...]
    entries: np.ndarray  # One `transform.ENTRY` for each entry of x.
    labels: tuple[str, ...]  # What messages call each entry of x.
    start: np.ndarray  # An x.
    start_is_given: bool  # Otherwise some of it is our default.
    by_keyword: bool  # Otherwise the density takes one array.
    has_names: bool = False  # Whether the user named that array's entries.

    @cached_property
    def free(self) -> np.ndarray:
        """The entries of x that have a coordinate in u."""
        return np.flatnonzero(self.entries["kind"] != t.REST)

    @cached_property
    def coordinates(self) -> np.ndarray:
        return self.entries[self.free]

    @property
    def dimension(self) -> int:
        return len(self.free)

    @cached_property
    def integer(self) -> np.ndarray:
        return self.coordinates["kind"] == t.INTEGER

    @cached_property
    def circular(self) -> np.ndarray:
        return self.coordinates["kind"] == t.CIRCLE

    @cached_property
    def logarithmic(self) -> np.ndarray:
        """The coordinates of u that are logs or log odds."""
        return np.isin(self.coordinates["kind"], [t.ABOVE, t.BELOW, t.BETWEEN, t.INCREMENT, t.STICK])

    @cached_property
    def period(self) -> np.ndarray:
        """The length of a turn for each circular coordinate of u, and inf for the others."""
        return np.where(self.circular, self.coordinates["upper"] - self.coordinates["lower"], np.inf)

    def constrain(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The x and the log Jacobian of each row; -inf marks a row outside the bounds."""
        x, log_jacobian = np.zeros((len(u), len(self.entries))), np.empty(len(u))
        t.constrain_rows(self.entries, np.ascontiguousarray(u), x, log_jacobian)
        return x, log_jacobian

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        return t.unconstrain(self.entries, x)

    def cut_at(self, cut: np.ndarray) -> "Layout":
        """The layout whose circles are opened at `cut` (a u), so that u covers each exactly once."""
        entries = self.entries.copy()
        entries["cut"][self.free] = np.where(self.circular, cut, np.nan)
        return replace(self, entries=entries)

    def flatten(self, point: Any, what: str) -> np.ndarray:
        """The x of a point that the user wrote: one array, or a mapping from names to values."""
        if isinstance(point, Mapping):
            if set(point) != {slot.name for slot in self.slots}:
                wanted = [slot.name for slot in self.slots]
                raise ValueError(f"{what} must have the names {wanted}, not {list(point)}.")
            parts = [numbers(point[slot.name], what).ravel() for slot in self.slots]
            for slot, part in zip(self.slots, parts, strict=True):
                if len(part) != slot.end - slot.begin:
                    raise ValueError(f"{slot.name} in {what} must have shape {slot.shape}.")
            return np.concatenate(parts)
        x = numbers(point, what).ravel()
        if len(x) != len(self.entries):
            raise ValueError(f"{what} must hold {len(self.entries)} numbers, not {len(x)}.")
        return x

    def require_inside(self, x: np.ndarray, what: str) -> None:
        """Raise an error that names the first parameter of `x` that breaks its bounds."""
        for slot in self.slots:
            entries, values = self.entries[slot.begin : slot.end], x[slot.begin : slot.end]
            kinds, lower, upper = entries["kind"], entries["lower"], entries["upper"]
            closed = (kinds == t.INTEGER) | (kinds == t.CIRCLE)
            inside = np.where(
                closed, (lower <= values) & (values <= upper), (lower < values) & (values < upper)
            )
            if not inside.all():
                j = int(np.argmin(inside))
                raise ValueError(
                    f"{what} has {self.labels[slot.begin + j]} = {values[j]:.16g}, which is not inside its "
                    f"bounds, {lower[j]:.16g} and {upper[j]:.16g}. Start inside them."
                )
            if kinds[0] == t.INTEGER and (values != np.round(values)).any():
                raise ValueError(f"{what} has {slot.name} = {values}, which must be whole.")
            if kinds[-1] == t.REST and abs(values.sum() - 1) > 1e-6:
                raise ValueError(f"{what} has {slot.name} = {values}, which must sum to 1.")
            if kinds[-1] in (t.INCREMENT, t.PLAIN_INCREMENT) and (np.diff(values) <= 0).any():
                raise ValueError(f"{what} has {slot.name} = {values}, which must increase.")


def _bounded(parameter: Parameter) -> tuple[np.ndarray, np.ndarray]:
    """Which entries have a lower bound that shapes the map, and which an upper one."""
    lower, upper = parameter.lower.ravel(), parameter.upper.ravel()
    with np.errstate(over="ignore"):
        far_apart = upper - lower > NO_BOUND * np.maximum(1, np.minimum(abs(lower), abs(upper)))
    around_zero = (lower < -NO_BOUND) & (upper > NO_BOUND)
    above = np.isfinite(lower) & ~around_zero & ~(far_apart & (lower < -NO_BOUND))
    return above, np.isfinite(upper) & ~around_zero & ~(far_apart & (upper > NO_BOUND))


def _entries(parameter: Parameter, plain: bool) -> np.ndarray:
    entries = np.zeros(parameter.lower.size, t.ENTRY)
    entries["lower"], entries["upper"], entries["cut"] = (
        parameter.lower.ravel(),
        parameter.upper.ravel(),
        np.nan,
    )
    above, below = _bounded(parameter)
    if not plain:
        entries["kind"] = np.select([above & below, above, below], [t.BETWEEN, t.ABOVE, t.BELOW], t.PLAIN)
    if isinstance(parameter, Integer):
        entries["kind"] = t.INTEGER
        for side in ("lower", "upper"):
            entries[side] = np.clip(entries[side], -LARGEST_INTEGER, LARGEST_INTEGER)
    elif isinstance(parameter, Circular):
        entries["kind"] = t.CIRCLE
    elif isinstance(parameter, Simplex):
        entries["kind"] = t.PLAIN_STICK if plain else t.STICK
        entries["kind"][-1] = t.REST
    elif isinstance(parameter, Ordered):
        entries["kind"][1:] = t.PLAIN_INCREMENT if plain else t.INCREMENT
    return entries


def _default_start(parameter: Parameter) -> np.ndarray:
    lower, upper = parameter.lower.ravel(), parameter.upper.ravel()
    if isinstance(parameter, Simplex):
        return np.full(len(lower), 1 / len(lower))
    above, below = _bounded(parameter)
    lower, upper = np.where(above, lower, 0.0), np.where(below, upper, 0.0)
    step = np.maximum(1, 1e-6 * (abs(lower) + abs(upper)))  # A step of 1 is lost beside a bound of 1e20.
    start = np.select([above & below, above, below], [lower / 2 + upper / 2, lower + step, upper - step], 0.0)
    if isinstance(parameter, Ordered):
        return start + step * np.arange(len(start))
    return np.floor(start) if isinstance(parameter, Integer) else start


def named_layout(parameters: Mapping[str, Parameter], plain: bool) -> Layout:
    """The layout of declared parameters. With `plain`, u is on the user's own scale."""
    if not parameters:
        raise ValueError("params is empty. Name at least one parameter, as in {'theta': mw.Real(0, 1)}.")
    slots: list[Slot] = []
    labels: list[str] = []
    for name, parameter in parameters.items():
        if not isinstance(name, str) or not isinstance(parameter, Parameter):
            raise TypeError(
                f"params must map names to Real, Integer, Circular, Simplex or Ordered, but maps {name!r} to "
                f"{parameter!r}. For a start value, write mw.Real(start=...)."
            )
        slots.append(
            Slot(name, parameter.shape, len(labels), "int64" if isinstance(parameter, Integer) else "float64")
        )
        labels += [name + (str(list(index)) if index else "") for index in np.ndindex(parameter.shape)]
    declared = parameters.values()
    return Layout(
        tuple(slots),
        np.concatenate([_entries(p, plain) for p in declared]),
        tuple(labels),
        np.concatenate([_default_start(p) if p.start is None else p.start.ravel() for p in declared]),
        start_is_given=all(p.start is not None for p in declared),
        by_keyword=True,
    )


def vector_layout(
    start: Any, bounds: Any, names: Sequence[str] | None, plain: bool, keep_dtype: bool
) -> Layout:
    """The layout of one array called x. With `keep_dtype` it may have any shape and numeric dtype."""
    values = np.atleast_1d(numbers(start, "params (a start vector, or a mapping of named parameters)"))
    if values.size == 0 or (values.ndim > 1 and not keep_dtype):
        raise ValueError(
            f"The start must be one vector of numbers, not an array of shape {values.shape}. "
            "For several starts, such as emcee's walkers, give one row here and all of them as starts=."
        )
    dtype = np.asarray(start).dtype if keep_dtype and np.asarray(start).dtype.kind in "biuf" else values.dtype
    if names is not None and not isinstance(names, str | Set) and np.iterable(names):
        names = list(names)
    lower = upper = None
    if bounds is not None:
        bounds = list(bounds) if np.iterable(bounds) else []
        if len(bounds) != values.size or any(np.shape(pair) != (2,) for pair in bounds):
            raise ValueError(
                f"bounds must be {values.size} (lower, upper) pairs, one for each entry of the start."
            )
        lower = np.reshape([-np.inf if pair[0] is None else pair[0] for pair in bounds], values.shape)
        upper = np.reshape([np.inf if pair[1] is None else pair[1] for pair in bounds], values.shape)
        for j in np.flatnonzero(numbers(lower, "bounds") > numbers(upper, "bounds")):
            name = names[j] if isinstance(names, list) and len(names) == values.size else f"x[{j}]"
            raise ValueError(f"lower must be below upper, but the bounds of {name} are {bounds[j]}.")
    kind = Real if dtype.kind == "f" else Integer
    layout = named_layout({"x": kind(lower, upper, shape=values.shape, start=values)}, plain)
    if names is not None and (
        not isinstance(names, list)
        or values.ndim > 1
        or not all(isinstance(name, str) for name in names)
        or not len(names) == len(set(names)) == values.size
    ):
        raise ValueError(f"names must be a list of {values.size} different strings, not {names!r}.")
    return replace(
        layout,
        slots=(Slot("x", values.shape, 0, dtype.name),),
        labels=layout.labels if names is None else tuple(names),
        by_keyword=False,
        has_names=names is not None,
    )
