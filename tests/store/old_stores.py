"""Stores as earlier releases left them."""

import sqlite3
from contextlib import closing

from tests.servers import execute
from tests.store.pinned.writing import FOLDER


def pinned_sql(release, place):
    return (FOLDER / f"{release}.{'postgres' if '://' in place else 'sqlite'}.sql").read_text(encoding="utf-8")


def restore(release, place):
    sql = pinned_sql(release, place)
    if "://" in place:
        execute(place, sql)
    else:
        with closing(sqlite3.connect(place)) as connection:
            connection.executescript(f"PRAGMA synchronous = OFF; {sql}")
    return place


def tables_version(place):
    if "://" in place:
        return execute(place, "SELECT version FROM dataflow_format")[0][0]
    with closing(sqlite3.connect(place)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]
