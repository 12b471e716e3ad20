"""Default runs on targets with exact answers: how many are right, refused, or passed while wrong?

A run is wrong if a mean, SD, tail probability or mode weight is over 5 standard errors off. Where those
errors are honest, the RMS z is near 1. For the log evidence, the line gives the worst error and how many
runs were within 3 of their own standard errors. Seconds are CPU seconds.

A target's shifted and rotated variants have its answers, and should take about its calls.
"""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import metrowalk as mw
from benchmarks.errors import squared_error
from benchmarks.limit import OutOfTime, cpu_limit, load_compiled_code
from benchmarks.options import add_limit, parser_for, seeds_of
from benchmarks.targets import TARGETS
from benchmarks.targets.exact import Target
from benchmarks.targets.variants import rotated, shifted

WRONG = 5.0  # Standard errors.
VERDICTS = ("right", "refused", "wrong", "unfinished")
VARIANTS = {"shifted": shifted, "rotated": rotated}


def z_scores(target: Target, draws: Any) -> dict[str, float]:
    scores, draws = {}, target.view(draws)
    for answer in target.answers:
        values = answer.quantity(draws)
        scores[answer.label] = (values.mean() - answer.mean) / np.sqrt(squared_error(values, answer.variance))
    return scores


def worst_of(scores: dict[str, float]) -> tuple[float, str]:
    """The z of largest size and its label. A NaN counts as infinite."""
    label = max(scores, key=lambda label: abs(np.nan_to_num(scores[label], nan=np.inf)))
    return scores[label], label


@dataclass(frozen=True)
class Run:
    verdict: str  # One of VERDICTS.
    calls: int
    seconds: float
    note: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    evidence: tuple[float, float] | None = None  # Its error and standard error; NaNs where refused.


def calibrate(target: Target, seed: int, limit: float | None = None) -> Run:
    """A default run, which is stopped after `limit` CPU seconds."""
    began = time.process_time()
    try:
        with cpu_limit(limit):
            result = mw.sample(target.log_density, target.params, rng=seed, progress=False, **target.options)
    except (OutOfTime, mw.NotConverged, ValueError) as error:
        calls = error.result.evaluations if hasattr(error, "result") else 0
        verdict = "unfinished" if isinstance(error, OutOfTime) else "refused"
        note = f"seed {seed} {verdict}: {' '.join(str(error).split())[:150]}"
        return Run(verdict, calls, time.process_time() - began, note)
    run = judged(target, result, seed, result.evaluations, time.process_time() - began)
    return replace(run, evidence=_evidence(target, result))


def judged(target: Target, draws: Any, seed: int, calls: int, seconds: float) -> Run:
    """Any sampler's finished run, held against the exact answers."""
    scores = z_scores(target, draws)
    z, label = worst_of(scores)
    verdict, note = ("right", "") if abs(z) <= WRONG else ("wrong", f"seed {seed} WRONG: {label}, z {z:+.1f}")
    return Run(verdict, calls, seconds, note, scores)


def _evidence(target: Target, result: "mw.Result") -> tuple[float, float] | None:
    if target.log_evidence is None:
        return None
    try:
        value, error = result.log_evidence()
    except ValueError:
        return np.nan, np.nan
    return value - target.log_evidence, error


HEAD = (
    f"{'target':26}{'right':>6}{'refused':>8}{'wrong':>6}{'unfinished':>11}{'calls':>10}{'seconds':>8}"
    f"{'RMS z':>6}{'evidence':>9}{'in 3 SE':>9}  worst z"
)


def line(name: str, runs: list[Run]) -> str:
    right, refused, wrong, unfinished = (sum(run.verdict == v for run in runs) for v in VERDICTS)
    text = f"{name:26}{right:6}{refused:8}{wrong:6}{unfinished:11}{median_calls(runs):10,.0f}"
    text += f"{np.median([run.seconds for run in runs]):8.2f}"
    scores = [z for run in runs for z in run.scores.values()]
    if not scores:
        return text
    text += f"{np.sqrt(np.mean(np.square(scores))):6.2f}"
    evidences = [run.evidence for run in runs if run.evidence]
    given = [(abs(error), se) for error, se in evidences if not np.isnan(error)]
    covered = f"{sum(error <= 3 * se for error, se in given)}/{len(given)}"
    text += f"{max(given)[0]:9.3f}{covered:>9}" if given else f"{'-':>9}{'-':>9}"
    z, label = worst_of(dict(worst_of(run.scores)[::-1] for run in sorted(runs, key=_size) if run.scores))
    text += f"  {z:+.1f} {label}"
    return text + (
        f"; evidence refused {len(evidences) - len(given)}x" if len(given) < len(evidences) else ""
    )


def _size(run: Run) -> float:
    return max(map(abs, run.scores.values()), default=0.0)


def median_calls(runs: list[Run]) -> float:
    return float(np.median([run.calls for run in runs]))


def show(name: str, runs: list[Run]) -> None:
    """Print the runs' line, and the notes of the worst."""
    notes = [f"    {run.note}" for run in sorted(runs, key=_size, reverse=True) if run.note]
    print(line(name, runs), *notes[:3], sep="\n", flush=True)


def ratios_of_calls(variants: dict[str, list[Run]], plain: dict[str, list[Run]]) -> dict[str, float]:
    """Each variant's calls over its plain target's. A run that gave no answer counts as endless."""

    def calls(runs: list[Run]) -> float:
        return float(np.median([run.calls if run.scores else np.inf for run in runs]))

    return {
        name: calls(runs) / calls(plain[name])
        for name, runs in variants.items()
        if calls(plain[name]) < np.inf
    }


def main() -> None:
    parser = parser_for(__doc__, list(TARGETS), seeds=20)
    parser.add_argument("--shifted", action="store_true", help="also move each target by a few units")
    parser.add_argument("--rotated", action="store_true", help="also turn its unbounded real coordinates")
    add_limit(parser, None)
    options = parser.parse_args()
    kinds = [kind for kind in VARIANTS if getattr(options, kind)]
    runs: dict[str, dict[str, list[Run]]] = {kind: {} for kind in ["plain", *kinds]}
    load_compiled_code()
    print(HEAD)
    for name in options.only:
        target = TARGETS[name]()
        runs["plain"][name] = [calibrate(target, seed, options.limit) for seed in seeds_of(options)]
        show(name, runs["plain"][name])
        for kind in kinds:
            variants = {seed: VARIANTS[kind](target, seed) for seed in seeds_of(options)}
            if all(variants.values()):
                runs[kind][name] = [calibrate(each, seed, options.limit) for seed, each in variants.items()]
                show(f"{name} {kind}", runs[kind][name])
    for kind, by_name in runs.items():
        if by_name:
            print(line(f"all {kind}" if kinds else "all", [run for some in by_name.values() for run in some]))
    for kind in kinds:
        if ratios := ratios_of_calls(runs[kind], runs["plain"]):
            worst = ", ".join(f"{name} {ratios[name]:.1f}" for name in sorted(ratios, key=ratios.get)[:-4:-1])
            median = np.median(list(ratios.values()))
            print(f"Calls, {kind} over plain: {median:.2f} in the median of {len(ratios)}; largest {worst}")


if __name__ == "__main__":
    main()
