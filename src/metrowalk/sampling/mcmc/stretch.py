"""Some steps of every chain, taken from Python so that the density can be called between them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from metrowalk.sampling.mcmc import kernel
from metrowalk.sampling.mcmc.custom import CustomMoves
from metrowalk.sampling.mcmc.epoch import Epoch
from metrowalk.sampling.mcmc.kernel import INDEPENDENT, Noise, Proposal
from metrowalk.sampling.settings import Settings


@dataclass(frozen=True)
class Stretch:
    """`states` moves with the steps. The arrays after it are (chain, step, ...)."""

    proposal: Proposal
    custom: CustomMoves | None
    moves: np.ndarray
    noise: Noise
    scratch: np.ndarray
    states: np.ndarray
    candidates: np.ndarray
    draws: np.ndarray
    accepted: np.ndarray

    @staticmethod
    def of(epoch: Epoch, settings: Settings, custom: CustomMoves | None, begin: int, end: int) -> "Stretch":
        shape = epoch.chains, end - begin
        return Stretch(
            epoch.proposal,
            custom,
            epoch.moves(begin, end),
            epoch.noise(settings, range(epoch.chains), begin, end),
            epoch.proposal.q.scratch(),
            epoch.states.copy(),
            np.zeros((*shape, epoch.states.shape[1])),
            np.empty((*shape, epoch.draws.shape[2])),
            np.empty(shape, bool),
        )

    def propose(self, steps: np.ndarray) -> None:
        """Make the candidates of one pCN step, or of any number of independence proposals."""
        kernel.propose_steps(
            self.proposal, self.moves, steps, self.states, self.candidates, self.noise, self.scratch
        )

    def local_steps(self, first: int = 0) -> Iterator[int]:
        """Take the steps from `first` on, with a pause at each local one for its candidates' values."""
        local, done = first + np.flatnonzero(self.moves[first:] != INDEPENDENT), first
        for row, step in enumerate(local.tolist()):
            self._accept(done, step)
            if self.custom:
                self.custom.propose(self.states, self.candidates[:, step])
            else:
                self.propose(local[row : row + 1])
            yield step
            done = step
        self._accept(done, len(self.moves))

    def _accept(self, begin: int, end: int) -> None:
        exponential = self.noise.exponential
        kernel.accept_steps(
            self.moves, begin, end, self.states, self.candidates, exponential, self.draws, self.accepted
        )
