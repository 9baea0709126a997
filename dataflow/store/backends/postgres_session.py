"""One connection to PostgreSQL.

A session is never reconnected. The server ties a run's lock to it, and the run's owner writes through it
alone, so losing the lock and losing the means to write are one event.

A pooler in transaction mode would lend the server's session, locks and all, to other clients between our
transactions. So behind a pooler there is no such moment: each commit begins the next transaction, which holds no
snapshot while it is idle. When a client goes in mid-transaction, PgBouncer closes its session, and the locks go too.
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
from dataflow.store import errors
from dataflow.store.urls import scrub

# Each side gives up on a silent peer in about 25 s. The address may say otherwise for ours.
_CLIENT = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "fallback_application_name": "dataflow",
}
# Every query has an index, and a plan that is made while the tables are small must not read them whole ever after.
_SERVER = """
SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
    ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
    ('tcp_user_timeout', '25000'), ('default_transaction_isolation', 'read committed'),
    ('idle_session_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'),
    ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on')),
    ('enable_seqscan', 'off'), ('jit', 'off')
) AS ours (name, wanted) USING (name)
"""

# The default one makes and closes a descriptor for each look.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_SESSIONS: WeakSet[Session] = WeakSet()


class Session:
    def __init__(self, url: str, place: str) -> None:
        self.place = place
        self.turn = threading.RLock()
        self._pooled = False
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
        try:
            ((process, self.is_replica),) = self.ask("SELECT pg_backend_pid(), pg_is_in_recovery()")
            if process != self._connection.info.backend_pid:  # A pooler greets its clients with an id of its own.
                self._pin()
            self.ask(_SERVER)
        except BaseException:
            self.close()
            raise

    def ask(self, statement: str, *values: object) -> list[Any]:
        """Run one statement as a transaction of its own, and return its rows."""
        try:
            with self.turn:
                return self._chained(statement, values) if self._pooled else self._execute(statement, values)
        except psycopg.IntegrityError:
            raise errors.overtaken(self.place) from None
        except psycopg.Error as error:
            if self._connection.closed:
                raise StoreUnreachableError(
                    f"lost the connection to {self.place}: {_cause(error)}. What was committed is kept: resume the run."
                ) from None
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                raise errors.read_only(self.place, _cause(error)) from None
            raise StoreError(
                f"cannot use the store {self.place}: {_cause(error)}. What was committed is kept."
            ) from None

    def is_alive(self) -> bool:
        """A server that has gone has said so, or closed the socket. Either is there to be read."""
        if self.turn.acquire(blocking=False):
            try:
                with suppress(StoreError, psycopg.Error), _Selector() as selector:
                    selector.register(self._connection.fileno(), selectors.EVENT_READ)
                    if selector.select(0):
                        self.ask("SELECT 1")
            finally:
                self.turn.release()
        return not self._connection.closed

    def close(self) -> None:
        with self.turn:
            self._connection.close()

    def _pin(self) -> None:
        """Keep one session of the pooler's for as long as this connection lasts."""
        self._connection.prepare_threshold = None  # Its earlier clients may have left statements of the same names.
        try:
            self._connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        except psycopg.Error as error:
            kind = StoreError if "statement pooling" in str(error) else StoreUnreachableError
            raise kind(
                f"the pooler at {self.place} would not begin a transaction: {_cause(error)}. "
                "It must be in session or transaction mode, and have a connection to spare."
            ) from None
        self._pooled = True

    def _execute(self, statement: str, values: tuple[object, ...]) -> list[Any]:
        cursor = self._connection.execute(statement, values or None, binary=bool(values))
        return [] if cursor.rownumber is None else cursor.fetchall()

    def _chained(self, statement: str, values: tuple[object, ...]) -> list[Any]:
        try:
            rows = self._execute(statement, values)
            self._connection.execute("COMMIT AND CHAIN")
        except BaseException:
            try:
                self._connection.execute("ROLLBACK AND CHAIN")
            except BaseException:
                self._connection.close()  # The server's session may be another client's by now.
            raise
        return rows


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
