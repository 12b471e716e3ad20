"""The life of a run: draw, check, and then stop, draw on, or refit and begin a new epoch."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from metrowalk.sampling.chains import Driver
from metrowalk.sampling.checks import Verdict, check, glance
from metrowalk.sampling.epoch import Epoch
from metrowalk.sampling.failures import raise_near_failure
from metrowalk.sampling.kernel import LOG_Q, Proposal
from metrowalk.sampling.rounding import leave_noise
from metrowalk.sampling.settings import Settings
from metrowalk.sampling.soundness import check_density
from metrowalk.sampling.state import State
from metrowalk.sampling.stopping import first_length, plan
from metrowalk.sampling.target import Target
from metrowalk.sampling.trial.problems import NO_CALLS
from metrowalk.sampling.trial.trial import is_due, on_trial
from metrowalk.sampling.warm_up import Learned, next_proposal

PIECE_SECONDS = 0.25  # Draws are kept a piece at a time, and Ctrl-C waits for a compiled one to end.
ROWS_PER_WORKER = 32  # In a piece, so that little of it is spent waiting for the last worker.
FIRST_BATCH = 256  # Steps in an epoch's first vectorized piece. They double from there, up to a block.
WARM_UP_KEPT = 2000  # Dropped draws a chain, for plots.
THINNED_DRAWS = 40_000  # A fixed-length run passes if this many of its draws, evenly spaced, pass.


def kept_draws(settings: Settings, state: State) -> np.ndarray:
    epoch, burn_in = state.epoch, settings.burn_in or 0
    return epoch.draws[:, : epoch.length][:, burn_in:][:, : settings.draws if state.settled else None]


def frozen(state: State) -> State:
    """A copy that the run's next steps leave alone. It shares the arrays, which only grow."""
    return replace(state, epoch=replace(state.epoch))


@dataclass
class Run:
    target: Target
    settings: Settings
    state: State
    driver: Driver
    on_piece: Callable[["Run"], None]  # Called at points from which a new Run would go on the same way.
    earlier: State | None = None  # A past epoch, for as long as it has more draws to show than this one.
    pace: int = 1  # Steps in a piece. It follows the clock, and has no bearing on the draws.

    def finish(self) -> Verdict:
        """Go on until the draws pass, or cannot."""
        state, settings = self.state, self.settings
        state.goal = state.goal or first_length(settings, state, self._room())
        while True:
            if settings.draws is not None and state.settled:
                state.goal = settings.counted_steps
            self._draw()
            if leave_noise(self.target, state, self._room()):
                continue
            if state.epoch.index == 0 and not state.settled and self._room() > settings.counted_steps + 50:
                self._check_density()
            verdict = self._check()
            step = plan(settings, state, verdict, self._room())
            kept = not verdict.problems if step is None else step.settled and not step.new_epoch
            if not verdict.faults and self._is_overruled(kept, step is not None and step.new_epoch):
                continue
            raise_near_failure(self.target, state.epoch, final=step is None)
            if step is None:
                self._check_density()
                self.earlier = None
                self.on_piece(self)
                return verdict
            state.faulty = state.faulty + 1 if verdict.faults else 0
            if step.new_epoch:
                self._begin_epoch(*self._refit())
            state.goal, state.settled = step.length, step.settled

    def _check_density(self) -> None:
        survey, draws = self.state.survey, glance(kept_draws(self.settings, self.state))
        if len(draws) and not (survey and survey.problems):
            check_density(self.target, draws)

    def _room(self) -> int:
        """Steps a chain that the budget still covers. Candidates outside the bounds are cheap, not free."""
        epoch = self.state.epoch
        spent = max(self.target.tally.evaluations, (self.state.dropped + epoch.length) * epoch.chains // 4)
        return max(0, (self.settings.budget(epoch.chains) - spent) // epoch.chains)

    def _draw(self) -> None:
        state, epoch = self.state, self.state.epoch
        epoch.reserve(state.goal)
        while True:
            complete = state.settled and epoch.length >= state.goal
            if self.earlier and (complete or epoch.length >= self.earlier.epoch.length):
                self.earlier = None
            self.on_piece(self)
            if epoch.length >= state.goal:
                return
            steps, began = min(self._piece(), state.goal - epoch.length), time.perf_counter()
            extra = self.target.tally.extra
            self.driver.advance(epoch, epoch.length + steps)
            fitting = int(steps * PIECE_SECONDS / (time.perf_counter() - began + 1e-9))
            growth = 64 if self.target.tally.extra >= extra else 2  # A checkpoint's values took no time.
            self.pace = max(1, min(fitting, growth * self.pace))

    def _piece(self) -> int:
        """The steps to take next. With a learned proposal, most of them make one batch."""
        epoch, width = self.state.epoch, self.target.evaluator.width
        if not epoch.learned:
            return self.pace
        if self.target.density.vectorized:
            # A row's rounding may depend on its batch, so the clock must have no say.
            return min(max(FIRST_BATCH, epoch.length), epoch.block - epoch.length % epoch.block)
        return max(self.pace, ROWS_PER_WORKER * width // epoch.chains if width > 1 else 1)

    def _check(self) -> Verdict:
        settings, state = self.settings, self.state
        draws = kept_draws(settings, state)
        stride = min(draws.shape[0] * draws.shape[1] // THINNED_DRAWS, draws.shape[1] // 400)
        if settings.draws is not None and state.settled and stride > 1:
            verdict = check(self.target.layout, settings, state, draws[:, ::stride])
            if not verdict.problems:  # Thinning only loses effective draws.
                return verdict
        return check(self.target.layout, settings, state, draws)

    def _is_overruled(self, kept: bool, ending: bool) -> bool:
        """Put q on trial if one is due. Does that call for a new epoch, or for another look at this one?

        An epoch that is `ending` anyway leaves its patches to the refit.
        """
        state, old, settings = self.state, self.state.epoch, self.settings
        survey, learned = state.survey, state.learned
        if settings.draws and state.settled:
            return False
        if survey is None or learned is None or not is_due(learned, old, kept):
            return False
        spare = self._room() - settings.counted_steps
        judged, patched = on_trial(self.driver, survey.fence, learned, old, kept, spare * old.chains)
        if patched is None or ending:
            state.learned = judged
            return judged.problem is not None
        length = min(old.length, (settings.burn_in or 0) + math.ceil(settings.planned_ess / old.chains))
        if length > self._room() - settings.counted_steps:  # These draws are more use than a stub would be.
            state.learned = replace(learned, problem=NO_CALLS)
            return True
        self._begin_epoch(judged, patched)
        state.goal, state.settled = length, False
        return True

    def _refit(self) -> tuple[Learned | None, Proposal]:
        state, old = self.state, self.state.epoch
        if state.survey is None or state.learned is None or not old.length or state.survey.problems:
            return state.learned, old.proposal
        return next_proposal(self.target.layout, self.settings, state.survey, state.learned, old)

    def _begin_epoch(self, learned: Learned | None, proposal: Proposal) -> None:
        state, old = self.state, self.state.epoch
        self.earlier = self.earlier or frozen(state)
        states = old.states.copy()
        if learned is not None:
            states[:, LOG_Q] = proposal.q.log_density(states[:, -self.target.layout.dimension :])
        recent = np.concatenate([state.warm_up, old.draws[:, : old.length][:, -WARM_UP_KEPT:]], axis=1)
        state.warm_up, state.dropped = recent[:, -WARM_UP_KEPT:], state.dropped + old.length
        state.learned, state.epoch = learned, Epoch.begin(old.index + 1, proposal, states)
