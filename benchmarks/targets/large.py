"""Targets with tens or hundreds of parameters, each given as a start vector."""

from collections.abc import Callable
from functools import partial
from math import log, pi
from pathlib import Path

import numpy as np
from scipy import special, stats

from benchmarks.targets.exact import Answer, Mixture, Target, marginal, midpoints, normalised, of
from benchmarks.targets.laws import LAWS

# Each table's file, and the least value in its last column that counts as a success.
TABLES = {"pima": ("pima_diabetes.csv", 1), "wine": ("red_wine_quality.csv", 6)}


def product(law: str, size: int) -> Target:
    """Independent coordinates z of one law, seen along turned axes whose scales run from 0.1 to 10."""
    one = LAWS[law]
    turn = stats.ortho_group.rvs(size, random_state=np.random.default_rng([size, 3]))
    matrix = turn * np.geomspace(0.1, 10, size)
    mean, variance, _, excess = map(float, one.exact.stats("mvsk"))

    def spread(draws):
        return np.mean((draws["z"] - mean) ** 2, axis=-1) / variance

    answers = [Answer("spread", spread, 1.0, (excess + 2) / size)]
    for i in (0, size // 2, size - 1):
        answers += marginal(f"z[{i}]", of("z", i), one.exact)
    return Target(
        lambda x: one.log_density(matrix @ x),
        [0.0] * size,
        answers,
        -np.linalg.slogdet(matrix).logabsdet,
        view=lambda draws: {"z": draws["x"] @ matrix.T},
    )


def hierarchy(groups: int, centred: bool) -> Target:
    """y ~ N(theta, known SD), theta ~ N(mu, tau), mu ~ N(0, 5) and tau ~ N(0, 2) above 0.

    x is mu, tau, then theta if `centred` and otherwise (theta - mu) / tau. Given tau all is normal, so one
    quadrature is exact.
    """
    rng = np.random.default_rng([groups, 4])
    sd = rng.uniform(0.5, 2, groups)
    y = rng.normal(rng.normal(1, 0.7, groups), sd)

    def log_density(x):
        mu, tau, rest = x[0], x[1], x[2:]
        theta, z = (rest, (rest - mu) / tau) if centred else (mu + tau * rest, rest)
        r = (y - theta) / sd
        return -0.5 * (r @ r + z @ z + mu * mu / 25 + tau * tau / 4) - (groups * log(tau) if centred else 0)

    def view(draws):
        mu, tau, first = np.moveaxis(draws["x"][..., :3], -1, 0)
        return {"mu": mu, "tau": tau, "theta": first if centred else mu + tau * first}

    tau, step = midpoints(0, 6, 6000)
    precision = 1 / (sd**2 + tau[:, None] ** 2)
    mu_variance = 1 / (1 / 25 + precision.sum(axis=1))
    mu_mean = mu_variance * (precision @ y)
    log_volume = np.log(2 * pi * sd**2 * precision).sum(axis=1) + np.log(2 * pi * mu_variance)
    weights, total = normalised(0.5 * (log_volume - precision @ y**2 + mu_mean**2 / mu_variance - tau**2 / 4))
    pull = sd[0] ** 2 * precision[:, 0]
    theta = stats.norm(y[0] + pull * (mu_mean - y[0]), np.sqrt(pull * tau**2 + pull**2 * mu_variance))
    answers = marginal("tau", of("tau"), Mixture(weights, stats.uniform(tau - step / 2, step)))
    answers += marginal("mu", of("mu"), Mixture(weights, stats.norm(mu_mean, mu_variance**0.5)))
    answers += marginal("theta[0]", of("theta"), Mixture(weights, theta))
    bounds = [(None, None), (0, None), *[(None, None)] * groups]
    start = [0.0, 1.0, *[0.0] * groups]
    return Target(log_density, start, answers, total + log(step), {"bounds": bounds}, view)


def logistic_regression(path: Path, least_success: float) -> Target:
    """The last column on the others, standardised, and on their squares and products; priors are N(0, 10).

    The answers come from integrating by parts: the score has mean 0, and x times the score has mean -1.
    """
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    columns = stats.zscore(table[:, :-1], ddof=1)
    i, j = np.triu_indices(columns.shape[1])
    design = np.column_stack([np.ones(len(table)), columns, columns[:, i] * columns[:, j]])
    signed = np.where(table[:, -1] >= least_success, 1.0, -1.0)[:, None] * design

    def view(draws):
        x = draws["x"][:, :: max(1, draws["x"].size // signed.shape[1] // 20_000)]  # Bounds the memory.
        score = np.array([special.expit(-chain @ signed.T) @ signed for chain in x]) - x / 100
        return {"score": score, "spread": np.mean((x - x.mean(axis=(0, 1))) * score, axis=-1)}

    size = signed.shape[1]
    answers = [Answer(f"score[{k}]", of("score", k), 0.0, 0.0) for k in (0, size // 2, size - 1)]
    answers.append(Answer("x times the score", of("spread"), -1.0, 0.0))
    return Target(
        lambda x: -np.logaddexp(0, -(signed @ x)).sum() - x @ x / 200, [0.0] * size, answers, view=view
    )


PRODUCTS = [
    ("laplace", 20),
    ("gumbel", 20),
    ("gumbel", 50),
    ("logistic", 100),
    ("normal", 200),
    ("normal", 500),
]
LARGE: dict[str, Callable[[], Target]] = {
    **{f"{law}{size}": partial(product, law, size) for law, size in PRODUCTS},
    **{f"groups{size}": partial(hierarchy, size, False) for size in (30, 85, 200)},
    **{f"centred{size}": partial(hierarchy, size, True) for size in (30, 85, 200)},
}
