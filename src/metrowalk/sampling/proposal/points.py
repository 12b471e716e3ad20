"""Weighted points: their effective size, their moments and their clusters, and fewer that stand for them."""

import numpy as np

EM_STEPS = 12


def effective_size(weight: np.ndarray) -> float:
    """Kish's."""
    return float(weight.sum() ** 2 / (weight @ weight + 1e-300))


def quantiles(values: np.ndarray, weight: np.ndarray, shares: list[float]) -> np.ndarray:
    order = np.argsort(values)
    below = np.cumsum(weight[order])
    return values[order[np.minimum(np.searchsorted(below, np.multiply(shares, below[-1])), len(order) - 1)]]


def thinned(weight: np.ndarray, count: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` rows by systematic sampling, and the chance that each had of being among them."""
    chance = np.minimum(1, weight * (count / (weight.sum() + 1e-300)))
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + rng.random()), prepend=0))
    return rows, chance[rows]


def moments(
    u: np.ndarray, weight: np.ndarray, prior: np.ndarray, prior_size: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and a covariance factor, shrunk towards `prior` as if that came from so many points."""
    prior_size = len(prior) ** 2 / 4 + 1 if prior_size is None else prior_size
    share, trust = weight / weight.sum(), 1 / (1 + prior_size / effective_size(weight))
    mean, used = share @ u, share > 1e-6 / len(u)
    return mean, np.hstack([(u[used] - mean).T * np.sqrt(trust * share[used]), np.sqrt(1 - trust) * prior])


def clusters(u: np.ndarray, weight: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Memberships (cluster, point) from EM for a mixture of normals, seeded as in k-means++."""
    x, d = (u - u.mean(axis=0)) / (u.std(axis=0) + 1e-300), u.shape[1]
    distances, odds = np.empty((count, len(x))), weight
    for k in range(count):
        distances[k] = ((x - x[rng.choice(len(x), p=odds / odds.sum())]) ** 2).sum(axis=1)
        odds = weight * np.minimum(distances[: k + 1].min(axis=0), 25 * d) + 1e-300
    membership, weight = (
        1.0 * (distances == distances.min(axis=0)),
        weight * effective_size(weight) / weight.sum(),
    )
    for _ in range(EM_STEPS if count > 1 else 0):
        for k in range(count):
            own = membership[k] * weight + 1e-300
            offset = x - own @ x / own.sum()
            covariance = (offset.T * own) @ offset / own.sum()
            covariance += np.diag(covariance.diagonal() * (1e-9 + d / (1 + own.sum())) + 1e-12)
            lower = np.linalg.cholesky(covariance)
            z = offset @ np.linalg.inv(lower).T
            distances[k] = (
                np.log(own.sum()) - np.log(lower.diagonal()).sum() - np.einsum("ij,ij->i", z, z) / 2
            )
        membership = np.exp(distances - distances.max(axis=0))
        membership /= membership.sum(axis=0)
    return membership
