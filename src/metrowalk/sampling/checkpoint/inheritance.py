"""Go on from an earlier release's checkpoint. Its sampler's state is of no use, but its draws are."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metrowalk.parameters.slot import Slot
from metrowalk.results.checkpoint_file import Tables
from metrowalk.results.rows import Rows
from metrowalk.sampling.checkpoint.plain_data import inline_array
from metrowalk.sampling.evaluation.density import Values
from metrowalk.sampling.evaluation.journal import Entry
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.explore.starts import UserStarts
from metrowalk.sampling.run.loop import WARM_UP_KEPT
from metrowalk.sampling.run.state import State, first_state
from metrowalk.sampling.settings import Settings

STARTS_PER_CHAIN = 4  # A run that found more modes has more chains.
CANDIDATE_STARTS = 20_000  # The draws among which the starts are chosen. It bounds the time that this takes.


@dataclass(frozen=True)
class Inheritance:
    """The earlier run's result. The arrays are (chain, draw, column), and at least one has draws."""

    draws: np.ndarray
    warm_up: np.ndarray
    by_products: tuple[Slot, ...]
    burn_in: int
    acceptance_rate: float
    searched: bool  # Whether its search for modes was completed.

    @staticmethod
    def of(rows: Rows, tables: Tables) -> "Inheritance | None":
        """None if the run had yet to take a step."""
        if not rows.draws.size + rows.warm_up.size:
            return None
        searched = not dict(json.loads(tables.record("snapshot"))["fields"])["search"]["tuple"]
        burn_in, acceptance_rate = rows.facts["burn_in"], rows.facts["acceptance_rate"]
        return Inheritance(rows.draws, rows.warm_up, rows.by_products, burn_in, acceptance_rate, searched)

    @property
    def steps(self) -> int:
        return self.burn_in + self.draws.shape[1]

    @property
    def longest(self) -> np.ndarray:
        return self.draws if self.draws.shape[1] >= self.warm_up.shape[1] else self.warm_up

    def first_state(self, target: Target, settings: Settings, given: UserStarts) -> State:
        """Of a new run, with as many chains."""
        chains, x = len(self.draws), np.s_[..., 1 : 1 + len(target.layout.entries)]
        settings = replace(settings, chains=chains)
        if not settings.learns:
            return first_state(target, settings, (self.draws if self.draws.size else self.warm_up)[:, -1][x])
        draws = self.longest[:, :: 1 + self.longest[..., 0].size // CANDIDATE_STARTS]
        draws = draws.reshape(-1, draws.shape[2])
        starts = _far_apart(draws[x], int(draws[:, 0].argmax()), STARTS_PER_CHAIN * chains)
        if self.searched:
            return first_state(target, settings, starts)
        return first_state(target, settings, given, also_from=starts)

    def joined(self, rows: Rows, settings: Settings) -> Rows:
        """The new run's `rows`, with these draws as warm-up; but these, until it has more or is complete."""
        count, facts = rows.draws.shape[1], rows.facts
        if count <= self.draws.shape[1] and facts["problems"] and count != settings.draws:
            facts = facts | {"burn_in": self.burn_in, "acceptance_rate": self.acceptance_rate}
            return Rows(self.draws, self.warm_up, rows.parameters, self.by_products, facts)
        warm_up = np.concatenate([self.warm_up, self.draws[:, -WARM_UP_KEPT:], rows.warm_up], axis=1)
        warm_up = warm_up[:, -max(WARM_UP_KEPT, rows.warm_up.shape[1]) :]
        return replace(rows, warm_up=warm_up, facts=facts | {"burn_in": facts["burn_in"] + self.steps})


def _far_apart(x: np.ndarray, first: int, count: int) -> np.ndarray:
    """Up to `count` rows, each the farthest from those before it, so that a light mode gets one too."""
    scaled = (x - x[first]) / (x.std(axis=0) + 1e-300)
    rows, distance = [first], np.linalg.norm(scaled, axis=1)
    while len(rows) < count and distance.any():
        rows.append(int(distance.argmax()))
        distance = np.minimum(distance, np.linalg.norm(scaled - scaled[rows[-1]], axis=1))
    return x[rows]


def earlier_entries(data: bytes) -> list[Entry]:
    """Points and their values, as states 1 and 2 wrote them."""

    def value(node: dict[str, Any]) -> Any:
        match node:
            case {"npy": text}:
                return inline_array(text)
            case {"tuple": items}:
                return tuple(items)
            case {"dict": pairs}:
                return dict(pairs)
        return Values(**dict(node["fields"]))

    return json.loads(data, object_hook=value)
