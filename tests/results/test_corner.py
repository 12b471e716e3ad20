"""The corner plot's regions hold what they claim, and its titles, true values and layers are right."""

import io

import numpy as np
import pytest
from scipy import stats

pytestmark = pytest.mark.filterwarnings("error")

SIZE = 8000
Z = np.random.default_rng(0).normal(size=(3, 4, SIZE // 4))
FRESH = np.random.default_rng(1).normal(size=(3, 20_000))
TARGETS = {
    "normal": lambda a, b, c: (a, 0.6 * a + 0.8 * b),
    "thin ridge": lambda a, b, c: (1500 + a, 1e-9 * (a + 1e-3 * b)),
    "banana": lambda a, b, c: (a, a**2 + 0.5 * b),
    "two modes": lambda a, b, c: (a + 30 * (c > 0.5), b - 20 * (c > 0.5)),
    "bounded": lambda a, b, c: (abs(a), stats.norm.cdf(b)),
    "wide integer": lambda a, b, c: (np.rint(20 * a).astype(int), b),
    "integer and real": lambda a, b, c: (np.rint(2 * a).astype(int), a + b),
}


def outlines(result):
    """The 95% and the 68% region of the only pair."""
    return [patch.get_path() for patch in result.plot("corner").axes[1].patches]


def share_inside(outline, x, y):
    """Each ring is asked in turn, so that a hole counts as outside."""
    rings = [type(outline)(ring) for ring in outline.to_polygons()]
    return np.mean(sum(ring.contains_points(np.column_stack([x, y])) for ring in rings) % 2)


def area(outline):
    return abs(sum(np.sum(r[:-1, 0] * r[1:, 1] - r[1:, 0] * r[:-1, 1]) / 2 for r in outline.to_polygons()))


@pytest.fixture(autouse=True)
def exact_outlines():
    import matplotlib

    with matplotlib.rc_context({"path.simplify": False}):  # It takes the units for pixels.
        yield


@pytest.mark.parametrize("target", TARGETS)
def test_regions_hold_their_share_of_fresh_draws(make_result, target):
    result = make_result(dict(zip("xy", TARGETS[target](*Z), strict=True)))
    for outline, share in zip(outlines(result), (0.95, 0.68), strict=True):
        error = np.sqrt(share * (1 - share) * (1 / SIZE + 1 / FRESH.shape[1]))
        assert abs(share_inside(outline, *TARGETS[target](*FRESH)) - share) < 4 * error


@pytest.mark.parametrize(
    ("target", "unit", "pieces"),
    [("normal", 0.8, 1), ("thin ridge", 1e-12, 1), ("two modes", 2 * np.sqrt(0.2133), 2)],
)
def test_regions_are_as_small_and_smooth_as_the_exact_ones(make_result, target, unit, pieces):
    """The area is -2π √det log(1 - share). For two of weights p and q, -4π log((1 - share) / 2√(pq))."""
    result = make_result(dict(zip("xy", TARGETS[target](*Z), strict=True)))
    for outline, share in zip(outlines(result), (0.95, 0.68), strict=True):
        exact = -2 * np.pi * (unit * np.log(1 - share) if pieces == 1 else 2 * np.log((1 - share) / unit))
        error = np.sqrt(share / (1 - share) / SIZE) / -np.log(1 - share)
        assert area(outline) == pytest.approx(exact, rel=4 * error, abs=0)
        assert len(outline.to_polygons()) == pieces


def test_a_region_reaches_a_bound_without_sagging(make_result):
    inner = outlines(make_result({"x": Z[0], "y": stats.norm.cdf(Z[1])}))[1]
    x = np.linspace(-2, 2, 1000)
    widths = [4 * share_inside(inner, x, np.full_like(x, y)) for y in (0.002, 0.998)]
    assert widths == pytest.approx([2, 2], abs=0.3)


def test_two_integers_get_whole_cells(make_result):
    x, y = (Z[0] > 1).astype(int), (Z[1] > 1.5).astype(int)  # The cells hold 79%, 15%, 6% and 1%.
    assert [area(each) for each in outlines(make_result({"x": x, "y": y}))] == pytest.approx([3, 1], abs=0.1)


def test_titles_and_true_values(make_result):
    result = make_result({"$a$": 3 + Z[0], "phase": Z[1] / 5 % 6}, periods={"phase": (0, 6)})
    figure = result.plot("corner", truths={"$a$": 20, "phase": 5.9})
    figure.savefig(io.BytesIO(), dpi=30)
    first, pair, _ = figure.axes
    median, plus, minus = result.medians().formatted().loc["$a$"]
    assert first.get_title() == f"\\$a\\$\n${median}^{{+{plus}}}_{{-{minus}}}$"
    assert pair.lines[0].get_ydata()[0] == pytest.approx(-0.1)
    assert pair.lines[1].get_xdata()[0] == 20 < pair.get_xlim()[1]
    vector = make_result({"x": np.moveaxis(Z[:2], 0, 2)}).plot("corner", truths=[0.5, None])
    assert [len(axes.lines) for axes in vector.axes] == [1, 1, 0]


def test_results_are_overlaid_by_name(make_result):
    periods = {"phase": (0, 6)}
    small = make_result({"a": Z[0], "phase": (0.2 + Z[1] / 10) % 6}, periods=periods)
    large = make_result({"phase": (Z[1] / 10 - 0.2) % 6, "w": Z[2], "a": 10 + Z[0]}, periods=periods)
    figure = small.plot("corner", others={"_large": large}, label="small", symbols={"w": r"$\omega$"})
    figure.savefig(io.BytesIO(), dpi=30)
    assert [text.get_text() for text in figure.legends[0].texts] == ["small", "_large"]
    assert [axes.get_xlabel() for axes in figure.axes[3:]] == ["a", "phase", r"$\omega$"]
    assert [len(axes.patches) for axes in figure.axes] == [2, 4, 2, 2, 2, 1]
    pair = figure.axes[1]
    assert pair.get_xlim()[0] < -3 < 13 < pair.get_xlim()[1]
    assert np.abs(pair.get_ylim()).max() < 1
    assert len(small.plot("corner", ["w", "a"], others={"large": large}).axes) == 3


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"truths": {"c": 1}}, KeyError, "No quantity is named 'c'"),
        ({"truths": {"a": [1, 2]}}, ValueError, "2 values for 'a', which has 1"),
        ({"truths": {"a": "one"}}, TypeError, "numbers"),
        ({"truths": [1, 2]}, TypeError, "map names to values"),
        ({"others": [None]}, TypeError, "map labels to results"),
        ({"symbols": {"c": "$c$"}}, ValueError, "'c'"),
        ({"names": ["a", "c"]}, KeyError, "'c'"),
        ({"names": []}, ValueError, "empty"),
        ({"kind": "pairs", "truths": {"a": 1}}, ValueError, "truths is for"),
    ],
)
def test_bad_options_are_named(make_result, options, error, message):
    with pytest.raises(error, match=message):
        make_result({"a": Z[0], "b": Z[1]}).plot(**{"kind": "corner", **options})


def test_turned_labels_keep_clear_of_the_next_panels(make_result):
    u = stats.norm.cdf(Z)
    figure = make_result({"a": 30_001 * u[0] - 0.5, "b": 0.201 * u[1] - 0.1005, "c": Z[2]}).plot("corner")
    figure.draw_without_rendering()
    lowest = [axes for axes in figure.axes if axes.xaxis.get_visible()]
    places = [
        [axes.transData.transform((x, 0))[0] / figure.dpi for x in axes.get_xticks()] for axes in lowest
    ]
    assert min(map(len, places)) >= 2
    assert np.diff(np.concatenate(places)).min() > 0.25  # Inches.
