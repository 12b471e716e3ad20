"""The life of a run: draw, check, and then stop, draw on, or refit and begin a new epoch."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from metrowalk.sampling.evaluation.limits import NOISE_PROBLEM
from metrowalk.sampling.evaluation.soundness import check_density
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.mcmc.chains import Driver
from metrowalk.sampling.mcmc.epoch import Epoch
from metrowalk.sampling.mcmc.kernel import INDEPENDENT, LOG_JACOBIAN, LOG_Q, Proposal, X
from metrowalk.sampling.mcmc.moves import within
from metrowalk.sampling.run.checks import Verdict, check, glance
from metrowalk.sampling.run.failures import raise_near_failure
from metrowalk.sampling.run.learning import Learned, negligible_mass
from metrowalk.sampling.run.rounding import truncate_at_noise
from metrowalk.sampling.run.state import State
from metrowalk.sampling.run.stopping import first_length, plan
from metrowalk.sampling.run.warm_up import warm_up
from metrowalk.sampling.settings import Settings

PIECE_SECONDS = 0.25  # Draws are kept a piece at a time, and Ctrl-C waits for a compiled one to end.
ROWS_PER_WORKER = 32  # In a piece, so that little of it is spent waiting for the last worker.
FIRST_BATCH = 256  # Steps in an epoch's first vectorized piece. They double from there, up to a block.
WARM_UP_KEPT = 2000  # Dropped draws a chain, for plots.
PILOT_ACCEPTANCE = 0.25  # Of independence proposals in the burn-in. Below it, q is refitted to the chains.
RARE = 15  # A weight, over the mean, at which a default run visits a small region too seldom.
TOLERANCE = 6  # The multiple of a negligible mass that an epoch may miss.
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
            if self._leave_noise():
                continue
            if state.epoch.index == 0 and not state.settled and self._room() > settings.counted_steps + 50:
                self._check_density()
            verdict = self._check()
            step = plan(settings, state, verdict, self._room())
            if not verdict.faults and not (step and step.new_epoch) and self._is_overruled():
                continue
            raise_near_failure(self.target, state.epoch, final=step is None)
            if step is None:
                self._check_density()
                self.earlier = None
                self.on_piece(self)
                return verdict
            state.faulty = state.faulty + 1 if verdict.faults else 0
            if step.new_epoch:
                self._begin_epoch(*self._refit(step.length))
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
            return max(self.pace, self.driver.prefetch_width(epoch))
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

    def _leave_noise(self) -> bool:
        """If a chain has stuck in rounding error, drop the epoch, and begin it again with q truncated."""
        state, target = self.state, self.target
        survey, layout, old = state.survey, target.layout, state.epoch
        d, size = layout.dimension, len(layout.entries)
        if survey is None or survey.problems or old.length == 0:
            return False
        truncation = truncate_at_noise(target, survey, old.states[:, -d:])
        if truncation is None:
            return False
        if self._room() < old.length:
            state.survey = replace(survey, problems=[NOISE_PROBLEM])
            return False
        states = old.states.copy()
        lost = ((states[:, -d:] <= truncation[0]) | (states[:, -d:] >= truncation[1])).any(axis=1)
        states[lost, -d:] = survey.center[0]
        states[:, X : X + size], states[:, LOG_JACOBIAN] = layout.constrain(states[:, -d:])
        states[:, LOG_Q] = old.proposal.q.log_density(states[:, -d:])
        self.driver.fill(states)
        proposal = old.proposal._replace(truncation=within(old.proposal.truncation, truncation))
        state.survey, state.dropped = replace(survey, truncation=truncation), state.dropped + old.length
        state.epoch = Epoch.begin(old.index + 1, proposal, states)
        return True

    def _is_overruled(self) -> bool:
        """A large weight is a lead, and reopens the coverage check. Did q then prove to miss real mass?"""
        state, old, settings = self.state, self.state.epoch, self.settings
        survey, learned = state.survey, state.learned
        if survey is None or learned is None or not learned.covered or old.index == 0:
            return False
        log_w = old.importance_log_weights().ravel()
        top = log_w.max(initial=-np.inf)
        rare = max(RARE, len(log_w) / 300)
        if not top > max(state.answered, learned.thin) or np.exp(log_w - top).mean() > 1 / rare:
            return False
        length = max(settings.counted_steps, min(old.length, math.ceil(settings.planned_ess / old.chains)))
        if self._room() < length + max(length // 10, 200):
            return False
        state.answered = top + 0.5
        spare = (self._room() - length) * old.chains
        state.survey, new, proposal = warm_up(self.target, settings, survey, learned, old, spare, refit=False)
        archive = new.fitted.archive
        log_q = archive.log_density(old.proposal.q)
        log_w, mended = (
            archive.log_p - archive.log_evidence - log_q,
            archive.log_density(proposal.q) > log_q + 1,
        )
        missed = archive.weight @ (mended & (log_w > math.log(rare)))
        if new.covered and missed < TOLERANCE * negligible_mass(settings.planned_ess):
            return False
        self._begin_epoch(new, proposal)
        state.goal, state.settled = length, False
        return True

    def _refit(self, steps: int) -> tuple[Learned | None, Proposal]:
        """Adapt, with room left for `steps` steps."""
        state, old = self.state, self.state.epoch
        if state.survey is None or state.learned is None or not old.length or state.survey.problems:
            return state.learned, old.proposal
        if (
            old.index == 0
            and state.learned.covered
            and (state.learned.settled or old.acceptance_by_move()[INDEPENDENT] > PILOT_ACCEPTANCE)
        ):
            return state.learned, old.proposal
        spare = (self._room() - max(steps, self.settings.counted_steps)) * old.chains
        state.survey, learned, proposal = warm_up(
            self.target, self.settings, state.survey, state.learned, old, spare
        )
        return learned, proposal

    def _begin_epoch(self, learned: Learned | None, proposal: Proposal) -> None:
        state, old = self.state, self.state.epoch
        self.earlier = self.earlier or frozen(state)
        states = old.states.copy()
        if learned is not None:
            states[:, LOG_Q] = proposal.q.log_density(states[:, -self.target.layout.dimension :])
        recent = np.concatenate([state.warm_up, old.draws[:, : old.length][:, -WARM_UP_KEPT:]], axis=1)
        state.warm_up, state.dropped = recent[:, -WARM_UP_KEPT:], state.dropped + old.length
        state.answered = -np.inf
        state.learned, state.epoch = learned, Epoch.begin(old.index + 1, proposal, states)
