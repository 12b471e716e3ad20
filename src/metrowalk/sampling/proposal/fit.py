"""Fit one component to the density's values, by Gauss-Newton steps that add and drop terms.

A fit by likelihood uses only where the points lie, so it inherits their sampling noise and stops where they
stop. This one uses the value at each. Its noise falls with the misfit itself, and from a piece of a ridge it
can tell where the rest goes.

With r the density that the points were drawn from, the loss is the Poisson deviance between (p/r)^a and
(q/r)^a (Cichocki, Cruces and Amari 2011). At a = 1 that is the Kullback-Leibler divergence, which needs a
fair q to begin with. As a falls it becomes least squares on log p - log q, which does not.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from metrowalk.compiling import compiled
from metrowalk.sampling.proposal.archive import Archive
from metrowalk.sampling.proposal.component import PLAIN, Component
from metrowalk.sampling.proposal.mixture import Mixture, mixture
from metrowalk.sampling.proposal.points import effective_size, thinned
from metrowalk.sampling.proposal.scores import Scores
from metrowalk.sampling.proposal.terms import FREE_AXES, join, offered_terms, present_terms, with_terms

POWERS = 0.6 ** np.arange(12)  # The values of a, from which a fit takes the largest that it can.
EXACT = 0.05  # A misfit at which 97% of independence proposals are accepted.
LEAST_SHARE = -9.0  # The log of a component's share of a point, below which it ignores the point.
LEAST_GAIN = 0.08  # The share of the loss that a step must remove for another to follow.
CURVE_MERIT = 0.6  # A curve must gain more than a line, which is likelier to hold beyond the points.
HUB_TERMS = 12
MOST_SHIFT = 2.0  # Of a component in one fit, in its SDs. Beyond the points, a fit could claim any mass.
BLOCK, SWEEPS = 200, 4  # The terms that a large fit solves for at once, and its passes over them.
STEP_WORK = 4e7  # The fixed cost of a step, in multiplications.


@dataclass(frozen=True)
class Data:
    """The points that one component answers for."""

    u: np.ndarray
    log_p: np.ndarray  # Its part of the target.
    log_r: np.ndarray  # The density of the points, scaled so that the largest p/r is 1.
    weight: np.ndarray
    power: float

    @staticmethod
    def of(
        archive: Archive,
        log_q: np.ndarray,
        log_share: np.ndarray,
        size: int,
        rows: int,
        most_power: float,
        rng: np.random.Generator,
    ) -> "Data | None":
        """About `rows` points, for a component of `size` coefficients that is exp(`log_share`) of `log_q`."""
        near = np.flatnonzero((log_share > LEAST_SHARE) & (log_q > -1e200) & (archive.log_r > -1e200))
        log_p, log_r, log_q, log_share = (
            each[near] for each in (archive.log_p, archive.log_r, log_q, log_share)
        )
        if np.count_nonzero(log_p > -np.inf) < 4:
            return None
        log_r = log_r + (log_p + log_share - log_r).max()
        share = np.exp(log_share) * archive.count[near]
        wanted = min(2 * size + 20, effective_size(share * (log_p > -np.inf)) / 3)
        for power in most_power * POWERS:
            p = share * np.exp(power * (log_p - log_r))
            if effective_size(p) >= wanted:
                break
        q = share * np.exp(power * (log_q - log_r - np.max(log_q + log_share - log_r)))
        kept, chance = thinned(p / p.sum() + q / q.sum(), 2 * rows, rng)
        own = log_share[kept]
        return Data(
            archive.u[near[kept]], log_p[kept] + own, log_r[kept] + own, share[kept] / chance, float(power)
        )

    @property
    def tempered(self) -> np.ndarray:
        """Weights for a distribution between the points' own and the target."""
        return self.weight * np.exp(self.power * (self.log_p - self.log_r))

    def judged(self, c: Component) -> "Fit":
        """`c` with the mass that suits it best, and its loss."""
        a, weight = self.power, self.weight
        log_q = np.maximum(mixture([c]).log_density(self.u), -1e30)
        p, log_ratio = np.exp(a * (self.log_p - self.log_r)), log_q - self.log_r
        q = np.exp(a * (log_ratio - log_ratio.max()))
        level = np.log((weight @ p) / (weight @ q))
        log_mass, q = level / a - log_ratio.max(), q * np.exp(level)
        residual = np.maximum(self.log_p - log_q - log_mass, -1e3 / a)
        loss = 2 * (weight * p) @ residual / (a * weight @ p)
        # With this working weight, least squares on the residual has the gradient of the deviance.
        residual = np.maximum(residual, -2 / a)
        secant = np.where(abs(a * residual) > 1e-6, (p - q) / (a * residual), q)
        secant *= weight / (weight @ p)
        return Fit(
            c.weighing(log_mass),
            max(float(loss), 0.0) if np.isfinite(loss + log_mass + secant.sum()) else np.inf,
            residual,
            np.sqrt(secant),
        )


@dataclass(frozen=True)
class Fit:
    component: Component
    loss: float  # About the variance of log p/q.
    residual: np.ndarray
    root: np.ndarray  # The square root of each point's working weight.
    work: float = 0.0  # The multiplications that it took.

    @property
    def count(self) -> float:
        return effective_size(self.root**2)

    @property
    def expected_loss(self) -> float:
        """On new points."""
        c = self.component
        turns = c.turns * (c.dimension <= FREE_AXES) * c.dimension**2 / 2
        used = min(0.8, (c.size + turns) / (self.count + 1e-9))
        return self.loss * (1 + used) / (1 - used)


def fit(best: Fit, data: Data, steps: int) -> Fit:
    start = mixture([best.component])
    for _ in range(steps):
        if not EXACT**2 < best.loss < np.inf:
            break
        last, best = best, _step(best, data, start)
        if best.loss > last.loss * (1 - LEAST_GAIN):
            break
    return best


def _is_near(q: Mixture, start: Mixture, most: float) -> bool:
    z = np.random.default_rng(0).standard_normal((12, q.center.shape[1]))
    shifts = np.nan_to_num(abs(start.normals(0, q.points(0, np.vstack([z, -z])))), nan=np.inf)
    return bool((shifts > most).mean(axis=0).max() <= 0.5)


def _step(old: Fit, data: Data, start: Mixture) -> Fit:
    c, residual = old.component, old.residual * old.root
    scores = Scores.of(mixture([c]), data.u, old.root)
    # The best of many useless terms gains about twice the log of their number, in units of the noise.
    price = max(old.loss * (7 + 3 * math.log(c.dimension)) / old.count, EXACT**2 / (2 * c.dimension))
    free, held, shapes = present_terms(c)
    if c.dimension > FREE_AXES:  # Most shapes would not be chosen, and each costs as much as a term.
        rows = scores.rows(shapes)
        gain = np.bincount(shapes["coordinate"], (rows @ residual) ** 2 / (rows**2).sum(axis=1), c.dimension)
        shapes = shapes[gain[shapes["coordinate"]] > price / 2]
    terms = join(free, held, shapes, offered_terms(c, scores, old.root, residual, price))
    design = np.empty((1 + len(terms), len(residual)))
    design[0] = old.root
    scores.rows(terms, design[1:])
    unit = np.sqrt(np.vecdot(design, design) + 1e-300)
    # Single precision is twice as fast, and its errors only slow the steps a little.
    design = np.divide(
        design, unit[:, None], out=np.empty(design.shape, np.float32 if len(design) > 200 else float)
    )
    blocks = _blocks(terms["coordinate"])
    old = replace(old, work=old.work + STEP_WORK + design.size * (len(design) / len(blocks) / 4 + 300))
    # Where the points leave a coefficient open, it stays where it is.
    ridge = np.minimum(1, 1 / unit**2) * min(old.loss, 1) * 0.003 + 1e-10 + 20 * np.finfo(design.dtype).eps
    present = np.append(0.0, terms["coefficient"]) * unit
    merit = np.append(1.0, np.where(terms["form"] == PLAIN, 1.0, CURVE_MERIT))
    # What bends many coordinates is likely to bend one more.
    merit[1:] *= 1 + 3 * (np.bincount(c.terms["source"], minlength=c.dimension) >= HUB_TERMS)[terms["source"]]
    ends = [1 + len(free), 1 + len(free) + len(held)]
    room = int(old.count / 1.5) - ends[1]
    # Backfitting: each block in turn is fitted to what the others leave.
    parts = [design[block] for block in blocks]
    grams = [rows @ rows.T + np.diag(ridge[block]) for rows, block in zip(parts, blocks, strict=True)]
    aim, fitted = present.copy(), np.zeros((len(blocks), len(residual)))
    try:
        for n in list(range(len(blocks))) * (SWEEPS if len(blocks) > 1 else 1):
            rows, block = parts[n], blocks[n]
            residual = residual + fitted[n]
            gradient = (rows @ residual.astype(rows.dtype)).astype(float)
            first, last = np.searchsorted(block, ends)
            aim[block] = _stepwise(
                grams[n], gradient, present[block], first, last, price, room // len(blocks), merit[block]
            )
            fitted[n] = (aim - present)[block].astype(rows.dtype) @ rows
            residual -= fitted[n]
    except np.linalg.LinAlgError:
        return old
    for length in (1.0, 0.5, 0.2, 0.07, 0.02):
        coefficient = (present + length * (aim - present))[1:] / unit[1:]
        if not np.isfinite(coefficient).all():
            break
        moved = with_terms(c, terms, coefficient, c.log_mass)
        if not _is_near(mixture([moved]), start, MOST_SHIFT * (1 if old.loss > 1 else 2)):
            continue
        new = data.judged(moved)
        if new.loss + price / 2 * (new.component.size - c.size) * length < old.loss:
            return replace(new, work=old.work)
    return old


def _blocks(coordinate: np.ndarray) -> list[np.ndarray]:
    """The design's rows, by runs of coordinates, whose scores are nearly orthogonal. Row 0 is the level."""
    if len(coordinate) < 3 * BLOCK:
        return [np.arange(1 + len(coordinate))]
    counts = np.bincount(coordinate)
    block = np.append(0, ((np.cumsum(counts) - counts) // BLOCK)[coordinate])
    return [np.flatnonzero(block == each) for each in np.unique(block)]


def _stepwise(
    gram: np.ndarray,
    gradient: np.ndarray,
    present: np.ndarray,
    free: int,
    held: int,
    price: float,
    room: int,
    merit: np.ndarray,
) -> np.ndarray:
    """The least-squares coefficients, with terms from `held` on added, and any from `free` on dropped."""
    solved = np.linalg.solve(gram[:held, :held], np.column_stack([gram[:held, held:], gradient[:held]]))
    net = gram[held:, held:] - gram[held:, :held] @ solved[:, :-1]
    left = gradient[held:] - gram[held:, :held] @ solved[:, -1]
    added = _pivot(net, left, merit[held:], 0, price, max(0, min(room, len(left))), 1.0)
    used = np.append(np.arange(held), held + added)
    inverse = np.linalg.inv(gram[np.ix_(used, used)])
    coefficient = present[used] + inverse @ gradient[used]
    dropped = _pivot(inverse, coefficient, merit[used], free, price / 2, len(used) - free, -1.0)
    coefficient[dropped] = 0.0
    aim = np.zeros(len(present))
    aim[used] = coefficient
    return aim


def _pivot(
    matrix: np.ndarray,
    vector: np.ndarray,
    merit: np.ndarray,
    first: int,
    price: float,
    most: int,
    sign: float,
) -> np.ndarray:
    taken = np.empty(most, np.int64)
    count = _eliminate(
        matrix,
        vector,
        merit,
        matrix.diagonal().copy(),
        first,
        price,
        sign,
        np.empty((most, len(vector))),
        taken,
    )
    return taken[:count]


@compiled(_nrt=False)
def _eliminate(
    matrix: np.ndarray,
    vector: np.ndarray,
    merit: np.ndarray,
    diagonal: np.ndarray,
    first: int,
    price: float,
    sign: float,
    factor: np.ndarray,
    taken: np.ndarray,
) -> int:
    """A pivoted Cholesky factorisation, which updates `vector`. Return how many pivots it has `taken`.

    Each is the one with the largest vector² / diagonal, while that is above `price`: forward selection.
    With a negative `sign` it is the smallest, while below: backward elimination, on the inverse matrix.
    """
    for n in range(len(taken)):
        pivot, best = -1, sign * price
        for j in range(first, len(vector)):
            if diagonal[j] > 1e-9 * matrix[j, j] and sign * merit[j] * vector[j] ** 2 / diagonal[j] > best:
                pivot, best = j, sign * merit[j] * vector[j] ** 2 / diagonal[j]
        if pivot < 0:
            return n
        column, root = factor[n], np.sqrt(diagonal[pivot])
        for j in range(len(column)):
            column[j] = matrix[pivot, j] / root
        for m in range(n):
            earlier, overlap = factor[m], factor[m, pivot] / root
            for j in range(len(column)):
                column[j] -= overlap * earlier[j]
        step = vector[pivot] / root
        for j in range(len(column)):
            vector[j] -= step * column[j]
            diagonal[j] -= column[j] ** 2
        diagonal[pivot], taken[n] = 0.0, pivot
    return len(taken)
