"""Default runs beside dynesty and nautilus: calls, CPU seconds, and the error of the natural log evidence.

Each sampler calls the same likelihood, one point at a time, and the calls are counted there. metrowalk is
given the priors, and the peers their transform. All keep their defaults, except that dynesty takes `rwalk` on
the planets. The calls of an unfinished run are a lower bound. Needs `.[peers]`.

The planets' data are from github.com/EPRV3EvidenceChallenge/Inputs (Nelson et al. 2020).
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy.special import softmax

import metrowalk as mw
from benchmarks.limit import OutOfTime, cpu_limit, load_compiled_code
from benchmarks.options import add_limit, chosen_among, parser_for, seeds_of
from benchmarks.targets.nested import BOXES, PLANETS, Problem, planet

HEAD = "| Problem | Sampler | Calls | CPU seconds | ESS | Error of log evidence | Claimed error |"


@dataclass(frozen=True)
class Estimate:
    log_evidence: float
    error: float
    ess: float  # The least bulk ESS for metrowalk, and Kish's size of the weights for a peer.


def with_metrowalk(problem: Problem, seed: int) -> Estimate:
    result = mw.sample(problem.log_likelihood, problem.priors, rng=seed, progress=False)
    return Estimate(*result.log_evidence(), result.summary()["ess_bulk"].min())


def with_dynesty(problem: Problem, seed: int, sample: str = "auto") -> Estimate:
    import dynesty

    sampler = dynesty.NestedSampler(
        problem.log_likelihood,
        problem.transform,
        len(problem.priors),
        sample=sample,
        periodic=problem.periodic,
        rstate=np.random.default_rng(seed),
    )
    sampler.run_nested(print_progress=False)
    found = sampler.results
    return Estimate(found.logz[-1], found.logzerr[-1], 1 / np.sum(softmax(found.logwt) ** 2))


def with_nautilus(problem: Problem, seed: int) -> Estimate:
    import nautilus

    periodic = None if problem.periodic is None else np.array(problem.periodic)
    sampler = nautilus.Sampler(
        problem.transform, problem.log_likelihood, n_dim=len(problem.priors), periodic=periodic, seed=seed
    )
    sampler.run()
    return Estimate(sampler.log_z, sampler.n_eff**-0.5, sampler.n_eff)


SAMPLERS = {"metrowalk": with_metrowalk, "dynesty": with_dynesty, "nautilus": with_nautilus}


def measure(
    run: Callable[[Problem, int], Estimate], problem: Problem, seed: int, limit: float | None
) -> list[str]:
    """One run's cells, from the calls on."""
    calls = 0

    def counted(x):
        nonlocal calls
        calls += 1
        return problem.log_likelihood(x)

    problem.log_likelihood(problem.transform(np.full(len(problem.priors), 0.5)))  # Compiles it.
    began, bound = time.process_time(), ""
    try:
        with cpu_limit(limit):
            found = run(replace(problem, log_likelihood=counted), seed)
        miss = found.log_evidence - problem.log_evidence
        outcome = [f"{found.ess:,.0f}", f"{miss:+.3f}", f"{found.error:.3f}"]
    except OutOfTime:
        bound, outcome = "over ", ["", "unfinished", ""]
    except (mw.NotConverged, ValueError) as error:  # A run that passes may still withhold its evidence.
        outcome = ["", f"refused: {' '.join(str(error).split())[:200]}", ""]
    return [f"{bound}{calls:,}", f"{bound}{time.process_time() - began:.1f}", *outcome]


def main() -> None:
    parser = parser_for(__doc__, [*BOXES, *PLANETS], seeds=1)
    files = ", ".join(file for file, _ in PLANETS.values())
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA_FOLDER", help=f"holds {files}")
    parser.add_argument(
        "--samplers",
        type=chosen_among(list(SAMPLERS)),
        default=["metrowalk", "dynesty"],
        metavar="A,B",
        help="metrowalk and dynesty. Add nautilus, which is slow, with a longer --limit",
    )
    add_limit(parser, 60)
    options = parser.parse_args()
    builders = dict(BOXES)
    for name in filter(PLANETS.__contains__, options.only):
        if not options.data:
            print(f"Without DATA_FOLDER, {name} is left out.")
        elif not (options.data / PLANETS[name][0]).is_file():
            parser.error(f"{options.data} holds no {PLANETS[name][0]}")
        else:
            builders[name] = partial(planet, name, options.data)
    for sampler in options.samplers:
        try:
            import_module(sampler)  # Now, so that no timed run pays for it.
        except ImportError as error:
            parser.error(f'{error}. Install it with pip install ".[peers]", or leave it out of --samplers')
    load_compiled_code()
    print(HEAD, "|---" * 7 + "|", sep="\n")
    for name in filter(builders.__contains__, options.only):
        problem = builders[name]()
        runs = SAMPLERS | ({"dynesty": partial(with_dynesty, sample="rwalk")} if name in PLANETS else {})
        for sampler in options.samplers:
            for seed in seeds_of(options):
                cells = measure(runs[sampler], problem, seed, options.limit)
                print("|", " | ".join([name, sampler, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
