"""Call the user's code for a token: on an engine, within the budget, and in sight of the observers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from time import monotonic, perf_counter
from typing import Any

from dataflow.runtime.budget import allows
from dataflow.runtime.engines import Engine
from dataflow.runtime.observers import Observer
from dataflow.runtime.program import OPERATE, STATEMENT, Arc
from dataflow.runtime.run_state import RunState
from dataflow.runtime.signals import Halt
from dataflow.runtime.tokens import Mark, Token


class _Meter:
    """What one call has used of its budget."""

    def __init__(self) -> None:
        self.steps = 0
        self.is_spent = False
        self._began = monotonic()

    @property
    def seconds(self) -> float:
        return monotonic() - self._began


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
        self._meter = _Meter()
        self._lock = threading.Lock()

    def on(self, engine: Engine) -> Execution:
        """Return the same execution, for a part of it that waits in another way."""
        part = copy(self)
        part.engine = engine
        return part

    @property
    def stopping(self) -> bool:
        """Whether no more branches should start."""
        return self._meter.is_spent or self.engine.stopping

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
        is_counted = self.run.budget is not None and token.at.op in (OPERATE, STATEMENT)
        if self.engine.stopping or (is_counted and not self._charge(token)):
            raise Halt("stopped")
        for observer in self.observers:
            observer.entered(token)
        token.since = perf_counter()

    async def let_by(self, token: Token) -> None:
        """Let a token go on to a statement that is no step, or halt it."""
        for observer in self.observers:
            await observer.settle(token, False, self.engine)
        if self.engine.stopping or (self.run.budget is not None and self._is_past_its_time()):
            raise Halt("stopped")

    async def halt(self, token: Token) -> None:
        token.is_halting = True
        try:
            await self.settle(token)
        finally:
            token.is_halting = False

    def mark(self, token: Token, error: BaseException | None = None) -> Mark:
        """Note where a token stands before a step, or at an `error` that is no step's."""
        if token.mark is None or error is None or token.mark.error is not error:
            token.mark = Mark()
            token.mark.error = error
            if self.can_pause:
                token.mark.undo.append(token.save())
        return token.mark

    def is_out_of_time_or_money(self) -> bool:
        """Return whether a step that is a whole block is to be cut short."""
        budget = self.run.budget
        if budget is not None and not allows(replace(budget, steps=None), 0, self._meter.seconds, self.run.cost):
            self._meter.is_spent = True
            return True
        return self.engine.stopping

    async def settle(self, token: Token, changed: bool = False) -> None:
        for observer in self.observers:
            await observer.settle(token, changed, self.engine)

    async def sleep(self, token: Token, seconds: float) -> None:
        """Wait before a retry, but not beyond the budget or the timeout of a step around it."""
        if self.run.budget is not None and self.run.budget.seconds is not None:
            seconds = min(seconds, float(self.run.budget.seconds) - self._meter.seconds)
        if (urgent := token.most_urgent()) is not None:
            seconds = min(seconds, urgent.deadline - monotonic())
        await self.engine.sleep(max(seconds, 0))

    def returned(self, token: Token, error: BaseException | None) -> None:
        for observer in self.observers:
            observer.returned(token, error)

    def move(self, token: Token, arc: Arc) -> None:
        if self.observers or self.can_pause:
            self.left(token, arc)
        if arc.changes:
            token.cross(arc.edge)
        token.at = arc.target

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

    def _is_past_its_time(self) -> bool:
        assert self.run.budget is not None
        return self.run.budget.seconds is not None and self._meter.seconds >= self.run.budget.seconds

    def _charge(self, token: Token) -> bool:
        assert self.run.budget is not None
        meter = self._meter
        with self._lock:
            # Where a commit has to wait, the steps until it is made count as one.
            if not allows(self.run.budget, -1 if token.is_unsaved else meter.steps, meter.seconds, self.run.cost):
                meter.is_spent = True
                return False
            meter.steps += 1
            return True
