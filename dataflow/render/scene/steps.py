"""Show each `Step` of a pipeline in its scene: on its node if it has only one, and else as a frame."""

from collections.abc import Mapping, Sequence

from dataflow.render.scene.labels import step_lines
from dataflow.render.scene.model import Box, Frame, Lines, Scene
from dataflow.render.simplify.pipelines import Region
from dataflow.render.text import wrap


def add_steps(
    scene: Scene, regions: Sequence[Region], ids: Mapping[str, str], frames: Mapping[str | None, str | None]
) -> None:
    """`regions` lists outer steps first. `ids` has the box of each node, and `frames` the frame of each loop."""
    for region in reversed(regions):
        name, policy = step_lines(region)
        boxes = [scene.boxes[ids[node]] for node in region.body]
        outer = frames[region.opener.loop]
        if len(boxes) == 1 and boxes[0].frame == outer:
            scene.boxes[boxes[0].id] = _labelled(boxes[0], name, policy)
        elif boxes and (name or policy):
            frame = Frame(f"step{boxes[0].id}_{len(scene.frames)}", name + policy, "step", outer, boxes[0].id)
            _enclose(scene, frame, boxes)
    if regions:
        ordered = sorted(scene.frames.values(), key=lambda frame: len(list(scene.around(frame.id))))
        scene.frames = {frame.id: frame for frame in ordered}
        _mark_exits(scene)


def _labelled(box: Box, name: Lines, policy: Lines) -> Box:
    body = box.label
    if name and name != body:
        body = wrap(f"{' '.join(name)}: {body[0]}") + body[1:]
    label = body + policy
    return box._replace(label=label, lines=label + box.lines[len(box.label) :])


def _enclose(scene: Scene, frame: Frame, boxes: Sequence[Box]) -> None:
    """Put a new frame between its parent and whatever holds the boxes there."""
    scene.frames[frame.id] = frame
    for box in boxes:
        if box.frame == frame.parent:
            scene.boxes[box.id] = box._replace(frame=frame.id)
        for name in list(scene.around(box.frame)):
            if name != frame.id and scene.frames[name].parent == frame.parent:
                scene.frames[name] = scene.frames[name]._replace(parent=frame.id)


def _mark_exits(scene: Scene) -> None:
    """What follows a step goes below its frame, as what follows a loop does."""
    for index, arrow in enumerate(scene.arrows):
        entered = set(scene.around(scene.boxes[arrow.target].frame))
        left = [name for name in scene.around(scene.boxes[arrow.source].frame) if name not in entered]
        if left and scene.frames[left[-1]].tone == "step":
            scene.arrows[index] = arrow._replace(leaves=left[-1])
