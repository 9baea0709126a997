"""The usual start of a graph's counters, where no call in its own file gives one."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from dataflow.analysis import limits
from dataflow.analysis.checking.state_graphs.usage import Usage
from dataflow.analysis.logic.relation import variables
from dataflow.analysis.proof.termination import Proof
from dataflow.graph.channels import Builtin, Channel, Start, StateModel
from dataflow.syntax.known import Constant
from dataflow.syntax.modules import Scope
from dataflow.syntax.trees import walk


def usual_starts(usage: Usage, model: StateModel, proof: Proof) -> tuple[tuple[Start, ...], list[str]]:
    """Return the starts that the code shows for the counters of a proof, and the same in words."""
    system = proof.system
    given = {var.label for var in variables(system.entry[head] for head in system.heads if head.aspect != "type")}
    keys = sorted(label[7:-2] if label[5] == "[" else label[6:] for label in given if label[:6] in ("input[", "input."))
    options = {key: found for key in keys if (found := _starts(usage, model, key))}
    picks = list(itertools.islice(itertools.product(*options.values()), limits.LISTED_ITEMS + 1))
    if not options or len(picks) > limits.LISTED_ITEMS:
        return (), []
    starts = (
        start._replace(values={**dict(zip(options, map(Constant, pick), strict=True)), **start.values})
        for start in model.starts or (Start(None, {}),)
        for pick in picks
    )
    claims = [f"`{key}` starts as {' or '.join(map(str, found))}" for key, found in options.items()]
    return tuple(start._replace(position=None) for start in starts), claims


def _starts(usage: Usage, model: StateModel, key: str) -> list[int]:
    """Return a key's defaults, and what code outside the graph gives it; nothing, unless all are plain integers."""
    channel, modules = model.channels.get(key, Channel()), usage.program.uses.project.having("words", key)
    if channel.reducer not in (None, Builtin.ADD) or len(modules) > limits.START_FILES:
        return []
    own = {code.node for code in usage.codes}
    found = [] if channel.default is None else [channel.default.value]
    for scope in (scope for module in modules for scope in module.scope.descendants(key)):
        found += map(_literal, _fallbacks(scope, key) if scope.node in own else _given(scope, key))
    return sorted(set(found)) if all(type(value) is int for value in found) else []


def _literal(node: ast.expr) -> object:
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(int(size))):
            return -size
    return node.value if isinstance(node, ast.Constant) else None


def _fallbacks(scope: Scope, key: str) -> Iterator[ast.expr]:
    for node in walk(scope.body):
        match node:
            case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(name), fallback]) if name == key:
                yield fallback


def _given(scope: Scope, key: str) -> Iterator[ast.expr]:
    """Yield what some code puts under a key, leaving out copies of it and steps from it."""
    for node in walk(scope.body):
        values: list[ast.expr] = []
        match node:
            case ast.Dict():
                values = [v for k, v in zip(node.keys, node.values, strict=True) if getattr(k, "value", None) == key]
            case ast.keyword(arg=name) if name == key:
                values = [node.value]
            case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(name)) | ast.Attribute(attr=name)]):
                values = [node.value] if name == key else []
        yield from (value for value in values if not _mentions(value, key))


def _mentions(value: ast.expr, key: str) -> bool:
    return any(key in (getattr(node, name, None) for name in ("value", "attr", "id")) for node in ast.walk(value))
