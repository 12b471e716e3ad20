"""What a run returns: its draws, its verdict, and the ways to read them.

pandas, xarray and Matplotlib each take longer to import than a small run takes, so methods import them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from metrowalk.results.circular import Period
from metrowalk.results.deriving import derive_quantity, observations, predict_quantity
from metrowalk.results.digits import printable

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from metrowalk.results.table import Summary

VECTOR = "x"  # The quantity of a run from a start vector. Its labels are names in their own right.


@dataclass(frozen=True)
class Column:
    """The draws of one scalar, as (chain, draw)."""

    name: str
    values: np.ndarray
    period: Period | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """Draws from a target. `result[name]` is an array (chain, draw, *shape)."""

    kind: ClassVar[str] = "sample"  # Tells a saved file's reader which class to build.

    draws: dict[str, np.ndarray]
    log_density: np.ndarray  # The user's own value: with priors, the log likelihood.
    log_prior: np.ndarray | None = None
    prior: dict[str, np.ndarray] = field(default_factory=dict)  # (1, draw, *shape); NaN for no prior.
    evaluations: int
    acceptance_rate: float
    problems: list[str]
    notes: list[str] = field(default_factory=list)
    derived: dict[str, np.ndarray] = field(default_factory=dict)
    predicted: dict[str, np.ndarray] = field(default_factory=dict)
    observed: dict[str, np.ndarray] = field(default_factory=dict)  # Data, with no chain and draw axes.
    periods: dict[str, Period] = field(default_factory=dict)
    labels: dict[str, list[Any]] = field(default_factory=dict)
    warm_up: dict[str, np.ndarray] = field(default_factory=dict)
    burn_in: int = 0
    evidence: tuple[float, float] | str
    settings: dict[str, Any]

    @property
    def converged(self) -> bool:
        """Whether the draws passed every check."""
        return not self.problems

    @property
    def quantities(self) -> dict[str, np.ndarray]:
        """The parameters, then the by-products and derived quantities, then the predictions."""
        return self.draws | self.derived | self.predicted

    def __getitem__(self, name: str) -> np.ndarray:
        # Names come first: one of them may well be "x".
        if name in self.labels.get(VECTOR, []):
            return self.draws[VECTOR][:, :, self.labels[VECTOR].index(name)]
        if name in self.quantities:
            return self.quantities[name]
        for column in self.columns():
            if column.name == name:
                return column.values
        raise KeyError(f"No quantity is named {name!r}. This result has {', '.join(map(repr, self))}.")

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.draws, *self.labels.get(VECTOR, []), *self.quantities]))

    def columns(self, quantities: dict[str, np.ndarray] | None = None) -> list[Column]:
        """Every scalar of every quantity, named as in the summary."""
        return [
            Column(label, values[:, :, *index], self.periods.get(label, self.periods.get(name)))
            for name, values in (self.quantities if quantities is None else quantities).items()
            for index in np.ndindex(values.shape[2:])
            for label in [self._column_name(name, index)]
        ]

    def _column_name(self, name: str, index: tuple[int, ...]) -> str:
        if name in self.labels:
            label = self.labels[name][index[0]]
            return str(label) if name == VECTOR else f"{name}[{label}]"
        return f"{name}[{', '.join(map(str, index))}]" if index else name

    def log_evidence(self) -> tuple[float, float]:
        """The log of the density's integral and its standard error; ValueError if it cannot be trusted."""
        if isinstance(self.evidence, str):
            raise ValueError(printable(self.evidence))
        return self.evidence

    def summary(
        self, prob: float = 0.95, interval: str = "hdi", names: str | Sequence[str] | None = None
    ) -> Summary:
        """A DataFrame with a row for each scalar. It prints only the digits that the draws support.

        `interval` is "hdi", the shortest interval that holds `prob` of the draws, or "eti", with equal tails.
        `names` picks quantities or rows. Without it, large by-products have rows but are not printed.
        """
        from metrowalk.results.choosing import bulky, choose
        from metrowalk.results.summary import summarise

        if names is not None:
            return summarise(choose(self, names), prob, interval)
        table = summarise(self.columns(), prob, interval)
        table.attrs["bulky"] = {
            name: [column.name for column in self.columns({name: self[name]})] for name in bulky(self)
        }
        return table

    def medians(self, prob: float = 0.68, names: str | Sequence[str] | None = None) -> Summary:
        """A DataFrame of each `median`, with the `plus` and `minus` that reach the equal-tailed interval."""
        from metrowalk.results.choosing import choose
        from metrowalk.results.summary import medians

        return medians(choose(self, names), prob)

    def to_dataframe(self) -> pd.DataFrame:
        """The draws: a column for each scalar, indexed by chain and draw."""
        import pandas as pd

        columns = self.columns()
        index = pd.MultiIndex.from_product(list(map(range, self.log_density.shape)), names=["chain", "draw"])
        values = {position: column.values.flatten() for position, column in enumerate(columns)}
        frame = pd.DataFrame(values, index=index, copy=False)
        frame.columns = pd.Index([column.name for column in columns])
        return frame

    def derive(self, /, **functions: Callable[..., Any]) -> Self:
        """A result with more quantities: `derive(ratio=lambda a, b: a / b)`.

        Each function is written for one draw, as the density is, and names the quantities that it needs.
        It may use those derived before it.
        """
        result = self
        for name, function in functions.items():
            _require_new(name, [*result, *result.observed])
            values = derive_quantity(name, function, {known: result[known] for known in result})
            result = replace(result, derived=result.derived | {name: values})
        return result

    def predict(self, /, *, rng: Any = None, **functions: Callable[..., Any]) -> Self:
        """A result with simulated data: `predict(y=lambda rng, mu: rng.normal(mu, 1, 20), rng=0)`.

        Each function is called once for each draw, with a Generator and the quantities that it names.
        """
        result, generator = self, np.random.default_rng(rng)
        for name, function in functions.items():
            _require_new(name, result)
            values = predict_quantity(name, function, {known: result[known] for known in result}, generator)
            result = replace(result, predicted=result.predicted | {name: values})
        return result._with_matching_data()

    def observe(self, /, **data: Any) -> Self:
        """A result that carries its data: `observe(y=y)`. ArviZ pairs it with the prediction of that name."""
        for name in data:
            _require_new(name, [*(known for known in self if known not in self.predicted), *self.observed])
        observed = {name: observations(name, values) for name, values in data.items()}
        return replace(self, observed=self.observed | observed)._with_matching_data()

    def _with_matching_data(self) -> Self:
        for name, values in self.observed.items():
            if name in self.predicted and self.predicted[name].shape[2:] != values.shape:
                raise ValueError(
                    f"The observed {name!r} has shape {values.shape}, and each prediction of it has shape "
                    f"{self.predicted[name].shape[2:]}. Make them equal, or give one another name."
                )
        return self

    def to_arviz(self) -> xr.DataTree:
        """The result in ArviZ's schema. docs/file-format.md lists the groups."""
        from metrowalk.results.datatree import to_datatree

        return to_datatree(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file that `metrowalk.load` and ArviZ open. A failed save leaves the old file."""
        from metrowalk.results.files import save

        save(self, path)

    def plot(
        self,
        kind: str | None = None,
        names: str | Sequence[str] | None = None,
        *,
        prob: float = 0.95,
        truths: Any = None,
        others: Mapping[str, Result] | None = None,
        label: str | None = None,
        symbols: Mapping[str, str] | None = None,
    ) -> Figure:
        """A figure of the draws: "trace" (the default), "marginal", "pairs", "corner" or "autocorrelation".

        `names` picks quantities, or rows of the summary, and `prob` is the mass of a marginal's HDI. The rest
        are for "corner": true values by name, more results by their label in the legend, this one's label,
        and mathematics such as r"$\\Omega_m$" to write in place of a name.
        """
        from metrowalk.report.result_figures import plot_result

        corner_options = {"truths": truths, "others": others, "label": label, "symbols": symbols}
        return plot_result(self, kind or "trace", names, prob, **corner_options)

    def __repr__(self) -> str:
        from metrowalk.results.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from metrowalk.results.display import as_html

        return as_html(self)

    def _printed_table(self, rows: int) -> pd.DataFrame:
        """The first rows of the table that this result shows, as text."""
        from metrowalk.results.choosing import choose
        from metrowalk.results.summary import summarise

        return summarise(choose(self, None)[:rows], 0.95, "hdi").formatted()


def _require_new(name: str, taken: Iterable[str]) -> None:
    if name in taken:
        raise ValueError(f"This result already has a quantity named {name!r}. Choose another name.")


class NotConverged(RuntimeError):
    """A run ended without passing its checks. `result` holds all that was drawn."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __repr__(self) -> str:
        return f"NotConverged({self.result.problems!r})"

    def __str__(self) -> str:
        problems = "".join(f"\n- {printable(problem)}" for problem in self.result.problems)
        return f"The run did not converge.{problems}\nThe draws so far are in this error's .result."
