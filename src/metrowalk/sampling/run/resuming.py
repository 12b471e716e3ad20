"""What a stored run must do again when the call now asks for another length."""

from dataclasses import replace

import numpy as np

from metrowalk.sampling.run.state import State
from metrowalk.sampling.settings import Settings


def resumed(state: State, before: Settings, now: Settings) -> State | None:
    """The state from which to go on; None if the search failed, and a larger budget may let it succeed."""
    state, survey, learned = replace(state), state.survey, state.learned
    more_calls = now.budget(state.epoch.chains) - before.budget(state.epoch.chains)
    if survey is not None and learned is not None:
        if survey.problems and more_calls > 0:
            return None
        # A smaller mass now counts. Draws that the user has counted out stay in their epoch all the same.
        stricter = now.planned_ess > before.planned_ess and not (now.draws and state.settled)
        if stricter or (more_calls > 0 and not learned.covered):
            fitted = learned.fitted
            fitted = replace(fitted, members=tuple(replace(m, checked=False) for m in fitted.members))
            learned = replace(learned, fitted=fitted, covered=False, problem=None, settled=False)
            if stricter:  # So may a component or a mode that was dropped as needless.
                learned = replace(
                    learned, slight=(), modes=np.setdiff1d(learned.modes, survey.sharp.nonzero())
                )
            state.learned, state.settled = learned, False
    if now.ess < before.ess or (now.max_evaluations and more_calls < 0):
        state.goal = 0  # It may have enough already.
    return state
