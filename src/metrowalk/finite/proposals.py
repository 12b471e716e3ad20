"""Read every form of proposal into one sparse matrix, whose row i is the law of the candidate at state i."""

import itertools
import math
import numbers
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from metrowalk.finite.states import States
from metrowalk.finite.weights import as_array
from metrowalk.memory import require_memory

ROW_SUM_TOLERANCE = 1e-6  # Lets through float32 and rounded decimals. Rows are then rescaled.
BYTES_PER_MOVE = 24


def read_proposal(proposal: Any, states: States) -> sparse.csr_array:
    """The matrix has sorted rows, with no repeated entry and no stored zero."""
    if isinstance(proposal, str):
        if proposal not in ("line", "ring"):
            raise ValueError(
                f"proposal={proposal!r} is unknown. Use 'line', 'ring', 'uniform', a matrix, "
                "or a mapping from each state to its neighbours."
            )
        return _lattice(states.shape, wrap=proposal == "ring")
    if isinstance(proposal, Mapping) and not sparse.issparse(proposal):
        return _checked(_neighbours(proposal, states), states)
    return _checked(_matrix(proposal, states), states)


def _lattice(shape: tuple[int, ...], wrap: bool) -> sparse.csr_array:
    """One step either way along one axis, all equally likely."""
    size = math.prod(shape)
    require_memory(size * 2 * len(shape) * BYTES_PER_MOVE, "The moves of this grid", "Use fewer states.")
    # ways[offset][j] counts the directions that lead from state j - offset to state j.
    ways: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(shape, np.uint8))
    for axis, length in enumerate(shape):
        stride = math.prod(shape[axis + 1 :])
        across = (length - 1) * stride if wrap else 0
        inside = [(stride, np.s_[1:]), (-stride, np.s_[:-1])]
        for offset, arrivals in [*inside, (across, np.s_[-1:]), (-across, np.s_[:1])]:
            np.moveaxis(ways[offset], axis, 0)[arrivals] += 1
    offsets = sorted(ways)
    bands = np.stack([ways[offset].ravel() for offset in offsets])
    counts = sparse.dia_array((bands, offsets), shape=(size, size)).tocsr()
    counts.sort_indices()
    return sparse.csr_array((counts.data / (2 * len(shape)), counts.indices, counts.indptr), counts.shape)


def _neighbours(proposal: Mapping[Any, Any], states: States) -> sparse.csr_array:
    """Each state's neighbours are equally likely, unless they come as a mapping to probabilities."""
    lists = list(proposal.values())
    kinds = set(map(type, lists))
    for kind in kinds:
        if issubclass(kind, str) or not issubclass(kind, Collection):
            state = next(state for state, listed in proposal.items() if type(listed) is kind)
            raise TypeError(f"proposal[{state!r}] must be a list of neighbours, not {proposal[state]!r}.")
    degrees = np.fromiter(map(len, lists), np.int64, len(lists))
    origins = states.positions(list(proposal), "proposal")
    candidates = states.positions(list(itertools.chain.from_iterable(lists)), "proposal")
    chances = 1 / np.repeat(degrees, degrees)
    if any(issubclass(kind, Mapping) for kind in kinds):
        for listed, end in zip(lists, np.cumsum(degrees).tolist(), strict=True):
            # NetworkX maps a neighbour to its attributes, which are not probabilities.
            if isinstance(listed, Mapping) and all(isinstance(p, numbers.Real) for p in listed.values()):
                chances[end - len(listed) : end] = list(listed.values())
    alone = np.ones(states.size, bool)
    alone[origins[degrees > 0]] = False
    shape = (states.size, states.size)
    matrix = sparse.csr_array((chances, (np.repeat(origins, degrees), candidates)), shape=shape)
    return matrix + sparse.diags_array(alone.astype(float)) if alone.any() else matrix


def _matrix(proposal: Any, states: States) -> sparse.csr_array:
    if hasattr(proposal, "iloc") and proposal.ndim == 2:
        proposal = _aligned(proposal, states)
    if not sparse.issparse(proposal):
        try:
            proposal = as_array(proposal, "proposal").astype(np.float64, copy=False)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"proposal must be a name, a matrix of numbers or a mapping to neighbours: {error}"
            ) from None
    if proposal.shape != (states.size, states.size):
        raise ValueError(
            f"A proposal matrix needs a row and a column for each of the {states.size:,} states, "
            f"but this one has shape {proposal.shape}."
        )
    return sparse.csr_array(proposal, dtype=np.float64, copy=True)


def _aligned(frame: Any, states: States) -> np.ndarray:
    """A DataFrame's rows and columns are matched to the states by label."""
    rows, columns = (states.positions(axis.tolist(), "proposal") for axis in frame.axes)
    if not all(np.array_equal(np.sort(axis), np.arange(states.size)) for axis in (rows, columns)):
        raise ValueError("A proposal DataFrame needs each state once in its index and once in its columns.")
    return frame.to_numpy()[np.ix_(np.argsort(rows), np.argsort(columns))]


def _checked(matrix: sparse.csr_array, states: States) -> sparse.csr_array:
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not (matrix.data >= 0).all():
        entry = int(np.argmin(matrix.data >= 0))
        row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
        raise ValueError(
            f"The proposal from state {states.label(row)!r} to {states.label(matrix.indices[entry])!r} "
            f"is {matrix.data[entry]:g}, which is not a probability."
        )
    sums = matrix @ np.ones(states.size)
    row = int(np.argmax(abs(sums - 1)))
    if abs(sums[row] - 1) > ROW_SUM_TOLERANCE:
        raise ValueError(
            f"The proposal's row for state {states.label(row)!r} sums to {sums[row]:.9g}, not 1. "
            "Divide each row by its sum, or put the remainder on the diagonal."
        )
    # A row that is off by rounding alone stays as written, so that its fractions can be recovered.
    sums[abs(sums - 1) < 1e-13] = 1
    matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
    return matrix
