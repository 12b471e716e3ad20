"""The library's advice names Python arguments, and the command line gives it in flags."""

import numpy as np
import pytest

from metrowalk.cli.advice import in_flags


@pytest.mark.parametrize(
    ("command", "text", "expected"),
    [
        ("sample", "Raise max_evaluations.", "Raise --max-evaluations."),
        ("sample", "Try ess=4000, burn_in=0 or `workers`.", "Try --ess 4000, --burn-in 0 or --workers."),
        ("sample", "Use a larger ess, or rng=1.", "Use a larger --ess, or --seed 1."),
        ("sample", "Pass vectorized=True.", "Pass vectorized = True in the model's file."),
        ("sample", "Give starts=.", "Give the model file's starts."),
        ("sample", "Or leave proposal out.", "Or leave the model file's proposal out."),
        ("proportion", "Or leave proposal out.", "Or leave --proposal-sd out."),
        ("proportion", "Run with proposal=None.", "Run with no --proposal-sd."),
        ("islands", "burn_in asks for too much.", "--burn-in asks for too much."),
    ],
)
def test_arguments_become_flags(command, text, expected):
    assert in_flags(text, command) == expected


@pytest.mark.parametrize(
    "text",
    [
        "The chains need more draws from 12 starts, as the proposal's steps are less than the bounds.",
        "At x=0.5, log_g=2 and b[ess], log_density gave NaN. Raise --max-evaluations.",
        "Cannot read data/burn_in, ess.csv or the column 'max_evaluations'.",
        "Traceback:\n    mw.sample(f, ess=10)",
        "The chains disagree on burn_in.",
    ],
)
def test_english_and_the_users_own_words_stay(text):
    assert in_flags(text, "sample", ["burn_in"] if "disagree" in text else []) == text


def test_a_report_and_an_error_speak_in_flags(metrowalk, make_result, coin_model, tmp_path):
    x = np.random.default_rng(0).normal(size=(4, 50))
    advice = {"problems": ["Raise max_evaluations."], "evidence": "Use a larger ess."}
    make_result({"x": x}, log_prior=x, **advice).save("run.nc")
    texts = [
        metrowalk("report", "run.nc", "--report", "run.html").out,
        (tmp_path / "run.html").read_text("utf-8"),
    ]
    assert all("Raise --max-evaluations." in text and "Use a larger --ess." in text for text in texts)
    error = metrowalk("sample", coin_model, "--draws", 1000, "--max-evaluations", 10).err
    assert "--max-evaluations" in error
    assert "max_evaluations" not in error
