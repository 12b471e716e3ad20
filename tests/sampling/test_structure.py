"""The cost of a run follows the target's structure, and not where it lies or how its axes are turned."""

import numpy as np
import pytest
from scipy import special, stats

import metrowalk as mw
from metrowalk.sampling.explore.optimise import Curvature
from metrowalk.sampling.proposal import fit
from metrowalk.sampling.run import refit
from tests.sampling.support import assert_evidence, assert_law, assert_mean, refused, sample


def rotation(d, seed):
    return stats.ortho_group.rvs(d, random_state=seed)


def test_the_axes_of_a_rotated_product_are_found(monkeypatch):
    axes = rotation(24, 0) * np.geomspace(0.3, 3, 24)

    def density(x):
        z = (x - 2.7) @ axes.T
        return (-z - np.exp(-z)).sum(axis=1)

    result = sample(density, np.full(24, 2.0), vectorized=True, max_evaluations=40_000)
    assert_law((result["x"] - 2.7) @ axes[3], stats.gumbel_r())
    assert_evidence(result, -np.linalg.slogdet(axes)[1])
    monkeypatch.setattr(refit, "turned_axes", lambda *_: None)
    refused(density, np.full(24, 2.0), vectorized=True, max_evaluations=40_000)


@pytest.mark.parametrize("seed", range(3))
def test_a_funnel_may_be_turned_and_moved(seed):
    axes = rotation(5, seed)

    def density(x):
        z = (x - 1.3) @ axes.T
        return -(z[:, 0] ** 2) / 8 - 2 * z[:, 0] - (z[:, 1:] ** 2).sum(axis=1) * np.exp(-z[:, 0]) / 2

    result = sample(density, np.zeros(5), vectorized=True, rng=seed, max_evaluations=60_000)
    assert_law((result["x"] - 1.3) @ axes[0], stats.norm(0, 2))


def test_a_hierarchy_needs_few_slopes(monkeypatch):
    y = np.random.default_rng(0).normal(1, 1.5, 30)
    seen, links = [], Curvature.links
    monkeypatch.setattr(Curvature, "links", lambda *arguments: seen.append(links(*arguments)) or seen[-1])

    def density(tau, z):
        return -((z**2 + (y - 1 - tau[:, None] * z) ** 2).sum(axis=1) + tau**2) / 2

    result = sample(
        density, {"tau": mw.Real(0), "z": mw.Real(shape=30)}, vectorized=True, max_evaluations=80_000
    )
    assert seen[0][0].all()
    np.testing.assert_array_equal(seen[0][1:, 1:], np.eye(30))
    grid = np.arange(0.001, 5, 0.002)
    log_mass = stats.norm.logpdf(y[:, None], 1, np.hypot(1, grid)).sum(axis=0) - grid**2 / 2
    assert_mean(result["tau"], special.softmax(log_mass) @ grid)


def test_a_coarse_fit_of_many_coordinates_is_not_patched_with_copies_of_itself():
    """Each copy's coverage check would lead to more, until the budget is spent."""
    rng = np.random.default_rng(0)
    design = rng.normal(size=(70, 30))
    design *= np.sign(design @ rng.normal(0, 0.5, 30) - rng.logistic(size=70))[:, None]

    def density(x):
        return -np.logaddexp(0, -x @ design.T).sum(axis=1) - (x * x).sum(axis=1) / 8

    result = sample(density, np.zeros(30), vectorized=True, ess=400)
    x = result["x"]
    gradient = special.expit(-x @ design.T) @ design - x / 4
    assert_mean((x * gradient).mean(axis=2), -1.0)  # Stein's identity.


def test_a_fit_by_blocks_recovers_a_law_that_a_whole_one_does(monkeypatch):
    def density(x):
        return (-x - np.exp(-x)).sum(axis=1)

    whole = sample(density, np.zeros(30), vectorized=True)
    monkeypatch.setattr(fit, "BLOCK", 12)
    result = sample(density, np.zeros(30), vectorized=True)
    assert_law(result["x"][..., 0], stats.gumbel_r())
    assert result.evaluations < 1.5 * whole.evaluations


def test_a_normal_of_250_parameters_takes_one_hessian():
    axes = rotation(250, 0) * np.geomspace(0.1, 10, 250)
    result = sample(
        lambda x: -(((x - 1) @ axes.T) ** 2).sum(axis=1) / 2, np.zeros(250), vectorized=True, ess=400
    )
    assert_law((result["x"] - 1) @ axes[0], stats.norm())
    assert result.evaluations < 250**2 / 2 + 40_000


def test_two_shells_fall_back_on_plain_normals():
    centre = 3.5 * np.eye(8)[0]

    def density(x):
        return np.logaddexp(*(-50 * (np.linalg.norm(x - c, axis=1) - 2) ** 2 for c in (centre, -centre)))

    result = sample(
        density, np.zeros(8), bounds=[(-6, 6)] * 8, vectorized=True, ess=400, max_evaluations=None
    )
    assert_mean(result["x"][..., 0] > 0, 0.5, 0.5)
