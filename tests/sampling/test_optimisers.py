"""The optimisers of the search: restarts, short cuts, and the way from a funnel's top to its bulk."""

import numpy as np
import pytest
from scipy import stats

from metrowalk.sampling.explore import landscape, optimise, short_cuts
from metrowalk.sampling.run import state
from tests.sampling.support import assert_chance, assert_evidence, sample


class Surveyed(Exception):
    """Carries the survey and its calls."""


@pytest.fixture
def survey_of(monkeypatch):
    def stop(target, *arguments):
        raise Surveyed(real(target, *arguments), target.tally.evaluations)

    def run(density, start, **options):
        with pytest.raises(Surveyed) as caught:
            sample(density, start, vectorized=True, max_evaluations=None, **options)
        return caught.value.args

    real = state.survey
    monkeypatch.setattr(state, "survey", stop)
    return run


def moved(density, d, seed):
    """Turned, shifted and rescaled, with the same integral. Also return the map back."""
    rng = np.random.default_rng(seed)
    turn, origin, unit = stats.ortho_group.rvs(d, random_state=rng), rng.normal(0, 3, d), 10 ** rng.normal()

    def back(x):
        return (x / unit - origin) @ turn

    return lambda x: density(back(x)) - d * np.log(unit), back, unit


def walls_and_kinks(z):
    bent = z[:, 1:] - z[:, :1] ** 2 / 2 * (np.arange(z.shape[1] - 1) < 2)
    return (
        -(z[:, 0] ** 2) / 2
        - (bent[:, ::2] + np.exp(-bent[:, ::2])).sum(axis=1)
        - abs(bent[:, 1::2]).sum(axis=1)
    )


def test_restarts_bring_optimisers_from_afar_past_walls_and_kinks(survey_of, monkeypatch):
    def watched(log_density, layout, optimisers, *rest):
        ascent = optimise.optimise(log_density, layout, optimisers, *rest)
        ends.extend(optimisers.log_p)
        return ascent

    def stranded():
        depths = []
        for seed in range(3):
            ends.clear()
            density, _, unit = moved(walls_and_kinks, 12, seed)
            survey_of(density, np.zeros(12), bounds=[(-40 * unit, 40 * unit)] * 12, rng=seed)
            depths.extend(max(ends) - np.array(ends))
        return np.mean(np.array(depths) > 30)

    ends = []
    monkeypatch.setattr(landscape, "optimise", watched)
    monkeypatch.setattr(short_cuts.Referee, "_test", lambda *_: None)
    with_restarts = stranded()
    monkeypatch.setattr(optimise, "RESTART_STEPS", 10**6)
    monkeypatch.setattr(optimise, "FILTER", 0.0)
    assert with_restarts < min(0.1, stranded() / 2)


def regression(x):
    """The far side of its scale is a long, curved valley."""
    return -200 * x[:, 0] - (200 + 200 * ((x[:, 1:] - 30) ** 2).sum(axis=1)) * np.exp(-2 * x[:, 0]) / 2


def test_short_cuts_save_most_of_a_wave(survey_of, monkeypatch):
    options = {"ess": 10, "bounds": [(-20, 20)] + [(None, None)] * 4}
    _, calls = survey_of(regression, np.zeros(5), **options)
    monkeypatch.setattr(short_cuts.Referee, "_test", lambda *_: None)
    assert calls < 0.7 * survey_of(regression, np.zeros(5), **options)[1]


def funnel(z):
    """Its top is at z[0] = -7.2, where Laplace's estimate of the log mass is 26 too low."""
    return stats.norm.logpdf(z[:, 0]) + stats.norm.logpdf(z[:, 1:], 0, np.exp(0.8 * z[:, :1])).sum(axis=1)


@pytest.mark.parametrize("seed", range(4))
def test_a_funnel_is_weighed_at_its_bulk(survey_of, seed):
    density, back, _ = moved(funnel, 10, seed)
    found, _ = survey_of(density, np.zeros(10), rng=seed)
    assert abs(back(found.center)[0, 0]) < 2.5
    assert abs(found.log_mass[0]) < 5


@pytest.mark.parametrize("seed", range(3))
def test_a_deep_funnel_keeps_its_share_beside_a_normal(seed):
    def both(z):
        return np.logaddexp(funnel(z), stats.norm.logpdf(z, [-6] + [8] * 9).sum(axis=1))

    density, back, unit = moved(both, 10, seed)
    box = [(-60 * unit, 60 * unit)] * 10
    result = sample(
        density, np.zeros(10), bounds=box, vectorized=True, rng=seed, ess=400, max_evaluations=None
    )
    z = back(result["x"].reshape(-1, 10))
    assert_chance((funnel(z) > both(z) - 0.7).reshape(result["x"].shape[:2]), 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_a_spike_in_five_coordinates_does_not_hide_its_base(seed):
    def spiked(z):
        return np.logaddexp(*(stats.norm.logpdf(z, 0, sd).sum(axis=1) for sd in (1, 1e-3))) - np.log(2)

    turn = stats.ortho_group.rvs(5, random_state=seed) * np.array([0.1, 1, 1, 1, 10])
    result = sample(lambda x: spiked((x - 3) @ turn), np.full(5, 3.0), vectorized=True, rng=seed)
    assert_evidence(result, 0.0)
