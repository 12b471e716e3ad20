"""Why a trial could not be finished, in words that a user can act on."""

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.fitting.examples import Examples
from metrowalk.sampling.fitting.frontier import Frontier

NECK_CURE = (
    "If it is the scale of a hierarchical model, give it a proper prior, and write the model non-centred: "
    "theta = mu + tau * z."
)
NO_CALLS = "The budget ran out before the far tails were checked and covered. Raise max_evaluations."


class Unfinished(Exception):
    """The text is the run's problem."""


def _place(layout: Layout, u: np.ndarray, coordinate: int) -> str:
    entry = layout.free[coordinate]
    return f"{layout.labels[entry]} = {layout.constrain(u[None])[0][0, entry]:.3g}"


def too_many_parts(layout: Layout, last: Examples, known: Examples) -> Unfinished:
    """It names the coordinate in which the `last` part is most remote."""
    low, middle, high = np.quantile(known.u, [0.16, 0.5, 0.84], axis=0)
    point = last.u[last.weight.argmax()]
    place = _place(layout, point, int((abs(point - middle) / (high - low)).argmax()))
    return Unfinished(
        f"The target has more narrow or remote parts than one run can cover, as at {place}. {NECK_CURE}"
    )


def endless_neck(layout: Layout, last: Examples, frontier: Frontier) -> Unfinished:
    return Unfinished(
        f"The density keeps narrowing down to {_place(layout, frontier.deepest(last), frontier.driver)}, "
        f"further than floating point can follow. It may have no finite integral there. {NECK_CURE}"
    )


def lost_neck(layout: Layout, last: Examples, frontier: Frontier) -> Unfinished:
    return Unfinished(
        "The density narrows into a neck that could be followed only to "
        f"{_place(layout, frontier.deepest(last), frontier.driver)}, and real mass lies beyond. {NECK_CURE}"
    )
