"""Keep runs, in the format of docs/format.md. Start at `base`, which says what a store is.

- A store is handed opaque `records` and `metadata`, and raises `errors`. The `backends` are SQLite and PostgreSQL, and
  `urls` keeps passwords out of what is shown.
- `log` says what the records hold, and adds them up.
- `values` turns what a run holds into trees and patches.
"""

import os

from dataflow.errors import StoreError, require_extra
from dataflow.store.base import Lease, Store
from dataflow.store.records import RunInfo

__all__ = ["Lease", "RunInfo", "Store", "open_store", "pinned"]

_KINDS = 'the path of a file, such as "runs.db", or a string such as "postgresql://user@host/database"'


def open_store(place: object, *, create: bool = False) -> Store:
    """Return the store that `store=` names. The caller closes it. Only with `create` does opening it write."""
    from dataflow.store.urls import is_misshapen, is_postgres, scrub, shown

    path = os.fspath(place) if isinstance(place, os.PathLike) else place
    if not isinstance(path, str) or path in ("", ":memory:"):
        raise StoreError(f"store must be {_KINDS}, not {scrub(repr(place))}")
    if is_postgres(path):
        require_extra("psycopg", "postgres", "a PostgreSQL store")
        from dataflow.store.backends.postgres import PostgresStore

        return PostgresStore.open(path, create=create)
    if "://" in path:
        raise StoreError(f"there is no store for addresses such as {shown(path)}. Give {_KINDS}.")
    if is_misshapen(path):
        raise StoreError(f"the store looks like a database's address, but is no URL. Give {_KINDS}.")
    from dataflow.store.backends.sqlite import SQLiteStore

    return SQLiteStore.open(path, create=create)


def pinned(place: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
    """Return a place that stays the same when an operator changes the working directory."""
    if not isinstance(place, str | os.PathLike) or "://" in (path := os.fspath(place)) or path in ("", ":memory:"):
        return place
    return os.path.abspath(os.path.expanduser(path))
