"""What a compound statement of a flow keeps while it is open.

A block that `holds` cannot be stored, so the statements inside it run as one step, which is committed when it ends.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Sequence
from typing import Any

from dataflow.store.values.tracked import Indexed

# The iterators over sequences. Each says where it stands, in `__reduce__`.
_POSITIONED = {
    *(type(iter(one)) for one in ([0], (0,), "", "é", b"", bytearray(), range(0), range(2**64), deque([0]))),
    *(type(reversed(one)) for one in ([0], (0,), deque([0]))),
    itertools.count,
}


class Block:
    """The subject of a `match`, and the base of the other blocks. `line` is that of the statement."""

    __slots__ = ("holds", "line", "value")

    def __init__(self, value: Any, line: int = 0, holds: bool = False) -> None:
        self.value = value
        self.line = line
        self.holds = holds


class Cursor(Block):
    """The iterator of a `for`. A loop over the cursor goes on with it, and does not ask it for an iterator again."""

    __slots__ = ()

    def __iter__(self) -> Any:
        return self.value

    __aiter__ = __iter__


class Manager(Block):
    """An open context manager: its exit method, and what it gave when it was entered."""

    __slots__ = ("exit",)

    def __init__(self, value: Any, line: int, exit: Any) -> None:
        super().__init__(value, line, holds=True)
        self.exit = exit

    def take(self) -> Any:
        value, self.value = self.value, None
        return value


class Pending(Block):
    """How control was leaving when it came to a handler or a `finally`: `why`, with a result or an exception.

    `name` is the local of an `except ... as`, which is unbound when the block closes. An exception that is `fatal`
    ends the step whatever the handlers say: only `finally` clauses and context managers see it.
    """

    __slots__ = ("is_fatal", "name", "why")

    def __init__(self, why: str, value: Any = None, name: str | None = None, is_fatal: bool = False) -> None:
        # If an interruption were stored, a resumed run would be interrupted again.
        super().__init__(value, holds=is_fatal or (why == "raise" and not isinstance(value, Exception)))
        self.why = why
        self.name = name
        self.is_fatal = is_fatal


def iterator_of(items: Any) -> Any:
    """`Sequence.__iter__` only goes by index, but in a generator, which could not be stored."""
    return iter(Indexed(items) if getattr(type(items), "__iter__", None) is Sequence.__iter__ else items)


def sequence_of(held: Any) -> Any:
    """Return what an iterator's `__reduce__` means by an argument."""
    return held.items if type(held) is Indexed else held


def is_positioned(iterator: Any) -> bool:
    """Return whether an iterator goes through sequences, so that they and an index are all its state."""
    kind = type(iterator)
    if kind is enumerate or kind is zip:
        inner = iterator.__reduce__()[1]
        return all(map(is_positioned, inner[:1] if kind is enumerate else inner))
    if kind is _BY_INDEX:
        return all(isinstance(sequence_of(one), Sequence) for one in iterator.__reduce__()[1])
    return kind in _POSITIONED


_BY_INDEX = type(iter(Indexed(())))
