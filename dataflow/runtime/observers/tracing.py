"""OpenTelemetry spans for a run, each pass of a loop and each operator call."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from dataflow.errors import require_extra
from dataflow.runtime.observers.base import Observer
from dataflow.runtime.results import Run
from dataflow.runtime.state.program import OPERATE, STATEMENT, LinkedEdge
from dataflow.runtime.state.tokens import Token

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from dataflow.runtime.observers.spans import Spans

# One observer may serve many runs at once, and a run inside an operator of another.
_OPEN: ContextVar[dict[Tracing, tuple[Spans, ...]]] = ContextVar("dataflow.spans")


class Tracing(Observer):
    """Pass one in `observers=` to trace runs. It uses the process's global tracer provider unless given one.

    Values and the messages of errors are left out, unless `contents` is true.
    """

    def __init__(self, provider: TracerProvider | None = None, *, contents: bool = False) -> None:
        require_extra("opentelemetry.trace", "otel", "tracing")
        self._provider = provider
        self._contents = contents
        self._remote_parent: dict[str, str] = {}

    def __getstate__(self) -> dict[str, Any]:
        """The copy that a worker gets puts its runs under the span, and with the baggage, that was current here."""
        from dataflow.runtime.observers.spans import PROPAGATOR

        carrier = dict(self._remote_parent)
        PROPAGATOR.inject(carrier)
        return {**vars(self), "_remote_parent": carrier}

    def began(self, root: Token) -> None:
        from dataflow.runtime.observers.spans import Spans

        others = _OPEN.get({})
        spans = Spans(root, self._provider, self._remote_parent, self._contents)
        _OPEN.set({**others, self: (*others.get(self, ()), spans)})

    def entered(self, token: Token) -> None:
        spans = self._spans()
        spans.follow(token)
        if token.at.op in (OPERATE, STATEMENT):
            spans.start_call(token)

    def returned(self, token: Token, error: BaseException | None) -> None:
        self._spans().end_call(token, error)

    def left(self, token: Token, linked_edge: LinkedEdge, seconds: float) -> None:
        spans = self._spans()
        spans.follow(token)
        spans.cross(token.branch, linked_edge.edge)

    def failed(self, token: Token, error: BaseException, seconds: float) -> None:
        self._spans().end_call(token, error)

    def retried(self, token: Token, error: Exception) -> None:
        self._spans().retry(token, error)

    def ended(self, run: Run) -> None:
        others = dict(_OPEN.get())
        *outer, spans = others.pop(self)
        _OPEN.set({**others, self: tuple(outer)} if outer else others)
        spans.end(run)

    def _spans(self) -> Spans:
        return _OPEN.get()[self][-1]
