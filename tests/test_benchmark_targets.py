"""The calibration's exact answers, checked by other means than those that made them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.calibration import WRONG, worst_of, z_scores
from benchmarks.targets import TARGETS, cones, necks, spikes
from benchmarks.targets.grid import LEVELS, Axis, Grid, cells

N = 40_000
ON_GRIDS = [build.__name__ for kind in (necks, cones, spikes) for build in kind.TARGETS]


def draw(rng, law, *shape):
    """Draws of a SciPy law, and each row's log density."""
    x = law.rvs(size=(N, *shape), random_state=rng)
    log_q = law.logpmf(x) if hasattr(law.dist, "pmf") else law.logpdf(x)
    return x, log_q.reshape(N, -1).sum(axis=1)


def apart(**laws):
    def propose(rng):
        drawn = {name: draw(rng, *np.atleast_1d(law)) for name, law in laws.items()}
        return {name: x for name, (x, _) in drawn.items()}, sum(log_q for _, log_q in drawn.values())

    return propose


def parabola(x_law, bend, width):
    def propose(rng):
        (x, a), (across, b) = draw(rng, x_law), draw(rng, stats.norm(0, width))
        return {"x": x, "y": bend * x**2 + across}, a + b

    return propose


def funnel(size):
    def propose(rng):
        (v, a), (z, b) = draw(rng, stats.norm(0, 4)), draw(rng, stats.norm(0, 1.1), size - 1)
        return {"v": v, "x": z * np.exp(v / 2)[:, None]}, a + b - (size - 1) * v / 2

    return propose


def schools(rng):
    (mu, a), (tau, b) = draw(rng, stats.norm(4, 5)), draw(rng, stats.halfcauchy(0, 4))
    z, c = draw(rng, stats.norm(0, 1.1), 8)
    return {"theta": mu[:, None] + tau[:, None] * z, "mu": mu, "tau": tau}, a + b + c - 8 * np.log(tau)


def with_shares(name, size, others=None):
    def propose(rng):
        values, log_q = others(rng) if others else ({}, 0.0)
        law = stats.dirichlet(np.full(size, 1.0 if others else 0.5))
        shares = law.rvs(N, random_state=rng)
        return {**values, name: shares}, log_q + law.logpdf(shares.T)

    return propose


def sorted_draws(law, size):
    def propose(rng):
        x, log_q = draw(rng, law, size)
        return {"x": np.sort(x)}, log_q + special.gammaln(size + 1)

    return propose


def around(*centres, size):
    def propose(rng):
        x = rng.choice(centres, size=(N, size)) + rng.normal(size=(N, size))
        return {"mu": x}, np.log(stats.norm.pdf(x[..., None] - centres).mean(axis=-1)).sum(axis=1)

    return propose


def then(first, name, law_given, *shape):
    """One more parameter, from a law that depends on those before. For a vector, they come as columns."""

    def propose(rng):
        values, log_q = first(rng)
        x, more = draw(rng, law_given(*(v.reshape(N, -1) if shape else v for v in values.values())), *shape)
        return {**values, name: x}, log_q + more

    return propose


class Blend:
    """An even mixture of SciPy laws, with the part of their interface that `draw` reads."""

    dist = None

    def __init__(self, *laws):
        self.laws = laws

    def rvs(self, size, random_state):
        choices = [law.rvs(size=size, random_state=random_state) for law in self.laws]
        return np.choose(random_state.integers(len(choices), size=size), choices)

    def logpdf(self, x):
        return np.log(np.mean([law.pdf(x) for law in self.laws], axis=0))


def between(a, a_sd, b, b_sd):
    """A little wider than the product of two normal densities."""
    pull = a_sd**2 / (a_sd**2 + b_sd**2)
    return stats.norm(a + pull * (b - a), 1.1 * np.abs(b_sd) * np.sqrt(pull))


def groups(y, errors, tau_from, **laws):
    return then(apart(**laws), "theta", lambda mu, s: between(mu, tau_from(s), y, errors), len(y))


def as_vector(first):
    def propose(rng):
        values, log_q = first(rng)
        return {"x": np.column_stack(list(values.values()))}, log_q

    return propose


def reordered(first, *names):
    def propose(rng):
        values, log_q = first(rng)
        return {name: values[name] for name in names}, log_q

    return propose


def noisy_predictor():
    rng = np.random.default_rng(2)
    actual = rng.normal(0, 1, 8)
    x, y = actual + rng.normal(0, 0.7, 8), 1.5 * actual + rng.normal(0, 0.5, 8)
    first = apart(slope=stats.t(4, 2, 0.5), noise=stats.expon(0, 0.5))
    return then(first, "truth", lambda slope, noise: between(x / 1.49, 0.57, y / slope, noise / slope), 8)


def local_level(rng):
    data = np.random.default_rng(14)
    y = data.normal(0, 0.5, 10).cumsum() + data.normal(0, 0.7, 10)
    variances, basis = np.linalg.eigh(np.minimum.outer(np.arange(1, 11), np.arange(1, 11)))
    first = apart(step=stats.expon(), noise=stats.expon())
    turned = then(first, "level", lambda step, noise: between(0, step * variances**0.5, y @ basis, noise), 10)
    values, log_q = turned(rng)
    return {**values, "level": values["level"] @ basis.T}, log_q


def saturation():
    x = np.arange(1, 9)
    y = 500 * x / (60 + x) + np.random.default_rng(26).normal(0, 2, 8)
    first = apart(half=stats.uniform(0, 1e4))
    ridge = then(first, "top", lambda half: stats.norm((half + 6) * (x @ y) / (x @ x), 0.2 * (half + 6)))
    return reordered(ridge, "top", "half")


def unknown_shift():
    y = 100 + np.random.default_rng(23).lognormal(1, 0.4, 25)

    def logs(shift):
        return np.log(y - shift[:, None])

    first = apart(shift=Blend(stats.uniform(0, y.min()), stats.uniform(y.min() - 10, 10)))
    mu = then(first, "mu", lambda shift: stats.t(5, logs(shift).mean(axis=1), logs(shift).std(axis=1) / 5))
    return then(mu, "sigma", lambda shift, _: stats.lognorm(0.25, 0, logs(shift).std(axis=1)))


def broken_stick():
    def slope_given(knot, _):
        return stats.cauchy(1.5 / (2021 - knot), 2 / (2020 - knot) ** 1.5)

    return then(apart(knot=stats.uniform(1980, 40), level=stats.t(4, 0, 0.15)), "slope", slope_given)


def two_decays(rng):
    t = np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24])
    y = 5 * np.exp(-1.2 * t) + 2 * np.exp(-0.25 * t) + np.random.default_rng(21).normal(0, 0.15, 8)
    rate, a = draw(rng, Blend(stats.lognorm(0.7, 0, 0.7), stats.lognorm(2)), 2)
    z, b = draw(rng, stats.norm(0, 1.1), 2)
    curves = np.exp(-rate[..., None] * t) / 0.15
    root = np.linalg.cholesky(np.linalg.inv(curves @ curves.mT + np.eye(2) / 100))
    size = root @ (root.mT @ (curves @ y / 0.15)[..., None] + z[..., None])
    return {"rate": rate, "size": size[..., 0]}, a + b - np.linalg.slogdet(root).logabsdet


HITS, MISSES = np.array([0, 1, 2, 2, 4, 5, 9, 3]), np.array([20, 18, 18, 23, 16, 17, 15, 14])
COUNTS, EFFECTS = np.array([2, 9, 4, 14, 3, 7, 11, 5]), np.array([0.2, -1, 2.5, 0.5, 3])
SIX, EIGHT = necks.SIX_GROUPS, np.array([2, -1.5, 0.4, 3.3, 0.05, -1.1, 1.55, 4.5])
MU, SCALES = stats.t(4, 1, 0.8), apart(scale=(stats.halfcauchy(0, 2), 3))
HEAVY = Blend(stats.lognorm(1.2, 0, 2), stats.invgamma(0.5))
BETA_SHAPES = then(apart(a=HEAVY), "b", lambda a: stats.lognorm(0.7, 0, 5 * a))
UNIT, BITS = stats.uniform(), (stats.randint(0, 2), 10)
PROPOSALS = {
    "coin": apart(theta=UNIT),
    "cosine": apart(theta=UNIT),
    "exponential": apart(x=stats.expon(0, 2)),
    "arcsine": apart(x=stats.beta(0.4, 0.4)),
    "triangle": apart(x=UNIT, y=UNIT),
    "cauchy": apart(x=stats.cauchy(0, 2)),
    "student10": apart(x=(stats.t(2), 10)),
    "simplex": with_shares("p", 5),
    "ordered": sorted_draws(stats.norm(0, 1.2), 5),
    "ordered_positive": sorted_draws(stats.expon(0, 1.5), 3),
    "phase": apart(phase=stats.uniform(0, 2 * np.pi)),
    "large_offset": apart(x=(stats.norm(1, 2), 2)),
    "banana": parabola(stats.norm(0, 15), 0.1, 2),
    "rosenbrock": parabola(stats.norm(1, 1), 1, 0.1),
    "ring": apart(x=stats.uniform(-6, 12), y=stats.uniform(-6, 12)),
    "funnel5": funnel(5),
    "funnel10": funnel(10),
    "centred_schools": schools,
    "two_far_modes": apart(x=(stats.norm(0, 20), 1)),
    "modes2": apart(x=(stats.norm(0, 8), 2)),
    "labels2": with_shares("share", 2, around(-3, 3, size=2)),
    "labels3": with_shares("share", 3, around(-6, 0, 6, size=3)),
    "three_items": apart(k=stats.randint(0, 3)),
    "coupled_bits": apart(s=BITS),
    "selection": apart(s=BITS),
    "change_point": apart(k=stats.randint(1, 100), early=stats.gamma(9, 0, 0.3), late=stats.gamma(9, 0, 0.2)),
    "unknown_trials": apart(n=stats.randint(27, 80), p=UNIT),
    "group_variance": groups(SIX.y, SIX.errors, np.sqrt, mu=MU, variance=stats.chi2(1)),
    "walled_groups": as_vector(groups(SIX.y, SIX.errors, np.abs, mu=MU, tau=stats.halfcauchy())),
    "group_log_scale": groups(EIGHT, 1, np.exp, mu=MU, log_tau=Blend(stats.norm(0.6, 0.5), stats.norm(0, 3))),
    "beta_binomial": then(BETA_SHAPES, "rate", lambda a, b: stats.beta(a + HITS, b + MISSES), 8),
    "gamma_poisson": then(
        apart(shape=stats.halfcauchy(0, 5)), "rate", lambda k: stats.gamma(k + COUNTS, 0, 7 / (k + 7)), 8
    ),
    "horseshoe": then(SCALES, "effect", lambda scale: between(0, scale / 2, necks.SIGNALS, 1), 3),
    "horseshoe_scaled": then(
        SCALES, "z", lambda scale: between(0, 1, 2 * necks.SIGNALS / scale, 2 / scale), 3
    ),
    "lasso": then(
        apart(scale=stats.expon()),
        "effect",
        lambda s: Blend(stats.laplace(0, s), between(0, 1.5 * s, EFFECTS, 1)),
        5,
    ),
    "noisy_predictor": noisy_predictor(),
    "local_level": local_level,
    "product_of_two": then(
        apart(a=Blend(stats.norm(0, 1), stats.norm(0, 10))), "b", lambda a: between(0, 10, 2 / a, 0.1 / a)
    ),
    "separated_logit": apart(intercept=stats.cauchy(0, 5), slope=stats.cauchy(8, 10)),
    "weak_instrument": then(
        apart(effect=Blend(stats.cauchy(2, 2), stats.norm(0, 100))),
        "strength",
        lambda effect: between(0.15, 0.1, 0.3 / effect, 0.1 / effect),
    ),
    "dose_response": apart(
        top=Blend(stats.t(3, 1, 0.15), stats.lognorm(0.8, 0, 1.3)),
        half_dose=Blend(stats.lognorm(0.3, 0, 15), stats.lognorm(1.5, 0, 40)),
        hill=Blend(stats.truncexpon(10, 0, 10), stats.lognorm(0.7)),
    ),
    "saturation": saturation(),
    "unknown_shift": unknown_shift(),
    "broken_stick": broken_stick(),
    "two_decays": two_decays,
    "gaussian_process": apart(length=stats.lognorm(1.5), height=stats.halfnorm(), noise=stats.halfnorm()),
    "spike_and_slab": apart(effect=(Blend(stats.norm(0, 0.001), stats.norm(1.5, 2)), 3)),
    "outlier_mixture": apart(
        share=stats.beta(0.6, 3), mu=Blend(stats.norm(1.5, 1.5), stats.norm(0, 10)), sigma=stats.lognorm(1.5)
    ),
    "bump_hunt": apart(place=Blend(stats.uniform(0, 100), stats.uniform(70, 2)), height=stats.expon(0, 2)),
}


@pytest.mark.parametrize("name", PROPOSALS)
def test_importance_sampling_of_the_density_finds_the_answers(name):
    target = TARGETS[name]()
    points, log_q = PROPOSALS[name](np.random.default_rng(0))
    log_p = np.array([target.log_density(*point) for point in zip(*points.values(), strict=True)])
    weights = np.exp(log_p - target.log_evidence - log_q)
    assert abs(weights.mean() - 1) < max(5 * weights.std() / N**0.5, 1e-9)
    assert weights.std() / N**0.5 < 0.15
    for answer in target.answers:
        gaps = answer.quantity({key: x[None] for key, x in points.items()})[0] - answer.mean
        error = np.sqrt(np.mean(weights**2 * np.maximum(gaps**2, answer.variance)) / N)
        assert abs(np.mean(weights * gaps)) < 5 * error, answer.label


def finer_and_wider(axis):
    """Each cell halved, and a quarter of the range added at either end."""
    edges, margin = axis.edges, np.ptp(axis.edges) / 4 * np.linspace(0.1, 1, 10)
    middles = (edges[1:] + edges[:-1]) / 2
    return replace(axis, edges=np.sort(np.r_[edges, middles, edges[0] - margin, edges[-1] + margin]))


def grid_errors(grid):
    """How far any edge's probability and the log integral move, summed over the axes, refined in turn."""
    (laws, log_integral), probability, evidence = grid.integrate(), 0.0, 0.0
    for axis in grid.axes:
        axes = [finer_and_wider(other) if other is axis else other for other in grid.axes]
        better, log_better = replace(grid, axes=axes).integrate()
        pairs = zip(laws, better, strict=True)
        probability += max(np.abs(new.cdf(old.axis.edges) - old.below).max() for old, new in pairs)
        evidence += abs(log_better - log_integral)
    return probability, evidence


@pytest.mark.parametrize("name", ON_GRIDS)
def test_a_grid_is_fine_and_wide_enough_and_judges_every_level(name):
    target = TARGETS[name]()
    probabilities, evidences = np.transpose([grid_errors(grid) for grid in target.grids])
    assert probabilities.max() < 1e-4
    assert evidences.sum() < 1e-3
    for axis in (axis for grid in target.grids for axis in grid.axes):
        found = [answer.mean for answer in target.answers if answer.label.startswith(f"P({axis.label} <=")]
        assert special.logit(found) == pytest.approx(special.logit(LEVELS), abs=0.35), axis.label


@pytest.mark.parametrize(
    ("reach", "count", "fault"),
    [(8, 100, False), (8, 8, True), (3, 100, True)],
    ids=["good", "coarse", "narrow"],
)
def test_a_coarse_or_narrow_grid_is_caught(reach, count, fault):
    grid = Grid(stats.norm.logpdf, [Axis("x", np.asarray, cells([-reach, reach], [count]))])
    assert (grid_errors(grid)[0] > 1e-4) == fault


def test_the_cosine_prior_has_its_known_masses():
    target = TARGETS["cosine"]()
    answers = {answer.label: answer.mean for answer in target.answers}
    assert answers["P(left peak)"] == pytest.approx(0.015014, abs=1e-6)
    assert answers["P(right peak)"] == pytest.approx(0.161321, abs=1e-6)
    assert np.exp(target.log_evidence) == pytest.approx(0.0743622, abs=1e-7)


def test_the_permutation_proposal_is_in_detailed_balance():
    propose, rng = TARGETS["permutation"]().options["proposal"], np.random.default_rng(0)
    here, there = np.array([6, 1, 2, 3, 4, 5, 0]), np.array([1, 6, 2, 3, 4, 5, 0])
    forth = [term for x, term in (propose(here.copy(), rng) for _ in range(8000)) if (x == there).all()]
    back = sum((propose(there.copy(), rng)[0] == here).all() for _ in range(8000))
    assert forth[0] == pytest.approx(np.log(back / len(forth)), abs=5 * (1 / back + 1 / len(forth)) ** 0.5)


def test_exact_but_correlated_draws_score_a_unit_rms():
    target, rng = TARGETS["coin"](), np.random.default_rng(0)
    runs = [z_scores(target, {"theta": rng.beta(15, 7, (4, 500)).repeat(5, axis=1)}) for _ in range(100)]
    assert np.std([list(run.values()) for run in runs]) == pytest.approx(1, abs=5 / 200**0.5)


@pytest.mark.parametrize(
    ("minor", "sd", "fault"), [(0.0, 1, True), (0.5, 1, True), (0.1, 1.3, True), (0.1, 1, False)]
)
def test_a_lost_mode_a_wrong_weight_or_a_wrong_width_scores_as_wrong(minor, sd, fault):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((4, 1000, 1)) < minor, 20, -20) + rng.normal(0, sd, (4, 1000, 1))
    z, _ = worst_of(z_scores(TARGETS["two_far_modes"](), {"x": x}))
    assert (abs(z) > WRONG) == fault
