"""The variants, the generated problems, the large targets and the baseline, checked without our sampler."""

from dataclasses import replace

import numpy as np
import pytest

import metrowalk as mw
from benchmarks.calibration import WRONG, calibrate, worst_of, z_scores
from benchmarks.limit import load_compiled_code
from benchmarks.many_parameters import baseline
from benchmarks.targets import TARGETS, large
from benchmarks.targets.generated import problem
from benchmarks.targets.laws import LAWS
from benchmarks.targets.variants import rotated, shifted


def jacobian(function, x, step=1e-6):
    return np.array([function(x + step * e) - function(x - step * e) for e in np.eye(len(x))]) / (2 * step)


@pytest.mark.parametrize("variant", [shifted, rotated])
def test_a_variant_keeps_volumes_and_the_density(variant):
    plain = TARGETS["centred_schools"]()
    moved = variant(plain, 0)

    def named(x):
        return {"theta": x[:8], "mu": x[8], "tau": x[9]}

    def back(x):
        return np.hstack(list(moved.view(named(x)).values()))

    x = np.append(np.random.default_rng(0).normal(size=9), moved.params["tau"].lower + 2)
    assert back(x)[9] == pytest.approx(2)
    assert np.abs(back(x) - x)[:9].max() > 1
    assert np.linalg.det(jacobian(back, x)) == pytest.approx(1)
    assert moved.log_density(**named(x)) == pytest.approx(plain.log_density(**named(back(x))))


def test_only_variants_that_make_sense_are_made():
    assert shifted(TARGETS["simplex"](), 0) is None
    assert shifted(TARGETS["permutation"](), 0) is None
    assert rotated(TARGETS["change_point"](), 0) is None
    assert rotated(TARGETS["tiny_and_huge"](), 0) is None
    assert isinstance(shifted(TARGETS["change_point"](), 0).params["k"], mw.Integer)


@pytest.mark.parametrize("name", LAWS)
def test_each_law_is_normalised(name):
    z = np.linspace(-4, 6, 7)
    assert LAWS[name].log_density(z) == pytest.approx(LAWS[name].exact.logpdf(z).sum())


@pytest.mark.parametrize("seed", range(10))
def test_a_generated_problem_agrees_with_its_direct_draws(seed):
    made, rng = problem(seed), np.random.default_rng(seed)
    target, x = made.target(), made.draw(9000, rng)
    lower, upper = np.transpose(target.options.get("bounds", [(-np.inf, np.inf)]))
    x = x[((lower < x) & (x < upper)).all(axis=1)][:8000].reshape(4, 2000, -1)
    assert abs(worst_of(z_scores(target, {"x": x}))[0]) < WRONG
    narrowed = x.mean(axis=(0, 1)) + 0.8 * (x - x.mean(axis=(0, 1)))
    assert abs(worst_of(z_scores(target, {"x": narrowed}))[0]) > WRONG

    for mode in made.modes:
        v = mode.draw(1, rng)[0]
        z, log_density = mode.undo(v)
        log_volume = np.linalg.slogdet(jacobian(lambda v, mode=mode: mode.undo(v)[0], v)).logabsdet
        base = sum(LAWS[law].exact.logpdf(value) for law, value in zip(mode.laws, z, strict=True))
        assert log_density == pytest.approx(base + log_volume, abs=1e-5)


def test_the_baseline_finds_the_answers_of_a_product_and_a_hierarchy():
    for target in (large.product("gumbel", 4), large.hierarchy(6, centred=False)):
        run = baseline(target, 0, None)
        assert run.verdict == "right", run.note


def test_both_forms_of_a_hierarchy_are_one_law():
    x = np.array([0.3, 0.7, 1.0, -0.5, 0.2])
    centred = np.append(x[:2], x[0] + x[1] * x[2:])
    expected = large.hierarchy(3, centred=True).log_density(centred) + 3 * np.log(x[1])
    assert large.hierarchy(3, centred=False).log_density(x) == pytest.approx(expected)


def test_the_baseline_meets_the_identities_of_a_regression(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    np.savetxt(tmp_path / "t.csv", np.c_[x, x + rng.logistic(size=60)], delimiter=",", header="x,y")
    run = baseline(large.logistic_regression(tmp_path / "t.csv", 0), 0, None)
    assert run.verdict == "right", run.note


def test_a_run_past_its_limit_is_unfinished():
    load_compiled_code()

    def endless(theta):
        while True:
            pass

    assert calibrate(replace(TARGETS["coin"](), log_density=endless), 0, limit=0.2).verdict == "unfinished"
