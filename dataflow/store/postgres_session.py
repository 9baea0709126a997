"""One connection to PostgreSQL, and the tables that it expects.

A session is never reconnected. The server ties a run's lock to it, and the run's owner writes through it
alone, so losing the lock and losing the means to write are one event.
"""

from __future__ import annotations

import os
import selectors
import threading
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg.conninfo import conninfo_to_dict

from dataflow.errors import StoreError, StoreUnreachableError
from dataflow.store import refusals
from dataflow.store.addresses import scrub
from dataflow.store.base import TABLES_VERSION

_SCHEMA = f"""
CREATE TABLE dataflow_format (version integer NOT NULL);
INSERT INTO dataflow_format VALUES ({TABLES_VERSION});
CREATE TABLE dataflow_runs (
    number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id text NOT NULL UNIQUE, name text NOT NULL,
    status text NOT NULL, created double precision NOT NULL, updated double precision NOT NULL
);
CREATE TABLE dataflow_entries (
    run integer REFERENCES dataflow_runs ON DELETE CASCADE, sequence integer,
    checksum bigint NOT NULL, data bytea NOT NULL, PRIMARY KEY (run, sequence)
);
"""
_MAKING_LOCK = int.from_bytes(b"dataflow")

# Each side gives up on a silent peer in about 25 s. The address may say otherwise for ours.
_CLIENT = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "fallback_application_name": "dataflow",
}
_SERVER = """
SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
    ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
    ('tcp_user_timeout', '25000'), ('idle_session_timeout', '0'), ('default_transaction_isolation', 'read committed'),
    ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))
) AS ours (name, wanted) USING (name)
"""

_SESSIONS: WeakSet[Session] = WeakSet()


class Session:
    """`held` has the numbers of the runs that it owns: the server would grant it their locks a second time."""

    def __init__(self, url: str, place: str) -> None:
        self.place = place
        self.held: set[int] = set()
        self.turn = threading.RLock()
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError) as error:
            raise StoreError(f"{place} is not a valid address: {_cause(error)}") from None
        try:
            settings: dict[str, Any] = {**_CLIENT, **given, "client_encoding": "utf8"}
            self._connection = psycopg.connect(autocommit=True, **settings)
        except (psycopg.Error, UnicodeError) as error:
            # Not chained: the driver's error holds the password.
            raise StoreUnreachableError(
                f"cannot connect to {place}: {_cause(error)}. See that the server is up, and that the address, "
                "the user and the password are right."
            ) from None
        _SESSIONS.add(self)
        self.ask(_SERVER)

    def ask(self, statement: str, *values: object) -> list[Any]:
        """Run one statement as a transaction of its own, and return its rows."""
        try:
            with self.turn:
                cursor = self._connection.execute(statement, values or None, binary=bool(values))
                return [] if cursor.rownumber is None else cursor.fetchall()
        except psycopg.IntegrityError:
            raise refusals.overtaken(self.place) from None
        except psycopg.Error as error:
            if self._connection.closed:
                raise StoreUnreachableError(
                    f"lost the connection to {self.place}: {_cause(error)}. What was committed is kept: resume the run."
                ) from None
            raise StoreError(
                f"cannot use the store {self.place}: {_cause(error)}. What was committed is kept."
            ) from None

    def is_alive(self) -> bool:
        """A server that has gone has said so, or closed the socket. Either is there to be read."""
        if self.turn.acquire(blocking=False):
            try:
                with suppress(StoreError, psycopg.Error), selectors.DefaultSelector() as selector:
                    selector.register(self._connection.fileno(), selectors.EVENT_READ)
                    if selector.select(0):
                        self.ask("SELECT 1")
            finally:
                self.turn.release()
        return not self._connection.closed

    def require_tables(self, *, create: bool) -> None:
        """Make the tables if there are none. Anything but a store of our version is refused untouched."""
        if not self._has_tables():
            if not create:
                raise StoreError(f"there is no store at {self.place}. Give the address that the run was started with.")
            self.ask("SELECT pg_advisory_lock(%s)", _MAKING_LOCK)
            if not self._has_tables():
                self.ask(_SCHEMA)
            self.ask("SELECT pg_advisory_unlock(%s)", _MAKING_LOCK)
        version = self.ask("SELECT max(version) FROM dataflow_format")[0][0]
        refusals.require_version(self.place, version, TABLES_VERSION)

    def close(self) -> None:
        with self.turn:
            self._connection.close()

    def _has_tables(self) -> bool:
        # Not `to_regclass`, whose cache can miss a table that was made while we waited for the lock.
        found = (
            "SELECT 1 FROM pg_tables WHERE tablename = 'dataflow_format' AND schemaname = ANY(current_schemas(false))"
        )
        return bool(self.ask(found))


def _cause(error: Exception) -> str:
    return scrub(str(error).strip().partition("\n")[0]).rstrip(".")


def _disown_sockets() -> None:
    """A forked child that outlived its parent would keep the parent's sessions open, and so its runs locked."""
    for session in _SESSIONS:
        with suppress(psycopg.Error, OSError), open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), session._connection.fileno(), inheritable=False)
    _SESSIONS.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_sockets)
