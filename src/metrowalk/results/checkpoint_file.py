"""Read a checkpoint's tables, and the draws in them. docs/file-format.md describes the file.

Only SQLite may open a checkpoint: closing any other handle on a file drops a process's locks on it.
"""

import io
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from metrowalk.parameters.slot import Slot
from metrowalk.results.result import Result
from metrowalk.results.rows import Rows

APPLICATION_ID = int.from_bytes(b"mwck")
FORMAT_VERSION = 1
PATIENCE = 60.0  # Seconds that a reader waits for a write to end.


class NotACheckpoint(ValueError):
    """The file is of some other kind."""


class Damage(Exception):
    """The tables do not hold what was written."""


def connect(path: Path, timeout: float = PATIENCE) -> sqlite3.Connection:
    """A reader opens for writing too, where it may, to undo a write that a kill cut short."""
    uri = path.resolve().as_uri()
    if not uri.startswith("file:///"):  # A Windows share. SQLite takes no host, so it goes in the path.
        uri = uri.replace("file://", "file:////", 1)
    connection = sqlite3.connect(
        f"{uri}?mode=rw", timeout=timeout, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops at the drive's cache.
    return connection


def has_code(error: BaseException, *codes: int) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in codes


class Tables:
    """The contents of a checkpoint, each checked against its CRC."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def _checked(self, query: str, *values: Any) -> Iterator[tuple[Any, ...]]:
        for *row, crc in self._connection.execute(query, values):
            if zlib.crc32(row[-1]) != crc:
                raise Damage("a checksum is wrong")
            yield tuple(row)

    def record(self, name: str) -> bytes:
        for (data,) in self._checked("SELECT data, crc FROM records WHERE name = ?", name):
            return data
        raise Damage(f"the record {name} is missing")

    def array(self, name: str) -> np.ndarray:
        return np.load(io.BytesIO(self.record(name)), allow_pickle=False)

    def journal(self) -> list[bytes]:
        return [data for (data,) in self._checked("SELECT data, crc FROM journal ORDER BY rowid")]

    def read_steps(self, epoch: int, name: str, first: int, out: np.ndarray) -> None:
        """Fill `out`, which is (chain, step, ...), with the steps from `first` on."""
        filled, end = 0, first + out.shape[1]
        query = (
            "SELECT first, data, crc FROM steps WHERE epoch = ? AND name = ? AND first + count > ? "
            "AND first < ? ORDER BY first"
        )
        for begin, data in self._checked(query, epoch, name, first, end):
            piece = np.frombuffer(data, out.dtype.newbyteorder("<")).reshape(len(out), -1, *out.shape[2:])
            if max(begin, first) != first + filled:
                break
            piece = piece[:, max(0, first - begin) : end - begin]
            out[:, filled : filled + piece.shape[1]] = piece
            filled += piece.shape[1]
        if filled != out.shape[1]:
            raise Damage("some draws are missing")


@contextmanager
def reading(connection: sqlite3.Connection, path: Path) -> Iterator[Tables]:
    """One consistent view of the file. Whatever is wrong with it becomes an error that says so."""
    try:
        with connection:
            connection.execute("BEGIN")
            if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise NotACheckpoint(f"{path} is not a metrowalk checkpoint.")
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise ValueError(
                    f"{path} was written by a newer metrowalk, in checkpoint format {version}; this one "
                    f"reads up to format {FORMAT_VERSION}. Upgrade metrowalk."
                )
            if path.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
                raise Damage("it ends inside a page")  # SQLite notices only the loss of whole ones.
            yield Tables(connection)
    except (sqlite3.Error, Damage, TypeError, UnicodeError) as error:
        if has_code(error, sqlite3.SQLITE_NOTADB):
            raise NotACheckpoint(f"{path} is not a metrowalk checkpoint.") from None
        if has_code(error, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY):
            raise OSError(f"Cannot read the checkpoint {path}: {error}.") from error
        raise ValueError(f"The checkpoint {path} is damaged or cut short ({error}).") from error


def load_checkpoint(path: Path) -> Result:
    """The draws so far. Raises NotACheckpoint for any other file, and for one that cannot be opened."""
    try:
        connection = connect(path)
    except sqlite3.OperationalError:
        raise NotACheckpoint(f"{path} cannot be opened.") from None
    with closing(connection), reading(connection, path) as tables:
        rows = read_rows(tables)
    return rows.result()


def read_rows(tables: Tables) -> Rows:
    header = json.loads(tables.record("result"))
    draws = np.empty(header["shape"])
    tables.read_steps(header["epoch"], "draws", header["first"], draws)
    warm_up = tables.array(header["warm_up"])
    parameters, by_products = (
        tuple(Slot(each["name"], tuple(each["shape"]), each["begin"], each["dtype"]) for each in header[kind])
        for kind in ("parameters", "by_products")
    )
    facts = header["facts"]
    facts["periods"] = {name: tuple(period) for name, period in facts["periods"].items()}
    if not isinstance(facts["evidence"], str):
        facts["evidence"] = tuple(facts["evidence"])
    return Rows(draws, warm_up, parameters, by_products, facts)
