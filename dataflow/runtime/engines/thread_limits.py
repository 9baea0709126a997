"""Hold the sync work of an async fork to as many threads as a sync run would give it."""

from __future__ import annotations

import asyncio
from contextvars import ContextVar


class Lane:
    """One branch of a fork. It takes one of the fork's `seats` while it, or any branch inside it, has a thread.

    So the branches of an inner fork, which may wait for each other, never compete for an outer seat.
    """

    def __init__(self, seats: asyncio.Semaphore) -> None:
        self._outer = current_lane()
        self._seats = seats
        self._users = 0
        self._entering = asyncio.Lock()
        self.loop = asyncio.get_running_loop()

    async def __aenter__(self) -> None:
        if self._outer is not None:
            await self._outer.__aenter__()
        try:
            async with self._entering:
                if not self._users:
                    await self._seats.acquire()
                self._users += 1
        except BaseException:
            if self._outer is not None:
                await self._outer.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            self._seats.release()
        if self._outer is not None:
            await self._outer.__aexit__()


LANE: ContextVar[Lane] = ContextVar("dataflow.lane")


def current_lane() -> Lane | None:
    """Return the lane of the running task. An operator's own event loop, in its thread, starts afresh."""
    lane = LANE.get(None)
    return lane if lane is not None and lane.loop is asyncio.get_running_loop() else None
