"""Turn the `workers` argument into an evaluator and a driver, and let the workers go afterwards."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from metrowalk.parameters.slot import Slot
from metrowalk.sampling import slow_calls
from metrowalk.sampling.evaluation.density import Density
from metrowalk.sampling.evaluation.running import Call
from metrowalk.sampling.evaluation.target import Evaluator, Target
from metrowalk.sampling.mcmc.chains import CompiledDriver, Driver
from metrowalk.sampling.mcmc.epoch import Epoch
from metrowalk.sampling.mcmc.jitted import Jitted, is_jitted
from metrowalk.sampling.settings import Settings
from metrowalk.sampling.workers import blas, remote
from metrowalk.sampling.workers.crews import Parcel, Processes, Threads
from metrowalk.sampling.workers.evaluators import CHEAP_CALL, Alone, Pool

MOST_WORKERS = 1024  # On one machine: a typing slip should not take it down.


@dataclass(frozen=True)
class Staff:
    evaluator: Evaluator
    running: Callable[[float], list[Call]] | None  # The calls of at least some seconds, if we can see them.
    compiled: tuple[Jitted, Executor | None, Pool] | None = None  # With a density for the compiled loop.

    def driver(self, target: Target, settings: Settings, by_products: tuple[Slot, ...]) -> Driver:
        if self.compiled is None or callable(settings.proposal):
            return Driver(target, settings, by_products)
        return _JittedDriver(target, settings, by_products, *self.compiled)


@dataclass
class _Reports:
    """The long calls in this process, and those that our own processes have told of."""

    density: Density
    queue: Any
    _latest: dict[int, list[Call]] = field(default_factory=dict)

    def longer_than(self, seconds: float) -> list[Call]:
        while not self.queue.empty():
            process, calls = self.queue.get()
            self._latest[process] = calls
        theirs = [call for calls in self._latest.values() for call in calls]
        return self.density.running.longer_than(seconds) + theirs


@dataclass
class _JittedDriver(CompiledDriver):
    """Slow calls go in batches, which can fill every thread and are journalled. The draws are the same."""

    pool: Pool

    def advance(self, epoch: Epoch, end: int) -> None:
        most_calls = 2 * epoch.chains * (end - epoch.length)  # Each that fails is repeated from Python.
        if self.pool.cost >= CHEAP_CALL or most_calls > self.target.calls_left or self.target.noisy:
            return Driver.advance(self, epoch, end)
        tally, failures = self.target.tally, self.target.tally.failures
        try:
            return super().advance(epoch, end)
        finally:
            tally.extra += tally.failures - failures  # Each was repeated from Python.


def check_workers(workers: Any) -> None:
    if isinstance(workers, Integral) and not isinstance(workers, bool):
        if not 1 <= int(workers) <= MOST_WORKERS:
            raise ValueError(
                f"workers must be from 1 to {MOST_WORKERS}, not {workers}. This machine has {cores()} cores."
            )
    elif not (workers is None or isinstance(workers, Executor) or _dask_client(workers)):
        raise TypeError(
            f"workers must be a number, a concurrent.futures.Executor or a Dask Client, not {workers!r}."
        )


def cores() -> int:
    """Those that this process may use, which under a batch system are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hire(density: Density, workers: Any, stack: ExitStack) -> Staff:
    """Closing `stack` ends our own workers, and leaves the user's as they were."""
    if workers is not None:  # Calls made here must round as those in workers do.
        blas.one_blas_thread.look_again()
        stack.enter_context(blas.one_blas_thread())
    here = density.running.longer_than
    compiled = is_jitted(density.function) and not density.vectorized
    if isinstance(workers, ThreadPoolExecutor):
        crew = Threads(workers, _size(workers), Jitted(density) if compiled else density, capped=True)
        return Staff(Pool(crew, None, density.vectorized), here)
    if not (workers is None or isinstance(workers, Integral)):
        processes = _users_processes(workers, Parcel.of(density), stack)
        return Staff(Pool(processes, None, density.vectorized, original=density), None)
    if compiled:
        count, jitted = int(workers or cores()), Jitted(density)
        threads = ThreadPoolExecutor(count, "metrowalk")
        stack.callback(threads.shutdown, cancel_futures=True)
        pool = Pool(Threads(threads, count, jitted, capped=workers is not None), jitted, vectorized=False)
        return Staff(pool, here, (jitted, threads if count > 1 else None, pool))
    if workers is None or workers == 1:
        return Staff(Alone(density), here)
    processes, reports = _own_processes(int(workers), density, stack)
    return Staff(Pool(processes, density, density.vectorized, original=density), reports.longer_than)


def _own_processes(count: int, density: Density, stack: ExitStack) -> tuple[Processes, _Reports]:
    from loky import ProcessPoolExecutor
    from loky.backend import get_context

    parcel, queue = Parcel.of(density), get_context().SimpleQueue()
    stack.callback(queue.close)
    arguments = parcel.token, [parcel.pickled], os.getpid(), queue, slow_calls.SLOW_SECONDS
    executor = ProcessPoolExecutor(
        count, initializer=remote.start_process, initargs=arguments, env=blas.ENVIRONMENT
    )

    def dismiss(error: type[BaseException] | None, *_: object) -> None:
        executor.shutdown(kill_workers=error is not None)

    stack.push(dismiss)
    # The first task starts the processes. If Ctrl-C cut that short, loky would lose track of them.
    with ThreadPoolExecutor(1) as starter:
        starter.submit(executor.submit, int).result()
    # loky cannot kill a pool with cancelled tasks.
    return Processes(executor, count, parcel, cancels=False), _Reports(density, queue)


def _users_processes(workers: Any, parcel: Parcel, stack: ExitStack) -> Processes:
    client = _dask_client(workers)
    if client is None:
        return Processes(workers, _size(workers), parcel)
    from metrowalk.sampling.workers.dask_plugin import installed

    stack.enter_context(installed(client, parcel))
    executor = client.get_executor(pure=False) if workers is client else workers
    # Dask logs an error for each running task that is cancelled. Waiting ones end once the density is gone.
    return Processes(executor, sum(client.nthreads().values()) or 1, parcel, cancels=False)


def _dask_client(workers: Any) -> Any:
    """The Client that `workers` is, or whose executor it is."""
    if "distributed" not in sys.modules:
        return None
    client = getattr(workers, "_client", workers)
    return client if isinstance(client, sys.modules["distributed"].Client) else None


def _size(executor: Executor) -> int:
    """A first guess, since executors have no common way to tell. `num_workers` is mpi4py's."""
    return getattr(executor, "num_workers", None) or getattr(executor, "_max_workers", None) or cores()
