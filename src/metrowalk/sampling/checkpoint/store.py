"""Write the checkpoint's SQLite file. Each write is one transaction, and adds only what the file lacks.

The journal mode is SQLite's default: a write-ahead log would write every draw twice, would not work on a
cluster's network disks, and would leave part of the run in a second file.
"""

import hashlib
import json
import sqlite3
import threading
import zlib
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from metrowalk.results.atomic import replacing
from metrowalk.results.checkpoint_file import APPLICATION_ID, FORMAT_VERSION, connect, has_code
from metrowalk.results.rows import Rows
from metrowalk.sampling.checkpoint import plain_data
from metrowalk.sampling.checkpoint.snapshot import INHERITED, Snapshot
from metrowalk.sampling.evaluation.journal import Entry, merged

PIECE_BYTES = 2**20  # Of steps in one row: it stays in cache, and bounds the memory of a write.
PATIENCE = 10.0  # Seconds that one write waits for readers.
SCHEMA = f"""
    PRAGMA page_size = 16384;
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE records (name TEXT PRIMARY KEY, crc INTEGER, data BLOB);
    CREATE TABLE steps (
        epoch INTEGER, name TEXT, first INTEGER, count INTEGER, crc INTEGER, data BLOB,
        PRIMARY KEY (epoch, name, first)
    );
    CREATE TABLE journal (crc INTEGER, data BLOB);
"""


@dataclass(frozen=True)
class Page:
    """A snapshot, and the journal that has followed it."""

    snapshot: Snapshot
    tree: Any
    entries: list[Entry]  # The run goes on appending to it.


@dataclass(frozen=True)
class Update:
    """All that the file should hold."""

    page: Page
    entries: int
    rows: Rows
    run: dict[str, Any]
    recent: list[Entry]


@dataclass(frozen=True)
class _Held:
    """What the file has of the last update."""

    tree: Any = None
    entries: int = 0
    arrays: frozenset[str] = frozenset()  # The records that the snapshot needs.
    steps: dict[tuple[int, str], int] = field(default_factory=dict)
    hashed: dict[int, tuple[np.ndarray, str]] = field(default_factory=dict)  # Arrays and names, by id.


class Busy(OSError):
    """A reader held the file for longer than a write waits."""


def lock(path: Path, stack: ExitStack) -> None:
    """Keep other runs out until `stack` closes or the process ends. A forked worker does not inherit it."""
    if path.exists() and not path.is_file():
        kind = IsADirectoryError if path.is_dir() else OSError
        raise kind(f"checkpoint must be the name of a file, and {path} is not one.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write the checkpoint {path}: its folder does not exist.")
    file = Path(f"{path}-lock")
    try:
        holder = stack.enter_context(closing(sqlite3.connect(file, timeout=0, isolation_level=None)))
        holder.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if has_code(error, sqlite3.SQLITE_BUSY):
            raise _in_use(path) from None
        raise OSError(f"Cannot write beside the checkpoint {path}: {error}.") from error
    if file.stat().st_size == 0:  # Otherwise it is the user's own database.
        stack.callback(file.unlink, missing_ok=True)
    stack.callback(holder.close)


def _in_use(path: Path) -> OSError:
    return BlockingIOError(
        f"Another run is using the checkpoint {path}. Wait for it to end, or give this one another path."
    )


class Store:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self.connection, self._held = path, connection, _Held()
        self._revision = 0
        self._turn = threading.Lock()  # Ctrl-C may end the wait for a write, but not the write.

    @staticmethod
    def create(path: Path, first: Update) -> None:
        """The file appears whole, so a reader never finds it empty."""
        with TemporaryDirectory() as folder:
            with closing(sqlite3.connect(Path(folder, "draft"))) as draft, draft:
                draft.executescript(f"PRAGMA synchronous = OFF; {SCHEMA}")
                Store(path, draft)._insert(first)
            # SQLite would take the rollback journal of a deleted checkpoint for the new one's.
            Path(f"{path}-journal").unlink(missing_ok=True)
            with replacing(path) as file:
                file.write(Path(folder, "draft").read_bytes())

    @staticmethod
    def open(path: Path, stack: ExitStack) -> "Store":
        try:
            return stack.enter_context(closing(Store(path, connect(path, PATIENCE))))
        except sqlite3.Error as error:
            raise OSError(f"Cannot open the checkpoint {path}: {error}.") from error

    def close(self) -> None:
        with self._turn:
            self.connection.close()

    def take_stock(self, snapshot: Snapshot) -> None:
        """Note what the file holds, from which to go on. The next write drops any other steps."""
        steps = dict.fromkeys(self.connection.execute("SELECT DISTINCT epoch, name FROM steps"), 0)
        self._held = _Held(steps=steps | {key: array.shape[1] for key, array in snapshot.steps().items()})
        self._revision = self._others_revision()
        self.connection.execute("PRAGMA secure_delete = OFF")  # Or dropping an epoch would rewrite it twice.

    def _others_revision(self) -> int:
        return self.connection.execute("PRAGMA data_version").fetchone()[0]

    def write(self, update: Update) -> None:
        try:
            with self._turn, self.connection:
                self.connection.execute("BEGIN EXCLUSIVE")
                if self._others_revision() != self._revision:  # The lock file was removed, or went unheeded.
                    raise _in_use(self.path)
                held = self._insert(update)
        except sqlite3.Error as error:
            raise (Busy if has_code(error, sqlite3.SQLITE_BUSY) else OSError)(
                f"Cannot write the checkpoint {self.path}: {error}. It holds what it held before; the "
                "draws so far are in this error's .result."
            ) from error
        self._held = held

    def _insert(self, update: Update) -> _Held:
        held, page, execute = self._held, update.page, self.connection.execute
        names = {name for (name,) in execute("SELECT name FROM records")}
        used = {"snapshot", "run", "result", "recent"}
        hashed = {}

        def keep(array: np.ndarray) -> str:
            _, name = self._held.hashed.get(id(array), (None, ""))
            if name not in names:
                data = plain_data.npy(array)
                name = hashlib.sha256(data).hexdigest()[:32]
                if name not in names | used:
                    self._put(name, data)
            used.add(name)
            hashed[id(array)] = array, name
            return name

        if page.tree is not held.tree:
            self._put("snapshot", plain_data.dumps(page.tree, keep))
            execute("DELETE FROM journal")
            held = _Held(page.tree, 0, frozenset(used), self._append(page.snapshot.steps()))
        if entries := merged(page.entries[held.entries : update.entries]):
            data = plain_data.dumps(plain_data.tree_of(entries, list[Entry]))
            execute("INSERT INTO journal VALUES (?, ?)", (zlib.crc32(data), data))
        self._put("recent", plain_data.dumps(plain_data.tree_of(update.recent, list[Entry])))
        self._put("run", json.dumps(update.run).encode())
        self._put("result", json.dumps(_header(update) | {"warm_up": keep(update.rows.warm_up)}).encode())
        for name in names - used - held.arrays:
            execute("DELETE FROM records WHERE name = ?", (name,))
        return replace(held, entries=update.entries, hashed=hashed)

    def _put(self, name: str, data: bytes) -> None:
        self.connection.execute("REPLACE INTO records VALUES (?, ?, ?)", (name, zlib.crc32(data), data))

    def _append(self, steps: dict[tuple[int, str], np.ndarray]) -> dict[tuple[int, str], int]:
        execute = self.connection.execute
        for key in self._held.steps.keys() - steps.keys():
            execute("DELETE FROM steps WHERE epoch = ? AND name = ?", key)
        for key, array in steps.items():
            count = max(1, PIECE_BYTES // max(1, array[:, :1].nbytes))
            for first in range(self._held.steps.get(key, 0), array.shape[1], count):
                piece = np.ascontiguousarray(array[:, first : first + count], array.dtype.newbyteorder("<"))
                row = (*key, first, piece.shape[1], zlib.crc32(piece.data), piece.data)
                execute("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)", row)
        return {key: array.shape[1] for key, array in steps.items()}


def _header(update: Update) -> dict[str, Any]:
    """What `load_checkpoint` reads."""
    rows, state, old = update.rows, update.page.snapshot.shown, update.page.snapshot.inheritance
    epoch, first = 0, 0
    if old and rows.draws is old.draws:
        epoch = INHERITED
    elif state:
        epoch, first = state.epoch.index, rows.facts["burn_in"] - state.dropped - (old.steps if old else 0)
    return {
        "epoch": int(epoch),
        "first": int(first),
        "shape": rows.draws.shape,
        "parameters": [asdict(slot) for slot in rows.parameters],
        "by_products": [asdict(slot) for slot in rows.by_products],
        "facts": rows.facts,
    }
