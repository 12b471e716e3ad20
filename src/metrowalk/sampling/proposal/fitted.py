"""The components and the archive together: who answers for which point, and the q that the chains get."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metrowalk.sampling.proposal.archive import Archive
from metrowalk.sampling.proposal.axes import linear_factor
from metrowalk.sampling.proposal.component import Component, normal
from metrowalk.sampling.proposal.mixture import Mixture, log_sum_exp, mixture
from metrowalk.sampling.proposal.points import effective_size, moments, quantiles, thinned

JUDGING_POINTS = 3000  # Of the archive, on which shares are chosen.
WIDE_SHARE = 0.04  # Of one wide normal, which assumes nothing that the others do.
LIGHT_SHARE = 0.08  # Spread by the root of each mass, so that light components cover their edges.
LEAST_TAIL, MOST_TAIL = 0.15, 0.3  # The share of a defensive part, before the archive has its say.
LARGE_WEIGHT = 50  # Over the mean. One point says little about larger ones, so they count as this.


def calls_per_draw(variance: float) -> float:
    """About what an effective draw costs, where log p/q has this variance. pCN steps make it linear."""
    return 1 + variance * min(3 + 10 * variance, 40)


def defended(components: list[Component], weight: np.ndarray, tail: float | np.ndarray) -> Mixture:
    """The defensive parts reach further along the coordinates that others depend on."""
    drivers = np.array([c.drivers for c in components])
    return mixture(components, weight, tail, 1 + drivers / np.sqrt(1 + drivers.sum(axis=1, keepdims=True)))


@dataclass(frozen=True)
class Member:
    """A component of q, and how its fit is going."""

    component: Component
    rivals: tuple[Component, ...] = ()  # Other starts for its next fit.
    size: int = 0  # The draws of each of its rounds, if more than the least.
    active: bool = True  # Whether it gets another round.
    loss: float = np.inf  # The variance of log p/q that it has reached.
    rounds: int = 0
    stalls: int = 0  # The rounds that gained little.
    checked: bool = False  # Whether its edges have been through the coverage check.


@dataclass(frozen=True)
class Fitted:
    members: tuple[Member, ...]
    archive: Archive

    @property
    def components(self) -> list[Component]:
        return [member.component for member in self.members]

    @cached_property
    def log_evidence(self) -> float:
        return float(log_sum_exp(np.array([c.log_mass for c in self.components])))

    @cached_property
    def mass(self) -> np.ndarray:
        return np.exp([c.log_mass - self.log_evidence for c in self.components]) + 1e-300

    @property
    def heaviest(self) -> Component:
        return self.components[int(self.mass.argmax())]

    @property
    def loss(self) -> float:
        return float(self.mass @ [min(member.loss, 100) for member in self.members])

    @cached_property
    def shares(self) -> tuple[np.ndarray, np.ndarray]:
        """The log of the fit at each point, and of each member's share of that, as (member, point)."""
        counts = [1 + len(m.rivals) for m in self.members]
        starts = [c for m in self.members for c in (m.component, *m.rivals)]
        parts = self.archive.log_parts(defended(starts, np.repeat(self.mass / counts, counts), 0.01))
        parts = np.maximum(np.logaddexp(parts[:, 0], parts[:, 1]), -1e300)
        own = np.logaddexp.reduceat(parts, np.cumsum([0, *counts[:-1]]))
        log_q = log_sum_exp(own.T)
        return log_q, own - log_q

    @cached_property
    def weights(self) -> np.ndarray:
        """The share of the target's mass that each point stands for in each member."""
        return np.exp(self.shares[1]) * self.archive.weight

    @cached_property
    def high(self) -> float:
        """A log density that few draws reach. Above it may lie a neck, whose mass is easily understated."""
        return float(quantiles(self.archive.log_p, self.archive.weight, [0.9])[0])

    @cached_property
    def dense(self) -> np.ndarray:
        """The members that answer for a point as `high` as that."""
        return np.asarray(((self.shares[1] > -0.7) & (self.archive.log_p > self.high)).any(axis=1))

    def reweighed(self) -> "Fitted":
        """Each component gets the mass of its share of the archive, where that has points enough."""
        members = (
            replace(m, component=m.component.weighing(math.log(own.sum()) + self.archive.log_evidence))
            if effective_size(own) > 10 + 5 * min(m.loss, 10)
            else m
            for m, own in zip(self.members, self.weights, strict=True)
        )
        return Fitted(tuple(members), self.archive)

    def over_p(self, q: Mixture) -> tuple[np.ndarray, np.ndarray]:
        """The weights of some points, and each part of `q` over p there, as (point, component, part)."""
        archive = self.archive
        rows, chance = thinned(np.sqrt(archive.weight), JUDGING_POINTS, np.random.default_rng(0))
        log_ratio = archive.log_parts(q)[..., rows] + (archive.log_evidence - archive.log_p[rows])
        return archive.weight[rows] / chance, np.exp(np.minimum(log_ratio, 30)).transpose(2, 0, 1)

    @cached_property
    def q(self) -> Mixture:
        components, archive, root = self.components, self.archive, np.sqrt(self.mass)
        weight = self.mass + LIGHT_SHARE * root / root.sum()
        tail = np.clip(np.sqrt([member.loss for member in self.members]) / 2, LEAST_TAIL, MOST_TAIL)
        if not archive.weight.any():
            return defended(components, weight, tail)
        d, (rows, chance) = archive.u.shape[1], thinned(archive.weight, 300, np.random.default_rng(0))
        center, cov_factor = moments(
            archive.u[rows], archive.weight[rows] / chance, linear_factor(self.heaviest)
        )
        components = [*components, normal(0.0, center, cov_factor * (1 + 1.5 / math.sqrt(d)))]
        q = defended(components, np.append(weight, WIDE_SHARE), np.append(tail, 0.7))
        # A multiplicative update towards the shares at which the weights p/q vary least.
        weight, ratio = self.over_p(q)
        ratio, share = (ratio / q.share).reshape(len(weight), -1), q.share.ravel()
        for _ in range(12):
            gain = (weight / (ratio @ share + 1 / LARGE_WEIGHT) ** 2) @ ratio + 1e-300
            share = share * gain / (share @ gain)
        trust = 0.7 / (1 + 100 / effective_size(archive.weight))
        share = trust * share.reshape(-1, 2) + (1 - trust) * q.share
        return defended(components, share.sum(axis=1), share[:, 1] / share.sum(axis=1))

    @cached_property
    def log_weights(self) -> np.ndarray:
        """log p/q at each point."""
        log_w = self.archive.log_p - self.archive.log_density(self.q)
        return np.nan_to_num(log_w, nan=-np.inf, posinf=1e300, neginf=-np.inf)

    @property
    def cost(self) -> float:
        """The calls for each effective draw, by independence proposals alone."""
        w = np.exp(np.minimum(self.log_weights - self.archive.log_evidence, math.log(LARGE_WEIGHT)))
        return float(2 * self.archive.weight @ w - 1)
