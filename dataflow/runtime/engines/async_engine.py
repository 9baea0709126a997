"""The engine of async runs: it awaits what is async, and gives the rest to threads.

Cancelling a run cancels what it awaits of the user's. A thread cannot be cancelled, so the run waits for
it, commits its result, and only then lets the cancellation through.

The run has a task of its own, and the caller's task only waits for it. So a cancellation from outside is always seen,
whatever an operator makes of it, and is never mistaken for that of an operator's own `asyncio.timeout`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from contextvars import copy_context
from functools import partial
from inspect import isawaitable
from math import inf
from time import monotonic
from types import CoroutineType
from typing import Any, TypeVar

from dataflow.errors import StepTimeoutError
from dataflow.graph.actions import placeholder
from dataflow.runtime.engines.sync_engine import Engine, SyncEngine, Work, call_wrapping_errors
from dataflow.runtime.engines.thread_limits import LANE, Lane, current_lane
from dataflow.runtime.engines.threads import Pool
from dataflow.runtime.signals import Interrupt, reraise
from dataflow.runtime.state.program import is_async
from dataflow.runtime.state.tokens import Frame, Token

T = TypeVar("T")


class _Threads:
    """The threads that the runs of one event loop share. They end with the last of those runs."""

    def __init__(self) -> None:
        self.users = 0
        # Unbounded: an operator may wait for another, and must not keep it from starting. Forks have `thread_limits`.
        self.calls = Pool("dataflow-call", inf)
        self.writes = Pool("dataflow-store", 16)


_THREADS: dict[asyncio.AbstractEventLoop, _Threads] = {}


class AsyncEngine:
    """See `Engine`. It serves one run, which it is given to `host`."""

    is_async = blocks_others = True
    width = 1024

    def __init__(self) -> None:
        self.stopping = False
        self.interruption: BaseException | None = None
        self._loop = asyncio.get_running_loop()
        self._cancellable: set[asyncio.Task[Any]] = set()
        self.followers: set[Engine] = set()

    async def host(self, run: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Return the result of a run on this engine. To cancel this is to stop the run, and wait for it."""
        host = asyncio.current_task()
        assert host is not None
        self._host, self._earlier_cancels = host, host.cancelling()
        self._threads = threads = _THREADS[self._loop] = _THREADS.get(self._loop) or _Threads()
        threads.users += 1
        outcome: Future[T] = Future()

        async def work() -> None:
            try:
                outcome.set_result(await run())
            except BaseException as error:  # A `SystemExit` that left a task would end the loop.
                outcome.set_exception(error)

        context = copy_context()
        try:
            task = asyncio.create_task(work(), context=context)
            while not task.done():
                try:
                    await asyncio.wait([task])
                except asyncio.CancelledError as cancellation:
                    self.stop(cancellation)
        finally:
            threads.users -= 1
            if not threads.users:
                del _THREADS[self._loop]
                threads.calls.close()
                threads.writes.close()
        for variable, value in context.items():  # The caller sees what operators set, as with any `await`.
            variable.set(value)
        task.result()
        if (error := self.interruption or outcome.exception()) is not None:
            reraise(error)
        return outcome.result()

    async def invoke(self, token: Token, func: Callable[..., Any], args: Sequence[Any]) -> Any:
        step = token.most_urgent()
        if step is not None and step.deadline <= monotonic():
            raise _timed_out(step)
        if func is placeholder or is_async(func):
            result = func(*args)
        else:
            result = await self._call(partial(call_wrapping_errors, func, args), token)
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

    async def run_sync(self, work: Callable[[Engine], T]) -> T:
        part = SyncEngine()
        self.followers.add(part)
        if self.stopping:
            part.stop()
        try:
            return await self._call(partial(work, part))
        finally:
            self.followers.remove(part)
            if part.interruption is not None:
                self.stop(part.interruption)

    async def block(self, func: Callable[[], T]) -> T:
        return await self._in_thread(self._threads.writes, func)

    async def sleep(self, seconds: float) -> None:
        await self._await(asyncio.sleep(seconds))

    async def wait(self, signal: Future[None]) -> None:
        if not self.stopping:
            await self._await(asyncio.shield(asyncio.wrap_future(signal)))

    async def gather(self, work: Work, starts: Sequence[int], *, is_sized: bool) -> None:
        seats = asyncio.Semaphore(len(starts) if is_sized else SyncEngine.width)

        async def branch(start: int) -> None:
            LANE.set(Lane(seats))
            await work(start)

        tasks = [asyncio.create_task(branch(start)) for start in starts]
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
            for follower in self.followers.copy():
                follower.request_stop()

    def request_stop(self) -> None:
        with suppress(RuntimeError):  # The run has ended, and its loop is closed.
            self._loop.call_soon_threadsafe(self.stop)

    async def _await(self, awaitable: Awaitable[T]) -> T:
        """Await something that `stop` cancels. What it returns or raises in place of the cancellation is no result."""
        task = asyncio.current_task()
        assert task is not None
        if self.stopping:
            if isinstance(awaitable, CoroutineType):
                awaitable.close()
            raise asyncio.CancelledError
        self._cancellable.add(task)
        try:
            result = await awaitable
        except (Exception, BaseExceptionGroup):
            if not self._is_cancelled():
                raise
        finally:
            self._cancellable.discard(task)
        if self._is_cancelled():
            raise Interrupt
        return result

    def _is_cancelled(self) -> bool:
        # A loop that shuts down cancels all its tasks at once, and an operator may hear of it before the host.
        return self.stopping or self._host.cancelling() > self._earlier_cancels

    async def _await_in_time(self, awaitable: Awaitable[T], step: Frame) -> T:
        limit = asyncio.timeout(step.deadline - monotonic())
        cause = None
        try:
            async with limit:
                result = await self._await(awaitable)
        except (Exception, asyncio.CancelledError) as error:
            if not limit.expired() or self.stopping:
                raise
            cause = error.__cause__ if type(error) is TimeoutError else error
        if limit.expired():  # Also where the cancellation was swallowed, or turned into something else.
            step.deadline = 0  # The loop's clock may run a little ahead of ours.
            raise _timed_out(step) from cause
        return result

    async def _call(self, func: Callable[[], T], token: Token | None = None) -> T:
        """Return the result of the user's sync code, once its branch may have a thread."""
        lane = current_lane()
        async with lane or nullcontext():
            if lane is not None and token is not None and token.at.is_step:
                # It was admitted before the wait, in which the others may have used up the budget.
                meter = token.run.meter
                if reason := "cancelled" if self.stopping else meter.used_up():
                    meter.reason = meter.reason or reason
                    meter.add(steps=-1)
                    raise Interrupt
            return await self._in_thread(self._threads.calls, func)

    async def _in_thread(self, pool: Pool, func: Callable[[], T]) -> T:
        outcome: Future[T] = Future()
        context, ended = copy_context(), self._loop.create_future()

        def work() -> None:
            try:
                outcome.set_result(context.run(func))
            except BaseException as error:
                outcome.set_exception(error)
            with suppress(RuntimeError):  # The loop was closed with the run still on it.
                self._loop.call_soon_threadsafe(ended.set_result, None)

        pool.submit(work)
        await self._outlast(ended)
        pool.finished()
        return outcome.result()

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


def _timed_out(step: Frame) -> StepTimeoutError:
    node = step.opener.node
    return StepTimeoutError(f"Step {node.label!r} ({node.position}) timed out after {step.opener.action.timeout:g} s")
