"""Tell a far probe that overflowed, which is a rejection, from a NaN among the draws, which is an error."""

import numpy as np

from metrowalk.sampling.evaluation.target import Target, failed
from metrowalk.sampling.mcmc.epoch import Epoch
from metrowalk.sampling.mcmc.kernel import LOG_Q, X
from metrowalk.sampling.run.checks import glance


def raise_near_failure(target: Target, epoch: Epoch, final: bool) -> None:
    """Only the last epoch knows where the target is. Earlier ones count if their chains stop dead."""
    failure, layout = epoch.nearest_failure, target.layout
    if failure is None or (not final and epoch.accepted[:, epoch.length // 2 : epoch.length].any()):
        return
    size, point = len(layout.entries), failure[-layout.dimension :]
    rows = glance(epoch.draws[:, : epoch.length])
    u = layout.unconstrain(rows[:, 1 : 1 + size])
    if final:
        among = (abs(point - np.median(u, axis=0)) <= 1.5 * np.ptp(u, axis=0) + layout.integer).all()
        near = among and _cuts_off_mass(target, point, u, rows[:, 0] + layout.constrain(u)[1])
    else:
        near = failure[LOG_Q] >= np.quantile(epoch.proposal.q.log_density(u), 0.001) - layout.dimension
    if near or failure[LOG_Q] == np.inf:  # That marks the next integer to a state.
        target.raise_failure(failure[X : X + size], "in the region that the chains occupy")


def _cuts_off_mass(target: Target, failure: np.ndarray, u: np.ndarray, log_p: np.ndarray) -> bool:
    """Whether, on the way to `failure`, the density fails while it is still as high as at some draws."""
    distance = np.linalg.norm((u - failure) / (u.std(axis=0) + 1e-300), axis=1)
    near = u[np.argsort(distance)[len(u) // 500]]  # The very nearest may be a fluke.
    x, log_jacobian = target.layout.constrain(near + np.linspace(0, 1, 33)[:, None] * (failure - near))
    inside = log_jacobian > -np.inf
    log_ps = target.values(x[inside]).log_density + log_jacobian[inside]
    first = int((~np.isfinite(log_ps)).argmax())
    return bool(failed(log_ps[first]) and (first == 0 or log_ps[first - 1] > np.quantile(log_p, 0.003)))
