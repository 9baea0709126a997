"""The pool of a Dask cluster. Dask places each task, and places it again if its worker dies.

A task has one input, or a chunk of them once runs have proved quick. An input that a chunk leaves unfinished, for
whatever reason, is sent again in a task of its own.
"""

from __future__ import annotations

import os
import pickle
import socket
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

import cloudpickle
import distributed

from dataflow.errors import PipelineTypeError, RunError
from dataflow.runtime.batch import chunks, remote
from dataflow.runtime.batch.isolation import is_library
from dataflow.runtime.batch.ordering import BACKLOG, Task
from dataflow.runtime.batch.runner import Batch, Outcome
from dataflow.runtime.state.program import Program, describe
from dataflow.store import open_store
from dataflow.store.urls import error_text, is_postgres, scrub, shown

_CONNECT_SECONDS = 5
# A larger batch is sent to each worker once, rather than with each task.
_INLINE_BYTES = 16_384
# For this long only two tasks a thread are sent, so that the rest can be chunks if the first runs prove quick.
_TRIAL_SECONDS = 1.0
# The longest wait between two looks at a queue of reports that has been empty.
_POLL_SECONDS = 0.25
# The events of this many ended chunks are kept, since Dask may repeat a task until it has heard of its release.
_KEPT_EVENTS = 64

_PICKLING = threading.Lock()  # cloudpickle has one list, for the whole process, of modules to send whole.


class ClusterPool:
    """See `Pool`. `client` is a Dask client, or the address of a scheduler."""

    def __init__(self, batch: Batch, client: Any, workers: int | None) -> None:
        self._batch, self._workers = batch, workers
        self._closing = ExitStack()
        self._key = os.urandom(8).hex()
        self._whole: dict[str, list[str]] = {}  # The user's modules that workers lack, with their submodules.
        self._waiting: deque[Task] = deque()
        self._singles: deque[Task] = deque()  # Left by chunks.
        self._suspects: deque[Task] = deque()
        self._accused: Task | None = None
        self._unsent: list[tuple[int, Outcome]] = []
        self._futures: dict[str, Any] = {}
        self._flying: dict[str, dict[int, Task]] = {}  # For each future's key, the inputs not yet reported.
        self._ended: SimpleQueue[Any] = SimpleQueue()
        self._sizer = chunks.Sizer()
        self._chunks: set[str] = set()
        self._ended_chunks: list[str] = []
        self._poll = chunks.REPORT_SECONDS
        self._threads, self._counted = 0, -float("inf")
        self._sent, self._trial_ends = 0, float("inf")
        self._resent: dict[int, int] = {}  # How many modules went whole when a task was last sent again.
        try:
            self._client = self._closing.enter_context(_connected(client))
            with self._reaching():
                self._reports = distributed.Queue(self._key, self._client)
                self._closing.callback(self._call_off)
                self._ship()
        except BaseException:
            self.close()
            raise

    def room(self) -> int:
        if monotonic() - self._counted > 2:  # Clusters grow and shrink.
            with self._reaching():
                self._threads, self._counted = sum(self._client.nthreads().values()), monotonic()
        least, runs = self._least_room(), self._sizer.runs()
        if runs == 1:
            return least
        # It grows by steps: no result is handed on while inputs are read, and they may be slow to come.
        return max(least, min(2 * runs * self._width(), self._held() + least))

    def backlog(self) -> int:
        return BACKLOG * self._least_room()

    def submit(self, task: Task) -> None:
        try:
            self._waiting.append(task._replace(x=self._dumps(task.x)))
        except Exception as error:
            fault = RunError(f"the input cannot be sent to a worker: {error_text(error)}")
            self._unsent.append((task.number, self._batch.failure(task.run_id, task.x, fault)))

    def collect(self) -> list[tuple[int, Outcome]]:
        if self._unsent:
            unsent, self._unsent = self._unsent, []
            return unsent
        with self._reaching():
            self._send()
            futures = self._wait()
            try:
                results = self._client.gather(futures) if futures else []
            except distributed.KilledWorker:
                results = [_result(future) for future in futures]
            # After the wait, so that all is here that the ended tasks sent ahead.
            reports = chunks.receive(self._reports) if self._chunks else []
            self._poll = 2 * chunks.REPORT_SECONDS if reports else min(2 * self._poll, _POLL_SECONDS)
            for future, result in zip(futures, results, strict=True):
                if isinstance(result, list):
                    reports += result
                elif result is None:
                    self._sizer.most = 1
                elif future.key not in self._chunks:  # It killed its workers.
                    reports += [chunks.Report(future.key, number, result) for number in self._flying[future.key]]
            outcomes = [(report.number, self._take(report)) for report in reports]
            for future in futures:
                self._retire(future.key)
        return [(number, outcome) for number, outcome in outcomes if outcome is not None]

    def close(self) -> None:
        self._closing.close()

    def _least_room(self) -> int:
        return self._workers or max(8 * self._threads, 64)

    def _width(self) -> int:
        """Return how many runs can go at once."""
        return max(min(self._threads, self._workers or self._threads), 1)

    def _held(self) -> int:
        return len(self._waiting) + len(self._singles) + len(self._suspects) + sum(map(len, self._flying.values()))

    def _ship(self) -> None:
        """Find out before any run whether every worker can serve the batch."""
        store, file = self._batch.store, None
        if store is not None:
            self._closing.callback(open_store(store, create=True).close)
            file = None if is_postgres(str(store)) else (socket.gethostname(), os.stat(store).st_ino)
        while True:
            payload = remote.Payload(self._key, self._pickled_batch(), file)
            answers = self._client.run(remote.vet, payload, on_error="return").values()
            for answer in answers:
                # `vet` raises nothing, so it was not loaded: nor would a task be, and Dask would wait for ever.
                if isinstance(answer, Exception) and not isinstance(answer, OSError):  # A dead worker takes no part.
                    raise RunError(f"a worker cannot import dataflow: {answer}. Install it there, with its extras.")
            refusal = next((answer for answer in answers if isinstance(answer, remote.Refusal)), None)
            if refusal is None:
                break
            if not self._send_whole(refusal.module):
                raise refusal.error
        self._payload: Any = payload
        if len(payload.data) > _INLINE_BYTES:
            # A task and not `scatter`, whose data would die with the workers that hold it.
            self._payload = self._client.submit(remote.Payload, *payload, key=f"batch-{os.urandom(8).hex()}")

    def _send(self) -> None:
        """Those whom Dask blames for dead workers go one at a time, so that only the guilty fails."""
        if self._suspects and not self._flying:
            self._accused = self._suspects.popleft()
            self._launch([[self._accused]])
        elif not self._suspects and self._accused is None:
            # These go first, as later results wait for them.
            self._launch([[self._singles.popleft()] for _ in range(min(len(self._singles), self._free()))], priority=1)
            self._launch(self._groups())

    def _free(self) -> int:
        """Return how many more tasks may be sent. Each does one run at a time."""
        most = self._workers or sys.maxsize
        if monotonic() < self._trial_ends:
            most = min(most, 2 * self._width())
        return most - len(self._flying)

    def _groups(self) -> list[list[Task]]:
        """Take the inputs for new tasks. These are smaller when few inputs are left, so that every thread has work."""
        runs = max(min(self._sizer.runs(), self._held() // self._width()), 1)
        groups: list[list[Task]] = []
        while self._waiting and len(groups) < self._free():
            if len(self._waiting) < runs and len(self._flying) + len(groups) >= self._width():
                break  # No thread is idle, so the chunk can wait to be filled.
            group: list[Task] = []
            size = 0
            while self._waiting and len(group) < runs and size < chunks.MOST_BYTES:
                group.append(self._waiting.popleft())
                size += len(group[-1].x)
            groups.append(group)
        return groups

    def _launch(self, groups: list[list[Task]], priority: int = 0) -> None:
        if not groups:
            return
        keys = [f"dataflow-{self._key}{self._sent + offset:08x}" for offset in range(len(groups))]
        self._sent += len(groups)
        self._trial_ends = min(self._trial_ends, monotonic() + _TRIAL_SECONDS)
        # As bytes, since Dask would search lists and tuples for tasks, and take a key in them for a dependency.
        given = [pickle.dumps((key, list(map(tuple, group)))) for key, group in zip(keys, groups, strict=True)]
        futures = self._client.map(
            remote.perform, given, key=keys, pure=False, priority=priority, payload=self._payload
        )
        for key, group, future in zip(keys, groups, futures, strict=True):
            self._futures[key], self._flying[key] = future, {task.number: task for task in group}
            if len(group) > 1:
                self._chunks.add(key)
            future.add_done_callback(self._ended.put)

    def _wait(self) -> list[Any]:
        """Return the futures that have ended. Wait for one, but not for long if there may be more to hear or send."""
        futures = []
        with suppress(Empty):
            futures.append(
                self._ended.get(timeout=self._poll if self._chunks or self._waiting or self._singles else None)
            )
            while True:
                futures.append(self._ended.get_nowait())
        return futures

    def _take(self, report: chunks.Report) -> Outcome | None:
        """Return the outcome in a report, if it has one that is new."""
        task = self._flying.get(report.key, {}).pop(report.number, None)
        if task is None:
            return None
        if report.result is None:
            self._singles.append(task)
            return None
        if isinstance(report.result, bytes):
            self._sizer.record(report.seconds, len(task.x) + len(report.result))
        return self._outcome(task, report.result)

    def _retire(self, key: str) -> None:
        self._futures.pop(key).release()
        self._singles += self._flying.pop(key).values()
        if key in self._chunks:
            self._chunks.remove(key)
            self._ended_chunks.append(key)
            if len(self._ended_chunks) == 2 * _KEPT_EVENTS:
                self._clear_events(self._ended_chunks[:_KEPT_EVENTS])
                del self._ended_chunks[:_KEPT_EVENTS]

    def _clear_events(self, keys: list[str]) -> None:
        async def clear() -> None:  # On the client's own loop, which spares a change of thread for each.
            for key in keys:
                await distributed.Event(key, self._client).clear()

        self._client.sync(clear)

    def _outcome(self, task: Task, result: Any) -> Outcome | None:
        """Return how a task ended, or nothing if it is to be sent again."""
        was_alone, self._accused = task is self._accused, None
        if isinstance(result, distributed.KilledWorker):
            if not was_alone:
                self._suspects.append(task)
                return None
            fault = RunError("each worker that took this input died. It may use too much memory, or end its process.")
            return self._batch.failure(task.run_id, pickle.loads(task.x), fault)
        if isinstance(result, remote.Refusal):
            # An input needs a module that the pipeline did not, or the worker has joined since.
            if self._send_whole(result.module):
                self._ship()
            elif result.module not in self._whole or self._resent.get(task.number) == len(self._whole):
                raise result.error
            self._resent[task.number] = len(self._whole)
            self.submit(task._replace(x=pickle.loads(task.x)))
            return None
        try:
            outcome, where = pickle.loads(result)
        except Exception as error:
            fault = RunError(f"the run came back from its worker, and cannot be loaded here: {error_text(error)}")
            return self._batch.failure(task.run_id, None, fault)
        if where is not None:
            with suppress(AttributeError):
                outcome.run.error.__cause__ = RunError(f"on the worker:\n{where}")
        return Outcome(*outcome)

    def _send_whole(self, missing: str | None) -> bool:
        """Send a module with the pipeline from now on, if it is the user's own. Return whether that is new."""
        if missing is None or missing in self._whole:
            return False
        if all(map(is_library, _modules_in(missing))):
            return False
        self._whole[missing] = _modules_in(missing)
        return True

    def _dumps(self, value: Any) -> bytes:
        with _PICKLING, ExitStack() as undo:
            for name in chain.from_iterable(self._whole.values()):
                if name not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            data: bytes = cloudpickle.dumps(value)
            return data

    def _pickled_batch(self) -> bytes:
        try:
            return self._dumps(self._batch)
        except Exception as error:
            parts = [(describe(node), func) for node, func in Program(self._batch.graph).functions()]
            parts += [(f"the observer {type(each).__name__}", each) for each in self._batch.observers]
            culprit = "the batch"
            for name, part in parts:
                try:
                    self._dumps(part)
                except Exception:
                    culprit = name
                    break
            raise RunError(
                f"{culprit} cannot be sent to the cluster: {error_text(error)}. "
                "Make clients, locks and open files inside the operator, or in a module that the workers have."
            ) from None

    def _call_off(self) -> None:
        if self._client.status == "running" and not sys.is_finalizing():
            with suppress(Exception):  # The cluster may be why the batch ends.
                self._reports.close()
                if self._futures:
                    self._client.cancel(list(self._futures.values()))
                self._client.run(remote.finish, self._key, on_error="ignore", callback_timeout=_CONNECT_SECONDS)
                self._clear_events([*self._ended_chunks, *self._chunks])

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, CancelledError, distributed.client.ClosedClientError) as error:
            raise RunError(
                f"lost the Dask scheduler ({error_text(error)}). "
                "With a store, run the batch again to go on from where it stands."
            ) from None


@contextmanager
def _connected(client: Any) -> Iterator[Any]:
    if isinstance(client, str):
        try:
            if not client.strip():
                raise ValueError("the address is empty")
            connected = distributed.Client(client, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise RunError(
                f"cannot reach a Dask scheduler at {shown(client)!r}: {scrub(str(error))}. "
                "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
            ) from None
        try:
            yield connected
        finally:
            connected.close()
    elif not isinstance(client, distributed.Client) or client.asynchronous:
        raise PipelineTypeError(
            f"client must be a sync distributed.Client or a scheduler's address, not this {type(client).__name__}"
        )
    elif client.status != "running":
        raise RunError(f"the Dask client is {client.status}. Give one that is connected to a scheduler.")
    else:
        yield client


def _result(future: Any) -> Any:
    try:
        return future.result()
    except distributed.KilledWorker as death:
        return death


def _modules_in(package: str) -> list[str]:
    return [name for name in list(sys.modules) if f"{name}.".startswith(f"{package}.")]
