"""Ticks that are each written in full. Matplotlib's offset, such as +1.5e3, would print over a label."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import Formatter, MaxNLocator

from metrowalk.results.digits import supported_digits

TICK_SIZE = 8
DIGIT_WIDTH = 0.64 / 72  # Inches for each point of the font's size.
INSET = 0.07  # Of an axis with turned labels, at each end. A label there would touch the next panel's.


class _InFull(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:.10g}"  # Only under the pointer, in a window.

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        return _texts(values)


class _Roomy(MaxNLocator):
    """Round values, of which a level axis keeps as many as it has room to write."""

    def __init__(self, bins: int, is_integer: bool, size: float | None) -> None:
        super().__init__(bins, steps=[1, 2, 5, 10], integer=is_integer, min_n_ticks=1 if is_integer else 2)
        self._size = size

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        lower, upper = sorted((vmin, vmax))
        inset = (-1e-9 if self._size else INSET) * (upper - lower)
        first, last = lower + inset, upper - inset
        ends = (vmin, vmax) if self._size else (first, last)
        ticks = [tick for tick in super().tick_values(*ends) if first <= tick <= last]
        if self._size and isinstance(self.axis, XAxis):
            inches = self.axis.axes.bbox.width / self.axis.axes.figure.dpi
            needed = (1 + max(map(len, _texts(ticks)), default=0)) * self._size * DIGIT_WIDTH
            while len(ticks) > 1 and (ticks[1] - ticks[0]) / (upper - lower) * inches < needed:
                ticks = ticks[1 - len(ticks) % 2 :: 2]
        return ticks


def plain_ticks(
    axis: Axis, is_integer: bool = False, *, bins: int = 4, size: float = TICK_SIZE, is_turned: bool = False
) -> None:
    axis.set_major_locator(_Roomy(bins, is_integer, None if is_turned else size))
    axis.set_major_formatter(_InFull())
    axis.set_tick_params(labelsize=size, labelrotation=45 if is_turned else 0)


def label_width(axis: Axis) -> float:
    """Of the axis's longest label, in inches."""
    labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
    return max(map(len, labels), default=0) * TICK_SIZE * DIGIT_WIDTH


def _texts(values: Sequence[float]) -> list[str]:
    """Down to the first digit of the step between them, or with as many digits as a lone one has."""
    if len(values) < 2:
        return [Formatter.fix_minus(f"{value + 0.0:.14g}") for value in values]
    step = float(np.abs(np.diff(values)).min())
    error = step / 2.9 if step < 1e4 or max(map(abs, values)) >= 1e6 else 1  # 20000, and not 2e+04.
    return [Formatter.fix_minus(supported_digits(value, error)) for value in values]
