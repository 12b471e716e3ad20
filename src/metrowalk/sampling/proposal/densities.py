"""Each component's densities at the archive's points, computed once. Most components outlast many rounds."""

from dataclasses import dataclass, field

import numpy as np

from metrowalk.sampling.proposal.mixture import Mixture

SPARE = 12  # Components that are remembered, beyond twice as many as the largest mixture has had.
MAP = ("center", "axes", "inverse", "linear", "value", "slope", "reach")


@dataclass
class Densities:
    """For each component, its two parts at the first so many points, less their constants."""

    known: dict[int, np.ndarray] = field(default_factory=dict)  # By a hash of its map, the last used last.
    room: int = SPARE

    def only(self, kept: np.ndarray) -> "Densities":
        return Densities(
            {key: parts[:, kept[: parts.shape[1]]] for key, parts in self.known.items()}, self.room
        )

    def log_parts(self, q: Mixture, u: np.ndarray) -> np.ndarray:
        """log of (share * density), as (component, part, row). `u` may have grown since the last call."""
        log_parts = np.empty((*q.share.shape, len(u)))
        for k, first_term in enumerate(q.first_term):
            own = {name: getattr(q, name)[k : k + 1] for name in MAP}
            terms = q.terms[first_term[0] : first_term[-1]]
            key = hash(tuple(array.tobytes() for array in (*own.values(), terms)))
            parts = self.known.pop(key, np.empty((2, 0)))
            if parts.shape[1] < len(u):
                alone = q._replace(
                    share=np.ones((1, 2)), log_constant=np.zeros((1, 2)), first_term=first_term[None], **own
                )
                parts = np.hstack([parts, alone.log_parts(u[parts.shape[1] :])[:, 0].T])
            self.known[key], log_parts[k] = parts, parts + q.log_constant[k, :, None]
        self.room = max(self.room, SPARE + 2 * len(q.share))
        self.known = dict(list(self.known.items())[-self.room :])
        return log_parts
