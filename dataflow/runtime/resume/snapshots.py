"""Put an unfinished run back on its graph, with the answers that it waits for."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from dataflow.errors import ResumeError
from dataflow.runtime.budget import Budget, Usage
from dataflow.runtime.flows.resources import Resources
from dataflow.runtime.state.keys import Keys
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.serialization import Dump, Structures, called_graphs, dump, restore
from dataflow.runtime.state.structure import Structure, require_same, structure_of
from dataflow.runtime.state.tokens import Branch, Token
from dataflow.runtime.upgrades.options import Upgrade
from dataflow.runtime.upgrades.upgrader import Upgrader


class Missing(Enum):
    """The defaults of `answer=` and `value=`, since `None` may be either."""

    ANSWER = "no answer"
    VALUE = "no value"


@dataclass
class Snapshot:
    """Where a run stands, and its totals so far. A run from a batch also has its own operators' `states`.

    `called` has the structures of the graphs that it is inside. In one that `is_provisional`, resources are not made.
    One that was moved to changed code has its `upgrader`.
    """

    structure: Structure
    dumps: Mapping[Branch, Dump]
    called: Structures
    status: str
    usage: Usage
    budget: Budget | None
    edge_counts: Sequence[int]
    node_seconds: Mapping[str, float]
    keys: Keys = field(default_factory=Keys)
    migrations: frozenset[str] = frozenset()
    resources: Resources | None = None
    upgrader: Upgrader | None = None
    taken: bool = False
    states: Mapping[str, Any] | None = None
    is_provisional: bool = False

    @classmethod
    def of(cls, root: Token, status: str) -> Snapshot:
        run, program = root.run, root.run.program
        return cls(
            structure_of(run.graph),
            {token.branch: dump(token) for token in root.family()},
            {
                digest: structure_of(called.graph)
                for token in root.family()
                for digest, called in called_graphs(token.sites(token.floor)).items()
            },
            status,
            run.meter.total(),
            run.meter.lasting_budget,
            [linked_edge.taken for linked_edge in program.edges],
            {node: linked_node.seconds for node, linked_node in program.nodes.items()},
            run.keys,
            run.migrations,
        )

    def upgraded(self, run: RunState, upgrade: Upgrade | None, upgrader: Upgrader | None = None) -> Snapshot:
        """Return the same place in the graph of `run`. A loader has begun the work if it gives its `upgrader`."""
        if upgrade is None:
            return self
        upgrader = upgrader or Upgrader(upgrade, run, self.structure, self.called, self.keys)
        dumps, called, keys = upgrader.move(self.dumps)
        counts, seconds = upgrader.totals(self.edge_counts, self.node_seconds)
        moved = replace(self, structure=structure_of(run.graph), dumps=dumps, called=called, keys=keys)
        return replace(moved, edge_counts=counts, node_seconds=seconds, upgrader=upgrader)

    def open(self, run: RunState) -> Token:
        """Return the root token, on the program of `run`."""
        require_same(self.structure, run.graph, run.id)
        run.meter.carry_over(self.usage, self.budget)
        run.keys, run.migrations, run.resources = self.keys, self.migrations, self.resources or run.resources
        for linked_edge, count in zip(run.program.edges, self.edge_counts, strict=True):
            linked_edge.taken = count
        for node, seconds in self.node_seconds.items():
            run.program.nodes[node].seconds = seconds
        root = restore(run, self.dumps, self.called)
        if self.status == "failed":
            # Its retries were used up, and whoever resumes it wants them afresh.
            for token in root.family():
                for frame in (frame for site in token.sites() for frame in site.frames):
                    frame.failures = 0
        return root

    def require_untaken(self, run_id: str) -> None:
        if self.taken:
            raise ResumeError(f"this Run of {run_id!r} was resumed already. Resume the Run that that call returns.")

    def take(self, run_id: str) -> None:
        """Become the one caller that goes on from here: values are not copied, so there is no second."""
        with _TAKING:
            self.require_untaken(run_id)
            self.taken = True


_TAKING = threading.Lock()


def match_answers(root: Token, answer: Any, answers: Mapping[str, Any] | None) -> list[tuple[Token, Any]]:
    """Return each answer with the token that waits for it."""
    waiting = {token.key(): token for token in root.family() if token.asked}
    listing = f"Its open questions have the keys {', '.join(map(repr, waiting))}." if waiting else "It asks nothing."
    subject = f"run {root.run.id!r}"
    if answer is not Missing.ANSWER:
        if answers is not None:
            raise ResumeError("give answer= or answers=, not both")
        if not waiting:
            raise ResumeError(f"{subject} has no question to answer. Resume it without an answer.")
        if len(waiting) > 1:
            raise ResumeError(f"{subject} has {len(waiting)} questions, so give answers={{key: value}}. {listing}")
        answers = dict.fromkeys(waiting, answer)
    if answers is None:
        return []
    if not isinstance(answers, Mapping):
        raise ResumeError(f"answers is a {type(answers).__name__}. Give a mapping: {{key: value}}. {listing}")
    for key in answers:
        if key not in waiting:
            raise ResumeError(f"{subject} has no open question with the key {key!r}. {listing}")
    return [(waiting[key], value) for key, value in answers.items()]
