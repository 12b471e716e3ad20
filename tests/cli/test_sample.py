"""`metrowalk sample` and `metrowalk report`: a model's file in, and no ending that loses its draws."""

import math
import signal
import sys

import numpy as np
import pytest

import metrowalk as mw

STOPS_LATE = """
import signal
import metrowalk as mw

calls = 0

def log_density(x):
    global calls
    calls += 1
    if calls == 20_000:
        {action}
    return -x * x / 2

params = {{"x": mw.Real()}}
"""


def test_sample_then_report(metrowalk, coin_model):
    ending = metrowalk("sample", coin_model, "--ess", 3000, "--out", "run.nc", "--json", "--seed", 0)
    [theta] = ending.json["parameters"]
    assert (ending.status, theta["name"]) == (0, "theta")
    assert "loading the model" in ending.err
    assert abs(theta["mean"] - 15 / 22) < 5 * theta["mcse_mean"]
    assert theta["ess_bulk"] >= 3000
    assert metrowalk("report", "run.nc", "--json").json == ending.json
    assert "Converged" in metrowalk("report", "run.nc").out


@pytest.mark.parametrize(
    "priors",
    [
        "params = [stats.expon()]",
        "params, periodic, prior_transform = 1, [], lambda cube: -np.log(cube)",
    ],
)
def test_a_likelihood_with_priors(metrowalk, write, priors):
    source = "import numpy as np\nfrom scipy import stats\ndef log_likelihood(x): return -x[0]\n"
    ending = metrowalk("sample", write("model.py", source + priors), "--json", "--seed", 0, "--out", "run.nc")
    [x] = ending.json["parameters"]
    assert abs(x["mean"] - 0.5) < 5 * x["mcse_mean"]
    log_evidence, error = mw.load("run.nc").log_evidence()
    assert abs(log_evidence + math.log(2)) < 5 * error
    assert metrowalk("report", "run.nc", "--report", "run.html").status == 0


def test_a_start_vector_with_bounds_and_a_module_beside_it(metrowalk, write):
    write("rates_beside_the_model.py", "RATE = 2.0")
    model = write(
        "model.py",
        "from rates_beside_the_model import RATE\n"
        "def log_density(x, rate): return -rate * x[0]\n"
        "params, bounds, names, args = [1.0], [(0, None)], ['wait'], (RATE,)\n",
    )
    [wait] = metrowalk("sample", model, "--json", "--seed", 0).json["parameters"]
    assert wait["name"] == "wait"
    assert abs(wait["mean"] - 0.5) < 5 * wait["mcse_mean"]


def test_workers_and_a_checkpoint_change_no_draw(metrowalk, coin_model):
    words = ["sample", coin_model, "--json", "--seed", 0]
    alone = metrowalk(*words).json["parameters"]
    assert metrowalk(*words, "--workers", 2, "--checkpoint", "run.ckpt").json["parameters"] == alone
    assert metrowalk(*words, "--checkpoint", "run.ckpt").json["parameters"] == alone
    assert metrowalk("report", "run.ckpt", "--json").json["parameters"] == alone


def test_not_converged_exits_3_and_saves(metrowalk, write, tmp_path):
    model = write(
        "flat.py", "import metrowalk as mw\nlog_density = lambda x: 0.0\nparams = {'x': mw.Real(0)}"
    )
    ending = metrowalk("sample", model, "--out", "run.nc", "--report", "run.html", "--json", "--seed", 0)
    assert (ending.status, ending.json["converged"]) == (3, False)
    assert mw.load("run.nc").problems == ending.json["problems"] != []
    assert "Not converged" in (tmp_path / "run.html").read_text(encoding="utf-8")
    assert metrowalk("report", "run.nc").status == 3


@pytest.mark.parametrize(
    ("action", "status"),
    [
        ("signal.raise_signal(signal.SIGINT)", 130),
        ("signal.raise_signal(signal.SIGTERM)", 130),
        ("raise KeyError('late')", 2),
    ],
)
@pytest.mark.parametrize("name", ["run.nc", "run.partial.nc"], ids=["alone", "over a converged run"])
def test_a_stopped_run_saves_its_draws(metrowalk, write, coin_model, tmp_path, action, status, name):
    if name != "run.nc":
        assert metrowalk("sample", coin_model, "--out", "run.nc", "--seed", 0).status == 0
    before = {path: path.read_bytes() for path in tmp_path.glob("*.nc")}
    model = write("model.py", STOPS_LATE.format(action=action))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        ending = metrowalk("sample", model, "--ess", 100_000, "--out", "run.nc", "--seed", 0)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert ending.status == status
    assert {path: path.read_bytes() for path in before} == before
    assert f"so far to {name}" in ending.err
    saved = mw.load(name)
    assert saved["x"].size > 5000
    assert not saved.converged


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("params = [0.0]", "does not define log_density"),
        ("def log_density(:", "SyntaxError"),
        ("import a_module_that_is_absent", "line 1"),
        ("import sys; sys.exit(0)", "called exit"),
        ("log_density, params = 3, [0.0]", "must be a function"),
        ("params = [0.0]\ndef log_density(x):\n    return undefined", "line 3, in log_density"),
    ],
)
def test_a_faulty_model(metrowalk, write, source, cause):
    ending = metrowalk("sample", write("model.py", source), "--out", "run.nc")
    assert (ending.status, ending.out) == (2, "")
    assert cause in ending.err
    assert sys.modules["metrowalk.cli.commands.sample"].__file__ not in ending.err


def test_report_refuses_other_files(metrowalk, coin_model):
    ending = metrowalk("report", coin_model)
    assert ending.status == 2
    assert "not a saved" in ending.err


def test_an_earlier_run_serves_as_starts(metrowalk, coin_model):
    metrowalk("sample", coin_model, "--out", "first.nc", "--seed", 0)
    assert (
        metrowalk("sample", coin_model, "--starts", "first.nc", "--out", "next.nc", "--seed", 0).status == 0
    )
    first, warm = mw.load("first.nc"), mw.load("next.nc")
    assert not np.array_equal(first["theta"][:, :50], warm["theta"][:, :50])
    assert warm["theta"].mean() == pytest.approx(15 / 22, abs=4.5 * 0.097 / 2000**0.5)
