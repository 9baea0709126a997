import asyncio
import threading
from contextvars import ContextVar

import pytest

import dataflow as df


async def add(x):
    return x + 1


def test_a_sync_operator_leaves_the_loop_free_and_sees_its_context():
    user, started, released = ContextVar("user"), threading.Event(), threading.Event()

    def blocking(x):
        started.set()
        return released.wait(20), user.get(), df.context().i

    async def main():
        user.set("ann")
        task = asyncio.create_task(df.arun(df.ForLoopPipeline(blocking, 1)))
        while not started.is_set():
            await asyncio.sleep(0.001)
        released.set()
        return (await task).value

    assert asyncio.run(main()) == (True, "ann", 0)


def test_a_lambda_may_return_a_coroutine_and_stop_iteration_can_be_retried():
    replies = [iter([]), iter([1])]
    step = df.Step([lambda x: next(replies.pop(0)), lambda x: add(x)], retries=1, retry_on=StopIteration)
    assert asyncio.run(df.arun(step)).value == 2


def test_cancelling_cancels_async_work_keeps_sync_work_and_leaves_nothing(store):
    calls, released = [], threading.Event()

    def blocking(x):
        calls.append("sync")
        released.wait(20)
        return "kept"

    async def waiting(x):
        calls.append("async")
        try:
            while not released.is_set():
                await asyncio.sleep(3600)
        finally:
            released.set()
        return "redone"

    pipeline = df.ParallelPipeline([[blocking, str.upper], waiting])

    async def main():
        task = asyncio.create_task(df.arun(pipeline, store=store, run_id="r"))
        while len(calls) < 2:
            await asyncio.sleep(0.001)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert len(asyncio.all_tasks()) == 1
        assert [info.status for info in df.list_runs(store)] == ["stopped"]
        return await df.aresume(pipeline, "r", store=store)

    assert asyncio.run(main()).value == ["KEPT", "redone"]
    assert sorted(calls) == ["async", "async", "sync"]


def test_a_loop_that_never_suspends_can_be_cancelled():
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(df.arun(df.ForLoopPipeline(add, 10**12), 0), 0.05))


def test_many_runs_share_one_store(store):
    async def main():
        return await asyncio.gather(*(df.arun(df.ForLoopPipeline(add, 2), n, store=store) for n in range(200)))

    assert [run.value for run in asyncio.run(main())] == list(range(2, 202))
    assert [info.status for info in df.list_runs(store)] == ["done"] * 200
