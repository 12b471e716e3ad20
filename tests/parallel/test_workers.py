import ctypes.util
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import metrowalk as mw
from metrowalk.sampling.checkpoint.sameness import WITNESSES
from metrowalk.sampling.workers import evaluators, hiring
from tests.parallel.conftest import COMPARISONS


@pytest.fixture
def never_cheap(monkeypatch):
    """Treat a quick density as a slow one is treated."""
    monkeypatch.setattr(evaluators, "CHEAP_CALL", 0)
    monkeypatch.setattr(hiring, "CHEAP_CALL", 0)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


class SubmitOnly(Executor):
    """An executor that tells nothing of its size, and notes the bytes that tasks carry."""

    def __init__(self, inner):
        self.inner, self.parcels, self.futures = inner, [], []

    def submit(self, function, *args):
        self.parcels += [len(arg) for arg in args if isinstance(arg, bytes)]
        self.futures.append(self.inner.submit(function, *args))
        return self.futures[-1]


def test_two_processes_give_the_same_draws(model, alone, assert_same, never_cheap):
    here, density = os.getpid(), model.log_density
    result = model.sample(lambda **point: density(**point) if os.getpid() != here else None, workers=2)
    assert_same(result, alone)
    assert 0 < result.evaluations - alone.evaluations <= COMPARISONS
    assert not multiprocessing.active_children()


def test_a_cheap_density_comes_home_and_its_data_travels_once(model, alone, assert_same, tmp_path):
    density, log, calls_here = model.log_density, tmp_path / "log", []

    class Data:
        def __getstate__(self):
            return {"array": np.zeros(10**6)}

        def __setstate__(self, state):
            with log.open("a") as file:
                print(os.getpid(), file=file)

    def log_density(data, **point):
        calls_here.append(1)
        return density(**point)

    assert_same(model.sample(log_density, args=(Data(),), workers=2), alone)
    assert 0 < len(calls_here) < alone.evaluations
    arrivals = log.read_text().split()
    assert 1 <= len(arrivals) == len(set(arrivals)) <= 2


def test_any_executor_gives_the_same_draws_and_stays_open(model, alone, assert_same, processes):
    executor = SubmitOnly(processes)
    assert_same(model.sample(workers=executor), alone)
    # Which worker takes a task is the scheduler's choice, so the bound is on sendings for each request.
    requests = sum(future.result().part is None for future in executor.futures)
    assert 1 <= len(executor.parcels) <= 2 * requests < len(executor.futures) / 5
    assert processes.submit(abs, -1).result() == 1


def test_threads_need_no_pickle_and_every_call_is_counted(model, alone, assert_same):
    lock, calls = threading.Lock(), []

    def log_density(**point):
        with lock:
            calls.append(threading.get_ident())
        return model.log_density(**point)

    with ThreadPoolExecutor(3) as threads:
        result = model.sample(log_density, workers=threads)
    assert_same(result, alone)
    assert result.evaluations == len(calls)
    assert threading.get_ident() not in calls
    assert_same(model.sample(log_density, workers=1), alone)
    with pytest.raises(TypeError, match=r"another process.*lock"):
        model.sample(log_density, workers=2)


def test_the_search_fresh_draws_and_local_steps_all_go_out_in_batches(model):
    running, most, lock = 0, [], threading.Lock()

    def log_density(**point):
        nonlocal running
        with lock:
            running += 1
            most.append(running)
        time.sleep(0.001)
        with lock:
            running -= 1
        return model.log_density(**point)

    with ThreadPoolExecutor(16) as threads:
        model.sample(log_density, workers=threads)
        assert max(most[:300]) > 4
        assert max(most[-1000:]) > 4  # More than there are chains.
        most.clear()
        with pytest.warns(UserWarning, match="not converge"):
            model.sample(log_density, workers=threads, proposal=mw.RandomWalk(0.1), draws=30, burn_in=0)
        assert max(most[10:]) > 1


@numba.njit
def compiled(x):
    return -0.5 * (x[0] ** 2 + (x[1] - x[0] ** 2 / 4) ** 2), {"sum": x[0] + x[1]}


@pytest.mark.parametrize("options", [{}, {"proposal": mw.RandomWalk(1.5)}])
def test_a_compiled_density_gives_the_same_draws_however_it_is_run(options, assert_same, request):
    def sample(density=compiled, **more):
        return mw.sample(density, [0.0, 0.0], ess=300, rng=2, **options, **more)

    expected = sample(lambda x: compiled(x))
    for workers in (None, 1, 3):
        assert_same(sample(workers=workers), expected)
    request.getfixturevalue("never_cheap")
    result = sample(workers=3)
    assert_same(result, expected)
    assert result.evaluations == expected.evaluations


def test_a_compiled_density_may_write_to_its_args(assert_same):
    @numba.njit
    def log_density(x, scratch, calls):
        calls[0] += 1
        scratch[:] = x[0]
        return -0.5 * np.mean(scratch) ** 2

    def sample(workers):
        calls = np.zeros(1)
        walk = {"proposal": mw.RandomWalk(2), "burn_in": 0, "draws": 20_000, "rng": 0}
        result = mw.sample(log_density, [0.0], args=(np.zeros(500), calls), workers=workers, **walk)
        assert result.evaluations == calls[0]
        return result

    assert_same(sample(4), sample(1))


@pytest.mark.parametrize("own", [True, False], ids=["ours", "the user's"])
@pytest.mark.parametrize("change", ["MEAN", "PRIOR_SD"])
def test_a_global_that_workers_would_miss_is_an_error(tmp_path, monkeypatch, change, own):
    """A change of the prior's SD does not show at the start."""
    source = "def log_density(x): return -((x[0] - MEAN) ** 2 + (x[0] / PRIOR_SD) ** 2) / 2"
    (tmp_path / "users_model.py").write_text(f"MEAN, PRIOR_SD = 3, 10\n{source}")
    monkeypatch.syspath_prepend(tmp_path)
    import users_model

    monkeypatch.setattr(users_model, change, 0.5)
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
        pytest.raises(ValueError, match=r"is \S+ here and \S+ in a worker"),
    ):
        mw.sample(users_model.log_density, [0.0], workers=2 if own else executor, rng=0)


def test_openmp_is_capped_in_each_thread_and_only_for_the_run():
    if not (name := ctypes.util.find_library("gomp")):
        pytest.skip("needs libgomp")
    openmp, seen = ctypes.CDLL(name), set()

    def log_density(x):
        seen.add(openmp.omp_get_max_threads())
        return -0.5 * x[0] ** 2

    with ThreadPoolExecutor(2, initializer=openmp.omp_set_num_threads, initargs=(3,)) as threads:
        mw.sample(log_density, [0.0], ess=100, rng=0, workers=threads)
        assert seen == {1}
        assert threads.submit(openmp.omp_get_max_threads).result() == 3


def test_blas_has_one_thread_in_every_call_and_is_restored(processes):
    def log_density(x):
        if "threads" not in vars(log_density):
            log_density.threads = max(library["num_threads"] for library in threadpool_info())
        return -0.5 * x[0] ** 2, {"threads": log_density.threads}

    with threadpool_limits(2):
        before = threadpool_info()
        for workers in (1, 2, processes):
            vars(log_density).clear()
            assert (mw.sample(log_density, [0.0], ess=100, rng=0, workers=workers)["threads"] == 1).all()
        assert threadpool_info()[: len(before)] == before


def test_a_workers_exception_comes_back_with_its_point_and_traceback(processes):
    class SolverError(Exception):
        def __init__(self, code, detail):  # Pickle alone cannot rebuild it.
            super().__init__(f"{detail} ({code})")
            self.code = code

    def log_density(x):
        if x[0] > 3:
            raise SolverError(7, "stiff")
        return -0.5 * x[0] ** 2

    options = {"proposal": mw.RandomWalk(1.0), "burn_in": 0, "draws": 10**4, "rng": 0, "workers": processes}
    with pytest.raises(SolverError, match=r"stiff \(7\)") as caught:
        mw.sample(log_density, [0.0], **options)
    assert caught.value.code == 7
    assert "called at x=[" in caught.value.__notes__[0]
    assert "in log_density" in str(caught.value.__cause__)
    assert caught.value.result["x"].size > 0

    def unpicklable(x):
        raise KeyError("no table", threading.Lock())

    with pytest.raises(RuntimeError, match=r"KeyError.*no table"):
        mw.sample(unpicklable, [0.0], **options)


def test_a_density_that_a_worker_cannot_load_says_why(processes):
    class Local:
        def __reduce__(self):
            return __import__, ("a_module_that_only_this_machine_has",)

    with pytest.raises(ModuleNotFoundError, match="could not load the density"):
        mw.sample(lambda x, data: 0.0, [0.0], args=(Local(),), workers=processes)


def test_a_killed_worker_raises_and_loses_nothing(model, alone, assert_same, never_cheap, path):
    density, here, calls, last = model.log_density, os.getpid(), [], alone.evaluations * 0.4

    def doomed(**point):
        calls.append(1)
        if len(calls) > last and os.getpid() != here:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return density(**point)

    with pytest.raises(BrokenExecutor, match="worker died") as caught:
        model.sample(doomed, workers=2, checkpoint=path)
    partial, rest = caught.value.result, model.counted()
    assert partial.evaluations > last / 2
    np.testing.assert_array_equal(mw.load(path)["a"], partial["a"])
    assert_same(model.sample(rest, checkpoint=path), alone)
    assert rest.calls <= alone.evaluations - (partial.evaluations - COMPARISONS) + WITNESSES


@pytest.mark.parametrize("workers", [0, -1, 10**6, True, 2.0, "2", ThreadPoolExecutor])
def test_bad_workers(model, workers):
    with pytest.raises((TypeError, ValueError), match="workers must be"):
        model.sample(workers=workers)
