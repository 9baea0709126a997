"""What a run gives back: plain data, with no reference to the graph."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from dataflow.errors import RunError
from dataflow.runtime.budget import StopReason
from dataflow.runtime.names import ByLoop
from dataflow.runtime.resume.edit_detection import StoredValueBaseline, ValueBaseline
from dataflow.runtime.resume.snapshots import Snapshot
from dataflow.runtime.signals import Status
from dataflow.runtime.state.program import describe
from dataflow.runtime.state.tokens import Branch, Token, visible
from dataflow.typevars import Value


class LoopResult(NamedTuple):
    """A loop's latest entry. Until it ends, `exit` is `None` and `iterations` counts its finished passes."""

    iterations: int = 0
    exit: str | None = None


class Visit(NamedTuple):
    """One step of a stored run: a token at a node.

    `counters` has the `i` of each open loop, by path. `edge` is the index in `graph.edges` of the edge
    that the token left by, or `None` if the node raised. The nodes of a flow or a pipeline that was called are not in
    the run's graph: their `edge` is an index in their own. An edge that an upgrade has removed is -1.
    """

    node: str
    counters: Mapping[str, int]
    branch: tuple[int, ...]
    edge: int | None
    seconds: float


@dataclass(eq=False, repr=False)
class Run(Generic[Value]):
    """The outcome of `run` or `resume`. Its totals cover the whole run, across resumes.

    Attributes:
        value: The result; in an unfinished run, `x` as it stands, which in a flow is a dict of its live locals.
        loops: A `LoopResult` for every loop, by path or by bare name.
        questions: What each waiting `Ask` asks, by key.
        error: What a failed run raised.
        cost: The sum of what `metered` clients and `spend` reported, as are the `tokens`.
        stop_reason: Which limit of its budget stopped the run, or "cancelled".
        edge_counts: How often each edge was taken, by index in `graph.edges`.
        node_seconds: The time spent in each node that was reached, by id.
        stopped_at: The ids of the nodes where an unfinished run paused, stopped or failed.
        store: Where the run is kept, if anywhere.
    """

    id: str
    status: Status
    value: Value
    loops: Mapping[str, LoopResult]
    questions: dict[str, Any]
    error: BaseException | None
    cost: float
    edge_counts: tuple[int, ...]
    node_seconds: dict[str, float]
    stopped_at: tuple[str, ...]
    store: str | os.PathLike[str] | None = None
    tokens: int = 0
    stop_reason: StopReason | None = None
    _snapshot: Snapshot | None = None
    _baseline: ValueBaseline | None = None

    @property
    def steps(self) -> Sequence[Visit]:
        """Every visit in the order of commit, read from the store now. Empty if the run has no store."""
        if self.store is None:
            return ()
        from dataflow.store import log, open_store

        with closing(open_store(self.store)) as store:
            return [Visit(*row) for row in log.visits(store, self.id)]

    def value_at(self, n: int) -> Any:
        """Return the value just after the visit `steps[n]` of a stored run. Visit 0 is the start, and has the input.

        In a branch that is the branch's value, and in a flow a dict of its live locals.
        """
        if self.store is None:
            raise RunError(f"run {self.id!r} has no store, so its earlier values are gone. Run it with store=.")
        from dataflow.runtime.timeline import moment_at, value_of
        from dataflow.store import open_store

        given = (
            self._baseline
            if isinstance(self._baseline, StoredValueBaseline)
            else StoredValueBaseline(None, False, {}, 0)
        )
        with closing(open_store(self.store)) as store:
            return value_of(moment_at(store, self.id, n), given.codec, to_show=given.is_only_shown)

    def __repr__(self) -> str:
        detail = self.error if self.status == "failed" else self.questions if self.status == "paused" else self.value
        return f"<Run {self.id!r} {self.status}: {reprlib.repr(detail)}>"


def summarise(root: Token) -> Run:
    """Return the run that a root token stands for."""
    run, program = root.run, root.run.program
    tokens = list(root.family())
    loops = dict.fromkeys(run.graph.loops, LoopResult())
    for token in tokens:
        loops.update({name: LoopResult(*ended) for name, ended in token.ended.items()})
        loops.update({name: LoopResult(count) for name, count in token.loops().items()})
    interrupted = root.error is not None and not isinstance(root.error, Exception)
    usage = run.meter.total()
    return Run(
        id=run.id,
        status="stopped" if interrupted else root.status,
        value=visible(*root.sites()[0][:2]),
        loops=ByLoop(loops),
        questions={token.key(): token.asked[0] for token in tokens if token.asked},
        error=None if interrupted else root.error,
        cost=usage.cost,
        tokens=usage.tokens,
        edge_counts=tuple([linked_edge.taken for linked_edge in program.edges]),
        node_seconds={node: linked_node.seconds for node, linked_node in program.nodes.items() if linked_node.seconds},
        stopped_at=() if root.status == "done" else stopped_at(tokens),
    )


def add_note(root: Token) -> None:
    """Note on the error of a failed run where it was raised."""
    error = root.error
    if not isinstance(error, Exception):
        return
    token = root
    while token.fork and (inner := [b for _, b in sorted(token.fork.branches.items()) if b.error is error]):
        token = inner[0]
    note = f"in {describe(token.at.node)}"
    if token.at is token.home:
        note += ", copying x for a branch (copy= sets how)"
    note += "".join(f", iteration {count} of loop {name!r}" for name, count in reversed(token.loops().items()))
    if token.branch:
        note += f", branch {'.'.join(map(str, token.branch))}"
    # An exception that is a frozen dataclass takes no note, and must still reach the caller.
    with suppress(AttributeError, TypeError):
        if note not in getattr(error, "__notes__", ()):
            error.add_note(note)


def innermost(unfinished: Mapping[Branch, str]) -> list[str]:
    """Return where a run stands, given the node of each unfinished branch: a fork is left out for those in it."""
    parents = {branch[:-1] for branch in unfinished if branch}
    return list(dict.fromkeys(node for branch, node in unfinished.items() if branch not in parents))


def stopped_at(tokens: list[Token]) -> tuple[str, ...]:
    unfinished = [token for token in tokens if token.home is None or token.at is not token.home.join]
    return tuple(innermost({token.branch: token.sites()[0].at.node.id for token in unfinished}))
