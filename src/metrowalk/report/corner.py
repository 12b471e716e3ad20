"""The corner plot: each scalar's histogram under its median and errors, and each pair's contours."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch

from metrowalk.report import panels
from metrowalk.report.contours import regions
from metrowalk.report.grid import Triangle
from metrowalk.report.names import figure_names
from metrowalk.report.scalar import Scalar
from metrowalk.report.selection import select
from metrowalk.report.style import INK, PALETTE
from metrowalk.results.choosing import Names, choose
from metrowalk.results.latex import with_errors
from metrowalk.results.result import Result
from metrowalk.results.summary import medians

SHARES = (0.68, 0.95)
OPACITIES = (0.2, 0.45)  # Of the outer region, and the inner.
BARS = 30
TITLE_SIZE = 10
LINE_HEIGHT = 0.24  # Inches, for a title's line with raised and lowered errors.
TITLE_DIGITS = 13  # A value and its error that are longer than this are wider than a panel.
TRUTH: dict[str, Any] = {"color": INK, "lw": 0.8, "ls": (0, (4, 2))}


@dataclass(frozen=True)
class Layer:
    """One result's part of the figure."""

    label: str
    colour: str
    scalars: dict[str, Scalar]


def corner_figure(
    result: Result,
    names: Names,
    truths: Any = None,
    others: Mapping[str, Result] | None = None,
    label: str | None = None,
    symbols: Mapping[str, str] | None = None,
) -> tuple[Figure | None, list[str]]:
    """The figure, or None if no scalar can be drawn, and its remarks."""
    results = [("this result" if label is None else label, result), *_checked(others).items()]
    layers, order, remarks = _layers(results, names)
    if not order:
        return None, remarks
    rows = {column.name for _, each in results for column in each.columns()}
    if unknown := [name for name in symbols or {} if name not in rows]:
        raise ValueError(f"symbols has {unknown[0]!r}, which is no row of the summary.")
    having = {name: [layer.scalars[name] for layer in layers if name in layer.scalars] for name in order}
    true = {
        name: float(having[name][0].on_line(value))
        for name, value in _true_values([each for _, each in results], truths).items()
        if name in having
    }

    triangle = Triangle(len(order))
    # In text that may hold mathematics, only a dollar sign needs escaping.
    plain = [text.replace("$", r"\$") for text in figure_names(order, triangle.side, TITLE_SIZE)]
    texts = [(symbols or {}).get(name, text) for name, text in zip(order, plain, strict=True)]
    for (row, column), axes in triangle.cells.items():
        across, up = order[column], order[row]
        present = [layer for layer in layers if {across, up} <= layer.scalars.keys()]
        if row == column:
            _diagonal(axes, present, across, texts[row], is_alone=len(layers) == 1)
        else:
            for layer in present:
                _contours(axes, layer.scalars[across], layer.scalars[up], layer.colour)
            if up in true:
                axes.axhline(true[up], **TRUTH)
        if across in true:
            axes.axvline(true[across], **TRUTH)
    windows = [_window(having[name], true.get(name, np.nan)) for name in order]
    triangle.label(texts, windows, [all(each.is_discrete for each in having[name]) for name in order])
    for axes in triangle.cells.values():
        axes.xaxis.label.set_parse_math(True)
        axes.yaxis.label.set_parse_math(True)
    has_legend = len(layers) > 1 or label is not None
    top = LINE_HEIGHT * (len(layers) + 1) + 0.1 + 0.35 * bool(remarks)
    figure = triangle.finish(top, right=2.4 if has_legend and len(order) == 1 else 0.5)
    if has_legend:
        handles = [Line2D([], [], color=layer.colour, lw=5) for layer in layers]
        size = float(np.clip(figure.get_figwidth(), 10, 24))
        labels = figure_names([layer.label for layer in layers], 0.19 * size, size)
        corner = (1, 1 - top / figure.get_figheight())
        figure.legend(
            handles, labels, loc="upper right", bbox_to_anchor=corner, fontsize=size, handlelength=1
        )
    return figure, remarks


def _checked(others: Any) -> Mapping[str, Result]:
    if others is None:
        return {}
    if not isinstance(others, Mapping) or not all(isinstance(each, Result) for each in others.values()):
        raise TypeError('others must map labels to results, such as {"wide prior": result}.')
    return others


def _layers(results: list[tuple[str, Result]], names: Names) -> tuple[list[Layer], list[str], list[str]]:
    """The layers, the names of the scalars in order, and the remarks. A result may lack some of the names."""
    wanted = [names] if isinstance(names, str) else None if names is None else list(names)
    knowns = [{*each, *(column.name for column in each.columns())} for _, each in results]
    firsts: dict[str, Scalar] = {}
    remarks = []
    for i, (label, result) in enumerate(results):
        # A name that no result has goes to the first, which raises the usual error.
        own = wanted and [name for name in wanted if name in knowns[i] or not any(name in k for k in knowns)]
        if wanted and not own:
            continue
        shown, said = select(result, "corner", own)
        firsts |= {each.name: each for each in shown if not each.excuse and each.name not in firsts}
        if said:
            remarks.append(
                f"{figure_names([label], 2, TITLE_SIZE)[0]}: " * (len(results) > 1) + " ".join(said)
            )
    layers = []
    for (label, result), colour in zip(results, cycle(PALETTE)):
        columns = [column for column in result.columns() if column.name in firsts]
        # Angles are all unwrapped about one direction, or equal ones could lie a turn apart.
        own_scalars = [Scalar(column, like=firsts[column.name].sparse) for column in columns]
        layers.append(Layer(label, colour, {each.name: each for each in own_scalars if not each.excuse}))
    return layers, list(firsts), remarks


def _true_values(results: list[Result], truths: Any) -> dict[str, np.ndarray]:
    """By the name of each scalar. None and NaN stand for no true value."""
    if truths is None:
        return {}
    if not hasattr(truths, "items"):
        if len(results[0].draws) > 1:
            raise TypeError(f"truths must map names to values, such as {{{next(iter(results[0]))!r}: 1.5}}.")
        truths = dict.fromkeys(results[0].draws, truths)
    true: dict[str, np.ndarray] = {}
    for name, given in truths.items():
        holders = [each for each in results if name in each or name in (c.name for c in each.columns())]
        columns = choose((holders or results)[0], [name])
        try:
            values = np.array(given, dtype=float).ravel()
        except (TypeError, ValueError):
            raise TypeError(f"truths must hold numbers, and has {given!r:.80} for {name!r}.") from None
        if values.size != len(columns):
            raise ValueError(f"truths has {values.size} values for {name!r}, which has {len(columns)}.")
        true |= {each.name: value for each, value in zip(columns, values, strict=True) if np.isfinite(value)}
    return true


def _window(scalars: list[Scalar], truth: float) -> tuple[float, float]:
    """Wide enough for every result, and for a true value that the draws miss."""
    lower, upper = min(each.window[0] for each in scalars), max(each.window[1] for each in scalars)
    margin = (np.fmax(upper, truth) - np.fmin(lower, truth)) / 25
    return np.fmin(lower, truth - margin), np.fmax(upper, truth + margin)


def _diagonal(axes: Axes, layers: list[Layer], name: str, text: str, is_alone: bool) -> None:
    """The histograms, under the name and a line for each result's median and errors."""
    lines, is_wide = [], False
    for layer in layers:
        scalar = layer.scalars[name]
        shares, edges = panels.bars(scalar, BARS)
        fill = to_rgba(layer.colour, OPACITIES[0])
        axes.stairs(shares / shares.max(), edges, fill=True, fc=fill, ec=layer.colour, lw=1.2)
        table = medians([scalar.column], SHARES[0])
        [cells] = table.formatted().to_numpy()
        lines.append(with_errors(*cells))
        is_wide |= len(cells[0] + cells[1]) > TITLE_DIGITS
        if is_alone and not scalar.is_discrete:
            [(median, plus, minus)] = table.to_numpy()
            axes.vlines([median - minus, median, median + plus], 0, 1.1, layer.colour, ":", lw=0.8)
    axes.set_ylim(0, 1.1)
    # A wide title may run into the empty space on its right, but not into the panel on its left.
    x, alignment = (0, "left") if is_wide else (0.5, "center")
    style: dict[str, Any] = {"size": TITLE_SIZE, "parse_math": True, "ha": alignment}
    if is_alone:
        axes.set_title(f"{text}\n{lines[0]}", x=x, y=1, pad=7, **style)
        return
    step = 72 * LINE_HEIGHT
    axes.set_title(text, x=x, y=1, pad=7 + step * len(lines), **style)
    for above, (layer, line) in enumerate(reversed(list(zip(layers, lines, strict=True)))):
        axes.annotate(
            line, (x, 1), (0, 7 + step * above), "axes fraction", "offset points", c=layer.colour, **style
        )


def _contours(axes: Axes, first: Scalar, second: Scalar, colour: str) -> None:
    found = regions(first, second, SHARES)
    if found is None:
        axes.plot(first.values.ravel(), second.values.ravel(), ".", color=colour)
        return
    for outline, opacity in zip(found, OPACITIES, strict=True):
        # Not add_patch, which would work out limits that `label` sets anyway.
        axes.add_artist(PathPatch(outline, fc=to_rgba(colour, opacity), ec=colour, lw=0.9))
