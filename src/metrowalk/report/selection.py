"""The scalars that a figure has room for, and the remarks that say what it leaves out."""

from metrowalk.report.dependence import most_dependent
from metrowalk.report.names import figure_names
from metrowalk.report.scalar import Scalar, scalars
from metrowalk.results.choosing import Names, choose
from metrowalk.results.result import Result

MOST_PANELS = {"trace": 60, "marginal": 60, "autocorrelation": 60, "pairs": 8, "corner": 20}
JOINT_KINDS = ("pairs", "corner")
MOST_NAMED = 40  # For a figure of pairs whose scalars the user names. It then has 820 panels.


def select(result: Result, kind: str, names: Names) -> tuple[list[Scalar], list[str]]:
    """A figure of pairs gets only scalars that can be drawn, unless none can."""
    chosen, most = scalars(result, choose(result, names)), MOST_PANELS[kind]
    remarks = [] if result.converged else ["Not converged."]
    if kind not in JOINT_KINDS or all(scalar.excuse for scalar in chosen):
        return chosen[:most], remarks + [f"The first {most} of {len(chosen):,}."] * (len(chosen) > most)
    # A fixed parameter is left out in silence: nobody looks for it in a figure.
    is_quiet = names is None and result.converged
    if lost := [each for each in chosen if each.excuse and not (is_quiet and each.is_constant)]:
        others = f" So are {len(lost) - 1:,} more." * (len(lost) > 1)
        remarks.append(f"{figure_names([lost[0].name], 2, 10)[0]} is left out. {lost[0].excuse}{others}")
    drawable = [scalar for scalar in chosen if not scalar.excuse]
    most = most if names is None else MOST_NAMED
    if len(drawable) <= most:
        return drawable, remarks
    shown = (most_dependent(parameters(result, drawable), most) + derived(result, drawable))[:most]
    return shown, [*remarks, f"{len(shown)} of {len(drawable):,}: the parameters that vary together most."]


def parameters(result: Result, chosen: list[Scalar]) -> list[Scalar]:
    """A derived quantity follows its arguments by construction, so its pairs are of less interest."""
    names = {column.name for column in result.columns(result.draws)}
    return [scalar for scalar in chosen if scalar.name in names]


def derived(result: Result, chosen: list[Scalar]) -> list[Scalar]:
    names = {scalar.name for scalar in parameters(result, chosen)}
    return [scalar for scalar in chosen if scalar.name not in names]
