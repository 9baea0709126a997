"""Call the user's code for a token: on an engine, within the budget, and in sight of the observers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from time import monotonic, perf_counter
from typing import Any

from dataflow.runtime.budget import allows
from dataflow.runtime.engines import Engine
from dataflow.runtime.observers import Observer
from dataflow.runtime.program import OPERATE, Arc
from dataflow.runtime.run_state import RunState
from dataflow.runtime.signals import Halt
from dataflow.runtime.tokens import Token


class Execution:
    """One call of `p(x)`, `run` or `resume`. Only `p(x)` is `bare`: it keeps no tallies, and cannot pause."""

    def __init__(
        self, run: RunState, engine: Engine, observers: Sequence[Observer] = (), *, bare: bool = False
    ) -> None:
        self.run = run
        self.engine = engine
        self.observers = observers
        self.can_pause = not bare
        self.watched = bool(observers) or run.budget is not None or engine.is_async or not run.program.plain
        self.metered = self.watched or not bare
        if not self.metered:
            run.program.straighten()
        self._steps = 0
        self._spent = False
        self._began = monotonic()
        self._lock = threading.Lock()

    @property
    def stopping(self) -> bool:
        """Whether no more branches should start."""
        return self._spent or self.engine.stopping

    async def visit(self, token: Token, *args: Any) -> Any:
        """Return the result of the operator or guard at the token's node."""
        await self.admit(token)
        return await self.engine.invoke(token, token.at.func, args)

    async def apply(self, token: Token, func: Callable[..., Any], *args: Any) -> Any:
        """Return the result of another function of the user's at the token's node."""
        await self.admit(token)
        return await self.engine.invoke(token, func, args)

    async def invoke(self, token: Token, func: Callable[..., Any], *args: Any) -> Any:
        """As `apply`, for a token that was admitted already."""
        return await self.engine.invoke(token, func, args)

    async def admit(self, token: Token) -> None:
        """Let a token go on to the user's code, or halt it."""
        for observer in self.observers:
            await observer.settle(token, False, self.engine)
        if self.engine.stopping or (self.run.budget is not None and token.at.op == OPERATE and not self._charge()):
            raise Halt("stopped")
        for observer in self.observers:
            observer.entered(token)
        token.since = perf_counter()

    async def settle(self, token: Token, changed: bool = False) -> None:
        for observer in self.observers:
            await observer.settle(token, changed, self.engine)

    async def sleep(self, token: Token, seconds: float) -> None:
        """Wait before a retry, but not beyond the budget or the timeout of a step around it."""
        if self.run.budget is not None and self.run.budget.seconds is not None:
            seconds = min(seconds, self._began + float(self.run.budget.seconds) - monotonic())
        if (urgent := token.most_urgent()) is not None:
            seconds = min(seconds, urgent.deadline - monotonic())
        await self.engine.sleep(max(seconds, 0))

    def left(self, token: Token, arc: Arc) -> None:
        now = perf_counter()
        seconds, token.since = now - token.since, now
        with self._lock:
            token.at.seconds += seconds
            arc.taken += 1
        for observer in self.observers:
            observer.left(token, arc, seconds)

    def failed(self, token: Token, error: BaseException) -> None:
        seconds = perf_counter() - token.since
        token.at.seconds += seconds
        for observer in self.observers:
            observer.failed(token, error, seconds)

    def spend(self, amount: float) -> None:
        with self._lock:
            self.run.cost += amount

    def _charge(self) -> bool:
        assert self.run.budget is not None
        with self._lock:
            if not allows(self.run.budget, self._steps, monotonic() - self._began, self.run.cost):
                self._spent = True
                return False
            self._steps += 1
            return True
