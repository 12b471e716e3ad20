"""What runs in a worker. It imports little, so that workers start quickly."""

import os
import pickle
import signal
import threading
import time
import traceback
import uuid
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from metrowalk.sampling.evaluation.density import Density, Part, Values
from metrowalk.sampling.workers.blas import one_blas_thread

MOST_DENSITIES = 4  # A worker that outlives its runs keeps those that it used last.
ORPHAN_SECONDS = 0.5
REPORT_SECONDS = 0.5

_densities: dict[str, Density | bytes] = {}
_lock = threading.Lock()
_name = uuid.uuid4().hex


class Reply(NamedTuple):
    process: str
    thread: int
    part: Part | None  # None if the worker lacks the density. Its error travels apart.
    error: bytes | None = None
    trace: str = ""


def start_process(token: str, parcel: list[bytes], parent: int, reports: Any, seconds: float) -> None:
    """Set up a process of our own. It takes the density out of `parcel`, which loky holds on to."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent acts on it.
    if os.name == "posix":
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    install(token, parcel.pop())
    threading.Thread(target=_report, args=(token, reports, seconds), daemon=True).start()


def _report(token: str, reports: Any, seconds: float) -> None:
    """Tell the parent, on the queue `reports`, when a call has lasted `seconds`, and when it is over."""
    told: list[float] = []
    while True:
        time.sleep(REPORT_SECONDS)
        density = _densities.get(token)
        calls = density.running.longer_than(seconds) if isinstance(density, Density) else []
        if (now := [call.began for call in calls]) != told:
            reports.put((os.getpid(), calls))
            told = now


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(ORPHAN_SECONDS)
    os._exit(1)


def install(token: str, pickled: bytes) -> None:
    with suppress(Exception):  # The first task tries again, and has a way to report.
        _find(token, pickled)


def forget(token: str) -> None:
    with _lock:
        _densities.pop(token, None)


def _find(token: str, pickled: bytes | None) -> Density | None:
    with _lock:
        found = _densities.pop(token, pickled)
        if found is None:
            return None
        _densities[token] = found
        if len(_densities) > MOST_DENSITIES:
            del _densities[next(iter(_densities))]
        if isinstance(found, bytes):
            found = _densities[token] = pickle.loads(found)
            one_blas_thread.look_again()
        return found


def evaluate(token: str, ticket: int, x: np.ndarray, strict: bool, pickled: bytes | None) -> Reply:
    """One task. `ticket` keeps Dask from merging it with an equal one."""
    who = f"{_name}-{os.getpid()}", threading.get_ident()
    try:
        density = _find(token, pickled)
    except Exception as error:
        error.add_note("A worker could not load the density. It needs the same packages and files.")
        part = Part(Values(np.empty(0)), 0, 0.0, error)
    else:
        if density is None:
            return Reply(*who, None)
        with one_blas_thread():
            part = density.attempt(x, strict)
    if part.error is None:
        return Reply(*who, part)
    trace = "".join(traceback.format_exception(part.error))
    return Reply(*who, part._replace(error=None), _pickled_error(part.error), trace)


class _Bare(NamedTuple):
    """Unpickles as the error, without calling its class, whose arguments may be other than `args`."""

    error: BaseException

    def __reduce__(self) -> tuple[Any, ...]:
        return _bare_error, (type(self.error), self.error.args), vars(self.error)


def _bare_error(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    return kind.__new__(kind, *args)


def _pickled_error(error: BaseException) -> bytes:
    """An error that failed to unpickle would break the executor, and hide its own cause."""
    for form in (error, _Bare(error)):
        with suppress(Exception):
            pickled = cloudpickle.dumps(form)
            if str(pickle.loads(pickled)) == str(error):
                return pickled
    return pickle.dumps(RuntimeError("".join(traceback.format_exception_only(error)).strip()))
