"""A target moved or turned. Both maps keep volumes, so its answers and its evidence stay exact.

The start of an unbounded coordinate stays where it was: a user does not know where the target went.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

import metrowalk as mw
from benchmarks.targets.exact import Target

Values = dict[str, Any]  # By name, for one point or with leading (chain, draw) axes.

GRAIN = 2.0**-30  # Offsets are multiples of this, so that a round bound moves without rounding.


def shifted(target: Target, seed: int) -> Target | None:
    """Every continuous parameter but a simplex, moved 2 to 5 units with its bounds. None if there is none."""
    rng, declared, offsets = np.random.default_rng([seed, 1]), _declared(target), {}
    for name, kind in declared.items():
        if isinstance(kind, mw.Real | mw.Circular | mw.Ordered):
            shape = kind.shape if isinstance(kind, mw.Real) else ()
            size = np.round(rng.uniform(2, 5, shape) / GRAIN) * GRAIN
            offsets[name] = size * rng.choice([-1, 1], shape)
    if not offsets:
        return None

    def back(values: Values) -> Values:
        return values | {name: values[name] - offset for name, offset in offsets.items()}

    moved = declared | {name: _moved(declared[name], offset) for name, offset in offsets.items()}
    return _through(back, target, moved)


def rotated(target: Target, seed: int) -> Target | None:
    """All the unbounded real coordinates, turned together about 0. None if there are fewer than two."""
    declared = _declared(target)
    shapes = {
        name: kind.shape
        for name, kind in declared.items()
        if isinstance(kind, mw.Real) and np.isinf([kind.lower, kind.upper]).all()
    }
    sizes = [int(np.prod(shape)) for shape in shapes.values()]
    if sum(sizes) < 2 or not target.rotatable:
        return None
    turn = stats.special_ortho_group.rvs(sum(sizes), random_state=np.random.default_rng([seed, 2]))
    ends, first = np.cumsum(sizes).tolist(), next(iter(shapes))

    def back(values: Values) -> Values:
        lead = np.shape(values[first])[: np.ndim(values[first]) - len(shapes[first])]
        flat = np.concatenate([np.reshape(values[name], (*lead, -1)) for name in shapes], axis=-1) @ turn
        return values | {
            name: flat[..., end - size : end].reshape((*lead, *shape))[()]
            for (name, shape), size, end in zip(shapes.items(), sizes, ends, strict=True)
        }

    return _through(back, target, declared)


def _declared(target: Target) -> dict[str, Any]:
    """The parameters by name. A start vector is one named x, and a user's own state space is none."""
    if "proposal" in target.options:
        return {}
    if isinstance(target.params, Mapping):
        return dict(target.params)
    pairs = np.array(target.options.get("bounds", [(None, None)]), dtype=float)
    lower, upper = np.where(np.isnan(pairs), [-np.inf, np.inf], pairs).T
    return {"x": mw.Real(lower, upper, shape=len(target.params), start=target.params)}


def _moved(kind: Any, offset: np.ndarray) -> Any:
    bounded = np.isfinite(kind.lower) | np.isfinite(kind.upper)
    start = None if kind.start is None else kind.start + offset * bounded
    if isinstance(kind, mw.Ordered):
        return mw.Ordered(*kind.shape, kind.lower[0] + offset, start=start)
    return type(kind)(kind.lower + offset, kind.upper + offset, shape=kind.shape, start=start)


def _through(back: Callable[[Values], Values], target: Target, declared: dict[str, Any]) -> Target:
    """The target on `declared` whose points `back` takes to those of `target`."""
    density = target.log_density
    variant = replace(target, view=lambda draws: target.view(back({name: draws[name] for name in declared})))
    if isinstance(target.params, Mapping):
        return replace(variant, log_density=lambda **values: density(**back(values)), params=declared)
    x = declared["x"]
    return replace(
        variant,
        log_density=lambda x: density(back({"x": x})["x"]),
        params=x.start.tolist(),
        options=target.options | {"bounds": list(zip(x.lower, x.upper, strict=True))},
    )
