"""What a store is: for each run a header and a log of entries, both opaque bytes, and at most one owner."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from dataflow.errors import RunBusyError


class RunInfo(NamedTuple):
    """A stored run. Times are seconds since the epoch.

    `status` is that of its last call, or "running" while it has an owner, or "interrupted" if the owner died.
    """

    id: str
    name: str
    status: str
    created: float
    updated: float


class Lease(Protocol):
    """The ownership of one run. It ends with `release`, or at once when its process dies or its connection is lost."""

    def append(self, entry: bytes, *, status: str | None = None, durable: bool = True) -> None:
        """Commit an entry, with the run's new status if there is one, or raise and commit neither.

        It fails if anyone else has appended since the lease began. An entry that is not `durable` may
        be lost in a power cut, until a later one that is.
        """

    def release(self) -> None: ...


class Store(Protocol):
    """Every method may be called from any thread, and reports a failure as a `StoreError`."""

    def create(self, run_id: str, name: str, header: bytes, entry: bytes) -> Lease:
        """Add a running run with its first entry, and own it. Raise `RunExistsError` if the id is taken."""

    def acquire(self, run_id: str) -> Lease:
        """Own a run, writing nothing. Raise `UnknownRunError` or `RunBusyError`."""

    def info(self, run_id: str) -> RunInfo:
        """Raise `UnknownRunError` if there is no such run."""

    def read(self, run_id: str) -> Iterator[bytes]:
        """Yield a run's header and then its entries, each checked for damage."""

    def runs(self) -> list[RunInfo]:
        """Return every run, oldest first."""

    def delete(self, run_id: str) -> None:
        """Remove a run. Raise `UnknownRunError` or `RunBusyError`."""

    def close(self) -> None: ...


def busy(run_id: str) -> RunBusyError:
    return RunBusyError(f"run {run_id!r} is running already, and a run has one owner. Wait for it, or end its process.")
