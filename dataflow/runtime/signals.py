"""The two exceptions that steer a traversal. Neither reaches a user."""

from dataflow.runtime.tokens import Status


class Halt(Exception):
    """The token goes no further in this call."""

    def __init__(self, status: Status) -> None:
        self.status = status


class Carried(Exception):
    """An error on its way through coroutines, which would turn a `StopIteration` into a `RuntimeError`."""

    def __init__(self, error: BaseException) -> None:
        self.error = error
