"""What each mechanism of the search and the fit is worth: calibration runs with one at a time switched off.

"reached" counts the runs in which the mechanism was called. "calls" is the ratio to the runs with everything
on, in geometric mean over the targets that both answer. Below each line are the targets that changed most.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.calibration import VERDICTS, Run, calibrate, ratios_of_calls
from benchmarks.limit import load_compiled_code
from benchmarks.options import add_limit, chosen_among, parser_for, seeds_of
from benchmarks.targets import TARGETS
from benchmarks.targets.exact import Target
from metrowalk.sampling.proposal.component import normal

# The name under metrowalk.sampling by which each is called, and a stand-in that finds and changes nothing.
MECHANISMS: dict[str, tuple[str, Callable[..., Any]]] = {
    "cover": ("run.growth.cover", lambda *_: False),
    "add_modes": ("run.growth.add_modes", lambda *_: False),
    "rivals": ("run.refit._rivals", lambda *_: ()),
    "prune": ("run.refit._prune", lambda *_: None),
    "is_copy": ("run.refit._is_copy", lambda *_: False),
    "fall_back": ("run.warm_up.fall_back", lambda *_: None),
    "hop": ("explore.waves.hop", lambda *_: 0.0),
    "scan": ("explore.waves.scan", lambda search, mode, chosen: np.zeros(len(chosen), int)),
    "broad_base": ("explore.survey.broad_base", lambda *_: None),
    "spikes_at_zero": (
        "explore.survey.spikes_at_zero",
        lambda log_density, layout, mode: (np.empty((0, layout.dimension)), np.empty(0)),
    ),
    "short_cuts": ("explore.short_cuts.Referee._test", lambda *_: None),
    "at_bulk": ("explore.landscape.at_bulk", lambda measure, layout, mode: mode),
    "local_normal": (  # Its caller needs a component, and gets its own first guess.
        "run.growth.local_normal",
        lambda probe, cov_factor, point, log_p, *_: normal(
            log_p + np.linalg.slogdet(cov_factor)[1], point, cov_factor
        ),
    ),
    "is_overruled": ("run.loop.Run._is_overruled", lambda *_: False),
}
DEFAULT_TARGETS = [
    "rosenbrock",
    "ring",
    "funnel5",
    "centred_schools",
    "cosine",
    "modes5",
    "change_point",
    "product_of_two",
    "spike_and_slab",
    "outlier_mixture",
    "bump_hunt",
]
NOTABLE = 1.3  # A ratio of calls, either way, that earns a target a mention.

Runs = dict[str, list[Run]]


def without(mechanism: str, target: Target, seed: int, limit: float) -> tuple[Run, bool]:
    """The run, and whether it came to the mechanism."""
    path, stand_in = MECHANISMS[mechanism]
    with mock.patch(f"metrowalk.sampling.{path}", autospec=True, side_effect=stand_in) as patched:
        return calibrate(target, seed, limit), patched.called


def counts(runs: list[Run]) -> list[int]:
    return [sum(run.verdict == verdict for run in runs) for verdict in VERDICTS]


def show(label: str, runs: Runs, whole: Runs, reached: str) -> None:
    ratios = ratios_of_calls(runs, whole)
    finite = [ratio for ratio in ratios.values() if ratio < np.inf]
    mean = np.exp(np.log(finite).mean()) if finite else np.nan
    totals = counts([run for some in runs.values() for run in some])
    print(f"{label:20}{''.join(f'{n:11}' for n in totals)}{mean:8.2f}{reached:>9}", flush=True)
    for name, some in runs.items():
        ratio = ratios.get(name, np.nan)
        if counts(some) != counts(whole[name]) or ratio > NOTABLE or ratio < 1 / NOTABLE:
            print(f"  {name:18}{''.join(f'{n:11}' for n in counts(some))}{ratio:8.2f}", flush=True)


def main() -> None:
    parser = parser_for(__doc__, list(TARGETS), seeds=3)
    parser.set_defaults(only=DEFAULT_TARGETS)
    names = list(MECHANISMS)
    parser.add_argument(
        "--off", type=chosen_among(names), default=names, metavar="A,B", help=", ".join(names)
    )
    add_limit(parser, 30)
    options = parser.parse_args()
    targets, seeds = {name: TARGETS[name]() for name in options.only}, seeds_of(options)
    load_compiled_code()
    print(f"{'switched off':20}{''.join(f'{verdict:>11}' for verdict in VERDICTS)}{'calls':>8}{'reached':>9}")
    whole = {name: [calibrate(t, seed, options.limit) for seed in seeds] for name, t in targets.items()}
    show("nothing", whole, whole, "")
    for mechanism in options.off:
        pairs = {
            name: [without(mechanism, t, s, options.limit) for s in seeds] for name, t in targets.items()
        }
        runs = {name: [run for run, _ in some] for name, some in pairs.items()}
        show(mechanism, runs, whole, str(sum(called for some in pairs.values() for _, called in some)))


if __name__ == "__main__":
    main()
