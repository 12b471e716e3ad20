"""Run a sampler so that no ending loses its draws."""

import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from metrowalk.cli.keeping import place_for_draws
from metrowalk.results.digits import printable
from metrowalk.results.result import NotConverged, Result

R = TypeVar("R", bound=Result)


def given_options(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The flags that were given, as keywords, so that the library's defaults stay the only ones."""
    options = {name: getattr(arguments, name) for name in ("ess", "draws", "chains", "burn_in", *names)}
    return {name: value for name, value in options.items() if value is not None} | {"rng": arguments.seed}


def run_and_save(sampler: Callable[[], R], out: Path | None, notes: Sequence[str] = (), **settings: str) -> R:
    """The result, converged or not, with `notes` and `settings` added, and saved to `out` or beside it.

    A run that is interrupted or fails has its draws saved too, before its exception goes on.
    """

    def annotated(result: R) -> R:
        return replace(result, notes=[*notes, *result.notes], settings=result.settings | settings)

    # A scheduler ends a job with SIGTERM, which should cost no more than Ctrl-C.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*not converge")  # The report says so, and why.
            result = sampler()
    except NotConverged as error:
        result = cast("R", error.result)
    except BaseException as error:
        partial = getattr(error, "result", None)
        if out and isinstance(partial, Result) and partial.log_density.size:
            annotated(cast("R", partial)).save(place := place_for_draws(out, partial))
            print(f"metrowalk: saved the draws so far to {printable(place)}.", file=sys.stderr)
        raise
    finally:
        signal.signal(signal.SIGTERM, previous)
    result = annotated(result)
    if out:
        result.save(place_for_draws(out, result))
    return result
