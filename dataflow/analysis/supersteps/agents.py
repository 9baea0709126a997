"""Nodes whose updates are fairly taken for outside answers. This admits witnesses; no proof rests on it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import Term
from dataflow.analysis.symbolic.sites import Sites
from dataflow.analysis.symbolic.summaries import summarise
from dataflow.analysis.symbolic.values import ABSENT, Const, Value, choice
from dataflow.graph import Graph, Kind, Node
from dataflow.graph.channels import StateModel, updates
from dataflow.syntax.known import Function, Known, Method, Partial, options
from dataflow.syntax.scopes import Scope, per_scope
from dataflow.syntax.trees import last_name, walk

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

ANSWERS = ("none", "bool", "str", "list", "dict", "object")
_LARGE = 200  # Statements.
_MAX_HELPERS = 60
_SHRINKS = frozenset({"pop", "popleft", "popitem", "remove", "discard"})


def scope_of(func: object) -> Scope | None:
    function = func.func if isinstance(func, Method) else func
    return function.scope if isinstance(function, Function) and not function.scope.is_generator else None


@per_scope
def returned(scope: Scope) -> list[dict[object, ast.expr]] | None:
    """Return the update of each `return`, if all spell out their keys."""
    found = []
    for statement in scope.statements:
        if isinstance(statement, ast.Return) and statement.value is not None:
            update = statement.value
            if not isinstance(update, ast.Dict) or not all(isinstance(key, ast.Constant) for key in update.keys):
                return None
            found.append(
                {ast.literal_eval(key): value for key, value in zip(update.keys, update.values, strict=True) if key}
            )
    return found or None


def hands_back(scope: Scope) -> bool:
    """Whether a node always returns the state that it got, perhaps with changes."""
    state = next((p.arg for p in scope.parameters if p.arg != scope.receiver), "")
    results = [statement.value for statement in scope.statements if isinstance(statement, ast.Return)]
    bases = [r.values[0] if isinstance(r, ast.Dict) and r.keys[:1] == [None] else r for r in results]
    return bool(bases) and all(getattr(base, "id", None) == state for base in bases) and len(scope.bindings[state]) == 1


def is_unwieldy(scope: Scope, model: StateModel) -> bool:
    """Whether a node is too large to be worth following, as it reads no number of the state."""
    counts = {key for key, channel in model.channels.items() if channel.kind == "int"}
    return len(scope.statements) > _LARGE and counts.isdisjoint(keys_read(scope))


def wrapped(sites: Sites, func: object) -> list[Scope]:
    """Return a callable's function and those that it holds, as a decorator's wrapper holds the one it wraps."""
    queue = [func] if isinstance(func, Known) else []
    found: dict[Scope, None] = {}
    for known in queue:
        found.update(dict.fromkeys(sites.effects.scopes_of(known)))
        held: list[Known] = []
        for option in options(known):
            if isinstance(option, Function):
                held += option.captured.values()
            elif isinstance(option, Method | Partial):
                held += [
                    option.func,
                    *((*option.args, *option.keywords.values()) if isinstance(option, Partial) else ()),
                ]
        queue += [one for one in held if not any(one is other for other in queue)]
    return list(found)


def with_helpers(sites: Sites, scopes: Iterable[Scope]) -> list[Scope]:
    """Return some functions and all that they plainly call, the nearest first."""
    found = list(scopes)
    for scope in found:
        if len(found) < _MAX_HELPERS:
            found += [callee for callee in sites.callees(scope) if callee and callee not in found]
    return found


def code_in(sites: Sites, graph: Graph, loop: str | None = None, kind: Kind | None = None) -> list[Scope]:
    """Return the functions behind the nodes and routers of a graph: all, or those of one cycle or kind."""
    nodes = [node for node in graph.nodes.values() if loop is None or loop in graph.enclosing(node.loop)]
    return code_behind(sites, (node for node in nodes if kind in (None, node.kind)))


def code_behind(sites: Sites, nodes: Iterable[Node]) -> list[Scope]:
    parts = (scope for node in nodes for scope in wrapped(sites, getattr(node.action, "func", None)))
    return with_helpers(sites, dict.fromkeys(parts))


def only_relays(sites: Sites, func: object, model: StateModel) -> bool:
    """Whether a node asks the outside, and has no means of telling one pass from the next.

    That goes for all the code behind it: a decorator or a helper must not hide a count.
    """
    scope = scope_of(func)
    if scope is None or not sites.nature(scope).asks:
        return False
    if is_unwieldy(scope, model):
        return True
    if not _is_memoryless(sites, scope, model):
        return False
    parts = wrapped(sites, func)
    passes_on = returned(scope) is None
    if passes_on and not all(_is_memoryless(sites, part, model) for part in parts if part is not scope):
        return False
    helpers = [helper for helper in with_helpers(sites, parts) if helper is not scope]
    if passes_on:
        return not any(_counts(one, model, ("int",)) or _writes_a_count(one, model) for one in helpers)
    return not any(_counts(one, model, ("int",), limits_only=True) for one in helpers)


def relaying(sites: Sites, graph: Graph, model: StateModel) -> list[object]:
    """Return the functions that only relay, among those of a graph's nodes."""
    funcs = (action.func for action in updates(graph).values())
    return [func for func in funcs if only_relays(sites, func, model)]


def _writes_a_count(scope: Scope, model: StateModel) -> bool:
    return any(model.channels[key].kind == "int" for key in model.channels.keys() & _constants_written(scope))


@per_scope
def _constants_written(scope: Scope) -> frozenset[object]:
    return frozenset(key.value for key in _keys_written(scope) if isinstance(key, ast.Constant))


def _keys_written(scope: Scope) -> Iterator[ast.expr | None]:
    for node in walk(scope.body):
        match node:
            case ast.Dict(keys=keys):
                yield from keys
            case ast.Subscript(slice=key, ctx=ast.Store()):
                yield key
            case ast.Call(func=ast.Name("dict"), keywords=keywords):
                yield from (ast.Constant(keyword.arg) for keyword in keywords)


def _is_memoryless(sites: Sites, scope: Scope, model: StateModel) -> bool:
    """Whether a function reads no number or flag of the state, takes nothing off a list and steps nothing that lasts.

    Until a proof has been tried, it may not return early on what the state holds either.
    """
    nature = sites.nature(scope)
    if _counts(scope, model, ("int", "bool")) or (nature.counts and nature.caps):
        return False
    if _shortens_a_list(scope) or _adds_a_constant(scope) or _grows_an_object(scope):
        return False
    if model.lenient == "last":
        return True
    tests = [s.test for s in scope.statements if isinstance(s, ast.If) and isinstance(s.body[-1], ast.Return)]
    return not _steps_something(scope) and keys_in(tests).isdisjoint(model.channels.keys() - {"messages"})


def shows_a_cap(sites: Sites, graph: Graph, loop: str) -> bool:
    """Whether any function of a cycle, or a helper of a router, looks at a count or a length."""
    model = graph.context
    assert isinstance(model, StateModel)
    has_counts = any(channel.kind == "int" for channel in model.channels.values())
    scopes = [scope_of(getattr(node.action, "func", None)) for node in graph.nodes.values()]
    if not has_counts and any(scope and is_unwieldy(scope, model) for scope in scopes):
        return False  # A proof is out of reach anyway.
    for node in graph.nodes.values():
        func = getattr(node.action, "func", None)
        for scope in (
            sites.effects.scopes_of(func) if loop in graph.enclosing(node.loop) and isinstance(func, Known) else ()
        ):
            helpers = [callee for callee in sites.callees(scope) if callee] if node.kind is Kind.SWITCH else []
            if any(_counts(one, model, ("int",)) for one in (scope, *helpers)):
                return True
            if node.kind is Kind.SWITCH and any(map(_orders, (scope, *helpers))):
                return True
    return False


@per_scope
def keys_read(scope: Scope) -> frozenset[object]:
    return frozenset(keys_in(scope.body))


def keys_in(roots: Sequence[ast.AST]) -> set[object]:
    """Return the keys and attributes that some code reads."""
    found: set[object] = set()
    for node in walk(roots):
        match node:
            case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(key), *_]):
                found.add(key)
            case ast.Subscript(slice=ast.Constant(key), ctx=ast.Load()):
                found.add(key)
            case ast.Attribute(attr=name):
                found.add(name)
    return found


def _counts(scope: Scope, model: StateModel, kinds: tuple[str, ...], *, limits_only: bool = False) -> bool:
    """Whether a function reads a channel of one of some kinds, or compares the length of any with more than 0.

    With `limits_only`, a length that is compared with another length does not count.
    """
    if any(model.channels[key].kind in kinds for key in model.channels.keys() & keys_read(scope)):
        return True
    lengths = (length for length, paired in _compared_lengths(scope) if not (limits_only and paired))
    return any(key in length for length in lengths for key in model.channels)


@per_scope
def _compared_lengths(scope: Scope) -> list[tuple[str, bool]]:
    """Return the source of each length that is compared with more than 0, and whether only with other lengths."""
    found = []
    for node in walk(scope.body):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        lengths = [ast.unparse(side) for side in sides if last_name(side) == "len"]
        if lengths and not any(isinstance(side, ast.Constant) and side.value == 0 for side in sides):
            found += [(length, len(lengths) == len(sides)) for length in lengths]
    return found


@per_scope
def _steps_something(scope: Scope) -> bool:
    """Whether a function steps a lasting number. `messages += [reply]` is no such thing."""
    appends = [s for s in scope.statements if isinstance(s, ast.AugAssign) and isinstance(s.value, ast.List)]
    simple = [s for s in scope.statements if isinstance(s, ast.AugAssign | ast.Assign) and s not in appends]
    return summarise(scope, simple).counts


@per_scope
def _adds_a_constant(scope: Scope) -> bool:
    """Whether a function computes something like `count + 1`, other than to show it."""
    shown = {part for node in walk(scope.body) if isinstance(node, ast.JoinedStr) for part in walk([node])}
    for node in walk(scope.body):
        match node:
            case ast.BinOp(op=ast.Add() | ast.Sub(), right=ast.Constant(int())) if node not in shown:
                return True
    return False


@per_scope
def _grows_an_object(scope: Scope) -> bool:
    """Whether a function adds to a list that some object keeps, as in `node.children.append(child)`."""
    for node in walk(scope.body):
        match node:
            case ast.Attribute(attr="append" | "extend" | "add", value=ast.Attribute(attr=name)) if name != "messages":
                return True
    return False


@per_scope
def _orders(scope: Scope) -> bool:
    return any(isinstance(node, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for node in walk(scope.body))


@per_scope
def _shortens_a_list(scope: Scope) -> bool:
    return any(
        (isinstance(node, ast.Attribute) and node.attr in _SHRINKS)
        or (isinstance(node, ast.Slice) and _is_positive(node.lower))
        for node in walk(scope.body)
    )


def _is_positive(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and bool(node.value)


def computes_a_count(scope: Scope, model: StateModel) -> bool:
    """Whether a node may write anything but a literal to a number of the state."""
    counts = [key for key, channel in model.channels.items() if channel.kind == "int" and key in scope.text]
    written = [update[key] for update in returned(scope) or () for key in counts if key in update]
    return bool(counts) and not (returned(scope) and all(isinstance(node, ast.Constant) for node in written))


def answer(m: Machine, scope: Scope, key: str, picks: Sequence[Term], *, counts: bool) -> Value | None:
    """Return what such a node may write under a key; None for a count that is not written out.

    `picks` say which `return` it leaves by, the same for every key.
    """
    given = [update.get(key) for update in returned(scope) or ()]
    if counts and not given and key not in scope.text:
        return ABSENT
    if counts and not (given and all(node is None or isinstance(node, ast.Constant) for node in given)):
        return None
    options: list[Value] = [] if given else [m.unknown(m.origin(Role.OUTSIDE))]
    for node in given:
        plain = ABSENT if node is None else Const(node.value) if isinstance(node, ast.Constant) else None
        options.append(plain or m.unknown(m.origin(Role.OUTSIDE), *ANSWERS))
    found = options[0]
    for pick, option in zip(picks, options[1:], strict=False):
        found = choice(pick, option, found)
    return found
