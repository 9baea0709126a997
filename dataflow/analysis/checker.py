"""Check one graph, of whichever kind."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dataflow.analysis.report import Report
from dataflow.graph import Graph
from dataflow.graph.channels import StateModel
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Scope
from dataflow.syntax.names import Names


class Checker:
    """Checks the graphs that were read with `names`; or live graphs, if there are none.

    Each kind's machinery is imported when the first of that kind is met.
    """

    def __init__(self, names: Names | None = None, model_calls: Iterable[str] = ()) -> None:
        self._names = names
        self._model_calls = tuple(model_calls)

    def check(self, graph: Graph, *, operators: bool = True) -> Report:
        """With `operators`, a live graph's loops are followed by those in the code that it runs."""
        if isinstance(graph.context, StateModel):
            from dataflow.analysis.checking.state_graphs.checking import check_state_graph

            return check_state_graph(graph, (self._names or LiveReader()).project, self._model_calls)
        if isinstance(graph.context, Scope):
            from dataflow.analysis.checking.statements import check_function

            project = self._names.project if self._names else graph.context.module.project
            return check_function(graph, project, self._model_calls)
        from dataflow.analysis.checking.flows import check_flow, is_a_flow
        from dataflow.analysis.checking.pipelines import check_pipeline
        from dataflow.analysis.lower.pipelines import callables

        reader = LiveReader()
        if self._names is not None:
            return check_pipeline(graph, self._names.project, reader, self._model_calls)
        reader.load(callables(graph))
        if is_a_flow(graph):
            own = check_flow(graph, reader, self._model_calls)
        else:
            own = check_pipeline(graph, reader.project, reader, self._model_calls)
        if not operators:
            return own
        from dataflow.analysis.checking.operators import check_operators

        inner = check_operators(graph, reader, self._model_calls)
        return replace(own, loops=own.loops + inner.loops, findings=own.findings + inner.findings, errors=inner.errors)
