"""Name a call that takes far longer than the others: while it runs, and on Ctrl-C."""

import statistics
import threading
import time
from collections.abc import Callable

from metrowalk.sampling.evaluation.running import Call
from metrowalk.sampling.evaluation.target import Target

SLOW_SECONDS = 10.0  # A shorter wait worries nobody.
SLOW_RATIO = 100  # To the median. Sound solvers vary by less.
LOOK_SECONDS = 0.5


class SlowCalls:
    """A thread that looks at the `running` calls of at least some seconds, and `say`s each slow one once."""

    def __init__(
        self, target: Target, running: Callable[[float], list[Call]], say: Callable[[str], None]
    ) -> None:
        self._target, self._running, self._say = target, running, say
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="metrowalk-slow-calls", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._over.set()
        self._thread.join()
        if isinstance(error, KeyboardInterrupt):
            for call in self.slow():
                error.add_note(self.describe(call))

    def slow(self) -> list[Call]:
        calls, now = self._running(SLOW_SECONDS), time.time()
        if not (calls and self._target.timings):
            return []
        limit = SLOW_RATIO * self._median()
        return [call for call in calls if now - call.began > limit * len(call.x)]

    def describe(self, call: Call) -> str:
        where = "at" if len(call.x) == 1 else f"on {len(call.x)} rows, the first of them"
        return (
            f"A call of the density has run for {time.time() - call.began:.0f} s, {where} "
            f"{self._target.density.describe(call.x[0])}. The median point takes {self._median():.2g} s. If "
            "the model makes no sense there, narrow the bounds or return -inf early."
        )

    def _median(self) -> float:
        return statistics.median(self._target.timings.copy())

    def _watch(self) -> None:
        named: set[tuple[float, bytes]] = set()
        while not self._over.wait(LOOK_SECONDS):
            calls = {(call.began, call.x.tobytes()): call for call in self.slow()}
            for key in calls.keys() - named:
                self._say(self.describe(calls[key]))
            named = set(calls)
