"""See one input of a batch through, wherever that is: start its run, or resume the one in the store."""

from __future__ import annotations

import asyncio
import hashlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, NamedTuple

from dataflow.errors import RunBusyError, RunExistsError, StoreUnreachableError, UnknownRunError
from dataflow.graph import Graph
from dataflow.runtime.batch.isolation import Copier
from dataflow.runtime.budget import Budget
from dataflow.runtime.engines.async_engine import AsyncEngine
from dataflow.runtime.engines.sync_engine import SyncEngine, drive
from dataflow.runtime.jobs import async_jobs
from dataflow.runtime.jobs.job import Job
from dataflow.runtime.jobs.lifecycle import perform
from dataflow.runtime.names import ByLoop
from dataflow.runtime.observers.base import Observer
from dataflow.runtime.results import LoopResult, Run
from dataflow.runtime.resume.operator_state import find_accessors
from dataflow.runtime.signals import Interrupt
from dataflow.runtime.state.program import Program
from dataflow.runtime.state.structure import structure_of
from dataflow.store import Store, open_store
from dataflow.store.values.codec import fingerprint, require_codec

# How long a run waits for a database to come back, or for a dead owner's lock to go.
PATIENCE = 60.0
# A proxy that cuts idle connections would have a slow operator called for ever.
_MOST_LOSSES = 5


@dataclass
class Batch:
    """What every input has in common. `share` is True, or the objects that inputs get no copies of."""

    graph: Graph
    name: str | None = None
    store: str | os.PathLike[str] | None = None
    budget: Budget | None = None
    codec: Any = None
    observers: Sequence[Observer] = ()
    share: bool | Sequence[object] = ()
    awaits: bool = False
    metadata: Mapping[str, Any] | None = None
    deps: Any = None

    def __post_init__(self) -> None:
        self.store = self.job(self.graph, self.name, None).store  # A job checks its options.
        self.codec = require_codec(self.codec)
        self.awaits = self.awaits or Program(self.graph).looks_async()
        if self.name is None and self.store is None:
            self.name = os.urandom(6).hex()
        elif self.name is None:
            self.name = _digest(fingerprint((self.graph.name, *structure_of(self.graph)[:2]), None))[:8]

    def job(self, graph: Graph, run_id: str | None, x: Any) -> Job:
        return Job(graph, x, self.budget, self.store, run_id, self.codec, self.observers, self.metadata, self.deps)

    def run_id(self, index: int, x: Any) -> str:
        """A stored run is named after its input too, so an input that was edited never gets the old one's result."""
        if self.store is None:
            return f"{self.name}-{index}"
        return f"{self.name}-{index}-{_digest(fingerprint(x, self.codec))}"

    def failure(self, run_id: str, x: Any, error: BaseException) -> Outcome:
        """Return the outcome of an input whose run could not be had."""
        loops = ByLoop(dict.fromkeys(self.graph.loops, LoopResult()))
        return Outcome(Run(run_id, "failed", x, loops, {}, error, 0.0, (0,) * len(self.graph.edges), {}, ()))


class Outcome(NamedTuple):
    """`skipped` says that the store had the run as done."""

    run: Run
    skipped: bool = False


class Runner:
    """Serves one batch in one process, from any number of threads. Async runs share one event loop."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        share = batch.share
        self._copier = None if share is True else Copier(batch.graph, [*(share or ()), *batch.observers, batch.deps])
        self._stops: set[Callable[[], object]] = set()
        self._stopping = threading.Event()
        self._closing = ExitStack()
        self._opening = threading.Lock()
        self._store: Store | None = None
        self._expects_new = False
        self._loop = self._closing.enter_context(_LoopThread()) if batch.awaits else None

    def open(self) -> Store | None:
        """Return the store, which is kept open between runs."""
        with self._opening:
            if self._store is None and self.batch.store is not None:
                self._store = open_store(self.batch.store, create=True)
                self._closing.callback(self._store.close)
            return self._store

    def run(self, run_id: str, x: Any) -> Outcome:
        """Return how an input ended. Only Ctrl-C and a database that stays away are raised: they end the batch."""
        deadline, pause, losses = None, 0.02, 0
        while True:
            try:
                outcome = self._attempt(run_id, x)
                if not isinstance(error := outcome.run.error, StoreUnreachableError) or self._is_recorded(run_id):
                    return outcome
                if (losses := losses + 1) == _MOST_LOSSES:
                    return outcome
                deadline = None  # The store was there when this attempt began.
            except (StoreUnreachableError, RunBusyError, RunExistsError) as refusal:
                error = refusal
            except (KeyboardInterrupt, Interrupt):
                raise
            except BaseException as fault:
                return self.batch.failure(run_id, x, fault)
            deadline = deadline or monotonic() + PATIENCE
            if monotonic() > deadline or self._stopping.wait(pause):
                if isinstance(error, StoreUnreachableError):
                    raise error
                return self.batch.failure(run_id, x, error)
            pause = min(2 * pause, 1.0)

    def stop(self) -> None:
        """Have every run stop before its next call."""
        self._stopping.set()
        for stop in self._stops.copy():
            stop()

    def close(self) -> None:
        self._closing.close()

    def _attempt(self, run_id: str, x: Any) -> Outcome:
        # New runs come in stretches, and within one the store need not be asked about each.
        if self._expects_new:
            with suppress(RunExistsError):
                return self._perform(run_id, x, None)
        status = self._status(run_id)
        self._expects_new = status is None
        return self._perform(run_id, x, status)

    def _perform(self, run_id: str, x: Any, status: str | None) -> Outcome:
        graph = self.batch.graph if self._copier is None or status == "done" else self._copier.copy()
        job = self.batch.job(graph, run_id, x)
        if status is not None:
            job = replace(job, x=None, resumes=True)
        if self._loop is None:
            engine = SyncEngine()
            with self._stoppable(engine.stop):
                run = drive(perform(job, engine))
        else:
            ended = asyncio.run_coroutine_threadsafe(self._await(job), self._loop).result()
            if isinstance(ended, BaseException):
                raise ended
            run = ended
        if run._snapshot is not None and graph is not self.batch.graph:
            # Whoever resumes it has the pipeline, and not the copies that hold its memory.
            with suppress(Exception):
                run._snapshot.states = {name: each.save() for name, each in find_accessors(Program(graph)).items()}
        return Outcome(run, status == "done")

    async def _await(self, job: Job) -> Run | BaseException:
        """An error is returned, since a `SystemExit` that left a task would end the loop."""
        engine, loop = AsyncEngine(), asyncio.get_running_loop()
        try:
            with self._stoppable(lambda: loop.call_soon_threadsafe(engine.stop)):
                return await async_jobs.attempt(job, engine)
        except BaseException as error:
            return error

    def _stoppable(self, stop: Callable[[], object]) -> ExitStack:
        self._stops.add(stop)
        if self._stopping.is_set():
            stop()
        undo = ExitStack()
        undo.callback(self._stops.discard, stop)
        return undo

    def _status(self, run_id: str) -> str | None:
        store = self.open()
        try:
            return None if store is None else store.info(run_id).status
        except UnknownRunError:
            return None

    def _is_recorded(self, run_id: str) -> bool:
        """Return whether a run's failure is its own: it is some other database that an operator could not reach."""
        with suppress(StoreUnreachableError):
            return self._status(run_id) in (None, "failed")
        return False


class _LoopThread:
    """An event loop in a thread of its own, for the length of a `with`."""

    def __enter__(self) -> asyncio.AbstractEventLoop:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._serve, name="dataflow-loop", daemon=True)
        self._thread.start()
        return self._loop

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _serve(self) -> None:
        with self._runner:
            self._loop.run_forever()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
