"""What a store is: for each run a log of opaque records, and at most one owner.

Record 0 is the run's header, and the rest are its entries. A kind of store fills in the abstract methods.
"""

from __future__ import annotations

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from dataflow.errors import PipelineTypeError, PipelineValueError, RunBusyError
from dataflow.store import errors
from dataflow.store.metadata import digests, encode
from dataflow.store.records import Append, Creation, Record, RunInfo, RunRow

# Of the tables. What the records hold has a version of its own: see `log`.
TABLES_VERSION = 2
PAGE = 512
STATUSES = ("running", "interrupted", "paused", "stopped", "failed", "done")


class Lease(ABC):
    """The ownership of one run. It ends with `release`, or at once when its process dies or its connection is lost.

    `sequence` is that of the next record. Two owners cannot both insert it, whatever became of the lock.
    Of the requests to cancel the run, the first `earlier_cancels` were aimed at earlier owners.
    """

    def __init__(self, place: str, number: int) -> None:
        self.number = number
        self.sequence = 0
        self.earlier_cancels = 0
        self._place = place
        self._releasing = threading.Lock()
        self._released = False

    def append(self, entry: bytes, *, status: str | None = None, durable: bool = True) -> bool:
        """Commit an entry, with the run's new status if there is one, or raise and commit neither.

        Return whether this owner has been asked to cancel. An entry that is not `durable` may be lost in a power
        cut, until a later one that is.
        """
        if self._released:
            raise RunBusyError(f"this owner has given up its run in {self._place}, and cannot write to it")
        cancels = self._commit(Append(self.number, Record.of(self.sequence, entry), status, durable or bool(status)))
        self.sequence += 1
        return cancels > self.earlier_cancels

    def is_cancelled(self) -> bool:
        """Ask the store whether this owner has been asked to cancel. Any thread may, even during an `append`."""
        return not self._released and self._cancels() > self.earlier_cancels

    def release(self) -> None:
        with self._releasing:
            if not self._released:
                self._released = True
                self._unlock()

    @abstractmethod
    def erase(self) -> None:
        """Remove the run and its records."""

    @abstractmethod
    def _commit(self, append: Append) -> int:
        """Return the run's `cancels`. Raise `errors.overtaken` if the record's place is filled."""

    @abstractmethod
    def _cancels(self) -> int: ...

    @abstractmethod
    def _unlock(self) -> None: ...


class Store(ABC):
    """Every method may be called from any thread, and reports a failure as a `StoreError`.

    A run has an id, which is the user's, and a number, which is never used again. `place` is fit to be shown.
    Reading writes nothing: tables of an older version are read as they are, and the first write migrates them.
    """

    place: str

    def create(
        self,
        run_id: str,
        name: str,
        header: bytes,
        entry: bytes,
        *entries: bytes,
        status: str = "running",
        metadata: Mapping[str, Any] | None = None,
    ) -> Lease:
        """Add a run with all of its entries in one commit, and own it. Raise `RunExistsError` if the id is taken."""
        records = [Record.of(sequence, data) for sequence, data in enumerate((header, entry, *entries))]
        lease = self._create(Creation(run_id, name, status, encode(metadata), digests(metadata), records))
        lease.sequence = len(records)
        return lease

    def info(self, run_id: str) -> RunInfo:
        """Raise `UnknownRunError` if there is no such run."""
        found = self._infos([self._row(run_id)])
        return found[0] if found else self.info(run_id)

    def runs(
        self, *, status: str | None = None, metadata: Mapping[str, Any] | None = None, limit: int | None = None
    ) -> list[RunInfo]:
        """Return the runs that have this status and every pair of this metadata, oldest first.

        `limit` keeps the newest of them, which are still listed oldest first.
        """
        if status is not None and status not in STATUSES:
            raise PipelineValueError(f"status must be one of {', '.join(STATUSES)}, not {status!r}")
        if limit is not None:
            _require_count("limit", limit)
        if status in ("running", "interrupted"):  # Only their locks tell these apart.
            rows = self._newest("running", digests(metadata), None)
        else:
            rows = self._newest(status, digests(metadata), None if limit is None else min(limit, 2**62))
        return [info for info in self._infos(rows) if status in (None, info.status)][:limit][::-1]

    def acquire(self, run_id: str) -> Lease:
        """Own a run, writing nothing. Raise `UnknownRunError` or `RunBusyError`."""
        lease = self._own(self._row(run_id).number, run_id)
        try:
            lease.earlier_cancels = lease._cancels()
            lease.sequence = self._length(lease.number)
            self._require_begun(run_id, lease.number, lease.sequence)
        except BaseException:
            lease.release()
            raise
        return lease

    def request_cancel(self, run_id: str) -> bool:
        """Ask a run's present owner to stop, and return whether it is running. No later owner hears of it."""
        row = self._row(run_id)
        return row.status == "running" and bool(self._owned([row.number])) and self._count_cancel(row.number)

    def read(self, run_id: str, *, start: int = 0) -> Iterator[bytes]:
        """Yield a run's records from the sequence number `start` on, each checked for damage. The header is 0."""
        _require_count("start", start)
        number, sequence, more = self._row(run_id).number, start, start < 2**31
        while more:
            page = self._page(number, sequence)
            for record in page:
                if not isinstance(data := record[2], bytes) or record != Record.of(sequence, data):
                    raise errors.damaged(self.place, f"entry {sequence} of run {run_id!r} is missing or altered")
                sequence += 1
                yield data
            more = len(page) == PAGE
        self._require_begun(run_id, number, sequence)

    def delete(self, run_id: str) -> None:
        """Remove a run. Raise `UnknownRunError` or `RunBusyError`."""
        lease = self._own(self._row(run_id).number, run_id)
        try:
            lease.erase()
        finally:
            lease.release()

    @abstractmethod
    def close(self) -> None: ...

    def _require_begun(self, run_id: str, number: int, length: int) -> None:
        if length < 2:
            if self._row(run_id).number != number:  # It was deleted meanwhile, and another run has its id.
                raise errors.busy(run_id)
            raise errors.damaged(self.place, f"run {run_id!r} has no entries")

    def _row(self, run_id: str) -> RunRow:
        if not isinstance(run_id, str):
            raise PipelineTypeError(f"a run's id is a string, such as `run.id`, not {run_id!r}")
        row = self._find(run_id) if run_id.isprintable() else None  # No run has another, and a driver may refuse it.
        if row is None:
            raise errors.unknown(self.place, run_id)
        return row

    def _infos(self, rows: list[RunRow]) -> list[RunInfo]:
        running = {row.number: row.id for row in rows if row.status == "running"}
        ownerless = running.keys() - self._owned(list(running)) if running else set()
        # Each may have ended in good order since, or been deleted.
        again = {row.number: row for row in self._rows([running[number] for number in ownerless])} if ownerless else {}
        infos = []
        for row in rows:
            if row.number not in ownerless:
                infos.append(self._info(row))
            elif (now := again.get(row.number)) is not None:
                died = (now.status, now.updated) == (row.status, row.updated)
                infos.append(self._info(now._replace(status="interrupted") if died else now))
        return infos

    def _info(self, row: RunRow) -> RunInfo:
        try:
            metadata = json.loads(row.metadata)
        except (ValueError, TypeError):
            raise errors.damaged(self.place, f"the metadata of run {row.id!r} is not JSON") from None
        return RunInfo(row.id, row.name, row.status, row.created, row.updated, metadata)

    @abstractmethod
    def _create(self, creation: Creation) -> Lease:
        """Raise `errors.taken` if the id is."""

    @abstractmethod
    def _find(self, run_id: str) -> RunRow | None: ...

    @abstractmethod
    def _rows(self, run_ids: list[str]) -> list[RunRow]:
        """Return the rows of those of these runs that exist, in any order."""

    @abstractmethod
    def _newest(self, status: str | None, pairs: list[str], limit: int | None) -> list[RunRow]:
        """Return the rows with this stored status and all these digests of metadata, newest first."""

    @abstractmethod
    def _owned(self, numbers: list[int]) -> set[int]:
        """Return those of these runs that have an owner, or all of them if the locks cannot be seen from here."""

    @abstractmethod
    def _own(self, number: int, run_id: str) -> Lease:
        """Lock a run, or raise `errors.busy` or `errors.read_only`."""

    @abstractmethod
    def _count_cancel(self, number: int) -> bool:
        """Add one to a run's `cancels` if its stored status is "running", and return whether it was."""

    @abstractmethod
    def _length(self, number: int) -> int:
        """Return the sequence number that follows a run's last record."""

    @abstractmethod
    def _page(self, number: int, start: int) -> list[Any]:
        """Return the fields of up to `PAGE` records of a run, in order, from the sequence number `start` on."""


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise PipelineTypeError(f"{name} must be a whole number, not {value!r}")
    if value < 0:
        raise PipelineValueError(f"{name} must be 0 or more, not {value}")
