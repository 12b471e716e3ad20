"""Densities whose values cannot be taken as they come: floors, rounding, units and noise."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from astropy import units
from scipy import special, stats

import metrowalk as mw
from tests.sampling.support import Recorded, assert_evidence, assert_law, normal, refused, sample

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

FLOORS = {
    "-1e300": lambda x: -1e300,
    "-1e30": lambda x: -1e30,
    "-1e10": lambda x: -1e10,
    "-99999": lambda x: -99999.0,
    "with a prior": lambda x: -1e10 - x[:, 0] ** 2,
}


@pytest.mark.parametrize("floor", FLOORS.values(), ids=FLOORS)
def test_a_small_support_is_found_above_any_floor(floor):
    def density(x):
        return np.where(x[:, 1:].sum(axis=1) > 6.3, -0.5 * ((x[:, 0] - 0.4) / 0.1) ** 2, floor(x))

    result = sample(density, [0.5] * 8, bounds=[(0, 1)] * 8, vectorized=True, ess=500)
    assert_law(result["x"][..., 0], stats.norm(0.4, 0.1))
    assert abs(result.log_evidence()[0] + 12.405) < 4.5 * result.log_evidence()[1]


@pytest.mark.parametrize("floor", [-1e30, -1e10])
def test_a_floor_round_a_narrow_window_costs_what_minus_infinity_does(floor):
    def run(outside):
        def density(x):
            return np.where((abs(x[:, 0] - 0.83) < 0.005) & (abs(x[:, 2] - 0.2) < 0.05), 0.0, outside)

        return sample(density, [0.5] * 3, bounds=[(0, 1)] * 3, vectorized=True)

    result = run(floor)
    assert_evidence(result, math.log(0.01 * 0.1))
    assert result.evaluations < 2 * run(-np.inf).evaluations


@pytest.mark.parametrize("value", [-1e300, -1e30, -1e10])
def test_a_floor_with_nothing_above_it_is_refused(value):
    with pytest.raises(ValueError, match=r"start inside"):
        sample(lambda x: value, [0.5, 0.5], bounds=[(0, 1)] * 2)


def test_a_far_tail_as_low_as_a_floor_leads_inward():
    result = sample(lambda x: -0.5 * ((x[0] - 4.5e6) / 1e-6) ** 2, [0.0])
    assert_law(result["x"][..., 0], stats.norm(4.5e6, 1e-6))


COUNTS = np.random.default_rng(0).poisson(1e4, 1000).astype(np.float32)
COARSE = {
    "float32": lambda x: np.float32(-1e8 - 0.5 * (x[0] - 3) ** 2),
    "made a float": lambda x: float(np.float32(-1e8 - 0.5 * (x[0] - 3) ** 2)),
    "with a prior in 64 bits": lambda x: float(np.float32(-2e7 - 0.5 * (x[0] - 3) ** 2)) - x[0] ** 2 / 200,
    "a sum": lambda x: np.sum(COUNTS * np.log(np.float32(1e4 + x[0])) - np.float32(1e4 + x[0])),
    "float64": lambda x: -1e16 - 0.5 * (x[0] - 3) ** 2,
}


@pytest.mark.parametrize("proposal", [None, mw.RandomWalk(3)], ids=["learned", "random walk"])
@pytest.mark.parametrize("density", COARSE.values(), ids=COARSE)
def test_a_density_that_is_rounded_more_coarsely_than_it_varies_is_refused(density, proposal):
    with pytest.raises(ValueError, match=r"64-bit floats.*subtract the constant"):
        sample(density, [0.0], proposal=proposal)


@pytest.mark.parametrize(
    ("density", "law"),
    [
        (lambda x: np.float32(-100 - x), stats.truncexpon(4)),
        (lambda x: -1e8, stats.uniform(0, 4)),
        (lambda x: -1e8 - math.floor(x), stats.rv_histogram((np.exp(-np.arange(4)), np.arange(5)))),
    ],
    ids=["small float32", "flat", "true steps"],
)
def test_steps_that_are_no_rounding_are_sampled(density, law):
    assert_law(sample(density, {"x": mw.Real(0, 4)})["x"], law)


@pytest.mark.parametrize("vectorized", [False, True])
def test_the_scale_of_a_unit_is_kept(vectorized):
    def density(v):
        z = v * units.km / (250 * units.m)
        return -0.5 * z**2, {"z": z}

    result = sample(density, {"v": mw.Real()}, vectorized=vectorized, ess=200)
    assert_law(result["v"], stats.norm(0, 0.25))
    np.testing.assert_allclose(result["z"], 4 * result["v"])


def test_a_value_or_a_bound_with_a_dimension_is_an_error():
    with pytest.raises(TypeError, match="log density has the unit km"):
        sample(lambda v: -(v**2) * units.km, {"v": mw.Real()})
    with pytest.raises(TypeError, match="upper has the unit km"):
        mw.Real(0, 5 * units.km)


def estimate(sd):
    """An unbiased estimate of a normal density, whose log has noise of SD `sd(x)`."""
    rng = np.random.default_rng(0)
    return lambda x: -x * x / 2 + sd(x) * rng.standard_normal() - sd(x) ** 2 / 2


@pytest.mark.parametrize("proposal", [None, mw.RandomWalk(2)], ids=["learned", "random walk"])
@pytest.mark.parametrize("sd", [lambda x: special.expit(3 * x), lambda x: 1.0 * (x > 1)], ids=["all", "part"])
def test_noise_that_nobody_declared_is_an_early_error(sd, proposal):
    with pytest.raises(ValueError, match=r"an SD of [01]\.?\d*\..*noisy=True") as caught:
        sample(estimate(sd), {"x": mw.Real()}, proposal=proposal)
    assert caught.value.result.evaluations < 15_000


def test_noise_too_small_to_matter_passes_with_a_note():
    result = sample(estimate(lambda x: 1e-4), {"x": mw.Real()})
    assert_law(result["x"], stats.norm())
    assert "too little to matter" in result.notes[0]


@pytest.mark.parametrize("proposal", [None, mw.RandomWalk(2)], ids=["learned", "random walk"])
def test_declared_noise_gives_exact_draws(proposal):
    result = sample(estimate(lambda x: special.expit(3 * x)), {"x": mw.Real()}, noisy=True, proposal=proposal)
    assert_law(result["x"], stats.norm())


@pytest.mark.parametrize("words", ["expected a sorted table", "mass must be finite", "not positive definite"])
def test_a_users_own_error_is_raised_whatever_its_words(words):
    def density(x):
        if abs(x[0]) > 8:
            raise ValueError(words)
        return normal(x)

    with pytest.raises(ValueError, match=words):
        sample(density, [0.0])


def test_a_density_that_exits_is_an_error_that_gives_the_point():
    with pytest.raises(RuntimeError, match=r"(?s)called exit\(0\).*at x=\[0.5\]"):
        sample(lambda x: sys.exit(0), [0.5])


@pytest.mark.parametrize(
    "density",
    [lambda x: [(normal(row), row[0]) for row in x], lambda x: (normal(x), x[:, 0])],
    ids=["a pair a row", "two arrays"],
)
def test_blobs_of_a_vectorized_density_get_the_hint(density):
    with pytest.raises(TypeError, match=r"\{'name': value\}"):
        sample(density, [0.0], vectorized=True)


def test_close_bounds_are_told_apart_in_a_message():
    with pytest.raises(ValueError, match=r"rate = 0.5.*0.2 and 0.2000001"):
        sample(normal, [0.5], bounds=[(0.2, 0.2000001)], names=["rate"])
    with pytest.raises(ValueError, match=r"rate are \(0.2000001, 0.2\)"):
        sample(normal, [0.5], bounds=[(0.2000001, 0.2)], names=["rate"])


@pytest.mark.parametrize("budget", [900, 3000, 5001])
def test_calls_that_are_repeated_keep_within_the_budget(budget):
    def density(x):
        if abs(x).max() > 3.5:
            raise OverflowError
        return normal(x)

    recorded = Recorded(density)
    with pytest.raises((mw.NotConverged, OverflowError)):
        sample(recorded, [0.0, 0.0], vectorized=True, ess=10**5, max_evaluations=budget)
    assert sum(len(x) for (x,) in recorded.calls) <= budget


def test_more_effective_draws_than_memory_holds_are_refused_at_once():
    recorded = Recorded(normal)
    with pytest.raises(ValueError, match="GiB"):
        mw.sample(recorded, [0.0], ess=1e11)
    assert recorded.calls == []


def test_numpy_set_to_raise_changes_nothing():
    def run():
        return sample(lambda a, b: -a * a / b - b, {"a": mw.Real(), "b": mw.Real(0, 1e300)}, ess=200)

    with np.errstate(all="raise"):
        strict = run()
        assert "runs away" in str(refused(lambda x: 0.0, [0.0]))
    np.testing.assert_array_equal(strict["a"], run()["a"])


SCRIPTS = {
    "NUMBA_DISABLE_JIT=1": "density = numba.njit(lambda x: -0.5 * np.sum(x * x))",
    "NUMBA_THREADING_LAYER=workqueue": """
@numba.njit(parallel=True)
def total(x):
    return np.sum(np.full(5000, x[0] ** 2))
density = numba.njit(lambda x: -total(x) / 10_000)
""",
}


@pytest.mark.parametrize("setting", SCRIPTS)
def test_numbas_settings_are_no_obstacle(setting):
    script = f"""import numba, numpy as np, metrowalk as mw
{SCRIPTS[setting]}
print(mw.sample(density, [0.0], bounds=[(-50, None)], ess=400, rng=0)["x"].var())"""
    environment = os.environ | dict([setting.split("=")])
    printed = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    assert abs(float(printed.stdout) - 1) < 4.5 * math.sqrt(2 / 400)
