"""Inputs that break other samplers. The calibration has those that are hard only in their shape."""

import contextlib
import math

import numpy as np
import pytest
from scipy import special, stats

import metrowalk as mw
from tests.sampling.support import (
    Recorded,
    assert_chance,
    assert_evidence,
    assert_law,
    assert_mean,
    normal,
    refused,
    sample,
    short,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.mark.parametrize("proposal", [None, mw.RandomWalk(2)], ids=["learned", "random walk"])
def test_a_start_at_minus_infinity_is_left_behind(proposal):
    result = sample(lambda x: -x[0] if x[0] > 4 else -np.inf, [0.0], proposal=proposal, ess=500)
    assert_law(result["x"][..., 0], stats.expon(4))


def test_a_density_that_is_nowhere_finite_is_said_to_be():
    with pytest.raises(ValueError, match="no finite point"):
        sample(lambda x: -np.inf, [0.0, 0.0])


@pytest.mark.parametrize(
    ("density", "params"),
    [
        (lambda x: np.log(x) - x, {"x": mw.Real()}),
        (lambda x: np.log(x[0]) - x[0], [1.0]),
        (lambda x: np.log(x[0]) - x[0], [-1.0]),
        (lambda x: np.inf if 0.5 < x < 0.6 else -x * x, {"x": mw.Real()}),
        (lambda x: np.nan, {"x": mw.Real()}),
    ],
    ids=["no start", "good start", "bad start", "plus infinity", "everywhere"],
)
def test_nan_or_plus_infinity_is_an_error_that_gives_the_point(density, params):
    with pytest.raises(ValueError, match=r"returned (nan|inf) at x=\[?-?\d.*bounds.*-inf"):
        sample(density, params)


@pytest.mark.parametrize("seed", range(4))
def test_nan_at_an_integer_beside_the_chains_is_an_error(seed):
    def entropy(k):  # 0 * log(0) at both ends, which hold most of the mass.
        return k * np.log(k / 5) + (5 - k) * np.log(1 - k / 5)

    with pytest.raises(ValueError, match=r"returned nan at k=[05]"):
        sample(entropy, {"k": mw.Integer(0, 5)}, rng=seed)


@pytest.mark.parametrize(
    "density",
    [
        lambda x: np.log(np.exp(-(x**2) / 2) ** 20) / 20,
        lambda x: math.log(math.exp(-(x**2) / 2) ** 10) / 10,
        lambda x: -(x**2) / 2 + 0 * np.exp(60 * x),
        lambda x: -(x**2) / 2 + 0 * math.exp(60 * x),
        lambda x: -(x**2) / 2 + 0 * np.linalg.cholesky([[144 - x * x]])[0, 0],
    ],
    ids=["log of 0", "math.log of 0", "0 times inf", "OverflowError", "LinAlgError"],
)
def test_far_probes_that_overflow_do_not_end_the_run(density):
    assert_law(sample(density, {"x": mw.Real()})["x"], stats.norm())


@pytest.mark.parametrize("error", [KeyError, StopIteration, KeyboardInterrupt])
def test_an_exception_comes_out_as_it_is_with_the_draws_so_far(error):
    def density(x):
        if len(recorded.calls) > 30_000:
            raise error("tired")
        return -(x[0] ** 2) / 2

    recorded = Recorded(density)
    with pytest.raises(error, match="tired") as caught:
        sample(recorded, [0.0], ess=50_000)
    if error is not KeyboardInterrupt:
        assert f"x={recorded.calls[-1][0].tolist()}" in caught.value.__notes__[0]
    result = caught.value.result
    assert not result.converged and result.evaluations == len(recorded.calls)
    assert result["x"].size + 4 * result.burn_in > 15_000


@pytest.mark.parametrize("wrap", [np.atleast_1d, np.float32, np.array, round])
def test_any_single_number_may_be_returned(wrap):
    result = sample(lambda x: wrap(-float(np.floor(abs(x[0])))), [0])
    assert result["x"].dtype == result.log_density.dtype == np.float64
    assert_chance(abs(result["x"][..., 0]) < 1, 1 - math.exp(-1))


@pytest.mark.parametrize(
    ("returned", "error", "words"),
    [
        (None, TypeError, "returned None"),
        ("0.5", TypeError, "real number"),
        (1j, TypeError, "real number"),
        (np.zeros(2), ValueError, r"shape \(2,\).*sum"),
        (np.zeros(0), ValueError, r"shape \(0,\)"),
        ((0.0, 1.0), TypeError, "by-products"),
        ((0.0, {"label": "text"}), TypeError, "by-product 'label'"),
        ((0.0, {"x": 1.0}), ValueError, "by-product 'x'"),
    ],
    ids=repr,
)
def test_anything_else_is_an_error(returned, error, words):
    with pytest.raises(error, match=words):
        sample(lambda x: returned, [0.5], bounds=[(0, 1)])


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("proposal", [None, mw.RandomWalk(2)], ids=["learned", "random walk"])
def test_a_density_may_change_or_keep_its_argument(proposal, vectorized):
    kept = []

    def vandal(x):
        value = normal(x)
        kept.append((x, len(kept)))
        x[...] = len(kept) - 1
        return value

    start, options = np.array([0.5, 1.0]), {"proposal": proposal, "vectorized": vectorized, "ess": 100}
    np.testing.assert_array_equal(
        sample(vandal, start, **options)["x"], sample(normal, start, **options)["x"]
    )
    assert start.tolist() == [0.5, 1.0]
    assert all((x == mark).all() for x, mark in kept)


def test_a_rejected_candidate_is_never_drawn_again():
    """Redrawing those outside the bounds would thin the mass at the edge."""
    result = sample(lambda x: -x[0], [1.0], bounds=[(0, None)], proposal=mw.RandomWalk(2))
    assert_law(result["x"][..., 0], stats.expon())


@pytest.mark.parametrize("outside", [-1e10, -1e300, -np.finfo(float).max])
def test_a_huge_negative_number_serves_for_minus_infinity(outside):
    assert_law(sample(lambda x: -x[0] if x[0] > 0 else outside, [1.0])["x"][..., 0], stats.expon())


def test_a_tiny_support_around_the_start():
    result = sample(lambda x: 0.0 if 100 < x[0] < 100.001 else -np.inf, [100.0005])
    assert_law(result["x"][..., 0], stats.uniform(100, 0.001))


def test_integers_index_a_table():
    def density(k):
        assert type(k) is int and k >= 0
        return [0.0, 0.0, 0.0][k]

    result = sample(density, {"k": mw.Integer(0, 2)})
    for k in range(3):
        assert_chance(result["k"] == k, 1 / 3)


@pytest.mark.parametrize("k", [mw.Integer(0, 10), mw.Integer(3, 3), mw.Integer()], ids=repr)
def test_an_integer_that_truly_sits_on_one_value_is_fine(k):
    result = sample(lambda k, x: -x * x / 2 - 1000.0 * (k - 3) ** 2, {"k": k, "x": mw.Real()})
    assert (result["k"] == 3).all()
    assert_law(result["x"], stats.norm())


def test_an_integer_whose_support_begins_far_from_its_bound():
    """The German tank problem: five serial numbers, of which the largest is 6000."""
    result = sample(lambda n: -5 * math.log(n) if n >= 6000 else -np.inf, {"n": mw.Integer(1)})
    assert_law(result["n"], stats.pareto(4, scale=5999.5))


def test_a_real_that_never_moves_has_not_converged():
    error = refused(lambda x: 0.0 if x[0] == 1 else -np.inf, [1.0], max_evaluations=10_000)
    assert "x[0]" in str(error)


@pytest.mark.parametrize(
    ("density", "params"),
    [
        (lambda p: p**14 * (1 - p) ** 6, {"p": mw.Real(0, 1)}),
        (lambda p: math.comb(20, 14) * p**14 * (1 - p) ** 6, {"p": mw.Real(0, 1)}),
        (lambda p: 21 * math.comb(20, 14) * p**14 * (1 - p) ** 6, {"p": mw.Real(0, 1)}),
        (lambda x: np.exp(-x * x / 2), {"x": mw.Real()}),
    ],
    ids=["likelihood", "binomial pmf", "beta pdf", "normal pdf"],
)
def test_a_density_that_was_not_logged_gets_a_hint(density, params):
    with pytest.raises((mw.NotConverged, UserWarning), match="needs its log"):
        sample(density, params)


@pytest.mark.parametrize(
    "density", [lambda p: 0.0, lambda p: 3 * p, lambda p: 9 + np.log1p(p)], ids=["flat", "slope", "offset"]
)
def test_a_log_density_that_is_never_negative_gets_none(density):
    result = sample(density, {"p": mw.Real(0, 1)})
    assert result.converged and not result.notes


@pytest.mark.parametrize(
    ("density", "rate"),
    [
        (lambda a, rate: -a * a, mw.Real()),
        (lambda a, rate: -a * a, mw.Real(0)),
        (lambda a, rate: -a * a, mw.Integer(0)),
        (lambda a, rate: -a * a if rate > 0 else -np.inf, mw.Real(start=1)),
        (lambda a, rate: -a * a - np.log(rate), mw.Real(0, 1)),
        (lambda a, rate: -a * a - np.logaddexp(0, -rate), mw.Real()),
        (lambda a, rate: -a * a + np.logaddexp(-rate * rate, -8), mw.Real()),
        (lambda a, rate: -a * a + rate * rate, mw.Real()),
        (lambda a, rate: -((a + rate) ** 2), mw.Real()),
    ],
    ids=[
        "ignored",
        "positive",
        "integer",
        "walled",
        "1/x",
        "separated",
        "floor",
        "wrong sign",
        "sum",
    ],
)
def test_an_improper_density_is_soon_refused_by_name(density, rate):
    error = refused(density, {"a": mw.Real(), "rate": rate})
    assert "rate" in str(error) and "away" in str(error)
    assert error.result.evaluations < 50_000


@pytest.mark.parametrize("seed", range(1, 5))
def test_an_endless_ridge_is_not_taken_for_a_neck(seed):
    error = refused(lambda a, b: -((a + b) ** 2), {"a": mw.Real(), "b": mw.Real()}, rng=seed)
    assert "a, b is lost in rounding" in error.result.problems[0]


@pytest.mark.parametrize("seed", range(4))
def test_a_pair_known_only_by_its_product_is_refused_by_name(seed):
    error = refused(lambda a, b: -50 * (a * b - 1) ** 2, {"a": mw.Real(0), "b": mw.Real(0)}, rng=seed)
    assert "away" in str(error) and error.result.evaluations < 50_000


def test_a_constant_density_is_refused_with_no_false_hint():
    message = str(refused(lambda x: 0.0, {"x": mw.Real(0)}))
    assert "x runs away" in message and "needs its log" not in message


@pytest.mark.parametrize("proposal", [None, mw.RandomWalk(1)], ids=["learned", "random walk"])
def test_one_draw_of_one_chain_makes_up_no_diagnostic(proposal):
    result = short(normal, [0.0], draws=1, chains=1, proposal=proposal)
    assert result["x"].shape == (1, 1, 1) and not result.converged
    assert result.summary()[["ess_bulk", "ess_tail", "r_hat"]].isna().all(axis=None)


@pytest.mark.parametrize("seed", range(4))
def test_a_spike_does_not_hide_its_wide_base(seed):
    def density(x):
        return np.logaddexp(-x * x / 2, -((x / 1e-3) ** 2) / 2 - np.log(1e-3))

    result = sample(density, {"x": mw.Real()}, rng=seed)
    assert_chance(abs(result["x"]) < 0.005, (1 + (2 * stats.norm.cdf(0.005) - 1)) / 2)
    assert_evidence(result, math.log(2 * math.sqrt(2 * math.pi)))


def zero_inflated(v):
    return np.logaddexp(0 if v == 0 else -np.inf, v * math.log(200) - 200 - math.lgamma(v + 1))


def two_magnitudes(v):
    return np.logaddexp(-50 * (np.log(v) - 8) ** 2, -50 * (np.log(v) + 1) ** 2) - np.log(v)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("density", "parameter"), [(zero_inflated, mw.Integer(0, 1000)), (two_magnitudes, mw.Real(0))]
)
def test_a_hidden_mode_gets_its_half(density, parameter, seed):
    assert_chance(sample(density, {"v": parameter}, rng=seed)["v"] < 10, 0.5)


@pytest.mark.parametrize("seed", range(2))
def test_a_rough_table_is_right_or_refused(seed):
    table = np.random.default_rng(1).normal(0, 6, 2000)
    with contextlib.suppress(mw.NotConverged):
        k = sample(lambda k: table[k], {"k": mw.Integer(0, 1999)}, rng=seed, max_evaluations=30_000)["k"]
        assert_chance(k == table.argmax(), special.softmax(table).max())


@pytest.mark.parametrize("seed", range(8))
def test_a_period_is_found_among_its_many_false_peaks(seed):
    rng = np.random.default_rng(seed)
    times = rng.uniform(0, 100, 60)
    signal = np.sin(2 * np.pi * times / 7.3 + 1) + rng.normal(0, 0.5, 60)

    def density(period, height, phase):
        model = height[:, None] * np.sin(2 * np.pi * times / period[:, None] + phase[:, None])
        return -2 * ((signal - model) ** 2).sum(axis=1)

    params = {"period": mw.Real(1, 30), "height": mw.Real(0, 5), "phase": mw.Circular(0, 2 * np.pi)}
    period = sample(density, params, vectorized=True, rng=seed, ess=400)["period"]
    assert abs(period.mean() - 7.3) < min(5 * period.std(), 0.3)


def test_a_likelihood_written_with_scipy_and_no_bounds():
    """The scale's negative values give NaN, but lie far from the posterior."""
    y = np.random.default_rng(0).normal(3, 2, 60)
    result = sample(lambda x: stats.norm.logpdf(y, x[:, :1], x[:, 1:]).sum(axis=1), [0, 1], vectorized=True)
    squares = ((y - y.mean()) ** 2).sum()
    assert_law(result["x"][..., 0], stats.t(58, y.mean(), np.sqrt(squares / 60 / 58)))
    assert_mean(squares / result["x"][..., 1] ** 2, 58)
