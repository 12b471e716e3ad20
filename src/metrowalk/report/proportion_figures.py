"""Figures of a proportion: prior, likelihood and posterior, or an interval for each of many groups."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import xlog1py, xlogy

from metrowalk.binomial.curve import Curve, Interval
from metrowalk.binomial.result import Estimate, Proportion
from metrowalk.report.names import figure_names, text_width
from metrowalk.report.page_content import MOST_CURVES
from metrowalk.report.style import BLUE, GREY, INK, ORANGE, PALETTE, SKY, figure_style, new_figure
from metrowalk.report.ticks import plain_ticks

MOST_LABELS = 400  # The figure is then 70 inches tall.
RANKED_LABELS = 35
LABEL_INCHES = 2.2
LABEL_SIZE = 9
BINS = 70
POINTS = 600
POLE = 3  # A density may be infinite at an end. The axis stops at this many times its usual height.


def plot_proportion(result: Proportion, prob: float = 0.95, rope: Interval | None = None) -> Figure:
    estimates = result.estimates(prob, rope)
    with figure_style():
        if len(estimates) <= MOST_CURVES:
            figure = _densities(result, estimates, prob)
        else:
            figure = _intervals(estimates, prob)
        plain_ticks(figure.axes[-1].xaxis, bins=6, size=LABEL_SIZE)
        if rope is not None:
            axes = figure.axes[-1]
            axes.set_xlim(axes.get_xlim())
            axes.axvspan(*rope, color=ORANGE, alpha=0.2, lw=0, label="ROPE")
        for axes in figure.axes:
            if axes.get_legend_handles_labels()[0]:
                axes.legend(fontsize=9)
        if not result.converged:
            figure.suptitle("Not converged")
    return figure


def _window(result: Proportion) -> Interval:
    """All of 0 to 1, unless the posteriors would be slivers in it."""
    if result["theta"].size == 0:
        return 0, 1
    lower, upper = result["theta"].min(), result["theta"].max()
    margin = (upper - lower) / 4
    return (max(lower - margin, 0), min(upper + margin, 1)) if 1e-13 * upper < margin < 0.05 else (0, 1)


def _trace_curve(curve: Curve, window: Interval) -> tuple[np.ndarray, np.ndarray, float]:
    """Points of a curve, its own narrow spikes among them, and the height that an axis needs for it."""
    own = curve.theta[(curve.theta > window[0]) & (curve.theta < window[1])]
    theta = np.union1d(np.linspace(*window, POINTS), own)
    density = curve.density(theta)
    margin = (window[1] - window[0]) / 100
    inner = density[(theta > margin) & (theta < 1 - margin)]
    return theta, density, min(density.max(), POLE * inner.max(initial=0)) or density.max() or 1


def _likelihood(estimate: Estimate, window: Interval) -> tuple[np.ndarray, np.ndarray]:
    share = np.clip(estimate.successes / max(estimate.trials, 1), *window)
    spread = np.sqrt((share * (1 - share) + 1 / (estimate.trials + 1)) / (estimate.trials + 1))
    theta = np.union1d(
        np.linspace(*window, POINTS), np.clip(share + spread * np.linspace(-5, 5, 101), *window)
    )
    logs = xlogy(estimate.successes, theta) + xlog1py(estimate.trials - estimate.successes, -theta)
    return theta, np.exp(logs - logs.max())


def _densities(result: Proportion, estimates: list[Estimate], prob: float) -> Figure:
    figure = new_figure(figsize=(6.5, 6.5))
    top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=[1, 1, 1.8])
    window = _window(result)
    theta, density, height = _trace_curve(result.curves[0], window)
    top.plot(theta, density, color=GREY)
    top.fill_between(theta, density, color=GREY, alpha=0.25, lw=0)
    top.set(title="Prior", ylabel="density", ylim=(0, 1.15 * height))

    heights, lines = [], []
    for estimate, curve, colour in zip(estimates, result.curves[1:], PALETTE, strict=False):
        lines += middle.plot(*_likelihood(estimate, window), color=colour)
        theta, density, height = _trace_curve(curve, window)
        bottom.plot(theta, density, color=colour)
        heights.append(height)
    middle.set(title="Likelihood", ylabel="relative", ylim=(0, 1.15))
    bottom.set(title=f"Posterior, with {100 * prob:g}% HDI", ylabel="density", xlabel="θ", xlim=window)
    if result.groups is None:
        heights.append(min(_draws(bottom, result["theta"], window), POLE * heights[0]))
        cells = estimates[0].formatted()
        middle.set_title(f"Likelihood of {cells['successes']} in {cells['trials']}")
        if len(estimates[0].hdi) <= 2:
            bottom.set_title(
                f"Posterior: mean {cells['mean']}, {100 * prob:g}% HDI {cells['hdi']}", wrap=True
            )
    else:
        names = figure_names([each.label for each in estimates], LABEL_INCHES, LABEL_SIZE)
        texts = [f"{name}: {e.successes:,} of {e.trials:,}" for name, e in zip(names, estimates, strict=True)]
        columns = 2 if max(text_width(text, LABEL_SIZE) for text in texts) < LABEL_INCHES / 2 else 1
        figure.legend(lines, texts, loc="outside lower center", ncols=columns, fontsize=LABEL_SIZE)

    step = 0.04 * max(heights)
    for i, (estimate, colour) in enumerate(zip(estimates, PALETTE, strict=False)):
        for piece in estimate.hdi:
            bottom.plot(piece, [-step * (i + 1)] * 2, color=colour, lw=3.5, solid_capstyle="butt")
    bottom.set_ylim(-step * (len(estimates) + 1), 1.1 * max(heights))
    bottom.set_yticks([tick for tick in bottom.get_yticks() if 0 <= tick <= 1.1 * max(heights)])
    return figure


def _draws(axes: Axes, draws: np.ndarray, window: Interval) -> float:
    """A histogram of the draws as a density, and its height."""
    counts, edges = np.histogram(draws, BINS, window)
    density = counts / max(draws.size, 1) / np.diff(edges)
    axes.stairs(density, edges, fill=True, color=SKY, alpha=0.5, label="draws")
    return float(density.max())


def _intervals(estimates: list[Estimate], prob: float) -> Figure:
    """A row for each group: in the order given while all can be named, and beyond that ranked by mean."""
    is_labelled = len(estimates) <= MOST_LABELS
    rows = estimates if is_labelled else sorted(estimates, key=lambda estimate: -estimate.mean)
    figure = new_figure(figsize=(6.5, 1.4 + 0.17 * len(rows) if is_labelled else 7))
    axes = figure.subplots()
    pieces = np.reshape([(i, *piece) for i, row in enumerate(rows, 1) for piece in row.hdi], (-1, 3))
    places = np.arange(1, len(rows) + 1)
    axes.hlines(*pieces.T, color=BLUE, lw=2.5 if is_labelled else float(np.clip(250 / len(rows), 0.3, 2)))
    axes.plot([row.mean for row in rows], places, "o", color=INK, ms=4 if is_labelled else 1)
    named = places if is_labelled else np.linspace(1, len(rows), RANKED_LABELS).round().astype(int)
    names = figure_names([rows[place - 1].label for place in named], LABEL_INCHES, LABEL_SIZE)
    axes.set_yticks(named, names, size=LABEL_SIZE)
    axes.tick_params(labeltop=is_labelled and len(rows) > RANKED_LABELS)
    axes.grid(color=GREY, alpha=0.2)
    if not is_labelled:
        axes.set_ylabel(f"{len(rows):,} groups, ranked by mean; {RANKED_LABELS} are named")
    axes.set(title=f"Posterior mean and {100 * prob:g}% HDI", xlabel="θ", ylim=(len(rows) + 0.7, 0.3))
    return figure
