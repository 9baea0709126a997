"""Cut the long edges of a large scene, as a flowchart does: each ends in a small box that names its target.

Three hundred `continue` statements are otherwise three hundred parallel lines, which no reader can follow and
Graphviz takes minutes to route.
"""

from dataclasses import replace

from dataflow.render import limits
from dataflow.render.formats.ranks import rank
from dataflow.render.scene.model import Box, Scene
from dataflow.render.text import clip


def rows_passed(scene: Scene) -> list[int]:
    """Return how many rows of boxes each arrow goes past."""
    depth = rank(scene).depth
    return [max(abs(depth[arrow.target] - depth[arrow.source]) - 1, 0) for arrow in scene.arrows]


def with_connectors(scene: Scene) -> Scene:
    """Return the scene with its long arrows cut. Each arrow keeps its index."""
    lengths = rows_passed(scene)
    # The shortest way into a box holds it in its place. A loop keeps its longest back-edge, which goes round it all.
    kept: dict[tuple[str, str | None], int] = {}
    for index in sorted(range(len(lengths)), key=lambda at: lengths[at] * (-1 if scene.arrows[at].repeats else 1)):
        kept.setdefault((scene.arrows[index].target, scene.arrows[index].repeats), index)
    boxes, arrows = dict(scene.boxes), list(scene.arrows)
    for index, arrow in enumerate(scene.arrows):
        is_kept = kept[arrow.target, arrow.repeats] == index
        if lengths[index] <= (limits.LONGEST_EDGE if is_kept else limits.LONG_EDGE):
            continue
        if is_kept and arrow.repeats is None:
            arrows[index] = arrow._replace(leaves=None)  # Its target goes beside the loop, and not below it.
        else:
            target, name = scene.boxes[arrow.target], f"connector{index}"
            text = f"{'back to' if arrow.repeats else 'on to'} {clip(' '.join(target.label or target.lines), 30)}"
            frame = scene.boxes[arrow.source].frame
            boxes[name] = Box(name, "auxiliary", (text,), frame, flagged=arrow.flagged, unreached=arrow.unreached)
            arrows[index] = arrow._replace(target=name, repeats=None, leaves=None)
    return replace(scene, boxes=boxes, arrows=arrows)
