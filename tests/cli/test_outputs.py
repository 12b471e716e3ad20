"""An output never replaces an input or a better run, and a bad one is refused before the model is loaded."""

import os

import numpy as np
import pytest

import metrowalk as mw

FALLS_SHORT = ("proportion", 14, 20, "--proposal-sd", 0.001, "--seed", 0, "--draws")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--out coin.py", "also an input"),
        ("--checkpoint ./coin.py", "also an input"),
        ("--plot soft.png", "also an input"),
        ("--report hard.html", "also an input"),
        ("--out run.nc --checkpoint folder/../run.nc", "also the file of --out"),
        ("--out data.csv", "not a saved run"),
        ("--report data.csv", ".html"),
        ("--plot figure.xyz", ".png"),
        ("--out absent/run.nc", "No such file"),
        ("--out folder", "is a folder"),
        ("--latex data.csv", ".tex"),
        ("--figure corner", "Add --plot"),
        ("--show theta", "Add one of them"),
    ],
)
def test_bad_outputs(metrowalk, coin_model, write, tmp_path, words, cause):
    write("data.csv", "y\n1\n")
    os.mkdir("folder")
    os.symlink(coin_model, "soft.png")
    os.link(coin_model, "hard.html")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    ending = metrowalk("sample", coin_model, *words.split())
    assert ending.status == 2
    assert cause in ending.err
    assert "loading the model" not in ending.err
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


@pytest.mark.parametrize("words", ["proportion table.csv", "proportion 1 2 --prior table.csv"])
def test_tables_are_inputs_too(metrowalk, write, words):
    write("table.csv", "")
    assert "also an input" in metrowalk(*words.split(), "--out", "table.csv").err


@pytest.mark.parametrize(
    ("command", "name", "start"),
    [
        ("islands", "a.PNG", b"\x89PNG"),
        ("proportion 14 20", "a.svg", b"<?xml"),
        ("sample coin.py", "a.pdf", b"%PDF"),
    ],
)
def test_plot_replaces_an_earlier_one(metrowalk, coin_model, write, tmp_path, command, name, start):
    assert metrowalk(*command.split(), "--plot", write(name, "old"), "--seed", 0).status == 0
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("flag", "suffix"),
    [
        ("--out", "nc"),
        ("--report", "html"),
        ("--latex", "tex"),
        *(("--plot", each) for each in ("png", "svg", "pdf", "jpg")),
    ],
)
def test_a_run_that_falls_short_replaces_only_its_like(metrowalk, tmp_path, flag, suffix):
    good, beside = tmp_path / f"run.{suffix}", tmp_path / f"run.partial.{suffix}"
    assert metrowalk("proportion", 14, 20, flag, good.name, "--seed", 0).status == 0
    before, written = good.read_bytes(), set()
    for draws in (100, 200):
        ending = metrowalk(*FALLS_SHORT, draws, flag, good.name)
        assert ending.status == 3
        assert beside.name in ending.err
        written.add(beside.read_bytes())
    assert (good.read_bytes(), len(written), set(tmp_path.iterdir())) == (before, 2, {good, beside})


def test_fewer_draws_never_replace_more_nor_a_file_of_another_kind(metrowalk, write, tmp_path):
    write("run.partial.nc", "my own")
    metrowalk(*FALLS_SHORT, 200, "--out", "run.nc")
    assert "run.partial-2.nc" in metrowalk(*FALLS_SHORT, 100, "--out", "run.nc").err
    assert [mw.load(name)["theta"].shape[1] for name in ("run.nc", "run.partial-2.nc")] == [200, 100]
    assert (tmp_path / "run.partial.nc").read_text() == "my own"
    metrowalk("proportion", 14, 20, "--out", "run.nc", "--seed", 0)
    assert mw.load("run.nc").converged


def test_out_never_replaces_a_checkpoint(metrowalk, coin_model, tmp_path):
    metrowalk("sample", coin_model, "--checkpoint", "run.ckpt", "--seed", 0)
    before = (tmp_path / "run.ckpt").read_bytes()
    assert metrowalk("sample", coin_model, "--out", "run.ckpt").status == 2
    assert (tmp_path / "run.ckpt").read_bytes() == before


@pytest.fixture
def saved_run(metrowalk, make_result):
    z = np.random.default_rng(0).normal(size=(4, 50, 300))
    make_result({"log_g": z[..., 0], "b": z[..., 1:3]}, derived={"fit": z}).save("run.nc")
    return "run.nc"


def test_a_corner_plot_and_a_latex_table(metrowalk, saved_run, tmp_path):
    words = ["--plot", "a.svg", "--figure", "corner", "--latex", "a.tex", "--show", "log_g", "b[1]"]
    assert metrowalk("report", saved_run, *words).status == 0
    table, figure = ((tmp_path / name).read_text("utf-8") for name in ("a.tex", "a.svg"))
    assert r"log\_g & $" in table
    assert table.count("^{+") == figure.count("^{+") == 2


def test_a_slip_in_show_costs_no_output(metrowalk, saved_run, tmp_path):
    ending = metrowalk("report", saved_run, "--latex", "a.tex", "--show", "logg")
    assert ending.status == 2
    assert "nothing is named 'logg'" in ending.err
    assert "log_g" in ending.out
    assert (tmp_path / "a.tex").read_text("utf-8").count("^{+") == 3


def test_a_large_by_product_is_left_to_the_json(metrowalk, saved_run):
    printed = metrowalk("report", saved_run).out
    assert "fit[" not in printed
    assert "'fit' (300 values), which --json lists" in printed
    assert len(metrowalk("report", saved_run, "--json").json["parameters"]) == 303


def test_a_printed_table_stops_at_250_rows(metrowalk, make_result):
    make_result({"b": np.random.default_rng(0).normal(size=(2, 8, 260))}).save("run.nc")
    printed = metrowalk("report", "run.nc").out
    assert "b[249]" in printed
    assert "and 10 more rows" in printed
