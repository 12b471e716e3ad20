"""The uniform proposal, whose n² moves need no table: its exact answers have closed forms.

Rank the states by falling weight, k = 1, 2, ..., and let S_k be the target's mass from rank k on. Then I - P
has the eigenvalues μ_k = (k - 1 + S_k / π_k) / n, with eigenvectors that are 0 before rank k and constant
after it (Liu, 1996). Each method is a sum over these.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from metrowalk.compiling import compiled
from metrowalk.memory import require_memory

SETTLED = 1e-17  # A smaller distance is lost in rounding.


@dataclass(frozen=True)
class Ranking:
    """The states of positive weight, heaviest first."""

    order: np.ndarray
    target: np.ndarray
    log_target: np.ndarray
    tail: np.ndarray  # S_k / π_k, which lies between 1 and n however small π_k is.
    rate: np.ndarray  # μ_k


@dataclass(frozen=True)
class UniformMoves:
    log_weights: np.ndarray
    target: np.ndarray
    is_periodic = False

    @property
    def size(self) -> int:
        return len(self.target)

    def matrix(self) -> sparse.csr_array:
        size = self.size
        require_memory(16 * size**2, "The transition matrix", "The other methods do not need it.")
        chances = self.log_weights - np.nan_to_num(self.log_weights)[:, None]
        with np.errstate(under="ignore"):
            np.exp(np.minimum(chances, 0, out=chances), out=chances)
        np.fill_diagonal(chances, 0)
        np.fill_diagonal(chances, size - chances.sum(axis=1))
        chances /= size
        index = np.int32 if size**2 < 2**31 else np.int64
        columns, rows = np.tile(np.arange(size, dtype=index), size), np.arange(size + 1, dtype=index) * size
        matrix = sparse.csr_array((chances.ravel(), columns, rows), (size, size))
        matrix.eliminate_zeros()
        return matrix

    def proposed_from(self, state: int) -> dict[int, float]:
        return dict.fromkeys(range(self.size), 1 / self.size)

    @property
    def spectral_gap(self) -> float:
        alone = np.count_nonzero(self.log_weights > -np.inf) == 1
        return 1.0 if alone else min(1.0, float(1 / (self.size * self.target.max())))

    @cached_property
    def _ranking(self) -> Ranking:
        order = np.argsort(-self.log_weights)[: np.count_nonzero(self.log_weights > -np.inf)]
        log_target = self.log_weights[order] + np.log(self.target.max())
        tail = _discounted_sums(np.ones(len(order)), np.exp(np.diff(log_target))[::-1].copy())[::-1]
        rate = np.minimum((np.arange(len(order)) + tail) / self.size, 1)
        return Ranking(order, self.target[order], log_target, tail, rate)

    def _rank(self, state: int) -> int:
        return int(np.argmax(self._ranking.order == state))

    def _after(self, steps: int, ranks: int) -> tuple[np.ndarray, np.ndarray]:
        """For the first ranks: λ_k^t, and the chance of having moved to rank k from any lighter start."""
        ranking = self._ranking
        with np.errstate(divide="ignore", under="ignore"):
            unmoved = np.exp(steps * np.log1p(-ranking.rate[:ranks])) if steps else np.ones(ranks)
            falls = np.maximum(-np.diff(unmoved, prepend=1), 0)
            ratios = np.exp(np.diff(ranking.log_target[:ranks]))
        return unmoved, _discounted_sums(falls / ranking.tail[:ranks], ratios)

    def law(self, start: int, steps: int) -> np.ndarray:
        ranking, rank = self._ranking, self._rank(start)
        unmoved, arrived = self._after(steps, rank + 1)
        law = np.zeros(self.size)
        law[ranking.order[:rank]] = arrived[:-1]
        law[ranking.order[rank:]] = arrived[-1] * np.exp(ranking.log_target[rank:] - ranking.log_target[rank])
        law[start] += unmoved[-1]
        return law

    def distance(self, start: int | None, steps: int) -> float:
        """The mass that is still missing, from one start or the worst."""
        ranking = self._ranking
        ranks = len(ranking.order) if start is None else self._rank(start) + 1
        unmoved, arrived = self._after(steps, ranks)
        missing = np.maximum(ranking.target[:ranks] - arrived, 0)
        from_each = np.cumsum(missing) + missing * (ranking.tail[:ranks] - 1) - np.minimum(missing, unmoved)
        return float(from_each.max() if start is None else from_each[-1])

    def distances(self, start: int | None, steps: np.ndarray) -> np.ndarray:
        """At each of an ascending array of steps. The distance is at most (1 - gap)^t, so it is soon 0."""
        distances = np.zeros(len(steps))
        early = steps[steps < -np.log(SETTLED) / self.spectral_gap].tolist()
        distances[: len(early)] = [self.distance(start, step) for step in early]
        return distances

    def hitting_time(self, start: int, end: int) -> float:
        ranking, first, last = self._ranking, self._rank(start), self._rank(end)
        with np.errstate(over="ignore", invalid="ignore"):
            rarity = np.exp(-ranking.log_target[first : last + 1])
            rate = ranking.rate[first : last + 1]
            descent = np.sum(np.diff(rarity) / (rate[1:] * rate[:-1])) / self.size
            return float(np.exp(-ranking.log_target[last]) / ranking.rate[last] + descent)

    def summed_autocovariance(self, centred: np.ndarray) -> float:
        """The autocovariances of a function of mean 0, summed over lags 0, 1, 2, ..."""
        ranking = self._ranking
        values = centred[ranking.order]
        ratios = np.exp(np.diff(ranking.log_target))[::-1].copy()
        lighter_mean = (_discounted_sums(values[::-1].copy(), ratios)[::-1] / ranking.tail)[1:]
        share = (ranking.target * (1 - 1 / ranking.tail) / ranking.rate)[:-1]
        return float(share @ (values[:-1] - lighter_mean) ** 2)


@compiled()
def _discounted_sums(terms: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """sums[k] = terms[k] + ratios[k - 1] sums[k - 1], in place: weighted sums that cannot underflow."""
    for k in range(1, len(terms)):
        terms[k] += ratios[k - 1] * terms[k - 1]
    return terms
