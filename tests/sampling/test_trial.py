"""Before an epoch is kept, its proposal is made to cover the target's necks, or the run is refused."""

import numpy as np
import pytest
from scipy import stats

import metrowalk as mw
from metrowalk.sampling import run
from metrowalk.sampling.run import Run
from metrowalk.sampling.trial import dig, trial
from tests.sampling.support import refused, sample

GROUPS = {"mu": mw.Real(), "tau": mw.Real(0), "theta": mw.Real(shape=4)}


def groups(mu, tau, theta):
    """With a flat prior on tau."""
    squares = (((theta - mu[:, None]) / tau[:, None]) ** 2 + (theta - [1.2, -0.4, 0.3, 2.0]) ** 2).sum(axis=1)
    return -squares / 2 - 4 * np.log(tau) - mu**2 / 50


def funnel(v, x):
    return -(v**2) / 18 - 2 * v - (x * x).sum(axis=1) * np.exp(-v) / 2


@pytest.mark.parametrize("seed", range(3))
def test_the_last_proposal_covers_all_but_a_thousandth_of_a_funnel(seed, monkeypatch):
    """Exact draws show a missing tail far better than the run's own do."""
    runs, finish = [], Run.finish
    monkeypatch.setattr(Run, "finish", lambda self: runs.append(self) or finish(self))
    sample(funnel, {"v": mw.Real(), "x": mw.Real(shape=4)}, vectorized=True, rng=seed)
    rng = np.random.default_rng(0)
    v = rng.normal(0, 3, (50_000, 1))
    x = rng.normal(0, np.exp(v / 2), (len(v), 4))
    log_p = stats.norm.logpdf(v[:, 0], 0, 3) + stats.norm.logpdf(x, 0, np.exp(v / 2)).sum(axis=1)
    log_w = log_p - runs[0].state.epoch.proposal.q.log_density(np.hstack([v, x]))
    assert np.mean(log_w > np.log(50)) < 0.001


@pytest.mark.parametrize("seed", range(3))
def test_a_neck_with_no_finite_integral_is_refused(seed):
    """The prior 1/tau is the textbook's example. Cut off by rounding, it looks proper."""

    def density(mu, tau, theta):
        return groups(mu, tau, theta) - np.log(tau)

    error = refused(density, GROUPS, vectorized=True, rng=seed, max_evaluations=None)
    assert "no finite integral" in error.result.problems[0]
    assert "tau" in error.result.problems[0]


@pytest.mark.parametrize("seed", range(3))
def test_an_endless_neck_at_zero_is_refused(seed):
    """No rounding cuts this one off, so it reaches the smallest floats."""

    def density(tau, x):
        return -((x / tau[:, None]) ** 2 + (x - 1) ** 2).sum(axis=1) / 2 - 4 * np.log(tau) - tau

    params = {"tau": mw.Real(0), "x": mw.Real(shape=3)}
    assert "no finite integral" in str(
        refused(density, params, vectorized=True, rng=seed, max_evaluations=None)
    )


def test_a_budget_that_ends_just_after_a_trial_keeps_the_draws(monkeypatch):
    """The run is repeated with a budget that ends where an epoch gave way to a patched one."""
    budgets, on_trial = [], run.on_trial

    def watched(driver, *arguments):
        learned, patched = on_trial(driver, *arguments)
        if patched is not None:
            budgets.append(driver.target.tally.evaluations + 2)
        return learned, patched

    def density(mu, tau, theta):
        return groups(mu, tau, theta) - tau

    with monkeypatch.context() as patch:
        patch.setattr(run, "on_trial", watched)
        sample(density, GROUPS, vectorized=True)
    assert budgets
    for budget in budgets:
        result = refused(density, GROUPS, vectorized=True, max_evaluations=budget).result
        assert "Raise max_evaluations" in result.problems[0]
        assert result["tau"].size >= 1000
        assert result.evaluations <= budget


def test_a_neck_that_cannot_be_followed_is_refused(monkeypatch):
    monkeypatch.setattr(dig, "LEAST_WORTH", np.inf)
    error = refused(funnel, {"v": mw.Real(), "x": mw.Real(shape=4)}, vectorized=True)
    assert "could be followed only to v = " in error.result.problems[0]


def test_too_many_parts_are_refused_with_a_place_and_a_cure(monkeypatch):
    monkeypatch.setattr(trial, "MOST_PATCHES", 1)
    error = refused(lambda mu, tau, theta: groups(mu, tau, theta) - tau, GROUPS, vectorized=True)
    assert "as at tau = " in error.result.problems[0]
    assert "non-centred" in error.result.problems[0]


@pytest.mark.parametrize("seed", range(6))
def test_a_funnel_of_rates_is_followed_without_absurd_ones(seed):
    """An ODE solver would not return from them."""
    largest = []

    def density(v, rate):
        largest.append(rate.max())
        log_rate, sd = np.log(rate), np.exp(np.minimum(v, 0))[:, None]
        return stats.norm.logpdf(v) + (stats.norm.logpdf(log_rate, 0, sd) - log_rate).sum(axis=1)

    sample(density, {"v": mw.Real(), "rate": mw.Real(0, shape=4)}, vectorized=True, rng=seed)
    assert np.log(max(largest)) < 60
