"""Fonts for any script: Matplotlib's own, a Japanese one that is installed with us, then the system's."""

import unicodedata
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font, StyleFlags

LATIN = "DejaVu Sans"


@cache
def usual_families() -> tuple[str, str]:
    """Importing matplotlib-fontja would change global settings, so its file is registered directly."""
    path = distribution("matplotlib-fontja").locate_file("matplotlib_fontja/fonts/ipaexg.ttf")
    return LATIN, _registered(str(path))


def further_families(text: str) -> list[str]:
    """The system's fonts that `text` needs besides the usual ones."""
    return list(dict.fromkeys(filter(None, map(_system_family, _unusual(text)))))


def can_draw(text: str) -> bool:
    return all(map(_system_family, _unusual(text)))


def _unusual(text: str) -> list[str]:
    """Line breaks and direction marks need no glyph."""
    if text.isascii():
        return []
    visible = (character for character in text if unicodedata.category(character) not in ("Cc", "Cf"))
    return [character for character in visible if ord(character) not in _usual_characters()]


@cache
def _usual_characters() -> frozenset[int]:
    paths = (
        font_manager.findfont(font_manager.FontProperties(family=[family])) for family in usual_families()
    )
    return frozenset(code for path in paths for code in FT2Font(path).get_charmap())


@cache
def _system_family(character: str) -> str | None:
    for font in _system_fonts():
        if font.get_char_index(ord(character)):
            return _registered(str(font.fname))
    return None


@cache
def _system_fonts() -> list[FT2Font]:
    """Upright sans-serif ones first. Matplotlib's own list lacks fonts installed since its first use."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):  # A damaged or bitmap font.
            font = FT2Font(path)
            # A font of last resort has a box for every character.
            if font.scalable and "lastresort" not in font.family_name.replace(" ", "").lower():
                fonts.append(font)
    return sorted(
        fonts, key=lambda font: (font.style_flags != StyleFlags.NORMAL, "Sans" not in font.family_name)
    )


@cache
def _registered(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return font_manager.FontProperties(fname=path).get_name()
