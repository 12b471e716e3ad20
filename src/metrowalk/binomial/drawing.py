"""Draw one group's θ, by the default run or by the user's own proposal."""

import math
import warnings
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

import metrowalk as mw
from metrowalk.binomial.posterior import Posterior
from metrowalk.binomial.request import Request
from metrowalk.binomial.tabulated import draw_tabulated
from metrowalk.results.diagnostics import diagnose
from metrowalk.results.result import NotConverged, Result

MOST_THINNING = 500  # With two draws kept for each effective one, this is the sampler's usual budget.


def draw(posterior: Posterior, request: Request, rng: np.random.Generator) -> Result:
    """A run of `theta`, with the log of prior times likelihood at each draw. It may not have converged.

    An exception that ends it has the draws of `theta` so far as its `result`.
    """
    run = (draw_tabulated if request.proposal is None else _walk)(posterior, request, rng)
    if posterior.prior_excludes_data:
        note = (
            "The prior is zero at the observed share of successes, so the posterior cannot follow the data."
        )
        run = replace(run, notes=[*run.notes, note])
    return run


def draw_to_length(posterior: Posterior, request: Request, rng: np.random.Generator) -> Result:
    """Draws of `request.shape`, as groups must share: a longer run, thinned, if those are too few."""
    every, evaluations, wanted, length = 1, 0, request.ess or 0, request.shape[1]
    while True:
        run = draw(posterior, replace(request, draws=every * length), rng)
        evaluations += run.evaluations
        theta = run["theta"][:, ::every]
        if run.converged and every == 1:
            return run
        ess = _ess(theta)
        if (run.converged and ess >= wanted) or every == MOST_THINNING:
            break
        every = min(math.ceil(every * max(2, 1.5 * wanted / ess)), MOST_THINNING)
    short = [f"theta has {ess:.0f} effective draws, short of {wanted}."] if ess < wanted else []
    # Only someone who studies a proposal needs to know that its trace was thinned.
    thinned = (
        [] if request.proposal is None else [f"One draw in {every} was kept, to match the other groups."]
    )
    return replace(
        run,
        draws={"theta": theta},
        log_density=run.log_density[:, ::every],
        evaluations=evaluations,
        problems=run.problems or short,
        notes=run.notes + thinned,
    )


def _ess(draws: np.ndarray) -> float:
    found = diagnose([draws], [None])
    return float(np.nan_to_num(np.minimum(found.ess_bulk[0], found.ess_tail[0]), nan=1))


def _start(posterior: Posterior, start: float | None) -> float:
    if start is None:
        return float(np.clip(expit(posterior.start()), 1e-300, np.nextafter(1, 0)))
    if posterior.log_density(logit([start]))[0] == -np.inf:
        raise ValueError(f"start is {start}, where the prior is zero. Start where it is not.")
    return start


def _walk(posterior: Posterior, request: Request, rng: np.random.Generator) -> Result:
    """A run of `sample` with the user's proposal, checked against the quadrature."""
    options = {name: value for name, value in vars(request).items() if name != "start"}
    params = {"theta": mw.Real(0, 1, start=_start(posterior, request.start))}
    with warnings.catch_warnings():
        # A short run's problems are in its result, and `proportion` gives one warning for all groups.
        warnings.filterwarnings("ignore", ".*converge")
        try:
            run = mw.sample(
                lambda theta: posterior.log_density(logit(theta)), params, vectorized=True, rng=rng, **options
            )
        except NotConverged as error:
            return error.result
    if not run.converged:
        return run
    misplaced = posterior.misplaced(logit(run["theta"]), _ess(run["theta"]))
    return replace(
        run, problems=[f"{text} Take longer steps, or leave proposal unset." for text in misplaced]
    )
