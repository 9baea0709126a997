"""The engine of async runs: it awaits what is async, and gives the rest to threads.

Cancelling a run cancels what it awaits of the user's. A thread cannot be cancelled, so the run waits for
it, commits its result, and only then lets the cancellation through.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from inspect import isawaitable
from time import monotonic
from types import CoroutineType
from typing import Any, Self, TypeVar

from dataflow.errors import StepTimeoutError
from dataflow.graph import Graph
from dataflow.graph.actions import placeholder
from dataflow.runtime.engines import Engine, SyncEngine, Work, carrying
from dataflow.runtime.jobs import Job, finish_call, perform, start_call
from dataflow.runtime.program import is_async
from dataflow.runtime.results import Run
from dataflow.runtime.tokens import Frame, Token
from dataflow.runtime.traversal import traverse

T = TypeVar("T")


class _Threads:
    """The threads that the runs of one event loop share. They end with the last of those runs."""

    def __init__(self) -> None:
        self.users = 0
        # Unbounded: an operator may wait for another, and must not keep it from starting.
        self.calls = ThreadPoolExecutor(sys.maxsize, "dataflow-call")
        self.writes = ThreadPoolExecutor(16, "dataflow-store")


_THREADS: dict[asyncio.AbstractEventLoop, _Threads] = {}


class AsyncEngine:
    """See `Engine`. It serves one run, inside a `with`."""

    is_async = blocks_others = True
    width = 1024

    def __init__(self) -> None:
        self.stopping = False
        self.interruption: BaseException | None = None
        self._loop = asyncio.get_running_loop()
        self._cancellable: set[asyncio.Task[Any]] = set()
        self._parts: set[Engine] = set()

    def __enter__(self) -> Self:
        self._threads = _THREADS[self._loop] = _THREADS.get(self._loop) or _Threads()
        self._threads.users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.users -= 1
        if not self._threads.users:
            del _THREADS[self._loop]
            self._threads.calls.shutdown()
            self._threads.writes.shutdown()

    async def invoke(self, token: Token, func: Callable[..., Any], args: Sequence[Any]) -> Any:
        step = token.most_urgent()
        if step is not None and step.deadline <= monotonic():
            raise _timed_out(step)
        if func is placeholder or is_async(func):
            result = func(*args)
        else:
            result = await self._in_thread(self._threads.calls, partial(carrying, func, args))
        # A future that is merely handed on is a value.
        while type(result) is CoroutineType or (isawaitable(result) and not any(result is arg for arg in args)):
            result = await (self._await(result) if step is None else self._await_in_time(result, step))
            if type(result) is not CoroutineType:
                break
        # Operators that never suspend must not keep a cancellation, or other runs, waiting for ever.
        await self._outlast(None)
        return result

    async def step(self, token: Token, func: Callable[..., Awaitable[T]], args: Sequence[Any]) -> T:
        result: T = await self.invoke(token, func, args)
        return result

    async def apart(self, work: Callable[[Engine], T]) -> T:
        part = SyncEngine()
        self._parts.add(part)
        if self.stopping:
            part.stop()
        try:
            return await self._in_thread(self._threads.calls, partial(work, part))
        finally:
            self._parts.remove(part)
            if part.interruption is not None:
                self.stop(part.interruption)

    async def block(self, func: Callable[[], T]) -> T:
        return await self._in_thread(self._threads.writes, func)

    async def sleep(self, seconds: float) -> None:
        await self._await(asyncio.sleep(seconds))

    async def wait(self, signal: Future[None]) -> None:
        if not self.stopping:
            await self._await(asyncio.shield(asyncio.wrap_future(signal)))

    async def gather(self, work: Work, starts: Sequence[int]) -> None:
        tasks = [asyncio.create_task(work(start)) for start in starts]
        await self._outlast(asyncio.gather(*tasks, return_exceptions=True))
        for task in tasks:
            task.result()

    def stop(self, interruption: BaseException | None = None) -> None:
        if self.interruption is None:
            self.interruption = interruption
        if not self.stopping:
            self.stopping = True
            for task in self._cancellable:
                task.cancel()
            for part in self._parts:
                part.stop()

    async def _await(self, awaitable: Awaitable[T]) -> T:
        """Await something that `stop` cancels."""
        task = asyncio.current_task()
        assert task is not None
        if self.stopping:
            if isinstance(awaitable, CoroutineType):
                awaitable.close()
            raise asyncio.CancelledError
        self._cancellable.add(task)
        try:
            return await awaitable
        finally:
            self._cancellable.discard(task)

    async def _await_in_time(self, awaitable: Awaitable[T], step: Frame) -> T:
        limit = asyncio.timeout(step.deadline - monotonic())
        try:
            async with limit:
                return await self._await(awaitable)
        except TimeoutError as error:
            if not limit.expired():
                raise
            step.deadline = 0  # The loop's clock may run a little ahead of ours.
            raise _timed_out(step) from error.__cause__

    async def _in_thread(self, pool: ThreadPoolExecutor, func: Callable[[], T]) -> T:
        future = pool.submit(copy_context().run, func)
        ended = self._loop.create_future()
        future.add_done_callback(lambda _: self._loop.call_soon_threadsafe(ended.set_result, None))
        await self._outlast(ended)
        return future.result()

    async def _outlast(self, future: asyncio.Future[Any] | None) -> None:
        """Wait for a future, or for one turn of the loop. A cancellation meanwhile stops the run instead."""
        while True:
            try:
                await (asyncio.sleep(0) if future is None else asyncio.shield(future))
                return
            except asyncio.CancelledError as cancellation:
                self.stop(cancellation)

    async def join(self, task: asyncio.Task[Any]) -> None:
        """Wait for the task that runs on this engine, once it has been told to stop."""
        cancellation = None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as again:
                cancellation = again
        with suppress(asyncio.CancelledError):
            task.exception()
        if cancellation is not None:
            raise cancellation


async def attempt(job: Job, engine: AsyncEngine | None = None) -> Run:
    """Do a job on the running event loop. A run that fails is returned; one that is refused or cancelled raises."""
    with engine or AsyncEngine() as entered:
        return await perform(job, entered)


async def call(graph: Graph, x: Any = None) -> Any:
    """Return the result of a graph on `x`: what `await p(x)` does in a flow that cannot pause."""
    with AsyncEngine() as engine:
        execution, root = start_call(graph, x, engine)
        await traverse(execution, root)
    return finish_call(execution, root)


def _timed_out(step: Frame) -> StepTimeoutError:
    node = step.opener.node
    return StepTimeoutError(f"Step {node.label!r} ({node.position}) timed out after {step.opener.action.timeout:g} s")
