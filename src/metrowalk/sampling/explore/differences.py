"""The curvature of the log density, by finite differences."""

from collections.abc import Callable

import numpy as np

LogDensity = Callable[[np.ndarray], np.ndarray]

BATCH = 2**21  # Numbers in one batch of points, to bound its memory.


def both_ways(log_density: LogDensity, point: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points `point` ± each row of `steps`, and their log densities, with the sign as the first axis."""
    points = point[..., None, :] + np.array([steps, -steps])
    return points, log_density(points)


def hessians(
    log_density: LogDensity,
    points: np.ndarray,
    log_p: np.ndarray,
    steps: np.ndarray,
    linked: np.ndarray | None = None,
) -> np.ndarray:
    """The Hessian at each point, in units of the rows of `steps`.

    Only the pairs that are `linked` are measured, each by one call. Their signs vary, so that their errors
    do not add up.
    """
    count = len(steps)
    i, j = np.nonzero(np.triu(np.ones((count, count)) if linked is None else linked, 1))
    sides = np.random.default_rng(0).integers(2, size=(2, len(i)))
    every = np.concatenate([steps, -steps, 0 * steps[:1]])
    first = np.append(np.arange(2 * count), i + count * sides[0])
    second = np.append(np.full(2 * count, -1), j + count * sides[1])
    rows = BATCH // points.size + 2 * count
    batches = (every[first[n : n + rows]] + every[second[n : n + rows]] for n in range(0, len(first), rows))
    rise = np.hstack([log_density(points[:, None] + batch) for batch in batches]) - log_p[:, None]
    up, down, pairs = np.split(rise, [count, 2 * count], axis=1)
    hessian = np.zeros((len(points), count, count))
    hessian[:, range(count), range(count)] = up + down
    mixed = pairs - rise[:, first[2 * count :]] - rise[:, second[2 * count :]]
    hessian[:, i, j] = hessian[:, j, i] = mixed * np.where(sides[0] == sides[1], 1, -1)
    return hessian


def conditional_sds(cov_factor: np.ndarray) -> np.ndarray:
    """Of each coordinate given all the others, for the covariance factor `cov_factor`."""
    size = np.linalg.norm(cov_factor, axis=1)
    return size / np.linalg.norm(np.linalg.pinv(np.nan_to_num(cov_factor / size[:, None])), axis=0)


def on_own_axes(
    log_density: LogDensity,
    point: np.ndarray,
    log_p: float,
    cov_factor: np.ndarray,
    span: float,
    linked: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The second differences along the user's axes, and the Hessian in the units of `cov_factor`."""
    steps = span * conditional_sds(cov_factor)
    differences = hessians(log_density, point[None], np.array([log_p]), np.diag(steps), linked)[0]
    return differences, (cov_factor.T / steps) @ differences @ (cov_factor / steps[:, None])
