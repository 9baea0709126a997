import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import dataflow as df
from dataflow.errors import RunBusyError, StoreError
from dataflow.store import open_store
from dataflow.store.backends.sqlite_locks import Locks

LOOP = df.ForLoopPipeline(lambda x: [*x, "a line of text " * 60 + str(len(x))], 60)


def sql(statement):
    def execute(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.executescript(statement)

    return execute


def rewritten(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


@pytest.fixture
def store(tmp_path):
    path = tmp_path / "runs ?#%é.db"
    df.run(LOOP, [], store=path, run_id="r", budget=df.Budget(steps=40))
    return path


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (sql("PRAGMA user_version = 99"), "version 99.*newer"),
        (sql("PRAGMA application_id = 0; PRAGMA user_version = 0"), "another program's"),
        (rewritten(lambda data: b"notes\n" * 500), "not a dataflow store"),
        (rewritten(lambda data: b"x"), "not a dataflow store"),
        (rewritten(lambda data: data[: len(data) // 2]), "damaged"),
        (rewritten(lambda data: data[:-100]), "damaged"),
        (rewritten(lambda data: data[:24576] + b"\xff" * 4096 + data[28672:]), "damaged"),
        (sql("DROP TABLE entries"), "damaged"),
    ],
)
def test_a_newer_foreign_or_damaged_file_is_refused_and_left_as_it_is(store, spoil, message):
    spoil(store)
    before = store.read_bytes(), os.listdir(store.parent)
    for use in lambda: df.resume(LOOP, "r", store=store), lambda: df.run(LOOP, [], store=store):
        with pytest.raises(StoreError, match=message):
            use()
    assert (store.read_bytes(), os.listdir(store.parent)) == before


@pytest.mark.parametrize(
    "spoil",
    [
        rewritten(lambda data: data.replace(b"text 17", b"text 71")),
        sql("DELETE FROM entries WHERE key % 100 = 7"),
        sql(
            "UPDATE entries SET (checksum, data) = (SELECT checksum, data FROM entries WHERE key & 255 = 8) "
            "WHERE key & 255 = 9"
        ),
        sql("DELETE FROM entries WHERE key > (SELECT min(key) + 9 FROM entries)"),
    ],
)
def test_an_altered_or_missing_entry_is_refused(store, spoil):
    spoil(store)
    before = store.read_bytes()
    with pytest.raises(StoreError, match="damaged"):
        df.resume(LOOP, "r", store=store)
    assert store.read_bytes() == before


def test_places_that_are_no_store_are_named(tmp_path):
    places = {tmp_path: "folder", tmp_path / "no" / "a.db": "does not exist", tmp_path / "a.db": "no store", 3: "path"}
    for place, message in places.items():
        with pytest.raises(StoreError, match=message):
            df.resume(LOOP, "r", store=place)
    assert not os.listdir(tmp_path)


def test_an_owner_that_lost_its_lock_cannot_write_after_the_next_one(store):
    with closing(open_store(store)) as opened:
        first = opened.acquire("r")
        opened._locks.release(1)
        second = opened.acquire("r")
        second.append(b"second")
        with pytest.raises(RunBusyError):
            first.append(b"first")
        assert list(opened.read("r"))[-1] == b"second"


@pytest.mark.parametrize("how", ["backup", "VACUUM INTO"])
def test_a_copy_that_sqlite_makes_is_a_store(store, how):
    copy = store.with_name("copy.db")
    with closing(sqlite3.connect(store)) as original, closing(sqlite3.connect(copy)) as target:
        original.backup(target) if how == "backup" else original.execute("VACUUM INTO ?", [str(copy)])
    assert len(df.resume(LOOP, "r", store=copy).value) == 60


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a process cannot see its own locks")
def test_no_other_process_can_write_during_a_commit(store):
    other, turns = Locks(str(store)), []

    def watch(statement):
        if statement.startswith(("INSERT", "DELETE", "COMMIT")):
            turns.append(other.is_held(0))

    with closing(open_store(store, create=True)) as opened, closing(other):
        opened._file.open_to_write().set_trace_callback(watch)
        df.run(df.WhileLoopPipeline(abs, lambda i, x: bool(i < 2)), 0, store=store, run_id="new")
        df.delete_run("new", store=store)
        assert len(turns) > 8 and all(turns) and not other.is_held(0)


def test_a_link_to_a_store_shares_its_owners(store):
    (link := store.with_name("link.db")).symlink_to(store)
    with closing(open_store(store)) as opened:
        opened.acquire("r")
        with pytest.raises(RunBusyError):
            df.resume(LOOP, "r", store=link)


def test_processes_that_make_one_store_at_once_all_succeed(tmp_path):
    script = (
        "import sys, dataflow as df, dataflow.runtime.checkpoints.journal; print(flush=True); sys.stdin.read()\n"
        "for n in range(15): df.run(abs, n, store=f'{n}.db')"
    )
    pipe = subprocess.PIPE
    racers = [subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdin=pipe, stdout=pipe) for _ in range(4)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
        racer.stdout.close()
    assert [racer.wait(60) for racer in racers] == [0] * 4
    assert [len(df.list_runs(tmp_path / f"{n}.db")) for n in range(15)] == [4] * 15
