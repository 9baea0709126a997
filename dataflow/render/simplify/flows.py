"""Simplify a flow's graph down to what its author wrote.

The nodes that the compiler adds give way to the edges through them, one edge stands for all that raise into a handler,
and in a long flow neighbouring statements share a box. Nodes keep their ids, and a run's counts are carried over.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from dataflow.graph import Edge, Graph, Kind, Node, On
from dataflow.graph.invariants import forward_order
from dataflow.graph.statements import Enter, Statement
from dataflow.render.overlays import AnnotatedGraph
from dataflow.render.simplify.contraction import Path, contract_trace, paths_of
from dataflow.render.simplify.functions import SCREENFUL, Folded

_JUMPS = ("break", "continue", "return")
_CANNOT_FAIL = re.compile(r"case (?!(None|True|False)$)[^\W\d]\w*")
_MOST_LINES = 6  # In a box that statements share.


def is_flow(graph: Graph) -> bool:
    return isinstance(graph.nodes[graph.start].action, Enter)


def simplify_flow(
    annotated: AnnotatedGraph, witnesses: Sequence[frozenset[str]]
) -> tuple[AnnotatedGraph, list[frozenset[str]]]:
    """Return the simplified graph with its run. `witnesses` names the loops whose witness takes each edge."""
    graph, trace = annotated.graph, annotated.trace
    simplifier = _Simplifier(graph, paths_of(annotated, witnesses))
    order = forward_order(graph)
    for name in order:
        if _is_implied(graph.nodes[name]):
            simplifier.bypass(graph.nodes[name])
    simplifier.join_exceptions()
    simplifier.thin_exceptions()
    simplifier.drop_failures_of_wildcards()
    if len(simplifier.nodes) > 2 * SCREENFUL:
        simplifier.join_sequences(order, {simplifier.box_of(name) for name in (trace.stopped_at if trace else ())})
    paths = simplifier.paths
    simplified = replace(graph, nodes=simplifier.nodes, edges=tuple(path.edge for path in paths))
    trace = trace and contract_trace(trace, paths, simplifier.box_of)
    return annotated._replace(graph=simplified, trace=trace), [path.witnesses for path in paths]


class _Simplifier:
    def __init__(self, graph: Graph, paths: list[Path]) -> None:
        self.graph, self.nodes, self.paths = graph, dict(graph.nodes), paths
        self._moved: dict[str, str] = {}

    def box_of(self, name: str) -> str:
        """Return the node that is shown in place of one."""
        while name in self._moved:
            name = self._moved[name]
        return name

    def into(self, name: str) -> list[Path]:
        return [path for path in self.paths if path.edge.target == name]

    def out_of(self, name: str) -> list[Path]:
        return [path for path in self.paths if path.edge.source == name]

    def is_only_way(self, path: Path) -> bool:
        """Whether nothing else enters the node that a path leads to. A back-edge comes from within."""
        return not path.edge.back and all(one is path or one.edge.back for one in self.into(path.edge.target))

    def only_raises(self, name: str) -> bool:
        return all(path.edge.on is On.RAISE for path in self.out_of(name))

    def bypass(self, node: Node) -> None:
        """Lead the edges into an implied node to where they go on, unless that would hide which goes where."""
        into, out = self.into(node.id), self.out_of(node.id)
        ways = [path for path in out if path.edge.on is not On.RAISE]
        if _keyword(node) == "finally":  # It is the one sign that the statements after it run whatever happens.
            self.paths = [path for path in self.paths if path not in out or path in ways]
            return
        if _keyword(node) == "end-of-with":
            through = self._through_a_with(into, out)
        elif _keyword(node) == "end-of-finally":
            through = _crossed(into, out)
        else:  # It evaluates a part of the statement whose node is next, or came last.
            through = [_joined(path, ways[0], path.taken) for path in into]
            through += [_from(self._owner(node), way) for way in out if way not in ways and way.taken]
        if through is not None:
            self._moved[node.id] = self._owner(node)
            del self.nodes[node.id]
            self.paths = [path for path in self.paths if node.id not in path.edge[:2]] + through
            self.paths.sort(key=lambda path: path.parts)

    def _owner(self, node: Node) -> str:
        """Return the shown node that an implied one is a part of."""
        if _keyword(node) == "in":
            return next(edge.target for edge in self.graph.outgoing[node.id] if edge.on is On.NEXT)
        same = (one for one in self.nodes.values() if one.position == node.position and one is not node)
        return next((one.id for one in same), None) or self.into(node.id)[0].edge.source

    def _through_a_with(self, into: list[Path], out: list[Path]) -> list[Path] | None:
        ways = {"raise" if way.edge.on is On.RAISE else way.edge.key or "next": way for way in out}
        through, reasons = [], [self._reason(path.edge) for path in into]
        # A manager is taken to let exceptions through, unless nothing else gets past it or the run shows otherwise.
        onward = ways["next"]
        passed = sum(path.taken for path, why in zip(into, reasons, strict=True) if why == "next")
        raises = any(self.only_raises(path.edge.source) for path in into)
        is_needed = self.is_only_way(onward) and onward.edge.target != self.graph.end
        swallows = onward.taken > passed or ("next" not in reasons and raises and is_needed)
        for path, why in zip(into, reasons, strict=True):
            if why == "raise" and swallows:
                if "raise" in ways:
                    return None
                through.append(_joined(path, onward, path.taken))
            elif why in ways:
                through.append(_joined(path, ways[why], path.taken))
            elif why != "raise":
                return None
            elif path.taken or self.only_raises(path.edge.source):
                leaves = tuple(self.graph.enclosing(self.nodes[path.edge.source].loop))
                through.append(path._replace(edge=path.edge._replace(target=self.graph.end, leaves=leaves)))
        return None if is_needed and not swallows and "next" not in reasons else through

    def _reason(self, edge: Edge) -> str:
        """Return how control is leaving along an edge, or nothing if it does not show."""
        if edge.on is On.RAISE:
            return "raise"
        if edge.exit != "break":
            return "next"
        word = _keyword(self.graph.nodes[edge.source])
        return edge.key or (word if word in _JUMPS else "")

    def join_exceptions(self) -> None:
        """The last statement of a `finally` clause may raise, or pass on what was raised, by one edge."""
        joined: dict[object, Path] = {}
        for path in self.paths:
            key = (*path.edge[:2], path.edge.repeats) if path.edge.on is On.RAISE else id(path)
            twin = joined.get(key)
            joined[key] = twin._replace(taken=twin.taken + path.taken) if twin else path
        self.paths = list(joined.values())

    def thin_exceptions(self) -> None:
        """Keep the exceptions that a `raise`, a run or a witness shows, and else one into each handler."""
        raised: dict[str, list[Path]] = {}
        for path in self.paths:
            if path.edge.on is On.RAISE:
                raised.setdefault(path.edge.target, []).append(path)
        ways = Counter(path.edge.source for path in self.paths if path.edge.on is not On.RAISE)
        entered = {path.edge.target for path in self.paths if path.edge.on is not On.RAISE and not path.edge.back}
        shown: dict[tuple[int, ...], Path | None] = {}
        for target, paths in raised.items():
            possible = [path for path in paths if ways[path.edge.source] and not path.taken and not path.witnesses]
            shown |= dict.fromkeys(path.parts for path in possible)
            steps = [path for path in possible if _is_a_step(self.nodes[path.edge.source])]
            is_shown = any(ways[path.edge.source] for path in paths if path not in possible)
            if target not in entered and not is_shown and (steps or len(possible) == len(paths)):
                first = (steps or possible)[0]
                label = "this or a later\nstep raises" if len(steps) > 1 else "raises"
                shown[first.parts] = first._replace(edge=first.edge._replace(label=label))
        self.paths = [kept for path in self.paths if (kept := shown.get(path.parts, path))]

    def drop_failures_of_wildcards(self) -> None:
        for path in list(self.paths):
            edge = path.edge
            is_impossible = edge.on is On.FALSE and _CANNOT_FAIL.fullmatch(self.nodes[edge.source].label)
            if is_impossible and not self.is_only_way(path):
                self.paths.remove(path)

    def join_sequences(self, order: list[str], apart: set[str]) -> None:
        """Let a statement share the box of the one before it, if control can only go from that to this."""

        def is_plain(node: Node) -> bool:
            return node.kind is Kind.OPERATOR and not _is_implied(node) and node.id not in apart

        for name in order:
            into, node = self.into(name), self.nodes.get(name)
            if node is None or len(into) != 1 or not is_plain(node):
                continue
            before = self.nodes[into[0].edge.source]
            label = f"{before.label}\n{node.label}"
            is_straight = len(self.out_of(before.id)) == len(self.out_of(name)) == 1 and before.loop == node.loop
            is_beside = _block(before) == _block(node) and into[0].edge.on is On.NEXT
            if is_plain(before) and is_straight and is_beside and label.count("\n") < _MOST_LINES:
                parts = before.action.nodes if isinstance(before.action, Folded) else (before,)
                self.nodes[before.id] = before._replace(label=label, action=Folded((*parts, node), False))
                self._moved[name] = before.id
                del self.nodes[name]
                self.paths = [
                    _from(before.id, path) if path.edge.source == name else path
                    for path in self.paths
                    if path is not into[0]
                ]


def _is_implied(node: Node) -> bool:
    return isinstance(node.action, Statement) and node.action.is_implied


def _keyword(node: Node) -> str:
    return node.action.keyword if isinstance(node.action, Statement) else ""


def _block(node: Node) -> str:
    return node.id.rpartition("/")[0]


def _is_a_step(node: Node) -> bool:
    return isinstance(node.action, Statement) and node.action.is_step


def _from(source: str, path: Path) -> Path:
    return path._replace(edge=path.edge._replace(source=source))


def _crossed(into: list[Path], out: list[Path]) -> list[Path] | None:
    """Return the ways through the end of a `finally` clause, if it has only one way in or one way on."""
    raised = [way for way in out if way.edge.on is On.RAISE]
    if len(into) > 1 and (len(out) - len(raised) > 1 or any(way.taken for way in raised)):
        return None
    is_a_choice = len(into) > 1 or into[0].edge.on is not On.NEXT
    return [
        _joined(path, way, min(path.taken, way.taken) if is_a_choice else way.taken, labelled=True)
        for path in into
        for way in out
    ]


def _joined(first: Path, second: Path, taken: int, *, labelled: bool = False) -> Path:
    one, other = first.edge, second.edge
    labels = [
        one.label or "raises" * (other.on is On.RAISE),
        f"after {other.key}" if labelled and other.key in _JUMPS else "",
    ]
    path = first.then(second, taken)
    label = ": ".join(dict.fromkeys(filter(None, labels)))
    return path._replace(edge=path.edge._replace(key=other.key if labelled else one.key, label=label))
