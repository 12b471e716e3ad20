"""Prefetching: idle workers evaluate the candidates that later pCN steps are likely to propose.

A step is a function of the state and its noise, so a guess at which steps are accepted gives their
candidates. A wrong guess spoils the path only until the next accepted independence proposal, which forgets
the state. The chains take their real steps as ever, and merely find most of their values waiting.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from metrowalk.sampling.evaluation.density import Values
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.mcmc.kernel import COORDINATE, LOG_JACOBIAN, LOG_Q, VALUE, X
from metrowalk.sampling.mcmc.stretch import Stretch

# Chain, step and x. No value serves two steps, since each needs an estimate of its own of a noisy density.
Key = tuple[int, int, bytes]


@dataclass
class Prefetcher:
    target: Target
    stretch: Stretch
    width: int  # The most calls in a round. It is above the number of chains.
    acceptance: np.ndarray  # The rate of each move so far.
    _known: dict[Key, Values | Exception] = field(default_factory=dict)

    def values(self, step: int) -> Values:
        """For the candidates of `step` that are inside the bounds. Only now do they count, or raise."""
        keys = list(self._keys(self.stretch, step))
        if not all(key in self._known for key in keys):
            wanted = self._guess(step)
            x = np.array([np.frombuffer(point) for _, _, point in wanted])
            self._known.update(zip(wanted, self.target.ahead(x), strict=True))
        rows = []
        for key in keys:
            row = self._known.pop(key)
            if isinstance(row, Exception):
                raise row
            rows.append(row)
        return self.target.counted(Values.join(rows or [Values(np.empty(0))]))

    def _keys(self, stretch: Stretch, step: int) -> Iterator[Key]:
        size = len(self.target.layout.entries)
        for chain, candidate in enumerate(stretch.candidates[:, step]):
            if candidate[LOG_JACOBIAN] > -np.inf:
                yield chain, step, candidate[X : X + size].tobytes()

    def _guess(self, first: int) -> list[Key]:
        """The earliest unknown candidates on the likeliest paths. Those of step `first` are certain."""
        # The real steps overwrite whatever this leaves in the stretch's other arrays.
        path = replace(self.stretch, states=self.stretch.states.copy())
        wanted = []
        for step in path.local_steps(first):
            for key in self._keys(path, step):
                chain, row = key[0], self._known.get(key)
                if row is None:
                    wanted.append(key)
                    if len(wanted) == self.width:
                        return wanted
                    path.candidates[chain, step, VALUE] = self._stand_in(path, chain, step)
                elif isinstance(row, Values):
                    path.candidates[chain, step, VALUE] = row.log_density[0]
        return wanted

    def _stand_in(self, path: Stretch, chain: int, step: int) -> float:
        """A value for a ratio of 1 if the step's uniform is below the move's acceptance rate, else of 0."""
        move, state, candidate = path.moves[step], path.states[chain], path.candidates[chain, step]
        if np.exp(-path.noise.exponential[chain, step]) > self.acceptance[move]:
            return -np.inf
        hastings = state[LOG_Q] - candidate[LOG_Q] if move < COORDINATE else 0.0
        return float(state[VALUE] + state[LOG_JACOBIAN] - candidate[LOG_JACOBIAN] - hastings)
