"""One stretch of every chain under one frozen proposal: its draws, and its random numbers."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from metrowalk.compiling import compiled
from metrowalk.memory import require_memory
from metrowalk.sampling.mcmc.kernel import COORDINATE, INDEPENDENT, VALUE, Noise, Proposal
from metrowalk.sampling.settings import STEPS, Settings

CHECKING_ROOM = 1.6  # The mode memory of a run, over that of its draws.


def require_room(draws: int, columns: int) -> None:
    cure = "Ask for fewer draws, a lower ess or fewer by-products."
    require_memory(int(8 * CHECKING_ROOM * draws * columns), f"{draws:,} draws", cure)


@compiled()
def _fill_normal(rng: np.random.Generator, out: np.ndarray) -> None:
    """Numba's version of NumPy's generator gives the same numbers three times as fast."""
    for i in range(len(out)):
        out[i] = rng.standard_normal()


@dataclass
class Epoch:
    """The arrays are (chain, step, ...), and may have room for more than `length` steps."""

    index: int
    proposal: Proposal
    states: np.ndarray  # Each chain's point after `length` steps.
    draws: np.ndarray  # The log density, x and the by-products.
    accepted: np.ndarray
    log_weights: np.ndarray  # log p/q of each candidate; empty without a learned proposal.
    offered: np.ndarray  # The entries of x that a custom proposal has offered to change in vain.
    length: int = 0
    nearest_failure: np.ndarray | None = None  # Of the failed candidates, the likeliest under q.
    # The states of a custom proposal's generators.
    custom_streams: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def begin(cls, index: int, proposal: Proposal, states: np.ndarray) -> "Epoch":
        chains, kept = len(states), states.shape[1] - VALUE - len(proposal.coordinates)
        stepwise = np.empty((chains, 0, kept)), np.empty((chains, 0), bool), np.empty((chains, 0))
        return cls(index, proposal, states, *stepwise, np.zeros(len(proposal.entries), bool))

    @property
    def chains(self) -> int:
        return len(self.states)

    @property
    def learned(self) -> bool:
        return bool(self.proposal.cycle[0] <= COORDINATE)

    def moves(self, begin: int, end: int) -> np.ndarray:
        cycle = self.proposal.cycle
        return np.tile(cycle, (end - begin) // len(cycle) + 2)[begin % len(cycle) :][: end - begin]

    def counts_by_move(self) -> tuple[np.ndarray, np.ndarray]:
        """How often each learned move was tried, and how often it was accepted."""
        moves, accepted = self.moves(0, self.length), self.accepted[:, : self.length].sum(axis=0)
        tried = self.chains * np.bincount(moves, minlength=COORDINATE + 1)
        return tried, np.bincount(moves, accepted, COORDINATE + 1)

    def acceptance_by_move(self) -> np.ndarray:
        tried, taken = self.counts_by_move()
        return (taken + 0.1) / (tried + 1)

    def importance_log_weights(self) -> np.ndarray:
        """The importance weights of the independence proposals, as (chain, step)."""
        return self.log_weights[:, : self.length][:, self.moves(0, self.length) == INDEPENDENT]

    def reserve(self, length: int) -> None:
        if length <= self.draws.shape[1]:
            return
        require_room(length * self.chains, self.draws.shape[2])
        for name in ("draws", "accepted", "log_weights")[: 3 if self.learned else 2]:
            old = getattr(self, name)
            # The spare room costs nothing until it is written to, and saves copying at each extension.
            new = np.empty((self.chains, length + length // 4, *old.shape[2:]), old.dtype)
            new[:, : self.length] = old[:, : self.length]
            setattr(self, name, new)

    @property
    def block(self) -> int:
        """The steps of one random stream: enough to pay for seeding it, few enough to stay in cache."""
        d = len(self.proposal.coordinates)
        width = d + 3
        return max(64, min(2**11 if self.learned else 2**17 // width, 2**23 // (self.chains * width)))

    def blocks(self, begin: int, end: int) -> Iterator[tuple[int, int]]:
        """The steps from `begin` to `end`, cut where a block ends."""
        block = self.block
        for first in range(begin - begin % block, end, block):
            yield max(first, begin), min(first + block, end)

    def noise(self, settings: Settings, chains: range, begin: int, end: int) -> Noise:
        """The random numbers for steps in one block. They depend on seed, epoch, chain and step alone."""
        block, d = self.block, len(self.proposal.coordinates)
        first, extra = begin - begin % block, block if self.learned else 0
        shapes = [(block, d), (block,), (extra,), (extra,)]
        noise = Noise(*(np.empty((len(chains), *shape)) for shape in shapes))
        moves = self.moves(first, first + extra)
        local = np.flatnonzero((moves != INDEPENDENT) & (moves < COORDINATE))
        for row, chain in enumerate(chains):
            rng = settings.stream(STEPS, self.index, chain, first // block)
            # The numbers are the same. Numba crashes if Ctrl-C lands while it unpacks a Generator.
            if threading.current_thread() is threading.main_thread():
                rng.standard_normal(out=noise.normal[row])
            else:
                _fill_normal(rng, noise.normal[row].reshape(-1))
            rng.standard_exponential(out=noise.exponential[row])
            if extra:
                rng.random(out=noise.uniform[row])
                noise.chi_square[row] = rng.chisquare(self.proposal.q.df, block)
                noise.chi_square[row, local] += rng.chisquare(d, len(local))
        return Noise(*(np.ascontiguousarray(part[:, begin - first : end - first]) for part in noise))
