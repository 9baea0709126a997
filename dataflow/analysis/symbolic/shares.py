"""The work that the attempts on one state graph may take between them. It counts steps, and never time."""

from __future__ import annotations

from dataflow.analysis import limits

# A step is one expression or node of a walk. These take about as long as one:
SOLVER_UNITS = 600
HEAP_ENTRIES = 16

# Steps for a graph, and for each of its nodes. In published graphs, proofs begin their last walk within 3,500.
PROOF_STEPS, PROOF_STEPS_PER_NODE = 4_000, 100
# The same for a search that leaves most of the code out. It succeeds soon or never.
SKETCH_STEPS, SKETCH_STEPS_PER_NODE = 2_000, 50


class Share:
    """Once it is spent, no closer look begins. A walk under way may go on to twice the share."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.spent = 0

    @classmethod
    def for_proof(cls, nodes: int) -> Share:
        return cls(PROOF_STEPS + PROOF_STEPS_PER_NODE * nodes)

    @classmethod
    def for_sketch(cls, nodes: int) -> Share:
        return cls(SKETCH_STEPS + SKETCH_STEPS_PER_NODE * nodes)

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.steps

    @property
    def for_walk(self) -> int:
        """The most steps of the next walk."""
        return 2 * self.steps - self.spent

    @property
    def for_solver(self) -> int:
        """The most units of the next search. Every loop gets a brief one, whatever the others took."""
        return max(limits.BRIEF_WORK, min(limits.SOLVER_WORK, (self.steps - self.spent) * SOLVER_UNITS))
