"""Where a model is called, or one of its methods is taken as a value. Few other functions are lowered to find that."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from dataflow.analysis.facts.uses import codes_of, codes_with
from dataflow.analysis.ir import Code, Instruction, Op, Variable
from dataflow.analysis.ir.chains import is_attribute, users
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.roles import libraries
from dataflow.analysis.roles.call_graph import Function, NameCallGraph
from dataflow.analysis.roles.loop_bodies import is_written, name_of
from dataflow.analysis.roles.models import Models
from dataflow.analysis.roles.name_hints import Callee
from dataflow.syntax.index import TOP
from dataflow.syntax.modules import Module
from dataflow.syntax.trees import Def, dotted

_METHODS = frozenset(libraries.MODEL_METHODS) | {f"a{name}" for name in libraries.MODEL_METHODS}
_UNCALLED = re.compile(rf"\.({'|'.join(sorted(filter(None, _METHODS)))}) *[,)\]}}\n]")
_OWNER = re.compile(r"[\w.]+$")


def suspects(module: Module, name_graph: NameCallGraph, models: Models) -> Iterator[Code]:
    """Yield the code of a file that may have a model call or a model's method in it."""
    index, top = name_graph.index(module), Function(module, "")
    for function in (one for name in index.functions for one in name_graph.functions(module, name)):
        if models.may_call(function, function.calls):
            yield from _with_its_lambdas(function.code)
    for name, full in index.imported.items():
        if libraries.calls_a_model(full):
            yield from codes_with(module, "mentions", name)
    text = module.text
    for found in _UNCALLED.finditer(text) if not _METHODS.isdisjoint(index.mentions) else ():
        owner = _OWNER.search(text, text.rfind("\n", 0, found.start()) + 1, found.start())
        if owner and models.may_call(top, f"{owner[0]}.{found[1]}"):
            yield from _with_its_lambdas(code_of(module.scope.around(text.count("\n", 0, found.start()) + 1)))
    if models.may_call(top, " ".join(_called_outside_functions(module.tree))):
        yield from codes_of(module, TOP)


def _with_its_lambdas(code: Code) -> Iterator[Code]:
    codes = [code]
    for one in codes:
        codes += [child for child in one.body.children if not isinstance(child.node, Def)]
        yield one


def _called_outside_functions(tree: ast.Module) -> Iterator[str]:
    nodes: list[ast.AST] = [*tree.body]
    for node in nodes:
        if isinstance(node, ast.Call):
            yield dotted(node)
        if not isinstance(node, Def | ast.Import | ast.ImportFrom | ast.Name | ast.Constant):
            nodes += ast.iter_child_nodes(node)


def model_values(code: Code, models: Models) -> Iterator[Instruction]:
    """Yield the loads of a model's method that do not call it there and then."""
    assert code.module is not None
    imported = code.module.outline.names.imported
    for load in code.instructions:
        if load.op is not Op.LOAD or not isinstance(load.node, ast.expr):
            continue
        is_imported = type(load.data) is Variable and libraries.calls_a_model(imported.get(load.data.name, ""))
        if is_imported or (is_attribute(load) and load.data in _METHODS):
            is_kept = any(_keeps(user, load) for user in users(load))
            if is_kept and is_a_model(load, models):
                yield load


def _keeps(user: Instruction, value: Instruction) -> bool:
    if user.op is Op.CALL:
        return user.args[0] is not value
    return user.op in (Op.NEW, Op.RETURN, Op.CLOSURE) or (user.op is Op.STORE and user.args[-1] is value)


def is_a_model(value: Instruction, models: Models) -> bool:
    """Whether calling a value, with whatever arguments, is a model call."""
    return models.direct(Instruction(Op.CALL, (value,), (), value.node, value.block, value.index)) is Callee.MODEL


def model_calls(code: Code, models: Models, values: list[Instruction]) -> list[Instruction]:
    """Return a function's model calls. One that only hands on some of `values` is none."""
    calls = [one for one in code.instructions if one.op is Op.CALL and is_written(one)]
    found = [
        call
        for call in calls
        if models.direct(call) is Callee.MODEL
        and (not any(arg in values for arg in call.args[1:]) or is_a_model(call.args[0], models))
    ]
    return [call for call in found if not is_a_request_object(call)] or found


def is_a_request_object(call: Instruction) -> bool:
    """Whether a call only makes a request, which another sends."""
    return name_of(call).rpartition(".")[2] == "Request"
