"""Put an unfinished run back on its graph, with the answers that it waits for."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from dataflow.errors import ResumeError
from dataflow.runtime.run_state import RunState
from dataflow.runtime.structure import Structure, require_same, structure_of
from dataflow.runtime.tokens import Branch, Dump, Token, restore


class Missing(Enum):
    """The default of `answer=`, since `None` is an answer."""

    ANSWER = "no answer"


@dataclass
class Bookmark:
    """Where a run stands, and its tallies so far. A run from a batch also has its own operators' `states`."""

    structure: Structure
    dumps: Mapping[Branch, Dump]
    status: str
    cost: float
    edge_counts: Sequence[int]
    node_seconds: Mapping[str, float]
    taken: bool = False
    states: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, root: Token, status: str) -> Bookmark:
        run, program = root.run, root.run.program
        return cls(
            structure_of(run.graph),
            {token.branch: token.dump() for token in root.family()},
            status,
            run.earlier_cost + run.cost,
            [arc.taken for arc in program.arcs],
            {node: station.seconds for node, station in program.stations.items()},
        )

    def open(self, run: RunState) -> Token:
        """Return the root token, on the program of `run`."""
        require_same(self.structure, run.graph, run.id)
        run.earlier_cost = self.cost
        for arc, count in zip(run.program.arcs, self.edge_counts, strict=True):
            arc.taken = count
        for node, seconds in self.node_seconds.items():
            run.program.stations[node].seconds = seconds
        root = restore(run, self.dumps)
        if self.status == "failed":
            # Its retries were used up, and whoever resumes it wants them afresh.
            for token in root.family():
                for frame in token.frames:
                    frame.failures = 0
        return root

    def take(self, run_id: str) -> None:
        """Become the one caller that goes on from here: values are not copied, so there is no second."""
        with _TAKING:
            if self.taken:
                raise ResumeError(f"this Run of {run_id!r} was resumed already. Resume the Run that that call returns.")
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
