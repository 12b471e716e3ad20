"""The parts of a fit, each against an exact answer."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from metrowalk.sampling.explore.differences import hessians
from metrowalk.sampling.proposal.archive import MOST_STAGES, Archive
from metrowalk.sampling.proposal.axes import hubs_first, slopes, turning_basis
from metrowalk.sampling.proposal.component import (
    AXIS,
    HINGE,
    LOG_SD,
    MEAN,
    OFFSET,
    PLAIN,
    SHAPE,
    SHAPES,
    normal,
)
from metrowalk.sampling.proposal.fit import EXACT, Data, fit
from metrowalk.sampling.proposal.mixture import mixture
from metrowalk.sampling.proposal.scores import Scores
from metrowalk.sampling.proposal.terms import join, make_terms, offered_terms, present_terms, with_terms
from tests.sampling.reference import bent_component
from tests.sampling.support import ERRORS

LOG_MASS = 3.7  # Of every target here.


@pytest.mark.parametrize("part", [MEAN, LOG_SD, AXIS, OFFSET, *range(SHAPE, SHAPE + len(SHAPES))])
@pytest.mark.parametrize("seed", range(2))
def test_scores_are_the_derivatives_of_the_log_density(part, seed):
    rng, d, h = np.random.default_rng(seed), 4, 1e-6
    c = bent_component(rng, np.zeros(d), np.ones(d))
    i, j = np.nonzero(1 - np.eye(d))
    terms = join(*present_terms(replace(c, turns=False)), make_terms(i, part=AXIS, form=PLAIN, source=j))
    # Past the last fitted knot, the scores of the shapes are approximate.
    u, weight = mixture([c]).points(0, rng.uniform(-3.5, 3.5, (60, d))), rng.uniform(0.5, 2, 60)

    def log_density(change):
        return mixture([with_terms(c, terms, terms["coefficient"] + change, 0.0)]).log_density(u)

    chosen = terms["part"] == part
    differences = [(log_density(e) - log_density(-e)) / (2 * h) for e in h * np.eye(len(terms))[chosen]]
    assert len(differences) >= d
    scores = Scores.of(mixture([c]), u, weight).rows(terms[chosen])
    np.testing.assert_allclose(scores, weight * differences, rtol=1e-5, atol=1e-6)


def funnel(rng, count):
    v = rng.normal(0, 1.5, (count, 1))
    return np.hstack([v, np.exp(v / 2) * rng.normal(size=(count, 2))])


def log_funnel(u):
    return stats.norm.logpdf(u[:, 0], 0, 1.5) + stats.norm.logpdf(u[:, 1:], 0, np.exp(u[:, :1] / 2)).sum(
        axis=1
    )


def banana(rng, count):
    a = rng.normal(size=count)
    return np.column_stack([a, rng.normal(a**2, 0.5)])


def log_banana(u):
    return stats.norm.logpdf(u[:, 0]) + stats.norm.logpdf(u[:, 1], u[:, 0] ** 2, 0.5)


def with_stage(archive, q, log_p, size, rng):
    u = q.draws(size, rng)
    return archive.with_draws(q, u, LOG_MASS + log_p(u), np.ones(size), size)


@pytest.mark.parametrize(("draws", "log_p"), [(funnel, log_funnel), (banana, log_banana)])
def test_a_fit_recovers_a_law_of_its_family_from_the_values(draws, log_p):
    """From a plain normal, in rounds as a run makes them. The steps are greedy, so a few fits may stall."""

    def errors(rng):
        exact = draws(rng, 5000)
        d = exact.shape[1]
        c, archive = normal(0.0, exact.mean(axis=0), np.diag(exact.std(axis=0)), np.eye(d)), Archive.empty(d)
        for _ in range(6):
            archive = with_stage(archive, mixture([c], tail=0.3), log_p, 300, rng)
            log_q = mixture([c]).log_density(archive.u)
            data = Data.of(archive, log_q, np.zeros(len(log_q)), c.size, 500, 0.4, rng)
            c = fit(data.judged(c), data, 4).component
        return np.std(log_p(exact) - mixture([c]).log_density(exact)), abs(c.log_mass - LOG_MASS)

    found = np.array([errors(np.random.default_rng(seed)) for seed in range(20)])
    assert (found < EXACT).all(axis=1).mean() >= 0.75


def ball(center, sd):
    return mixture([normal(0.0, np.array(center, float), sd * np.eye(2))], tail=0.1)


def assert_unbiased(archives, largest_error):
    """The banana's mass, and its mean, over independent archives."""
    found = np.array([[np.exp(a.log_evidence - LOG_MASS), *(a.weight @ a.u)] for a in archives])
    error = found.std(axis=0, ddof=1) / np.sqrt(len(found))
    assert error[0] < largest_error
    np.testing.assert_array_less(abs(found.mean(axis=0) - [1, 0, 1]), ERRORS * error)


@pytest.mark.parametrize("repeats", [1, 3])
def test_unlike_stages_give_the_evidence(repeats):
    """Three times over, they are more stages than an archive keeps."""
    stages = [
        (ball([0, 0], 0.3), 100),
        (ball([2, 4], 1.5), 700),
        (ball([-1, 2], 3), 1000),
        (ball([9, 9], 1), 200),
    ]

    def archive(rng):
        archive = Archive.empty(2)
        for q, size in repeats * stages:
            archive = with_stage(archive, q, log_banana, size, rng)
        assert len(archive.sizes) == min(repeats * len(stages), MOST_STAGES)
        return archive

    assert_unbiased(map(archive, np.random.default_rng(repeats).spawn(80)), 0.01)


def test_states_make_up_for_a_stage_that_misses_most_of_the_target():
    def archive(rng):
        archive, states = (
            with_stage(Archive.empty(2), ball([1, 1], 0.3), log_banana, 2000, rng),
            banana(rng, 2000),
        )
        return archive.with_states(states, LOG_MASS + log_banana(states), np.ones(len(states)))

    assert_unbiased(map(archive, np.random.default_rng(0).spawn(80)), 0.01)


@pytest.mark.parametrize("d", [2, 5, 12])
def test_the_turning_basis_is_the_axes_of_a_rotated_product(d):
    """Each entry of axes @ u is the log of a gamma variable, whose log density has the curvature -exp."""
    rng, shapes = np.random.default_rng(d), np.linspace(1, 4, d)
    axes = np.linalg.qr(rng.normal(size=(d, d)))[0] * 10 ** rng.uniform(-2, 2, d)
    cov_factor = np.linalg.inv(axes) @ (np.eye(d) + 0.3 * rng.normal(size=(d, d)) / np.sqrt(d))
    hessians = np.array(
        [-(axes @ cov_factor).T * g @ (axes @ cov_factor) for g in rng.gamma(shapes, size=(6, d))]
    )
    overlap = abs(turning_basis(hessians, cov_factor) @ np.linalg.inv(axes))
    overlap /= overlap.max(axis=1, keepdims=True)
    np.testing.assert_allclose(overlap[np.argsort(overlap.argmax(axis=1))], np.eye(d), atol=1e-6)


def ordered(pairs, d, rng):
    """The order, and the dependence, from a shuffled graph. No link may be lost."""
    linked, names = np.zeros((d, d), bool), rng.permutation(d)
    for i, j in pairs:
        linked[i, j] = linked[j, i] = True
    basis, allowed = hubs_first(linked[np.ix_(names, names)], rng.random(d))
    order = (basis @ names).astype(int)
    assert sorted(order) == list(range(d))
    assert allowed[linked[np.ix_(order, order)]].all()
    return order, allowed


@pytest.mark.parametrize("seed", range(5))
def test_a_hierarchy_has_its_hubs_first(seed):
    pairs = [(0, 1), *((hub, leaf) for hub in (0, 1) for leaf in range(2, 12))]
    order, allowed = ordered(pairs, 12, np.random.default_rng(seed))
    assert set(order[:2]) == {0, 1}
    assert slopes(allowed) == len(pairs)


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_runs_from_one_end_to_the_other(seed):
    order, allowed = ordered([(i, i + 1) for i in range(11)], 12, np.random.default_rng(seed))
    assert (abs(np.diff(order)) == 1).all()
    assert slopes(allowed) == 11


def test_remembered_densities_are_those_computed_anew():
    rng = np.random.default_rng(0)
    components = [bent_component(rng, np.zeros(3), 1.0) for _ in range(3)]
    archive = Archive.empty(3)
    for stage in range(MOST_STAGES + 3):  # Stages come and go, and the components change places and shares.
        q = mixture(components[stage % 3 :], rng.uniform(1, 9, 3 - stage % 3), rng.random())
        archive = with_stage(archive, q, lambda u: -(u * u).sum(axis=1), 50, rng)
        np.testing.assert_allclose(archive.log_density(q), q.log_density(archive.u), rtol=1e-12)
        archive = archive.only(rng.random(len(archive.u)) < 0.9)


@pytest.mark.parametrize("seed", range(4))
def test_the_turning_basis_finds_what_drives_a_rotated_funnel_and_bend(seed):
    rng = np.random.default_rng(seed)
    turn, z = stats.ortho_group.rvs(8, random_state=rng), rng.normal(size=(12, 8))
    neck, bend = np.array([0, 0, 0.5, 0.5, 0.5, 0, 0, 0]), np.array([0, 0, 0, 0, 0.5, 0.5, 0.5, 0])

    def log_p(u):
        y = u @ turn
        z = (y - bend * y[..., 1:2] ** 2) * np.exp(-neck * y[..., :1])
        return -(z * z).sum(axis=-1) / 2 - neck.sum() * y[..., 0]

    u = (z * np.exp(neck * z[:, :1]) + bend * z[:, 1:2] ** 2) @ turn.T
    basis = turning_basis(hessians(log_p, u, log_p(u), 0.003 * np.eye(8)) / 0.003**2, np.eye(8))
    cosines = abs(basis @ turn) / np.linalg.norm(basis, axis=1, keepdims=True)
    assert cosines[:, :2].max(axis=0).min() > 0.98


def test_no_term_grows_linearly_with_a_coordinate_whose_spread_varies():
    """Such a coordinate has very heavy tails, where a hinge that a few points asked for would be wild."""
    rng = np.random.default_rng(0)
    plain = normal(0.0, np.zeros(4), np.eye(4), np.eye(4))
    spread = make_terms(np.arange(1, 4), part=LOG_SD, form=PLAIN, source=0)
    terms = join(*present_terms(plain)[:2], spread)
    c = with_terms(plain, terms, np.append(terms["coefficient"][:-3], np.ones(3)), 0.0)
    u, ones = mixture([c]).draws(500, rng), np.ones(500)
    offered = offered_terms(c, Scores.of(mixture([c]), u, ones), ones, rng.normal(size=500), 0.0)
    offered = offered[offered["source"] > 0]
    assert len(offered) > 0
    assert not (offered["form"] == HINGE).any()
    assert not ((offered["form"] == PLAIN) & (offered["part"] == LOG_SD)).any()
