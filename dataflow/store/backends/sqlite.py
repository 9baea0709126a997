"""The store in an SQLite file.

A process has one connection to a file, on which its runs commit in groups. Processes take turns to write.
"""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from dataflow.errors import StoreError
from dataflow.store import errors
from dataflow.store.backends.group_commit import MOST_IN_GROUP, GroupCommitter
from dataflow.store.backends.sqlite_file import SPAN, File, unsound
from dataflow.store.backends.sqlite_locks import Locks
from dataflow.store.base import PAGE, Lease, Store
from dataflow.store.metadata import EMPTY, digests
from dataflow.store.records import Append, Creation, Record, RunRow, Write

_Item = TypeVar("_Item")

_COLUMNS = "number, id, name, status, created, updated"
_OF_RUN = "FROM entries WHERE key BETWEEN ? AND ?"

# By process too: a connection must not be used on the far side of a fork.
_OPEN: dict[tuple[int, str], SQLiteStore] = {}
_OPENING = threading.RLock()


class SQLiteStore(Store):
    def __init__(self, path: str, create: bool) -> None:
        self.place = path
        self._users = 0
        self._turn = threading.RLock()
        self._locks = Locks(path)
        self._writes: GroupCommitter[Write, int] = GroupCommitter(self._turn, self._commit)
        self._lookups: GroupCommitter[str, RunRow | None] = GroupCommitter(self._turn, self._look_up)
        with self._using():
            self._file = File(path, self._locks, create=create)

    @classmethod
    def open(cls, path: str, *, create: bool) -> SQLiteStore:
        if not hasattr(os, "lockf"):
            raise StoreError("an SQLite store needs POSIX file locks, which this system lacks. On Windows, use WSL.")
        key = (os.getpid(), path)
        if key not in _OPEN:  # Each run of a batch opens the store, and need not follow its links again.
            key = (os.getpid(), os.path.realpath(os.path.expanduser(path)))
        with _OPENING:
            store = _OPEN[key] = _OPEN.get(key) or cls(key[1], create)
            store._users += 1
        try:
            if create and not store._file.writes:
                with store._using():
                    store._file.open_to_write()
        except BaseException:
            store.close()
            raise
        return store

    def close(self) -> None:
        with _OPENING:
            self._users -= 1
            if not self._users:
                del _OPEN[os.getpid(), self.place]
                with self._turn:
                    self._file.close()
                    self._locks.close()

    def _create(self, creation: Creation) -> Lease:
        return _Lease(self, self._writes.submit(creation))

    def _find(self, run_id: str) -> RunRow | None:
        return self._lookups.submit(run_id)

    def _look_up(self, run_ids: list[str]) -> list[RunRow | None]:
        found = {row.id: row for row in self._rows(run_ids)}
        return [found.get(run_id) for run_id in run_ids]

    def _rows(self, run_ids: list[str]) -> list[RunRow]:
        return [row for chunk in _chunks(run_ids) for row in self._select(f"WHERE id IN ({_marks(chunk)})", chunk)]

    def _newest(self, status: str | None, pairs: list[str], limit: int | None) -> list[RunRow]:
        if pairs and self._version() < 2:
            return []
        tests = ["number IN (SELECT run FROM pairs WHERE digest = ?)"] * len(pairs)
        if status is not None:
            # The index of unfinished runs is used only by a query that repeats its condition.
            tests.append("status = ?" if status == "done" else "status = ? AND status != 'done'")
        values = [*pairs, *([] if status is None else [status]), -1 if limit is None else limit]
        return self._select(f"WHERE {' AND '.join(tests) or 1} ORDER BY number DESC LIMIT ?", values)

    def _owned(self, numbers: list[int]) -> set[int]:
        with self._using():
            return set(filter(self._locks.is_held, numbers))

    def _own(self, number: int, run_id: str) -> Lease:
        with self._using():
            self._file.require_writable()
            if not self._locks.take(number):
                raise errors.busy(run_id)
        return _Lease(self, number)

    def _count_cancel(self, number: int) -> bool:
        with self._using(), self._file.transaction() as connection:
            count = "UPDATE runs SET cancels = cancels + 1 WHERE number = ? AND status = 'running'"
            return connection.execute(count, [number]).rowcount > 0

    def _length(self, number: int) -> int:
        last: int | None = self._ask(f"SELECT max(key) {_OF_RUN}", _keys(number))[0][0]
        return 0 if last is None else last % SPAN + 1

    def _page(self, number: int, start: int) -> list[Any]:
        return self._ask(
            f"SELECT key % {SPAN}, checksum, data {_OF_RUN} ORDER BY key LIMIT {PAGE}", _keys(number, start)
        )

    def _version(self) -> int:
        with self._using():
            return self._file.version()

    def _select(self, clauses: str, values: Sequence[object]) -> list[RunRow]:
        if not (version := self._version()):
            return []
        added = "metadata, cancels" if version >= 2 else f"'{EMPTY}', 0"
        return [RunRow(*row) for row in self._ask(f"SELECT {_COLUMNS}, {added} FROM runs {clauses}", values)]

    def _ask(self, statement: str, values: Sequence[object]) -> list[Any]:
        with self._using():
            return self._file.ask(statement, values)

    def _commit(self, writes: list[Write]) -> list[int | StoreError]:
        """Make a group of writes in one transaction."""
        appends = [write for write in writes if isinstance(write, Append)]
        durable = len(appends) < len(writes) or any(append.durable for append in appends)
        created: dict[int, int] = {}  # The number of each new run, by its index in the group.
        with self._using():
            try:
                with self._file.transaction(durable=durable) as connection:
                    records = [(append.number, append.record) for append in appends]
                    for index, write in enumerate(writes):
                        if isinstance(write, Creation) and (number := _add_run(connection, write)):
                            if not self._locks.take(number):
                                raise errors.busy(write.id)
                            created[index] = number
                            records += [(number, record) for record in write.records]
                    _add_records(connection, records)
                    _set_statuses(connection, appends)
                    cancels = _cancels(connection, [append.number for append in appends])
            except BaseException:
                for number in created.values():
                    self._locks.release(number)
                raise
        return [
            cancels.get(write.number, 0)
            if isinstance(write, Append)
            else created.get(index) or errors.taken(self.place, write.id)
            for index, write in enumerate(writes)
        ]

    @contextmanager
    def _using(self) -> Iterator[None]:
        """Take a turn on the connection, and put what goes wrong in the user's terms."""
        try:
            with self._turn:
                yield
        except sqlite3.IntegrityError as error:
            raise errors.overtaken(self.place) from error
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
        super().__init__(store.place, number)
        self._store = store

    def erase(self) -> None:
        with self._store._using(), self._store._file.transaction() as connection:
            for row in self._store._select("WHERE number = ?", [self.number]):
                with suppress(ValueError, TypeError):  # A damaged run can be deleted too.
                    pairs = [(digest, self.number) for digest in digests(json.loads(row.metadata))]
                    connection.executemany("DELETE FROM pairs WHERE digest = ? AND run = ?", pairs)
            connection.execute(f"DELETE {_OF_RUN}", _keys(self.number))
            connection.execute("DELETE FROM runs WHERE number = ?", [self.number])

    def _commit(self, append: Append) -> int:
        return self._store._writes.submit(append)

    def _cancels(self) -> int:
        return sum(row.cancels for row in self._store._select("WHERE number = ?", [self.number]))

    def _unlock(self) -> None:
        self._store._locks.release(self.number)


def _add_run(connection: sqlite3.Connection, run: Creation) -> int | None:
    """Return the number of a new row, or None if its id is taken."""
    now = time.time()
    made = connection.execute(
        f"INSERT OR IGNORE INTO runs ({_COLUMNS}, metadata) VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (run.id, run.name, run.status, now, now, run.metadata),
    )
    if made.rowcount and run.digests:
        connection.executemany("INSERT INTO pairs VALUES (?, ?)", [(digest, made.lastrowid) for digest in run.digests])
    return made.lastrowid if made.rowcount else None


def _add_records(connection: sqlite3.Connection, records: list[tuple[int, Record]]) -> None:
    # Not `executemany`, which gives up the GIL at each row, and must win it back from every other run.
    for chunk in _chunks(records):
        values = [each for number, record in chunk for each in (number * SPAN + record.sequence, *record[1:])]
        connection.execute(f"INSERT INTO entries VALUES {', '.join(['(?, ?, ?)'] * len(chunk))}", values)


def _set_statuses(connection: sqlite3.Connection, appends: list[Append]) -> None:
    for status in {append.status for append in appends} - {None}:
        numbers = [append.number for append in appends if append.status == status]
        update = f"UPDATE runs SET status = ?, updated = ? WHERE number IN ({_marks(numbers)})"
        connection.execute(update, [status, time.time(), *numbers])


def _cancels(connection: sqlite3.Connection, numbers: list[int]) -> dict[int, int]:
    query = f"SELECT number, cancels FROM runs WHERE cancels AND number IN ({_marks(numbers)})"
    return dict(connection.execute(query, numbers)) if numbers else {}


def _chunks(values: list[_Item]) -> Iterator[list[_Item]]:
    return (values[start : start + MOST_IN_GROUP] for start in range(0, len(values), MOST_IN_GROUP))


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _keys(number: int, start: int = 0) -> tuple[int, int]:
    """Return the least and the greatest key of a run's records from the sequence number `start` on."""
    return number * SPAN + start, (number + 1) * SPAN - 1
