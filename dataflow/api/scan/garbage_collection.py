"""Keep Python's garbage collector off syntax trees and lowered code: walking them costs as much as making them."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_COLLECT_AFTER = 1_000_000  # New objects between two automatic collections.
_WORTH_PROMOTING = 25_000
_NEVER = 1_000_000_000  # Older objects are left to `Collector`.
# Blocks of memory, of about 80 bytes. A heap is collected once it has this many, and has grown by half.
_SMALL_HEAP = 4_000_000
_GROWTH = 1.5
_FROZEN_BY_PYTHON = 1_000  # 3.12 freezes a few hundred objects of its own.


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Have the garbage collector run seldom, unless the caller or another thread has seen to that."""
    before = gc.get_threshold()
    raised = 0 < before[0] < _COLLECT_AFTER
    if raised:
        gc.set_threshold(_COLLECT_AFTER, _NEVER, _NEVER)
    try:
        yield
    finally:
        if raised:
            _promote_new_objects()  # Or the next allocation would have them all examined.
            gc.set_threshold(*before)


class Collector:
    """Trees, code and facts are dismantled, so little garbage has cycles, and that can wait until the heap is large."""

    def __init__(self) -> None:
        self._ceiling = max(_SMALL_HEAP, sys.getallocatedblocks() * _GROWTH)

    def pause(self) -> None:
        """Call it between two pieces of work."""
        new, collections, _ = gc.get_count()
        if (new > _WORTH_PROMOTING or collections) and sys.getallocatedblocks() > self._ceiling:
            gc.collect()
            self._ceiling = max(_SMALL_HEAP, sys.getallocatedblocks() * _GROWTH)
        _promote_new_objects()


def _promote_new_objects() -> None:
    """Move all objects to the oldest generation unexamined, unless that would undo the program's own `gc.freeze`."""
    if gc.get_count()[0] > _WORTH_PROMOTING and gc.get_freeze_count() < _FROZEN_BY_PYTHON:
        gc.freeze()
        gc.unfreeze()
