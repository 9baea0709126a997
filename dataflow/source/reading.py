"""The graphs in one file."""

import ast
from collections.abc import Iterator

from dataflow.graph import Graph
from dataflow.source.builds import building_words, built_graphs
from dataflow.syntax.flow import flow_graph
from dataflow.syntax.modules import Module
from dataflow.syntax.names import Names


def may_hold_graphs(module: Module) -> bool:
    """Tell from its outline alone whether a file is worth parsing again."""
    return module.outline.has_while or bool(building_words(module))


def graphs_in(module: Module, names: Names) -> Iterator[Graph]:
    """Yield a graph for each function, class body or module that has a `while` statement of its own.

    Then yield one for each outermost pipeline and each `StateGraph` that the file wires.
    """
    if module.outline.has_while:
        for scope in module.scope.descendants("while"):
            if any(isinstance(statement, ast.While) for statement in scope.statements):
                yield flow_graph(scope)
    yield from built_graphs(module, names)
