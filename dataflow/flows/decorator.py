"""`@flow`: a plain function that is also a graph."""

from __future__ import annotations

import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import reduce, update_wrapper
from types import CodeType, FunctionType, MappingProxyType, MethodType
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, Generic, ParamSpec, Self, TypeVar, overload
from weakref import WeakKeyDictionary

from dataflow.errors import PipelineTypeError
from dataflow.flows.compiler import compile_function
from dataflow.graph import Graph
from dataflow.graph.callees import Compiled
from dataflow.graph.statements import Enter
from dataflow.runtime.jobs.direct_calls import call_flow

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")

# A flow that is defined inside a function is decorated at each call of it. Equal code may be of another file.
_GRAPHS: WeakKeyDictionary[CodeType, dict[tuple[str, str], Graph]] = WeakKeyDictionary()


class Flow(Compiled, Generic[P, R]):
    """What `@flow` returns. It is called as the function is, and `run`, `draw` and `check` take it."""

    __name__: str
    __qualname__: str

    if TYPE_CHECKING:
        __sizeof__: ClassVar[None]  # type: ignore[assignment]  # See `Opaque` in api/runnable.py.

    def __init__(self, func: FunctionType, graph: Graph) -> None:
        update_wrapper(self, func)
        self._graph = graph

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = call_flow(self, args, kwargs)
        return result

    @overload  # Under `classmethod`.
    def __get__(self: Callable[Concatenate[S, Q], R], instance: object, owner: S) -> Flow[Q, R]: ...

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(self: Callable[Concatenate[S, Q], R], instance: S, owner: type | None = None) -> Flow[Q, R]: ...

    @overload  # Under `staticmethod`.
    def __get__(self, instance: object, owner: type | None = None) -> Flow[..., R]: ...

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def compile(self) -> Graph:
        """Return the flow's graph."""
        return self._bound_graph(self)

    @staticmethod
    def _compiled(func: FunctionType) -> Compiled:
        return flow(func)

    def _bound_graph(self, func: Any) -> Graph:
        graph = self._graph
        start = graph.nodes[graph.start]
        assert isinstance(start.action, Enter)
        nodes = {**graph.nodes, start.id: start._replace(action=start.action._replace(func=func))}
        return replace(graph, nodes=MappingProxyType(nodes))

    # With these `inspect` takes a flow for a function, and sees whether it is async.
    __code__ = property(lambda self: self.__wrapped__.__code__)
    __defaults__ = property(lambda self: self.__wrapped__.__defaults__)
    __kwdefaults__ = property(lambda self: self.__wrapped__.__kwdefaults__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Flow[P, R]:
        """A function is its own copy, unless a batch has made one that sees other operators."""
        func = deepcopy(self.__wrapped__, memo)
        return self if func is self.__wrapped__ else Flow(func, self._graph)

    def __reduce__(self) -> Any:
        """As a function, a flow travels by name if the other side can import it."""
        module = sys.modules.get(self.__module__)
        found: object = reduce(lambda held, name: getattr(held, name, None), self.__qualname__.split("."), module)
        pickler = sys.modules.get("cloudpickle")
        by_value = ["__main__", *(pickler.list_registry_pickle_by_value() if pickler else ())]
        if found is self and not any(f"{self.__module__}.".startswith(f"{name}.") for name in by_value):
            return self.__qualname__
        return object.__new__, (Flow,), vars(self)

    def __repr__(self) -> str:
        return f"<flow {self.__qualname__}>"


def flow(func: Callable[P, R]) -> Flow[P, R]:
    """Compile a function to a graph, so that it can be drawn, checked, stored, paused and resumed.

    A statement that calls something is a step. Nothing is replayed on a resume: the live locals are stored instead.
    """
    if isinstance(func, Flow):
        return func
    if not isinstance(func, FunctionType) or func.__code__.co_name == "<lambda>" or hasattr(func, "__wrapped__"):
        raise PipelineTypeError(
            f"@flow takes a function that is written with `def`, and {_described(func)}. "
            "Put @flow directly above the `def`, below any other decorator."
        )
    code = func.__code__
    graphs, place = _GRAPHS.setdefault(code, {}), (code.co_filename, code.co_qualname)
    if place not in graphs:
        graphs[place] = compile_function(func)
    return Flow(func, graphs[place])


def _described(func: object) -> str:
    code = getattr(getattr(func, "__wrapped__", None), "__code__", None)
    if code is None:
        return f"{func!r} is none"
    return f"`{code.co_name}` ({code.co_filename}:{code.co_firstlineno}) is wrapped in another decorator"
