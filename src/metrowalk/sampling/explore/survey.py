"""The search for modes, from its first start to the credible modes that it hands on."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.evaluation.limits import NOISE_PROBLEM, runaway_problem
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.explore.hopping import MOST_UNSEEN
from metrowalk.sampling.explore.landscape import Landscape
from metrowalk.sampling.explore.modes import HEAVY, Mode, broad_base, runaway, spikes_at_zero
from metrowalk.sampling.explore.starts import Starts
from metrowalk.sampling.explore.waves import search_widely
from metrowalk.sampling.proposal.archive import Archive
from metrowalk.sampling.proposal.points import quantiles

MOST_BASES = 8  # Modes under which to look for a broad base.
MOST_MODES = 128


@dataclass(frozen=True)
class Survey:
    """The credible modes, heaviest first."""

    center: np.ndarray
    cov_factor: np.ndarray  # A covariance factor of each one's normal.
    log_p: np.ndarray
    log_mass: np.ndarray
    sharp: np.ndarray
    linked: np.ndarray  # Which pairs of coordinates interact.
    unlogged: bool  # Whether the values look like a plain density's, and not like its log's.
    cut: np.ndarray  # Where to open each circle, away from the modes.
    problems: list[str]
    truncation: np.ndarray  # The limits of u beyond which the density has proved to be rounding error.

    @property
    def heavy(self) -> np.ndarray:
        return self.sharp & (self.log_mass > self.log_mass[0] - HEAVY)

    @property
    def alike(self) -> np.ndarray:
        """The hints that are as high as the best mode. Their mass is a poor guess, and may be as great."""
        return ~self.sharp & (abs(self.log_p - self.log_p[0]) < 1)

    def weighty(self, archive: Archive) -> np.ndarray:
        """The modes that should still hold real mass, given what `archive` has shown."""
        if not archive.weight.any():
            return self.heavy
        highest = quantiles(archive.log_p, archive.weight, [0.99])[0]
        return (self.sharp & (self.log_mass > archive.log_evidence - HEAVY)) | (
            self.alike & (self.log_p < highest + 2)
        )

    @property
    def around(self) -> np.ndarray:
        """Points that must be inside any truncation. Only logs are truncated, and a hint's SD may be wild."""
        reach = np.minimum(2 * np.linalg.norm(self.cov_factor, axis=2), 4 + abs(self.center))
        return np.vstack([self.center - reach, self.center, self.center + reach])


@np.errstate(all="ignore")
def survey(
    target: Target, starts: Starts, first: np.ndarray, log_p: float, allowance: int, effort: float
) -> Survey:
    """Search from the finite point `first`, and from `starts`, in at most `allowance` calls."""
    layout = target.layout
    search = Landscape(target, starts, allowance)
    if starts.given is None and starts.earlier is None and starts.also_from is None:
        search.keep_near(first)
    else:
        search.box = np.outer([-np.inf, np.inf], np.ones(layout.dimension))
    earlier = starts.earlier
    search.explore(first[None].copy(), np.array([log_p]), earlier.cov_factors[:1] if earlier else None)
    if earlier:
        _explore_from(search, earlier.points, earlier.cov_factors)
    if starts.also_from is not None:
        _explore_from(search, starts.also_from, None)
    is_warm = earlier is not None and earlier.holds(layout, search.credible()[0])
    started, unseen = (0, 0.0) if is_warm else search_widely(search, first, effort)
    best = search.credible()[0]
    points, log_ps = starts.along_integers(search.log_density, best.point, best.log_p - 2 * HEAVY)
    search.explore(points[:MOST_MODES], log_ps[:MOST_MODES])
    for mode in islice(search.modes, 2 * MOST_MODES):  # The list grows as spikes are found.
        if mode.log_mass > search.proven_mass - 2 * HEAVY:
            search.explore(*spikes_at_zero(search.log_density, layout, mode))
    for mode in search.credible()[:MOST_BASES]:
        base = broad_base(search.log_density, layout, mode, starts.rng) if mode.sharp else None
        if base is not None:
            search.add(base)

    modes = search.credible()
    problems = _problems(search, modes, started, unseen)
    modes = modes[:MOST_MODES]
    points, log_mass = np.array([mode.point for mode in modes]), np.array([mode.log_mass for mode in modes])
    cut = _cut(layout, points[log_mass >= log_mass[0] - HEAVY])
    points = np.where(layout.circular, cut + (points - cut) % layout.period, points)
    cov_factors, log_ps = (
        np.array([mode.cov_factor for mode in modes]),
        np.array([mode.log_p for mode in modes]),
    )
    linked = search.curvature.links(layout, modes[0].point, modes[0].cov_factor, starts.rng)
    sharp = np.array([mode.sharp for mode in modes])
    truncation = np.outer([-np.inf, np.inf], np.ones(layout.dimension))
    return Survey(
        points,
        cov_factors,
        log_ps,
        log_mass,
        sharp,
        linked,
        search.looks_unlogged(),
        cut,
        problems,
        truncation,
    )


def _explore_from(search: Landscape, x: np.ndarray, cov_factors: np.ndarray | None) -> None:
    points = search.target.layout.unconstrain(x)
    finite = (log_ps := search.log_density(points)) > -np.inf
    search.explore(points[finite], log_ps[finite], None if cov_factors is None else cov_factors[finite])


def _problems(search: Landscape, modes: list[Mode], started: int, unseen: float) -> list[str]:
    layout = search.target.layout
    search.box = np.where(np.isinf(layout.prior_box), layout.prior_box, search.box)
    escape = runaway(search.log_density, layout, modes[0], search.starts.rng)
    if escape:
        return [runaway_problem(layout, *escape)]
    if search.in_noise > started / 2 and not modes[0].sharp:
        return [NOISE_PROBLEM]
    if search.exhausted:
        return [
            "The budget ran out during the search for modes, so some may be missing. Raise max_evaluations."
        ]
    heavy = sum(mode.sharp and mode.log_mass > search.proven_mass - HEAVY for mode in modes)
    masses = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
    left_out = masses[MOST_MODES:].sum() / masses.sum()
    if (
        heavy > MOST_MODES and left_out > MOST_UNSEEN / 4 and not layout.integer.any()
    ) or unseen > MOST_UNSEEN:
        return [
            f"The search found {heavy} modes, too many to be sure of them all: about "
            f"{max(unseen, left_out):.0%} of the mass may lie in others. If they are copies, as when a "
            "mixture's labels switch, keep one by using Ordered. Otherwise narrow the priors, or give "
            "starts at the modes that you expect."
        ]
    return []


def _cut(layout: Layout, points: np.ndarray) -> np.ndarray:
    """For each circle, the middle of the widest gap between the modes."""
    cut = np.zeros(layout.dimension)
    for i in np.flatnonzero(layout.circular):
        angles = np.sort(points[:, i] % layout.period[i])
        gaps = np.diff(angles, append=angles[0] + layout.period[i])
        cut[i] = angles[gaps.argmax()] + gaps.max() / 2
    return cut
