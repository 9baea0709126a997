"""Tests of what users hand to a pipeline, with errors that name the place and the mend."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

from dataflow.errors import PipelineTypeError

_VARARGS = 0x04  # inspect.CO_VARARGS; importing inspect would slow `import dataflow`


def label_of(operator: Any) -> str:
    """Return an operator's `name`, else its `__name__`, else its class's name."""
    if type(operator) is FunctionType and not operator.__dict__:
        return operator.__name__
    # `agent.reply` stands for the agent.
    if isinstance(operator, MethodType) and operator.__name__ in ("reply", "__call__"):
        name = getattr(operator.__self__, "name", None)
        if isinstance(name, str) and name:
            return name
    for attribute in ("name", "__name__"):
        name = getattr(operator, attribute, None)
        if isinstance(name, str) and name:
            return name
    return type(operator).__name__


def require_body(body: Any, parameter: str, place: Callable[[], str]) -> None:
    """Raise unless `body` is an operator or a sequence of them."""
    if callable(body):
        return
    if not isinstance(body, Sequence) or isinstance(body, str | bytes):
        raise PipelineTypeError(
            f"{place()}: {parameter} is {_show(body)}, which is not callable. "
            "Give an operator (any callable `x -> x`, not the result of calling it) or a list of them."
        )
    for index, operator in enumerate(body):
        if not callable(operator):
            mend = (
                "Wrap a nested list in a SequentialPipeline."
                if isinstance(operator, list | tuple)
                else "Give an operator: any callable `x -> x`, not the result of calling it."
            )
            raise PipelineTypeError(
                f"{place()}: {parameter}[{index}] is {_show(operator)}, which is not callable. {mend}"
            )


def require_callable(func: Any, parameter: str, arguments: Sequence[str], place: Callable[[], str]) -> None:
    """Raise unless `func` can be called with the named positional arguments."""
    if callable(func) and _accepts(func, len(arguments)):
        return
    names = ", ".join(arguments)
    fault = f"`{label_of(func)}` cannot be" if callable(func) else f"{_show(func)} is not callable"
    raise PipelineTypeError(
        f"{place()}: {parameter} is called with ({names}), and {fault}. "
        f"Write it as `lambda {names}: ...` or `def {parameter}({names}): ...`."
    )


def _accepts(func: Callable[..., Any], count: int) -> bool:
    if type(func) is FunctionType and not func.__code__.co_kwonlyargcount:
        code = func.__code__
        required = code.co_argcount - len(func.__defaults__ or ())
        return required <= count and (count <= code.co_argcount or bool(code.co_flags & _VARARGS))
    import inspect

    try:
        signature = inspect.signature(func, follow_wrapped=False)
    except (TypeError, ValueError):
        return True  # A builtin with no signature: only a call can tell.
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def _show(value: Any) -> str:
    return "None" if value is None else f"{reprlib.repr(value)} ({type(value).__name__})"
