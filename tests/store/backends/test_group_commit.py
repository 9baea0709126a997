"""Concurrent runs share commits, and neither a neighbour's failure nor `kill -9` costs one an acknowledged write.

DATAFLOW_GROUP_KILLS sets how many times each kind of store is killed.
"""

import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from dataflow.errors import RunBusyError, RunExistsError, StoreError, StoreUnreachableError
from dataflow.store import open_store
from dataflow.store.backends import postgres as postgres_store
from dataflow.store.backends.group_commit import MOST_IN_GROUP, GroupCommitter
from tests.servers import execute, until

KILLS = int(os.environ.get("DATAFLOW_GROUP_KILLS", "3"))
AT_WORK = """
SELECT 1 FROM pg_stat_activity
WHERE application_name = 'dataflow' AND datname = current_database() AND state <> 'idle' AND pid <> pg_backend_pid()
"""


def in_one_group(committer, calls):
    """Keep the connection busy until every call is waiting for it. Return each one's result or error."""
    with ThreadPoolExecutor(len(calls)) as pool:
        with committer._turn:
            futures = []
            for call in calls:
                futures.append(pool.submit(call))
                until(lambda: len(committer._waiting) == len(futures))
        return [future.exception() or future.result() for future in futures]


def writes_of(store):
    return store._client().writes if "://" in store.place else store._writes


def test_requests_that_wait_are_served_together_and_each_gets_its_own_result():
    sizes = []
    committer = GroupCommitter(threading.RLock(), lambda group: sizes.append(len(group)) or [-n for n in group])
    numbers = range(MOST_IN_GROUP + 5)
    assert in_one_group(committer, [lambda n=n: committer.submit(n) for n in numbers]) == [-n for n in numbers]
    assert sizes == [MOST_IN_GROUP, 5]


def test_a_group_whose_connection_was_lost_is_not_sent_again():
    def serve(group):
        sent.append(group)
        raise StoreUnreachableError("lost")

    sent, committer = [], GroupCommitter(threading.RLock(), serve)
    errors = in_one_group(committer, [lambda: committer.submit(1)] * 3)
    assert (sent, [str(error) for error in set(errors)]) == ([[1, 1, 1]], ["lost"] * 3)


def test_ctrl_c_in_the_main_threads_commit_fails_no_other():
    def serve(group):
        if "main" in group:
            others.extend(pool.submit(committer.submit, n) for n in range(3))
            until(lambda: len(committer._waiting) == 3)
            signal.raise_signal(signal.SIGINT)
        return group

    others, committer = [], GroupCommitter(threading.RLock(), serve)
    with ThreadPoolExecutor(3) as pool, pytest.raises(KeyboardInterrupt):
        committer.submit("main")
    assert [other.result() for other in others] == [0, 1, 2]


def test_each_write_of_a_group_has_its_own_status_metadata_and_cancel(store):
    a, b, c = (store.create(run_id, "p", b"h", b"e") for run_id in "abc")
    store.request_cancel("b")
    results = in_one_group(
        writes_of(store),
        [
            lambda: store.create("z", "p", b"zh", b"z1", b"z2", status="stopped", metadata={"n": 1}).sequence,
            lambda: a.append(b"a", status="done"),
            lambda: b.append(b"b", durable=False),
            lambda: store.create("a", "p", b"taken", b"taken"),
            lambda: c.append(b"c", status="paused"),
            lambda: store.create("y", "p", b"yh", b"y1").sequence,
        ],
    )
    assert isinstance(results.pop(3), RunExistsError) and results == [3, False, True, False, 2]
    assert {info.id: (info.status, info.metadata, b" ".join(store.read(info.id))) for info in store.runs()} == {
        "a": ("done", {}, b"h e a"),
        "b": ("running", {}, b"h e b"),
        "c": ("paused", {}, b"h e c"),
        "y": ("running", {}, b"yh y1"),
        "z": ("stopped", {"n": 1}, b"zh z1 z2"),
    }


def test_a_write_that_fails_in_a_group_fails_alone_and_leaves_no_lock(store, place):
    good, overtaken = (store.create(run_id, "p", b"h", b"e") for run_id in ("good", "overtaken"))
    overtaken.sequence -= 1
    first, twin, refused, appended = in_one_group(
        writes_of(store),
        [
            lambda: store.create("new", "p", b"h", b"first"),
            lambda: store.create("new", "p", b"h", b"twin"),
            lambda: overtaken.append(b"late", status="done"),
            lambda: good.append(b"kept"),
        ],
    )
    assert (first.sequence, type(twin), type(refused), appended) == (2, RunExistsError, RunBusyError, False)
    found = [(info.status, b" ".join(store.read(info.id))) for info in store.runs()]
    assert found == [("running", b"h e kept"), ("running", b"h e"), ("running", b"h first")]
    assert len(store._owned(list(range(1, 20)))) == 3


def test_a_group_is_synced_if_any_of_its_writes_is_durable(tmp_path):
    with closing(open_store(tmp_path / "runs.db", create=True)) as store:
        a, b = (store.create(run_id, "p", b"h", b"e") for run_id in "ab")
        for durable, synchronous in (False, 1), (True, 2):
            calls = [lambda: a.append(b"", durable=False), lambda durable=durable: b.append(b"", durable=durable)]
            in_one_group(writes_of(store), calls)
            assert store._ask("PRAGMA synchronous", ()) == [(synchronous,)]


def test_a_group_too_large_for_the_server_is_split(database, monkeypatch):
    monkeypatch.setattr(postgres_store, "_MOST_BYTES", 1500)
    with closing(open_store(database, create=True)) as store:
        a, b, c = (store.create(run_id, "p", b"h", b"e") for run_id in "abc")
        calls = [lambda: a.append(bytes(1000)), lambda: b.append(bytes(2000)), lambda: c.append(bytes(1000))]
        first, error, last = in_one_group(writes_of(store), calls)
    assert (first, type(error), last) == (False, StoreError, False) and "takes 1,500 at once" in str(error)


# Each thread makes runs of 1 to 40 first entries, appends to them, and reports every write that has returned.
WRITER = """
import itertools, threading
from dataflow.store import open_store
from tests.store.backends.test_group_commit import first_length, record
store = open_store(place, create=True)
def write(thread):
    for n in itertools.count():
        run_id = f"{prefix}-{thread}-{n}"
        lease = store.create(run_id, "p", *(record(run_id, at) for at in range(first_length(run_id))))
        for status in None, None, "done":
            os.write(1, f"{run_id} {lease.sequence}\\n".encode())
            lease.append(record(run_id, lease.sequence), status=status)
        os.write(1, f"{run_id} {lease.sequence}\\n".encode())
        lease.release()
threading.excepthook = lambda failure: os._exit(3 if failure.exc_type is df.errors.StoreUnreachableError else 1)
for thread in range(12):
    threading.Thread(target=write, args=[thread]).start()
"""


def first_length(run_id):
    return random.Random(run_id).randint(2, 41)


def record(run_id, sequence):
    dice = random.Random(f"{run_id} {sequence}")
    return dice.randbytes(dice.choice([1, 100, 5000]))


def start_writers(spawn, seed):
    """Return two writers that are some random way along, and what they have reported."""
    prelude = f"sys.path.insert(0, {os.path.abspath(f'{__file__}/../../../..')!r})\nprefix = "
    writers, dice = [spawn(f"{prelude}'{seed}{name}'{WRITER}") for name in "ab"], random.Random(seed)
    lines = [writer.stdout.readline() for writer in writers]
    return writers, lines + [dice.choice(writers).stdout.readline() for _ in range(dice.randrange(400))]


def assert_nothing_lost(place, lines):
    acknowledged = {run_id: int(length) for run_id, length in map(str.split, lines)}
    with closing(open_store(place)) as store:
        until(lambda: not store.runs(status="running"))
        infos = store.runs()
        assert acknowledged.keys() <= {info.id for info in infos}
        for info in infos:
            records = list(store.read(info.id))
            assert records == [record(info.id, sequence) for sequence in range(len(records))]
            assert len(records) >= acknowledged.get(info.id, first_length(info.id))
            assert (info.status == "done") == (len(records) == first_length(info.id) + 3)
            store.delete(info.id)


@pytest.mark.parametrize("place", ["sqlite", "postgres", "pgbouncer"], indirect=True)
def test_kill_9_loses_no_acknowledged_write_and_leaves_no_half_made_run(place, spawn):
    for seed in range(KILLS):
        writers, lines = start_writers(spawn, seed)
        for writer in writers:
            writer.kill()
            lines += writer.stdout.readlines()
            assert writer.wait() == -signal.SIGKILL
        if "://" in place:  # The server may still be at work on a last statement.
            until(lambda: not execute(place, AT_WORK))
        assert_nothing_lost(place, lines)


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_a_crash_of_the_server_loses_no_acknowledged_write(place, spawn, postgres):
    for seed in range(max(1, KILLS // 3)):
        writers, lines = start_writers(spawn, seed)
        postgres.crash()
        try:
            for writer in writers:
                lines += writer.stdout.readlines()
                assert writer.wait() == 3
        finally:
            postgres.start()
        assert_nothing_lost(place, lines)
