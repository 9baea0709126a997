"""The open spans of one traced run. Only `tracing` imports this, and only once it is used."""

from __future__ import annotations

from typing import Any, NamedTuple

from opentelemetry import baggage, context, trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.trace import Span, StatusCode, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from dataflow.graph import Edge
from dataflow.runtime.observers import genai
from dataflow.runtime.results import Run
from dataflow.runtime.state.tokens import Branch, Token
from dataflow.store.urls import error_text, scrub

_LONGEST_CONTENT = 16_384

# Not the global propagator, which may be set to send nothing, or differently on a worker.
PROPAGATOR = CompositePropagator([TraceContextTextMapPropagator(), W3CBaggagePropagator()])
_CONTINUED = context.create_key("dataflow.continued")


class _Pass(NamedTuple):
    loop: str
    iteration: int
    span: Span


class Spans:
    """Each branch has the passes that it began itself, outermost first, and at most one call."""

    def __init__(self, root: Token, provider: TracerProvider | None, remote: dict[str, str], contents: bool) -> None:
        self._tracer = trace.get_tracer("dataflow", tracer_provider=provider)
        self._contents = contents
        self._passes: dict[Branch, list[_Pass]] = {}
        self._calls: dict[Branch, tuple[Span, Any, bool]] = {}  # With what to detach, and whether it is an agent's.
        self._common = {"dataflow.run.id": root.run.id}
        parent = _continued(remote)
        name = root.run.graph.name
        attributes = {**self._common, "dataflow.kind": "run", "dataflow.pipeline": name}
        attributes.update(genai.workflow_attributes(name))
        self._run = self._tracer.start_span(f"run {name}", parent, attributes=attributes)
        self._show(self._run, "input", root.x, as_message=True)
        self._attached = context.attach(trace.set_span_in_context(self._run, parent))
        for token in root.family():
            if token.fork is not None:  # Resumed inside a fork, whose passes its branches share.
                self.follow(token)

    def follow(self, token: Token) -> None:
        """Make the open passes those that the token is in. A loop's test is before a pass, not in one."""
        branch = token.branch
        inherited = {each.loop for depth in range(len(branch)) for each in self._passes.get(branch[:depth], ())}
        wanted = [(loop, count) for loop, count in token.passes().items() if loop not in inherited]
        kept = 0
        for each, pair in zip(self._passes.get(branch, ()), wanted, strict=False):
            if each[:2] != pair:
                break
            kept += 1
        self._end_passes(branch, kept)
        for loop, count in wanted[kept:]:
            span = self._start(f"pass {loop}", "pass", branch, {"dataflow.loop": loop, "dataflow.iteration": count})
            self._passes.setdefault(branch, []).append(_Pass(loop, count, span))

    def cross(self, branch: Branch, edge: Edge) -> None:
        """End the passes that an edge ends."""
        for depth, each in enumerate(self._passes.get(branch, ())):
            if each.loop in edge.leaves or each.loop in edge.counters:
                self._end_passes(branch, depth)
                return

    def start_call(self, token: Token) -> None:
        node = token.at.node
        attributes: dict[str, Any] = {"dataflow.node": node.label, "dataflow.node.id": token.at.id}
        if node.loop is not None:
            attributes.update({"dataflow.loop": node.loop, "dataflow.iteration": token.counters[node.loop]})
        agent = genai.operator_attributes(getattr(node.action, "func", None), node.label)
        span = self._start(node.label, "operator", token.branch, attributes | agent)
        self._show(span, "input", token.x, as_message=bool(agent))
        self._calls[token.branch] = span, context.attach(trace.set_span_in_context(span)), bool(agent)

    def end_call(self, token: Token, error: BaseException | None) -> None:
        if token.branch in self._calls:
            span, attached, is_agent = self._calls.pop(token.branch)
            context.detach(attached)
            if error is None:
                self._show(span, "output", token.x, as_message=is_agent)
            self._end(span, error)

    def retry(self, token: Token, error: Exception) -> None:
        """End the passes of the attempt that failed, those in its branches too."""
        depth = len(token.branch)
        for branch in sorted(self._passes.copy(), key=len, reverse=True):
            if len(branch) > depth and branch[:depth] == token.branch:
                self._end_passes(branch, 0)
        self.follow(token)
        attributes = {"dataflow.node": token.at.node.label, "error.type": type(error).__qualname__}
        self._innermost(token.branch).add_event("retry", attributes)

    def end(self, run: Run) -> None:
        for branch in sorted(self._passes, key=len, reverse=True):
            self._end_passes(branch, 0)
        context.detach(self._attached)
        self._run.set_attributes({"dataflow.status": run.status, "dataflow.cost": run.cost})
        if run.status == "done":
            self._show(self._run, "output", run.value, as_message=True)
        self._end(self._run, run.error)

    def _innermost(self, branch: Branch) -> Span:
        for depth in reversed(range(len(branch) + 1)):
            if passes := self._passes.get(branch[:depth]):
                return passes[-1].span
        return self._run

    def _start(self, name: str, kind: str, branch: Branch, attributes: dict[str, Any]) -> Span:
        attributes = {**self._common, "dataflow.kind": kind, **attributes}
        if branch:
            attributes["dataflow.branch"] = branch
        return self._tracer.start_span(name, trace.set_span_in_context(self._innermost(branch)), attributes=attributes)

    def _end_passes(self, branch: Branch, kept: int) -> None:
        passes = self._passes.get(branch, [])
        while len(passes) > kept:
            passes.pop().span.end()
        if not passes:
            self._passes.pop(branch, None)

    def _end(self, span: Span, error: BaseException | None) -> None:
        if error is not None:
            # An error's message often quotes what the model was sent.
            kind = type(error).__qualname__
            span.set_attribute("error.type", kind)
            span.set_status(StatusCode.ERROR, error_text(error)[:_LONGEST_CONTENT] if self._contents else kind)
        span.end()

    def _show(self, span: Span, direction: str, value: Any, *, as_message: bool) -> None:
        if self._contents and span.is_recording():
            try:
                text = value if isinstance(value, str) else repr(value)
            except Exception:
                text = f"<{type(value).__qualname__}>"
            text = scrub(text)[:_LONGEST_CONTENT]
            span.set_attribute(f"dataflow.{direction}", text)
            if as_message and isinstance(value, str):
                span.set_attributes(genai.message_attributes(direction, text))


def _continued(remote: dict[str, str]) -> Context:
    """Return the current context, with the span and the baggage that came from another process where it lacks them."""
    here = context.get_current()
    if not remote:
        return here
    sent = PROPAGATOR.extract(remote, Context())
    if not trace.get_current_span(here).get_span_context().is_valid:
        here = trace.set_span_in_context(trace.get_current_span(sent), here)
    if not context.get_value(_CONTINUED, here):  # Or a run inside an operator would get back what that removed.
        for name, value in {**baggage.get_all(sent), **baggage.get_all(here)}.items():
            here = baggage.set_baggage(name, value, here)
    return context.set_value(_CONTINUED, True, here)
