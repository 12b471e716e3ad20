"""Turn the state of a run, finished or not, into a `Result`."""

from collections.abc import Sequence

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.parameters.slot import TRANSFORMED, Slot
from metrowalk.results.rows import Rows
from metrowalk.sampling.evaluation.target import Tally
from metrowalk.sampling.run.evidence import log_evidence
from metrowalk.sampling.run.loop import WARM_UP_KEPT, kept_draws
from metrowalk.sampling.run.state import State
from metrowalk.sampling.settings import Settings


def outcome(
    layout: Layout,
    settings: Settings,
    tally: Tally,
    state: State | None,
    problems: Sequence[str],
    notes: Sequence[str] = (),
) -> Rows:
    """`state` is None while the search is still going on."""
    view = layout.view
    transformed = (Slot(TRANSFORMED, (len(view.labels),), 0),) if view else ()
    draws = dropped = np.empty(
        (settings.chains or 1, 0, 1 + len(layout.entries) + sum(s.end for s in transformed))
    )
    burn_in, acceptance_rate = 0, np.nan
    evidence: tuple[float, float] | str = "The evidence needs a run that converged."
    if state is not None:
        epoch, draws = state.epoch, kept_draws(settings, state)
        skipped = min(settings.burn_in or 0, epoch.length)
        burn_in = state.dropped + skipped
        dropped = state.warm_up
        if skipped:
            dropped = np.concatenate([dropped, epoch.draws[:, :skipped][:, -WARM_UP_KEPT:]], axis=1)
        first_step = 1 if burn_in == 0 and not settings.learns else skipped  # The start is no step.
        steps = epoch.accepted[:, first_step : skipped + draws.shape[1]]
        acceptance_rate = sum(map(np.count_nonzero, steps)) / steps.size if steps.size else np.nan
        if not settings.learns:
            evidence = "The evidence comes from the learned proposal's draws. Run with proposal=None."
        elif not problems:
            evidence = log_evidence(epoch.importance_log_weights())
    if tally.failures:
        notes = [
            *notes,
            f"The density gave NaN or +inf, or its arithmetic raised, in {tally.failures:,} of its calls. "
            "Those points were rejected.",
        ]
    if state is not None and state.learned is not None and state.learned.noise:
        notes = [*notes, f"The noise in the log density has an SD of about {state.learned.noise**0.5:.2g}."]
    if tally.noise:
        notes = [
            *notes,
            f"The density's values at one point differ by about {tally.noise:.1g}, too little to matter.",
        ]
    facts = {
        "evaluations": int(tally.calls),
        "acceptance_rate": float(acceptance_rate),
        "problems": list(problems),
        "notes": list(notes),
        "periods": (view or layout).periods,
        "labels": {"x": list((view or layout).labels)} if layout.has_names else {},
        "burn_in": int(burn_in),
        "evidence": evidence,
        "settings": settings.record(),
        "priors": layout.stored_priors,
    }
    return Rows(draws, dropped, layout.slots, state.by_products if state else transformed, facts)
