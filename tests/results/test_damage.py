"""A saved file is the one that was written, or an error; and it reaches the disk."""

import errno
import os
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import PureWindowsPath
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import xarray as xr

import metrowalk as mw
from metrowalk.results.atomic import replacing
from metrowalk.results.checkpoint_file import connect

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it stands in for another system on POSIX")


@pytest.fixture
def saved(full_result, tmp_path):
    full_result.save(tmp_path / "run.nc")
    return tmp_path / "run.nc"


def assert_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        mw.load(path)


def test_a_flipped_bit_anywhere_is_refused(saved, full_result):
    whole = saved.read_bytes()
    parts = (full_result["mu"].tobytes(), b"1234", b"A remark", "Réunion".encode())
    ends = [*range(64), *range(len(whole) - 64, len(whole))]
    for at in [*map(whole.index, parts), *ends, *range(0, len(whole), 61)]:
        assert_refused(saved, whole[:at] + bytes([whole[at] ^ (1 << at % 8)]) + whole[at + 1 :])


@pytest.mark.parametrize("length", [512, 4096])
def test_a_zeroed_block_anywhere_is_refused(saved, length):
    whole = saved.read_bytes()
    for at in [*range(0, len(whole), length), len(whole) - length, len(whole) - 4]:
        damaged = (whole[:at] + bytes(length) + whole[at + length :])[: len(whole)]
        if damaged != whole:
            assert_refused(saved, damaged)


def test_a_file_that_another_program_edited_or_copied_still_opens(saved, full_result, assert_same):
    with xr.open_datatree(saved) as tree:
        np.testing.assert_array_equal(tree["posterior/mu"], full_result["mu"])
        tree.to_netcdf(saved.with_name("copy.nc"), engine="h5netcdf")
    assert_same(mw.load(saved.with_name("copy.nc")), full_result)
    with h5py.File(saved, "r+") as file:
        file.attrs["author"] = "me"
    assert_same(mw.load(saved), full_result)
    full_result.save(saved)
    xr.Dataset({"t": ("day", np.arange(3.0))}).to_netcdf(saved, "a", group="constant_data", engine="h5netcdf")
    assert_same(mw.load(saved), full_result)


@posix_only
def test_a_checkpoint_on_a_windows_share_opens(tmp_path):
    """POSIX reads //tmp/x as /tmp/x, so the real SQLite finds this file at the address of a share."""
    path = tmp_path / "a run #1?.ckpt"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 7")
    share = PureWindowsPath(f"/{path}")
    assert share.drive.startswith("\\\\")
    with closing(connect(SimpleNamespace(resolve=lambda: share))) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (7,)


def test_a_checkpoint_asks_for_a_full_flush(tmp_path):
    (tmp_path / "run.ckpt").touch()
    with closing(connect(tmp_path / "run.ckpt")) as connection:
        assert connection.execute("PRAGMA fullfsync").fetchone() == (1,)


@posix_only
@pytest.mark.parametrize(
    ("platform", "is_refused", "call"),
    [("linux", False, "fsync"), ("darwin", False, "full"), ("darwin", True, "fsync")],
)
def test_a_file_is_flushed_before_its_renaming_and_its_folder_after(
    tmp_path, monkeypatch, platform, is_refused, call
):
    path, calls = tmp_path / "run.nc", []

    def record(name, descriptor):
        calls.append(
            (name, "folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "file", path.exists())
        )

    def fcntl(descriptor, command):
        if is_refused:
            raise OSError(errno.ENOTSUP, "Not supported")
        record(command, descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC="full"))
        patch.setattr(os, "fsync", lambda descriptor: record("fsync", descriptor))
        with replacing(path) as file:
            file.write(b"draws")
    assert calls == [(call, "file", False), (call, "folder", True)]
