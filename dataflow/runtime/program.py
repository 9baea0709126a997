"""Link a graph for one run: nodes become stations and edges arcs, joined by reference and not by id."""

from __future__ import annotations

from functools import partial
from inspect import CO_COROUTINE, iscoroutinefunction
from types import FunctionType
from typing import Any

from dataflow.errors import AsyncError, GraphError, PipelineValueError, RunError
from dataflow.graph import Edge, Graph, Kind, Node, On
from dataflow.graph.actions import Attempt, Call, Cap, Conclude, Fail, Merge, Question, Split, placeholder

# What a station does. The traversal tests these in order, so the commonest come first.
OPERATE, DECIDE, COMPARE, SELECT, BEGIN, FINISH, CONSTRUCT = range(7)

_CALLS = {Kind.OPERATOR: OPERATE, Kind.CONDITION: DECIDE, Kind.BREAK: DECIDE, Kind.SWITCH: SELECT}
_CONSTRUCTS = (Attempt, Conclude, Split, Merge, Question, Fail)


class Arc:
    """An edge, and how often this run took it. `steps` is its counter, if all it does is to step one."""

    __slots__ = ("changes", "edge", "index", "steps", "taken", "target")

    def __init__(self, index: int, edge: Edge, target: Station) -> None:
        self.index = index
        self.edge = edge
        self.target = target
        self.taken = 0
        self.changes = bool(edge.counters or edge.leaves)
        self.steps = edge.repeats if len(edge.counters) == 1 and not edge.leaves else None


class Station:
    """A node, and the seconds that this run spent in it.

    `next` is the only arc, the one for true, or a switch's default; `other` is the one for false.
    `onward` is a shortcut along `next`, where at most the counter `steps` changes on the way.
    """

    __slots__ = (
        "action",
        "arcs",
        "cases",
        "counter",
        "func",
        "join",
        "next",
        "node",
        "onward",
        "op",
        "other",
        "seconds",
        "steps",
    )

    func: Any
    counter: Any
    next: Arc
    other: Arc
    arcs: list[Arc]
    cases: dict[Any, Arc]
    join: Station
    steps: str | None

    def __init__(self, node: Node) -> None:
        self.node = node
        self.seconds = 0.0
        self.onward: Station | None = None
        self.action: Any = node.action
        action = node.action
        if type(action) is Call:
            self.op = _CALLS[node.kind]
            self.func, self.counter = action
            if self.op == SELECT:
                self.cases = {}
        elif type(action) is Cap:
            self.op = COMPARE
            self.counter = action.counter
        elif node.kind is Kind.START:
            self.op = BEGIN
        elif node.kind is Kind.END:
            self.op = FINISH
        elif isinstance(action, _CONSTRUCTS):
            self.op = CONSTRUCT
            self.arcs = []
        else:
            raise GraphError(f"{describe(node)} has an action that cannot be run: {action!r}")


class Program:
    """The stations and arcs of one graph. It is `plain` if it has no step, fork or ask."""

    def __init__(self, graph: Graph) -> None:
        if graph.context is not None:
            raise RunError(
                f"the graph {graph.name!r} was read from a file, so it can be drawn and checked but not run. "
                "Import the pipeline and run that."
            )
        self.graph = graph
        self.stations = stations = {node.id: Station(node) for node in graph.nodes.values()}
        self.arcs: list[Arc] = []
        for index, edge in enumerate(graph.edges):
            arc, source = Arc(index, edge, stations[edge.target]), stations[edge.source]
            self.arcs.append(arc)
            if edge.on is On.FALSE:
                source.other = arc
            elif edge.on is On.CASE:
                source.cases[edge.key] = arc
            else:
                source.next = arc
                if source.op == CONSTRUCT:
                    source.arcs.append(arc)
        constructs = [station for station in stations.values() if station.op == CONSTRUCT]
        self.plain = not constructs
        for station in constructs:
            if isinstance(station.action, Merge):
                stations[station.action.opener].join = station
            elif isinstance(station.action, Conclude) and stations[station.action.opener].action.timeout is not None:
                self._refuse_sync_work(stations[station.action.opener].node, station.node)

    def straighten(self) -> None:
        """Give operators and while guards their shortcuts, for a run that keeps no tallies."""
        for station in self.stations.values():
            if station.op == OPERATE and (station.next.steps is not None or not station.next.changes):
                station.onward, station.steps = station.next.target, station.next.steps
            elif station.op == DECIDE and station.counter is not None and not station.next.changes:
                station.onward = station.next.target

    def functions(self) -> list[tuple[Node, Any]]:
        """Return every function of the user's that the graph can call, with its node."""
        found = []
        for station in self.stations.values():
            if station.op == CONSTRUCT:
                fields = (part for part in station.action if callable(part) and not _is_exception(part))
                found += [(station.node, func) for func in fields]
            elif type(station.action) is Call:
                found.append((station.node, station.func))
        return found

    def looks_async(self) -> bool:
        return any(is_async(func) for _, func in self.functions())

    def refuse_async(self) -> None:
        """Raise if anything in the graph can be seen to be async."""
        for node, func in self.functions():
            if is_async(func):
                raise async_error(node, "is async")

    def _refuse_sync_work(self, opener: Node, closer: Node) -> None:
        inside, seen = [opener.id], {opener.id, closer.id}
        for node in inside:
            station = self.stations[node]
            if station.op == OPERATE and not can_time_out(station.func):
                raise timeout_error(f"Step {opener.label!r} ({opener.position})", station.node.label)
            fresh = {edge.target for edge in self.graph.outgoing[node]} - seen
            seen |= fresh
            inside += sorted(fresh)


def describe(node: Node) -> str:
    """Name a node for a message."""
    return f"{node.kind} node {node.label!r}" + (f" ({node.position})" if node.position else "")


def is_async(func: Any) -> bool:
    """Return whether calling `func` can be seen to give a coroutine."""
    if type(func) is FunctionType and not func.__dict__:
        return bool(func.__code__.co_flags & CO_COROUTINE)
    while isinstance(func, partial):
        func = func.func
    return iscoroutinefunction(func) or iscoroutinefunction(type(func).__call__)


def can_time_out(operator: Any) -> bool:
    """Return whether a timeout can be kept with `operator` at work."""
    return operator is placeholder or is_async(operator)


def async_error(node: Node, fault: str) -> AsyncError:
    return AsyncError(
        f"{describe(node)} {fault}, and this run is sync. Use `await dataflow.arun(p, x)`, or astream or aresume."
    )


def timeout_error(step: str, operator: str) -> PipelineValueError:
    return PipelineValueError(
        f"{step} has a timeout, but its operator {operator!r} is sync, and sync work cannot be stopped. "
        "Write the operator with `async def`, or set the timeout on the client that it calls."
    )


def _is_exception(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)
