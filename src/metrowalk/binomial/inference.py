"""`proportion`: check the input, sample each group, and gather the runs into one result."""

import numbers
import warnings
from collections.abc import Callable
from dataclasses import replace
from operator import length_hint
from typing import Any

import numpy as np
from tqdm import tqdm

from metrowalk.binomial.counts import Counts, read_counts
from metrowalk.binomial.drawing import draw, draw_to_length
from metrowalk.binomial.gathering import Group, gather
from metrowalk.binomial.posterior import Posterior
from metrowalk.binomial.prior import Prior
from metrowalk.binomial.request import Request
from metrowalk.binomial.result import Proportion
from metrowalk.floats import default_float_errors
from metrowalk.memory import require_memory
from metrowalk.parameters.kinds import whole_number
from metrowalk.results.result import NotConverged, Result

DEFAULT_ESS = 10_000  # Enough for the ends of a 95% HDI to be steady.
MOST_DRAWS = 250_000_000  # Over all groups: 2 GB, or 20,000 groups at the default ESS.
WALK_CHAINS = 32  # One step of all the chains is one call of the density, which costs no more for many.
# Peaks of memory, as measured.
BYTES_PER_RUNNING_DRAW = 90  # Of the one group that is being sampled and checked.
BYTES_PER_KEPT_DRAW = 8
BYTES_PER_CURVE = 80_000


def proportion(
    successes: Any,
    trials: Any,
    prior: Any = None,
    *,
    ess: int | None = None,
    draws: int | None = None,
    chains: int | None = None,
    proposal: Any = None,
    start: float | None = None,
    burn_in: int | None = None,
    rng: Any = None,
    progress: bool | None = None,
) -> Proportion:
    """Infer the chance of success, θ, from counts of successes and trials.

    Args:
        successes, trials: Two counts, or one of each for every group, as sequences, Series or mappings.
        prior: A frozen SciPy distribution, a function of θ, or a table {θ: value}. It is a density, not a
            log density, and need not be normalised. None is uniform.
        proposal: None tabulates the posterior. `RandomWalk(sd)` takes the textbook's normal steps in θ.
        start: The θ where a `proposal` starts. By default, the middle of the posterior's heaviest peak.
        ess: The effective draws that each group must reach; 10,000 unless `draws` is given.
        draws, chains, burn_in, rng, progress: As for `sample`, for each group.

    Raises:
        NotConverged: The draws of some group failed their checks; its `.result` holds them all. Any other
            exception that ends a run, Ctrl-C included, has the groups done so far as its `.result`.
    """
    _check_start(start, proposal)
    if ess is None and draws is None:
        ess = DEFAULT_ESS
        chains = WALK_CHAINS if chains is None and proposal is not None else chains
    request = Request(
        ess=None if ess is None else whole_number(ess, "ess", 1),
        draws=None if draws is None else whole_number(draws, "draws", 1),
        chains=None if chains is None else whole_number(chains, "chains", 1),
        proposal=proposal,
        start=start,
        burn_in=None if burn_in is None else whole_number(burn_in, "burn_in", 0),
        progress=progress,
    )
    _require_room(max(length_hint(successes), length_hint(trials)), request)  # Reading millions is slow.
    counts = read_counts(successes, trials)
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be None, a seed from 0 up or a NumPy Generator, not {rng!r}.") from None
    result = _infer(counts, Prior(prior), request, generator)
    if not result.converged:
        if draws is None:
            raise NotConverged(result)
        warnings.warn(
            f"The run did not converge. {' '.join(result.problems[:3])}", RuntimeWarning, stacklevel=2
        )
    return result


def _check_start(start: float | None, proposal: Any) -> None:
    if start is None:
        return
    if proposal is None:
        raise ValueError("start is for your own proposal, such as RandomWalk(0.2). The default needs none.")
    if not isinstance(start, numbers.Real) or not 0 < start < 1:
        raise ValueError(f"start must lie strictly between 0 and 1, such as 0.01, not {start!r}.")


def _require_room(groups: int, request: Request) -> None:
    """`groups` is 0 for a single proportion."""
    chains, length = request.shape
    kept = chains * length
    running = kept + chains * (request.burn_in or 0)
    what = f"{groups:,} groups of {kept:,} draws" if groups > 1 else f"A run of {running:,} draws"
    less = "a shorter burn-in" if running > 2 * kept else "fewer draws" if request.draws else "a smaller ess"
    cure = f"Ask for {less}{', or give fewer groups at a time' * (groups > 1)}."
    size = BYTES_PER_RUNNING_DRAW * running + groups * (BYTES_PER_KEPT_DRAW * kept + BYTES_PER_CURVE)
    require_memory(size, what, cure)
    if groups * kept > MOST_DRAWS:
        raise ValueError(f"{what} would exceed the limit of {MOST_DRAWS:,} draws. {cure}")


@default_float_errors
def _infer(counts: Counts, prior: Prior, request: Request, rng: np.random.Generator) -> Proportion:
    """Groups are independent, so each gets a run of its own."""
    draw_group = _drawer(counts, request, rng)
    pairs = list(zip(counts.successes.tolist(), counts.trials.tolist(), strict=True))
    groups: list[Group] = []
    theta, log_density = np.empty((len(pairs), *request.shape)), np.zeros(())
    hidden = len(pairs) == 1 or request.hides_bar
    try:
        for pair in tqdm(pairs, unit=" groups", delay=1, leave=False, disable=hidden):
            posterior = Posterior(prior, *pair)
            run = draw_group(posterior)
            if len(pairs) == 1:  # A single walk is as long as it needs to be.
                theta = run["theta"][None]
            else:
                theta[len(groups)] = run["theta"]
            groups, log_density = [*groups, Group.of(posterior, run)], log_density + run.log_density
        return gather(counts, prior, groups, theta, log_density, request.draws)
    except BaseException as error:
        stopped = f"{type(error).__name__} stopped the run after {len(groups):,} of {len(pairs):,} groups."
        problems = [] if counts.labels is None else [stopped]
        # A run that was cut short is shorter than the others, so it is kept only where there are none.
        cut_short = vars(error).pop("result", None)
        if not groups and isinstance(cut_short, Result):
            groups, log_density = [Group.of(posterior, cut_short)], cut_short.log_density
            theta = cut_short["theta"][None]
        if groups:
            so_far = gather(counts, prior, groups, theta, log_density, request.draws)
            vars(error)["result"] = replace(so_far, problems=problems + so_far.problems)
        raise


def _drawer(counts: Counts, request: Request, rng: np.random.Generator) -> Callable[[Posterior], Result]:
    if counts.labels is None:
        draw_one = draw if request.draws or request.proposal is not None else draw_to_length
        return lambda posterior: draw_one(posterior, request, rng)
    each = replace(request, chains=request.shape[0], progress=False)
    draw_each = draw if request.draws else draw_to_length
    return lambda posterior: replace(draw_each(posterior, each, rng), warm_up={})
