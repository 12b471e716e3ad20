"""The search: from the priors, by stages, and by hops where the density is rugged."""

import numpy as np
import pytest
from scipy import special, stats

import metrowalk as mw
from metrowalk.sampling.explore import waves
from metrowalk.sampling.run import state
from tests.sampling.support import assert_chance, assert_evidence, assert_law, refused, sample

TIMES = np.sort(np.random.default_rng(3).uniform(0, 1100, 40))
SIGNAL = 3 * np.sin(2 * np.pi * TIMES / 4.23 + 1) + np.random.default_rng(4).normal(size=40)
WAVE = {"period": stats.loguniform(1, 100), "a": stats.norm(0, 5), "b": stats.norm(0, 5)}


def velocities(period, a, b):
    phase = 2 * np.pi * TIMES / period[:, None]
    return -((SIGNAL - a[:, None] * np.sin(phase) - b[:, None] * np.cos(phase)) ** 2).sum(axis=1) / 2


def exact_evidence():
    """The amplitudes integrate exactly. Periods away from 4.23 add less than e^-20 of this."""
    log_period, step = np.linspace(np.log(4.2), np.log(4.26), 4000, retstep=True)
    phase = 2 * np.pi * TIMES / np.exp(log_period)[:, None]
    design = np.stack([np.sin(phase), np.cos(phase)], axis=1)
    precision, score = design @ design.mT + np.eye(2) / 25, design @ SIGNAL
    gain = (
        np.vecdot(score, np.linalg.solve(precision, score[..., None])[..., 0])
        - np.linalg.slogdet(25 * precision)[1]
    )
    return special.logsumexp(gain / 2) + np.log(step / np.log(100)) - SIGNAL @ SIGNAL / 2


@pytest.mark.parametrize("seed", range(5))
def test_a_narrow_period_is_found_with_its_evidence(seed):
    result = sample(velocities, WAVE, vectorized=True, rng=seed, max_evaluations=None)
    assert abs(result["period"] - 4.23).max() < 0.01
    assert_evidence(result, exact_evidence())


def test_it_is_the_hops_that_find_it(monkeypatch):
    monkeypatch.setattr(waves, "hop", lambda *_: 0.0)
    found = []
    for seed in range(3):
        try:
            found.append(sample(velocities, WAVE, vectorized=True, rng=seed, ess=100, max_evaluations=20_000))
        except mw.NotConverged as error:
            found.append(error.result)
    assert any(abs(np.median(result["period"]) - 4.23) > 0.01 for result in found)


@pytest.mark.parametrize("seed", range(6))
def test_modes_that_stand_lower_than_the_flanks_of_others_are_found(seed):
    """The eggbox. Its two corner peaks are quarters, with a fiftieth of the mass each."""

    def likelihood(x):
        return (2 + np.cos(x / 2).prod(axis=1)) ** 5

    x = sample(likelihood, [stats.uniform(0, 10 * np.pi)] * 2, vectorized=True, rng=seed)["x"]
    assert_chance((x < np.pi).all(axis=2), 0.02)
    assert_chance((x > 9 * np.pi).all(axis=2), 0.02)


@pytest.mark.parametrize("seed", range(2))
def test_a_second_mode_in_one_of_many_coordinates_is_found(seed):
    def density(x):
        first = np.logaddexp(-450 * (x[:, 0] - 0.1) ** 2, -450 * (x[:, 0] - 0.6) ** 2)
        return first - 450 * ((x[:, 1:] - 0.6) ** 2).sum(axis=1)

    result = sample(density, np.full(24, 0.6), bounds=[(0, 1)] * 24, vectorized=True, rng=seed, ess=500)
    assert_chance(result["x"][..., 0] < 0.35, 0.5)


def test_a_thousand_equal_modes_are_refused():
    error = refused(
        lambda x: 20 * np.cos(2 * np.pi * x), {"x": mw.Real(0, 1000)}, vectorized=True, max_evaluations=None
    )
    assert "too many to be sure of them all" in str(error)


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_is_not_called_far_outside_the_priors(seed):
    largest = []

    def likelihood(x):
        largest.append(abs(x).max())
        return -((x - 0.5) ** 2).sum(axis=1) / 2

    sample(likelihood, [stats.norm(0, 1)] * 3, vectorized=True, rng=seed)
    assert np.mean(np.array(largest) > 6.01) < 0.03  # A step in one coordinate may go anywhere.


@pytest.mark.parametrize("seed", range(4))
def test_a_rate_on_a_plateau_is_not_probed_where_a_solver_would_stall(seed):
    """The data say nothing against a fast absorption. Only the lognormal prior inside the density does."""
    hours, largest = np.array([0.5, 1, 2, 4, 8, 12, 24]), []

    def level(fast, slow):
        return fast / (fast - slow) * (np.exp(-slow * hours) - np.exp(-fast * hours))

    def density(rate):
        largest.append(rate.max())
        fit = -50 * (np.log(level(rate[:, :1], rate[:, 1:]) / level(1.0, 0.1)) ** 2).sum(axis=1)
        return fit + stats.lognorm.logpdf(rate, 1.5, scale=0.1).sum(axis=1)

    sample(density, {"rate": mw.Real(0, shape=2)}, vectorized=True, rng=seed)
    assert max(largest) < 1e4


def test_a_mode_far_beyond_the_first_range_of_a_log_is_reached():
    law = stats.lognorm(0.1, scale=1e9)
    assert_law(sample(lambda x: law.logpdf(x), {"x": mw.Real(0)}, vectorized=True)["x"], law)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_of_a_wide_hierarchy_ends_in_its_bulk_and_not_down_its_neck(seed, monkeypatch):
    y = np.random.default_rng(0).normal(1, 1.5, 30)

    def density(mu, tau, theta):
        squares = ((theta - mu[:, None]) / tau[:, None]) ** 2 + (theta - y) ** 2
        return -(squares.sum(axis=1) + tau**2 / 4 + mu**2 / 25) / 2 - 30 * np.log(tau)

    def stop(layout, survey):
        raise LookupError(survey.center[0, 1])

    monkeypatch.setattr(state, "first_fit", stop)
    params = {"mu": mw.Real(), "tau": mw.Real(0), "theta": mw.Real(shape=30)}
    with pytest.raises(LookupError) as log_tau:
        sample(density, params, vectorized=True, rng=seed, max_evaluations=None)
    assert abs(log_tau.value.args[0]) < 3
