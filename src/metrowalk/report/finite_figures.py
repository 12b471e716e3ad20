"""Figures of a finite chain, after Figures 7.1 and 7.2 of Kruschke's Doing Bayesian Data Analysis."""

import math
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from metrowalk.finite.states import States
from metrowalk.report.names import figure_names
from metrowalk.report.style import BLUE, GREY, INK, ORANGE, RED, figure_style, new_figure, plain_log_ticks

MOST_BARS = 50  # More states are drawn as one outline,
MOST_BINS = 200  # and more than this are summed into bins.
FEWEST_BINS = 10
MOST_PANELS = 36
TRAJECTORY_POINTS = 4_000
LABEL_INCHES = 1.8


def walk_figure(
    states: States, target: np.ndarray, visits: np.ndarray, trajectory: np.ndarray, burn_in: int
) -> Figure:
    """The visits, one chain's trajectory with time going up, and the target, on one axis of states."""
    with figure_style():
        figure = new_figure(figsize=(7, 8))
        top, middle, bottom = figure.subplots(3, 1, sharex=True, height_ratios=[1, 2, 1])
        bottom.sharey(top)

        _draw_law(top, states, visits / visits.sum(), BLUE)
        top.set(title=f"Visits in {visits.sum():,} draws", ylabel="Share of draws")

        # Every early draw, and later ones as densely as the logarithmic axis can show them.
        times = np.unique(np.geomspace(1, len(trajectory), TRAJECTORY_POINTS).round().astype(np.int64))
        middle.plot(trajectory[times - 1], times, color=BLUE, linewidth=0.6, marker="o", markersize=1.5)
        middle.set(title="Trajectory", yscale="log", ylim=(0.8, max(10, 1.2 * len(trajectory))))
        middle.set_ylabel(f"Time after a burn-in of {burn_in:,}" if burn_in else "Time")
        plain_log_ticks(middle.yaxis)

        _draw_law(bottom, states, target, ORANGE)
        bottom.set(title="Target", xlabel=_axis_name(states), ylabel="Probability")
        _label_states(bottom, states, room=64)
    return figure


def distributions_figure(
    states: States, target: np.ndarray, steps: list[int], laws: Iterable[np.ndarray]
) -> Figure:
    """A panel for the law after each number of steps, and one for the target. The start is t = 1."""
    panels = len(steps) + 1
    columns = math.ceil(math.sqrt(panels))
    rows = math.ceil(panels / columns)
    with figure_style():
        figure = new_figure(figsize=(2.5 * columns, 1.8 * rows + 0.8))
        titles = [*(f"t = {step + 1:,}" for step in steps), "Target"]
        remaining = iter(laws)  # One at a time: a large chain's laws need not fit in memory together.
        for panel, title in enumerate(titles):
            axes = figure.add_subplot(rows, columns, panel + 1, title=title)
            _draw_law(axes, states, next(remaining, target), ORANGE if title == "Target" else BLUE)
            axes.yaxis.set_major_locator(MaxNLocator(3))
            axes.tick_params(labelsize=8)
            _label_states(axes, states, room=24, labelled=panel >= panels - columns)
        figure.supxlabel(_axis_name(states), fontsize=10)
        figure.supylabel("Probability", fontsize=10)
    return figure


def distance_figure(
    steps: np.ndarray, distances: np.ndarray, tolerance: float, burn_in: int | None, origin: str
) -> Figure:
    """Total variation against the step, on a logarithmic scale, where the tail is a straight line."""
    with figure_style():
        figure = new_figure(figsize=(7, 4))
        axes = figure.subplots()
        floor = max(min(distances.min(), tolerance) / 2, tolerance / 1e4)
        axes.set(yscale="log", ylim=(floor, 1.2), xlim=(0, steps[-1]))
        axes.plot(steps, distances, color=BLUE, marker="o" if len(steps) <= 80 else "", markersize=3)
        axes.axhline(tolerance, color=GREY, linestyle=":", label=f"Tolerance: {tolerance:g}")
        if burn_in is not None:
            axes.axvspan(0, burn_in, color=RED, alpha=0.07, linewidth=0)
            axes.axvline(burn_in, color=RED, label=f"Burn-in: {burn_in:,} step{'' if burn_in == 1 else 's'}")
        axes.set(
            title=f"Distance to the target from {figure_names([origin], 3, 11)[0]}",
            xlabel="Step",
            ylabel="Total variation",
        )
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}" if steps[-1] < 1e8 else "{x:.2g}")
        plain_log_ticks(axes.yaxis)
        axes.legend(loc="best", labelcolor=INK)
    return figure


def _bin_width(states: States) -> int:
    """A large grid is binned by whole rows, which shows a marginal and no false ripples."""
    if states.size <= MOST_BINS:
        return 1
    rows = _rows(states)
    return math.ceil(rows / MOST_BINS) * (states.size // rows)


def _rows(states: States) -> int:
    """The length of the first axis, with the next ones folded in while it is too short to show a shape."""
    return next((int(rows) for rows in np.cumprod(states.shape) if rows >= FEWEST_BINS), states.size)


def _draw_law(axes: Axes, states: States, law: np.ndarray, colour: str) -> None:
    if len(law) <= MOST_BARS:
        axes.bar(range(len(law)), law, width=0.6, color=colour)
    else:
        firsts = np.arange(0, len(law), _bin_width(states))
        edges = np.append(firsts, len(law)) - 0.5
        axes.stairs(np.add.reduceat(law, firsts), edges, fill=True, color=colour, linewidth=0)
    margin = 0.5 + len(law) / 100
    axes.set_xlim(-margin, len(law) - 1 + margin)


def _axis_name(states: States) -> str:
    width = _bin_width(states)
    return "State" if width == 1 else f"State (each bar sums {width:,} states)"


def _label_states(axes: Axes, states: States, room: int, labelled: bool = True) -> None:
    """Name every state if they fit in `room` characters, upright or turned, and otherwise a few."""
    positions = list(range(states.size)) if states.size <= room // 2 else _some_positions(states, room // 8)
    labels = figure_names(map(states.label, positions), LABEL_INCHES, 10)
    wide = max(len(label) + sum(unicodedata.east_asian_width(c) in "WF" for c in label) for label in labels)
    turned: dict[str, Any] = {}
    if (wide + 1) * len(labels) > room:
        turned = {
            "rotation": 45 if len(labels) <= room // 4 else 90,
            "ha": "right",
            "rotation_mode": "anchor",
        }
        turned["va"] = "center" if turned["rotation"] == 90 else "top"
    axes.set_xticks(positions, labels if labelled else [], **turned)


def _some_positions(states: States, count: int) -> list[int]:
    """Round positions; on a grid, the beginnings of round rows."""
    rows = _rows(states)
    ticks = MaxNLocator(count, integer=True, steps=[1, 2, 5, 10]).tick_values(0, rows - 1)
    return [int(row) * (states.size // rows) for row in ticks if 0 <= row < rows]
