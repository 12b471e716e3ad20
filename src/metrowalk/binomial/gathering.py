"""Gather the groups' runs, and what quadrature found, into one `Proportion`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metrowalk.binomial.counts import Counts
from metrowalk.binomial.curve import Curve
from metrowalk.binomial.posterior import Posterior, to_curve
from metrowalk.binomial.prior import Prior
from metrowalk.binomial.result import Proportion
from metrowalk.results.result import Result

IMPROPER = "The prior is improper: its integral is infinite, so there is no evidence. Use a proper prior."
UNFINISHED = "The evidence needs every group, and the run was stopped before its last."


@dataclass(frozen=True)
class Group:
    """What is kept of one group beside its draws, which go straight into the array that all groups share."""

    run: Result
    curve: Curve
    mode: float
    log_integral: float
    error: float

    @classmethod
    def of(cls, posterior: Posterior, run: Result) -> Self:
        grid, run = posterior.grid, replace(run, draws={}, log_density=np.empty(0))
        return cls(run, posterior.curve(), posterior.mode(), grid.log_integral, grid.error)


def gather(
    counts: Counts,
    prior: Prior,
    groups: list[Group],
    theta: np.ndarray,
    log_density: np.ndarray,
    draws: int | None,
) -> Proportion:
    """`groups` are the first of `counts`, or all, with a row of `theta` each. `log_density` is their sum."""
    runs, done = [group.run for group in groups], len(groups)
    is_proper = prior.grid.is_closed
    log_mass = prior.grid.log_integral if is_proper else 0.0
    curves = [to_curve(prior.grid, log_mass), *(group.curve for group in groups)]
    log_evidences = np.array([group.log_integral for group in groups]) - (log_mass if is_proper else np.nan)
    evidence = float(log_evidences.sum()), float(sum(group.error + prior.grid.error for group in groups))
    labels = None if counts.labels is None else counts.labels[:done]
    prefixes = [""] if labels is None else [f"Group {label!r}: " for label in labels]
    return Proportion(
        draws={"theta": theta[0] if labels is None else np.moveaxis(theta[:done], 0, 2)},
        log_density=log_density,
        evaluations=sum(run.evaluations for run in runs),
        acceptance_rate=float(np.mean([run.acceptance_rate for run in runs])),
        problems=[prefix + text for prefix, run in zip(prefixes, runs, strict=True) for text in run.problems],
        notes=[prefix + text for prefix, run in zip(prefixes, runs, strict=True) for text in run.notes],
        labels={} if labels is None else {"theta": labels},
        warm_up=runs[0].warm_up if labels is None else {},
        burn_in=max(run.burn_in for run in runs),
        evidence=IMPROPER if not is_proper else UNFINISHED if done < counts.trials.size else evidence,
        settings=runs[0].settings | {"draws": draws},
        successes=counts.successes[:done],
        trials=counts.trials[:done],
        modes=np.array([group.mode for group in groups]),
        log_evidences=log_evidences,
        curve_theta=np.concatenate([curve.theta for curve in curves]),
        curve_log_density=np.concatenate([curve.log_density for curve in curves]),
    )
