"""The store in a PostgreSQL database.

The owner of a run holds an advisory lock on its number. The runs of a process share one session, and send it their
writes in groups, so a thousand at once cost the server one connection and few commits.
"""

from __future__ import annotations

import json
import os
import threading
from contextlib import suppress
from typing import Any

from dataflow.errors import StoreError
from dataflow.store import errors
from dataflow.store.backends.group_commit import GroupCommitter
from dataflow.store.backends.postgres_session import Session
from dataflow.store.backends.postgres_tables import migrate, version_of
from dataflow.store.base import PAGE, TABLES_VERSION, Lease, Store
from dataflow.store.metadata import EMPTY
from dataflow.store.records import Append, Creation, RunRow, Write
from dataflow.store.urls import postgres_url, shown

# The server hangs up on a message of 1 GiB, which would fail every run of the process.
_MOST_BYTES = 10**9

# A lock's first key is the table, so that stores in two schemas of one database do not meet.
_TABLE = "'dataflow_runs'::regclass::oid"
_NOW = "extract(epoch FROM clock_timestamp())"
_OF_RUN = "FROM dataflow_entries WHERE run = %s"
_LOCKS = f"""
FROM pg_locks WHERE locktype = 'advisory' AND classid = {_TABLE} AND objsubid = 2
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_UNLOCK = f"SELECT pg_advisory_unlock({_TABLE}::integer, number) FROM unnest(%s::integer[]) AS number"
_UNLOCK_OTHERS = f"""
SELECT pg_advisory_unlock({_TABLE}::integer, objid::integer) {_LOCKS}
AND pid = pg_backend_pid() AND objid::integer <> ALL(%s::integer[])
"""
_WHY_READ_ONLY = """
SELECT CASE
    WHEN pg_is_in_recovery() THEN 'the server is a replica'
    WHEN current_setting('transaction_read_only')::boolean THEN 'default_transaction_read_only is on'
    WHEN NOT has_table_privilege(to_regclass('dataflow_entries'), 'INSERT')
    THEN format('the role %I may not write to its tables', current_user)
END
"""
# A group of writes, as JSON and as the data of all their records. It returns each write's index and result.
# New runs go in by id, so that two groups cannot deadlock, and are locked before anyone can see them.
_COMMIT = f"""
WITH writes AS (
    SELECT * FROM json_to_recordset(%s::json) AS write (
        index integer, number integer, id text, name text, status text, metadata text, pairs text[], records json
    )
), created AS (
    INSERT INTO dataflow_runs (id, name, status, created, updated, metadata, pairs)
    SELECT id, name, status, {_NOW}, {_NOW}, metadata, pairs FROM writes WHERE number IS NULL ORDER BY id
    ON CONFLICT (id) DO NOTHING RETURNING number, id
), numbered AS (
    SELECT index, created.number, records, true AS is_new FROM writes JOIN created USING (id)
    UNION ALL SELECT index, number, records, false FROM writes WHERE number IS NOT NULL
), entries AS (
    INSERT INTO dataflow_entries SELECT number, sequence, checksum, substring(%s::bytea FROM start + 1 FOR length)
    FROM numbered, json_to_recordset(records) AS span (sequence integer, checksum bigint, start integer, length integer)
), statuses AS (
    UPDATE dataflow_runs AS run
    SET status = (SELECT status FROM writes WHERE number = run.number LIMIT 1), updated = {_NOW}
    WHERE number = ANY(ARRAY(SELECT number FROM writes WHERE number IS NOT NULL AND status IS NOT NULL))
)
SELECT index, number, (SELECT cancels FROM dataflow_runs WHERE number = numbered.number),
    CASE WHEN is_new THEN pg_advisory_lock({_TABLE}::integer, number) END
FROM numbered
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
        self._current: _Client | None = None
        self._connecting = threading.Lock()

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
        if self._current is not None:
            self._current.session.close()

    def _vet(self, create: bool) -> None:
        if self._current is not None and self._current.is_prepared():  # As for each run of a batch.
            return
        if create:
            self._client().prepare_to_write()
        elif not self._client().version():
            raise StoreError(f"there is no store at {self.place}. Give the address that the run was started with.")

    def _client(self) -> _Client:
        """Return the client whose session is alive, or a new one."""
        client = self._current
        if client is not None and client.session.is_alive():
            return client
        with self._connecting:
            if self._current is None or self._current is client:
                self._current = _Client(Session(self._url, self.place))
            return self._current

    def _create(self, creation: Creation) -> Lease:
        client = self._client()
        return _Lease(client, client.writes.submit(creation))

    def _find(self, run_id: str) -> RunRow | None:
        return self._client().lookups.submit(run_id)

    def _rows(self, run_ids: list[str]) -> list[RunRow]:
        return self._client().select("WHERE id = ANY(%s)", run_ids)

    def _newest(self, status: str | None, pairs: list[str], limit: int | None) -> list[RunRow]:
        client, tests = self._client(), list[tuple[str, object]]()
        if pairs:
            if client.version() < 2:
                return []
            tests.append(("pairs @> %s::text[]", pairs))
        if status is not None:
            # A prepared query uses the index of unfinished runs only if it repeats its condition.
            tests.append(("status = %s" if status == "done" else "status = %s AND status <> 'done'", status))
        where = " AND ".join(test for test, _ in tests) or "true"
        return client.select(f"WHERE {where} ORDER BY number DESC LIMIT %s", *(value for _, value in tests), limit)

    def _owned(self, numbers: list[int]) -> set[int]:
        session = self._client().session
        if session.is_replica:  # Locks are not replicated.
            return set(numbers)
        return {number for (number,) in session.ask(f"SELECT objid::bigint {_LOCKS}")}.intersection(numbers)

    def _own(self, number: int, run_id: str) -> Lease:
        client = self._client()
        client.require_writable()
        with client.session.turn:
            lock = f"SELECT pg_try_advisory_lock({_TABLE}::integer, %s)"
            if number in client.held or not client.session.ask(lock, number)[0][0]:
                raise errors.busy(run_id)
            client.held.add(number)
            return _Lease(client, number)

    def _count_cancel(self, number: int) -> bool:
        client = self._client()
        client.prepare_to_write()
        count = "UPDATE dataflow_runs SET cancels = cancels + 1 WHERE number = %s AND status = 'running' RETURNING 1"
        return bool(client.session.ask(count, number))

    def _length(self, number: int) -> int:
        length: int = self._client().session.ask(f"SELECT coalesce(max(sequence) + 1, 0) {_OF_RUN}", number)[0][0]
        return length

    def _page(self, number: int, start: int) -> list[Any]:
        statement = f"SELECT sequence, checksum, data {_OF_RUN} AND sequence >= %s ORDER BY sequence LIMIT {PAGE}"
        return self._client().session.ask(statement, number, start)


class _Client:
    """What lasts as long as one session.

    `held` has the numbers of the runs that it owns: the server would grant it their locks a second time.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.held: set[int] = set()
        self.writes: GroupCommitter[Write, int] = GroupCommitter(session.turn, self._commit)
        self.lookups: GroupCommitter[str, RunRow | None] = GroupCommitter(session.turn, self._look_up)
        self.releases: GroupCommitter[int, None] = GroupCommitter(session.turn, self._release)
        self._version = 0
        self._writable = False

    def version(self) -> int:
        """Return the version of the tables, which another process may have raised."""
        if self._version < TABLES_VERSION:
            self._version = version_of(self.session)
        return self._version

    def require_writable(self) -> None:
        if not self._writable:
            if cause := self.session.ask(_WHY_READ_ONLY)[0][0]:
                raise errors.read_only(self.session.place, cause)
            self._writable = True

    def is_prepared(self) -> bool:
        return self._writable and self._version == TABLES_VERSION

    def prepare_to_write(self) -> None:
        self.require_writable()
        if self.version() < TABLES_VERSION:
            migrate(self.session)

    def select(self, clauses: str, *values: object) -> list[RunRow]:
        added = "metadata, cancels" if self.version() >= 2 else f"'{EMPTY}'::text, 0"
        statement = f"SELECT number, id, name, status, created, updated, {added} FROM dataflow_runs {clauses}"
        return [RunRow(*row) for row in self.session.ask(statement, *values)]

    def _look_up(self, run_ids: list[str]) -> list[RunRow | None]:
        found = {row.id: row for row in self.select("WHERE id = ANY(%s)", run_ids)}
        return [found.get(run_id) for run_id in run_ids]

    def _commit(self, writes: list[Write]) -> list[int | StoreError]:
        """Make a group of writes in one statement."""
        rows, data = _parameters(writes)
        if (size := len(rows) + len(data)) > _MOST_BYTES:
            raise StoreError(
                f"cannot commit {size:,} bytes to {self.session.place}, which takes {_MOST_BYTES:,} at once. "
                "What was committed is kept. Keep large data in files, and their paths in the run."
            )
        self.prepare_to_write()
        try:
            done = {index: (number, cancels) for index, number, cancels, _ in self.session.ask(_COMMIT, rows, data)}
        except BaseException:
            with suppress(StoreError):  # A lock outlasts the rollback of the statement that took it.
                self.session.ask(_UNLOCK_OTHERS, list(self.held))
            raise
        results: list[int | StoreError] = []
        for index, write in enumerate(writes):
            if isinstance(write, Append):
                results.append(done[index][1])
            elif index in done:
                self.held.add(done[index][0])
                results.append(done[index][0])
            else:
                results.append(errors.taken(self.session.place, write.id))
        return results

    def _release(self, numbers: list[int]) -> list[None]:
        self.held.difference_update(numbers)
        self.session.ask(_UNLOCK, numbers)
        return [None] * len(numbers)


class _Lease(Lease):
    def __init__(self, client: _Client, number: int) -> None:
        super().__init__(client.session.place, number)
        self._client = client

    def erase(self) -> None:
        self._client.session.ask("DELETE FROM dataflow_runs WHERE number = %s", self.number)

    def _commit(self, append: Append) -> int:
        return self._client.writes.submit(append)

    def _cancels(self) -> int:
        return sum(row.cancels for row in self._client.select("WHERE number = %s", self.number))

    def _unlock(self) -> None:
        with suppress(StoreError):  # A lost connection has released it already.
            self._client.releases.submit(self.number)


def _parameters(writes: list[Write]) -> tuple[str, bytearray]:
    """Return the parameters of `_COMMIT`. The driver is slow at arrays, and JSON cannot hold bytes."""
    rows, joined = [], bytearray()
    for index, write in enumerate(writes):
        row: dict[str, object] = {"index": index, "status": write.status}
        if isinstance(write, Creation):
            name = write.name.replace("\0", "\N{REPLACEMENT CHARACTER}")
            row.update(id=write.id, name=name, metadata=write.metadata, pairs=write.digests or None)
        else:
            row.update(number=write.number)
        records = []
        for sequence, checksum, data in write.records if isinstance(write, Creation) else [write.record]:
            records.append({"sequence": sequence, "checksum": checksum, "start": len(joined), "length": len(data)})
            joined += data
        rows.append({**row, "records": records})
    return json.dumps(rows, ensure_ascii=False), joined
