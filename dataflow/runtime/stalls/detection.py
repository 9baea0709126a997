"""Notice that the keys of a loop's passes repeat.

A history has a fixed size and is never changed, so a token's histories are saved by keeping a reference to them.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from dataflow.errors import PipelineTypeError, PipelineValueError

# The most keys in a cycle that is noticed.
LONGEST_CYCLE = 5


class History(NamedTuple):
    """What is remembered of the passes since a loop was entered, or since it last stalled.

    Attributes:
        digests: Of the latest keys, newest first.
        streaks: For a cycle of 1, 2... keys: how many keys in a row have equalled the one a cycle before.
        since: The passes since the last stall, if there was one.
    """

    digests: tuple[bytes, ...] = ()
    streaks: tuple[int, ...] = ()
    since: int | None = None

    def after(self, digest: bytes | None) -> History:
        """Return the history with one more pass. One that has no digest is unlike any other."""
        since = None if self.since is None else self.since + 1
        if digest is None:
            return History(since=since)
        before = zip(self.digests, (*self.streaks, 0), strict=False)
        streaks = tuple(streak + 1 if earlier == digest else 0 for earlier, streak in before)
        return History((digest, *self.digests)[:LONGEST_CYCLE], streaks, since)

    def period(self, repeats: int) -> int | None:
        """Return the length of the shortest cycle that has just come `repeats` times in a row, if any has."""
        return next((size for size, streak in enumerate(self.streaks, 1) if streak >= (repeats - 1) * size), None)

    def is_relapse(self, repeats: int, period: int) -> bool:
        """Return whether a stall is the last one going on: fewer than `repeats` passes lie between the two."""
        return self.since is not None and self.since - repeats * period < repeats


class Watcher(NamedTuple):
    """Whose a history is. It ends with the entry of `counter`, in the graph that is `depth` calls down.

    `call` tells apart the calls of `watch`, and is empty for a `Stall`.
    """

    depth: int
    counter: str | None
    call: str = ""


Histories = Mapping[Watcher, History]


def digest_of_key(key: Any) -> bytes | None:
    """Return a key's digest, or nothing if it cannot be compared with another."""
    from dataflow.runtime.stalls.digests import Opaque, digest

    try:
        return digest(key)
    except Opaque as opaque:
        _warn_once(str(opaque))
        return None


@cache
def _warn_once(kind: str) -> None:
    import logging

    logging.getLogger("dataflow").warning(
        "No stall can be noticed in a value that holds a %s, whose contents cannot be read. "
        "Give Stall(key=) or watch() only the part that shows progress.",
        kind,
    )


def require_repeats(repeats: Any, place: str) -> int:
    """Return `repeats` as an integer, or raise."""
    try:
        count = int(operator.index(repeats))
    except TypeError:
        raise PipelineTypeError(f"{place}: repeats must be an integer, not {repeats!r}") from None
    if count < 2:
        raise PipelineValueError(f"{place}: repeats must be at least 2, not {repeats!r}. The first time counts.")
    return count
