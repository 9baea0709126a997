"""The pool of a Dask cluster. Each input is one task, which Dask places, and places again if its worker dies."""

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
from time import monotonic
from typing import Any

import cloudpickle
import distributed

from dataflow.errors import PipelineTypeError, RunError
from dataflow.runtime.batch import remote
from dataflow.runtime.batch.isolation import is_library
from dataflow.runtime.batch.ordering import Task
from dataflow.runtime.batch.runner import Batch, Outcome
from dataflow.runtime.program import Program, describe
from dataflow.store import open_store
from dataflow.store.addresses import error_text, is_postgres, scrub, shown

_CONNECT_SECONDS = 5
# A larger batch is sent to each worker once, rather than with each task.
_INLINE_BYTES = 16_384

_PICKLING = threading.Lock()  # cloudpickle has one list, for the whole process, of modules to send whole.


class ClusterPool:
    """See `Pool`. `client` is a Dask client, or the address of a scheduler."""

    def __init__(self, batch: Batch, client: Any, workers: int | None) -> None:
        self._batch, self._workers = batch, workers
        self._closing = ExitStack()
        self._key = os.urandom(8).hex()
        self._whole: dict[str, list[str]] = {}  # The user's modules that workers lack, with their submodules.
        self._waiting: list[Task] = []
        self._suspects: deque[Task] = deque()
        self._accused: Task | None = None
        self._unsent: list[tuple[int, Outcome]] = []
        self._flying: dict[Any, Task] = {}
        self._threads, self._counted = 0, -float("inf")
        self._sent = 0
        self._resent: dict[int, int] = {}  # How many modules went whole when a task was last sent again.
        try:
            self._client = self._closing.enter_context(_connected(client))
            self._ended = distributed.as_completed(loop=self._client.loop)
            self._closing.callback(self._call_off)
            with self._reaching():
                self._ship()
        except BaseException:
            self.close()
            raise

    def room(self) -> int:
        if self._workers is None and monotonic() - self._counted > 2:  # Clusters grow and shrink.
            with self._reaching():
                self._threads, self._counted = sum(self._client.nthreads().values()), monotonic()
        return self._workers or max(8 * self._threads, 64)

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
            futures = self._ended.next_batch()
            try:
                results = self._client.gather(futures)
            except distributed.KilledWorker:
                results = [_result(future) for future in futures]
        tasks = [self._flying.pop(future) for future in futures]
        outcomes = [(task.number, self._outcome(task, result)) for task, result in zip(tasks, results, strict=True)]
        return [(number, outcome) for number, outcome in outcomes if outcome is not None]

    def close(self) -> None:
        self._closing.close()

    def _ship(self) -> None:
        """Find out before any run whether every worker can serve the batch."""
        store, file = self._batch.store, None
        if store is not None:
            self._closing.callback(open_store(store, create=True).close)
            file = None if is_postgres(str(store)) else (socket.gethostname(), os.stat(store).st_ino)
        while True:
            parcel = remote.Parcel(self._key, self._pickled_batch(), file)
            answers = self._client.run(remote.vet, parcel, on_error="return").values()
            for answer in answers:
                # `vet` raises nothing, so it was not loaded: nor would a task be, and Dask would wait for ever.
                if isinstance(answer, Exception) and not isinstance(answer, OSError):  # A dead worker takes no part.
                    raise RunError(f"a worker cannot import dataflow: {answer}. Install it there, with its extras.")
            refusal = next((answer for answer in answers if isinstance(answer, remote.Refusal)), None)
            if refusal is None:
                break
            if not self._send_whole(refusal.module):
                raise refusal.error
        self._parcel: Any = parcel
        if len(parcel.data) > _INLINE_BYTES:
            # A task and not `scatter`, whose data would die with the workers that hold it.
            self._parcel = self._client.submit(remote.Parcel, *parcel, key=f"batch-{os.urandom(8).hex()}")

    def _send(self) -> None:
        """Those whom Dask blames for dead workers go one at a time, so that only the guilty fails."""
        if self._suspects and not self._flying:
            self._accused = self._suspects.popleft()
            tasks = [self._accused]
        elif self._suspects or self._accused is not None or not self._waiting:
            return
        else:
            tasks, self._waiting = self._waiting, []
        keys = [f"dataflow-{self._key}{self._sent + offset:08x}" for offset in range(len(tasks))]
        given = [(task.run_id, task.x) for task in tasks]
        futures = self._client.map(remote.perform, given, key=keys, pure=False, parcel=self._parcel)
        self._sent += len(tasks)
        self._flying.update(zip(futures, tasks, strict=True))
        self._ended.update(futures)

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
                if self._flying:
                    self._client.cancel(list(self._flying))
                self._client.run(remote.finish, self._key, on_error="ignore", callback_timeout=_CONNECT_SECONDS)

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
