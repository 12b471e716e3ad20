"""Points to search from: the user's, or our own spread on several scales."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metrowalk.parameters.kinds import LARGEST_INTEGER
from metrowalk.parameters.layout import Layout
from metrowalk.parameters.transform import BETWEEN, STICK
from metrowalk.sampling.explore.differences import LogDensity
from metrowalk.sampling.explore.earlier import Earlier

# A start's distance from the middle is one of these, times a normal number; for a log, times a uniform one,
# so that no start asks the density for an absurd value.
PLAIN_SCALES = np.array([1.0, 3.0, 10.0, 40.0])
LOG_ODDS_SCALES = np.array([0.7, 1.5, 2.0, 4.0])
LOG_SCALES = np.array([1.5, 2.5, 3.5, 5.0])

LOG_ODDS = 9.0  # From a ten-thousandth of the way between two bounds.
SCANNED = 5000  # Calls for trying every value of the integers, one at a time.

Given = np.ndarray | Callable[[np.random.Generator], np.ndarray] | None  # Rows of x, or a maker of one.
UserStarts = Given | Earlier


@dataclass
class Starts:
    layout: Layout
    given: Given
    rng: np.random.Generator
    used: int = 0
    boldness: float = 1.0  # Widens the spread of logs.
    earlier: Earlier | None = None
    also_from: np.ndarray | None = None  # Rows of x that add to the search, and take the place of no start.

    @property
    def rows_left(self) -> int:
        return max(0, len(self.given) - self.used) if isinstance(self.given, np.ndarray) else 0

    def users(self, count: int) -> np.ndarray:
        """The user's next starts as rows of u: `count`, or fewer when they run out."""
        if callable(self.given):
            return self.layout.unconstrain(np.array([self.given(self.rng) for _ in range(count)]))
        if self.given is None:
            return np.empty((0, self.layout.dimension))
        self.used += count
        return self.layout.unconstrain(self.given[self.used - count : self.used])

    def spread(
        self, count: int, middle: np.ndarray, unit: np.ndarray | float, shrink: float = 1.0
    ) -> np.ndarray:
        """Rows of u around `middle`, in opposite pairs. Circles and bounded integers are covered evenly."""
        layout, half = self.layout, (count + 1) // 2
        ladder = (self.rng.integers(len(LOG_SCALES)) + np.arange(half)[:, None]) % len(LOG_SCALES)
        odds = np.isin(layout.coordinates["kind"], [BETWEEN, STICK])
        offset = np.where(odds, LOG_ODDS_SCALES[ladder], PLAIN_SCALES[ladder] * unit)
        offset = offset * self.rng.standard_normal(offset.shape)
        offset = np.where(
            layout.logarithmic & ~odds,
            self.boldness * LOG_SCALES[ladder] * self.rng.uniform(-1, 1, offset.shape),
            offset,
        )
        u = middle + np.vstack([offset, -offset])[:count]
        lower, upper = layout.coordinates["lower"], layout.coordinates["upper"]
        closed = layout.circular | (layout.integer & (np.maximum(-lower, upper) < LARGEST_INTEGER))
        begin, width = (lower - layout.integer / 2)[closed], (upper - lower + layout.integer)[closed]
        u[:, closed] = begin + width * self.rng.random((count, len(begin)))
        u = middle + shrink * (u - middle)
        inside = np.clip(
            np.round(np.where(u < lower, 2 * lower - u, np.where(u > upper, 2 * upper - u, u))), lower, upper
        )
        return np.where(layout.integer, inside, u)

    def from_priors(self, count: int) -> np.ndarray:
        """With NaN in each coordinate that has neither a prior nor two bounds."""
        u = self.layout.prior_draws(count, self.rng)
        return np.where(self.layout.integer, np.floor(u + 0.5), u)

    def anywhere(
        self, count: int, middle: np.ndarray, any_scale: np.ndarray, unit: float = 1.0
    ) -> np.ndarray:
        """Rows of u from the priors. Mere bounds say less, so in half the rows some may be on `any_scale`."""
        layout, prior = self.layout, self.from_priors(count)
        bounded = (layout.coordinates["kind"] == BETWEEN) & np.isinf(layout.prior_box).all(axis=0)
        scaled = bounded & any_scale & (self.rng.random((count, 1)) < 0.5)
        prior = np.where(scaled, self.rng.uniform(-LOG_ODDS, LOG_ODDS, prior.shape), prior)
        return np.where(
            np.isfinite(prior), prior, self.rng.permuted(self.spread(count, middle, unit), axis=0)
        )

    def around(
        self, log_density: LogDensity, count: int, middle: np.ndarray, unit: np.ndarray, near: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` starts and their log densities. One at -inf is redrawn, ever nearer to `middle`."""
        if self.given is not None:
            points = self.users(count)
            log_ps = log_density(points)
        else:
            points, log_ps = np.empty((count, len(middle))), np.full(count, -np.inf)
            for shrink in (1.0, 1.0, 1.0, 0.5, 0.2, 0.05, 0.01, 1e-3):
                lost = log_ps == -np.inf
                points[lost] = self.spread(int(lost.sum()), middle, unit, shrink)
                if shrink == 1 and not near:
                    prior = self.from_priors(count)
                    flat = np.isfinite(self.layout.prior_box).any(axis=0) | (
                        np.arange(count)[:, None] % 2 == 0
                    )
                    points = np.where(lost[:, None] & flat & np.isfinite(prior), prior, points)
                log_ps[lost] = log_density(points[lost])
        return points[log_ps > -np.inf], log_ps[log_ps > -np.inf]

    def along_integers(
        self, log_density: LogDensity, point: np.ndarray, least: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tops above `least` as each integer runs through its range from `point`, highest first.

        Neighbouring integers need not be alike, as in a table of models. Of a long range it tries the
        two ends, where a null model or an excess of zeros would be.
        """
        found, most = (
            [np.empty((0, len(point) + 1))],
            SCANNED // max(1, int(self.layout.integer.sum())),
        )
        for i in np.flatnonzero(self.layout.integer):
            _, lower, upper, _ = self.layout.coordinates[i]
            whole = upper - lower < most
            values = np.arange(lower, upper + 1) if whole else np.array([lower, upper])
            points = np.tile(point, (len(values), 1))
            points[:, i] = values
            points = points[abs(values) < LARGEST_INTEGER]
            log_ps = log_density(points)
            padded = np.pad(log_ps, 1, constant_values=-np.inf)
            tops = (log_ps > least) & (((log_ps > padded[:-2]) & (log_ps >= padded[2:])) | (not whole))
            found.append(np.column_stack([points, log_ps])[tops])
        rows = np.vstack(found)
        rows = rows[np.argsort(-rows[:, -1], kind="stable")]
        return rows[:, :-1], rows[:, -1]

    def first_finite(self, log_density: LogDensity, most_tries: int) -> tuple[np.ndarray, float] | None:
        """The user's start or ours, or else any finite point, looked for on ever more scales."""
        middle = self.layout.unconstrain(self.layout.start[None])
        for attempt in range(200):
            if attempt == 0:
                points = middle if self.layout.start_is_given or self.given is None else self.users(1)
            elif self.rows_left or (callable(self.given) and attempt < 20):
                points = self.users(16)
            else:
                unit = 10 ** self.rng.uniform(-1 - attempt / 30, attempt / 20)
                points = self.spread(
                    min(8 * attempt, 128), middle[0], unit, float(self.rng.choice([1, 1, 4]))
                )
                if attempt % 2:
                    points = self.anywhere(
                        len(points), middle[0], np.full(len(middle[0]), attempt % 4 == 3), unit
                    )
            log_ps = log_density(points)
            if log_ps.max() > -np.inf:
                return points[log_ps.argmax()], log_ps.max()
            most_tries -= len(points)
            if most_tries < 128:
                break
        return None
