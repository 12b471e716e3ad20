"""The learned proposal q is a probability density, and the one that independence proposals come from."""

import numpy as np
import pytest
from scipy import special, stats

from metrowalk.sampling.proposal.component import normal
from metrowalk.sampling.proposal.mixture import Z, from_normal, mixture, to_normal
from tests.sampling.reference import bent_mixture, u_of, z_of
from tests.sampling.support import ERRORS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def mapped(q, k, u):
    """z, and log |du/dz|."""
    scratch = q.scratch()
    log_volume = to_normal(q, k, u, scratch)
    return scratch[Z, : len(u)], log_volume - np.linalg.slogdet(q.axes[k])[1]


def unmapped(q, k, z):
    u = np.empty(len(z))
    from_normal(q, k, z, u, q.scratch())
    return u


def random_mixture(seed):
    rng = np.random.default_rng(seed)
    d = 1 + seed % 5
    scale = 10 ** rng.uniform(-3, 3, d)
    return rng, scale, *bent_mixture(rng, scale * rng.normal(size=d), scale)


@pytest.mark.parametrize("seed", range(10))
def test_the_map_inverts_and_follows_its_formula(seed):
    rng, scale, q, plain = random_mixture(seed)
    for size in (0.1, 1, 3, 7):  # The last goes beyond the ends of the splines.
        for k, c in enumerate(plain.components):
            z = size * rng.normal(size=len(scale))
            u = unmapped(q, k, z)
            np.testing.assert_allclose(u / scale, u_of(c, z) / scale, rtol=1e-9, atol=1e-9)
            back, log_volume = mapped(q, k, u)
            np.testing.assert_allclose(back, z, atol=1e-7)
            assert log_volume == pytest.approx(-z_of(c, u)[1], abs=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_the_volume_is_the_jacobian_of_the_map(seed):
    rng, scale, q, plain = random_mixture(seed)
    for k in range(len(plain.components)):
        z, h = 2 * rng.normal(size=len(scale)), 1e-6
        slopes = [(unmapped(q, k, z + e) - unmapped(q, k, z - e)) / (2 * h) for e in h * np.eye(len(z))]
        assert mapped(q, k, unmapped(q, k, z))[1] == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_the_density_follows_its_formula(seed):
    rng, _, q, plain = random_mixture(seed)
    u = np.array([u_of(c, 2 * rng.normal(size=c.dimension)) for c in 3 * plain.components])
    parts = np.array([plain.log_parts(point) for point in u])
    np.testing.assert_allclose(q.log_parts(u).reshape(parts.shape), parts, rtol=1e-8, atol=1e-7)
    np.testing.assert_allclose(q.log_density(u), special.logsumexp(parts, axis=1), rtol=0, atol=1e-7)


@pytest.mark.parametrize("d", [1, 3])
def test_draws_come_from_the_density(d):
    """Weighted by 1/q, they give back the integrals of narrow normals."""
    rng = np.random.default_rng(d)
    q, _ = bent_mixture(rng, np.zeros(d), np.ones(d))
    u = q.draws(200_000, rng)
    for center in (-2, 0, 2):
        weights = np.exp(stats.norm.logpdf(u, center / np.sqrt(d), 0.5).sum(axis=1) - q.log_density(u))
        weights[np.isnan(u).any(axis=1)] = 0.0
        error = weights.std() / np.sqrt(len(u))
        assert error < 0.05
        assert abs(weights.mean() - 1) < ERRORS * error


@pytest.mark.parametrize(("seed", "d", "cells"), [(0, 1, 20_000), (1, 2, 400), (2, 2, 400)])
def test_the_density_integrates_to_one(seed, d, cells):
    """By one random point in each cell of a grid over the whole space."""
    rng = np.random.default_rng(seed)
    q, _ = bent_mixture(rng, np.zeros(d), np.ones(d))
    corners = np.indices((cells,) * d).reshape(d, -1).T
    totals = []
    for _ in range(2):
        u = stats.cauchy.ppf((corners + rng.random(corners.shape)) / cells, scale=2)
        totals.append(np.exp(q.log_density(u) - stats.cauchy.logpdf(u, scale=2).sum(axis=1)))
    error = np.sqrt(np.sum((totals[0] - totals[1]) ** 2)) / 2 / len(corners)
    assert error < 1e-3
    assert abs(np.mean(totals) - 1) < ERRORS * error


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 14])
def test_an_unbent_component_is_a_normal_and_a_student_t(seed):
    rng, d = np.random.default_rng(seed), 1 + seed
    center, cov_factor = rng.normal(size=d), rng.normal(size=(d, d + seed % 2))
    u = center + 3 * rng.normal(size=(50, d))
    parts = [
        np.log(0.7) + stats.multivariate_normal(center, cov_factor @ cov_factor.T).logpdf(u),
        np.log(0.3) + stats.multivariate_t(center, cov_factor @ cov_factor.T, df=max(3, d / 3)).logpdf(u),
    ]
    found = mixture([normal(0.0, center, cov_factor)], tail=0.3).log_density(u)
    np.testing.assert_allclose(found, special.logsumexp(parts, axis=0), rtol=1e-8)


def test_the_density_is_never_nan_however_far_out():
    q, _ = bent_mixture(np.random.default_rng(0), np.zeros(3), np.ones(3))
    u = 10.0 ** np.arange(0, 308, 7)[:, None] * np.array([1.0, -1.0, 1.0])
    assert (q.log_density(np.vstack([u, -u])) < 0).all()
