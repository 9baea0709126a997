"""What a graph's code may do behind the back of the chain that a walk follows."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dataflow.analysis.supersteps.agents import with_helpers, wrapped
from dataflow.analysis.supersteps.overlaps import schedule_of
from dataflow.analysis.symbolic.sites import Sites
from dataflow.analysis.symbolic.summaries import MUTATORS
from dataflow.graph import Graph, Node
from dataflow.graph.channels import Decide, Overlap, Spread, Update, updates
from dataflow.syntax.known import Known
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import walk


class Routers(NamedTuple):
    """By node, the routers that a chain may not pass through: those that run in its superstep, and just before it."""

    beside: dict[str, list[Known]]
    before: dict[str, list[Known]]


_cache: WeakKeyDictionary[Graph, Routers] = WeakKeyDictionary()


def code_of(action: object) -> Iterator[Known]:
    """Yield the callables behind a node: its own, its tools, or all those of its subgraph."""
    func = getattr(action, "func", None)
    if isinstance(func, Graph):
        for node in func.nodes.values():
            yield from code_of(node.action)
    elif isinstance(func, Known):
        yield func
    yield from getattr(action, "tools", ())


def routers_of(graph: Graph) -> Routers:
    if graph not in _cache:
        overlaps, routers = schedule_of(graph).overlaps, Routers(defaultdict(list), defaultdict(list))
        ways = {node: _ways_out(graph, node) for node in (graph.start, *updates(graph))}
        for node, own in ways.items():
            overlap = overlaps.get(node, Overlap())
            found = list(own) if any(isinstance(way.action, Spread) for way in own) else []
            found += [way for other in sorted(overlap.always | overlap.maybe) for way in ways[other]]
            routers.beside[node] += _routers(found)
            routers.before[node] += _routers(way for other in sorted(overlap.before) for way in ways[other])
            for target in dict.fromkeys(e.target for way in (graph.nodes[node], *own) for e in graph.outgoing[way.id]):
                routers.before[target] += routers.beside[node]
        _cache[graph] = routers
    return _cache[graph]


def _routers(ways: Iterable[Node]) -> list[Known]:
    return [func for way in ways if isinstance(way.action, Decide) for func in code_of(way.action)]


def _ways_out(graph: Graph, node: str) -> list[Node]:
    """Return the forks, switches and joins between a node and the next ones."""
    found = [graph.nodes[node]]
    for source in found:
        for edge in graph.outgoing[source.id]:
            target = graph.nodes[edge.target]
            if not isinstance(target.action, Update) and target not in found:
                found.append(target)
    return found[1:]


def sets_message_ids(sites: Sites, func: object) -> bool:
    """Whether a node gives an id to something that may be a message, which then replaces its namesake."""
    return any(map(_sets_an_id, with_helpers(sites, wrapped(sites, func))))


def _sets_an_id(scope: Scope) -> bool:
    if ("sets an id",) not in scope.memo:
        scope.memo["sets an id",] = any(map(_is_an_id, walk(scope.body)))
    return bool(scope.memo["sets an id",])


def _is_an_id(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr="id", ctx=ast.Store()) | ast.Subscript(slice=ast.Constant("id"), ctx=ast.Store()):
            return True
        case ast.Dict(keys=keys):
            names = {key.value if isinstance(key, ast.Constant) else None for key in keys}
            return "id" in names and (names == {"id"} or not names.isdisjoint({"content", None}))
        case ast.Call(keywords=keywords):
            return {"id", "content"} <= {keyword.arg for keyword in keywords}
    return False


def keys_at_risk(sites: Sites, funcs: Iterable[Known], keys: Iterable[str]) -> list[str]:
    """Return the keys of the state whose values some functions may change in place."""
    scopes = with_helpers(sites, (scope for func in funcs for scope in wrapped(sites, func)))
    nodes = [node for scope in scopes for node in walk(scope.body)]
    if not any(_changed(nodes)) and not any(isinstance(node, ast.AugAssign) for node in nodes):
        return []
    return [key for key in keys if any(key in scope.text for scope in scopes)]


def writes_to_config(scope: Scope) -> bool:
    """Whether a function stores anything in its `config`. Each call gets a copy, so that may or may not last."""
    if ("writes to config",) not in scope.memo:
        nodes, names = list(walk(scope.body)), {"config"}
        for node in sorted((n for n in nodes if isinstance(n, ast.Assign | ast.AnnAssign)), key=lambda n: n.lineno):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if _root(node.value) in names:
                names.update(target.id for target in targets if isinstance(target, ast.Name))
        scope.memo["writes to config",] = any(_root(changed) in names for changed in _changed(nodes))
    return bool(scope.memo["writes to config",])


def _changed(nodes: Iterable[ast.AST]) -> Iterator[ast.expr]:
    for node in nodes:
        match node:
            case ast.Subscript(value=owner, ctx=ast.Store() | ast.Del()):
                yield owner
            case ast.Attribute(value=owner, attr=name) if name in MUTATORS:
                yield owner


def _root(node: ast.expr | None) -> str | None:
    """Return the variable that a chain of look-ups starts from."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Subscript(value=owner) | ast.Call(func=ast.Attribute(value=owner, attr="get" | "setdefault")):
            return _root(owner)
        case ast.BoolOp(values=[first, *_]):
            return _root(first)
    return None
