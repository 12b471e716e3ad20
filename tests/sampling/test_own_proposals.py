"""`RandomWalk`, and proposals that are the user's own functions."""

import itertools
import warnings

import numpy as np
import pytest
from scipy import stats

import metrowalk as mw
from metrowalk.sampling.evaluation.soundness import REPEATED
from tests.sampling.support import (
    Recorded,
    assert_chance,
    assert_law,
    assert_mean,
    coin,
    normal,
    refused,
    sample,
    short,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.mark.parametrize(
    ("heads", "tails", "sd", "rate"),
    [(14, 6, 0.02, 0.9360), (14, 6, 0.2, 0.4937), (14, 6, 2.0, 0.0616), (11, 3, 0.1, 0.7168)],
)
def test_the_textbook_acceptance_rates(heads, tails, sd, rate):
    warnings.filterwarnings("ignore", "The run did not converge")  # These chains start in the target.
    result = mw.sample(
        lambda theta: heads * np.log(theta) + tails * np.log1p(-theta),
        {"theta": mw.Real(0, 1)},
        starts=lambda rng: {"theta": rng.beta(heads + 1, tails + 1)},
        proposal=mw.RandomWalk(sd),
        draws=6000,
        burn_in=0,
        chains=40,
        vectorized=True,
        rng=0,
    )
    moved = np.diff(result["theta"]) != 0
    assert result.acceptance_rate == pytest.approx(moved.mean())
    assert_chance(moved, rate)
    assert_law(result["theta"], stats.beta(heads + 1, tails + 1))


@pytest.mark.parametrize(
    ("scale", "covariance"),
    [(2, [[4, 0], [0, 4]]), ([1, 3], [[1, 0], [0, 9]]), ([[1, -1.5], [-1.5, 4]], [[1, -1.5], [-1.5, 4]])],
)
def test_a_random_walk_takes_an_sd_several_or_a_covariance(scale, covariance):
    result = short(lambda x: 0.0, [0.0, 0.0], proposal=mw.RandomWalk(scale), draws=2000, burn_in=0)
    steps = np.diff(result["x"], axis=1)
    assert result.acceptance_rate == 1
    for i, j in np.ndindex(2, 2):
        assert_mean(steps[..., i] * steps[..., j], covariance[i][j])


def test_a_random_walk_steps_on_the_users_scale_and_does_not_search():
    density = Recorded(lambda s: 0.0)
    result = short(density, {"s": mw.Real(0, start=1000)}, proposal=mw.RandomWalk(1), draws=500, burn_in=0)
    assert_law(np.diff(result["s"]), stats.norm())
    assert result.evaluations == len(density.calls) <= 4 * 500 + 4 + 2 * REPEATED


@pytest.mark.parametrize("proposal", [mw.RandomWalk(0.2), lambda x, rng: (x + rng.normal(0, 0.2), 0.0)])
def test_burn_in_drops_exactly_that_many_draws_and_the_first_is_the_start(proposal):
    options = {"bounds": [(0, 1)], "proposal": proposal}
    whole = short(coin, [0.01], draws=50, burn_in=0, **options)
    rest = short(coin, [0.01], draws=30, burn_in=20, **options)
    assert (whole["x"][:, 0] == 0.01).all()
    assert (whole.burn_in, rest.burn_in) == (0, 20)
    np.testing.assert_array_equal(rest["x"], whole["x"][:, 20:])


@pytest.mark.parametrize("length", [{"ess": 500}, {"draws": 1500}])
def test_burn_in_is_decided_from_the_chains(length):
    result = sample(normal, [1000.0], proposal=mw.RandomWalk(2.4), **length)
    assert result.converged and result.burn_in > 500 and abs(result["x"]).max() < 6
    assert_law(result["x"][..., 0], stats.norm())


def test_each_chain_takes_one_of_the_starts():
    starts = [[-3.0], [1.0], [2.0]]
    result = short(normal, [0.0], starts=starts, chains=3, proposal=mw.RandomWalk(1), draws=5, burn_in=0)
    assert result["x"][:, 0].tolist() == starts


def test_chains_stuck_in_different_modes_are_refused():
    def two_modes(x):
        return -((abs(x[0]) - 20) ** 2) / 2

    error = refused(two_modes, [20], starts=[[-20], [20]], proposal=mw.RandomWalk(2), max_evaluations=10_000)
    assert "disagree on x[0]" in str(error)


def multiply(x, rng):
    candidate = x * np.exp(rng.normal())
    return candidate, np.log(candidate / x).sum()


def independent(x, rng):
    candidate = rng.exponential(5, 1)
    return candidate, (candidate[0] - x[0]) / 5


@pytest.mark.parametrize("proposal", [multiply, independent])
def test_the_hastings_term_corrects_a_lopsided_proposal(proposal):
    result = sample(lambda x: 2 * np.log(x[0]) - x[0], [1.0], bounds=[(0, None)], proposal=proposal, ess=1000)
    assert_law(result["x"][..., 0], stats.gamma(3))


def test_named_parameters_reach_the_proposal_as_a_mapping():
    def drift(state, rng):
        up = rng.random() < 0.75
        candidate = {"k": state["k"] + (1 if up else -1), "a": state["a"] + rng.normal(size=2)}
        return candidate, np.log(1 / 3 if up else 3)

    params = {"k": mw.Integer(0, 3), "a": mw.Real(shape=2)}
    result = sample(lambda k, a: np.log([1, 2, 3, 4][k]) + normal(a), params, proposal=drift, ess=400)
    for k in range(4):
        assert_chance(result["k"] == k, (k + 1) / 10)
    assert_law(result["a"][..., 1], stats.norm())


def swap_in_place(order, rng):
    i, j = rng.integers(len(order), size=2)
    order[i], order[j] = order[j], order[i]
    return order, 0.0


def test_permutations_have_their_exact_law():
    def log_weight(order):
        return -0.4 * abs(order - np.arange(4)).sum()

    start = np.array([3, 2, 1, 0])
    result = sample(log_weight, start, proposal=swap_in_place, ess=1000)
    assert start.tolist() == [3, 2, 1, 0]
    assert (np.sort(result["x"]) == np.arange(4)).all()
    orders = np.array(list(itertools.permutations(range(4))))
    weights = np.exp([log_weight(order) for order in orders])
    for order, weight in zip(orders, weights, strict=True):
        assert_chance((result["x"] == order).all(axis=2), weight / weights.sum())


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64, np.float32, np.float64])
def test_the_state_keeps_the_starts_shape_and_dtype(dtype):
    seen = set()

    def flip(grid, rng):
        seen.add((grid.dtype, grid.shape))
        grid.flat[rng.integers(grid.size)] = rng.integers(2)
        return grid, 0.0

    density = Recorded(lambda grid: np.log(3) * grid.sum(dtype=float))
    result = sample(density, np.zeros((2, 2), dtype), proposal=flip, ess=100)
    assert seen | {(grid.dtype, grid.shape) for (grid,) in density.calls} == {(np.dtype(dtype), (2, 2))}
    assert result["x"].dtype == dtype and result["x"].shape[2:] == (2, 2)
    assert_chance(result["x"].mean(axis=(2, 3)), 0.75)


def test_a_move_with_no_way_back_is_never_taken():
    result = short(normal, [3.0], proposal=lambda x, rng: (x / 2, -np.inf), draws=20, burn_in=0)
    assert (result["x"] == 3).all() and result.acceptance_rate == 0


def test_the_seed_decides_a_proposals_random_numbers_and_no_two_steps_share_them():
    def run(seed):
        def step(x, rng):
            return x + rng.random(), 0.0

        return short(lambda x: 0.0, [0.0], proposal=step, draws=300, burn_in=0, rng=seed)["x"][..., 0]

    np.testing.assert_array_equal(run(1), run(1))
    steps = np.diff([run(1), run(2)]).round(11)
    assert len(np.unique(steps)) == steps.size


@pytest.mark.parametrize(
    ("start", "proposal"),
    [
        ([0.0], mw.RandomWalk(1e9)),
        ([0.0], lambda x, rng: (x, 0.0)),
        ([0], lambda x, rng: (x, 0.0)),
    ],
    ids=["every step refused", "no step offered", "no integer step offered"],
)
def test_a_chain_that_never_moves_has_not_converged(start, proposal):
    assert "never moved in x[0]" in str(refused(normal, start, proposal=proposal, max_evaluations=5000))


def test_an_entry_that_the_proposal_forgets_has_not_converged():
    def first_only(x, rng):
        return np.array([rng.integers(3), x[1]]), 0.0

    assert "x[1]" in str(refused(lambda x: 0.0, [0, 0], proposal=first_only, max_evaluations=10_000))


def test_an_entry_that_the_density_pins_is_fine():
    def anywhere(x, rng):
        return rng.integers(2, size=2), 0.0

    result = sample(lambda x: -np.inf if x[1] else 0.0, [0, 0], proposal=anywhere, ess=400)
    assert_chance(result["x"][..., 0], 0.5)


@pytest.mark.parametrize(
    ("start", "proposal", "error", "words"),
    [
        ([0.0], lambda x, rng: x + 1, TypeError, r"proposal must return \(candidate"),
        ([0.0], lambda x, rng: (x, np.nan), ValueError, "Hastings ratio of NaN"),
        ([0.0], lambda x, rng: (x, np.inf), ValueError, "Hastings ratio"),
        ([0.0], lambda x, rng: ([1.0, 2.0], 0.0), ValueError, "candidate must hold 1 number"),
        ([0.0], lambda x, rng: (x * np.nan, 0.0), ValueError, "candidate must hold no NaN"),
        ([0], lambda x, rng: (x + 0.5, 0.0), ValueError, "int64.*floats"),
        ([0.0], mw.RandomWalk([1, 2]), ValueError, "scale is for 2 parameters"),
        ([0.0], mw.RandomWalk, TypeError, r"RandomWalk\(scale\)"),
        ([0.0], 0.2, TypeError, r"RandomWalk\(scale\)"),
    ],
)
def test_a_faulty_proposal_is_named(start, proposal, error, words):
    with pytest.raises(error, match=words):
        sample(normal, start, proposal=proposal)


@pytest.mark.parametrize(
    "scale", [0, -1, np.inf, np.nan, [], [1, 0], [[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [[1, 0]], "wide"]
)
def test_a_faulty_scale_is_named(scale):
    with pytest.raises((ValueError, TypeError), match="RandomWalk's scale"):
        mw.RandomWalk(scale)
