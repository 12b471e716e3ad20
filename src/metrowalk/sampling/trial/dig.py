"""Follow the target down a neck, or out along a cone, until next to no mass is left.

Where q's shape stops holding, its candidates miss the ridge and are refused, as if the tail had ended. A fit
to the last stretch alone holds a little further. Its draws weigh what lies beyond and teach the next fit, as
in the cross-entropy method for rare events (Rubinstein 1997).
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from metrowalk.sampling.fitting.components import drivers_first
from metrowalk.sampling.fitting.examples import Examples, kish, pool, quantiles
from metrowalk.sampling.fitting.frontier import Frontier
from metrowalk.sampling.fitting.patches import Patch
from metrowalk.sampling.mixture import Mixture, log_sum_exp
from metrowalk.sampling.proposals import fence_around
from metrowalk.sampling.trial.scouts import Scouts

LEAST_FALL = 2.2  # Of the mean log p, between the two parts of a tail. For a normal it is 2.7.
LONG_TAIL = 2.5  # The distance from 1% to 0.2%, over that from 15% to 1%: 0.4 for a normal, 4 for a Cauchy.
MOST_STEPS = 40
PATIENCE = 3  # Steps in a row that learn too little to advance.
LEAST_WORTH = 6  # Effective draws beyond the frontier, for it to advance.
HAIR = 1e-9  # A width, relative to the coordinates, at which fits begin to drown in rounding.


def suspect_edges(examples: Examples, smooth: np.ndarray) -> list[tuple[Frontier, bool]]:
    """The tails of the `smooth` coordinates that are very long or narrow the rest, and whether each narrows.

    Mass that dwindles for lack of room needs no fall in the density, and that is how narrowing shows.
    """
    d = len(smooth)
    if d == 1:
        return []
    suspects = []
    for driver in np.flatnonzero(smooth).tolist():
        order = np.argsort(examples.u[:, driver])
        for rows in order, order[::-1]:
            weight, log_p = examples.weight[rows], examples.log_p[rows]
            share = (np.cumsum(weight) - weight) / examples.worth
            far, place, inner = np.interp([0.002, 0.01, 0.15], share, examples.u[rows, driver])
            last, band = weight * (share < 0.01), weight * ((share > 0.03) & (share < 0.15))
            fall = band @ log_p / band.sum() - last @ log_p / last.sum()
            fall += math.sqrt(math.log(d) * d / kish(last))  # The most that chance gives in any of the tails.
            if place != inner and (fall < LEAST_FALL or (far - place) / (place - inner) > LONG_TAIL):
                suspects.append((fall, Frontier(driver, float(place), float(place - inner) / 2)))
    return [(frontier, fall < LEAST_FALL) for fall, frontier in sorted(suspects, key=lambda pair: pair[0])]


def dig(scouts: Scouts, frontier: Frontier, examples: Examples, log_least: float) -> Iterator[Patch]:
    """A patch for each stretch. If the last has a log mass below `log_least`, the end was reached."""
    layout = scouts.target.layout
    d, order = layout.dimension, drivers_first(examples, layout.logarithmic)
    count = 60 + 20 * d + d * d  # About twice the parameters of a fit.
    examples, fit, stalled = frontier.outermost(examples, 2 * count, scouts.rng), None, 0
    for _ in range(MOST_STEPS):
        if stalled > PATIENCE:
            return
        fit = fit or frontier.fit(frontier.levelled(examples), order, layout.integer)
        if fit is None:
            frontier, stalled = replace(frontier, stretch=1.4 * frontier.stretch), stalled + 1
            continue
        q = frontier.component(fit)
        new, patch = _probe(scouts, frontier, q, count, examples)
        examples = pool(frontier.levelled(examples).scaled(0.7), frontier.levelled(new))
        beyond = patch.examples
        if beyond.worth < count / 5:
            fit = None
        # Draws that miss the ridge understate the mass, so it takes better ones to show that none is left.
        if beyond.worth < (LEAST_WORTH if patch.log_mass > log_least else count / 10):
            frontier, stalled = replace(frontier, stretch=0.8 * frontier.stretch), stalled + 1
            continue
        yield patch
        if patch.log_mass < log_least:
            return
        passed = np.clip(1 - 5 / beyond.worth, 0.6, 0.9)
        advance = float(quantiles(frontier.depth(beyond.u), beyond.weight, [passed])[0])
        place, growth = frontier.place + advance * frontier.stretch, min(max(0.8 * advance, 0.6), 1.6)
        frontier, stalled = Frontier(frontier.driver, place, growth * frontier.stretch), 0


def is_too_narrow(scouts: Scouts, deepest: np.ndarray, examples: Examples) -> bool:
    """Whether a hair's breadth changes the density at the `deepest` point, though not where it is low."""
    nudges = HAIR * ~scouts.target.layout.integer * scouts.rng.standard_normal((5, len(deepest)))

    def change(u: np.ndarray) -> float:
        return float(np.median(abs(np.diff(scouts.log_density(u * (1 + nudges), scouts.fence)))))

    return change(deepest) > 0.5 and change(examples.u[examples.log_p.argmin()]) < 0.01


def _probe(
    scouts: Scouts, frontier: Frontier, q: Mixture, count: int, seen: Examples
) -> tuple[Examples, Patch]:
    """An importance sample from `q`, and the patch for its part beyond the frontier."""
    u = q.draws(count, scouts.rng)
    log_p = scouts.log_density(u, fence_around(scouts.target.layout, seen.u))
    log_w = log_p - q.log_density(u)
    log_w[~np.isfinite(log_w)] = -np.inf

    def sample(rows: np.ndarray) -> Examples:
        weight = np.exp(np.where(rows, log_w, -np.inf) - log_w[rows].max(initial=-1e300))
        return Examples(u, log_p, weight).scaled(kish(weight) / max(weight.sum(), 1))

    beyond = frontier.depth(u) > 0
    log_mass = float(log_sum_exp(np.append(log_w[beyond], -np.inf))) - math.log(count)
    return sample(frontier.depth(u) > -2), Patch(q, sample(beyond), log_mass)
