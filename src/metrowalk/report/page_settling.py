"""The frames of the page's slider: a chain's exact distribution at a series of times."""

from typing import Any

import numpy as np

from metrowalk.finite.chain import FiniteChain
from metrowalk.report.page_content import Settling

MOST_BARS = 40  # More states than this are summed into bins.
EVERY_STEP_UNTIL = 98  # The book's last panel, t = 99.
LATER_FRAMES = 100
LARGE_CHAIN_FRAMES = 25  # There each frame takes work.


def settling(chain: FiniteChain, start: Any, burn_in: int | None) -> Settling:
    """Frames until well past the burn-in: every step at first, then at growing intervals, and its end."""
    size, last = len(chain.target), max(EVERY_STEP_UNTIL, 3 * (burn_in or 0) // 2)
    every, later = (EVERY_STEP_UNTIL, LATER_FRAMES) if size <= MOST_BARS else (1, LARGE_CHAIN_FRAMES)
    steps = sorted({*range(every), *map(round, np.geomspace(every, last, later)), burn_in or 0})
    firsts = range(0, size, -(-size // MOST_BARS))
    lasts = [min(first + firsts.step, size) - 1 for first in firsts]

    def binned(law: np.ndarray) -> list[float]:
        return np.add.reduceat(law, firsts).round(9).tolist()

    return Settling(
        labels=[
            str(chain.states[a]) if a == b else f"{chain.states[a]} to {chain.states[b]}"
            for a, b in zip(firsts, lasts, strict=True)
        ],
        target=binned(chain.target),
        times=[step + 1 for step in steps],
        distributions=[binned(chain.distribution(step, start)) for step in steps],
        distances=chain.distance(steps, start).tolist(),
        burn_in=None if burn_in is None else steps.index(burn_in),
    )
