"""Look beyond each edge of what has been seen for places where q is far too thin.

A walker starts at the most extreme point known, in a coordinate, the density or the weight, and may not go
back. If real mass hides out there, it is nearly all that the walker has left, so the walker comes to it.
"""

import numpy as np

from metrowalk.sampling.kernel import Proposal
from metrowalk.sampling.trial.scouts import LOCAL_MOVES, LOG_P, LOG_W, Scouts, Walls

WALKERS = 24  # For the edges together, and at least one for each.
HEAVIEST = 8  # Further walkers, from the points of largest weight.
ROUNDS = 5  # After each, a walker's wall moves up to it.


def edges(dimension: int) -> np.ndarray:
    """Each edge's feature and sign. That of the weight is the last."""
    both = [(feature, sign) for feature in [*range(dimension), LOG_P] for sign in (-1, 1)]
    return np.array([*both, (LOG_W, 1)])


def hunt(
    scouts: Scouts, proposal: Proposal, known: np.ndarray, chosen: np.ndarray, thin: float
) -> tuple[np.ndarray, np.ndarray]:
    """The features of points where log w is above `thin`, and which of the `chosen` edges led to each."""
    counts = np.where(chosen[:, 0] == LOG_W, HEAVIEST, max(1, WALKERS // (2 * known.shape[1] - 2)))
    order = np.argsort(-chosen[:, 1] * known[:, chosen[:, 0]], axis=0, kind="stable")
    at = known[np.concatenate([np.resize(rows, count) for rows, count in zip(order.T, counts, strict=True)])]
    edge, walking = np.repeat(np.arange(len(chosen)), counts), proposal._replace(cycle=LOCAL_MOVES)
    for _ in range(ROUNDS):
        rows = np.flatnonzero(at[:, LOG_W] < thin)
        if len(rows) == 0:
            break
        feature, sign = chosen[edge[rows]].T
        walls = Walls(proposal.q, feature, sign, sign * at[rows, feature])
        _, at[rows] = scouts.walk(walking, at[rows], walls, len(LOCAL_MOVES))
    found = at[:, LOG_W] >= thin
    return at[found], edge[found]
