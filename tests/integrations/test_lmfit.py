"""Sampling lmfit's fits, against the exact posteriors of linear models."""

import numpy as np
import pytest
from scipy import stats

from tests.sampling.support import assert_evidence, assert_law

lmfit = pytest.importorskip("lmfit")

from metrowalk.integrations.lmfit import sample_fit  # noqa: E402

X = np.linspace(-1, 1, 12)
Y = np.random.default_rng(0).normal(2 * X + 1, 0.5)
SLOPE, SLOPE_SD = X @ Y / (X @ X), 0.5 / np.sqrt(X @ X)
OPTIONS = {"rng": 0, "ess": 600}


def line(x, slope, intercept):
    return slope * x + intercept


def residuals(params, y, *, sd):
    return (line(X, params["slope"], params["intercept"]) - y) / sd


def minimizer(function=residuals, y=Y, nan_policy="raise"):
    params = lmfit.create_params(slope=1, intercept={"value": 1, "vary": False})
    return lmfit.Minimizer(function, params, (y,), {"sd": 0.5}, nan_policy=nan_policy)


def test_bounds_fixed_parameters_and_constraints():
    params = lmfit.create_params(
        half={"value": 5, "min": SLOPE / 2 + 0.1},
        slope={"expr": "2 * half"},
        intercept={"value": 1, "vary": False},
    )
    fit = lmfit.Model(line).fit(Y, params, x=X, weights=np.full(12, 2.0))
    before = fit.params.dumps()
    result = sample_fit(fit, **OPTIONS)
    assert (list(result.draws), list(result.derived)) == (["half"], ["slope"])
    assert_law(result["slope"], stats.truncnorm(0.2 / SLOPE_SD, np.inf, SLOPE, SLOPE_SD))
    assert fit.params.dumps() == before
    np.testing.assert_array_equal(sample_fit(fit, workers=2, **OPTIONS)["half"], result["half"])


def test_a_fit_without_weights_has_students_t():
    result = sample_fit(lmfit.Model(line).fit(Y, x=X, slope=1, intercept=0), **OPTIONS)
    least_squares = stats.linregress(X, Y)
    assert_law(result["slope"], stats.t(10, least_squares.slope, least_squares.stderr))
    squares = np.sum((Y - line(X, least_squares.slope, least_squares.intercept)) ** 2)
    assert_law(squares * np.exp(-2 * result["__lnsigma"]), stats.chi2(10))


def test_a_prior_gives_the_evidence_of_the_weighted_residuals():
    result = sample_fit(minimizer(), priors={"slope": stats.norm(0, 3)}, **OPTIONS)
    weighted = stats.multivariate_normal(cov=np.eye(12) + 9 * np.outer(X, X) / 0.25)
    assert_evidence(result, weighted.logpdf((Y - 1) / 0.5))


def test_missing_data_are_omitted():
    y = np.where(abs(X) == 1, np.nan, Y)
    fit = minimizer(y=y, nan_policy="omit")
    fit.minimize()
    x = X[1:-1]
    assert_law(sample_fit(fit, **OPTIONS)["slope"], stats.norm(x @ Y[1:-1] / (x @ x), 0.5 / np.sqrt(x @ x)))


def test_a_model_that_is_nan_far_away_does_not_end_the_run():
    far = []

    def guarded(x, slope):
        far.append(abs(slope - SLOPE) > 7 * SLOPE_SD)
        return np.nan * x if far[-1] else slope * x + 1

    fit = lmfit.Model(guarded).fit(Y, x=X, slope=2, weights=2.0)
    assert_law(sample_fit(fit, **OPTIONS)["slope"], stats.norm(SLOPE, SLOPE_SD))
    assert any(far)
    assert fit.model.nan_policy == "raise"


def test_an_objective_of_one_number():
    fit = minimizer(lambda *args, **keywords: np.sum(residuals(*args, **keywords) ** 2))
    assert_law(sample_fit(fit, float_behavior="chi2", **OPTIONS)["slope"], stats.norm(SLOPE, SLOPE_SD))
    with pytest.raises(ValueError, match="returns one number"):
        sample_fit(fit)


def test_bad_input_is_refused_with_its_cause():
    with pytest.raises(TypeError, match="lacks its function"):
        sample_fit(minimizer().minimize())
    with pytest.raises(ValueError, match=r"names \['intercept'\]"):
        sample_fit(minimizer(), priors={"intercept": stats.norm()})
    with pytest.raises(ValueError, match="float_behavior must be"):
        sample_fit(minimizer(), float_behavior="likelihood")
