import re
import shutil
import sqlite3
import threading
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import metrowalk as mw
from metrowalk.sampling.checkpoint import keeper, store


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(keeper, "INTERVAL", 0.001)


def test_a_checkpoint_of_format_1_still_loads(path):
    """version_1.ckpt is never to be made again: every later release must read it."""
    result = mw.load(shutil.copy(Path(__file__).with_name("version_1.ckpt"), path))
    assert result["v"].shape == (2, 5, 2)
    assert result.warm_up["v"].shape == (2, 3, 2)
    assert result["k"].dtype == np.int64
    assert result.periods == {"angle": (0.0, 360.0)}
    assert (result.burn_in, result.settings["draws"], result.converged) == (3, 5, False)
    np.testing.assert_array_equal(result["total"], result["v"].sum(axis=2) + result["k"])
    np.testing.assert_array_equal(result.log_density, -(result["v"] ** 2).sum(axis=2) - result["k"])
    assert np.ptp(result["angle"]) > 0


def test_a_truncated_checkpoint_is_refused_and_left(model, path):
    model.sample(checkpoint=path)
    whole = path.read_bytes()
    for size in (1, 15, 99, 5000, len(whole) // 2, len(whole) - 16384, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"damaged|not a metrowalk checkpoint"):
            model.sample(checkpoint=path)
        with pytest.raises(ValueError, match="damaged"):
            mw.load(path)
        assert path.read_bytes() == whole[:size]


def test_damage_is_noticed_or_harmless(model, alone, assert_same, path):
    model.sample(checkpoint=path)
    whole, noticed = path.read_bytes(), 0
    for place in np.random.default_rng(0).integers(len(whole), size=40):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            assert_same(model.sample(checkpoint=path), alone)
        except ValueError as error:
            assert "damaged" in str(error)
            noticed += 1
    assert noticed


def test_other_files_are_never_overwritten(model, alone, path):
    def database(path):
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE mine (a)")

    for write in (database, alone.save, lambda path: path.write_text("a,b\n1,2\n")):
        write(path)
        before = path.read_bytes()
        with pytest.raises(ValueError, match="not a metrowalk checkpoint"):
            model.sample(checkpoint=path)
        assert path.read_bytes() == before


def test_paths(model, tmp_path):
    with pytest.raises(IsADirectoryError, match="checkpoint"):
        model.sample(checkpoint=tmp_path)
    with pytest.raises(FileNotFoundError, match="folder"):
        model.sample(checkpoint=tmp_path / "missing" / "run")
    with pytest.raises(TypeError, match="checkpoint must be"):
        model.sample(checkpoint=True)
    odd = tmp_path / "結果 #1%20.ckpt"
    odd.touch()  # As tempfile leaves it.
    model.sample(checkpoint=str(odd))
    assert mw.load(odd).converged
    assert list(tmp_path.iterdir()) == [odd]


def test_a_later_releases_draws_are_read_but_not_resumed(model, alone, assert_same, path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(keeper, "STATE_VERSION", keeper.STATE_VERSION + 1)
        model.sample(checkpoint=path)
    with pytest.raises(ValueError, match=r"a later metrowalk.*upgrade"):
        model.sample(checkpoint=path)
    assert_same(mw.load(path), alone)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(ValueError, match="Upgrade"):
        mw.load(path)


def test_the_file_names_no_class_or_module(model, path):
    with pytest.raises(KeyboardInterrupt):
        model.sample(model.counted(6000), ess=20_000, checkpoint=path)
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT data FROM records WHERE name IN ('snapshot', 'recent') UNION SELECT data FROM journal"
        text = b"".join(data for (data,) in connection.execute(query)).decode()
    assert '"archive"' in text
    assert "metrowalk" not in text
    assert not re.search(r'"[A-Z][a-z]+"', text)


def test_it_can_be_read_all_through_a_run(model, path, eager, assert_same):
    seen, stop = [], threading.Event()

    def read():
        while not stop.wait(0.005):
            with suppress(FileNotFoundError):
                seen.append(mw.load(path))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        result = model.sample(draws=8000, checkpoint=path)
    finally:
        stop.set()
        reader.join()
    assert_same(result, model.sample(draws=8000))
    assert any(not each.converged for each in seen)
    for each in seen:
        np.testing.assert_array_equal(each.derived.get("twice", each["a"]), 2 * each["a"])
        if each.burn_in == result.burn_in:
            np.testing.assert_array_equal(each["a"], result["a"][:, : each["a"].shape[1]])


def test_a_reader_that_lingers_does_not_end_the_run(model, alone, assert_same, path, eager, monkeypatch):
    monkeypatch.setattr(store, "PATIENCE", 0.01)
    counted, readers = model.counted(), []

    def log_density(**point):
        if counted.calls == 10:
            readers.append(sqlite3.connect(path, isolation_level=None, check_same_thread=False))
            readers[0].execute("BEGIN").execute("SELECT * FROM records").fetchall()
        if counted.calls == alone.evaluations - 1:
            readers[0].close()
        return counted(**point)

    assert_same(model.sample(log_density, checkpoint=path), alone)
    assert_same(mw.load(path), alone)


def test_a_second_run_on_a_live_path_is_refused(model, alone, assert_same, path):
    counted, refusals = model.counted(), []

    def log_density(**point):
        if counted.calls in (0, 1000):
            with pytest.raises(OSError, match="Another run") as caught:
                model.sample(checkpoint=path)
            refusals.append(caught.value)
        return counted(**point)

    assert_same(model.sample(log_density, checkpoint=path), alone)
    assert len(refusals) == 2
    assert_same(mw.load(path), alone)


def test_a_run_that_has_lost_its_lock_leaves_the_others_file_alone(model, assert_same, path):
    with pytest.raises(KeyboardInterrupt):
        model.sample(model.counted(100), checkpoint=path)
    counted, others = model.counted(), []

    def log_density(**point):
        if counted.calls == 50:
            path.with_name("run.ckpt-lock").unlink()
            others.append(model.sample(ess=900, checkpoint=path))
        return counted(**point)

    with pytest.raises(OSError, match="Another run"):
        model.sample(log_density, checkpoint=path)
    assert_same(mw.load(path), others[0])


def test_each_draw_is_written_once(model, path, eager, monkeypatch):
    connect, inserts = store.connect, []

    def traced(*arguments):
        connection = connect(*arguments)
        connection.set_trace_callback(
            lambda sql: inserts.append(sql[:80]) if "INTO steps" in sql[:30] else None
        )
        return connection

    monkeypatch.setattr(store, "connect", traced)
    result = model.sample(draws=2000, checkpoint=path)
    steps = sum(int(sql.split(",")[3]) for sql in inserts if "'draws'" in sql)
    assert 2000 <= steps <= 2000 + result.burn_in


def test_a_python_without_serialize_writes_a_checkpoint(model, path, monkeypatch):
    class Older(sqlite3.Connection):
        serialize = None

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Older))
    model.sample(checkpoint=path)
    assert mw.load(path).converged
