"""Read stored runs without owning them."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Any, NamedTuple, cast, get_args

from dataflow.errors import RunError
from dataflow.graph import Graph
from dataflow.runtime.engines import SyncEngine
from dataflow.runtime.execution import Execution
from dataflow.runtime.journal import bookmark_of
from dataflow.runtime.results import Run, Visit, summarise
from dataflow.runtime.tokens import Status
from dataflow.store import RunInfo, log, open_store
from dataflow.store.codec import require_codec


class History(NamedTuple):
    """What can be told of a stored run without its pipeline. `labels` has each node's label by id."""

    info: RunInfo
    labels: dict[str, str]
    steps: list[Visit]
    stopped_at: tuple[str, ...]
    cost: float
    error: str | None


def read_steps(place: object, run_id: str) -> list[Visit]:
    with closing(open_store(place)) as store:
        return [Visit(*row) for row in log.visits(store, run_id)]


def read_history(place: object, run_id: str) -> History:
    with closing(open_store(place)) as store:
        stored = log.replay(store, run_id)
        steps = read_steps(place, run_id)
    return History(stored.info, stored.header.labels, steps, tuple(stored.stopped_at or ()), stored.cost, stored.error)


def read_run(graph: Graph, place: str | os.PathLike[str], run_id: str, codec: Any) -> Run:
    """Return a stored run as it was last committed."""
    with closing(open_store(place)) as store:
        stored = log.replay(store, run_id)
    execution = Execution(graph, SyncEngine(), run_id)
    root = bookmark_of(stored, execution, require_codec(codec)).open(execution)
    if stored.info.status in get_args(Status):
        root.status = cast(Status, stored.info.status)
    run = summarise(root)
    if stored.stopped_at is not None:
        run.stopped_at = tuple(stored.stopped_at)
    run.error = None if stored.error is None else RunError(stored.error)
    run.store = place
    return run
