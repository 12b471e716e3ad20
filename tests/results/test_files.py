import datetime
import json
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import metrowalk as mw


def test_everything_round_trips(full_result, tmp_path, assert_round_trip):
    assert_round_trip(full_result)
    assert_round_trip(replace(full_result, evidence="Too few fresh draws.", acceptance_rate=np.nan))
    assert [path.name for path in tmp_path.iterdir()] == ["run.nc"]


def test_version_1_stays_readable(full_result, assert_same):
    assert_same(mw.load(Path(__file__).with_name("version_1.nc")), full_result)


@pytest.mark.parametrize("draws", [0, 1])
def test_the_shortest_runs_round_trip(make_result, draws, assert_round_trip):
    arrays = {"a": np.ones((4, draws, 2)), "k": np.ones((4, draws), dtype=np.int8)}
    assert_round_trip(make_result(arrays, warm_up={"a": np.ones((4, 0, 2))}))


ODD_NAMES = [
    "a/b",
    "a_b",
    "chain",
    "draw",
    "lp",
    "",
    ".",
    "..",
    " ",
    "θ",
    "θ_dim_0",
    "<b>",
    "\0",
    "posterior",
]


def test_odd_names_round_trip(make_result, assert_round_trip):
    values = np.random.default_rng(0).normal(size=(2, 5, len(ODD_NAMES)))
    result = make_result({name: values + i for i, name in enumerate(ODD_NAMES)})
    assert_round_trip(result)
    np.testing.assert_array_equal(result.to_arviz()["posterior/a_b"], result["a_b"])
    assert_round_trip(make_result({"x": values}, labels={"x": ODD_NAMES}, warm_up={"x": -values}))


def test_any_text_round_trips(make_result, assert_round_trip):
    @settings(max_examples=15, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.text(), min_size=2, max_size=2, unique=True))
    def check(texts):
        draws = {text: np.full((1, 2, 2), float(i)) for i, text in enumerate(texts)}
        assert_round_trip(make_result(draws, labels={texts[0]: texts}, notes=texts))

    check()


@pytest.mark.parametrize(
    "labels",
    [
        [2020, 2021],
        [1, "1"],
        [True, False],
        [None, 2.5],
        [10**30, 1],
        [("a", 1), ("b", 2)],
        [datetime.date(2024, 1, 2), datetime.time(9, 30)],
        [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-02 09:30", tz="UTC")],
    ],
)
def test_labels_keep_their_types(make_result, tmp_path, labels):
    make_result({"theta": np.zeros((1, 2, 2))}, labels={"theta": labels}).save(tmp_path / "run.nc")
    found = mw.load(tmp_path / "run.nc").labels["theta"]
    assert [(type(label), label) for label in found] == [(type(label), label) for label in labels]


@pytest.mark.filterwarnings("ignore")
def test_arviz_opens_the_file(full_result, tmp_path):
    import arviz as az

    full_result.save(tmp_path / "run.nc")
    opened = az.from_netcdf(tmp_path / "run.nc")
    assert list(az.summary(opened, var_names=["theta"]).index) == ["theta[佐渡]", "theta[Réunion]"]
    np.testing.assert_array_equal(opened.sample_stats["lp"], full_result.log_density)


def test_a_loaded_result_outlives_its_file(full_result, tmp_path, assert_same):
    full_result.save(tmp_path / "run.nc")
    loaded = mw.load(tmp_path / "run.nc")
    (tmp_path / "run.nc").write_bytes(b"")
    assert_same(loaded, full_result)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_leaves_the_old_file(full_result, tmp_path, assert_same):
    full_result.save(tmp_path / "run.nc")
    script = """
import dataclasses, resource, numpy as np, metrowalk as mw
large = dataclasses.replace(mw.load("run.nc"), warm_up={"mu": np.ones((2, 100_000))})
for limit in (100, 5_000, 1_000_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        large.save("run.nc")
    except OSError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.count("File too large: 'run.nc'") == 3
    assert_same(mw.load(tmp_path / "run.nc"), full_result)
    assert [path.name for path in tmp_path.iterdir()] == ["run.nc"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_saving_again_keeps_links_and_permissions(full_result, tmp_path, assert_round_trip):
    (tmp_path / "private.nc").touch(mode=0o600)
    (tmp_path / "run.nc").symlink_to("private.nc")
    assert_round_trip(full_result)
    assert (tmp_path / "run.nc").is_symlink()
    assert (tmp_path / "private.nc").stat().st_mode & 0o777 == 0o600


def test_saving_takes_at_most_twice_the_file_in_memory(make_result, tmp_path):
    result = make_result({"x": np.ones((4, 20_000, 21))[..., 1:]})
    result.save(tmp_path / "run.nc")  # Imports are not counted.
    tracemalloc.start()
    result.save(tmp_path / "run.nc")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (tmp_path / "run.nc").stat().st_size + 2**21


def test_bad_paths_are_named(full_result, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        full_result.save(tmp_path / "nowhere" / "run.nc")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        full_result.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        mw.load(tmp_path / "absent.nc")


def test_other_files_are_refused(full_result, tmp_path):
    path = tmp_path / "run.nc"
    full_result.save(path)
    whole = path.read_bytes()
    for content in (b"", b"a,b\n1,2\n", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"run\.nc is not a saved metrowalk result"):
            mw.load(path)
    full_result.to_arviz().to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="did not save"):
        mw.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["metrowalk"] = json.dumps({"version": 3})
    with pytest.raises(ValueError, match="newer metrowalk"):
        mw.load(path)
