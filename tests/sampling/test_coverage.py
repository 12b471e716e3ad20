"""Before an epoch is kept, its proposal is made to cover the target's necks, or the run is refused."""

import contextlib

import numpy as np
import pytest
from scipy import special, stats

import metrowalk as mw
from metrowalk.sampling.run import adapt, growth
from metrowalk.sampling.run.loop import Run
from tests.sampling.support import assert_chance, refused, sample

Y = np.array([1.2, -0.4, 0.3, 2.0])
GROUPS = {"mu": mw.Real(), "tau": mw.Real(0), "theta": mw.Real(shape=4)}


def groups(mu, tau, theta):
    """With a flat prior on tau."""
    squares = (((theta - mu[:, None]) / tau[:, None]) ** 2 + (theta - Y) ** 2).sum(axis=1)
    return -squares / 2 - 4 * np.log(tau) - mu**2 / 50


def proper_groups(mu, tau, theta):
    return groups(mu, tau, theta) - tau


def exact_groups(count):
    """Rows of u from `proper_groups`: tau on a grid, and then the rest from their normal laws."""
    rng, grid = np.random.default_rng(0), np.arange(-14, 4, 0.002)
    v = 1 + np.exp(2 * grid)
    precision = 1 / 25 + 4 / v
    log_mass = -2 * np.log(v) - np.log(precision) / 2 - (Y @ Y / v - (Y.sum() / v) ** 2 / precision) / 2
    rows = rng.choice(len(grid), count, p=special.softmax(log_mass - np.exp(grid) + grid))
    mu, pull = rng.normal(Y.sum() / (v * precision)[rows], precision[rows] ** -0.5), 1 - 1 / v[rows, None]
    theta = rng.normal(pull * Y + (1 - pull) * mu[:, None], np.sqrt(pull))
    return np.column_stack([mu, grid[rows], theta])


@pytest.fixture
def runs(monkeypatch):
    seen, finish = [], Run.finish
    monkeypatch.setattr(Run, "finish", lambda self: seen.append(self) or finish(self))
    return seen


def uncovered(run, u, log_p):
    """The share of exact draws at which the last q is far too thin. They show that better than its own do."""
    log_w = log_p - run.state.epoch.proposal.q.log_density(u)
    return np.mean(log_w > np.median(log_w) + np.log(50))


@pytest.mark.parametrize("seed", range(3))
def test_the_last_proposal_covers_all_but_a_thousandth_of_a_funnel(seed, runs):
    def funnel(v, x):
        return -(v**2) / 18 - 2 * v - (x * x).sum(axis=1) * np.exp(-v) / 2

    sample(funnel, {"v": mw.Real(), "x": mw.Real(shape=4)}, vectorized=True, rng=seed)
    rng = np.random.default_rng(0)
    v = rng.normal(0, 3, 50_000)
    x = rng.normal(0, np.exp(v / 2)[:, None], (len(v), 4))
    assert uncovered(runs[0], np.column_stack([v, x]), funnel(v, x)) < 0.001


def test_it_is_the_coverage_check_that_covers_a_hierarchys_neck(runs, monkeypatch):
    u = exact_groups(50_000)
    log_p = proper_groups(u[:, 0], np.exp(u[:, 1]), u[:, 2:]) + u[:, 1]
    for seed in range(3):
        sample(proper_groups, GROUPS, vectorized=True, rng=seed)
    monkeypatch.setattr(growth, "cover", lambda learning: False)
    for seed in range(3):
        with contextlib.suppress(mw.NotConverged):  # A chain may stick in the neck.
            sample(proper_groups, GROUPS, vectorized=True, rng=seed)
    missed = [uncovered(run, u, log_p) for run in runs]
    assert max(missed[:3]) < 0.003 < max(missed[3:])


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
    error = refused(density, params, vectorized=True, rng=seed, max_evaluations=None)
    assert "no finite integral" in str(error)


@pytest.mark.parametrize("share", [0.5, 0.7, 0.9])
def test_a_budget_that_ends_in_warm_up_still_gives_draws(share):
    budget = int(share * sample(proper_groups, GROUPS, vectorized=True).evaluations)
    result = refused(proper_groups, GROUPS, vectorized=True, max_evaluations=budget).result
    assert "Raise max_evaluations" in result.problems[0]
    assert result["tau"].size >= 500
    assert result.evaluations <= budget


def test_too_many_parts_are_refused_with_a_place_and_a_cure(monkeypatch):
    monkeypatch.setattr(adapt, "MOST_MEMBERS", 1)
    error = refused(proper_groups, GROUPS, vectorized=True)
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


def test_a_spike_that_only_the_last_epoch_meets_reopens_the_check_with_counted_draws():
    """It is too narrow for warm-up to hit, and 400,000 draws hit it a few times."""

    def density(x):
        return np.logaddexp(
            stats.norm.logpdf(x) + np.log(0.9), stats.norm.logpdf(x, 1.234, 2e-6) + np.log(0.1)
        )

    result = sample(density, {"x": mw.Real()}, vectorized=True, draws=100_000, max_evaluations=None)
    assert_chance(abs(result["x"] - 1.234) < 1e-5, 0.1)
    assert result.converged


@pytest.mark.parametrize("budget", [3000, 4000, 7000, 20_000])
def test_the_budget_is_never_passed_on_a_spike_away_from_zero(budget):
    def density(x):
        return (
            np.logaddexp(stats.norm.logpdf(x, 1, 1e-3), stats.norm.logpdf(x, 1, 3)).sum(axis=1)
            - (x * x).sum(axis=1) / 2
        )

    error = refused(density, np.zeros(3), vectorized=True, ess=20_000, max_evaluations=budget)
    assert error.result.evaluations <= budget


def test_a_run_that_cannot_meet_its_budget_stops_early():
    """A thin shell in 20 dimensions costs dozens of calls for each effective draw."""

    def shell(x):
        return -(((np.linalg.norm(x, axis=1) - 2) / 0.02) ** 2) / 2

    error = refused(shell, np.ones(20), vectorized=True, ess=40_000, max_evaluations=300_000)
    assert "would take about" in str(error)
    assert error.result.evaluations < 200_000


def test_a_component_that_no_fit_checks_claims_little_mass(runs, monkeypatch):
    """Otherwise the run would wait for the chains to visit it as often as it claims."""
    guesses, branch = growth._first_guesses, growth._branch
    monkeypatch.setattr(growth, "_first_guesses", lambda *args: [guesses(*args)[0].weighing(1e3)])
    monkeypatch.setattr(growth, "_branch", lambda *args: branch(*args[:-1], np.ones_like(args[-1])))
    monkeypatch.setattr(Run, "finish", lambda self: runs.append(self) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sample(proper_groups, GROUPS, vectorized=True, max_evaluations=20_000)
    fitted = runs[0].state.learned.fitted
    unfitted = fitted.mass[[member.rounds == 0 for member in fitted.members]]
    assert len(unfitted) > 0
    assert unfitted.max() < 0.2
