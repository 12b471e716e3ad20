"""Fit a patch to one region where q is too thin, and weigh it: a small run, confined to that region."""

import math

import numpy as np

from metrowalk.sampling.fitting.components import drivers_first, enough_for_a_map, fit_map, moments
from metrowalk.sampling.fitting.examples import Examples, kish, pool
from metrowalk.sampling.fitting.marginal import with_slopes
from metrowalk.sampling.fitting.patches import Patch
from metrowalk.sampling.harvest import examples_from
from metrowalk.sampling.kernel import COORDINATE, FRESH, Proposal
from metrowalk.sampling.mixture import Mixture, log_mean_exp, unbent
from metrowalk.sampling.proposals import coordinate_steps
from metrowalk.sampling.trial.scouts import LOCAL_MOVES, LOG_W, Scouts, Walls

MOVES = np.array([FRESH, 1, FRESH, 2, FRESH, COORDINATE, FRESH, 1, FRESH, 3, FRESH, 2], np.int8)  # A stage.
STAGES = 6
WIDER = 1.2  # Walkers understate a region.
TAIL = 0.3  # The Student-t share of a patch.


def mend(scouts: Scouts, proposal: Proposal, find: np.ndarray, level: float, log_least: float) -> Patch:
    """The patch for the region round `find` where log w is above `level`."""
    settings, layout = scouts.driver.settings, scouts.target.layout
    count = 12 + 2 * layout.dimension
    walls = Walls(proposal.q, np.full(count, LOG_W), np.ones(count), np.full(count, level))
    spreading = proposal._replace(cycle=LOCAL_MOVES)
    walk, at = scouts.walk(spreading, np.tile(find, (count, 1)), walls, 2 * len(LOCAL_MOVES))
    examples, log_mass = examples_from(layout, settings, walk, scouts.rng), -np.inf
    for stage in range(STAGES):
        q = _fit(examples, layout.logarithmic)
        own = proposal._replace(cycle=MOVES, q=q, step=coordinate_steps(q))
        walk, at = scouts.walk(own, at, walls, len(MOVES))
        examples = pool(examples.scaled(0.5), examples_from(layout, settings, walk, scouts.rng))
        log_w = walk.fresh_log_weights().ravel()
        last, log_mass = log_mass, log_mean_exp(log_w)
        # The mass grows while the walkers are still spreading out, but seldom by much.
        if max(last, log_mass) < log_least - 5 / (1 + stage):
            break
        if log_mass < last + 0.3 and (
            log_mass < log_least or kish(np.exp(log_w - log_mass)) > log_w.size / 7
        ):
            break
    return Patch(_fit(examples, layout.logarithmic), examples, max(log_mass, last))


def _fit(examples: Examples, logs: np.ndarray) -> Mixture:
    d = len(logs)
    if min(examples.worth, len(examples.u) / 2) > enough_for_a_map(d):
        fit, _ = fit_map(examples, drivers_first(examples, logs))
        if np.isfinite(fit.log_slope).all():
            wider = fit.log_slope + math.log(WIDER) * math.sqrt(2 / d)
            return with_slopes(fit._replace(tail=np.full(1, TAIL)), wider)
    mean, frame = moments(examples)
    floor = 1e-6 * np.linalg.norm(frame, axis=1) + 1e-12 * abs(mean) + 1e-100
    return unbent(mean, np.hstack([WIDER * frame, np.diag(floor)]), TAIL)
