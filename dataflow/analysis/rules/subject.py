"""What the rules read: loops with their verdicts, and the graph that they are in."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from dataflow.analysis.cost.expressions import reported
from dataflow.analysis.logic.relation import Relation
from dataflow.analysis.reasons import no_limit_found, reason
from dataflow.analysis.report import Finding, LoopReport, Remark, Role, Severity
from dataflow.analysis.verdicts import Outcome
from dataflow.graph import Graph, Node, Position

_ADVICE = {
    "while": "count the passes and stop at a limit, as `for attempt in range(10):` does",
    "for": "count the passes and stop at a limit, or go through `range(10)`",
    "recursion": "pass on a depth that each call raises by one, and stop at a limit",
    "langgraph": "count the passes in the state, and have the router leave at a limit",
}


class Flaw(Enum):
    STILL = "nothing in the loop advances {counter}"
    SKIPPED = "{counter} does not advance on every pass"
    RESET = "{counter} can be set back for ever"
    OVERSHOT = "{counter} can step past its limit without meeting it"
    IGNORED = "the loop can go on after {counter} has passed its limit"


class Excerpt(NamedTuple):
    text: str
    position: Position


@dataclass(frozen=True)
class Cap:
    """A cap that a witness gets round. `step` and `reset` are the loop's first statements to write the counter so."""

    counter: str
    flaw: Flaw
    comparison: Excerpt
    step: Excerpt | None = None
    reset: Excerpt | None = None

    @property
    def message(self) -> str:
        return self.flaw.value.format(counter=f"`{self.counter}`")


class ApparentLimit(NamedTuple):
    """What seems to hold a loop that has no proof.

    `limit` is the test that does, as it is written: empty if none does, and None if that is not known.
    """

    limit: str | None = None
    off_by_default: str = ""  # The default that switches it off, as in "`limit` is None".
    remarks: Sequence[Remark] = ()  # On the limits that hold only some passes.
    is_data: bool = False  # It is held by a list or a source that runs out.


class Cutoff(NamedTuple):
    """A recursion limit of some `steps` that ends a run before a cycle has made the `passes` that its cap allows."""

    steps: int
    position: Position
    steps_a_pass: int
    passes: int


@dataclass
class CheckedLoop:
    """One loop with its verdict. What is costly to find is a cached property, to be assigned or overridden."""

    name: str
    origin: str
    position: Position | None
    outcome: Outcome
    is_statement: bool = False  # It is written as a Python loop, and not wired as a graph.
    has_tests: bool = False  # It is tested before its body, as a bare cycle is not.
    test_is_constant: bool = False

    @cached_property
    def agent(self) -> str | None:
        """The name of a model, agent or tool that the loop calls."""
        return None

    @cached_property
    def waits_for_input(self) -> bool:
        """Whether each pass waits for a person, or for a request to serve."""
        return False

    @cached_property
    def is_duplicate(self) -> bool:
        """Whether another function of the same recursion is the one to warn about."""
        return False

    @cached_property
    def retries(self) -> bool:
        """Whether the loop goes on only because something failed."""
        return False

    @cached_property
    def role(self) -> Role:
        if self.waits_for_input:
            return "interactive"
        return "retry" if self.retries else "agent" if self.agent else "data"

    @cached_property
    def apparent_limit(self) -> ApparentLimit:
        return ApparentLimit()

    @property
    def limit(self) -> str | None:
        return self.apparent_limit.limit

    @cached_property
    def missing_cap(self) -> str:
        """What to say of a library's loop that has no cap."""
        return ""

    @property
    def fix(self) -> str:
        """How to give it a cap."""
        if self.origin in _ADVICE:
            return _ADVICE[self.origin]
        return "give the loop `max_loop=`" if self.has_tests else "cap a node of the cycle with `.limit()`"

    @cached_property
    def cap(self) -> Cap | None:
        """The cap that the witness gets round, if its author meant it to end the loop."""
        return None

    @cached_property
    def cutoff(self) -> Cutoff | None:
        return None

    @cached_property
    def witness(self) -> list[Remark]:
        """The pass that can repeat, as lines of source. With a `cap`, the last is its message at its comparison."""
        return []

    @cached_property
    def cycle(self) -> list[str]:
        """The ids of the graph's nodes that the witness passes."""
        return []

    @property
    def is_costly_and_unproved(self) -> bool:
        return self.outcome.verdict in ("unknown", "unbounded") and self.role in ("agent", "retry")

    def obstacle(self, relation: Relation) -> str:
        """Say why the verdict is `unknown`."""
        return no_limit_found(relation)

    @cached_property
    def report(self) -> LoopReport:
        outcome, position = self.outcome, self.position or Position("", 0)
        return LoopReport(
            name=self.name,
            path=position.path,
            line=position.line,
            origin=self.origin,
            verdict=outcome.verdict,
            bound=reported(outcome.bound),
            reason=reason(outcome, self.cap.message if self.cap else "", self.obstacle),
            assumes=outcome.assumes,
            witness=self.witness,
            cycle=self.cycle,
            role=self.role,
            limit=self.limit if self.is_costly_and_unproved else "",
        )

    def finding(
        self, rule: str, severity: Severity, message: str, label: str, help: str, related: Sequence[Remark] = ()
    ) -> Finding:
        path, line, column = self.position or Position("", 0)
        return Finding(rule, severity, path, line, column, message, help, list(related), label)


@dataclass
class Subject:
    """Some loops; and unless they are a function's, their graph and the nodes of it that a run can reach."""

    loops: Sequence[CheckedLoop]
    graph: Graph | None = None
    reached: Set[str] = frozenset()
    reads_a_setting: Callable[[Node], bool] = lambda node: True  # Whether a node's guard does. That excuses a branch.
