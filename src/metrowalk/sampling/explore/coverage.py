"""The coverage check: look for places that hold real mass, and where q is far too thin.

Where q's shape stops holding, as down a funnel's neck, its draws miss the ridge, and the tail seems to have
ended. So from the edge of what has been seen, along each axis of each component, a walker is pushed outward,
with Metropolis steps in between that keep it on the ridge. It stops when next to no mass is left, or when
its weight p/q is large. Such a point is a lead, and gets a component of its own.
"""

import math
from dataclasses import dataclass

import numpy as np

from metrowalk.sampling.explore.probe import Probe
from metrowalk.sampling.proposal.mixture import Mixture, log_sum_exp
from metrowalk.sampling.proposal.points import thinned

MOST_STEPS = 56
TYPICAL = 600  # The points of a component from which its edges are taken.
LEAST_WALKERS = 12  # For a component. With few axes, several walk along each.
DRIVER_WALKERS = 3
FEW_AXES, HEAVY = 6, 0.1
FADED = 3.0  # How far the log of the mass at a walker falls below a negligible one,
PATIENCE = 4  # and for how many steps, before it stops.
PUSH, SETTLE, STRIDE = range(
    3
)  # The kinds of step: along the axis, pCN across it, and on the way it has come.
HELD_UP = 0.1  # The size of a push below which the map is taken to have failed, and strides take its place.
LEAST_SIZE = 0.01
RELIEF = 1.5  # In the log, by which others must outweigh a walker's component, and be clear of thin.


def edges(
    q: Mixture, k: int, drivers: np.ndarray, u: np.ndarray, weight: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A row for each walker of component k: k, its axis, its direction, and its first row of `u`."""
    rows, d = thinned(weight, TYPICAL, rng)[0], u.shape[1]
    z = q.normals(k, u[rows])
    order = np.argsort(z, axis=0)
    # Necks and cones lie along the axes that others depend on, so the first of those get more walkers.
    counts = np.maximum(
        math.ceil(LEAST_WALKERS / (2 * d)), DRIVER_WALKERS * (drivers & (np.cumsum(drivers) <= 3))
    )
    rank, axis = np.nonzero(np.arange(min(d, len(rows)))[:, None] < counts)
    starts, axis = np.append(order[rank, axis], order[-1 - rank, axis]), np.tile(axis, 2)
    direction = np.repeat([-1, 1], len(rank))
    if 1 < d <= FEW_AXES and weight.sum() > HEAVY:  # A bent map may hide an edge of the user's own axes.
        own = np.append(u[rows].argmin(axis=0), u[rows].argmax(axis=0))
        outermost = abs(z[own]).argmax(axis=1)
        starts, axis = np.append(starts, own), np.append(axis, outermost)
        direction = np.append(direction, np.where(z[own, outermost] < 0, -1, 1))
    return np.column_stack([np.full(len(starts), k), axis, direction, rows[starts]])


@dataclass
class Walkers:
    """Each moves in the z of its component, where the target is nearly a standard normal."""

    probe: Probe
    q: Mixture
    k: np.ndarray
    axis: np.ndarray
    direction: np.ndarray
    u: np.ndarray
    log_p: np.ndarray

    def __post_init__(self) -> None:
        everyone = np.arange(len(self.u))
        self.z, self.log_w = self._normals(everyone, self.u), self._weights(everyone, self.u, self.log_p)
        self.size = np.tile([[0.7], [0.5], [0.3]], len(self.u))
        self.behind = self.q.points(self.k, 0 * self.z)  # A point that follows the walker at a distance.

    def _normals(self, rows: np.ndarray, u: np.ndarray) -> np.ndarray:
        z = np.empty_like(u)
        for k in np.unique(self.k[rows]):
            z[self.k[rows] == k] = self.q.normals(k, u[self.k[rows] == k])
        return z

    def _weights(self, rows: np.ndarray, u: np.ndarray, log_p: np.ndarray) -> np.ndarray:
        """log p over the normal part of each walker's component, over q, and over heavier normal parts."""
        q, k, parts, wrapped = self.q, self.k[rows], self.q.log_parts(u), self.probe.target.layout.wrapped(u)
        own = parts[np.arange(len(rows)), k, 0] - np.log(q.share[k, 0])
        log_q = (
            log_sum_exp(parts.reshape(len(rows), q.share.size)) if wrapped is u else q.log_density(wrapped)
        )
        others = log_sum_exp(np.where(q.share[:, 0] > q.share[k, :1], parts[..., 0], -1e300))
        log_w = np.column_stack([log_p - own, log_p - log_q, log_p - others])
        return np.where(np.isfinite(log_w), log_w, -np.inf)

    def log_mass(self, rows: np.ndarray) -> np.ndarray:
        """About the mass near each. It errs on the high side where the component's shape is wrong."""
        depth = self.z[rows, self.axis[rows]]
        return self.log_w[rows, 0] - depth**2 / 2 + np.log(np.maximum(abs(depth) / 8, 0.4))

    def is_relieved(self, rows: np.ndarray, thin: float) -> np.ndarray:
        """Whether heavier components have taken over there. They have walkers of their own."""
        own, _, others = self.log_w[rows].T
        return (others < thin - RELIEF) & (others < own - np.log(self.q.share[self.k[rows], 0]) - RELIEF)

    def step(self, rows: np.ndarray, kind: np.ndarray, tilt: float) -> None:
        """Steps favour large weights, by their power `tilt`, but small ones hold back no walker."""
        rng, z, d = self.probe.rng, self.z[rows], self.u.shape[1]
        b, noise = self.size[kind, rows, None], rng.standard_normal(z.shape)
        along, length = np.arange(d) == self.axis[rows, None], b * rng.uniform(0.5, 1.5, b.shape)
        # A neck narrows, and a cone widens, so a push scales the other coordinates by a random factor.
        log_scale = np.minimum(b, 2) * noise[:, :1] / math.sqrt(d + 3)
        pushed = np.where(along, z + self.direction[rows, None] * length, z * np.exp(log_scale))
        settled = np.where(along, z, np.sqrt(1 - b * b) * z + b * noise)
        new = np.where(kind[:, None] == PUSH, pushed, settled)
        u = self.q.points(self.k[rows], new)
        strides = kind == STRIDE
        u[strides] = (self.u[rows] + length * (self.u[rows] - self.behind[rows]))[strides]
        new[strides] = self._normals(rows[strides], u[strides])

        log_p = self.probe.log_density(self.probe.target.layout.wrapped(u))
        log_w = self._weights(rows, u, log_p)
        own, whole, _ = (log_w - self.log_w[rows]).T
        own += (kind == PUSH) * ((d - 1) * log_scale[:, 0] + ((z**2 - new**2) * ~along).sum(axis=1) / 2)
        log_ratio = np.where(strides, log_p - self.log_p[rows], own) + tilt * whole * (
            (kind == SETTLE) | (whole > 0)
        )
        moved = log_ratio > -rng.exponential(size=len(rows))
        size = self.size[kind, rows] * np.where(moved, 1.5, 0.6)
        self.size[kind, rows] = np.where(kind == PUSH, size, np.minimum(size, 1))
        at = rows[moved & (kind != SETTLE)]
        self.behind[at] += (
            (self.u[at] - self.behind[at]) * np.minimum(length[moved & (kind != SETTLE)], 1) / 2
        )
        at = rows[moved]
        self.z[at], self.u[at], self.log_p[at], self.log_w[at] = (
            new[moved],
            u[moved],
            log_p[moved],
            log_w[moved],
        )


def leads(walkers: Walkers, thin: float, log_least: float, tilt: float) -> tuple[np.ndarray, ...]:
    """The point and log density at each walker's largest log p/q, and whether it saw the mass fade.

    A walker stops if that weight passes `thin`.
    """
    count, d = walkers.u.shape
    rows, faded, best = np.arange(count), np.zeros(count, int), np.full((count, d + 2), -np.inf)
    for step in range(MOST_STEPS):
        log_mass, log_w = walkers.log_mass(rows), walkers.log_w[rows, 1]
        relieved = walkers.is_relieved(rows, thin)
        faded[rows] = np.where((log_mass < log_least - FADED) | relieved, faded[rows] + 1, 0)
        better = rows[((log_w > best[rows, -1]) & (log_mass > log_least - 1)) | (log_w >= thin)]
        best[better] = np.column_stack([walkers.u, walkers.log_p, walkers.log_w[:, 1]])[better]
        free = walkers.size[[PUSH, STRIDE]][:, rows].max(axis=0) > LEAST_SIZE
        rows = rows[(log_w < thin) & (faded[rows] < (PATIENCE if d > 1 else 1)) & free]
        if len(rows) == 0:
            break
        size = walkers.size[:, rows]
        onward = np.where((size[PUSH] < HELD_UP) & (size[PUSH] < size[STRIDE]), STRIDE, PUSH)
        walkers.step(rows, np.where(((step % 2 == 0) & (faded[rows] == 0)) | (d == 1), onward, SETTLE), tilt)
    found = best[:, -1] > -np.inf
    return walkers.probe.target.layout.wrapped(best[found, :d]), best[found, d], faded[found] > 0
