"""metrowalk as bilby's sampler, found through its entry point."""

import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from tests.sampling.support import ERRORS, assert_law, assert_mean

bilby = pytest.importorskip("bilby")
prior = bilby.core.prior


class Likelihood(bilby.Likelihood):
    """One observation, y, of mu with unit noise; and a pull of the phase towards 0."""

    calls, stop_at = 0, None

    def log_likelihood(self, parameters=None):
        self.calls += 1
        if self.calls == self.stop_at:
            signal.raise_signal(signal.SIGTERM)
        z = parameters["mu"] - parameters["y"]
        return -z * z / 2 - np.log(2 * np.pi) / 2 + 3 * np.cos(parameters.get("phase", np.pi / 2))

    def noise_log_likelihood(self):
        return -10.0


def run(priors=None, likelihood=None, **options):
    priors = {"mu": prior.Gaussian(0, 2), "y": 1.0} if priors is None else priors
    options = {"seed": 0, "save": False, "ess": 400} | options
    return bilby.run_sampler(likelihood or Likelihood(), priors, sampler="metrowalk", **options)


def draws(result, name):
    return result.posterior[name].to_numpy()[None]


def assert_evidence(result, exact):
    assert abs(result.log_evidence - exact) < ERRORS * result.log_evidence_err < 0.15


def test_the_posterior_and_the_evidence_are_saved():
    phase = prior.Uniform(0, 2 * np.pi, boundary="periodic")
    run({"mu": prior.Gaussian(0, 2), "phase": phase, "y": 1.0}, save=True, use_ratio=True)
    result = bilby.read_in_result(outdir="outdir", label="label")
    assert_law(draws(result, "mu"), stats.norm(0.8, np.sqrt(0.8)))
    assert_mean(np.cos(draws(result, "phase")), special.i1(3) / special.i0(3))
    assert_evidence(result, stats.norm(0, np.sqrt(5)).logpdf(1) + np.log(special.i0(3)))
    assert result.log_bayes_factor == pytest.approx(result.log_evidence + 10)
    last = dict(result.posterior.iloc[-1])
    assert last["log_likelihood"] == pytest.approx(Likelihood().log_likelihood(last) + 10)


def with_gap(parameters):
    return parameters | {"gap": parameters["mu"] - 1}


def test_a_constraint_cuts_the_prior_and_renormalises_it():
    priors = {"mu": prior.Gaussian(1, 2), "y": 1.0, "gap": prior.Constraint(0, np.inf)}
    result = run(prior.PriorDict(priors, conversion_function=with_gap))
    assert_law(draws(result, "mu"), stats.halfnorm(1, np.sqrt(0.8)))
    assert_evidence(result, stats.norm(0, np.sqrt(5)).logpdf(0))


@pytest.mark.parametrize("dictionary", [prior.PriorDict, prior.ConditionalPriorDict])
def test_a_joint_prior(dictionary):
    joint = prior.MultivariateGaussianDist(["mu", "y"], mus=[0, 0], covs=np.array([[2, 1], [1, 2.0]]))
    result = run(dictionary({name: prior.MultivariateGaussian(joint, name) for name in joint.names}))
    assert_evidence(result, stats.norm(0, np.sqrt(3)).logpdf(0))


def test_a_signal_ends_the_run_and_the_same_call_resumes_it():
    whole, stopped, resumed = run(label="whole"), Likelihood(), Likelihood()
    stopped.stop_at, handler = whole.num_likelihood_evaluations * 3 // 4, signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit) as caught:
        run(likelihood=stopped, exit_code=77)
    assert caught.value.code == 77
    assert signal.getsignal(signal.SIGTERM) == handler
    np.testing.assert_array_equal(run(likelihood=resumed).samples, whole.samples)
    afresh = Likelihood()
    run(likelihood=afresh, resume=False)
    assert resumed.calls < whole.num_likelihood_evaluations < afresh.calls


def test_pools_give_the_same_draws():
    alone = run(label="alone")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        likelihood = Likelihood()
        np.testing.assert_array_equal(run(likelihood=likelihood, pool=pool, save=True).samples, alone.samples)
        assert likelihood.calls < alone.num_likelihood_evaluations / 4
    np.testing.assert_array_equal(run(label="two", npool=2).samples, alone.samples)
    with ThreadPoolExecutor(1) as threads, pytest.raises(TypeError, match="Threads cannot"):
        run(label="threads", pool=threads)


def test_bilbys_test_mode_leaves_nothing_to_resume(monkeypatch):
    monkeypatch.setattr(bilby.core.utils.command_line_args, "bilby_test_mode", True)
    with pytest.warns(UserWarning, match="did not converge"):
        assert len(run().posterior) == 40
    assert not list(Path().rglob("*.ckpt"))
