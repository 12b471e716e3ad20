"""The shared table reader gives the clean file's values, or names the line and the flag."""

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metrowalk.cli.tables import sheets
from metrowalk.cli.tables.populations import read_populations
from metrowalk.cli.tables.table import ReadOptions
from metrowalk.cli.tables.trials import TrialColumns, read_trials

ISLANDS = {"Rügen": 1234567.0, "Föhr": 8200.0, "Sylt": 2.5}


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def islands(path, name=None, population=None, **options):
    return read_populations(path, ReadOptions(**options), name, population)[0]


def trials(path, **chosen):
    counts = read_trials(path, ReadOptions(), TrialColumns(**chosen))
    return counts.groups, counts.successes, counts.trials


BODY = "Rügen,1234567\nFöhr,8200\nSylt,2.5\n"


@pytest.mark.parametrize(
    "text",
    [
        "island,population\n" + BODY,
        BODY,
        "Ort,Anzahl\n" + BODY,
        "V1,V2 2020 (in 1000)\n" + BODY,
        "Islands of the north\n\n ISLAND , Population (2020) \n" + BODY,
        "Population,\n,\nOrt,Anzahl\n" + BODY,
        "# Exported: today, by hand\nOrt,Anzahl\n" + BODY,
        "Exported,2020\nRows,3\nisland,population\n" + BODY,
        "Details,Values\nisland,population\n,(people)\n" + BODY,
        "island,population\n" + BODY + "Total,1242769.5\n,\nSource: a census, 2020\n",
        "island,population\nTotal,1242769.5\n" + BODY,
        "island,population\n" + BODY + ",1242769.5\n",
        "```csv\nisland,population\n" + BODY + "```\n",
        ("island,population\n" + BODY).replace("\n", "\r"),
        ("island,population\n" + BODY).replace("\n", ",\r\n\r\n"),
        ("island,population\n" + BODY).replace(",", "\t"),
        "sep=|\n" + BODY.replace(",", "|"),
        'island,population\nRügen,"1,234,567"\nFöhr,"8,200"\nSylt,2.5\n',
        "Inseln, 2020\nStand: Mai, 2020\nInsel;Einwohner, gesamt\nRügen;1.234.567\nFöhr;8.200\nSylt;2,5\n",
        "Rügen;1234567,0\nFöhr;8200,0\nSylt;2,5\n",
        "island;population\nRügen;1\xa0234\u202f567\nFöhr;8'200\nSylt;2,50\n",
        "population,area,island\n1.234567E+06,9,Ru\u0308gen\n８２００,8,Föhr\n2.5,7,Sylt\n",
        '"","Ort","Anzahl"\n"1","Rügen",1234567\n"2","Föhr",8200\n"3","Sylt",2.5\n',
        "island,population,remark\nRügen,1234567,total of two parts\nFöhr,8200,\nSylt,2.5,\n",
        "island,population,tags\nRügen,1234567,a;b\nFöhr,8200,c;d\nSylt,2.5,e;f\n",
    ],
)
def test_layouts_give_the_clean_result(save, text):
    assert list(islands(save(text)).items()) == list(ISLANDS.items())


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *[(encoding, "佐渡島") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp932")],
        ("cp1252", "São Miguel"),
        ("cp1252", "Rügen"),
    ],
)
def test_encodings(save, encoding, name):
    assert islands(save(f"island,population\n{name},5\nB,7\n", encoding)) == {name: 5, "B": 7}


def test_other_encoding_by_name(save):
    assert islands(save("island,population\nСахалин,5\n", "cp1251"), encoding="cp1251") == {"Сахалин": 5}


@pytest.mark.parametrize(
    "text", ["height\n1.5\n2\n", "1.5\n2\n", "weight\n1,5\n2,0\n", "1,5\n2\n", "w\n1.5%\n2%\n"]
)
def test_single_column(save, text):
    assert islands(save(text)) == {1: 1.5, 2: 2}


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ("island;population\nA;5\nB;1.234\n", "line 3.*--decimal", {"decimal": ","}, {"A": 5, "B": 1234}),
        ("island\tpopulation\nA\t1,234\n", "line 2.*--decimal", {"decimal": ","}, {"A": 1.234}),
        ("1,5\n2,5\n", "line 1.*--delimiter", {"delimiter": ","}, {1: 1, 2: 2}),
        ("Ort,2020\nA,5\n", "line 1.*--header-line", {"header_line": 1}, {"A": 5}),
        ("island,population\nA,5\nTotal,9\n", "line 3.*--totals", {"totals": "keep"}, {"A": 5, "Total": 9}),
        ("island,area,people\nA,5,7\n", "2 columns.*--population", {"population": "People"}, {"A": 7}),
        ("island,pop 2010,pop 2020\nA,5,7\n", "2 columns.*--population", {"population": "3"}, {"A": 7}),
    ],
)
def test_ambiguous_files_name_the_flag_that_settles_them(save, text, message, options, expected):
    with pytest.raises(ValueError, match=message):
        islands(save(text))
    if options == {"delimiter": ","}:
        options = {**options, "population": "1"}
    assert islands(save(text), **options) == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("A,n/a\nB,2\n", "line 2: 'n/a' .* not a number"),
        ("A,1\nB,\n", "line 3: the empty cell"),
        ("A,1\nB\n", "line 3: the empty cell"),
        ("A,1\nB,#N/A\n", "line 3: '#N/A'"),
        ("A,1\nB,inf\n", "line 3: 'inf'"),
        ("A,1\nB,1e999\n", "line 3.*too large"),
        ("A,1\nB,-2\n", "line 3.*negative"),
        ('"A\nB",1\nC,x\n', "line 4: 'x'"),
        ("A,953,207\nB,2\n", "line 2: 3 values for 2 columns"),
        ('A,1.5\nB,"2,5"\n', "line 3.*different decimal marks"),
        ('A,1\n"B,2\nC,3\n', "line 3: a quotation mark"),
        ("A,1\nA,2\n", "line 3: 'A' is also on line 2"),
        ("A,1\n,2\n", "line 3.*no name"),
        ("", "no rows below its header"),
    ],
)
def test_bad_rows_are_named(save, body, message):
    with pytest.raises(ValueError, match=message):
        islands(save("island,population\n" + body))


@pytest.mark.parametrize(
    ("above", "names", "below"),
    [
        ("", ["#1", "#2", "C"], ""),
        ("", ["# 1", "#b", "#3"], ""),
        ("", ["*A", "sep=B", "†C"], ""),
        ("", ["Source: A", "B", "Note: C"], ""),
        ("# Census, as revised\n", ["#1", "B", "* C"], "Quelle: Amt\n"),
        ("# Ort,Anzahl\n", ["#1", "#2", "#3"], ""),
        ("Ort,Anzahl\n", ["#1", "B", "Source: C"], "\nFrom the census\nof last year\n"),
        ("A title\n\n", ["A", "B", "Sources"], "Källa: SCB, 2020\n* revised\n"),
    ],
)
def test_a_row_with_a_value_is_never_a_comment(save, above, names, below):
    expected = dict(zip(names, (10, 20, 30 if ":" in names[-1] else 2030), strict=True))
    body = "".join(f"{name},{value}\n" for name, value in expected.items())
    assert islands(save(above + body + below)) == expected


def test_marked_rows_of_trials_are_data(save):
    assert trials(save("#1,yes\n#2,no\nC,yes\n"), outcome="2") == (None, [2], [3])
    assert trials(save("#1,6,8\nB,2,7\n"), successes="2", trials="3") == (["#1", "B"], [6, 2], [8, 7])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A,n/a\nB,2\nC,3\n", "line 1: 'n/a'"),
        ("A,\nB,2\nC,3\n", "line 1.*--header-line"),
        ("A,about 170\nB,2\n", "line 1.*--header-line"),
        ("A,#DIV/0!\nB,2\n", "line 1.*--header-line"),
        ("#1,2020\nB,2\n", "line 1.*--header-line"),
        ("A,1\nB,2\nSource Island,\n", "line 3: the empty cell"),
        ("*A,1\n*B,2\n*C,\n", "line 3: the empty cell"),
    ],
)
def test_an_island_at_either_end_never_vanishes(save, text, message):
    with pytest.raises(ValueError, match=message):
        islands(save(text))


def test_unquoted_thousands_under_a_trailing_comma(save):
    with pytest.raises(ValueError, match=r"line 2.*no name"):
        islands(save("island,population,\nA,953,207,\nB,5,\n"))


def test_a_last_island_that_equals_the_sum_is_kept(save):
    assert list(islands(save("island,population\nA,1\nB,1\nC,2\nD,4\n")).values()) == [1, 1, 2, 4]


@pytest.mark.parametrize("text", ["", " \n,\n"])
def test_an_empty_file(save, text):
    with pytest.raises(ValueError, match="is empty"):
        islands(save(text))


def test_a_file_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="over the limit"):
        islands(save(BODY))


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["A title"], [], [None, "Island", "Population"], [None, "A", 1.234], [None, 7, "2"]]:
        sheet.append(row)
    book.save(path := tmp_path / "book.XLSX")
    assert islands(path) == {"A": 1.234, "7": 2}
    with pytest.raises(ValueError, match="--sheet one of: Sheet, Data"):
        islands(path, sheet="Other")
    path.write_text("island,population\n")
    with pytest.raises(ValueError, match="not a workbook"):
        islands(path)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    cents=st.lists(st.integers(0, 10**11), min_size=1, max_size=5),
    style=st.sampled_from(
        [(",", ",", "."), (";", ".", ","), (";", " ", ","), ("\t", ",", "."), (";", "", ".")]
    ),
    title=st.sampled_from(["", "A title\n\n", "Islands, 2020; draft\n"]),
)
def test_any_numbers_in_any_convention(tmp_path_factory, cents, style, title):
    delimiter, thousands, decimal = style
    marks = str.maketrans({",": thousands, ".": decimal})
    cells = [f"{value / 100:,.2f}".translate(marks) for value in cents]
    rows = [
        f"i{at}{delimiter}" + (f'"{cell}"' if delimiter in cell else cell) for at, cell in enumerate(cells)
    ]
    path = tmp_path_factory.getbasetemp() / "property.csv"
    path.write_text(f"{title}island{delimiter}population\n" + "\n".join(rows))
    assert list(islands(path).values()) == [value / 100 for value in cents]


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("group,successes,trials\nA,6,8\nB,2000,7500\n", {}),
        ("Coin;Heads;Flips\nA;6;8\nB;2.000;7.500\nTotal;2.006;7.508\n", {}),
        ("g,won,of\nA,1,3\nB,2000,7500\nA,5,5\n", {"successes": "WON", "trials": "of", "group": "g"}),
        ("A,6.0,8.0\nB,2e3,7500\n", {"successes": "2", "trials": "3"}),
    ],
)
def test_counts(save, text, chosen):
    assert trials(save(text), **chosen) == (["A", "B"], [6, 2000], [8, 7500])


def test_counts_pooled_or_unlabelled(save):
    path = save("successes,trials\n6,8\n2,7\n")
    assert trials(path) == (["line 2", "line 3"], [6, 2], [8, 7])
    assert trials(path, pool=True) == (None, [8], [15])


@pytest.mark.parametrize(
    ("row", "message"),
    [("9,8", "more than the 8 trials"), ("-1,8", "negative"), ("1.5,8", "not a whole"), (",8", "empty cell")],
)
def test_bad_counts(save, row, message):
    with pytest.raises(ValueError, match=f"line 3: .*{message}"):
        trials(save(f"successes,trials\n1,2\n{row}\n"))


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("outcome\n1\n0\n1.0\n", {}),
        ("yes\nNo\n YES\n", {}),
        ("success\nTRUE\nfalse\nTrue\n", {}),
        ("success\nfailure\nsuccess\n", {}),
        ("Trial log, day 2\noutcome\n1\n0\n1\n", {}),
        ("id,outcome\n1,1\n2,0\n3,1\nTotal,2\n", {}),
        ("flip\nHeads\ntails\nheads\n", {"success": ["heads"]}),
        ("y\nn\ny\n", {}),
        ("outcome,remark\n1,\n1,\n0,total loss\n", {}),
        ("treatment,yes\ncontrol,no\ncontrol,yes\n", {"outcome": "2"}),
        ("outcome,count\nyes,2\nno,1\n", {"frequency": "count"}),
        ("n,success\n1,1\n2,0\n3,1\n", {"outcome": "success"}),
        ("heads\ntails\nheads\n", {"success": ["heads"]}),
        ("id,relapse\n1,no\n2,yes\n3,no\n", {"outcome": "relapse", "success": ["no"]}),
        ("flip\n2\n1\n2\n", {"success": ["2"], "failure": ["1"]}),
    ],
)
def test_outcomes(save, text, chosen):
    assert trials(save(text), **chosen) == (None, [2], [3])


@pytest.mark.parametrize("chosen", [{}, {"success": ["yes"]}])
def test_unknown_outcomes_are_listed_and_never_failures(save, chosen):
    path = save("group,outcome\nA,yes\nA,\nNA,no\nA,maybe\nNA,NA\nC,\n")
    counts = read_trials(path, ReadOptions(), TrialColumns(group="group", **chosen))
    assert (counts.groups, counts.successes, counts.trials) == (["A", "NA", "C"], [1, 0, 0], [1, 1, 0])
    assert counts.lines_left_out == [3, 5, 6, 7]
    assert "4 of 6 rows" in counts.notes[0]
    assert "3 (empty), 5 (maybe)" in counts.notes[0]


def test_empty_outcomes_in_a_single_column_are_listed(save):
    counts = read_trials(save('outcome\n1\n""\n0\n\n1\n\n'), ReadOptions(), TrialColumns())
    assert (counts.successes, counts.trials, counts.lines_left_out) == ([2], [3], [3, 5])


@pytest.mark.parametrize(
    ("values", "chosen", "flag"),
    [
        ("1 2 1", {}, "--success"),
        ("M F F", {}, "--success"),
        ("heads tails tials", {"success": ["heads"]}, "--failure"),
        ("heads tails", {"success": ["head"]}, "none is 'head'"),
    ],
)
def test_unclear_outcomes_are_refused(save, values, chosen, flag):
    with pytest.raises(ValueError, match=f"line .*{flag}"):
        trials(save("outcome\n" + values.replace(" ", "\n")), **chosen)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("outcome,count\nyes,2\nno,1\n", "--frequency none or --frequency 'count'"),
        ("n,success\n1,1\n2,0\n3,1\n", "--successes or --outcome"),
    ],
)
def test_a_table_of_either_kind_is_refused(save, text, flags):
    with pytest.raises(ValueError, match=flags):
        trials(save(text))


TALLY = "drug,yes,140\ndrug,no,60\nplacebo,yes,20\nplacebo,no,180\n"


@pytest.mark.parametrize("group", ["group", None])
@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("group,outcome,patients\n" + TALLY, "patients"),
        ("group,outcome,人数\n" + TALLY + "Total,,400\n", "人数"),
        ("group,outcome,x\n" + TALLY.replace("140", "100") + "drug,yes,40\n", "x"),
        ("k2,outcome,group\n140,1,drug\n60,0,drug\n20,1,placebo\n180,0,placebo\n", "k2"),
        (
            ",group,outcome,x,share,remark\n1,drug,yes,140,70,a\n2,drug,no,60,30,b\n"
            "3,placebo,yes,20,10,c\n4,placebo,no,180,90,d\n",
            "x",
        ),
        (
            "site,group,cured,outcome,x\n1,drug,cured,yes,100\n1,drug,ill,no,60\n2,drug,cured,yes,40\n"
            "1,placebo,cured,yes,20\n1,placebo,ill,no,90\n2,placebo,ill,no,90\n",
            "x",
        ),
        (
            "day,group,outcome,x\n"
            + "".join(f"d{day},drug,yes,2\n" for day in range(70))
            + "".join(f"d{day},placebo,no,3\n" for day in range(60))
            + "".join(f"d{day},drug,no,6\nd{day},placebo,yes,2\n" for day in range(10)),
            "x",
        ),
    ],
    ids=["plain", "total", "two batches", "reversed", "more columns", "strata", "long and sparse"],
)
def test_a_tally_is_known_by_its_shape(save, text, column, group):
    with pytest.raises(ValueError, match=f"--frequency none or --frequency '{column}'"):
        trials(save(text), group=group)
    expected = (["drug", "placebo"], [140, 20], [200, 200]) if group else (None, [160], [400])
    assert trials(save(text), group=group, frequency=column) == expected


def test_a_tally_with_no_header_or_with_totals_for_each_outcome(save):
    with pytest.raises(ValueError, match="--frequency 3"):
        trials(save(TALLY), outcome="2")
    assert trials(save(TALLY), outcome="2", frequency="none") == (None, [2], [4])
    with pytest.raises(ValueError, match=r"line 5.*--totals"):
        trials(save(TALLY + "Total,yes,160\nTotal,no,240\n"), outcome="2", frequency="3")


@pytest.mark.parametrize("size", [30, 100, 1000])
def test_single_trials_with_other_numbers_are_no_tally(save, size):
    rng = np.random.default_rng(0)
    for _ in range(20):
        outcomes = rng.integers(2, size=size)
        rows = [
            f"p{at},{rng.choice(['A', 'B'])},{rng.choice(['m', 'w'])},{rng.integers(20, 80)},{outcome}\n"
            for at, outcome in enumerate(outcomes)
        ]
        counts = read_trials(
            save("id,arm,sex,count,y\n" + "".join(rows)), ReadOptions(), TrialColumns(pool=True)
        )
        assert (counts.successes, counts.trials) == ([outcomes.sum()], [size])


def test_spellings_of_a_group(save):
    path = save("group,outcome\nCONTROL,1\nControl,0\nControl,Yes.\nControl.,1\nＢ,0\nB,1\nB,1\n")
    assert trials(path, group="group") == (["Control", "B"], [3, 2], [4, 3])
    path = save("group,outcome\nAA,1\nAa,0\n")
    with pytest.raises(ValueError, match=r"line 3.*--spellings"):
        trials(path, group="group")
    for spellings, groups in (("keep", ["AA", "Aa"]), ("merge", ["AA"])):
        assert (
            read_trials(path, ReadOptions(spellings=spellings), TrialColumns(group="group")).groups == groups
        )
