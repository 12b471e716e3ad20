"""Solve (I - P) x = b with x = 0 at one state, by removing the others one at a time.

A pivot is found as the sum of the chances of leaving, never as 1 minus the chance of staying (Grassmann,
Taksar and Heyman, 1985). Nothing is subtracted, so a hitting time of 10^100 steps keeps all its digits, where
a general solver would return noise.
"""

import numpy as np
from scipy import sparse

from metrowalk.compiling import compiled
from metrowalk.finite.moves import MoveTable
from metrowalk.memory import require_memory

Index = np.uint64  # Spares Numba's test for a negative index.
NARROW = 8  # With no move longer than this, the states' own order makes little fill.
WIDEST_FRONT = 4_000  # States that elimination joins into a dense block, at a cost of their cube.


def is_narrow(table: MoveTable) -> bool:
    """Whether every move is short, perhaps by going round the ends."""
    lengths = abs(table.offsets)
    return bool(np.minimum(lengths, table.size - lengths).max() <= NARROW)


def _widest_front(table: MoveTable) -> int:
    """The most states at one distance from an end of the graph: about the cut that elimination must cross."""
    if is_narrow(table):
        return NARROW
    return int(np.bincount(table.hops_from(int(table.hops_from(0).argmax()))).max())


def _cycles(table: MoveTable) -> int:
    """The links beyond those of a tree, which is wide but makes no fill."""
    return int(np.count_nonzero(table.possible)) // 2 - table.size + 1


def is_thin(table: MoveTable) -> bool:
    """Trees, lines, rings and flat grids, where elimination is cheap and iteration is slow."""
    most = min(WIDEST_FRONT, (5 * table.size) ** 0.5)
    return _cycles(table) <= most or _widest_front(table) <= most


def can_eliminate(table: MoveTable) -> bool:
    return min(_widest_front(table), _cycles(table)) <= WIDEST_FRONT


def solve_by_elimination(table: MoveTable, ground: int, source: np.ndarray) -> np.ndarray:
    order = _low_fill_order(table)
    order = np.append(order[order != ground], ground).astype(np.int32)
    rank = np.empty_like(order)
    rank[order] = np.arange(table.size)
    graph = table.proposal.indptr, table.proposal.indices, table.possible, order, rank
    parent, lengths = np.full(table.size, -1, np.int32), np.zeros(table.size, np.int64)
    _count_fill(*graph, parent, lengths)
    starts = np.append(0, np.cumsum(lengths))
    require_memory(12 * int(starts[-1]), "Solving this chain exactly", "Estimate the answer from a walk.")
    columns, exits = np.empty(starts[-1], np.uint32), np.empty(starts[-1])
    _list_fill(*graph, parent, starts[:-1].copy(), columns)
    solution = source[order]
    _eliminate(*graph, table.chance, parent, starts, columns, exits, solution)
    return solution[rank]


def _low_fill_order(table: MoveTable) -> np.ndarray:
    if is_narrow(table):
        return np.arange(table.size)
    from scipy.sparse.linalg import spilu

    # SciPy gives SuperLU's minimum-degree order only with a factorisation, so ask for one that drops it all.
    dominant = (table.graph + sparse.eye_array(table.size) * 1e3 * table.size).T
    options = {"SymmetricMode": True}
    factors = spilu(
        dominant,
        drop_tol=1,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        panel_size=1,
        relax=1,
        options=options,
    )
    return np.argsort(factors.perm_c)


@compiled()
def _count_fill(
    indptr: np.ndarray,
    candidates: np.ndarray,
    possible: np.ndarray,
    order: np.ndarray,
    rank: np.ndarray,
    parent: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """The elimination tree, and how many later states each state leads to once the earlier are gone."""
    seen = np.empty_like(parent)
    for i in range(len(order)):
        seen[i] = i
        for move in range(indptr[order[i]], indptr[order[i] + 1]):
            k = rank[candidates[move]]
            while possible[move] and k < i and seen[k] != i:
                if parent[k] < 0:
                    parent[k] = i
                lengths[k] += 1
                seen[k] = i
                k = parent[k]


@compiled()
def _list_fill(
    indptr: np.ndarray,
    candidates: np.ndarray,
    possible: np.ndarray,
    order: np.ndarray,
    rank: np.ndarray,
    parent: np.ndarray,
    free: np.ndarray,
    columns: np.ndarray,
) -> None:
    """List those later states, in ascending order."""
    seen = np.empty_like(parent)
    for i in range(len(order)):
        seen[i] = i
        for move in range(indptr[order[i]], indptr[order[i] + 1]):
            k = rank[candidates[move]]
            while possible[move] and k < i and seen[k] != i:
                columns[free[k]] = i
                free[k] += 1
                seen[k] = i
                k = parent[k]


@compiled()
def _eliminate(
    indptr: np.ndarray,
    candidates: np.ndarray,
    possible: np.ndarray,
    order: np.ndarray,
    rank: np.ndarray,
    chance: np.ndarray,
    parent: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    exits: np.ndarray,
    solution: np.ndarray,
) -> None:
    """Row i of `exits` becomes the law of the first later state that a walk from i reaches."""
    size = len(order)
    row, seen, stack = np.zeros(size), np.empty_like(parent), np.empty_like(parent)
    for i in range(size - 1):
        seen[i], top = i, size
        for move in range(indptr[order[i]], indptr[order[i] + 1]):
            k, length = rank[candidates[move]], 0
            row[k] += chance[move]
            while possible[move] and k < i and seen[k] != i:
                stack[length], seen[k] = k, i
                length += 1
                k = parent[k]
            for back in range(length - 1, -1, -1):  # Each state must come before its ancestors.
                top -= 1
                stack[top] = stack[back]
        for place in range(top, size):
            k = stack[place]
            through, row[k] = row[k], 0.0
            if through > 0:
                solution[i] += through * solution[k]
                for entry in range(Index(starts[k]), Index(starts[k + 1])):
                    row[columns[entry]] += through * exits[entry]
        leave = row[i] = 0.0  # A return to i is no exit.
        for entry in range(starts[i], starts[i + 1]):
            leave += row[columns[entry]]
        for entry in range(starts[i], starts[i + 1]):
            exits[entry], row[columns[entry]] = row[columns[entry]] / leave, 0.0
        solution[i] /= leave
    solution[size - 1] = 0.0
    for i in range(size - 2, -1, -1):
        for entry in range(starts[i], starts[i + 1]):
            if exits[entry] > 0:
                solution[i] += exits[entry] * solution[columns[entry]]
