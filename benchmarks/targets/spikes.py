"""Models with a narrow spike beside a broad plain, and real mass in both. All data are made up."""

from functools import partial
from math import inf, log, log1p

import numpy as np
from scipy import special

import metrowalk as mw
from benchmarks.targets.exact import Target, of
from benchmarks.targets.grid import Axis, Grid, asinh_of, cells, log_of, normal, normals, on_grids


def spike_and_slab() -> Target:
    """Three effects, each from a spike or a slab 3,000 times as wide: eight modes of unlike shapes."""
    y, spike, slab = np.array([0.5, 2, 3]), 0.001, 3

    def log_prior(effect):
        return np.logaddexp(normal(effect, spike), normal(effect, slab))

    def log_density(effect):
        return log_prior(effect).sum() + normals(y - effect, 1)

    def log_marginal(datum, u):
        effect = spike * np.sinh(u)
        return log_prior(effect) + normal(datum - effect, 1) + np.log(spike * np.cosh(u))

    def stretched(i, draws):
        return np.arcsinh(draws["effect"][..., i] / spike)

    edges, grids = cells([-11, 11], [2200]), []
    for i, datum in enumerate(y):
        axis = Axis(f"asinh(effect[{i}] / {spike})", partial(stretched, i), edges)
        grids.append(Grid(partial(log_marginal, datum), [axis]))
    return on_grids(log_density, {"effect": mw.Real(shape=3)}, *grids)


def outlier_mixture() -> Target:
    """Unit normal data with a share from a second, unknown normal. That one may sit tightly on two close
    outliers, cover all the data, or be empty and roam its prior.
    """
    y = np.append(np.random.default_rng(24).normal(0, 1, 30), [2.9, 3])
    usual = normal(y, 1)

    def log_density(share, mu, sigma):
        fit = np.logaddexp(log1p(-share) + usual, log(share) + normal(y - mu, sigma)).sum()
        return fit + normal(mu, 10) + normal(log(sigma), 1.5) - log(sigma)

    def log_marginal(log_odds, u, log_sigma):
        # Over (1 - share)^n and the usual likelihood, the likelihood is the product of 1 + odds * ratio.
        # Expanding that in powers of the odds keeps the loop over the data off the whole grid.
        mu, powers = np.sinh(u), np.arange(len(y) + 1)
        coefficients = np.zeros((len(powers), u.size, log_sigma.size))
        coefficients[0] = 1
        for i, datum in enumerate(y):
            ratio = np.exp(normal(datum - mu, np.exp(log_sigma)) - usual[i])
            coefficients[1 : i + 2] += ratio * coefficients[: i + 1]
        log_share, log_rest = special.log_expit(log_odds), special.log_expit(-log_odds)
        terms = np.exp(powers * log_odds[:, 0] + len(y) * log_rest[:, 0])
        prior = normal(mu, 10) + np.log(np.cosh(u)) + normal(log_sigma, 1.5)
        with np.errstate(divide="ignore"):
            fit = usual.sum() + np.log(np.tensordot(terms, coefficients, 1))
        return fit + prior + (log_share + log_rest)

    axes = [
        Axis("logit share", lambda d: special.logit(d["share"]), cells([-22, -8, 4, 16], [7, 80, 6])),
        Axis("asinh mu", asinh_of("mu"), cells([-5, -1.6, 1.6, 2, 5], [34, 160, 50, 40])),
        Axis("log sigma", log_of("sigma"), cells([-8, -4, 4, 9], [5, 64, 5])),
    ]
    params = {"share": mw.Real(0, 1), "mu": mw.Real(), "sigma": mw.Real(0)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


def bump_hunt() -> Target:
    """A faint bump of known width, somewhere in 200 noisy readings.
    The true place is one narrow peak among many, and a bump of no height may lie anywhere.
    """
    x, width = np.linspace(0, 100, 200), 0.6

    def bump(place):
        return np.exp(-0.5 * ((x - place) / width) ** 2)

    y = np.random.default_rng(13).normal(size=200) + 2.2 * bump(71)

    def log_density(place, height):
        return normals(y - height * bump(place), 1) - height

    def log_marginal(place, log_height):
        height, shape = np.exp(log_height), bump(place[..., None])
        gain = height * (shape @ y) - height**2 / 2 * np.vecdot(shape, shape)
        return np.where((place > 0) & (place < 100), normals(y, 1) + gain - height + log_height, -inf)

    axes = [
        Axis("place", of("place"), cells([0, 69, 73, 100], [345, 200, 135])),
        Axis("log height", log_of("height"), cells([-22, -7, -1, 2, 3], [20, 80, 120, 5])),
    ]
    params = {"place": mw.Real(0, 100), "height": mw.Real(0)}
    return on_grids(log_density, params, Grid(log_marginal, axes))


TARGETS = [spike_and_slab, outlier_mixture, bump_hunt]
