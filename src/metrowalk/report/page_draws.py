"""The page's figures of draws: a small image for each panel, so that they rearrange to fit any width."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metrowalk.report import panels
from metrowalk.report.dependence import Pair, strongest_pairs
from metrowalk.report.grid import NAME_ROOM, Grid
from metrowalk.report.names import figure_names
from metrowalk.report.page_content import Draws
from metrowalk.report.scalar import Scalar, scalars
from metrowalk.report.selection import MOST_PANELS, parameters
from metrowalk.report.style import figure_style
from metrowalk.report.ticks import TICK_SIZE, plain_ticks
from metrowalk.results.choosing import choose

WIDTH = 3.0  # Inches: three to a row on a desk, and one on a phone.
MOST_GROUPS = 12  # Of a proportion, whose groups are independent runs that all look alike.
MOST_PAIRS = 12
MOST_NAMED_PAIRS = 66  # All of 12 scalars.
HINT = "--show NAME NAME ... picks others."


@dataclass(frozen=True)
class Tile:
    description: str
    draw: Callable[[], Figure]


@dataclass(frozen=True)
class Strip:
    """The tiles of one scalar, or the sentence in their place."""

    name: str
    tiles: list[Tile]
    excuse: str | None


@dataclass(frozen=True)
class Gallery:
    caption: str
    strips: list[Strip]
    pairs_caption: str
    pairs: list[Tile]


def gallery(draws: Draws) -> Gallery:
    result, is_named = draws.result, draws.names is not None
    chosen = scalars(result, choose(result, draws.names))
    is_independent = result.kind == "proportion" and not is_named
    most = MOST_GROUPS if is_independent else MOST_PANELS["trace"]
    caption = (
        "Each chain's path, the distribution of the draws, and how long a chain remembers where it was. "
        "Chains that agree form one band."
    )
    shown = chosen
    if len(chosen) > most:
        worst = {scalar.name for scalar in sorted(chosen, key=_mixing)[:most]}
        shown = [scalar for scalar in chosen if scalar.name in worst]
        caption += f" These are the {most} of {len(chosen):,} with the fewest effective draws. {HINT}"
    if any(scalar.prior is not None for scalar in shown):
        caption += " Each prior is in grey behind its posterior."

    drawable = [] if is_independent else [scalar for scalar in chosen if not scalar.excuse]
    if not is_named and len(sampled := parameters(result, drawable)) > 1:
        drawable = sampled
    pairs = strongest_pairs(drawable, MOST_NAMED_PAIRS if is_named else MOST_PAIRS)
    count = len(drawable) * (len(drawable) - 1) // 2
    pairs_caption = "How the parameters vary together, the strongest pair first."
    if len(pairs) < count:
        pairs_caption += f" These are {len(pairs)} of {count:,} pairs. {HINT}"
    return Gallery(
        caption, [_strip(each, draws.prob) for each in shown], pairs_caption, list(map(_pair, pairs))
    )


def _mixing(scalar: Scalar) -> float:
    """Least for the scalar that most needs a look."""
    scalar = Scalar(scalar.column)  # Or each of thousands would keep a copy of its draws.
    if scalar.excuse:
        return float("inf") if scalar.is_constant else 0.0
    return scalar.effective_size if scalar.effective_size > 0 else 0.0


def _strip(scalar: Scalar, prob: float) -> Strip:
    prior = "" if scalar.prior is None else ", over its prior"
    draws: dict[str, Callable[[Axes, Scalar], None]] = {
        f"The chains of {scalar.name}": panels.trace,
        f"The draws of {scalar.name}, with their {100 * prob:g}% HDI{prior}": partial(
            panels.marginal, prob=prob
        ),
        f"The autocorrelation of {scalar.name}": panels.autocorrelation,
    }
    tiles = [Tile(text, partial(_tile, 1.0, draw, scalar)) for text, draw in draws.items()]
    return Strip(scalar.name, [] if scalar.excuse else tiles, scalar.excuse)


def _pair(pair: Pair) -> Tile:
    def draw(axes: Axes) -> None:
        panels.pair(axes, pair.first, pair.second)
        names = figure_names([pair.first.name, pair.second.name], 2, TICK_SIZE + 1)
        for axis, scalar, name in zip(
            (axes.xaxis, axes.yaxis), (pair.first, pair.second), names, strict=True
        ):
            plain_ticks(axis, scalar.is_discrete)
            axis.set_label_text(name, size=TICK_SIZE + 1)

    correlation = f"{round(pair.correlation, 2) + 0.0:.2f}"
    return Tile(
        f"{pair.first.name} and {pair.second.name}: rank correlation {correlation}", partial(_tile, 2.0, draw)
    )


def _tile(height: float, draw: Callable[..., None], *arguments: Scalar) -> Figure:
    with figure_style():
        grid = Grid()
        axes = grid.add(0, 0)
        draw(axes, *arguments)
        left = min(max(grid.label_room(0), 0.35) + NAME_ROOM * bool(axes.get_ylabel()), WIDTH / 2)
        return grid.arrange([left, WIDTH - left - 0.3, 0.3], [0.17, height, 0.45])
