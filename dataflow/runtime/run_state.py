"""What the tokens of one call share. It is enough to read a run; an `Execution` moves it."""

from __future__ import annotations

import os

from dataflow.errors import StoreError
from dataflow.graph import Graph
from dataflow.runtime.budget import Budget
from dataflow.runtime.program import Program


class RunState:
    """A run's id, budget and tallies. `cost` is what this call spent, and `earlier_cost` what those before it did."""

    def __init__(self, graph: Graph, run_id: str | None = None, budget: Budget | None = None) -> None:
        self.graph = graph
        self.program = Program(graph)
        self.id = os.urandom(8).hex() if run_id is None else run_id
        self.budget = budget
        self.store_errors: list[StoreError] = []
        self.cost = self.earlier_cost = 0.0
