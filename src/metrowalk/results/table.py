"""A table of estimates, which holds full precision and prints only the digits that mean something."""

from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from metrowalk.results import latex
from metrowalk.results.choosing import not_shown
from metrowalk.results.digits import in_full, printable, supported_digits, two_digits

FORMATS: dict[str, Callable[[float], str]] = {
    "mcse_mean": two_digits,
    "mcse_sd": two_digits,
    "ess_bulk": "{:.0f}".format,
    "ess_tail": "{:.0f}".format,
    "r_hat": "{:.3f}".format,
}
MEDIAN_COLUMNS = ["median", "plus", "minus"]


class Summary(pd.DataFrame):
    """A DataFrame that holds full precision, and prints the digits that its Monte Carlo errors support.

    In `attrs`, `errors` has the error of each cell by row and column, `constants` the rows that are exact,
    and `bulky` the rows of each quantity that printing leaves out.
    """

    @property
    def _constructor(self) -> type["Summary"]:
        """Rows or columns that are picked from it print the same way."""
        return Summary

    def formatted(self) -> pd.DataFrame:
        """The same table with every cell as the text that is printed."""
        errors, constants = self.attrs.get("errors", {}), self.attrs.get("constants", ())

        def cell(row: Any, column: Any, value: Any) -> str:
            if not isinstance(value, float):
                return printable(value)
            if column in FORMATS:
                return "-" if np.isnan(value) else FORMATS[column](value)
            if row in constants:
                return in_full(value)
            return supported_digits(value, errors.get(row, {}).get(column, np.nan))

        cells = [
            [cell(row, column, value) for column, value in zip(self.columns, values, strict=True)]
            for row, values in zip(self.index, self.to_numpy(dtype=object).tolist(), strict=True)
        ]
        return pd.DataFrame(cells, index=self.index.map(printable), columns=self.columns)

    def to_string(self, *args: Any, **kwargs: Any) -> Any:
        return self.formatted().to_string(*args, **kwargs)

    def to_latex(self, buf: Any = None, *, symbols: Mapping[str, str] | None = None, **options: Any) -> Any:
        """A booktabs table of the printed digits, with names escaped. `options` go to pandas' `to_latex`.

        `symbols` gives your own LaTeX for some of the rows' names.
        """
        if unknown := [name for name in symbols or {} if name not in self.index]:
            raise ValueError(f"symbols has {unknown[0]!r}, which is no row of this table.")
        printed = self.formatted()
        cells = printed.map(latex.cell)
        if set(MEDIAN_COLUMNS) <= set(cells.columns):
            cells["median"] = [latex.with_errors(*row) for row in printed[MEDIAN_COLUMNS].to_numpy()]
            cells = cells.drop(columns=MEDIAN_COLUMNS[1:])
        cells.index = pd.Index([(symbols or {}).get(name, latex.escaped(name)) for name in self.index])
        alignment = "l" + "r" * len(cells.columns)
        options = {"column_format": alignment, **options, "escape": False}
        return cells.rename(columns=latex.escaped).to_latex(buf, **options)

    def __repr__(self) -> str:
        cells, remarks = self._folded()
        return "\n".join([cells.to_string(), *remarks])

    def _repr_html_(self) -> str:
        cells, remarks = self._folded()
        return html_table(cells) + html_remarks(remarks)

    def _folded(self) -> tuple[pd.DataFrame, list[str]]:
        """A bulky quantity is left out only where all of it lies among other rows."""
        rows = set(self.index)
        bulky = {name: each for name, each in self.attrs.get("bulky", {}).items() if set(each) < rows}
        is_shown = ~self.index.isin([row for each in bulky.values() for row in each])
        if is_shown.all() or not is_shown.any():
            return self.formatted(), []
        return self[is_shown].formatted(), not_shown({name: len(each) for name, each in bulky.items()})


def html_table(cells: pd.DataFrame) -> str:
    """An escaped table, whose classes keep a notebook's MathJax away from labels with dollar signs."""
    return cells.to_html(border=0, classes="tex2jax_ignore mathjax_ignore").replace("$", "<span>$</span>")


def html_remarks(remarks: list[str]) -> str:
    return "".join(f"<p>{escape(remark)}</p>" for remark in remarks).replace("$", "<span>$</span>")
