"""The calls that are in progress, for another thread to read. It costs nothing for each call."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Call(NamedTuple):
    began: float  # By `time.time`, which processes share. It may be early by the quick calls before this one.
    x: np.ndarray  # One row, unless the density is vectorized.


class Running:
    """Each thread's loop of calls, if it is in one."""

    def __init__(self) -> None:
        self._loops: dict[int, tuple[float, Callable[[], np.ndarray]]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Running, ()  # A worker's copy of the density has calls of its own.

    def begin(self, rows: Callable[[], np.ndarray]) -> None:
        """`rows` tells what the loop is evaluating at the moment."""
        self._loops[threading.get_ident()] = time.time(), rows

    def end(self) -> None:
        self._loops.pop(threading.get_ident(), None)

    def longer_than(self, seconds: float) -> list[Call]:
        limit = time.time() - seconds
        calls = [Call(began, rows().copy()) for began, rows in self._loops.copy().values() if began <= limit]
        return [call for call in calls if len(call.x)]
