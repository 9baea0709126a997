"""Take an exception apart for a store, and put it together again. All is kept but the traceback."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any, NoReturn

from dataflow.errors import RunError


class Omitted:
    """Stands for an attribute of an exception, such as an HTTP response, that a checkpoint had to do without."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise RunError(
            f"this {self._kind} was part of an exception, and could not be stored with it. "
            f"Read its `{name}` into a local before the run pauses."
        )

    def __repr__(self) -> str:
        return f"<{self._kind}, not stored>"


def split(error: BaseException, can_store: Callable[[Any], bool]) -> list[Any] | None:
    """Return the parts of an exception, unless it cannot be made again. Attributes that cannot be stored go."""
    fields = {}
    for base in type(error).__mro__:
        for name, member in vars(base).items():
            if type(member) is MemberDescriptorType and not name.startswith("__"):
                with suppress(AttributeError):
                    fields[name] = member.__get__(error)
    fields = {name: value for name, value in fields.items() if value is not None}
    maker = _maker(error, fields)
    if maker is None:
        return None

    def kept(values: dict[str, Any]) -> dict[str, Any]:
        return {name: one if can_store(one) else Omitted(type(one).__name__) for name, one in values.items()}

    links = [link if can_store(link) else None for link in (error.__cause__, error.__context__)]
    return [type(error), maker, error.args, kept(fields), kept(vars(error)), *links, error.__suppress_context__]


def build(parts: list[Any]) -> BaseException:
    kind, (method, arguments), args, fields, attributes, cause, context, is_suppressed = parts
    error = _made(kind, method, arguments)
    for name, value in {**fields, "args": args}.items():
        with suppress(AttributeError):  # Those of a group are fixed when it is made.
            object.__setattr__(error, name, value)
    vars(error).update(attributes)
    for name, value in ("__cause__", cause), ("__context__", context), ("__suppress_context__", is_suppressed):
        object.__setattr__(error, name, value)
    return error


def _maker(error: BaseException, fields: dict[str, Any]) -> tuple[str | None, tuple[Any, ...]] | None:
    """Return how to get an instance without its constructor; or, for a native class, by the method that it names."""
    kind = type(error)
    arguments = (fields["message"], fields["exceptions"]) if isinstance(error, BaseExceptionGroup) else ()
    with suppress(TypeError):
        _made(kind, None, arguments)
        return None, arguments
    with suppress(Exception):
        reduced: Any = error.__reduce__()
        method, arguments = reduced[0].__name__, reduced[1]
        if str(_made(kind, method, arguments)) == str(error):
            return method, arguments
    return None


def _made(kind: Any, method: str | None, arguments: tuple[Any, ...]) -> BaseException:
    if not issubclass(kind, BaseException):
        raise TypeError(f"{kind!r} is no exception")
    native: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    native = BaseExceptionGroup if issubclass(kind, BaseExceptionGroup) else native
    made: BaseException = native.__new__(kind, *arguments) if method is None else getattr(kind, method)(*arguments)
    return made
