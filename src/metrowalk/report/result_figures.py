"""Figures of a result's draws: which scalars each shows, and how its panels are laid out."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metrowalk.report import panels
from metrowalk.report.corner import corner_figure
from metrowalk.report.grid import Grid, Triangle
from metrowalk.report.names import figure_names
from metrowalk.report.scalar import Scalar
from metrowalk.report.selection import MOST_PANELS, select
from metrowalk.report.style import figure_style
from metrowalk.results.choosing import Names
from metrowalk.results.intervals import check_prob
from metrowalk.results.result import Result

Panel = Callable[[Axes, Scalar], None]

TITLE_SIZE = 10
TOP, BOTTOM, RIGHT, ROW_GAP = 0.7, 0.55, 0.45, 0.85  # Inches.


def plot_result(result: Result, kind: str, names: Names, prob: float, **corner_options: Any) -> Figure:
    if kind not in MOST_PANELS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, MOST_PANELS))}, not {kind!r}.")
    check_prob(prob)
    given = [name for name, value in corner_options.items() if value is not None]
    if given and kind != "corner":
        raise ValueError(f'{given[0]} is for plot("corner"), not for {kind!r}.')
    with figure_style():
        figure, remarks = corner_figure(result, names, **corner_options) if kind == "corner" else (None, [])
        if figure is None:
            shown, remarks = select(result, kind, names)
            figure = _figure(kind, shown, partial(panels.marginal, prob=prob))
        top = 1 - 0.08 / figure.get_figheight()
        figure.text(0.5, top, " ".join(remarks), ha="center", va="top", size=9, wrap=True)
    return figure


def _figure(kind: str, shown: list[Scalar], marginal: Panel) -> Figure:
    if kind == "trace":
        banks = 1 if len(shown) <= 8 else 2 if len(shown) <= 24 else 3
        widths, height = ([5.5, 2.6], 2.0 if len(shown) == 1 else 1.2) if banks == 1 else ([2.8, 1.9], 1.0)
        return _banks(shown, [panels.trace, marginal], widths, height, banks)
    if kind == "pairs" and not shown[0].excuse:
        return _pairs(shown)
    width, height = (5.0, 2.8) if len(shown) == 1 else (2.4, 1.4)
    banks = min(len(shown), 3 if len(shown) <= 9 else 5)
    return _banks(
        shown, [panels.autocorrelation if kind == "autocorrelation" else marginal], [width], height, banks
    )


def _banks(
    shown: list[Scalar], draws: Sequence[Panel], widths: list[float], height: float, banks: int
) -> Figure:
    """Some panels for each scalar, side by side under its name, and `banks` scalars to a row."""
    grid = Grid()
    titles = figure_names([scalar.name for scalar in shown], widths[0] + 0.3, TITLE_SIZE)
    for i, scalar in enumerate(shown):
        row, bank = divmod(i, banks)
        for j, draw in enumerate(draws[:1] if scalar.excuse else draws):
            axes = grid.add(row, bank * len(draws) + j)
            if scalar.excuse:
                panels.sentence(axes, scalar.excuse)
            else:
                draw(axes, scalar)
            if j == 0:
                axes.set_title(titles[i], y=1, pad=10, size=TITLE_SIZE)
    across = [each for i, width in enumerate(widths * banks) for each in (0.3 + grid.label_room(i), width)]
    down = [TOP, *([height, ROW_GAP] * math.ceil(len(shown) / banks))[:-1], BOTTOM]
    return grid.arrange([*across, RIGHT], down)


def _pairs(shown: list[Scalar]) -> Figure:
    triangle = Triangle(len(shown))
    for (row, column), axes in triangle.cells.items():
        if row == column:
            panels.histogram(axes, shown[row])
        else:
            panels.pair(axes, shown[column], shown[row])
    names = figure_names([scalar.name for scalar in shown], triangle.side, TITLE_SIZE)
    triangle.label(names, [scalar.window for scalar in shown], [scalar.is_discrete for scalar in shown])
    return triangle.finish(top=0.5)
