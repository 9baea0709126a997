"""The store in an SQLite file.

A process has one connection to a file, which its runs take turns on, so they never contend for
SQLite's own lock. Processes do, and wait for it.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dataflow.errors import RunBusyError, RunExistsError, StoreError, UnknownRunError
from dataflow.store.base import RunInfo, busy
from dataflow.store.locks import Locks
from dataflow.store.sqlite_file import connect, damaged

_SPAN = 2**32
_PAGE = 512
_COLUMNS = "number, id, name, status, created, updated"

# By process too: a connection must not be used on the far side of a fork.
_OPEN: dict[tuple[int, str], SQLiteStore] = {}
_OPENING = threading.RLock()
# Each file as this process last left it; one that is still so needs no second check.
_LEFT: dict[str, tuple[int, ...] | None] = {}


class SQLiteStore:
    """See `Store` for what each method promises."""

    def __init__(self, path: str, create: bool) -> None:
        self.path = path
        self._users = 0
        self._turn = threading.RLock()
        self._locks = Locks(path)
        self._durable = True
        try:
            with self._using():
                trusted = path in _LEFT and _LEFT[path] == _stamp(path)
                self._connection = connect(path, self._locks, create=create, trusted=trusted)
                self._connection.execute("PRAGMA user_version").fetchall()  # The first read opens the log.
                self._locks.pin_log()
        except BaseException:
            self._locks.close()
            raise

    @classmethod
    def open(cls, path: str, *, create: bool) -> SQLiteStore:
        if not hasattr(os, "lockf"):
            raise StoreError("an SQLite store needs POSIX file locks, which this system lacks. On Windows, use WSL.")
        key = (os.getpid(), os.path.realpath(os.path.expanduser(path)))
        with _OPENING:
            store = _OPEN[key] = _OPEN.get(key) or cls(key[1], create)
            store._users += 1
        return store

    def close(self) -> None:
        with _OPENING:
            self._users -= 1
            if not self._users:
                del _OPEN[os.getpid(), self.path]
                self._locks.unpin_log()
                self._connection.close()
                self._locks.close()
                _LEFT[self.path] = _stamp(self.path)

    def create(self, run_id: str, name: str, header: bytes, entry: bytes) -> _Lease:
        with self._using():
            lease = None
            try:
                with self._transaction():
                    now = time.time()
                    number = self._connection.execute(
                        f"INSERT OR IGNORE INTO runs ({_COLUMNS}) VALUES (NULL, ?, ?, 'running', ?, ?)",
                        (run_id, name, now, now),
                    )
                    if not number.rowcount or number.lastrowid is None:
                        raise RunExistsError(
                            f"{self.path} has a run {run_id!r} already. Resume it, delete it, or give another run_id."
                        )
                    # Owned before anyone can see it.
                    lease = self._own(number.lastrowid, run_id)
                    self._insert(lease.key, header)
                    self._insert(lease.key + 1, entry)
            except BaseException:
                if lease is not None:
                    lease.release()
                raise
        lease.key += 2
        return lease

    def acquire(self, run_id: str) -> _Lease:
        with self._using():
            lease = self._own(self._row(run_id)[0], run_id)
            try:
                (last,) = self._connection.execute(
                    "SELECT max(key) FROM entries WHERE key BETWEEN ? AND ?", (lease.key, lease.key + _SPAN - 1)
                ).fetchone()
                if last is None:
                    self._row(run_id)  # It may have been deleted since.
                    raise damaged(self.path, f"run {run_id!r} has no entries")
            except BaseException:
                lease.release()
                raise
            lease.key = last + 1
            return lease

    def info(self, run_id: str) -> RunInfo:
        with self._using():
            return self._info(self._row(run_id))

    def runs(self) -> list[RunInfo]:
        with self._using():
            rows = self._connection.execute(f"SELECT {_COLUMNS} FROM runs ORDER BY number").fetchall()
            return [self._info(row) for row in rows]

    def read(self, run_id: str) -> Iterator[bytes]:
        with self._using():
            first = expected = self._row(run_id)[0] * _SPAN
        while True:
            with self._using():
                rows = self._connection.execute(
                    "SELECT key, checksum, data FROM entries WHERE key BETWEEN ? AND ? ORDER BY key LIMIT ?",
                    (expected, first + _SPAN - 1, _PAGE),
                ).fetchall()
            for key, checksum, data in rows:
                if key != expected or not isinstance(data, bytes) or zlib.crc32(data) != checksum:
                    raise damaged(self.path, f"entry {expected - first} of run {run_id!r} is missing or altered")
                expected += 1
                yield data
            if len(rows) < _PAGE:
                if expected < first + 2:
                    raise damaged(self.path, f"run {run_id!r} has no entries")
                return

    def delete(self, run_id: str) -> None:
        with self._using():
            lease = self._own(self._row(run_id)[0], run_id)
            try:
                with self._transaction():
                    keys = (lease.key, lease.key + _SPAN - 1)
                    self._connection.execute("DELETE FROM entries WHERE key BETWEEN ? AND ?", keys)
                    self._connection.execute("DELETE FROM runs WHERE number = ?", (lease.key // _SPAN,))
            finally:
                lease.release()

    def _append(self, key: int, entry: bytes, status: str | None, durable: bool) -> None:
        with self._using():
            if status is None:
                self._sync(durable)
                self._insert(key, entry)
                return
            with self._transaction():
                self._insert(key, entry)
                self._connection.execute(
                    "UPDATE runs SET status = ?, updated = ? WHERE number = ?", (status, time.time(), key // _SPAN)
                )

    def _insert(self, key: int, data: bytes) -> None:
        self._connection.execute("INSERT INTO entries VALUES (?, ?, ?)", (key, zlib.crc32(data), data))

    def _sync(self, durable: bool) -> None:
        if durable is not self._durable:
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable

    def _own(self, number: int, run_id: str) -> _Lease:
        if not self._locks.take(number):
            raise busy(run_id)
        return _Lease(self, number * _SPAN)

    def _row(self, run_id: str) -> Any:
        row = self._connection.execute(f"SELECT {_COLUMNS} FROM runs WHERE id = ?", (run_id,)).fetchone()
        if row is None:
            raise UnknownRunError(f"{self.path} has no run {run_id!r}. `dataflow runs --store {self.path}` lists them.")
        return row

    def _info(self, row: Any) -> RunInfo:
        info = RunInfo(*row[1:])
        if info.status == "running" and not self._locks.is_held(row[0]):
            info = RunInfo(*self._row(info.id)[1:])  # It may have ended in good order since.
            if info.status == "running":
                return info._replace(status="interrupted")
        return info

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._sync(True)
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _using(self) -> Iterator[None]:
        """Take a turn on the connection, and put what goes wrong in the user's terms."""
        try:
            with self._turn:
                yield
        except sqlite3.IntegrityError as error:
            raise RunBusyError(f"another owner has written to this run in {self.path}, so this one stops") from error
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if isinstance(error, UnicodeDecodeError) or name.startswith(
                ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
            ):
                raise damaged(self.path, error) from None
            raise StoreError(
                f"cannot use the store {self.path}: {error}. What was committed is kept. "
                "See that the disk has room and that the file and its folder can be written, then resume."
            ) from error


class _Lease:
    """`key` is that of the next entry. Two owners cannot both insert it, whatever became of the lock."""

    def __init__(self, store: SQLiteStore, key: int) -> None:
        self._store = store
        self._released = False
        self.key = key

    def append(self, entry: bytes, *, status: str | None = None, durable: bool = True) -> None:
        if self._released:
            raise RunBusyError(f"this owner has given up its run in {self._store.path}, and cannot write to it")
        self._store._append(self.key, entry, status, durable)
        self.key += 1

    def release(self) -> None:
        with self._store._using():
            if not self._released:
                self._released = True
                self._store._locks.release(self.key // _SPAN)


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
