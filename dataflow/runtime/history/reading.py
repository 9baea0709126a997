"""Read stored runs without owning them."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Any, NamedTuple, cast, get_args

from dataflow.errors import RunError
from dataflow.graph import Graph
from dataflow.runtime.budget import StopReason
from dataflow.runtime.checkpoints.entries import snapshot_of
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.flows.descriptions import shown
from dataflow.runtime.history.changes import changes
from dataflow.runtime.names import ByLoop
from dataflow.runtime.results import LoopResult, Run, Visit, innermost, summarise
from dataflow.runtime.resume.edit_detection import StoredValueBaseline
from dataflow.runtime.signals import Status
from dataflow.runtime.state.keys import Keys, Place
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.serialization import Dump
from dataflow.runtime.state.tokens import Branch
from dataflow.store import RunInfo, log, open_store
from dataflow.store.values.codec import decode, require_codec
from dataflow.store.values.forms import Codec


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
    graphs: list[log.Header | log.Change] = [*stored.called.values(), *stored.changes, stored.header]
    labels = {node: label for graph in graphs for node, label in graph.labels.items()}
    # A pipeline that several statements call has its labels under the first of them.
    labels = {step.node: step.node for step in steps} | labels
    return History(
        stored.info, labels, steps, tuple(stopped_at), stored.cost, stored.error, stored.tokens, stored.stop_reason
    )


def read_changes(place: object, run_id: str) -> list[list[str]]:
    """Return what each visit did to the value, as lines of text."""
    with closing(open_store(place)) as store:
        return changes(store, run_id)


def read_questions(place: object, run_id: str) -> dict[str, Any]:
    """Return a run's open questions by key, to be shown. It needs neither the pipeline nor its classes."""
    with closing(open_store(place)) as store:
        stored = log.replay(store, run_id)
    return _questions(stored, _dumps(stored, {}))


def read_run(graph: Graph | None, place: str | os.PathLike[str], run_id: str, codec: Any) -> Run:
    """Return a stored run as it was last committed. With no graph, text stands in for what needs its code."""
    codec = require_codec(codec)
    with closing(open_store(place)) as store:
        stored = log.replay(store, run_id)
    status = cast(Status, stored.info.status if stored.info.status in get_args(Status) else "stopped")
    if graph is None:
        run = _without_code(stored, status, codec)
        are_locals = status != "done" and next(iter(stored.header.nodes)).endswith("/(start)")
    else:
        state = RunState(graph, run_id)
        snapshot = snapshot_of(stored, state, codec)
        root = snapshot.open(state)
        root.status = status
        run, are_locals = summarise(root), type(root.sites()[0].value) is Activation
    run._baseline = StoredValueBaseline(None if status == "done" else run.value, are_locals, codec, stored.length)
    if graph is None:
        run._baseline.is_only_shown = True
    elif not snapshot.is_provisional:
        run._baseline.snapshot = snapshot
    if stored.stopped_at is not None:
        run.stopped_at = tuple(stored.stopped_at)
    run.error = None if stored.error is None else RunError(stored.error)
    run.store, run.stop_reason = place, cast(StopReason | None, stored.stop_reason)
    return run


def _without_code(stored: log.Replay, status: Status, codec: Codec) -> Run:
    dumps = _dumps(stored, codec)
    loops = {loop: LoopResult() for _, _, loop in stored.header.nodes.values() if loop is not None}
    innermost_graph: dict[Branch, tuple[log.Header, str]] = {}
    for branch, (_, _, _, _, counters, ended, _, *rest) in dumps.items():
        loops.update({name: LoopResult(*end) for name, end in ended.items()})
        header, prefix = innermost_graph[branch[:-1]] if branch else (stored.header, "")
        for _, opened, _, digest in [(None, counters, None, None), *(rest[0] if rest else ())]:
            if digest is not None:
                caller, header = next(iter(header.nodes)).removesuffix("(start)"), stored.called[digest]
                prefix = "" if next(iter(header.nodes)).endswith("/(start)") else caller
            limits = _limits(header)
            loops.update({prefix + name: LoopResult(i) for name, i in opened.items() if name not in limits})
        innermost_graph[branch] = header, prefix
    values, frames = dumps[()][0], dumps[()][6]
    totals = stored.cost, stored.edge_counts, stored.node_seconds, tuple(_standing(stored))
    questions = _questions(stored, dumps)
    run = Run(stored.info.id, status, values[2 * len(frames)], ByLoop(loops), questions, None, *totals)
    run.tokens = stored.tokens
    return run


def _limits(header: log.Header) -> set[str]:
    return {name for role, name, loop in header.nodes.values() if role == "cap" and name != loop}


def _questions(stored: log.Replay, dumps: dict[Branch, Dump]) -> dict[str, Any]:
    limits, questions = _limits(stored.header), {}
    for branch, (_, _, asked, node, counters, _, _, *rest) in dumps.items():
        if asked:
            place = Place(node, [count for name, count in counters.items() if name not in limits])
            questions[rest[1] if rest else f"{stored.info.id}:{Keys().of([place], branch)}"] = asked[0]
    return questions


def _dumps(stored: log.Replay, codec: Codec) -> dict[Branch, Dump]:
    return {branch: decode(tree, codec, to_show=True, external=shown) for branch, tree in sorted(stored.trees.items())}


def _standing(stored: log.Replay) -> list[str]:
    """Return the nodes of the tokens that were under way at the last commit."""
    dumps = _dumps(stored, {})
    calling = {branch for branch, dumped in dumps.items() if dumped[7:] and dumped[7]}
    # The branches of a graph that was called stand, for the run's own graph, where the call does.
    outer = [branch for branch in dumps if not any(branch[:depth] in calling for depth in range(len(branch)))]
    nodes = {branch: dumps[branch][3] for branch in outer}
    return innermost({branch: node for branch, node in nodes.items() if stored.header.nodes[node][0] != "join"})
