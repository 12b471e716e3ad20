"""The map from the sampler's vector u to the user's values x, with its Jacobian, and the map back."""

import numpy as np

from metrowalk.compiling import compiled
from metrowalk.parameters.priors.table import log_prior

# How one entry of x comes from u.
PLAIN = 0  # x = u
INTEGER = 1  # x = u, rounded: an integer's probability is spread evenly over [x - 1/2, x + 1/2)
CIRCLE = 2  # x = u, wrapped; u stays in the one turn that begins at `cut`
ABOVE = 3  # x = lower + exp(u)
BELOW = 4  # x = upper - exp(u)
BETWEEN = 5  # x = lower + (upper - lower) logistic(u)
INCREMENT = 6  # x = previous x + exp(u)
STICK = 7  # x = logistic(u) of what the simplex has left
PLAIN_INCREMENT = 8  # x = u, above the previous x
PLAIN_STICK = 9  # x = u, taken from what the simplex has left
REST = 10  # x = what the simplex has left; it has no u

ENTRY = np.dtype([("kind", np.int64), ("lower", float), ("upper", float), ("cut", float)])


@compiled(_nrt=False, forceinline=True)
def constrain(entries: np.ndarray, priors: np.ndarray, u: np.ndarray, x: np.ndarray) -> float:
    """Fill `x`. Return log |dx/du| plus the log prior, or -inf if x is not strictly inside its bounds."""
    log_jacobian, left, i = 0.0, 1.0, 0
    for j in range(len(entries)):
        kind, lower, upper = entries[j]["kind"], entries[j]["lower"], entries[j]["upper"]
        if kind == REST:
            value, left = left, 1.0
        else:
            value = u[i]
            i += 1
        if kind in (PLAIN, REST):
            pass
        elif kind == INTEGER:
            value, lower, upper = np.floor(value + 0.5), lower - 1, upper + 1
        elif kind == CIRCLE:
            cut, period = entries[j]["cut"], upper - lower
            if value < cut or value >= cut + period:  # Never true while `cut` is NaN.
                return -np.inf
            value = lower + (value - lower) % period
            value, lower = (lower if value >= upper else value), -np.inf
        elif kind in (BETWEEN, STICK):
            odds = np.exp(-abs(value))
            near = odds / (1 + odds)  # Measured from the nearer end, where it keeps its precision.
            width = left if kind == STICK else upper - lower
            log_jacobian += np.log(width * near * (1 - near))
            if kind == STICK:
                value, left = (
                    (width * near, width * (1 - near)) if value < 0 else (width * (1 - near), width * near)
                )
            elif abs(value) < 1:
                value = (lower + upper) / 2 + width / 2 * np.tanh(value / 2)
            else:
                value = lower + width * near if value < 0 else upper - width * near
        elif kind == PLAIN_STICK:
            left -= value
        elif kind == PLAIN_INCREMENT:
            lower = x[j - 1]
        else:
            log_jacobian += value
            if kind == INCREMENT:
                lower = x[j - 1]
            value = upper - np.exp(value) if kind == BELOW else lower + np.exp(value)
        if not lower < value < upper:
            return -np.inf
        x[j] = value
    return log_jacobian + log_prior(priors, x) if priors[0] else log_jacobian


@compiled(_nrt=False)
def constrain_rows(
    entries: np.ndarray, priors: np.ndarray, u: np.ndarray, x: np.ndarray, log_jacobian: np.ndarray
) -> None:
    for row in range(len(u)):
        log_jacobian[row] = constrain(entries, priors, u[row], x[row])


@np.errstate(all="ignore")
def unconstrain(entries: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The u of each row of `x`. Outside the bounds it is NaN, or a point that `constrain` refuses."""
    u = np.array(x, dtype=float)
    kinds = entries["kind"]
    for j in np.flatnonzero(kinds > INTEGER):
        kind, lower, upper, cut = entries[j]
        if kind == CIRCLE and not np.isnan(cut):
            u[:, j] = cut + (x[:, j] - cut) % (upper - lower) % (upper - lower)  # The first % can round up.
        elif kind == ABOVE:
            u[:, j] = np.log(x[:, j] - lower)
        elif kind == BELOW:
            u[:, j] = np.log(upper - x[:, j])
        elif kind == BETWEEN:
            centred = (2 * x[:, j] - (lower + upper)) / (upper - lower)
            log_odds = np.log(x[:, j] - lower) - np.log(upper - x[:, j])
            u[:, j] = np.where(abs(centred) < 0.5, 2 * np.arctanh(centred), log_odds)
        elif kind == INCREMENT:
            u[:, j] = np.log(x[:, j] - x[:, j - 1])
        elif kind == STICK:
            end = j + np.argmax(kinds[j:] == REST)
            u[:, j] = np.log(x[:, j]) - np.log(x[:, j + 1 : end + 1].sum(axis=1))
    return np.ascontiguousarray(u[:, kinds != REST])
