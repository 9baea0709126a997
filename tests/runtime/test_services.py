"""What a service needs of stored runs: labels, dependencies, a streamed resume, cancelling and following."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import dataflow as df
from dataflow.runtime.checkpoints import journal
from tests.projects import command
from tests.store.conftest import place  # noqa: F401

asks = df.SequentialPipeline([df.Ask(str), str.upper])


def test_runs_are_found_by_their_labels(place):  # noqa: F811
    df.run(asks, "a", store=place, run_id="a", metadata={"user": "ada", "tier": 1})
    df.run(str, "b", store=place, run_id="b", metadata={"user": "ada"})
    df.run_many(asks, ["c"], store=place, metadata={"user": "bo"})
    df.resume(asks, "a", store=place)

    def found(**filters):
        return [info.metadata for info in df.list_runs(place, **filters)]

    assert found(metadata={"user": "ada"}, status="paused") == [{"user": "ada", "tier": 1}]
    assert found(limit=2) == [{"user": "ada"}, {"user": "bo"}]
    words = "runs", "--store", place, "--format", "json", "--metadata", '{"user": "ada"}', "--status", "done"
    assert [info["id"] for info in json.loads(command(*words).stdout)] == ["b"]


def test_labels_that_are_no_json_are_refused_with_no_store_too():
    with pytest.raises(df.PipelineTypeError, match=r"metadata\['at'\] is of type object"):
        df.run(str, metadata={"at": object()})


def test_deps_reach_branches_guards_batches_and_inner_runs(run):
    deps = threading.Lock()

    def has_them(x):
        return df.context().deps is deps

    inner = df.SequentialPipeline([has_them])
    branches = [has_them, lambda x: inner(x), lambda x: df.run(inner).value, df.IfElsePipeline(has_them, bool)]
    assert run(df.ParallelPipeline(branches), 1, deps=deps).value == [True] * 4
    assert [one.value for one in df.run_many(inner, [1, 2], deps=deps)] == [True, True]
    assert run(lambda x: df.context().deps).value is None


def test_what_a_flow_holds_of_its_deps_is_not_stored(store):
    @dataclass
    class Deps:
        lock: object
        secrets: list

    @df.flow
    def work():
        deps = df.context().deps
        secrets, lock = deps.secrets, deps.lock
        df.ask("?")
        return deps.lock is lock, len(secrets)

    run = df.run(work, store=store, deps=Deps(threading.Lock(), ["hunter2"]))
    assert not any(b"hunter2" in file.read_bytes() for file in store.parent.iterdir())
    with pytest.raises(df.ResumeError, match=r"`context\(\).deps`, which is never stored"):
        df.resume(work, run, answer=0)
    assert df.resume(work, run, answer=0, deps=Deps(threading.Lock(), [1, 2, 3])).value == (True, 3)


def test_a_resume_is_streamed(store):
    async def collect(run_id):
        return [event async for event in df.astream(asks, resume=run_id, store=store, answer="b")]

    first, second, third = df.run(asks, store=store), df.run(asks, store=store), df.run(asks)
    streams = df.stream(asks, resume=first.id, store=store, answer="b"), df.stream(asks, resume=third, answer="b")
    for events in *map(list, streams), asyncio.run(collect(second.id)):
        assert [(event.kind, event.value) for event in events[:-1]] == [("start", "b"), ("finish", "B")]
        assert events[-1].value.status == "done"
    assert [event.kind for event in df.stream(asks, resume=first.id, store=store)] == ["end"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"answer": 1}, "answer= is for a run that goes on"),
        ({"resume": "r", "x": 1}, "x is for a new run"),
        ({"resume": "r", "run_id": "s"}, "run_id is for a new run"),
    ],
)
def test_a_stream_either_starts_or_resumes(options, message):
    with pytest.raises(df.PipelineTypeError, match=message):
        df.stream(asks, **options)


def test_a_cancelled_run_commits_its_steps_in_flight_and_resumes(run, place):  # noqa: F811
    def work(x):
        if x == 2:
            assert df.cancel_run("r", store=place)
        return x + 1

    loop = df.ForLoopPipeline(work, 6)
    stopped = run(loop, 0, store=place, run_id="r")
    assert (stopped.status, stopped.stop_reason, stopped.value) == ("stopped", "cancelled", 3)
    assert df.load_run(loop, "r", store=place).stop_reason == "cancelled"
    assert not df.cancel_run("r", store=place)
    assert df.resume(loop, "r", store=place).value == 6


def test_a_cancelled_map_starts_no_more_branches(store):
    def work(item):
        if item == 3:
            df.cancel_run("r", store=store)
        calls.append(item)

    calls = []
    run = df.run(df.MapPipeline(work, range, max_workers=1), 50, store=store, run_id="r")
    assert (run.stop_reason, calls) == ("cancelled", [0, 1, 2, 3])


def test_a_loop_that_never_commits_is_cancelled(store, monkeypatch):
    monkeypatch.setattr(journal, "_LONGEST_SILENCE", 0)
    lock = threading.Lock()

    @df.flow
    def runaway():
        with lock:
            while True:
                df.cancel_run("r", store=store)

    assert (df.run(runaway, store=store, run_id="r").stop_reason, lock.locked()) == ("cancelled", False)


def test_a_run_is_followed_while_it_goes(place):  # noqa: F811
    began, seen = threading.Event(), threading.Semaphore(0)

    def work(x):
        began.set()
        if x:  # Each pass waits until the one before it has been seen.
            assert seen.acquire(timeout=30)
        return x + 1

    loop = df.ForLoopPipeline(work, 3)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(df.run, loop, 0, store=place, run_id="r")
        assert began.wait(30)
        steps = []
        for step in df.watch_run("r", store=place):
            steps.append(step)
            if loop.compile().nodes[step.node].label == "work":
                seen.release()
    assert steps == running.result().steps == list(df.watch_run("r", store=place))
    assert command("runs", "watch", "r", "--store", place).stdout.count("work [for i=") == 3


def test_an_unknown_run_is_refused_at_once(store):
    df.run(str, store=store)
    for func in df.watch_run, df.cancel_run:
        with pytest.raises(df.UnknownRunError):
            func("other", store=store)


def test_a_cancel_reaches_a_pipeline_that_a_step_calls_by_hand(store):
    def work(x):
        if x == 2:
            df.cancel_run("r", store=store)
        seen.append(x)
        return x + 1

    seen, inner = [], df.ForLoopPipeline(work, 40)
    run = df.run(lambda x: inner(x), 0, store=store, run_id="r")
    assert (run.stop_reason, run.value, seen) == ("cancelled", 0, [0, 1, 2])
