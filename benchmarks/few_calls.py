"""Calls, and rounds on many workers, for a few hundred effective draws of the small posteriors.

cold   A default run.
point  `starts` is one reference draw.
warm   `starts` is a run on the density to the power 0.9, which stands for nine tenths of the data.

Every measured run is on the real posterior, and is wrong if a mean or a quantile is over 5 standard errors
from the reference draws'. Calls are those of one worker; prefetching adds the unused ones. A batch of n calls
takes ceil(n / workers) rounds. Figures are medians over the seeds.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import metrowalk as mw
from benchmarks import posteriors
from benchmarks.accuracy import z_scores
from benchmarks.calibration import WRONG
from benchmarks.options import chosen_among, parser_for, seeds_of
from benchmarks.posteriors import Posterior
from benchmarks.rounds import counting_rounds

MOST_PARAMETERS = 10
POWER = 0.9


class Run(NamedTuple):
    calls: int
    unused: int
    rounds: int
    chain_rounds: int  # Those of the burn-in and the drawing.
    worst_z: float  # NaN if the run was refused.


def one_point(posterior: Posterior, seed: int, ess: float) -> list[dict[str, np.ndarray]]:
    shape = next(iter(posterior.reference.values())).shape[:2]
    chain, draw = np.random.default_rng(seed).integers(shape)
    return [{name: posterior.reference[name][chain, draw] for name in posterior.params}]


def earlier_result(posterior: Posterior, seed: int, ess: float) -> mw.Result:
    density = posterior.quick
    try:
        return mw.sample(
            lambda **point: POWER * density(**point), posterior.params, ess=ess, rng=[seed, 1], progress=False
        )
    except mw.NotConverged as refusal:  # It only shapes the proposal.
        return refusal.result


STARTS: dict[str, Callable[[Posterior, int, float], Any]] = {
    "cold": lambda *_: None,
    "point": one_point,
    "warm": earlier_result,
}


def measure(posterior: Posterior, case: str, seed: int, ess: float, workers: int) -> Run:
    starts = STARTS[case](posterior, seed, ess)
    with counting_rounds(workers) as rounds:
        try:
            result = posterior.sample(starts=starts, ess=ess, rng=seed, progress=False)
        except mw.NotConverged as refusal:
            result = refusal.result
    worst = max(z_scores(posterior, result).values()) if result.converged else np.nan
    in_chains = rounds["burn-in"] + rounds["drawing"]
    return Run(result.evaluations - rounds.unused, rounds.unused, rounds.total(), in_chains, worst)


def size(posterior: Posterior) -> int:
    return sum(posterior.reference[name][0, 0].size for name in posterior.params)


def main() -> None:
    parser = parser_for(__doc__, posteriors.NAMES, seeds=5)
    parser.add_argument("posteriordb", help="the path of a posteriordb checkout")
    parser.add_argument("--cases", type=chosen_among(list(STARTS)), default=list(STARTS), metavar="A,B")
    parser.add_argument("--ess", type=int, default=400)
    parser.add_argument("--workers", type=int, default=64)
    options = parser.parse_args()
    loaded = [posteriors.load(options.posteriordb, name) for name in options.only]
    small = [posterior for posterior in loaded if size(posterior) <= MOST_PARAMETERS]
    if not small:
        parser.error(f"choose a posterior of up to {MOST_PARAMETERS} parameters")
    for case in options.cases:
        print(
            f"\n{case:18}{'calls':>8}{'unused':>8}{'rounds':>8}{'in chains':>11}{'right':>7}{'refused':>9}"
            f"{'wrong':>7}{'worst z':>9}"
        )
        medians = []
        for posterior in small:
            runs = [measure(posterior, case, s, options.ess, options.workers) for s in seeds_of(options)]
            calls, unused, rounds, in_chains, _ = np.median(runs, axis=0)
            z = np.array([run.worst_z for run in runs])
            print(
                f"{posterior.name:18}{calls:8,.0f}{unused:8,.0f}{rounds:8,.0f}{in_chains:11,.0f}"
                f"{np.sum(z <= WRONG):7}{np.isnan(z).sum():9}{np.sum(z > WRONG):7}{np.fmax.reduce(z):9.1f}",
                flush=True,
            )
            medians.append((calls, rounds, in_chains))
        calls, rounds, in_chains = np.exp(np.log(medians).mean(axis=0))
        print(f"{'geometric mean':18}{calls:8,.0f}{'':8}{rounds:8,.0f}{in_chains:11,.0f}")


if __name__ == "__main__":
    main()
