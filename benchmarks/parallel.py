"""Workers, checkpoints and memory. In full this takes about 20 minutes, most of it asleep."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np

import metrowalk as mw
from benchmarks.options import parser_for, seeds_of
from benchmarks.slow_densities import SLEEP, START, asleep, busy, normal, regression
from metrowalk.sampling.mcmc.chains import Driver
from metrowalk.sampling.mcmc.epoch import Epoch

EMCEE_WALKERS = 64  # It moves half at a time, so this many fill 32 workers.
EMCEE_SECONDS = 4.0  # The stretch of its run that is timed.


def timed(density: Callable[..., Any], start: Any = START, **options: Any) -> tuple[float, mw.Result]:
    began = time.perf_counter()
    result = mw.sample(density, start, progress=False, **options)
    return time.perf_counter() - began, result


def emcee_seconds(density: Callable[..., Any], workers: int, walkers: int, ess: float, seed: int) -> float:
    """Its steps to `ess`, counted on the same density without the delay, times a step's seconds with a pool.

    The walkers start at the mode, no draws are dropped, and the pool's start-up is left out.
    """
    import multiprocessing

    import emcee

    from benchmarks.errors import least_ess

    rng = np.random.default_rng(seed)
    state = emcee.State(
        rng.normal(0, 0.3, (walkers, len(START))), random_state=np.random.RandomState(seed).get_state()
    )
    counter = emcee.EnsembleSampler(walkers, len(START), lambda x: regression(x.T), vectorize=True)
    state = counter.run_mcmc(state, int(60 * ess / walkers))
    steps = counter.iteration * ess / least_ess({"x": counter.get_chain().transpose(1, 0, 2)})
    with multiprocessing.Pool(workers) as pool:
        sampler = emcee.EnsembleSampler(walkers, len(START), density, pool=pool)
        state = sampler.run_mcmc(state, 3)
        began = time.perf_counter()
        for taken, _ in enumerate(sampler.sample(state, iterations=None, store=False), 1):
            if (seconds := time.perf_counter() - began) > EMCEE_SECONDS:
                return steps * seconds / taken
    raise RuntimeError("emcee stopped")


def speed_up(
    options: argparse.Namespace, density: Callable[..., Any], workers: int, walkers: int, **settings: Any
) -> None:
    for seed in seeds_of(options):
        shared, result = timed(density, workers=workers, ess=options.ess, rng=seed, **settings)
        line = f"seed {seed}: {result.evaluations:,} calls, {shared:.2f} s on {workers} workers"
        if "alone" not in options.skip:
            alone, same = timed(density, workers=1, ess=options.ess, rng=seed, **settings)
            assert np.array_equal(same["x"], result["x"])
            line += f", {alone:.2f} s on 1: {alone / shared:.2f}x"
        if "emcee" not in options.skip:
            theirs = emcee_seconds(density, workers, walkers, options.ess, seed)
            line += (
                f"; emcee with a pool of {workers}, projected: {theirs:.0f} s ({theirs / shared:.1f}x ours)"
            )
        print(line, flush=True)


def stages(options: argparse.Namespace, workers: int = 32) -> None:
    """A default run on the sleeping density, against the sleep of the calls that one worker would make."""
    advance, pieces = Driver.advance, []

    def timed_advance(driver: Driver, epoch: Epoch, end: int) -> None:
        tally = driver.target.tally
        before, began = tally.evaluations, time.perf_counter()
        advance(driver, epoch, end)
        pieces.append((tally.evaluations - before, time.perf_counter() - began))

    for seed in seeds_of(options):
        calls = timed(regression, rng=seed)[1].evaluations
        pieces.clear()
        with mock.patch.object(Driver, "advance", timed_advance):
            seconds = timed(asleep, workers=workers, rng=seed)[0]
        for name, (n, spent) in {"the chains": np.sum(pieces, axis=0), "the whole": (calls, seconds)}.items():
            print(f"seed {seed}, {name}: {n:,.0f} calls, {spent:.2f} s: {n * SLEEP / spent:.1f}x", flush=True)


def cheap(options: argparse.Namespace) -> None:
    """Start-up and shutdown are timed apart, by a run of one draw."""
    walk = {"proposal": mw.RandomWalk(0.5), "burn_in": 0}
    start_up = median(timed(regression, draws=1, workers=2, **walk)[0] for _ in range(5))
    print(f"start-up: {start_up:.2f} s")
    for name, settings in [("ess=100,000", {"ess": 100_000}), ("RandomWalk", walk | {"draws": 20_000})]:
        pairs = [
            [timed(regression, workers=workers, rng=seed, **settings)[0] for workers in (None, 2)]
            for seed in range(3)
        ]
        alone, shared = np.median(pairs, axis=0)
        ratio = (shared - start_up) / alone
        print(f"{name}: {alone:.2f} s alone, {shared:.2f} s with workers=2; less start-up, {ratio:.2f}x")


def checkpoints(options: argparse.Namespace) -> None:
    import numba

    jitted = numba.njit(lambda x: -0.5 * np.sum(x * x))
    timed(jitted, np.zeros(10))
    runs = {
        "1ms": (busy, 500, None),
        "numpy": (normal, 50_000, None),
        "numpy-long": (normal, 500_000, None),
        "random-walk": (normal, 50_000, mw.RandomWalk(0.75)),
        "njit": (jitted, 500_000, None),
    }
    for name in options.densities:
        density, draws, proposal = runs[name]
        start, pairs = START if density is busy else np.zeros(10), []
        for seed in seeds_of(options):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "run.ckpt")
                run = partial(timed, density, start, draws=draws, proposal=proposal, rng=seed)
                pairs.append([run()[0], run(checkpoint=path)[0]])
                size = path.stat().st_size
        plain, saved = np.min(pairs, axis=0)
        print(
            f"{name}, {4 * draws:,} draws: {plain:.3f} s, {saved:.3f} s saving {size / 1e6:.1f} MB: "
            f"{saved / plain - 1:+.1%}",
            flush=True,
        )


# A process inherits its parent's mode memory, so a small one starts each run.
RELAY = "import subprocess, sys; subprocess.run(sys.argv[1:], check=True)"
MEMORY_RUN = """
import resource, sys, numpy as np, metrowalk as mw
def run(**options):
    result = mw.sample(lambda x: -0.5 * (x * x).sum(axis=1), np.zeros(10), vectorized=True, rng=0, **options)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6, result["x"].nbytes / 1e6
constant, (mode, kept) = run()[0], run(**eval(sys.argv[1]))
print(f"kept {kept:.0f} MB, mode {mode:.0f} MB, {constant:.0f} MB at least: {(mode - constant) / kept:.2f}x")
"""


def memory(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for count in (10**6, 10**7):
            for length in ({"draws": count // 4}, {"ess": int(0.8 * count)}):
                path = {"checkpoint": os.path.join(folder, f"{count}-{next(iter(length))}")}
                for name, more in [("", {}), (", checkpoint", path), (", resumed", path)]:
                    print(f"{length}{name}: ", end="", flush=True)
                    command = [sys.executable, "-c", MEMORY_RUN, repr(length | more)]
                    subprocess.run([sys.executable, "-c", RELAY, *command], check=True)


def interrupt(options: argparse.Namespace) -> None:
    import numba

    @numba.njit
    def jitted(x: np.ndarray, work: int) -> float:
        total = x[0]
        for _ in range(work):
            total = (total * total + 1) ** 0.1
        return -0.5 * np.sum(x * x) + 1e-9 * total

    timed(jitted, args=(1,))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, density, settings in [
        ("1 ms", busy, {}),
        ("1 ms, 2 workers", busy, {"workers": 2}),
        ("20 ms, 8 workers", asleep, {"workers": 8}),
        ("njit, fast", jitted, {"args": (1,)}),
        ("njit, 0.1 ms", jitted, {"args": (3000,)}),
        ("njit, 30 ms", jitted, {"args": (10**6,)}),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            due = time.perf_counter() + 2.0
            threading.Timer(2.0, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                timed(density, draws=10**7, checkpoint=Path(folder, "run.ckpt"), **settings)
            except KeyboardInterrupt:
                print(f"{name}: stopped and saved in {time.perf_counter() - due:.2f} s", flush=True)


SECTIONS: dict[str, Callable[[argparse.Namespace], None]] = {
    "compute": partial(speed_up, density=busy, workers=2, walkers=32),
    "sleep": partial(speed_up, density=asleep, workers=32, walkers=EMCEE_WALKERS),
    "sleep-32-chains": partial(speed_up, density=asleep, workers=32, walkers=EMCEE_WALKERS, chains=32),
    "sleep-stages": stages,
    "cheap": cheap,
    "checkpoints": checkpoints,
    "memory": memory,
    "interrupt": interrupt,
}


def main() -> None:
    import warnings

    parser = parser_for(__doc__, list(SECTIONS), seeds=1)
    parser.add_argument("--ess", type=float, default=10_000, help="of the speed-up sections (10000)")
    parser.add_argument("--skip", nargs="*", default=[], choices=["alone", "emcee"], help="the long runs")
    densities = ["1ms", "numpy", "numpy-long", "random-walk", "njit"]
    parser.add_argument("--densities", nargs="+", default=densities, choices=densities, help="of checkpoints")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The run did not converge")  # Runs of a set length need not.
    with tempfile.TemporaryDirectory() as folder:
        timed(regression, checkpoint=Path(folder, "run.ckpt"))  # Imports and compiles.
    for name in options.only:
        print(f"\n{name}", flush=True)
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
