"""A limit on one run's CPU time. It needs POSIX timers."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import metrowalk as mw

AGAIN = 5.0  # Seconds until the next try, since Python drops an exception raised inside a finaliser.


class OutOfTime(BaseException):
    """Not an `Exception`, so that no sampler takes it for a failure of the density."""


@contextmanager
def cpu_limit(seconds: float | None) -> Iterator[None]:
    """Raise `OutOfTime` once this process has worked for `seconds` more."""
    if seconds is None:
        yield
        return

    def stop(*_: object) -> None:
        raise OutOfTime(f"over {seconds:g} CPU seconds")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, AGAIN)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def load_compiled_code() -> None:
    """One small run, so that no timed run pays for imports and compiling."""
    mw.sample(
        lambda x, scale: -0.5 * (x @ x) / scale - 2 * scale,
        {"x": mw.Real(shape=2), "scale": mw.Real(0)},
        rng=0,
        progress=False,
    )
