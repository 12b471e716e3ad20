"""The estimates of a summary: means with their Monte Carlo errors, or medians with their spread."""

from collections.abc import Sequence

import numpy as np

from metrowalk.results.circular import circular_mean, unwrap
from metrowalk.results.diagnostics import diagnose, map_columns
from metrowalk.results.intervals import INTERVALS, check_prob, quantiles
from metrowalk.results.result import Column
from metrowalk.results.table import FORMATS, MEDIAN_COLUMNS, Summary
from metrowalk.results.uncertainty import quantile_error, standard_error

# An HDI's ends also slide together, which about doubles the error that they would have as quantiles.
END_ERROR_FACTORS = {"hdi": 2.0, "eti": 1.0}
# A median and its errors print to the second digit of the smaller error, as they would at this precision.
ERROR_PRECISION = 1 / 30


def summarise(columns: Sequence[Column], prob: float, interval: str) -> Summary:
    check_prob(prob)
    if interval not in INTERVALS:
        raise ValueError(f'interval must be "hdi" or "eti", not {interval!r}.')
    found = diagnose([column.values for column in columns], [column.period for column in columns])
    chains, draws = columns[0].values.shape

    def row(i: int) -> list[float]:
        return _estimates(columns[i], prob, interval, found.ess_tail[i])

    rows = np.array(map_columns(row, len(columns), chains * draws))
    estimated = ["mean", "sd", f"{interval}_lower", f"{interval}_upper"]
    names = [column.name for column in columns]
    # One chain has no others to be compared with.
    r_hat = found.r_hat if chains > 1 else np.full(len(columns), np.nan)
    figures = np.column_stack([rows[:, :6], found.ess_bulk, found.ess_tail, r_hat])
    table = Summary(figures, index=names, columns=[*estimated, *FORMATS])
    errors = [dict(zip(estimated, each, strict=True)) for each in rows[:, 4:].tolist()]
    constants = {name for name, sd in zip(names, rows[:, 1], strict=True) if sd == 0}
    table.attrs = {"prob": prob, "errors": dict(zip(names, errors, strict=True)), "constants": constants}
    return table


def medians(columns: Sequence[Column], prob: float) -> Summary:
    """Each median, and how far above and below it the equal-tailed interval ends."""
    check_prob(prob)
    rows = map_columns(lambda i: _median(columns[i], prob), len(columns), columns[0].values.size)
    errors, constants = {}, set()
    for column, (_, *spread) in zip(columns, rows, strict=True):
        if spread == [0, 0]:
            constants.add(column.name)
        least = min((each for each in spread if each > 0), default=np.nan)
        error = ERROR_PRECISION * least if column.values.dtype.kind == "f" else 1.0
        errors[column.name] = dict.fromkeys(MEDIAN_COLUMNS, error)
    table = Summary(rows, index=[column.name for column in columns], columns=MEDIAN_COLUMNS)
    table.attrs = {"prob": prob, "errors": errors, "constants": constants}
    return table


def _median(column: Column, prob: float) -> list[float]:
    values = np.asarray(unwrap(column.values, column.period), dtype=np.float64)
    if values.size == 0:
        return [np.nan] * 3
    lower, median, upper = quantiles(values, [(1 - prob) / 2, 0.5, (1 + prob) / 2])
    return [median, upper - median, median - lower]


def _estimates(column: Column, prob: float, interval: str, ess_tail: float) -> list[float]:
    """The mean, SD and interval ends, then the standard error of each."""
    values = np.array(unwrap(column.values, column.period), dtype=np.float64, order="C")
    if values.size == 0 or np.isnan(values).any():
        return [np.nan] * 8
    mean, sd, mean_error, sd_error = _moments(values, column)
    ordered = values.ravel()
    ordered.sort()
    if ordered[0] == ordered[-1]:
        return [ordered[0], 0.0 if ordered.size > 1 else np.nan, ordered[0], ordered[0], *[np.nan] * 4]
    ends = INTERVALS[interval](ordered, prob)
    end_errors = [END_ERROR_FACTORS[interval] * quantile_error(ordered, end, ess_tail) for end in ends]
    if column.values.dtype.kind != "f":
        end_errors = [max(error, 1.0) for error in end_errors]
    return [mean, sd, *ends, mean_error, sd_error, *end_errors]


def _moments(values: np.ndarray, column: Column) -> tuple[float, float, float, float]:
    mean = values.mean() if column.period is None else circular_mean(values, column.period)
    # Deviations of order one, whose fourth powers neither overflow nor vanish.
    unit = max(values.max() - mean, mean - values.min())
    deviations = values - mean
    deviations /= unit
    squares = deviations**2
    variance = squares.sum() / (values.size - 1)
    if column.period is not None:
        # The delta method: the mean direction moves by the mean sine over the mean cosine.
        radian = (column.period[1] - column.period[0]) / (2 * np.pi * unit)
        deviations = radian * np.sin(deviations / radian) / np.cos(deviations / radian).mean()
    # Squares that are all equal, as a fair coin's, have no ESS. The mean's error then bounds the SD's.
    mean_error = standard_error(deviations)
    sd_error = np.nan_to_num(standard_error(squares) / (2 * np.sqrt(variance)), nan=mean_error)
    return mean, unit * np.sqrt(variance), unit * mean_error, unit * float(sd_error)
