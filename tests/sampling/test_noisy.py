"""With `noisy=True` the noise is measured, the fit sees through it, and too much of it is refused early."""

import re

import numpy as np
import pytest
from scipy import stats

from tests.sampling.support import assert_evidence, assert_law, refused, sample


def noisy_normal(sd, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: stats.norm.logpdf(x).sum(axis=1) + rng.normal(-sd * sd / 2, sd, len(x))


@pytest.mark.parametrize("seed", range(3))
def test_the_noise_is_reported_and_the_draws_are_exact(seed):
    result = sample(noisy_normal(1.0, seed), [0.5] * 4, vectorized=True, noisy=True, rng=seed)
    assert_law(result["x"][..., 0], stats.norm())
    assert_evidence(result, 0.0)
    sd = float(re.search(r"SD of about ([\d.]*\d)", " ".join(result.notes))[1])
    assert abs(sd - 1) < 4.5 / np.sqrt(2 * 60)


def test_too_much_noise_is_refused_early_with_the_particles_that_would_cure_it():
    error = refused(noisy_normal(4.0), [0.5] * 2, vectorized=True, noisy=True, max_evaluations=None)
    factor = int(re.search(r"Use (\d+) times as many particles", str(error))[1])
    assert abs(factor / 16 - 1) < 4.5 * np.sqrt(2 / 60)
    assert error.result.evaluations < 100_000
