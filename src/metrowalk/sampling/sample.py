"""`sample`: the public door. It checks the input, sets the run up, and hands back its result."""

import inspect
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike

from metrowalk.parameters.layout import Layout, named_layout
from metrowalk.parameters.vectors import cube_layout, vector_layout
from metrowalk.parameters.view import filling
from metrowalk.results.result import NotConverged, Result
from metrowalk.sampling.evaluation.density import Density
from metrowalk.sampling.explore.earlier import earlier_run
from metrowalk.sampling.explore.starts import UserStarts
from metrowalk.sampling.job import Job
from metrowalk.sampling.mcmc.epoch import require_room
from metrowalk.sampling.mcmc.jitted import is_jitted
from metrowalk.sampling.mcmc.random_walk import RandomWalk
from metrowalk.sampling.settings import CHAINS, CustomProposal, Settings, checked_settings
from metrowalk.sampling.workers.hiring import check_workers

MOST_LEARNED = 500  # Parameters. A fit's memory grows as their square, and its time faster.


@np.errstate(all="ignore")  # Whatever the user has set, our own overflows are meant.
def sample(
    log_density: Callable[..., Any],
    params: Mapping[str, Any] | Sequence[Any] | ArrayLike,
    *,
    bounds: Sequence[tuple[float | None, float | None]] | None = None,
    names: Sequence[str] | None = None,
    prior_transform: Callable[[np.ndarray], ArrayLike] | None = None,
    periodic: Sequence[int] | None = None,
    args: Sequence[Any] = (),
    starts: Any = None,
    ess: float | None = None,
    draws: int | None = None,
    chains: int | None = None,
    rng: Any = None,
    proposal: RandomWalk | CustomProposal | None = None,
    burn_in: int | None = None,
    vectorized: bool = False,
    noisy: bool = False,
    workers: int | Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    max_evaluations: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Draw from the distribution whose log density, up to a constant, is `log_density`.

    Args:
        log_density: Returns a number, or `(number, {name: value})` to keep by-products. One compiled with
            `numba.njit` runs inside the compiled loop.
        params: A mapping from names to priors or kinds (`Real`, `Integer`, `Circular`, `Simplex`, `Ordered`,
            `Fixed`), which arrive as keyword arguments after `args`. Or a start vector or a list of priors:
            the density gets one array, then `args`. With priors, `log_density` is the log likelihood.
        bounds: For a vector, a (lower, upper) pair for each entry. None is no bound; equal ones fix it.
        names: For a vector, a name for each entry.
        prior_transform: Maps the unit cube to the vector, as for dynesty. `params` is then its length.
        periodic: For a vector, the positions of the entries whose two ends are one place.
        args: A tuple of further arguments for the density.
        starts: Points to search from: rows, a function of `rng` that draws one, or an earlier `Result`.
        ess: Run until every parameter's bulk and tail ESS reach this (2000) and R-hat is at most 1.01.
        draws: Instead, exactly this many kept draws a chain. They count as converged at an ESS of 400.
        chains: 4, or more where the target calls for it.
        rng: A seed or generator, as `numpy.random.default_rng` takes.
        proposal: None learns one. Otherwise `RandomWalk(scale)`, or a function
            `(state, rng) -> (candidate, log q(state | candidate) - log q(candidate | state))`.
        burn_in: Draws to drop from each chain; None decides from the chains.
        vectorized: The density takes a leading batch axis, and returns one value a row.
        noisy: The exponential of the density's value is only an unbiased estimate, as from a particle
            filter. The draws are then exact pseudo-marginal Metropolis-Hastings.
        workers: A number of local workers, a `concurrent.futures.Executor`, or a Dask `Client`.
        checkpoint: A file in which the run is saved as it goes. The same call resumes it, and a larger
            `ess` or `draws` extends it.
        max_evaluations: The budget of calls; by default 1,000 for each effective draw asked for.
        progress: Whether to show a bar; by default, on a terminal or in a notebook.

    Raises:
        NotConverged: The draws failed their checks; its `.result` holds them. With `draws` the run
            returns and warns instead. Any other exception that ends a run has a `.result` too.
    """
    if not callable(log_density):
        raise TypeError(f"log_density must be a function, not {log_density!r}.")
    if not isinstance(args, tuple | list):
        raise TypeError(
            f"args must be a tuple, not a {type(args).__name__}. For one argument, write args=(data,)."
        )
    settings = checked_settings(ess, draws, chains, burn_in, proposal, max_evaluations, rng, noisy)
    layout = _layout(params, bounds, names, prior_transform, periodic, bool(vectorized), settings)
    settings = _without_fixed_entries(settings, layout)
    kept = settings.counted_steps * (settings.chains or CHAINS) if settings.draws else int(settings.ess)
    require_room(kept, 1 + len(layout.entries))
    given = _starts(starts, layout)
    density = _density(log_density, tuple(args), layout, bool(vectorized))
    _check_argument_order(density)
    check_workers(workers)
    if not (checkpoint is None or isinstance(checkpoint, str | os.PathLike)):
        raise TypeError(f"checkpoint must be the path of a file, not {checkpoint!r}.")

    result, hints = Job(layout, density, settings, given).carry_out(
        workers, checkpoint, rng is None, progress
    )
    if result.problems and settings.draws is None:
        raise NotConverged(result)
    if result.problems or hints:
        said = ["The run did not converge.", *result.problems] if result.problems else hints
        warnings.warn(" ".join(said), stacklevel=3)
    return result


def _layout(
    params: Any, bounds: Any, names: Any, transform: Any, periodic: Any, vectorized: bool, settings: Settings
) -> Layout:
    plain = not settings.learns
    if transform is not None:
        if bounds is not None:
            raise TypeError("bounds do not go with prior_transform, which sets the range of each parameter.")
        layout = cube_layout(params, transform, names, periodic, plain, vectorized)
    elif not isinstance(params, Mapping):
        layout = vector_layout(
            params, bounds, names, periodic, plain, callable(settings.proposal), vectorized
        )
    elif periodic is not None:
        raise TypeError("periodic goes with a vector. A named parameter says so itself: mw.Circular(0, 360).")
    elif bounds is not None or names is not None:
        raise TypeError(
            "bounds and names go with a start vector. Named parameters carry their own: mw.Real(0, 1)."
        )
    else:
        layout = named_layout(params, plain)
    layout.require_inside(layout.start, "The start")
    if settings.learns and layout.dimension > MOST_LEARNED:
        raise ValueError(
            f"params has {layout.dimension} parameters, and a learned proposal takes at most {MOST_LEARNED}. "
            "At that size a sampler that uses gradients, such as NUTS, is the better tool."
        )
    return layout


def _without_fixed_entries(settings: Settings, layout: Layout) -> Settings:
    """The user's proposal is written for the whole vector."""
    own, view = settings.proposal, layout.view
    if own is None or view is None or view.fixed is None:
        return settings
    if isinstance(own, RandomWalk):
        whole = own.scale.ndim and len(own.scale) == len(view.labels)
        return replace(
            settings,
            proposal=RandomWalk(own.scale[np.ix_(*[view.sampled] * own.scale.ndim)]) if whole else own,
        )
    fill = filling(view.fixed, rows=False)
    return replace(settings, proposal=wraps(own)(lambda state, rng: own(fill(state), rng)))


def _density(function: Any, args: tuple[Any, ...], layout: Layout, vectorized: bool) -> Density:
    view = layout.view
    if view is None:
        return Density(function, args, layout.slots, layout.by_keyword, vectorized, layout.fixed)
    transform = view.transform
    if is_jitted(function) and not vectorized and not is_jitted(transform):
        if view.fixed is None:
            function = partial(function)  # The compiled loop cannot call the user's Python transform.
        else:
            transform = numba.njit(transform)
    return Density(function, args, layout.slots, False, vectorized, {}, transform, len(view.labels))


def _check_argument_order(density: Density) -> None:
    if not (density.by_keyword and density.args):
        return
    try:
        taken = inspect.signature(density.function).bind_partial(*density.args).arguments
    except (TypeError, ValueError):  # The first call will say what is wrong, if anything is.
        return
    names = [*(slot.name for slot in density.slots), *density.fixed]
    for name in names:
        if name in taken:
            raise TypeError(
                f"args would fill the density's argument {name!r}, which is a parameter. With named "
                f"parameters, args come first: def log_density(data, {', '.join(names)})."
            )


def _starts(starts: Any, layout: Layout) -> UserStarts:
    def checked(point: Any) -> np.ndarray:
        x = layout.flatten(point, "Each point of starts")
        layout.require_inside(x, "A point of starts")
        return x

    if starts is None:
        return None
    if isinstance(starts, Result):
        return earlier_run(starts, layout)
    if callable(starts):
        return lambda rng: checked(starts(rng))
    rows = np.asarray(starts) if hasattr(starts, "__array__") else starts  # A DataFrame iterates its labels.
    if set(getattr(starts, "columns", ())) >= set(labels := (layout.view or layout).labels):
        rows = np.asarray(starts[list(labels)])
    points = list(rows) if np.iterable(rows) and not isinstance(rows, Mapping | str) else []
    if not points:
        raise TypeError("starts must be a sequence of points, a function of rng that draws one, or a Result.")
    return np.array([checked(point) for point in points])
