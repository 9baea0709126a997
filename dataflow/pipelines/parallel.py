"""Branches that run side by side, between a fork and its join."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, TypedDict, TypeVar, Unpack, overload

from dataflow.errors import PipelineTypeError, PipelineValueError
from dataflow.graph.actions import Split
from dataflow.graph.shapes import ForkJoin, Shape
from dataflow.pipelines.base import PipelineBase
from dataflow.pipelines.operators import A, AnyBody, AnyOperator, B, Body, MaybeAwaitable, Operator, UncheckedList
from dataflow.runtime.budget import require_amount
from dataflow.typevars import In, Out

Item = TypeVar("Item", bound=Any)
Result = TypeVar("Result", bound=Any)
Merger = Callable[[A, list[Result]], MaybeAwaitable[B]]


class _Options(TypedDict, total=False):
    max_workers: int | None
    copy: AnyOperator | None
    name: str | None


class _ForkPipeline(PipelineBase[In, Out]):
    merge: Merger[Any, Any, Any] | None
    max_workers: int | None
    copy: Callable[[Any], Any] | None

    def _fork_join(self, bodies: list[Any], items: Any = None, max_items: int | None = None) -> Shape:
        self._optional("merge", self.merge, "x", "results")
        self._optional("copy", self.copy, "x")
        if self.max_workers is not None:
            require_amount(self.max_workers, f"{self._place()}: max_workers", whole=True, least=1)
        return ForkJoin(
            bodies, Split(items, self.copy, self.max_workers, max_items), self.merge, self.name, self._position
        )


class ParallelPipeline(_ForkPipeline[In, Out]):
    """Give each branch `copy(x)`, and yield the results in branch order, or `merge(x, results)`.

    If a branch fails, no more start, those running finish, and the first error in branch order is raised.
    """

    @overload
    def __init__(
        self, branches: Sequence[Body[In, Any]], merge: Merger[In, Any, Out], **options: Unpack[_Options]
    ) -> None: ...

    @overload
    def __init__(
        self: ParallelPipeline[In, list[Any]],
        branches: Sequence[Body[In, Any]],
        merge: None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self: ParallelPipeline[Any, Any],
        branches: UncheckedList[AnyBody, In],
        merge: Merger[Any, Any, Any] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    def __init__(  # type: ignore[misc]
        self,
        branches: Sequence[AnyBody],
        merge: Merger[Any, Any, Any] | None = None,
        *,
        max_workers: int | None = None,
        copy: Callable[[Any], Any] | None = deepcopy,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.branches = branches
        self.merge = merge
        self.max_workers = max_workers
        self.copy = copy
        self._shape()
        self.participants = list(branches)

    def _shape(self) -> Shape:
        if not isinstance(self.branches, Sequence) or isinstance(self.branches, str | bytes):
            raise PipelineTypeError(
                f"{self._place()}: branches is a {type(self.branches).__name__}. Give a list of bodies."
            )
        if not self.branches:
            raise PipelineValueError(f"{self._place()}: branches is empty. Give it at least one.")
        return self._fork_join([self._body(f"branches[{index}]", body) for index, body in enumerate(self.branches)])


class MapPipeline(_ForkPipeline[In, Out]):
    """As `ParallelPipeline`, with one branch of `body` for each of `items(x)`.

    More than `max_items` items is an error, raised before any branch runs.
    """

    @overload
    def __init__(
        self,
        body: Operator[Item, Result],
        items: Callable[[In], Iterable[Item]],
        merge: Merger[In, Result, Out],
        *,
        max_items: int | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self: MapPipeline[In, list[Result]],
        body: Operator[Item, Result],
        items: Callable[[In], Iterable[Item]],
        merge: None = None,
        *,
        max_items: int | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self: MapPipeline[In, Any],
        body: Sequence[AnyOperator],
        items: Callable[[In], Iterable[Any]],
        merge: Merger[In, Any, Any] | None = None,
        *,
        max_items: int | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    def __init__(
        self,
        body: AnyBody,
        items: Callable[[Any], Iterable[Any]],
        merge: Merger[Any, Any, Any] | None = None,
        *,
        max_workers: int | None = None,
        max_items: int | None = None,
        copy: Callable[[Any], Any] | None = deepcopy,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.body = body
        self.items = items
        self.merge = merge
        self.max_workers = max_workers
        self.max_items = max_items
        self.copy = copy
        self.participants = [body]
        self._shape()

    def _shape(self) -> Shape:
        self._guard("items", self.items, "x")
        if self.max_items is not None:
            require_amount(self.max_items, f"{self._place()}: max_items", whole=True)
        return self._fork_join([self._body("body", self.body)], self.items, self.max_items)
