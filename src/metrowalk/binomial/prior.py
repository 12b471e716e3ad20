"""The prior as a function of the log odds of θ, on which scale 1 - 1e-20 is as distinct as 1e-20."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from metrowalk.binomial.grid import resolve
from metrowalk.binomial.prior_forms import read_prior

# The prior is called between the outer two of these θ, which floats hold exactly. Beyond, it goes on as
# the power law through each pair: Beta(0.01, 0.01) has a third of its mass closer to 1 than any float.
EDGE_THETAS = np.array([2.0**-100, 2.0**-96, 1 - 2.0**-36, 1 - 2.0**-40])
EDGES = logit(EDGE_THETAS)
TAIL_NODES = np.geomspace(100, 1e9, 60)
SCAN_CELLS = 100_000  # A decimal grid, so that a spike at a round number is hit however narrow it is.
SCAN_LOG_ODDS_STEP = 0.005
THINNING = 64  # Of the scan, every 64th node is kept, and those where the prior turns.
MOST_POLES = 100  # More infinite values than this are a stretch of them, not single points.
WORST_ERROR = 1e-3


def log_likelihood(log_odds: np.ndarray, successes: float, failures: float) -> np.ndarray:
    """log θ^successes (1 - θ)^failures, at full precision near 0 and 1 alike."""
    size = np.abs(log_odds)
    with np.errstate(under="ignore"):
        log_likelier = -np.log1p(np.exp(-size))
        return (successes + failures) * log_likelier - size * np.where(log_odds < 0, successes, failures)


def log_jacobian(log_odds: np.ndarray) -> np.ndarray:
    """log θ(1 - θ): what turns a log density of θ into one of its log odds."""
    return log_likelihood(log_odds, 1, 1)


class Prior:
    """`grid` holds its density on the log odds, and is closed unless the prior is improper."""

    def __init__(self, prior: Any) -> None:
        with np.errstate(all="ignore"):
            self._given, landmarks = read_prior(prior)
            nodes = self._scan(landmarks)
            outer, inner = self._at(EDGE_THETAS)[[[0, 3], [1, 2]]]
            slopes = (outer - inner) / np.abs(EDGES[[0, 3]] - EDGES[[1, 2]])
        self._outward_slopes = np.where(np.isfinite(slopes), slopes, 0)
        self.grid = resolve(lambda u: self.log_density(u) + log_jacobian(u), nodes)
        if self.grid.is_closed and self.grid.error > WORST_ERROR:
            raise ValueError("prior cannot be integrated: it is random, or rises too steeply to infinity.")

    def log_density(self, log_odds: np.ndarray) -> np.ndarray:
        """The log density of θ, as the user scaled it, at these log odds."""
        inside = np.minimum(np.maximum(log_odds, EDGES[0]), EDGES[-1])
        beyond = log_odds - inside
        below, above = self._outward_slopes
        return self._at(expit(inside)) + beyond * np.where(beyond < 0, -below, above)

    def _at(self, theta: np.ndarray, most_poles: float = np.inf) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = self._given(theta)
        if values.max() < np.inf:
            return values
        is_nan, is_pole = np.isnan(values), values == np.inf
        for fault, found, allowed in (("NaN", is_nan, 0), ("infinite", is_pole, most_poles)):
            if found.sum() > allowed:
                at = theta[found][np.argmin(np.abs(theta[found] - 0.5))]
                raise ValueError(f"prior is {fault} at θ = {at:.6g}. It must be a number, or 0, on (0, 1).")
        return np.where(is_pole, -np.inf, values)  # A single point holds no mass.

    def _scan(self, landmarks: np.ndarray) -> np.ndarray:
        """Sorted log odds that include every peak, dip and edge that a fine scan of the prior sees."""
        landmarks = logit(landmarks[(landmarks > EDGE_THETAS[0]) & (landmarks < EDGE_THETAS[-1])])
        decimals = logit(np.arange(1, SCAN_CELLS) / SCAN_CELLS)
        nodes = np.unique(np.r_[decimals, np.arange(EDGES[0], EDGES[-1], SCAN_LOG_ODDS_STEP), landmarks])
        values = self._at(expit(nodes), MOST_POLES)
        if values.max() == -np.inf:
            raise ValueError(
                "prior is zero everywhere between 0 and 1. If it is one very narrow spike, give it as a "
                "SciPy distribution or a table."
            )
        steps = np.diff(values)
        directions = (steps > 1e-9).astype(int) - (steps < -1e-9)
        turns = np.flatnonzero((directions[:-1] != directions[1:]) | np.isinf(steps[1:]))
        kept = [nodes[::THINNING], nodes[turns], nodes[turns + 1], nodes[turns + 2]]
        return np.unique(np.concatenate([*kept, landmarks, TAIL_NODES, -TAIL_NODES]))
