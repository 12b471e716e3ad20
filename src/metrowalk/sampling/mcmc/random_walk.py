"""The textbook proposal."""

import numpy as np
from numpy.typing import ArrayLike

from metrowalk.parameters.kinds import numbers
from metrowalk.parameters.layout import Layout


class RandomWalk:
    """A normal step on the user's own scale. `scale` is one SD, an SD for each parameter, or a covariance."""

    def __init__(self, scale: ArrayLike) -> None:
        self.scale = numbers(scale, "RandomWalk's scale")
        if self.scale.ndim > 2 or self.scale.size == 0 or not np.isfinite(self.scale).all():
            raise ValueError(
                f"RandomWalk's scale must be a finite SD, list of SDs or covariance, not {scale!r}."
            )
        if self.scale.ndim < 2:
            if (self.scale <= 0).any():
                raise ValueError(f"RandomWalk's scale must be above 0, not {scale!r}.")
        elif (
            self.scale.shape != self.scale.T.shape
            or not np.allclose(self.scale, self.scale.T, atol=0)
            or np.linalg.eigvalsh(self.scale).min() <= 0
        ):
            raise ValueError("RandomWalk's scale, as a matrix, must be symmetric and positive definite.")

    def factor(self, layout: Layout) -> np.ndarray:
        """L, such that a step is L times a standard normal vector. A simplex's last entry takes no step."""
        size, free = len(layout.entries), layout.free
        if self.scale.ndim and len(self.scale) != size:
            raise ValueError(f"RandomWalk's scale is for {len(self.scale)} parameters, but there are {size}.")
        if self.scale.ndim == 2:
            return np.ascontiguousarray(np.linalg.cholesky(self.scale[np.ix_(free, free)]))
        return np.diag(np.broadcast_to(self.scale, size)[free])

    def __repr__(self) -> str:
        return f"RandomWalk({self.scale.tolist()})"
