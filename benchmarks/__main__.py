"""Rerun every benchmark, each in a process of its own. With the peers this takes an hour or two."""

import argparse
import subprocess
import sys


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("posteriordb", help="the path of a posteriordb checkout")
    parser.add_argument(
        "--peers", metavar="FILE.json", help="keep the peers' call counts here, and reuse them"
    )
    parser.add_argument("--data", metavar="FOLDER", help="the tables that many_parameters and nested read")
    options = parser.parse_args()
    stored = ["--peers", options.peers] if options.peers else []
    data = [options.data] if options.data else []
    commands = [
        ["finite"],
        ["accuracy", options.posteriordb],
        ["calls", options.posteriordb, *stored],
        ["few_calls", options.posteriordb],
        ["vbmc", options.posteriordb],
        ["seconds", options.posteriordb, *stored],
        ["calibration", "--shifted", "--rotated", "--limit", "120"],
        ["generated"],
        ["ablation"],
        ["sbc"],
        ["many_parameters", *data],
        ["nested", *data],
        ["hard_peers", *stored],
        ["results"],
        ["parallel"],
        ["proportion"],
        ["commands"],
        ["integrations"],
    ]
    failed = []
    for name, *arguments in commands:
        print(f"\n$ python -m benchmarks.{name}", *arguments, flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
            failed.append(name)
    if failed:
        print("Failed:", ", ".join(failed), file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
