"""The five classic pipelines, with the parameters and attributes that AgentScope 0.1 gave them.

Each reads its attributes anew whenever it is compiled, so a change between two calls takes effect.
Constructors describe themselves once too, only to report a mistake where it was made.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

from dataflow.errors import PipelineTypeError
from dataflow.graph.actions import Fail, placeholder
from dataflow.graph.shapes import Branch, Chain, Leaf, Repeat, Select, Shape
from dataflow.pipelines.base import PipelineBase
from dataflow.pipelines.operators import (
    AnyBody,
    AnyOperator,
    B,
    Body,
    Condition,
    Listed,
    Operator,
    Predicate,
    Unchecked,
    UncheckedBody,
    UncheckedList,
    Untyped,
    UntypedBody,
)
from dataflow.pipelines.stall import Stall, detector_of
from dataflow.typevars import In, Out


def never_break(x: Any) -> bool:
    """The default `break_func`."""
    return False


def never_run(i: int, x: Any) -> bool:
    """The default `condition_func` of a while loop."""
    return False


class SequentialPipeline(PipelineBase[In, Out]):
    """Give each operator the result of the one before."""

    @overload
    def __init__(
        self: SequentialPipeline[Any, Any], operators: Sequence[Untyped[In]], *, name: str | None = None
    ) -> None: ...

    @overload
    def __init__(self, operators: Sequence[Listed[Out, Out]], *, name: str | None = None) -> None: ...

    @overload
    def __init__(
        self: SequentialPipeline[Any, Any], operators: UncheckedList[AnyOperator, In], *, name: str | None = None
    ) -> None: ...

    def __init__(self, operators: Sequence[AnyOperator], *, name: str | None = None) -> None:  # type: ignore[misc]
        super().__init__(name=name)
        self.operators = operators
        self._shape()
        self.participants = [operators] if callable(operators) else list(operators)

    def _shape(self) -> Shape:
        return Chain([self._body("operators", self.operators)], self.name, self._position)


class IfElsePipeline(PipelineBase[In, Out]):
    """Run one of two bodies, by the truth of `condition_func(x)`."""

    @overload
    def __init__(
        self: IfElsePipeline[Any, Any],
        condition_func: Predicate[Any],
        if_body_operators: UntypedBody[In],
        else_body_operators: UntypedBody[Any] = ...,
        *,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self,
        condition_func: Predicate[In],
        if_body_operators: Body[Out, Out],
        else_body_operators: Body[Out, Out] = ...,
        *,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self: IfElsePipeline[Any, Any],
        condition_func: Unchecked[In],
        if_body_operators: AnyBody,
        else_body_operators: AnyBody = ...,
        *,
        name: str | None = None,
    ) -> None: ...

    def __init__(
        self,
        condition_func: Callable[[Any], Any],
        if_body_operators: AnyBody,
        else_body_operators: AnyBody = placeholder,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.condition_func = condition_func
        self.if_body_operator = if_body_operators
        self.else_body_operator = else_body_operators
        self.participants = [if_body_operators, else_body_operators]
        self._shape()

    def _shape(self) -> Shape:
        return Branch(
            self._guard("condition_func", self.condition_func, "x"),
            self._body("if_body_operators", self.if_body_operator),
            self._body("else_body_operators", self.else_body_operator),
            self.name,
            self._position,
        )


class SwitchPipeline(PipelineBase[In, Out]):
    """Run the body whose key is `condition_func(x)`, or else the default."""

    @overload
    def __init__(
        self: SwitchPipeline[Any, Any],
        condition_func: Predicate[Any],
        case_operators: Mapping[Any, UntypedBody[In]],
        default_operators: UntypedBody[Any] = ...,
        *,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self,
        condition_func: Predicate[In],
        case_operators: Mapping[Any, Body[Out, Out]],
        default_operators: Body[Out, Out] = ...,
        *,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self: SwitchPipeline[Any, Any],
        condition_func: Unchecked[In],
        case_operators: Mapping[Any, AnyBody],
        default_operators: AnyBody = ...,
        *,
        name: str | None = None,
    ) -> None: ...

    def __init__(
        self,
        condition_func: Callable[[Any], Any],
        case_operators: Mapping[Any, AnyBody],
        default_operators: AnyBody = placeholder,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.condition_func = condition_func
        self.case_operators = case_operators
        self.default_operators = default_operators
        self._shape()
        self.participants = [*case_operators.values(), default_operators]

    def _shape(self) -> Shape:
        if not isinstance(self.case_operators, Mapping):
            raise PipelineTypeError(
                f"{self._place()}: case_operators is a {type(self.case_operators).__name__}. "
                "Give a mapping: {key: body, ...}."
            )
        return Select(
            self._guard("condition_func", self.condition_func, "x"),
            {key: self._body(f"case_operators[{key!r}]", body) for key, body in self.case_operators.items()},
            self._body("default_operators", self.default_operators),
            self.name,
            self._position,
        )


class _LoopPipeline(PipelineBase[In, Out]):
    loop_body_operators: AnyBody
    max_loop: int | None
    on_max_loop: AnyBody | None
    stall: Stall | None = None

    def _repeat(self, *, capped: bool, **guards: Any) -> Shape:
        body = self._body("loop_body_operators", self.loop_body_operators)
        on_cap = None if self.on_max_loop is None else self._body("on_max_loop", self.on_max_loop)
        stall = detector_of(self, self.stall)
        cap: Any = self.max_loop
        if capped:
            try:
                cap = int(operator.index(cap))
            except TypeError:
                message = f"{self._place()}: max_loop must be an integer, not {cap!r}"
                return Leaf("bad max_loop", Fail(PipelineTypeError, message), position=self._position)
        return Repeat(body, cap, on_cap=on_cap, name=self.name, position=self._position, stall=stall, **guards)


class ForLoopPipeline(_LoopPipeline[In, Out]):
    """Run a body at most `max_loop` times, asking `break_func(x)` after every pass.

    `on_max_loop` runs if the cap is what ended the loop. A break on the last pass counts as a break.
    `stall` ends the loop early if its passes repeat themselves.
    """

    @overload
    def __init__(
        self: ForLoopPipeline[Any, Any],
        loop_body_operators: UntypedBody[In],
        max_loop: int,
        break_func: Predicate[Any] = ...,
        *,
        on_max_loop: AnyBody | None = None,
        stall: Stall | None = None,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self,
        loop_body_operators: Body[In, Out],
        max_loop: int,
        break_func: Predicate[Out] = ...,
        *,
        on_max_loop: Body[Out, Out] | None = None,
        stall: Stall[Out] | None = None,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self: ForLoopPipeline[Any, Any],
        loop_body_operators: UncheckedList[AnyOperator, In],
        max_loop: int,
        break_func: Predicate[Any] = ...,
        *,
        on_max_loop: AnyBody | None = None,
        stall: Stall | None = None,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self: ForLoopPipeline[Any, Any],
        loop_body_operators: Operator[Any, B],
        max_loop: int,
        break_func: Predicate[B] = ...,
        *,
        on_max_loop: UncheckedBody[In],
        stall: Stall[B] | None = None,
        name: str | None = None,
    ) -> None: ...

    def __init__(  # type: ignore[misc]
        self,
        loop_body_operators: AnyBody,
        max_loop: int,
        break_func: Callable[[Any], Any] = never_break,
        *,
        on_max_loop: AnyBody | None = None,
        stall: Stall | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.loop_body_operators = loop_body_operators
        self.max_loop = max_loop
        self.break_func = break_func
        self.on_max_loop = on_max_loop
        self.stall = stall
        self.participants = [loop_body_operators]
        self._shape()

    def _shape(self) -> Shape:
        stop = None if self.break_func is never_break else self._guard("break_func", self.break_func, "x")
        return self._repeat(capped=True, stop=stop)


class WhileLoopPipeline(_LoopPipeline[In, Out]):
    """Run a body while `condition_func(i, x)` holds, where `i` counts finished passes from 0.

    `max_loop` is tested before the condition, and `on_max_loop` runs if it is what ended the loop.
    `stall` ends the loop early if its passes repeat themselves.
    """

    @overload
    def __init__(
        self: WhileLoopPipeline[Any, Any],
        loop_body_operators: UntypedBody[In],
        condition_func: Condition[Any] = ...,
        *,
        max_loop: int | None = None,
        on_max_loop: AnyBody | None = None,
        stall: Stall | None = None,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self,
        loop_body_operators: Body[In, Out],
        condition_func: Condition[Out] = ...,
        *,
        max_loop: int | None = None,
        on_max_loop: Body[Out, Out] | None = None,
        stall: Stall[Out] | None = None,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self: WhileLoopPipeline[Any, Any],
        loop_body_operators: UncheckedList[AnyOperator, In],
        condition_func: Condition[Any] = ...,
        *,
        max_loop: int | None = None,
        on_max_loop: AnyBody | None = None,
        stall: Stall | None = None,
        name: str | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self: WhileLoopPipeline[Any, Any],
        loop_body_operators: Operator[Any, B],
        condition_func: Condition[B] = ...,
        *,
        max_loop: int | None = None,
        on_max_loop: UncheckedBody[In],
        stall: Stall[B] | None = None,
        name: str | None = None,
    ) -> None: ...

    def __init__(  # type: ignore[misc]
        self,
        loop_body_operators: AnyBody,
        condition_func: Callable[[int, Any], Any] = never_run,
        *,
        max_loop: int | None = None,
        on_max_loop: AnyBody | None = None,
        stall: Stall | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.loop_body_operators = loop_body_operators
        self.condition_func = condition_func
        self.max_loop = max_loop
        self.on_max_loop = on_max_loop
        self.stall = stall
        self.participants = [loop_body_operators]
        self._shape()

    def _shape(self) -> Shape:
        condition = self._guard("condition_func", self.condition_func, "i", "x")
        return self._repeat(capped=self.max_loop is not None, condition=condition)
