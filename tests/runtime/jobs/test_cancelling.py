"""Whatever a step makes of its cancellation, it has no result."""

import asyncio
import functools
import signal
import threading
from contextlib import aclosing, suppress

import pytest

import dataflow as df


async def swallows(x):
    with suppress(asyncio.CancelledError):
        df.context().emit("waiting")
        await asyncio.Event().wait()
    return "interrupted"


async def uncancels(x):
    await swallows(x)
    asyncio.current_task().uncancel()
    return "interrupted"


async def converts(x):
    await swallows(x)
    raise ValueError("interrupted")


@df.flow
async def catches(x):
    try:
        await asyncio.Event().wait(*df.context().emit("waiting") or ())
    except asyncio.CancelledError:
        return "interrupted"


@df.flow
async def calls(x):
    return await swallows(x)


BODIES = [swallows, uncancels, converts, catches, calls, df.IfElsePipeline(swallows, df.placeholder)]


class OnEmit(df.runtime.Observer):
    def __init__(self, act):
        self.act = act

    def emitted(self, token, value):
        self.act()


def assert_stopped_at_the_start(p, store):
    run = df.load_run(p, "r", store=store)
    assert (run.status, run.stop_reason, df.list_runs(store)[0].status) == ("stopped", "cancelled", "stopped")
    assert "interrupted" not in repr(run.value)


@pytest.mark.parametrize("body", BODIES)
def test_a_timeout_is_a_timeout(body, store):
    p = df.Step(body, timeout=0.05)
    with pytest.raises(df.StepTimeoutError):
        asyncio.run(df.arun(p, "x", store=store, run_id="r"))
    assert df.load_run(p, "r", store=store).value == "x"


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("body", [*BODIES, df.MapPipeline(swallows, list)])
def test_a_cancelled_run_is_stopped(body, everything, store):
    async def main():
        def cancel():
            for each in asyncio.all_tasks() - {own} if everything else [task]:
                each.cancel()

        own, watcher = asyncio.current_task(), OnEmit(lambda: asyncio.get_running_loop().call_soon(cancel))
        task = asyncio.create_task(df.arun(body, "x", store=store, run_id="r", observers=[watcher]))
        with pytest.raises(asyncio.CancelledError):
            await task
        assert asyncio.all_tasks() == {own}

    asyncio.run(main())
    assert_stopped_at_the_start(body, store)


@pytest.mark.parametrize("body", BODIES)
def test_a_closed_stream_is_stopped(body, store):
    async def main():
        async with aclosing(df.astream(body, "x", store=store, run_id="r")) as events:
            async for event in events:
                if event.kind == "emit":
                    break

    asyncio.run(main())
    assert_stopped_at_the_start(body, store)


def shrugs(x):
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    return "interrupted"


@df.flow
def shrugging(x):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        return "interrupted"


@pytest.mark.parametrize("body", [shrugs, shrugging, lambda x: df.sequentialpipeline([shrugs])])
def test_ctrl_c_that_sync_code_swallows_stops_the_run(body, store):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            df.run(body, "x", store=store, run_id="r")
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert_stopped_at_the_start(body, store)


def test_nothing_follows_a_swallowed_ctrl_c_in_a_run_with_no_store():
    seen, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            df.run(df.SequentialPipeline([shrugs, seen.append]))
    finally:
        signal.signal(signal.SIGINT, before)
    assert not seen


def test_timeouts_and_task_groups_of_the_users_own_keep_working():
    async def fails():
        raise ValueError

    async def operator(x):
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.Event().wait(), 0.001)
        with suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(fails())
        return x + 1

    @df.flow
    async def own(x):
        try:
            async with asyncio.timeout(0.001):
                await asyncio.Event().wait()
        except TimeoutError:
            return await operator(x)

    assert asyncio.run(df.arun(df.Step([operator, own], timeout=60), 0)).value == 2


def test_an_agentscope_agent_that_is_cancelled_gives_no_answer(store):
    pytest.importorskip("agentscope", reason="pip install agentscope")
    from agentscope.agent import Agent
    from agentscope.credential import OpenAICredential
    from agentscope.message import UserMsg
    from agentscope.model import OpenAIChatModel

    class Silent(OpenAIChatModel):
        async def _call_api(self, *args, **options):
            await asyncio.Event().wait()

    agent = Agent("a", "Be brief.", Silent(OpenAICredential(api_key="none", base_url="http://127.0.0.1:1"), "m"))
    replies = []

    async def reply(x):
        replies.append(await agent.reply(UserMsg("user", x)))
        return replies[-1]

    with pytest.raises(df.StepTimeoutError):
        asyncio.run(df.arun(df.Step(reply, timeout=1), "hello", store=store))
    assert len(replies) == 1  # It did swallow the cancellation.


async def streams(x):
    yield x


class Streams:
    async def __call__(self, x):
        yield x


def lazily(x):
    yield from x


@pytest.mark.parametrize("operator", [streams, Streams(), Streams().__call__, functools.partial(streams)])
def test_an_async_generator_is_refused_before_anything_runs(operator, run):
    seen = []
    p = df.SequentialPipeline([seen.append, operator])
    for call in (p, functools.partial(run, p)):
        with pytest.raises(df.PipelineTypeError, match=r"is an async generator.*emit"):
            call(1)
    assert not seen


def test_a_sync_generator_is_a_value_but_no_guard(run):
    assert run(df.SequentialPipeline([lazily, list]), "ab").value == ["a", "b"]
    with pytest.raises(df.PipelineTypeError, match="is a generator"):
        run(df.IfElsePipeline(lazily, list), "ab")


@pytest.fixture
def threads(monkeypatch):
    """The threads that were started, of which there can be no more than `threads.limit`."""

    class Started(list):
        limit = float("inf")

    started, start = Started(), threading.Thread.start

    def limited(thread):
        if len(started) >= started.limit:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    return started


@pytest.mark.parametrize("as_flow", [False, True])
@pytest.mark.parametrize(("max_workers", "width"), [(None, 64), (100, 100)])
def test_a_map_of_sync_work_has_as_many_threads_as_it_is_wide(run, threads, as_flow, max_workers, width):
    barrier = threading.Barrier(width, timeout=60)

    def meet(x):
        barrier.wait()
        return x

    p = df.MapPipeline(df.flow(meet) if as_flow else meet, range, max_workers=max_workers)
    assert run(p, 4 * width).value == list(range(4 * width))
    assert len(threads) == width


def test_async_branches_are_not_held_to_the_threads():
    barrier = asyncio.Barrier(200)

    async def meet(x):
        await barrier.wait()
        return x

    assert len(asyncio.run(df.arun(df.MapPipeline([abs, meet], range), 200)).value) == 200


def test_inner_branches_that_wait_for_each_other_all_get_threads(run):
    barriers = [threading.Barrier(2, timeout=60) for _ in range(150)]

    def meet(index):
        return barriers[index].wait()

    p = df.MapPipeline(df.ParallelPipeline([meet, [abs, meet]], lambda x, places: sum(places)), range)
    assert run(p, 150).value == [1] * 150


@pytest.mark.parametrize("limit", [0, 1, 5])
def test_where_threads_run_out_a_map_goes_on_with_fewer(run, threads, limit, store):
    threads.limit, calls = limit, []
    p = df.MapPipeline(lambda x: calls.append(x) or x, range)
    assert run(p, 100, store=store).value == sorted(calls) == list(range(100))
