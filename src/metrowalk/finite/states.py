"""The labels of a chain's states, and their positions 0 to n - 1."""

import itertools
import math
import sys
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from metrowalk.memory import require_memory

NAMED_IN_A_MESSAGE = 10


class States:
    """The user's own labels, or else the indices of an array, which are listed only on demand."""

    def __init__(self, shape: tuple[int, ...], keys: Sequence[Any] | None = None) -> None:
        self.shape = shape
        self.size = math.prod(shape)
        self.keys = keys

    @cached_property
    def labels(self) -> Sequence[Any]:
        if self.keys is not None:
            return self.keys
        if len(self.shape) == 1:
            return range(self.size)
        each = 8 + sys.getsizeof(self.shape)
        require_memory(each * self.size, "The labels of this grid", "Use positions and arrays over states.")
        return tuple(itertools.product(*map(range, self.shape)))

    def label(self, position: int) -> Any:
        if len(self.shape) == 1:
            return self.labels[position]
        return tuple(map(int, np.unravel_index(position, self.shape)))

    def position(self, label: Any, argument: str) -> int:
        """Where `label` is, or an error that names the `argument` it came in."""
        try:
            if len(self.shape) > 1:
                return int(np.ravel_multi_index(tuple(label), self.shape))
            return self.labels.index(label.item() if isinstance(label, np.integer) else label)
        except (TypeError, ValueError):
            raise ValueError(
                f"{argument}={label!r} is not a state. The states are {self.name(range(self.size))}."
            ) from None

    def positions(self, labels: list[Any], argument: str) -> np.ndarray:
        """Where each of many labels is."""
        try:
            return np.fromiter(map(self._position_of.__getitem__, labels), np.int32, len(labels))
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"{argument} names something that is not a state: {error}. "
                f"The states are {self.name(range(self.size))}."
            ) from None

    @cached_property
    def _position_of(self) -> dict[Any, int]:
        return dict(zip(self.labels, range(self.size), strict=True))

    def take(self, positions: np.ndarray) -> np.ndarray:
        """The labels at `positions`: numbers where all are ints or all floats, and otherwise objects."""
        if self.keys is None and len(self.shape) == 1:
            return positions.astype(np.int64)
        return self._array[positions]

    @cached_property
    def _array(self) -> np.ndarray:
        kinds = set(map(type, self.labels))
        if len(kinds) == 1 and issubclass(kinds.pop(), int | float | np.number):
            numbers = np.array(self.labels)
            if numbers.tolist() == list(self.labels):  # NumPy turns some huge ints into floats.
                return numbers
        return np.fromiter(self.labels, object, self.size)

    def name(self, positions: range | np.ndarray) -> str:
        """A few of these states, for a message."""
        shown: Iterable[int] = positions[:NAMED_IN_A_MESSAGE]
        text = ", ".join(repr(self.label(position)) for position in shown)
        more = len(positions) - NAMED_IN_A_MESSAGE
        return f"{text} and {more:,} more" if more > 0 else text
