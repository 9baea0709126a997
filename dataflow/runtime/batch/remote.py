"""What a Dask worker does for a batch. All that crosses is pickled here, so a failure to cross can be explained."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import socket
import threading
import traceback
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic
from typing import NamedTuple

import cloudpickle

from dataflow.errors import DataflowError, RunError, StoreError
from dataflow.runtime.batch.chunks import MOST_BYTES, Chunk, Report, claim, reporting
from dataflow.runtime.batch.runner import Batch, Outcome, Runner
from dataflow.store.urls import error_text, scrub

# A client that dies says no goodbye, so only this many idle runners are kept.
_MOST_IDLE = 4

_runners: dict[str, Runner] = {}
_users: Counter[str] = Counter()
_finished: deque[str] = deque(maxlen=256)  # A task may start after its batch was called off.
_lock = threading.Lock()
_between_runs = ExitStack()  # Undoes what holds only while some run is going.


class Payload(NamedTuple):
    """A pickled `Batch`. With an SQLite store, `file` has the client's host and the file's inode."""

    key: str
    data: bytes
    file: tuple[str, int] | None

    def __repr__(self) -> str:
        return f"<batch {self.key}>"  # Dask logs the arguments of a task, and these hold the store's password.


class Refusal(NamedTuple):
    """Why a worker cannot serve a batch. `module` is the one that it lacks, if that is why."""

    error: DataflowError
    module: str | None = None


def vet(payload: Payload) -> Refusal | None:
    """Return why this worker cannot serve a batch, if it cannot."""
    try:
        with _runner(payload) as runner:
            runner.open()
    except Exception as error:
        return _refusal(error)
    return None


def perform(task: bytes, payload: Payload) -> list[Report] | None:
    """Run the inputs of a task, and return the reports that have not gone ahead, or `None` if it can send none."""
    chunk = Chunk(*pickle.loads(task))
    if len(chunk.unstarted) == 1:  # Its one report is the task's result, and Dask may repeat it.
        return _in_turn(chunk, payload)
    try:
        if not claim(chunk):
            return []
    except Exception:  # The worker cannot be a client of its scheduler: under TLS, it may have no such certificate.
        return None
    with reporting(chunk, payload.key):
        return _in_turn(chunk, payload)


def finish(key: str) -> None:
    """Stop the runs of a batch, and let go of it once they have ended."""
    with _lock:
        _finished.append(key)
        if key in _runners:
            _runners[key].stop()
        _tidy()


def _in_turn(chunk: Chunk, payload: Payload) -> list[Report]:
    for number, run_id, data in chunk.take():
        if payload.key in _finished:
            break
        began = monotonic()
        result = _result(run_id, data, payload)
        report = Report(chunk.key, number, result, monotonic() - began)
        if not chunk.unstarted or isinstance(result, Refusal) or len(result) > MOST_BYTES:
            return [*chunk.reports, report]
        chunk.reports.append(report)
    return chunk.reports.copy()


def _result(run_id: str, data: bytes, payload: Payload) -> bytes | Refusal:
    """Return the pickled outcome of one input, with the traceback of its error."""
    try:
        with _runner(payload) as runner:
            try:
                x = pickle.loads(data)
            except ModuleNotFoundError:
                raise
            except Exception as error:
                fault = RunError(f"the input cannot be loaded on a worker: {error_text(error)}")
                return _pack(runner.batch, runner.batch.failure(run_id, None, fault))
            return _pack(runner.batch, runner.run(run_id, x))
    except Exception as error:
        return _refusal(error)


@contextmanager
def _runner(payload: Payload) -> Iterator[Runner]:
    with _lock:
        if payload.key not in _runners:
            batch: Batch = pickle.loads(payload.data)
            _require_file(batch, payload)
            _runners[payload.key] = Runner(batch)
        _users[payload.key] += 1
        _allow_children()
    try:
        yield _runners[payload.key]
    finally:
        with _lock:
            _users[payload.key] -= 1
            if not _users.total():
                _between_runs.close()
            _tidy()


def _allow_children() -> None:
    """Let operators start processes, as they may anywhere else.

    `multiprocessing` forbids it by the flag that a daemon has of itself. The nanny has its own, and still ends the
    worker when it exits. Other users' tasks get the flag back, since libraries such as joblib go by it.
    """
    process = multiprocessing.current_process()
    if process.daemon:
        process.daemon = False
        _between_runs.callback(setattr, process, "daemon", True)


def _tidy() -> None:
    idle = [key for key in _runners if not _users[key]]
    for key in {*idle[:-_MOST_IDLE], *(key for key in idle if key in _finished)}:
        del _users[key]
        _runners.pop(key).close()


def _require_file(batch: Batch, payload: Payload) -> None:
    if payload.file is None or batch.store is None:
        return
    with suppress(OSError):
        if (socket.gethostname(), os.stat(batch.store).st_ino) == payload.file:
            return
    raise StoreError(
        f"the store {batch.store} is an SQLite file on {payload.file[0]}, which a worker on {socket.gethostname()} "
        "cannot share. For a cluster on other hosts, give a postgresql:// store."
    )


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, DataflowError):
        return Refusal(type(error)(scrub(str(error))))
    return Refusal(
        RunError(
            f"a worker on {socket.gethostname()} cannot load the batch: {error_text(error)}. "
            "Install the same Python and the same packages on every worker."
        ),
        error.name if isinstance(error, ModuleNotFoundError) else None,
    )


def _pack(batch: Batch, outcome: Outcome) -> bytes:
    run, where = outcome.run, None
    if run.error is not None:
        where = scrub("".join(traceback.format_exception(run.error)))
        try:
            # Many errors pickle and then do not load, as their `__init__` takes other arguments than it keeps.
            run.error.__traceback__ = run.error.__cause__ = run.error.__context__ = None
            pickle.loads(cloudpickle.dumps(run.error))
        except Exception:
            run.error = RunError(error_text(run.error))
    try:
        data: bytes = cloudpickle.dumps((outcome, where))
    except Exception as error:
        fault = run.error or RunError(f"the run's value cannot be sent back from its worker: {error_text(error)}")
        data = cloudpickle.dumps((batch.failure(run.id, None, fault), where))
    return data
