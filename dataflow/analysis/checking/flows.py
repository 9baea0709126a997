"""Check a flow in memory. Its loops are proved from its function's source, as any function's are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dataflow.analysis.checking.statements import check_code
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.report import LoopReport, Report
from dataflow.graph import Graph, Position
from dataflow.graph.statements import Enter
from dataflow.syntax.known import Function, Method, Partial
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Scope

NO_SOURCE = "its source cannot be read, or has changed since it was imported"


def is_a_flow(graph: Graph) -> bool:
    return isinstance(graph.nodes[graph.start].action, Enter)


def source_of(graph: Graph, reader: LiveReader) -> Scope | None:
    """Return the `def` of a flow, if that still compiles to the code in memory."""
    action = graph.nodes[graph.start].action
    assert isinstance(action, Enter)
    known = reader.describe(action.func)
    if not isinstance(known, Function | Method | Partial):  # An object whose `__call__` is the flow.
        known = reader.member(type(action.func), "__call__") or known
    while isinstance(known, Method | Partial):
        known = known.func
    return known.scope if isinstance(known, Function) else None


def check_flow(graph: Graph, reader: LiveReader, model_calls: Iterable[str] = ()) -> Report:
    """Return a verdict for each loop of a flow's graph, and then for its recursion."""
    scope = source_of(graph, reader)
    found = check_code(code_of(scope), graph, reader.project, model_calls, reader) if scope else Report()
    decided = {loop.name: loop for loop in found.loops}
    loops = [
        decided.get(name)
        or LoopReport(name, *(loop.position or Position("", 0))[:2], "flow", "unknown", None, NO_SOURCE)
        for name, loop in graph.loops.items()
    ]
    return replace(found, loops=loops + [loop for loop in found.loops if loop.origin != "flow"])
