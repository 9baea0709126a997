"""Call the user's code for a token: on an engine, within the budget, and in sight of the observers.

That code may itself call a pipeline or a flow by hand. The inner execution has its own tokens and result, and answers
to its `callers` as well: it uses up their budgets, and stops when they do. The steps that it runs in are then
*interrupted*. They get `Interrupt`, and whatever they make of it is no result.
"""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from time import monotonic, perf_counter
from typing import Any, Self, TypeVar

from dataflow.errors import RunError
from dataflow.runtime.budget import Meter, StopReason
from dataflow.runtime.engines.sync_engine import Engine
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.flows.blocks import Pending
from dataflow.runtime.observers.base import Observer
from dataflow.runtime.signals import Halt, Interrupt
from dataflow.runtime.state.program import OPERATE, STATEMENT, LinkedEdge
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.tokens import Savepoint, Token

T = TypeVar("T")
Caller = tuple["Execution", Token]


class Execution:
    """One call of `p(x)`, `run` or `resume`, made inside a `with`. Only `p(x)` is `bare`: it cannot pause.

    `callers` are the steps of runs that the call was made in, innermost first.
    """

    def __init__(
        self,
        run: RunState,
        engine: Engine,
        observers: Sequence[Observer] = (),
        *,
        bare: bool = False,
        caller: Caller | None = None,
    ) -> None:
        self.run = run
        self.engine = engine
        self.observers = observers
        self.can_pause = not bare
        self.callers: list[Caller] = [] if caller is None else caller[0].chain(caller[1])
        self._is_accountable = not bare or bool(self.callers)
        self.watched = bool(observers or run.meter.budget or self.callers) or engine.is_async or not run.program.plain
        self.metered = self.watched or not bare
        self._deferred: dict[Token, list[Callable[[], None]]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        for execution, _ in self.callers:
            execution.engine.followers.add(self.engine)
        return self

    def __exit__(self, *raised: object) -> None:
        self.run.is_over = True
        self.engine.followers.clear()
        for execution, _ in self.callers:
            execution.engine.followers.discard(self.engine)

    def on(self, engine: Engine) -> Execution:
        """Return the same execution, for a part of it that waits in another way."""
        part = copy(self)
        part.engine = engine
        return part

    def chain(self, token: Token) -> list[Caller]:
        """Return the steps that code at a token answers to, innermost first."""
        return _binding([(self, token), *self.callers]) if self._is_accountable else []

    @property
    def stopping(self) -> bool:
        """Whether no more branches should start."""
        return self.run.meter.reason is not None or self.engine.stopping

    async def visit(self, token: Token, *args: Any) -> Any:
        """Return the result of the operator or guard at the token's node."""
        await self.admit(token)
        return await self._result(token, self.engine.invoke(token, token.at.func, args))

    async def apply(self, token: Token, func: Callable[..., Any], *args: Any) -> Any:
        """Return the result of another function of the user's at the token's node."""
        await self.admit(token)
        return await self.invoke(token, func, *args)

    async def invoke(self, token: Token, func: Callable[..., Any], *args: Any) -> Any:
        """As `apply`, for a token that was admitted already."""
        return await self._result(token, self.engine.invoke(token, func, args))

    async def step(self, token: Token, func: Callable[..., Awaitable[T]], args: Sequence[Any]) -> T:
        """Return the result of a coroutine of ours that runs a step of a flow."""
        return await self._result(token, self.engine.step(token, func, args))

    async def admit(self, token: Token) -> None:
        """Let a token go on to the user's code, or halt it."""
        for observer in self.observers:
            await observer.safepoint(token, False, self.engine)
        is_step = token.at.op in (OPERATE, STATEMENT)
        if _refuses([(self, token), *(self.callers and _binding(self.callers))], is_step=is_step, spends=is_step):
            if self.can_pause or not self.callers:
                raise Halt("stopped")
            # Nothing resumes a direct call, so it unwinds, and its handlers and `finally` clauses must get to run.
            if not _is_handling(token):
                raise Interrupt
        for observer in self.observers:
            observer.entered(token)
        token.since = perf_counter()

    async def admit_statement(self, token: Token) -> None:
        """Let a token go on to a statement that is no step, or halt it."""
        for observer in self.observers:
            await observer.safepoint(token, False, self.engine)
        meter = self.run.meter
        if self.engine.stopping and (self.can_pause or self.engine.interruption is not None):
            raise Halt("stopped")
        # A flow that has no step left may finish, but a loop that calls nothing must not go on for ever.
        is_cancelled = meter.is_cancelled and token.at.node.loop is not None
        if is_cancelled or (meter.budget is not None and meter.seconds_left() <= 0):
            meter.reason = meter.reason or ("cancelled" if is_cancelled else "seconds")
            raise Halt("stopped")

    def require_budget(self, token: Token) -> None:
        """Let a step that is under way spend more, or interrupt it."""
        self.run_deferred(token)
        if _refuses(self.chain(token), spends=True):
            self.run.interrupted.add(token)
            raise Interrupt

    def interrupt(self, token: Token) -> None:
        """Leave the step at a token, and those around it, with no result."""
        for execution, at in self.chain(token):
            execution.run.interrupted.add(at)

    def interrupt_stopping_callers(self) -> bool:
        """Return whether a run around this one, which has not finished, is being stopped. Its step has no result."""
        if not _refuses(callers := _binding(self.callers)):
            return False
        caller, token = callers[0]
        caller.run.interrupted.add(token)
        return True

    async def halt(self, token: Token) -> None:
        token.is_halting = True
        try:
            await self.safepoint(token)
        finally:
            token.is_halting = False

    def savepoint(self, token: Token, error: BaseException | None = None) -> Savepoint:
        """Note where a token stands before a step, or at an `error` that is no step's."""
        if token.savepoint is None or error is None or token.savepoint.error is not error:
            token.savepoint = Savepoint()
            token.savepoint.error = error
            if self.can_pause:
                token.savepoint.undo.append(token.save())
        return token.savepoint

    def is_out_of_time_or_money(self, token: Token) -> bool:
        """Return whether a step that is a whole block is to be cut short."""
        return _refuses(self.chain(token), spends=True) or self.engine.stopping

    async def safepoint(self, token: Token, changed: bool = False) -> None:
        for observer in self.observers:
            await observer.safepoint(token, changed, self.engine)

    async def sleep(self, token: Token, seconds: float) -> None:
        """Wait before a retry, but not beyond the budget or the timeout of a step around it."""
        for execution, _ in self.chain(token):
            seconds = min(seconds, execution.run.meter.seconds_left())
        if (urgent := token.most_urgent()) is not None:
            seconds = min(seconds, urgent.deadline - monotonic())
        await self.engine.sleep(max(seconds, 0))

    def returned(self, token: Token, error: BaseException | None) -> None:
        for observer in self.observers:
            observer.returned(token, error)

    def move(self, token: Token, linked_edge: LinkedEdge) -> None:
        if self.observers or self.can_pause:
            self.left(token, linked_edge)
        if linked_edge.changes:
            token.cross(linked_edge.edge)
        token.at = linked_edge.target

    def left(self, token: Token, linked_edge: LinkedEdge) -> None:
        now = perf_counter()
        seconds, token.since = now - token.since, now
        with self._lock:
            token.at.seconds += seconds
            linked_edge.taken += 1
        for observer in self.observers:
            observer.left(token, linked_edge, seconds)

    def failed(self, token: Token, error: BaseException) -> None:
        seconds = perf_counter() - token.since
        token.at.seconds += seconds
        for observer in self.observers:
            observer.failed(token, error, seconds)

    def spend(self, token: Token, cost: float, tokens: int) -> None:
        for execution, _ in self.chain(token):
            execution.run.meter.add(cost=cost, tokens=tokens)
            for observer in execution.observers if cost or tokens else ():
                observer.spent(execution.run)

    def spend_unknown(self, token: Token, error: RunError) -> None:
        """Fail each run that has a limit on cost, as something was bought whose price is not known."""
        chain = self.chain(token)
        for depth, (execution, _) in enumerate(chain):
            meter = execution.run.meter
            if meter.budget is not None and meter.budget.cost is not None:
                meter.fault, meter.reason = meter.fault or error, "cost"
                for inner, at in chain[: depth + 1]:
                    inner.run.interrupted.add(at)

    def defer(self, token: Token, report: Callable[[], None]) -> None:
        """Have spending that is still open reported before the token spends more, or when its step ends."""
        self._deferred.setdefault(token, []).append(report)

    def run_deferred(self, token: Token) -> None:
        for report in self._deferred.pop(token, ()):
            report()

    async def _result(self, token: Token, call: Awaitable[T]) -> T:
        try:
            try:
                result = await call
            finally:
                if self._deferred:
                    self.run_deferred(token)
        except (Exception, BaseExceptionGroup):
            if token not in self.run.interrupted:
                raise
        if token in self.run.interrupted:
            raise Interrupt
        return result

    def _refusal(self, token: Token, is_step: bool, spends: bool) -> StopReason | None:
        """Return why this run lets a token do no more. If it may take a step, that is counted."""
        meter = self.run.meter
        if self.engine.stopping:
            return "cancelled"
        if token in self.run.interrupted:
            return meter.reason or "cancelled"
        if is_step:
            # Where a commit has to wait, the steps until it is made count as one.
            return meter.take_step(is_limited=not token.is_unsaved)
        return meter.used_up() if spends else None


def _binding(chain: list[Caller]) -> list[Caller]:
    """A task that outlives a run is free of it, unless its step was interrupted."""
    return [(each, token) for each, token in chain if not each.run.is_over or token in each.run.interrupted]


def _refuses(chain: list[Caller], *, is_step: bool = False, spends: bool = False) -> bool:
    """Return whether any run of a chain lets it go no further, and interrupt the callers as far out as that one."""
    counted: list[Meter] = []
    for depth, (execution, token) in enumerate(chain):
        # A block that is one step stays one, or a small budget could never get past it.
        is_step = is_step and not (depth and type(token.value) is Activation and token.value.hold is not None)
        for observer in execution.observers if depth else ():
            observer.polled(execution.run)
        if reason := execution._refusal(token, is_step, spends):
            for meter in counted:
                meter.add(steps=-1)
            for inner, _ in chain[: depth + 1]:
                inner.run.meter.reason = inner.run.meter.reason or reason
            for inner, at in chain[1 : depth + 1]:
                inner.run.interrupted.add(at)
            return True
        if is_step:
            counted.append(execution.run.meter)
    return False


def _is_handling(token: Token) -> bool:
    return type(token.value) is Activation and any(type(block) is Pending for block in token.value.blocks)
