"""The exceptions that steer a traversal. None reaches the caller of a run."""

from typing import Literal, NoReturn

Status = Literal["done", "paused", "stopped", "failed"]


class Halt(Exception):
    """The token goes no further in this call. It is at rest, so it is committed as it stands."""

    def __init__(self, status: Status) -> None:
        self.status = status


class Interrupt(BaseException):
    """Stops a run from inside a step. The step has no result, and is repeated on resume."""


class WrappedError(Exception):
    """An error on its way through coroutines, which would turn a `StopIteration` into a `RuntimeError`."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def set_context(error: BaseException, context: BaseException | None) -> None:
    object.__setattr__(error, "__context__", context)  # It may be a frozen dataclass.


def reraise(error: BaseException) -> NoReturn:
    """Raise an error again as it was: `raise` alone would replace its context with what the caller is handling."""
    context = error.__context__
    try:
        raise error
    finally:
        set_context(error, context)
        del error, context
