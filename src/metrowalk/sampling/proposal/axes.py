"""Choose a component's axes, and their order."""

import numpy as np

from metrowalk.sampling.proposal.component import MIDDLE, Component
from metrowalk.sampling.proposal.points import effective_size

MEAN_WEIGHT = 0.2  # Of the mean Hessian beside its changes. Lines can undo what is constant.
SMOOTHING = 1e-3  # The square of an entry that is as good as 0.


def linear_factor(c: Component) -> np.ndarray:
    """A covariance factor: the linear part of the map from z to u."""
    return c.inverse @ np.linalg.solve(np.eye(c.dimension) - c.linear, np.diag(c.spline[1][:, MIDDLE]))


def turning_basis(hessians: np.ndarray, cov_factor: np.ndarray) -> np.ndarray:
    """Rows that measure the directions in which the curvature varies, from most to least.

    `hessians` are of the log density, in the units of `cov_factor`. Where the target is a product
    of laws along some axes, every Hessian is diagonal in those, and these are they.
    """
    size = np.linalg.norm(hessians, axis=(1, 2), keepdims=True)
    curvature, axes = np.linalg.eigh(-np.mean(hessians / size, axis=0) * np.median(size))
    whiten = axes / np.sqrt(np.maximum(abs(curvature), 0.2 * np.median(abs(curvature))))
    changes = whiten.T @ hessians @ whiten + np.eye(len(cov_factor))
    changes /= np.sqrt(np.linalg.norm(changes, axis=(1, 2), keepdims=True) + 1e-300)
    directions = np.linalg.eigh((changes @ changes).sum(axis=0))[1][:, ::-1]
    axes, unit = whiten @ directions, np.linalg.norm(cov_factor, axis=1)
    axes = axes @ _sparsest(axes.T @ hessians @ axes / size)
    return np.linalg.inv(cov_factor / unit[:, None] @ axes) / unit


def _sparsest(hessians: np.ndarray) -> np.ndarray:
    """The axes near the present ones in which the fewest entries of the `hessians` vary.

    A bend or a funnel leaves no axes on which they are diagonal, but on its own they are still mostly 0. The
    penalty is the group lasso's, over each entry's values, and the determinant keeps the axes apart.
    """
    d = hessians.shape[1]
    hessians = hessians / np.linalg.norm(hessians, axis=(1, 2), keepdims=True) * np.sqrt(d)
    if (np.triu(hessians, 1) ** 2).max() < SMOOTHING / 100:
        return np.eye(d)
    from scipy.optimize import minimize  # It takes longer to import than a small run takes.

    mean = hessians.mean(axis=0)
    changes = np.concatenate([hessians - mean, [MEAN_WEIGHT * mean]])

    def penalty(flat: np.ndarray) -> tuple[float, np.ndarray]:
        axes = flat.reshape(d, d)
        entries = axes.T @ (half := changes @ axes)
        size = np.sqrt((entries**2).mean(axis=0) + SMOOTHING)
        slope = (half @ (entries / size)).mean(axis=0) - np.linalg.inv(axes).T
        return size.sum() / 2 - np.linalg.slogdet(axes)[1], slope.ravel()

    best = minimize(penalty, np.eye(d).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 80})
    return np.asarray(best.x).reshape(d, d)


def drivers_first(v: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """An order of the columns of `v`, in which one that sets others' spread or mean comes first."""
    share, count = weight / weight.sum(), effective_size(weight)

    def standard(rows: np.ndarray) -> np.ndarray:
        rows = rows - (rows @ share)[:, None]
        return rows / np.sqrt(rows**2 @ share + 1e-300)[:, None]

    def gain(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Twice the log likelihood that a regression of each row on each column gains, net of noise."""
        explained = np.nan_to_num(((standard(rows) * share) @ standard(columns).T) ** 2)
        return np.maximum(-np.log1p(-np.minimum(explained, 0.9999)) - 2 / count, 0)

    plain = standard(v.T)
    residuals = standard(np.linalg.solve((plain * share) @ plain.T + 1e-12 * np.eye(len(plain)), plain))
    dependence = gain(np.log(residuals**2 + 0.01), np.arcsinh(plain / 2))
    for curve in plain**2, np.tanh(2 * plain):  # What a line leaves of an even and an odd bend.
        dependence += gain(residuals, curve - plain * ((curve * plain) @ share)[:, None])
    return np.argsort(dependence.sum(axis=1) - dependence.sum(axis=0), kind="stable")


def slopes(allowed: np.ndarray) -> int:
    return int(np.count_nonzero(np.tril(allowed, -1)))


def hubs_first(linked: np.ndarray, priority: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order in which each coordinate depends on few earlier ones: minimum degree elimination, reversed.

    `linked` says which pairs interact. In a tie a hub stays, a neighbour of the last one goes, or else the
    one of least `priority`.
    Return the rows of the identity in that order, and which coordinates then depend on which.
    """
    linked, left, order = linked | np.eye(len(linked), dtype=bool), np.ones(len(linked), bool), []
    degree, near = linked.sum(axis=1), np.zeros(len(linked), bool)
    ties = 0.55 * (degree > np.median(degree)) + 0.1 * np.argsort(np.argsort(priority)) / len(linked)
    while left.any():
        order.append(
            i := int(np.where(left, linked[:, left].sum(axis=1) + ties - 0.3 * near, np.inf).argmin())
        )
        left[i] = False
        near = linked[i] & left
        linked[np.ix_(near, near)] = True
    return np.eye(len(linked))[order[::-1]], linked[np.ix_(order[::-1], order[::-1])]
