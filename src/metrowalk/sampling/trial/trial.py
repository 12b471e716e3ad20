"""Put an epoch's q on trial: dig along its suspect edges, hunt beyond the others, and mend what is found."""

import math, os
from dataclasses import dataclass, replace

import numpy as np

from metrowalk.sampling.chains import Driver
from metrowalk.sampling.epoch import Epoch
from metrowalk.sampling.fitting.examples import Examples, pool, quantiles
from metrowalk.sampling.fitting.patches import Patch, negligible_mass
from metrowalk.sampling.harvest import examples_from, visited_examples
from metrowalk.sampling.kernel import FRESH, Proposal
from metrowalk.sampling.mixture import log_sum_exp
from metrowalk.sampling.proposals import fence_around, within
from metrowalk.sampling.settings import TRIAL
from metrowalk.sampling.trial.dig import dig, suspect_edges
from metrowalk.sampling.trial.hunt import edges, hunt
from metrowalk.sampling.trial.mend import mend
from metrowalk.sampling.trial.scouts import LOG_P, LOG_W, OutOfCalls, Scouts, features
from metrowalk.sampling.warm_up import Learned
from metrowalk.sampling.workers.blas import one_blas_thread

THIN = 1.6  # The log of a weight, over that of an ordinary large one, at which q counts as too thin.
RARE = 30  # A weight, over the mean, at which a default run visits a small region too seldom.
TOLERANCE = 10  # The multiple of a negligible mass that an epoch may miss.
UPHEAVAL = 0.1  # A share of the mass that calls for a new epoch before anything else is looked for.
MOST_PATCHES = 150
VV = os.environ.get("VV")

NO_CALLS = "The budget ran out before the far tails were checked. Raise max_evaluations."


def is_due(learned: Learned, epoch: Epoch, kept: bool) -> bool:
    """Before an epoch is `kept`, and when a good q meets a larger weight than it has answered for."""
    log_w = epoch.fresh_log_weights()
    top = log_w.max(initial=-np.inf)
    if not top > learned.tried:
        return False
    tried, taken = epoch.counts_by_move()
    good = epoch.index > 1 and taken[FRESH] > tried[FRESH] / 2
    return (kept and learned.tried == -np.inf) or bool(
        (kept or good) and np.exp(log_w - top).mean() < 1 / max(RARE / 2, log_w.size / 1000)
    )


@dataclass
class _Trial:
    scouts: Scouts
    learned: Learned
    proposal: Proposal
    known: Examples  # Points that are typical of where they lie.
    log_evidence: float  # Of what the epoch has seen.
    least: float  # A negligible share of it.
    log_found: float = -np.inf  # The mass that q has missed.

    @property
    def log_least(self) -> float:
        return self.log_evidence + math.log(self.least)

    @property
    def upheaval(self) -> bool:
        return self.log_found > self.log_evidence + math.log(UPHEAVAL)

    @property
    def is_over(self) -> bool:
        return self.upheaval or len(self.learned.patches) >= MOST_PATCHES

    def add(self, patch: Patch) -> None:
        old = self.proposal
        if not patch.log_mass > self.log_least - 1:
            return
        self.learned = replace(self.learned, patches=(*self.learned.patches, patch))
        if patch.log_mass > self.log_least + 1:
            self.known = pool(self.known, _typical(patch.examples, self.scouts.rng))
        if patch.is_needed(old.q, self.log_evidence, self.least):
            self.log_found = np.logaddexp(self.log_found, patch.log_missed(old.q, self.log_evidence + math.log(RARE)))
            fence = within(fence_around(self.scouts.target.layout, patch.examples, self.known.u), self.scouts.fence)
            fence = np.array([np.minimum(fence[0], old.fence[0]), np.maximum(fence[1], old.fence[1])])
            self.proposal = old._replace(q=patch.added_to(old.q, self.log_evidence), fence=fence)

    def dig_edges(self, examples: Examples) -> None:
        layout = self.scouts.target.layout
        for frontier in suspect_edges(examples, ~(layout.integer | layout.circular)):
            edge = frontier.driver, int(np.sign(frontier.stretch))
            if edge in self.learned.dug or self.is_over:
                continue
            if VV: print("        dig", edge, end=" ")
            for patch in dig(self.scouts, frontier, examples, self.log_least):
                self.add(patch)
                if patch.log_mass < self.log_least:
                    self.learned = replace(self.learned, dug=(*self.learned.dug, edge))
            if VV: print(edge in self.learned.dug or "STALLED")

    def hunt_edges(self, thin: float) -> None:
        """An edge is hunted again after each patch that it led to, or that lies beyond it."""
        every, integer = edges(self.known.u.shape[1]), self.scouts.target.layout.integer
        undug = np.array([tuple(edge) not in self.learned.dug for edge in every.tolist()])
        chosen, extremes = undug.copy(), np.full(len(every), np.inf)
        slight: list[Patch] = []
        while not self.is_over:
            known = features(self.proposal.q, self.known.u, self.known.log_p)
            last, extremes = extremes, (every[:, 1] * known[:, every[:, 0]]).max(axis=0)
            chosen |= (extremes > last) & undug
            if not chosen.any():
                return
            finds, led = hunt(self.scouts, self.proposal, known, every[chosen], thin)
            if VV: print(f"     hunt {chosen.sum()} thin={thin-self.log_evidence:.1f} finds={len(finds)}")
            led, chosen = np.flatnonzero(chosen)[led], np.zeros(len(every), bool)
            for row in np.argsort(-finds[:, LOG_W], kind="stable"):
                u, log_p = finds[[row], :LOG_P], finds[row, LOG_P]
                # q is bound to be thin in some corner of an integer's cell.
                both = np.vstack([u, np.where(integer, u.round(), u)])
                log_q = [self.proposal.q.log_density(both), *(p.q.log_density(both) + math.log(self.least) for p in slight)]
                if self.is_over or log_p - np.max(log_q) < thin - 0.5:
                    continue
                patch = mend(self.scouts, self.proposal, finds[row], thin - 0.7, self.log_least)
                if patch.log_mass > self.log_least:
                    self.add(patch)
                    chosen[[led[row], LOG_W]] = True
                else:
                    slight.append(patch)


@np.errstate(all="ignore")
def on_trial(
    driver: Driver, fence: np.ndarray, learned: Learned, epoch: Epoch, calls: int
) -> tuple[Learned, Proposal | None]:
    """What was learned in at most `calls` calls, and a patched proposal if the epoch's own will not do."""
    settings, layout, q = driver.settings, driver.target.layout, epoch.proposal.q
    rng, least = settings.stream(TRIAL, epoch.index, epoch.length), negligible_mass(settings.planned_ess)
    scouts = Scouts(driver, fence, driver.target.tally.evaluations + calls, rng)
    log_w = epoch.fresh_log_weights().ravel()
    log_evidence = float(log_sum_exp(log_w)) - math.log(log_w.size)
    n0 = driver.target.tally.evaluations
    with one_blas_thread:
        visited = visited_examples(layout, epoch, rng)
        median, large = quantiles(visited.log_p - q.log_density(visited.u), visited.weight, [0.5, 0.9])
        thin = median + 2 * min(large - median, 1) + THIN
        examples = pool(learned.examples, examples_from(layout, settings, epoch, rng))
        patches = [p.examples for p in learned.patches if p.log_mass > log_evidence + math.log(least) + 1]
        known = pool(visited, *(_typical(own, rng) for own in [examples, *patches]))
        trial = _Trial(scouts, replace(learned, problem=None), epoch.proposal, known, log_evidence, least)
        try:
            trial.dig_edges(examples)
            trial.hunt_edges(thin)
        except OutOfCalls:
            return replace(learned, problem=NO_CALLS), None
    rare = log_evidence + math.log(max(RARE, settings.planned_ess / 60, log_w.size / 300))
    new = trial.learned.patches[len(learned.patches) :]
    missed = sum(np.exp(patch.log_missed(q, rare) - log_evidence) for patch in new)
    if VV: print(f"   trial patches={len(new)} missed={missed:.5f} calls={driver.target.tally.evaluations-n0}")
    if len(trial.learned.patches) >= MOST_PATCHES:
        return replace(trial.learned, problem="too many"), None
    if missed > TOLERANCE * least:
        return replace(trial.learned, dug=learned.dug, tried=-np.inf), trial.proposal
    return replace(trial.learned, tried=max(rare, log_w.max() + 0.5)), None


def _typical(examples: Examples, rng: np.random.Generator) -> Examples:
    """The points that a resampling by weight keeps."""
    return examples.scaled(rng.random(len(examples.weight)) < 2 * examples.weight)
