"""Hold BLAS and OpenMP to one thread. More would fight the other workers for cores, and change rounding."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

# These reach a new process's libraries before they start their threads, however late they are loaded.
ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}


def _is_per_thread(library: Any) -> bool:
    layer = getattr(library, "threading_layer", "")
    return library.user_api == "openmp" or library.internal_api == "mkl" or layer == "openmp"


class _OneThread:
    """Each thread sets and lifts its own limits. A limit on the whole process lasts until the last is out."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._libraries: list[Any] | None = None  # Finding them takes milliseconds.
        self._shared: list[tuple[Any, int]] = []

    def look_again(self) -> None:
        self._libraries = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._inside += 1
            if self._libraries is None:
                self._libraries = ThreadpoolController().lib_controllers
            counts = [(each, count) for each in self._libraries if (count := each.num_threads or 1) > 1]
            self._shared += [pair for pair in counts if not _is_per_thread(pair[0])]
            for library, _ in counts:
                library.set_num_threads(1)
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                lifted = [pair for pair in counts if _is_per_thread(pair[0])]
                if self._inside == 0:
                    lifted, self._shared = lifted + self._shared, []
                for library, count in lifted:
                    library.set_num_threads(count)


one_blas_thread = _OneThread()
