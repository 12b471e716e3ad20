import math
import warnings

import numba
import numpy as np
import pytest
from scipy import stats

import metrowalk as mw
from metrowalk.sampling.checkpoint.keeper import Keeper
from metrowalk.sampling.checkpoint.sameness import WITNESSES
from metrowalk.sampling.run import growth


def swap(order, rng):
    i, j = rng.choice(len(order), 2, replace=False)
    order[[i, j]] = order[[j, i]]
    return order, 0.0


def normal(x):
    return -0.5 * (x[0] ** 2 + (x[1] - x[0] ** 2 / 3) ** 2)


def hierarchy(tau, theta):
    return -tau - 3 * np.log(tau) - 0.5 * theta @ theta / tau**2 - 0.5 * ((theta - 1) ** 2).sum()


RUNS = {
    "learned": (normal, [0.0, 0.0], {"ess": 500}),
    "compiled": (numba.njit(normal), [0.0, 0.0], {"draws": 900, "burn_in": 30}),
    "vectorized": (lambda x: normal(x.T), [0.0, 0.0], {"ess": 500, "vectorized": True, "names": ["a", "b"]}),
    "integers": (lambda k: -0.1 * (k - 4) ** 2, {"k": mw.Integer(0, 20)}, {"ess": 500}),
    "hierarchy": (hierarchy, {"tau": mw.Real(0), "theta": mw.Real(shape=3)}, {"ess": 2000}),
    "two modes": (lambda x: np.logaddexp(normal(x), normal(x - 9)), [0.0, 0.0], {"ess": 500}),
    "priors": (lambda a, b: -abs(a - b), {"a": stats.norm(), "b": stats.gamma(2)}, {"ess": 500}),
    "random walk": (normal, [9.0, 0.0], {"ess": 100, "proposal": mw.RandomWalk(1.5)}),
    "custom": (lambda p: 0.2 * p @ np.arange(4), np.arange(4), {"ess": 50, "proposal": swap}),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_on_the_same_from_every_point_where_it_is_saved(name, path, monkeypatch, assert_same):
    density, params, options = RUNS[name]
    expected, files, mark = mw.sample(density, params, rng=3, **options), [], Keeper.mark

    def mark_and_copy(keeper, run):
        mark(keeper, run)
        keeper.rescue(Exception())
        files.append(path.read_bytes())

    with monkeypatch.context() as patch:
        patch.setattr(Keeper, "mark", mark_and_copy)
        assert_same(mw.sample(density, params, rng=3, checkpoint=path, **options), expected)
    assert_same(mw.load(path), expected)
    assert len(files) >= 4
    counts = []
    for file in files:
        path.write_bytes(file)
        counts.append(mw.load(path).log_density.shape[1])
        assert_same(mw.sample(density, params, rng=3, checkpoint=path, **options), expected)
        assert_same(mw.load(path), expected)
    assert all(np.diff(counts[:-2]) >= 0)  # A new epoch does not hide the draws of the last.


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, StopIteration])
def test_no_call_is_made_twice_wherever_a_run_stops(model, alone, assert_same, path, error):
    rng, calls, stops, result = np.random.default_rng(0), 0, 0, None
    while result is None:
        density = model.counted(int(rng.integers(20, 500)) + WITNESSES * (stops > 0), error)
        try:
            result = model.sample(density, checkpoint=path)
        except error as stopped:
            stops += 1
            assert stopped.result.evaluations == mw.load(path).evaluations == calls + density.calls
            np.testing.assert_array_equal(mw.load(path)["a"], stopped.result["a"])
            assert not mw.load(path).converged
        calls += density.calls
    assert_same(result, alone)
    assert stops >= 4
    assert result.evaluations == calls <= alone.evaluations + stops * (1 + WITNESSES)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_finished_run_is_handed_back_without_drawing(model, alone, assert_same, path):
    model.sample(checkpoint=path)
    density = model.counted()
    assert_same(model.sample(density, checkpoint=path), alone)
    assert 0 < density.calls <= WITNESSES


def test_more_draws_extend_a_run_as_one_long_run_would(model, assert_same, path):
    short, density = model.sample(draws=500, checkpoint=path), model.counted()
    longer = model.sample(density, draws=900, checkpoint=path)
    assert_same(longer, model.sample(draws=900))
    assert density.calls <= 400 * len(short["a"]) + WITNESSES
    assert_same(model.sample(draws=500, checkpoint=path), mw.load(path))
    np.testing.assert_array_equal(mw.load(path)["a"], short["a"])
    assert_same(model.sample(model.counted(WITNESSES + 1), draws=900, checkpoint=path), longer)


def test_a_larger_ess_extends_a_run(model, path):
    first, density = model.sample(checkpoint=path), model.counted()
    result = model.sample(density, ess=3000, checkpoint=path)
    assert result.summary().loc[list(model.params), ["ess_bulk", "ess_tail"]].min().min() >= 3000
    assert result.evaluations == first.evaluations + density.calls


def test_a_smaller_ess_ends_a_long_run(model, path):
    with pytest.raises(KeyboardInterrupt):
        model.sample(model.counted(60_000), ess=100_000, checkpoint=path)
    assert model.sample(model.counted(WITNESSES + 1), checkpoint=path).converged


@pytest.mark.parametrize("budget", [30, 200, 700, 1500])
def test_a_larger_budget_finishes_a_run_that_ran_out(model, path, budget):
    with pytest.raises(mw.NotConverged) as caught:
        model.sample(ess=2000, max_evaluations=budget, checkpoint=path)
    assert mw.load(path).problems == caught.value.result.problems
    result = model.sample(ess=2000, checkpoint=path)
    np.testing.assert_array_equal(mw.load(path)["a"], result["a"])


@pytest.fixture
def coverage_checks(monkeypatch):
    """For each one: the calls before it, the ess that it is for, and whether it takes in every component."""
    checks, cover = [], growth.cover

    def watched(learning):
        whole = not any(member.checked for member in learning.fitted.members)
        checks.append((learning.probe.calls, learning.ess, whole))
        return cover(learning)

    monkeypatch.setattr(growth, "cover", watched)
    return checks


def test_a_larger_budget_finishes_the_check_of_the_tails(model, path, coverage_checks):
    model.sample(ess=100)
    # The check needs more than the warm-up's share of the rest. The chains mix well enough on all of it.
    budget = coverage_checks[0][0] + 500
    with pytest.raises(mw.NotConverged, match="before the far tails were checked"):
        model.sample(ess=100, max_evaluations=budget, checkpoint=path)
    coverage_checks.clear()
    assert model.sample(ess=100, checkpoint=path).converged
    assert coverage_checks


def test_a_larger_budget_finishes_the_warm_up_of_counted_draws(model, path, coverage_checks):
    model.sample(draws=300)
    with pytest.warns(UserWarning, match="did not converge"):
        model.sample(draws=300, max_evaluations=4 * 300 + coverage_checks[0][0], checkpoint=path)
    coverage_checks.clear()
    assert model.sample(draws=300, checkpoint=path).converged
    assert coverage_checks


def test_a_stricter_ess_reopens_the_coverage_check(model, path, coverage_checks):
    model.sample(checkpoint=path)
    coverage_checks.clear()
    model.sample(max_evaluations=10**6, checkpoint=path)
    assert not coverage_checks
    model.sample(ess=500, checkpoint=path)
    assert coverage_checks[0][1:] == (500, True)


def test_the_checkpoint_supplies_the_seed(model, alone, assert_same, path):
    with pytest.raises(KeyboardInterrupt):
        model.sample(model.counted(100), checkpoint=path)
    assert_same(model.sample(rng=None, checkpoint=path), alone)


@pytest.mark.parametrize("stop_at", [100, None])
def test_another_run_is_refused_and_the_file_left_as_it_is(path, stop_at):
    calls = iter(range(stop_at or 10**9))
    call = {"log_density": normal, "params": [0.0, 0.0], "ess": 200, "rng": 0, "checkpoint": path}
    try:
        mw.sample(**call | {"log_density": lambda x: normal(x) + 0 * next(calls)})
    except StopIteration:
        assert stop_at
    before = path.read_bytes()
    for change, words in [
        ({"params": [0.0, 0.0, 0.0]}, "parameters"),
        ({"names": ["a", "b"]}, "parameters"),
        ({"bounds": [(-9, 9), (None, None)]}, "bounds"),
        ({"params": [0.0, 1.0]}, "start"),
        ({"starts": [[1.0, 1.0]]}, "starts"),
        ({"chains": 6}, r"chains \(None there, 6 here\)"),
        ({"burn_in": 6}, "burn_in"),
        ({"rng": 1}, "rng"),
        ({"proposal": mw.RandomWalk(1)}, "proposal"),
        ({"log_density": lambda x: normal(x) + 1e-5}, "density or data"),
        ({"log_density": lambda x: -math.inf}, "density or data"),
        ({"log_density": lambda x: math.nan}, "density or data"),
        ({"log_density": lambda x: (normal(x), {"new": 1})}, "by-products"),
    ]:
        with pytest.raises(ValueError, match=f"differs in its .*{words}.*left as it is"):
            mw.sample(**call | change)
        assert path.read_bytes() == before
    assert mw.sample(**call | {"log_density": lambda x: normal(x) * (1 + 1e-15)}).converged


def test_a_changed_by_product_is_refused(model, path):
    model.sample(checkpoint=path)
    with pytest.raises(ValueError, match="a by-product was"):
        model.sample(lambda **point: (model.log_density(**point)[0], {"twice": 0}), checkpoint=path)


def test_a_density_that_differs_from_itself_may_resume(path):
    noise = np.random.default_rng(0)
    call = {"params": [0.0, 0.0], "ess": 200, "rng": 0, "checkpoint": path}
    first = mw.sample(lambda x: normal(x) + 1e-4 * noise.normal(), **call)
    again = mw.sample(lambda x: normal(x) + 1e-4 * noise.normal(), **call)
    np.testing.assert_array_equal(again["x"], first["x"])
    with pytest.raises(ValueError, match="density or data"):
        mw.sample(lambda x: normal(x) + 1e-4 * noise.normal() + 0.1, **call)


@pytest.mark.parametrize("proposal", [None, mw.RandomWalk(2.0)])
def test_a_density_whose_nan_is_mended_resumes(path, proposal):
    call = {"params": [0.0], "ess": 300, "rng": 0, "checkpoint": path, "proposal": proposal}
    with pytest.raises(ValueError, match="returned nan"):
        mw.sample(lambda x: -0.5 * x[0] ** 2 if x[0] < 1.5 else math.nan, **call)
    assert mw.sample(lambda x: -0.5 * x[0] ** 2 if x[0] < 1.5 else -math.inf, **call)["x"].max() < 1.5


def test_a_run_that_never_began_binds_nothing(path):
    with pytest.raises(IndexError):
        mw.sample(normal, [0.0], checkpoint=path)
    assert mw.load(path).log_density.size == 0
    assert mw.sample(normal, [0.0, 0.0], ess=200, rng=0, checkpoint=path).converged


def test_an_error_early_in_an_epoch_keeps_the_draws_of_the_last(model, alone, monkeypatch):
    monkeypatch.setattr("metrowalk.sampling.run.loop.PIECE_SECONDS", 1e6)  # Every run gets the same pieces.
    counts = []
    for fail_at in range(50, alone.evaluations, 97):
        with pytest.raises(OSError, match="lost") as caught, warnings.catch_warnings(action="error"):
            model.sample(model.counted(fail_at, OSError("lost")))
        result = caught.value.result
        assert result.evaluations == fail_at
        assert "stopped by OSError" in result.problems[0]
        counts.append(result.log_density.shape[1])
    assert counts == sorted(counts)
    assert counts[-1] > 0


@pytest.mark.parametrize("seed", range(10))
def test_a_change_on_a_twentieth_of_the_mass_is_refused(path, seed):
    call = {"params": [0.0], "ess": 400, "rng": seed, "checkpoint": path, "vectorized": True}
    mw.sample(lambda x: -0.5 * x[:, 0] ** 2, **call)
    with pytest.raises(ValueError, match="density or data"):
        mw.sample(lambda x: np.where(x[:, 0] > -1.645, -0.5 * x[:, 0] ** 2, -np.inf), **call)


def test_a_wall_that_has_gone_is_refused(path):
    call = {"params": [0.0], "ess": 400, "rng": 0, "checkpoint": path}
    mw.sample(lambda x: -0.5 * x[0] ** 2 if x[0] > -1 else -np.inf, **call)
    with pytest.raises(ValueError, match="was -inf"):
        mw.sample(lambda x: -0.5 * x[0] ** 2, **call)


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_density_resumes_unless_its_data_have_moved(path, seed):
    noise = np.random.default_rng(seed)
    call = {"params": [0.0], "ess": 200, "rng": seed, "checkpoint": path, "noisy": True}
    first = mw.sample(lambda x: -0.5 * x[0] ** 2 + noise.normal(), **call)
    again = mw.sample(lambda x: -0.5 * x[0] ** 2 + noise.normal(), **call)
    np.testing.assert_array_equal(again["x"], first["x"])
    assert "reuses its draws" in again.notes[0]
    with pytest.raises(ValueError, match="density or data"):
        mw.sample(lambda x: -0.5 * (x[0] - 1) ** 2 + noise.normal(), **call)
