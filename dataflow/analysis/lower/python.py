"""The code of a module, and of each class and function in it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from dataflow.analysis.ir import Code, Loop, Op
from dataflow.analysis.ir.builder import Builder
from dataflow.analysis.ir.chains import per_code
from dataflow.analysis.ir.ops import Body, Parameter
from dataflow.analysis.lower.bindings import Bindings
from dataflow.analysis.lower.expressions import Expressions
from dataflow.analysis.lower.statements import Statements
from dataflow.analysis.lower.symbol_table import COMPREHENSIONS, SymbolTable
from dataflow.analysis.lower.symbols import Enclosing, Symbols
from dataflow.syntax.modules import Scope, per_scope

_DEEPEST = 100_000  # Frames. A few for each level of the deepest tree that Python parses.


@per_scope
def code_of(scope: Scope) -> Code:
    """Return the code of a module, class or function."""
    if scope.parent is None:
        code = Code(scope.name, "module", scope.node, scope.module, None)
        code.lower = partial(_lower, Enclosing({}))
        return code
    parent = code_of(scope.parent)
    # If it is not among them, it stands where nothing is evaluated, as a lambda in an annotation does.
    return _children_by_node(parent).get(scope.node) or _define(scope.node, parent, Enclosing({}))


def name_in_a_flow(loop: Loop) -> str | None:
    """Return the name that a flow's graph has for a `while` or a `for` of its own."""
    code = loop.header.code
    if code.module is None or loop.origin == "comprehension":
        return None
    return code.module.flows.get(code.node, {}).get(loop.node.lineno)


@per_code
def _children_by_node(parent: Code) -> dict[ast.AST, Code]:
    found: dict[ast.AST, Code] = {}
    around = [parent]
    for code in around:
        for child in code.body.children:
            found.setdefault(child.node, child)
            if isinstance(child.node, COMPREHENSIONS):
                around.append(child)
    return found


def _define(node: Any, parent: Code, enclosing: Enclosing) -> Code:
    kind = "genexpr" if isinstance(node, ast.GeneratorExp) else type(node).__name__.lower()
    name = getattr(node, "name", f"<{kind}>")
    code = Code(name, "class" if isinstance(node, ast.ClassDef) else "function", node, parent.module, parent)
    code.is_async = SymbolTable(node, "").awaits if isinstance(node, COMPREHENSIONS) else kind == "asyncfunctiondef"
    code.lower = partial(_lower, enclosing)
    return code


def _lower(enclosing: Enclosing, code: Code) -> Body:
    try:
        return _body(enclosing, code)
    except RecursionError:  # As for a chain of some hundred method calls.
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _DEEPEST)
        try:
            return _body(enclosing, code)
        finally:
            sys.setrecursionlimit(limit)


def _body(enclosing: Enclosing, code: Code) -> Body:
    node, builder, symbols = code.node, Builder(code), Symbols(code, enclosing)
    bindings = Bindings(builder, symbols, enclosing.is_bound)
    expressions = Expressions(builder, symbols, bindings, _define)
    for parameter in _parameters(node):
        name = symbols.mangle(parameter.name)
        given = builder.emit(Op.PARAM, (), parameter if name == parameter.name else parameter._replace(name=name))
        builder.body.parameters.append(given)
        bindings.store(symbols.variable(name), given)
    if isinstance(node, ast.GeneratorExp):
        builder.body.is_generator = True
        expressions.iterate(
            node.generators,
            builder.body.parameters[0],
            lambda: builder.emit(Op.SUSPEND, (expressions.value(node.elt),), "yield"),
        )
    elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp):
        builder.end(Op.RETURN, (expressions.collect(node, builder.body.parameters[0]),))
    elif isinstance(node, ast.Lambda):
        builder.end(Op.RETURN, (expressions.value(node.body),))
    else:
        Statements(expressions).block(node.body)
    return builder.finish()


def _parameters(node: Any) -> Iterator[Parameter]:
    if isinstance(node, COMPREHENSIONS):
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
