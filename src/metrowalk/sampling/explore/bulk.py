"""Move a mode from its top to its bulk. The top of a funnel is far down its neck, and holds next to nothing.

These are Newton's steps on Laplace's estimate of the mass: the log density, plus the log of the normal's
volume. The slope of that volume is the slope of the mean curvature, which one pair of points shows,
as in Hutchinson's estimate of a trace.
"""

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.explore.differences import both_ways
from metrowalk.sampling.explore.modes import Mode
from metrowalk.sampling.explore.optimise import Curvature
from metrowalk.sampling.explore.steps import SPAN, Optimisers, reach

STRIDE, MOST_STRIDES = 1.5, 12  # In SDs, which a Hessian measures anew after each.
ASIDE = 0.6  # The pair's distance, in SDs along every axis.
LEAST_GAIN = 3  # In the log mass. For less, the top is as good a place to begin a fit, and is sharp.


def at_bulk(measure: Curvature, layout: Layout, mode: Mode) -> Mode:
    d, best, rng = layout.dimension, mode, np.random.default_rng(0)
    for _ in range(0 if d == 1 or layout.integer.any() else MOST_STRIDES):
        points = best.point + np.outer([0, 1, -1], ASIDE * best.cov_factor @ rng.choice([-1, 1], d))
        up, down = both_ways(measure.log_density, points, SPAN * best.cov_factor.T[None])[1]
        here, *aside = (up - down) / (2 * SPAN)
        slope = here + (np.mean(aside, axis=0) - here) / ASIDE**2
        # Mere skew gives a slope of up to a half along every axis.
        if not max(4, d / 2) < slope @ slope < np.inf:
            break
        step = best.cov_factor @ slope * STRIDE / np.linalg.norm(slope)
        new = _normal_at(measure, layout, best, step / max(1, (abs(step) / reach(layout, best.point)).max()))
        if new is None or not new.log_mass > best.log_mass + 0.3:
            break
        best = new
    return best if best.log_mass > mode.log_mass + LEAST_GAIN else mode


def _normal_at(measure: Curvature, layout: Layout, mode: Mode, step: np.ndarray) -> Mode | None:
    point = (mode.point + step)[None]
    c = Optimisers(point, measure.log_density(point), mode.cov_factor[None].copy(), np.zeros(1, int))
    if np.isnan(measure.whiten(layout, c)).any():
        return None
    up, down = both_ways(measure.log_density, point[0], c.cov_factor[0].T)[1] - c.log_p
    # On a slope the curvature may vanish, and only the mass that lies near counts.
    narrowing = np.clip(np.maximum(abs(up + down) ** 0.5, 0.1 * abs(up - down)), 1 / 3, 10)
    return Mode(point[0], c.log_p[0], c.cov_factor[0] / narrowing, sharp=False)
