"""What one panel of a figure of draws shows. Each draws a bounded number of points, however long the run."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from metrowalk.report.scalar import BINS, PLOTTED_DRAWS, Scalar
from metrowalk.report.style import BLUE, GREY, INK, PALETTE, SKY
from metrowalk.report.ticks import TICK_SIZE, plain_ticks
from metrowalk.results.autocorrelation import autocovariance
from metrowalk.results.digits import supported_digits
from metrowalk.results.intervals import hdi

TRACE_POINTS = 600  # About the panel's width in pixels.
TRACED_CHAINS = 8
MOST_LAGS = 1000
FAINT_PRIOR = 0.05  # A prior below this share of the posterior's height is magnified.
TALLEST_PRIOR = 2.5  # Times the posterior's height. A pole runs off the top.
HEADROOM = 1.25  # For the HDI's text.
SENTENCE_WIDTH = 20  # Characters that fit across the narrowest panel.
SHADES = LinearSegmentedColormap.from_list("shades", ["white", SKY, BLUE, "#002b45"])


def sentence(axes: Axes, text: str) -> None:
    axes.set_axis_off()
    lines = textwrap.fill(text, SENTENCE_WIDTH, break_long_words=False)
    axes.text(0.5, 0.5, lines, transform=axes.transAxes, ha="center", va="center", size=9)


def trace(axes: Axes, scalar: Scalar) -> None:
    kept = scalar.column.values[:TRACED_CHAINS]
    dropped = kept[:, :0] if scalar.dropped is None else scalar.dropped[:TRACED_CHAINS]
    every = max(1, math.ceil((dropped.shape[1] + kept.shape[1]) / TRACE_POINTS))
    for part, first in ((dropped, -dropped.shape[1]), (kept, 0)):
        # A short burn-in before a long run still gets enough points to show its approach.
        step = min(every, max(1, part.shape[1] // 50))
        for i, chain in enumerate(scalar.on_line(part[:, ::step]) if part.size else []):
            colour, marker = PALETTE[i % len(PALETTE)], "." if chain.size < 30 else ""
            axes.plot(first + step * np.arange(chain.size), chain, c=colour, lw=0.5, alpha=0.7, marker=marker)
    if dropped.size:
        axes.axvspan(-dropped.shape[1], 0, color=GREY, alpha=0.25, lw=0)
        axes.axvline(0, color=GREY, lw=0.8)
    axes.margins(x=0.01)
    axes.set_xlabel("draw (burn-in shaded)" if dropped.size else "draw", size=TICK_SIZE, labelpad=1)
    plain_ticks(axes.xaxis, is_integer=True)
    plain_ticks(axes.yaxis, scalar.is_discrete)


def bars(scalar: Scalar, most: int = BINS) -> tuple[np.ndarray, np.ndarray]:
    """The share of the draws in each bin, and the bins' edges."""
    edges = scalar.edges(int(np.clip(np.sqrt(scalar.finite.size), 5, most)))
    return np.histogram(scalar.finite, edges.size - 1, (edges[0], edges[-1]))[0] / scalar.finite.size, edges


def histogram(axes: Axes, scalar: Scalar) -> tuple[np.ndarray, np.ndarray]:
    shares, edges = bars(scalar)
    axes.stairs(shares / shares.max(), edges, fill=True, color=SKY)
    axes.set(xlim=edges[[0, -1]], ylim=(0, HEADROOM), yticks=[])
    axes.spines["left"].set_visible(False)
    return shares, edges


def marginal(axes: Axes, scalar: Scalar, prob: float) -> None:
    shares, edges = histogram(axes, scalar)
    plain_ticks(axes.xaxis, scalar.is_discrete)
    lower, upper = hdi(scalar.finite, prob)
    axes.plot([lower, upper], [0.04, 0.04], color=INK, lw=3, solid_capstyle="butt")
    error = 0 if scalar.is_discrete else (upper - lower) / 50
    ends = f"{supported_digits(lower, error)} to {supported_digits(upper, error)}"
    gap = " " if len(ends) <= SENTENCE_WIDTH else "\n"
    label = f"{100 * prob:g}% HDI{gap}{ends}"
    axes.text(0.5, 0.86, label, transform=axes.transAxes, ha="center", va="bottom", size=TICK_SIZE)
    if scalar.prior is not None:
        _prior(axes, scalar, edges, shares.max())


def _prior(axes: Axes, scalar: Scalar, edges: np.ndarray, unit: float) -> None:
    """On the posterior's scale, or magnified by the power of ten that its label gives."""
    from metrowalk.report.prior_mass import prior_mass  # SciPy's interpolation is slow to import.

    assert scalar.prior is not None
    heights = prior_mass(scalar.on_line(scalar.prior), edges, scalar.is_discrete) / unit
    label = "grey: prior"
    if not heights.max() > 0:
        label = "in the prior's far tail"
    elif heights.max() < FAINT_PRIOR:
        power = math.ceil(math.log10(FAINT_PRIOR / heights.max()))
        heights, label = heights * 10.0**power, f"{label} × {f'{10**power:,}' if power < 5 else f'1e{power}'}"
    axes.set_ylim(top=HEADROOM * np.clip(heights.max(), 1, TALLEST_PRIOR))
    axes.stairs(heights, edges, fill=True, color=GREY, alpha=0.35, lw=0, zorder=0.5)
    axes.stairs(heights, edges, baseline=None, color="#555555", lw=1, label="prior")
    axes.set_xlabel(label, size=TICK_SIZE, labelpad=1)


def pair(axes: Axes, first: Scalar, second: Scalar) -> None:
    """A histogram with `first` across and `second` up."""
    bins = int(np.clip(np.sqrt(first.values.size) / 3, 8, 50))
    across, up = first.edges(bins), second.edges(bins)
    # Cell 0 and the last catch the far tails and NaN, and are not drawn.
    i, j = (
        np.clip(
            np.nan_to_num((scalar.values - edges[0]) / np.ptp(edges) * (edges.size - 1) + 1), 0, edges.size
        )
        .astype(int)
        .ravel()
        for scalar, edges in ((first, across), (second, up))
    )
    shape = (up.size + 1, across.size + 1)
    counts = np.bincount(j * shape[1] + i, minlength=shape[0] * shape[1]).reshape(shape)[1:-1, 1:-1]
    axes.pcolormesh(across, up, counts, cmap=SHADES, norm=PowerNorm(0.6, 0), rasterized=True)


def autocorrelation(axes: Axes, scalar: Scalar) -> None:
    """Averaged over chains, out to three times the lag where it has all but died."""
    values = scalar.column.values
    values = scalar.on_line(values[:, : max(PLOTTED_DRAWS // len(values), MOST_LAGS)])
    if not (spread := np.ptp(values, axis=1).max()) > 0:
        sentence(axes, "No chain moved." if spread == 0 else "Some draws are not finite, or too large.")
        return
    covariance = autocovariance((values - values.mean(axis=1, keepdims=True)) / spread)
    correlation = covariance[: MOST_LAGS + 1] / covariance[0]
    died = np.flatnonzero(correlation < 0.05)
    correlation = correlation[: max(3 * died[0], 20) + 1] if died.size else correlation
    axes.stairs(correlation, np.arange(correlation.size + 1) - 0.5, fill=True, color=BLUE)
    axes.axhline(0, color=GREY, lw=0.8)
    axes.set(ylim=(min(-0.2, correlation.min()), 1.05))
    axes.set_xlabel("lag", size=TICK_SIZE, labelpad=1)
    plain_ticks(axes.xaxis, is_integer=True)
    plain_ticks(axes.yaxis, bins=3)
