"""What a front end could not work out when it read a graph from a file."""

from typing import NamedTuple

from dataflow.graph.model import Graph, Position


class Gap(NamedTuple):
    """Wiring that could not be resolved."""

    position: Position
    message: str


class ReadPipeline(NamedTuple):
    """The context of a pipeline that was read from a file. A part with a gap is one opaque node."""

    gaps: tuple[Gap, ...] = ()


def gaps_of(graph: Graph) -> tuple[Gap, ...]:
    return getattr(graph.context, "gaps", ())
