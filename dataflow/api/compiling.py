"""Turn what a user hands to a public function into a graph."""

import reprlib

from dataflow.errors import PipelineTypeError
from dataflow.graph import Graph
from dataflow.graph.callees import Compiled, callee_of
from dataflow.pipelines.base import compile_operator


def as_graph(target: object) -> Graph:
    """Return a graph as it is, and that of a flow, a pipeline or any other operator."""
    if isinstance(target, Graph):
        return target
    if not callable(target):
        raise PipelineTypeError(f"expected a flow, a pipeline or a Graph, not {reprlib.repr(target)}")
    callee = callee_of(target)
    if callee is not None and isinstance(callee.target, Compiled):
        return callee.target._bound_graph(target)
    return compile_operator(target)
