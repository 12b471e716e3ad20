"""Drive the kernel: from Python around any density, or wholly in compiled code around a jitted one.

Both drivers add steps to an epoch. An exception leaves the epoch as it was after its last whole piece.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from metrowalk.parameters.slot import Slot
from metrowalk.parameters.transform import INTEGER
from metrowalk.sampling.evaluation.density import Values
from metrowalk.sampling.evaluation.target import Target, failed
from metrowalk.sampling.mcmc.custom import CustomMoves
from metrowalk.sampling.mcmc.epoch import Epoch
from metrowalk.sampling.mcmc.jitted import Jitted
from metrowalk.sampling.mcmc.kernel import CUSTOM, INDEPENDENT, LOG_JACOBIAN, LOG_Q, VALUE, X
from metrowalk.sampling.mcmc.prefetch import Prefetcher
from metrowalk.sampling.mcmc.stretch import Stretch
from metrowalk.sampling.settings import Settings


def fill_values(
    target: Target, points: np.ndarray, by_products: tuple[Slot, ...], values: Values | None = None
) -> None:
    """Give the points that are inside the bounds their `values`, by default from one batch of calls."""
    inside = points[..., LOG_JACOBIAN] > -np.inf
    size = len(target.layout.entries)
    if values is None:
        values = target.values(points[inside, X : X + size])
    points[inside, VALUE] = values.log_density
    if not (by_products or values.by_products) or not np.isfinite(values.log_density).any():
        return
    shapes = {name: array.shape[1:] for name, array in values.by_products.items()}
    expected = {slot.name: slot.shape for slot in by_products}
    if shapes != expected:
        raise ValueError(
            f"The density returned by-products of shapes {expected} at one point and {shapes} at another. "
            "It must return the same ones wherever it is above -inf."
        )
    for slot in by_products:
        flat = values.by_products[slot.name].reshape(len(values.log_density), -1)
        points[inside, X + size + slot.begin : X + size + slot.end] = flat


def _log_weights(candidates: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        log_weights = candidates[..., VALUE] + candidates[..., LOG_JACOBIAN] - candidates[..., LOG_Q]
    return np.where(failed(log_weights), -np.inf, log_weights)


@dataclass
class Driver:
    target: Target
    settings: Settings
    by_products: tuple[Slot, ...]

    def fill(self, points: np.ndarray, values: Values | None = None) -> None:
        fill_values(self.target, points, self.by_products, values)

    def prefetch_width(self, epoch: Epoch) -> int:
        """The calls in a round of prefetching, or 0 for none."""
        target, width = self.target, self.target.evaluator.useful_width
        barred = (
            epoch.proposal.cycle[0] == CUSTOM  # The user's function cannot be run ahead and rewound.
            or target.density.vectorized  # Its batches must not follow the clock.
            or target.budget < np.inf  # Calls made in vain would end the run sooner than with one worker.
        )
        return 0 if barred or width <= epoch.chains else width

    def _take(self, stretch: Stretch, epoch: Epoch) -> None:
        """Independence proposals ignore the state, so they are one batch. Local steps wait for it."""
        independent = np.flatnonzero(stretch.moves == INDEPENDENT)
        stretch.propose(independent)
        batch = stretch.candidates[:, independent]
        self.fill(batch)
        stretch.candidates[:, independent] = batch
        ahead = None
        if width := self.prefetch_width(epoch):
            acceptance = np.append(epoch.acceptance_by_move(), 0.0)  # A random walk has no rate at first.
            ahead = Prefetcher(self.target, stretch, width, acceptance)
        for step in stretch.local_steps():
            self.fill(stretch.candidates[:, step], ahead.values(step) if ahead else None)

    def advance(self, epoch: Epoch, end: int) -> None:
        for begin, stop in epoch.blocks(epoch.length, end):
            is_custom = epoch.proposal.cycle[0] == CUSTOM
            custom = CustomMoves(self.settings, self.target.layout, epoch) if is_custom else None
            stretch = Stretch.of(epoch, self.settings, custom, begin, stop)
            self._take(stretch, epoch)
            candidates, draws = stretch.candidates, stretch.draws
            epoch.draws[:, begin:stop], epoch.accepted[:, begin:stop] = draws, stretch.accepted
            if epoch.learned:
                epoch.log_weights[:, begin:stop] = _log_weights(candidates)
            self._note_failures(epoch, self._failures(candidates, draws))
            if custom:
                size, inside = len(epoch.offered), candidates[..., LOG_JACOBIAN] > -np.inf
                differs = candidates[inside, X : X + size] != draws[inside, 1 : 1 + size]
                epoch.offered = epoch.offered | differs.any(axis=0)
            epoch.states, epoch.length, epoch.custom_streams = (
                stretch.states,
                stop,
                custom.streams() if custom else [],
            )

    def _failures(self, candidates: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The candidates where the density failed. The next integer to a state counts as near."""
        where, integer = failed(candidates[..., VALUE]), self.target.layout.entries["kind"] == INTEGER
        rows = candidates[where]
        distance = abs(rows[:, X : X + len(integer)] - draws[where][:, 1 : 1 + len(integer)])
        rows[(distance[:, integer].sum(axis=1) == 1) & (distance[:, ~integer].sum(axis=1) == 0), LOG_Q] = (
            np.inf
        )
        return rows

    def _note_failures(self, epoch: Epoch, failures: np.ndarray) -> None:
        """Our own far probes may overflow. The user's proposal makes none, so there a failure is an error."""
        if len(failures) == 0:
            return
        if not epoch.learned:
            x = failures[0, X : X + len(self.target.layout.entries)]
            self.target.raise_failure(x, "which the proposal reached")
        if epoch.nearest_failure is not None:
            failures = np.vstack([epoch.nearest_failure, failures])
        epoch.nearest_failure = failures[failures[:, LOG_Q].argmax()]


@dataclass
class CompiledDriver(Driver):
    jitted: Jitted
    threads: Executor | None

    def advance(self, epoch: Epoch, end: int) -> None:
        """Each chain is one task, and holds the GIL only between blocks."""
        states = epoch.states.copy()

        def walk(chain: int) -> tuple[int, np.ndarray]:
            calls, failures = 0, []
            scratch, state = epoch.proposal.q.scratch(), states[chain].copy()  # Its own cache line.
            room = np.empty((min(epoch.block, end - epoch.length), len(state)))
            for begin, stop in epoch.blocks(epoch.length, end):
                noise = epoch.noise(self.settings, range(chain, chain + 1), begin, stop)
                candidates, draws = room[: stop - begin], epoch.draws[chain, begin:stop]
                moves, accepted = epoch.moves(begin, stop), epoch.accepted[chain, begin:stop]
                called, fails = self.jitted.walk(
                    epoch.proposal, moves, state, candidates, noise, draws, accepted, scratch
                )
                if epoch.learned:
                    epoch.log_weights[chain, begin:stop] = _log_weights(candidates)
                calls += called
                if fails:
                    failures.append(self._failures(candidates, draws))
            states[chain] = state
            return calls, np.concatenate([room[:0], *failures])

        calls, failures = zip(
            *(self.threads.map if self.threads else map)(walk, range(epoch.chains)), strict=True
        )
        rows = np.concatenate(failures)
        self.target.tally.evaluations += sum(calls)
        self.target.tally.failures += len(rows)
        self.jitted.raise_unless_arithmetic(rows[:, X : X + len(self.target.layout.entries)])
        self._note_failures(epoch, rows)
        epoch.states, epoch.length = states, end
