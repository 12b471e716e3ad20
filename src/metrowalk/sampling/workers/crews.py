"""The two ways to give rows to an executor: by reference to threads, and by pickle to other processes."""

import pickle
import uuid
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

from metrowalk.sampling.evaluation.density import Density, Part
from metrowalk.sampling.workers import remote
from metrowalk.sampling.workers.blas import one_blas_thread
from metrowalk.sampling.workers.evaluators import NOTHING, Caller

TRIES = 2  # Sendings of the density for each request. `submit` cannot aim them at the worker that asked.
QUEUED = 2  # Tasks out for each worker, so that the next is there when one ends.


@dataclass
class Threads:
    executor: Executor
    width: int
    caller: Caller
    capped: bool  # Whether BLAS and OpenMP get one thread.

    def has_room(self, running: int) -> bool:
        return running < QUEUED * self.width

    def submit(self, x: np.ndarray, strict: bool) -> Future[Any]:
        return self.executor.submit(self._attempt, x, strict)

    def _attempt(self, x: np.ndarray, strict: bool) -> Part:
        with one_blas_thread() if self.capped else nullcontext():
            return self.caller.attempt(x, strict)

    def collect(self, future: Future[Any]) -> Part:
        return future.result()

    def abandon(self, future: Future[Any]) -> None:
        future.cancel()


@dataclass(frozen=True)
class Parcel:
    """A pickled density, and the name under which workers keep it."""

    token: str
    pickled: bytes

    @staticmethod
    def of(density: Density) -> "Parcel":
        try:
            return Parcel(uuid.uuid4().hex, cloudpickle.dumps(density))
        except Exception as error:
            raise TypeError(
                f"workers needs a density and args that can be sent to another process, and these cannot: "
                f"{error}. Open files, locks and connections inside the density, or use threads, with "
                "workers=concurrent.futures.ThreadPoolExecutor(N)."
            ) from error


class WorkerTraceback(Exception):
    """Shows, above an error from a worker, where it was raised."""


@dataclass
class Processes:
    """A task carries the density only while a worker is known to lack it."""

    executor: Executor
    width: int  # It grows as more workers are heard from.
    parcel: Parcel
    cancels: bool = True
    _tickets: int = 0
    _tries: int = 0  # Tasks that may yet carry it, before a worker must ask again.
    _workers: set[tuple[str, int]] = field(default_factory=set)
    _lacking: set[str] = field(default_factory=set)
    _carriers: set[Future[Any]] = field(default_factory=set)

    def has_room(self, running: int) -> bool:
        # With no queue, the worker that has just asked for the density is the one that is free to get it.
        return running < (1 if self._lacking else QUEUED) * self.width

    def submit(self, x: np.ndarray, strict: bool) -> Future[Any]:
        self._tickets += 1
        carries = self._tries > 0 and len(self._carriers) < len(self._lacking)
        pickled, self._tries = (self.parcel.pickled if carries else None), self._tries - carries
        try:
            future = self.executor.submit(
                remote.evaluate, self.parcel.token, self._tickets, x, strict, pickled
            )
        except BrokenExecutor as error:
            raise _dead_worker() from error
        if pickled:
            self._carriers.add(future)
        return future

    def collect(self, future: Future[Any]) -> Part:
        self._carriers.discard(future)
        try:
            reply: remote.Reply = future.result()
        except BrokenExecutor as error:
            raise _dead_worker() from error
        self._workers.add((reply.process, reply.thread))
        self.width = max(self.width, len(self._workers))
        if reply.part is None:
            self._lacking.add(reply.process)
            self._tries += TRIES
            return NOTHING
        self._lacking.discard(reply.process)
        if reply.error is None:
            return reply.part
        raised = pickle.loads(reply.error)
        raised.__cause__ = WorkerTraceback(f"\n{reply.trace}")
        return reply.part._replace(error=raised)

    def abandon(self, future: Future[Any]) -> None:
        if self.cancels:
            future.cancel()


def _dead_worker() -> BrokenExecutor:
    """A new error: an executor hands the same one to all who use it, and ours will hold a result."""
    return BrokenExecutor(
        "A worker died: the density crashed it, it ran out of memory, or it was killed. The draws so far are "
        "in this error's .result, and in the checkpoint if there is one."
    )
