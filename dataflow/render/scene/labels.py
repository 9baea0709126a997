"""The words on nodes, edges and loops."""

from collections.abc import Iterator

from dataflow.graph import Edge, Graph, Kind, Loop, Node
from dataflow.graph.actions import Attempt, Call, Cap, Conclude, Split, placeholder
from dataflow.graph.channels import Decide
from dataflow.graph.gaps import gaps_of
from dataflow.graph.statements import Statement
from dataflow.render.overlays import AnnotatedGraph, Ceiling, Verdict
from dataflow.render.scene.counters import counter_names
from dataflow.render.scene.model import Lines, Role, Tone
from dataflow.render.simplify.functions import Folded
from dataflow.render.simplify.pipelines import Region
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
# A `for` and an `except` test nothing that is true or false.
_OUTCOMES = {"for": {"true": "each", "false": "done"}, "except": {"true": "caught", "false": "another error"}}
_WRITTEN = ("while", "for", "recursion")


class Labels:
    """Writes the labels of one graph."""

    def __init__(self, graph: Graph, reader: LiveReader) -> None:
        self.graph = graph
        guards = ((node.id, _guard_source(node, reader)) for node in graph.nodes.values())
        self.sources = {name: source for name, source in guards if source is not None}
        self.counters = counter_names(graph, self.sources, reader)

    def node(self, node: Node) -> tuple[Role, Lines]:
        action, role, text = node.action, _ROLES[node.kind], node.label
        if isinstance(action, Call | Decide) and role in ("guard", "break", "switch"):
            text = self._guard(node)
        elif isinstance(action, Call) and action.func is placeholder:
            role = "auxiliary"
        elif isinstance(action, Cap):
            text = f"{self.counters[action.counter]} < {action.limit}"
        elif isinstance(action, Folded):
            role = "guard" if action.decides else "code"
        elif isinstance(action, Statement):
            role = "auxiliary" if action.is_implied else "code" if role == "operator" else role
        elif isinstance(action, steps.Recur):
            role = "operator"
        elif isinstance(action, Attempt):
            role, text = "auxiliary", _with_settings(text, action, "retries", "timeout")
        elif isinstance(action, Conclude):
            role = "auxiliary"
        elif isinstance(action, Split):
            text = _with_settings(text, action, "max_items", "max_workers")
        return role, wrap(text)

    def edge(self, edge: Edge) -> Lines:
        outcome, colon, rest = edge.label.partition(":")
        label = _OUTCOMES.get(_keyword(self.graph.nodes[edge.source]), {}).get(outcome, outcome) + colon + rest
        lines = wrap(label, 36) if label else ()
        if edge.counters:
            lines += tuple(line for change in self._changes(edge) for line in wrap(change))
        return lines

    def loop(self, loop: Loop, verdict: Verdict | None) -> tuple[Tone, Lines]:
        place = verdict.place if verdict and loop.origin in _WRITTEN else ""
        lines = wrap(f"{loop.origin}, {place}" if place else self._loop_name(loop), _HEADING_WIDTH)
        if verdict is None:
            return "plain", lines
        lines += wrap(verdict_text(verdict), _HEADING_WIDTH)
        return verdict_tone(verdict), (*lines, *dict.fromkeys(f"⚠ {finding.rule}" for finding in verdict.problems))

    def _guard(self, node: Node) -> str:
        source = self.sources.get(node.id)
        text = node.label if source is None else clip(source, _LONGEST_GUARD)
        if source is not None and node.label not in ("<lambda>", source) and not node.label.startswith("_"):
            text = f"{node.label}:\n{text}"
        return f"break if {text}" if node.kind is Kind.BREAK else text

    def _changes(self, edge: Edge) -> Iterator[str]:
        shown = {counter: self.counters[counter] for counter in edge.counters if counter in self.counters}
        for counter, name in shown.items():
            is_reset = edge.counters[counter] == "reset"
            if counter not in self.graph.loops:
                yield name + (" := 0" if is_reset else " += 1")
            else:
                text = f"{name} := {0 if is_reset else f'{name} + 1'}"
                is_ambiguous = list(shown.values()).count(name) > 1
                yield f"{text} ({self._loop_name(self.graph.loops[counter])})" if is_ambiguous else text

    def _loop_name(self, loop: Loop) -> str:
        if loop.origin in _WRITTEN and loop.position:
            return f"{loop.origin}, line {loop.position.line}"
        # The frames around it spell the rest of a long path.
        return loop.name.removeprefix(f"{loop.parent}/") if len(loop.name) > _HEADING_WIDTH else loop.name


def _guard_source(node: Node, reader: LiveReader) -> str | None:
    action = node.action
    is_guard = isinstance(action, Call) and node.kind in (Kind.CONDITION, Kind.BREAK, Kind.SWITCH)
    if is_guard or (isinstance(action, Decide) and isinstance(action.func, Known)):
        return source_text(action.func, reader)  # type: ignore[attr-defined]
    return None


def _keyword(node: Node) -> str:
    action = node.action
    if isinstance(action, Folded) and action.decides:
        action = action.nodes[0].action
    return action.keyword if isinstance(action, Statement) else "for" if isinstance(action, steps.Advance) else ""


def step_lines(region: Region) -> tuple[Lines, Lines]:
    """Return the name of a `Step`, if it has one, and its policy with the retries that a run made."""
    opener = region.opener
    policy = _settings(opener.action, "retries", "timeout")
    retried = (f"retried \N{MULTIPLICATION SIGN}{region.retried}",) if region.retried else ()
    return () if opener.label == "step" else wrap(opener.label), (wrap(policy) if policy else ()) + retried


def heading(annotated: AnnotatedGraph) -> Lines:
    """Return a graph's name with the most model calls that it can make, and what the picture lacks."""
    text = annotated.graph.name
    if annotated.trace is not None:
        text += f" (run {annotated.trace.status})"
    elif annotated.ceiling is not None:
        text += f": {ceiling_text(annotated.ceiling)}"
    gaps = [f"not read in full: {gap.message}" for gap in gaps_of(annotated.graph)[:1]]
    return tuple(line for part in (text, *gaps, *filter(None, [annotated.caveat])) for line in wrap(part, _TITLE_WIDTH))


def ceiling_text(ceiling: Ceiling) -> str:
    if ceiling.calls is None:
        return "no ceiling on model calls"
    is_plain = ceiling.by_default in (None, ceiling.calls)
    return f"at most {_counted(ceiling.calls, 'model call')}" + (
        "" if is_plain else f" ({ceiling.by_default:,} by default)"
    )


def _counted(count: int | str, noun: str) -> str:
    return f"{clip(str(count), _LONGEST_CEILING)} {noun}{'s' * (count != 1)}"


def verdict_tone(verdict: Verdict) -> Tone:
    return "danger" if verdict.problems else _TONES.get(verdict.verdict, "unknown")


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
    settings = _settings(action, *names)
    return f"{label}\n{settings}" if settings else label


def _settings(action: object, *names: str) -> str:
    settings = []
    for name in names:
        value = getattr(action, name)
        value = value.value if isinstance(value, Constant) else value
        if value:
            is_shown = not isinstance(value, Known) or type(value).__str__ is not object.__str__
            settings.append(f"{name}={value if is_shown else '…'}")
    return ", ".join(settings)
