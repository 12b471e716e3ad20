"""What warm-up carries from one epoch to the next, and what each of its steps has to hand."""

import math
from dataclasses import dataclass, replace

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.explore.probe import Probe
from metrowalk.sampling.explore.survey import Survey
from metrowalk.sampling.mcmc.moves import truncation_around, within
from metrowalk.sampling.proposal.component import Component
from metrowalk.sampling.proposal.fitted import Fitted, Member
from metrowalk.sampling.proposal.mixture import middle

FREE_WORK, WORK_PER_CALL = 4e10, 1e6  # The multiplications that fits may take: about 2 s, and 40 µs a call.


def negligible_mass(ess: float) -> float:
    """A share of the target that is lost in the Monte Carlo error of a 1% tail."""
    return 0.02 / math.sqrt(max(ess, 400))


@dataclass
class Learned:
    fitted: Fitted
    modes: np.ndarray  # Those of the search that have been given a component.
    leads: np.ndarray  # Points where q was too thin, as rows of u, log p, and how often they were looked at.
    slight: tuple[Component, ...] = ()  # Components that proved needless.
    work: float = 0.0  # The multiplications of all fits.
    noise: float = 0.0  # The variance of a noisy density's values in the bulk. No fit can remove it.
    waste: int = 0  # The calls spent on the slight components.
    thin: float = np.inf  # The log p/q above which q counts as too thin.
    settled: bool = False  # Whether the last refit gained too little for another.
    covered: bool = False  # Whether the coverage check has passed. Until then no epoch is kept.
    problem: str | None = None  # Why it never will.


@dataclass
class Learning:
    probe: Probe
    survey: Survey
    ess: float
    learned: Learned  # It is changed in place.

    @property
    def layout(self) -> Layout:
        return self.probe.target.layout

    @property
    def fitted(self) -> Fitted:
        return self.learned.fitted

    @property
    def log_least(self) -> float:
        """The log of a negligible mass."""
        return self.fitted.log_evidence + math.log(negligible_mass(self.ess))

    @property
    def is_smooth(self) -> bool:
        """Whether differences can measure the density's curvature."""
        return not (self.layout.integer.any() or self.probe.target.noisy)

    def may_work(self, cost: float) -> bool:
        """Whether fits are within their budget, if an effective draw will `cost` so many calls."""
        return self.learned.work < FREE_WORK + WORK_PER_CALL * (self.probe.calls + min(cost, 30) * self.ess)

    def set_members(self, *members: Member) -> None:
        self.learned.fitted = replace(self.fitted, members=members)

    def move_truncation(self, *points: np.ndarray) -> None:
        """Clear of `points`, of each component, and of every point that stands for any mass."""
        archive = self.fitted.archive
        seen = [archive.u[archive.weight > negligible_mass(self.ess) / 100], self.survey.around, *points]
        seen += [middle(m.component)[None] for m in self.fitted.members if m.rounds == 0]
        self.probe.truncation = within(
            truncation_around(self.layout, np.vstack(seen)), self.survey.truncation
        )
