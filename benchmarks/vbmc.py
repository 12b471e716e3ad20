"""From one start in the posterior, beside PyVBMC: calls, CPU seconds, and the error of the means and SDs.

PyVBMC fits an approximation, and has its defaults. It works on the unconstrained scale, and is told that the
posterior lies within 3 SD of the start. metrowalk is told only the start, and asks for an ESS of 400. Errors
are the largest over the unconstrained coordinates, in the reference draws' SDs. Needs `.[peers]`.
"""

import time

import numpy as np

from benchmarks import posteriors
from benchmarks.few_calls import one_point
from benchmarks.limit import load_compiled_code
from benchmarks.options import parser_for, seeds_of
from benchmarks.posteriors import Posterior
from benchmarks.unconstrained import Unconstrained

NAMES = ["kidiq", "garch11", "arK"]
ESS = 400
PLAUSIBLE = 3  # SDs.


def with_metrowalk(posterior: Posterior, density: Unconstrained, seed: int) -> tuple[int, np.ndarray]:
    result = posterior.sample(
        "plain", starts=one_point(posterior, seed, ESS), ess=ESS, rng=seed, progress=False
    )
    return result.evaluations, density.free({name: result[name] for name in posterior.params})


def with_pyvbmc(posterior: Posterior, density: Unconstrained, seed: int) -> tuple[int, np.ndarray]:
    from pyvbmc import VBMC

    start = density.free(one_point(posterior, seed, ESS)[0])
    reach, density.calls = PLAUSIBLE * density.free(posterior.reference).std(axis=0), 0
    limits = np.full_like(start, -np.inf), np.full_like(start, np.inf), start - reach, start + reach
    fitted, _ = VBMC(
        lambda u: density(np.atleast_2d(u))[0], start, *limits, options={"display": "off"}, seed=seed
    ).optimize()
    return density.calls, fitted.sample(100_000)[0]


def main() -> None:
    parser = parser_for(__doc__, NAMES, seeds=1)
    parser.add_argument("posteriordb", help="the path of a posteriordb checkout")
    options = parser.parse_args()
    load_compiled_code()
    print(
        "| Posterior | Sampler | Calls | CPU seconds | Error of a mean | Error of an SD |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for name in options.only:
        posterior = posteriors.load(options.posteriordb, name)
        density = Unconstrained(lambda *x, p=posterior: p.log_density(*p.args, *x), posterior.params)
        exact = density.free(posterior.reference)
        for sampler, run in {"metrowalk": with_metrowalk, "PyVBMC": with_pyvbmc}.items():
            for seed in seeds_of(options):
                began = time.process_time()
                try:
                    calls, draws = run(posterior, density, seed)
                except ValueError as error:  # PyVBMC takes no -inf.
                    reason = " ".join(str(error).split())[:90]
                    print(f"| {name} | {sampler} | {density.calls} | | stopped: {reason} | |")
                    continue
                seconds, z = time.process_time() - began, (draws - exact.mean(axis=0)) / exact.std(axis=0)
                errors = f"{abs(z.mean(axis=0)).max():.2f} | {abs(z.std(axis=0) - 1).max():.2f}"
                print(f"| {name} | {sampler} | {calls:,} | {seconds:.2f} | {errors} |", flush=True)


if __name__ == "__main__":
    main()
