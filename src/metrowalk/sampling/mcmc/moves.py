"""Assemble the kernel's `Proposal`: which moves to make, and how often."""

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.mcmc.kernel import COORDINATE, CUSTOM, INDEPENDENT, RANDOM_WALK, SIZES, Proposal
from metrowalk.sampling.mcmc.random_walk import RandomWalk
from metrowalk.sampling.proposal.component import normal
from metrowalk.sampling.proposal.mixture import Mixture, mixture
from metrowalk.sampling.settings import CustomProposal

CLEARANCE = 2.5  # In a log: a factor of 12.
CYCLE = 256  # Steps, of which every kind of move has at least one.


def users_proposal(layout: Layout, proposal: RandomWalk | CustomProposal) -> Proposal:
    identity = np.eye(layout.dimension)
    move, step = (
        (RANDOM_WALK, proposal.factor(layout)) if isinstance(proposal, RandomWalk) else (CUSTOM, identity)
    )
    unused = mixture([normal(0.0, np.zeros(1), np.eye(1))])
    return Proposal(
        np.array([move], np.int8),
        unused,
        np.empty((2, 0)),
        step,
        np.arange(0),
        layout.entries,
        layout.coordinates,
        layout.priors,
    )


def progress_per_move(dimension: int) -> np.ndarray:
    """One less the correlation between a state and the candidate, for each learned move."""
    return np.append(1 - np.sqrt(1 - SIZES**2), 0.5 / dimension)


def truncation_around(layout: Layout, points: np.ndarray) -> np.ndarray:
    """Lower and upper limits for q's candidates, well clear of the `points`.

    A Student t in a log is a rate of e^40 once in a while, and an ODE solver would never return from that.
    """
    middle = np.median(points, axis=0)
    span = np.array([middle - points.min(axis=0), points.max(axis=0) - middle])
    truncation = middle + np.array([[-1], [1]]) * (span + np.maximum(CLEARANCE, span))
    truncation = np.where(layout.logarithmic, truncation, [[-np.inf], [np.inf]])
    # The priors' range is a truncation too, unless the points lead towards its end.
    box = layout.prior_box
    inside = np.array([[-1], [1]]) * (box - middle) > 1.3 * span
    return within(truncation, np.where(inside, box, [[-np.inf], [np.inf]]))


def within(truncation: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.array([np.maximum(truncation[0], other[0]), np.minimum(truncation[1], other[1])])


def learned_proposal(
    layout: Layout, q: Mixture, widths: np.ndarray, acceptance: np.ndarray, truncation: np.ndarray
) -> Proposal:
    """The moves for `q`, given each coordinate's conditional SD and each move's expected acceptance rate."""
    d, refused = layout.dimension, 1 - acceptance[INDEPENDENT]
    odds = (acceptance * progress_per_move(d)) ** 3 + 1e-30
    odds[INDEPENDENT] *= (
        2  # Independence proposals win ties: they come in batches, cross between modes and give the evidence.
    )
    # Where independence proposals often fail, q is too thin somewhere. Only pCN steps lead out of there.
    least = np.full(len(odds), 1 + 20 * refused**3)
    least[INDEPENDENT], least[1:3] = CYCLE / 8, least[1:3] + CYCLE * 0.4 * min(refused, 0.6) ** 2
    least[COORDINATE] += layout.integer.any() * CYCLE * 0.4 * refused**2
    counts = np.floor(least + max(0, CYCLE - least.sum()) * odds / odds.sum()).astype(int)

    local = np.repeat(np.arange(1, len(counts)), counts[1:])
    places = np.concatenate([(np.arange(count) + 0.5) / count for count in counts[1:]])
    cycle = np.full(CYCLE, INDEPENDENT, np.int8)
    cycle[((np.arange(len(local)) + 0.5) * CYCLE / len(local)).astype(int)] = local[
        np.argsort(places, kind="stable")
    ]

    turns = np.repeat(np.arange(d), np.where(layout.integer, 4, 1))
    return Proposal(
        cycle, q, truncation, np.diag(2.0 * widths), turns, layout.entries, layout.coordinates, layout.priors
    )
