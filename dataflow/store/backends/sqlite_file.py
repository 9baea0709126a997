"""The SQLite file of a store: its format, and how it is vetted, opened, made and migrated."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

from dataflow.errors import StoreError
from dataflow.store import errors
from dataflow.store.backends.sqlite_locks import Locks
from dataflow.store.base import TABLES_VERSION

APPLICATION_ID = int.from_bytes(b"dflw")
# A record's key is `run number * SPAN + sequence`, so a commit touches one tree and no index.
SPAN = 2**32

# What takes the tables from each version to the next. An empty file is version 0.
_MIGRATIONS = (
    f"""
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
    status TEXT NOT NULL, created REAL NOT NULL, updated REAL NOT NULL
);
CREATE TABLE entries (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
""",
    """
ALTER TABLE runs ADD COLUMN metadata TEXT NOT NULL DEFAULT '{}';
ALTER TABLE runs ADD COLUMN cancels INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unfinished ON runs (status) WHERE status != 'done';
CREATE TABLE pairs (digest TEXT NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (digest, run)) WITHOUT ROWID;
""",
)
_SETTINGS = """
PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_autocheckpoint = 200; PRAGMA secure_delete = ON;
"""
_BUSY_SECONDS = 60
# A reader that may not write cannot use a log until the writer that is opening it has made its index.
_UNSETTLED = ("SQLITE_READONLY", "SQLITE_CANTOPEN")
_SETTLING_SECONDS = [0.001 * 2**n for n in range(11)]
# A larger file would take too long to read whole at each opening; there, checksums find the damage.
_WHOLE_CHECK_BYTES = 32 * 2**20

_Stamp = tuple[int, ...] | None
# Each file as this process last left it; one that is still so needs no second check.
_LEFT: dict[str, _Stamp] = {}


class File:
    """One connection to a sound store, which only reads until the first write. Not safe for threads by itself.

    Any other file is refused before anything is written to it.
    """

    def __init__(self, path: str, locks: Locks, *, create: bool) -> None:
        if os.path.isdir(path):
            raise StoreError(f"{path} is a folder. A store is a file, such as {os.path.join(path, 'runs.db')}.")
        if not os.path.isdir(os.path.dirname(path)):
            raise StoreError(f"the folder of the store {path} does not exist. Make it, or give another path.")
        self._path = path
        self._locks = locks
        self._connection: sqlite3.Connection | None = None
        self._version = 0
        self.writes = False
        self._durable = True
        # If the connection takes no locks: the files as they were when it was made.
        self._snapshot: list[_Stamp] | None = None
        if os.path.exists(path):
            self._vet(whole=_LEFT.get(path) != _stamp(path))
        elif not create:
            raise StoreError(f"there is no store at {path}. Give the path that the run was started with.")

    def version(self) -> int:
        """Return the version of the tables, which another process may have raised."""
        if self._version < TABLES_VERSION:
            self._version = self.ask("PRAGMA user_version")[0][0]
        return self._version

    def ask(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Return the rows of a statement that only reads."""
        pauses = iter(_SETTLING_SECONDS)
        while True:
            try:
                rows = (self._connection or self._open_to_read()).execute(statement, values).fetchall()
                if not self._is_stale():
                    return rows
            except sqlite3.Error as error:
                if not self._is_stale():
                    unsettled = getattr(error, "sqlite_errorname", "").startswith(_UNSETTLED)
                    if self.writes or not unsettled or (pause := next(pauses, None)) is None:
                        raise
                    time.sleep(pause)
            self._disconnect()

    def require_writable(self) -> None:
        if not self.writes and (cause := self._why_read_only()):
            raise errors.read_only(self._path, cause)

    def open_to_write(self) -> sqlite3.Connection:
        """Return a connection that writes, to tables of the latest version."""
        if self._connection is not None and self.writes:
            return self._connection
        self.require_writable()
        self._disconnect()
        try:
            with self._locks.writing():
                connection = self._connection = _connect(self._path, "mode=rwc")
                self._vet(whole=False)
                # A new file has no log, and nor has a copy made by `VACUUM INTO`.
                logs = connection.execute("PRAGMA journal_mode = WAL").fetchone() == ("wal",)
                connection.executescript(_SETTINGS)
                if steps := "".join(_MIGRATIONS[self._version :]):
                    connection.executescript(
                        f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {TABLES_VERSION}; COMMIT;"
                    )
                if logs:
                    self._pin_log(connection)
        except BaseException:
            self._disconnect()
            raise
        self._version, self.writes, self._durable = TABLES_VERSION, True, True
        return connection

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[sqlite3.Connection]:
        connection = self.open_to_write()
        if durable is not self._durable:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        with self._locks.writing(), connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        if self._connection is not None and self.writes:
            # The last to leave may be a reader, which does not fold the log into the file.
            with suppress(sqlite3.Error, OSError), self._locks.writing():
                self._connection.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
        self._disconnect()
        _LEFT[self._path] = _stamp(self._path)

    def _open_to_read(self) -> sqlite3.Connection:
        self._locks.pin_log(index=False)  # So that a log which is seen here is still there to be opened.
        stamps = self._stamps()
        log, index = stamps[1], os.path.exists(f"{self._path}-shm")
        if not log:
            self._locks.close_pins()
        if not log and self._why_read_only():
            # SQLite would need to make a log, and one of ours would shut the store's owner out.
            self._connection, self._snapshot = _connect(self._path, "immutable=1"), stamps
        elif log and not index and not _may_write(os.path.dirname(self._path)):
            # Only a connection that believes itself alone keeps the log's index in memory.
            self._connection, self._snapshot = _connect(self._path, "mode=ro&vfs=unix-none"), stamps
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        else:
            # On closing, "rw" would fold a log that is there into the file, and "ro" would leave a new one behind.
            self._connection = _connect(self._path, "mode=ro" if log else "mode=rw")
            if self._connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                self._pin_log(self._connection)
        return self._connection

    def _pin_log(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA user_version").fetchall()  # The first read opens the log.
        self._locks.pin_log()

    def _disconnect(self) -> None:
        connection, self._connection, self._snapshot, self.writes = self._connection, None, None, False
        self._locks.unpin_log()
        if connection is not None:
            connection.close()
        self._locks.close_pins()

    def _is_stale(self) -> bool:
        return self._snapshot is not None and self._snapshot != self._stamps()

    def _stamps(self) -> list[_Stamp]:
        return [_stamp(self._path), _stamp(f"{self._path}-wal")]

    def _why_read_only(self) -> str | None:
        files = [self._path + suffix for suffix in ("", "-wal", "-shm", "-lock")]
        for path in [*files, os.path.dirname(self._path)]:
            if os.path.exists(path) and not _may_write(path) and os.path.exists(path):  # A log comes and goes.
                return f"{path} cannot be written"
        return None

    def _vet(self, *, whole: bool) -> None:
        """Raise unless the file is a store or an empty database."""
        path = self._path
        size, has_log = os.path.getsize(path), os.path.exists(f"{path}-wal")
        try:
            ((application, version, tables, pages),) = self.ask(
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master), page_count"
                " FROM pragma_application_id, pragma_user_version, pragma_page_count"
            )
            size = min(size, os.path.getsize(path))  # Opening it undoes a making that a crash cut short.
            if (size and not pages) or (size % 512 and not has_log):
                raise unsound(path, "it is cut short")
            if application or version or tables:
                if application != APPLICATION_ID:
                    raise StoreError(f"{path} is another program's database, not a dataflow store. Give another path.")
                errors.require_version(path, version, TABLES_VERSION)
                if whole and size <= _WHOLE_CHECK_BYTES:
                    verdict = self.ask("PRAGMA quick_check(1)")[0][0]
                    if verdict != "ok":
                        raise unsound(path, verdict.splitlines()[-1])
        except BaseException:
            self._disconnect()
            raise
        self._version = version


def unsound(path: str, detail: object) -> StoreError:
    return StoreError(
        f"{path} is damaged, or is not a dataflow store ({detail}). "
        "It was left as it is: restore it from a copy, or give another path."
    )


def _connect(path: str, options: str) -> sqlite3.Connection:
    uri = f"file:{quote(os.fsencode(path))}?{options}"
    return sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def _may_write(path: str) -> bool:
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
