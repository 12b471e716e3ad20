"""The look of every figure, applied without touching Matplotlib's global settings.

Build a figure inside `figure_style()`, starting from `new_figure()`. Mathtext is off so that users' labels
stay literal: write a Unicode θ, and give a logarithmic axis `plain_log_ticks`.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import rcsetup, ticker
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from metrowalk.report.fonts import further_families, usual_families

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PURPLE = "#cc79a7"
SKY = "#56b4e9"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY)
INK = "#222222"
GREY = "#8a8a8a"


@contextmanager
def figure_style() -> Iterator[None]:
    """Apply metrowalk's fonts and colours to the figures built inside the block."""
    settings: dict[Any, Any] = {
        "font.family": list(usual_families()),
        "font.size": 10,
        "text.parse_math": False,
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,
        "axes.prop_cycle": rcsetup.cycler(color=PALETTE),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 11,
        "legend.frameon": False,
    }
    # Densities underflow, and a run that failed may hold draws that overflow.
    with mpl.rc_context(settings), np.errstate(all="ignore"):
        yield


class StyledFigure(Figure):
    """A figure that keeps its style when drawn later, since Matplotlib makes tick labels only then."""

    def draw(self, renderer: RendererBase) -> None:
        with figure_style():
            for text in self.findobj(Text):
                if further := further_families(text.get_text()):
                    text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *further])))
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with figure_style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        """Show in a notebook even where pyplot was never imported."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(**kwargs: Any) -> Figure:
    """An empty figure that pyplot does not track. The arguments are those of `matplotlib.figure.Figure`."""
    with figure_style():
        return StyledFigure(**{"layout": "constrained", "dpi": 120, **kwargs})


def plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis in plain text, as its default labels need mathtext."""
    axis.set_major_formatter(ticker.FuncFormatter(lambda x, _: f"{x:,.0f}" if 1 <= x < 1e7 else f"{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
