"""The points that have been evaluated, as one importance sample of the target.

A point's weight is p over the mixture of all the proposals that might have drawn it (Cornuet, Marin, Mira and
Robert 2012). The chains' states join in as draws from p itself, as in bridge sampling (Meng and Wong 1996).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from metrowalk.sampling.proposal.densities import Densities
from metrowalk.sampling.proposal.mixture import Mixture, log_sum_exp

MOST_STAGES = 10  # Each new point is weighed under every one, so the one that tells least goes.
MOST_POINTS = 14_000
STATES = -1  # The stage of a chain's state.


@dataclass(frozen=True)
class Archive:
    u: np.ndarray
    log_p: np.ndarray
    stage: np.ndarray  # The index of the proposal that drew each point.
    count: np.ndarray  # The independent draws that each point stands for.
    log_q: np.ndarray  # (point, stage)
    proposals: tuple[Mixture, ...]
    sizes: np.ndarray  # The draws of each stage, with those that were not evaluated.

    @staticmethod
    def empty(dimension: int) -> "Archive":
        none = np.empty(0)
        return Archive(np.empty((0, dimension)), none, none.astype(int), none, np.empty((0, 0)), (), none)

    def only(self, kept: np.ndarray) -> "Archive":
        rows: dict[str, Any] = {
            name: getattr(self, name)[kept] for name in ("u", "log_p", "stage", "count", "log_q")
        }
        return self._with(self.densities.only(kept), **rows)

    def _with(self, densities: Densities, **changes: Any) -> "Archive":
        new = replace(self, **changes)
        vars(new)["densities"] = replace(densities, known=dict(densities.known))
        return new

    @cached_property
    def densities(self) -> Densities:
        return Densities()

    def log_parts(self, q: Mixture) -> np.ndarray:
        """log of (share * density) at each point, as (component, part, point)."""
        return self.densities.log_parts(q, self.u)

    def log_density(self, q: Mixture) -> np.ndarray:
        return log_sum_exp(self.log_parts(q).reshape(q.share.size, len(self.u)).T)

    def with_draws(
        self, q: Mixture, u: np.ndarray, log_p: np.ndarray, count: np.ndarray, size: int
    ) -> "Archive":
        """`u` stands for `size` draws from q."""
        old = self
        while len(old.sizes) >= MOST_STAGES or (
            len(old.sizes) > 2 and np.count_nonzero(old.stage != STATES) + len(u) > MOST_POINTS
        ):
            old = old._without_a_stage()
        log_q = np.column_stack([old.log_q, old.log_density(q)])
        old = old._with(
            old.densities, log_q=log_q, proposals=(*old.proposals, q), sizes=np.append(old.sizes, size)
        )
        return old._extended(u, log_p, len(old.sizes) - 1, count)

    def with_states(self, u: np.ndarray, log_p: np.ndarray, count: np.ndarray) -> "Archive":
        """Earlier states come from a worse proposal, and only a third of them stay."""
        kept = (self.stage != STATES) | (np.arange(len(self.u)) % 3 == 0)
        return self.only(kept)._extended(u, log_p, STATES, count)

    def _without_a_stage(self) -> "Archive":
        size = np.bincount(self.stage + 1, np.sqrt(self.weight), 1 + len(self.sizes))[1:]
        gone = int(size[:-1].argmin())
        old = self.only(self.stage != gone)
        return old._with(
            old.densities,
            stage=old.stage - (old.stage > gone),
            log_q=np.delete(old.log_q, gone, 1),
            proposals=old.proposals[:gone] + old.proposals[gone + 1 :],
            sizes=np.delete(old.sizes, gone),
        )

    def _extended(self, u: np.ndarray, log_p: np.ndarray, stage: int, count: np.ndarray) -> "Archive":
        log_q = np.array([q.log_density(u) for q in self.proposals]).reshape(len(self.proposals), len(u)).T
        new: dict[str, Any] = {
            "u": u,
            "log_p": log_p,
            "stage": np.full(len(u), stage),
            "count": count,
            "log_q": log_q,
        }
        sound = np.isfinite(u).all(axis=1) & (stage == STATES or log_q[:, stage] > -1e200)
        new = {name: np.concatenate([getattr(self, name), rows[sound]]) for name, rows in new.items()}
        return self._with(self.densities, **new)

    @cached_property
    def log_r(self) -> np.ndarray:
        """The density of the points, times their number."""
        log_r = np.maximum(log_sum_exp(self.log_q + np.log(self.sizes)), -1e200)
        states = self.stage == STATES
        if not states.any():
            return log_r
        if len(self.sizes) == 0:  # States alone cannot tell the integral, so any will do.
            return np.log(self.count.sum()) + self.log_p - self.log_p.max()
        # The states' part is p over its integral, which the weights must give back.
        log_w, size = self.log_p - log_r, self.count[states].sum()
        low, high = np.quantile(log_w[states], [0, 0.9]) + np.array([-40, 40])
        while high - low > 0.01 + 1e-15 * max(abs(low), abs(high)):
            middle = (low + high) / 2
            total = self.count @ (1 / (np.exp(np.minimum(middle - log_w, 700)) + size))
            low, high = (middle, high) if total > 1 else (low, middle)
        return np.logaddexp(log_r, np.log(size) + self.log_p - low)

    @cached_property
    def log_evidence(self) -> float:
        return max(float(log_sum_exp(self.log_p - self.log_r + np.log(self.count))), -1e300)

    @cached_property
    def weight(self) -> np.ndarray:
        """The share of the target's mass that each point stands for."""
        return self.count * np.exp(self.log_p - self.log_r - self.log_evidence)
