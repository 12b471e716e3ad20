"""Send out waves of optimisers until they stop finding anything new. Where that is not enough, hop."""

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.explore.hopping import RUGGED_TOPS, hop, scan
from metrowalk.sampling.explore.landscape import ARRIVALS, Landscape
from metrowalk.sampling.explore.optimise import FEW

WAVE = 16  # Starts that are optimised together.
CHEAP_STARTS = 64  # Where each is cheap, go on to this many: a small basin is easily missed.
MOST_STARTS = 96  # Then hops take over.
DEAR = 30_000  # Calls, after which fewer arrivals at each mode will do.
MOST_SCANNED = 16  # Modes.


def search_widely(search: Landscape, first: np.ndarray, effort: float) -> tuple[int, float]:
    """Waves of starts, and hops if those are not enough. Return the starts, and the share of mass unseen."""
    layout, starts = search.target.layout, search.starts
    started, wave, tops = 0, _wave(layout), np.zeros(layout.dimension, int)
    ranged = np.isfinite(starts.from_priors(1)[0]) & ~layout.integer & (starts.given is None)
    while _wants_more(search, started, effort, ranged.all()) and tops.max() < RUGGED_TOPS:
        best, count = search.credible()[0], max(wave, started // 4)
        # The second wave surrounds the best mode, on that mode's scale. The others surround the start.
        if near := started == wave and not search.is_rugged():
            middle, unit = best.point, np.minimum(np.linalg.norm(best.cov_factor, axis=1), 1e30)
        else:
            middle, unit = first, np.maximum(1, np.maximum(abs(first), abs(best.point)) / 10)
        starts.boldness = 1.5 if started >= 2 * wave and search.tops() == 1 else 1.0
        search.explore(*starts.around(search.log_density, count, middle, unit, near))
        if started == 0 or search.credible()[0].log_mass > best.log_mass + 1:
            tops = _scan_modes(search, ranged)
        started += count
    unfinished = (
        search.credible()[0].sharp
        and not layout.integer.any()
        and (search.rare_modes(2) or search.is_rugged())
    )
    if (
        search.exhausted
        or isinstance(starts.given, np.ndarray)
        or not (unfinished or tops.max() >= RUGGED_TOPS)
    ):
        return started, 0.0
    return started, hop(search, tops)


def _scan_modes(search: Landscape, chosen: np.ndarray) -> np.ndarray:
    """The most tops along each coordinate: through the best few modes, and all where those had several."""
    most = np.zeros(len(chosen), int)
    for n in range(MOST_SCANNED):
        modes = sorted(search.modes, key=lambda mode: -mode.log_mass)
        if n == len(modes) or most.max() >= RUGGED_TOPS:
            break
        most = np.maximum(most, scan(search, modes[n], chosen if n < 3 else most > 1))
    return most


def _wave(layout: Layout) -> int:
    """The cost of a start grows as the square of the dimension."""
    return int(np.clip((WAVE * 16 // layout.dimension) ** 2 // WAVE // 2 * 2, 6, WAVE))


def _wants_more(search: Landscape, started: int, effort: float, boxed: bool) -> bool:
    layout = search.target.layout
    if search.exhausted or isinstance(search.starts.given, np.ndarray):
        return search.starts.rows_left > 0 and not search.exhausted
    cheap = search.target.tally.evaluations < effort * (300 * layout.dimension + 300)
    several = sum(mode.sharp for mode in search.modes) + len(search.lowly) > 1
    most = MOST_STARTS
    if not search.credible()[0].sharp:  # Tops along a ridge or a funnel never end, and are no modes.
        most, several = 2 * _wave(layout) * (layout.dimension <= FEW // 2), False
        # Nor do arrivals at a hint tell how much of a box leads elsewhere.
        cheap |= boxed and search.target.tally.evaluations < effort * DEAR
    return started < (CHEAP_STARTS if cheap else _wave(layout) * (1 + several)) or (
        started < most
        and (
            search.rare_modes(ARRIVALS if search.target.tally.evaluations < DEAR else 2) or search.is_rugged()
        )
    )
