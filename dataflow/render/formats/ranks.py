"""Advice for Graphviz on ranks: what follows a loop lies below it, and the main flow is straight."""

from graphlib import TopologicalSorter
from typing import NamedTuple

from dataflow.render.scene.model import Scene


class Ranks(NamedTuple):
    """Advice for one scene.

    Attributes:
        order: The boxes, each after those that lead to it.
        spans: The fewest ranks that an arrow crosses, by its index, where that is more than one.
        spine: The box that follows each box of a main flow, with or without an arrow between them.
        depth: The row of each box, from 0.
    """

    order: list[str]
    spans: dict[int, int]
    spine: dict[str, str]
    depth: dict[str, int]


def rank(scene: Scene, skips_arms: bool = False) -> Ranks:
    """Rank the boxes by longest path, with a vertex for the foot of each loop, which its exits come after."""
    latches = {box.frame: box.id for box in scene.boxes.values() if box.role == "latch"}
    before: dict[str, list[str]] = {vertex: [] for vertex in (*scene.boxes, *scene.frames)}
    for box in scene.boxes.values():
        if box.frame is not None:
            before[box.frame if box.role == "latch" else latches.get(box.frame, box.frame)].append(box.id)
    for frame in scene.frames.values():
        if frame.parent is not None:
            before[latches.get(frame.parent, frame.parent)].append(frame.id)
    for arrow in scene.arrows:
        if arrow.repeats is None and scene.boxes[arrow.target].role != "latch":
            before[arrow.target].append(arrow.leaves or arrow.source)

    depth: dict[str, int] = {}
    # For a box, the deepest box that it comes after; for a frame, the deepest box in it.
    above: dict[str, str] = {}
    order = []
    for vertex in TopologicalSorter(before).static_order():
        candidates = [other if other in scene.boxes else above[other] for other in before[vertex]]
        if candidates:
            deepest = max(map(depth.__getitem__, candidates))
            ties = [box for box in candidates if depth[box] == deepest]
            above[vertex] = ties[(len(ties) - 1) // 2]
        if vertex in scene.boxes:
            depth[vertex] = depth[above[vertex]] + 1 if candidates else 0
            order.append(vertex)

    spans = {}
    for index, arrow in enumerate(scene.arrows):
        is_latch = scene.boxes[arrow.target].role == "latch"
        foot = arrow.target if is_latch else arrow.leaves if arrow.repeats is None else None
        if foot is not None and (span := depth[above[foot]] + 1 - depth[arrow.source]) > 1:
            spans[index] = span
    if skips_arms:
        for arrow in scene.arrows:
            if arrow.leaves and arrow.repeats is None and above.get(above[arrow.target]) == above[arrow.leaves]:
                above[arrow.target] = above[arrow.leaves]
    spine: dict[str, str] = {}
    for name in reversed(order):
        if name in above and (name in spine or scene.boxes[name].role == "end"):
            spine[above[name]] = name
    return Ranks(order, spans, spine, depth)
