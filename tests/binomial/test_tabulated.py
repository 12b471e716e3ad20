"""The default run of a proportion, whose proposal is the quadrature's grid."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

import metrowalk as mw
from metrowalk.binomial import inference, tabulated
from metrowalk.binomial.posterior import Posterior
from metrowalk.binomial.prior import Prior
from metrowalk.binomial.request import Request
from metrowalk.results.uncertainty import standard_error

pytestmark = pytest.mark.filterwarnings("error")


def test_the_draws_are_exact_under_a_wrong_table_and_the_check_sees_it():
    posterior = Posterior(Prior(None), 14, 20)
    other = Posterior(Prior(None), 3, 6)
    posterior.grid, posterior.cumulative = other.grid, other.cumulative
    request = Request(None, 20_000, 4, None, None, None, False)
    run = tabulated.draw_tabulated(posterior, request, np.random.default_rng(0))
    assert run.acceptance_rate < 0.6
    for level in (0.05, 0.5, 0.95):
        below = (run["theta"] < stats.beta(15, 7).ppf(level)).astype(float)
        assert below.mean() == pytest.approx(level, abs=4.5 * standard_error(below))
    assert "wrong place" in run.problems[0]


def test_many_groups_follow_their_exact_laws_in_the_memory_that_was_promised():
    rng, groups = np.random.default_rng(0), 100
    trials = (10 ** rng.uniform(0, 9, groups)).astype(int)
    successes = rng.binomial(trials, rng.beta(0.3, 0.3, groups))
    mw.proportion([1], [2], rng=0)
    tracemalloc.start()
    result = mw.proportion(successes, trials, stats.beta(2, 3), rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    theta = result["theta"].reshape(-1, groups)
    assert peak < 1.1 * theta.nbytes + groups * inference.BYTES_PER_CURVE
    mean = (2 + successes) / (5 + trials)
    z = (theta.mean(axis=0) - mean) / np.sqrt(mean * (1 - mean) / (6 + trials) / len(theta))
    assert abs(z).max() < 4.5
    assert np.mean(z**2) == pytest.approx(1, abs=4.5 * np.sqrt(2 / groups))


def test_a_chain_goes_on_across_blocks_and_drops_its_burn_in(monkeypatch):
    monkeypatch.setattr(tabulated, "BLOCK", 256)
    result = mw.proportion(14, 20, chains=3, draws=1001, burn_in=1500, rng=0)
    theta = result["theta"]
    assert (theta.shape, result.warm_up["theta"].shape) == ((3, 1001), (3, 1000))
    assert (result.burn_in, result.evaluations) == (1500, 3 * 2501)
    np.testing.assert_allclose(result.log_density, 14 * np.log(theta) + 6 * np.log1p(-theta))
    assert stats.kstest(theta.ravel(), stats.beta(15, 7).cdf).pvalue > 1e-5


@pytest.mark.parametrize("draws", [1, 50])
def test_a_short_run_warns(draws):
    with pytest.warns(RuntimeWarning, match="short of 400"):
        assert mw.proportion(14, 20, draws=draws, burn_in=0, rng=0)["theta"].shape == (4, draws)
