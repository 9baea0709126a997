"""Strongly connected components, by Tarjan's algorithm ("Depth-first search and linear graph algorithms", 1972)."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def cycles(roots: Iterable[T], successors: Callable[[T], list[T]]) -> Iterator[list[T]]:
    """Yield each component that can be reached and holds a cycle."""
    low: dict[T, float] = {}
    open_nodes: list[T] = []
    path: list[tuple[T, int, list[T], Iterator[T]]] = []

    def enter(node: T) -> None:
        low[node], onward = len(open_nodes), successors(node)
        path.append((node, len(open_nodes), onward, iter(onward)))
        open_nodes.append(node)

    for root in roots:
        if root not in low:
            enter(root)
        while path:
            node, place, onward, rest = path[-1]
            for other in rest:
                if other not in low:
                    enter(other)
                    break
            else:
                path.pop()
                low[node] = min([place, *(low[other] for other in onward)])
                if low[node] == place:
                    component = open_nodes[place:]
                    del open_nodes[place:]
                    low.update(dict.fromkeys(component, float("inf")))
                    if len(component) > 1 or node in onward:
                        yield component
