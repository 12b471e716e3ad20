"""Numbers and labels as text for a reader."""

import math
import re

PLAIN_DIGITS = 6  # For a figure whose error is zero or unknown.
MOST_DIGITS = 16  # All that a float holds.
DIRECTION_CONTROLS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
# With them: the ASCII and Latin-1 controls, lone surrogates, and the line and paragraph separators.
UNPRINTABLE = re.compile(rf"[{DIRECTION_CONTROLS}\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028\u2029]")


def supported_digits(value: float, error: float) -> str:
    """`value` down to its first uncertain digit, whose unit is between 0.3 and 3 standard errors."""
    if not (math.isfinite(value) and 0 < error < 1e300):
        return f"{value:.0f}" if abs(value) < 1e15 and value == int(value) else f"{value:.{PLAIN_DIGITS}g}"
    place = math.floor(math.log10(3 * error))
    rounded = round(float(value), -place) + 0.0  # The sum turns -0.0 into 0.0.
    leading = math.floor(math.log10(abs(rounded))) if rounded else place
    if -5 <= leading < 12 and place < 4:
        return f"{rounded:.{max(-place, 0)}f}"
    return f"{rounded:.{min(leading - place, MOST_DIGITS)}e}" if rounded else "0"


def with_error(value: float, error: float) -> str:
    """Both down to the error's first digit."""
    return " ± ".join(supported_digits(each, error / 2.9) for each in (value, error))


def two_digits(value: float) -> str:
    """110, and not 1.1e+02."""
    text = f"{value:.2g}"
    return f"{float(text):.0f}" if 10 <= value < 1e6 else text


def in_full(value: float) -> str:
    """A value that has no error, such as a fixed parameter's."""
    return f"{value:.{MOST_DIGITS - 1}g}"


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal or reorder a row."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
