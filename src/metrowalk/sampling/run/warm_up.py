"""Between epochs: put the last one's points in the archive, adapt q, and make the next proposal of it."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.explore.differences import conditional_sds
from metrowalk.sampling.explore.modes import HEAVY
from metrowalk.sampling.explore.probe import OutOfCalls, Probe
from metrowalk.sampling.explore.survey import Survey
from metrowalk.sampling.mcmc import kernel
from metrowalk.sampling.mcmc.epoch import Epoch
from metrowalk.sampling.mcmc.kernel import INDEPENDENT, LOG_Q, SIZES, Proposal
from metrowalk.sampling.mcmc.moves import learned_proposal, progress_per_move
from metrowalk.sampling.proposal.archive import Archive
from metrowalk.sampling.proposal.axes import linear_factor
from metrowalk.sampling.proposal.fitted import Fitted, Member
from metrowalk.sampling.proposal.points import effective_size, thinned
from metrowalk.sampling.run.adapt import adapt, fall_back
from metrowalk.sampling.run.growth import MOST_HINTS, mode_member
from metrowalk.sampling.run.learning import Learned, Learning
from metrowalk.sampling.settings import FIT, Settings
from metrowalk.sampling.workers.blas import one_blas_thread

MOST_POINTS = 5000  # Of an epoch's candidates, and of its states, that go to the archive.
POOR = 0.25  # An acceptance rate of independence proposals, below which plain normals may do better.


def first_fit(layout: Layout, survey: Survey) -> Learned:
    """The normal of the heaviest mode, of each other heavy one that is sharp, and of a few heavy hints."""
    hints = np.flatnonzero(~survey.sharp & (survey.log_mass > survey.log_mass[0] - HEAVY))[:MOST_HINTS]
    modes = np.union1d([0, *hints], np.flatnonzero(survey.heavy))
    members = tuple(mode_member(survey, k, layout.logarithmic) for k in modes)
    return Learned(
        Fitted(members, Archive.empty(layout.dimension)), modes, np.empty((0, layout.dimension + 2))
    )


def warm_up(
    target: Target,
    settings: Settings,
    survey: Survey,
    learned: Learned,
    epoch: Epoch | None,
    calls: int,
    refit: bool = True,
) -> tuple[Survey, Learned, Proposal]:
    """Adapt in at most `calls` calls. Without `refit`, only the epoch's large weights are looked into."""
    layout, spent, ess = target.layout, target.tally.evaluations, settings.planned_ess
    rng = settings.stream(FIT, *((epoch.index, epoch.length) if epoch else ()))
    target.stage = "fitting"
    learned, before, states = replace(learned), np.inf, np.empty((0, layout.dimension))
    learning = Learning(Probe(target, survey.truncation, spent + calls, rng), survey, ess, learned)
    # Threads only slow these small products down, and would let the machine's size change their rounding.
    with one_blas_thread():
        if epoch is not None:
            states, members = epoch.states[:, -layout.dimension :], learned.fitted.members
            if refit:
                learned.modes = np.setdiff1d(
                    learned.modes, np.flatnonzero(survey.weighty(learned.fitted.archive))
                )  # q may have left one since.
                members = tuple(
                    Member(m.component, m.rivals, 0, True, m.loss, min(m.rounds, 1), min(m.stalls, 2))
                    for m in members
                )
            learned.fitted = Fitted(
                members, _with_epoch(learned.fitted.archive, layout, settings, epoch, rng)
            )
            before = learned.fitted.cost if learned.covered else np.inf
            if refit and epoch.acceptance_by_move()[INDEPENDENT] < POOR and not target.noisy:
                fall_back(learning)
        # Importance sampling and the chains take turns, so that neither wastes many more calls.
        turn = max(spent, 10 * max(ess, 1000) + 100 * sum(c.size for c in learned.fitted.components))
        with suppress(OutOfCalls, np.linalg.LinAlgError):  # Either way, the chains take over.
            if not survey.problems:
                adapt(learning, spent + turn)
        fitted = learned.fitted
        if refit:
            learned.settled = 0.8 * before < fitted.cost < 30 or fitted.loss < 1.25 * learned.noise
        learning.move_truncation(states)
        acceptance = _expected_acceptance(fitted.loss, learned.noise, epoch)
        proposal = learned_proposal(
            layout,
            fitted.q,
            conditional_sds(linear_factor(fitted.heaviest)),
            acceptance,
            learning.probe.truncation,
        )
    return learning.survey, learned, proposal


def _expected_acceptance(variance: float, noise: float, epoch: Epoch | None) -> np.ndarray:
    """Of each move: as in the last epoch, or else as where log p/q is normal with this `variance`.

    `noise` refuses every move alike, so its part is left out.
    """
    variance = max(0, variance - noise)
    expected = np.append([math.erfc(b * math.sqrt(variance) / 2) for b in SIZES], 0.4)
    if epoch is None:
        return expected
    tried, taken = epoch.counts_by_move()
    seen = np.minimum(1, (taken / math.erfc(math.sqrt(noise) / 2) + 5 * expected) / (tried + 5))
    seen[INDEPENDENT] = max(seen[INDEPENDENT], (seen[INDEPENDENT] + expected[INDEPENDENT]) / 2)
    return seen


def _with_epoch(
    archive: Archive, layout: Layout, settings: Settings, epoch: Epoch, rng: np.random.Generator
) -> Archive:
    """The independence proposals, accepted or not; and unless they are a good sample, the states too."""
    log_w = epoch.importance_log_weights().ravel()
    weight = np.exp(log_w - log_w.max(initial=-1e300))
    if weight.any():
        u, log_p, count = _candidates(settings, epoch, rng)
        archive = archive.with_draws(epoch.proposal.q, u, log_p, count, len(log_w))
    if effective_size(weight) < 0.2 * len(weight) or not weight.any():
        archive = archive.with_states(*_states(layout, epoch, rng))
    return archive


def _candidates(settings: Settings, epoch: Epoch, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Some of the independence proposals, their log densities and counts. Their noise makes them again."""
    d, independent = len(epoch.proposal.coordinates), epoch.moves(0, epoch.length) == INDEPENDENT
    log_w = np.where(independent, epoch.log_weights[:, : epoch.length], -np.inf)
    weight = np.exp((log_w - log_w.max()) / 2)
    rows, chance = thinned((weight / weight.mean() + independent).ravel(), 2 * MOST_POINTS, rng)
    chain, step = np.unravel_index(rows, log_w.shape)
    u, log_p = np.empty((len(rows), d)), log_w[chain, step]
    for begin, end in epoch.blocks(0, epoch.length):
        here = (step >= begin) & (step < end)
        moves, noise = epoch.moves(begin, end), epoch.noise(settings, range(epoch.chains), begin, end)
        points = np.zeros((epoch.chains, len(moves), epoch.states.shape[1]))
        steps, scratch = np.unique(step[here] - begin), epoch.proposal.q.scratch()
        kernel.propose_steps(epoch.proposal, moves, steps, epoch.states, points, noise, scratch)
        points = points[chain[here], step[here] - begin]
        u[here], log_p[here] = points[:, -d:], log_p[here] + points[:, LOG_Q]
    inside = ((u > epoch.proposal.truncation[0]) & (u < epoch.proposal.truncation[1])).all(axis=1)
    return u[inside], np.where(np.isnan(log_p), -np.inf, log_p)[inside], 1 / chance[inside]


def _states(layout: Layout, epoch: Epoch, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Some of the chains' states after the first quarter, their log densities and counts."""
    begin = epoch.length // 4
    arrivals = epoch.accepted[:, begin : epoch.length].copy()
    arrivals[:, 0] = True
    chain, step = np.nonzero(arrivals)
    held = np.diff(np.flatnonzero(arrivals), append=arrivals.size).astype(float)
    rows, chance = thinned(held, MOST_POINTS, rng) if len(held) > MOST_POINTS else (np.arange(len(held)), 1.0)
    draws, held = epoch.draws[chain[rows], begin + step[rows]], held[rows] / chance
    u = layout.unconstrain(draws[:, 1 : 1 + len(layout.entries)])
    u[:, layout.integer] += rng.random((len(u), np.count_nonzero(layout.integer))) - 0.5
    log_p = draws[:, 0] + layout.constrain(u)[1]
    progress, taken = progress_per_move(layout.dimension), epoch.counts_by_move()[1]
    size = min(effective_size(held), epoch.chains + 0.75 * taken @ (progress / (2 - progress)))
    sound = np.isfinite(log_p)
    return u[sound], log_p[sound], held[sound] * size / held.sum()
