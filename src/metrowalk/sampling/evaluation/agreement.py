"""Tell whether two sets of values come from one density, even a density that differs from itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metrowalk.sampling.evaluation.density import Values

NOISE_MARGIN = 10  # One value may differ by this many times the most that any differs from itself.
LEAST_NOISY_GAP = 0.01  # A few repeats may understate the noise, and so small a gap does no harm.
FEW = 16  # Points. Fewer do not show how large a noise can be.
MOST_Z = 4.75  # Each of the rank tests is passed by chance about once in a million.


class Difference(NamedTuple):
    row: int
    what: str
    old: float
    new: float


def agree(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where two evaluations differ by no more than another machine's rounding of a long sum."""
    return np.isclose(one, other, rtol=1e-12, atol=1e-7, equal_nan=True)


def difference(x: np.ndarray, old: Values, new: Values, again: Callable[[], Values]) -> Difference | None:
    """Where `old` and `new` differ by more than `new` differs from a repeat, which `again` makes."""
    names = [name for name in new.by_products if name in old.by_products]

    def table(values: Values) -> np.ndarray:
        blank = {name: np.full_like(new.by_products[name], np.nan) for name in names}
        arrays = [values.log_density, *((blank | values.by_products)[name] for name in names)]
        rows = np.hstack([array.reshape(len(x), -1) for array in arrays])
        rows[~np.isfinite(rows[:, 0]), 1:] = np.nan
        return rows

    before, now = table(old), table(new)
    wrong = ~agree(now, before)
    if not wrong.any():
        return None
    repeat = table(again())
    noise = np.where(agree(now, repeat), 0.0, np.nan_to_num(abs(now - repeat), nan=0.0)).max(axis=0)
    if len(x) < FEW:
        noise[noise > LEAST_NOISY_GAP / NOISE_MARGIN] = np.inf
    if noise[0] > 0:  # An estimate may be 0 at one call and not at the next.
        wrong &= np.isfinite(now + before)
    wrong &= ~(
        (noise > 0) & (abs(now - before) / NOISE_MARGIN <= np.maximum(noise, LEAST_NOISY_GAP / NOISE_MARGIN))
    )
    if noise[0] > 0 and _stands_out(x, before[:, 0], now[:, 0], repeat[:, 0]):
        wrong[np.nan_to_num(abs(now - before)[:, 0]).argmax(), 0] = True
    for row, column in np.argwhere(wrong):
        what = "a by-product" if column else "the log density"
        return Difference(int(row), what, before[row, column], now[row, column])
    return None


def _stands_out(x: np.ndarray, old: np.ndarray, new: np.ndarray, repeat: np.ndarray) -> bool:
    """Rank tests, which hold for any law of the noise: of three like values, each is as often the highest.

    They look for `old` being high or low everywhere, along any coordinate, or at random.
    """
    rank = (np.sign(np.nan_to_num(old - new)) + np.sign(np.nan_to_num(old - repeat))) / 2
    along = (x[:, None] > x).mean(axis=1) - (x[:, None] < x).mean(axis=1)
    trends = np.column_stack([np.ones(len(x)), along])
    z = abs(rank @ trends) / np.sqrt(2 / 3 * (trends**2).sum(axis=0) + 1e-300)
    outermost = (rank**2 - 2 / 3).sum() / np.sqrt(2 / 9 * len(x))
    return bool(max(z.max(), outermost) > MOST_Z)
