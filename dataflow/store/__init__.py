"""Keep runs, in the format of docs/format.md.

- Values: `codec` turns them into trees, by their `forms` and `classes`, and `delta` keeps what changed. Forms draw on
  `fields`, `generics` and `libraries`, and `advice` words a refusal. `chunks` and `tracked` spare reading a long
  list again.
- Records: `log` says what they hold, and adds them up.
- Stores: `base` says what one is, `records` and `metadata` what it is handed, and `refusals` what it will not do.
  `grouping` commits concurrent runs together. The kinds are `sqlite` (with `sqlite_file` and `locks`) and `postgres`
  (with `postgres_session`, `postgres_tables` and `addresses`).
"""

import os

from dataflow.errors import StoreError, require_extra
from dataflow.store.base import Lease, Store
from dataflow.store.records import RunInfo

__all__ = ["Lease", "RunInfo", "Store", "open_store", "pinned"]

_KINDS = 'the path of a file, such as "runs.db", or a string such as "postgresql://user@host/database"'


def open_store(place: object, *, create: bool = False) -> Store:
    """Return the store that `store=` names. The caller closes it. Only with `create` does opening it write."""
    from dataflow.store.addresses import is_misshapen, is_postgres, scrub, shown

    path = os.fspath(place) if isinstance(place, os.PathLike) else place
    if not isinstance(path, str) or path in ("", ":memory:"):
        raise StoreError(f"store must be {_KINDS}, not {scrub(repr(place))}")
    if is_postgres(path):
        require_extra("psycopg", "postgres", "a PostgreSQL store")
        from dataflow.store.postgres import PostgresStore

        return PostgresStore.open(path, create=create)
    if "://" in path:
        raise StoreError(f"there is no store for addresses such as {shown(path)}. Give {_KINDS}.")
    if is_misshapen(path):
        raise StoreError(f"the store looks like a database's address, but is no URL. Give {_KINDS}.")
    from dataflow.store.sqlite import SQLiteStore

    return SQLiteStore.open(path, create=create)


def pinned(place: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
    """Return a place that stays the same when an operator changes the working directory."""
    if not isinstance(place, str | os.PathLike) or "://" in (path := os.fspath(place)) or path in ("", ":memory:"):
        return place
    return os.path.abspath(os.path.expanduser(path))
