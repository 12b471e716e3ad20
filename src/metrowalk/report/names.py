"""Users' names in a figure: readable, short enough, each unlike the others, and in their own direction."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import takewhile

from anyascii import anyascii
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from metrowalk.report.direction import isolated
from metrowalk.report.fonts import can_draw, further_families, usual_families
from metrowalk.results.digits import printable

POINTS_PER_INCH = 72
WIDEST_LETTER = 1.1  # In units of the font's size.
MOST_LETTERS = 200  # More never fit, so they need not be measured.
LEAD = 4  # Characters kept before the place where two names part.


def figure_names(names: Iterable[object], inches: float, size: float) -> list[str]:
    """Each name as it should be drawn in `inches` at this font size."""
    texts = [_readable(printable(name)) for name in names]

    def fits(text: str) -> bool:
        return len(text) * size * WIDEST_LETTER < inches * POINTS_PER_INCH or text_width(text, size) <= inches

    labels = [_shortened(text, fits) for text in texts]
    for alike in _alike(labels):
        letters = zip(*(texts[i] for i in alike), strict=False)
        parting = len(list(takewhile(lambda each: len(set(each)) == 1, letters)))
        for i in alike:
            labels[i] = _shortened(texts[i], fits, max(parting - LEAD, 0))
    for alike in _alike(labels):
        for count, i in enumerate(alike, 1):
            labels[i] += f" ({count})"
    return list(map(isolated, labels))


def text_width(text: str, size: float) -> float:
    """In inches."""
    font = FontProperties(family=[*usual_families(), *further_families(text)], size=size)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / POINTS_PER_INCH


def _readable(text: str) -> str:
    """A name that no font here can draw is spelled in Latin letters, in place of a row of boxes."""
    return text if can_draw(text) else anyascii(text) or ascii(text)[1:-1]


def _alike(labels: list[str]) -> list[list[int]]:
    places = defaultdict(list)
    for i, label in enumerate(labels):
        places[label].append(i)
    return [each for each in places.values() if len(each) > 1]


def _shortened(text: str, fits: Callable[[str], bool], middle: int | None = None) -> str:
    """The text's beginning, then its end or else the stretch from `middle` on."""
    if len(text) <= MOST_LETTERS and fits(text):
        return text

    def cut(kept: int) -> str:
        head = kept // 2
        first = len(text) - (kept - head)
        first = first if middle is None else min(max(middle, head), first)
        bounds = [_letter_start(text, at) for at in (head, first, first + kept - head)]
        pieces = text[: bounds[0]], text[bounds[1] : bounds[2]]
        return ("…" if bounds[0] < bounds[1] else "").join(pieces) + "…" * (bounds[2] < len(text))

    fitting, too_many = min(2, len(text)), min(len(text), MOST_LETTERS)
    while too_many - fitting > 1:
        kept = (fitting + too_many) // 2
        fitting, too_many = (kept, too_many) if fits(cut(kept)) else (fitting, kept)
    return cut(fitting)


def _letter_start(text: str, at: int) -> int:
    """A cut must not part a letter from its accent or vowel sign."""
    while 0 < at < len(text) and unicodedata.category(text[at]).startswith("M"):
        at -= 1
    return at
