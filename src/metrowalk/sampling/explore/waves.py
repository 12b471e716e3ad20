"""Send out waves of optimisers until they stop finding anything new. Where that is not enough, hop."""

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.explore.hopping import RUGGED_TOPS, hop, scan
from metrowalk.sampling.explore.landscape import ARRIVALS, Landscape
from metrowalk.sampling.explore.modes import HEAVY

WAVE = 16  # Starts that are optimised together.
PLAIN_STARTS = 64  # Where all seems to be one hill. A small basin is easily missed.
MOST_STARTS = 160  # With signs of more. A basin that takes 5% of them is then missed one time in 100.
CHEAP, DEAR = 300, 3000  # The calls for each coordinate at which those two stop short.
MOST_SCANNED = 16  # Modes.


def search_widely(search: Landscape, first: np.ndarray, effort: float) -> tuple[int, float]:
    """Waves of starts, and hops if those are not enough. Return the starts, and the share of mass unseen."""
    layout, starts = search.target.layout, search.starts
    started, wave, tops = 0, _wave(layout), np.zeros(layout.dimension, int)
    ranged = np.isfinite(starts.from_priors(1)[0]) & ~layout.integer & (starts.given is None)
    while _wants_more(search, started, effort, ranged.all()):
        if _ripples(search, tops) and search.tops() > started / 4:
            break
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
    if search.exhausted or isinstance(starts.given, np.ndarray) or not (unfinished or _ripples(search, tops)):
        return started, 0.0
    return started, hop(search, tops)


def _ripples(search: Landscape, tops: np.ndarray) -> bool:
    """A scan may only have crossed one winding ridge several times, so optimisers must agree."""
    seldom = len(search.lowly) + sum(mode.arrivals < ARRIVALS for mode in search.modes)
    return bool(min(tops.max(), seldom) >= RUGGED_TOPS)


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
    wave, calls = _wave(layout), search.target.tally.evaluations / (layout.dimension + 1)
    sharp = sum(mode.sharp for mode in search.modes)
    heavy = sum(mode.log_mass > search.proven_mass - HEAVY for mode in search.modes if mode.sharp or boxed)
    # Without a box, hints are no sign of more modes: those along a ridge or a funnel never end.
    hinted = boxed and sharp < len(search.modes)
    least = wave * (1 + (sharp + len(search.lowly) > 1))
    if hinted or (boxed and search.detours):
        least = max(least, int(4 * wave * effort**0.5))
    if heavy > 1 or search.rare_modes(ARRIVALS) or search.is_rugged():
        most, most_calls = MOST_STARTS, float(DEAR)
    else:
        most, most_calls = (MOST_STARTS, effort * DEAR / 3) if hinted else (PLAIN_STARTS, effort * CHEAP)
    return started < least or (started < most and calls < most_calls)
