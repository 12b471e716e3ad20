"""New components from the density's curvature: about a lead, and on axes that suit the target."""

import math
from dataclasses import replace

import numpy as np

from metrowalk.sampling.explore.differences import hessians, on_own_axes
from metrowalk.sampling.explore.probe import Probe
from metrowalk.sampling.proposal.axes import turning_basis
from metrowalk.sampling.proposal.component import Component, normal
from metrowalk.sampling.proposal.mixture import mixture

MOST_RESCALINGS = 5
NARROWEST, WIDEST = 0.1, 2.5  # The change in a width at one rescaling.


def offshoot(probe: Probe, parent: Component, point: np.ndarray) -> Component:
    """The parent's dependence, moved to `point`, and placed and scaled along each axis by Newton's steps."""
    child, d = parent.moved_to(mixture([parent]).normals(0, point[None])[0]), len(point)
    steps = np.vstack([np.zeros(d), np.eye(d), -np.eye(d)])
    for _ in range(MOST_RESCALINGS):
        q = mixture([child])
        u = q.points(0, steps)
        log_w = np.nan_to_num(probe.log_density(u) - q.log_parts(u)[:, 0, 0], nan=-np.inf, neginf=-np.inf)
        if log_w[0] == -np.inf:
            break
        up, down = np.split(log_w[1:] - log_w[0] - 0.5, 2)
        factor, higher = np.clip(abs(up + down) ** -0.5, NARROWEST, WIDEST), np.maximum(up, down)
        # At a wall the open side tells the width. On a slope, a component holds the mass that lies near.
        walled = ~np.isfinite(up + down)
        factor = np.where(
            walled,
            np.clip(abs(2 * higher) ** -0.5, 0.3, 1),
            np.minimum(factor, np.maximum(1, 2 / abs(higher))),
        )
        settled = abs(np.log(factor)) < 0.7
        shift = np.clip((up - down) / 2 * factor, -1, 1) * factor * (~walled & settled) * settled.all()
        gain = np.nan_to_num((up - down) / 2 * shift + (up + down) / 2 * shift**2).sum()
        child = replace(
            child.moved(np.nan_to_num(shift), factor),
            log_mass=float(log_w[0] + np.log(factor).sum() + max(gain, 0)),
        )
        if settled.all():
            break
    return child


def local_normal(
    probe: Probe,
    cov_factor: np.ndarray,
    point: np.ndarray,
    log_p: float,
    basis: np.ndarray | None,
    linked: np.ndarray | None = None,
    allowed: np.ndarray | bool = True,
) -> Component:
    """The normal with the density's curvature at `point`, on the axes `basis`, from a first guess."""
    for _ in range(3):
        if linked is None:
            hessian = 4 * hessians(probe.log_density, point[None], np.array([log_p]), cov_factor.T / 2)[0]
        else:
            hessian = on_own_axes(probe.log_density, point, log_p, cov_factor, 0.5, linked)[1]
        if not np.isfinite(hessian).all():
            break
        curvature, axes = np.linalg.eigh(hessian)
        factor = np.clip(abs(curvature) ** -0.5, NARROWEST, WIDEST)
        cov_factor = cov_factor @ axes * factor
        if (abs(np.log(factor)) < 0.7).all():
            break
    return normal(0.0, point, cov_factor, basis, allowed)


def turning_points(dimension: int) -> int:
    """The points at which a Hessian is taken. With many coordinates each costs more, and tells more."""
    return min(12, max(3, math.ceil(120 / dimension)))


def turned_axes(probe: Probe, cov_factor: np.ndarray, points: np.ndarray, span: float) -> np.ndarray | None:
    """The axes in which the density's Hessians at `points` are most nearly diagonal, if they can be had."""
    measured = hessians(probe.log_density, points, probe.log_density(points), span * cov_factor.T) / span**2
    measured = measured[np.isfinite(measured).all(axis=(1, 2)) & measured.any(axis=(1, 2))]
    basis = turning_basis(measured, cov_factor) if len(measured) > 1 else None
    return basis if basis is not None and np.isfinite(basis).all() else None
