"""The values of a state graph's primitives, and of the calls that mean something only within such a graph."""

from dataflow.analysis.encode.state_graphs.primitives import call, primitive

__all__ = ["call", "primitive"]
