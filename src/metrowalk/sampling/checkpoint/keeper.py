"""Look after one run's checkpoint: take up what it holds, and keep it current from a thread of its own."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.results.checkpoint_file import NotACheckpoint, reading
from metrowalk.results.rows import Rows
from metrowalk.sampling.checkpoint import plain_data, sameness
from metrowalk.sampling.checkpoint.journal import Entry, Journal, merged
from metrowalk.sampling.checkpoint.migrations import STATE_VERSION
from metrowalk.sampling.checkpoint.snapshot import Snapshot
from metrowalk.sampling.checkpoint.store import Busy, Page, Store, Update, lock
from metrowalk.sampling.density import Values
from metrowalk.sampling.kernel import X
from metrowalk.sampling.outcome import outcome
from metrowalk.sampling.run import Run, frozen
from metrowalk.sampling.search.starts import UserStarts
from metrowalk.sampling.settings import Settings
from metrowalk.sampling.state import State
from metrowalk.sampling.target import Tally, Target
from metrowalk.sampling.warm_up import Learned

INTERVAL = 2.0  # Seconds from the end of one write to the next. A kill costs about this much.
BACKLOG_BYTES = 2**22  # Of draws. More are written sooner, so that little is left for the run to wait for.
SHORTEST_INTERVAL = 0.12  # A reader that waits for the file looks every 0.1 s.
QUICK_PACE = 2000  # Steps a piece. Journalling such quick rounds would cost more than repeating one piece.
LAST_TRIES = 60  # The last write waits this many times as long for readers.
UNFINISHED = "The run has not finished, and these draws are unchecked. The same call resumes it."


class Keeper:
    """Nothing is written to an existing file before `resume` has found it to be of this very run."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        layout: Layout,
        settings: Settings,
        given: UserStarts,
        adopt_seed: bool,
        stack: ExitStack,
    ) -> None:
        self._path, self._layout, self._stack = Path(path).expanduser().resolve(), layout, stack
        self.settings, self.tally = settings, Tally()
        self._release = version("metrowalk")
        self._saved, self._saved_entries, self._length = Snapshot(), list[Entry](), self._asked_length()
        self._store: Store | None = None
        self._recent: list[Entry] = []
        self.notes: list[str] = []
        lock(self._path, stack)
        if self._path.exists() and self._path.stat().st_size:
            self._read(given, adopt_seed)
        self._identity = sameness.identity(layout, self.settings, given)
        self._thread = ThreadPoolExecutor(1, "metrowalk-checkpoint")
        self._writing: SimpleQueue[Exception | None] | None = None
        self._page: Page | None = None
        self._written: tuple[Any, int, int] = None, 0, 0  # The tree, entries and bytes of the last update.
        self._written_at = time.monotonic()

    def _asked_length(self) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in sameness.LENGTH_SETTINGS}

    def _refusal(
        self, cause: str, cure: str = "Delete it to start afresh, or give another path."
    ) -> Exception:
        return ValueError(f"The checkpoint {self._path} {cause}, and was left as it is. {cure}")

    def _read(self, given: UserStarts, adopt_seed: bool) -> None:
        with ExitStack() as opened:
            store = Store.open(self._path, opened)
            try:
                with reading(store.connection, self._path) as tables:
                    run = json.loads(tables.record("run"))
                    if (state_version := run.get("state", 1)) > STATE_VERSION:
                        raise plain_data.OtherVersion
                    snapshot = Snapshot.read(tables, state_version)
                    entries = merged([e for d in tables.journal() for e in plain_data.loads(d, tables.array)])
                    recent = (
                        plain_data.loads(tables.record("recent"), tables.array)
                        if run.get("recent")
                        else entries
                    )
                    store.take_stock(snapshot)
            except NotACheckpoint as error:
                raise ValueError(f"{error} It was left as it is; give checkpoint another path.") from None
            except plain_data.OtherVersion:
                cure = "metrowalk.load still reads its draws. To resume it, upgrade metrowalk."
                raise self._refusal(f"is of a later metrowalk ({run['release']})", cure) from None
            if snapshot.state is None and not any(np.isfinite(v.log_density).any() for _, v in entries):
                return  # Its run never found its feet, so there is nothing to keep or to protect.
            if adopt_seed:
                self.settings = replace(self.settings, seed=run["identity"]["rng"])
            ours = sameness.identity(self._layout, self.settings, given)
            if different := sameness.differences(run["identity"], ours):
                raise self._refusal(f"is of a run that differs in its {different}")
            self._store, self._saved, self._saved_entries, self._length = (
                store,
                snapshot,
                entries,
                run["length"],
            )
            self.tally.extra, self._recent = run["calls"], recent
            self._stack.enter_context(opened.pop_all())

    def resume(self, target: Target) -> tuple[State | None, State | None]:
        """The run's state and its earlier one, if it had got so far. From here on, `target` is journalled."""
        saved, entries, anew = self._saved, self._saved_entries, False
        self._saved, self._saved_entries = Snapshot(), []
        if self._store is not None:
            nothing = np.empty((0, len(self._layout.entries))), Values(np.empty(0))
            x, values = sameness.witnesses(target, saved.state, [*self._recent, nothing][0])
            if changed := sameness.changed_density(target, x, values):
                raise self._refusal(f"is of a run that differs in its {changed}")
            self.notes = [
                f"The run went on from the checkpoint {self._path.name}, and reuses its draws. The density "
                f"was compared at {len(x)} of its points."
            ]
        if (state := saved.state) is not None:
            before, now = replace(self.settings, **self._length), self.settings
            budgets = [settings.budget(state.epoch.chains) for settings in (before, now)]
            if saved.search and budgets[1] > budgets[0]:
                saved, entries, anew = Snapshot(), list(saved.search), True
            else:
                _take_up(target, state)
                if (learned := state.learned) and not (now.draws and state.settled):
                    stricter = now.planned_ess > before.planned_ess
                    if stricter or (learned.problem and budgets[1] > budgets[0]):
                        state.learned = Learned(
                            learned.fit, learned.examples, learned.patches
                        )  # A new trial.
                if now.ess < before.ess or (now.max_evaluations and budgets[1] < budgets[0]):
                    state.goal = 0  # It may have enough already.
        self.tally.evaluations, self.tally.failures = saved.evaluations, saved.failures
        self.tally.extra -= saved.evaluations
        self._target = target
        self._journal = target.journal = Journal(entries, self._recent)
        page = _page(saved.state, saved.earlier, self.tally, saved.search, self._journal.entries)
        if self._store is None:
            Store.create(self._path, self._update(page))
            self._store = Store.open(self._path, self._stack)
            self._store.take_stock(saved)
        elif anew:  # The new epochs must not be appended to the old ones of the same numbers.
            self._store.write(self._update(page))
        self._stack.enter_context(self._thread)
        # Ctrl-C during a later `submit` that started the thread would leave two of them writing.
        self._thread.submit(int).result()
        self._page = page
        self._stack.push(lambda _, error, __: None if error is None else self.rescue(error))
        return saved.state, saved.earlier

    def mark(self, run: Run) -> None:
        """Note a point from which the run can go on."""
        assert self._page is not None
        state, before = run.state, self._page.snapshot
        search = before.search
        if before.state is None and state.survey and state.survey.problems:
            search = tuple(merged(self._page.entries))
        # A run that was stopped after an epoch's last step has yet to reuse the calls of the next q's trial.
        unmoved = before.state is not None and before.state.epoch.length == state.epoch.length
        entries = self._journal.turn_page(keep_unused=unmoved or state.epoch.length < state.goal)
        self._page = _page(state, run.earlier, self.tally, search, entries)
        quick = run.pace >= QUICK_PACE and not state.epoch.learned and not entries and not self.settings.noisy
        backlog = _bytes(self._page) - self._written[2]
        self.tick(hurry=backlog > BACKLOG_BYTES)
        self._target.journal = None if quick else self._journal

    def tick(self, hurry: bool = False) -> None:
        """Start a write if one is due. One that has failed raises here."""
        if self._writing is not None:
            if self._writing.empty():
                return
            writing, self._writing = self._writing, None
            with suppress(Busy):  # The next write makes up for it.
                _wait_for(writing)
        page = self._page
        if page and time.monotonic() - self._written_at >= (SHORTEST_INTERVAL if hurry else INTERVAL):
            self._target.journal = self._journal  # A quick piece may have turned slow.
            if page.tree is not self._written[0] or len(page.entries) > self._written[1]:
                self._writing = self._start(self._update(page))

    def finish(self, rows: Rows) -> None:
        """Save the result of a run that has ended."""
        assert self._page is not None
        update = self._update(self._page, rows)
        for _ in range(LAST_TRIES):
            with suppress(Busy):
                return _wait_for(self._start(update))
        _wait_for(self._start(update))

    def rescue(self, error: BaseException) -> None:
        """Save all that came before `error`, which stays the error that the user sees."""
        if self._page is not None:
            try:
                _wait_for(self._start(self._update(self._page)))
            except OSError as failure:
                if str(failure) != str(error):
                    error.add_note(str(failure))

    def _update(self, page: Page, rows: Rows | None = None) -> Update:
        rows = rows or outcome(self._layout, self.settings, self.tally, page.snapshot.shown, [UNFINISHED])
        run = {"release": self._release, "identity": self._identity, "length": self._asked_length()}
        return Update(
            page,
            len(page.entries),
            rows,
            run | {"state": STATE_VERSION, "calls": int(self.tally.calls), "recent": True},
            self._journal.recent(),
        )

    def _start(self, update: Update) -> SimpleQueue[Exception | None]:
        """The outcome comes by a queue: Ctrl-C while polling a Future can leave its lock held."""
        reply: SimpleQueue[Exception | None] = SimpleQueue()
        self._thread.submit(lambda: reply.put(self._write(update)))
        return reply

    def _write(self, update: Update) -> Exception | None:
        assert self._store is not None
        try:
            self._store.write(update)
            self._written = update.page.tree, update.entries, _bytes(update.page)
        except Exception as error:
            return error
        finally:
            self._written_at = time.monotonic()
        return None


def _wait_for(reply: SimpleQueue[Exception | None]) -> None:
    if (error := reply.get()) is not None:
        raise error


def _page(
    state: State | None, earlier: State | None, tally: Tally, search: tuple[Entry, ...], entries: list[Entry]
) -> Page:
    snapshot = Snapshot(state and frozen(state), earlier, tally.evaluations, tally.failures, search)
    return Page(snapshot, snapshot.tree(), entries)


def _bytes(page: Page) -> int:
    return sum(array.nbytes for array in page.snapshot.steps().values())


def _take_up(target: Target, state: State) -> None:
    """Do to `target` what the search did, and forget a failure that the user has since mended."""
    if state.survey is not None:
        target.layout = target.layout.cut_at(state.survey.cut)
    failure = state.epoch.nearest_failure
    if failure is not None:
        x = failure[None, X : X + len(target.layout.entries)]
        if target.call(x).log_density[0] == -np.inf:
            state.epoch.nearest_failure = None
