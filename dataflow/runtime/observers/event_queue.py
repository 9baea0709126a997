"""The observer that hands the events of a run to a consumer."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

from dataflow.runtime.engines.sync_engine import Engine
from dataflow.runtime.events import Event, event_at
from dataflow.runtime.observers.base import Observer
from dataflow.runtime.state.program import OPERATE, STATEMENT
from dataflow.runtime.state.tokens import Branch, Token


class EventQueue(Observer):
    """A queue of events that holds the run back: no new call starts until the consumer asks for more.

    Both sides wait on futures of `concurrent.futures`, which a thread and an event loop can do alike.
    """

    def __init__(self) -> None:
        from concurrent.futures import Future

        self._events: deque[Event] = deque()
        self._closed = False
        self._signal = Future[Any]
        self._started: dict[Branch, Event] = {}
        self._uncommitted: dict[Branch, Event] = {}
        self._supply: Future[Event | None] | None = None
        self._demand: Future[None] | None = None
        self._lock = threading.RLock()

    def ask(self) -> Future[Event | None]:
        """Return the next event to come, or `None` once the queue is closed, and let the run go on till then."""
        signal = self._signal()
        signal.set_running_or_notify_cancel()
        with self._lock:
            self._supply = signal
            if self._events or self._closed:
                self._wake_consumer()
            else:
                self._wake_run()
        return signal

    def close(self) -> None:
        """Either side has gone, so the other must not wait for it."""
        with self._lock:
            self._closed = True
            self._wake_consumer()
            self._wake_run()

    async def safepoint(self, token: Token, changed: bool, engine: Engine) -> None:
        with self._lock:
            if token.branch in self._uncommitted:
                self._put(self._uncommitted.pop(token.branch))
            if self._closed or self._supply is not None:
                return
            demand = self._demand = self._demand or self._signal()
        await engine.wait(demand)

    def entered(self, token: Token) -> None:
        if token.at.op in (OPERATE, STATEMENT):
            self._started[token.branch] = event = event_at(token, "start", token.x)
            self._put(event)

    def emitted(self, token: Token, value: Any) -> None:
        self._put(event_at(token, "emit", value))

    def returned(self, token: Token, error: BaseException | None) -> None:
        start = self._started.pop(token.branch)
        if error is None:
            self._uncommitted[token.branch] = start._replace(kind="finish", value=token.x)

    def retried(self, token: Token, error: Exception) -> None:
        self._put(event_at(token, "retry", error))

    def paused(self, token: Token, question: Any) -> None:
        self._put(event_at(token, "pause", question))

    def _put(self, event: Event) -> None:
        with self._lock:
            if not self._closed:
                self._events.append(event)
                self._wake_consumer()

    def _wake_consumer(self) -> None:
        signal, self._supply = self._supply, None
        if signal is not None:
            signal.set_result(self._events.popleft() if self._events else None)

    def _wake_run(self) -> None:
        signal, self._demand = self._demand, None
        if signal is not None:
            signal.set_result(None)
