"""The base class of pipelines, and how a pipeline in memory becomes a graph."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, overload

from dataflow import runtime
from dataflow.errors import PipelineTypeError, PipelineValueError
from dataflow.graph import Graph, Position
from dataflow.graph.actions import Call, Fail
from dataflow.graph.lowering import lower
from dataflow.graph.shapes import Chain, Guard, Leaf, Shape, Structured
from dataflow.pipelines.validation import label_of, require_body, require_callable
from dataflow.typevars import In, Out


class Subscriptable:
    """`Class[State]` is `Class` at run time.

    `Generic` would want every type argument, add a frame above the user's line, and keep the types on the object.
    """

    if not TYPE_CHECKING:

        def __class_getitem__(cls, arguments):
            return cls


class PipelineBase(Structured, Subscriptable, Generic[In, Out]):
    """An operator with a structure that dataflow can see.

    `PipelineBase[In, Out]` takes an `In` and gives an `Out`, and `PipelineBase[State]` keeps its type.
    A subclass that overrides `__call__` is an opaque operator: one node, run as it is.
    """

    # Defaults, for subclasses that do not call `__init__`.
    name: str | None = None
    _position: Position | None = None

    if TYPE_CHECKING:
        __sizeof__: ClassVar[None]  # type: ignore[assignment]  # See `Opaque` in api/runnable.py.

    def __init__(self, *, name: str | None = None) -> None:
        self.participants: list[Any] = []
        self._position = caller_position(self)
        if name is not None:
            if not isinstance(name, str):
                raise PipelineTypeError(f"{self._place()}: name must be a string, not {name!r}")
            self.name = name

    # Not `In | None`, which would give the pipeline around this one an optional state.
    @overload
    def __call__(self, x: In) -> Out: ...

    @overload
    def __call__(self, x: None = None) -> Out: ...

    def __call__(self, x: Any = None) -> Any:
        """Compile the pipeline and traverse its graph."""
        return runtime.call(self._own_graph(), x)

    def compile(self) -> Graph:
        """Return the graph of the pipeline as it is now."""
        return compile_operator(self)

    def _own_graph(self) -> Graph:
        # An overriding `__call__` that defers to this one means the structure, not itself again.
        return compile_operator(self) if _is_transparent(self) else _compile(self, self._shape())

    def _is_transparent(self) -> bool:
        return _is_transparent(self)

    async def _awaited(self, x: Any = None) -> Any:
        from dataflow.runtime.jobs.async_jobs import call

        return await call(self._own_graph(), x)

    def _shape(self) -> Shape:
        raise PipelineTypeError(f"{self._place()} has no structure of its own: define its `__call__(self, x)`")

    def _place(self) -> str:
        """Name this pipeline for an error message."""
        name = f" {self.name!r}" if self.name else ""
        position = f" ({self._position})" if self._position else ""
        return f"{type(self).__name__}{name}{position}"

    def _body(self, parameter: str, body: Any) -> Any:
        """Return a body, checked. An empty one is an error only when it is reached."""
        require_body(body, parameter, self._place)
        if callable(body) or len(body):
            return body
        message = f"No operators provided: {parameter} of {self._place()} is empty. Give it at least one."
        return Leaf("empty body", Fail(PipelineValueError, message))

    def _guard(self, parameter: str, func: Any, *arguments: str) -> Guard:
        require_callable(func, parameter, arguments, self._place)
        return Guard(func, label_of(func))

    def _optional(self, parameter: str, func: Any, *arguments: str) -> None:
        if func is not None:
            require_callable(func, parameter, arguments, self._place)


def compile_operator(operator: Any) -> Graph:
    """Return the graph of a pipeline, or the one-node graph of any other operator."""
    return _compile(operator, operator)


def caller_position(pipeline: object) -> Position | None:
    """Return the line of the user's code that is making or wiring `pipeline`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        ours = frame.f_globals.get("__package__") == __package__
        in_subclass = (
            not ours
            and code.co_name == "__init__"
            and code.co_argcount > 0
            and sys._getframe(1).f_code.co_name == "__init__"
            and frame.f_locals.get(code.co_varnames[0]) is pipeline
        )
        if not ours and not in_subclass:
            return Position(code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def _compile(operator: Any, root: Any) -> Graph:
    return lower(root, _describe, label_of(operator))


def _is_transparent(body: Any) -> bool:
    return type(body).__call__ is PipelineBase.__call__


def _describe(body: Any) -> Shape:
    if not callable(body):
        return body if isinstance(body, Shape) else Chain(tuple(body))
    if _is_transparent(body):
        shape: Shape = body._shape()
        return shape
    return Leaf(label_of(body), Call(body))
