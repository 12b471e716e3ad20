"""The progress bar."""

import math
import sys
from typing import Any

from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.proposal.fitted import calls_per_draw
from metrowalk.sampling.run.state import State
from metrowalk.sampling.settings import CHAINS, Settings

FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n:,} of {unit} {total:,} calls [{elapsed}<{remaining}]"
MOST_CALLS_PER_DRAW = 100  # A fit that promises worse is left to pCN steps, whose cost it cannot tell.


class Progress:
    """Shows the stage, and the projected calls and time. It appears only if the run takes a while."""

    def __init__(self, wanted: bool | None, target: Target, settings: Settings) -> None:
        self._target, self._settings, self._silent = target, settings, wanted is not None and not wanted
        self._drawing_calls = self._kept_calls(settings.chains or CHAINS, 1.0)
        self._end = 0  # The tally of calls at which the chains should be done.
        self._bar: Any = None
        in_notebook = "ipykernel" in sys.modules
        if wanted or (wanted is None and (in_notebook or (sys.stderr and sys.stderr.isatty()))):
            from tqdm import tqdm  # Its text bar needs no widgets, so any notebook can show it.

            qualifier, total = self._projection()
            self._bar = tqdm(
                desc=target.stage,
                bar_format=FORMAT,
                unit=qualifier,
                total=total,
                initial=target.tally.calls,
                delay=0 if wanted else 0.5,
                leave=False,
                miniters=0,  # The clock runs on while a slow call does.
                smoothing=0.05,  # Workers hand their calls back in bursts.
                dynamic_ncols=not in_notebook,
            )

    def aim(self, state: State) -> None:
        """Take in where the chains are."""
        epoch, learned = state.epoch, state.learned
        # A default run may return any epoch after its first, though it settles on one only at a check.
        kept = state.settled or (learned is not None and epoch.index > 0 and self._settings.draws is None)
        self._target.stage = "drawing" if kept else "burn-in"
        if self._bar is None:
            return
        cost = min(calls_per_draw(learned.fitted.loss), MOST_CALLS_PER_DRAW) if learned else 1.0
        self._drawing_calls = self._kept_calls(epoch.chains, cost)
        calls = epoch.chains * state.goal
        if not state.settled:
            calls = max(calls, self._drawing_calls) if kept else calls + self._drawing_calls
        self._end = self._target.tally.calls + calls - epoch.chains * epoch.length

    def show(self) -> None:
        if self._bar is not None:
            self._bar.set_description_str(self._target.stage, refresh=False)
            self._bar.unit, self._bar.total = self._projection()
            self._bar.update(self._target.tally.calls - self._bar.n)

    def say(self, line: str) -> None:
        """Write a line above the bar. A log file, which gets no bar, gets this."""
        if self._bar is not None:
            self._bar.write(line, file=sys.stderr)
        elif sys.stderr and not self._silent:
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _kept_calls(self, chains: int, cost: float) -> int:
        """Those of the epoch that is returned, at `cost` calls for each effective draw."""
        settings = self._settings
        return chains * settings.counted_steps if settings.draws else math.ceil(cost * settings.ess)

    def _projection(self) -> tuple[str, int]:
        """The run's calls in all. Nothing tells how long a search or a fit will go on."""
        target = self._target
        if target.stage in ("burn-in", "drawing"):
            qualifier, left = "about", self._end - target.tally.calls
        else:
            qualifier, left = "at least", self._drawing_calls
        total = target.tally.calls + max(0, left)
        return qualifier, max(1, min(total, self._settings.max_evaluations or total))
