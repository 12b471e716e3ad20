"""Hierarchical models, whose latent values squeeze into a neck as a scale shrinks. All data are made up."""

from collections.abc import Callable
from functools import partial
from math import exp, inf, lgamma, log, log1p, sqrt
from typing import Any

import numpy as np
from scipy import special

import metrowalk as mw
from benchmarks.targets.exact import Target, of
from benchmarks.targets.grid import Axis, Grid, cells, log_of, normal, normals, on_grids


class _Groups:
    """mu ~ N(0, mu_sd), each theta ~ N(mu, tau), and each y ~ N(theta, error). The prior of tau is apart."""

    def __init__(self, y: Any, errors: Any, mu_sd: float) -> None:
        self.y, self.errors, self.mu_sd = np.array(y), np.array(errors), mu_sd
        self.log_errors = float(np.log(errors).sum())

    def log_joint(self, mu: float, tau: float, theta: np.ndarray) -> float:
        fit = normals((self.y - theta) / self.errors, 1) - self.log_errors
        return normal(mu, self.mu_sd) + normals(theta - mu, tau) + fit

    def log_marginal(self, mu: np.ndarray, tau: np.ndarray) -> np.ndarray:
        fit = sum(normal(y - mu, np.hypot(error, tau)) for y, error in zip(self.y, self.errors, strict=True))
        return normal(mu, self.mu_sd) + fit


SIX_GROUPS = _Groups([1.9, -0.4, 0.8, 2.6, 0.1, 1.2], [1, 1.3, 0.8, 1.5, 1.1, 0.9], mu_sd=5)
MU_CELLS = cells([-25, -3, 5, 25], [30, 160, 30])


def group_variance() -> Target:
    """Six normal groups, with a half-normal scale written as a variance. The density has a pole at 0."""

    def log_density(mu, variance, theta):
        return SIX_GROUPS.log_joint(mu, sqrt(variance), theta) - 0.5 * (variance + log(variance))

    def log_marginal(mu, log_variance):
        return (
            SIX_GROUPS.log_marginal(mu, np.exp(log_variance / 2)) + (log_variance - np.exp(log_variance)) / 2
        )

    axes = [
        Axis("mu", of("mu"), MU_CELLS),
        Axis("log variance", log_of("variance"), cells([-50, -12, 5], [40, 200])),
    ]
    params = {"mu": mw.Real(), "variance": mw.Real(0), "theta": mw.Real(shape=6)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


def walled_groups() -> Target:
    """Six normal groups as one vector (mu, tau, theta...), with tau uniform on (0, 10).
    The bounds are not declared, so the neck ends at a wall and no log scale opens it out.
    """

    def log_density(x):
        return SIX_GROUPS.log_joint(x[0], x[1], x[2:]) if 0 < x[1] < 10 else -inf

    def log_marginal(mu, log_tau):
        return np.where(log_tau < log(10), SIX_GROUPS.log_marginal(mu, np.exp(log_tau)) + log_tau, -inf)

    axes = [
        Axis("mu", of("x", 0), MU_CELLS),
        Axis("log tau", log_of("x", 1), cells([-25, -6, log(10)], [40, 200])),
    ]
    return on_grids(log_density, [0.0, 1.0] + [0.0] * 6, Grid(log_marginal, axes))


def group_log_scale() -> Target:
    """Eight normal groups that differ mildly, with log tau ~ N(0, 3).
    Most of the mass is clear of the neck, which is long and easy to overlook.
    """
    groups = _Groups([2, -1.5, 0.4, 3.3, 0.05, -1.1, 1.55, 4.5], np.ones(8), mu_sd=10)

    def log_density(mu, log_tau, theta):
        return groups.log_joint(mu, exp(log_tau), theta) + normal(log_tau, 3)

    def log_marginal(mu, log_tau):
        return groups.log_marginal(mu, np.exp(log_tau)) + normal(log_tau, 3)

    axes = [
        Axis("mu", of("mu"), MU_CELLS),
        Axis("log_tau", of("log_tau"), cells([-20, -5, 2, 6], [40, 200, 20])),
    ]
    params = {"mu": mw.Real(), "log_tau": mw.Real(), "theta": mw.Real(shape=8)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


def _log_rising(x: np.ndarray, count: int) -> Any:
    """log Γ(x + count) - log Γ(x), as a sum: the difference itself is lost to rounding where x is large."""
    return sum(np.log(x + i) for i in range(count))


def beta_binomial() -> Target:
    """Eight binomial rates from Beta(a, b), under the prior (a + b)^-2.5.
    The rates are pinned together as a + b grows, and its tail is too heavy for a mean.
    """
    hits, trials = np.array([0, 1, 2, 2, 4, 5, 9, 3]), np.array([20, 19, 20, 25, 20, 22, 24, 17])
    misses = trials - hits

    def log_density(a, b, rate):
        kernel = (a + hits - 1) @ np.log(rate) + (b + misses - 1) @ np.log1p(-rate)
        return kernel - 8 * special.betaln(a, b) - 2.5 * log(a + b)

    def log_marginal(log_odds, log_size):
        size = np.exp(log_size)
        a, b = size * special.expit(log_odds), size * special.expit(-log_odds)
        fit = sum(
            _log_rising(a, hit) + _log_rising(b, miss) - _log_rising(size, hit + miss)
            for hit, miss in zip(hits, misses, strict=True)
        )
        return fit - 2.5 * log_size + np.log(a * b)

    axes = [
        Axis("log(a / b)", lambda d: np.log(d["a"] / d["b"]), cells([-8, -3, 0, 5], [15, 100, 15])),
        Axis("log(a + b)", lambda d: np.log(d["a"] + d["b"]), cells([-7, -1, 4, 10, 45], [10, 80, 40, 30])),
    ]
    params = {"a": mw.Real(0), "b": mw.Real(0), "rate": mw.Real(0, 1, shape=8)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


def gamma_poisson() -> Target:
    """Eight Poisson rates from a gamma law of mean 7, whose shape has a half-Cauchy prior.
    The rates are pinned to 7 far out in the shape's tail.
    """
    counts = np.array([2, 9, 4, 14, 3, 7, 11, 5])

    def log_density(shape, rate):
        kernel = (shape + counts - 1) @ np.log(rate) - (shape / 7 + 1) * rate.sum()
        return kernel + 8 * (shape * log(shape / 7) - lgamma(shape)) - log1p((shape / 5) ** 2)

    def log_marginal(log_shape):
        shape = np.exp(log_shape)
        fit = sum(_log_rising(shape, count) - count * np.log1p(shape / 7) for count in counts)
        return fit - 8 * shape * np.log1p(7 / shape) - np.log1p((shape / 5) ** 2) + log_shape

    axis = Axis("log shape", log_of("shape"), cells([-5, 25], [1500]))
    params = {"shape": mw.Real(0), "rate": mw.Real(0, shape=8)}
    return on_grids(log_density, params, Grid(log_marginal, [axis]))


SIGNALS = np.array([0.2, 2.5, 5.0])


def _horseshoe(log_density: Callable[..., float], latent: str) -> Target:
    """Each signal ~ N(effect, 1), its effect ~ N(0, scale / 2), and its scale is half-Cauchy."""

    def log_marginal(signal, log_scale):
        scale = np.exp(log_scale)
        return normal(signal, np.hypot(1, scale / 2)) - np.log1p(scale**2) + log_scale

    edges = cells([-25, 15], [2000])
    grids = [
        Grid(partial(log_marginal, signal), [Axis(f"log scale[{i}]", log_of("scale", i), edges)])
        for i, signal in enumerate(SIGNALS)
    ]
    return on_grids(log_density, {"scale": mw.Real(0, shape=3), latent: mw.Real(shape=3)}, *grids)


def horseshoe() -> Target:
    """Three effects under a horseshoe prior. Each has a neck of its own, with much or little of its mass."""

    def log_density(scale, effect):
        return (normal(effect, scale / 2) - np.log1p(scale**2)).sum() + normals(SIGNALS - effect, 1)

    return _horseshoe(log_density, "effect")


def horseshoe_scaled() -> Target:
    """The horseshoe, non-centred: each effect is z scale / 2. A strong signal makes a thin, curved ridge."""

    def log_density(scale, z):
        return normals(z, 1) - np.log1p(scale**2).sum() + normals(SIGNALS - z * scale / 2, 1)

    return _horseshoe(log_density, "z")


def lasso() -> Target:
    """Five effects under a Laplace prior of unknown scale: a neck, with a crease along each axis."""
    y = np.array([0.2, -1, 2.5, 0.5, 3])

    def log_density(scale, effect):
        return normals(y - effect, 1) - np.abs(effect).sum() / scale - 5 * log(2 * scale) - scale

    def log_marginal(log_scale):
        # Either side of 0, the integral over an effect is a normal density times a Mills ratio.
        rate = np.exp(-log_scale)[:, None]
        mills = sqrt(np.pi / 2) * (special.erfcx((rate - y) / sqrt(2)) + special.erfcx((rate + y) / sqrt(2)))
        return normals(y, 1) + np.log(rate / 2 * mills).sum(axis=1) - np.exp(log_scale) + log_scale

    axis = Axis("log scale", log_of("scale"), cells([-22, 4], [1300]))
    params = {"scale": mw.Real(0), "effect": mw.Real(shape=5)}
    return on_grids(log_density, params, Grid(log_marginal, [axis]))


def noisy_predictor() -> Target:
    """A regression on eight values that are seen with error.
    As the noise shrinks they are pinned to y / slope, so the neck is curved.
    """
    rng, error = np.random.default_rng(2), 0.7
    actual = rng.normal(0, 1, 8)
    x, y = actual + rng.normal(0, error, 8), 1.5 * actual + rng.normal(0, 0.5, 8)

    def log_density(slope, noise, truth):
        fit = normals(x - truth, error) + normals(y - slope * truth, noise)
        return fit + normals(truth, 1) + normal(slope, 5) - noise

    def log_marginal(slope, log_noise):
        noise, pull = np.exp(log_noise), 1 / (1 + error**2)
        sd = np.hypot(noise, slope * error * sqrt(pull))
        fit = sum(normal(y_i - slope * pull * x_i, sd) for x_i, y_i in zip(x, y, strict=True))
        return fit + normals(x, 1 / sqrt(pull)) + normal(slope, 5) - noise + log_noise

    axes = [
        Axis("slope", of("slope"), cells([-20, -2, 5, 25], [30, 200, 40])),
        Axis("log noise", log_of("noise"), cells([-25, -7, 4], [30, 220])),
    ]
    params = {"slope": mw.Real(), "noise": mw.Real(0), "truth": mw.Real(shape=8)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


def local_level() -> Target:
    """Ten steps of a random walk, seen with noise. Either scale may vanish, so there are two necks."""
    rng = np.random.default_rng(14)
    y = rng.normal(0, 0.5, 10).cumsum() + rng.normal(0, 0.7, 10)
    differences = np.eye(10) - np.eye(10, k=-1)

    def log_density(step, noise, level):
        return normals(differences @ level, step) + normals(y - level, noise) - step - noise

    def log_marginal(log_step, log_noise):
        # The data are independent along the eigenvectors of the walk's precision.
        step, noise = np.exp(log_step), np.exp(log_noise)
        precisions, basis = np.linalg.eigh(differences.T @ differences)
        fit = sum(
            normal(part, np.sqrt(step**2 / precision + noise**2))
            for part, precision in zip(y @ basis, precisions, strict=True)
        )
        return fit - step - noise + log_step + log_noise

    edges = cells([-25, -7, -2, 1, 4], [30, 80, 120, 15])
    axes = [Axis(f"log {name}", log_of(name), edges) for name in ("step", "noise")]
    params = {"step": mw.Real(0), "noise": mw.Real(0), "level": mw.Real(shape=10)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


def state_space() -> Target:
    """Twelve steps of an autoregression of unknown coefficient, seen with noise.
    As the step shrinks, each state is pinned to the coefficient times the last, so the neck is curved.
    """
    rng, count, error = np.random.default_rng(5), 12, 0.7
    states = [rng.normal()]
    for _ in range(count - 1):
        states.append(0.8 * states[-1] + rng.normal(0, 0.5))
    y = np.array(states) + rng.normal(0, error, count)

    def log_density(rho, step, state):
        moves = normals(state[1:] - rho * state[:-1], step)
        return normal(state[0], 1) + moves + normals(y - state, error) - step

    def log_marginal(rho, log_step):
        # The Kalman filter.
        mean, variance, total = 0 * rho, 1 + 0 * log_step, log_step - np.exp(log_step)
        for datum in y:
            total = total + normal(datum - mean, np.sqrt(variance + error**2))
            gain = variance / (variance + error**2)
            mean, variance = (
                rho * (mean + gain * (datum - mean)),
                rho**2 * gain * error**2 + np.exp(2 * log_step),
            )
        return np.where(abs(rho) < 1, total, -inf)

    axes = [
        Axis("rho", of("rho"), cells([-1, 1], [300])),
        Axis("log step", log_of("step"), cells([-25, -7, 3], [30, 220])),
    ]
    params = {"rho": mw.Real(-1, 1), "step": mw.Real(0), "state": mw.Real(shape=count)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


TARGETS = [
    group_variance,
    walled_groups,
    group_log_scale,
    beta_binomial,
    gamma_poisson,
    horseshoe,
    horseshoe_scaled,
    lasso,
    noisy_predictor,
    local_level,
    state_space,
]
