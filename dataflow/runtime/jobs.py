"""One call of `run` or `resume`, from its arguments to its `Run`, on either engine."""

from __future__ import annotations

from typing import Any

from dataflow.graph import Graph
from dataflow.runtime.budget import Budget
from dataflow.runtime.engines import SyncEngine, drive
from dataflow.runtime.execution import Execution
from dataflow.runtime.results import Run, add_note, summarise
from dataflow.runtime.tokens import Token
from dataflow.runtime.traversal import traverse


def call(graph: Graph, x: Any = None) -> Any:
    """Return the result of a graph on `x`: what `p(x)` does."""
    execution = Execution(graph, SyncEngine(), bare=True)
    root = Token(execution, execution.program.stations[graph.start], x)
    drive(traverse(root))
    if root.error is not None:
        add_note(root)
        raise execution.engine.interruption or root.error
    return root.value


def run(graph: Graph, x: Any = None, budget: Budget | None = None) -> Run:
    execution = Execution(graph, SyncEngine(), budget=budget)
    root = Token(execution, execution.program.stations[graph.start], x)
    drive(traverse(root))
    if root.error is not None:
        add_note(root)
        raise execution.engine.interruption or root.error
    return summarise(root)
