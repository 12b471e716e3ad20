"""The layout of a density that takes one array: from a start, a list of priors, or a prior transform."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

from metrowalk.parameters.kinds import (
    Circular,
    Fixed,
    Integer,
    Parameter,
    Real,
    as_kind,
    numbers,
    whole_number,
)
from metrowalk.parameters.layout import Layout, named_layout
from metrowalk.parameters.priors.distribution import is_distribution
from metrowalk.parameters.slot import Slot, transformed
from metrowalk.parameters.view import View, filling


class _UnitInterval:
    """The uniform distribution, without the second that importing scipy.stats takes."""

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return np.zeros_like(x)

    def ppf(self, share: np.ndarray) -> np.ndarray:
        return share


def vector_layout(
    params: Any, bounds: Any, names: Any, periodic: Any, plain: bool, keep_dtype: bool, vectorized: bool
) -> Layout:
    """The layout of one array called x. With `keep_dtype` a start may have any shape and numeric dtype."""
    if _is_declaration(params):
        raise TypeError("params must be a mapping or a list, as in {'mu': stats.norm(0, 1)}, not one prior.")
    declared = isinstance(params, Sequence) and any(map(_is_declaration, params))
    values = np.zeros(len(params)) if declared else _start(params, keep_dtype)
    labels = _labels(names, values.shape)
    lower, upper = _bounds(bounds, labels)
    circular = _circular(periodic, values.size)
    dtype = np.asarray(params).dtype if keep_dtype and not declared else values.dtype
    dtype = dtype if dtype.kind in "biuf" else values.dtype
    if declared or circular.any() or (values.ndim == 1 and dtype.kind == "f" and (lower == upper).any()):
        items = params if declared else values.ravel()
        kinds = dict(zip(labels, map(_entry, labels, items, lower, upper, circular), strict=True))
        layout = _entry_by_entry(kinds, plain, vectorized)
    else:
        kind = Real if dtype.kind == "f" else Integer
        whole = kind(
            lower.reshape(values.shape), upper.reshape(values.shape), shape=values.shape, start=values
        )
        layout = named_layout({"x": whole}, plain)
        layout = replace(layout, slots=(Slot("x", values.shape, 0, dtype.name),), labels=labels)
    return replace(layout, by_keyword=False, has_names=names is not None)


def cube_layout(
    size: Any,
    transform: Callable[[np.ndarray], Any],
    names: Any,
    periodic: Any,
    plain: bool,
    vectorized: bool,
) -> Layout:
    """The unit cube, which `transform` maps to the user's parameters."""
    if not callable(transform):
        raise TypeError(f"prior_transform must be a function of the unit cube, not {transform!r}.")
    size = whole_number(size, "With prior_transform, params is the number of parameters, and", 1)
    labels, circular, uniform = _labels(names, (size,)), _circular(periodic, size), _UnitInterval()
    kinds = {
        f"cube[{j if names is None else label}]": (Circular if circular[j] else Real)(0, 1, prior=uniform)
        for j, label in enumerate(labels)
    }
    layout = _entry_by_entry(kinds, plain, vectorized)

    def apply(cube: np.ndarray) -> np.ndarray:
        if vectorized:
            return transformed(transform, cube.copy(), cube.shape)
        return np.array([transformed(transform, row, (size,)) for row in cube.copy()])

    draws, periods = apply(layout.even_prior_draws()), {}
    if np.isnan(draws).any():
        raise ValueError(f"prior_transform gave NaN for {labels[np.isnan(draws).any(axis=0).argmax()]}.")
    for j in np.flatnonzero(circular):
        ends = np.full((2, size), 0.5)
        ends[:, j] = 0, 1
        low, high = np.sort(apply(ends)[:, j]).tolist()
        if 0 < high - low < np.inf and ((low <= draws[:, j]) & (draws[:, j] <= high)).all():
            periods[labels[j]] = low, high
    view = View(transform, labels, periods, draws)
    return replace(layout, by_keyword=False, has_names=names is not None, view=view)


def _is_declaration(item: Any) -> bool:
    return isinstance(item, Parameter | Fixed) or is_distribution(item)


def _start(start: Any, keep_dtype: bool) -> np.ndarray:
    values = np.atleast_1d(numbers(start, "params (a start vector, or a mapping of named parameters)"))
    if values.size == 0 or (values.ndim > 1 and not keep_dtype):
        raise ValueError(
            f"The start must be one vector of numbers, not an array of shape {values.shape}. "
            "For several starts, such as emcee's walkers, give one row here and all of them as starts=."
        )
    return values


def _labels(names: Any, shape: tuple[int, ...]) -> tuple[str, ...]:
    if names is None:
        return tuple(f"x{list(index)}" for index in np.ndindex(shape))
    if not isinstance(names, str | Set) and np.iterable(names):
        names = list(names)
    if (
        not isinstance(names, list)
        or len(shape) > 1
        or not all(isinstance(name, str) for name in names)
        or not len(names) == len(set(names)) == shape[0]
    ):
        raise ValueError(f"names must be a list of {np.prod(shape)} different strings, not {names!r}.")
    return tuple(names)


def _bounds(bounds: Any, labels: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    if bounds is None:
        bounds = [(None, None)] * len(labels)
    bounds = list(bounds) if np.iterable(bounds) else []
    if len(bounds) != len(labels) or any(np.shape(pair) != (2,) for pair in bounds):
        raise ValueError(
            f"bounds must be {len(labels)} (lower, upper) pairs, one for each entry of the start."
        )
    lower = numbers([-np.inf if pair[0] is None else pair[0] for pair in bounds], "bounds")
    upper = numbers([np.inf if pair[1] is None else pair[1] for pair in bounds], "bounds")
    for j in np.flatnonzero(lower > upper):
        raise ValueError(f"lower must be below upper, but the bounds of {labels[j]} are {bounds[j]}.")
    return lower, upper


def _circular(periodic: Any, size: int) -> np.ndarray:
    indices = np.asarray([] if periodic is None else periodic)
    if indices.size and (indices.dtype.kind not in "iu" or not ((-size <= indices) & (indices < size)).all()):
        raise ValueError(f"periodic must list positions from 0 to {size - 1}, not {periodic!r}.")
    return np.isin(np.arange(size), indices % size)


def _entry(label: str, item: Any, lower: float, upper: float, circular: bool) -> Parameter | Fixed:
    """The kind of one entry, from its start, prior or kind, and from `bounds` and `periodic`."""
    if isinstance(item, Parameter | Fixed):
        if circular or lower > -np.inf or upper < np.inf:
            raise TypeError(f"{label} is given as a kind, so bounds and periodic must leave it out.")
        kind = item
    elif lower == upper:
        if not is_distribution(item) and item != lower:
            raise ValueError(f"The start has {label} = {item}, but its bounds fix it at {lower}.")
        return Fixed(lower)
    elif not is_distribution(item):
        return (Circular if circular else Real)(lower, upper, start=item)
    else:
        kind = as_kind(item, lower, upper)
        if circular:
            kind = Circular(kind.lower, kind.upper, prior=item)
    if kind.shape:
        raise ValueError(
            f"Each item of a list of priors is for one number, but that of {label} has shape {kind.shape}. "
            "For arrays, name the parameters: {'name': prior}."
        )
    return kind


def _entry_by_entry(kinds: dict[str, Any], plain: bool, vectorized: bool) -> Layout:
    named = named_layout(kinds, plain)
    layout = replace(named, slots=(Slot("x", (len(named.entries),), 0),), fixed={})
    if not named.fixed:
        return layout
    fixed = np.array([named.fixed.get(label, np.nan) for label in kinds], float)
    draws = filling(fixed, rows=True)(layout.even_prior_draws())
    draws[:, ~np.isnan(fixed)] = np.nan
    return replace(layout, view=View(filling(fixed, vectorized), tuple(kinds), named.periods, draws, fixed))
