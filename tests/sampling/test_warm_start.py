"""`starts=result`: an earlier run shapes the proposal, and never the answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metrowalk as mw
from metrowalk.sampling.explore import survey
from tests.sampling.support import assert_chance, assert_evidence, assert_law, sample

PAIR = {"a": mw.Real(), "b": mw.Real()}


def tilted(centre=30.0, sd=1.0):
    return lambda a, b: stats.norm.logpdf(a, centre, sd) + stats.norm.logpdf(b, a, sd)


def run(density, params=PAIR, **options):
    return sample(density, params, vectorized=True, **{"ess": 400} | options)


@pytest.fixture(scope="module")
def earlier():
    return run(tilted())


def test_a_small_change_needs_no_wide_search(earlier, tmp_path, monkeypatch):
    cold = run(tilted(30.3, 1.1))
    monkeypatch.delattr(survey, "search_widely")
    earlier.save(tmp_path / "run.nc")
    warm = run(tilted(30.3, 1.1), starts=mw.load(tmp_path / "run.nc"))
    np.testing.assert_array_equal(warm["a"], run(tilted(30.3, 1.1), starts=earlier)["a"])
    assert_law(warm["a"], stats.norm(30.3, 1.1))
    assert warm.evaluations < cold.evaluations


@pytest.mark.parametrize(("centre", "sd"), [(50, 1), (30, 100), (30, 0.01)])
def test_an_earlier_run_that_is_far_off_does_no_harm(earlier, centre, sd):
    result = run(tilted(centre, sd), starts=earlier, ess=2000)
    assert_law(result["a"], stats.norm(centre, sd))
    assert_evidence(result, 0.0)


def test_where_the_posterior_has_moved_far_the_whole_search_runs():
    def twins(x):
        return np.logaddexp(-((x - 8) ** 2) * 2, -((x + 8) ** 2) * 2)

    old = run(lambda x: -((x - 20) ** 2) * 2, {"x": mw.Real()})
    assert_chance(run(twins, {"x": mw.Real()}, starts=old)["x"] > 0, 0.5)


def test_every_mode_is_carried_over_though_its_weight_has_changed():
    centres = np.array([[0.0, 0.0], [500.0, 300.0], [-900.0, 700.0]])

    def mixture(weights):
        return lambda x: np.logaddexp.reduce(
            np.log(weights) - ((x[:, None] - centres) ** 2).sum(axis=2) * 50, axis=1
        )

    old = run(mixture([0.9, 0.09, 0.01]), [0.0, 0.0], starts=centres, ess=2000)
    x = run(mixture([0.1, 0.3, 0.6]), [0.0, 0.0], starts=old)["x"][..., 0]
    assert_chance(x > 100, 0.3)
    assert_chance(x < -100, 0.6)


def test_parameters_are_matched_by_name(earlier):
    def more(c, b, a):
        return tilted()(a, b) + stats.gamma.logpdf(c, 3)

    added = run(more, {"c": mw.Real(0), "b": mw.Real(), "a": mw.Real()}, starts=earlier)
    assert_law(added["c"], stats.gamma(3))
    fixed = run(tilted(), {"a": mw.Fixed(29.0), "b": mw.Real()}, starts=earlier)
    assert_law(fixed["b"], stats.norm(29))
    vector = run(lambda x: tilted()(x[:, 1], x[:, 0]), [0.0, 0.0], names=["b", "a"], starts=earlier)
    assert_law(vector["a"], stats.norm(30))


def test_a_result_with_none_of_the_names_is_refused(earlier):
    with pytest.raises(ValueError, match=r"no draws of \['z'\].*\['a', 'b'\]"):
        run(lambda z: -z * z, {"z": mw.Real()}, starts=earlier)


def test_a_table_with_further_columns_serves_as_starts(earlier):
    table = pd.DataFrame({"note": ["first", "second"], "b": [29.0, 31.0], "a": [30.0, 30.5]})
    np.testing.assert_array_equal(
        run(tilted(), starts=table)["a"], run(tilted(), starts=[[30.0, 29.0], [30.5, 31.0]])["a"]
    )


def test_a_warm_run_resumes_from_its_checkpoint(earlier, tmp_path):
    first = run(tilted(30.2), starts=earlier, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(
        run(tilted(30.2), starts=earlier, checkpoint=tmp_path / "run")["a"], first["a"]
    )
