"""One named array inside a flat row. Worker processes import this, so it needs NumPy alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# Where the density gets another vector than the sampled one, that vector travels as the first by-product.
TRANSFORMED = "(x)"


@dataclass(frozen=True)
class Slot:
    name: str
    shape: tuple[int, ...]
    begin: int
    dtype: str = "float64"

    @property
    def end(self) -> int:
        return self.begin + math.prod(self.shape)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """This array from each row, as a view where the dtype allows."""
        part = rows[..., self.begin : self.end].reshape(rows.shape[:-1] + self.shape)
        return part.astype(self.dtype, copy=False)


def transformed(transform: Callable[[np.ndarray], Any], x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """What `transform` returns, as a new array of this shape."""
    returned = transform(x)
    result = np.array(np.nan if returned is None else returned, float, ndmin=1)
    if returned is None or result.shape != shape:
        raise TypeError(
            f"prior_transform got an array of shape {x.shape} and must return one of the same shape, not "
            f"{'None' if returned is None else result.shape}."
        )
    return result
