"""The graphs in one file."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dataflow.graph import Graph
from dataflow.source.vocabulary import building_words
from dataflow.syntax.modules import Module

if TYPE_CHECKING:
    from dataflow.syntax.names import Names


def graphs_in(module: Module, names: Names) -> Iterator[Graph]:
    """Yield a graph for each function, class body or module that has a `while` statement of its own.

    Then yield one for each outermost pipeline and each `StateGraph` that the file wires.
    """
    if module.outline.has_while:
        from dataflow.syntax.flow import flow_graph

        for scope in module.scope.descendants("while"):
            if any(isinstance(statement, ast.While) for statement in scope.statements):
                yield flow_graph(scope)
    if building_words(module):
        from dataflow.source.builds import built_graphs

        yield from built_graphs(module, names)
