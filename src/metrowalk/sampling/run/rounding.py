"""Keep the chains out of places where a sound density is only rounding error.

gammaln(y + k) - gammaln(k) is right at k = 1e6 and off by hundreds at k = 1e17. A heavy tail leads a
candidate there, a lucky error gets it accepted, and the chain never returns.
"""

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.evaluation.limits import roughness
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.explore.survey import Survey

FAR = 15  # From the best mode, in its SDs or in the units of a log. Nearer points are not looked at.
ROUGH = 0.01  # The scatter of the log density about a parabola, over steps too short to matter.
NUDGE = 1e-9  # Relative to the coordinate.
WAY = np.linspace(0, 1, 33)[1:]


def _is_rough(target: Target, u: np.ndarray, moved: np.ndarray) -> bool:
    return roughness(target.log_density, u, NUDGE * u * moved) > ROUGH


@np.errstate(all="ignore")
def truncate_at_noise(target: Target, survey: Survey, points: np.ndarray) -> np.ndarray | None:
    """The survey's truncation, drawn in to where noise begins on the way to one of `points`, if it does."""
    layout, mode = target.layout, survey.center[0]
    unit = np.where(layout.logarithmic, 1.0, np.linalg.norm(survey.cov_factor[0], axis=1))
    for u in points:
        distance = abs(u - mode) / unit * ~layout.circular
        moved = distance > max(FAR, distance.max() / 2)
        if not moved.any() or not _is_rough(target, u, moved) or _is_rough(target, mode, moved):
            continue
        # Noise grows with a value's size, so on a plain scale it may begin a tiny part of the way out.
        shares = WAY if distance.max() < 1e3 else distance.max() ** (WAY - 1)
        edge = next((p for p in mode + shares[:, None] * (u - mode) if _is_rough(target, p, moved)), u)
        truncation = survey.truncation.copy()
        truncation[0] = np.where(moved & (u < mode), np.maximum(truncation[0], edge), truncation[0])
        truncation[1] = np.where(moved & (u > mode), np.minimum(truncation[1], edge), truncation[1])
        return truncation
    return None


def near_noise(layout: Layout, survey: Survey, x: np.ndarray) -> list[str]:
    """The truncation is harmless only while next to no mass lies near it."""
    mode = survey.center[0]
    way = (layout.unconstrain(x)[:, None] - mode) / (survey.truncation - mode)
    near = (way > 0.7).any(axis=1).mean(axis=0) > 0.001
    return [
        f"{name} reaches values at which the density is lost in rounding. It may have no finite integral. "
        f"Give {name} a prior with lighter tails, or finite bounds."
        for name in [layout.labels[j] for j in layout.free[near][:3]]
    ]
