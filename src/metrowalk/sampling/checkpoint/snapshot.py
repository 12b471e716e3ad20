"""A point from which a run can go on. Per-step arrays are kept apart, so that they can be appended."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metrowalk.results.checkpoint_file import Tables
from metrowalk.sampling.checkpoint import plain_data
from metrowalk.sampling.checkpoint.journal import Entry
from metrowalk.sampling.state import State

STEPWISE = ("draws", "accepted", "log_weights")  # The epoch's arrays of (chain, step, ...).


@dataclass(frozen=True)
class Snapshot:
    state: State | None = None  # None during the search.
    earlier: State | None = None
    evaluations: int = 0
    failures: int = 0
    search: tuple[Entry, ...] = ()  # The journal of a search that failed, which a larger budget may finish.

    @property
    def shown(self) -> State | None:
        """The state with the most draws."""
        return self.earlier or self.state

    def steps(self) -> dict[tuple[int, str], np.ndarray]:
        """Each per-step array that is in use, by its epoch and name."""
        return {
            (state.epoch.index, name): array[:, : state.epoch.length]
            for state in (self.state, self.earlier)
            if state is not None
            for name in STEPWISE
            if (array := getattr(state.epoch, name)).shape[1]
        }

    def tree(self) -> Any:
        """All but the steps."""
        return plain_data.tree_of(replace(self, state=_hollow(self.state), earlier=_hollow(self.earlier)))

    @staticmethod
    def read(tables: Tables, version: int) -> "Snapshot":
        snapshot: Snapshot = plain_data.loads(tables.record("snapshot"), tables.array, version)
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
