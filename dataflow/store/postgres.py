"""The store in a PostgreSQL database.

The owner of a run holds an advisory lock on its number. The runs of a process share a few sessions, so a
thousand at once do not use up the server's connections.
"""

from __future__ import annotations

import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dataflow.errors import RunBusyError, RunExistsError, StoreError, StoreUnreachableError, UnknownRunError
from dataflow.store.addresses import postgres_url, shown
from dataflow.store.base import RunInfo, busy
from dataflow.store.postgres_session import Session, damaged

_MOST_SESSIONS = 4
_PAGE = 512

# A lock's first key is the table, so that stores in two schemas of one database do not meet.
_TABLE = "'dataflow_runs'::regclass::oid"
_NOW = "extract(epoch FROM clock_timestamp())"
_ROWS = "SELECT number, id, name, status, created, updated FROM dataflow_runs"
_OWNED = f"""
SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND classid = {_TABLE} AND objsubid = 2
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# The lock is taken before the commit, so the run is owned before anyone can see it.
_CREATE = f"""
WITH run AS (
    INSERT INTO dataflow_runs (id, name, status, created, updated) VALUES (%s, %s, 'running', {_NOW}, {_NOW})
    ON CONFLICT (id) DO NOTHING RETURNING number
), entries AS (
    INSERT INTO dataflow_entries SELECT number, sequence, checksum, data
    FROM run, (VALUES (0, %s::bigint, %s::bytea), (1, %s, %s)) AS first (sequence, checksum, data)
)
SELECT number, pg_advisory_lock({_TABLE}::integer, number) FROM run
"""
_APPEND = "INSERT INTO dataflow_entries VALUES (%s, %s, %s, %s)"
_APPEND_WITH_STATUS = f"""
WITH entry AS ({_APPEND} RETURNING run)
UPDATE dataflow_runs SET status = %s, updated = {_NOW} FROM entry WHERE number = entry.run
"""

# By process too: a connection must not be used on the far side of a fork.
_OPEN: dict[tuple[int, str], PostgresStore] = {}
_OPENING = threading.Lock()


class PostgresStore:
    """See `Store` for what each method promises."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._key = (os.getpid(), url)
        self._place = shown(url)
        self._users = 0
        self._vetted = False
        self._sessions: list[Session] = []
        self._choosing = threading.Lock()

    @classmethod
    def open(cls, address: str, *, create: bool) -> PostgresStore:
        fresh = cls(postgres_url(address))
        with _OPENING:
            store = _OPEN.setdefault(fresh._key, fresh)
            store._users += 1
        try:
            store._vet(create)
        except BaseException:
            store.close()
            raise
        return store

    def close(self) -> None:
        with _OPENING:
            self._users -= 1
            if self._users:
                return
            del _OPEN[self._key]
        for session in self._sessions:
            session.close()

    def create(self, run_id: str, name: str, header: bytes, entry: bytes) -> _Lease:
        session = self._session()
        name = name.replace("\0", "\N{REPLACEMENT CHARACTER}")
        with session.turn:
            made = session.ask(_CREATE, run_id, name, zlib.crc32(header), header, zlib.crc32(entry), entry)
            if not made:
                raise RunExistsError(
                    f"{self._place} has a run {run_id!r} already. Resume it, delete it, or give another run_id."
                )
            return _Lease(session, made[0][0], 2)

    def acquire(self, run_id: str) -> _Lease:
        lease = self._own(run_id)
        try:
            last = lease.session.ask("SELECT max(sequence) FROM dataflow_entries WHERE run = %s", lease.number)[0][0]
            if last is None:
                self._row(run_id)  # It may have been deleted since.
                raise damaged(self._place, f"run {run_id!r} has no entries")
        except BaseException:
            lease.release()
            raise
        lease.sequence = last + 1
        return lease

    def info(self, run_id: str) -> RunInfo:
        found = self._infos([self._row(run_id)])
        return found[0] if found else self.info(run_id)

    def runs(self) -> list[RunInfo]:
        return self._infos(self._session().ask(f"{_ROWS} ORDER BY number"))

    def read(self, run_id: str) -> Iterator[bytes]:
        number, expected = self._row(run_id)[0], 0
        while True:
            rows = self._session().ask(
                "SELECT sequence, checksum, data FROM dataflow_entries WHERE run = %s AND sequence >= %s"
                f" ORDER BY sequence LIMIT {_PAGE}",
                number,
                expected,
            )
            for sequence, checksum, data in rows:
                if sequence != expected or zlib.crc32(data) != checksum:
                    raise damaged(self._place, f"entry {expected} of run {run_id!r} is missing or altered")
                expected += 1
                yield data
            if len(rows) < _PAGE:
                if expected < 2:
                    self._row(run_id)
                    raise damaged(self._place, f"run {run_id!r} has no entries")
                return

    def delete(self, run_id: str) -> None:
        lease = self._own(run_id)
        try:
            lease.session.ask("DELETE FROM dataflow_runs WHERE number = %s", lease.number)
        finally:
            lease.release()

    def _vet(self, create: bool) -> None:
        if not self._vetted:
            session = self._session()
            with session.turn:
                try:
                    session.require_tables(create=create)
                except BaseException:
                    if not session.held:
                        session.close()  # With the lock on making the tables, if it has that.
                    raise
            self._vetted = True

    def _session(self) -> Session:
        """Return the live session with the fewest runs, or a new one if each has some and there is room."""
        with self._choosing:
            while True:
                session = min(self._sessions, key=lambda session: len(session.held), default=None)
                if session is None or session.is_alive():
                    break
                self._sessions.remove(session)
            if session is None or (session.held and len(self._sessions) < _MOST_SESSIONS):
                try:
                    session = Session(self._url, self._place)
                    self._sessions.append(session)
                except StoreUnreachableError:
                    if session is None:  # Otherwise the server may just have no connection to spare.
                        raise
            return session

    def _own(self, run_id: str) -> _Lease:
        number, session = self._row(run_id)[0], self._session()
        with session.turn:
            lock = f"SELECT pg_try_advisory_lock({_TABLE}::integer, %s)"
            if number in session.held or not session.ask(lock, number)[0][0]:
                raise busy(run_id)
            return _Lease(session, number, 0)

    def _row(self, run_id: str) -> Any:
        rows = self._session().ask(f"{_ROWS} WHERE id = %s", run_id) if "\0" not in run_id else []
        if not rows:
            raise UnknownRunError(
                f"{self._place} has no run {run_id!r}. `dataflow runs --store {self._place}` lists them."
            )
        return rows[0]

    def _infos(self, rows: list[Any]) -> list[RunInfo]:
        infos = {row[0]: RunInfo(*row[1:]) for row in rows}
        ownerless = {number for number, info in infos.items() if info.status == "running"}
        if ownerless:
            ownerless -= {number for (number,) in self._session().ask(_OWNED)}
        if ownerless:
            # Each may have ended in good order since, or been deleted.
            again = self._session().ask(f"{_ROWS} WHERE number = ANY(%s)", list(ownerless))
            for number, *fields in again:
                info = RunInfo(*fields)
                died = info.status == "running" and info == infos[number]
                infos[number] = info._replace(status="interrupted") if died else info
                ownerless.remove(number)
        return [info for number, info in infos.items() if number not in ownerless]


class _Lease:
    """`sequence` is that of the next entry. Two owners cannot both insert it, whatever became of the lock."""

    def __init__(self, session: Session, number: int, sequence: int) -> None:
        self.session = session
        self.number = number
        self.sequence = sequence
        self._released = False
        session.held.add(number)

    def append(self, entry: bytes, *, status: str | None = None, durable: bool = True) -> None:
        if self._released:
            raise RunBusyError(f"this owner has given up its run in {self.session.place}, and cannot write to it")
        row = (self.number, self.sequence, zlib.crc32(entry), entry)
        if status is None:
            self.session.ask(_APPEND, *row)
        else:
            self.session.ask(_APPEND_WITH_STATUS, *row, status)
        self.sequence += 1

    def release(self) -> None:
        with self.session.turn:
            if not self._released:
                self._released = True
                self.session.held.discard(self.number)
                with suppress(StoreError):  # A lost connection has released it already.
                    self.session.ask(f"SELECT pg_advisory_unlock({_TABLE}::integer, %s)", self.number)
