"""Make the best fit into a proposal that can find out where it is wrong.

Chains see little of a region where q is too thin, so nothing would tell them. Each safeguard spends a few
candidates on one way in which the fit may be too thin; a large weight among them then brings a refit.
"""

import numpy as np

from metrowalk.sampling.fitting.components import moments
from metrowalk.sampling.fitting.examples import Examples
from metrowalk.sampling.fitting.marginal import stretched
from metrowalk.sampling.fitting.refit import CLOSE_FIT, Fit
from metrowalk.sampling.mixture import Mixture, blend, log_sum_exp, unbent

TAIL_PROBES = 500  # Student-t candidates that a run should try, whatever its length.
RIVAL_DRAWS = 300  # Over the examples' worth, the share of a rival that may know better than they do.
STRETCH = 0.35  # Of the tails, at most.
WIDE_SHARE = 0.15  # Of the probes, from a normal that ignores all that the other components assume.
WIDE_SCALE = 2.0
ANCHOR_SHARE = 0.05  # Shared by the peaks that the fit neglects.


def with_rival(best: Fit, closest: Fit, examples: Examples, walled: bool) -> Mixture:
    """Add what may lie past the edge of the examples. `walled` says that this edge has often met -inf."""
    if closest.misfit >= 0.6 * best.misfit:
        return best.q
    return blend(
        best.q, closest.q, float(np.clip(RIVAL_DRAWS / examples.worth, 0.04 if walled else 0.3, 0.6))
    )


def with_heavy_tails(q: Mixture, misfit: float, examples: Examples, ess: float) -> Mixture:
    """Stretch each coordinate's tails, raise the Student-t share, and add one wide component."""
    probes = float(np.clip(max(TAIL_PROBES / ess, misfit / 2), 0.05, 0.25))
    q = stretched(q, STRETCH * min(1, (2 * misfit / CLOSE_FIT) ** 2))
    mean, frame = moments(examples)
    frame = np.hstack([WIDE_SCALE * frame, 0.1 * q.linear_frame(int(q.weight.argmax()))])
    share = min(0.1, WIDE_SHARE * probes * max(1, (misfit / CLOSE_FIT / 2) ** 2))
    return blend(q._replace(tail=np.maximum(q.tail, probes)), unbent(mean, frame, tail=0.7), share)


def with_anchors(q: Mixture, peaks: Mixture) -> Mixture:
    """Add the normal of each peak at which q is thinner than that normal would make it."""
    anchor = ANCHOR_SHARE / max(2, len(peaks.weight))
    own = log_sum_exp(np.einsum("kkp->kp", peaks.log_densities(peaks.center))) - np.log(peaks.weight)
    neglected = np.flatnonzero(q.log_density(peaks.center) < np.log(anchor) + own - 1)
    if len(neglected) == 0:
        return q
    return blend(q, peaks.select(neglected).weighted(np.ones(len(neglected))), anchor * len(neglected))
