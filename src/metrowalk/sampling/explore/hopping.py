"""The search of a rugged density, as of an unknown period: scans along each coordinate, then basin hopping.

A start from nowhere must hit a narrow basin, and must have every other coordinate right as well. A hop keeps
the rest of a mode that is known, and redraws a rugged coordinate (Wales and Doye 1997). Thousands of hops go
out in one batch, and optimisers run from the best few. The modes that only one hop has reached tell how much
mass has not been seen (Good 1953).
"""

from dataclasses import dataclass, field

import numpy as np

from metrowalk.sampling.explore.differences import conditional_sds
from metrowalk.sampling.explore.landscape import Landscape
from metrowalk.sampling.explore.modes import HEAVY, Mode

SCAN = 32  # Points along one coordinate.
PROMINENT = 0.5  # The dip in the log density that parts two tops of a scan.
RUGGED_TOPS = 3
HOPS, MOST_HOPS = 750, 6000  # In one batch, for each coordinate and in all.
OPTIMISED = 8  # From one batch.
NEARBY = 0.35  # The share of hops that land near a known mode, where its aliases lie.
LEAST_BATCHES, MOST_BATCHES = 5, 40
REDRAWN = 0.15  # The chance that a hop redraws any further coordinate.
LEAST_HITS = 4  # On the best mode. One like it has then been missed with odds of about e^-4.
LEAST_LANDINGS = 30  # In a narrow basin. Only some of them have the other coordinates right as well.
UNSEEN, MOST_UNSEEN = (
    0.004,
    0.02,
)  # Shares of the mass: at which the search stops, and above which it has failed.
NEARLY_SEEN = 0.1  # With less than this share unseen, the search may take twice its batches.
PLAIN = 0.15  # The share of the range that a mode must span to be a plain, on which narrow basins may lie.
LOOSE = 0.04  # The same, for a coordinate to be worth redrawing within a basin.
NEAR, FLANK = 4, 12  # SDs, within which a point is in a mode's basin, and may be on its flank.


def scan(search: Landscape, mode: Mode, chosen: np.ndarray) -> np.ndarray:
    """Count the tops along each `chosen` coordinate through `mode`, and optimise from the high ones."""
    d, columns = len(chosen), np.flatnonzero(chosen)
    count = np.zeros(d, int)
    if len(columns) == 0:
        return count
    values = search.starts.anywhere(8 * SCAN, mode.point, chosen)
    values = np.sort(np.vstack([np.sort(values, axis=0)[4::8], mode.point]), axis=0)[:, columns].T
    points = np.where(np.eye(d, dtype=bool)[columns, None], values[..., None], mode.point)
    log_ps = search.log_density(points)
    padded = np.pad(log_ps, ((0, 0), (1, 1)), constant_values=-np.inf)
    tops = (log_ps > np.maximum(padded[:, :-2], padded[:, 2:])) & (
        log_ps > np.minimum(padded[:, :-2], padded[:, 2:]) + PROMINENT
    )
    count[columns] = tops.sum(axis=1) - search.target.layout.circular[columns]
    tops &= (log_ps > mode.log_p - 3 * HEAVY) & (values != mode.point[columns, None])
    best = np.argsort(-log_ps[tops])[: 2 * OPTIMISED]
    search.explore(points[tops][best], log_ps[tops][best], mode.cov_factor)
    return count


def _loose(search: Landscape, modes: list[Mode]) -> np.ndarray:
    """The angles, and the coordinates in which one of the `modes` spans a fair part of the range."""
    layout = search.target.layout
    anywhere = search.starts.anywhere(100, modes[0].point, np.zeros(layout.dimension, bool))
    within = [
        abs(layout.shortest(anywhere - mode.point)) < NEAR * np.linalg.norm(mode.cov_factor, axis=1)
        for mode in modes
    ]
    return layout.circular | (np.mean(within, axis=1) > LOOSE).any(axis=0)


def _rugged(search: Landscape, score: np.ndarray) -> np.ndarray:
    """The coordinates whose scans have had most tops. A phase has a few too, but it is loose."""
    real = ~search.target.layout.integer
    tight = real & ~_loose(search, search.credible()[:1])
    for among in tight, real:
        if (most := score[among].max(initial=0)) >= RUGGED_TOPS - 1:
            return among & (score >= most / 2)
    return real


@dataclass
class Hopping:
    search: Landscape
    rugged: np.ndarray  # The coordinates that tell one basin from another.
    hits: list[np.ndarray] = field(default_factory=list)  # The good hops into known basins.
    blind: int = 0  # The hops that were aimed at no known mode.

    def near(self, points: np.ndarray, modes: list[Mode], sds: float = NEAR) -> np.ndarray:
        """Which of the points are in the basin of which mode, as (point, mode)."""
        layout, rugged = self.search.target.layout, self.rugged
        center = np.array([mode.point[rugged] for mode in modes])
        sd = np.array([np.linalg.norm(mode.cov_factor[rugged], axis=1) for mode in modes])
        offset = layout.shortest(points[:, None, rugged] - center, rugged)
        return (abs(offset) < sds * sd).all(axis=2)

    def batch(self) -> None:
        search, layout, rng = self.search, self.search.target.layout, self.search.starts.rng
        modes = sorted(search.modes, key=lambda mode: -mode.log_mass)[:200]
        count = min(MOST_HOPS, HOPS * (1 + layout.dimension))
        mass = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
        odds = np.maximum(2 / (2 + np.arange(len(modes))), np.sqrt(mass))
        parent = rng.choice(len(modes), count, p=odds / odds.sum())
        center = np.array([mode.point for mode in modes])
        redrawn = (
            rng.random((count, layout.dimension))
            < np.where(_loose(search, modes[:OPTIMISED]), 0.5, REDRAWN) * ~self.rugged
        )
        redrawn[np.arange(count), rng.choice(np.flatnonzero(self.rugged), count)] = True
        redrawn[::5] |= (rng.random(redrawn[::5].shape) < REDRAWN) & self.rugged
        anywhere = search.starts.anywhere(count, modes[0].point, self.rugged)
        narrow, other = self.near(anywhere[:100], modes).mean(axis=0) < PLAIN, rng.permutation(parent)
        sd = np.array([np.linalg.norm(mode.cov_factor, axis=1) for mode in modes])[other]
        nearby = center[other] + sd * 10 ** rng.uniform(0.8, 2, (count, 1)) * rng.standard_normal(sd.shape)
        is_nearby = (narrow[other] & (rng.random(count) < NEARBY))[:, None] & self.rugged
        points = np.where(redrawn, np.where(is_nearby, nearby, anywhere), center[parent])
        log_ps, chosen = search.log_density(points), list[int]()
        rows = np.argsort(-log_ps)[: np.count_nonzero(log_ps > -np.inf)]
        basins = self.near(points[rows], modes)
        below = np.array([mode.log_p for mode in modes]) - log_ps[rows, None]
        moved = ~(basins & narrow)[np.arange(len(rows)), parent[rows]]
        # The flanks of known modes can stand above a lesser mode, so some climbs begin clear of them.
        for known, most in (basins, OPTIMISED - 2), (self.near(points[rows], modes, FLANK), OPTIMISED):
            for row in rows[moved & ~(known & narrow & (below > 0)).any(axis=1)][: count // 10]:
                if len(chosen) == most:
                    break
                taken = [Mode(points[n], 0.0, modes[parent[n]].cov_factor / NEAR, False) for n in chosen]
                if not (taken and self.near(points[[row]], taken).any()):
                    chosen.append(row)
        # A hop into a known basin counts if it would have been climbed from, or has arrived already.
        good = (log_ps[rows] > log_ps[chosen].min(initial=np.inf)) | (basins & (below < 2)).any(axis=1)
        self.hits += list(points[rows[moved & good & basins.any(axis=1) & ~is_nearby[rows].any(axis=1)]])
        self.blind += int(np.count_nonzero(~is_nearby.any(axis=1)))
        cov_factors = np.array([modes[k].cov_factor for k in parent[chosen]])
        search.explore(points[chosen], log_ps[chosen], cov_factors)

    def landings(self) -> float:
        """The hops to be expected so far in a basin as narrow as the narrower ones that are known."""
        search, columns = self.search, np.flatnonzero(self.rugged)
        modes = sorted(search.modes, key=lambda mode: -mode.log_mass)[:30]
        grid = np.sort(search.starts.anywhere(20_000, modes[0].point, self.rugged), axis=0)
        center = np.array([mode.point for mode in modes])
        reach = NEAR * np.array([np.linalg.norm(mode.cov_factor, axis=1) for mode in modes])
        shares = [
            np.diff(
                np.searchsorted(grid[:, j], [center[:, j] - reach[:, j], center[:, j] + reach[:, j]]), axis=0
            )
            for j in columns
        ]
        return float(self.blind / len(columns) * np.quantile(shares, 0.2) / len(grid))

    def unseen(self) -> tuple[float, int]:
        """The share of the mass in modes that were reached once at most, and the hits on the best."""
        modes = self.search.credible()
        mass = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
        hits = self.near(np.array(self.hits).reshape(-1, len(self.rugged)), modes).sum(axis=0)
        hits += [mode.arrivals - 1 for mode in modes]
        return float(mass @ (hits < 2) / mass.sum()), int(hits[0])


def hop(search: Landscape, tops: np.ndarray) -> float:
    """Hop until next to no mass is unseen, and none has turned up lately. Return the share unseen."""
    real, score = ~search.target.layout.integer, np.maximum(tops - 1, 0)
    hopping, news, unseen = Hopping(search, real), 0, 1.0
    for batch in range(1, 2 * MOST_BATCHES + 1):
        modes = sorted(search.modes, key=lambda mode: -mode.log_mass)
        score = score + np.maximum(scan(search, modes[batch // 2 % 3 % len(modes)], real) - 1, 0)
        hopping.rugged = _rugged(search, score)
        before = search.log_evidence()
        hopping.batch()
        if search.log_evidence() > before + 0.03:
            news = batch
        unseen, hits = hopping.unseen()
        if batch >= MOST_BATCHES and unseen > NEARLY_SEEN:
            break
        if search.exhausted or (
            unseen < UNSEEN
            and hits >= LEAST_HITS
            and (hopping.rugged.all() or hopping.landings() >= LEAST_LANDINGS)
            and batch >= max(LEAST_BATCHES if score.max() > 1.5 * (batch + 1) else 2, news + 2, 1.5 * news)
        ):
            break
    for _ in range(0 if (hopping.rugged == real).all() else 1 + (batch >= LEAST_BATCHES)):
        _search_within(search, hopping.rugged)
    return unseen


def _search_within(search: Landscape, rugged: np.ndarray) -> None:
    """A heavy basin may hold several modes, as of a phase. Like rugged coordinates may change places."""
    layout, rng, columns = search.target.layout, search.starts.rng, np.flatnonzero(rugged)
    basins, total = list[Mode](), search.log_evidence()
    for mode in search.credible():
        if mode.log_mass > total - 5 and not (
            basins and Hopping(search, rugged).near(mode.point[None], basins).any()
        ):
            basins.append(mode)
    for mode in basins[:OPTIMISED]:
        anywhere, sd = (
            search.starts.anywhere(OPTIMISED * 16, mode.point, rugged),
            np.linalg.norm(mode.cov_factor, axis=1),
        )
        loose = _loose(search, [mode]) & ~rugged
        for order in dict.fromkeys([tuple(columns), tuple(np.roll(columns, 1)), tuple(columns[::-1])]):
            if (
                layout.coordinates[["lower", "upper"]][columns]
                == layout.coordinates[["lower", "upper"]][list(order)]
            ).all():
                place = np.arange(len(sd))
                place[columns] = order
                redrawn = rng.random(anywhere.shape) < np.where(loose, 0.7, REDRAWN * ~rugged)
                points = np.where(redrawn, anywhere, mode.point[place])
                log_ps = search.log_density(points)
                best = log_ps.reshape(OPTIMISED, -1).argmax(axis=1) + 16 * np.arange(OPTIMISED)
                best = best[log_ps[best] > -np.inf]
                search.explore(points[best], log_ps[best], np.diag(conditional_sds(mode.cov_factor)[place]))
