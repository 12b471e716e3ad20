"""Sample the posterior of an lmfit fit, with its bounds, fixed parameters and constraints."""

import copy
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import lmfit
import numpy as np

import metrowalk as mw

LOG_SIGMA = "__lnsigma"  # lmfit's own name for the log of an unknown noise level.
SCALARS = {"posterior": 1.0, "chi2": -0.5}  # From what an objective's one number is, to its log density.

_turn = threading.Lock()  # Parameters hold the values of the call in progress, so threads take turns.


def sample_fit(
    fit: lmfit.Minimizer,
    params: lmfit.Parameters | None = None,
    *,
    is_weighted: bool | None = None,
    float_behavior: str | None = None,
    priors: Mapping[str, Any] | None = None,
    **options: Any,
) -> mw.Result:
    """Draws of the varying parameters, with the constrained ones as by-products. `fit` is left as it is.

    Args:
        fit: What `Model.fit` returned, or a `Minimizer`.
        params: By default those of its last fit, or else those that it was made with.
        is_weighted: Whether the residuals are in units of their SDs. If not, the log of their common SD is
            sampled too, as `__lnsigma`. By default they are, except for a `Model` fitted without weights.
        float_behavior: For an objective that returns one number: "posterior" for a log density, or "chi2".
        priors: Priors by name, which are cut to the bounds. The other parameters are flat.
        options: For `metrowalk.sample`.
    """
    if not isinstance(fit, lmfit.Minimizer):
        raise TypeError(
            f"fit must be the result of Model.fit, or a Minimizer, not a {type(fit).__name__}. The result of "
            "lmfit.minimize lacks its function: give lmfit.Minimizer(function, result.params)."
        )
    if float_behavior not in (None, *SCALARS):
        raise ValueError(f"float_behavior must be 'posterior' or 'chi2', not {float_behavior!r}.")
    is_model = isinstance(fit, lmfit.model.ModelResult)
    if is_weighted is None:
        is_weighted = not is_model or fit.weights is not None
    if params is None:
        params = fit.params if is_model else getattr(fit, "result", fit).params
    params, function = copy.deepcopy(params), fit.userfcn
    if is_model:  # A NaN far from the posterior must reject that point, and not end the run.
        model = copy.copy(fit.model)
        model.nan_policy = "propagate"
        function = getattr(model, function.__name__)

    objective = _Objective(function, tuple(fit.userargs), dict(fit.userkws), params)
    first = objective.residuals()
    if first.size == 1:
        if float_behavior is None:
            raise ValueError(
                "The objective returns one number. Say which: float_behavior='chi2' or 'posterior'."
            )
        objective.factor = SCALARS[float_behavior]
    else:
        # Only what is missing at the fit is omitted. Otherwise a model could gain by turning to NaN.
        objective.kept = np.isfinite(first) if fit.nan_policy == "omit" else slice(None)
        objective.is_weighted = is_weighted
        if not is_weighted and LOG_SIGMA not in params:
            params.add(LOG_SIGMA, _log_root_mean_square(first[objective.kept]))
    return mw.sample(objective, _kinds(params, priors or {}), **options)


def _log_root_mean_square(residuals: np.ndarray) -> float:
    if not 0 < (mean_square := float(np.mean(residuals**2))) < math.inf:
        raise ValueError(f"The fit's mean squared residual is {mean_square}, which gives no level of noise.")
    return math.log(mean_square) / 2


def _kinds(params: lmfit.Parameters, priors: Mapping[str, Any]) -> dict[str, mw.Real]:
    varying = {name: p for name, p in params.items() if p.vary and not p.expr}
    if not varying:
        raise ValueError("No parameter of the fit varies, so there is nothing to sample.")
    if unknown := [name for name in priors if name not in varying]:
        raise ValueError(f"priors names {unknown}, but the parameters that vary are {list(varying)}.")
    kinds = {}
    for name, p in varying.items():
        kind = mw.Real(p.min, p.max, prior=priors.get(name))
        inside = kind.lower < p.value < kind.upper  # A fit may end on a bound, or outside a prior.
        kinds[name] = mw.Real(p.min, p.max, prior=kind.prior, start=p.value) if inside else kind
    return kinds


@dataclass
class _Objective:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    params: lmfit.Parameters
    factor: float | None = None  # For a function that returns one number.
    kept: np.ndarray | slice | None = None
    is_weighted: bool = True

    def residuals(self) -> np.ndarray:
        """A complex residual counts as two real ones, as in lmfit."""
        self.params.update_constraints()
        returned = np.ravel(self.function(self.params, *self.args, **self.keywords))
        return returned.astype(complex).view(float) if np.iscomplexobj(returned) else returned.astype(float)

    def __call__(self, /, **values: float) -> tuple[float, dict[str, float]]:
        with _turn:
            for name, value in values.items():
                self.params[name].value = value
            residuals = self.residuals()
            constrained = {name: p.value for name, p in self.params.items() if p.expr}
            log_sigma = 0.0 if self.is_weighted else self.params[LOG_SIGMA].value
        if self.factor is not None:
            return self.factor * residuals[0], constrained
        z = residuals[self.kept] * np.exp(-log_sigma)
        return -0.5 * z @ z - len(z) * (log_sigma + math.log(2 * math.pi) / 2), constrained
