"""Tables of version 1 are read as they are, and migrated whole by the first write."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

import dataflow as df
from dataflow.store import open_store
from dataflow.store.base import TABLES_VERSION
from tests.servers import execute, until
from tests.store.old_stores import restore, tables_version


def contents(place):
    with closing(open_store(place)) as store:
        return [(info, info.metadata, list(store.read(info.id))) for info in store.runs()]


@pytest.fixture
def before(place):
    return contents(restore("001", place))


def test_reading_and_owning_do_not_migrate(place, before):
    with closing(open_store(place)) as store:
        assert [info.id for info in store.runs(status="paused", limit=1)] == ["paused"]
        assert store.runs(metadata={"user": "ada"}) == []
        assert not store.request_cancel("died") and not store.acquire("died").is_cancelled()
    assert (len(before), before[0][1], tables_version(place)) == (8, {}, 1)


def test_an_owner_and_a_reader_go_on_when_another_process_migrates(place, before, spawn):
    with closing(open_store(place)) as store:
        lease = store.acquire("died")
        script = """
from dataflow.store import open_store
store = open_store(place)
assert store.request_cancel("died")
store.create("new", "p", b"h", b"e", metadata={"user": "ada"})
"""
        assert spawn(script).wait(120) == 0
        assert [info.metadata for info in store.runs(metadata={"user": "ada"})] == [{"user": "ada"}]
        assert lease.is_cancelled() and lease.append(b"next")


def test_processes_that_migrate_at_once_all_succeed(place, before, spawn):
    script = (
        "import psycopg, dataflow.runtime.checkpoints.journal; print(flush=True); input(); df.run(abs, 1, store=place)"
    )
    racers = [spawn(script) for _ in range(4)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert [racer.wait(120) for racer in racers] == [0] * 4
    after = contents(place)
    assert (after[:8], len(after), tables_version(place)) == (before, 12, TABLES_VERSION)


KILLED_AT = """
import sqlite3
connect = sqlite3.connect
def watched(*args, **options):
    connection = connect(*args, **options)
    connection.set_trace_callback(lambda statement: {!r} in statement and os.kill(os.getpid(), 9))
    return connection
sqlite3.connect = watched
df.run(abs, 1, store=place)
"""


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize("statement", ["COLUMN cancels", "TABLE pairs", "user_version = ", "COMMIT"])
def test_a_kill_in_the_migration_of_a_file_leaves_the_old_tables(place, before, spawn, statement):
    assert spawn(KILLED_AT.format(statement)).wait(120) == -9
    assert (contents(place), tables_version(place)) == (before, 1)
    df.run(abs, 1, store=place)
    assert (contents(place)[:8], tables_version(place)) == (before, TABLES_VERSION)


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_a_migration_of_a_database_that_is_cut_off_leaves_the_old_tables(place, before, spawn):
    waiting = "FROM pg_stat_activity WHERE application_name = 'dataflow' AND wait_event_type = 'Lock'"
    with psycopg.connect(place) as obstacle:
        obstacle.execute("LOCK dataflow_format IN SHARE MODE")  # Holds up its last statement.
        migrator = spawn("df.run(abs, 1, store=place)")
        until(lambda: execute(place, f"SELECT 1 {waiting}"))
        migrator.kill()
        execute(place, f"SELECT pg_terminate_backend(pid, 60000) {waiting}")
    assert (contents(place), tables_version(place)) == (before, 1)
    df.run(abs, 1, store=place)
    assert (contents(place)[:8], tables_version(place)) == (before, TABLES_VERSION)


def test_a_process_of_the_old_release_that_has_the_store_open_can_still_add_a_run(place, before):
    postgres = "://" in place
    with closing(psycopg.connect(place) if postgres else sqlite3.connect(place)) as old:
        df.run(abs, 1, store=place)
        table = "dataflow_runs" if postgres else "runs"
        old.execute(f"INSERT INTO {table} (id, name, status, created, updated) VALUES ('old', 'p', 'done', 1, 2)")
        old.commit()
    assert df.list_runs(place)[-1]._asdict() == df.RunInfo("old", "p", "done", 1, 2)._asdict()
