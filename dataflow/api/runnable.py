"""The types of what the running functions take."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from dataflow.pipelines.operators import B, MaybeAwaitable

Runnable: TypeAlias = Callable[..., MaybeAwaitable[B]]


class Opaque(Protocol):
    """Any object but a pipeline or a flow, such as a `Graph`.

    With `object` in its place the last overload would accept every wrong input. Pipelines and flows opt out as a
    list does of `Hashable`, by setting the method to `None`, though only for a checker.
    """

    def __sizeof__(self) -> int: ...
