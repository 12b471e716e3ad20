"""The step itself: it does what the formulas say, and every kind of move leaves the target as it is."""

import numpy as np
import pytest
from scipy import special, stats

import metrowalk as mw
from metrowalk.parameters.layout import named_layout
from metrowalk.sampling.mcmc import kernel
from metrowalk.sampling.mcmc.epoch import Epoch
from metrowalk.sampling.mcmc.kernel import (
    COORDINATE,
    INDEPENDENT,
    LOG_JACOBIAN,
    LOG_Q,
    RANDOM_WALK,
    VALUE,
    Noise,
    Proposal,
    X,
)
from metrowalk.sampling.settings import checked_settings
from tests.sampling.reference import Replay, bent_mixture
from tests.sampling.support import ERRORS, coin, short

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

LEARNED = list(range(COORDINATE + 1))  # These share a cycle; a random walk has one to itself.
LEAST_P = 2 * stats.norm.sf(ERRORS)

# The target: k ~ TABLE, a ~ Normal(k / 2, 1), s ~ Gamma(3), p ~ Beta(2, 4), angle ~ von Mises(1, 1.5).
TABLE = np.array([0.4, 0.1, 0.2, 0.3])
PARAMS = {
    "k": mw.Integer(0, 3),
    "a": mw.Real(),
    "s": mw.Real(0),
    "p": mw.Real(0, 1),
    "angle": mw.Circular(-np.pi, np.pi),
}
D, CUT = len(PARAMS), 2.5  # The circle is opened where the target has plenty of mass.
LAYOUT = named_layout(PARAMS, plain=False).cut_at(np.full(D, CUT))


def log_density(x):
    k, a, s, p, angle = x.T
    reals = -((a - k / 2) ** 2) / 2 + 2 * np.log(s) - s + np.log(p) + 3 * np.log1p(-p)
    return np.log(TABLE[k.astype(int)]) + reals + 1.5 * np.cos(angle - 1)


def log_density_of_u(u):
    k, a, log_s, log_odds, angle = u
    if not (-0.5 <= k < 3.5 and CUT <= angle < CUT + 2 * np.pi and log_s < 700 and -700 < log_odds < 36):
        return -np.inf
    s, p = np.exp(log_s), special.expit(log_odds)
    return log_density(np.array([round(k), a, s, p, angle])) + np.log(s * p * (1 - p)) if s > 0 else -np.inf


NO_TRUNCATION = np.array([[-np.inf] * D, [np.inf] * D])


def exact_draws(rng, count):
    k = rng.choice(4, count, p=TABLE)
    return np.column_stack(
        [
            k + rng.uniform(-0.5, 0.5, count),
            rng.normal(k / 2),
            np.log(rng.gamma(3, size=count)),
            special.logit(rng.beta(2, 4, count)),
            CUT + (rng.vonmises(1, 1.5, count) - CUT) % (2 * np.pi),
        ]
    )


def mismatched_mixture(rng):
    return bent_mixture(rng, np.array([1.5, 0.5, 1.0, -0.5, 6.0]), np.array([1.0, 1.2, 0.6, 0.9, 1.3]))


def mismatched_proposal(rng, cycle, truncation=NO_TRUNCATION, q=None):
    q = q or mismatched_mixture(rng)[0]
    step = np.tril(rng.uniform(-0.4, 0.4, (D, D)), -1) + np.diag([1.2, 1.0, 0.7, 0.9, 1.5])
    turns = np.array([0, 0, 1, 2, 3, 4])
    return Proposal(
        np.array(cycle, np.int8),
        q,
        truncation,
        step,
        turns,
        LAYOUT.entries,
        LAYOUT.coordinates,
        LAYOUT.priors,
    )


def states_at(proposal, u):
    x, log_jacobian = LAYOUT.constrain(u)
    states = np.hstack([np.zeros((len(u), X)), x, u])
    states[:, LOG_Q], states[:, LOG_JACOBIAN] = proposal.q.log_density(u), log_jacobian
    states[:, VALUE] = log_density(x)
    return states


def step_all(proposal, move, states, noise):
    """One step of every chain, in place. Return which of them moved."""
    moves, chains = np.array([move], np.int8), len(states)
    candidates = np.zeros((chains, 1, states.shape[1]))
    kernel.propose_steps(proposal, moves, np.arange(1), states, candidates, noise, proposal.q.scratch())
    inside = candidates[:, 0, LOG_JACOBIAN] > -np.inf
    candidates[inside, 0, VALUE] = log_density(candidates[inside, 0, X : X + D])
    draws, accepted = np.empty((chains, 1, 1 + D)), np.empty((chains, 1), bool)
    kernel.accept_steps(moves, 0, 1, states, candidates, noise.exponential, draws, accepted)
    np.testing.assert_array_equal(draws[:, 0], states[:, VALUE : X + D])
    return accepted[:, 0]


def settings(seed):
    return checked_settings(
        ess=None, draws=None, chains=None, burn_in=None, proposal=None, max_evaluations=None, rng=seed
    )


def runs_own_noise(proposal, seed, chains, steps):
    """The random numbers that a run would use, as one step of (chains * steps) separate chains."""
    epoch = Epoch.begin(0, proposal, np.zeros((chains, X + 2 * D)))
    blocks = [epoch.noise(settings(seed), range(chains), *block) for block in epoch.blocks(0, steps)]
    parts = (np.concatenate(part, axis=1) for part in zip(*blocks, strict=True))
    return Noise(*(part.reshape(chains * steps, 1, *part.shape[2:]) for part in parts))


def noise_for(proposal, move, seed, count):
    cycle = [INDEPENDENT] if move == RANDOM_WALK else [move]
    return runs_own_noise(proposal._replace(cycle=np.array(cycle, np.int8)), seed, 1, count)


@pytest.mark.parametrize(("cycle", "seed"), [(LEARNED, 0), (LEARNED, 1), ([RANDOM_WALK], 2)])
def test_a_plain_replay_makes_the_same_decisions(cycle, seed):
    rng = np.random.default_rng(seed)
    q, plain = mismatched_mixture(rng)
    proposal = mismatched_proposal(rng, cycle, q=q)
    replay = Replay(proposal, plain, log_density_of_u, {0: (True, -0.5, 4), 4: (False, CUT, 2 * np.pi)})
    u = exact_draws(rng, 1)[0]
    states, outcomes = states_at(proposal, u[None]), set()
    for move in np.tile(cycle, 100):
        degrees = plain.df + D * (INDEPENDENT < move < COORDINATE)
        numbers = rng.normal(size=D), rng.exponential(), rng.random(), rng.chisquare(degrees)
        moved = step_all(proposal, move, states, Noise(*(np.array([[number]]) for number in numbers)))
        u, accepted = replay.step(move, u, *numbers)
        assert moved[0] == accepted
        np.testing.assert_allclose(states[0, -D:], u, rtol=0, atol=1e-8)
        outcomes.add((move, accepted))
    assert len(outcomes) >= 2 * len(cycle) - (len(cycle) > 1)  # The smallest step may never be refused.


def test_a_whole_random_walk_run_is_the_textbook_loop():
    walk = mw.RandomWalk(0.3)
    result = short(coin, {"theta": mw.Real(0, 1, start=0.1)}, proposal=walk, draws=60, burn_in=0, chains=2)
    layout = named_layout({"theta": mw.Real(0, 1)}, plain=True)
    proposal = Proposal(
        np.array([RANDOM_WALK]), None, None, None, None, layout.entries, layout.coordinates, layout.priors
    )
    noise = Epoch.begin(0, proposal, np.zeros((2, X + 2))).noise(settings(0), range(2), 1, 60)
    for chain in range(2):
        thetas = [0.1]
        for normal, exponential in zip(noise.normal[chain, :, 0], noise.exponential[chain], strict=True):
            here, there = thetas[-1], thetas[-1] + 0.3 * normal
            ratio = np.exp(coin(there) - coin(here)) if 0 < there < 1 else 0.0
            thetas.append(there if np.exp(-exponential) < ratio else here)
        np.testing.assert_allclose(result["theta"][chain], thetas, rtol=1e-12)
    assert result.acceptance_rate == pytest.approx(np.mean(np.diff(result["theta"]) != 0))


@pytest.mark.parametrize("cycle", [*([move] for move in LEARNED), LEARNED, [RANDOM_WALK]], ids=str)
def test_chains_that_start_in_the_target_stay_in_it(cycle):
    rng, chains = np.random.default_rng(cycle), 20_000
    truncation = NO_TRUNCATION.copy()
    truncation[:, 2] = -0.2, 1.7  # A sixth of the target lies beyond it.
    proposal = mismatched_proposal(rng, cycle, truncation)
    start = exact_draws(rng, chains)
    states, moved = states_at(proposal, start), np.zeros(chains, bool)
    states[(start[:, 2] < -0.2) | (start[:, 2] > 1.7), LOG_Q] = -np.inf
    for seed, move in enumerate(np.resize(cycle, 7)):
        moved |= step_all(proposal, move, states, noise_for(proposal, move, seed, chains))
    assert moved.mean() > 0.3

    k, a, s, p, angle = states[:, X : X + D].T
    assert stats.chisquare(np.bincount(k.astype(int)), chains * TABLE).pvalue > LEAST_P
    uniforms = [
        states[:, -D] - k + 0.5,
        stats.norm.cdf(a - k / 2),
        stats.gamma.cdf(s, 3),
        stats.beta.cdf(p, 2, 4),
        stats.vonmises.cdf((angle - 1 + np.pi) % (2 * np.pi) - np.pi, 1.5),
    ]
    for values in uniforms:
        assert stats.kstest(values, "uniform").pvalue > LEAST_P

    # Each chain beside its own start is a far sharper test of the small steps.
    before = states_at(proposal, start)
    changes = np.hstack([(states - before)[:, LOG_JACOBIAN:], states[:, -D:] ** 2 - start**2])
    for change in changes[:, changes.any(axis=0)].T:
        assert abs(change.mean()) < ERRORS * change.std() / np.sqrt(chains)


@pytest.mark.parametrize("move", range(COORDINATE))
def test_the_moves_of_q_are_reversible_for_q(move):
    """Without an accept step, pairs (state, candidate) are as likely as (candidate, state)."""
    rng, count = np.random.default_rng(move), 40_000
    layout = named_layout({"x": mw.Real(shape=D)}, plain=False)
    proposal = mismatched_proposal(rng, [move])._replace(entries=layout.entries, coordinates=layout.entries)
    points = [np.zeros((count, X + 2 * D))]
    for seed, kind in enumerate([INDEPENDENT, move]):
        candidates, noise = np.zeros((count, 1, X + 2 * D)), noise_for(proposal, kind, seed, count)
        moves = np.array([kind], np.int8)
        kernel.propose_steps(
            proposal, moves, np.arange(1), points[-1], candidates, noise, proposal.q.scratch()
        )
        points.append(candidates[:, 0])
    here, there = (np.column_stack([p[:, LOG_Q], p[:, -D:]]) for p in points[1:])
    for column in range(1 + D):
        assert stats.binomtest(int((here[:, column] < there[:, column]).sum()), count).pvalue > LEAST_P


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_candidate_without_a_finite_density_is_never_taken(value):
    states, candidates = np.zeros((1, X + 2)), np.ones((1, 1, X + 2))
    candidates[..., VALUE] = value
    draws, accepted = np.empty((1, 1, 2)), np.empty((1, 1), bool)
    moves = np.array([RANDOM_WALK], np.int8)
    kernel.accept_steps(moves, 0, 1, states, candidates, np.full((1, 1), 1e300), draws, accepted)
    assert not accepted.any() and not states.any() and not draws.any()


def test_chains_epochs_and_blocks_share_no_random_numbers():
    proposal = mismatched_proposal(np.random.default_rng(0), [INDEPENDENT])
    normals = []
    for index in range(2):
        epoch = Epoch.begin(index, proposal, np.zeros((3, X + 2 * D)))
        for block in epoch.blocks(0, 2 * epoch.block):
            normals.append(epoch.noise(settings(0), range(3), *block).normal.ravel())
    everything = np.concatenate(normals)
    assert len(np.unique(everything)) == len(everything)
