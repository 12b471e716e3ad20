"""A run that is stopped hands back a proportion with what it had drawn."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import metrowalk as mw
from metrowalk.binomial import tabulated
from metrowalk.binomial.result import Proportion
from metrowalk.cli.main import main

COUNTS = {"a": 2, "b": 5, "c": 8}


@pytest.fixture
def interrupt(monkeypatch):
    """Press Ctrl-C once this many runs have ended, and the next has its draws."""

    def arrange(after):
        diagnose, sample, runs = tabulated.diagnose, mw.sample, itertools.count()

        def diagnose_or_stop(*args):
            if next(runs) == after:
                raise KeyboardInterrupt
            return diagnose(*args)

        def sample_or_stop(*args, **options):
            result = sample(*args, **options)
            if next(runs) == after:
                error = KeyboardInterrupt()
                error.result = replace(result, problems=["It was stopped."])
                raise error
            return result

        monkeypatch.setattr(tabulated, "diagnose", diagnose_or_stop)
        monkeypatch.setattr(mw, "sample", sample_or_stop)

    return arrange


def stopped(*args, **options):
    with pytest.raises(KeyboardInterrupt) as caught:
        mw.proportion(*args, draws=1000, rng=0, **options)
    assert isinstance(caught.value.result, Proportion)
    assert not caught.value.result.converged
    return caught.value.result


@pytest.mark.parametrize("proposal", [None, mw.RandomWalk(0.2)])
def test_one_proportion_keeps_its_draws_of_theta(interrupt, proposal):
    whole = mw.proportion(14, 20, draws=1000, proposal=proposal, rng=0)
    interrupt(after=0)
    result = stopped(14, 20, proposal=proposal)
    np.testing.assert_array_equal(result["theta"], whole["theta"])
    np.testing.assert_array_equal(result.log_density, whole.log_density)


@pytest.mark.parametrize(("after", "kept"), [(0, ["a"]), (2, ["a", "b"])])
def test_groups_keep_those_that_are_done(interrupt, after, kept):
    whole = mw.proportion(COUNTS, 10, draws=1000, rng=0)
    interrupt(after)
    result = stopped(COUNTS, 10)
    assert result.groups == kept
    assert result.estimates() == whole.estimates()[: len(kept)]
    assert f"after {after} of 3 groups" in result.problems[0]
    with pytest.raises(ValueError, match="every group"):
        result.log_evidence()


def test_a_stop_before_any_draw_can_be_shown(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tabulated, "_propose", stop)
    assert "NOT CONVERGED" in repr(stopped(COUNTS, 10))


def test_the_command_saves_and_reports_them(interrupt, tmp_path, capsys):
    table, out = tmp_path / "counts.csv", str(tmp_path / "run.nc")
    table.write_text("group,successes,trials\na,2,10\nb,5,10\nc,8,10\n")
    interrupt(after=2)
    assert (
        main(
            [
                "proportion",
                str(table),
                "--prior",
                "beta(2, 2)",
                "--draws",
                "1000",
                "--seed",
                "0",
                "--out",
                out,
            ]
        )
        == 130
    )
    assert mw.load(out).groups == ["a", "b"]
    assert main(["report", out]) == 3
    printed = capsys.readouterr().out
    assert "after 2 of 3 groups" in printed
    assert "beta(2, 2)" in printed
