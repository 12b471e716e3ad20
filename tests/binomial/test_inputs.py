import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metrowalk as mw
from metrowalk.binomial.counts import read_counts
from metrowalk.binomial.posterior import Posterior
from metrowalk.binomial.prior import Prior

pytestmark = pytest.mark.filterwarnings("error")


def triangle_in_place(theta):
    theta[theta > 0.5] = 1 - theta[theta > 0.5]
    return theta


@pytest.mark.parametrize(
    "triangle",
    [
        stats.triang(0.5),
        lambda theta: np.minimum(theta, 1 - theta),
        lambda theta: min(theta, 1 - theta),
        lambda theta: np.min([theta, 1 - theta]),
        lambda theta: 7 * (0.5 - math.fabs(theta - 0.5)),
        lambda theta: (0.6 - 0.1) - abs(theta - 0.5) - 1e-16,
        triangle_in_place,
        {1: 0, 0: 0, 0.5: 3},
        [0, 1, 2, 1, 0],
        pd.Series([0, 1, 0]),
        pd.Series([0, 1, 0], index=[0, 0.5, 1]),
        pd.DataFrame({"theta": [0, 0.5, 1], "weight": [0, 1, 0]}),
        ([0, 0.5, 1], [0, 1, 0]),
        [(0, 0), (0.5, 1), (1, 0)],
    ],
)
def test_every_form_of_prior_gives_the_same_evidence(triangle):
    prior = Prior(triangle)
    # 8 ∫ θ²(1 - θ) dθ from 0 to 1/2.
    evidence = Posterior(prior, 1, 2).grid.log_integral - prior.grid.log_integral
    assert evidence == pytest.approx(np.log(5 / 24), abs=2e-5)


def test_a_distribution_is_cut_to_the_unit_interval():
    prior = Prior(stats.norm(0, 0.1))
    assert prior.grid.log_integral == pytest.approx(np.log(0.5), abs=2e-5)


@pytest.mark.parametrize(
    ("prior", "error", "message"),
    [
        (lambda theta: theta - 0.5, ValueError, "negative at θ = 0.49"),
        (stats.beta(2, 2).logpdf, ValueError, "not its log"),
        (lambda theta: 0, ValueError, "zero everywhere"),
        (stats.uniform(2, 1), ValueError, "zero everywhere"),
        ([0, 0, 0], ValueError, "zero everywhere"),
        (lambda theta: np.sqrt(theta - 0.3), ValueError, "NaN at θ = 0.[23]"),
        (lambda theta: np.where(theta > 0.9, np.inf, 1), ValueError, "infinite at θ = 0.9"),
        (lambda theta: 1 / abs(theta - 0.5), ValueError, "cannot be integrated"),
        (lambda theta: theta / theta.sum(), ValueError, "that θ alone"),
        (lambda theta: None, TypeError, "one number for each θ"),
        (stats.beta, TypeError, "lacks its parameters"),
        (stats.beta(-1, 2), ValueError, "does not allow"),
        (stats.binom(10, 0.5), TypeError, "discrete"),
        ((2, 2), TypeError, r"scipy.stats.beta\(2, 2\)"),
        ("uniform", TypeError, "prior must be"),
        ({0: 1, 50: 1}, ValueError, "θ = 50"),
        ({0: 1, 0.5: -1}, ValueError, "negative at θ = 0.5"),
        ({0: 1, 0.5: np.nan}, ValueError, "missing"),
        ({0.5: 1}, ValueError, "at least two"),
        (([0, 0.5, 0.5], [1, 2, 3]), ValueError, "more than once"),
    ],
)
def test_a_bad_prior_is_named(prior, error, message):
    with pytest.raises(error, match=message):
        mw.proportion(1, 2, prior)


@pytest.mark.parametrize(
    ("successes", "trials", "error", "message"),
    [
        (20, 14, ValueError, r"more successes \(20\) than trials \(14\)"),
        (-1, 5, ValueError, "successes cannot be negative"),
        (0.7, 20, ValueError, "whole number"),
        ({"a": 1, "b": 2}, [3, 2.5], ValueError, "trials in group 'b' must be a whole number"),
        ([1, np.nan], 5, ValueError, "group 1 is missing"),
        (pd.Series([1, None], dtype="Int64"), 5, (TypeError, ValueError), "group 1"),
        ("3", 5, TypeError, "must be a count"),
        (1, np.inf, ValueError, "limit"),
        ([1, 2], [3, 4, 5], ValueError, "2 groups but trials has 3"),
        ([], [], ValueError, "empty"),
        ([[1]], [[2]], ValueError, "shape"),
        ({"a": 1}, {"b": 2}, ValueError, "'a' is in only one"),
        (pd.Series([1, 2], ["a", "a"]), 5, ValueError, "'a' twice"),
        (np.zeros(25_000), 5, ValueError, "limit"),
    ],
)
def test_bad_counts_are_named(successes, trials, error, message):
    with pytest.raises(error, match=message):
        mw.proportion(successes, trials)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 0.5}, "own proposal"),
        ({"start": 1, "proposal": mw.RandomWalk(0.1)}, "strictly between"),
        ({"start": 0.9, "proposal": mw.RandomWalk(0.1), "prior": stats.uniform(0, 0.5)}, "prior is zero"),
        ({"ess": 0}, "ess"),
        ({"rng": -1}, "rng"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        mw.proportion(1, 2, **options)


def test_series_are_matched_by_label():
    counts = read_counts(pd.Series({"a": 1, "b": 2.0}), pd.Series({"b": 20, "a": 10}))
    assert (counts.labels, counts.successes.tolist(), counts.trials.tolist()) == (
        ["a", "b"],
        [1, 2],
        [10, 20],
    )
