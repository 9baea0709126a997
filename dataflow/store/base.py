"""What a store is: for each run a log of opaque records, and at most one owner.

Record 0 is the run's header, and the rest are its entries. A kind of store fills in the abstract methods.
"""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from dataflow.errors import PipelineTypeError, RunBusyError
from dataflow.store import refusals

# Of the tables. What the records hold has a version of its own: see `log`.
TABLES_VERSION = 1
PAGE = 512


class RunInfo(NamedTuple):
    """A stored run. Times are seconds since the epoch.

    `status` is that of its last call, or "running" while it has an owner, or "interrupted" if the owner died.
    """

    id: str
    name: str
    status: str
    created: float
    updated: float


class Record(NamedTuple):
    """The checksum starts from the sequence number, so it also finds a record that is out of its place."""

    sequence: int
    checksum: int
    data: bytes

    @classmethod
    def of(cls, sequence: int, data: bytes) -> Record:
        return cls(sequence, zlib.crc32(data, sequence), data)


class Lease(ABC):
    """The ownership of one run. It ends with `release`, or at once when its process dies or its connection is lost.

    `sequence` is that of the next record. Two owners cannot both insert it, whatever became of the lock.
    """

    def __init__(self, place: str, number: int, turn: AbstractContextManager[Any]) -> None:
        self.number = number
        self.sequence = 2  # A new run has its header and its first entry.
        self._place = place
        self._turn = turn
        self._released = False

    def append(self, entry: bytes, *, status: str | None = None, durable: bool = True) -> None:
        """Commit an entry, with the run's new status if there is one, or raise and commit neither.

        An entry that is not `durable` may be lost in a power cut, until a later one that is.
        """
        if self._released:
            raise RunBusyError(f"this owner has given up its run in {self._place}, and cannot write to it")
        self._commit(Record.of(self.sequence, entry), status, durable)
        self.sequence += 1

    def release(self) -> None:
        with self._turn:
            if not self._released:
                self._released = True
                self._unlock()

    @abstractmethod
    def erase(self) -> None:
        """Remove the run and its records."""

    @abstractmethod
    def _commit(self, record: Record, status: str | None, durable: bool) -> None:
        """Raise `refusals.overtaken` if the record's place is filled."""

    @abstractmethod
    def _unlock(self) -> None: ...


class Store(ABC):
    """Every method may be called from any thread, and reports a failure as a `StoreError`.

    A run has an id, which is the user's, and a number, which is never used again. `place` is fit to be shown.
    """

    place: str

    @abstractmethod
    def create(self, run_id: str, name: str, header: bytes, entry: bytes) -> Lease:
        """Add a running run with its first entry, and own it. Raise `RunExistsError` if the id is taken."""

    @abstractmethod
    def info(self, run_id: str) -> RunInfo:
        """Raise `UnknownRunError` if there is no such run."""

    @abstractmethod
    def runs(self) -> list[RunInfo]:
        """Return every run, oldest first."""

    @abstractmethod
    def close(self) -> None: ...

    def acquire(self, run_id: str) -> Lease:
        """Own a run, writing nothing. Raise `UnknownRunError` or `RunBusyError`."""
        lease = self._own(self._row(run_id)[0], run_id)
        try:
            lease.sequence = self._length(lease.number)
            self._require_begun(run_id, lease.number, lease.sequence)
        except BaseException:
            lease.release()
            raise
        return lease

    def read(self, run_id: str) -> Iterator[bytes]:
        """Yield a run's header and then its entries, each checked for damage."""
        number, count, more = self._row(run_id)[0], 0, True
        while more:
            page = self._page(number, count)
            for record in page:
                if not isinstance(data := record[2], bytes) or record != Record.of(count, data):
                    raise refusals.damaged(self.place, f"entry {count} of run {run_id!r} is missing or altered")
                count += 1
                yield data
            more = len(page) == PAGE
        self._require_begun(run_id, number, count)

    def delete(self, run_id: str) -> None:
        """Remove a run. Raise `UnknownRunError` or `RunBusyError`."""
        lease = self._own(self._row(run_id)[0], run_id)
        try:
            lease.erase()
        finally:
            lease.release()

    def _require_begun(self, run_id: str, number: int, length: int) -> None:
        if length < 2:
            if self._row(run_id)[0] != number:  # It was deleted meanwhile, and another run has its id.
                raise refusals.busy(run_id)
            raise refusals.damaged(self.place, f"run {run_id!r} has no entries")

    def _row(self, run_id: str) -> Any:
        if not isinstance(run_id, str):
            raise PipelineTypeError(f"a run's id is a string, such as `run.id`, not {run_id!r}")
        rows = self._rows(run_id) if run_id.isprintable() else []  # No run has another, and a driver may refuse it.
        if not rows:
            raise refusals.unknown(self.place, run_id)
        return rows[0]

    @abstractmethod
    def _rows(self, run_id: str) -> list[Any]:
        """Return the row of the run with this id, if there is one: its number, then the fields of its `RunInfo`."""

    @abstractmethod
    def _own(self, number: int, run_id: str) -> Lease:
        """Lock a run, or raise `refusals.busy`."""

    @abstractmethod
    def _length(self, number: int) -> int:
        """Return the sequence number that follows a run's last record."""

    @abstractmethod
    def _page(self, number: int, start: int) -> list[Any]:
        """Return the fields of up to `PAGE` records of a run, in order, from the sequence number `start` on."""
