"""Tell the callables that have a graph of their own from those that have none, without running any of their code."""

from __future__ import annotations

from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, NamedTuple

from dataflow.graph.model import Graph
from dataflow.graph.shapes import Structured


class Compiled:
    """A function that has been compiled to a graph: a flow. `__wrapped__` is the function as it was written."""

    __wrapped__: Any
    _graph: Graph

    @staticmethod
    def _compiled(func: FunctionType) -> Compiled:
        """Return the flow of another function."""
        raise NotImplementedError

    def _bound_graph(self, func: Any) -> Graph:
        """Return the graph whose start calls `func`, which is this flow or a method that binds it."""
        raise NotImplementedError


class Callee(NamedTuple):
    """A flow or a pipeline, with the arguments that a method or a partial gives it, `self` first."""

    target: Compiled | Structured
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}  # noqa: RUF012
    is_method: bool = False


def callee_of(func: Any) -> Callee | None:
    kind = type(func)
    if kind is FunctionType or kind is BuiltinFunctionType or kind is type:
        return None
    if kind is MethodType:
        return Callee(func.__func__, (func.__self__,), {}, True) if issubclass(type(func.__func__), Compiled) else None
    if kind is partial:
        inner = callee_of(func.func)
        return inner and inner._replace(args=inner.args + func.args, kwargs=inner.kwargs | func.keywords)
    if issubclass(kind, Compiled) or (issubclass(kind, Structured) and func._is_transparent()):
        return Callee(func)
    call = next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)
    return Callee(call, (func,), {}, True) if isinstance(call, Compiled) else None


def is_flow(func: Any) -> bool:
    callee = callee_of(func)
    return callee is not None and isinstance(callee.target, Compiled)
