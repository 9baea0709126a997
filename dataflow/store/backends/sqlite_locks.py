"""Who owns which run of an SQLite store: one byte of a side file for each run, locked by its owner.

The kernel drops a lock when its process dies, so there is no lease to wait out. A POSIX lock also goes when
the process closes any descriptor of the file, as an operator does that searches or copies the store's folder.
Linux has locks that belong to one descriptor, and those are used where they exist.
"""

from __future__ import annotations

import errno
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

if sys.platform != "win32":
    import fcntl

_HELD = (errno.EACCES, errno.EAGAIN)
_BY_DESCRIPTOR = sys.platform == "linux"
_FLOCK = struct.Struct("hhqqi0q")
# Where each connection holds a read lock, to say that the log and its index are in use: suffix, start, length.
_IN_USE = (("", 0x4000_0002, 510), ("-shm", 128, 1))

_ALL: WeakSet[Locks] = WeakSet()


class Locks:
    """Only `release` is safe for threads by itself. Byte 0 is the turn to write; runs count from 1."""

    def __init__(self, store: str) -> None:
        self._store = store
        self._path = f"{store}-lock"
        self._descriptors: dict[int, int] = {}  # By the flags that each was opened with.
        self._pins: list[int] = []
        self._ours: set[int] = set()
        _ALL.add(self)

    def take(self, number: int) -> bool:
        """Lock a run, and return whether it was free."""
        if number in self._ours or not self._try(number, os.F_TLOCK):
            return False
        self._ours.add(number)
        return True

    def release(self, number: int) -> None:
        if number in self._ours and self._descriptors:
            self._try(number, os.F_ULOCK)
        self._ours.discard(number)

    def is_held(self, number: int) -> bool:
        """Return whether a run is locked, or may be for all that this user is allowed to see."""
        try:
            return number in self._ours or not self._try(number, os.F_TEST)
        except FileNotFoundError:
            return False
        except PermissionError:
            return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep other processes from writing.

        SQLite's own lock is not enough: an operator can lose it, and before version 3.51.3 a commit that races
        with another process's checkpoint can corrupt the file (the "WAL-reset bug").
        """
        try:
            self._try(0, os.F_LOCK)
            yield
        finally:
            self._try(0, os.F_ULOCK)

    def pin_log(self, *, index: bool = True) -> None:
        """Double SQLite's own locks, which are POSIX ones. Without them the next process to leave deletes our log."""
        if sys.platform == "linux":
            for suffix, start, length in _IN_USE if index else _IN_USE[:1]:
                with suppress(FileNotFoundError):
                    self._pins.append(os.open(self._store + suffix, os.O_RDONLY))
                    fcntl.fcntl(self._pins[-1], fcntl.F_OFD_SETLKW, _FLOCK.pack(fcntl.F_RDLCK, 0, start, length, 0))

    def unpin_log(self) -> None:
        for descriptor in self._pins:
            _lock_descriptor(descriptor, os.F_ULOCK, 0, 0)

    def close_pins(self) -> None:
        """Call it only once SQLite has closed the store, as it ends SQLite's locks too."""
        while self._pins:
            os.close(self._pins.pop())

    def close(self) -> None:
        self.close_pins()
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _try(self, number: int, command: int) -> bool:
        flags = os.O_RDONLY if command == os.F_TEST else os.O_RDWR | os.O_CREAT
        if flags not in self._descriptors:
            self._descriptors[flags] = os.open(self._path, flags, 0o666)
        descriptor = self._descriptors[flags]
        try:
            if _BY_DESCRIPTOR:
                return _lock_descriptor(descriptor, command, number, 1)
            if command == os.F_TEST:
                os.lseek(descriptor, number, os.SEEK_SET)
                os.lockf(descriptor, command, 1)
            else:  # With no seek, as threads share the descriptor.
                operations = {os.F_LOCK: fcntl.LOCK_EX, os.F_TLOCK: fcntl.LOCK_EX | fcntl.LOCK_NB}
                fcntl.lockf(descriptor, operations.get(command, fcntl.LOCK_UN), 1, number)
        except OSError as error:
            if error.errno in _HELD:
                return False
            raise
        return True


def _lock_descriptor(descriptor: int, command: int, start: int, length: int) -> bool:
    """Do a command of `lockf` with the locks of Linux. Return False if a test finds the bytes locked."""
    assert sys.platform == "linux"
    operation = {os.F_LOCK: fcntl.F_OFD_SETLKW, os.F_TEST: fcntl.F_OFD_GETLK}.get(command, fcntl.F_OFD_SETLK)
    kind = fcntl.F_UNLCK if command == os.F_ULOCK else fcntl.F_WRLCK
    found = _FLOCK.unpack(fcntl.fcntl(descriptor, operation, _FLOCK.pack(kind, 0, start, length, 0)))[0]
    return command != os.F_TEST or bool(found == fcntl.F_UNLCK)


def _disown() -> None:
    """A forked child shares its parent's descriptors, and would keep their locks alive after the parent's death."""
    for locks in _ALL:
        locks.close()


if _BY_DESCRIPTOR:
    os.register_at_fork(after_in_child=_disown)
