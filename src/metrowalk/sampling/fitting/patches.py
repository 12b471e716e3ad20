"""Components for small parts of the target that a fit to the whole leaves out."""

import math
from dataclasses import dataclass

import numpy as np

from metrowalk.sampling.fitting.examples import Examples
from metrowalk.sampling.mixture import Mixture, join

COVERED = 3.0  # The largest w, over its mean, at which a point needs no patch.
MOST_MASS = 0.25  # That a patch is credited with. A larger estimate often rests on one lucky weight.


def negligible_mass(ess: float) -> float:
    """A twentieth of the Monte Carlo error of a probability of 1%."""
    return 0.005 / math.sqrt(ess)


@dataclass(frozen=True)
class Patch:
    """A region, as a component that covers it, examples from it, and the log of p's integral over it."""

    q: Mixture
    examples: Examples
    log_mass: float

    def missed(self, q: Mixture, log_evidence: float, weight: float) -> float:
        """The mass of the part where w is above `weight` times its mean, over that of the whole target."""
        own = self.examples
        thin = own.log_p - q.log_density(own.u) > log_evidence + math.log(weight)
        return math.exp(min(self.log_mass - log_evidence, 100)) * float(own.weight @ thin) / own.worth

    def is_needed(self, q: Mixture, log_evidence: float, least: float) -> bool:
        return self.missed(q, log_evidence, COVERED) > least / 2

    def added_to(self, q: Mixture, log_evidence: float) -> Mixture:
        """A patch is a rough fit, so a small one gets many times its share of the mass."""
        mass = math.exp(min(self.log_mass - log_evidence, math.log(MOST_MASS)))
        return join([q, self.q]).weighted(np.append(q.weight, mass + 0.3 * math.sqrt(mass)))


def with_patches(q: Mixture, patches: tuple[Patch, ...], log_evidence: float, ess: float) -> Mixture:
    """`q` with those of the patches that it needs."""
    for patch in sorted(patches, key=lambda patch: -patch.log_mass):
        if patch.is_needed(q, log_evidence, negligible_mass(ess)):
            q = patch.added_to(q, log_evidence)
    return q
