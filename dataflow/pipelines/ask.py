"""A pause for an answer from outside the run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dataflow.graph import Kind
from dataflow.graph.actions import Question
from dataflow.graph.shapes import Leaf, Shape
from dataflow.pipelines.base import PipelineBase


class Ask(PipelineBase):
    """Pause the run with `question(x)`. On resume `x` becomes `apply(x, answer)`, or else the answer."""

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
