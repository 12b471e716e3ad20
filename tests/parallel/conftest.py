import math
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import numpy as np
import pytest

import metrowalk as mw
from metrowalk.sampling.evaluation.soundness import COMPARED

COMPARISONS = 3 * (1 + 2 * COMPARED)  # The most calls that set a worker's values beside ours.


class Model:
    """A curved target with a bound, a circle and a by-product, so that every part of a run has work to do."""

    params = {"a": mw.Real(), "scale": mw.Real(0), "angle": mw.Circular(0, 2 * math.pi)}  # noqa: RUF012

    def __init__(self):
        def log_density(a, scale, angle):
            value = -0.5 * (a - 0.3 * scale) ** 2 + 3 * math.log(scale) - 2 * scale + 4 * math.cos(angle)
            return value, {"twice": 2 * a}

        self.log_density = log_density

    def sample(self, log_density=None, **options):
        return mw.sample(log_density or self.log_density, self.params, **{"ess": 400, "rng": 1} | options)

    def counted(self, fail_at=None, error=KeyboardInterrupt):
        """The density, with a count of its calls, of which number `fail_at` raises."""

        def log_density(**point):
            log_density.calls += 1
            if log_density.calls == fail_at:
                raise error
            return self.log_density(**point)

        log_density.calls = 0
        return log_density


@pytest.fixture(scope="session")
def model():
    return Model()


@pytest.fixture(scope="session")
def alone(model):
    return model.sample()


@pytest.fixture(scope="session")
def assert_same():
    def check(result, expected):
        for group in ("quantities", "warm_up"):
            ours, theirs = getattr(result, group), getattr(expected, group)
            assert list(ours) == list(theirs)
            for name in theirs:
                np.testing.assert_array_equal(ours[name], theirs[name], strict=True)
        np.testing.assert_array_equal(result.log_density, expected.log_density)
        for name in ("burn_in", "acceptance_rate", "evidence", "problems", "periods", "labels"):
            assert getattr(result, name) == getattr(expected, name)
        ours, theirs = ([n for n in each.notes if "checkpoint" not in n] for each in (result, expected))
        assert ours == theirs

    return check


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


@pytest.fixture
def launch(tmp_path):
    """Start a script in `tmp_path`, in a process group of its own, which ends with the test."""
    processes = []

    def start(source, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        processes.append(process)
        return process

    if os.name != "posix":
        pytest.skip("needs POSIX signals")
    yield start
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)  # loky's tracker outlives this, and cleans up.
        process.communicate()


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait
