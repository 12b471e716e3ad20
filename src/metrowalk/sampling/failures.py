"""Tell a far probe that overflowed, which is a rejection, from a NaN among the draws, which is an error."""

import numpy as np

from metrowalk.sampling.checks import glance
from metrowalk.sampling.epoch import Epoch
from metrowalk.sampling.kernel import LOG_Q, X
from metrowalk.sampling.target import Target


def raise_near_failure(target: Target, epoch: Epoch, final: bool) -> None:
    """Only the last epoch knows where the target is. Earlier ones count if their chains stop dead."""
    failure, layout = epoch.nearest_failure, target.layout
    if failure is None or (not final and epoch.accepted[:, epoch.length // 2 : epoch.length].any()):
        return
    size, point = len(layout.entries), failure[-layout.dimension :]
    u = layout.unconstrain(glance(epoch.draws[:, : epoch.length])[:, 1 : 1 + size])
    least_log_q = np.quantile(epoch.proposal.q.log_density(u), 0.001)
    if final:
        among = (abs(point - np.median(u, axis=0)) <= 1.5 * np.ptp(u, axis=0) + layout.integer).all()
        near = among and failure[LOG_Q] >= least_log_q
    else:
        near = failure[LOG_Q] >= least_log_q - layout.dimension
    next_integer = failure[LOG_Q] == np.inf
    if next_integer or (near and not _is_past_the_tail(target, point, u)):
        target.raise_failure(failure[X : X + size], "in the region that the chains occupy")


def _is_past_the_tail(target: Target, failure: np.ndarray, u: np.ndarray) -> bool:
    """Whether it lies beyond all draws in a log, and the density has died away before it."""
    beyond = (failure > u.max(axis=0)) | (failure < u.min(axis=0))
    if not (beyond & target.layout.logarithmic).any():
        return False
    # The very nearest draw may be a fluke, where the density has died away already.
    near = u[np.argsort(abs(u - failure)[:, beyond].sum(axis=1))[len(u) // 500]]
    heights = target.log_density(near + np.linspace(0, 1, 33)[:, None] * (failure - near) * beyond)
    return bool(heights[-1] == -np.inf and heights[(heights == -np.inf).argmax() - 1] < heights[0] - 3)
