"""metrowalk as cobaya's sampler, and its chains in GetDist."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from tests.sampling.support import ERRORS, assert_law, assert_mean

cobaya = pytest.importorskip("cobaya")
getdist = pytest.importorskip("getdist")


def info(**options):
    return {
        "likelihood": {
            "seen": "lambda mu, y: -(mu - y) ** 2 / 2 - np.log(2 * np.pi) / 2",
            "pull": "lambda phase: 3 * np.cos(phase)",
        },
        "prior": {"positive": "lambda mu: np.log(2) if mu > 0 else -np.inf"},
        "params": {
            "mu": {
                "prior": {"dist": "norm", "loc": 0, "scale": 2},
                "ref": {"min": 0.5, "max": 1},
                "latex": r"\mu",
            },
            "phase": {"prior": {"min": 0, "max": 2 * np.pi}, "periodic": True},
            "y": 0.0,
            "twice": {"derived": "lambda mu: 2 * mu"},
        },
        "sampler": {"metrowalk": {"seed": 0, "ess": 400} | options},
        "output": "chains/run",
    }


def test_getdist_reads_the_posterior():
    products = cobaya.run(info())[1].products()
    result = products["result"]
    assert_law(result["mu"], stats.halfnorm(0, np.sqrt(0.8)))
    assert_mean(np.cos(result["phase"]), special.i1(3) / special.i0(3))
    assert list(result.periods) == ["phase"]
    exact = stats.norm(0, np.sqrt(5)).logpdf(0) + np.log(special.i0(3))
    assert abs(products["logZ"] - exact) < ERRORS * products["logZstd"]

    read = getdist.loadMCSamples(str(Path("chains/run").resolve()), no_cache=True)
    assert len(read.getSeparateChains()) == len(result["mu"])
    assert read.weights.sum() == products["sample"]["weight"].sum() == result["mu"].size
    assert read.mean("twice") == pytest.approx(2 * result["mu"].mean())
    np.testing.assert_allclose(read["chi2__pull"], -6 * np.cos(read["phase"]), atol=1e-5)
    log_posterior = np.repeat(-read.loglikes, read.weights.astype(int))
    np.testing.assert_allclose(log_posterior, (result.log_density + result.log_prior).ravel(), atol=1e-5)


def test_resume_extends_a_run_and_force_replaces_it():
    first = cobaya.run(info())[1].products()["result"]
    with pytest.raises(cobaya.LoggedError, match="Delete the previous output"):
        cobaya.run(info())
    longer = cobaya.run(info(ess=800), resume=True)[1].products()["result"]
    assert "went on from the checkpoint" in " ".join(longer.notes)
    assert sum(each["weight"].sum() for each in cobaya.load_samples("chains/run")) == longer["mu"].size
    assert longer["mu"].size > first["mu"].size
    again = cobaya.run(info(workers=2), force=True)[1].products()["result"]
    np.testing.assert_array_equal(again["x"], first["x"])


def test_a_run_with_no_output_writes_nothing():
    sampler = cobaya.run(info(), output=False)[1]
    mean = sampler.products()["result"]["mu"].mean()
    assert sampler.samples(to_getdist=True).mean("mu") == pytest.approx(mean)
    assert sampler.samples()["weight"].sum() == sampler.products()["result"]["mu"].size
    assert not list(Path().iterdir())
