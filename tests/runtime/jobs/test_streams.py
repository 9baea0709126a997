import asyncio
import subprocess
import sys
import threading
from contextlib import aclosing

import pytest

import dataflow as df


def take_sync(pipeline, each, **options):
    for event in df.stream(pipeline, 0, **options):
        if each(event):
            break


def take_async(pipeline, each, **options):
    async def main():
        async with aclosing(df.astream(pipeline, 0, **options)) as events:
            async for event in events:
                if each(event):
                    break
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(main())


@pytest.fixture(params=[take_sync, take_async])
def take(request):
    """Hand a stream's events to a function, and drop the stream when that returns true."""
    return request.param


def test_what_is_emitted_arrives_while_the_operator_runs(take):
    events, heard = [], threading.Event()

    def speak(x):
        df.context().emit("token")
        return heard.wait(20)

    def listen(event):
        events.append(event)
        if event.kind == "emit":
            heard.set()

    take(df.ForLoopPipeline(df.ParallelPipeline([speak]), 1, name="talk"), listen)
    assert [event[:5] for event in events[:-1]] == [
        (kind, "speak", {"talk": 0}, (0,), value) for kind, value in [("start", 0), ("emit", "token"), ("finish", True)]
    ]
    assert (events[-1].kind, events[-1].value.value) == ("end", [True])


@pytest.mark.parametrize("kind", ["start", "finish"])
@pytest.mark.parametrize("forked", [False, True])
def test_a_dropped_stream_stops_and_resumes_with_no_call_repeated(take, store, kind, forked):
    calls = []

    def count(x):
        calls.append(df.context().key)
        return x + 1

    loop = df.ForLoopPipeline(count, 10)
    pipeline = df.ParallelPipeline([loop, loop]) if forked else loop
    take(
        pipeline,
        lambda event: event.kind == kind and event.loops["for" + "#2" * (event.branch == (1,))] == 2,
        store=store,
        run_id="r",
    )
    assert len(calls) < 20 if forked else len(calls) == 3
    assert df.resume(pipeline, "r", store=store).value == ([10, 10] if forked else 10)
    assert len(calls) == len(set(calls)) == 10 + 10 * forked


def test_a_failure_ends_the_stream_with_the_run_and_then_raises(take):
    events, divisors = [], [0, 0, 2]
    step = df.Step(lambda x: 8 / divisors.pop(0), retries=1)
    with pytest.raises(ZeroDivisionError):
        take(step, events.append)
    assert [event.kind for event in events] == ["start", "retry", "start", "end"]
    assert df.resume(step, events[-1].value).value == 4


@pytest.mark.parametrize(
    "script",
    [
        "held = df.stream(p, 0); next(held)",
        "async def main():\n global held; held = df.astream(p, 0); await anext(held)\nasyncio.run(main())",
    ],
)
def test_a_stream_that_is_still_held_lets_the_program_end(script):
    setup = "import asyncio, dataflow as df; p = df.ParallelPipeline([df.ForLoopPipeline(abs, 99)] * 2)\n"
    ended = subprocess.run([sys.executable, "-c", setup + script], capture_output=True, timeout=30)
    assert (ended.returncode, ended.stderr) == (0, b"")
