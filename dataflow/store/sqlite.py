"""The store in an SQLite file.

A process has one connection to a file, which its runs take turns on. Processes take turns to write.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dataflow.errors import StoreError
from dataflow.store import refusals
from dataflow.store.base import PAGE, Lease, Record, RunInfo, Store
from dataflow.store.locks import Locks
from dataflow.store.sqlite_file import SPAN, connect, unsound

_COLUMNS = "number, id, name, status, created, updated"
_OF_RUN = "FROM entries WHERE key BETWEEN ? AND ?"

# By process too: a connection must not be used on the far side of a fork.
_OPEN: dict[tuple[int, str], SQLiteStore] = {}
_OPENING = threading.RLock()
# Each file as this process last left it; one that is still so needs no second check.
_LEFT: dict[str, tuple[int, ...] | None] = {}


class SQLiteStore(Store):
    def __init__(self, path: str, create: bool) -> None:
        self.place = path
        self._users = 0
        self._turn = threading.RLock()
        self._locks = Locks(path)
        self._durable = True
        try:
            with self._using():
                trusted = path in _LEFT and _LEFT[path] == _stamp(path)
                self._connection = connect(path, self._locks, create=create, trusted=trusted)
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
                del _OPEN[os.getpid(), self.place]
                self._locks.unpin_log()
                self._connection.close()
                self._locks.close()
                _LEFT[self.place] = _stamp(self.place)

    def create(self, run_id: str, name: str, header: bytes, entry: bytes) -> Lease:
        lease = None
        with self._using():
            try:
                with self._transaction():
                    now = time.time()
                    made = self._connection.execute(
                        f"INSERT OR IGNORE INTO runs ({_COLUMNS}) VALUES (NULL, ?, ?, 'running', ?, ?)",
                        (run_id, name, now, now),
                    )
                    if not made.rowcount or made.lastrowid is None:
                        raise refusals.taken(self.place, run_id)
                    lease = self._own(made.lastrowid, run_id)  # Before anyone can see it.
                    self._insert(lease.number, Record.of(0, header))
                    self._insert(lease.number, Record.of(1, entry))
            except BaseException:
                if lease is not None:
                    lease.release()
                raise
        return lease

    def info(self, run_id: str) -> RunInfo:
        with self._using():
            return self._info(self._row(run_id))

    def runs(self) -> list[RunInfo]:
        with self._using():
            return [self._info(row) for row in self._ask(f"SELECT {_COLUMNS} FROM runs ORDER BY number")]

    def _rows(self, run_id: str) -> list[Any]:
        return self._ask(f"SELECT {_COLUMNS} FROM runs WHERE id = ?", run_id)

    def _own(self, number: int, run_id: str) -> Lease:
        with self._using():
            if not self._locks.take(number):
                raise refusals.busy(run_id)
        return _Lease(self, number)

    def _length(self, number: int) -> int:
        last: int | None = self._ask(f"SELECT max(key) {_OF_RUN}", *_keys(number))[0][0]
        return 0 if last is None else last % SPAN + 1

    def _page(self, number: int, start: int) -> list[Any]:
        return self._ask(
            f"SELECT key % {SPAN}, checksum, data {_OF_RUN} ORDER BY key LIMIT {PAGE}", *_keys(number, start)
        )

    def _info(self, row: Any) -> RunInfo:
        info = RunInfo(*row[1:])
        if info.status == "running" and not self._locks.is_held(row[0]):
            # It may have ended in good order since, or been deleted.
            for again in self._ask(f"SELECT {_COLUMNS} FROM runs WHERE number = ?", row[0]):
                if again != row:
                    return RunInfo(*again[1:])
            return info._replace(status="interrupted")
        return info

    def _ask(self, statement: str, *values: object) -> list[Any]:
        with self._using():
            return self._connection.execute(statement, values).fetchall()

    def _insert(self, number: int, record: Record) -> None:
        sequence, checksum, data = record
        self._connection.execute("INSERT INTO entries VALUES (?, ?, ?)", (number * SPAN + sequence, checksum, data))

    def _sync(self, durable: bool) -> None:
        if durable is not self._durable:
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._sync(True)
        with self._locks.writing(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _using(self) -> Iterator[None]:
        """Take a turn on the connection, and put what goes wrong in the user's terms."""
        try:
            with self._turn:
                yield
        except sqlite3.IntegrityError as error:
            raise refusals.overtaken(self.place) from error
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if isinstance(error, UnicodeDecodeError) or name.startswith(
                ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
            ):
                raise unsound(self.place, error) from None
            raise StoreError(
                f"cannot use the store {self.place}: {error}. What was committed is kept. "
                "See that the disk has room and that the file and its folder can be written, then resume."
            ) from error


class _Lease(Lease):
    def __init__(self, store: SQLiteStore, number: int) -> None:
        super().__init__(store.place, number, store._turn)
        self._store = store

    def erase(self) -> None:
        with self._store._using(), self._store._transaction():
            self._store._ask(f"DELETE {_OF_RUN}", *_keys(self.number))
            self._store._ask("DELETE FROM runs WHERE number = ?", self.number)

    def _commit(self, record: Record, status: str | None, durable: bool) -> None:
        store = self._store
        with store._using():
            if status is None:
                store._sync(durable)
                with store._locks.writing():
                    store._insert(self.number, record)
                return
            with store._transaction():
                store._insert(self.number, record)
                store._ask("UPDATE runs SET status = ?, updated = ? WHERE number = ?", status, time.time(), self.number)

    def _unlock(self) -> None:
        with self._store._using():
            self._store._locks.release(self.number)


def _keys(number: int, start: int = 0) -> tuple[int, int]:
    """Return the least and the greatest key of a run's records from the sequence number `start` on."""
    return number * SPAN + start, (number + 1) * SPAN - 1


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
