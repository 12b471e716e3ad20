"""The integral of the density: the mean of the weights p/q of the independence proposals."""

import math

import numpy as np

from metrowalk.sampling.proposal.points import effective_size

LEAST_SIZE = 200  # Effective importance draws, below which the weights' own spread is not known.


def log_evidence(log_weights: np.ndarray) -> tuple[float, float] | str:
    """The estimate and its standard error, or why there is none to trust."""
    top = log_weights.max(initial=-np.inf)
    weights = np.exp(log_weights.ravel() - top) if top > -np.inf else np.zeros(1)
    size = effective_size(weights)
    if size < LEAST_SIZE:
        return (
            f"The evidence cannot be trusted: its {log_weights.size:,} importance draws are worth only "
            f"{size:.0f} independent ones, and it needs {LEAST_SIZE}. Run again with a larger ess."
        )
    # The second term allows for a weight as large as the largest that this run happened to miss.
    variance = max(1 / size - 1 / weights.size, 0.0) + 1 / weights.sum() ** 2
    return float(top + math.log(weights.mean())), math.sqrt(variance)
