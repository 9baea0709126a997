"""What the tokens of one call share. It is enough to read a run; an `Execution` moves it."""

from __future__ import annotations

import os

from dataflow.errors import StoreError
from dataflow.graph import Graph
from dataflow.graph.callees import Callee, Compiled
from dataflow.graph.statements import Enter, Routine
from dataflow.runtime.budget import Budget
from dataflow.runtime.flows.activation import routine_of
from dataflow.runtime.flows.resources import Resources
from dataflow.runtime.program import Program, Station


class RunState:
    """A run's id, budget and tallies. `cost` is what this call spent, and `earlier_cost` what those before it did."""

    def __init__(self, graph: Graph, run_id: str | None = None, budget: Budget | None = None) -> None:
        self.graph = graph
        self.program = Program(graph)
        self.id = os.urandom(8).hex() if run_id is None else run_id
        self.budget = budget
        self.store_errors: list[StoreError] = []
        self.cost = self.earlier_cost = 0.0
        self.resources = Resources()
        self._flows: dict[Routine, Program] = {}
        if type(enter := graph.nodes[graph.start].action) is Enter:
            self._flows[enter.routine] = self.program

    def link(self, callee: Callee, caller: Station) -> Program:
        """Return the program of a flow or a pipeline that a node calls. A pipeline may have changed since last time."""
        if not isinstance(callee.target, Compiled):
            return Program(callee.target._own_graph(), f"{caller.id}/", f"{caller.program.graph.name}/")
        routine = routine_of(callee.target)
        if routine not in self._flows:
            self._flows.setdefault(routine, Program(callee.target._bound_graph(callee.target)))
        return self._flows[routine]
