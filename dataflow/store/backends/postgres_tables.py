"""The tables of a PostgreSQL store: their format, and how they are vetted, made and migrated."""

from __future__ import annotations

from contextlib import suppress

from dataflow.errors import StoreError, StoreUnreachableError
from dataflow.store import errors
from dataflow.store.backends.postgres_session import Session
from dataflow.store.base import TABLES_VERSION

# What takes the tables from each version to the next. Having none is version 0.
MIGRATIONS = (
    """
CREATE TABLE dataflow_format (version integer NOT NULL);
INSERT INTO dataflow_format VALUES (1);
CREATE TABLE dataflow_runs (
    number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id text NOT NULL UNIQUE, name text NOT NULL,
    status text NOT NULL, created double precision NOT NULL, updated double precision NOT NULL
);
CREATE TABLE dataflow_entries (
    run integer REFERENCES dataflow_runs ON DELETE CASCADE, sequence integer,
    checksum bigint NOT NULL, data bytea NOT NULL, PRIMARY KEY (run, sequence)
);
""",
    # Columns, as a new table would lack the grants that the old ones have.
    """
ALTER TABLE dataflow_runs
    ADD metadata text NOT NULL DEFAULT '{}', ADD pairs text[], ADD cancels integer NOT NULL DEFAULT 0;
CREATE INDEX dataflow_unfinished ON dataflow_runs (status, number) WHERE status <> 'done';
CREATE INDEX dataflow_pairs ON dataflow_runs USING gin (pairs) WHERE pairs IS NOT NULL;
UPDATE dataflow_format SET version = 2;
""",
)
_MAKING_LOCK = int.from_bytes(b"dataflow")
# Not `to_regclass`, whose cache can miss a table that was made while we waited for the lock.
_EXISTS = "SELECT 1 FROM pg_tables WHERE tablename = 'dataflow_format' AND schemaname = ANY(current_schemas(false))"


def version_of(session: Session) -> int:
    """Return the version of the tables, and raise if this release cannot read them."""
    if not session.ask(_EXISTS):
        return 0
    version: int = session.ask("SELECT max(version) FROM dataflow_format")[0][0]
    errors.require_version(session.place, version, TABLES_VERSION)
    return version


def migrate(session: Session) -> None:
    """Make the tables, or bring them to the latest version, in one transaction."""
    with session.turn:
        try:
            session.ask("SELECT pg_advisory_lock(%s)", _MAKING_LOCK)
            if steps := "".join(MIGRATIONS[(version := version_of(session)) :]):
                try:
                    session.ask(steps)
                except StoreError as error:
                    if version and not isinstance(error, StoreUnreachableError):
                        raise StoreError(
                            f"{error} Its tables are of version {version}, and the first write migrates them to "
                            f"version {TABLES_VERSION}. Start or resume one run as the role that owns them."
                        ) from None
                    raise
        finally:
            with suppress(StoreError):  # A lost connection has released it already.
                session.ask("SELECT pg_advisory_unlock(%s)", _MAKING_LOCK)
