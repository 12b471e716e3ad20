"""Tens to hundreds of parameters: calls and CPU seconds to an ESS of 2,000, beside a plain pCN baseline.

Our own work is the CPU time of a run less that of its calls to the density, which is timed apart. The summary
covers the targets on which we were right, and the baseline finished, in every run.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.calibration import Run, calibrate, judged, median_calls
from benchmarks.limit import OutOfTime, cpu_limit, load_compiled_code
from benchmarks.options import add_limit, parser_for, seeds_of
from benchmarks.pcn import Pcn
from benchmarks.targets.exact import Target
from benchmarks.targets.large import LARGE, TABLES, logistic_regression

ESS = 2000
HEAD = (
    f"{'':17}{'metrowalk':>43}{'baseline':>25}\n{'target':12}{'d':>5}"
    f"{'right':>6}{'calls':>11}{'seconds':>8}{'own µs a call':>18}{'right':>6}{'calls':>11}{'seconds':>8}"
)


def baseline(target: Target, seed: int, limit: float | None, climb: bool = True) -> Run:
    sampler, began = Pcn(target, np.random.default_rng(seed), climb), time.process_time()
    try:
        with cpu_limit(limit):
            draws = sampler.run(ESS)
    except OutOfTime as error:
        return Run(
            "unfinished", sampler.calls, time.process_time() - began, f"seed {seed} unfinished: {error}"
        )
    return judged(target, {"x": draws}, seed, sampler.calls, time.process_time() - began)


def seconds_a_call(target: Target) -> float:
    points = np.add(target.params, np.random.default_rng(0).uniform(0, 0.1, (2000, len(target.params))))
    began = time.process_time()
    for x in points:
        target.log_density(x)
    return (time.process_time() - began) / len(points)


def _seconds(runs: list[Run]) -> float:
    return float(np.median([run.seconds for run in runs]))


def _cells(runs: list[Run]) -> str:
    if not runs:
        return ""
    right = f"{sum(run.verdict == 'right' for run in runs)}/{len(runs)}"
    return f"{right:>6}{median_calls(runs):11,.0f}{_seconds(runs):8.1f}"


def main() -> None:
    parser = parser_for(__doc__, [*LARGE, *TABLES], seeds=1)
    files = " and ".join(file for file, _ in TABLES.values())
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA_FOLDER", help=f"holds {files}")
    parser.add_argument("--no-baseline", action="store_true")
    add_limit(parser, 120)
    options = parser.parse_args()
    builders = dict(LARGE)
    for name, (file, least_success) in TABLES.items():
        if options.data and not (options.data / file).is_file():
            parser.error(f"{options.data} holds no {file}")
        if options.data:
            builders[name] = partial(logistic_regression, options.data / file, least_success)
        elif name in options.only:
            print(f"Without DATA_FOLDER, {name} is left out.")
    load_compiled_code()
    print(HEAD)
    gains = {}
    for name in filter(builders.__contains__, options.only):
        target, seeds, climb = builders[name](), seeds_of(options), not name.startswith("centred")
        ours = [calibrate(target, seed, options.limit) for seed in seeds]
        theirs = [] if options.no_baseline else [baseline(target, s, options.limit, climb) for s in seeds]
        own = np.median([run.seconds / max(run.calls, 1) for run in ours]) - seconds_a_call(target)
        print(f"{name:12}{len(target.params):5}{_cells(ours)}{1e6 * own:18.1f}{_cells(theirs)}", flush=True)
        for who, runs in (("metrowalk", ours), ("baseline", theirs)):
            print(*(f"    {who}, {run.note}\n" for run in runs if run.note), sep="", end="", flush=True)
        if theirs and all(run.verdict == "right" for run in ours) and all(run.scores for run in theirs):
            gains[name] = median_calls(theirs) / median_calls(ours), _seconds(theirs) / _seconds(ours)
    if gains:
        calls, seconds = stats.gmean(list(gains.values()))
        least = min(gains, key=gains.__getitem__)
        print(
            f"Baseline over metrowalk, in the geometric mean of {len(gains)}: {calls:.1f}x the calls and "
            f"{seconds:.2f}x the seconds. Least in calls: {least}, {gains[least][0]:.1f}x."
        )


if __name__ == "__main__":
    main()
