"""Read stored runs without owning them."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Any, NamedTuple, cast, get_args

from dataflow.errors import RunError
from dataflow.graph import Graph
from dataflow.runtime.budget import StopReason
from dataflow.runtime.dumps import Dump
from dataflow.runtime.flows.loading import shown
from dataflow.runtime.journal import bookmark_of
from dataflow.runtime.results import Run, Visit, innermost, summarise
from dataflow.runtime.run_state import RunState
from dataflow.runtime.signals import Status
from dataflow.runtime.tokens import Branch, place_key, visit_key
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
    tokens: int
    stop_reason: str | None


def read_history(place: object, run_id: str) -> History:
    with closing(open_store(place)) as store:
        stored = log.replay(store, run_id)
        steps = [Visit(*row) for row in log.visits(store, run_id)]
    stopped_at = _standing(stored) if stored.stopped_at is None else stored.stopped_at
    labels = {
        node: label for header in (*stored.called.values(), stored.header) for node, label in header.labels.items()
    }
    return History(
        stored.info, labels, steps, tuple(stopped_at), stored.cost, stored.error, stored.tokens, stored.stop_reason
    )


def read_questions(place: object, run_id: str) -> dict[str, Any]:
    """Return a run's open questions by key, to be shown. It needs neither the pipeline nor its classes."""
    with closing(open_store(place)) as store:
        stored = log.replay(store, run_id)
    limits = {name for role, name, loop in stored.header.nodes.values() if role == "cap" and name != loop}
    questions = {}
    for branch, (_, _, asked, node, counters, _, _, *rest) in _dumps(stored).items():
        if asked:
            passes = [count for name, count in counters.items() if name not in limits]
            questions[rest[1] if rest else visit_key(run_id, place_key(node, passes), branch)] = asked[0]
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
    run.store, run.stop_reason = place, cast(StopReason | None, stored.stop_reason)
    return run


def _dumps(stored: log.Replay) -> dict[Branch, Dump]:
    return {branch: decode(stored.trees[branch], {}, to_show=True, external=shown) for branch in sorted(stored.trees)}


def _standing(stored: log.Replay) -> list[str]:
    """Return the nodes of the tokens that were under way at the last commit."""
    dumps = _dumps(stored)
    calling = {branch for branch, dumped in dumps.items() if dumped[7:] and dumped[7]}
    # The branches of a graph that was called stand, for the run's own graph, where the call does.
    outer = [branch for branch in dumps if not any(branch[:depth] in calling for depth in range(len(branch)))]
    nodes = {branch: dumps[branch][3] for branch in outer}
    return innermost({branch: node for branch, node in nodes.items() if stored.header.nodes[node][0] != "join"})
