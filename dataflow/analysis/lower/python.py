"""The code of a module, and of each class and function in it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from typing import Any

from dataflow.analysis.ir import Code, Op
from dataflow.analysis.ir.builder import Builder
from dataflow.analysis.ir.ops import Body, Parameter
from dataflow.analysis.lower.expressions import Expressions
from dataflow.analysis.lower.statements import Statements
from dataflow.analysis.lower.symbols import Enclosing, Symbols
from dataflow.syntax.scopes import Scope, per_scope


@per_scope
def code_of(scope: Scope) -> Code:
    """Return the code of a module, class or function."""
    if scope.parent is None:
        code = Code(scope.name, "module", scope.node, scope.module, None)
        code.lower = partial(_lower, Enclosing({}))
        return code
    around = [code_of(scope.parent)]
    for code in around:
        for child in code.body.children:
            if child.node is scope.node:
                return child
            if isinstance(child.node, ast.GeneratorExp):
                around.append(child)
    # It stands where nothing is evaluated, as a lambda in an annotation does.
    return _define(scope.node, around[0], Enclosing({}))


def _define(node: Any, parent: Code, enclosing: Enclosing) -> Code:
    name = getattr(node, "name", "<lambda>" if isinstance(node, ast.Lambda) else "<genexpr>")
    code = Code(name, "class" if isinstance(node, ast.ClassDef) else "function", node, parent.module, parent)
    code.is_async = isinstance(node, ast.AsyncFunctionDef)
    code.lower = partial(_lower, enclosing)
    return code


def _lower(enclosing: Enclosing, code: Code) -> Body:
    node, builder = code.node, Builder(code)
    parameters = list(_parameters(node))
    is_generator = isinstance(node, ast.GeneratorExp)
    roots = [node.elt, node.generators] if is_generator else [node.body]
    symbols = Symbols(code, enclosing, [parameter.name for parameter in parameters], roots)
    expressions = Expressions(builder, symbols, _define)
    for parameter in parameters:
        given = builder.emit(Op.PARAM, (), parameter._replace(name=symbols.mangle(parameter.name)))
        builder.body.parameters.append(given)
        builder.store(symbols.variable(parameter.name), given)
    if is_generator:
        for clause in node.generators:
            symbols.hide(clause.target)
        expressions.iterate(
            node.generators,
            builder.body.parameters[0],
            lambda: builder.emit(Op.SUSPEND, (expressions.value(node.elt),), "yield"),
        )
        builder.body.is_generator = True
        code.is_async = any(
            step.data in ("await", "anext") for block in builder.body.blocks for step in block.instructions
        )
    elif isinstance(node, ast.Lambda):
        builder.end(Op.RETURN, (expressions.value(node.body),))
    else:
        Statements(expressions).block(node.body)
    return builder.finish()


def _parameters(node: Any) -> Iterator[Parameter]:
    if isinstance(node, ast.GeneratorExp):
        yield Parameter(".0", "only")
    if not isinstance(args := getattr(node, "args", None), ast.arguments):
        return
    positional = [*args.posonlyargs, *args.args]
    for index, arg in enumerate(positional, len(args.defaults) - len(positional)):
        kind = "only" if arg in args.posonlyargs else "either"
        yield Parameter(arg.arg, kind, index if index >= 0 else None, arg.annotation)  # type: ignore[arg-type]
    if args.vararg:
        yield Parameter(args.vararg.arg, "*")
    index = len(args.defaults)
    for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
        yield Parameter(arg.arg, "keyword", index if default else None, arg.annotation)
        index += default is not None
    if args.kwarg:
        yield Parameter(args.kwarg.arg, "**")
