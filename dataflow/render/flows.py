"""Tidy a flow's graph down to what its author wrote.

The nodes that the compiler adds give way to the edges through them, one edge stands for all that raise into a handler,
and in a long flow neighbouring statements share a box. Nodes keep their ids, and a run's counts are carried over.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dataflow.graph import Edge, Graph, Kind, Node, On
from dataflow.graph.invariants import forward_order
from dataflow.graph.statements import Enter, Statement
from dataflow.render.folding import SCREENFUL, Folded
from dataflow.render.notes import NO_EDGE, Subject, Trace, Visit

_JUMPS = ("break", "continue", "return")
_CANNOT_FAIL = re.compile(r"case (?!(None|True|False)$)[^\W\d]\w*")
_MOST_LINES = 6  # In a box that statements share.


class _Path(NamedTuple):
    """An edge of the picture: the indexes of the graph's edges that it stands for, and how often it was taken."""

    edge: Edge
    parts: tuple[int, ...]
    taken: int
    witnesses: frozenset[str]


def is_flow(graph: Graph) -> bool:
    return isinstance(graph.nodes[graph.start].action, Enter)


def has_its_own_i(graph: Graph) -> bool:
    """Whether `i` is a name in a flow's code, so that it cannot also stand for a loop's counter."""
    start = graph.nodes[graph.start].action
    return isinstance(start, Enter) and "i" in (*start.routine.variables, *(path[0] for path in start.routine.paths))


def tidy(subject: Subject, witnesses: Sequence[frozenset[str]]) -> tuple[Subject, list[frozenset[str]]]:
    """Return the tidied graph with its run. `witnesses` names the loops whose witness takes each edge."""
    graph, trace = subject.graph, subject.trace
    counts = trace.edge_counts if trace else [0] * len(graph.edges)
    tidier = _Tidier(graph, [_Path(edge, (n,), counts[n], witnesses[n]) for n, edge in enumerate(graph.edges)])
    order = forward_order(graph)
    for name in order:
        if _is_implied(graph.nodes[name]):
            tidier.bypass(graph.nodes[name])
    tidier.join_exceptions()
    tidier.thin_exceptions()
    tidier.drop_failures_of_wildcards()
    if len(tidier.nodes) > 2 * SCREENFUL:
        tidier.join_sequences(order, {tidier.box_of(name) for name in (trace.stopped_at if trace else ())})
    paths = tidier.paths
    tidied = replace(graph, nodes=tidier.nodes, edges=tuple(_worded(graph, path.edge) for path in paths))
    trace = trace and _carried_over(trace, paths, tidier.box_of)
    return subject._replace(graph=tidied, trace=trace), [path.witnesses for path in paths]


class _Tidier:
    def __init__(self, graph: Graph, paths: list[_Path]) -> None:
        self.graph, self.nodes, self.paths = graph, dict(graph.nodes), paths
        self._moved: dict[str, str] = {}

    def box_of(self, name: str) -> str:
        """Return the node that is shown in place of one."""
        while name in self._moved:
            name = self._moved[name]
        return name

    def into(self, name: str) -> list[_Path]:
        return [path for path in self.paths if path.edge.target == name]

    def out_of(self, name: str) -> list[_Path]:
        return [path for path in self.paths if path.edge.source == name]

    def is_only_way(self, path: _Path) -> bool:
        """Whether nothing else enters the node that a path leads to. A back-edge comes from within."""
        return not path.edge.back and all(one is path or one.edge.back for one in self.into(path.edge.target))

    def only_raises(self, name: str) -> bool:
        return all(path.edge.on is On.RAISE for path in self.out_of(name))

    def bypass(self, node: Node) -> None:
        """Lead the edges into an implied node to where they go on, unless that would hide which goes where."""
        into, out = self.into(node.id), self.out_of(node.id)
        ways = [path for path in out if path.edge.on is not On.RAISE]
        if _word(node) == "finally":  # It is the one sign that the statements after it run whatever happens.
            self.paths = [path for path in self.paths if path not in out or path in ways]
            return
        if _word(node) == "end-of-with":
            through = self._through_a_with(into, out)
        elif _word(node) == "end-of-finally":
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
        if _word(node) == "in":
            return next(edge.target for edge in self.graph.outgoing[node.id] if edge.on is On.NEXT)
        same = (one for one in self.nodes.values() if one.position == node.position and one is not node)
        return next((one.id for one in same), None) or self.into(node.id)[0].edge.source

    def _through_a_with(self, into: list[_Path], out: list[_Path]) -> list[_Path] | None:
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
        word = _word(self.graph.nodes[edge.source])
        return edge.key or (word if word in _JUMPS else "")

    def join_exceptions(self) -> None:
        """The last statement of a `finally` clause may raise, or pass on what was raised, by one edge."""
        joined: dict[object, _Path] = {}
        for path in self.paths:
            key = (*path.edge[:2], path.edge.repeats) if path.edge.on is On.RAISE else id(path)
            twin = joined.get(key)
            joined[key] = twin._replace(taken=twin.taken + path.taken) if twin else path
        self.paths = list(joined.values())

    def thin_exceptions(self) -> None:
        """Keep the exceptions that a `raise`, a run or a witness shows, and else one into each handler."""
        raised: dict[str, list[_Path]] = {}
        for path in self.paths:
            if path.edge.on is On.RAISE:
                raised.setdefault(path.edge.target, []).append(path)
        ways = Counter(path.edge.source for path in self.paths if path.edge.on is not On.RAISE)
        entered = {path.edge.target for path in self.paths if path.edge.on is not On.RAISE and not path.edge.back}
        shown: dict[tuple[int, ...], _Path | None] = {}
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


def _word(node: Node) -> str:
    """Return the kind of statement that a node is, which its id has before what it calls."""
    return node.id.rpartition("/")[2].partition("(")[0]


def _block(node: Node) -> str:
    return node.id.rpartition("/")[0]


def _is_a_step(node: Node) -> bool:
    return isinstance(node.action, Statement) and node.action.is_step


def _from(source: str, path: _Path) -> _Path:
    return path._replace(edge=path.edge._replace(source=source))


def _crossed(into: list[_Path], out: list[_Path]) -> list[_Path] | None:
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


def _joined(first: _Path, second: _Path, taken: int, *, labelled: bool = False) -> _Path:
    one, other = first.edge, second.edge
    labels = [
        one.label or "raises" * (other.on is On.RAISE),
        f"after {other.key}" if labelled and other.key in _JUMPS else "",
    ]
    edge = one._replace(
        target=other.target,
        on=On.RAISE if other.on is On.RAISE else one.on,
        key=other.key if labelled else one.key,
        label=": ".join(dict.fromkeys(filter(None, labels))),
        repeats=other.repeats,
        counters={**one.counters, **other.counters},
        leaves=one.leaves + other.leaves,
        exit=other.exit,
    )
    return _Path(edge, first.parts + second.parts, taken, first.witnesses & second.witnesses)


def _worded(graph: Graph, edge: Edge) -> Edge:
    """A `for` and an `except` test nothing that is true or false."""
    words = {"for": {"true": "each", "false": "done"}, "except": {"true": "caught", "false": "another error"}}
    test, colon, rest = edge.label.partition(":")
    return edge._replace(label=words.get(_word(graph.nodes[edge.source]), {}).get(test, test) + colon + rest)


def _carried_over(trace: Trace, paths: list[_Path], box_of: Callable[[str], str]) -> Trace:
    seconds: dict[str, float] = {}
    for name, spent in trace.node_seconds.items():
        seconds[box_of(name)] = seconds.get(box_of(name), 0) + spent
    starts = {path.parts[0]: index for index, path in enumerate(paths)}
    routes: dict[tuple[int | None, ...], int] = {path.parts: index for index, path in enumerate(paths)}

    def visits() -> Iterator[Visit]:
        steps = trace.visits()
        longest = max(map(len, routes), default=0)
        for place, (node, counters, branch, edge, spent) in enumerate(steps):
            if edge is not None:
                taken = tuple(step[3] for step in steps[place : place + longest])
                found = (routes[parts] for size in range(len(taken)) if (parts := taken[: size + 1]) in routes)
                edge = next(found, starts.get(edge, NO_EDGE))
            yield box_of(node), counters, branch, edge, spent

    counts, stopped = [path.taken for path in paths], [box_of(name) for name in trace.stopped_at]
    return Trace(trace.status, counts, seconds, stopped, lambda: list(visits()))
