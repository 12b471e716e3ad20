"""Do default runs agree with posteriordb's reference draws?

For every parameter, z compares the mean, and the share of draws below the reference's 5%, 50% and 95%
quantiles, counting the Monte Carlo errors of both samples. Right runs have an RMS z near 1 and a worst z
under about 4.5.
"""

import time
from collections.abc import Iterator

import numpy as np

import metrowalk as mw
from benchmarks import posteriors
from benchmarks.errors import scalars, squared_error
from benchmarks.options import parser_for, seeds_of


def estimates(draws: posteriors.Draws, reference: posteriors.Draws) -> Iterator[tuple[str, float, float]]:
    """The label, estimate and squared standard error of each compared figure."""
    columns = dict(scalars(reference))
    for label, values in scalars(draws):
        yield f"mean {label}", values.mean(), squared_error(values)
        for level in (0.05, 0.5, 0.95):
            below = values <= np.quantile(columns[label], level)
            yield f"{level:.0%} {label}", below.mean(), squared_error(below, level * (1 - level))


def z_scores(posterior: posteriors.Posterior, result: mw.Result) -> dict[str, float]:
    """Each figure's distance from the reference's, in standard errors."""
    reference = posterior.reference
    expected = {label: (value, error) for label, value, error in estimates(reference, reference)}
    return {
        label: abs(value - expected[label][0]) / np.sqrt(error + expected[label][1])
        for label, value, error in estimates(posterior.quantities(result), reference)
    }


def report(posterior: posteriors.Posterior, seeds: range, **options) -> str:
    scores, calls, seconds, refusals = [], [], [], []
    for seed in seeds:
        began = time.perf_counter()
        try:
            result = posterior.sample(rng=seed, progress=False, **options)
        except mw.NotConverged as refusal:
            result = refusal.result
            refusals.append(f"\n    seed {seed} refused: {' '.join(str(refusal).split())[:150]}")
        seconds.append(time.perf_counter() - began)
        calls.append(result.evaluations)
        if result.converged:
            scores += [(z, f"{label}, seed {seed}") for label, z in z_scores(posterior, result).items()]
    worst, where = max(scores, default=(np.nan, "no run"))
    rms = np.sqrt(np.mean([z**2 for z, _ in scores])) if scores else np.nan
    return (
        f"{posterior.name:18}{len(seeds) - len(refusals):3}/{len(seeds):<3}{np.median(calls):10,.0f}"
        f"{max(calls):10,}{np.median(seconds):8.2f}{rms:7.2f}{worst:8.1f} ({where}){''.join(refusals)}"
    )


def main() -> None:
    parser = parser_for(__doc__, posteriors.NAMES, seeds=10)
    parser.add_argument("posteriordb", help="the path of a posteriordb checkout")
    parser.add_argument("--ess", type=int, default=2000)
    parser.add_argument(
        "--density",
        choices=["quick", "plain", "njit"],
        default="quick",
        help="quick is the compiled density behind an ordinary Python function",
    )
    options = parser.parse_args()
    print(f"{'posterior':16}converged{'calls':>10}{'most':>10}{'seconds':>8}{'RMS z':>7}{'worst z':>8}")
    for name in options.only:
        posterior = posteriors.load(options.posteriordb, name)
        print(report(posterior, seeds_of(options), ess=options.ess, density=options.density), flush=True)


if __name__ == "__main__":
    main()
