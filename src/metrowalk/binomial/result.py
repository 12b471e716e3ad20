"""The result of `proportion`: draws of θ, and the figures that an analyst asks of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from metrowalk.binomial.comparison import Comparison, compare_draws, share_within
from metrowalk.binomial.curve import Curve, Interval
from metrowalk.floats import default_float_errors
from metrowalk.results.digits import printable, supported_digits
from metrowalk.results.intervals import check_prob
from metrowalk.results.result import Result
from metrowalk.results.uncertainty import standard_error

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Estimate:
    """One group's figures. `mean` is also the chance that its next trial succeeds."""

    label: Any
    successes: int
    trials: int
    mean: float
    sd: float
    mcse_mean: float
    mode: float
    hdi: list[Interval]
    mcse_hdi: list[Interval]
    rope_mass: float | None
    log_evidence: float

    def formatted(self) -> dict[str, str]:
        """The figures as text, with the digits that the draws support."""
        pieces = []
        for (lower, upper), errors in zip(self.hdi, self.mcse_hdi, strict=True):
            least = (upper - lower) / 500  # An end at a wall of the prior has no error at all.
            pieces.append(f"{_end(lower, max(errors[0], least))} to {_end(upper, max(errors[1], least))}")
        cells = {
            "successes": f"{self.successes:,}",
            "trials": f"{self.trials:,}",
            "mean": supported_digits(self.mean, self.mcse_mean),
            "sd": supported_digits(self.sd, self.mcse_mean),
            "mode": "none" if np.isnan(self.mode) else _end(self.mode, self.mcse_mean),
            "hdi": ", ".join(pieces),
        }
        return cells if self.rope_mass is None else cells | {"rope_mass": f"{self.rope_mass:.3f}"}


def _end(theta: float, error: float) -> str:
    return supported_digits(theta, 0 if theta in (0, 1) else error)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Proportion(Result):
    """Draws of `theta`, as (chain, draw) or (chain, draw, group).

    For one proportion each figure is a plain value. For groups it is a pandas Series, indexed by label.
    """

    kind: ClassVar[str] = "proportion"

    # One entry for each group.
    successes: np.ndarray
    trials: np.ndarray
    modes: np.ndarray
    log_evidences: np.ndarray
    # The curve of the prior, then that of each group's posterior, end to end.
    curve_theta: np.ndarray
    curve_log_density: np.ndarray

    @property
    def groups(self) -> list[Any] | None:
        """The groups' labels, or None for one proportion."""
        return self.labels.get("theta")

    @property
    @default_float_errors
    def mean(self) -> Any:
        """The posterior mean."""
        return self._by_group([float(draws.mean()) for draws in self._group_draws], "mean")

    @property
    def next_success(self) -> Any:
        """The chance that the next trial succeeds, which is the posterior mean."""
        return self.mean

    @property
    def mode(self) -> Any:
        """The θ of the highest posterior density, or NaN where the top is flat."""
        return self._by_group(self.modes.tolist(), "mode")

    def hdi(self, prob: float = 0.95) -> Any:
        """The highest-density region, as a list of (lower, upper): several where it comes in pieces."""
        return self._by_group([self._hdi(i, prob)[0] for i in range(self.trials.size)], "hdi")

    def rope_mass(self, rope: Interval) -> Any:
        """The posterior mass between (lower, upper), a region of practical equivalence."""
        return self._by_group([share_within(draws, rope, 0) for draws in self._group_draws], "rope_mass")

    def estimates(self, prob: float = 0.95, rope: Interval | None = None) -> list[Estimate]:
        """Every figure of each group, as plain data."""
        return [self._estimate(i, prob, rope) for i in range(self.trials.size)]

    @default_float_errors
    def compare(self, a: Any, b: Any, rope: Interval | None = None, *, prob: float = 0.95) -> Comparison:
        """Group `a` against group `b`. `rope` is a (lower, upper) for the difference, a minus b."""
        if self.groups is None:
            raise ValueError("compare needs groups. Give proportion() a sequence of successes and of trials.")
        for label in (a, b):
            if label not in self.groups:
                raise ValueError(f"No group is labelled {label!r}. The labels are {self.groups!r:.200}.")
        if a == b:
            raise ValueError(f"compare needs two different groups, but both are {a!r}.")
        first, second = (self._group_draws[self.groups.index(label)] for label in (a, b))
        return compare_draws(a, b, first, second, rope, prob)

    @default_float_errors
    def plot(
        self,
        kind: str | None = None,
        names: str | Sequence[str] | None = None,
        *,
        prob: float = 0.95,
        rope: Interval | None = None,
        **options: Any,
    ) -> Figure:
        """The prior, the likelihood and the posterior, or else any `kind` of `Result.plot`."""
        if kind is not None or names is not None or options:
            return super().plot(kind, names, prob=prob, **options)
        from metrowalk.report.proportion_figures import plot_proportion

        return plot_proportion(self, prob, rope)

    @cached_property
    def curves(self) -> list[Curve]:
        """The density of the prior, then that of each group's posterior."""
        firsts = np.flatnonzero(self.curve_theta == 0)[1:]
        return list(map(Curve, np.split(self.curve_theta, firsts), np.split(self.curve_log_density, firsts)))

    @property
    def _group_draws(self) -> np.ndarray:
        return np.moveaxis(np.atleast_3d(self.draws["theta"]), 2, 0)

    @default_float_errors
    def _hdi(self, group: int, prob: float, ess: float = np.nan) -> tuple[list[Interval], list[Interval]]:
        check_prob(prob)
        return self.curves[1 + group].hdi(self._group_draws[group], prob, ess)

    @default_float_errors
    def _estimate(self, group: int, prob: float, rope: Interval | None) -> Estimate:
        draws = np.ascontiguousarray(self._group_draws[group])
        sd, error = float(draws.std(ddof=1)) if draws.size > 1 else np.nan, standard_error(draws)
        pieces, errors = self._hdi(group, prob, (sd / error) ** 2 if error > 0 else np.nan)
        return Estimate(
            label=None if self.groups is None else self.groups[group],
            successes=int(self.successes[group]),
            trials=int(self.trials[group]),
            mean=float(draws.mean()) if draws.size else np.nan,
            sd=sd,
            mcse_mean=error,
            mode=float(self.modes[group]),
            hdi=pieces,
            mcse_hdi=errors,
            rope_mass=None if rope is None else share_within(draws, rope, 0),
            log_evidence=float(self.log_evidences[group]),
        )

    def _by_group(self, values: list[Any], name: str) -> Any:
        if self.groups is None:
            return values[0]
        import pandas as pd

        return pd.Series(values, index=pd.Index(self.groups), name=name)

    def _printed_table(self, rows: int) -> pd.DataFrame:
        if self.derived or self.predicted:
            return super()._printed_table(rows)
        import pandas as pd

        names = [printable(column.name) for column in self.columns()[:rows]]
        return pd.DataFrame([self._estimate(i, 0.95, None).formatted() for i in range(len(names))], names)
