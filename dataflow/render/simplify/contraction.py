"""Leave nodes out of a graph that can run: join the edges through them, and carry a run's counts over."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dataflow.graph import Edge, On
from dataflow.render.overlays import NO_EDGE, AnnotatedGraph, Trace, Visit


class Path(NamedTuple):
    """An edge of the picture: the indexes of the graph's edges that it stands for, and how often it was taken."""

    edge: Edge
    parts: tuple[int, ...]
    taken: int
    witnesses: frozenset[str]

    def then(self, other: Path, taken: int) -> Path:
        """Return this path continued along another. It keeps its own label."""
        first, second = self.edge, other.edge
        edge = first._replace(
            target=second.target,
            on=On.RAISE if second.on is On.RAISE else first.on,
            repeats=second.repeats or first.repeats,
            counters={**first.counters, **second.counters},
            leaves=first.leaves + second.leaves,
            exit=second.exit,
        )
        return Path(edge, self.parts + other.parts, taken, self.witnesses & other.witnesses)


def paths_of(annotated: AnnotatedGraph, witnesses: Sequence[frozenset[str]]) -> list[Path]:
    """Return a path for each edge. `witnesses` names the loops whose witness takes it."""
    edges = annotated.graph.edges
    counts = annotated.trace.edge_counts if annotated.trace else [0] * len(edges)
    return [Path(edge, (index,), counts[index], witnesses[index]) for index, edge in enumerate(edges)]


def contract_trace(trace: Trace, paths: Sequence[Path], box_of: Callable[[str], str]) -> Trace:
    """Return a run as it went along `paths`. `box_of` gives the node that is shown in place of one."""
    seconds: dict[str, float] = {}
    for name, spent in trace.node_seconds.items():
        seconds[box_of(name)] = seconds.get(box_of(name), 0) + spent
    starts = {path.parts[0]: index for index, path in enumerate(paths)}
    routes: dict[tuple[int | None, ...], int] = {path.parts: index for index, path in enumerate(paths)}

    def visits() -> Iterator[Visit]:
        steps = trace.visits()
        longest = max(map(len, routes), default=0)
        for place, (node, counters, branch, edge, spent) in enumerate(steps):
            if edge is not None:
                taken = tuple(step[3] for step in steps[place : place + longest])
                found = (routes[parts] for size in range(len(taken)) if (parts := taken[: size + 1]) in routes)
                edge = next(found, starts.get(edge, NO_EDGE))
            yield box_of(node), counters, branch, edge, spent

    counts, stopped = [path.taken for path in paths], [box_of(name) for name in trace.stopped_at]
    return trace._replace(edge_counts=counts, node_seconds=seconds, stopped_at=stopped, visits=lambda: list(visits()))
