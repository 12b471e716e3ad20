"""A plain baseline: preconditioned Crank-Nicolson steps about a Student t, refitted to the draws each epoch.

It starts from BFGS's optimum and curvature. It has no search for modes, and no check but the ESS.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from arviz_stats.base import array_stats
from scipy import linalg, optimize

from benchmarks.targets.exact import Target

CHAINS = 32
FREEDOM = 30
ACCEPTANCE = 0.28  # What the step's size is tuned to, before each epoch's draws.
TUNING_STEPS = 20
FIRST_STEPS = 30
GROWTH = 1.5
MOST_STORED = 500  # Draws a chain in an epoch; longer ones are thinned.


@dataclass
class Pcn:
    """Draws from a target whose start vector has no bounds but lower ones, and counts its `calls`."""

    target: Target
    rng: np.random.Generator
    climb: bool = True  # False for a density with no peak, such as a centred hierarchy's.
    calls: int = 0
    _lower: np.ndarray = field(init=False)
    _logs: np.ndarray = field(init=False)  # The coordinates of u that are logs of x less its bound.

    def __post_init__(self) -> None:
        lower = np.array([pair[0] for pair in self.target.options.get("bounds", [])], dtype=float)
        self._logs = np.flatnonzero(np.isfinite(lower))
        self._lower = lower[self._logs]

    def _constrained(self, u: np.ndarray) -> np.ndarray:
        x = u.copy()
        x[..., self._logs] = self._lower + np.exp(np.clip(u[..., self._logs], -30, 30))
        return x

    def _log_densities(self, u: np.ndarray) -> np.ndarray:
        self.calls += len(u)
        return np.array(list(map(self.target.log_density, self._constrained(u)))) + u[:, self._logs].sum(
            axis=1
        )

    def _first_fit(self) -> tuple[np.ndarray, np.ndarray]:
        u = np.array(self.target.params, dtype=float)
        u[self._logs] = np.log(u[self._logs] - self._lower)
        if not self.climb:
            return u, 0.3 * np.eye(len(u))
        options = {"maxiter": 3 * len(u), "gtol": 0.01}
        top = optimize.minimize(lambda u: -self._log_densities(u[None])[0], u, method="BFGS", options=options)
        return top.x, (top.hess_inv + top.hess_inv.T) / 2

    def _stepper(
        self, u: np.ndarray, log_p: np.ndarray, mean: np.ndarray, covariance: np.ndarray
    ) -> Callable[[float], float]:
        """A function that moves `u` and `log_p` in place by a step of an angle, and gives the share accepted.

        The t is a normal whose variance is inverse gamma. Drawing that variance given the state, and then
        turning toward a fresh normal draw, is reversible for the t.
        """
        factor, rng, size = np.linalg.cholesky(covariance), self.rng, len(mean)
        z = linalg.solve_triangular(factor, (u - mean).T, lower=True).T

        def step(angle: float) -> float:
            reach = FREEDOM + np.sum(z * z, axis=1)
            noise = np.sqrt(reach / rng.chisquare(FREEDOM + size, CHAINS))[:, None] * rng.normal(size=z.shape)
            turned = np.cos(angle) * z + np.sin(angle) * noise
            candidates = mean + turned @ factor.T
            values = self._log_densities(candidates)
            hastings = (FREEDOM + size) / 2 * np.log((FREEDOM + np.sum(turned * turned, axis=1)) / reach)
            moved = np.log(rng.random(CHAINS)) < values - log_p + hastings
            z[moved], u[moved], log_p[moved] = turned[moved], candidates[moved], values[moved]
            return float(moved.mean())

        return step

    def run(self, ess: float) -> np.ndarray:
        """(chain, draw, coordinate) draws from one proposal, whose least bulk and tail ESS reach `ess`."""
        mean, covariance = self._first_fit()
        size = len(mean)
        u = mean + 0.3 * self.rng.normal(size=(CHAINS, size)) @ np.linalg.cholesky(covariance).T
        log_p, angle, steps, pool = self._log_densities(u), 0.3, FIRST_STEPS, np.empty((0, size))
        while True:
            step, thinning, draws = self._stepper(u, log_p, mean, covariance), -(-steps // MOST_STORED), []
            for _ in range(TUNING_STEPS):
                angle = min(np.pi / 2, angle * np.exp(0.5 * (step(angle) - ACCEPTANCE)))
            wanted = steps // thinning
            while len(draws) < wanted:
                for _ in range(wanted - len(draws)):
                    for _ in range(thinning):
                        step(angle)
                    draws.append(u.copy())
                stacked = np.stack(draws, axis=1)
                reached = _least_ess(stacked)
                if reached >= ess:
                    return self._constrained(stacked)
                if reached > ess / 2:  # Going on is now cheaper than a new epoch.
                    wanted = int(np.ceil(1.03 * wanted * ess / reached))
            pool = np.vstack([pool[len(pool) // 2 :], stacked.reshape(-1, size)])
            trust = reached / (reached + size / 2)
            mean = mean + (trust if reached < size else 1) * (pool.mean(axis=0) - mean)
            covariance = covariance + trust * (np.cov(pool.T) - covariance)
            steps = int(GROWTH * steps)


def _least_ess(draws: np.ndarray) -> float:
    axes = {"chain_axis": 0, "draw_axis": 1}
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    return float(np.nanmin([array_stats.ess(draws, **axes), tail]))
