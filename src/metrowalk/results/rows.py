"""A run's draws as flat rows, which is how the sampler makes them and how a checkpoint stores them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metrowalk.parameters.priors.storage import from_text
from metrowalk.parameters.slot import TRANSFORMED, Slot
from metrowalk.results.result import VECTOR, Result


@dataclass(frozen=True)
class Rows:
    """The arrays are (chain, draw, column). The columns are the log density, parameters, then by-products."""

    draws: np.ndarray
    warm_up: np.ndarray
    parameters: tuple[Slot, ...]
    by_products: tuple[Slot, ...]
    facts: dict[str, Any]  # The result's other fields, and "priors" as `Layout.stored_priors` gives them.

    def result(self) -> Result:
        size = self.parameters[-1].end
        shown, by_products = (
            self.parameters,
            tuple(replace(s, begin=size + s.begin) for s in self.by_products),
        )
        if by_products and by_products[0].name == TRANSFORMED:
            shown, by_products = (replace(by_products[0], name=VECTOR),), by_products[1:]
        facts = dict(self.facts)
        priors = {name: from_text(text) for name, text in facts.pop("priors", {}).items()}
        if "table" in priors:
            from metrowalk.parameters.priors.table import log_priors  # Other results need no Numba.

            x = np.ascontiguousarray(self.draws[..., 1 : 1 + size]).reshape(-1, size)
            facts["log_prior"] = log_priors(priors["table"], x).reshape(self.draws.shape[:2])
        if "draws" in priors:
            draws, slots = priors["draws"][None], [replace(s, begin=s.begin - shown[0].begin) for s in shown]
            facts["prior"] = {
                s.name: s.take(draws) for s in slots if not np.isnan(draws[..., s.begin : s.end]).all()
            }
        return Result(
            draws=_named(shown, self.draws[..., 1:]),
            log_density=self.draws[..., 0],
            derived=_named(by_products, self.draws[..., 1:]),
            warm_up=_named(shown + by_products, self.warm_up[..., 1:]),
            **facts,
        )


def _named(slots: tuple[Slot, ...], rows: np.ndarray) -> dict[str, np.ndarray]:
    return {slot.name: slot.take(rows) for slot in slots}
