"""Put an epoch's q on trial: dig along its suspect edges, hunt beyond the others, and mend what is found."""

import math
from dataclasses import dataclass, replace

import numpy as np

from metrowalk.sampling.chains import Driver
from metrowalk.sampling.epoch import Epoch
from metrowalk.sampling.fitting.examples import Examples, pool, quantiles
from metrowalk.sampling.fitting.patches import Patch, negligible_mass
from metrowalk.sampling.harvest import examples_from, visited_examples
from metrowalk.sampling.kernel import FRESH, Proposal
from metrowalk.sampling.mixture import Mixture, log_mean_exp
from metrowalk.sampling.proposals import fence_around, learned_proposal, within
from metrowalk.sampling.settings import TRIAL
from metrowalk.sampling.trial.dig import dig, is_too_narrow, suspect_edges
from metrowalk.sampling.trial.hunt import edges, hunt
from metrowalk.sampling.trial.mend import mend
from metrowalk.sampling.trial.problems import Unfinished, endless_neck, lost_neck, too_many_parts
from metrowalk.sampling.trial.scouts import LOG_P, LOG_W, Scouts, features
from metrowalk.sampling.warm_up import Learned
from metrowalk.sampling.workers.blas import one_blas_thread

THIN = 1.6  # The log of a weight, over that of an ordinary large one, at which q counts as too thin.
RARE = 30  # A weight, over the mean, at which a default run visits a small region too seldom.
TOLERANCE = 10  # The multiple of a negligible mass that an epoch may miss.
UPHEAVAL = 0.1  # A share of the mass that calls for a new epoch before anything else is looked for.
MOST_PATCHES = 150
NECK_RISE = 10  # Of log p over its median, at which a tail is surely a neck.
WELL_SEEN = 2000  # Accepted fresh draws, after which even a poor q has shown enough to dig from.
UNDERFLOW = 1e-80  # A neck's width, over the whole target's, whose square is about to leave floating point.
# With many coordinates there are ever more false leads. They may cost this share of the calls so far.
WASTE_SHARE, LEAST_WASTE = 0.15, 4000


def is_due(learned: Learned, epoch: Epoch, kept: bool) -> bool:
    """Before an epoch is `kept`, and when a good q meets a larger weight than it has answered for."""
    log_w = epoch.fresh_log_weights()
    top = log_w.max(initial=-np.inf)
    if not top > learned.tried:
        return False
    if kept and learned.tried == -np.inf:
        return True
    tried, taken = epoch.counts_by_move()
    good = epoch.index > 1 and taken[FRESH] > min(tried[FRESH] / 2, WELL_SEEN)
    return bool((kept or good) and np.exp(log_w - top).mean() < 1 / max(RARE / 2, log_w.size / 1000))


@dataclass
class _Trial:
    scouts: Scouts
    learned: Learned
    proposal: Proposal  # With the patches so far.
    known: Examples  # Points that are typical of where they lie.
    log_evidence: float  # Of what the epoch has seen.
    least: float  # A negligible share of it.
    most_waste: float
    missed: float = 0.0  # The share that lies where q is too thin even for a default run.
    lost: str | None = None  # The problem, if a dig lost its way in a neck that still held mass.

    @property
    def log_least(self) -> float:
        return self.log_evidence + math.log(self.least)

    def add(self, patch: Patch) -> None:
        """Keep a patch for later fits, and join it to q if q needs it now."""
        old, layout = self.proposal, self.scouts.target.layout
        if not patch.log_mass > self.log_least - 1:
            return
        self.learned = replace(self.learned, patches=(*self.learned.patches, patch))
        if len(self.learned.patches) > MOST_PATCHES:
            raise too_many_parts(layout, patch.examples, self.known)
        if patch.log_mass > self.log_least + 1:
            self.known = pool(self.known, _typical(patch.examples, self.scouts.rng))
        if patch.is_needed(old.q, self.log_evidence, self.least):
            self.missed += patch.missed(old.q, self.log_evidence, RARE)
            fence = within(
                fence_around(layout, np.vstack([patch.examples.u, self.known.u])), self.scouts.fence
            )
            fence = np.array([np.minimum(fence[0], old.fence[0]), np.maximum(fence[1], old.fence[1])])
            self.proposal = old._replace(q=patch.added_to(old.q, self.log_evidence), fence=fence)

    def dig_edges(self, examples: Examples) -> None:
        layout, waste = self.scouts.target.layout, 0
        for frontier, narrows in suspect_edges(examples, ~(layout.integer | layout.circular)):
            if frontier.edge in self.learned.dug or (waste > self.most_waste and not narrows):
                continue
            calls, missed, last, log_left = self.scouts.calls, self.missed, examples, np.inf
            for patch in dig(self.scouts, frontier, examples, self.log_least):
                self.add(patch)
                last, log_left = patch.examples, patch.log_mass
                if (np.ptp(last.u, axis=0) < UNDERFLOW * np.ptp(examples.u, axis=0)).any():
                    raise endless_neck(layout, last, frontier)
            if log_left < self.log_least:
                self.learned = replace(self.learned, dug=(*self.learned.dug, frontier.edge))
            elif log_left > self.log_least + math.log(TOLERANCE):
                if is_too_narrow(self.scouts, frontier.deepest(last), examples):
                    raise endless_neck(layout, last, frontier)
                if np.median(last.log_p[frontier.depth(last.u) > 0]) > np.median(examples.log_p) + NECK_RISE:
                    self.lost = str(lost_neck(layout, last, frontier))
            if self.missed > UPHEAVAL:
                return
            if self.missed < missed + self.least and not narrows:
                waste += self.scouts.calls - calls

    def hunt_edges(self, thin: float) -> None:
        """An edge is hunted again after each patch that it led to, or that lies beyond it."""
        every = edges(self.known.u.shape[1])
        undug = np.array([tuple(edge) not in self.learned.dug for edge in every.tolist()])
        chosen, extremes = undug.copy(), np.full(len(every), np.inf)
        slight: list[Mixture] = []  # Regions that proved to hold next to nothing.
        waste = 0
        while chosen.any() and self.missed < UPHEAVAL:
            known = features(self.proposal.q, self.known.u, self.known.log_p)
            last, extremes = extremes, (every[:, 1] * known[:, every[:, 0]]).max(axis=0)
            chosen |= (extremes > last) & undug
            finds, led = hunt(self.scouts, self.proposal, known, every[chosen], thin)
            led, chosen = np.flatnonzero(chosen)[led], np.zeros(len(every), bool)
            for row in np.argsort(-finds[:, LOG_W], kind="stable"):
                if self.missed > UPHEAVAL or waste > self.most_waste:
                    return
                if self._log_weight(finds[row], slight) < thin - 0.5:
                    continue
                calls = self.scouts.calls
                patch = mend(self.scouts, self.proposal, finds[row], thin - 0.7, self.log_least)
                if patch.log_mass > self.log_least:
                    self.add(patch)
                    chosen[[led[row], LOG_W]] = True
                else:
                    slight.append(patch.q)
                    waste += self.scouts.calls - calls

    def _log_weight(self, find: np.ndarray, slight: list[Mixture]) -> float:
        """log p/q, after all that was found since. q is bound to be thin in a corner of an integer's cell."""
        u = find[:LOG_P]
        both = np.array([u, np.where(self.scouts.target.layout.integer, u.round(), u)])
        log_q = [
            self.proposal.q.log_density(both),
            *(q.log_density(both) + math.log(self.least) for q in slight),
        ]
        return float(find[LOG_P] - np.max(log_q))


@np.errstate(all="ignore")
def on_trial(
    driver: Driver, fence: np.ndarray, learned: Learned, epoch: Epoch, kept: bool, calls: int
) -> tuple[Learned, Proposal | None]:
    """What was learned in at most `calls` calls, and a patched proposal if the epoch's own will not do.

    An epoch that is not to be `kept` gets no hunt: its refit mends most of what a hunt would find.
    """
    settings, layout, q = driver.settings, driver.target.layout, epoch.proposal.q
    rng, least = settings.stream(TRIAL, epoch.index, epoch.length), negligible_mass(settings.planned_ess)
    spent = driver.target.tally.evaluations
    scouts = Scouts(driver, fence, spent + calls, rng)
    log_w = epoch.fresh_log_weights().ravel()
    log_evidence = log_mean_exp(log_w)
    rare = max(RARE, settings.planned_ess / 60, log_w.size / 300)  # A longer run visits rarer regions.
    with one_blas_thread():
        visited = visited_examples(layout, epoch, rng)
        median, large = quantiles(visited.log_p - q.log_density(visited.u), visited.weight, [0.5, 0.9])
        examples = pool(learned.examples, examples_from(layout, settings, epoch, rng))
        patches = [p.examples for p in learned.patches if p.log_mass > log_evidence + math.log(least) + 1]
        known = pool(visited, *(_typical(own, rng) for own in [examples, *patches]))
        most_waste = max(LEAST_WASTE, WASTE_SHARE * spent)
        trial = _Trial(scouts, learned, epoch.proposal, known, log_evidence, least, most_waste)
        try:
            trial.dig_edges(examples)
            if kept:
                thin = median + 2 * min(large - median, 1) + THIN
                trial.hunt_edges(max(thin, log_evidence + math.log(rare) - 2))
        except Unfinished as cause:
            return replace(learned, problem=str(cause)), None
        new = trial.learned.patches[len(learned.patches) :]
        if sum(patch.missed(q, log_evidence, rare) for patch in new) > TOLERANCE * least:
            patched = learned_proposal(
                layout, trial.proposal.q, epoch.acceptance_by_move(), trial.proposal.fence
            )
            # The new epoch sees further than these digs did, so it digs again.
            return replace(trial.learned, dug=learned.dug, tried=-np.inf), patched
    if kept and trial.lost:
        return replace(learned, problem=trial.lost), None
    answered = max(log_evidence + math.log(rare), log_w.max() + 0.5)
    return replace(trial.learned, tried=answered if kept else -np.inf), None


def _typical(examples: Examples, rng: np.random.Generator) -> Examples:
    """The points that a resampling by weight keeps."""
    return examples.scaled(rng.random(len(examples.weight)) < 2 * examples.weight)
