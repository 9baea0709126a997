"""Check the loops in the code that a live flow, or a live pipeline's operators and guards, can reach."""

from __future__ import annotations

from collections.abc import Iterable

from dataflow.analysis.checking.flows import is_a_flow, source_of
from dataflow.analysis.checking.pipelines import check_pipeline
from dataflow.analysis.checking.statements import check_loop, code_around, deep_stack, loops_in
from dataflow.analysis.facts.program import Program
from dataflow.analysis.lower.pipelines import callables, lower_graph
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.reachability import reached_from
from dataflow.analysis.report import FileError, Report
from dataflow.analysis.roles import Roles
from dataflow.graph import Graph
from dataflow.syntax.live import LiveReader, is_installed


@deep_stack()
def check_operators(graph: Graph, reader: LiveReader, model_calls: Iterable[str] = ()) -> Report:
    """Return the loops of the pipelines that are run by hand, and then those that are written in Python."""
    try:
        codes, functions, graphs = reached_from(graph, reader)
    except Exception as error:  # The graph's own verdicts stand.
        message = f"the operators of `{graph.name}` could not be checked, through a fault in dataflow: {error!r}"
        return Report(errors=[FileError(graph.position.path if graph.position else graph.name, message)])
    reader.load([*functions, *(func for one in graphs for func in callables(one))])
    parts = [check_pipeline(one, reader.project, reader, model_calls) for one in graphs]
    if is_a_flow(graph):
        program = Program(reader.project, reader)
        codes -= {code_of(own)} if (own := source_of(graph, reader)) else set()
    else:
        program = Program(reader.project, reader, lower_graph(graph, reader.describe))
    roles = Roles(program, model_calls)
    for module in sorted({code.module for code in codes if code.module}, key=lambda module: module.path):
        for loop, warns in loops_in(module, roles).items():
            if code_around(loop) not in codes:
                continue
            # An installed agent's turns are the operator's. How its library parses or polls is not the user's concern.
            if not is_installed(module.path) or roles.role(loop) in ("agent", "retry"):
                parts.append(check_loop(program, roles, loop, warns=warns)[0].report)
    return Report([loop for part in parts for loop in part.loops], [one for part in parts for one in part.findings])
