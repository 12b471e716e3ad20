"""Panels laid out in inches. Matplotlib's own layout would measure every label, at twice the cost."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metrowalk.report.style import new_figure
from metrowalk.report.ticks import label_width, plain_ticks

TICK_ROOM = 0.15  # Inches for a tick and the space beside it.
NAME_ROOM = 0.3  # For the name of an axis.
TURNED = 0.71  # The share of its length that a label takes up across and down, at 45°.


class Grid:
    """Add panels and draw in them, then `arrange` them with the room that their labels turned out to need."""

    def __init__(self) -> None:
        self.figure: Figure = new_figure(layout=None)
        self.cells: dict[tuple[int, int], Axes] = {}

    def add(self, row: int, column: int) -> Axes:
        self.cells[row, column] = self.figure.add_axes((0, 0, 1, 1))
        return self.cells[row, column]

    def label_room(self, column: int) -> float:
        """What the ticks and their labels need on the left of a column."""
        panels = [axes for (_, at), axes in self.cells.items() if at == column and axes.axison]
        return TICK_ROOM + max((label_width(axes.yaxis) for axes in panels), default=0)

    def arrange(self, across: Sequence[float], down: Sequence[float]) -> Figure:
        """Each gives a margin, then a panel's size and the gap after it, in turn."""
        lefts, tops = np.cumsum(across), np.cumsum(down)
        width, height = lefts[-1], tops[-1]
        self.figure.set_size_inches(width, height)
        for (row, column), axes in self.cells.items():
            corner = lefts[2 * column] / width, 1 - tops[2 * row + 1] / height
            axes.set_position((*corner, across[2 * column + 1] / width, down[2 * row + 1] / height))
        return self.figure


class Triangle(Grid):
    """A panel for each scalar on the diagonal, and one for each pair below it."""

    GAP = 0.08

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count, self.side = count, float(np.clip(6.5 / count, 1.25, 2.8))
        for row in range(count):
            for column in range(row + 1):
                self.add(row, column)

    def label(
        self, names: Sequence[str], windows: Sequence[tuple[float, float]], integers: Sequence[bool]
    ) -> None:
        """Only the outer panels get ticks, which take most of a panel's time."""
        for (row, column), axes in self.cells.items():
            axes.set_xlim(windows[column])
            axes.spines[:].set(visible=True, color="#555555", linewidth=0.6)
            axes.xaxis.set_visible(row == self.count - 1)
            axes.yaxis.set_visible(column == 0 < row)
            if row > column:
                axes.set_ylim(windows[row])
            if row == self.count - 1:
                plain_ticks(axes.xaxis, integers[column], is_turned=True)
                axes.xaxis.set_tick_params(labelrotation_mode="xtick")
                axes.set_xlabel(names[column])
            if column == 0 < row:
                plain_ticks(axes.yaxis, integers[row])
                axes.set_ylabel(names[row])

    def finish(self, top: float, right: float = 0.3) -> Figure:
        lowest = [self.cells[self.count - 1, column] for column in range(self.count)]
        first = [self.cells[row, 0] for row in range(1, self.count)]
        left = TICK_ROOM + max((label_width(axes.yaxis) for axes in first), default=0.2)
        bottom = TICK_ROOM + 0.1 + TURNED * max(label_width(axes.xaxis) for axes in lowest)
        # The names line up, however long each panel's numbers are.
        for axes in lowest:
            axes.xaxis.set_label_coords(0.5, -bottom / self.side)
        for axes in first:
            axes.yaxis.set_label_coords(-left / self.side, 0.5)
        panels = ([self.side, self.GAP] * self.count)[:-1]
        return self.arrange([left + NAME_ROOM, *panels, right], [top, *panels, bottom + NAME_ROOM])
