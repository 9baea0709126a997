"""Dask tasks that have several inputs. Runs wait for files, so that no test rests on how long one takes."""

import itertools
import os
import signal
import threading
import time
from collections import Counter
from contextlib import closing

import distributed
import pytest

import dataflow as df
from dataflow.runtime.batch import chunks
from tests.servers import local_cluster, until


@pytest.fixture(scope="module")
def client():
    with local_cluster(2, 2) as client:
        yield client


@pytest.fixture
def no_thread_is_left():
    """Dask starts threads of its own as it goes."""


@pytest.fixture
def fours(monkeypatch):
    """From the first input on, a task has four if there are enough for every thread."""
    monkeypatch.setattr(chunks.Sizer, "runs", lambda self: 4)


def task_of(_):
    return distributed.get_worker().get_current_task()


@pytest.mark.parametrize(
    ("seconds", "size", "runs"),
    [(0, 0, 16), (0.05, 500, 16), (0.25, 500, 4), (0.6, 500, 1), (600, 500, 1), (0, 100_000, 2), (0, 10**7, 1)],
)
def test_a_chunk_is_a_seconds_worth_of_small_runs(seconds, size, runs):
    sizer = chunks.Sizer()
    assert sizer.runs() == 1
    for each in [(5, 5)] * 100 + [(seconds, size)] * 100:
        sizer.record(*each)
    assert sizer.runs() == runs


def test_quick_runs_come_to_share_tasks_and_leave_nothing_on_the_scheduler(client):
    runs = df.run_many(lambda x: (x, task_of(x)), range(3000), client=client)
    assert [run.value[0] for run in runs] == list(range(3000))
    assert max(Counter(run.value[1] for run in runs).values()) > 1
    scheduler = client.cluster.scheduler
    until(lambda: not (scheduler.tasks or scheduler.extensions["queues"].queues))
    assert not scheduler.extensions["events"]._events


def test_a_small_batch_and_large_inputs_have_a_task_each(client, fours):
    for inputs in range(4), [bytes(chunks.MOST_BYTES)] * 16:
        assert len({run.value for run in df.run_many(task_of, inputs, client=client)}) == len(inputs)


def test_a_slow_run_holds_up_neither_the_result_before_it_nor_the_inputs_after_it(client, fours, tmp_path):
    def work(n):
        with open(tmp_path / str(n), "x"):  # A second call would fail.
            if n == 1:
                until(lambda: all((tmp_path / name).exists() for name in ("seen", "2", "3")))
        return task_of(n)

    with closing(df.stream_many(work, range(16), client=client)) as runs:
        first = next(runs)
        (tmp_path / "seen").touch()
        rest = list(runs)
    assert {run.status for run in [first, *rest]} == {"done"}
    assert first.value == rest[0].value != rest[1].value


def test_the_scheduler_sees_the_backlog_of_slow_runs_before_any_ends(client, tmp_path):
    def release():  # An adaptive cluster grows by that backlog.
        until(lambda: len(scheduler.tasks) == 40)
        (tmp_path / "go").touch()

    scheduler, releasing = client.cluster.scheduler, threading.Thread(target=release)
    until(lambda: not scheduler.tasks)
    releasing.start()
    runs = df.run_many(lambda _: until((tmp_path / "go").exists), range(40), client=client)
    releasing.join()
    assert {run.status for run in runs} == {"done"}


def test_no_more_than_workers_run_at_once(client, fours, tmp_path):
    def work(n):
        (tmp_path / str(n)).touch()
        time.sleep(0.002)
        at_once = len(os.listdir(tmp_path))
        (tmp_path / str(n)).unlink()
        return at_once, task_of(n)

    values = [run.value for run in df.run_many(work, range(200), client=client, workers=3)]
    assert max(at_once for at_once, _ in values) <= 3 and len({task for _, task in values}) < 200


def test_what_cannot_cross_or_is_large_does_not_fail_its_neighbours(client, fours):
    class Unloadable:
        def __reduce__(self):
            return int, ("no number",)

    def work(x):
        return {"lock": threading.Lock(), "large": bytes(2 * chunks.MOST_BYTES), "unloadable": Unloadable()}.get(x, x)

    inputs = [0, threading.Lock(), Unloadable(), 3, 4, "lock", "unloadable", 7, 8, "large", *range(10, 20)]
    runs = df.run_many(work, inputs, client=client)
    assert [n for n, run in enumerate(runs) if run.status != "done"] == [1, 2, 5, 6]
    assert len(runs[9].value) == 2 * chunks.MOST_BYTES and runs[10].value == 10


def test_an_input_in_a_chunk_may_need_a_file(client, fours, tmp_path, monkeypatch):
    (tmp_path / "chunked_cases.py").write_text("class Case:\n    real = -1")
    monkeypatch.syspath_prepend(tmp_path)
    from chunked_cases import Case

    runs = df.run_many(lambda x: x.real, [0, Case(), 2, 3] * 4, client=client)
    assert [run.value for run in runs] == [0, -1, 2, 3] * 4


def test_a_stream_reads_only_so_far_ahead_and_starts_no_run_once_closed(client, fours, tmp_path):
    def work(n):
        (tmp_path / str(n)).touch()
        if n % 4:
            until((tmp_path / "closed").exists)

    read = itertools.count()
    with closing(df.stream_many(work, read, client=client)) as runs:
        next(runs)
    started = set(os.listdir(tmp_path))
    (tmp_path / "closed").touch()
    until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values()))
    assert next(read) < 100
    assert len(set(os.listdir(tmp_path)) - started - {"closed"}) <= 4  # Each thread may have been about to call.


def test_a_dead_workers_chunk_repeats_no_run_that_was_reported(fours, tmp_path):
    def work(n):
        with open(tmp_path / "calls", "a") as calls:
            calls.write(f"{n}\n")
        if n == 2 and not (tmp_path / "killed").exists():
            until((tmp_path / "seen").exists)
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return n

    with local_cluster(2, 1) as client:
        runs = df.stream_many(work, range(8), client=client)
        values = [next(runs).value, next(runs).value]
        (tmp_path / "seen").touch()
        assert values + [run.value for run in runs] == list(range(8))
    calls = Counter((tmp_path / "calls").read_text().split())
    assert [calls[n] for n in "0123"] == [1, 1, 2, 1]


def test_an_input_of_a_chunk_that_kills_every_worker_fails_alone(fours):
    # It kills three, and Dask does not always bring a worker back.
    with local_cluster(4, 1) as client:
        client.cluster.scheduler.allowed_failures = 0
        runs = df.run_many(lambda x: os._exit(1) if x == 1 else x, range(16), client=client)
    assert [run.status for run in runs] == ["done", "failed", *["done"] * 14]
    assert "died" in str(runs[1].error)


def test_workers_that_cannot_be_clients_take_one_input_a_task():
    def refuse():
        raise OSError("no certificate")

    with local_cluster(1, 2) as client:
        client.run(lambda: setattr(distributed, "get_client", refuse))
        assert len({run.value for run in df.run_many(task_of, range(300), client=client)}) == 300
