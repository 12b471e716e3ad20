import io
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

pytestmark = pytest.mark.filterwarnings("error")
KINDS = ["trace", "marginal", "pairs", "corner", "autocorrelation"]
NORMAL = np.random.default_rng(0).normal(size=(4, 2000, 2))


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def test_a_trace_marks_the_burn_in_and_a_marginal_its_hdi(make_result):
    result = make_result({"$a$": NORMAL[..., 0]}, warm_up={"$a$": NORMAL[:, :300, 1]})
    trace, marginal = rendered(result.plot()).axes
    assert trace.get_title() == "$a$"
    assert (trace.patches[0].get_x(), trace.patches[0].get_width()) == (-300, 300)
    ends = result.summary().loc["$a$", ["hdi_lower", "hdi_upper"]]
    np.testing.assert_array_equal(marginal.lines[0].get_xdata(), ends)


def test_a_phase_and_its_burn_in_are_drawn_around_zero(make_result):
    phase = (0.2 * NORMAL) % 6
    result = make_result(
        {"a": phase[..., 0]}, warm_up={"a": (phase[..., 1] - 0.5) % 6}, periods={"a": (0, 6)}
    )
    trace, marginal = result.plot().axes
    assert np.abs([*trace.get_ylim(), *marginal.get_xlim()]).max() < 2


def test_autocorrelation_is_that_of_the_draws(make_result):
    result = make_result({"a": NORMAL[:, 1:, 0] + NORMAL[:, :-1, 0]})
    bars = result.plot("autocorrelation").axes[0].patches[0].get_data().values
    np.testing.assert_allclose(bars[:3], [1, 0.5, 0], atol=4.5 * np.sqrt(1.5 / 8000))


def test_a_long_run_is_drawn_with_few_points(make_result):
    result = make_result({"a": np.random.default_rng(0).standard_cauchy((64, 20_000))})
    trace, marginal = result.plot().axes
    assert sum(line.get_xdata().size for line in trace.lines) < 10_000
    assert np.abs(marginal.get_xlim()).max() < 50


@pytest.mark.parametrize("far", [-40, 40])
def test_a_small_far_mode_is_shown(make_result, far):
    result = make_result({"a": NORMAL[..., 0] + far * (NORMAL[..., 1] > 2.2)})
    lower, upper = result.plot("marginal").axes[0].get_xlim()
    assert lower < far < upper


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("draws", [0, 1, 50])
def test_failed_runs_can_be_drawn(make_result, kind, draws):
    z = NORMAL[:, :draws, 0]
    arrays = {"stuck": 0 * z, "k": (1e6 * z).astype(int), "wild": np.where(z > 1, np.inf, 1e200 * z)}
    arrays["far"] = 10**18 + (z > 0)
    figure = rendered(make_result(arrays, problems=["It failed."]).plot(kind))
    assert figure.texts[0].get_text().startswith("Not converged.")


def test_names_pick_panels_and_a_cut_is_announced(make_result):
    result = make_result({"a": NORMAL.reshape(4, 400, 10), "b": NORMAL[:, :400]})
    assert [axes.get_title() for axes in result.plot("marginal", ["a[3]", "b"]).axes] == [
        "a[3]",
        "b[0]",
        "b[1]",
    ]
    assert "8 of 12" in result.plot("pairs").texts[0].get_text()
    with pytest.raises(KeyError, match="'c'"):
        result.plot(names="c")
    with pytest.raises(ValueError, match="'pairs'"):
        result.plot("violin")


@pytest.mark.parametrize(
    "dependent", [lambda a, b: -0.93 * a + 0.37 * b, lambda a, b: a**2 + b, lambda a, b: np.exp(a) * b]
)
def test_pairs_are_those_that_depend_most(make_result, dependent):
    z = np.random.default_rng(0).normal(size=(4, 300, 12))
    z[..., 11] = dependent(z[..., 9], z[..., 11])
    result = make_result({"b": z}, derived={"twice": 2 * z[..., 0]})
    names = {axes.get_xlabel() for axes in result.plot("pairs").axes} - {""}
    assert len(names) == 8
    assert {"b[9]", "b[11]"} < names
    assert "twice" not in names


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("scale", "words"), [(1e308, "run away"), (1e-310, "too near"), (0, "Every draw"), (np.nan, "NaN")]
)
def test_a_sentence_takes_the_place_of_a_blank_panel(make_result, kind, scale, words):
    [axes] = rendered(make_result({"a": scale * np.tanh(NORMAL[..., 0])}).plot(kind)).axes
    assert words in " ".join(axes.texts[0].get_text().split())


def test_a_fixed_entry_is_left_out_of_pairs(make_result):
    result = make_result({"x": np.concatenate([NORMAL, np.full((4, 2000, 1), 0.1)], axis=2)})
    for kind in ("pairs", "corner"):
        assert [axes.get_xlabel() for axes in rendered(result.plot(kind)).axes] == ["", "x[0]", "x[1]"]
    assert "x[2] is left out" in result.plot("corner", "x").texts[0].get_text()


@pytest.mark.parametrize("kind", ["trace", "pairs"])
@pytest.mark.parametrize(("centre", "sd"), [(1500, 0.002), (2459000.5, 1e-5), (0, 1e-9), (-3e20, 1e18)])
def test_ticks_are_written_in_full_and_inside_the_figure(make_result, kind, centre, sd):
    figure = make_result({"a": centre + sd * NORMAL}).plot(kind)
    figure.draw_without_rendering()
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis) if axis.get_visible()):
        assert axis.get_offset_text().get_text() == ""
        written = [float(label.get_text().replace("−", "-")) for label in axis.get_ticklabels()]
        np.testing.assert_allclose(written, axis.get_ticklocs(), 0, max(sd / 100, 1e-12))
    assert figure.bbox_inches.padded(0.01).count_contains(figure.get_tightbbox().corners()) == 4


def test_prob_sets_the_marginals_interval(make_result):
    result = make_result({"a": NORMAL[..., 0]})
    marginal = result.plot(prob=0.8).axes[1]
    assert marginal.texts[0].get_text().startswith("80% HDI")
    ends = result.summary(0.8).loc["a", ["hdi_lower", "hdi_upper"]]
    np.testing.assert_array_equal(marginal.lines[0].get_xdata(), ends)


MIDPOINTS = (np.arange(2000) + 0.5) / 2000


def drawn_prior(make_result, draws, prior, **fields):
    """The prior's mass in each bin as the figure gives it, the bins' edges, and the label."""
    [axes] = rendered(make_result({"a": draws}, prior={"a": prior[None]}, **fields).plot("marginal")).axes
    posterior, drawn = (patch.get_data() for patch in axes.patches[:2])
    factor = float(axes.get_xlabel().partition("× ")[2].replace(",", "") or 1)
    return drawn.values / factor / posterior.values.sum(), drawn.edges, axes.get_xlabel()


@pytest.mark.parametrize(
    ("prior", "draws"),
    [
        (stats.norm(0, 2), NORMAL[..., 0]),
        (stats.norm(0, 10), 15 + 1e-9 * NORMAL[..., 0]),
        (stats.loguniform(1e-12, 1), 1e-9 * np.exp(NORMAL[..., 0] / 10)),
        (stats.uniform(0, 1), stats.norm.cdf(NORMAL[..., 0])),
        (stats.poisson(3), np.rint(5 + NORMAL[..., 0]).astype(int)),
        (stats.randint(0, 10**6), np.rint(5000 + NORMAL[..., 0]).astype(int)),
    ],
)
def test_the_prior_lies_behind_even_a_very_narrow_posterior(make_result, prior, draws):
    mass, edges, _ = drawn_prior(
        make_result, draws, np.random.default_rng(0).permutation(prior.ppf(MIDPOINTS))
    )
    exact = np.diff(prior.cdf(edges))
    # A discrete prior's masses are whole numbers of draws.
    np.testing.assert_allclose(mass, exact, 0.02, 1 / MIDPOINTS.size if exact.max() > 0.1 else 0)


def test_priors_that_are_random_circular_or_far_away(make_result):
    random = np.random.default_rng(1).normal(size=2000)
    mass, edges, _ = drawn_prior(make_result, NORMAL[..., 0] / 5, random)
    np.testing.assert_allclose(mass, np.diff(stats.norm.cdf(edges)), 4 / np.sqrt(2000 / 16))
    mass, edges, _ = drawn_prior(make_result, NORMAL[..., 0] / 5 % 6, 6 * MIDPOINTS, periods={"a": (0, 6)})
    np.testing.assert_allclose(mass, np.diff(edges) / 6, 0.02)
    assert "far tail" in drawn_prior(make_result, NORMAL[..., 0], 50 + random)[2]


EVERYTHING = """
import io, warnings
import numpy as np
import metrowalk as mw
from metrowalk.cli.main import main

z = np.random.default_rng(0).normal(size=(4, 50))
draws = {"a": z, "tiny": 1e-307 * z, "wide": np.exp(150 * z), "huge": 1.7e308 * np.tanh(z), "fixed": 0 * z}
draws |= {"k": (z > 0).astype(int), "phase": z % 6}
prior = {"a": np.linspace(-1e3, 1e3, 50)[None] ** 3}
result = mw.Result(
    draws=draws, log_density=z, evaluations=1, acceptance_rate=0.5, problems=[], evidence=(0.0, 0.1),
    settings={}, periods={"phase": (0, 6)}, prior=prior, log_prior=z,
)
warnings.simplefilter("error", RuntimeWarning)
np.seterr(all="raise")
result = result.derive(same=lambda tiny: tiny).predict(y=lambda rng, a: rng.normal(a), rng=0)
repr(result), result.medians().to_latex(), result.to_dataframe(), result.save("run.nc")
for kind in ("trace", "pairs", "corner"):
    result.plot(kind, ["a", "wide", "huge", "k", "phase"]).savefig(io.BytesIO(), dpi=20, bbox_inches="tight")
assert main(["report", "run.nc", "--report", "run.html", "--show", "a", "wide", "tiny"]) == 0
assert np.geterr()["under"] == "raise"
print(result.summary().loc["a", "ess_bulk"])
"""


def test_raising_errors_and_a_disabled_jit_stop_nothing(make_result, tmp_path):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run(
        [sys.executable, "-c", EVERYTHING], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (0, "")
    compiled = make_result({"a": np.random.default_rng(0).normal(size=(4, 50))}).summary()
    assert float(run.stdout.split()[-1]) == pytest.approx(compiled.loc["a", "ess_bulk"])


def test_raising_errors_stop_no_summary(make_result):
    result = make_result({"tiny": 1e-307 * NORMAL[..., 0], "wide": np.exp(150 * NORMAL[..., 1])})
    expected = result.summary()
    with np.errstate(all="raise"):
        assert result.summary().equals(expected)
        assert len(rendered(result.plot()).axes) == 3
