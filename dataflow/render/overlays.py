"""What a diagram lays over a graph: verdicts and run counts, as plain data."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from dataflow.graph import Graph

# A path, a line, and what happens there.
Remark = tuple[str, int, str]
# A node's id, the open counters, the branch, the index of the edge taken (if one was), and seconds.
Visit = tuple[str, Mapping[str, int], Sequence[int], int | None, float]
NO_EDGE = -1  # In a visit: the edge is none of those that are drawn.


class Finding(NamedTuple):
    """A finding about a loop."""

    rule: str
    severity: str
    message: str
    help: str


class Verdict(NamedTuple):
    """What is known of one loop. `cycle` holds the ids of the nodes on its witness, in order.

    `place` says where the loop is, if the line of its position does not: in a notebook.
    """

    verdict: str
    bound: int | str | None = None
    reason: str = ""
    assumes: Sequence[str] = ()
    witness: Sequence[Remark] = ()
    cycle: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    place: str = ""

    @property
    def problems(self) -> list[Finding]:
        """The warnings and errors."""
        return [finding for finding in self.findings if finding.severity != "note"]


class Trace(NamedTuple):
    """What one run did. `edge_counts` follows `graph.edges`; `visits` and their `changes` are called for a page."""

    status: str
    edge_counts: Sequence[int]
    node_seconds: Mapping[str, float]
    stopped_at: Sequence[str] = ()
    visits: Callable[[], Sequence[Visit]] = tuple
    changes: Callable[[], Sequence[Sequence[str]]] = tuple


class Ceiling(NamedTuple):
    """The most model calls that one call of a graph can make. Where `calls` is None, `reason` says why."""

    calls: int | str | None
    reason: str = ""
    by_default: int | None = None


class AnnotatedGraph(NamedTuple):
    """A graph to draw, with the verdicts on its loops by name.

    `listed` names a function's `for` loops that drive a model or a retry. `calls` has the most calls of each operator.
    `caveat` says why there are no verdicts, if some were expected.
    """

    graph: Graph
    verdicts: Mapping[str, Verdict] = MappingProxyType({})
    trace: Trace | None = None
    listed: frozenset[str] = frozenset()
    ceiling: Ceiling | None = None
    calls: Mapping[str, int | None] = MappingProxyType({})
    caveat: str = ""
