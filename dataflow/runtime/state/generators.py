"""Refuse generator functions where calling one would run none of its code, and nothing would say so."""

from __future__ import annotations

from functools import partial
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import FunctionType, MethodType
from typing import Any

from dataflow.errors import PipelineTypeError
from dataflow.runtime.state.program import DECIDE, SELECT, Program, describe


def refuse_generators(program: Program) -> Program:
    """Return a program that has none. A sync generator is a lazy value, which only a guard has no use for."""
    for node, func in program.functions():
        flags = _flags(func)
        if flags & CO_ASYNC_GENERATOR:
            raise PipelineTypeError(
                f"{describe(node)} is an async generator, whose code would never run. Return the result, and stream "
                "with `dataflow.context().emit(value)`. To hand the generator on as a value, wrap it in a lambda."
            )
        if flags & CO_GENERATOR and program.nodes[node.id].op in (DECIDE, SELECT):
            raise PipelineTypeError(
                f"{describe(node)} is a generator, whose code would never run. A guard must return its answer."
            )
    return program


def _flags(func: Any) -> int:
    while isinstance(func, partial | MethodType):
        func = func.func if isinstance(func, partial) else func.__func__
    if type(func) is not FunctionType:
        func = type(func).__call__
    return func.__code__.co_flags if type(func) is FunctionType else 0
