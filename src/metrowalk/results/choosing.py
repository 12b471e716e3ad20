"""Which scalars a table or a figure shows."""

import math
from collections.abc import Sequence

from metrowalk.results.result import Column, Result

Names = str | Sequence[str] | None

MOST_SHOWN_VALUES = 10  # A by-product with more, such as one for each data point, would bury the parameters.


def bulky(result: Result) -> dict[str, int]:
    """The by-products, derived quantities and predictions that are shown only by name, and their sizes."""
    sizes = {name: math.prod(each.shape[2:]) for name, each in (result.derived | result.predicted).items()}
    return {name: size for name, size in sizes.items() if size > MOST_SHOWN_VALUES}


def choose(result: Result, names: Names) -> list[Column]:
    """The named quantities or rows; by default, all but the bulky ones."""
    if names is None:
        left_out = bulky(result)
        return result.columns(
            {name: each for name, each in result.quantities.items() if name not in left_out}
        )
    rows = {column.name: column for column in result.columns()}
    chosen = {}
    for name in [names] if isinstance(names, str) else names:
        for column in [rows[name]] if name in rows else result.columns({name: result[name]}):
            chosen[column.name] = column
    if not chosen:
        raise ValueError("names is empty. Leave it out to show every parameter.")
    return list(chosen.values())


def not_shown(sizes: dict[str, int], way: str = "summary(names=...)") -> list[str]:
    """The sentence that names the bulky quantities, if there are any."""
    listed = ", ".join(f"{name!r} ({size:,} values)" for name, size in sizes.items())
    return [f"Not shown: {listed}, which {way} lists."] if sizes else []
