"""What every store promises, held against each."""

import asyncio
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import pytest

import dataflow as df
from dataflow.errors import ResumeError, RunBusyError, RunExistsError, StoreError, UnknownRunError
from dataflow.store.base import PAGE
from dataflow.store.log import pack
from tests.servers import execute, until

pytestmark = pytest.mark.parametrize("place", ["sqlite", "postgres", "pgbouncer"], indirect=True)


def tamper(place, *, sqlite, postgres):
    if "://" in place:
        execute(place, postgres)
    else:
        with closing(sqlite3.connect(place, isolation_level=None)) as connection:
            connection.execute(sqlite)


def test_entries_come_back_in_order_and_whole(store):
    entries = [b"", b"\0\xff'", os.urandom(300_000), *(str(n).encode() for n in range(600))]
    lease = store.create("r", "p", b"header", b"first")
    for entry in entries:
        lease.append(entry, durable=False)
    lease.release()
    assert list(store.read("r")) == [b"header", b"first", *entries]


def test_ids_and_names_stay_text_and_runs_are_listed_oldest_first(store):
    ids = ["z", "'; DROP TABLE runs; --", "%s %(x)s $1 ?", "运行", "Z"]
    for run_id in ids:
        store.create(run_id, run_id, b"h", b"e").release()
    assert [(info.id, info.name) for info in store.runs()] == list(zip(ids, ids, strict=True))


def test_a_status_is_committed_with_its_entry(store):
    lease = store.create("r", "p", b"h", b"e")
    assert store.info("r").status == "running"
    lease.release()
    assert store.info("r").status == "interrupted"
    lease = store.acquire("r")
    lease.append(b"last", status="done")
    lease.release()
    assert [info.status for info in store.runs()] == ["done"]


def test_a_run_is_read_from_any_sequence_number(store):
    records = [str(n).encode() for n in range(PAGE + 20)]
    lease = store.create("r", "p", *records)
    for start in 0, 1, 20, PAGE, len(records), len(records) + 5, 2**70:
        assert list(store.read("r", start=start)) == records[start:]
    lease.append(b"new")
    assert list(store.read("r", start=len(records))) == [b"new"]
    with pytest.raises(ValueError, match="start must be 0 or more"):
        list(store.read("r", start=-1))


def test_a_run_is_created_with_many_entries_and_a_status(store):
    records = [b"h", b"", *(os.urandom(n) for n in range(1500))]
    store.create("r", "p", *records, status="stopped", metadata={"from": "q"}).release()
    assert (store.info("r").status, store.info("r").metadata) == ("stopped", {"from": "q"})
    store.acquire("r").append(b"more")
    assert list(store.read("r")) == [*records, b"more"]


def test_a_request_to_cancel_reaches_the_owner_of_that_run_from_another_process(store, spawn):
    lease, other = store.create("r", "p", b"h", b"e"), store.create("other", "p", b"h", b"e")
    assert (lease.append(b"1"), lease.is_cancelled()) == (False, False)
    asker = spawn("from dataflow.store import open_store; print(open_store(place).request_cancel('r'))")
    assert asker.stdout.readline() == "True\n"
    assert (lease.is_cancelled(), lease.append(b"2", durable=False), lease.append(b"3", status="stopped")) == (
        True,
    ) * 3
    assert (other.append(b"1"), other.is_cancelled()) == (False, False)


@pytest.mark.parametrize("ending", ["stopped", None])
def test_a_request_to_cancel_does_not_outlive_its_call(store, ending):
    first = store.create("r", "p", b"h", b"e")
    assert store.request_cancel("r")
    first.append(b"last", status=ending)
    first.release()
    assert not store.request_cancel("r")
    second = store.acquire("r")
    assert (second.is_cancelled(), second.append(b"again", status="running")) == (False, False)
    assert store.request_cancel("r") and second.append(b"next")
    with pytest.raises(UnknownRunError):
        store.request_cancel("unknown")


def test_a_run_has_one_owner_and_its_id_is_taken(store):
    leases = [store.create(str(n), "p", b"h", b"e") for n in range(6)]
    for n in range(6):
        for use in store.acquire, store.delete:
            with pytest.raises(RunBusyError):
                use(str(n))
    with pytest.raises(RunExistsError):
        store.create("0", "p", b"other", b"other")
    leases[0].release()
    store.acquire("0")
    assert list(store.read("0")) == [b"h", b"e"]


def test_a_deleted_run_is_unknown_and_its_id_is_free(store):
    store.create("r", "p", b"h", b"e").release()
    store.delete("r")
    for use in store.info, store.acquire, store.delete, lambda run_id: list(store.read(run_id)):
        with pytest.raises(UnknownRunError):
            use("r")
    store.create("r", "p", b"new", b"e")
    assert list(store.read("r")) == [b"new", b"e"]


def test_what_can_be_no_id_is_named(store):
    for run_id, message in (None, "id is a string"), ("a\0", "has no run"), ("\ud800", "has no run"):
        with pytest.raises(df.DataflowError, match=message):
            store.delete(run_id)


@pytest.mark.parametrize("then", ["acquire", "delete"])
def test_a_former_owner_cannot_write(store, then):
    first = store.create("r", "p", b"h", b"e")
    first.release()
    getattr(store, then)("r")
    with pytest.raises(RunBusyError):
        first.append(b"late", status="done")
    assert [(info.status, len(list(store.read("r")))) for info in store.runs()] == [("running", 2)] * (then != "delete")


def test_of_racing_threads_one_gets_the_run(store):
    def wins(_):
        try:
            return bool(store.acquire("r"))
        except RunBusyError:
            return False

    store.create("r", "p", b"h", b"e").release()
    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(wins, range(64))) == 1


def test_reading_makes_no_store(place):
    for _ in range(2):
        with pytest.raises(StoreError, match="no store"):
            df.list_runs(place)


def test_a_newer_format_is_refused(place):
    df.run(abs, 1, store=place)
    tamper(place, sqlite="PRAGMA user_version = 99", postgres="UPDATE dataflow_format SET version = 99")
    with pytest.raises(StoreError, match=r"version 99.*newer"):
        df.run(abs, 1, store=place)


@pytest.mark.parametrize(
    "change", ["UPDATE {} SET data = 'x' WHERE {} = 3", "DELETE FROM {} WHERE {} = 3", "DELETE FROM {} WHERE {} > 3"]
)
def test_damage_is_refused(place, change):
    loop = df.ForLoopPipeline(abs, 9)
    df.run(loop, 1, store=place, run_id="r", budget=df.Budget(steps=6))
    tamper(place, sqlite=change.format("entries", "key & 255"), postgres=change.format("dataflow_entries", "sequence"))
    with pytest.raises(StoreError, match="damaged"):
        df.resume(loop, "r", store=place)


def test_a_run_of_a_newer_format_is_refused_alone(store, place):
    store.create("new", "p", pack([99, "a header of another shape"]), b"e").release()
    with pytest.raises(StoreError, match=r"run 'new' has format version 99.*newer"):
        df.resume(abs, "new", store=place)
    assert df.run(abs, -1, store=place).value == 1
    assert [info.status for info in df.list_runs(place)] == ["interrupted", "done"]


def test_a_finished_run_that_is_cut_back_to_its_pause_is_refused(store, place):
    ask = df.Ask(str)
    paused = df.run(ask, store=place)
    cut = f"DELETE FROM {{}} WHERE {{}} >= {len(list(store.read(paused.id)))}"
    df.resume(ask, paused, answer=1)
    tamper(place, sqlite=cut.format("entries", "key & 255"), postgres=cut.format("dataflow_entries", "sequence"))
    with pytest.raises(StoreError, match="last entries are missing"):
        df.resume(ask, paused, answer=2)


def test_a_paused_run_resumes_with_its_types_on_the_same_structure_only(place):
    pipeline = df.MapPipeline(df.Ask(str, lambda x, answer: (x, answer)), list)
    run = df.run(pipeline, [date(2020, 1, 2), {b"x"}], store=place)
    with pytest.raises(ResumeError, match="structure"):
        df.resume(abs, run)
    run = df.resume(pipeline, run.id, store=place, answers=dict.fromkeys(run.questions, 1.5))
    assert run.value == [(date(2020, 1, 2), 1.5), ({b"x"}, 1.5)]
    assert df.load_run(pipeline, run.id, store=place).edge_counts == run.edge_counts


def test_more_async_runs_than_a_server_has_connections_share_a_store(place):
    async def main():
        everyone = asyncio.Barrier(150)

        async def meet(x):
            await everyone.wait()
            return x + 1

        return await asyncio.gather(*(df.arun(meet, n, store=place) for n in range(150)))

    assert [run.value for run in asyncio.run(main())] == list(range(1, 151))


HELD = """
def step(x):
    if x == 2:
        {}
        print(flush=True)
        sys.stdin.readline()
    return x + 1
df.run(df.ForLoopPipeline(step, 5), 0, store=place, run_id="r")
"""


@pytest.mark.parametrize(
    "meanwhile",
    [
        "pass",
        "os.fork() or os._exit(len(sys.stdin.read()))",  # A child that outlives the owner.
        "[open(name, 'rb').close() for name in os.listdir()]",  # A tool that searches the store's folder.
    ],
)
def test_a_run_is_its_owners_until_kill_9_and_then_resumes_where_it_was(place, spawn, meanwhile):
    calls = []

    def step(x):
        calls.append(x)
        return x + 1

    owner = spawn(HELD.format(meanwhile))
    owner.stdout.readline()
    with pytest.raises(RunBusyError):
        df.resume(df.ForLoopPipeline(step, 5), "r", store=place)
    owner.kill()
    until(lambda: df.list_runs(place)[0].status == "interrupted")
    assert (df.resume(df.ForLoopPipeline(step, 5), "r", store=place).value, calls) == (5, [2, 3, 4])


def test_commits_outlive_an_operator_that_reads_the_stores_files(place, spawn):
    owner = spawn("""
def step(x):
    if x == 1:
        [open(name, 'rb').close() for name in os.listdir()]
        print(flush=True)
        sys.stdin.readline()
    if x == 4:
        os._exit(9)
    return x + 1
df.run(df.ForLoopPipeline(step, 5, name="count"), 0, store=place, run_id="r")
""")
    owner.stdout.readline()
    df.list_runs(place)
    owner.communicate("\n")

    def step(x):
        return x + 1

    assert df.load_run(df.ForLoopPipeline(step, 5, name="count"), "r", store=place).value == 4


def test_processes_that_make_one_store_at_once_all_succeed(place, spawn):
    script = (
        "import psycopg, dataflow.runtime.checkpoints.journal; print(flush=True); input(); df.run(abs, 1, store=place)"
    )
    racers = [spawn(script) for _ in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert [racer.wait(120) for racer in racers] == [0] * 3
    assert [info.status for info in df.list_runs(place)] == ["done"] * 3
