"""Monte Carlo standard errors."""

import numpy as np

from metrowalk.results.autocorrelation import effective_size
from metrowalk.results.diagnostics import FEWEST_DRAWS, split


@np.errstate(all="ignore")
def standard_error(values: np.ndarray) -> float:
    """The Monte Carlo error of the mean of an array (chain, draw); NaN if it is constant or too short."""
    if values.shape[1] < FEWEST_DRAWS:
        return np.nan
    return float(values.std(ddof=1) / np.sqrt(effective_size(split(values))))


@np.errstate(all="ignore")
def quantile_error(ordered: np.ndarray, quantile: float, ess: float) -> float:
    """How far a quantile moves when the share of draws below it moves by its standard error."""
    if not ess > 0:
        return np.nan
    share = np.searchsorted(ordered, quantile) / ordered.size
    step = max(np.sqrt(share * (1 - share) / ess), 1 / ess)
    lower, upper = (np.clip([share - step, share + step], 0, 1) * (ordered.size - 1)).astype(int)
    return float(ordered[upper] - ordered[lower]) / 2
