"""One group's posterior as a function, and what quadrature tells of it before any draw is made."""

import numpy as np
from scipy.special import expit

from metrowalk.binomial.curve import Curve
from metrowalk.binomial.grid import NEGLIGIBLE, Grid, resolve
from metrowalk.binomial.prior import EDGES, Prior, log_jacobian, log_likelihood

LIKELIHOOD_NODES = np.linspace(-8, 8, 257)  # In SDs from the likelihood's peak.
# Independent draws stray this far from their distribution function, in units of 1/√n, once in 1e10 runs.
WORST_DISTANCE = 3.5
FLAT = 1e-9  # Log densities this close are equal but for rounding.
FLAT_MASS = 0.05  # Equally high points with this much mass between them make no one mode.


class Posterior:
    def __init__(self, prior: Prior, successes: int, trials: int) -> None:
        self.prior, self.successes, self.failures = prior, float(successes), float(trials - successes)
        z, f = self.successes + 1, self.failures + 1
        likely = np.log(z / f) + np.sqrt(1 / z + 1 / f) * LIKELIHOOD_NODES
        self.grid = resolve(self.log_odds_density, np.union1d(prior.grid.nodes, likely))
        if not self.grid.is_closed:
            end = int(self.grid.log_values[-1] > self.grid.log_values[0])
            raise ValueError(
                f"prior is improper, and after {successes} of {trials} so is the posterior: its mass near "
                f"θ = {end} is infinite. Use a proper prior."
            )
        self.cumulative = self.grid.cumulative()
        self.prior_excludes_data = trials > 0 and prior.log_density(np.log([z / f]))[0] == -np.inf

    def log_density(self, log_odds: np.ndarray) -> np.ndarray:
        """Prior times likelihood: a log density of θ, at these log odds."""
        return log_likelihood(log_odds, self.successes, self.failures) + self.prior.log_density(log_odds)

    def log_odds_density(self, log_odds: np.ndarray) -> np.ndarray:
        """The same as a log density of the log odds, whose Jacobian is one more success and failure."""
        return log_likelihood(log_odds, self.successes + 1, self.failures + 1) + self.prior.log_density(
            log_odds
        )

    def median(self) -> float:
        """As log odds."""
        return float(self.grid.nodes[np.searchsorted(self.cumulative, 0.5)])

    def start(self) -> float:
        """The log odds of the median of the heaviest hill between two valleys."""
        values = np.maximum(self.grid.log_values, self.grid.log_values.max() - NEGLIGIBLE)
        valleys = 1 + np.flatnonzero((values[1:-1] <= values[:-2]) & (values[1:-1] < values[2:]))
        cuts = self.cumulative[np.r_[0, valleys, -1]]
        hill = np.argmax(np.diff(cuts))
        return float(self.grid.nodes[np.searchsorted(self.cumulative, cuts[hill : hill + 2].mean())])

    def misplaced(self, log_odds: np.ndarray, ess: float) -> list[str]:
        """A problem, if these draws stray from the distribution function by more than chance allows."""
        shares = np.searchsorted(np.sort(log_odds, axis=None), self.grid.nodes) / log_odds.size
        distance = np.abs(shares - self.cumulative).max()
        if distance <= WORST_DISTANCE / np.sqrt(ess):
            return []
        return [
            f"The draws of theta put {distance:.1%} of the posterior's mass in the wrong place, so the "
            "chains missed part of it."
        ]

    def mode(self) -> float:
        """The θ of the highest density, or NaN where the top is flat."""
        nodes = np.clip(self.grid.nodes, EDGES[0], -EDGES[0])
        heights = self.log_density(nodes)
        highest = np.flatnonzero(heights >= heights.max() - FLAT)
        at_zero, at_one = highest[0] == 0, highest[-1] == nodes.size - 1
        shares = self.cumulative[highest[np.abs(nodes[highest]) < -EDGES[0]]]
        if (at_zero and at_one) or (shares.size and np.ptp(shares) > FLAT_MASS):
            return np.nan
        if at_zero or at_one:
            return float(at_one)
        for _ in range(2):
            top = np.clip(np.argmax(heights), 1, nodes.size - 2)
            nodes = np.union1d(np.linspace(nodes[top - 1], nodes[top + 1], 200), nodes[top])
            heights = self.log_density(nodes)
        return float(expit(nodes[np.argmax(heights)]))

    def curve(self) -> Curve:
        """The normalised density of θ, without the nodes where it has no mass."""
        weighty = self.grid.log_values > self.grid.log_values.max() - NEGLIGIBLE
        return to_curve(
            self.grid, self.grid.log_integral, weighty | np.roll(weighty, 1) | np.roll(weighty, -1)
        )


def to_curve(grid: Grid, log_mass: float, wanted: np.ndarray | bool = True) -> Curve:
    """A grid on the log odds as a curve from θ = 0 to θ = 1."""
    inside = np.abs(grid.nodes) < -EDGES[0]
    ends = np.flatnonzero(inside)[[0, -1]]
    kept = np.flatnonzero(inside & wanted)
    theta, first = np.unique(np.r_[0.0, 1.0, expit(grid.nodes[kept])], return_index=True)
    kept = np.r_[ends, kept][first]
    return Curve(theta, grid.log_values[kept] - log_jacobian(grid.nodes[kept]) - log_mass)
