"""Checkpoints that releases 0.1, 0.2 and 0.3.0 wrote. The files are never to be made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import metrowalk as mw
from metrowalk.sampling.checkpoint.sameness import WITNESSES
from tests.sampling.support import Recorded, assert_chance, assert_mean

PARAMS = {"a": mw.Real(), "scale": mw.Real(0)}


def log_density(a, scale):
    return -0.5 * (a - 0.3 * scale) ** 2 + 3 * np.log(scale) - 2 * scale


def stopping_at(call):
    calls = iter(range(call - 1))
    return lambda **point: log_density(**point) + 0 * next(calls)


@pytest.fixture
def stored(path):
    """Copy one of the files to `path`, and load it."""
    return lambda name: mw.load(shutil.copy(Path(__file__).with_name(f"{name}.ckpt"), path))


def assert_warm_up_begins_with(result, before):
    for name in before.quantities:
        steps = np.concatenate([before.warm_up[name], before[name]], axis=1)
        np.testing.assert_array_equal(result.warm_up[name][:, : steps.shape[1]], steps)
        assert result.burn_in == result.warm_up[name].shape[1]


@pytest.mark.parametrize(
    ("name", "ess", "length"), [("state_1", 400, 101), ("state_2", 2000, 202), ("state_2_finished", 900, 150)]
)
def test_a_run_goes_on_from_its_draws(stored, path, assert_same, name, ess, length):
    before, density = stored(name), Recorded(log_density)
    assert before["a"].shape == (4, length)
    result = mw.sample(density, PARAMS, ess=ess, checkpoint=path)
    assert result.summary()["ess_bulk"].min() >= ess
    assert_mean(result["scale"], 2)
    assert_warm_up_begins_with(result, before)
    assert result.evaluations == before.evaluations + len(density.calls)
    searched = [point["a"] for point in density.calls[WITNESSES:]]
    assert np.isin(searched, before["a"]).sum() >= 8
    assert_same(mw.load(path), result)
    assert_same(mw.sample(stopping_at(WITNESSES + 1), PARAMS, ess=ess, checkpoint=path), result)


def test_no_draw_is_lost_wherever_the_new_run_stops(stored, path, assert_same):
    stored("state_2")
    expected = mw.sample(log_density, PARAMS, checkpoint=path)
    before, result, kept, stops = stored("state_2"), None, 0, 0
    while result is None:
        try:
            result = mw.sample(stopping_at(WITNESSES + 250), PARAMS, checkpoint=path)
        except StopIteration as stopped:
            stops += 1
            for shown in (stopped.result, mw.load(path)):
                assert not shown.converged
                if shown["a"].shape[1] > before["a"].shape[1]:
                    assert_warm_up_begins_with(shown, before)
                else:
                    kept += 1
                    np.testing.assert_array_equal(shown["a"], before["a"])
                    np.testing.assert_array_equal(shown.warm_up["a"], before.warm_up["a"])
    assert 4 <= kept < 2 * stops
    assert_same(result, expected)


def test_a_spent_budget_loses_no_draw(stored, path):
    before = stored("state_2")
    with pytest.raises(mw.NotConverged, match="budget"):
        mw.sample(log_density, PARAMS, max_evaluations=before.evaluations + 300, checkpoint=path)
    np.testing.assert_array_equal(mw.load(path)["a"], before["a"])
    assert_warm_up_begins_with(mw.sample(log_density, PARAMS, checkpoint=path), before)


@pytest.mark.parametrize("length", [{"ess": 400}, {"ess": 100}, {"draws": 150}])
def test_a_finished_run_is_handed_back(stored, path, assert_same, length):
    before, file = stored("state_2_finished"), path.read_bytes()
    result = mw.sample(stopping_at(WITNESSES + 1), PARAMS, checkpoint=path, **length)
    assert result.converged
    assert "reuses its draws" in result.notes[-1]
    assert_same(result, before)
    assert path.read_bytes() == file


@pytest.mark.parametrize("name", ["state_1", "state_2", "state_2_finished", "state_2_searching"])
def test_another_run_is_refused(stored, path, name):
    stored(name)
    file, call = path.read_bytes(), {"log_density": log_density, "params": PARAMS, "ess": 400}
    for change, words in [
        ({"rng": 7}, "rng"),
        ({"params": PARAMS | {"a": mw.Real(-9, 9)}}, "bounds"),
        ({"log_density": lambda a, scale: log_density(a + 0.1, scale)}, "density or data"),
    ]:
        with pytest.raises(ValueError, match=f"differs in its .*{words}"):
            mw.sample(**call | change, checkpoint=path)
        assert path.read_bytes() == file


def test_a_run_that_was_still_searching_searches(stored, path, assert_same):
    before, density = stored("state_2_searching"), Recorded(log_density)
    assert before["a"].size == 0
    result = mw.sample(density, PARAMS, ess=400, checkpoint=path)
    assert result.evaluations == before.evaluations + len(density.calls)
    assert_same(result, mw.sample(log_density, PARAMS, ess=400, rng=0))


def test_a_search_that_the_budget_cut_short_is_made_again(stored, path):
    before = stored("state_2_cut_short")
    density = Recorded(lambda x: np.logaddexp(-0.5 * (x[0] / 0.5) ** 2, -0.5 * ((x[0] - 12) / 0.5) ** 2))
    assert before["x"].max() < 6
    result = mw.sample(density, [0.0], ess=400, checkpoint=path)
    assert_chance(result["x"][..., 0] > 6, 0.5)
    assert_warm_up_begins_with(result, before)


def test_a_users_proposal_goes_on_from_each_chains_last_draw(stored, path, assert_same):
    def sample(draws):
        with pytest.warns(UserWarning, match="did not converge"):
            return mw.sample(
                lambda v, k, angle: (-(v**2).sum() - k, {"total": v.sum() + k}),
                {"v": mw.Real(shape=2), "k": mw.Integer(0, 5), "angle": mw.Circular(0, 360)},
                proposal=mw.RandomWalk(0.5),
                chains=2,
                burn_in=3,
                draws=draws,
                checkpoint=path,
            )

    before = stored("version_1")
    assert_same(sample(5), before)
    result = sample(40)
    assert result["v"].shape == (2, 40, 2)
    assert_warm_up_begins_with(result, before)
    for name in before.quantities:
        np.testing.assert_array_equal(result.warm_up[name][:, 8], before[name][:, -1])
    old_steps, new_steps = (np.diff(result.warm_up["angle"][:, first : first + 3]) for first in (0, 8))
    assert not np.isclose(old_steps, new_steps)[new_steps != 0].any()
    assert_same(mw.load(path), result)


@pytest.mark.parametrize("name", ["state_3", "state_3_searching"])
def test_a_run_with_the_present_state_but_an_earlier_search_goes_on(stored, path, assert_same, name):
    before = stored(name)
    result = mw.sample(log_density, PARAMS, ess=400, checkpoint=path)
    assert_mean(result["scale"], 2)
    assert (before["a"].size > 0) == (name == "state_3")
    np.testing.assert_array_equal(result["a"][: len(before["a"]), : before["a"].shape[1]], before["a"])
    assert_same(mw.load(path), result)
