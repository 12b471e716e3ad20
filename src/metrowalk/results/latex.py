"""Names and numbers as LaTeX."""

import re
import unicodedata
from decimal import Decimal

from metrowalk.results.digits import printable

# A character that is a command, or that TeX's default fonts would print as another.
SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"${character}$" for character in "<>|"},
    **{character: f"{{{character}}}" for character in "-[*"},  # Or -- is a dash, and a row's \\ takes [ or *.
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
}
# pdfLaTeX reads accented Latin letters, but not Greek ones.
GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
        re.findall(
            r"\w+",
            "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
            "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
        ),
        strict=True,
    )
)
NOT_FINITE = {"nan": r"\mathrm{NaN}", "inf": r"\infty", "-inf": r"-\infty"}


def escaped(text: object) -> str:
    """LaTeX that prints this text as it is."""
    return "".join(map(_character, unicodedata.normalize("NFC", printable(text))))


def _character(character: str) -> str:
    plain = unicodedata.normalize("NFKC", character)  # The micro sign is μ, and a subscript 0 is 0.
    if mark := {"<sub>": "_", "<super>": "^"}.get(unicodedata.decomposition(character).split(" ")[0]):
        return f"${{}}{mark}{{{plain}}}$" if plain.isascii() and plain.isalnum() else character
    return f"$\\{GREEK[plain]}$" if plain in GREEK else SPECIAL.get(character, character)


def cell(text: str) -> str:
    """A printed cell, which is a number unless the user added a column."""
    is_number = text in NOT_FINITE or re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", text)
    return number(text) if is_number else escaped(text)


def number(text: str) -> str:
    """A printed number as mathematics."""
    digits, _, power = text.partition("e")
    return f"${digits} \\times 10^{{{int(power)}}}$" if power else f"${NOT_FINITE.get(text, text)}$"


def with_errors(median: str, plus: str, minus: str) -> str:
    """Three printed numbers as a value with its errors, and one power of ten. Matplotlib reads it too."""
    values, power = [Decimal(text) for text in (median, plus, minus)], 0
    if not all(value.is_finite() for value in values) or not any(values[1:]):
        return number(median)
    if "e" in median + plus + minus:
        power = max(value.adjusted() for value in values if value)
    middle, up, down = (f"{value.scaleb(-power):f}" if value else "0" for value in values)
    text = f"{middle if power else median}^{{+{up}}}_{{-{down}}}"
    return f"$({text}) \\times 10^{{{power}}}$" if power else f"${text}$"
