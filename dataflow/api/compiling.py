"""Turn what a user hands to a public function into a graph."""

import reprlib

from dataflow.errors import PipelineTypeError
from dataflow.graph import Graph
from dataflow.pipelines.base import compile_operator


def as_graph(target: object) -> Graph:
    """Return a graph as it is, and compile a pipeline or any other operator."""
    if isinstance(target, Graph):
        return target
    if not callable(target):
        raise PipelineTypeError(f"expected a pipeline or a Graph, not {reprlib.repr(target)}")
    return compile_operator(target)
