"""The words on nodes, edges and loops."""

from collections.abc import Iterator
from typing import Any

from dataflow.graph import Edge, Graph, Kind, Loop, Node
from dataflow.graph.actions import Attempt, Call, Cap, Conclude, Split, placeholder
from dataflow.graph.channels import Decide
from dataflow.graph.statements import Statement
from dataflow.render.flows import has_its_own_i
from dataflow.render.folding import Folded
from dataflow.render.notes import Ceiling, Subject, Verdict
from dataflow.render.scene import Lines, Role, Tone
from dataflow.render.text import clip, wrap
from dataflow.syntax import steps
from dataflow.syntax.known import Constant, Known
from dataflow.syntax.live import LiveReader, source_text

_ROLES: dict[Kind, Role] = {
    Kind.START: "start",
    Kind.END: "end",
    Kind.OPERATOR: "operator",
    Kind.CONDITION: "guard",
    Kind.BREAK: "break",
    Kind.SWITCH: "switch",
    Kind.FORK: "fork",
    Kind.JOIN: "join",
    Kind.ASK: "ask",
}
_TONES: dict[str, Tone] = {
    "bounded": "proved",
    "timed": "proved",
    "conditional": "caution",
    "unbounded": "caution",
    "infinite": "caution",
}
MILLISECOND = 0.001
_LONGEST_GUARD = 240
_HEADING_WIDTH = 26
_TITLE_WIDTH = 60
_LONGEST_CEILING = 120
_WRITTEN = ("while", "for", "recursion")


class Captions:
    """Writes the labels of one graph."""

    def __init__(self, graph: Graph, reader: LiveReader) -> None:
        self.graph = graph
        self.reader = reader
        self.counter = "pass" if has_its_own_i(graph) else "i"  # No variable can be called `pass`.
        # A counter that belongs to no loop is called what the node that tests it calls it.
        self.limits = {
            node.action.counter: node.label.removesuffix(f" < {node.action.limit}")
            for node in graph.nodes.values()
            if isinstance(node.action, Cap) and node.action.counter not in graph.loops
        }

    def node(self, node: Node) -> tuple[Role, Lines]:
        action, role, text = node.action, _ROLES[node.kind], node.label
        if isinstance(action, Call):
            if role in ("guard", "break", "switch"):
                text = self._guard(node, action.func)
            elif action.func is placeholder:
                role = "aside"
        elif isinstance(action, Decide):
            text = self._guard(node, action.func) if isinstance(action.func, Known) else text
        elif isinstance(action, Folded):
            role = "guard" if action.decides else "code"
        elif isinstance(action, Statement):
            role = "aside" if action.is_implied else "code" if role == "operator" else role
        elif isinstance(action, steps.Recur):
            role = "operator"
        elif isinstance(action, Attempt):
            role, text = "aside", _with_settings(text, action, "retries", "timeout")
        elif isinstance(action, Conclude):
            role = "aside"
        elif isinstance(action, Split):
            text = _with_settings(text, action, "max_items", "max_workers")
        return role, wrap(text)

    def edge(self, edge: Edge) -> Lines:
        lines = wrap(edge.label, 36) if edge.label else ()
        if edge.counters:
            lines += tuple(line for change in self._changes(edge) for line in wrap(change))
        return lines

    def loop(self, loop: Loop, verdict: Verdict | None) -> tuple[Tone, Lines]:
        place = verdict.place if verdict and loop.origin in _WRITTEN else ""
        lines = wrap(f"{loop.origin}, {place}" if place else self._loop_name(loop), _HEADING_WIDTH)
        if verdict is None:
            return "plain", lines
        lines += wrap(verdict_text(verdict), _HEADING_WIDTH)
        if verdict.alarms:
            return "danger", (*lines, *dict.fromkeys(f"⚠ {alert.rule}" for alert in verdict.alarms))
        return _TONES.get(verdict.verdict, "unknown"), lines

    def _guard(self, node: Node, func: Any) -> str:
        source = source_text(func, self.reader)
        text = node.label if source is None else clip(source, _LONGEST_GUARD)
        if source is not None and node.label not in ("<lambda>", source) and not node.label.startswith("_"):
            text = f"{node.label}:\n{text}"
        return f"break if {text}" if node.kind is Kind.BREAK else text

    def _changes(self, edge: Edge) -> Iterator[str]:
        several = sum(name in self.graph.loops for name in edge.counters) > 1
        for name, change in edge.counters.items():
            if name in self.graph.loops:
                text = f"{self.counter} := {0 if change == 'reset' else f'{self.counter} + 1'}"
                yield f"{text} ({self._loop_name(self.graph.loops[name])})" if several else text
            else:
                yield self.limits.get(name, name) + (" := 0" if change == "reset" else " += 1")

    def _loop_name(self, loop: Loop) -> str:
        if loop.origin in _WRITTEN and loop.position:
            return f"{loop.origin}, line {loop.position.line}"
        # The frames around it spell the rest of a long path.
        return loop.name.removeprefix(f"{loop.parent}/") if len(loop.name) > _HEADING_WIDTH else loop.name


def heading(subject: Subject) -> Lines:
    """Return a graph's name, with the most model calls that it can make, or else the most calls of its operators."""
    text, calls = subject.graph.name, subject.calls
    if subject.trace is not None:
        text += f" (run {subject.trace.status})"
    elif subject.ceiling is not None:
        text += f": {ceiling_text(subject.ceiling)}"
    elif calls and None not in calls.values():
        text += f": at most {_counted(sum(filter(None, calls.values())), 'operator call')}"
    return wrap(text, _TITLE_WIDTH)


def ceiling_text(ceiling: Ceiling) -> str:
    if ceiling.calls is None:
        return "no ceiling on model calls"
    is_plain = ceiling.by_default in (None, ceiling.calls)
    return f"at most {_counted(ceiling.calls, 'model call')}" + (
        "" if is_plain else f" ({ceiling.by_default:,} by default)"
    )


def _counted(count: int | str, noun: str) -> str:
    return f"{clip(str(count), _LONGEST_CEILING)} {noun}{'s' * (count != 1)}"


def verdict_text(verdict: Verdict) -> str:
    """Return a verdict in a few words, such as `at most 5`."""
    if verdict.bound is None or verdict.verdict not in ("bounded", "conditional"):
        return verdict.verdict
    most = f"at most {clip(str(verdict.bound), 80)}"
    return most if verdict.verdict == "bounded" else f"conditional: {most}"


def duration(seconds: float) -> str:
    if seconds < MILLISECOND:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.1f} min"


def _with_settings(label: str, action: object, *names: str) -> str:
    settings = []
    for name in names:
        value = getattr(action, name)
        value = value.value if isinstance(value, Constant) else value
        if value:
            is_shown = not isinstance(value, Known) or type(value).__str__ is not object.__str__
            settings.append(f"{name}={value if is_shown else '…'}")
    return f"{label}\n{', '.join(settings)}" if settings else label
