"""What an operator can learn about the run that called it, and tell it."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from copy import copy
from types import CoroutineType
from typing import Any, ParamSpec, TypeVar

from dataflow.errors import PipelineTypeError, RunError
from dataflow.runtime.budget import require_amount
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.flows.resources import Recipe, Resources
from dataflow.runtime.names import ByLoop
from dataflow.runtime.state.program import STATEMENT
from dataflow.runtime.state.tokens import Token

P = ParamSpec("P")
T = TypeVar("T")

CURRENT: ContextVar[tuple[Execution, Token]] = ContextVar("dataflow.token")


class Context:
    """One visit to one node. It goes on describing that visit if it is kept, or handed to a thread."""

    __slots__ = ("_execution", "_key", "_live", "_token")

    def __init__(self, execution: Execution, token: Token) -> None:
        self._execution = execution
        self._live = token
        self._token = copy(token)
        self._token.counters = dict(token.counters)
        # In a flow the key also rests on the locals, which the copy shares.
        self._key = token.key() if token.site is not None or token.at.op == STATEMENT else None

    @property
    def i(self) -> int | None:
        """The finished passes of the innermost loop, from 0; `None` outside any loop."""
        return next(reversed(self._token.loops().values()), None)

    @property
    def loops(self) -> Mapping[str, int]:
        """The `i` of every loop around the node, outermost first, by path or by bare name."""
        return ByLoop(self._token.loops())

    @property
    def branch(self) -> tuple[int, ...]:
        """The index of the branch in each fork around the node, outermost first."""
        return self._token.branch

    @property
    def run_id(self) -> str:
        return self._token.run.id

    @property
    def key(self) -> str:
        """An idempotency key: unique to this node, branch, iteration and run; the same on a retry or a resume."""
        return self._key or self._token.key()

    @property
    def deps(self) -> Any:
        """What this call of `run` or `resume` was given as `deps`; or else, what the run around it was."""
        return self._token.run.deps

    def emit(self, value: Any) -> None:
        """Put a value on the stream, if the run has one, and on those of the runs around it."""
        for execution, token in self._execution.chain(self._live):
            for observer in execution.observers:
                observer.emitted(self._token if token is self._live else token, value)

    def spend(self, amount: float = 0, *, tokens: int = 0) -> None:
        """Add to the cost and the tokens of the run, and of the runs around it. A store has them when this returns."""
        require_amount(amount, "the amount given to spend()")
        require_amount(tokens, "the tokens given to spend()", whole=True)
        self._execution.spend(self._live, float(amount), int(tokens))

    def __repr__(self) -> str:
        return f"<Context of {self._token.at.node.label!r} in run {self.run_id!r}, loops {self.loops}>"


def resource(factory: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Return `factory(*args, **kwargs)`. A stored flow keeps the call and not its result, and makes it on resume."""
    if not callable(factory):
        raise PipelineTypeError(
            f"resource() takes what makes the object, and {reprlib.repr(factory)} cannot be called. "
            "Write `resource(OpenAI)`, and not `resource(OpenAI())`."
        )
    made = factory(*args, **kwargs)
    if isinstance(made, CoroutineType):
        made.close()
        raise PipelineTypeError(
            "resource() takes a sync factory. Make the object with it, and connect when it is used."
        )
    is_handed_back = any(made is given for given in (*args, *kwargs.values()))
    for resources in resources_in_reach():
        if not is_handed_back or id(made) not in resources.recipes:  # No recipe may need its own result.
            resources.add(made, Recipe(factory, args, kwargs))
    return made


def resources_in_reach() -> list[Resources]:
    """Return those of each run that may come to store what the running code makes."""
    current = CURRENT.get(None)
    return [] if current is None else [execution.run.resources for execution, _ in current[0].chain(current[1])]


def context() -> Context:
    """Return the context of the operator or guard that is running."""
    current = CURRENT.get(None)
    if current is None:
        raise RunError(
            "dataflow.context() was called outside a run. Call it in an operator or a guard; "
            "for a thread of your own, call it in the operator and hand the result over."
        )
    return Context(*current)
