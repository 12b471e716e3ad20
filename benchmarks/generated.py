"""Default runs on random problems with exact answers, from fresh seeds, so that nothing is fitted to them.

A problem's number is its seed, and the seed of its run: `--first-seed N --count 1` repeats it. After a wrong
run on several modes, it measures the share of uniform starts from which SciPy's L-BFGS-B reaches each.
"""

import argparse
import secrets

import numpy as np
from scipy.optimize import minimize

from benchmarks.calibration import HEAD, Run, calibrate, line
from benchmarks.limit import load_compiled_code
from benchmarks.options import add_limit
from benchmarks.targets.generated import Problem, problem

STARTS, STEP = 500, 1e-6


@np.errstate(all="ignore")
def basins(made: Problem) -> np.ndarray:
    box = (np.array(made.target().options["bounds"]).T - made.origin) / made.unit
    steps = STEP * np.eye(len(made.unit) + 1, len(made.unit), -1)

    def parts(v: np.ndarray) -> np.ndarray:
        return np.log(made.weights)[:, None] + [mode.undo(v)[1] for mode in made.modes]

    def loss(v: np.ndarray) -> tuple[float, np.ndarray]:
        values = np.arcsinh(-np.logaddexp.reduce(parts(v + steps)))  # Tames the walls, and moves no top.
        return values[0], (values[1:] - values[0]) / STEP

    starts = np.random.default_rng(0).uniform(*box, (STARTS, len(made.unit)))
    tops = [minimize(loss, v, jac=True, bounds=box.T, options={"maxiter": 200}).x for v in starts]
    return np.bincount(parts(np.array(tops)).argmax(axis=0), minlength=len(made.modes)) / STARTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, metavar="N", help="problems (200)")
    parser.add_argument("--first-seed", type=int, default=secrets.randbelow(10**9), metavar="N")
    add_limit(parser, 20)
    options = parser.parse_args()
    print(f"--first-seed {options.first_seed}", HEAD, sep="\n", flush=True)
    load_compiled_code()
    runs: dict[str, list[Run]] = {"one mode": [], "several modes": []}
    for seed in range(options.first_seed, options.first_seed + options.count):
        made = problem(seed)
        run = calibrate(made.target(), seed, options.limit)
        runs["several modes" if len(made.modes) > 1 else "one mode"].append(run)
        print(f"{line(str(seed), [run])}  ({made})", flush=True)
        if run.note:
            print(f"    {run.note}")
        if run.verdict == "wrong" and len(made.modes) > 1:
            print("    Shares of starts, by mode:", *(f"{share:.1%}" for share in basins(made)))
    for name, some in (runs | {"all": runs["one mode"] + runs["several modes"]}).items():
        if some:
            print(line(name, some))


if __name__ == "__main__":
    main()
