"""All that a run needs in order to go on, as plain data; and how a run gets its first one."""

from dataclasses import dataclass, replace

import numpy as np

from metrowalk.parameters.slot import Slot
from metrowalk.sampling.evaluation import floor
from metrowalk.sampling.evaluation.soundness import check_copies, check_repeats
from metrowalk.sampling.evaluation.target import Target, by_product_slots, failed
from metrowalk.sampling.explore.earlier import Earlier
from metrowalk.sampling.explore.starts import Starts, UserStarts
from metrowalk.sampling.explore.survey import Survey, survey
from metrowalk.sampling.mcmc.epoch import Epoch
from metrowalk.sampling.mcmc.kernel import VALUE, point_rows
from metrowalk.sampling.mcmc.moves import users_proposal
from metrowalk.sampling.mcmc.random_walk import RandomWalk
from metrowalk.sampling.run.learning import Learned
from metrowalk.sampling.run.warm_up import first_fit, warm_up
from metrowalk.sampling.settings import CHAINS, DEFAULT_ESS, SEARCH, Settings

MANY_CHAINS = 16  # For integers and many modes, where a few chains can agree on the wrong answer.


@dataclass
class State:
    survey: Survey | None  # Both are None with the user's own proposal.
    learned: Learned | None
    by_products: tuple[Slot, ...]
    epoch: Epoch
    goal: int  # The length at which the epoch is next looked at.
    warm_up: np.ndarray  # The last draws before this epoch.
    dropped: int = 0  # Steps in earlier epochs.
    settled: bool = False  # Whether this epoch may be the one that is returned.
    answered: float = -np.inf  # The log weight up to which this epoch's candidates have been looked into.
    faulty: int = 0  # Checks in a row that found a fault in the density.


def first_state(
    target: Target, settings: Settings, given: UserStarts, also_from: np.ndarray | None = None
) -> State:
    """Search if the proposal is ours, and place the chains."""
    layout = target.layout
    earlier = given if isinstance(given, Earlier) and settings.learns else None
    if isinstance(given, Earlier):
        layout = target.layout = replace(layout, start=given.points[0], start_is_given=False)
        given = None if earlier else given.points
    starts = Starts(layout, given, settings.stream(SEARCH), earlier=earlier, also_from=also_from)
    if settings.proposal is not None:
        found, learned, proposal = None, None, users_proposal(layout, settings.proposal)
        u = _users_chain_starts(target, settings, starts)
    else:
        budget = settings.budget(settings.chains or CHAINS)
        allowance = (budget - settings.counted_steps * (settings.chains or CHAINS)) * 3 // 4
        found = survey(
            target,
            starts,
            *_finite_start(target, settings, starts),
            allowance,
            min(1, settings.planned_ess / DEFAULT_ESS),
        )
        layout = target.layout = layout.cut_at(found.cut)
        spare = budget - (settings.counted_steps + 1) * (settings.chains or CHAINS) - target.tally.evaluations
        found, learned, proposal = warm_up(
            target, settings, found, first_fit(layout, found), None, spare * 3 // 4
        )
        heavy = found.center[found.heavy | found.alike | (np.arange(len(found.center)) == 0)]
        chains = MANY_CHAINS if layout.integer.any() else np.clip(2 * len(heavy), CHAINS, MANY_CHAINS)
        chains = min(
            chains, max(CHAINS, (settings.budget(chains) - allowance) // (settings.counted_steps + 1))
        )
        chains, archive = settings.chains or int(chains), learned.fitted.archive
        u = heavy[np.arange(chains) % len(heavy)]
        if archive.weight.any():
            u = archive.u[starts.rng.choice(len(archive.u), chains, p=archive.weight / archive.weight.sum())]
            # If q has lost a mode, a chain that starts there shows it, and teaches the next fit.
            lost = found.weighty(archive) & (
                found.log_p - proposal.q.log_density(found.center)
                > min(learned.thin, archive.log_evidence + 10) + 2
            )
            u[: min(chains // 2, int(lost.sum()))] = found.center[lost][: chains // 2]

    x, log_jacobian = layout.constrain(u)
    values = target.values(x)
    for row in np.flatnonzero(failed(values.log_density)):
        target.raise_failure(x[row], "where a chain starts")
    for row in np.flatnonzero(values.log_density == -np.inf):
        raise ValueError(
            f"A chain starts at {target.density.describe(x[row])}, where the density is -inf. Start inside "
            "its support."
        )
    slots = by_product_slots(values, layout)
    log_q = proposal.q.log_density(u) if settings.learns else np.zeros(len(u))
    states = point_rows(log_q, log_jacobian, values.log_density, x, list(values.by_products.values()), u)
    epoch = Epoch.begin(0, proposal, states)
    state = State(found, learned, slots, epoch, 0, epoch.draws)
    if not settings.learns:  # The textbook counts the start as the first draw.
        epoch.reserve(1)
        epoch.draws[:, 0], epoch.accepted[:, 0], epoch.length = states[:, VALUE : -layout.dimension], False, 1
        state.settled = settings.burn_in is not None
    return state


def _finite_start(target: Target, settings: Settings, starts: Starts) -> tuple[np.ndarray, float]:
    layout = target.layout
    undefined = failed(target.values(layout.start[None]).log_density[0]) if layout.start_is_given else False
    if undefined:
        target.raise_failure(layout.start, "the start")
    tries = settings.budget(CHAINS) // 2
    found = starts.first_finite(target.log_density, tries)
    if found:
        x, log_jacobian = layout.constrain(found[0][None])
        check_copies(target, x)
        check_repeats(target, x, found[1] - log_jacobian, far=True)
        return _off_the_floor(target, starts, tries, *found)
    if failed(target.values(layout.start[None]).log_density[0]):
        target.raise_failure(layout.start, "and no point with a finite log density was found elsewhere")
    raise ValueError(
        f"The log density is -inf, or as low, at {target.density.describe(layout.start)}, and no finite "
        f"point was found in {target.tally.evaluations:,} tries. Give a start inside its support, or declare "
        "bounds that enclose it."
    )


def _off_the_floor(
    target: Target, starts: Starts, tries: int, point: np.ndarray, log_p: float
) -> tuple[np.ndarray, float]:
    """If the density is very low and level round `point`, look for a higher one as if that were -inf."""
    x, log_jacobian = target.layout.constrain(point[None])
    value = log_p - log_jacobian[0]
    if value > floor.LOW:
        return point, log_p
    others, log_jacobians = target.layout.constrain(starts.spread(8, point, 0.1))
    values = target.values(others[log_jacobians > -np.inf]).log_density
    if not floor.is_level(value, values):
        return point, log_p
    target.floor.level = value + max(floor.DEPTH, floor.LEVEL * -value)
    if found := starts.first_finite(target.log_density, tries):
        return found
    target.floor.level = floor.ALWAYS
    if value <= floor.ABSURD and np.ptp(values) == 0:
        raise ValueError(
            f"The log density is {value:g} at {target.density.describe(x[0])}, and no higher in "
            f"{target.tally.evaluations:,} tries. If that stands for -inf, give a start inside the support."
        )
    return point, log_p


def _users_chain_starts(target: Target, settings: Settings, starts: Starts) -> np.ndarray:
    layout, chains = target.layout, settings.chains or CHAINS
    if starts.given is not None:
        u = starts.users(chains)
    elif isinstance(settings.proposal, RandomWalk):
        u = _finite_start(target, settings, starts)[0][None]
    else:
        u = layout.unconstrain(layout.start[None])
    return u[np.arange(chains) % len(u)]
