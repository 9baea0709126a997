"""The store in a PostgreSQL database.

The owner of a run holds an advisory lock on its number. The runs of a process share a few sessions, so a
thousand at once do not use up the server's connections.
"""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from typing import Any

from dataflow.errors import StoreError, StoreUnreachableError
from dataflow.store import refusals
from dataflow.store.addresses import postgres_url, shown
from dataflow.store.base import PAGE, Lease, Record, RunInfo, Store
from dataflow.store.postgres_session import Session

_MOST_SESSIONS = 4

# A lock's first key is the table, so that stores in two schemas of one database do not meet.
_TABLE = "'dataflow_runs'::regclass::oid"
_NOW = "extract(epoch FROM clock_timestamp())"
_ROWS = "SELECT number, id, name, status, created, updated FROM dataflow_runs"
_OF_RUN = "FROM dataflow_entries WHERE run = %s"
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
    FROM run, (VALUES (%s::integer, %s::bigint, %s::bytea), (%s, %s, %s)) AS first (sequence, checksum, data)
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


class PostgresStore(Store):
    def __init__(self, url: str) -> None:
        self._url = url
        self._key = (os.getpid(), url)
        self.place = shown(url)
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

    def create(self, run_id: str, name: str, header: bytes, entry: bytes) -> Lease:
        session = self._session()
        name = name.replace("\0", "\N{REPLACEMENT CHARACTER}")
        with session.turn:
            made = session.ask(_CREATE, run_id, name, *Record.of(0, header), *Record.of(1, entry))
            if not made:
                raise refusals.taken(self.place, run_id)
            return _Lease(session, made[0][0])

    def info(self, run_id: str) -> RunInfo:
        found = self._infos([self._row(run_id)])
        return found[0] if found else self.info(run_id)

    def runs(self) -> list[RunInfo]:
        return self._infos(self._session().ask(f"{_ROWS} ORDER BY number"))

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
                    session = Session(self._url, self.place)
                    self._sessions.append(session)
                except StoreUnreachableError:
                    if session is None:  # Otherwise the server may just have no connection to spare.
                        raise
            return session

    def _rows(self, run_id: str) -> list[Any]:
        return self._session().ask(f"{_ROWS} WHERE id = %s", run_id)

    def _own(self, number: int, run_id: str) -> Lease:
        session = self._session()
        with session.turn:
            lock = f"SELECT pg_try_advisory_lock({_TABLE}::integer, %s)"
            if number in session.held or not session.ask(lock, number)[0][0]:
                raise refusals.busy(run_id)
            return _Lease(session, number)

    def _length(self, number: int) -> int:
        length: int = self._session().ask(f"SELECT coalesce(max(sequence) + 1, 0) {_OF_RUN}", number)[0][0]
        return length

    def _page(self, number: int, start: int) -> list[Any]:
        statement = f"SELECT sequence, checksum, data {_OF_RUN} AND sequence >= %s ORDER BY sequence LIMIT {PAGE}"
        return self._session().ask(statement, number, start)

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


class _Lease(Lease):
    def __init__(self, session: Session, number: int) -> None:
        super().__init__(session.place, number, session.turn)
        self._session = session
        session.held.add(number)

    def erase(self) -> None:
        self._session.ask("DELETE FROM dataflow_runs WHERE number = %s", self.number)

    def _commit(self, record: Record, status: str | None, durable: bool) -> None:
        if status is None:
            self._session.ask(_APPEND, self.number, *record)
        else:
            self._session.ask(_APPEND_WITH_STATUS, self.number, *record, status)

    def _unlock(self) -> None:
        self._session.held.discard(self.number)
        with suppress(StoreError):  # A lost connection has released it already.
            self._session.ask(f"SELECT pg_advisory_unlock({_TABLE}::integer, %s)", self.number)
