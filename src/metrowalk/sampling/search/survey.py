"""Send out waves of climbers until they stop finding anything new, and keep the credible peaks."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.limits import NOISE_PROBLEM, runaway_problem
from metrowalk.sampling.mixture import Mixture, join, unbent
from metrowalk.sampling.search.landscape import HEAVY, Landscape
from metrowalk.sampling.search.peaks import Peak, broad_base, runaway, spikes_at_zero
from metrowalk.sampling.search.starts import Starts
from metrowalk.sampling.target import Target

WAVE = 16  # Starts that climb together.
CHEAP_STARTS = 64  # Where climbs are short, go on to this many: a small basin is easily missed.
ROUGH_STARTS = 96  # The most for peaks among integers, where every cell may be a peak.
MOST_STARTS = 1000
MOST_BASES = 8  # Peaks under which to look for a broad base.
FUNNEL_HINTS = 4
MOST_PEAKS = 128


@dataclass(frozen=True)
class Survey:
    """The credible peaks, heaviest first."""

    peaks: Mixture
    log_mass: np.ndarray
    sharp: np.ndarray
    unlogged: bool  # Whether the values look like a plain density's, and not like its log's.
    cut: np.ndarray  # Where to open each circle, away from the peaks.
    problems: list[str]
    fence: np.ndarray  # The limits of u beyond which the density has proved to be rounding error.


@np.errstate(all="ignore")
def survey(target: Target, starts: Starts, first: np.ndarray, height: float, allowance: int) -> Survey:
    """Search from the finite point `first`, and from `starts`, in at most `allowance` calls."""
    layout = target.layout
    search = Landscape(target, starts, allowance)
    search.explore(first[None].copy(), np.array([height]))
    started = 0
    while _wants_more(search, started):
        best, count = search.credible()[0], max(WAVE, started // 4)
        # The second wave surrounds the best peak, on that peak's scale. The others surround the start.
        if started == WAVE and not search.is_rugged():
            middle, unit = best.point, np.minimum(np.linalg.norm(best.frame, axis=1), 1e30)
        else:
            middle, unit = first, np.maximum(1, np.maximum(abs(first), abs(best.point)) / 10)
        starts.boldness = 1.5 if started >= 2 * WAVE and search.tops() == 1 else 1.0
        search.explore(*starts.around(search.log_density, count, middle, unit))
        started += count
    best = search.credible()[0]
    if max(search.necks, default=-np.inf) < best.height + layout.dimension:
        search.explore(*starts.in_a_neck(search.log_density, best.point, best.height))
    points, heights = starts.along_integers(search.log_density, best.point, best.height - 2 * HEAVY)
    search.explore(points[:MOST_PEAKS], heights[:MOST_PEAKS])
    for peak in islice(search.peaks, 2 * MOST_PEAKS):  # The list grows as spikes are found.
        if peak.log_mass > search.proven_mass - 2 * HEAVY:
            search.explore(*spikes_at_zero(search.log_density, layout, peak))
    for peak in search.credible()[:MOST_BASES]:
        base = broad_base(search.log_density, layout, peak, starts.rng) if peak.sharp else None
        if base is not None:
            search.add(base)

    peaks = search.credible()
    problems = _problems(search, peaks, started)
    # A funnel that matters rises far above the bulk. Hints along one are much alike.
    if max(search.necks, default=-np.inf) >= peaks[0].height + layout.dimension:
        peaks = [peak for n, peak in enumerate(peaks) if peak.sharp or n < FUNNEL_HINTS]
    peaks = peaks[:MOST_PEAKS]
    points, log_mass = np.array([peak.point for peak in peaks]), np.array([peak.log_mass for peak in peaks])
    cut = _cut(layout, points[log_mass >= log_mass[0] - HEAVY])
    points = np.where(layout.circular, cut + (points - cut) % layout.period, points)
    for point, peak in zip(points, peaks, strict=True):
        peak.point = point
    if layout.circular.any():
        heavy = [peak for peak, mass in zip(peaks, log_mass, strict=True) if mass >= log_mass[0] - HEAVY]
        pieces = [piece for peak in heavy for piece in _across_the_cut(search, peak, cut)]
        peaks += sorted(pieces, key=lambda piece: -piece.log_mass)[:MOST_PEAKS]
        log_mass = np.array([peak.log_mass for peak in peaks])
    normals = join([unbent(peak.point, peak.frame) for peak in peaks])
    # Until draws say otherwise, every peak gets a fair share of the proposal.
    normals = normals.weighted(np.exp(log_mass - log_mass[0]) + 0.2 / len(peaks))
    sharp = np.array([peak.sharp for peak in peaks])
    fence = np.outer([-np.inf, np.inf], np.ones(layout.dimension))
    return Survey(normals, log_mass, sharp, search.looks_unlogged(), cut, problems, fence)


def _wants_more(search: Landscape, started: int) -> bool:
    layout = search.target.layout
    if search.exhausted or isinstance(search.starts.given, np.ndarray):
        return search.starts.rows_left > 0 and not search.exhausted
    cheap = search.target.tally.evaluations < 300 * layout.dimension + 300
    several = sum(peak.sharp for peak in search.peaks) + len(search.lowly) > 1
    most = ROUGH_STARTS if layout.integer.any() else MOST_STARTS
    if not search.credible()[0].sharp:  # Tops along a ridge or a funnel never end, and are no modes.
        most = CHEAP_STARTS
    return started < (CHEAP_STARTS if cheap else 2 * WAVE if several else WAVE) or (
        started < most and (search.rare_peaks() or search.is_rugged())
    )


def _problems(search: Landscape, peaks: list[Peak], started: int) -> list[str]:
    layout = search.target.layout
    escape = runaway(search.log_density, layout, peaks[0], search.starts.rng)
    if escape:
        return [runaway_problem(layout, *escape)]
    if search.in_noise > started / 2 and not peaks[0].sharp:
        return [NOISE_PROBLEM]
    if search.exhausted:
        return [
            "The budget ran out during the search for modes, so some may be missing. Raise max_evaluations."
        ]
    heavy = sum(peak.sharp and peak.log_mass > search.proven_mass - HEAVY for peak in peaks)
    masses = np.exp([peak.log_mass - peaks[0].log_mass for peak in peaks])
    left_out = masses[MOST_PEAKS:].sum() / masses.sum()
    lone = sum(peak.sharp and peak.arrivals == 1 and peak.log_mass > search.proven_mass - 3 for peak in peaks)
    if not layout.integer.any() and (
        (heavy > MOST_PEAKS and left_out > 0.002) or (started >= MOST_STARTS and lone > 2)
    ):
        return [
            f"The search found {heavy} modes from {started} starts, too many to be sure of them all. If they "
            "are copies, as when a mixture's labels switch, keep one by using Ordered; otherwise narrow the "
            "priors."
        ]
    from_start = layout.start_is_given and peaks[0] is search.peaks[0]
    if (
        started >= MOST_STARTS
        and peaks[0].sharp
        and peaks[0].arrivals < 3
        and search.is_rugged()
        and not from_start
    ):
        return [
            f"The density has very many peaks, and only {peaks[0].arrivals} of {started} starts reached the "
            "best one found, so a better one may remain. Narrow the bounds, or give a start at the peak "
            "that you expect."
        ]
    return []


def _cut(layout: Layout, points: np.ndarray) -> np.ndarray:
    """For each circle, the middle of the widest gap between the peaks."""
    cut = np.zeros(layout.dimension)
    for i in np.flatnonzero(layout.circular):
        angles = np.sort(points[:, i] % layout.period[i])
        gaps = np.diff(angles, append=angles[0] + layout.period[i])
        cut[i] = angles[gaps.argmax()] + gaps.max() / 2
    return cut


def _across_the_cut(search: Landscape, peak: Peak, cut: np.ndarray) -> list[Peak]:
    """A hint for each piece of a slanting ridge that leaves by the cut and comes back far from its peak."""
    layout, d = search.target.layout, len(cut)
    period = np.where(layout.circular, layout.period, 1.0)
    # A frame is shortened to a third of a turn, so the ridge may be much longer than it says.
    z = search.starts.rng.standard_normal((200 + 20 * d, d))
    z *= np.where((abs(peak.frame) > 0.33 * layout.period[:, None]).any(axis=0), 4.0, 1.5)
    u = peak.point + z @ peak.frame.T
    turns = np.floor((u - cut) / period) * layout.circular
    u -= turns * period
    apart = np.linalg.norm(np.linalg.lstsq(peak.frame, (turns * period).T)[0], axis=0) > 8
    u, turns = u[apart], turns[apart]
    heights, pieces = search.log_density(u), []
    for turn in np.unique(turns[heights > peak.height - HEAVY - d / 2], axis=0):
        own = (turns == turn).all(axis=1) & (heights > peak.height - HEAVY - d / 2)
        middle = np.average(u[own], axis=0, weights=np.exp((heights[own] - heights.max()) / 2))
        pieces.append(Peak(middle, min(heights[own].max(), peak.height), peak.frame, sharp=False))
    return pieces
