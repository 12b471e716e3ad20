"""Evaluate a batch: here, or cut into tasks for an executor. The cuts follow the clock."""

import math
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import pairwise
from queue import Empty, SimpleQueue
from typing import Any, Protocol

import numpy as np

from metrowalk.sampling.evaluation.density import PART_SECONDS, Part, Values

SHORTEST_TASK = 0.015  # Seconds, beside which the cost of sending a task is small.
LONGEST_TASK = 0.8 * PART_SECONDS  # So that few are handed back unfinished.
CHEAP_CALL = 5e-4  # Seconds. A dearer call never runs in the user's process.
CHEAP_BATCH = 2e-3  # Seconds. Workers cannot finish a cheaper batch sooner than we can.
MEMORY = 0.9  # The weight that a timing keeps as each new one comes.

NOTHING = Part(Values(np.empty(0)), 0, 0.0)
Parts = Generator[tuple[int, Part], None, None]


class Caller(Protocol):
    """A `Density`, or a `Jitted` one."""

    def attempt(self, x: np.ndarray, strict: bool = ..., seconds: float = ...) -> Part: ...


class Crew(Protocol):
    """Workers, and the way to give them rows."""

    width: int

    def has_room(self, running: int) -> bool: ...

    def submit(self, x: np.ndarray, strict: bool) -> Future[Any]: ...

    def collect(self, future: Future[Any]) -> Part: ...

    def abandon(self, future: Future[Any]) -> None: ...


def _tried(part: Part) -> int:
    """Its rows, with the one that raised."""
    return len(part.values) + (part.error is not None)


@dataclass
class Alone:
    caller: Caller
    width: int = 1
    useful_width: int = 1

    def parts(self, x: np.ndarray, strict: bool) -> Parts:
        begin = 0
        while begin < len(x):
            part = self.caller.attempt(x[begin:], strict)
            yield begin, part
            begin += _tried(part)

    def copies(self) -> None:
        """It has none."""


class Pool:
    """Shares batches among a crew. With `local`, it keeps those that the crew's timings show to be cheap.

    A crew of processes holds copies of the `original` density.
    """

    def __init__(
        self, crew: Crew, local: Caller | None, vectorized: bool, original: Caller | None = None
    ) -> None:
        self._crew, self._local, self._vectorized, self._original = crew, local, vectorized, original
        self._seconds = self._rows = 0.0
        self.width = crew.width

    def copies(self) -> "tuple[Pool, Alone] | None":
        """Two evaluators that should agree: one that uses only the copies, and one the original."""
        if self._original is None:
            return None
        return Pool(self._crew, None, self._vectorized), Alone(self._original)

    @property
    def cost(self) -> float:
        """The seconds that a row has taken of late; inf before the first."""
        return self._seconds / self._rows if self._rows else math.inf

    @property
    def useful_width(self) -> int:
        return self.width if self.cost >= CHEAP_CALL else 1

    def parts(self, x: np.ndarray, strict: bool) -> Parts:
        begin, cost = 0, self.cost
        if self._local is not None and cost < CHEAP_CALL and cost * len(x) < CHEAP_BATCH:
            part = self._timed(self._local.attempt(x, strict, 2 * CHEAP_BATCH))
            yield 0, part
            begin = _tried(part)
        if begin < len(x):
            yield from self._shared(x, strict, deque(self._cut(begin, len(x))))

    def _shared(self, x: np.ndarray, strict: bool, waiting: deque[tuple[int, int]]) -> Parts:
        running: dict[Future[Any], tuple[int, int]] = {}
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        try:
            while waiting or running:
                while waiting and self._crew.has_room(len(running)):
                    begin, end = waiting.popleft()
                    future = self._crew.submit(x[begin:end], strict)
                    running[future] = begin, end
                    future.add_done_callback(finished.put)
                try:
                    future = finished.get(timeout=PART_SECONDS)
                except Empty:
                    yield 0, NOTHING  # A chance to show and save what has come so far.
                    continue
                (begin, end), part = running.pop(future), self._timed(self._crew.collect(future))
                yield begin, part
                if begin + _tried(part) < end:
                    waiting.extendleft(self._cut(begin + _tried(part), end))
        finally:
            self.width = self._crew.width
            for future in running:
                self._crew.abandon(future)

    def _timed(self, part: Part) -> Part:
        if rows := len(part.values):
            self._seconds, self._rows = MEMORY * self._seconds + part.seconds, MEMORY * self._rows + rows
        return part

    def _cut(self, begin: int, end: int) -> list[tuple[int, int]]:
        """Turns of one task a worker, each turn half of what is left, so that the workers end together.

        This is "factoring" (Hummel, Schonberg and Flynn 1992). A vectorized density gets one turn.
        """
        width, cost, cuts = self._crew.width, self.cost + 1e-12, [begin]
        while rows := end - cuts[-1]:
            if not self._vectorized and rows * cost > 2 * width * SHORTEST_TASK:
                each = min(math.ceil(rows / (2 * width)), max(1, int(LONGEST_TASK / cost)))
                rows = min(rows, each * width)
            first, tasks = cuts[-1], min(rows, width)
            cuts += [first + rows * (task + 1) // tasks for task in range(tasks)]
        return list(pairwise(cuts))
