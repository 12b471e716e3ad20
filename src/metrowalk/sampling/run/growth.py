"""Add components where q is too thin: at modes, and at the coverage check's leads."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from metrowalk.sampling.explore import coverage
from metrowalk.sampling.explore.curvature import local_normal, offshoot
from metrowalk.sampling.explore.optimise import FEW
from metrowalk.sampling.explore.survey import Survey
from metrowalk.sampling.proposal.axes import hubs_first, linear_factor, slopes
from metrowalk.sampling.proposal.component import Component, normal
from metrowalk.sampling.proposal.fitted import Member
from metrowalk.sampling.proposal.mixture import Mixture, log_sum_exp, middle, mixture
from metrowalk.sampling.proposal.points import quantiles
from metrowalk.sampling.run.learning import Learning, negligible_mass

THIN = 2.2  # The log of a weight, over the median and the usual spread, at which q counts as too thin.
LEAD = 1.2  # A walker that comes this near to that level has found a lead.
WASTE_SHARE, LEAST_WASTE = (
    0.15,
    4000,
)  # The calls that false leads may cost, before only the best is followed.
MOST_TRIES = 2  # After which a lead is given up.
NECK_ERROR = 3  # By which the log of a mass in a neck may be too low, beyond the usual.
UNTRIED_SHARE = 0.01  # The most mass that a component may claim when no fit is to check it.
MOST_HINTS = 4  # At a time. Hints along one ridge are much alike.


def first_axes(survey: Survey, logs: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | bool]:
    """The user's, if few slopes are then needed. A log is likely to be a scale, so it comes early."""
    d = len(logs)
    basis, allowed = hubs_first(survey.linked, d * logs - np.arange(d))
    return (basis, allowed) if slopes(allowed) <= 6 * d else (None, True)


def mode_member(survey: Survey, k: int, logs: np.ndarray) -> Member:
    return Member(
        normal(survey.log_mass[k], survey.center[k], survey.cov_factor[k], *first_axes(survey, logs))
    )


def _is_thin(
    learning: Learning, q: Mixture, others: list[Component], u: np.ndarray, log_p: float, level: float
) -> bool:
    """Whether log p/q is above `level`, even with `others`. q is bound to be thin in the corner of a cell."""
    both = np.array([u, np.where(learning.layout.integer, u.round(), u)])
    log_q, others = q.log_density(both).max(), [c for c in others if c.log_mass > -1e300]
    if log_p - log_q > level and others:
        share = log_sum_exp(np.array([c.log_mass for c in others])) - learning.fitted.log_evidence
        log_q = np.logaddexp(log_q, share + mixture(others, tail=0.01).log_density(both).max())
    return bool(log_p - log_q > level)


def add_modes(learning: Learning) -> bool:
    survey, fitted, learned = learning.survey, learning.fitted, learning.learned
    alike = survey.alike & survey.weighty(fitted.archive)
    credible = np.flatnonzero(
        alike | (survey.log_mass > learning.log_least - 3 - learning.layout.dimension / 2)
    )
    added: list[Member] = []
    for k in np.setdiff1d(credible, learned.modes):
        level = fitted.log_evidence + 2 + (0 if survey.sharp[k] else 2 * math.sqrt(fitted.loss))
        others = [m.component for m in added]
        if (survey.sharp[k] or len(added) < MOST_HINTS) and _is_thin(
            learning, fitted.q, others, survey.center[k], survey.log_p[k], level
        ):
            learned.modes = np.append(learned.modes, k)
            # Should its fit go astray and be dropped, the coverage check comes back to it.
            learned.leads = np.vstack([learned.leads, [*survey.center[k], survey.log_p[k], 0]])
            added.append(mode_member(survey, k, learning.layout.logarithmic))
            if alike[k] and not len((main := fitted.heaviest).terms):
                twin = replace(main, center=main.center + survey.center[k] - middle(main))
                added[-1] = Member(twin, (added[-1].component,))
    if added:
        learning.set_members(*fitted.members, *added)
    return bool(added)


def cover(learning: Learning) -> bool:
    """Run the coverage check on each component that has changed. Did it lead to new ones?"""
    fitted, learned, probe, d = learning.fitted, learning.learned, learning.probe, learning.layout.dimension
    archive, q, log_w = fitted.archive, fitted.q, fitted.log_weights
    if not archive.weight.any():
        return False
    median, high = quantiles(log_w, archive.weight, [0.5, 0.84])
    spread = max(min(high - median, 1 + d / 10), math.sqrt(learned.noise))
    learned.thin = thin = float(median + THIN + (2 if d <= FEW else 3) * spread + math.sqrt(learned.noise))
    walkers = [
        coverage.edges(q, k, m.component.drivers, archive.u, weight, probe.rng)
        for k, (m, weight) in enumerate(zip(fitted.members, fitted.weights, strict=True))
        if not m.checked
        and m.component.log_mass > learning.log_least - 1 - NECK_ERROR * fitted.dense[k]
        and weight.any()
    ]
    heavy = (log_w > thin) & (archive.weight > negligible_mass(learning.ess) / 2)
    heavy &= ~np.isin(archive.u[:, 0], learned.leads[:, 0])
    # A lead stays until q covers it, or until a sound fit shows that it holds next to nothing.
    u, log_p = (
        np.vstack([learned.leads[:, :d], archive.u[heavy]]),
        np.append(learned.leads[:, d], archive.log_p[heavy]),
    )
    faded = np.zeros(len(u), bool)
    if walkers:
        learning.move_truncation()
        tilt = min(1, 0.7 / (spread + 1e-9))
        k, axis, direction, start = np.vstack(walkers).T
        found = coverage.leads(
            coverage.Walkers(probe, q, k, axis, direction, archive.u[start], archive.log_p[start]),
            thin,
            learning.log_least,
            tilt,
        )
        u, log_p = np.vstack([u, found[0]]), np.append(log_p, found[1])
        faded = np.append(faded, found[2])
    # A tail that ends where the density is still high has run out of room, as a neck does, and may go on.
    # So may one whose walker was held up. Elsewhere the walker has seen the worst.
    usual = quantiles(archive.log_p, archive.weight, [0.5])[0]
    level = np.where(faded & (log_p < usual), thin, thin - LEAD - (log_p > usual) * spread)
    excess = log_p - q.log_density(u) - level
    order, tries = np.argsort(-excess)[: np.count_nonzero(excess > 0)], np.zeros(len(u))
    tries[: len(learned.leads)] = learned.leads[:, -1]
    if learned.waste > max(LEAST_WASTE, WASTE_SHARE * probe.calls):  # Then only necks, and the very thinnest.
        dense = log_p[order] > fitted.high + 1
        order = order[dense | (np.arange(len(order)) == 0)]
    taken = _branch(learning, u[order], log_p[order], level[order], tries[order] > 0)
    old, new = fitted.members, learning.fitted.members[len(fitted.members) :]
    learning.set_members(*(replace(m, checked=True) for m in old), *new)
    tries[order[taken]] += 1
    learned.leads = np.column_stack([u, log_p, tries])[order[tries[order] <= MOST_TRIES]]
    return len(new) > 0


def _branch(
    learning: Learning, u: np.ndarray, log_p: np.ndarray, levels: np.ndarray, again: np.ndarray
) -> np.ndarray:
    """Give a component to each of the points, in turn, at which log p/q is still above `level`.

    A fit may drift away from its point. One that comes up `again` gets a component that stays as it is.
    Return which points were looked into.
    """
    fitted, d = learning.fitted, learning.layout.dimension
    known, added, taken = list[Component](), list[Member](), np.zeros(len(u), bool)
    # A component that was dropped because q all but covered it says nothing about where q is far too thin.
    slight = learning.learned.slight
    negligible = [c for c in slight if c.log_mass < learning.log_least]
    for n, (point, value, level) in enumerate(zip(u, log_p, levels, strict=True)):
        if len(added) >= 2 + 40 // d:
            break
        far = max(level, learning.learned.thin - LEAD / 2)
        is_thin = partial(_is_thin, learning, fitted.q, u=point, log_p=value)
        if not (is_thin([*known, *negligible], level=far) or is_thin([*known, *slight], level=level)):
            continue
        child, *rivals = _first_guesses(learning, point, value)
        if again[n] and rivals:
            child = rivals[0].weighing(child.log_mass)
        known.append(child.moved(0, 1.2))
        taken[n] = True
        too_low = 3 + max(0, d - FEW) / 4 + NECK_ERROR * (value > fitted.high)  # As a first guess often is.
        if child.log_mass > learning.log_least - too_low:
            most = fitted.log_evidence + (math.log(UNTRIED_SHARE) if again[n] else 0)
            child = child.weighing(min(child.log_mass, most))
            added.append(Member(child, active=False, loss=1.0) if again[n] else Member(child, tuple(rivals)))
    if added:
        learning.set_members(*fitted.members, *added)
    return taken


def _first_guesses(learning: Learning, point: np.ndarray, log_p: float) -> list[Component]:
    """The nearest component, moved to `point`. Its terms may fail there, so a plain normal is its rival."""
    fitted, probe, d = learning.fitted, learning.probe, learning.layout.dimension
    parts = fitted.q.log_parts(point[None])[0, : len(fitted.members)]
    parent = fitted.components[int(parts.max(axis=1).argmax())]
    child = offshoot(probe, parent, point)
    if d == 1 or not learning.is_smooth or child.log_mass < learning.log_least - 8 - d / 2:
        return [child]
    if d <= FEW:
        plain = local_normal(probe, linear_factor(child), point, log_p, None if parent.turns else parent.axes)
    else:
        basis, allowed = first_axes(learning.survey, learning.layout.logarithmic)
        if basis is None:  # A dense Hessian would cost more than the fit.
            return [child]
        plain = local_normal(
            probe, linear_factor(child), point, log_p, basis, learning.survey.linked, allowed
        )
    rival = offshoot(probe, plain, point)
    return [child.weighing(max(child.log_mass, rival.log_mass)), rival]
