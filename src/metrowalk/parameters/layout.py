"""Where each named parameter sits in one flat vector, and what kind each entry is."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from metrowalk.parameters import transform as t
from metrowalk.parameters.kinds import (
    LARGEST_INTEGER,
    Circular,
    Fixed,
    Integer,
    Ordered,
    Parameter,
    Simplex,
    as_kind,
    numbers,
)
from metrowalk.parameters.priors.blocks import Dirichlet
from metrowalk.parameters.priors.distribution import is_distribution
from metrowalk.parameters.priors.joint import JointPrior
from metrowalk.parameters.priors.storage import as_text
from metrowalk.parameters.slot import Slot
from metrowalk.parameters.view import View

# A bound this far out stands for none. It is still checked, but a map through it would lose all precision.
NO_BOUND = 1e15
BOX_SCORE = 6.0  # A prior has 1e-9 of its mass beyond this normal score.


@dataclass(frozen=True)
class Layout:
    slots: tuple[Slot, ...]
    entries: np.ndarray  # One `transform.ENTRY` for each entry of x.
    labels: tuple[str, ...]  # What messages call each entry of x.
    start: np.ndarray  # An x.
    start_is_given: bool  # Otherwise some of it is our default.
    by_keyword: bool  # Otherwise the density takes one array.
    prior: JointPrior
    has_names: bool = False  # Whether the user named that array's entries.
    fixed: dict[str, Any] = field(default_factory=dict)  # Keyword arguments that are not sampled.
    view: View | None = None

    @property
    def priors(self) -> np.ndarray:
        """The table that `transform.constrain` takes."""
        return self.prior.table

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

    @property
    def periods(self) -> dict[str, tuple[float, float]]:
        """The ends of each circular parameter; in a vector, of each circular entry."""
        firsts = [(slot.name, slot.begin) for slot in self.slots]
        if not self.by_keyword:
            firsts = [(label, j) for j, label in enumerate(self.labels)]
        return {
            name: (float(self.entries["lower"][j]), float(self.entries["upper"][j]))
            for name, j in firsts
            if self.entries["kind"][j] == t.CIRCLE
        }

    def prior_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of u from the priors, with NaN in each coordinate that has none.

        Bounds on both sides, a simplex and a circle count as a uniform prior.
        """
        cube = rng.random((count, len(self.entries)))
        kinds, lower, upper = self.entries["kind"], self.entries["lower"], self.entries["upper"]
        half = (kinds == t.INTEGER) / 2
        closed = np.logical_and(*_bounded(lower, upper)) | (kinds == t.CIRCLE)
        closed &= (half == 0) | (np.maximum(-lower, upper) < LARGEST_INTEGER)
        flat = np.full(cube.shape, np.nan)
        flat[:, closed] = (lower - half)[closed] + (upper - lower + 2 * half)[closed] * cube[:, closed]
        for slot in self.slots:
            if kinds[slot.end - 1] == t.REST:
                flat[:, slot.begin : slot.end] = Dirichlet(np.ones(slot.shape)).from_cube(slot.take(cube))
        declared = self.prior.from_cube(cube)
        return self.unconstrain(np.where(np.isnan(declared), flat, declared))

    @cached_property
    def prior_box(self) -> np.ndarray:
        """The u at which each prior's normal score is ±6, lower first. Infinite for no prior or a circle."""
        sides = [self.unconstrain(self.prior.extremes(s * BOX_SCORE)[self.free]).diagonal() for s in (-1, 1)]
        return np.where(np.isnan(sides) | self.circular, [[-np.inf], [np.inf]], np.sort(sides, axis=0))

    def even_prior_draws(self) -> np.ndarray:
        """Rows of x for figures, with NaN in each entry that has no declared prior."""
        x = self.prior.even_draws()
        return np.where(self.entries["kind"] == t.INTEGER, np.floor(x + 0.5), x)

    @cached_property
    def stored_priors(self) -> dict[str, str]:
        """What a result needs of the priors, as text: the table, and draws on the user's scale."""
        if not self.prior.blocks:
            return {}
        draws = {"draws": as_text(self.view.prior_draws if self.view else self.even_prior_draws())}
        in_cube = self.view is not None and self.view.fixed is None  # The user's prior density is not known.
        return draws if in_cube else draws | {"table": as_text(self.priors)}

    def constrain(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The x of each row, and its log Jacobian plus log prior; -inf marks a row outside the bounds."""
        x, log_jacobian = np.zeros((len(u), len(self.entries))), np.empty(len(u))
        t.constrain_rows(self.entries, self.priors, np.ascontiguousarray(u), x, log_jacobian)
        return x, log_jacobian

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        return t.unconstrain(self.entries, x)

    def cut_at(self, cut: np.ndarray) -> "Layout":
        """The layout whose circles are opened at `cut` (a u), so that u covers each exactly once."""
        entries = self.entries.copy()
        entries["cut"][self.free] = np.where(self.circular, cut, np.nan)
        return replace(self, entries=entries)

    def shortest(self, offset: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Differences in the `chosen` coordinates of u, each by the shorter way round its circle."""
        period = self.period[chosen]
        return np.where(period < np.inf, (offset + period / 2) % period - period / 2, offset)

    def wrapped(self, u: np.ndarray) -> np.ndarray:
        """With each angle in the turn that begins at its cut."""
        cut = self.coordinates["cut"]
        return np.where(np.isnan(cut), u, cut + (u - cut) % self.period) if self.circular.any() else u

    def flatten(self, point: Any, what: str) -> np.ndarray:
        """The x of a point that the user wrote: one array, or a mapping from names to values."""
        if self.view is not None:
            x = numbers(point, what).ravel()
            if len(x) != len(self.view.labels):
                raise ValueError(f"{what} must hold {len(self.view.labels)} numbers, not {len(x)}.")
            return x[self.view.sampled]
        if isinstance(point, Mapping):
            if set(point) - set(self.fixed) != {slot.name for slot in self.slots}:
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
            if ((kinds == t.INTEGER) & (values != np.round(values))).any():
                raise ValueError(f"{what} has {slot.name} = {values}, which must be whole.")
            if kinds[-1] == t.REST and abs(values.sum() - 1) > 1e-6:
                raise ValueError(f"{what} has {slot.name} = {values}, which must sum to 1.")
            if kinds[-1] in (t.INCREMENT, t.PLAIN_INCREMENT) and (np.diff(values) <= 0).any():
                raise ValueError(f"{what} has {slot.name} = {values}, which must increase.")


def _bounded(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which entries have a lower bound that shapes the map, and which an upper one."""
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
    above, below = _bounded(entries["lower"], entries["upper"])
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
    above, below = _bounded(lower, upper)
    lower, upper = np.where(above, lower, 0.0), np.where(below, upper, 0.0)
    step = np.maximum(1, 1e-6 * (abs(lower) + abs(upper)))  # A step of 1 is lost beside a bound of 1e20.
    start = np.select([above & below, above, below], [lower / 2 + upper / 2, lower + step, upper - step], 0.0)
    if isinstance(parameter, Ordered):
        return start + step * np.arange(len(start))
    return np.floor(start) if isinstance(parameter, Integer) else start


def _start(parameter: Parameter, median: np.ndarray) -> np.ndarray:
    """The user's; or the prior's median, unless that is at the ends of floating point."""
    if parameter.start is not None:
        return parameter.start.ravel()
    if isinstance(parameter, Integer):
        return np.where(np.isnan(median), _default_start(parameter), np.floor(median + 0.5))
    room = np.minimum(median - parameter.lower.ravel(), parameter.upper.ravel() - median)
    usable = (room > np.maximum(1e-90, 1e-14 * abs(median))) & (abs(median) < 1e90)
    if isinstance(parameter, Simplex | Ordered) and not usable.all():
        return _default_start(parameter)
    start = np.where(usable, median, _default_start(parameter))
    return start / start.sum() if isinstance(parameter, Simplex) else start


def _kind(name: Any, declared: Any) -> Parameter:
    if not isinstance(name, str) or not (isinstance(declared, Parameter) or is_distribution(declared)):
        raise TypeError(
            "params must map names to priors, or to Real, Integer, Circular, Simplex, Ordered or Fixed, but "
            f"maps {name!r} to {declared!r}. For a start value, write mw.Real(start=...)."
        )
    try:
        return declared if isinstance(declared, Parameter) else as_kind(declared)
    except (TypeError, ValueError) as error:
        error.add_note(f"This is the prior of {name}.")
        raise


def named_layout(params: Mapping[str, Any], plain: bool) -> Layout:
    """The layout of declared parameters. With `plain`, u is on the user's own scale."""
    if not params:
        raise ValueError("params is empty. Name at least one parameter, as in {'theta': mw.Real(0, 1)}.")
    fixed = {name: each.value for name, each in params.items() if isinstance(each, Fixed)}
    parameters = {name: _kind(name, each) for name, each in params.items() if name not in fixed}
    if not parameters:
        raise ValueError("Every parameter is fixed, so there is nothing to sample.")
    slots: list[Slot] = []
    labels: list[str] = []
    for name, parameter in parameters.items():
        slots.append(
            Slot(name, parameter.shape, len(labels), "int64" if isinstance(parameter, Integer) else "float64")
        )
        labels += [name + (str(list(index)) if index else "") for index in np.ndindex(parameter.shape)]
    declared, prior = parameters.values(), JointPrior.of(parameters)
    medians = [prior.median[slot.begin : slot.end] for slot in slots]
    return Layout(
        tuple(slots),
        np.concatenate([_entries(p, plain) for p in declared]),
        tuple(labels),
        np.concatenate(list(map(_start, declared, medians))),
        start_is_given=all(p.start is not None for p in declared),
        by_keyword=True,
        prior=prior,
        fixed=fixed,
    )
