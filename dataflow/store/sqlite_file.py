"""The SQLite file of a store: its format, and how it is made, vetted and opened."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from urllib.parse import quote

from dataflow.errors import StoreError
from dataflow.store.base import TABLES_VERSION
from dataflow.store.locks import Locks
from dataflow.store.refusals import require_version

APPLICATION_ID = int.from_bytes(b"dflw")
# A record's key is `run number * SPAN + sequence`, so a commit touches one tree and no index.
SPAN = 2**32

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
    status TEXT NOT NULL, created REAL NOT NULL, updated REAL NOT NULL
);
CREATE TABLE entries (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {TABLES_VERSION};
COMMIT;
"""
_SETTINGS = """
PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_autocheckpoint = 200; PRAGMA secure_delete = ON;
"""
_BUSY_SECONDS = 60
# A larger file would take too long to read whole at each opening; there, checksums find the damage.
_WHOLE_CHECK_BYTES = 32 * 2**20


def connect(path: str, locks: Locks, *, create: bool, trusted: bool) -> sqlite3.Connection:
    """Return a connection to a sound store. Any other file is refused before anything is written to it."""
    if os.path.isdir(path):
        raise StoreError(f"{path} is a folder. A store is a file, such as {os.path.join(path, 'runs.db')}.")
    if not os.path.isdir(os.path.dirname(path)):
        raise StoreError(f"the folder of the store {path} does not exist. Make it, or give another path.")
    exists = os.path.exists(path)
    if not exists and not create:
        raise StoreError(f"there is no store at {path}. Give the path that the run was started with.")
    if not exists or not _vet(path, whole=not trusted):
        with locks.writing():
            if not os.path.exists(path) or not _vet(path, whole=False):
                with closing(_connect(path, "rwc")) as connection:
                    connection.execute("PRAGMA journal_mode = WAL")
                    connection.executescript(_SCHEMA)
    connection = _connect(path, "rw")
    try:
        if _keeps_log(path, connection, locks):
            locks.pin_log()
        connection.executescript(_SETTINGS)
    except BaseException:
        connection.close()
        raise
    return connection


def unsound(path: str, detail: object) -> StoreError:
    return StoreError(
        f"{path} is damaged, or is not a dataflow store ({detail}). "
        "It was left as it is: restore it from a copy, or give another path."
    )


def _connect(path: str, mode: str) -> sqlite3.Connection:
    uri = f"file:{quote(os.fsencode(path))}?mode={mode}"
    return sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def _keeps_log(path: str, connection: sqlite3.Connection, locks: Locks) -> bool:
    """Open the store's log, and return whether it has one. A copy made by `VACUUM INTO` is given one."""
    if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
        if not os.access(path, os.W_OK):
            return False  # An archive, which can only be read.
        with locks.writing():
            if connection.execute("PRAGMA journal_mode = WAL").fetchone() != ("wal",):
                return False
    connection.execute("PRAGMA user_version").fetchall()  # The first read opens it.
    return True


def _vet(path: str, *, whole: bool) -> bool:
    """Return True for a store and False for an empty database, and raise for anything else."""
    size, has_log = os.path.getsize(path), os.path.exists(f"{path}-wal")
    # A writer would fold a log that is there into the file; a reader would leave a new one behind.
    with closing(_connect(path, "ro" if has_log else "rw")) as connection:
        application, version, tables, pages = connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master), page_count"
            " FROM pragma_application_id, pragma_user_version, pragma_page_count"
        ).fetchone()
        size = min(size, os.path.getsize(path))  # Opening it undoes a making that a crash cut short.
        if (size and not pages) or (size % 512 and not has_log):
            raise unsound(path, "it is cut short")
        if not (application or version or tables):
            return False
        if application != APPLICATION_ID:
            raise StoreError(f"{path} is another program's database, not a dataflow store. Give another path.")
        require_version(path, version, TABLES_VERSION)
        if whole and size <= _WHOLE_CHECK_BYTES:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise unsound(path, verdict.splitlines()[-1])
    return True
