"""Real functions that drive a frame of the interpreter.

Being real, they bind arguments, act as descriptors and make generators and coroutines by CPython's own rules.
"""

from __future__ import annotations

import ast
import builtins
import types
from collections.abc import Callable
from functools import cache
from typing import Any

from dataflow.analysis.ir.ops import Code

# The parameters, and the dict of their values, are filled in.
_PLAIN = """
def function():
    _frame_ = _start_({})
    _frame_.advance()
    return _frame_.result
"""
_DEFERRED = """
{keyword} function():
    _frame_ = _start_({{}})
    while _frame_.advance():
        _kind_, _value_ = _frame_.request
        try:
            _frame_.send({suspend})
        except _Any_ as _error_:
            _frame_.throw(_error_)
    return {result}
"""
# By whether it is async, and whether it yields.
_SOURCES = {
    (False, False): _PLAIN,
    (False, True): _DEFERRED.format(
        keyword="def", suspend='(yield _value_) if _kind_ == "yield" else (yield from _value_)', result="_frame_.result"
    ),
    (True, False): _DEFERRED.format(keyword="async def", suspend="await _value_", result="_frame_.result"),
    (True, True): _DEFERRED.format(
        keyword="async def", suspend='(yield _value_) if _kind_ == "yield" else await _value_', result=""
    ),
}


def function_of(code: Code, defaults: list[Any], module: str, start: Callable[[dict[str, Any]], object]) -> Any:
    """Return a function with the signature of some code. `start` makes a frame of the arguments by name."""
    parameters = [given.data for given in code.body.parameters]
    signature = tuple([(parameter.name, parameter.kind) for parameter in parameters])
    namespace = {"__name__": module, "__builtins__": builtins, "_start_": start, "_Any_": BaseException}
    compiled = _compile(signature, code.is_async, code.body.is_generator)
    function = types.FunctionType(compiled.replace(co_name=code.name, co_qualname=qualname(code)), namespace)
    optional = [parameter for parameter in parameters if parameter.default is not None]
    function.__defaults__ = tuple([defaults[p.default] for p in optional if p.kind != "keyword"]) or None
    function.__kwdefaults__ = {p.name: defaults[p.default] for p in optional if p.kind == "keyword"} or None
    function.__doc__ = docstring(code)
    return function


def qualname(code: Code) -> str:
    """Return Python's `__qualname__`, which unlike `Code.qualname` has `<locals>`."""
    if code.parent is None or code.parent.parent is None:
        return code.name
    return f"{qualname(code.parent)}{'.<locals>' * (code.parent.kind == 'function')}.{code.name}"


def docstring(code: Code) -> str | None:
    return None if isinstance(code.node, ast.expr) else ast.get_docstring(code.node, clean=False)


@cache
def _compile(signature: tuple[tuple[str, str], ...], is_async: bool, is_generator: bool) -> types.CodeType:
    def of(kind: str) -> list[ast.arg]:
        return [ast.arg(name) for name, its_kind in signature if its_kind == kind]

    tree: Any = ast.parse(_SOURCES[is_async, is_generator])
    definition = tree.body[0]
    args, given = definition.args, definition.body[0].value.args[0]
    args.posonlyargs, args.args, args.kwonlyargs = of("only"), of("either"), of("keyword")
    args.vararg, args.kwarg = next(iter(of("*")), None), next(iter(of("**")), None)
    args.kw_defaults = [None] * len(args.kwonlyargs)
    given.keys = [ast.Constant(name) for name, _ in signature]
    given.values = [ast.Name(name, ast.Load()) for name, _ in signature]
    found: types.CodeType = compile(ast.fix_missing_locations(tree), "<ir>", "exec").co_consts[0]
    return found
