"""Weakly identified models, whose mass runs out along a cone, a ridge or a shelf. All data are made up."""

from dataclasses import replace
from math import inf, lgamma, log, log1p, pi, sqrt

import numpy as np
from scipy import special

import metrowalk as mw
from benchmarks.targets.exact import Target, chance, of
from benchmarks.targets.grid import Axis, Grid, asinh_of, cells, log_of, normal, normals, on_grids


def product_of_two() -> Target:
    """Only a b is measured, so the mass lies on both branches of a thin hyperbola."""

    def log_density(a, b):
        return normal(a, 10) + normal(b, 10) + normal(2 - a * b, 0.1)

    def log_marginal(log_size):
        size = np.exp(log_size)
        return log(2) + normal(size, 10) + normal(2, np.hypot(0.1, 10 * size)) + log_size  # Either sign.

    axis = Axis("log |a|", lambda draws: np.log(np.abs(draws["a"])), cells([-8, 5], [1300]))
    target = on_grids(log_density, {"a": mw.Real(), "b": mw.Real()}, Grid(log_marginal, [axis]))
    return replace(target, answers=target.answers + chance("a > 0", lambda draws: draws["a"] > 0, 0.5))


def separated_logit() -> Target:
    """A logistic regression whose classes do not overlap. Only Cauchy priors close the cone of good fits."""
    x = np.array([-2, -1, -0.5, 0.4, 1, 3])
    sides = np.sign(x)

    def log_density(intercept, slope):
        fit = special.log_expit(sides * (intercept + slope * x)).sum()
        return fit - log1p((intercept / 10) ** 2) - log1p((slope / 2.5) ** 2)

    def log_marginal(u, v):
        intercept, slope = np.sinh(u), np.sinh(v)
        fit = sum(special.log_expit(np.sign(x_i) * (intercept + slope * x_i)) for x_i in x)
        prior = -np.log1p((intercept / 10) ** 2) - np.log1p((slope / 2.5) ** 2)
        return fit + prior + np.log(np.cosh(u) * np.cosh(v))

    axes = [
        Axis("asinh intercept", asinh_of("intercept"), cells([-16, -6, 6, 16], [30, 240, 30])),
        Axis("asinh slope", asinh_of("slope"), cells([-5, 8, 25], [260, 50])),
    ]
    return on_grids(log_density, {"intercept": mw.Real(), "slope": mw.Real()}, Grid(log_marginal, axes))


def weak_instrument() -> Target:
    """An effect is the ratio of two estimates, and the divisor may be 0: two long, thinning arms."""
    first_stage, reduced_form, error = 0.15, 0.3, 0.1

    def log_density(effect, strength):
        fit = normal(first_stage - strength, error) + normal(reduced_form - effect * strength, error)
        return fit + normal(effect, 100) + normal(strength, 1)

    def log_marginal(u):
        effect, pull = np.sinh(u), 1 / (1 + error**2)
        fit = normal(reduced_form - effect * pull * first_stage, error * np.sqrt(1 + pull * effect**2))
        return fit + normal(first_stage, 1 / sqrt(pull)) + normal(effect, 100) + np.log(np.cosh(u))

    axis = Axis("asinh effect", asinh_of("effect"), cells([-8, 8], [1600]))
    return on_grids(log_density, {"effect": mw.Real(), "strength": mw.Real()}, Grid(log_marginal, [axis]))


def dose_response() -> Target:
    """A Hill curve through five doses. A thin tail of curves never levels off, and the powers, written
    as users write them, overflow where the curve is very steep.
    """
    dose, error = np.repeat([1.0, 3, 10, 30, 100], 2), 0.2
    y = np.array([0.1, -0.1, 0.2, 0, 0.15, 0.3, 0.9, 1.1, 1.05, 0.95])

    def log_density(top, half_dose, hill):
        power, log_half = dose**hill, log(half_dose)
        fit = normals(y - top * power / (half_dose**hill + power), error)
        return fit + normal(top, 5) + normal(log_half - 2, 3) - log_half - hill / 10

    def log_marginal(top, log_half, log_hill):
        hill = np.exp(log_hill)
        curve = special.expit(hill[..., None] * (np.log(dose) - log_half[..., None]))
        prior = normal(log_half - 2, 3) - hill / 10 + log_hill
        gain = top * (curve @ y - top / 2 * np.square(curve).sum(axis=-1)) / error**2
        return normals(y, error) + prior + gain + normal(top, 5)

    axes = [
        Axis("top", of("top"), cells([-1, 0.6, 1.5, 3, 25], [4, 54, 24, 44])),
        Axis(
            "log half_dose",
            log_of("half_dose"),
            cells([-2, 2, 2.2, 2.5, 3.6, 8, 18], [8, 10, 36, 66, 56, 16]),
        ),
        Axis("log hill", log_of("hill"), cells([-3, -1, 4, 5.5], [5, 60, 3])),
    ]
    params = {"top": mw.Real(), "half_dose": mw.Real(0), "hill": mw.Real(0)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


def saturation() -> Target:
    """A Michaelis-Menten curve, seen only where it is nearly straight, under wide flat priors.
    Little but top / half is known, so a thin ridge runs out to the bound.
    """
    x, error, most_top, most_half = np.arange(1.0, 9), 2, 1e5, 1e4
    y = 500 * x / (60 + x) + np.random.default_rng(26).normal(0, error, 8)

    def log_density(top, half):
        return normals(y - top * x / (half + x), error)

    def log_marginal(log_half):
        # Given half, top is a truncated normal.
        curve = x / (np.exp(log_half)[:, None] + x)
        sd = error / np.linalg.norm(curve, axis=1)
        mean = curve @ y * (sd / error) ** 2
        inside = special.ndtr((most_top - mean) / sd) - special.ndtr(-mean / sd)
        with np.errstate(divide="ignore"):
            height = normals(y, error) - normal(mean, sd) + np.log(inside) + log_half
        return np.where(log_half < log(most_half), height, -inf)

    axis = Axis("log half", log_of("half"), cells([0, 9, log(most_half)], [1000, 200]))
    params = {"top": mw.Real(0, most_top), "half": mw.Real(0, most_half)}
    return on_grids(log_density, params, Grid(log_marginal, [axis]))


def unknown_shift() -> Target:
    """A lognormal law that starts at an unknown shift. The mass lies just under the least datum, at a wall
    that is not declared, and a curved ridge leads away to 0.
    """
    n = 25
    y = 100 + np.random.default_rng(23).lognormal(1, 0.4, n)
    least = y.min()

    def log_density(shift, mu, sigma):
        if shift >= least:
            return -inf
        logs = np.log(y - shift)
        return normals(logs - mu, sigma) - logs.sum() - log(sigma)

    def log_marginal(log_gap):
        logs, k = np.log(y - least + np.exp(log_gap)[:, None]), (n - 1) / 2
        fit = lgamma(k) - k * np.log(pi * n * logs.var(axis=1)) - log(2 * sqrt(n)) - logs.sum(axis=1)
        return np.where(log_gap < log(least), fit + log_gap, -inf)

    axis = Axis("log gap", lambda draws: np.log(least - draws["shift"]), cells([-15, log(least)], [2000]))
    params = {"shift": mw.Real(0), "mu": mw.Real(), "sigma": mw.Real(0)}
    return on_grids(log_density, params, Grid(log_marginal, [axis]))


def broken_stick() -> Target:
    """A level series starts to climb in an unknown year. The later that is, the freer the slope, and
    after the last datum only its prior holds it.
    """
    years, error, slope_sd = np.arange(1980.0, 2020), 0.5, 5
    y = 0.08 * np.maximum(years - 2005, 0) + np.random.default_rng(22).normal(0, error, 40)

    def log_density(knot, level, slope):
        return normals(y - level - slope * np.maximum(years - knot, 0), error) + normal(slope, slope_sd)

    def log_marginal(knot):
        # With the ramp centred, the level and the slope are independent normals.
        ramp = np.maximum(years - knot[:, None], 0)
        ramp -= ramp.mean(axis=1, keepdims=True)
        variance = 1 / (np.square(ramp).sum(axis=1) / error**2 + 1 / slope_sd**2)
        flat = normals(y - y.mean(), error) - normal(0, error / sqrt(len(y)))
        gain = normal(0, slope_sd) - normal(variance * (ramp @ y) / error**2, np.sqrt(variance))
        return np.where((knot > 1980) & (knot < 2020), flat + gain, -inf)

    axis = Axis("knot", of("knot"), cells([1980, 2020], [2000]))  # Each year, a crease, falls on an edge.
    params = {"knot": mw.Real(1980, 2020), "level": mw.Real(), "slope": mw.Real()}
    return on_grids(log_density, params, Grid(log_marginal, [axis]))


def two_decays() -> Target:
    """A sum of two exponential decays. Their labels can switch, their sizes can cancel where the rates
    meet, and a decay too fast to be seen may have any size.
    """
    t, error, size_sd = np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24]), 0.15, 10
    y = 5 * np.exp(-1.2 * t) + 2 * np.exp(-0.25 * t) + np.random.default_rng(21).normal(0, error, 8)

    def log_density(rate, size):
        logs = np.log(rate)
        fit = normals(y - size @ np.exp(-rate[:, None] * t), error)
        return fit + normals(size, size_sd) + normals(logs, 2) - logs.sum()

    def log_marginal(u, v):
        # Given the rates, size / size_sd is normal, with precision [[a, b], [b, c]] and score (p, q).
        first, second = (size_sd / error * np.exp(-np.exp(w)[..., None] * t) for w in (u, v))
        a, b, c = 1 + np.vecdot(first, first), np.vecdot(first, second), 1 + np.vecdot(second, second)
        p, q, determinant = first @ y / error, second @ y / error, a * c - b * b
        gain = (c * p * p - 2 * b * p * q + a * q * q) / determinant - np.log(determinant)
        return normals(y, error) + gain / 2 + normal(u, 2) + normal(v, 2)

    edges = cells([-12, -4, 3, 12], [30, 280, 30])
    axes = [Axis(f"log rate[{i}]", log_of("rate", i), edges) for i in range(2)]
    params = {"rate": mw.Real(0, shape=2), "size": mw.Real(shape=2)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


def gaussian_process() -> Target:
    """The length, height and noise of a Gaussian process through 12 points.
    The data may be all signal or all noise, and each reading leaves a shelf where a scale is free.
    """
    rng = np.random.default_rng(4)
    x = np.sort(rng.uniform(0, 10, 12))
    y = np.sin(1.5 * x) + 0.15 * x - 0.7 + rng.normal(0, 0.3, 12)
    exponent, identity = -0.5 * (x[:, None] - x) ** 2, np.eye(12)

    def log_density(length, height, noise):
        factor = np.linalg.cholesky(height**2 * np.exp(exponent / length**2) + noise**2 * identity)
        z = np.linalg.solve(factor, y)
        prior = -0.5 * ((log(length) / 1.5) ** 2 + height**2 + noise**2) - log(length)
        return prior - 0.5 * (z @ z) - np.log(factor.diagonal()).sum()

    def log_marginal(log_length, log_height, log_noise):
        # For each length, the data are independent along the eigenvectors of the correlation.
        height2, noise2 = np.exp(2 * log_height), np.exp(2 * log_noise)
        spectrum, basis = np.linalg.eigh(np.exp(exponent / np.exp(2 * log_length)[..., None, None]))
        total = log_height + log_noise - 0.5 * ((log_length / 1.5) ** 2 + height2 + noise2)
        for i in range(12):
            variance = height2 * np.maximum(spectrum[..., i], 0) + noise2
            total -= 0.5 * ((basis[..., i] @ y) ** 2 / variance + np.log(variance))
        return total

    axes = [
        Axis("log length", log_of("length"), cells([-8, -3, -1, 1, 4, 8], [6, 16, 32, 20, 5])),
        Axis("log height", log_of("height"), cells([-18, -6, -1.5, 1, 2], [7, 20, 44, 4])),
        Axis("log noise", log_of("noise"), cells([-18, -6, -2.5, 0.5, 2], [7, 16, 64, 6])),
    ]
    params = {"length": mw.Real(0), "height": mw.Real(0), "noise": mw.Real(0)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


TARGETS = [
    product_of_two,
    separated_logit,
    weak_instrument,
    dose_response,
    saturation,
    unknown_shift,
    broken_stick,
    two_decays,
    gaussian_process,
]
