"""Behind PgBouncer. `test_contract.py` also holds its transaction mode to all that a store promises."""

from contextlib import closing

import psycopg
import pytest

import dataflow as df
from dataflow.errors import RunBusyError, RunExistsError, StoreError, StoreUnreachableError
from dataflow.store import open_store
from tests.servers import execute, until

LOCKS = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
RIVAL = """
from dataflow.store import open_store
store = open_store(place)
for line in sys.stdin:
    try:
        print(bool(store.acquire("r")), flush=True)
    except df.errors.RunBusyError:
        print(False, flush=True)
"""


@pytest.fixture(params=["transaction", "session"])
def place(request, pgbouncer):
    return pgbouncer.url(request.param)


def wins(rival):
    print(file=rival.stdin, flush=True)
    return {"True\n": True, "False\n": False}[rival.stdout.readline()]


def test_a_run_has_one_owner_through_commits_and_errors_and_until_its_process_dies(store, spawn):
    lease, rival = store.create("r", "p", b"h", b"e"), spawn(RIVAL)
    assert not wins(rival)
    lease.append(b"1")
    assert not wins(rival)
    lease.sequence -= 1
    with pytest.raises(RunBusyError):
        lease.append(b"in a place that is filled")
    with pytest.raises(RunExistsError):
        store.create("r", "p", b"h", b"e")
    assert not wins(rival)
    lease.release()
    assert wins(rival)
    with pytest.raises(RunBusyError):
        store.acquire("r")
    rival.kill()
    until(lambda: store.info("r").status == "interrupted")
    assert store.acquire("r").sequence == 3


def test_an_idle_owner_has_committed_and_holds_back_no_vacuum(store, pgbouncer):
    store.create("r", "p", b"h", b"e").append(b"1")
    assert execute(pgbouncer.direct_url, "SELECT count(*) FROM dataflow_entries") == [(3,)]
    ours = "FROM pg_stat_activity WHERE application_name = 'dataflow' AND datname = current_database()"
    assert execute(pgbouncer.direct_url, f"SELECT backend_xid, backend_xmin {ours}") == [(None, None)]


def test_other_clients_of_the_pool_and_the_store_inherit_nothing_from_each_other(place):
    with psycopg.connect(place, autocommit=True) as other:
        other.execute("SELECT 1", prepare=True)
    with closing(open_store(place, create=True)) as store:
        lease = store.create("r", "p", b"h", b"e")
        for _ in range(20):
            lease.append(b"often enough to be prepared")
    until(lambda: execute(place, LOCKS) == [(0,)])
    assert execute(place, "SHOW enable_seqscan") == [("on",)]


def test_an_owner_stops_when_the_pooler_dies_and_its_run_is_free(store, pgbouncer):
    lease = store.create("r", "p", b"h", b"e")
    pgbouncer.kill()
    with pytest.raises(StoreUnreachableError):
        lease.append(b"late")
    until(lambda: df.list_runs(pgbouncer.direct_url)[0].status == "interrupted")


def test_statement_mode_is_refused_before_anything_runs(pgbouncer):
    with pytest.raises(StoreError, match=r"statement pooling.*session or transaction mode") as caught:
        df.run(pytest.fail, "it ran", store=pgbouncer.url("statement"))
    assert not isinstance(caught.value, StoreUnreachableError)  # A batch would wait for that to pass.
    assert execute(pgbouncer.direct_url, "SELECT to_regclass('dataflow_runs')") == [(None,)]
