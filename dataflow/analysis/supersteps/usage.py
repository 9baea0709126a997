"""What a graph's code shows of how it uses the state. This steers the search; no proof rests on it."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator, Set

from dataflow.analysis.supersteps.agents import code_behind, code_in, keys_in, keys_read, returned, scope_of
from dataflow.analysis.symbolic.sites import Sites
from dataflow.graph import Graph, Kind
from dataflow.graph.channels import Builtin, Channel, StateModel, updates
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import last_name, targets, walk


def with_used_keys(sites: Sites, graph: Graph, model: StateModel) -> StateModel:
    """Return a model that also lists the undeclared keys which the code writes, as counts and flags where they are."""
    if model.closed:
        return model
    kinds: dict[str, set[str | None]] = {}
    for start in model.starts:
        for key, given in start.values.items():
            kinds.setdefault(key, set()).add({int: "int", bool: "bool"}.get(type(given.value)))
    scopes = code_in(sites, graph)
    for key, kind in (pair for scope in scopes for pair in _writes(scope)):
        kinds.setdefault(key, set()).add(kind)
    read = set().union(*(keys_read(scope) for scope in scopes))
    used = {
        key: Channel(kind="int" if "int" in found else "bool" if "bool" in found else None, guessed=True)
        for key, found in kinds.items()
        if key in read and key != "messages"
    }
    return model._replace(channels={**used, **model.channels})


def _writes(scope: Scope) -> Iterator[tuple[str, str | None]]:
    """Yield each key that a function writes or measures, with the kind of value that it is seen to get."""
    named = {t.id: value for s in scope.statements for t, value in targets(s) if isinstance(t, ast.Name) and value}
    for node in walk(scope.body):
        pairs: list[tuple[ast.expr | None, ast.expr]] = []
        match node:
            case ast.AugAssign(target=ast.Subscript(slice=key), op=op, value=value):
                pairs = [(key, ast.BinOp(key, op, value))]
            case ast.Assign(targets=[ast.Subscript(slice=key)], value=value):
                pairs = [(key, value)]
            case ast.Dict(keys=keys, values=values):
                pairs = list(zip(keys, values, strict=True))
            case ast.Call(func=ast.Name("len"), args=[ast.Subscript(slice=key) as value]):
                pairs = [(key, value)]
        for name, value in pairs:
            if isinstance(name, ast.Constant) and isinstance(name.value, str):
                yield name.value, _kind(named.get(value.id, value) if isinstance(value, ast.Name) else value)


def _kind(value: ast.expr) -> str | None:
    match value:
        case ast.Constant(bool()) | ast.Compare():
            return "bool"
        case ast.BinOp(op=ast.Add() | ast.Sub(), right=ast.Constant(int())):
            return "int"
    return None


def tested_keys(sites: Sites, graph: Graph, model: StateModel) -> set[str]:
    """Return the keys that are counts, or that a router reads."""
    read = set().union(*(keys_read(scope) for scope in code_in(sites, graph, kind=Kind.SWITCH)))
    return {key for key, channel in model.channels.items() if channel.kind == "int" or key in read}


def foci(sites: Sites, graph: Graph, loop: str, model: StateModel) -> list[frozenset[str]]:
    """Return sets of keys that may hold all of a cycle's cap: those that its ways out test, and the plain ones."""
    counts = {key for key, channel in model.channels.items() if channel.kind == "int"}
    if not counts:
        return []
    exits = [graph.nodes[edge.source] for edge in graph.edges if loop in edge.leaves or edge.repeats == loop]
    routers = code_behind(sites, (node for node in exits if node.kind is Kind.SWITCH))
    tested = model.channels.keys() & set().union(*(keys_read(scope) for scope in routers))
    plain = {key for key, channel in model.channels.items() if channel.kind in ("int", "bool", "str")}
    return list(dict.fromkeys(map(frozenset, (tested if tested & counts else tested | counts, plain))))


def calls_to_open(sites: Sites, graph: Graph, keys: Set[str]) -> Iterator[Hashable]:
    """Yield the calls that a proof about some keys is bound to need: nodes that may write them, and their results."""
    for node, action in updates(graph).items():
        scope = scope_of(action.func)
        listed = returned(scope) if scope else None
        if listed is None or any(not keys.isdisjoint(update) for update in listed):
            yield node, "call"
            results = (s.value for s in (scope.statements if scope else ()) if isinstance(s, ast.Return))
            yield from (result for result in results if isinstance(result, ast.Call))


def tested_fields(sites: Sites, graph: Graph, model: StateModel) -> set[str]:
    """Return the keys and attributes on which a cycle's functions make their counting depend."""
    counts = {key for key, channel in model.channels.items() if channel.kind == "int"}
    scopes = dict.fromkeys(scope for loop in graph.loops for scope in code_in(sites, graph, loop))
    tests = [
        node.test
        for scope in scopes
        if any(key in counts for key, _ in _writes(scope))
        for node in walk(scope.body)
        if isinstance(node, ast.If | ast.IfExp)
    ]
    return {name for name in keys_in(tests) if isinstance(name, str)}


def tally(sites: Sites, graph: Graph, loop: str, model: StateModel) -> str | None:
    """Return a growing list of the state if a cycle counts some of its items and compares that with a limit."""
    growing = {key for key, channel in model.channels.items() if channel.reducer in (Builtin.ADD, Builtin.MESSAGES)}
    for scope in code_in(sites, graph, loop, Kind.SWITCH) if growing else ():
        named = {t.id: value for s in scope.statements for t, value in targets(s) if isinstance(t, ast.Name) and value}
        for node in walk(scope.body):
            match node:
                case ast.Compare(left=left, comparators=[right]) if getattr(right, "value", None) != 0:
                    counted = (_counted(side, named) for side in (left, right))
                    if found := growing & keys_in([source for source in counted if source]):
                        return min(found)
    return None


def _counted(node: ast.expr, named: dict[str, ast.expr]) -> ast.expr | None:
    """Return `items` for `len([x for x in items if ...])` or `sum(... for x in items)`, seen through variables."""

    def plain(part: ast.expr) -> ast.expr:
        return named.get(part.id, part) if isinstance(part, ast.Name) else part

    node = plain(node)
    if not (isinstance(node, ast.Call) and last_name(node) in ("len", "sum") and node.args):
        return None
    inner = plain(node.args[0])
    return plain(inner.generators[0].iter) if isinstance(inner, ast.ListComp | ast.GeneratorExp) else None
