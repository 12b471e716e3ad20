"""The chains reach all of the target, and the density is not asked for what lies absurdly far beyond it."""

import numpy as np
import pytest
from scipy import special, stats

import metrowalk as mw
from metrowalk.sampling.mcmc.kernel import LOG_Q
from metrowalk.sampling.run.loop import Run
from tests.sampling.support import assert_chance, assert_law, assert_mean, refused, sample


@pytest.mark.parametrize("seed", range(3))
def test_a_neck_behind_a_peak_is_found(seed):
    """Three groups give this hierarchical model a peak of its own, far from tau = 0."""
    y = np.array([-2.2, 0.3, 2.0])

    def density(theta, mu, tau):
        groups = ((theta - mu[:, None]) ** 2).sum(axis=1) / tau**2 + ((y - theta) ** 2).sum(axis=1)
        return -groups / 2 - 3 * np.log(tau) - mu**2 / 50 - tau**2 / 8

    params = {"theta": mw.Real(shape=3, start=y), "mu": mw.Real(), "tau": mw.Real(0, start=2)}
    tau = sample(density, params, vectorized=True, rng=seed)["tau"]
    grid = np.arange(0.005, 12, 0.01)
    marginal = [stats.multivariate_normal.logpdf(y, cov=25 + (1 + t * t) * np.eye(3)) for t in grid]
    assert_chance(tau < 0.15, special.softmax(marginal - grid**2 / 8)[grid < 0.15].sum())


@pytest.mark.parametrize("seed", range(3))
def test_a_rate_is_never_probed_at_absurd_values(seed):
    """An ODE solver would not return from them."""
    largest = []

    def density(rate):
        largest.append(rate.max())
        return stats.lognorm.logpdf(rate, 0.07, scale=1.6).sum(axis=1)

    sample(density, {"rate": mw.Real(0, shape=4)}, vectorized=True, ess=20_000, rng=seed)
    assert max(largest) < 1e5


@pytest.mark.parametrize("seed", range(3))
def test_the_long_tail_of_a_log_is_not_fenced_off(seed):
    law = stats.gamma(0.05)
    result = sample(lambda x: law.logpdf(x), {"x": mw.Real(0)}, vectorized=True, rng=seed)
    assert_chance(result["x"] < law.ppf(0.02), 0.02)
    value, error = result.log_evidence()
    assert abs(value) < 5 * error


def test_kinks_are_not_taken_for_peaks():
    def density(x):
        return -abs(np.diff(x, prepend=0)).sum(axis=1)

    result = sample(density, np.zeros(5), vectorized=True)
    assert_law(result["x"][..., 3] - result["x"][..., 2], stats.laplace())
    assert result.evaluations < 50_000


def test_starts_take_the_place_of_our_own_spread():
    seen = []

    def density(x):
        seen.append(abs(x).max())
        return -((x / 0.001) ** 2).sum(axis=1) / 2

    sample(density, [0.0, 0.0], starts=[[0.002, 0.0], [0.0, -0.001]], vectorized=True)
    assert np.count_nonzero(np.array(seen) > 5) == 0


def test_each_epoch_weighs_its_first_states_by_its_own_proposal(monkeypatch):
    begin_epoch, gaps = Run._begin_epoch, []

    def watched(run, *arguments):
        begin_epoch(run, *arguments)
        epoch = run.state.epoch
        gaps.append(abs(epoch.states[:, LOG_Q] - epoch.proposal.q.log_density(epoch.states[:, -1:])).max())

    monkeypatch.setattr(Run, "_begin_epoch", watched)
    sample(lambda x: -x, {"x": mw.Real(0)})
    assert gaps
    assert max(gaps) < 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_a_cone_is_followed_to_its_far_end(seed):
    """Separated data under Cauchy priors: the slope has a heavy tail, and the intercept widens along it."""
    x = np.array([-2, -1, -0.5, 0.4, 1, 3])

    def density(a, b):
        fit = special.log_expit(np.sign(x) * (a[..., None] + b[..., None] * x)).sum(axis=-1)
        return fit - np.log1p((a / 10) ** 2) - np.log1p((b / 2.5) ** 2)

    result = sample(density, {"a": mw.Real(), "b": mw.Real()}, vectorized=True, rng=seed)
    grid = np.arange(-15.99, 16, 0.02)
    mass = np.exp(density(np.sinh(grid)[:, None], np.sinh(grid))) * np.outer(np.cosh(grid), np.cosh(grid))
    assert_chance(result["b"] > np.sinh(6), mass[:, grid > 6].sum() / mass.sum())


@pytest.mark.parametrize("seed", range(2))
def test_a_ridge_is_seen_on_both_sides_of_a_circles_cut(seed):
    def density(a, b):
        return 200 * (np.cos(a - 2 * b) - 1) + 0.5 * np.cos(b - 1)

    angle = mw.Circular(0, 2 * np.pi)
    b = sample(density, {"a": angle, "b": angle}, vectorized=True, rng=seed)["b"]
    assert_mean(np.cos(b - 1), special.i1(0.5) / special.i0(0.5))


COUNTS = np.array([0, 1, 1, 2, 2, 3, 3, 3, 4, 5, 6, 8])


def negative_binomial(mean, k):
    """As people write it: beyond k = 1e15 it is rounding noise."""
    mean, k = mean[..., None], k[..., None]
    ways = special.gammaln(COUNTS + k) - special.gammaln(k)
    return (ways + k * np.log(k / (k + mean)) + COUNTS * np.log(mean / (k + mean))).sum(axis=-1)


@pytest.mark.parametrize("seed", range(6))
def test_chains_stay_out_of_rounding_noise(seed):
    def density(mean, k):
        return negative_binomial(mean, k) - mean / 10 - np.log1p((k / 5) ** 2)

    k = sample(density, {"mean": mw.Real(0), "k": mw.Real(0)}, vectorized=True, rng=seed)["k"]
    means, ks = np.exp(np.arange(-2, 4, 0.02))[:, None], np.exp(np.arange(-5.99, 14, 0.02))
    mass = (np.exp(density(means, ks)) * means * ks).sum(axis=0)
    assert_mean(np.log(k), np.average(np.log(ks), weights=mass))


@pytest.mark.parametrize("seed", range(4))
def test_an_improper_tail_that_ends_in_noise_is_refused(seed):
    def density(mean, k):
        return negative_binomial(mean, k) - mean / 10

    error = refused(density, {"mean": mw.Real(0), "k": mw.Real(0)}, vectorized=True, rng=seed)
    assert "no finite integral" in str(error)


def test_an_integer_with_one_bound_is_searched_near_it():
    seen = []

    def density(n):
        seen.append(n.max())
        return stats.poisson.logpmf(n - 27, 10)

    assert_mean(sample(density, {"n": mw.Integer(27)}, vectorized=True)["n"], 37)
    assert max(seen) < 1e9


def test_a_long_ridge_of_an_integer_and_a_real_is_covered():
    """Three samples of an unknown population, each catching an unknown share of what is left."""
    caught = np.array([60, 45, 36])

    def density(n, p):
        left = n[:, None] - (caught.cumsum() - caught)
        return stats.binom.logpmf(caught, left, p[:, None]).sum(axis=1) - np.log(n)

    result = sample(density, {"n": mw.Integer(141, 5000), "p": mw.Real(0, 1)}, vectorized=True)
    n = np.arange(141, 5001)
    misses = (n[:, None] - caught.cumsum()).sum(axis=1)
    log_mass = special.gammaln(n) - special.gammaln(n - 140) + special.betaln(142, misses + 1)
    assert_chance(result["n"] > 400, special.softmax(log_mass)[n > 400].sum())


def test_an_overflow_past_the_tail_is_no_error():
    """The density has fallen by e^-14 where it turns to NaN."""
    result = sample(lambda h: np.where(h < 140, -h / 10, np.nan), {"h": mw.Real(0)}, vectorized=True)
    assert_law(result["h"], stats.expon(scale=10))
