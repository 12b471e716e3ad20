"""Decide whether draws can be trusted, and say in plain words what is wrong if not."""

import math
from dataclasses import dataclass, replace

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.parameters.transform import CIRCLE, INTEGER
from metrowalk.results.diagnostics import diagnose
from metrowalk.sampling.evaluation.limits import (
    EPSILON,
    at_limits,
    entry_names,
    ridge_problem,
    runaway_problem,
)
from metrowalk.sampling.proposal.mixture import mixture
from metrowalk.sampling.run.learning import Learned
from metrowalk.sampling.run.rounding import near_noise
from metrowalk.sampling.run.state import State
from metrowalk.sampling.settings import Settings

R_HAT_LIMIT = 1.01
GLANCE = 4000  # The draws that suffice for the checks that only ask where the chains are.
LIMIT_SHARE = 0.001  # Of draws at the limits of floating point, above which real mass may lie beyond.
LARGEST_WEIGHT = (
    0.08  # One independence proposal's share of the weight, in units of the Monte Carlo error 1/sqrt(ess).
)
USUAL_THIN = 3.3  # The log weight, over the mean, at which a close fit counts as too thin.
WEIGHT_PATIENCE = 3  # The multiple of ess at which chains are believed despite a larger one.
UNLOGGED = (
    "The density was never negative and often nearly 0, as a plain likelihood is. metrowalk needs its log: "
    "for theta**14 * (1 - theta)**6, return 14 * np.log(theta) + 6 * np.log1p(-theta)."
)


@dataclass(frozen=True)
class Verdict:
    ess: float  # The least, bulk or tail, over the parameters.
    r_hat: float  # The largest.
    shortfalls: list[str]  # Problems that more draws or a better proposal may cure.
    faults: list[str]  # Problems of the density itself.
    hints: list[str]
    largest_weight: float = 0.0  # One independence proposal's share of all their weight.

    def trusted_ess(self, wanted: float) -> float:
        """The ESS, marked down while one independence proposal carries a large share of the weight.

        Such a draw comes from a region that q barely covers. The chains may have missed much more of it, and
        their diagnostics cannot tell. Only pCN steps can, in a run that is many times longer.
        """
        covered = math.sqrt(wanted) * LARGEST_WEIGHT / (self.largest_weight + 1e-300)
        return min(self.ess, max(covered, self.ess / WEIGHT_PATIENCE))

    @property
    def problems(self) -> list[str]:
        return self.faults or self.shortfalls


def glance(draws: np.ndarray) -> np.ndarray:
    """A few thousand evenly spaced draws, as rows."""
    return draws[:, :: max(1, draws.shape[0] * draws.shape[1] // GLANCE)].reshape(-1, draws.shape[2])


@np.errstate(all="ignore")
def check(layout: Layout, settings: Settings, state: State, draws: np.ndarray) -> Verdict:
    """Check draws of (chain, step, log density then x)."""
    survey = state.survey
    if draws.shape[1] == 0:
        return Verdict(
            0.0,
            np.inf,
            ["The budget ran out before the first draw. Raise max_evaluations."],
            survey.problems if survey else [],
            [],
        )
    ess, r_hat, shortfalls = _mixing(layout, settings, draws, state.epoch.offered)
    rows = glance(draws)
    log_density, x = rows[:, 0], rows[:, 1 : 1 + len(layout.entries)]
    faults = _at_limits(layout, x)
    hints: list[str] = []
    if survey is not None and state.learned is not None:
        untried = [state.learned.problem] if state.learned.problem else []
        faults = (
            survey.problems or faults or untried or _unresolved(layout, x) or near_noise(layout, survey, x)
        )
        shortfalls += _unvisited(layout, state.learned, x, ess)
    highest = log_density.max()
    nearly_zero = np.mean((log_density > 0) & (log_density < 1e-3 * highest)) > 0.05
    if (log_density.min() >= 0 and nearly_zero) or (survey is not None and survey.unlogged):
        # So nearly flat a log density is never meant. A steeper one, such as x**4, might be.
        faults, hints = ([UNLOGGED], []) if 0 < highest < 0.1 and not faults else (faults, [UNLOGGED])
    verdict = Verdict(ess, r_hat, shortfalls, faults, hints, _largest_weight(state))
    return replace(verdict, shortfalls=_coverage(settings, state, verdict) + shortfalls)


def _largest_weight(state: State) -> float:
    log_weights = state.epoch.importance_log_weights() if state.epoch.learned else np.empty(0)
    top = log_weights.max(initial=-np.inf)
    if top == -np.inf or state.learned is None:
        return 0.0
    # Where the weights spread widely all over, as with many coordinates, a large one is no sign of a gap.
    usual = (
        np.clip(state.learned.thin - state.learned.fitted.log_evidence - USUAL_THIN, 0, 5)
        if state.learned.covered
        else 0
    )
    return float(np.exp(-usual) / np.exp(log_weights - top).sum())


def _coverage(settings: Settings, state: State, verdict: Verdict) -> list[str]:
    """What may be wrong even with draws that look well mixed."""
    if state.learned and not state.learned.covered:
        return ["The budget ran out before the far tails were checked and covered. Raise max_evaluations."]
    if verdict.problems:
        return []
    if state.epoch.index == 0 and not state.settled:
        return ["The budget ran out during warm-up. Raise max_evaluations."]
    if verdict.trusted_ess(settings.ess) < settings.ess:
        return [
            f"One candidate carried {verdict.largest_weight:.1%} of the weight, so the target reaches into a "
            f"region that the chains seldom visit. {_longer(settings)}."
        ]
    return []


def _longer(settings: Settings) -> str:
    return "Ask for more draws" if settings.draws else "Raise max_evaluations"


def _mixing(
    layout: Layout, settings: Settings, draws: np.ndarray, offered: np.ndarray
) -> tuple[float, float, list[str]]:
    entries, (chains, length, _) = layout.entries, draws.shape
    if length < 4:
        return 0.0, np.inf, [f"{length} draws a chain are too few to check. {_longer(settings)}."]
    columns = [draws[:, :, 1 + j] for j in range(len(entries))]
    found = diagnose(columns, [(e["lower"], e["upper"]) if e["kind"] == CIRCLE else None for e in entries])
    ess, r_hat = np.minimum(found.ess_bulk, found.ess_tail), found.r_hat.copy()
    unknown = np.isnan(ess) | np.isnan(r_hat)
    still = np.array(
        [missing and np.ptp(column) == 0 for missing, column in zip(unknown, columns, strict=True)]
    )
    # An integer may truly sit on one value, provided that the proposal is known to offer it others.
    offered = settings.learns | (offered & (not still.all()))
    fixed = still & (entries["kind"] == INTEGER) & (offered | (entries["lower"] == entries["upper"]))
    ess[unknown], r_hat[unknown] = 0.0, np.inf
    ess[fixed], r_hat[fixed] = chains * length, 1.0

    longer = _longer(settings)
    cure = (
        "check that the data or a prior pins it down, or write the model so that it depends less on the "
        "others"
        if settings.learns
        else "change the size of the proposal's steps, or leave proposal out so that one is learned"
    )
    problems = []
    stuck, apart, short = still & ~fixed, (r_hat > R_HAT_LIMIT) & ~still, (ess < settings.ess) & ~still
    if stuck.any():
        problems.append(f"The chains never moved in {entry_names(layout, stuck)}. To cure that, {cure}.")
    if apart.any():
        worst = int(np.where(apart, r_hat, 0).argmax())
        means = columns[worst].mean(axis=1)
        problems.append(
            f"The chains disagree on {entry_names(layout, apart)}, or still drift: R-hat for "
            f"{layout.labels[worst]} is {r_hat[worst]:.3f}, above {R_HAT_LIMIT}, with chain means from "
            f"{means.min():.4g} to {means.max():.4g}. {longer}; if it stays high, {cure}."
        )
    if short.any():
        worst = int(np.where(short, ess, np.inf).argmin())
        problems.append(
            f"Too few effective draws of {entry_names(layout, short)}: the {chains * length:,} draws of "
            f"{layout.labels[worst]} are worth {ess[worst]:,.0f}, short of {settings.ess:,.0f}. "
            "That would take about "
            f"{float(f'{chains * length * settings.ess / max(ess[worst], 1):.2g}'):,.0f} draws. {longer}."
        )
    return float(ess.min()), float(r_hat.max()), problems


def _at_limits(layout: Layout, x: np.ndarray) -> list[str]:
    reached = at_limits(layout, x)
    entries = np.flatnonzero(reached.mean(axis=0) > LIMIT_SHARE)
    return [runaway_problem(layout, j, x[reached[:, j].argmax(), j]) for j in entries[:3]]


def _unresolved(layout: Layout, x: np.ndarray) -> list[str]:
    """A ridge so long that rounding makes up its width is how an improper ridge ends."""
    real = np.flatnonzero(~layout.integer)
    u = np.unique(layout.unconstrain(x[:: 1 + len(x) // (100 + 10 * len(real))])[:, real], axis=0)
    if len(real) == 0 or len(u) < 2 * len(real) + 20 or not np.isfinite(u).all():
        return []
    floats = (u - u[0]) / (EPSILON * abs(u).max(axis=0) + 1e-300)
    _, spread, axes = np.linalg.svd(floats - floats.mean(axis=0), full_matrices=False)
    if spread[-1] / np.sqrt(len(u)) > 30:
        return []
    return [ridge_problem(layout, x, real[abs(axes[-1]) > 0.1])]


def _unvisited(layout: Layout, learned: Learned, x: np.ndarray, ess: float) -> list[str]:
    """The components that hold much of the mass, and none of the draws."""
    components = learned.fitted.components
    if len(components) == 1:
        return []
    q = mixture(components)
    share, parts = q.share.sum(axis=1), q.log_parts(layout.unconstrain(x[:: 1 + len(x) // 1000])).max(axis=2)
    visited = (parts > parts.max(axis=1, keepdims=True) - 3).any(axis=0)
    problems = []
    for k in np.flatnonzero((share * min(ess, len(parts)) > 40) & ~visited)[:3]:
        point = layout.constrain(q.points(k, np.zeros((1, layout.dimension))))[0][0]
        place = ", ".join(f"{label}={value:.4g}" for label, value in zip(layout.labels, point, strict=True))
        problems.append(
            f"No chain visited the mode at {place}, which seems to hold {share[k]:.0%} of the mass. Raise "
            "max_evaluations, or sample each mode within its own bounds and weigh them by log_evidence()."
        )
    return problems
