"""The graphs in one file."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from dataflow.graph import Graph
from dataflow.source.builder_names import building_words
from dataflow.syntax.modules import Module, Scope

if TYPE_CHECKING:
    from dataflow.syntax.names import Names


def graphs_in(
    module: Module,
    names: Names,
    wanted: Mapping[Scope, Mapping[ast.AST, str]] = MappingProxyType({}),
    *,
    as_called: bool = False,
) -> Iterator[Graph]:
    """Yield a graph for each function, class body or module that has a `while` statement of its own, or is `wanted`.

    A flow is always wanted. `wanted` has each one's recursive calls, if any. Then yield a graph for each outermost
    pipeline and each `StateGraph` that the file wires, as `built_graphs` does.
    """
    if wanted or module.flows or module.outline.has_while:
        from dataflow.syntax.control_flow import flow_graph, recursive_flow_graph

        for scope in module.scope.descendants("" if wanted or module.flows else "while"):
            if calls := wanted.get(scope):
                yield recursive_flow_graph(scope, calls)
            elif (
                scope in wanted
                or scope.node in module.flows
                or any(isinstance(statement, ast.While) for statement in scope.statements)
            ):
                yield flow_graph(scope)
    if building_words(module):
        from dataflow.source.builds import built_graphs

        yield from built_graphs(module, names, as_called=as_called)
