"""Time `mw.proportion`: one coin beside PyMC, and many groups.

PyMC's samplers get the number of draws that reaches the same ESS, and their second run is timed, so that
compiling is left out.
"""

import argparse
import logging
import time

import numpy as np
from scipy import stats

import metrowalk as mw
from metrowalk.results.diagnostics import diagnose

PYMC_DRAWS = {"NUTS": 6_500, "Metropolis": 12_500}  # For each of 4 chains.


def least_ess(theta):
    found = diagnose([theta], [None])
    return min(found.ess_bulk[0], found.ess_tail[0])


def report(name, seconds, theta):
    ess = least_ess(theta)
    print(f"| {name} | {seconds:.3f} | {ess:,.0f} | {ess / seconds:,.0f} | {theta.mean():.4f} |", flush=True)


def timed(function, *args, **kwargs):
    began = time.perf_counter()
    value = function(*args, **kwargs)
    return time.perf_counter() - began, value


def one_coin(with_pymc):
    print("| 14 of 20 | seconds | ESS | ESS a second | mean (exact 0.6818) |\n|---|---|---|---|---|")
    for name, proposal in (("metrowalk", None), ("metrowalk, RandomWalk(0.2)", mw.RandomWalk(0.2))):
        runs = [timed(mw.proportion, 14, 20, proposal=proposal, rng=seed) for seed in range(6)][1:]
        seconds, result = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
        report(name, seconds, result["theta"])
    if not with_pymc:
        return
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)
    with pm.Model():
        pm.Binomial("successes", 20, pm.Beta("theta", 1, 1), observed=14)
        for name, draws in PYMC_DRAWS.items():
            options = {"step": getattr(pm, name)(), "chains": 4, "cores": 2, "random_seed": 0}
            options |= {"progressbar": False, "compute_convergence_checks": False}
            pm.sample(10, tune=10, **options)
            seconds, trace = timed(pm.sample, draws, **options)
            report(f"PyMC {pm.__version__}, {name}", seconds, trace.posterior["theta"].to_numpy())


def many_groups(sizes):
    print("\n| groups, Beta(2, 2) prior | seconds | ms a group | least ESS |\n|---|---|---|---|")
    rng = np.random.default_rng(0)
    for size in sizes:
        trials = rng.integers(1, 1000, size)
        successes = rng.binomial(trials, rng.random(size))
        seconds, result = timed(mw.proportion, successes, trials, stats.beta(2, 2), rng=0, progress=False)
        ess = min(least_ess(column.values) for column in result.columns())
        print(f"| {size} | {seconds:.2f} | {1000 * seconds / size:.0f} | {ess:,.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.proportion", description=__doc__)
    parser.add_argument("--groups", type=int, nargs="*", default=[20, 200, 5000])
    parser.add_argument("--no-pymc", action="store_true")
    options = parser.parse_args()
    one_coin(not options.no_pymc)
    many_groups(options.groups)


if __name__ == "__main__":
    main()
