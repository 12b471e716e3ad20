"""One call of `sample`, from hiring its workers to its last write: however it ends, its draws come back."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.results.result import Result
from metrowalk.results.rows import Rows
from metrowalk.sampling.evaluation.density import Density
from metrowalk.sampling.evaluation.target import BudgetSpent, Tally, Target
from metrowalk.sampling.explore.starts import UserStarts
from metrowalk.sampling.progress import Progress
from metrowalk.sampling.run.loop import Run
from metrowalk.sampling.run.outcome import outcome
from metrowalk.sampling.run.state import first_state
from metrowalk.sampling.settings import Settings
from metrowalk.sampling.slow_calls import SlowCalls
from metrowalk.sampling.workers.hiring import hire

if TYPE_CHECKING:
    from metrowalk.sampling.checkpoint.keeper import Keeper


@dataclass
class Job:
    layout: Layout
    density: Density
    settings: Settings
    given: UserStarts
    tally: Tally = field(default_factory=Tally)
    keeper: "Keeper | None" = None
    _run: Run | None = None
    _rows: Rows | None = None

    def carry_out(
        self, workers: Any, checkpoint: Any, adopt_seed: bool, progress: bool | None
    ) -> tuple[Result, list[str]]:
        """The result, and the hints among its notes."""
        try:
            with ExitStack() as files:
                if checkpoint is not None:
                    self._open(checkpoint, adopt_seed, files)
                with ExitStack() as stack:
                    self._rows, hints = self._sample(workers, progress, stack)
                if self.keeper:
                    self.keeper.finish(self._rows)
        except BaseException as error:
            stopped = f"The run was stopped by {type(error).__name__}, before its draws were checked."
            vars(error)["result"] = (self._rows or self._so_far(stopped)).result()
            raise
        return self._rows.result(), hints

    def _open(self, checkpoint: Any, adopt_seed: bool, files: ExitStack) -> None:
        from metrowalk.sampling.checkpoint.keeper import Keeper

        keeper = self.keeper = Keeper(checkpoint, self.layout, self.settings, self.given, adopt_seed, files)
        self.settings, self.tally = keeper.settings, keeper.tally

    def _sample(self, workers: Any, progress: bool | None, stack: ExitStack) -> tuple[Rows, list[str]]:
        settings, keeper = self.settings, self.keeper
        staff = hire(self.density, workers, stack)
        target = Target(self.layout, self.density, staff.evaluator, self.tally, noisy=settings.noisy)
        bar = stack.enter_context(closing(Progress(progress, target, settings)))
        if staff.running:
            stack.enter_context(SlowCalls(target, staff.running, bar.say))

        def on_part() -> None:
            bar.show()
            if keeper:
                keeper.tick()

        def on_piece(run: Run) -> None:
            if keeper:
                keeper.mark(run)
            bar.aim(run.state)
            bar.show()

        target.on_part = on_part
        state, earlier = keeper.resume(target) if keeper else (None, None)
        if keeper and keeper.finished:
            return keeper.finished, []
        target.budget = settings.max_evaluations or np.inf
        try:
            state = state or (keeper.first_state if keeper else first_state)(target, settings, self.given)
            driver = staff.driver(target, settings, state.by_products)
            self._run = Run(target, settings, state, driver, on_piece, earlier)
            verdict = self._run.finish()
        except BudgetSpent:
            return self._so_far(
                "The budget ran out before the draws were checked. Raise max_evaluations."
            ), []

        state = self._run.state
        problems = verdict.problems + verdict.hints if verdict.problems else []
        notes = verdict.hints + (keeper.notes if keeper else [])
        rows = outcome(self.layout, settings, self.tally, state, problems, notes)
        return keeper.with_inheritance(rows) if keeper else rows, verdict.hints

    def _so_far(self, problem: str) -> Rows:
        states = [self._run.state, self._run.earlier] if self._run else []
        state = max(filter(None, states), key=lambda state: state.epoch.length, default=None)
        rows = outcome(self.layout, self.settings, self.tally, state, [problem])
        return self.keeper.with_inheritance(rows) if self.keeper else rows
