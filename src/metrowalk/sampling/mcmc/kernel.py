"""The Metropolis-Hastings step: propose a candidate, evaluate the density, accept or stay.

Every run goes through `propose` and `accept`. They draw no random numbers of their own: a step is a
function of the state and of one row of `Noise`. `walk` loops over them for a compiled density, and
`chains.py` calls them for a batch of chains around any other.

A point, whether state or candidate, is one row of floats:

    LOG_Q, LOG_JACOBIAN, HASTINGS, VALUE, x on the user's scale, by-products, u on the sampler's scale
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from metrowalk.compiling import compiled
from metrowalk.parameters.kinds import LARGEST_INTEGER
from metrowalk.parameters.transform import CIRCLE, INTEGER, PLAIN, constrain
from metrowalk.sampling.proposal.mixture import PARTS, RADII, Mixture, Z, evaluate, from_normal, to_normal

LOG_Q, LOG_JACOBIAN, HASTINGS, VALUE, X = range(5)

# A move below COORDINATE leaves the learned proposal q invariant, and has the size b that is listed here.
# b = 1 is an independence proposal from q, and as b goes to 0 the move becomes a random walk.
SIZES = np.array([1.0, 0.75, 0.35, 0.12, 0.03])
INDEPENDENT = 0
COORDINATE = len(SIZES)  # A symmetric step in one coordinate.
RANDOM_WALK = COORDINATE + 1  # The textbook's symmetric normal step.
CUSTOM = COORDINATE + 2  # The user's function makes the candidate and its Hastings term.
LONGEST_IN_A_LOG = 12.0  # Of a coordinate move. At a rate of e^60 an ODE solver would never return.


def point_rows(
    log_q: np.ndarray,
    log_jacobian: np.ndarray,
    value: np.ndarray,
    x: np.ndarray,
    by_products: Sequence[np.ndarray],
    u: np.ndarray,
) -> np.ndarray:
    """Points in the layout above, one a row."""
    flat = (each.reshape(len(u), -1) for each in by_products)
    return np.column_stack([log_q, log_jacobian, np.zeros(len(u)), value, x, *flat, u])


class Proposal(NamedTuple):
    """All that a move needs. It is frozen for a whole epoch."""

    cycle: np.ndarray  # Step n makes the move cycle[n % len(cycle)].
    q: Mixture
    truncation: (
        np.ndarray
    )  # Lower and upper limits of u, beyond which q is 0. Only coordinate moves cross them.
    step: np.ndarray  # A random walk's Cholesky factor. Coordinate moves use its diagonal.
    turns: np.ndarray  # A coordinate move picks one of these coordinates.
    entries: np.ndarray  # The layout: how x comes from u.
    coordinates: np.ndarray
    priors: np.ndarray


class Noise(NamedTuple):
    """The random numbers of some steps, as (chain, step, ...)."""

    normal: np.ndarray
    exponential: np.ndarray  # -log of the uniform number that decides acceptance.
    uniform: np.ndarray  # Picks a component or a coordinate.
    chi_square: np.ndarray  # With q's degrees of freedom; d more for a pCN step.


@compiled(_nrt=False, forceinline=True)
def propose(
    proposal: Proposal,
    move: int,
    state: np.ndarray,
    candidate: np.ndarray,
    noise: Noise,
    chain: int,
    n: int,
    scratch: np.ndarray,
) -> None:
    """Fill in `candidate`, all but its density. Outside the bounds its log Jacobian is -inf."""
    normal = noise.normal[chain, n]
    d = len(normal)
    u, new = state[len(state) - d :], candidate[len(state) - d :]
    if move == RANDOM_WALK:
        for i in range(d):
            step = 0.0
            for j in range(i + 1):
                step += proposal.step[i, j] * normal[j]
            new[i] = u[i] + step
    elif move == COORDINATE:
        t = normal[0] * np.sqrt(proposal.q.df / noise.chi_square[chain, n])
        _step_in_one_coordinate(proposal, u, new, t, noise.uniform[chain, n])
        candidate[LOG_Q] = evaluate(proposal.q, new, scratch)
    else:
        uniform, chi_square = noise.uniform[chain, n], noise.chi_square[chain, n]
        candidate[LOG_Q] = _step_within_q(
            proposal.q, SIZES[move], u, new, normal, uniform, chi_square, scratch
        )
    candidate[LOG_JACOBIAN] = constrain(proposal.entries, proposal.priors, new, candidate[X:])
    if move <= COORDINATE and _is_beyond(proposal.truncation, new):
        candidate[LOG_Q] = -np.inf
        if move < COORDINATE:
            candidate[LOG_JACOBIAN] = -np.inf
    candidate[HASTINGS] = 0.0
    candidate[VALUE] = -np.inf


@compiled(_nrt=False, forceinline=True)
def accept(move: int, state: np.ndarray, candidate: np.ndarray, exponential: float, draw: np.ndarray) -> bool:
    """Move to the candidate with probability min(1, ratio), and record where the chain then is."""
    hastings = state[LOG_Q] - candidate[LOG_Q] if move < COORDINATE else candidate[HASTINGS]
    log_ratio = (candidate[VALUE] - state[VALUE]) + (candidate[LOG_JACOBIAN] - state[LOG_JACOBIAN]) + hastings
    accepted = (-exponential < log_ratio) & (candidate[VALUE] < np.inf)  # False for NaN.
    for i in range(len(state)):
        here, there = state[i], candidate[i]
        state[i] = there if accepted else here
    for i in range(len(draw)):
        draw[i] = state[VALUE + i]
    return accepted


@compiled(_nrt=False)
def _is_beyond(truncation: np.ndarray, u: np.ndarray) -> bool:
    beyond = False
    for i in range(len(u)):
        beyond |= (u[i] < truncation[0, i]) | (u[i] > truncation[1, i])
    return beyond


@compiled(_nrt=False)
def _step_within_q(
    q: Mixture,
    b: float,
    u: np.ndarray,
    new: np.ndarray,
    normal: np.ndarray,
    uniform: float,
    chi_square: float,
    scratch: np.ndarray,
) -> float:
    """A step that is reversible for q: draw a part of q and its t scale s given u, then mix z with noise.

    This is the preconditioned Crank-Nicolson step, z' = sqrt(1 - b²) z + b s normal. Return log q(new).
    """
    z, independent = (
        scratch[Z],
        b == 1,
    )  # An independence proposal forgets u, and takes the part from q itself.
    log_q = 0.0 if independent else evaluate(q, u, scratch)
    k, heavy = 0, 0
    for part in range(q.share.size):
        k, heavy = part // 2, part % 2
        uniform -= q.share[k, heavy] if independent else np.exp(scratch[PARTS, part] - log_q)
        if uniform < 0:
            break
    radius2 = 0.0 if independent else scratch[RADII, 2 * k + 1]
    if not independent:
        to_normal(q, k, u, scratch)
    s, aimed2 = np.sqrt((q.df + radius2) / chi_square), 0.0
    for i in range(len(u)):
        scale = s * q.reach[k, i] if heavy else 1.0
        z[i] = b * scale * normal[i] + (0.0 if independent else np.sqrt(1 - b * b) * z[i])
        aimed2 += z[i] * z[i]
    from_normal(q, k, z, new, scratch)
    log_q = evaluate(q, new, scratch)
    # Far out, rounding can break the map, and then `new` is no draw from q. NaN puts it out of bounds.
    if not abs(scratch[RADII, 2 * k] - aimed2) < 0.1 + 0.01 * aimed2:
        new[0] = np.nan
    return log_q


@compiled(_nrt=False)
def _step_in_one_coordinate(
    proposal: Proposal, u: np.ndarray, new: np.ndarray, t: float, uniform: float
) -> None:
    """A symmetric step that owes nothing to q. It wraps round a circle, and round an integer's range."""
    for j in range(len(u)):
        new[j] = u[j]
    i = proposal.turns[int(uniform * len(proposal.turns))]
    entry, step = proposal.coordinates[i], proposal.step[i, i] * t
    begin, width, wraps = entry["cut"], entry["upper"] - entry["lower"], entry["kind"] == CIRCLE
    if entry["kind"] == INTEGER:
        begin, width = entry["lower"] - 0.5, width + 1
        wraps = width < LARGEST_INTEGER / 2  # Otherwise a bound is only ours, and far beyond any sane call.
        step = math.copysign(1 + np.floor(abs(step)) % max(width - 1, 1.0), step)
    elif not wraps and entry["kind"] != PLAIN:
        step = min(max(step, -LONGEST_IN_A_LOG), LONGEST_IN_A_LOG)
    new[i] += step
    if wraps:
        new[i] -= width * np.floor((new[i] - begin) / width)


@compiled(_nrt=False)
def propose_steps(
    proposal: Proposal,
    moves: np.ndarray,
    steps: np.ndarray,
    states: np.ndarray,
    candidates: np.ndarray,
    noise: Noise,
    scratch: np.ndarray,
) -> None:
    """Every chain's candidates for `steps`: one pCN step, or any number of independence proposals."""
    for chain in range(len(states)):
        for n in steps:
            propose(proposal, moves[n], states[chain], candidates[chain, n], noise, chain, n, scratch)


@compiled(_nrt=False)
def accept_steps(
    moves: np.ndarray,
    begin: int,
    end: int,
    states: np.ndarray,
    candidates: np.ndarray,
    exponential: np.ndarray,
    draws: np.ndarray,
    accepted: np.ndarray,
) -> None:
    for chain in range(len(states)):
        for n in range(begin, end):
            accepted[chain, n] = accept(
                moves[n], states[chain], candidates[chain, n], exponential[chain, n], draws[chain, n]
            )


def walk(
    density: Callable[[np.ndarray, np.ndarray, Any], float],
    args: Any,
    proposal: Proposal,
    moves: np.ndarray,
    state: np.ndarray,
    candidates: np.ndarray,
    noise: Noise,
    draws: np.ndarray,
    accepted: np.ndarray,
    scratch: np.ndarray,
    argument: np.ndarray,
) -> tuple[int, int]:
    """One chain on a compiled density; `jitted.py` compiles it. Return the calls, and those that failed."""
    calls = failures = 0
    for n in range(len(moves)):
        candidate = candidates[n]
        propose(proposal, moves[n], state, candidate, noise, 0, n, scratch)
        if candidate[LOG_JACOBIAN] > -np.inf:
            for i in range(len(argument)):
                argument[i] = candidate[X + i]  # The density gets a copy, which it may change.
            candidate[VALUE] = density(argument, candidate[X + len(argument) :], args)
            calls += 1
            failures += not candidate[VALUE] < np.inf
        accepted[n] = accept(moves[n], state, candidate, noise.exponential[0, n], draws[n])
    return calls, failures
