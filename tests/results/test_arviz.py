"""Priors, pointwise likelihoods, predictions and data: in the result, in its file, and in ArviZ's hands."""

from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from scipy import stats

import metrowalk as mw
from metrowalk.results.uncertainty import standard_error

matplotlib.use("agg")

Y = np.array([1.2, 0.4, 2.2, 1.7, 0.9, 1.1, -0.3, 2.9, 1.4, 0.2, 1.9, 0.8])
PRIOR = stats.norm(0, 3)
MIDPOINTS = (np.arange(2000) + 0.5) / 2000
CHAINS, DRAWS = 4, 1000


def posterior(y, sd):
    """The mean and SD of mu, where y is normal about it."""
    precision = 1 / PRIOR.var() + len(y) / sd**2
    return y.sum() / sd**2 / precision, precision**-0.5


def exact_loo(sd):
    others = (posterior(np.delete(Y, i), sd) for i in range(len(Y)))
    return sum(stats.norm.logpdf(y, mean, np.hypot(sd, s)) for y, (mean, s) in zip(Y, others, strict=True))


@pytest.fixture
def fit(make_result):
    def fit(sd=1.0):
        mu = np.random.default_rng(0).normal(*posterior(Y, sd), (CHAINS, DRAWS))
        result = make_result(
            {"mu": mu, "fixed": np.full_like(mu, 2.5)},
            log_density=stats.norm.logpdf(Y, mu[..., None], sd).sum(axis=-1),
            log_prior=PRIOR.logpdf(mu),
            prior={"mu": PRIOR.ppf(MIDPOINTS)[None]},
        )
        result = result.derive(log_likelihood=lambda mu: stats.norm.logpdf(Y, mu, sd))
        return result.predict(y=lambda rng, mu: rng.normal(mu, sd, len(Y)), rng=1).observe(y=Y)

    return fit


@pytest.fixture
def opened(tmp_path):
    import arviz as az

    def opened(result, name="run.nc"):
        result.save(tmp_path / name)
        return az.from_netcdf(tmp_path / name)

    return opened


def test_each_array_goes_to_its_group(fit):
    result = fit()
    tree = result.to_arviz()
    assert {name: list(group.data_vars) for name, group in tree.children.items()} == {
        "posterior": ["mu", "fixed"],
        "log_likelihood": ["y"],
        "posterior_predictive": ["y"],
        "observed_data": ["y"],
        "prior": ["mu"],
        "log_prior": ["log_prior"],
        "sample_stats": ["lp", "log_density"],
    }
    assert tree["observed_data/y"].dims == tree["log_likelihood/y"].dims[2:] == ("y_dim_0",)
    np.testing.assert_array_equal(tree["sample_stats/lp"], result.log_density + result.log_prior)
    assert list(replace(result, observed={}).to_arviz()["log_likelihood"].data_vars) == ["log_likelihood"]


def test_every_group_round_trips(fit, make_result, assert_round_trip):
    result = fit().derive(after=lambda y: y.max())
    assert_round_trip(
        replace(result, warm_up={name: result[name][:, :5] for name in ("mu", "log_likelihood")})
    )
    x = np.arange(24.0).reshape(2, 4, 3)
    prior = {"x": np.where([True, False, True], x[:1], np.nan)}
    assert_round_trip(make_result({"x": x}, prior=prior, log_prior=x[..., 0]))
    named = make_result({"x": x}, prior=prior, labels={"x": ["a", "b/c", "log_likelihood"]})
    assert_round_trip(named.observe(count=3, flags=[[True, False]], chain=[1.5]))
    assert_round_trip(make_result({"log_likelihood": x}, warm_up={"log_likelihood": -x}))


def test_a_log_likelihood_saved_by_0_2_is_found():
    result = mw.load(Path(__file__).with_name("version_1_log_likelihood.nc"))
    ramp = np.arange(24.0).reshape(2, 4, 3)
    np.testing.assert_array_equal(result["log_likelihood"], -ramp)
    np.testing.assert_array_equal(result.warm_up["log_likelihood"], ramp[:, :2])
    assert {"log_likelihood", "warmup_log_likelihood"} < set(result.to_arviz().children)


@pytest.mark.filterwarnings("ignore")
def test_loo_of_a_saved_run_is_the_exact_value_and_ranks_models(fit, opened):
    import arviz as az

    runs = {}
    for sd in (3.0, 1.0):
        result = fit(sd)
        runs[f"SD {sd}"] = run = opened(result, f"{sd}.nc")
        loo = az.loo(run)
        # The delta method: each term is minus the log of a mean of importance weights.
        weights = np.exp(-result["log_likelihood"])
        error = (weights / weights.mean(axis=(0, 1))).sum(axis=-1).std() / np.sqrt(CHAINS * DRAWS)
        assert abs((loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) - exact_loo(sd)) < 4 * error
        in_sample = np.log((1 / weights).mean(axis=(0, 1))).sum()
        assert in_sample - exact_loo(sd) > 4 * error  # So leaving nothing out would not pass.
    assert list(az.compare(runs).index) == ["SD 1.0", "SD 3.0"]


@pytest.mark.filterwarnings("ignore")
def test_loo_of_a_real_run_with_a_pointwise_by_product_is_the_exact_value(opened):
    import arviz as az

    def log_density(mu):
        pointwise = -0.5 * ((Y - mu) ** 2 + np.log(2 * np.pi))
        return pointwise.sum() - 0.5 * (mu / 3) ** 2, {"log_likelihood": pointwise}

    result = mw.sample(log_density, {"mu": mw.Real()}, ess=8000, rng=0)
    loo = az.loo(opened(result.observe(y=Y)))
    weights = np.exp(-result["log_likelihood"])
    error = standard_error((weights / weights.mean(axis=(0, 1))).sum(axis=-1))
    assert abs((loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) - exact_loo(1.0)) < 4 * error < 0.1


@pytest.mark.filterwarnings("ignore")
def test_arviz_draws_its_predictive_plots(fit, opened):
    import arviz as az
    import matplotlib.pyplot as plt

    run = opened(fit())
    if hasattr(az, "plot_ppc_dist"):  # ArviZ 1.
        az.plot_ppc_dist(run, num_samples=5, backend="matplotlib")
        az.plot_loo_pit(run, backend="matplotlib")
    else:
        az.plot_ppc(run, num_pp_samples=5)
        az.plot_loo_pit(run, y="y", n_unif=5)
    drawn = [len(plt.figure(number).axes[0].lines) for number in plt.get_fignums()[-2:]]
    plt.close("all")
    assert drawn[0] > 5
    assert drawn[1] > 0


def test_predictions_have_the_predictive_law_and_follow_the_seed(fit):
    result = fit()
    noise = result["y"] - result["mu"][..., None]
    assert abs(noise.std() - 1) < 4 / np.sqrt(2 * noise.size)
    assert np.unique(noise).size == noise.size
    first, again, other = (
        result.predict(k=lambda rng, mu: rng.poisson(abs(mu)), rng=n)["k"] for n in (0, 0, 1)
    )
    assert first.dtype.kind == "i"
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_simulator_may_reuse_its_array(make_result):
    mu, out = np.arange(6.0).reshape(2, 3), np.empty(2)
    result = make_result({"mu": mu}).predict(y=lambda mu: np.add(mu, [0, 1], out=out))
    np.testing.assert_array_equal(result["y"], mu[..., None] + [0, 1])


def test_a_pointwise_likelihood_is_computed_in_batches(make_result):
    x, t, calls = np.random.default_rng(0).normal(size=(4, 500, 2)), np.arange(12), []
    result = make_result({"x": x}).derive(terms=lambda x: calls.append(1) or -((Y - x[0] - x[1] * t) ** 2))
    np.testing.assert_allclose(result["terms"], -((Y - x[..., :1] - x[..., 1:] * t) ** 2), 1e-12)
    assert len(calls) < 50


def test_observed_data_is_copied_and_its_mask_kept(make_result):
    data = np.ma.array([1, 2, 3], mask=[False, True, False])
    result = make_result({"mu": np.zeros((1, 2))}).observe(masked=data, plain=data.data)
    data[0] = 9
    np.testing.assert_equal(result.observed, {"masked": [1, np.nan, 3], "plain": [1, 2, 3]})


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (lambda r: r.observe(mu=Y), ValueError, "already has a quantity named 'mu'"),
        (lambda r: r.observe(y=Y).derive(y=lambda mu: mu), ValueError, "already has"),
        (lambda r: r.observe(y=["a"]), TypeError, "real numbers"),
        (lambda r: r.observe(y=[[1], [1, 2]]), ValueError, "one length"),
        (lambda r: r.observe(y=Y).predict(y=lambda mu: mu), ValueError, r"shape \(12,\)"),
        (lambda r: r.predict(y=lambda mu: mu).observe(y=Y), ValueError, r"shape \(12,\)"),
        (lambda r: r.predict(mu=lambda rng, mu: mu), ValueError, "already has"),
        (lambda r: r.predict(y=lambda generator, mu: mu), ValueError, "takes 'generator'"),
    ],
)
def test_bad_data_and_predictions_are_named(make_result, ask, error, message):
    with pytest.raises(error, match=message):
        ask(make_result({"mu": np.zeros((1, 2))}))
