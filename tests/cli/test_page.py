"""The reports in a real browser: offline, free of errors, fit for a phone, and with labels left as text."""

import io
import re
import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import metrowalk as mw

LABELS = ["</script><script>alert(1)</script>", "<b>$x$</b>", "[bold]", "=1+1", "佐渡"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip(f"there is no browser on PATH: none of {', '.join(names)}")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def open_report(browser, metrowalk, tmp_path):
    """Run a command and open its page at a phone's width. Any error, dialog or request fails the test."""
    page = browser.new_page(viewport={"width": 375, "height": 700})
    url, faults, requests = (tmp_path / "report.html").as_uri(), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(*words, status=0):
        assert metrowalk(*words, "--seed", 0, "--report", "report.html").status == status
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.evaluate(
            "document.images.length && [...document.images].every((i) => i.naturalWidth > 0)"
        )
        # Images are drawn at 150 dots an inch, and text of 10 points must stay 9 pixels high.
        scales = page.evaluate("[...document.images].map((i) => i.clientWidth / i.naturalWidth)")
        assert min(scales) * 150 * 10 / 72 > 9
        return page

    yield open_report
    page.close()
    assert faults == []
    assert {request for request in requests if not request.startswith("data:")} == {url}


def chances(page):
    return [float(text) for text in page.locator(".chance").all_inner_texts()]


def test_the_slider_shows_the_exact_distribution(open_report):
    page = open_report("islands")
    assert chances(page) == [0, 0, 0, 1, 0, 0, 0]
    page.focus("#time")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#time-shown") == "3"
    assert chances(page) == pytest.approx([0, 1 / 8, 7 / 64, 129 / 320, 9 / 80, 1 / 4, 0], abs=5e-5)
    assert page.inner_text("#distance") == "0.352"
    widths = [bar.bounding_box()["width"] for bar in page.locator(".bar").all()]
    assert widths[5] == pytest.approx(2 * widths[1], abs=1)
    assert widths[1] > 10
    page.keyboard.press("End")
    assert page.inner_text("#time-shown") == "99"
    assert chances(page) == pytest.approx([i / 28 for i in range(1, 8)], abs=6e-5)


def test_a_long_chain_is_binned_and_settles(open_report):
    page = open_report("islands", "--weights", ",".join(["1"] * 100), "--steps", 1000)
    assert page.locator(".name").all_inner_texts()[::33] == ["1 to 3", "100"]
    page.focus("#time")
    page.keyboard.press("End")
    assert float(page.inner_text("#distance")) < 0.01
    assert chances(page) == pytest.approx([0.03] * 33 + [0.01], abs=0.001)


@pytest.mark.parametrize("command", [["islands", "--explain", 2], ["proportion", "--compare", *LABELS[:2]]])
def test_labels_stay_text(open_report, write, command):
    rows = "".join(f"{label},{at},{at},9\n" for at, label in enumerate(LABELS, 1))
    path = write("labels.csv", f"name,population,successes,trials\n{rows}")
    page = open_report(command[0], path, *command[1:])
    assert page.locator("tbody th").all_inner_texts() == LABELS
    assert LABELS[1] in page.inner_text("pre")
    assert page.locator("b").count() == 0


def test_the_page_of_a_model(open_report, coin_model):
    page = open_report("sample", coin_model)
    assert page.inner_text(".verdict").startswith("Converged")
    assert page.locator("tbody th").all_inner_texts() == ["theta"]


def printed(page):
    """The pages of a print on A4, with the browser's default of no backgrounds."""
    pypdf = pytest.importorskip("pypdf")
    return pypdf.PdfReader(io.BytesIO(page.pdf(format="A4"))).pages


@pytest.fixture
def twelve(make_result):
    """A saved run whose only dependent pair is the tenth and the twelfth parameter."""
    z = np.random.default_rng(0).normal(size=(12, 4, 800))
    z[11] = -0.93 * z[9] + np.sqrt(1 - 0.93**2) * z[11]
    draws = {f"coefficient_of_the_term_{i}": 1500 + 1e-3 * each for i, each in enumerate(z)}
    return make_result(draws)


def test_twelve_parameters_print_whole_and_show_the_pair_that_matters(open_report, twelve):
    twelve.save("run.nc")
    page = open_report("report", "run.nc")
    rows = [row.split() for row in page.locator("tbody tr").all_inner_texts()]
    assert np.shape(rows) == (12, 9)
    text = "".join(unicodedata.normalize("NFKC", printed(page)[0].extract_text()).split())
    assert all("".join(row) in text for row in rows)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, less its margins.
    last = page.locator("tbody td").last.bounding_box()
    assert last["x"] + last["width"] <= 688

    first = page.locator("#pairs figcaption").first.inner_text()
    assert re.fullmatch(r"\w+_9 and \w+_11: rank correlation -0\.9\d", first)
    assert "--show" in page.inner_text("main")
    assert "names=" not in page.inner_text("main")


def test_show_picks_the_figures_and_prob_reaches_them(open_report, twelve):
    twelve.save("run.nc")
    names = list(twelve)[2:4]
    page = open_report("report", "run.nc", "--prob", 0.8, "--show", *names)
    assert page.locator("h3").all_inner_texts() == names
    assert page.inner_text("#pairs").startswith(" and ".join(names))
    assert page.locator("img[alt*='80% HDI']").count() == 2


def test_the_islands_print_with_bars_and_marks(open_report):
    page = open_report("islands")
    page.focus("#time")
    page.keyboard.press("End")
    drawing = b"".join(each.get_contents().get_data() for each in printed(page)).decode("latin-1")
    colours = [
        tuple(round(255 * float(c)) for c in rgb) for rgb in re.findall(r"(\S+) (\S+) (\S+) rg", drawing)
    ]
    assert colours.count((0x00, 0x72, 0xB2)) >= 7
    assert colours.count((0xE6, 0x9F, 0x00)) >= 7


def test_the_slider_marks_and_stops_at_a_late_burn_in(open_report):
    burn_in = mw.FiniteChain(np.ones(30)).burn_in(0)
    page = open_report("islands", "--weights", ",".join(["1"] * 30), "--start", 1, "--steps", 1000)
    mark = page.locator("#burn-in-mark")
    mark.scroll_into_view_if_needed(timeout=1000)
    box = mark.bounding_box()
    page.mouse.click(box["x"] + 1, box["y"] + box["height"] / 2)
    at_the_mark = int(page.input_value("#time"))
    page.click("#burn-in")
    assert abs(int(page.input_value("#time")) - at_the_mark) <= 1
    assert int(page.inner_text("#time-shown")) == burn_in + 1 > 500
    assert "end of the burn-in" in page.inner_text("#stage")


LEFT_EDGES = """(element, [line, names]) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), letters = [];
    while (walker.nextNode()) {
        for (let i = 0; i < walker.currentNode.length; i++) letters.push([walker.currentNode, i]);
    }
    return names.map((name) => {
        const [node, at] = letters[element.textContent.indexOf(name, element.textContent.indexOf(line))];
        const range = new Range();
        range.setStart(node, at);
        range.setEnd(node, at + 1);
        return range.getBoundingClientRect().left;
    });
}"""


def test_hebrew_names_keep_their_places_and_a_clear_winner_comes_first(open_report, write):
    old, new = "ישן", "חדש 2"
    path = write("groups.csv", f"group,successes,trials\n{old},20,200\n{new},140,200\n")
    page = open_report("proportion", path, "--encoding", "utf-8", "--ess", 1000)
    for line, parts in ((f"{old} - ", [old, " - ", new, ": mean"]), ("P(", [new, " > ", old])):
        edges = page.locator("pre").evaluate(LEFT_EDGES, [line, parts])
        assert edges == sorted(edges)
    assert f"{new} is higher than {old} is over 99%" in page.inner_text(".verdict")
    assert page.inner_text("pre").startswith(f"P({new} > {old}) is over 0.999")


def test_a_japanese_name_takes_two_lines_on_a_phone(open_report, make_result):
    z = np.random.default_rng(0).normal(size=(4, 100))
    make_result({"東京都千代田区の新しい版の係数": z, "a": z}).save("run.nc")
    long, short = (
        row.bounding_box()["height"] for row in open_report("report", "run.nc").locator("tbody tr").all()
    )
    assert long < 2 * short


@pytest.mark.parametrize("count", [7, 300])
def test_any_group_can_be_found(open_report, count):
    one = mw.proportion({"a": 14}, 20, draws=300, rng=0)
    first = np.flatnonzero(one.curve_theta == 0)[1]
    replace(
        one,
        draws={"theta": one["theta"].repeat(count, axis=2)},
        labels={"theta": [f"Café {i}" for i in range(count)]},
        **{
            name: getattr(one, name).repeat(count)
            for name in ("successes", "trials", "modes", "log_evidences")
        },
        **{
            name: np.r_[getattr(one, name)[:first], np.tile(getattr(one, name)[first:], count)]
            for name in ("curve_theta", "curve_log_density")
        },
    ).save("run.nc")
    page = open_report("report", "run.nc", "--show", "Café 5")
    assert "The prior, the likelihood" not in page.inner_text("main")
    assert page.locator("h3").all_inner_texts() == ["theta[Café 5]"]
    assert page.locator("tbody .span").count() == count
    if count > 250:
        page.locator("tbody tr").last.evaluate("(row) => row.scrollIntoView({block: 'end'})")
        assert 0 <= page.locator("thead th").nth(1).bounding_box()["y"] < 700
        page.fill("#search", "cafe 299")
        assert page.locator("tbody th:visible").all_inner_texts() == ["Café 299"]


def test_a_runaway_gets_a_sentence(open_report, make_result):
    z = np.random.default_rng(0).random((4, 100))
    make_result({"rate": 1.7e308 * z, "fixed": 0 * z + 2.5, "fine": z}, problems=["It ran away."]).save(
        "run.nc"
    )
    strips = open_report("report", "run.nc", status=3).locator(".strip").all()
    assert [strip.locator("img").count() for strip in strips] == [0, 0, 3]
    assert "run away to 1.7e+308" in strips[0].inner_text()
    assert "Every draw is 2.5" in strips[1].inner_text()


def test_a_run_with_priors_shows_them_and_its_evidence(open_report, make_result):
    x = np.random.default_rng(0).normal(size=(4, 200, 2))
    quantiles = stats.norm(0, 10).ppf((np.arange(2000) + 0.5) / 2000)
    prior = np.column_stack([quantiles, np.full(2000, np.nan)])[None]
    make_result({"x": x}, prior={"x": prior}, log_prior=x[..., 0], labels={"x": ["a", "b"]}).save("run.nc")
    page = open_report("report", "run.nc")
    assert "Log evidence -1.50 ± 0.01" in " ".join(page.inner_text("dl").split())
    [image] = page.locator("img[alt*='prior']").all()
    assert image.get_attribute("alt").startswith("The draws of a,")
