"""The density's values since the last snapshot. A resumed run asks for the same points again."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence

import numpy as np

from metrowalk.sampling.evaluation.density import Values

Entry = tuple[np.ndarray, Values]  # Rows of x, and their values.
RECENT = 256


def merged(entries: Sequence[Entry]) -> list[Entry]:
    """As one entry or none. Failures are left out, so that a density may be mended and its run resumed."""
    entries = [entry for entry in entries if len(entry[0])]
    if not entries:
        return []
    x, values = np.concatenate([x for x, _ in entries]), Values.join([values for _, values in entries])
    sound = values.log_density < np.inf
    return [(x[sound], values[sound])] if sound.any() else []


class Journal:
    """A value is found by its point's bytes, and used once. A machine that rounds otherwise calls again."""

    def __init__(self, saved: Sequence[Entry] = (), recent: Sequence[Entry] = ()) -> None:
        self._recent = deque(recent, RECENT)
        self._saved = merged(saved)
        self._unused: dict[bytes, deque[int]] = defaultdict(deque)
        for x, _ in self._saved:
            for row, point in enumerate(x):
                self._unused[point.tobytes()].append(row)
        self.entries = list(self._saved)

    def add(self, x: np.ndarray, values: Values) -> None:
        self.entries.append((x, values))
        self._recent.append((x[-RECENT:], values[-RECENT:]))

    def recent(self) -> list[Entry]:
        """The last points that were evaluated, whatever became of them, as one entry or none."""
        return [(x[-RECENT:], values[-RECENT:]) for x, values in merged(self._recent)]

    def values(self, x: np.ndarray, call: Callable[[np.ndarray, bool, "Journal"], Values]) -> Values:
        """The values of `x`, from here where possible, and otherwise from `call`."""
        if not self._unused:
            return call(x, False, self)
        rows = np.array([self._take(point.tobytes()) for point in x])
        missing = rows < 0
        parts = [self._saved[0][1][rows[~missing]]]
        if missing.any():
            parts.append(call(x[missing], False, self))
        return Values.join(parts)[np.argsort(np.argsort(missing, kind="stable"))]

    def _take(self, point: bytes) -> int:
        rows = self._unused.get(point)
        if not rows:
            return -1
        if len(rows) == 1:
            del self._unused[point]
        return rows.popleft()

    def turn_page(self, keep_unused: bool) -> list[Entry]:
        """Begin a new list of entries, after a snapshot that has made the old ones needless."""
        if not (keep_unused and self._unused):
            self._saved, self._unused = [], {}
        rows = np.array([row for rows in self._unused.values() for row in rows], int)
        self.entries = [(x[rows], values[rows]) for x, values in self._saved]
        return self.entries
