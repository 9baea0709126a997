"""Several quick runs in one Dask task, which costs far more than a run does.

A task takes its inputs in turn, and Dask hears of it only when it ends. Two things on the scheduler make up for that:

- The batch's *queue* carries each outcome to the client as it comes, and the inputs that wait behind a slow run.
- The chunk's *event* is set when it starts. Dask starts a dead worker's tasks again, and a chunk then does nothing:
  only the client knows which of its inputs are left.
"""

from __future__ import annotations

import pickle
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from statistics import fmean
from time import monotonic, sleep
from typing import Any, NamedTuple

import distributed

# A chunk is sized to take this long, and starts no run after twice that.
_SECONDS = 1.0
# More would save little, and the client reads ahead by two chunks for each thread.
_MOST_RUNS = 16
# Of a chunk's inputs and outcomes together. They pass through the scheduler's memory.
MOST_BYTES = 262_144
# How long outcomes gather before they go to the client in one message.
REPORT_SECONDS = 0.01


class Report(NamedTuple):
    """What became of an input of the task `key`. With no `result` it was not started, and will not be."""

    key: str
    number: int
    result: Any = None
    seconds: float = 0.0


class Chunk:
    """The inputs of one task, and its reports that are not known to have reached the queue.

    The task's thread and a courier share it with no lock. At worst a report arrives twice, or an unstarted input gets
    none, and the client allows for both.
    """

    def __init__(self, key: str, inputs: list[tuple[int, str, bytes]]) -> None:
        self.key = key
        self.unstarted = deque(inputs)
        self.reports: list[Report] = []
        self.deadline = monotonic() + 2 * _SECONDS

    def take(self) -> Iterator[tuple[int, str, bytes]]:
        while True:
            try:
                yield self.unstarted.popleft()
            except IndexError:
                return

    def hand_back(self) -> None:
        self.reports.extend([Report(self.key, number) for number, _, _ in self.take()])


class Sizer:
    """Says how many runs a chunk should have, by the latest ones. Until some have ended, that is one."""

    def __init__(self) -> None:
        self.most = _MOST_RUNS
        self._shares: deque[float] = deque(maxlen=2 * _MOST_RUNS)  # How much of a chunk each would fill.

    def record(self, seconds: float, size: int) -> None:
        self._shares.append(max(seconds / _SECONDS, size / MOST_BYTES))

    def runs(self) -> int:
        share = fmean(self._shares) if self._shares else 1.0
        return self.most if share * self.most <= 1 else max(int(1 / share), 1)


_watched: dict[str, set[Chunk]] = {}  # By the name of their queue. Each set has a courier's thread.
_lock = threading.Lock()


def claim(chunk: Chunk) -> bool:
    """Return whether this is the first time that a chunk's task has started."""
    started = distributed.Event(chunk.key, distributed.get_client())
    if started.is_set():
        return False
    started.set()
    return True


@contextmanager
def reporting(chunk: Chunk, queue: str) -> Iterator[None]:
    """Have a chunk's reports sent to a queue while its task runs."""
    client = distributed.get_client()
    with _lock:
        if queue not in _watched:
            threading.Thread(target=_courier, args=(queue, client), name="dataflow-courier", daemon=True).start()
        watched = _watched.setdefault(queue, set())
        watched.add(chunk)
    try:
        yield
    finally:
        with _lock:
            watched.discard(chunk)


def receive(queue: Any) -> list[Report]:
    """Return the reports that are in a batch's queue now."""
    return [report for message in queue.get(batch=True) for report in pickle.loads(message)]


def _courier(name: str, client: Any) -> None:
    chunks = _still_watched(name)
    try:
        with closing(distributed.Queue(name, client)) as queue:
            while chunks:
                _deliver(chunks, queue)
                sleep(REPORT_SECONDS)
                chunks = _still_watched(name)
    finally:
        if chunks:  # The scheduler is out of reach. Each task ends with its present run, and returns its reports.
            with _lock:
                for chunk in _watched.pop(name):
                    chunk.hand_back()


def _still_watched(name: str) -> list[Chunk]:
    with _lock:
        chunks = list(_watched[name])
        if not chunks:
            del _watched[name]
        return chunks


def _deliver(chunks: list[Chunk], queue: Any) -> None:
    for chunk in chunks:
        if monotonic() > chunk.deadline:
            chunk.hand_back()
    sent = [(chunk, chunk.reports.copy()) for chunk in chunks if chunk.reports]
    if sent:
        queue.put(pickle.dumps([report for _, reports in sent for report in reports]))
    for chunk, reports in sent:
        del chunk.reports[: len(reports)]
