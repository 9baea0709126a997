import sys
import threading
import traceback
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import dataflow as df
from dataflow.cli import main
from dataflow.errors import StoreError, StoreUnreachableError
from dataflow.runtime.batch import runner
from dataflow.store import open_store
from tests.servers import PASSWORD, closed_port, execute, until

CUT_OFF = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'dataflow'"


def test_an_owner_that_lost_its_connection_never_writes_again(database):
    with closing(open_store(database, create=True)) as store:
        lease = store.create("r", "p", b"h", b"e")
        execute(database, CUT_OFF)
        for _ in range(2):
            with pytest.raises(StoreUnreachableError):
                lease.append(b"late")
            assert store.info("r").status == "interrupted"  # The store itself has connected again.
        store.acquire("r").append(b"next")
        lease.release()
        assert (store.info("r").status, list(store.read("r"))) == ("running", [b"h", b"e", b"next"])


def test_stores_in_two_schemas_do_not_share_owners(postgres):
    first, second = postgres.new_store(), postgres.new_store()
    assert df.run(lambda x: df.run(abs, x, store=second, run_id="r").value, -1, store=first, run_id="r").value == 1


@pytest.mark.parametrize("forked", [False, True])
def test_a_batch_outlasts_a_crash_of_the_server_and_repeats_only_what_was_in_flight(postgres, database, forked):
    calls, held, crashed = [], [], threading.Event()

    def step(x):
        calls.append(df.context().key)
        if len(calls) > 50 and not crashed.is_set():
            held.append(df.context().key)
            crashed.wait(120)
        return x + 1

    def crash():
        until(lambda: len({key.partition(":")[0] for key in held}) == 6)
        postgres.crash()
        crashed.set()
        postgres.start()

    loop = df.ForLoopPipeline(step, 4)
    pipeline = df.MapPipeline(loop, lambda x: [x, x], lambda x, ends: max(ends), max_workers=1) if forked else loop
    (crasher := threading.Thread(target=crash)).start()
    runs = df.run_many(pipeline, range(30), store=database, workers=6)
    crasher.join()
    assert [(run.status, run.value) for run in runs] == [("done", n + 4) for n in range(30)]
    assert Counter(calls) - Counter(set(calls)) == Counter(held)


def test_a_server_that_stays_away_ends_the_batch_and_the_next_goes_on(postgres, database, monkeypatch):
    monkeypatch.setattr(runner, "PATIENCE", 0)
    calls = []

    def step(x):
        calls.append(x)
        if calls == [0, 1]:
            postgres.crash()
        return x

    try:
        with pytest.raises(StoreUnreachableError, match="connect"):
            df.run_many(step, range(3), store=database, workers=1)
    finally:
        postgres.start()
    assert [run.value for run in df.run_many(step, range(3), store=database, workers=1)] == [0, 1, 2]
    assert calls == [0, 1, 1, 2]


def test_an_operator_during_which_the_connection_always_drops_is_not_called_for_ever(database):
    calls = []
    (run,) = df.run_many(lambda x: calls.append(execute(database, CUT_OFF)), [1], store=database)
    assert (type(run.error), len(calls)) == (StoreUnreachableError, 5)


def test_an_operator_that_cannot_reach_its_own_database_is_not_called_again(database):
    calls = []
    with closed_port() as port:
        (run,) = df.run_many(
            lambda x: calls.append(x) or df.list_runs(f"postgresql://127.0.0.1:{port}/x"), [1], store=database
        )
    assert (run.status, calls) == ("failed", [1])


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("postgresql://tester:hunter2@127.0.0.1:{closed}/postgres", "refused"),
        ("postgres://tester:hunter2@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgresql://tester:a%b/hunter2@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgresql://tester@127.0.0.1:{port}/postgres?password=hunter2", "authentication failed"),
        ("postgresql://tester:hunter2@127.0.0.1:{port}/postgres?colour=red", "not a valid address.*colour"),
        ("mysql://tester:hunter2@127.0.0.1:{closed}/x", "no store for"),
        ("host=127.0.0.1 port={closed} password=hunter2", "no URL"),
    ],
)
def test_a_wrong_address_is_named_without_its_password(postgres, project, address, cause):
    with closed_port() as closed, pytest.raises(StoreError, match=cause) as caught:
        df.run(abs, 1, store=address.format(port=postgres.port, closed=closed))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_url_that_went_through_pathlib_is_refused_without_its_password(database):
    with pytest.raises(StoreError, match="no URL") as caught:
        df.run(abs, 1, store=Path(database))
    assert PASSWORD not in str(caught.value)


def test_no_password_is_printed_or_stored(database, project):
    (project / "leaky.py").write_text(f"def fail(x):\n    raise OSError('login ' + {PASSWORD!r})")
    (project / "in.jsonl").write_text("1\n")
    said = ""
    for line in (
        "run leaky.py:fail --run-id r",
        "run leaky.py:fail --run-id r",
        "run leaky.py:fail --inputs in.jsonl",
        "runs show r",
        "runs show unknown",
        "runs show",
    ):
        said += CliRunner().invoke(main, [*line.split(), "--store", database]).output
    del sys.modules["leaky"]
    stored = b"".join(data for (data,) in execute(database, "SELECT data FROM dataflow_entries"))
    assert "dataflow resume leaky.py:fail r --store 'postgresql://tester@127.0.0.1" in said
    assert PASSWORD not in said and PASSWORD.encode() not in stored and b"login ***" in stored
