"""Hooks into a run. Stores, streams and progress displays are all observers."""

from __future__ import annotations

from typing import Any

from dataflow.runtime.engines.sync_engine import Engine
from dataflow.runtime.results import Run
from dataflow.runtime.state.program import LinkedEdge
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.tokens import Token


class Observer:
    """Not public: its hooks hand out the executor's own objects.

    A hook is called in the thread or task that moves the token, so those of branches overlap, and a
    context variable that `entered` sets is seen by the operator. A hook reads a token, and never changes it.
    """

    def began(self, root: Token) -> None:
        """A call of `run` or `resume` is about to move its first token."""

    async def safepoint(self, token: Token, changed: bool, engine: Engine) -> None:
        """The token is at rest: before any function of the user's, and when it halts.

        `changed` says that it differs in more than having taken edges. To wait, use `engine`: a sync run must
        not suspend.
        """

    def entered(self, token: Token) -> None:
        """A function of the user's is about to be called at the token's node."""

    def emitted(self, token: Token, value: Any) -> None:
        """That function called `context().emit(value)`."""

    def spent(self, run: RunState) -> None:
        """That function has added to the run's cost or tokens."""

    def polled(self, run: RunState) -> None:
        """A pipeline or a flow that a step has called by hand is about to ask whether it may go on."""

    def returned(self, token: Token, error: BaseException | None) -> None:
        """A step has ended: with `error`, if that goes to a flow's handlers. The token may since have moved."""

    def left(self, token: Token, linked_edge: LinkedEdge, seconds: float) -> None:
        """The token is leaving its node, entered or not, by `linked_edge.edge`. Its counters have yet to change."""

    def failed(self, token: Token, error: BaseException, seconds: float) -> None:
        """The token's node raised; at a fork, one of the branches did."""

    def retried(self, token: Token, error: Exception) -> None:
        """The token is back at the start of a `Step`."""

    def paused(self, token: Token, question: Any) -> None:
        """The token waits for an answer."""

    def ended(self, run: Run) -> None:
        """The call is over, however it ended."""
