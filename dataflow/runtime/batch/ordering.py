"""Feed a pool from the inputs as it has room, and hand on its results in the order of the inputs."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any, NamedTuple, Protocol

from dataflow.errors import CodecError
from dataflow.runtime.batch.runner import Batch, Outcome

# How many results may wait behind a slow one, for each run that a pool holds at the least.
BACKLOG = 32


class Task(NamedTuple):
    number: int
    run_id: str
    x: Any


class Pool(Protocol):
    def room(self) -> int:
        """Return how many tasks it should hold at once."""

    def backlog(self) -> int:
        """Return how many results may wait behind a slow one before no more runs are started."""

    def submit(self, task: Task) -> None:
        """Take a task, and a copy of its input as it is now."""

    def collect(self) -> list[tuple[int, Outcome]]:
        """Wait for some tasks to end, and return their numbers and outcomes. It may return none."""

    def close(self) -> None:
        """Stop what is unfinished."""


def in_order(
    batch: Batch, make_pool: Callable[[], Pool], inputs: Iterable[Any], tell: Callable[[Outcome], None], *, lazy: bool
) -> Generator[Outcome, None, None]:
    """Yield each input's outcome. `tell` hears of each as it ends. If `lazy`, only so many are held at once.

    An error in reading `inputs` is raised in its place, after the outcomes of those before it.
    """
    source = iter(inputs)
    ready: dict[int, Outcome] = {}
    taken = given = 0
    exhausted, unreadable = False, None
    with closing(make_pool()) as pool:
        while not exhausted or given < taken:
            room, backlog = pool.room(), pool.backlog()
            ended: list[tuple[int, Outcome]] = []
            while not exhausted and taken - given - len(ready) < room and not (lazy and len(ready) > backlog):
                try:
                    x = next(source)
                except Exception as error:
                    exhausted, unreadable = True, None if isinstance(error, StopIteration) else error
                    break
                try:
                    pool.submit(Task(taken, batch.run_id(taken, x), x))
                except CodecError as error:
                    ended.append((taken, batch.failure(f"{batch.name}-{taken}", x, error)))
                taken += 1
            if not ended and taken - given > len(ready):
                ended = pool.collect()
            for number, outcome in ended:
                ready[number] = outcome
                tell(outcome)
            while given in ready:
                yield ready.pop(given)
                given += 1
    if unreadable is not None:
        raise unreadable
