"""What a front end could not work out when it read a graph from a file."""

from typing import NamedTuple

from dataflow.graph.model import Graph, Position

# The name of the operator that stands for a list of unknown length. It comes before and after a sample item, if any.
UNKNOWN_OPERATORS = "<operators>"


class Gap(NamedTuple):
    """Wiring that could not be resolved."""

    position: Position
    message: str


class ReadPipeline(NamedTuple):
    """The context of a pipeline that was read from a file. A part with a gap is one opaque node."""

    gaps: tuple[Gap, ...] = ()


def gaps_of(graph: Graph) -> tuple[Gap, ...]:
    return getattr(graph.context, "gaps", ())
