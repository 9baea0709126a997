"""Keep Python's garbage collector off syntax trees: they have no cycles, and walking them costs as much as parsing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# New objects between two automatic collections, and those that make one worth while between two proofs.
_COLLECT_AFTER = 1_000_000
_WORTH_COLLECTING = 700_000
_NEVER = 1_000_000_000  # What outlives the check of a file is trees, and those are freed without the collector.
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
            spare_new_objects()  # Or the next allocation would have them all examined.
            gc.set_threshold(*before)


def collect_if_worthwhile(generation: int) -> None:
    new, collections, _ = gc.get_count()
    if new > _WORTH_COLLECTING or (generation and collections):
        gc.collect(generation)


def spare_new_objects() -> None:
    """Move all objects to the oldest generation unexamined, unless that would undo the program's own `gc.freeze`."""
    if gc.get_count()[0] > _WORTH_COLLECTING // 28 and gc.get_freeze_count() < _FROZEN_BY_PYTHON:
        gc.freeze()
        gc.unfreeze()
