"""The record of a simulated walk."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from metrowalk.finite.states import States
from metrowalk.finite.walk_kernels import count_visits
from metrowalk.floats import default_float_errors
from metrowalk.memory import require_memory

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Walk:
    """What `FiniteChain.walk` returns.

    `indices` holds the draws as positions in the chain's `states`, in an array (chain, draw). `burn_in` is
    the number of draws that were dropped before them.
    """

    def __init__(self, indices: np.ndarray, burn_in: int, states: States, target: np.ndarray) -> None:
        self.indices = indices
        self.burn_in = burn_in
        self._states = states
        self._target = target

    def __repr__(self) -> str:
        chains, draws = self.indices.shape
        return f"<Walk: {chains:,} x {draws:,} draws on {self._states.size:,} states>"

    @cached_property
    def states(self) -> np.ndarray:
        """The draws as labels, in an array (chain, draw)."""
        require_memory(8 * self.indices.size, "The labels of this walk", "Use its indices.")
        return self._states.take(self.indices)

    @cached_property
    def visits(self) -> np.ndarray:
        """The number of draws at each state, over all chains."""
        visits = np.zeros(self._states.size, np.int64)
        count_visits(self.indices.ravel().view(f"u{self.indices.itemsize}"), visits)
        return visits

    @property
    def frequencies(self) -> np.ndarray:
        """Each state's share of the draws."""
        return self.visits / self.indices.size

    @default_float_errors
    def plot(self) -> "Figure":
        """The visits, the first chain's trajectory and the target: Kruschke's Figure 7.1."""
        from metrowalk.report.finite_figures import walk_figure

        return walk_figure(self._states, self._target, self.visits, self.indices[0], self.burn_in)
