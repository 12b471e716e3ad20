"""Random targets with exact answers: mixtures of warped product laws, in random units, some in a box.

For a mixture with weights w, let r[k](x) be the chance that x came from mode k, and z[k](x) the independent
coordinates that mode k warps into x. Then r[k] g(z[k]) has mean w[k] E g(z), however the modes overlap.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from benchmarks.targets.exact import Answer, Target, chance, of
from benchmarks.targets.laws import LAWS, Law, safe_exp

SIZES = (2, 20)
LEAST_WEIGHT = 0.1
SPREAD = 10.0  # Each coordinate of a mode's centre lies within this of the origin, before the units apply.
DIRECT_DRAWS = 100_000  # They place the box, and measure the little that it cuts off, to about 1e-4.
CUT = 1e-3  # A box cuts off no more than this much of any coordinate at either end, before it is widened.
TAILS = (0.025, 0.5, 0.975)
CURVES: dict[str, Callable[[Any], Any]] = {
    "parabola": lambda z: 0.5 * z * z,
    "wave": lambda z: 2 * np.sin(1.5 * z),
    "vee": np.abs,
    "step": lambda z: 2 * np.tanh(2 * z),
}


@dataclass(frozen=True)
class Mode:
    """The law of `centre + axes @ y`, where y = z exp(funnel z[0]) + bend curve(z[1]).

    z[0] and z[1] are normal. `funnel` is 0 at the first and `bend` at the second, and where either is in use
    both are 0 at the coordinate that drives it, so the map is easy to undo.
    """

    laws: tuple[str, ...]  # Sorted into runs, after the first two.
    funnel: np.ndarray
    curve: str
    bend: np.ndarray
    axes: np.ndarray
    centre: np.ndarray

    @cached_property
    def _runs(self) -> list[tuple[Law, slice]]:
        firsts = [i for i, law in enumerate(self.laws) if i == 0 or law != self.laws[i - 1]]
        return [(LAWS[self.laws[i]], slice(i, j)) for i, j in zip(firsts, [*firsts[1:], None], strict=True)]

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, float, float, bool]:
        log_volume = float(np.linalg.slogdet(self.axes).logabsdet)
        return np.linalg.inv(self.axes).T, log_volume, float(self.funnel.sum()), bool(self.bend.any())

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        z = np.column_stack([LAWS[law].exact.rvs(count, random_state=rng) for law in self.laws])
        y = z * np.exp(z[:, :1] * self.funnel) + CURVES[self.curve](z[:, 1:2]) * self.bend
        return self.centre + y @ self.axes.T

    def undo(self, x: np.ndarray) -> tuple[np.ndarray, Any]:
        """The z of each x, and the log density of x."""
        inverse, log_volume, widening, bent = self._inverse
        z = (x - self.centre) @ inverse
        if bent:
            z = z - CURVES[self.curve](z[..., 1:2]) * self.bend
        if widening:
            z, log_volume = z * safe_exp(-z[..., :1] * self.funnel), log_volume + widening * z[..., 0]
        return z, sum(law.log_density(z[..., run]) for law, run in self._runs) - log_volume


def _mode(size: int, turned: bool, rng: np.random.Generator) -> Mode:
    share = rng.choice([0.0, 0.3, 0.3, 1.0])  # Of the coordinates that may be other than normal.
    others = np.where(rng.random(size - 2) < share, rng.choice(list(LAWS), size - 2), "normal")
    laws = ("normal", "normal", *sorted(map(str, others), key=list(LAWS).index))
    funnel, bend = np.zeros(size), np.zeros(size)
    has_funnel, has_bend = rng.random(2) < (0.4, 0.55)
    if has_bend and not (has_funnel and size == 2):
        free = np.setdiff1d(np.arange(size), [0, 1] if has_funnel else [1])
        bent = rng.permutation(free)[: rng.integers(1, 4)]
        bend[bent] = rng.uniform(0.4, 1.5, len(bent)) * rng.choice([-1, 1], len(bent))
    if has_funnel:
        free = np.arange(2 if bend.any() else 1, size)
        funnel[rng.permutation(free)[: rng.integers(1, len(free) + 1)]] = rng.uniform(0.3, 1.0)
    turn = stats.ortho_group.rvs(size, random_state=rng) if turned else rng.permutation(np.eye(size))
    axes = turn * rng.lognormal(-0.2, 0.5, size)
    return Mode(laws, funnel, str(rng.choice(list(CURVES))), bend, axes, rng.uniform(-SPREAD, SPREAD, size))


@dataclass(frozen=True)
class Problem:
    """A mixture of `modes` in v, which the sampler sees as x = origin + unit v."""

    modes: list[Mode]
    weights: np.ndarray
    turned: bool
    boxed: bool
    origin: np.ndarray
    unit: np.ndarray
    seed: int

    def __str__(self) -> str:
        features = [f"{len(self.modes)} modes"] * (len(self.modes) > 1)
        features += sorted({law for mode in self.modes for law in mode.laws} - {"normal"})
        features += sorted({mode.curve for mode in self.modes if mode.bend.any()})
        features += ["funnel"] * any(mode.funnel.any() for mode in self.modes)
        return ", ".join([f"{len(self.unit)}-d", *features, *["turned"] * self.turned, *["box"] * self.boxed])

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws of x, without regard to the box."""
        counts = rng.multinomial(count, self.weights)
        v = np.vstack([mode.draw(n, rng) for mode, n in zip(self.modes, counts, strict=True)])
        return self.origin + self.unit * rng.permutation(v)

    def log_density(self, x: np.ndarray) -> float:
        """Normalised in v."""
        v = (x - self.origin) / self.unit
        if len(self.modes) == 1:
            return self.modes[0].undo(v)[1]
        return np.logaddexp.reduce(np.log(self.weights) + [mode.undo(v)[1] for mode in self.modes])

    def view(self, draws: Any) -> dict[str, np.ndarray]:
        """Each draw's r, and whether each of its z lies below each quantile, averaged over the modes by r."""
        zs, logs = zip(
            *(mode.undo((draws["x"] - self.origin) / self.unit) for mode in self.modes), strict=True
        )
        r = special.softmax(np.log(self.weights) + np.stack(logs, axis=-1), axis=-1)
        below = np.zeros((*zs[0].shape, len(TAILS)))
        for k, (mode, z) in enumerate(zip(self.modes, zs, strict=True)):
            cuts = np.array([LAWS[law].exact.ppf(TAILS) for law in mode.laws])
            below += r[..., k, None, None] * (z[..., None] <= cuts)
        return {"r": r, "below": below}

    def target(self) -> Target:
        answers = [a for k, w in enumerate(self.weights) for a in chance(f"mode {k}", of("r", k), w)]
        for i in range(len(self.unit)):
            for j, level in enumerate(TAILS):
                answers += chance(f"z[{i}] in its lowest {level:.1%}", of("below", i, j), level)
        log_evidence = float(np.log(self.unit).sum())
        if not self.boxed:
            return Target(self.log_density, self.origin.tolist(), answers, log_evidence, view=self.view)

        rng = np.random.default_rng([self.seed, 1])
        x = self.draw(DIRECT_DRAWS, rng)
        lower, upper = np.quantile(x, [CUT, 1 - CUT], axis=0)
        lower, upper = [lower, upper] + [[-1], [1]] * rng.uniform(0.2, 1.5, (2, len(lower))) * (upper - lower)
        outside = x[((x <= lower) | (x >= upper)).any(axis=1)]
        lost, kept = self.view({"x": outside[None]}), 1 - len(outside) / DIRECT_DRAWS
        answers = [
            Answer(a.label, a.quantity, (a.mean - a.quantity(lost).sum() / DIRECT_DRAWS) / kept, a.variance)
            for a in answers
        ]
        start, options = ((lower + upper) / 2).tolist(), {"bounds": list(zip(lower, upper, strict=True))}
        return Target(self.log_density, start, answers, log_evidence + np.log(kept), options, self.view)


def problem(seed: int) -> Problem:
    """Several modes always come with a box, since nothing else says where to look for them."""
    rng = np.random.default_rng([seed, 0])
    size = int(np.exp(rng.uniform(np.log(SIZES[0]), np.log(SIZES[1] + 1))))
    count, turned = int(rng.choice([1, 2, 3], p=[0.6, 0.25, 0.15])), bool(rng.random() < 0.6)
    modes = [_mode(size, turned, rng) for _ in range(count)]
    weights = LEAST_WEIGHT + (1 - LEAST_WEIGHT * count) * rng.dirichlet(np.ones(count))
    unit = 10 ** (rng.choice([0, 1, 3]) * rng.uniform(-1, 1, size))
    origin = unit * rng.choice([0, 3, 1000]) * rng.normal(size=size)
    return Problem(modes, weights, turned, count > 1 or bool(rng.random() < 0.5), origin, unit, seed)
