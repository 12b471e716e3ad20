"""Candidates from the user's own proposal function."""

from typing import Any

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.mcmc.epoch import Epoch
from metrowalk.sampling.mcmc.kernel import HASTINGS, LOG_JACOBIAN, VALUE, X
from metrowalk.sampling.settings import CUSTOM_STEPS, Settings


class CustomMoves:
    """The function, and a generator for each chain that takes up where the epoch left it."""

    def __init__(self, settings: Settings, layout: Layout, epoch: Epoch) -> None:
        self._function: Any = settings.proposal
        self._layout = layout
        streams = (settings.stream(CUSTOM_STEPS, epoch.index, chain) for chain in range(epoch.chains))
        self._rngs = [np.random.default_rng(stream.integers(2**63, size=2)) for stream in streams]
        for rng, state in zip(self._rngs, epoch.custom_streams, strict=False):
            rng.bit_generator.state = state

    def streams(self) -> list[dict[str, Any]]:
        return [dict(rng.bit_generator.state) for rng in self._rngs]

    def propose(self, states: np.ndarray, candidates: np.ndarray) -> None:
        """Fill in one candidate for each chain, as `kernel.propose` does."""
        layout = self._layout
        x = np.empty((len(states), len(layout.entries)))
        values = {slot.name: slot.take(states[:, X:]).copy() for slot in layout.slots}
        for chain, rng in enumerate(self._rngs):
            state = {name: value[chain] for name, value in values.items()}
            returned = self._function(state if layout.by_keyword else state["x"], rng)
            if not (isinstance(returned, tuple) and len(returned) == 2 and np.size(returned[1]) == 1):
                raise TypeError(
                    "proposal must return (candidate, log q(state given candidate) - log q(candidate given "
                    f"state)), with 0.0 for a symmetric move, but it returned {returned!r}."
                )
            x[chain] = layout.flatten(returned[0], "The proposal's candidate")
            candidates[chain, HASTINGS : HASTINGS + 1] = returned[1]
        if not (candidates[:, HASTINGS] < np.inf).all():
            raise ValueError(
                "proposal returned a log Hastings ratio of NaN or +inf. It must be finite or -inf."
            )
        for slot in layout.slots:
            if (
                not slot.dtype.startswith("float")
                and (slot.take(x).reshape(len(x), -1) != x[:, slot.begin : slot.end]).any()
            ):
                raise ValueError(
                    f"proposal returned a candidate that {slot.name}'s dtype, {slot.dtype}, cannot hold. For "
                    "real numbers, write the start with floats, such as [0.0]."
                )
        u = layout.unconstrain(x)
        candidates[:, X : X + x.shape[1]], candidates[:, LOG_JACOBIAN] = layout.constrain(u)
        if layout.dimension < x.shape[1]:
            inside = candidates[:, LOG_JACOBIAN] > -np.inf
            if not np.allclose(candidates[inside, X : X + x.shape[1]], x[inside], atol=1e-6):
                raise ValueError("proposal returned a candidate whose Simplex does not sum to 1.")
        candidates[:, VALUE], candidates[:, -u.shape[1] :] = -np.inf, u
