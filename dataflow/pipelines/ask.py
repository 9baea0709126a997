"""A pause for an answer from outside the run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

from dataflow.graph import Kind
from dataflow.graph.actions import Question
from dataflow.graph.shapes import Leaf, Shape
from dataflow.pipelines.base import PipelineBase
from dataflow.pipelines.operators import (
    MaybeAwaitable,
    Predicate,
)
from dataflow.typevars import In, Out


class Ask(PipelineBase[In, Out]):
    """Pause the run with `question(x)`. On resume `x` becomes `apply(x, answer)`, or else the answer."""

    @overload
    def __init__(
        self, question: Predicate[In], apply: Callable[[In, Any], MaybeAwaitable[Out]], *, name: str | None = None
    ) -> None: ...

    @overload
    def __init__(
        self: Ask[In, Any],
        question: Predicate[In],
        apply: Callable[[In, Any], Any] | None = None,
        *,
        name: str | None = None,
    ) -> None: ...

    def __init__(
        self,
        question: Callable[[Any], Any],
        apply: Callable[[Any, Any], Any] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.question = question
        self.apply = apply
        self._shape()

    def _shape(self) -> Shape:
        self._guard("question", self.question, "x")
        self._optional("apply", self.apply, "x", "answer")
        return Leaf(self.name or "ask", Question(self.question, self.apply), Kind.ASK, self._position)
