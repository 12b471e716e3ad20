"""The particle filter example, against quadrature of the Kalman filter's likelihood."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from tests.sampling.support import assert_evidence, assert_mean

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "particle_filter.py")


def test_the_kalman_filter_gives_the_joint_normal_density():
    example = runpy.run_path(EXAMPLE)
    y, steps = np.random.default_rng(0).normal(size=6), np.arange(6)
    response = 0.5 * np.tril(0.7 ** (steps[:, None] - steps))
    joint = stats.multivariate_normal(cov=response @ response.T + 1.3**2 * np.eye(6))
    assert example["kalman_filter"](y, 0.7, 0.5, 1.3) == pytest.approx(joint.logpdf(y))


def test_the_noisy_run_has_the_exact_posterior_and_evidence():
    example = runpy.run_path(EXAMPLE, run_name="__main__")
    result, priors = example["result"], example["PRIORS"]
    # Gauss-Legendre nodes in each prior's quantiles.
    nodes, weights = special.roots_sh_legendre(50)
    axes = np.meshgrid(*(prior.ppf(nodes) for prior in priors.values()), indexing="ij")
    grid = dict(zip(priors, axes, strict=True))
    likelihood = np.exp(example["kalman_filter"](example["y"], **grid))
    mass = likelihood * np.einsum("i,j,k->ijk", weights, weights, weights)
    assert_evidence(result, np.log(mass.sum()))
    for name, values in grid.items():
        mean = np.average(values, weights=mass)
        assert_mean(result[name], mean)
        assert_mean((result[name] - mean) ** 2, np.average((values - mean) ** 2, weights=mass))
