"""Learn from one epoch: refit q, add its safeguards, and set the odds of each move."""

import math
from dataclasses import dataclass

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.epoch import Epoch
from metrowalk.sampling.fitting.components import enough_for_a_map
from metrowalk.sampling.fitting.examples import Examples, pool
from metrowalk.sampling.fitting.patches import Patch, with_patches
from metrowalk.sampling.fitting.refit import refit
from metrowalk.sampling.fitting.safeguards import with_anchors, with_heavy_tails, with_rival
from metrowalk.sampling.harvest import MOST_EXAMPLES, examples_from
from metrowalk.sampling.kernel import FRESH, Proposal
from metrowalk.sampling.mixture import Mixture, log_sum_exp
from metrowalk.sampling.proposals import fence_around, learned_proposal, within
from metrowalk.sampling.search.landscape import credible_margin
from metrowalk.sampling.search.survey import Survey
from metrowalk.sampling.settings import FIT, Settings
from metrowalk.sampling.workers.blas import one_blas_thread

# The acceptance rate to expect of each move, under a peak's normal and under a mere hint.
SHARP_ACCEPTANCE = (0.6, 0.7, 0.8, 0.9, 0.9, 0.4)
HINT_ACCEPTANCE = (0.02, 0.1, 0.4, 0.6, 0.8, 0.4)
MEMORY = 0.7  # The weight that examples keep from one epoch to the next.


@dataclass(frozen=True)
class Learned:
    """What warm-up carries from one epoch to the next."""

    fit: Mixture  # q without its safeguards.
    examples: Examples
    patches: tuple[Patch, ...] = ()  # All that trials have found, needed now or not.
    dug: tuple[
        tuple[int, int], ...
    ] = ()  # The coordinate and sign of each tail that was followed to its end.
    tried: float = -np.inf  # The log weight up to which the present q has stood trial.
    problem: str | None = None  # Why its trial could not be finished.


def _around(peaks: Mixture) -> np.ndarray:
    """Points that must be inside the fence. Only logs are fenced, and a hint's SD may be wild."""
    reach = np.minimum(2 * peaks.scale, 4 + abs(peaks.center))
    return np.vstack([peaks.center - reach, peaks.center, peaks.center + reach])


def first_proposal(layout: Layout, survey: Survey) -> tuple[Learned, Proposal]:
    q = survey.peaks._replace(tail=np.where(survey.sharp, 0.3, 0.6))
    nothing = Examples(np.empty((0, layout.dimension)), np.empty(0), np.empty(0))
    acceptance = np.array(SHARP_ACCEPTANCE if survey.sharp[0] else HINT_ACCEPTANCE)
    proposal = learned_proposal(layout, q, acceptance, fence_around(layout, _around(q)))
    return Learned(q, nothing), proposal


def next_proposal(
    layout: Layout, settings: Settings, survey: Survey, learned: Learned, epoch: Epoch
) -> tuple[Learned, Proposal]:
    rng, d = settings.stream(FIT, epoch.index), layout.dimension
    acceptance, log_weights = epoch.acceptance_by_move(), epoch.fresh_log_weights()

    # Threads only slow these small products down, and would let the machine's size change their rounding.
    with one_blas_thread(), np.errstate(all="ignore"):
        new = examples_from(layout, settings, epoch, rng)
        # Old examples far below all the new ones were only on the way here.
        old = learned.examples.scaled(MEMORY * (learned.examples.log_p > new.log_p.min() - d - 10))
        examples = pool(old, new)
        rows = min(MOST_EXAMPLES, int(4 * examples.worth) + 1500 + 2 * d * d)
        examples = examples.thinned(rows, rng)
        # No point is worth much more than one draw, however heavy. A fit would shrink onto it.
        examples = examples.scaled(np.minimum(1, 2 / examples.weight))

        log_evidence = log_sum_exp(np.append(log_weights, -np.inf)) - math.log(log_weights.size + 1)
        peaks = survey.peaks.select(
            survey.log_mass >= min(log_evidence - credible_margin(d), survey.log_mass[0])
        )
        walled = bool(np.mean(log_weights == -np.inf) > 0.03)
        fit, closest = refit(layout, learned.fit, peaks, examples, walled, rng)
        q = with_rival(fit, closest, examples, walled)
        q = with_anchors(with_heavy_tails(q, fit.misfit, examples, settings.planned_ess), peaks)
        q = with_patches(q, learned.patches, log_evidence, settings.planned_ess)

        if examples.worth > 2 * enough_for_a_map(d):
            promised = math.erfc(fit.misfit / 2)  # The acceptance rate if log p/q is normal.
            acceptance[FRESH] = max(acceptance[FRESH], (acceptance[FRESH] + 3 * promised) / 4)
        inside = [epoch.states[:, -d:], _around(peaks), *(patch.examples.u for patch in learned.patches)]
        fence = fence_around(layout, np.vstack(inside), examples)
        proposal = learned_proposal(layout, q, acceptance, within(fence, survey.fence))
    return Learned(fit.q, examples, learned.patches, learned.dug), proposal
