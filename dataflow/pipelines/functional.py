"""The function forms of the classic pipelines: each makes its pipeline and calls it on `x`."""

# The checker calls the overloads for operators that change the type unreachable, and yet reaches them.
# mypy: disable-error-code="overload-cannot-match"

from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

from dataflow.graph.actions import placeholder
from dataflow.pipelines.classic import (
    ForLoopPipeline,
    IfElsePipeline,
    SequentialPipeline,
    SwitchPipeline,
    WhileLoopPipeline,
    never_break,
    never_run,
)
from dataflow.pipelines.operators import (
    A,
    AnyBody,
    AnyOperator,
    B,
    Body,
    Condition,
    Listed,
    Operator,
    Predicate,
    UncheckedInput,
    Untyped,
    UntypedBody,
)
from dataflow.pipelines.stall import Stall

__all__ = [
    "Operators",
    "forlooppipeline",
    "ifelsepipeline",
    "placeholder",
    "sequentialpipeline",
    "switchpipeline",
    "whilelooppipeline",
]

# AgentScope's name for a body.
Operators = AnyBody


@overload
def sequentialpipeline(operators: Sequence[Untyped[Any]], x: Any = None) -> Any: ...


@overload
def sequentialpipeline(operators: Sequence[Listed[B, B]], x: Any = None) -> B: ...


@overload
def sequentialpipeline(operators: Sequence[AnyOperator], x: Any = None) -> Any: ...


def sequentialpipeline(operators: Sequence[AnyOperator], x: Any = None) -> Any:
    """Run a `SequentialPipeline` once."""
    return SequentialPipeline(operators)(x)


@overload
def ifelsepipeline(
    condition_func: Predicate[Any],
    if_body_operators: UntypedBody[Any],
    else_body_operators: UntypedBody[Any] = ...,
    x: Any = None,
) -> Any: ...


@overload
def ifelsepipeline(
    condition_func: Predicate[Any], if_body_operators: Body[B, B], else_body_operators: Body[B, B] = ..., x: Any = None
) -> B: ...


@overload
def ifelsepipeline(
    condition_func: Predicate[Any], if_body_operators: AnyBody, else_body_operators: AnyBody = ..., x: Any = None
) -> Any: ...


def ifelsepipeline(
    condition_func: Callable[[Any], Any],
    if_body_operators: AnyBody,
    else_body_operators: AnyBody = placeholder,
    x: Any = None,
) -> Any:
    """Run an `IfElsePipeline` once."""
    return IfElsePipeline(condition_func, if_body_operators, else_body_operators)(x)


@overload
def switchpipeline(
    condition_func: Predicate[Any],
    case_operators: Mapping[Any, UntypedBody[Any]],
    default_operators: UntypedBody[Any] = ...,
    x: Any = None,
) -> Any: ...


@overload
def switchpipeline(
    condition_func: Predicate[Any],
    case_operators: Mapping[Any, Body[B, B]],
    default_operators: Body[B, B] = ...,
    x: Any = None,
) -> B: ...


@overload
def switchpipeline(
    condition_func: Predicate[Any],
    case_operators: Mapping[Any, AnyBody],
    default_operators: AnyBody = ...,
    x: Any = None,
) -> Any: ...


def switchpipeline(
    condition_func: Callable[[Any], Any],
    case_operators: Mapping[Any, AnyBody],
    default_operators: AnyBody = placeholder,
    x: Any = None,
) -> Any:
    """Run a `SwitchPipeline` once."""
    return SwitchPipeline(condition_func, case_operators, default_operators)(x)


@overload
def forlooppipeline(
    loop_body_operators: UntypedBody[Any],
    max_loop: int,
    break_func: Predicate[Any] = ...,
    x: Any = None,
    *,
    on_max_loop: AnyBody | None = None,
    stall: Stall | None = None,
) -> Any: ...


@overload
def forlooppipeline(
    loop_body_operators: Body[A, B],
    max_loop: int,
    break_func: Predicate[B] = ...,
    x: A | UncheckedInput = None,
    *,
    on_max_loop: Body[B, B] | None = None,
    stall: Stall[B] | None = None,
) -> B: ...


@overload
def forlooppipeline(
    loop_body_operators: Sequence[AnyOperator],
    max_loop: int,
    break_func: Predicate[Any] = ...,
    x: Any = None,
    *,
    on_max_loop: AnyBody | None = None,
    stall: Stall | None = None,
) -> Any: ...


@overload
def forlooppipeline(
    loop_body_operators: Operator[Any, B],
    max_loop: int,
    break_func: Predicate[B] = ...,
    x: Any = None,
    *,
    on_max_loop: AnyBody,
    stall: Stall[B] | None = None,
) -> Any: ...


def forlooppipeline(
    loop_body_operators: AnyBody,
    max_loop: int,
    break_func: Callable[[Any], Any] = never_break,
    x: Any = None,
    *,
    on_max_loop: AnyBody | None = None,
    stall: Stall | None = None,
) -> Any:
    """Run a `ForLoopPipeline` once."""
    return ForLoopPipeline(loop_body_operators, max_loop, break_func, on_max_loop=on_max_loop, stall=stall)(x)


@overload
def whilelooppipeline(
    loop_body_operators: UntypedBody[Any],
    condition_func: Condition[Any] = ...,
    x: Any = None,
    *,
    max_loop: int | None = None,
    on_max_loop: AnyBody | None = None,
    stall: Stall | None = None,
) -> Any: ...


@overload
def whilelooppipeline(
    loop_body_operators: Body[A, B],
    condition_func: Condition[B] = ...,
    x: A | UncheckedInput = None,
    *,
    max_loop: int | None = None,
    on_max_loop: Body[B, B] | None = None,
    stall: Stall[B] | None = None,
) -> B: ...


@overload
def whilelooppipeline(
    loop_body_operators: Sequence[AnyOperator],
    condition_func: Condition[Any] = ...,
    x: Any = None,
    *,
    max_loop: int | None = None,
    on_max_loop: AnyBody | None = None,
    stall: Stall | None = None,
) -> Any: ...


@overload
def whilelooppipeline(
    loop_body_operators: Operator[Any, B],
    condition_func: Condition[B] = ...,
    x: Any = None,
    *,
    max_loop: int | None = None,
    on_max_loop: AnyBody,
    stall: Stall[B] | None = None,
) -> Any: ...


def whilelooppipeline(
    loop_body_operators: AnyBody,
    condition_func: Callable[[int, Any], Any] = never_run,
    x: Any = None,
    *,
    max_loop: int | None = None,
    on_max_loop: AnyBody | None = None,
    stall: Stall | None = None,
) -> Any:
    """Run a `WhileLoopPipeline` once."""
    loop = WhileLoopPipeline(
        loop_body_operators, condition_func, max_loop=max_loop, on_max_loop=on_max_loop, stall=stall
    )
    return loop(x)
