"""Decide whether a checkpoint is of this call: the same parameters and settings, and the same density."""

import hashlib
from typing import Any

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.checkpoint.snapshot import Snapshot
from metrowalk.sampling.evaluation.agreement import difference
from metrowalk.sampling.evaluation.density import Values
from metrowalk.sampling.evaluation.floor import DEPTH, LOW
from metrowalk.sampling.evaluation.journal import Entry
from metrowalk.sampling.evaluation.soundness import spread_out
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.explore.earlier import Earlier
from metrowalk.sampling.explore.starts import UserStarts
from metrowalk.sampling.mcmc.kernel import VALUE
from metrowalk.sampling.settings import Settings

LENGTH_SETTINGS = ("ess", "draws", "max_evaluations")  # These may change from one call to the next.
WITNESSES = (
    120  # Stored values that are computed again. 100 draws show a change on 5% of the mass 99 times in 100.
)


def identity(layout: Layout, settings: Settings, given: UserStarts) -> dict[str, Any]:
    """What must stay the same, as JSON, under the names that a refusal uses."""
    fixed = {name: value for name, value in settings.record().items() if name not in LENGTH_SETTINGS}
    if callable(settings.proposal):
        fixed["proposal"] = getattr(settings.proposal, "__name__", type(settings.proposal).__name__)
    given = given.points if isinstance(given, Earlier) else given
    fixed["rng"] = fixed.pop("seed")
    fixed["noisy"] = settings.noisy or None  # As an earlier release left it.
    return {
        "parameters": list(layout.labels),
        "kinds or bounds of parameters": _digest(*(layout.entries[f] for f in ("kind", "lower", "upper"))),
        # Each is None where there are none, as an earlier release left it.
        "priors": _digest(np.nan_to_num(layout.prior.landmarks)) if layout.prior.blocks else None,
        "fixed values": {name: _digest(value) for name, value in _fixed_values(layout).items()} or None,
        "start": _digest(layout.start),
        "starts": _digest(given) if isinstance(given, np.ndarray) else given is not None,
        **fixed,
    }


def _fixed_values(layout: Layout) -> dict[str, Any]:
    view = layout.view
    return layout.fixed if view is None or view.fixed is None else {"x": np.nan_to_num(view.fixed)}


def _digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(np.array(arrays, "<f8").tobytes()).hexdigest()


def differences(saved: dict[str, Any], ours: dict[str, Any]) -> str:
    def told(name: str) -> str:
        if name in ("chains", "burn_in", "parameters", "proposal"):
            return f"{name} ({saved.get(name)!r:.200} there, {ours[name]!r:.200} here)"
        return name

    return ", ".join(told(name) for name in ours if saved.get(name) != ours[name])


def witnesses(target: Target, saved: Snapshot, recent: Entry) -> Entry:
    """Points with their stored values: draws from all over the run, and `recent` candidates.

    The lowest of those show a wall that has gone. They alone serve for a noisy density, whose draws have
    the luckier values.
    """
    x, values = recent
    state, old, size = saved.state, saved.inheritance, len(target.layout.entries)
    if state and not target.noisy:
        epoch, by_products = state.epoch, state.by_products
        draws = np.concatenate(
            [epoch.draws[:, : epoch.length], epoch.states[:, None, VALUE : -target.layout.dimension]], axis=1
        )
        if draws.shape[1] < state.warm_up.shape[1]:
            draws = np.concatenate([state.warm_up, draws], axis=1)
    elif old and not target.noisy:
        draws, by_products = old.longest, old.by_products
    else:
        rows = np.arange(len(x)) if target.noisy else spread_out(x, WITNESSES // 6)
        return x[rows], values[rows]
    places = np.unique(np.linspace(0, draws[..., 0].size - 1, WITNESSES * 5 // 6).astype(int))
    rows = draws[np.unravel_index(places, draws.shape[:2])]
    drawn = Values(rows[:, 0], {slot.name: slot.take(rows[:, 1 + size :]) for slot in by_products})
    walls = np.flatnonzero(values.log_density <= min(LOW, rows[:, 0].min() - DEPTH))[-WITNESSES // 6 :]
    return np.vstack([rows[:, 1 : 1 + size], x[walls]]), Values.join([drawn, values[walls]])


def changed_density(target: Target, x: np.ndarray, stored: Values) -> str:
    """How the density differs from its stored values, if it does."""
    now = target.call(x)
    if np.isfinite(now.log_density + stored.log_density).any() and _shapes(now) != _shapes(stored):
        return f"by-products ({_shapes(stored)} there, {_shapes(now)} here)"
    if found := difference(x, stored, now, lambda: target.call(x)):
        return (
            f"density or data (at {target.density.describe(x[found.row])}, {found.what} was "
            f"{found.old:.17g} and is now {found.new:.17g})"
        )
    return ""


def _shapes(values: Values) -> dict[str, tuple[int, ...]]:
    return {name: array.shape[1:] for name, array in values.by_products.items()}
