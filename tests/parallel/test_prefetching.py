import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import metrowalk as mw
from benchmarks.rounds import counting_rounds
from metrowalk.sampling.mcmc.chains import Driver
from metrowalk.sampling.run import loop
from metrowalk.sampling.workers import evaluators
from tests.sampling.support import assert_mean

pytestmark = pytest.mark.filterwarnings("ignore:The run did not converge")
WALK = {"proposal": mw.RandomWalk(2.5), "burn_in": 0, "draws": 200, "rng": 0}


@pytest.fixture(autouse=True)
def slow(monkeypatch):
    """Pieces and batches are those of a slow density, whatever the clock says."""
    monkeypatch.setattr(loop, "PIECE_SECONDS", 0)
    monkeypatch.setattr(evaluators, "CHEAP_CALL", 0)


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(16) as executor:
        yield executor


def walk(log_density=lambda x: -0.5 * x[0] ** 2, **options):
    return mw.sample(log_density, [0.0], **WALK | options)


@pytest.mark.parametrize("workers", [5, 64])
def test_the_draws_and_the_calls_that_count_are_those_of_one_worker(model, alone, assert_same, workers):
    density = model.counted()
    with counting_rounds(workers) as rounds:
        result = model.sample(density)
    assert_same(result, alone)
    assert result.evaluations == density.calls == alone.evaluations + rounds.unused


def test_local_steps_add_few_rounds_to_those_that_the_calls_need(model, monkeypatch):
    def drawing_rounds():
        with counting_rounds(64) as rounds:
            model.sample(draws=512, chains=4)
        return rounds["drawing"]

    least, prefetching = 512 * 4 // 64, drawing_rounds()
    monkeypatch.setattr(Driver, "prefetch_width", lambda *_: 0)
    assert prefetching - least <= (drawing_rounds() - least) / 2
    assert prefetching <= 1.25 * least


@pytest.mark.parametrize("scale", [0.02, 50], ids=["nearly all accepted", "nearly all rejected"])
def test_a_random_walk_takes_several_steps_a_round(scale, assert_same):
    options = {"proposal": mw.RandomWalk(scale), "draws": 1000}
    with counting_rounds(64) as rounds:
        result = walk(**options)
    assert_same(result, walk(**options))
    assert rounds["drawing"] < 1000 / 4


@pytest.mark.parametrize("fault", [math.nan, math.inf, ZeroDivisionError(), KeyError("no table")])
def test_a_fault_at_a_point_that_no_chain_proposes_changes_nothing(fault, assert_same, threads):
    proposed, faults = set(), []

    def recording(x):
        proposed.add(x[0])
        return -0.5 * x[0] ** 2, {"twice": 2 * x[0]}

    def faulty(x):
        if x[0] in proposed:
            return recording(x)
        faults.append(x[0])
        if isinstance(fault, Exception):
            raise type(fault)(*fault.args)
        return fault

    expected = walk(recording)
    result = walk(faulty, workers=threads)
    assert_same(result, expected)
    assert result.evaluations - expected.evaluations == len(faults) > 0


def test_an_error_on_a_chains_path_is_that_of_one_worker(threads):
    def log_density(x):
        if x[0] > 7:
            raise KeyError(x[0])
        return -0.5 * x[0] ** 2

    errors = []
    for workers in (None, threads):
        with pytest.raises(KeyError, match="called at x=") as caught:
            walk(log_density, workers=workers, draws=10_000)
        errors.append(caught.value.args)
    assert errors[0] == errors[1]


def test_a_budget_buys_the_same_draws_on_many_workers(assert_same):
    results = []
    for workers in (nullcontext(), counting_rounds(64)):
        with workers, pytest.raises(mw.NotConverged) as caught:
            walk(draws=None, ess=5000, max_evaluations=2000)
        results.append(caught.value.result)
    assert_same(*results)
    assert results[0].evaluations == results[1].evaluations <= 2000


def test_a_resumed_run_reuses_prefetched_values(assert_same, path):
    calls = []

    def log_density(x):
        calls.append(x[0])
        if len(calls) == 500:
            raise KeyboardInterrupt
        return -0.5 * x[0] ** 2

    with counting_rounds(64), pytest.raises(KeyboardInterrupt) as caught:
        walk(log_density, checkpoint=path)
    kept = caught.value.result["x"].shape[1]
    result = walk(log_density, checkpoint=path)
    assert_same(result, walk())
    assert result.evaluations == len(calls)
    needed = []
    walk(lambda x: needed.append(x[0]) or -0.5 * x[0] ** 2)
    paid_for = set(needed[4 * (kept + 10) :]) & set(calls[:499]) - {0.0}
    # The comparison of the density with its checkpoint repeats a few.
    assert len(paid_for & set(calls[500:])) < len(paid_for) / 2


def test_each_step_gets_its_own_estimate_of_a_noisy_density():
    """Two values of k make every candidate a repeat of an earlier one."""
    rng = np.random.default_rng(0)

    def log_density(k):
        return k * math.log(3) + (1 + k / 2) * rng.normal() - (1 + k / 2) ** 2 / 2

    with counting_rounds(64):
        result = mw.sample(log_density, {"k": mw.Integer(0, 1)}, noisy=True, **WALK | {"draws": 3000})
    assert_mean(result["k"], 0.75)
    values = result.log_density
    arrivals = values[:, 1:][np.diff(values) != 0]
    assert len(set(arrivals)) == len(arrivals) > 100
