"""After each stretch of draws: stop, draw more, or make this epoch warm-up and begin another."""

import math
from dataclasses import dataclass

import numpy as np

from metrowalk.sampling.proposal.fitted import calls_per_draw
from metrowalk.sampling.run.checks import R_HAT_LIMIT, Verdict
from metrowalk.sampling.run.evidence import log_evidence
from metrowalk.sampling.run.state import State
from metrowalk.sampling.settings import DEFAULT_ESS, Settings

BEST_EFFICIENCY = 0.85  # Effective draws a step from a q that matches the target.
WARM_UP_SHARE = 0.45  # Of the projected run, the longest epoch worth giving up for a refit of a poor q.
GROWTH = 2  # Each warm-up epoch is this much longer than the last.
SETTLED_ESS = 25  # For each chain: a user's proposal has burnt in once an epoch reaches this.
EVIDENCE_ERROR = 0.009  # Of the log, at the default ess. It also shows that no large weight is left.
EVIDENCE_PATIENCE = 3  # The most further steps that the evidence alone may cost, as a multiple of ess.
FAULT_PATIENCE = 3
HOPELESS = 3  # A projected run, over the longest that the budget allows.
NOISY_ESS = 600  # Below it the checks are too noisy to aim by, so a run goes half the way and looks again.
BURN_IN = 16


@dataclass(frozen=True)
class Plan:
    length: int  # Draw until the epoch is this long.
    new_epoch: bool = False
    settled: bool = False


def first_length(settings: Settings, state: State, room: int) -> int:
    length = (settings.burn_in or 0) + 200
    if (learned := state.learned) is not None:
        # Chains start from the archive, so they need little burn-in. A poor q needs their states.
        cost = calls_per_draw(learned.fitted.loss)
        steps = min(settings.planned_ess, DEFAULT_ESS) * (0.05 * min(cost, 100) if learned.covered else 2)
        length = max(BURN_IN, math.ceil(steps / state.epoch.chains))
    return min(length, state.epoch.length + max(0, room - (settings.counted_steps if settings.draws else 0)))


def plan(settings: Settings, state: State, verdict: Verdict, room: int) -> Plan | None:
    """What to do next, with `room` steps a chain left in the budget; None to stop."""
    epoch = state.epoch
    hopeless = (
        state.faulty >= FAULT_PATIENCE
        or bool(state.survey and state.survey.problems)
        or bool(state.learned and state.learned.problem)
        or (
            verdict.ess == 0
            and epoch.length * epoch.chains > 20_000
            and not epoch.accepted[:, : epoch.length].any()
        )
    )
    if settings.draws is not None:
        return _plan_fixed_length(settings, state, verdict, 0 if hopeless else room)
    if hopeless or room < max(1, epoch.length // 100) or _is_beyond_budget(settings, state, verdict, room):
        return None
    step = _plan_warm_up(settings, state, verdict, room)
    if step is not None:
        return step
    growth = max(
        settings.ess / max(verdict.trusted_ess(settings.ess), 1),
        (min(verdict.r_hat, 2) - 1) / (R_HAT_LIMIT - 1),
    )
    if verdict.problems and growth <= 1:
        growth = GROWTH
    if settings.learns:
        # The longer a target took to learn, the longer it is watched.
        growth = max(growth, _evidence_growth(settings, state, verdict), state.dropped / epoch.length)
    if growth <= 1:
        return None
    # A long way off, look again before the end. Checks take time, so large runs aim further past the mark.
    growth = 0.1 * growth if growth > 30 else growth * (1.02 if settings.ess < 30_000 else 1.07)
    if settings.learns and verdict.ess < NOISY_ESS and 1.2 < growth < 5:
        growth = max(1.2, math.sqrt(growth))
    burn_in = settings.burn_in or 0
    length = burn_in + math.ceil((epoch.length - burn_in) * growth)
    return Plan(min(max(length, epoch.length + 8), epoch.length + room), settled=True)


def _is_beyond_budget(settings: Settings, state: State, verdict: Verdict, room: int) -> bool:
    """Whether the epoch would need far more steps than are left, and a better q is not to be hoped for."""
    epoch, learned = state.epoch, state.learned
    if learned is None or not learned.covered or epoch.index == 0 or epoch.length < room / 20:
        return False
    needed = epoch.length * settings.ess / max(verdict.ess, 1)
    return needed > HOPELESS * (epoch.length + room) * (1 if learned.settled or state.settled else HOPELESS)


def _plan_fixed_length(settings: Settings, state: State, verdict: Verdict, room: int) -> Plan | None:
    """Warm up as a default run would, so that a longer run begins as a shorter one does."""
    length = settings.counted_steps
    if state.settled:
        return Plan(length, settled=True) if state.epoch.length < length else None
    if not settings.learns:  # Never spend much more on a burn-in than on the draws.
        room = min(room, length + max(2 * length, 5000) - state.dropped - state.epoch.length)
    step = _plan_warm_up(settings, state, verdict, room - length)
    if step is not None and not step.settled:
        return step
    return Plan(
        length, new_epoch=step is not None or state.epoch.index == 0 or not settings.learns, settled=True
    )


def _plan_warm_up(settings: Settings, state: State, verdict: Verdict, room: int) -> Plan | None:
    """A plan that gives this epoch up, or None to keep it."""
    epoch, ess = state.epoch, settings.planned_ess
    if room < GROWTH * epoch.length:
        return None
    if not settings.learns:
        if state.settled:
            return None
        burnt_in = verdict.ess >= min(SETTLED_ESS * epoch.chains, ess) and verdict.r_hat < 1.1
        return Plan(GROWTH * epoch.length, new_epoch=True, settled=burnt_in)
    trusted = verdict.trusted_ess(ess)
    efficiency = trusted / (epoch.chains * max(1, epoch.length - (settings.burn_in or 0)))
    if (
        epoch.index > 0
        and state.learned is not None
        and state.learned.covered
        and not verdict.faults
        and (
            (state.learned.settled and efficiency > 0.004)
            or trusted >= ess * WARM_UP_SHARE * max(0, 1 - efficiency / BEST_EFFICIENCY) ** 2
        )
    ):
        return None
    if epoch.length < state.dropped:  # Too short to teach more than the earlier ones did.
        return Plan(min(state.dropped, epoch.length + room))
    # The new q may be far better, so first look at it after what a good q would need.
    length = min(GROWTH * epoch.length, max(epoch.length // 2, math.ceil(ess / epoch.chains), 100))
    if epoch.index == 0:
        length = max(length, math.ceil(ess / epoch.chains))
    return Plan(min(room, (settings.burn_in or 0) + length), new_epoch=True)


def _evidence_growth(settings: Settings, state: State, verdict: Verdict) -> float:
    evidence = log_evidence(state.epoch.importance_log_weights())
    wanted = EVIDENCE_ERROR * max(1, math.sqrt(DEFAULT_ESS / settings.ess))
    growth = np.inf if isinstance(evidence, str) else (evidence[1] / wanted) ** 2
    needed = settings.ess / max(verdict.ess, 1)
    more = EVIDENCE_PATIENCE * settings.ess / (state.epoch.chains * state.epoch.length)
    return min(growth, needed + more)
