"""Start threads, and go on with fewer where the system has no more."""

from __future__ import annotations

import threading
from collections.abc import Callable
from queue import SimpleQueue


def try_start(thread: threading.Thread) -> bool:
    """Start a thread, unless the system has no more to give."""
    try:
        thread.start()
    except RuntimeError:
        return False
    return True


class Pool:
    """Threads that are started as they are needed. Only one thread may call its methods.

    Not a `ThreadPoolExecutor`: where that cannot start a thread it raises, and yet may run the work later.
    """

    def __init__(self, name: str, limit: float) -> None:
        self._name, self._limit = name, limit
        self._threads: list[threading.Thread] = []
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._unfinished = 0

    def submit(self, work: Callable[[], None]) -> None:
        """Have work done that raises nothing. With no thread at all, it is done here. Call `finished` after it."""
        self._unfinished += 1
        if len(self._threads) < min(self._unfinished, self._limit):
            thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
            if try_start(thread):
                self._threads.append(thread)
        if self._threads:
            self._queue.put(work)
        else:
            work()

    def finished(self) -> None:
        self._unfinished -= 1

    def close(self) -> None:
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while (work := self._queue.get()) is not None:
            work()
            del work  # It holds the operator's value.
