"""Who owns which run of an SQLite store: one byte of a side file for each run, locked by its owner.

The kernel drops a lock when its process dies, so there is no lease to wait out. It counts locks by process,
and drops them all when any descriptor of the file closes, so a process must have one `Locks` for a file.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

_HELD = (errno.EACCES, errno.EAGAIN)


class Locks:
    """Not safe for threads by itself. Byte 0 guards the making of the store; runs count from 1."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._ours: set[int] = set()

    def take(self, number: int) -> bool:
        """Lock a run, and return whether it was free."""
        if number in self._ours or not self._try(number, os.F_TLOCK):
            return False
        self._ours.add(number)
        return True

    def release(self, number: int) -> None:
        self._try(number, os.F_ULOCK)
        self._ours.discard(number)

    def is_held(self, number: int) -> bool:
        return number in self._ours or (os.path.exists(self._path) and not self._try(number, os.F_TEST))

    @contextmanager
    def making(self) -> Iterator[None]:
        self._try(0, os.F_LOCK)
        try:
            yield
        finally:
            self._try(0, os.F_ULOCK)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _try(self, number: int, command: int) -> bool:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        os.lseek(self._descriptor, number, os.SEEK_SET)
        try:
            os.lockf(self._descriptor, command, 1)
        except OSError as error:
            if error.errno in _HELD:
                return False
            raise
        return True
