"""Users' names in figures: distinct, inside the image, in a font that has them, and in their own place."""

import io

import numpy as np
import pytest
from matplotlib import font_manager

import metrowalk as mw

pytestmark = pytest.mark.filterwarnings("error")  # A missing glyph warns.

Z = np.random.default_rng(0).normal(size=(4, 100))
LONG = "A WIDE AND VERY LONG NAME OF A TREATMENT ARM {}, AS WRITTEN IN THE MEMO OF MARCH"
FOREIGN = ["서울", "重庆", "दिल्ली"]


def drawn_names(make_result, names):
    """Each kind of figure, and the names as it draws them."""
    figure = make_result(dict.fromkeys(names, Z)).plot("marginal")
    yield figure, [axes.get_title() for axes in figure.axes]
    figure = mw.FiniteChain(dict.fromkeys(names, 1)).walk(9, rng=0).plot()
    yield figure, [label.get_text() for label in figure.axes[2].get_xticklabels()]
    figure = mw.proportion(dict.fromkeys(names, 1), 2, ess=400, rng=0).plot()
    yield figure, [text.get_text().removesuffix(": 1 of 2") for text in figure.legends[0].texts]


def test_long_names_keep_what_tells_them_apart(make_result):
    names = [LONG.format("ONE"), LONG.format("TWO"), f"{'x' * 300} low", f"{'x' * 300} high"]
    for figure, labels in drawn_names(make_result, names):
        assert all(word in label for word, label in zip(["ONE", "TWO", "low", "high"], labels, strict=True))
        figure.draw_without_rendering()
        assert figure.bbox_inches.padded(0.01).count_contains(figure.get_tightbbox().corners()) == 4


@pytest.fixture
def system_fonts(monkeypatch):
    """A list of files that stands for the fonts of this machine."""
    from metrowalk.report import fonts

    paths = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    caches = (fonts._system_fonts, fonts._system_family)
    for cache in caches:
        cache.cache_clear()
    yield paths
    for cache in caches:
        cache.cache_clear()


def test_names_that_no_font_has_are_spelled_in_latin_letters(make_result, system_fonts):
    for figure, labels in drawn_names(make_result, [*FOREIGN, "SeoUl"]):
        assert labels == ["SeoUl (1)", "ZhongQing", "dilli", "SeoUl (2)"]
        figure.savefig(io.BytesIO(), dpi=30)


def test_a_font_of_the_system_is_found_and_used(make_result, system_fonts, tmp_path):
    from fontTools.ttLib import TTFont

    font = TTFont(font_manager.findfont("DejaVu Serif"))
    for table in font["cmap"].tables:
        if table.isUnicode():
            table.cmap |= dict.fromkeys(map(ord, "".join(FOREIGN)), "A")
    for record in font["name"].names:
        record.string = record.toUnicode().replace("DejaVu", "Stand-in")
    font.save(tmp_path / "font.ttf")
    (tmp_path / "damaged.ttf").write_text("not a font")
    system_fonts += [str(tmp_path / "damaged.ttf"), str(tmp_path / "font.ttf")]
    for figure, labels in drawn_names(make_result, FOREIGN):
        assert labels == FOREIGN
        figure.savefig(io.BytesIO(), dpi=30)


def test_a_hebrew_name_stays_left_of_its_counts():
    from matplotlib.textpath import TextPath

    text = mw.proportion({"ישן": 1, "חדש": 2}, 2, ess=400, rng=0).plot().legends[0].texts[0].get_text()
    name, whole = (TextPath((0, 0), each, size=10).vertices for each in ("ישן", text))
    np.testing.assert_allclose(whole[: len(name)], name, atol=0.01)


def test_a_figure_names_each_of_61_groups():
    names = [f"shop {i}" for i in range(61)]
    figure = mw.proportion(dict.fromkeys(names, 1), 2, ess=400, rng=0).plot()
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == names
