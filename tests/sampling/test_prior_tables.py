"""The tabulated priors against SciPy's own values, and the draws and boxes that the search gets."""

import math

import numpy as np
import pytest
from scipy import special, stats

import metrowalk as mw
from metrowalk.parameters.layout import named_layout
from metrowalk.parameters.priors.table import log_priors
from tests.sampling.support import assert_chance, assert_law, assert_mean

STEPS = stats.rv_histogram(([1, 5, 0, 2], [0, 0.1, math.pi, 4, 9]), density=True)()
LAWS = {
    "normal": stats.norm(3, 1e-4),
    "Cauchy": stats.cauchy(),
    "kink": stats.laplace(1, 2),
    "triangle": stats.triang(0.3, -1, 5),
    "steps and a gap": STEPS,
    "pole at a bound": stats.gamma(0.2),
    "two poles": stats.beta(0.5, 0.5),
    "forty decades": stats.loguniform(1e-30, 1e10),
    "lognormal": stats.lognorm(1.5, scale=0.1),
    "bounded above": stats.weibull_max(2),
    "Poisson": stats.poisson(3),
    "wide Poisson": stats.poisson(1e5),
    "geometric": stats.geom(1e-3),
    "scattered integers": stats.rv_discrete(values=([-7, 0, 1000], [0.2, 0.5, 0.3]))(),
}


def layout_of(**params):
    return named_layout(params, plain=False)


def tabulated(prior, x):
    return log_priors(layout_of(a=prior).priors, np.array(x, float).reshape(len(x), -1))


def exact(law, x):
    return law.logpmf(x) if hasattr(law, "logpmf") else law.logpdf(x)


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_the_table_gives_scipys_log_density(law):
    rng = np.random.default_rng(0)
    x = np.append(law.rvs(2000, random_state=rng), rng.uniform(*law.ppf([0.01, 0.99]), 500))
    x = np.round(x) if hasattr(law, "logpmf") else x
    np.testing.assert_allclose(tabulated(law, x), exact(law, x), rtol=0, atol=1e-6)


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_prior_draws_follow_the_prior(law):
    layout = layout_of(a=law)
    x, log_prior = layout.constrain(layout.prior_draws(100_000, np.random.default_rng(0)))
    assert np.isfinite(log_prior).all()
    assert_law(x.T, law)


@pytest.mark.parametrize(
    ("law", "x"),
    [
        (stats.norm(), [-1e6, -1000.3, 50.1, 1000.3]),
        (stats.t(3), [-1e90, 1e30]),
        (stats.gamma(0.001), [1e-280, 1e-30, 5000.5]),
        (stats.poisson(3), [200, 12345, 10**7]),
    ],
)
def test_the_table_reaches_far_outside_the_prior(law, x):
    np.testing.assert_allclose(tabulated(law, x), exact(law, x), rtol=1e-12, atol=1e-6)


def test_a_jump_is_placed_to_rounding():
    x = math.pi + np.array([-1e-13, 1e-13])
    np.testing.assert_allclose(tabulated(STEPS, x), STEPS.logpdf(x))


@pytest.mark.parametrize(("lower", "upper"), [(0, np.inf), (-1, 0.5), (50, np.inf), (-1001, -1000)])
def test_a_cut_prior_is_renormalised(lower, upper):
    law = stats.truncnorm(lower, upper)
    x = law.ppf([0.01, 0.5, 0.99])
    np.testing.assert_allclose(
        tabulated(mw.Real(lower, upper, prior=stats.norm()), x), law.logpdf(x), atol=1e-6
    )


@pytest.mark.parametrize(("lower", "upper"), [(2, 6), (100, 300), (4, 4)])
def test_a_cut_discrete_prior_is_renormalised(lower, upper):
    k = np.arange(lower, upper + 1)
    found = tabulated(mw.Integer(lower, upper, prior=stats.poisson(3)), k)
    np.testing.assert_allclose(found, special.log_softmax(stats.poisson(3).logpmf(k)), atol=1e-6)


class Ramp:
    """Written for one number at a time, and with no CDF."""

    def __init__(self, height=2):
        self.height = height

    def logpdf(self, x):
        return math.log(self.height * x) if 0 < x < 1 else -math.inf

    def ppf(self, share):
        return math.sqrt(share)


def test_the_users_own_object_is_a_prior():
    np.testing.assert_allclose(tabulated(Ramp(), [0.1, 0.9]), np.log([0.2, 1.8]))
    np.testing.assert_allclose(tabulated(mw.Real(0, 0.5, prior=Ramp()), [0.1]), np.log([0.8]))


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="SciPy before 1.16")
def test_scipys_random_variables_are_priors():
    x = [[0.3, 5.0]]
    np.testing.assert_allclose(
        tabulated(stats.Normal(mu=[0, 1], sigma=2), x), stats.norm([0, 1], 2).logpdf(x).sum()
    )
    layout = layout_of(k=stats.Binomial(n=5, p=0.3))
    assert layout.integer.all()
    np.testing.assert_allclose(layout.constrain(np.array([[2.0]]))[1], stats.binom(5, 0.3).logpmf(2))


def test_array_arguments_give_the_shape():
    law = stats.uniform([[0], [10]], scale=[1, 2, 4])
    layout = layout_of(a=law)
    assert layout.slots[0].shape == (2, 3)
    np.testing.assert_allclose(layout.start, law.median().ravel(), atol=1e-5)
    np.testing.assert_allclose(tabulated(law, [layout.start]), -2 * np.log(8))


def test_the_box_is_at_six_normal_scores():
    covariance = [[4, 1.9], [1.9, 1]]
    layout = layout_of(
        a=stats.norm(1, 2),
        b=stats.lognorm(1.5, scale=0.1),
        c=stats.multivariate_normal([0, 5], covariance),
        d=stats.dirichlet([1, 1]),
        e=mw.Real(0, 1),
        f=mw.Circular(0, 1, prior=stats.uniform()),
    )
    centre = np.array([1, np.log(0.1), 0, 5, 0, 0, 0])
    half = np.array([12, 9, 12, 6, -special.logit(special.ndtr(-6)), np.inf, np.inf])
    np.testing.assert_allclose(layout.prior_box, [centre - half, centre + half], atol=0.01)


def test_closed_kinds_draw_uniformly_and_open_ones_not_at_all():
    layout = layout_of(
        a=mw.Real(2, 5),
        k=mw.Integer(1, 4),
        angle=mw.Circular(0, 360),
        p=mw.Simplex(3),
        q=stats.dirichlet([0.5, 2, 4]),
        o=mw.Ordered(3, prior=stats.uniform()),
        b=mw.Real(0),
        n=mw.Integer(0),
    ).cut_at(np.full(12, 100.0))
    u = layout.prior_draws(20_000, np.random.default_rng(0))
    assert np.isnan(u).any(axis=0).tolist() == np.isnan(u).all(axis=0).tolist() == [False] * 10 + [True] * 2
    x, log_p = layout.constrain(np.nan_to_num(u))
    assert np.isfinite(log_p).all()
    a, k, angle, p, q, o = (slot.take(x)[None] for slot in layout.slots[:6])
    assert_law(a, stats.uniform(2, 3))
    assert_chance(k == 4, 0.25)
    assert_mean(angle, 180)
    for j, alpha in enumerate([0.5, 2, 4]):
        assert_law(p[..., j], stats.beta(1, 2))
        assert_law(q[..., j], stats.beta(alpha, 6.5 - alpha))
        assert_law(o[..., j], stats.beta(j + 1, 3 - j))


@pytest.mark.parametrize(
    ("declare", "error", "words"),
    [
        (lambda: stats.norm(0, -1), ValueError, "arguments are not valid"),
        (lambda: stats.gamma, TypeError, "needs its arguments"),
        (lambda: stats.wishart(3, np.eye(2)), TypeError, "multivariate"),
        (lambda: stats.vonmises(2), ValueError, "Circular"),
        (lambda: stats.poisson(3, loc=0.5), ValueError, "on the integers"),
        (lambda: Ramp(3), ValueError, "prior of a .* 1.5 times"),
        (lambda: Ramp(1), ValueError, "0.5 times"),
        (lambda: mw.Real(prior=3), TypeError, "logpdf"),
        (lambda: mw.Real(prior=stats.poisson(3)), TypeError, "this one is discrete"),
        (lambda: mw.Integer(prior=stats.norm()), TypeError, "must be discrete"),
        (lambda: mw.Simplex(3, prior=stats.beta(1, 1)), TypeError, "must be Dirichlet"),
        (lambda: mw.Simplex(3, prior=stats.dirichlet([1, 1])), ValueError, "has shape"),
        (lambda: mw.Real(shape=3, prior=stats.norm([0, 1])), ValueError, "has shape"),
        (lambda: mw.Real(upper=0, prior=stats.expon()), ValueError, "no mass between"),
        (lambda: mw.Real(3.2, 3.9, prior=STEPS), ValueError, "no mass between"),
        (lambda: mw.Real(0, prior=stats.multivariate_normal([0, 0])), ValueError, "cannot be cut"),
        (lambda: mw.Ordered(2, prior=stats.norm([0, 1])), ValueError, "one prior for all"),
        (lambda: mw.Fixed("text"), TypeError, "Fixed value"),
        (lambda: mw.Fixed(1), ValueError, "nothing to sample"),
    ],
)
def test_a_bad_prior_is_refused_with_its_cause(declare, error, words):
    with pytest.raises(error, match=words):
        layout_of(a=declare())
