"""Neither the user's np.seterr nor NUMBA_DISABLE_JIT changes a finite chain's answers, or a proportion."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import metrowalk as mw
from metrowalk.cli.main import main

STEEP = -(np.linspace(-28, 28, 30) ** 2)  # Log weights whose tails underflow.


def exact_answers(proposal):
    chain = mw.FiniteChain(STEEP, proposal, log=True)
    return [
        chain.transition_matrix.toarray(),
        chain.spectral_gap,
        chain.walk(1000, 0, rng=0).frequencies,
        chain.distribution(5000, 0),
        chain.distance(300, 0),
        chain.distance([7, 4000]),
        chain.burn_in(0),
        chain.burn_in(),
        chain.hitting_time(0, 15),
        chain.asymptotic_variance(np.arange(30)),
        chain.ess(100, np.arange(30)),
        len(chain.plot(0, [0, 900]).axes),
        len(chain.plot_distance(0).axes),
    ]


@pytest.mark.parametrize("proposal", ["line", "ring", "uniform"])
def test_a_finite_chain_under_seterr(proposal):
    with np.errstate(all="raise"):
        found = exact_answers(proposal)
        assert set(np.geterr().values()) == {"raise"}
    np.testing.assert_equal(found, exact_answers(proposal))


def test_proportions_under_seterr():
    def answers():
        # Much of this posterior lies below the smallest float.
        result = mw.proportion([0, 7000], [3, 10_000], stats.beta(0.003, 1), ess=1000, rng=0)
        figures = [result.mean, result.hdi(), result.estimates(rope=(0, 0.1)), result.compare(0, 1)]
        return repr([*figures, len(result.plot().axes)])

    with np.errstate(all="raise"):
        found = answers()
    assert found == answers()


@pytest.mark.parametrize(
    "words", ["islands --weights 1,1e-200,1e-310,2 --proposal uniform", "proportion 14 20"]
)
def test_the_commands_under_seterr(capsys, words):
    with np.errstate(all="raise"):
        assert main([*words.split(), "--json", "--seed", "0"]) == 0
    assert json.loads(capsys.readouterr().out)["problems"] == []


@pytest.mark.parametrize("proposal", ["line", "uniform"])
def test_the_islands_without_the_compiler(capsys, proposal):
    words = ["islands", "--proposal", proposal, "--steps", "2000", "--json", "--seed", "0"]
    ended = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-m", "metrowalk", *words],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stderr) == (0, "")
    main(words)
    plain, compiled = json.loads(ended.stdout), json.loads(capsys.readouterr().out)
    assert (plain["islands"], plain["burn_in"]) == (compiled["islands"], compiled["burn_in"])
    assert plain["effective_draws"] == pytest.approx(compiled["effective_draws"])
