"""A point from which a run can go on. Per-step arrays are kept apart, so that they can be appended."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metrowalk.results.checkpoint_file import Tables
from metrowalk.sampling.checkpoint import plain_data
from metrowalk.sampling.checkpoint.inheritance import Inheritance
from metrowalk.sampling.evaluation.journal import Entry
from metrowalk.sampling.run.state import State

STATE_VERSION = 3  # It rises when a release changes what a snapshot's fields are or mean.
INHERITED = -1  # The epoch under which an earlier release's draws are kept.
STEPWISE = ("draws", "accepted", "log_weights")  # The epoch's arrays of (chain, step, ...).


@dataclass(frozen=True)
class Snapshot:
    state: State | None = None  # None during the search.
    earlier: State | None = None
    evaluations: int = 0
    failures: int = 0
    search: tuple[Entry, ...] = ()  # The journal of a search that failed, which a larger budget may finish.
    inheritance: Inheritance | None = None

    @property
    def shown(self) -> State | None:
        """The state with the most draws."""
        return self.earlier or self.state

    def steps(self) -> dict[tuple[int, str], np.ndarray]:
        """Each per-step array that is in use, by its epoch and name."""
        steps = {
            (state.epoch.index, name): array[:, : state.epoch.length]
            for state in (self.state, self.earlier)
            if state is not None
            for name in STEPWISE
            if (array := getattr(state.epoch, name)).shape[1]
        }
        return steps | ({(INHERITED, "draws"): self.inheritance.draws} if self.inheritance else {})

    def tree(self) -> Any:
        """All but the steps."""
        old = self.inheritance
        hollow = replace(
            self,
            state=_hollow(self.state),
            earlier=_hollow(self.earlier),
            inheritance=old and replace(old, draws=old.draws[..., :0]),
        )
        return plain_data.tree_of(hollow, Snapshot)

    @staticmethod
    def read(tables: Tables) -> "Snapshot":
        snapshot: Snapshot = plain_data.loads(tables.record("snapshot"), Snapshot, tables.array)
        if old := snapshot.inheritance:
            draws = np.empty((*old.draws.shape[:2], old.warm_up.shape[2]))
            snapshot = replace(snapshot, inheritance=replace(old, draws=draws))
        for state in filter(None, (snapshot.state, snapshot.earlier)):
            length, state.epoch.length = state.epoch.length, 0
            state.epoch.reserve(length)
            state.epoch.length = length
        for (epoch, name), array in snapshot.steps().items():
            tables.read_steps(epoch, name, 0, array)
        return snapshot


def _hollow(state: State | None) -> State | None:
    if state is None:
        return None
    empty = {name: getattr(state.epoch, name)[:, :0] for name in STEPWISE}
    return replace(state, epoch=replace(state.epoch, **empty))
