"""The function forms of the classic pipelines: each makes its pipeline and calls it on `x`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dataflow.graph.actions import placeholder
from dataflow.pipelines.base import Body, Operator
from dataflow.pipelines.classic import (
    ForLoopPipeline,
    IfElsePipeline,
    SequentialPipeline,
    SwitchPipeline,
    WhileLoopPipeline,
    never_break,
    never_run,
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
Operators = Body


def sequentialpipeline(operators: Sequence[Operator], x: Any = None) -> Any:
    """Run a `SequentialPipeline` once."""
    return SequentialPipeline(operators)(x)


def ifelsepipeline(
    condition_func: Callable[[Any], Any],
    if_body_operators: Body,
    else_body_operators: Body = placeholder,
    x: Any = None,
) -> Any:
    """Run an `IfElsePipeline` once."""
    return IfElsePipeline(condition_func, if_body_operators, else_body_operators)(x)


def switchpipeline(
    condition_func: Callable[[Any], Any],
    case_operators: Mapping[Any, Body],
    default_operators: Body = placeholder,
    x: Any = None,
) -> Any:
    """Run a `SwitchPipeline` once."""
    return SwitchPipeline(condition_func, case_operators, default_operators)(x)


def forlooppipeline(
    loop_body_operators: Body,
    max_loop: int,
    break_func: Callable[[Any], Any] = never_break,
    x: Any = None,
    *,
    on_max_loop: Body | None = None,
    stall: Stall | None = None,
) -> Any:
    """Run a `ForLoopPipeline` once."""
    return ForLoopPipeline(loop_body_operators, max_loop, break_func, on_max_loop=on_max_loop, stall=stall)(x)


def whilelooppipeline(
    loop_body_operators: Body,
    condition_func: Callable[[int, Any], Any] = never_run,
    x: Any = None,
    *,
    max_loop: int | None = None,
    on_max_loop: Body | None = None,
    stall: Stall | None = None,
) -> Any:
    """Run a `WhileLoopPipeline` once."""
    loop = WhileLoopPipeline(
        loop_body_operators, condition_func, max_loop=max_loop, on_max_loop=on_max_loop, stall=stall
    )
    return loop(x)
