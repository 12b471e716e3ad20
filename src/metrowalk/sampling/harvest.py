"""Turn one epoch's candidates and states into weighted examples of the target."""

import math

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling import kernel
from metrowalk.sampling.epoch import Epoch
from metrowalk.sampling.fitting.examples import Examples, kish, pool
from metrowalk.sampling.kernel import FRESH, LOG_Q
from metrowalk.sampling.proposals import progress_per_move
from metrowalk.sampling.settings import Settings

MOST_EXAMPLES = 12_000  # Bounds the time of a fit.


def examples_from(layout: Layout, settings: Settings, epoch: Epoch, rng: np.random.Generator) -> Examples:
    """The fresh candidates; and unless those are a good importance sample, the states too."""
    log_weights = epoch.fresh_log_weights()
    fresh = _fresh_examples(settings, epoch, log_weights, rng)
    if fresh.worth > 0.3 * log_weights.size:
        return fresh
    visited = visited_examples(layout, epoch, rng)
    both = pool(fresh, visited)
    return both.scaled(max(fresh.worth, visited.worth) / both.worth)  # They are no independent samples.


def _fresh_examples(
    settings: Settings, epoch: Epoch, log_weights: np.ndarray, rng: np.random.Generator
) -> Examples:
    """The fresh candidates, accepted or not, as an importance sample. Their noise makes them again."""
    d = len(epoch.proposal.coordinates)
    parts = [Examples(np.empty((0, d)), np.empty(0), np.empty(0))]
    top = log_weights.max(initial=-np.inf)
    if top == -np.inf:
        return parts[0]
    weights = np.exp(log_weights - top)
    cap = weights.mean() * math.sqrt(weights.size)  # Truncated importance sampling (Ionides 2008).
    weights = np.minimum(weights, cap)
    unit = kish(weights.ravel()) / weights.sum()
    for begin, end in epoch.blocks(0, epoch.length):
        moves, noise = epoch.moves(begin, end), epoch.noise(settings, range(epoch.chains), begin, end)
        fresh = np.flatnonzero(moves == FRESH)
        points = np.zeros((epoch.chains, len(moves), epoch.states.shape[1]))
        kernel.propose_steps(
            epoch.proposal, moves, fresh, epoch.states, points, noise, epoch.proposal.q.scratch()
        )
        rows, own = points[:, fresh].reshape(-1, points.shape[2]), epoch.log_weights[:, begin + fresh].ravel()
        part = Examples(rows[:, -d:], own + rows[:, LOG_Q], np.minimum(np.exp(own - top), cap))
        parts.append(part.scaled(unit))
    return pool(*parts).scaled(1.0).thinned(2 * MOST_EXAMPLES, rng)


def visited_examples(layout: Layout, epoch: Epoch, rng: np.random.Generator) -> Examples:
    """The chains' states after the first quarter, each weighted by how long it was held."""
    begin = epoch.length // 4
    arrivals = epoch.accepted[:, begin : epoch.length].copy()
    arrivals[:, 0] = True
    chain, step = np.nonzero(arrivals)
    held = np.diff(np.flatnonzero(arrivals), append=arrivals.size).astype(float)
    draws = epoch.draws[chain, begin + step]
    u = layout.unconstrain(draws[:, 1 : 1 + len(layout.entries)])
    u[:, layout.integer] += rng.random((len(u), np.count_nonzero(layout.integer))) - 0.5
    log_p = draws[:, 0] + layout.constrain(u)[1]

    # A random walk takes about 4 variances of squared jumps for each independent draw.
    low, middle, high = np.quantile(u, [0.16, 0.5, 0.84], axis=0)
    tame = np.arcsinh((u - middle) / (high - low + 1e-300))
    jumps = (np.diff(tame, axis=0)[np.diff(chain) == 0] ** 2).sum(axis=0) / (4 * tame.var(axis=0) + 1e-300)
    progress, taken = progress_per_move(layout.dimension), epoch.counts_by_move()[1]
    worth = min(kish(held), epoch.chains + max(np.median(jumps), 0.75 * taken @ (progress / (2 - progress))))
    examples = Examples(u, log_p, held).scaled(np.isfinite(log_p) * worth / held.sum())
    return examples.thinned(2 * MOST_EXAMPLES, rng)
