"""One proportion against another."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from metrowalk.binomial.curve import Interval
from metrowalk.results.digits import printable, supported_digits
from metrowalk.results.intervals import check_prob, hdi


@dataclass(frozen=True)
class Comparison:
    """Group `a` against group `b`."""

    a: Any
    b: Any
    probability: float  # That a's proportion is the higher.
    difference: float  # The mean of a - b.
    difference_hdi: Interval
    ratio: float  # The median of a / b, whose mean is infinite when b has no successes.
    ratio_hdi: Interval
    rope_mass: float | None  # The mass of the difference within the ROPE.
    prob: float

    def __str__(self) -> str:
        a, b = printable(self.a), printable(self.b)
        winner, loser = (a, b) if self.probability >= 0.5 else (b, a)
        chance = max(self.probability, 1 - self.probability)
        # Draws cannot show that something is certain.
        lines = [f"P({winner} > {loser}) " + ("is over 0.999" if chance > 0.999 else f"= {chance:.3f}")]
        for name, value, (lower, upper) in (
            (f"{a} - {b}: mean", self.difference, self.difference_hdi),
            (f"{a} / {b}: median", self.ratio, self.ratio_hdi),
        ):
            error = min(value - lower, upper - value) / 100  # As 10,000 effective draws leave, roughly.
            middle, low, high = (supported_digits(each, error) for each in (value, lower, upper))
            lines.append(f"{name} {middle}, {100 * self.prob:g}% HDI {low} to {high}")
        if self.rope_mass is not None:
            lines.append(f"Mass of the difference in the ROPE: {self.rope_mass:.3f}")
        return "\n".join(lines)


def compare_draws(
    a: Any, b: Any, first: np.ndarray, second: np.ndarray, rope: Interval | None, prob: float
) -> Comparison:
    check_prob(prob)
    difference = first - second
    # Under a prior such as Beta(0.01, 0.01) some draws round to 0 or 1, and so tie.
    tiny = np.finfo(float).tiny
    ratio = np.maximum(first, tiny) / np.maximum(second, tiny)
    return Comparison(
        a=a,
        b=b,
        probability=float((1 + np.sign(difference).mean()) / 2),
        difference=float(difference.mean()),
        difference_hdi=hdi(difference, prob),
        ratio=float(np.median(ratio)),
        ratio_hdi=hdi(ratio, prob),
        rope_mass=None if rope is None else share_within(difference, rope, -1),
        prob=prob,
    )


def share_within(draws: np.ndarray, rope: Interval, least: int) -> float:
    """The share of draws within a ROPE, which must lie between `least` and 1."""
    try:
        lower, upper = map(float, rope)
    except (TypeError, ValueError):
        raise TypeError(f"rope must be a pair of numbers, (lower, upper), not {rope!r}.") from None
    if not least <= lower < upper <= 1:
        raise ValueError(f"rope must be (lower, upper) with {least} <= lower < upper <= 1, not {rope!r}.")
    return float(np.mean((draws >= lower) & (draws <= upper)))
