import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from astropy import units

import metrowalk as mw

NORMAL = np.random.default_rng(0).normal(size=(4, 500, 3))


def test_names_and_labels(make_result):
    result = make_result({"x": NORMAL}, labels={"x": ["a", "b", "c"]})
    assert result["x"] is NORMAL
    np.testing.assert_array_equal(result["b"], NORMAL[..., 1])
    assert list(result.summary().index) == list(result.to_arviz()["posterior"].data_vars) == ["a", "b", "c"]
    assert "a" in result
    with pytest.raises(KeyError, match="'x', 'a', 'b', 'c'"):
        result["d"]


def test_a_parameter_named_x_is_that_parameter(make_result):
    result = make_result({"x": NORMAL}, labels={"x": ["w", "x", "y"]})
    np.testing.assert_array_equal(result["x"], NORMAL[..., 1])
    np.testing.assert_array_equal(result.derive(s=lambda x, y: x + y)["s"], NORMAL[..., 1:].sum(axis=-1))


def test_dataframe_holds_every_draw(full_result):
    frame = full_result.to_dataframe()
    assert list(frame.columns[:6]) == ["mu", "theta[佐渡]", "theta[Réunion]", "k", "phase", "large"]
    assert frame.loc[(1, 2), "matrix[1, 0]"] == full_result["matrix"][1, 2, 1, 0]
    assert frame["k"].dtype.kind == "i"
    np.testing.assert_array_equal(frame["theta[佐渡]"], full_result["theta[佐渡]"].ravel())
    assert not np.shares_memory(frame["mu"].to_numpy(), full_result["mu"])


def test_arviz_schema(full_result):
    tree = full_result.to_arviz()
    assert set(tree.children) == {"posterior", "sample_stats", "warmup_posterior"}
    assert tree["posterior/matrix"].dims == ("chain", "draw", "matrix_dim_0", "matrix_dim_1")
    assert tree["sample_stats/lp"].dims == ("chain", "draw")


def test_evidence(make_result):
    assert make_result({"x": NORMAL}).log_evidence() == (-1.5, 0.01)
    with pytest.raises(ValueError, match="No fresh draws"):
        make_result({"x": NORMAL}, evidence="No fresh draws.").log_evidence()


def test_not_converged_lists_problems_and_pickles(full_result):
    error = pickle.loads(pickle.dumps(mw.NotConverged(full_result)))
    assert "mu has too few effective draws." in str(error)
    assert not error.result.converged
    np.testing.assert_array_equal(error.result["mu"], full_result["mu"])


def test_errors_spell_out_an_escape_code_in_a_name(make_result):
    name = "\x1b[2J\u202ea\n"
    result = make_result({name: NORMAL}, problems=[f"{name} is stuck."], evidence=f"{name} is stuck.")
    texts = [str(mw.NotConverged(result)), repr(mw.NotConverged(result))]
    for ask in (result.log_evidence, lambda: result.derive(**{2 * name: lambda unknown: 0})):
        with pytest.raises(ValueError) as caught:
            ask()
        texts.append(str(caught.value))
    assert all(ascii(name)[1:-1] in text and "\x1b" not in text for text in texts)


def test_labels_stay_text(make_result):
    labels = ["<script>", "$x$", "\x1b[31m"]
    result = make_result({"theta": NORMAL}, labels={"theta": labels}, problems=["<script> \x1b is stuck."])
    for page in (result._repr_html_(), result.summary()._repr_html_()):
        assert "theta[&lt;script&gt;]" in page
        assert "<script>" not in page
        assert "$x$" not in page
    assert "\x1b" not in repr(result) + repr(result.summary())
    assert repr(result).startswith("NOT CONVERGED: 4 chains of 500 draws")


def test_a_wide_result_prints_its_first_rows(make_result):
    text = repr(make_result({"x": NORMAL.reshape(4, 15, 100)}))
    assert "x[59]" in text
    assert "40 more rows" in text


def test_a_result_needs_no_heavy_imports():
    script = (
        "import sys, metrowalk.results.result, metrowalk.results.diagnostics;"
        "print({'pandas', 'xarray', 'matplotlib', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def doubled_in_place(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x[0] / x[1], lambda x: x[..., 0] / x[..., 1]),
        (lambda x: x[..., 0] > 0, lambda x: x[..., 0] > 0),
        (lambda x: x.sum(), lambda x: x.sum(axis=-1)),
        (lambda x: x - x.mean(), lambda x: x - x.mean(axis=-1, keepdims=True)),
        (lambda x: x[::-1], lambda x: x[..., ::-1]),
        (lambda x: np.outer(x, x), lambda x: x[..., None] * x[..., None, :]),
        (lambda x, power=2: math.pow(max(x), power), lambda x: x.max(axis=-1) ** 2),
        (lambda x: x[0] if x[0] > 0 else 0, lambda x: np.maximum(x[..., 0], 0)),
        (doubled_in_place, lambda x: 2 * x),
    ],
)
@pytest.mark.parametrize("shape", [(3, 3, 3), (4, 50, 3)])
def test_derive_is_a_function_of_one_draw(make_result, function, expected, shape):
    x = np.random.default_rng(0).normal(size=shape)
    result = make_result({"x": x.copy()})
    np.testing.assert_allclose(result.derive(new=function)["new"], expected(x), 1e-12)
    np.testing.assert_array_equal(result["x"], x)
    assert "new" not in result


def test_derive_takes_whole_arrays_where_it_can(make_result):
    calls = []
    result = make_result({"x": NORMAL}).derive(a=lambda x: calls.append(1) or x[0], b=lambda a: 2 * a)
    assert len(calls) < 50
    assert result.summary().loc["b", "mean"] == pytest.approx(2 * NORMAL[..., 0].mean())


def test_derive_never_hands_a_large_batch_to_a_function_of_one_draw(make_result):
    sizes = []
    make_result({"x": NORMAL}).derive(square=lambda x: sizes.append(x.size) or np.outer(x, x))
    assert max(sizes) < 200


def test_derive_joins_its_batches(make_result):
    x = np.random.default_rng(0).normal(size=(3, 25_000, 2))
    np.testing.assert_array_equal(make_result({"x": x}).derive(y=lambda x: x[::-1])["y"], x[..., ::-1])


def test_a_random_function_draws_afresh_each_time(make_result):
    rng = np.random.default_rng(1)
    result = make_result({"mu": np.zeros((4, 500))}).derive(y=lambda mu: mu + rng.normal())
    assert np.unique(result["y"]).size == 2000


@pytest.mark.parametrize(
    ("functions", "error", "message"),
    [
        ({"x": lambda x: x}, ValueError, "already has"),
        ({"y": lambda z: z}, ValueError, "takes 'z'.*has 'x'"),
        ({"y": lambda: 1}, ValueError, "no quantity"),
        ({"y": 3}, TypeError, "must be a function"),
        ({"y": lambda x: None}, TypeError, "real numbers"),
        ({"y": lambda x: x[x > 0]}, ValueError, "same shape"),
        ({"y": lambda x: x[:, :, 0]}, IndexError, "gets one draw"),
    ],
)
def test_derive_names_the_fault(make_result, functions, error, message):
    with pytest.raises(error, match=message):
        make_result({"x": NORMAL}).derive(**functions)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draws", [0, 1])
def test_the_shortest_runs_make_nothing_up(make_result, draws):
    result = make_result({"a": np.ones((1, draws))}).derive(b=lambda a: 2 * a)
    assert result.summary().drop(columns=["mean", "hdi_lower", "hdi_upper"]).isna().all(axis=None)
    assert isinstance(result.summary(), pd.DataFrame)
    assert len(result.to_dataframe()) == draws
    assert f"1 chain of {draws} draw" in repr(result)


@pytest.mark.parametrize(
    "control", "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\u200e\u200f\u061c\u2028"
)
def test_a_label_cannot_reorder_its_row(make_result, control):
    labels = [f"a{control}b", "שלום", "می\u200cرود"]  # Persian spelling needs the non-joiner.
    result = make_result({"theta": NORMAL}, labels={"theta": labels})
    for shown in (repr(result), result._repr_html_()):
        assert control not in shown
        assert all(label in shown for label in (ascii(labels[0])[1:-1], *labels[1:]))


@pytest.mark.parametrize(
    "function",
    [
        lambda v: v * units.km / units.m,
        lambda v: float(v) * units.km / units.m,
        lambda v: [float(v) * units.km / units.m],
    ],
    ids=["in batches", "one by one", "in a list"],
)
def test_the_scale_of_a_unit_is_kept(make_result, function):
    v = np.arange(12.0).reshape(2, 6)
    result = make_result({"v": v}).derive(z=function).predict(y=function)
    for name in "zy":
        np.testing.assert_allclose(result[name].reshape(v.shape), 1000 * v)


def test_a_quantity_with_a_dimension_is_an_error(make_result):
    result = make_result({"v": np.arange(12.0).reshape(2, 6)})
    with pytest.raises(TypeError, match="far has the unit km"):
        result.derive(far=lambda v: v * units.km)
    with pytest.raises(TypeError, match="'y' has the unit km"):
        result.observe(y=[1, 2] * units.km)
