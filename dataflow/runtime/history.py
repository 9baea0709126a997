"""Read stored runs without owning them."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Any, NamedTuple, cast, get_args

from dataflow.errors import RunError
from dataflow.graph import Graph
from dataflow.runtime.journal import bookmark_of
from dataflow.runtime.results import Run, Visit, innermost, summarise
from dataflow.runtime.run_state import RunState
from dataflow.runtime.tokens import Branch, Dump, Status, visit_key
from dataflow.store import RunInfo, log, open_store
from dataflow.store.codec import decode, require_codec


class History(NamedTuple):
    """What can be told of a stored run without its pipeline. `labels` has each node's label by id."""

    info: RunInfo
    labels: dict[str, str]
    steps: list[Visit]
    stopped_at: tuple[str, ...]
    cost: float
    error: str | None


def read_history(place: object, run_id: str) -> History:
    with closing(open_store(place)) as store:
        stored = log.replay(store, run_id)
        steps = [Visit(*row) for row in log.visits(store, run_id)]
    stopped_at = _standing(stored) if stored.stopped_at is None else stored.stopped_at
    return History(stored.info, stored.header.labels, steps, tuple(stopped_at), stored.cost, stored.error)


def read_questions(place: object, run_id: str) -> dict[str, Any]:
    """Return a run's open questions by key, to be shown. It needs neither the pipeline nor its classes."""
    with closing(open_store(place)) as store:
        stored = log.replay(store, run_id)
    limits = {name for role, name, loop in stored.header.nodes.values() if role == "cap" and name != loop}
    questions = {}
    for branch, (_, _, asked, node, counters, *_) in _dumps(stored).items():
        if asked:
            passes = [count for name, count in counters.items() if name not in limits]
            questions[visit_key(run_id, node, passes, branch)] = asked[0]
    return questions


def read_run(graph: Graph, place: str | os.PathLike[str], run_id: str, codec: Any) -> Run:
    """Return a stored run as it was last committed."""
    with closing(open_store(place)) as store:
        stored = log.replay(store, run_id)
    state = RunState(graph, run_id)
    root = bookmark_of(stored, state, require_codec(codec)).open(state)
    if stored.info.status in get_args(Status):
        root.status = cast(Status, stored.info.status)
    run = summarise(root)
    if stored.stopped_at is not None:
        run.stopped_at = tuple(stored.stopped_at)
    run.error = None if stored.error is None else RunError(stored.error)
    run.store = place
    return run


def _dumps(stored: log.Replay) -> dict[Branch, Dump]:
    return {branch: decode(stored.trees[branch], {}, to_show=True) for branch in sorted(stored.trees)}


def _standing(stored: log.Replay) -> list[str]:
    """Return the nodes of the tokens that were under way at the last commit."""
    nodes = {branch: node for branch, (_, _, _, node, *_) in _dumps(stored).items()}
    return innermost({branch: node for branch, node in nodes.items() if stored.header.nodes[node][0] != "join"})
