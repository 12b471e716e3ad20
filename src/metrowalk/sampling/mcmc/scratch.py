"""Notice a compiled density that writes to arrays in its `args`, and make its threads take turns."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

TRIAL_POINTS = 3  # One point may leave a scratch array as it found it.


def _writable(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray) and value.flags.writeable and not value.dtype.hasobject:
        yield np.asarray(value)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _writable(item)


class ScratchWatch:
    """Calls are made inside `turn`, which is a lock until some have left the arrays unchanged."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self._arrays = list(_writable(args))
        self._before, self._points = self._checksums(), set[bytes]()
        self.undecided = bool(self._arrays)
        self.turn: AbstractContextManager[Any] = threading.RLock() if self._arrays else nullcontext()

    def _checksums(self) -> list[int]:
        return [zlib.crc32(array.ravel("K").view(np.uint8).data) for array in self._arrays]

    def saw(self, points: np.ndarray, log_density: np.ndarray) -> None:
        """Only finite values count: a density may return -inf before it does any work."""
        if self.undecided:
            self._points.update(point.tobytes() for point in points[np.isfinite(log_density)][:TRIAL_POINTS])
            if len(self._points) >= TRIAL_POINTS:
                self.undecided = False
                if self._checksums() == self._before:
                    self.turn = nullcontext()
