"""Adapt q: refit its components until they rest, add more where it is too thin, and check its coverage."""

import math

import numpy as np

from metrowalk.sampling.evaluation.limits import ridge_problem
from metrowalk.sampling.explore.optimise import FEW
from metrowalk.sampling.proposal.archive import STATES
from metrowalk.sampling.proposal.axes import linear_factor
from metrowalk.sampling.proposal.component import normal
from metrowalk.sampling.proposal.fitted import Member
from metrowalk.sampling.proposal.mixture import mixture
from metrowalk.sampling.proposal.points import clusters, effective_size, moments, thinned
from metrowalk.sampling.run import growth
from metrowalk.sampling.run.learning import Learning, negligible_mass
from metrowalk.sampling.run.refit import run_round

NOISE_PAIRS = 60
MOST_MEMBERS = 200
HAIR = 1e-10  # A width, relative to the coordinates, at which fits begin to drown in rounding.
FAR = 1e6  # A coordinate that is large enough to have run away.
UNDERFLOW = 1e-50  # A neck's width, over the whole target's, whose square is soon to leave floating point.
NECK_CURE = (
    "If it is the scale of a hierarchical model, give it a proper prior, and write the model non-centred: "
    "theta = mu + tau * z."
)


def adapt(learning: Learning, pause: float) -> None:
    """Go on until the coverage check passes or cannot, or until the tally of calls reaches `pause`."""
    learned = learning.learned
    learned.covered = False
    while learning.probe.calls < pause and not learned.problem:
        if any(member.active for member in learning.fitted.members):
            run_round(learning)
            continue
        learned.fitted = learning.fitted.reweighed()
        if learning.probe.target.noisy:
            learned.problem = _measure_noise(learning)
        if growth.add_modes(learning):
            continue
        learned.problem = learned.problem or _endless_neck(learning) or _too_many_parts(learning)
        if not learned.problem and not growth.cover(learning):
            learned.covered = True
            return


def fall_back(learning: Learning) -> None:
    """Replace the components by a plain normal for each cluster of the archive, if those fit it better."""
    fitted, archive, rng, d = (
        learning.fitted,
        learning.fitted.archive,
        learning.probe.rng,
        learning.layout.dimension,
    )
    rows, chance = thinned(archive.weight, 4000, rng)
    u, weight, states = archive.u[rows], archive.weight[rows] / chance, archive.stage == STATES
    size = min(
        effective_size(archive.weight), archive.count[states].sum() + effective_size(archive.weight * ~states)
    )
    most, prior = weight @ fitted.q.log_density(u) / weight.sum() + 0.3, linear_factor(fitted.heaviest)
    axes = growth.first_axes(learning.survey, learning.layout.logarithmic)
    for count in (1, 2, 4):
        if size < 2 * count * d:
            return
        normals = [
            normal(
                archive.log_evidence + math.log(own.sum()),
                *moments(u, own, prior, d / 2 * effective_size(own) / (size * own.sum())),
                *axes,
            )
            for own in clusters(u, weight, count, rng) * weight
            if own.sum() > 0.02
        ]
        score = weight @ mixture(normals, tail=0.2).log_density(u) / weight.sum() - count * d * (d + 3) / size
        if score > most:
            most = score + 0.1
            learning.set_members(*map(Member, normals))


def _measure_noise(learning: Learning) -> str | None:
    """By pairs of calls at typical points. Return the problem if the budget is too small for so much."""
    probe, archive, learned = learning.probe, learning.fitted.archive, learning.learned
    if learned.noise or not archive.weight.any():
        return None
    u = archive.u[
        probe.rng.choice(len(archive.u), NOISE_PAIRS, p=(root := np.sqrt(archive.weight)) / root.sum())
    ]
    gaps = np.diff(probe.log_density(np.array([u, u])), axis=0)
    learned.noise = float(np.mean(np.where(np.isfinite(gaps), gaps, 0) ** 2) / 2 + 1e-12)
    # With a perfect proposal, an effective draw takes about 2 exp(variance) - 1 calls (Pitt et al. 2012).
    if learned.noise < 2 or learned.noise * 0.75 < math.log(
        (probe.last_call - probe.calls) / learning.ess / 2
    ):
        return None
    return (
        f"The density's noise has an SD of about {learned.noise**0.5:.2g}, too much for the budget. Use "
        f"{math.ceil(learned.noise)} times as many particles or simulations, for an SD near 1."
    )


def _place(learning: Learning, u: np.ndarray) -> str:
    """The entry in which `u` is most remote from the main mode, and its value there."""
    layout, survey = learning.layout, learning.survey
    sd = np.where(layout.logarithmic, 0.1, 1) * np.linalg.norm(survey.cov_factor[0], axis=1)
    entry = layout.free[(abs(u - survey.center[0]) / sd).argmax()]
    return f"{layout.labels[entry]} = {layout.constrain(u[None])[0][0, entry]:.3g}"


def _too_many_parts(learning: Learning) -> str | None:
    fitted = learning.fitted
    if len(fitted.members) <= MOST_MEMBERS:
        return None
    place = _place(learning, fitted.archive.u[fitted.weights[-1].argmax()])
    return f"The target has more narrow or remote parts than one run can cover, as at {place}. {NECK_CURE}"


def _endless_neck(learning: Learning) -> str | None:
    """Real mass where the last axis, or a blend of the last few, has narrowed to next to nothing."""
    fitted, archive = learning.fitted, learning.fitted.archive
    sd = np.linalg.norm([*learning.survey.cov_factor, *map(linear_factor, fitted.components)], axis=2).max(
        axis=0
    )
    steps = np.eye(len(sd))[-FEW:]
    for k, weight in enumerate(fitted.weights):
        rows, chance = thinned(np.sqrt(weight), 100, learning.probe.rng)
        u = archive.u[rows]
        z, size = fitted.q.normals(k, u), np.maximum(abs(u), abs(fitted.components[k].center))
        moves = np.stack([fitted.q.points(k, z + step) - u for step in steps], axis=1)
        moves /= np.minimum(HAIR * size + UNDERFLOW * sd, 1e-5 * sd)[:, None]
        narrow, sound = abs(moves[:, -1]).max(axis=1) < 1, (abs(moves) < 1e14).all(axis=(1, 2))
        narrow[sound] |= np.linalg.svdvals(moves[sound])[:, -1] < 1
        if (weight[rows] / chance) @ narrow > 4 * negligible_mass(learning.ess):
            # Far out along a ridge the width is as it was, and it is the floats that have grown coarse.
            if len(far := np.flatnonzero(abs(u[narrow][0]) > FAR)):
                return ridge_problem(learning.layout, learning.layout.constrain(u[narrow])[0], far)
            return (
                f"The density keeps narrowing down to {_place(learning, u[narrow][0])}, beyond what floating "
                f"point can follow. It may have no finite integral there. {NECK_CURE}"
            )
    return None
