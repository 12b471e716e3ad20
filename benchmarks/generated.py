"""Default runs on random problems with exact answers, from fresh seeds, so that nothing is fitted to them.

A problem's number is its seed, and the seed of its run: `--first-seed N --count 1` repeats it.
"""

import argparse
import secrets

from benchmarks.calibration import HEAD, Run, calibrate, line
from benchmarks.limit import load_compiled_code
from benchmarks.options import add_limit
from benchmarks.targets.generated import problem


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
    for name, some in (runs | {"all": runs["one mode"] + runs["several modes"]}).items():
        if some:
            print(line(name, some))


if __name__ == "__main__":
    main()
