"""Find the value after each visit of a stored run.

A commit holds a token after all the visits since the last. So a visit has the value of its own commit if nothing that
could change it came later, that of the commit before if nothing that could has come yet, and otherwise none.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dataflow.errors import PipelineTypeError, PipelineValueError, RunError
from dataflow.runtime.flows.descriptions import shown
from dataflow.runtime.state.serialization import CALLS, FRAMES, VALUES
from dataflow.store import Store, log
from dataflow.store.values.codec import Tree, decode
from dataflow.store.values.delta import apply
from dataflow.store.values.forms import Codec

# The statements of a flow that bind nothing and call nothing.
_IDLE = re.compile(r".*/(if|while|in|break|continue|finally|match)\(\)(#\d+)?")
_NO_STEP = re.compile(
    r".*/(\(\.\.\.\)|\(start\)|(for|if|while|in|except|match|case|return|raise|end-of-\w+)\(\))(#\d+)?"
)


class Moment(NamedTuple):
    """A run just after a visit: its first `length` records, and where in a token's tree the visit's value is.

    `depth` counts the calls that the token was inside. `is_new` unless an earlier visit has left the same value.
    """

    length: int
    branch: log.Branch
    tree: Tree
    depth: int
    slot: int
    is_new: bool

    @property
    def value_tree(self) -> Tree:
        return self.tree[VALUES][1 + self.slot]


def moments(store: Store, run_id: str) -> Iterator[Moment | None]:
    """Yield a moment for each of `run.steps`, or `None` for a visit whose value was never committed."""
    trees = log.Trees()
    depths: dict[log.Branch, int] = {}
    called: dict[str, log.Header] = {}
    with log.understanding(run_id):
        header, entries = log.open_run(store, run_id)
        for sequence, entry in enumerate(entries, 1):
            if entry.change is not None:
                header, trees = entry.change.header, log.Trees()
            called.update(entry.called)
            earlier = trees.get(entry.visits[0][2]) if entry.visits else None
            for branch, patch in entry.moves:
                trees.move(branch, apply(trees.base(branch), patch))
                depths[branch] = depths[branch[:-1]] + len(_calls(trees[branch[:-1]])) if branch else 0
            if not entry.moves:  # These visits raised, and left the run as it was.
                for _, _, branch, _, _ in entry.visits:
                    tree = trees.get(branch)
                    yield tree and _moment(sequence + 1, branch, tree, depths[branch], 0, False)
            elif entry.visits:
                branch = entry.visits[0][2]
                graphs = [header, *called.values()]
                yield from _of_commit(entry.visits, sequence, earlier, trees, depths[branch], graphs, called)


def _of_commit(
    rows: list[log.Row],
    sequence: int,
    earlier: Tree,
    trees: log.Trees,
    floor: int,
    graphs: list[log.Header],
    called: dict[str, log.Header],
) -> Iterator[Moment | None]:
    branch = rows[0][2]
    tree, kinds = trees[branch], [_kind(row[0], graphs) for row in rows]
    # Version 1 gave no commit to a guard that only compares.
    kinds = [kind if kind != "guard" else "idle" if "work" in kinds[i:] else "work" for i, kind in enumerate(kinds)]
    # A step's functions begin a commit, so a step that comes later in one has called none.
    changes = [kind == "work" or (kind == "step" and "work" not in kinds[:i]) for i, kind in enumerate(kinds)]
    changes = [one and (kinds[i] == "work" or not any(changes[:i])) for i, one in enumerate(changes)]
    last = max((i for i, one in enumerate(changes) if one), default=-1)
    first = next((i for i, kind in enumerate(kinds) if changes[i] or kind == "enter"), len(rows))
    digests = [digest for prefix in range(len(branch) + 1) for *_, digest in _calls(trees[branch[:prefix]])]
    for index, (node, *_) in enumerate(rows):
        if index < first and earlier is not None:
            yield _moment(sequence, branch, earlier, floor, 0, False)
            continue
        up = kinds[index + 1 :].count("enter") if index >= last else 0
        if index < last or up > len(_calls(tree)):
            yield None
            continue
        moment = _moment(sequence + 1, branch, tree, floor, up, index == last or kinds[index] == "enter")
        graph = called[digests[moment.depth - 1]] if moment.depth else graphs[0]
        # Otherwise the call that it was in has returned, or the next statement is under way.
        yield moment if _own_id(node, graph) and not _is_midway(moment.value_tree) else None


def _moment(length: int, branch: log.Branch, tree: Tree, floor: int, up: int, is_new: bool) -> Moment:
    """Return the moment of the graph that is `up` calls out from the token's innermost."""
    frames = [len(tree[FRAMES]) - 1, *(len(steps) for _, _, steps, _ in _calls(tree))]
    frames = frames[: len(frames) - up]
    return Moment(length, branch, tree, floor + len(frames) - 1, 2 * sum(frames) + len(frames) - 1, is_new)


def _calls(tree: Tree) -> list[Any]:
    calls: list[Any] = decode(tree[CALLS], {}) if len(tree) > CALLS else []
    return calls


def _own_id(node: str, graph: log.Header) -> str | None:
    """A pipeline that a flow calls has the calling statement's id before those of its nodes."""
    if node in graph.nodes:
        return node
    is_called = next(iter(graph.labels)) not in graph.nodes
    return own if is_called and (own := node.rpartition("/")[2]) in graph.nodes else None


def _kind(node: str, graphs: list[log.Header]) -> str:
    """Return "idle" for a node that cannot change the value, "enter" for a call's start, "step", "guard" or "work"."""
    exact = [graph for graph in reversed(graphs) if node in graph.labels]
    graph = next((one for one in (*exact, *reversed(graphs)) if _own_id(node, one)), None)
    if graph is None:
        return "work"
    role, label = graph.nodes[_own_id(node, graph) or node][0], graph.labels.get(node, "")
    if role == "statement":
        return "idle" if (_IDLE.fullmatch(node) and ":=" not in label) or label.startswith("for _ in ") else "work"
    if role == "start":
        return "idle" if graph is graphs[0] else "enter"
    if role in ("condition", "break"):
        return "guard"
    return "idle" if role == "cap" else "step" if role in ("step", "end of step", "stall test") else "work"


def _is_midway(value: Tree) -> bool:
    return type(value) is list and value[:2] == ["external", "locals"] and value[-1] is not None


def moment_at(store: Store, run_id: str, n: Any) -> Moment:
    """Return the moment after `run.steps[n]`, or raise."""
    try:
        index = operator.index(n)
    except TypeError:
        raise PipelineTypeError(f"a visit is given by its index in run.steps, not by {n!r}") from None
    count = len(visits := log.visits(store, run_id))
    if not -count <= index < count:
        known = f"from 0 to {count - 1}" if count else "and it has none yet"
        raise PipelineValueError(f"run {run_id!r} has no visit {index}. Visits count as in run.steps, {known}.")
    index %= count
    node, _, branch, _, _ = visits[index]
    # A flow is committed after its steps. One that calls nothing stands with the checkpoint before it.
    is_step, earlier = not _NO_STEP.fullmatch(node), None
    for at, moment in enumerate(moments(store, run_id)):
        is_own = moment is not None and moment.branch == branch[: len(moment.branch)]
        earlier = moment if is_own and at <= index else earlier
        if moment is not None and is_own and at >= index:
            return moment if at == index or is_step else earlier or moment
    if earlier is None or is_step:
        raise RunError(f"the value of run {run_id!r} after visit {index} has not been stored. Give an earlier visit.")
    return earlier


def value_of(moment: Moment, codec: Codec, *, to_show: bool) -> Any:
    """Return a moment's value. If it is only `to_show`, text stands in for what cannot be rebuilt."""
    values = ["list", moment.tree[VALUES]]  # A reference is a way from the root of the tree.
    return decode(values, codec, to_show=to_show, external=shown)[0][moment.slot]
