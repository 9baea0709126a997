"""What the tokens of one call share. It is enough to read a run; an `Execution` moves it."""

from __future__ import annotations

import os
from typing import Any

from dataflow.errors import StoreError
from dataflow.graph import Graph
from dataflow.graph.callees import Callee, Compiled
from dataflow.graph.statements import Enter, Routine
from dataflow.runtime.budget import Budget, Meter
from dataflow.runtime.flows.activation import routine_of
from dataflow.runtime.flows.resources import Resources
from dataflow.runtime.state.generators import refuse_generators
from dataflow.runtime.state.keys import Keys
from dataflow.runtime.state.program import LinkedNode, Program


class RunState:
    """A run's id, program and meter. `interrupted` has the tokens whose step was told to stop, and has no result."""

    def __init__(self, graph: Graph, run_id: str | None = None, budget: Budget | None = None) -> None:
        self.graph = graph
        self.program = refuse_generators(Program(graph))
        self.id = os.urandom(8).hex() if run_id is None else run_id
        self.meter = Meter(budget)
        self.store_errors: list[StoreError] = []
        self.interrupted: set[object] = set()
        self.is_over = False
        self.stateful: dict[int, Any] = {}  # The objects with a state that flows have called, by id.
        self.deps: Any = None
        self.resources = Resources()
        self.keys = Keys()
        self.migrations: frozenset[str] = frozenset()  # As in `log.Replay`.
        self._flows: dict[Routine, Program] = {}
        if type(enter := graph.nodes[graph.start].action) is Enter:
            self._flows[enter.routine] = self.program

    def link(self, callee: Callee, caller: LinkedNode) -> Program:
        """Return the program of a flow or a pipeline that a node calls. A pipeline may have changed since last time."""
        if not isinstance(callee.target, Compiled):
            prefixes = f"{caller.id}/", f"{caller.program.graph.name}/"
            return refuse_generators(Program(callee.target._own_graph(), *prefixes))
        routine = routine_of(callee.target)
        if routine not in self._flows:
            self._flows.setdefault(routine, Program(callee.target._bound_graph(callee.target)))
        return self._flows[routine]
