"""Where floating point ends. An improper density looks proper there, so draws that reach it are refused."""

from collections.abc import Callable

import numpy as np

from metrowalk.parameters.kinds import LARGEST_INTEGER
from metrowalk.parameters.layout import Layout
from metrowalk.parameters.transform import CIRCLE, INTEGER

HUGE = 1e100  # Above any real quantity, and low enough that a square or a cube stays finite.
TINY = 1e-290
EPSILON = np.finfo(float).eps
NUDGES = np.array([-3.1, -1.7, -0.9, 0.0, 1.2, 2.3, 2.9])
NOISE_PROBLEM = (
    "The density keeps rising out to values at which it is lost in rounding, so it may have no finite "
    "integral. Give each parameter a proper prior or finite bounds."
)


def roughness(log_density: Callable[[np.ndarray], np.ndarray], u: np.ndarray, nudge: np.ndarray) -> float:
    """How far the log density scatters about a parabola, over a few steps too short to matter."""
    log_ps = log_density(u + NUDGES[:, None] * nudge)
    if not np.isfinite(log_ps).all():
        return 0.0
    log_ps -= log_ps[0]
    return float(abs(log_ps - np.polyval(np.polyfit(NUDGES, log_ps, 2), NUDGES)).max())


def at_limits(layout: Layout, x: np.ndarray) -> np.ndarray:
    """Which entries of `x` are huge, or so near a bound that few floats lie between."""
    kind, lower, upper = (layout.entries[field] for field in ("kind", "lower", "upper"))
    on_bound = np.minimum(x - lower, upper - x) < np.maximum(TINY, 16 * EPSILON * abs(x))
    real = ((abs(x) > HUGE) | on_bound) & (kind != CIRCLE)
    return np.where(kind == INTEGER, abs(x) > LARGEST_INTEGER / 1e3, real)


def runaway_problem(layout: Layout, entry: int, value: float) -> str:
    name = layout.labels[entry]
    if abs(value) > HUGE or layout.entries["kind"][entry] == INTEGER:
        return (
            f"{name} runs away: the density has not fallen off at {name} = {value:.3g}, so it has no finite "
            f"integral. Check that it depends on {name} and is no negative log likelihood, and "
            f"give {name} a proper prior or finite bounds."
        )
    return (
        f"{name} runs away to its bound: the density piles up at {name} = {value:.17g}, closer than floating "
        f"point can follow. It may have no finite integral there. Give {name} a prior that is lighter at the "
        "bound, or sample the log of its distance from the bound."
    )


def ridge_problem(layout: Layout, x: np.ndarray, coordinates: np.ndarray) -> str:
    involved = np.isin(np.arange(len(layout.entries)), layout.free[coordinates])
    return (
        f"The density's width in {entry_names(layout, involved)} is lost in rounding, at values up to "
        f"{abs(x[:, involved]).max():.3g}. If only a combination of them is pinned down, they run away: give "
        "each a proper prior. Otherwise subtract a constant, so that the values are nearer to 0."
    )


def entry_names(layout: Layout, chosen: np.ndarray) -> str:
    names = [layout.labels[j] for j in np.flatnonzero(chosen)]
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
