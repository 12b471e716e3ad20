"""The nested samplers' problems and the test of ranks, checked without our sampler."""

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks import sbc
from benchmarks.nested import Estimate, measure
from benchmarks.targets import nested

N = 40_000


@pytest.mark.parametrize(
    ("problem", "law"),
    [
        (lambda: nested.loggamma(2), stats.uniform(0, 1)),
        (lambda: nested.loggamma(4), stats.t(3, [0.5, 0.5, 0.65, 0.67], [0.2, 0.2, 0.04, 0.03])),
        (lambda: nested.rosenbrock(3), stats.t(3, 0.8, [0.3, 0.4, 0.7])),
        (lambda: nested.funnel(3), stats.t(3, np.zeros(3), 1)),
    ],
    ids=["loggamma2", "loggamma4", "rosenbrock3", "funnel3"],
)
def test_importance_sampling_finds_the_evidence(problem, law):
    problem = problem()
    x = law.rvs((N, len(problem.priors)), random_state=np.random.default_rng(0))
    log_ratio = np.sum(problem.priors[0].logpdf(x) - law.logpdf(x), axis=1)
    inside = np.isfinite(log_ratio)
    log_ratio[inside] += [problem.log_likelihood(row) for row in x[inside]]
    weights = np.exp(log_ratio - problem.log_evidence)
    assert abs(weights.mean() - 1) < 5 * weights.std() / N**0.5 < 0.5


def test_the_eggbox_has_the_evidence_of_its_peaks():
    """Laplace's method, whose error is of order 1 / height. There are 8 peaks, 8 halves and 2 quarters."""
    height, curvature = 3**5, 5 * 3**4 / 4
    expected = height + np.log(12.5 * 2 * np.pi / curvature / (10 * np.pi) ** 2)
    assert nested.eggbox().log_evidence == pytest.approx(expected, abs=2 / height)


@pytest.mark.parametrize("e", [0, 0.3, 0.99])
def test_the_velocity_is_that_of_the_true_anomaly(e):
    times = np.linspace(-20, 20, 41)
    means = (1 + 2 * np.pi * times / 7.3) % (2 * np.pi)
    eccentric = np.array([optimize.brentq(lambda x, m: x - e * np.sin(x) - m, 0, 7, (m,)) for m in means])
    true = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(eccentric / 2))
    expected = 3 * (np.cos(true + 2) + e * np.cos(2))
    assert nested.radial_velocity.py_func(times, 7.3, 3, e, 2, 1) == pytest.approx(expected, abs=1e-6)


def test_a_planets_transform_gives_its_priors():
    problem, cube = nested.one_planet(np.ones((3, 3)), 0.0), np.linspace(0.1, 0.9, 7)
    for given, value, share in zip(problem.priors, problem.transform(cube), cube, strict=True):
        law = getattr(given, "prior", given)
        assert law.cdf(value) / law.cdf(getattr(given, "upper", np.inf)) == pytest.approx(share)


def test_a_run_is_counted_at_the_likelihood_and_held_against_the_evidence():
    def three_calls(problem, seed):
        for _ in range(3):
            problem.log_likelihood(np.zeros(2))
        return Estimate(problem.log_evidence - 0.25, 0.1, 3)

    calls, _, *rest = measure(three_calls, nested.funnel(2), 0, None)
    assert [calls, *rest] == ["3", "3", "-0.250", "0.100"]


@pytest.mark.parametrize(
    ("pull", "sd", "caught"),
    [(0.8, 0.2**0.5, set()), (0.8, 0.2, {"mu", "log likelihood"}), (0, 1, {"log likelihood"})],
    ids=["exact", "too narrow", "the prior"],
)
def test_wrong_draws_give_ranks_that_are_not_uniform(pull, sd, caught):
    model = sbc.Model(
        {"mu": stats.norm()}, lambda rng, mu: rng.normal(mu, 0.5), lambda y, mu: -2 * (y - mu) ** 2
    )
    rng, ranks = np.random.default_rng(0), []
    for mu in rng.normal(size=200):
        y = model.simulate(rng, mu)
        draws = sbc.thinned(rng.normal(pull * y, sd, (4, 100)))
        ranks.append(sbc.ranks_of(model, y, {"mu": mu}, {"mu": draws}))
    p_values = {label: sbc.uniformity([each[label] for each in ranks])[1] for label in ranks[0]}
    assert {label for label, p in p_values.items() if p < 1e-4} == caught
