"""Keep runs: `base` says what a store is, `codec` turns values into trees, and `delta` keeps what changed."""

import os

from dataflow.errors import StoreError
from dataflow.store.base import Lease, RunInfo, Store

__all__ = ["Lease", "RunInfo", "Store", "open_store"]


def open_store(place: object, *, create: bool = False) -> Store:
    """Return the store that `store=` names. The caller closes it."""
    path = os.fspath(place) if isinstance(place, os.PathLike) else place
    if not isinstance(path, str) or path in ("", ":memory:"):
        raise StoreError(f'store must be the path of a file, such as "runs.db", not {place!r}')
    scheme, is_url, _ = path.partition("://")
    if is_url:
        raise StoreError(f'there is no store for {scheme}:// addresses. Give the path of a file, such as "runs.db".')
    from dataflow.store.sqlite import SQLiteStore

    return SQLiteStore.open(path, create=create)
