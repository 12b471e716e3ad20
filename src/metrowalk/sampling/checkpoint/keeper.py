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
from metrowalk.results.checkpoint_file import NotACheckpoint, Tables, read_rows, reading
from metrowalk.results.rows import Rows
from metrowalk.sampling.checkpoint import plain_data, sameness
from metrowalk.sampling.checkpoint.inheritance import Inheritance, earlier_entries
from metrowalk.sampling.checkpoint.snapshot import STATE_VERSION, Snapshot
from metrowalk.sampling.checkpoint.store import Busy, Page, Store, Update, lock
from metrowalk.sampling.evaluation.density import Values
from metrowalk.sampling.evaluation.journal import Entry, Journal, merged
from metrowalk.sampling.evaluation.target import Tally, Target
from metrowalk.sampling.explore.starts import UserStarts
from metrowalk.sampling.mcmc.kernel import X
from metrowalk.sampling.run.loop import Run, frozen
from metrowalk.sampling.run.outcome import outcome
from metrowalk.sampling.run.resuming import resumed
from metrowalk.sampling.run.state import State, first_state
from metrowalk.sampling.settings import Settings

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
        self._is_outdated = False  # Whether the file holds an earlier release's state.
        self.finished: Rows | None = (
            None  # Its result, if that answers this call. The file then stays as it is.
        )
        lock(self._path, stack)
        if self._path.exists() and self._path.stat().st_size:
            self._read(given, adopt_seed)
        self._identity = sameness.identity(layout, self.settings, given)
        self._inheritance = self._saved.inheritance
        if self._inheritance:  # The earlier run has used this seed's random numbers.
            self.settings = replace(self.settings, seed=self.settings.seed + 1)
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
                    rows = read_rows(tables) if state_version < STATE_VERSION else None
                    snapshot = (
                        Snapshot(inheritance=Inheritance.of(rows, tables)) if rows else Snapshot.read(tables)
                    )
                    entries = merged(
                        [e for data in tables.journal() for e in _entries(data, tables, bool(rows))]
                    )
                    recent = (
                        _entries(tables.record("recent"), tables, bool(rows))
                        if run.get("recent")
                        else entries
                    )
                    store.take_stock(Snapshot() if rows else snapshot)
            except NotACheckpoint as error:
                raise ValueError(f"{error} It was left as it is; give checkpoint another path.") from None
            except plain_data.OtherVersion:
                cure = "metrowalk.load still reads its draws. To resume it, upgrade metrowalk."
                raise self._refusal(f"is of a later metrowalk ({run['release']})", cure) from None
            has_begun = snapshot.state or snapshot.inheritance
            if not has_begun and not any(np.isfinite(v.log_density).any() for _, v in entries):
                return  # Its run found no finite value, so there is nothing to keep or to protect.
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
            self._is_outdated = rows is not None
            if rows and _answers(rows, replace(self.settings, **self._length), self.settings):
                self.finished = rows
            self._stack.enter_context(opened.pop_all())

    def resume(self, target: Target) -> tuple[State | None, State | None]:
        """The run's state and its earlier one, if it had got so far. From here on, `target` is journalled."""
        saved, entries, anew = self._saved, self._saved_entries, self._is_outdated
        self._saved, self._saved_entries = Snapshot(), []
        if self._store is not None:
            nothing = np.empty((0, len(self._layout.entries))), Values(np.empty(0))
            x, values = sameness.witnesses(target, saved, [*self._recent, nothing][0])
            if changed := sameness.changed_density(target, x, values):
                raise self._refusal(f"is of a run that differs in its {changed}")
            self.notes = [
                f"The run went on from the checkpoint {self._path.name}, and reuses its draws. The density "
                f"was compared at {len(x)} of its points."
            ]
        if self.finished:
            facts = self.finished.facts
            self.finished = replace(self.finished, facts=facts | {"notes": facts["notes"] + self.notes})
            return None, None
        if saved.state is not None:
            if state := resumed(saved.state, replace(self.settings, **self._length), self.settings):
                _take_up(target, state)
                saved = replace(saved, state=state)
            else:
                saved, entries, anew = Snapshot(inheritance=saved.inheritance), list(saved.search), True
        self.tally.evaluations, self.tally.failures = saved.evaluations, saved.failures
        self.tally.extra -= saved.evaluations
        self._target = target
        self._journal = target.journal = Journal(entries, self._recent)
        page = _page(saved, self._journal.entries)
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

    def first_state(self, target: Target, settings: Settings, given: UserStarts) -> State:
        """For a run that `resume` had no state for."""
        return (self._inheritance.first_state if self._inheritance else first_state)(target, settings, given)

    def with_inheritance(self, rows: Rows) -> Rows:
        """`rows`, and any draws that an earlier release left."""
        return self._inheritance.joined(rows, self.settings) if self._inheritance else rows

    def mark(self, run: Run) -> None:
        """Note a point from which the run can go on."""
        assert self._page is not None
        state, before = run.state, self._page.snapshot
        search = before.search
        if before.state is None and state.survey and state.survey.problems:
            search = tuple(merged(self._page.entries))
        # A run that was stopped after an epoch's last step has yet to reuse the calls of the next warm-up.
        unmoved = before.state is not None and before.state.epoch.length == state.epoch.length
        entries = self._journal.turn_page(keep_unused=unmoved or state.epoch.length < state.goal)
        counts = self.tally.evaluations, self.tally.failures
        self._page = _page(Snapshot(state, run.earlier, *counts, search, self._inheritance), entries)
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
        if self.finished:
            return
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
        rows = rows or self.with_inheritance(
            outcome(self._layout, self.settings, self.tally, page.snapshot.shown, [UNFINISHED])
        )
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


def _entries(data: bytes, tables: Tables, is_outdated: bool) -> list[Entry]:
    return earlier_entries(data) if is_outdated else plain_data.loads(data, list[Entry], tables.array)


def _answers(rows: Rows, before: Settings, now: Settings) -> bool:
    """Whether a stored result is what the call asks for. Draws that are counted out need not have passed."""
    problems = rows.facts["problems"]
    if UNFINISHED in problems or now.draws not in (None, rows.draws.shape[1]):
        return False
    return now.draws is not None and now == before if problems else now.ess <= before.ess


def _page(snapshot: Snapshot, entries: list[Entry]) -> Page:
    snapshot = replace(snapshot, state=snapshot.state and frozen(snapshot.state))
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
