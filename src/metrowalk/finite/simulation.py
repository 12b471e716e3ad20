"""Run the chains of a walk on threads. A chain's draws depend on its own stream alone."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import numpy as np

from metrowalk.finite.moves import MoveTable
from metrowalk.finite.uniform import UniformMoves
from metrowalk.finite.walk_kernels import lay_out_slots, walk_table, walk_uniform
from metrowalk.memory import require_memory

Kernel = Callable[[np.ndarray, np.ndarray, np.ndarray, int, int], None]

CHAINS_IN_TURN = 8  # Enough to hide the wait for memory.
DRAWS_A_CALL = 2**19  # Ctrl-C waits for the compiled call to end.
STEPS_WORTH_A_THREAD = 2**18
MOST_BURN_IN_STEPS = 10**12  # About an hour.


def walk_kernel(moves: MoveTable | UniformMoves) -> Kernel:
    if isinstance(moves, UniformMoves):
        return partial(walk_uniform, moves.target, moves.log_weights)
    return partial(walk_table, *lay_out_slots(moves))


def index_type(states: int) -> np.dtype:
    """The smallest integer type for positions below `states`; signed, where that costs nothing."""
    types = (np.int8, np.uint8, np.int16, np.uint16, np.int32)
    return np.dtype(next(kind for kind in types if states - 1 <= np.iinfo(kind).max))


def require_feasible(states: int, draws: int, chains: int, burn_in: int) -> None:
    require_memory(
        chains * (draws * index_type(states).itemsize + 64),
        f"A walk of {chains:,} x {draws:,} draws",
        "Take several shorter walks, each from the last state of the one before.",
    )
    if burn_in * chains > MOST_BURN_IN_STEPS:
        raise ValueError(
            f"burn_in asks for {burn_in * chains:,} steps in all, and the limit is {MOST_BURN_IN_STEPS:,}. "
            "A walk with no start begins in the target and needs none."
        )


def simulate(
    kernel: Kernel, size: int, starts: np.ndarray, draws: int, burn_in: int, rng: np.random.Generator
) -> np.ndarray:
    """The positions visited, as an array (chain, draw)."""
    chains = len(starts)
    streams = rng.integers(2**64, size=(chains, 4), dtype=np.uint64)
    indices = np.empty((chains, draws), index_type(size))
    out = indices.view(f"u{indices.itemsize}")
    steps = draws + burn_in
    threads = max(1, min(_cores(), chains, chains * steps // STEPS_WORTH_A_THREAD))
    group = min(max(CHAINS_IN_TURN, STEPS_WORTH_A_THREAD // 64 // steps), -(-chains // threads))
    stop = Event()

    def run(thread: int) -> None:
        for first in range(thread * group, chains, threads * group):
            mine = slice(first, first + group)
            # Copies, so that no two threads write to one cache line.
            states, stream = _apart(starts[mine]), _apart(streams[mine])
            dropped = np.empty((len(states), min(burn_in, DRAWS_A_CALL)), out.dtype)
            for begin in range(0, burn_in, DRAWS_A_CALL):
                if stop.is_set():
                    return
                kernel(states, stream, dropped, 0, min(DRAWS_A_CALL, burn_in - begin))
            for begin in range(0, draws, DRAWS_A_CALL):
                if stop.is_set():
                    return
                kernel(states, stream, out[mine], begin, min(begin + DRAWS_A_CALL, draws))

    if threads == 1:
        run(0)
        return indices
    with ThreadPoolExecutor(threads) as pool:
        try:
            list(pool.map(run, range(threads)))
        finally:
            stop.set()
    return indices


def _apart(values: np.ndarray) -> np.ndarray:
    margin = 16
    padded = np.empty((len(values) + 2 * margin, *values.shape[1:]), np.uint64)
    padded[margin:-margin] = values
    return padded[margin:-margin]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
