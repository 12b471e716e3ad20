"""One interface to frozen SciPy distributions, SciPy's newer random variables, and the user's own."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

Function = Callable[[np.ndarray], np.ndarray]

FORMS = (
    "a frozen scipy.stats distribution such as stats.norm(0, 10), one of SciPy's random variables, or an "
    "object with logpdf (or logpmf) and ppf"
)


@dataclass(frozen=True, eq=False)
class Distribution:
    """Of one scalar. Its functions take vectors."""

    log_density: Function
    quantile: Function
    cdf: Function | None
    lower: float
    upper: float
    discrete: bool


def is_distribution(value: Any) -> bool:
    return hasattr(value, "logpdf") or hasattr(value, "logpmf")


def family(prior: Any) -> str:
    """SciPy's name for a frozen distribution. The classes of the multivariate ones are private."""
    return str(getattr(getattr(prior, "dist", None), "name", type(prior).__name__.removesuffix("_frozen")))


def scalar_distributions(prior: Any) -> np.ndarray:
    """A `Distribution` for each entry, in the shape of the prior's arguments. Equal entries share one."""
    quantile = getattr(prior, "ppf", None) or getattr(prior, "icdf", None)
    if not is_distribution(prior) or quantile is None:
        raise TypeError(
            f"A prior must be {FORMS}, not {prior!r}. Of the multivariate distributions, stats.dirichlet and "
            "stats.multivariate_normal can be priors. For another, add its log density to your function."
        )
    try:
        median = _quietly(quantile, 0.5)
    except TypeError as error:
        raise TypeError(f"A prior needs its arguments, as in stats.gamma(2), but: {error}") from None
    if np.isnan(median).any():
        raise ValueError(
            f"The {family(prior)} prior has no median, so its arguments are not valid. SciPy's take a "
            "location and a scale above 0: stats.uniform(2, 3) is from 2 to 5."
        )
    discrete = hasattr(prior, "logpmf")
    if discrete and hasattr(prior, "logpdf"):  # SciPy's newer random variables have both.
        discrete = bool((_quietly(prior.logpmf, median) > -np.inf).all())
    if discrete and (median != np.round(median)).any():
        raise ValueError(f"A discrete prior must be on the integers, but this one has the median {median}.")
    ends = prior.support() if callable(getattr(prior, "support", None)) else map(quantile, (0.0, 1.0))
    with np.errstate(all="ignore"):
        lower, upper = (np.broadcast_to(np.asarray(end, float), median.shape) for end in ends)
    lower, upper = np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
    names = "logpmf" if discrete else "logpdf", "ppf" if hasattr(prior, "ppf") else "icdf", "cdf"

    @cache
    def one(key: tuple[Any, ...], low: float, high: float) -> Distribution:
        functions: list[Any] = [_method(prior, name, key, median.ndim) for name in names]
        return Distribution(functions[0], functions[1], functions[2], low, high, discrete)

    found = np.empty(median.shape, object)
    for index in np.ndindex(median.shape):
        key: tuple[Any, ...] = index
        if index and _is_frozen(prior):
            key = tuple(np.broadcast_to(a, median.shape)[index] for a in (*prior.args, *prior.kwds.values()))
        found[index] = one(key, float(lower[index]), float(upper[index]))
    return found


def _is_frozen(prior: Any) -> bool:
    return type(prior).__module__.startswith("scipy.") and hasattr(prior, "kwds")


def _method(prior: Any, name: str, key: tuple[Any, ...], axes: int) -> Function | None:
    """`key` picks one entry: by its arguments for a frozen distribution, and otherwise by its index."""
    if not hasattr(prior, name):
        return None
    if axes and _is_frozen(prior):
        args, keywords = key[: len(prior.args)], dict(zip(prior.kwds, key[len(prior.args) :], strict=True))
        return partial(_quietly, lambda x: getattr(prior.dist, name)(x, *args, **keywords))
    method = getattr(prior, name)
    if axes:
        return lambda x: _quietly(method, x.reshape(-1, *[1] * axes))[:, *key]
    return partial(_on_vector, method)


def _on_vector(method: Callable[[Any], Any], x: np.ndarray) -> np.ndarray:
    """The user's method may be written for one number, with `if` and `math`."""
    try:
        return np.broadcast_to(_quietly(method, x), x.shape)
    except (TypeError, ValueError):
        return np.array([_on_number(method, value) for value in x.tolist()])


def _on_number(method: Callable[[Any], Any], x: float) -> float:
    try:
        return float(method(x))
    except (ArithmeticError, ValueError):  # Far in a tail, where NumPy would give inf or NaN.
        return np.nan


def _quietly(function: Callable[[Any], Any], x: Any) -> np.ndarray:
    """We ask far into the tails, where overflow is expected."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return np.asarray(function(x), float)
