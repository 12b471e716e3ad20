"""The one way that metrowalk compiles its own functions."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event


class _Notice(event.Listener):
    """Explains the wait, once a process, when one of our functions is not in the cache."""

    said = False

    def on_start(self, event: Any) -> None:
        if not self.said and str(event.data["dispatcher"].py_func.__module__).startswith("metrowalk."):
            self.said = True
            print("metrowalk is compiling for this machine, which takes a few seconds.", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        """Nothing more to say."""


event.register("numba:compile", _Notice())


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `numba.njit`, without the GIL, and cached on disk wherever a folder is writable."""

    def decorate(function: Callable[..., Any]) -> Any:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        try:
            dispatcher.enable_caching()
        except RuntimeError:  # Numba found no writable folder: compile in every process.
            return dispatcher
        return dispatcher

    return decorate
