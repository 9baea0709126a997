"""Nodes whose updates are fairly taken for outside answers. This admits witnesses; no proof rests on it."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from dataflow.analysis.logic.terms import Term
from dataflow.analysis.symbolic.values import ABSENT, Const, Role, Value, choice
from dataflow.graph.channels import StateModel
from dataflow.syntax.known import Function, Method
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import last_name, walk

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

_SHRINKS = frozenset({"pop", "popleft", "popitem", "remove", "discard"})


def scope_of(func: object) -> Scope | None:
    function = func.func if isinstance(func, Method) else func
    return function.scope if isinstance(function, Function) and not function.scope.is_generator else None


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


def only_relays(m: Machine, scope: Scope, model: StateModel) -> bool:
    """Whether a node asks the outside, and has no means of telling one pass from the next.

    It reads no number or flag of the state, takes nothing off a list, and steps nothing that lasts.
    """
    nature = m.sites.nature(scope)
    marks = {key for key, channel in model.channels.items() if channel.kind in ("int", "bool")}
    for node in walk(scope.body):
        match node:
            case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(key), *_]) if key in marks:
                return False
            case ast.Subscript(slice=ast.Constant(key), ctx=ast.Load()) | ast.Attribute(attr=key, ctx=ast.Load()):
                if key in marks or key in _SHRINKS:
                    return False
            case ast.Slice(lower=ast.Constant(int())):
                return False
            case ast.Compare(ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq()]):
                sides = (node.left, *node.comparators)
                if any(
                    last_name(side) == "len" and any(key in ast.unparse(side) for key in model.channels)
                    for side in sides
                ):
                    return False
    return nature.asks and not (nature.counts and nature.caps)


def answer(m: Machine, scope: Scope, key: str, picks: list[Term], *, counts: bool) -> Value | None:
    """Return what such a node may write under a key; None for a count that is not written out.

    `picks` say which `return` it leaves by, the same for every key.
    """
    updates = returned(scope)
    given = [update.get(key) for update in updates or ()]
    if counts and not (given and all(node is None or isinstance(node, ast.Constant) for node in given)):
        return None
    options: list[Value] = [] if given else [m.unknown(m.origin(Role.OUTSIDE))]
    for node in given:
        plain = ABSENT if node is None else Const(node.value) if isinstance(node, ast.Constant) else None
        options.append(plain or m.unknown(m.origin(Role.OUTSIDE), "none", "bool", "str", "list", "dict", "object"))
    found = options[0]
    for pick, option in zip(picks, options[1:], strict=False):
        found = choice(pick, option, found)
    return found
