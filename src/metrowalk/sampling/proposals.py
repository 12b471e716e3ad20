"""Assemble the kernel's `Proposal`: which moves to make, and how often."""

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.fitting.examples import Examples
from metrowalk.sampling.kernel import COORDINATE, CUSTOM, FRESH, RANDOM_WALK, SIZES, Proposal
from metrowalk.sampling.mixture import Mixture, unbent
from metrowalk.sampling.random_walk import RandomWalk
from metrowalk.sampling.settings import CustomProposal

CLEARANCE = 2.5  # In a log: a factor of 12.
EDGE_SHARE = 5e-4
CYCLE = 256  # Steps, of which every kind of move has at least one.


def users_proposal(layout: Layout, proposal: RandomWalk | CustomProposal) -> Proposal:
    identity = np.eye(layout.dimension)
    move, step = (
        (RANDOM_WALK, proposal.factor(layout)) if isinstance(proposal, RandomWalk) else (CUSTOM, identity)
    )
    unused = unbent(np.zeros(1), np.eye(1))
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


def fence_around(layout: Layout, points: np.ndarray, examples: Examples | None = None) -> np.ndarray:
    """Lower and upper limits for q's candidates, well clear of the `points` and of any examples.

    A Student t in a log is a rate of e^40 once in a while, and an ODE solver would never return from that.
    """
    seen, weight = points, np.zeros(len(points))
    if examples is not None:
        seen, weight = np.vstack([examples.u, seen]), np.append(examples.weight, weight)
    middle, fence = np.median(seen, axis=0), []
    for side in -1, 1:
        outward = side * (seen - middle)
        span = outward.max(axis=0)
        heavy = weight @ (outward > 0.85 * span) > EDGE_SHARE * weight.sum()  # The tail may go on far beyond.
        fence.append(middle + side * (span + np.maximum(CLEARANCE, np.where(heavy, 10, 1) * span)))
    return np.where(layout.logarithmic, fence, [[-np.inf], [np.inf]])


def within(fence: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.array([np.maximum(fence[0], other[0]), np.minimum(fence[1], other[1])])


def learned_proposal(layout: Layout, q: Mixture, acceptance: np.ndarray, fence: np.ndarray) -> Proposal:
    """The moves for `q`, given the acceptance rate expected of each."""
    d, refused = layout.dimension, 1 - acceptance[FRESH]
    odds = (acceptance * progress_per_move(d)) ** 3 + 1e-30
    odds[FRESH] *= 2  # Fresh draws win ties: they come in batches, cross between modes and give the evidence.
    # Where fresh draws often fail, q is too thin somewhere, and only local steps get a chain out of there.
    least = np.full(len(odds), 1 + 20 * refused**3)
    least[FRESH] = CYCLE / 8
    least[COORDINATE] += layout.integer.any() * CYCLE * 0.4 * refused**2
    counts = np.floor(least + max(0, CYCLE - least.sum()) * odds / odds.sum()).astype(int)

    local = np.repeat(np.arange(1, len(counts)), counts[1:])
    places = np.concatenate([(np.arange(count) + 0.5) / count for count in counts[1:]])
    cycle = np.full(CYCLE, FRESH, np.int8)
    cycle[((np.arange(len(local)) + 0.5) * CYCLE / len(local)).astype(int)] = local[
        np.argsort(places, kind="stable")
    ]

    turns = np.repeat(np.arange(d), np.where(layout.integer, 4, 1))
    return Proposal(
        cycle, q, fence, coordinate_steps(q), turns, layout.entries, layout.coordinates, layout.priors
    )


def coordinate_steps(q: Mixture) -> np.ndarray:
    """On a diagonal: each coordinate's SD given the others, times the best step of a one-dimensional walk."""
    frame = q.linear_frame(int(q.weight.argmax()))
    size = np.linalg.norm(frame, axis=1)
    return np.diag(2.0 * size / np.linalg.norm(np.linalg.pinv(np.nan_to_num(frame / size[:, None])), axis=0))
