"""Batches in this process."""

import asyncio
import itertools
import os
import subprocess
import sys
import threading
from contextlib import closing

import pytest

import dataflow as df
from dataflow.errors import CodecError
from dataflow.runtime.batch import runner
from dataflow.store import open_store


def test_results_are_in_input_order_whatever_order_they_end_in():
    ended = [threading.Event() for _ in range(9)]
    ended[8].set()

    def after_the_next(n):
        assert ended[n + 1].wait(60)
        ended[n].set()
        return -n

    assert [run.value for run in df.run_many(after_the_next, range(8), workers=8)] == [-n for n in range(8)]


@pytest.mark.parametrize("awaits", [False, True])
def test_a_failure_is_recorded_among_the_rest(awaits):
    runs = df.run_many(lambda x: 6 // x if x != 1 else sys.exit(3), [2, 0, 1, 3], awaits=awaits)
    assert [run.status for run in runs] == ["done", "failed", "failed", "done"]
    assert [type(run.error) for run in runs[1:3]] == [ZeroDivisionError, SystemExit]


def test_async_runs_share_one_loop_and_no_more_than_workers_run_at_once():
    async def meet(x):
        at_work.append(x)
        most = len(at_work)
        await three.wait()
        at_work.remove(x)
        return most

    three, at_work = asyncio.Barrier(3), []
    assert max(run.value for run in df.run_many(meet, range(12), workers=3)) == 3


def test_the_same_batch_again_skips_what_is_done_and_resumes_the_rest(store):
    calls, broken = [], {1}

    def first(x):
        calls.append(("first", x["n"]))
        x["seen"] = True
        return x

    def second(x):
        calls.append(("second", x["n"]))
        assert x["n"] not in broken
        return x["n"]

    pipeline, inputs = df.SequentialPipeline([first, second]), [{"n": n} for n in (0, 1, 0)]
    assert [run.status for run in df.run_many(pipeline, inputs, store=store)] == ["done", "failed", "done"]
    assert len(calls) == 6
    calls.clear(), broken.clear()
    assert [run.value for run in df.run_many(pipeline, inputs, store=store)] == [0, 1, 0]
    assert calls == [("second", 1)]


def test_new_runs_are_not_looked_up_and_old_ones_among_them_are_found(store, monkeypatch):
    def work(x):
        calls.append(x)
        assert x != "broken" or len(calls) > 6
        return x

    calls, asked, status = [], [], runner.Runner._status
    monkeypatch.setattr(runner.Runner, "_status", lambda self, run_id: asked.append(run_id) or status(self, run_id))
    df.run_many(work, [0, 1, "done", 3, "broken", 5], store=store, workers=1)
    assert len(asked) == 1
    inputs = [10, 11, "done", 13, "broken", 15]
    assert [run.value for run in df.run_many(work, inputs, store=store, workers=1)] == inputs
    assert calls[6:] == [10, 11, 13, "broken", 15]


def test_another_input_pipeline_or_name_gets_no_old_result(store):
    assert [run.value for run in df.run_many(str, [1, 2], store=store)] == ["1", "2"]
    assert [run.value for run in df.run_many(str, [True, 2.0], store=store)] == ["True", "2.0"]
    assert [run.value for run in df.run_many(hex, [1], store=store)] == ["0x1"]
    for name, operator in ("a", lambda x: "a"), ("b", lambda x: "b"):
        assert df.run_many(operator, [1], store=store, run_id=name)[0].value == name


def test_ids_are_the_same_in_every_process(store):
    script = "import sys, dataflow as df; df.run_many(len, [set('abcdefgh')], store=sys.argv[1])"
    for seed in "12":
        subprocess.run([sys.executable, "-c", script, store], env={**os.environ, "PYTHONHASHSEED": seed}, check=True)
    assert len(df.list_runs(store)) == 1


def test_an_input_that_cannot_be_stored_fails_alone(store):
    runs = df.run_many(bool, [1, {"f": open}, 0], store=store)
    assert [run.status for run in runs] == ["done", "failed", "done"]
    assert isinstance(runs[1].error, CodecError) and "x['f']" in str(runs[1].error)


def test_a_run_that_another_owns_is_not_executed(store, monkeypatch):
    monkeypatch.setattr(runner, "PATIENCE", 0)
    (stopped,) = df.run_many(abs, [-1], store=store, budget=df.Budget(steps=0))
    with closing(open_store(store)) as opened:
        opened.acquire(stopped.id)
        assert "one owner" in str(df.run_many(abs, [-1], store=store)[0].error)
    assert df.run_many(abs, [-1], store=store)[0].value == 1


def test_a_stream_reads_only_so_far_ahead_of_a_slow_input_and_stops_when_closed():
    read, far = itertools.count(), threading.Event()

    def work(n):
        if n == 100:
            far.set()
        return n or far.wait(60)

    with closing(df.stream_many(work, read, workers=2)) as runs:
        assert [run.value for run in itertools.islice(runs, 3)] == [True, 1, 2]
    assert next(read) < 200


@pytest.mark.parametrize("awaits", [False, True])
def test_closing_a_stream_stops_its_runs_resumably(store, awaits):
    endless = df.WhileLoopPipeline(df.placeholder, lambda i, x: x)
    with closing(df.stream_many(endless, [False, True, True], store=store, awaits=awaits)) as runs:
        next(runs)
    assert {info.status for info in df.list_runs(store)} <= {"done", "stopped"}


def test_an_error_in_the_inputs_comes_after_the_runs_before_it():
    runs = df.stream_many(abs, (1 // n for n in [1, 1, 0]))
    assert [next(runs).value, next(runs).value] == [1, 1]
    with pytest.raises(ZeroDivisionError):
        next(runs)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("in.jsonl", {}, "inputs is a str"),
        ([1], {"workers": 0}, "workers must be 1 or more"),
        ([1], {"worker": 2}, "no option 'worker'"),
        ([1], {"budget": 3}, "Budget"),
        ([1], {"observers": [df.Tracing]}, "observers must be a list"),
        ([1], {"store": "no/such/folder.db"}, "does not exist"),
        ([1], {"store": "runs.db", "codec": 3}, "codec must map"),
    ],
)
def test_mistakes_are_raised_before_any_run(project, inputs, options, message):
    with pytest.raises(df.DataflowError, match=message):
        df.run_many(pytest.fail, inputs, **options)


def test_no_inputs_give_no_runs():
    assert df.run_many(abs, []) == []
