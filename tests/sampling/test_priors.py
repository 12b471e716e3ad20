"""Runs with priors, fixed values and prior transforms, against closed forms."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from scipy import special, stats

import metrowalk as mw
from tests.sampling.support import assert_chance, assert_evidence, assert_law, assert_mean, sample, short

# One observation of each of two means, with unit noise, under priors of N(0, 2²).
Y = np.array([1.0, -2.0])
PRIOR = stats.norm(0, 2)
EVIDENCE = stats.norm(0, np.sqrt(5)).logpdf(Y).sum()


def likelihood(x, y):
    return -0.5 * ((x[0] - y[0]) ** 2 + (x[1] - y[1]) ** 2) - np.log(2 * np.pi)


def assert_posterior(result, x):
    for j, y in enumerate(Y):
        assert_law(x[..., j], stats.norm(0.8 * y, np.sqrt(0.8)))
    np.testing.assert_allclose(result.log_density, stats.norm(x).logpdf(Y).sum(axis=-1))


def test_named_priors_give_the_posterior_and_the_evidence():
    result = sample(lambda a, b: likelihood([a, b], Y), {"a": PRIOR, "b": PRIOR})
    x = np.stack([result["a"], result["b"]], axis=-1)
    assert_posterior(result, x)
    assert_evidence(result, EVIDENCE)
    np.testing.assert_allclose(result.log_prior, PRIOR.logpdf(x).sum(axis=-1))
    levels = (np.arange(1000) + 0.5) / 1000
    np.testing.assert_allclose(np.sort(result.prior["a"][0]), PRIOR.ppf(levels), atol=1e-3)


def test_every_sort_of_prior_is_normalised():
    covariance = np.array([[4, 1.5], [1.5, 1]])
    params = {
        "b": mw.Real(0, shape=2, prior=PRIOR),
        "n": stats.poisson(3),
        "p": stats.dirichlet([1, 2, 3]),
        "angle": mw.Circular(0, 2 * np.pi, prior=stats.vonmises(2)),
        "o": mw.Ordered(2, prior=stats.expon()),
        "v": stats.multivariate_normal([0, 5], covariance),
        "flat": mw.Real(0, 3),
    }
    result = sample(lambda p, n, **_: np.log(p[:, 0]) + n * np.log(0.5), params, vectorized=True, ess=4000)
    assert_evidence(result, np.log(1 / 6) - 1.5 + np.log(3))
    assert_law(result["b"][..., 1], stats.halfnorm(0, 2))
    assert_law(result["n"], stats.poisson(1.5))
    assert_law(result["p"][..., 0], stats.beta(2, 5))
    assert_mean(np.cos(result["angle"]), special.i1(2) / special.i0(2))
    assert_law(result["o"][..., 0], stats.expon(0, 0.5))
    assert_mean(result["v"][..., 0] * (result["v"][..., 1] - 5), 1.5)
    assert set(result.prior) == set(params) - {"flat"}


@pytest.mark.parametrize("y", [50.0, 1000.0])
def test_data_far_outside_the_prior(y):
    result = sample(lambda mu: -0.5 * (mu - y) ** 2 - 0.5 * np.log(2 * np.pi), {"mu": stats.norm()})
    assert_law(result["mu"], stats.norm(y / 2, np.sqrt(0.5)))
    assert_evidence(result, stats.norm(0, np.sqrt(2)).logpdf(y))


def test_a_random_walk_feels_the_prior_and_starts_at_its_median():
    law = stats.gamma(3)
    result = sample(lambda a: 0.0, {"a": law}, proposal=mw.RandomWalk(3), burn_in=0, draws=5000)
    np.testing.assert_allclose(result["a"][:, 0], law.median(), rtol=1e-4)
    assert_law(result["a"], law)


@pytest.mark.parametrize("compile_", [lambda f: f, numba.njit], ids=["python", "njit"])
def test_fixed_values_are_passed_on_and_not_sampled(compile_):
    def density(scale, y, x, count):
        return -0.5 * np.sum((x - y) ** 2) * scale - count * np.log(2 * np.pi) / 2

    params = {"count": mw.Fixed(2), "x": mw.Real(shape=2, prior=PRIOR), "y": mw.Fixed(Y)}
    result = sample(compile_(density), params, args=(1.0,))
    assert list(result) == ["x"]
    assert_posterior(result, result["x"])
    assert_evidence(result, EVIDENCE)


def around_seven(x, y):
    return -0.5 * ((x[..., 0] - y[0]) ** 2 + (x[..., 2] - y[1]) ** 2) - np.log(2 * np.pi) + (x[..., 1] - 7)


@pytest.mark.parametrize(
    ("density", "options"),
    [
        (around_seven, {}),
        (around_seven, {"vectorized": True}),
        (numba.njit(around_seven), {"starts": [[0, 7, 0]]}),
    ],
    ids=["python", "vectorized", "njit"],
)
def test_equal_bounds_fix_an_entry_of_a_vector(density, options):
    bounds = [(None, None), (7, 7), (None, None)]
    result = sample(density, [PRIOR] * 3, bounds=bounds, names=["a", "t", "b"], args=(Y,), **options)
    assert (result["t"] == 7).all()
    assert_posterior(result, result["x"][..., ::2])
    assert_evidence(result, EVIDENCE)
    assert np.isnan(result.prior["x"]).any(axis=(0, 1)).tolist() == [False, True, False]
    assert result.summary().loc["t", "mean"] == 7


@pytest.mark.parametrize(
    "proposal",
    [mw.RandomWalk([2, 1, 2]), lambda x, rng: (x + 2 * rng.normal(size=3), 0.0)],
    ids=["walk", "own"],
)
def test_a_proposal_is_written_for_the_whole_vector(proposal):
    result = sample(around_seven, [PRIOR, mw.Fixed(7), PRIOR], args=(Y,), proposal=proposal, draws=3000)
    assert_posterior(result, result["x"][..., ::2])


def test_a_list_mixes_priors_kinds_and_periodic_entries():
    result = sample(
        lambda x: 3 * np.cos(x[0]),
        [stats.uniform(0, 2 * np.pi), stats.bernoulli(0.3), mw.Real(0, 1)],
        periodic=[0],
    )
    assert_evidence(result, np.log(special.i0(3)))
    assert_chance(result["x"][..., 1] == 1, 0.3)
    assert [column.period for column in result.columns()] == [(0, 2 * np.pi), None, None]


def from_cube(cube):
    cube[...] = 2 * special.ndtri(cube)  # dynesty's users often write to the argument.
    return cube


def with_by_product(x, y):
    return likelihood(x, y), {"total": x[0] + x[1]}


@pytest.mark.parametrize(
    ("density", "options"),
    [
        (with_by_product, {}),
        (with_by_product, {"workers": 2}),
        (lambda x, y: with_by_product(x.T, y), {"vectorized": True}),
    ],
    ids=["python", "workers", "vectorized"],
)
def test_a_prior_transform_gives_the_transformed_parameters(density, options):
    result = sample(density, 2, prior_transform=from_cube, names=["a", "b"], args=(Y,), **options)
    assert_posterior(result, result["x"])
    assert_evidence(result, EVIDENCE)
    np.testing.assert_allclose(result["total"], result["a"] + result["b"])
    assert list(result.derived) == ["total"]
    assert result.log_prior is None
    assert result.prior["x"].std() == pytest.approx(2, abs=0.01)


def test_compiled_and_periodic_transforms_agree_with_python():
    def transform(cube):
        return np.array([2 * np.pi * cube[0], -np.log(cube[1])])

    def density(x, strength):
        return strength * np.cos(x[0]) - x[1], {"twice": 2 * x[1]}

    jitted = numba.njit(density)
    for pair in (density, transform), (jitted, transform), (jitted, numba.njit(transform)):
        result = sample(pair[0], 2, prior_transform=pair[1], periodic=[0], args=(3.0,))
        assert_evidence(result, np.log(special.i0(3) / 2))
        assert_law(result["x"][..., 1], stats.expon(0, 0.5))
        np.testing.assert_allclose(result["twice"], 2 * result["x"][..., 1])
        assert result.periods == {"x[0]": (0, 2 * np.pi)}


def test_workers_do_not_change_the_draws():
    params = {"x": mw.Real(shape=2, prior=PRIOR), "y": mw.Fixed(Y)}
    with ThreadPoolExecutor(2) as threads:
        alone, shared = (short(likelihood, params, draws=20, workers=each) for each in (None, threads))
    np.testing.assert_array_equal(alone["x"], shared["x"])


@pytest.mark.parametrize(
    ("first", "other", "cause"),
    [
        ({"params": [PRIOR, PRIOR]}, {"params": [PRIOR, stats.norm(0, 2.01)]}, "priors"),
        ({"params": [PRIOR, mw.Fixed(1)]}, {"params": [PRIOR, mw.Fixed(2)]}, "fixed values"),
        (
            {"params": 2, "prior_transform": from_cube, "periodic": [1]},
            {"params": 2, "prior_transform": special.ndtri, "periodic": [1]},
            "density or data",
        ),
    ],
)
def test_a_checkpoint_keeps_the_priors_and_refuses_others(tmp_path, first, other, cause):
    options = {"args": (Y,), "checkpoint": tmp_path / "run.ckpt"}
    short(likelihood, **first, **options, draws=20)
    with pytest.raises(ValueError, match=f"differs in its {cause}"):
        sample(likelihood, **other, **options, draws=20)
    resumed = short(likelihood, **first, **options, draws=40)
    whole = short(likelihood, **first, args=(Y,), draws=40)
    resumed.save(tmp_path / "run.nc")
    for result in resumed, mw.load(tmp_path / "run.ckpt"), mw.load(tmp_path / "run.nc"):
        np.testing.assert_array_equal(result["x"], whole["x"])
        np.testing.assert_array_equal(result.log_prior, whole.log_prior)
        np.testing.assert_array_equal(result.prior["x"], whole.prior["x"])


def test_an_error_names_the_transformed_point():
    with pytest.raises(KeyError) as caught:
        sample(lambda x: {}["key"], 1, prior_transform=lambda cube: 10 + 0 * cube, names=["a"])
    assert "x=[10.0]" in caught.value.__notes__[0]
    assert caught.value.result["a"].size == 0


@pytest.mark.parametrize(
    ("params", "options", "error", "words"),
    [
        (2, {"prior_transform": lambda cube: None}, TypeError, "not None"),
        (2, {"prior_transform": lambda cube: cube[:1]}, TypeError, "same shape"),
        (2, {"prior_transform": lambda cube: np.log(cube - 0.5)}, ValueError, "NaN for x"),
        (2, {"prior_transform": 3}, TypeError, "must be a function"),
        ([0.5, 0.5], {"prior_transform": from_cube}, TypeError, "number of parameters"),
        (2, {"prior_transform": from_cube, "periodic": [2]}, ValueError, "positions from 0 to 1"),
        (2, {"prior_transform": from_cube, "bounds": [(0, 1)] * 2}, TypeError, "bounds do not go"),
        ({"a": PRIOR}, {"periodic": [0]}, TypeError, "Circular"),
        ([PRIOR], {"periodic": [0]}, ValueError, "finite lower"),
        (PRIOR, {}, TypeError, "mapping or a list"),
        ([stats.dirichlet([1, 1])], {}, ValueError, "for one number"),
        ([0.0, 1.0], {"bounds": [(-1, 1), (2, 2)]}, ValueError, "fix it at 2"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(params, options, error, words):
    with pytest.raises(error, match=words):
        sample(lambda x: 0.0, params, **options)
