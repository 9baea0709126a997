"""The pool of this process. Operators mostly wait for models, so its workers are threads."""

from __future__ import annotations

import sys
import threading
from contextvars import Context, copy_context
from queue import SimpleQueue

from dataflow.runtime.batch.isolation import own_copy
from dataflow.runtime.batch.ordering import BACKLOG, Task
from dataflow.runtime.batch.runner import Batch, Outcome, Runner


class ThreadPool:
    """See `Pool`. Not a `ThreadPoolExecutor`, which at exit would finish a batch that was half read and dropped."""

    def __init__(self, batch: Batch, workers: int) -> None:
        self._workers = workers
        self._threads: list[threading.Thread] = []
        self._tasks: SimpleQueue[tuple[Context, Task] | None] = SimpleQueue()
        self._ended: SimpleQueue[tuple[int, Outcome] | BaseException] = SimpleQueue()
        self._closed = False
        self._runner = Runner(batch)
        try:
            self._runner.open()
        except BaseException:
            self._runner.close()
            raise

    def room(self) -> int:
        return 2 * self._workers  # No worker waits for the next input to be read.

    def backlog(self) -> int:
        return BACKLOG * self.room()

    def submit(self, task: Task) -> None:
        self._tasks.put((copy_context(), task._replace(x=own_copy(task.x))))
        if len(self._threads) < self._workers:
            thread = threading.Thread(target=self._work, name="dataflow-batch", daemon=True)
            thread.start()
            self._threads.append(thread)

    def collect(self) -> list[tuple[int, Outcome]]:
        ended = self._ended.get()
        if isinstance(ended, BaseException):
            raise ended
        return [ended]

    def close(self) -> None:
        self._closed = True
        self._runner.stop()
        self._tasks.put(None)
        if not sys.is_finalizing():
            for thread in self._threads:
                thread.join()
            self._runner.close()

    def _work(self) -> None:
        while (given := self._tasks.get()) is not None and not self._closed:
            context, task = given
            try:
                self._ended.put((task.number, context.run(self._runner.run, task.run_id, task.x)))
            except BaseException as fault:
                self._ended.put(fault)
        self._tasks.put(None)  # For the next worker.
