"""Advice for Graphviz on where things go: what follows a loop lies below it, and the main flow is straight."""

from graphlib import TopologicalSorter
from typing import NamedTuple

from dataflow.render.scene import Scene


class Arrangement(NamedTuple):
    """Advice for one scene.

    Attributes:
        order: The boxes, each after those that lead to it.
        spans: The fewest ranks that an arrow crosses, by its index, where that is more than one.
        spine: The pairs of boxes that follow each other on a main flow, with or without an arrow between them.
    """

    order: list[str]
    spans: dict[int, int]
    spine: dict[str, str]


def arrange(scene: Scene) -> Arrangement:
    """Rank the boxes by longest path, with a vertex for the foot of each loop, which its exits come after."""
    before: dict[str, list[str]] = {vertex: [] for vertex in (*scene.boxes, *scene.frames)}
    for box in scene.boxes.values():
        if box.frame is not None:
            before[box.frame].append(box.id)
    for frame in scene.frames.values():
        if frame.parent is not None:
            before[frame.parent].append(frame.id)
    for arrow in scene.arrows:
        if arrow.repeats is None:
            before[arrow.target].append(arrow.leaves or arrow.source)

    rank: dict[str, int] = {}
    # For a box, the deepest box that it comes after; for a frame, the deepest box in it.
    above: dict[str, str] = {}
    order = []
    for vertex in TopologicalSorter(before).static_order():
        candidates = [other if other in scene.boxes else above[other] for other in before[vertex]]
        if candidates:
            deepest = max(map(rank.__getitem__, candidates))
            ties = [box for box in candidates if rank[box] == deepest]
            above[vertex] = ties[(len(ties) - 1) // 2]
        if vertex in scene.boxes:
            rank[vertex] = rank[above[vertex]] + 1 if candidates else 0
            order.append(vertex)

    spans = {}
    for index, arrow in enumerate(scene.arrows):
        if arrow.repeats is None and arrow.leaves is not None:
            span = rank[above[arrow.leaves]] + 1 - rank[arrow.source]
            if span > 1:
                spans[index] = span
    spine: dict[str, str] = {}
    for box_id in reversed(order):
        if box_id in above and (box_id in spine or scene.boxes[box_id].role == "end"):
            spine[above[box_id]] = box_id
    return Arrangement(order, spans, spine)
