"""One round of adaptive importance sampling: draw from the active components, and refit each."""

import math
from dataclasses import replace

import numpy as np

from metrowalk.sampling.explore.curvature import turned_axes, turning_points
from metrowalk.sampling.explore.optimise import FEW
from metrowalk.sampling.proposal.archive import STATES, Archive
from metrowalk.sampling.proposal.axes import drivers_first, hubs_first, linear_factor, slopes
from metrowalk.sampling.proposal.component import Component, normal
from metrowalk.sampling.proposal.fit import Data, Fit, fit
from metrowalk.sampling.proposal.fitted import Fitted, Member, calls_per_draw, defended
from metrowalk.sampling.proposal.mixture import log_sum_exp, middle, mixture
from metrowalk.sampling.proposal.points import moments, quantiles, thinned
from metrowalk.sampling.run.learning import Learning, negligible_mass
from metrowalk.sampling.run.rounding import truncate_at_noise

LEAST_SIZE, MOST_SIZE = 100, 6000  # The draws for a component in one round.
EXPLORING_TAIL = 0.3  # The share of those that come from its defensive part.
MOST_ROUNDS = 30  # Of one component, between two epochs.
MOST_STALLS = 3  # The first and the last bring rival axes, and the later ones more points.
EDGE = 0.1  # Of the truncation's width.
FIT_STEPS = 4
COARSE = 0.5  # A loss at which some 40% of independence proposals are refused.
MANY = 6  # Members. Beyond that, one that the others all but cover is not worth a coverage check.
MOST_SLOPES = 500  # With more, a component whitens by its axes and leaves them out.
TURNING_SPANS = 0.003, 0.7  # Of a difference, in SDs. The first is exact. Only the second sees a kink.


def run_round(learning: Learning) -> None:
    members = [
        replace(m, size=max(m.size, LEAST_SIZE, 2 * m.component.size + 20)) for m in learning.fitted.members
    ]
    active = [k for k, m in enumerate(members) if m.active]
    _draw(learning, [members[k] for k in active])
    fitted, cut_off = learning.fitted, _cut_off(learning)
    for k in active:
        members[k] = _refitted(learning, fitted, k, members[k])
        if cut_off[k] and members[k].rounds < MOST_ROUNDS:
            members[k] = replace(members[k], active=True)
    learning.set_members(*members)
    _prune(
        learning,
        [k for k in active if (members[k].rounds > 1 and members[k].loss < np.inf) or not members[k].active],
    )


def _draw(learning: Learning, members: list[Member]) -> None:
    probe, fitted = learning.probe, learning.fitted
    starts = [c for m in members for c in (m.component, *m.rivals)]
    sizes = np.concatenate([np.full(1 + len(m.rivals), m.size / (1 + 0.7 * len(m.rivals))) for m in members])
    q, size = defended(starts, sizes, EXPLORING_TAIL), int(sizes.sum())
    learning.move_truncation()
    u = q.draws(size, probe.rng)
    u = u[probe.inside(u)]
    archive = fitted.archive.with_draws(q, u, probe.log_density(u), np.ones(len(u)), size)
    # Far out, a lucky rounding error would outweigh the whole target.
    while (weight := archive.weight * (archive.stage == len(archive.sizes) - 1)).max(initial=0) > 1e-3:
        truncation = truncate_at_noise(probe.target, learning.survey, archive.u[[weight.argmax()]])
        if truncation is None:
            break
        learning.survey = replace(learning.survey, truncation=truncation)
        archive = archive.only(((archive.u > truncation[0]) & (archive.u < truncation[1])).all(axis=1))
    learning.learned.fitted = replace(fitted, archive=archive)


def _cut_off(learning: Learning) -> np.ndarray:
    """The members with real mass next to the truncation. That now moves out, and they must draw beyond it."""
    old, u = learning.probe.truncation, learning.fitted.archive.u[:, None]
    learning.move_truncation()
    edge = EDGE * np.nan_to_num(old[1] - old[0], posinf=0)
    beyond = (learning.probe.truncation - old) * [[-1], [1]] > edge
    at_edge = ((abs(u - old) < edge) & beyond).any(axis=(1, 2))
    return np.asarray(learning.fitted.weights @ at_edge > 4 * negligible_mass(learning.ess))


def _refitted(learning: Learning, fitted: Fitted, k: int, m: Member) -> Member:
    old, d, (log_q, log_share) = m.component, m.component.dimension, fitted.shares
    again = replace(m, rivals=(), rounds=m.rounds + 1, active=m.rounds < MOST_ROUNDS / 4)
    rows = min(MOST_SIZE, (3 * old.size + 300) * (2**m.stalls if m.loss < max(3, d / 6) else 1))
    # A fit that can be close should hold far out. One that cannot should suit the bulk.
    coarse = (m.stalls >= MOST_STALLS and m.loss > 1) or learning.layout.integer.all()
    own = log_share[k]
    if m.loss == np.inf and not (m.rivals or len(old.terms)):  # A first normal answers for no remote point.
        own = np.where(log_q + own > (log_q + own).max(initial=-np.inf) - 10 - 1.5 * d, own, -np.inf)
    data = Data.of(fitted.archive, log_q, own, old.size, rows, 0.8 if coarse else 0.4, learning.probe.rng)
    if data is None:  # Hardly a draw was above -inf.
        return replace(again, component=old.moved(0, 0.3).weighing(old.log_mass - 1))
    before = data.judged(old)
    if before.loss == np.inf:
        return replace(again, active=False)
    if before.loss > 40 + 2 * d and m.rounds < 4 and not m.rivals:
        # The target curves away from this normal. A fit gets further from a narrow one with no slopes.
        narrow = old.independent() if d > FEW and not len(old.terms) else old
        if len(fitted.members) == 1 and not (fitted.archive.stage == STATES).any():
            learning.learned.fitted = replace(
                fitted, archive=Archive.empty(d)
            )  # Its points would only mislead.
        return replace(
            again,
            component=narrow.moved(0, max(0.1, (10 / before.loss) ** 0.25) if m.rounds or d <= FEW else 0.8),
        )
    if before.loss > 3 and before.count < 1.2 * old.size and m.size < 5 * old.size:
        return replace(m, size=min(2 * m.size, MOST_SIZE), rounds=m.rounds + 1, active=m.rounds < MOST_ROUNDS)

    is_contest = bool(m.rivals and m.rounds)
    fits = [fit(before, data, 1 if is_contest else FIT_STEPS)]
    for rival in m.rivals:
        if min(each.expected_loss for each in fits) > (max(0.1, before.loss / 5) if is_contest else 0.02):
            fits.append(fit(data.judged(rival), data, FIT_STEPS + 2 * is_contest))
    learning.learned.work += sum(each.work for each in fits)
    best = min(fits, key=lambda each: each.expected_loss)
    seen = np.log(fitted.archive.weight @ np.exp(log_share[k]) + 1e-300) + fitted.archive.log_evidence
    best = replace(best, component=best.component.weighing(min(best.component.log_mass, seen + 2)))
    others = log_sum_exp(np.delete([c.log_mass for c in fitted.components], k))
    share = math.exp(best.component.log_mass - np.logaddexp(others, best.component.log_mass))
    return _next_round(learning, m, before.loss, best, data, share)


def _next_round(learning: Learning, m: Member, before: float, best: Fit, data: Data, share: float) -> Member:
    """A member goes on while its fit moves, or while a round costs less than a better fit would save."""
    new, loss = best.component, best.expected_loss
    growth = new.log_mass - m.component.log_mass
    moving = before > 1.5 * loss + 3 / math.sqrt(share * min(learning.ess, 2000) + 1e-9) or (
        growth > 0.2 + 0.1 * loss and loss > 0.02
    )
    moving &= new.log_mass > learning.log_least - 2 or growth > 1
    # A poor fit misses mass, above all where the density is high.
    archive = learning.fitted.archive
    dense = data.log_p.max() > archive.weight @ np.maximum(archive.log_p, -1e300)
    doubtful = (
        learning.is_smooth
        and loss > 2
        and (
            (m.rounds < 3 and new.log_mass > learning.log_least - 4)
            or (dense and m.rounds < (8 if growth > 0.3 else 3))
        )
    )
    enough = max(0.3, 3 / (share * learning.ess + 0.3))  # A light member needs no close fit.
    stalls = m.stalls + (not moving and loss > 0.7 * m.loss)
    size = m.size * (
        2 if stalls > max(m.stalls, 1) or (before > enough and m.size < 3 * new.size + 100) else 1
    )
    noise = learning.learned.noise
    cost = calls_per_draw(max(0, loss - 1.15 * noise))
    stake = share * (cost - 1) * math.exp(min(noise, 5)) * learning.ess
    worthwhile = 2 * size < stake and size <= MOST_SIZE and stalls <= MOST_STALLS and learning.may_work(cost)
    rivals: tuple[Component, ...] = ()
    if worthwhile and m.stalls < stalls != 2 and loss > 0.06 and not learning.layout.integer.all():
        rivals = _rivals(learning, new, data, stake, TURNING_SPANS[int(stalls > 1)])
    return Member(
        new,
        rivals,
        min(size, MOST_SIZE),
        bool(moving or doubtful or worthwhile) and m.rounds < MOST_ROUNDS,
        loss if moving else min(loss, m.loss),
        m.rounds + 1,
        int(stalls),
        m.checked and before < 1.2 * loss,
    )


def _rivals(learning: Learning, c: Component, data: Data, stake: float, span: float) -> tuple[Component, ...]:
    """Other starts, from which a fit may get further. `stake` is the calls that it could save."""
    d, own, rng, linked = c.dimension, linear_factor(c), learning.probe.rng, learning.survey.linked
    if d == 1:
        return ()
    rows, chance = thinned(data.tempered, 2000, rng)
    u, weight = data.u[rows], data.tempered[rows] / chance
    center, cov_factor = moments(u, weight, own)
    rivals = []
    low, high = quantiles((mixture([c]).normals(0, u) ** 2).sum(axis=1), weight, [0.1, 0.9])
    if c.tail < 0.5 and np.log(high / low) > 6 / math.sqrt(
        d - 0.5
    ):  # The radius varies as a Student t's does.
        rivals.append(replace(normal(c.log_mass, middle(c), 0.7 * own), tail=0.9))
    priority = np.argsort(drivers_first(u, weight)[::-1])
    for order in (priority, -priority)[: 1 + (d <= FEW)]:
        basis, allowed = hubs_first(linked, order)
        is_new = (d <= FEW or not linked.all()) if c.turns else not np.array_equal(basis != 0, c.axes != 0)
        if is_new and slopes(allowed) <= max(MOST_SLOPES, 6 * d):
            rivals.append(normal(c.log_mass, center, cov_factor, basis, allowed))
    count = turning_points(d)
    may_turn = d <= FEW or (linked.mean() > 0.3 and (span < 0.1 or d <= 20))
    if learning.is_smooth and may_turn and count * d * (d + 3) < stake:
        points = u[np.argsort(rng.exponential(size=len(u)) / weight)[:count]]
        if (turned := turned_axes(learning.probe, own, points, span)) is not None:
            if d * d / 2 > MOST_SLOPES:
                rivals.append(normal(c.log_mass, middle(c), own, turned, False))
            else:
                rivals.append(
                    normal(c.log_mass, center, cov_factor, turned[drivers_first(u @ turned.T, weight)])
                )
    return tuple(rivals[::-1] if d > FEW else rivals)


def _is_copy(learning: Learning, m: Member) -> bool:
    """Whether `m` is the heaviest component, a local move away, and fits no better than that does.

    A coarse fit of many coordinates is thin in countless directions, and no few components can mend that.
    """
    fitted, d = learning.fitted, learning.layout.dimension
    main = fitted.members[int(fitted.mass.argmax())]
    if d <= 2 * FEW or not COARSE < main.loss < m.loss * 2:
        return False
    own, other = (mixture([each.component], tail=0.01) for each in (m, main))
    u = own.draws(50, learning.probe.rng)
    return bool(np.median(own.log_density(u) - other.log_density(u)) < d / 5)


def _prune(learning: Learning, candidates: list[int]) -> None:
    """Drop the candidates without which the weights would be no worse, and rest those that help little."""
    fitted, learned, members = learning.fitted, learning.learned, list(learning.fitted.members)
    if len(members) == 1 or not candidates:
        return
    weight, ratio = fitted.over_p(defended(fitted.components, fitted.mass, 0.15))
    ratio, gone = ratio.sum(axis=2), []
    for k in sorted(candidates, key=lambda k: fitted.mass[k]):
        if members[k].active and members[k].loss > 2 and fitted.dense[k]:
            continue  # So poor a fit has not yet shown what is there.
        m, mass, total = members[k], fitted.mass[k], ratio.sum(axis=1) + 1 / 300
        gain = weight @ (1 / np.maximum(total - ratio[:, k], 1 / 300) - 1 / total)
        negligible = m.component.log_mass < learning.log_least - 1.5 and not m.active
        if mass < fitted.mass.max() and (gain < 1.5 * mass or negligible or _is_copy(learning, m)):
            ratio[:, k] = 0.0
            gone.append(k)
        elif gain < min(0.2, 20 * mass) and mass < fitted.mass.max():
            checked = m.checked or (len(members) > MANY and not fitted.dense[k])
            members[k] = replace(m, active=False, rivals=(), checked=checked)
            learned.waste += m.size * m.rounds * (m.rounds < 4 and len(members) > MANY)
    learned.slight += tuple(
        members[k].component
        for k in gone
        if members[k].loss < (2 if fitted.dense[k] else 10 + learning.layout.dimension / 2)
    )
    learned.waste += sum(members[k].size * members[k].rounds for k in gone)
    learning.set_members(*(m for k, m in enumerate(members) if k not in gone))
