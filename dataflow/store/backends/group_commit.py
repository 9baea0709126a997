"""Group commit: requests that arrive while a connection is busy are served together, by one of their own threads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

from dataflow.errors import StoreError, StoreUnreachableError

Request = TypeVar("Request")
Result = TypeVar("Result")

# Keeps a statement under the 999 parameters that every SQLite allows.
MOST_IN_GROUP = 128


class _Ticket:
    """`sleep` is released when the request is served, or when its thread is to lead."""

    __slots__ = ("request", "result", "served", "sleep")

    def __init__(self, request: object) -> None:
        self.request: Any = request
        self.result: Any = None
        self.served = False
        self.sleep = threading.Lock()
        self.sleep.acquire()


class GroupCommitter(Generic[Request, Result]):
    """`serve` does all of a group or, if it raises, none. It returns a result or a refusal for each request.

    No request waits for company, so a lone run pays nothing for this.
    """

    def __init__(
        self, turn: AbstractContextManager[Any], serve: Callable[[list[Request]], Sequence[Result | StoreError]]
    ) -> None:
        self._turn = turn
        self._serve = serve
        self._queueing = threading.Lock()
        self._waiting: list[_Ticket] = []  # The first one's thread leads.

    def submit(self, request: Request) -> Result:
        """Return a request's result once its group is done. The caller must not have the turn."""
        ticket = _Ticket(request)
        if threading.current_thread() is threading.main_thread():
            # Ctrl-C can strike this thread anywhere, so no other's request is left in its hands.
            with self._turn:
                self._serve_group([ticket])
        else:
            with self._queueing:
                self._waiting.append(ticket)
                follows = len(self._waiting) > 1
            if follows:
                ticket.sleep.acquire()
            if not ticket.served:
                self._lead()
        if isinstance(ticket.result, BaseException):
            raise ticket.result
        result: Result = ticket.result
        return result

    def _lead(self) -> None:
        with self._turn:
            group = self._waiting[:MOST_IN_GROUP]
            self._serve_group(group)
        with self._queueing:
            del self._waiting[: len(group)]
            successor = self._waiting[:1]
        for ticket in [*group[1:], *successor]:
            ticket.sleep.release()

    def _serve_group(self, group: list[_Ticket]) -> None:
        results: Sequence[object]
        try:
            results = self._serve([ticket.request for ticket in group])
        except BaseException as error:
            if len(group) == 1:
                results = [error]
            elif isinstance(error, StoreUnreachableError):
                # The group may have been committed, so it is not tried again.
                results = [StoreUnreachableError(*error.args) for _ in group]
            else:
                for ticket in group:  # Only the one at fault is to fail.
                    self._serve_group([ticket])
                return
        for ticket, result in zip(group, results, strict=True):
            ticket.result, ticket.served = result, True
