"""What goes into a store and comes out of it."""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple, Self


class _Listed(NamedTuple):
    id: str
    name: str
    status: str
    created: float
    updated: float


class RunInfo(_Listed):
    """A stored run. Times are seconds since the epoch.

    `status` is that of its last call, or "running" while it has an owner, or "interrupted" if the owner died.
    `metadata` is an attribute and no item, as programs unpack and hash the other five.
    """

    _metadata: dict[str, Any] | None = None

    def __new__(
        cls, id: str, name: str, status: str, created: float, updated: float, metadata: dict[str, Any] | None = None
    ) -> Self:
        info = super().__new__(cls, id, name, status, created, updated)
        info._metadata = metadata
        return info

    @property
    def metadata(self) -> dict[str, Any]:
        return self._metadata or {}

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, metadata={self.metadata!r})"

    def _asdict(self) -> dict[str, Any]:
        return {**super()._asdict(), "metadata": self.metadata}

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**{**self._asdict(), **changes})


class RunRow(NamedTuple):
    """A run as its table has it. `metadata` is JSON, and `cancels` counts the requests to cancel it, ever."""

    number: int
    id: str
    name: str
    status: str
    created: float
    updated: float
    metadata: str
    cancels: int


class Record(NamedTuple):
    """The checksum starts from the sequence number, so it also finds a record that is out of its place."""

    sequence: int
    checksum: int
    data: bytes

    @classmethod
    def of(cls, sequence: int, data: bytes) -> Record:
        return cls(sequence, zlib.crc32(data, sequence), data)


class Creation(NamedTuple):
    """The write that adds a run, and locks it before anyone can see it. Its result is the run's number."""

    id: str
    name: str
    status: str
    metadata: str
    digests: list[str]
    records: list[Record]


class Append(NamedTuple):
    """The write that adds a record to a run. Its result is the run's `cancels`."""

    number: int
    record: Record
    status: str | None
    durable: bool


Write = Creation | Append
