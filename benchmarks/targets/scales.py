"""Normal targets on awkward scales, given as emcee's users give them: a vector and a start."""

from dataclasses import replace

import numpy as np
from scipy import stats

from benchmarks.targets.exact import Target, marginal, of


def _normal(mean: list | np.ndarray, factor: np.ndarray, start: float = 0.0, offset: float = 0.0) -> Target:
    """The law of `mean + factor @ z`. The last whitened coordinate shows an error in the correlations."""
    mean, size = np.asarray(mean, dtype=float), len(mean)
    whiten, sd = np.linalg.inv(factor), np.linalg.norm(factor, axis=1)

    def log_density(x):
        z = whiten @ (x - mean)
        return offset - 0.5 * (z @ z)

    answers = marginal("z[-1]", lambda draws: (draws["x"] - mean) @ whiten[-1], stats.norm())
    for i in sorted({0, size // 3, 2 * size // 3, size - 1}):
        answers += marginal(f"x[{i}]", of("x", i), stats.norm(mean[i], sd[i]))
    log_evidence = offset + size / 2 * np.log(2 * np.pi) + np.linalg.slogdet(factor).logabsdet
    return Target(log_density, [start] * size, answers, log_evidence)


def tiny_and_huge() -> Target:
    return replace(_normal([0, 0], np.diag([1e-12, 1e12])), rotatable=False)


def far_mean() -> Target:
    return _normal([1e9], np.eye(1))


def far_start() -> Target:
    return _normal([0, 0, 0], np.eye(3), start=1000.0)


def thin_ridge() -> Target:
    return _normal([1, 2], np.linalg.cholesky([[1, 0.999999], [0.999999, 1]]))


def large_offset() -> Target:
    return _normal([1, 2], np.eye(2), offset=-1e9)


def normal50() -> Target:
    """Neighbours correlate at 0.9, and the SDs run from 0.1 to 10."""
    index = np.arange(50)
    factor = np.linalg.cholesky(0.9 ** np.abs(index[:, None] - index))
    return _normal(3 * np.sin(index), np.geomspace(0.1, 10, 50)[:, None] * factor)


TARGETS = [tiny_and_huge, far_mean, far_start, thin_ridge, large_offset, normal50]
