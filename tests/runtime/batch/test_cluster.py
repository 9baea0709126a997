"""Batches on a real cluster of two worker processes."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import psutil
import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider

import dataflow as df
from tests.servers import PASSWORD, closed_port, local_cluster


@pytest.fixture(scope="module")
def client():
    with local_cluster(2, 2) as client:
        yield client


@pytest.fixture
def no_thread_is_left():
    """Dask starts threads of its own as it goes."""


def test_the_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


@pytest.mark.parametrize("ballast", [0, 100_000])
def test_lambdas_closures_classes_and_async_operators_run_on_the_workers(client, ballast):
    @dataclass
    class Answer:
        memory: list
        pid: int

    class Agent:
        def __init__(self):
            self.memory = []

        async def __call__(self, x):
            self.memory.append(x)
            return Answer(self.memory, os.getpid())

    padding = os.urandom(ballast)
    pipeline = df.SequentialPipeline([df.ForLoopPipeline(lambda x: x + len(padding), 2, name="twice"), Agent()])
    runs = df.run_many(pipeline, range(100), client=client)
    assert [run.value.memory for run in runs] == [[n + 2 * ballast] for n in range(100)]
    assert {run.value.pid for run in runs} <= set(client.run(os.getpid).values())
    assert isinstance(runs[0].value, Answer) and runs[0].loops["twice"].iterations == 2


def test_what_cannot_cross_fails_only_its_own_input(client):
    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def work(x):
        if x == "awkward":
            raise Awkward(1, 2)
        return threading.Lock() if x == "lock" else 1 // x

    runs = df.run_many(work, [1, 0, "awkward", "lock", threading.Lock()], client=client)
    assert runs[0].value == 1 and isinstance(runs[1].error, ZeroDivisionError)
    assert "in work" in str(runs[1].error.__cause__)
    for run, message in zip(runs[2:], ["Awkward: 1 and 2", "sent back", "input cannot be sent"], strict=True):
        assert message in str(run.error)


@pytest.mark.parametrize("awaits", [False, True])
def test_an_operator_may_start_processes_and_the_worker_stays_a_daemon(client, awaits):
    def work(x):
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(os.getppid).result() == os.getpid()

    assert [run.error or run.value for run in df.run_many(work, range(3), client=client, awaits=awaits)] == [True] * 3
    assert all(client.run(lambda: multiprocessing.current_process().daemon).values())


@pytest.mark.parametrize("awaits", [False, True])
def test_the_callers_trace_and_baggage_reach_operators_and_no_later_batch(client, awaits):
    def look(_):
        return trace.get_current_span().get_span_context().trace_id, dict(baggage.get_all())

    client.run(lambda: trace.set_tracer_provider(TracerProvider(shutdown_on_exit=False)))
    options = {"client": client, "awaits": awaits, "observers": [df.Tracing()]}
    attached = context.attach(baggage.set_baggage("tenant", "a & b, ü=1"))
    with TracerProvider(shutdown_on_exit=False).get_tracer("test").start_as_current_span("job") as job:
        runs = df.run_many(look, range(8), **options)
    context.detach(attached)
    assert [run.value for run in runs] == [(job.context.trace_id, {"tenant": "a & b, ü=1"})] * 8
    for run in df.run_many(look, range(8), **options):
        assert run.value[0] != job.context.trace_id and run.value[1] == {}


def test_a_paused_run_comes_back_and_resumes(client):
    pipeline = df.Ask(str, lambda x, answer: x + answer)
    assert [df.resume(pipeline, run, answer=1).value for run in df.run_many(pipeline, [1, 2], client=client)] == [2, 3]


@pytest.mark.parametrize("kind", ["none", "sqlite", "postgres"])
def test_the_runs_of_a_killed_worker_go_on_elsewhere(tmp_path, request, kind):
    def step(x):
        with open(tmp_path / "calls", "a") as calls:
            calls.write(f"{x[0]} {df.context().i} {os.getpid()}\n")
        if x == [7, 2] and not (tmp_path / "killed").exists():
            (tmp_path / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.005)
        return [x[0], x[1] + 1]

    store = request.getfixturevalue("database") if kind == "postgres" else {"sqlite": tmp_path / "runs.db"}.get(kind)
    with local_cluster(2, 2) as client:
        runs = df.run_many(df.ForLoopPipeline(step, 4), [[n, 0] for n in range(24)], client=client, store=store)
    assert [run.error or run.value for run in runs] == [[n, 4] for n in range(24)]
    calls = [tuple(map(int, line.split())) for line in (tmp_path / "calls").read_text().splitlines()]
    assert [i for n, i, _ in calls if n == 7] == ([0, 1, 2, 2, 3] if store else [0, 1, 2, 0, 1, 2, 3])
    if store:
        last_on_victim = {n: i for n, i, pid in calls if pid == int((tmp_path / "killed").read_text())}
        repeated = [call for call, count in Counter(call[:2] for call in calls).items() if count > 1]
        assert len(repeated) <= 2 and all(last_on_victim[n] == i for n, i in repeated)


def test_an_input_that_kills_every_worker_fails_alone():
    # It kills two, and Dask does not always bring a worker back.
    with local_cluster(3, 2) as client:
        client.cluster.scheduler.allowed_failures = 0
        runs = df.run_many(lambda x: os._exit(1) if x == 1 else time.sleep(0.05), range(8), client=client)
    assert [run.status for run in runs] == ["done", "failed", *["done"] * 6]
    assert "died" in str(runs[1].error)


def test_an_operator_that_cannot_be_shipped_is_named(client):
    lock = threading.Lock()

    def guarded(x):
        return lock.locked()

    with pytest.raises(df.DataflowError, match=r"'guarded'.*cannot be sent.*lock"):
        df.run_many(df.SequentialPipeline([abs, guarded]), [1], client=client)


def test_sqlite_is_refused_where_a_worker_is_on_another_host(client, store, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "laptop")
    with pytest.raises(df.DataflowError, match=r"SQLite file on laptop.*postgresql://"):
        df.run_many(abs, [1], client=client, store=store)
    assert df.list_runs(store) == []


def test_a_worker_without_dataflow_is_named_before_any_run():
    with local_cluster(1, 1) as client:
        client.run(lambda: sys.modules.update({"dataflow.runtime.batch.remote": None}))
        with pytest.raises(df.DataflowError, match="a worker cannot import dataflow"):
            df.run_many(abs, [1], client=client)


def test_an_unreachable_scheduler_and_a_wrong_client_are_named(monkeypatch):
    monkeypatch.setattr("dataflow.runtime.batch.cluster._CONNECT_SECONDS", 0.3)
    with closed_port() as port, pytest.raises(df.DataflowError, match=f"cannot reach.*{port}"):
        df.run_many(abs, [1], client=f"tcp://127.0.0.1:{port}")
    with pytest.raises(df.DataflowError, match="client must be"):
        df.run_many(abs, [1], client=8)


def test_a_scheduler_that_goes_away_ends_the_batch():
    with local_cluster(1, 1) as client:
        runs = df.stream_many(lambda x: time.sleep(0.01), range(10_000), client=client.scheduler.address)
        next(runs)
        client.cluster.close()
        with pytest.raises(df.DataflowError, match="lost the Dask scheduler"):
            list(runs)


def test_the_command_ships_files_that_the_workers_lack(client, database, tmp_path):
    (tmp_path / "tools.py").write_text("def double(x):\n    return 2 * x")
    (tmp_path / "app.py").write_text("import tools\ndef work(x):\n    return tools.double(x)")
    command = [sys.executable, "-m", "dataflow", "run", "app.py:work", "--inputs", "-", "--store", database]
    command += ["--scheduler", client.scheduler.address]
    done = subprocess.run(command, cwd=tmp_path, input="1\n2\n", capture_output=True, text=True)
    assert [json.loads(line).get("value") for line in done.stdout.splitlines()] == [2, 4], done.stderr
    assert done.returncode == 0 and PASSWORD not in done.stderr


def test_an_input_may_need_a_file_that_the_pipeline_does_not(client, tmp_path, monkeypatch):
    (tmp_path / "cases.py").write_text("class Case:\n    size = 3")
    monkeypatch.syspath_prepend(tmp_path)
    from cases import Case

    assert [run.value for run in df.run_many(lambda x: x.size, [Case()] * 5, client=client)] == [3] * 5
