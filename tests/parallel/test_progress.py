import os
import re
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import metrowalk as mw
from metrowalk.sampling import slow_calls
from metrowalk.sampling.evaluation.running import Call
from metrowalk.sampling.progress import Progress
from metrowalk.sampling.workers import evaluators, hiring

WALK = {"proposal": mw.RandomWalk(1.0), "burn_in": 0, "draws": 10**5, "chains": 1, "rng": 0}
LINE = re.compile(r"([a-z-]+): +\d+%\|[^|]*\| ([\d,]+) of (at least|about) ([\d,]+) calls \[[\d:]+<[\d:?]+\]")


@pytest.fixture
def shown(capsys, monkeypatch):
    """Each state of the bar so far: its stage, calls, qualifier and projected calls."""
    import tqdm

    def read():
        lines = LINE.findall(capsys.readouterr().err)
        return [(s, int(n.replace(",", "")), q, int(total.replace(",", ""))) for s, n, q, total in lines]

    monkeypatch.setattr(tqdm, "tqdm", lambda **options: tqdm.std.tqdm(mininterval=0, **options))
    return read


@pytest.mark.parametrize("progress", [None, False])
def test_a_pipe_gets_no_bar(model, capsys, progress):
    model.sample(progress=progress)
    assert "calls" not in capsys.readouterr().err


@pytest.mark.parametrize("length", [{"draws": 500}, {"ess": 2000}])
def test_the_bar_names_each_stage_and_projects_the_calls(model, shown, length):
    result = model.sample(progress=True, **length)
    lines = shown()
    stages = list(dict.fromkeys(stage for stage, *_ in lines))
    assert [stage for stage in stages if stage != "fitting"] == ["searching", "burn-in", "drawing"]
    for stage, calls, qualifier, total in lines:
        assert calls <= total
        assert (qualifier == "at least") == (stage in ("searching", "fitting"))
        assert (2000 if qualifier == "at least" else result.evaluations / 2) <= total < 2 * result.evaluations
    assert lines[-1][1] == lines[-1][3] == result.evaluations


def test_the_projection_keeps_to_the_budget(model, shown):
    with pytest.raises(mw.NotConverged):
        model.sample(progress=True, ess=10_000, max_evaluations=3000)
    assert max(total for *_, total in shown()) == 3000


def test_a_notebook_gets_a_bar(model, monkeypatch):
    import tqdm

    bars = []
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    monkeypatch.setattr(tqdm, "tqdm", lambda **options: bars.append(tqdm.std.tqdm(**options)) or bars[0])
    model.sample()
    assert len(bars) == 1


@pytest.mark.parametrize(
    ("seconds", "timings", "named"),
    [(60, [0.1, 0.1, 500], True), (60, [0.1, 1, 1], False), (60, [], False), (1, [1e-6], False)],
)
def test_a_call_is_slow_beside_both_the_clock_and_the_median(seconds, timings, named):
    def running(least):
        return [Call(time.time() - seconds, np.zeros((1, 1)))] * (seconds >= least)

    assert bool(slow_calls.SlowCalls(types.SimpleNamespace(timings=timings), running, print).slow()) == named


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(slow_calls, "SLOW_SECONDS", 0)
    monkeypatch.setattr(slow_calls, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(evaluators, "CHEAP_CALL", 0)


@pytest.mark.parametrize("workers", [None, "threads", 2])
def test_a_stuck_call_is_named_while_it_runs_and_on_ctrl_c(workers, impatient, monkeypatch, tmp_path):
    """The call goes on until it has been named, and the run is then interrupted."""
    point, named, over, here = tmp_path / "point", tmp_path / "named", tmp_path / "over", os.getpid()

    def log_density(x):
        if x[0] > 3:
            point.write_text(str(x.tolist()))
            deadline = time.monotonic() + 60
            while not (over if workers else named).exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            assert (os.getpid() != here) == (workers == 2)
            raise KeyboardInterrupt
        return -0.5 * x[0] ** 2

    def say(_, line):
        if point.exists() and f"at x={point.read_text()}." in line:
            named.touch()

    def show(_):
        if named.exists():
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "say", say)
    monkeypatch.setattr(Progress, "show", show)
    with ThreadPoolExecutor(1) as threads:
        with pytest.raises(KeyboardInterrupt) as caught:
            mw.sample(log_density, [0.0], workers=threads if workers == "threads" else workers, **WALK)
        over.touch()
    assert named.exists()
    assert re.search(rf"has run for \d+ s, at x={re.escape(point.read_text())}", caught.value.__notes__[-1])
    assert not any("slow-calls" in thread.name for thread in threading.enumerate())


@pytest.mark.parametrize("in_batches", [False, True])
def test_a_stuck_call_of_compiled_code_is_named(in_batches, impatient, monkeypatch):
    @numba.njit
    def log_density(x, shared):
        if x[0] > 3 and shared[0] == 0:
            shared[0] = x[0]
            for _ in range(10**10):
                if shared[1] > 0:
                    break
                shared[2 + int(shared[2]) % 2] = np.random.random()  # noqa: NPY002
        return -0.5 * x[0] ** 2

    def say(_, line):
        shared[1] += f"at x=[{shared[0]}]." in line

    shared = np.zeros(4)
    monkeypatch.setattr(Progress, "say", say)
    monkeypatch.setattr(hiring, "CHEAP_CALL", 0 if in_batches else np.inf)
    mw.sample(log_density, [0.0], args=(shared,), workers=1, **WALK | {"draws": 6000, "chains": 2})
    assert shared[1] > 0


@pytest.mark.parametrize("progress", [None, True, False])
def test_a_slow_call_is_named_on_standard_error_unless_progress_is_off(
    progress, impatient, monkeypatch, capsys
):
    said, say = threading.Event(), Progress.say

    def log_density(x):
        if x[0] > 3:
            assert said.wait(60)
            raise KeyboardInterrupt
        return -0.5 * x[0] ** 2

    monkeypatch.setattr(Progress, "say", lambda bar, line: (say(bar, line), said.set()))
    with pytest.raises(KeyboardInterrupt):
        mw.sample(log_density, [0.0], progress=progress, **WALK)
    assert ("A call of the density has run" in capsys.readouterr().err) == (progress is not False)
