"""How a traversal waits: all that differs between a sync run and an async one."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from contextvars import copy_context
from types import CoroutineType
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

from dataflow.graph import Node
from dataflow.runtime.engines.threads import try_start
from dataflow.runtime.signals import WrappedError
from dataflow.runtime.state.program import async_error
from dataflow.runtime.state.tokens import Token

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
Work = Callable[[int], Coroutine[Any, Any, None]]


class Engine(Protocol):
    """`width` is how many branches of a fork run at once by default. `interruption` is what `stop` was given.

    An engine that `blocks_others` shares its thread with other work, which sync code must not hold up. Its
    `followers` serve calls that were made inside its steps, and stop when it does.
    """

    is_async: bool
    blocks_others: bool
    width: int
    stopping: bool
    interruption: BaseException | None
    followers: set[Engine]

    async def invoke(self, token: Token, func: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Return the result of a function of the user's."""

    async def step(self, token: Token, func: Callable[..., Awaitable[T]], args: Sequence[Any]) -> T:
        """Return the result of a coroutine of ours that runs a step of a flow."""

    async def run_sync(self, work: Callable[[Engine], T]) -> T:
        """Return the result of sync work, which is given an engine that stops when this one does."""

    async def block(self, func: Callable[[], T]) -> T:
        """Return the result of a function of ours that may wait for a disk. It is never cut short."""

    async def sleep(self, seconds: float) -> None:
        """Wait, but not beyond a `stop`."""

    async def wait(self, signal: Future[None]) -> None:
        """Wait until a signal is set."""

    async def gather(self, work: Work, starts: Sequence[int], *, is_sized: bool) -> None:
        """Run `work` on each of `starts` at once, and return only when all of it has ended.

        If the fork `is_sized`, the user has said how many that may be.
        """

    def stop(self, interruption: BaseException | None = None) -> None:
        """Start no more work. The caller of the run gets `interruption` once the rest has ended."""

    def request_stop(self) -> None:
        """As `stop`, from any thread."""


class SyncEngine:
    """Calls functions where it stands, and gives each branch a thread. Its coroutines never suspend."""

    is_async = blocks_others = False
    width = 64

    def __init__(self) -> None:
        self.stopping = False
        self.interruption: BaseException | None = None
        self.followers: set[Engine] = set()
        self._awake = threading.Lock()  # Held until `stop`; far cheaper to make than an Event.
        self._awake.acquire()
        self._stopped = threading.Lock()

    async def invoke(self, token: Token, func: Callable[..., Any], args: Sequence[Any]) -> Any:
        result = call_wrapping_errors(func, args)
        if type(result) is CoroutineType:
            refuse_coroutine(token.at.node, result)
        return result

    async def step(self, token: Token, func: Callable[..., Awaitable[T]], args: Sequence[Any]) -> T:
        return await func(*args)

    async def run_sync(self, work: Callable[[Engine], T]) -> T:
        return work(self)

    async def block(self, func: Callable[[], T]) -> T:
        return func()

    async def sleep(self, seconds: float) -> None:
        if self._awake.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
            self._awake.release()

    async def wait(self, signal: Future[None]) -> None:
        signal.result()

    async def gather(self, work: Work, starts: Sequence[int], *, is_sized: bool) -> None:
        threadless: deque[int] = deque()

        def help_out() -> None:
            with suppress(IndexError):
                while True:
                    start = threadless.popleft()
                    try:
                        drive(work(start))
                    except BaseException as fault:
                        self.stop(fault)

        def branch(start: int, ended: threading.Event) -> None:
            try:
                drive(work(start))
                help_out()
            except BaseException as fault:
                self.stop(fault)
            ended.set()

        # Not a pool, whose threads Python waits for at exit: a dropped stream may hold them for ever.
        started: list[tuple[threading.Thread, threading.Event]] = []
        try:
            for place, start in enumerate(starts):
                ended = threading.Event()
                thread = threading.Thread(
                    None, copy_context().run, "dataflow-branch", (branch, start, ended), daemon=True
                )
                started.append((thread, ended))
                if not try_start(thread):
                    started.pop()
                    threadless.extend(starts[place:])
                    copy_context().run(help_out)
                    break
            for _, ended in started:
                # Ctrl-C in `join` can mark a live thread as ended, and one just before an endless wait is not seen.
                while not ended.wait(0.1):
                    pass
        except BaseException as interruption:
            self.stop(interruption)
            raise
        finally:
            for thread, _ in started:
                if thread.ident is not None:
                    thread.join()

    def stop(self, interruption: BaseException | None = None) -> None:
        if self.interruption is None:
            self.interruption = interruption
        self.stopping = True
        if self._stopped.acquire(blocking=False):
            self._awake.release()
            for follower in self.followers.copy():
                follower.request_stop()

    def request_stop(self) -> None:
        self.stop()


class InlineEngine(SyncEngine):
    """For a direct call of an async flow: it awaits only what the flow's own statements do, on whatever loop."""

    is_async = True


def call_wrapping_errors(func: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Call a function of the user's on behalf of a coroutine."""
    try:
        return func(*args)
    except StopIteration as error:
        raise WrappedError(error) from None


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Return the result of a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a sync run was suspended")


def refuse_coroutine(node: Node, coroutine: Any) -> NoReturn:
    coroutine.close()
    raise async_error(node, "returned a coroutine")
