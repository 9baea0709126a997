"""Write a scene as DOT."""

from typing import NamedTuple

import graphviz

from dataflow.render import theme
from dataflow.render.arrangement import arrange
from dataflow.render.scene import Arrow, Box, Frame, Lines, Role, Scene
from dataflow.render.text import columns

Attributes = dict[str, str]

_SANS, _BOLD, _MONO = "Helvetica", "Helvetica-Bold", "Courier"
_CODE = {"fontname": _MONO, "fontsize": "11"}
_TEST = {**_CODE, "style": "filled", "margin": "0.04,0.03"}
_TERMINAL = {"shape": "ellipse", "fontsize": "11", "height": "0.3", "width": "0.6", "margin": "0.03"}
_SHAPES: dict[Role, Attributes] = {
    "start": _TERMINAL,
    "end": {**_TERMINAL, "penwidth": "2"},
    "operator": {},
    "code": _CODE,
    "aside": {"fontsize": "10", "height": "0.25", "fontcolor": theme.LINE},
    "guard": {**_TEST, "shape": "hexagon"},
    "break": {**_TEST, "shape": "octagon"},
    "switch": {**_CODE, "style": "filled,diagonals", "margin": "0.2,0.08"},
    "fork": {"shape": "trapezium", "style": "filled", "margin": "0.03"},
    "join": {"shape": "invtrapezium", "style": "filled", "margin": "0.03"},
    "ask": {"shape": "parallelogram", "style": "filled", "margin": "0.03"},
}
_BORDERS = {"danger": ("", "2.5"), "caution": ("", "1.6"), "unknown": (",dashed", "1"), "group": (",dotted", "1")}
_MARGIN = 12
_POINTS_PER_COLUMN = 6.4


class Tuning(NamedTuple):
    """Choices that change where things go, and not what is shown.

    Attributes:
        named: Give every node and edge an id, by which a page finds it in the SVG.
        guides: Add invisible edges, which keep the main flow straight across the foot of a loop.
        side: The compass point by which back-edges leave and arrive, if any.
        flipped: The frames whose heading stands on the right.
    """

    named: bool = False
    guides: bool = False
    side: str = ""
    flipped: frozenset[str] = frozenset()
    newrank: bool = True


def write_dot(scene: Scene, direction: str, tuning: Tuning | None = None) -> str:
    """Return the DOT of a scene. Unless it is tuned, its nodes and edges are exactly the scene's."""
    tuning = tuning or Tuning()
    order, spans, spine = arrange(scene)
    root = _root(scene, direction)
    root.graph_attr["newrank"] = str(tuning.newrank).lower()
    clusters = {name: _cluster(frame, name in tuning.flipped) for name, frame in scene.frames.items()}
    widths = _header_widths(scene) if direction in ("TB", "BT") else {}
    # Graphviz breaks cycles by a search from the first node it meets, so the start must come first.
    for name in order:
        box = scene.boxes[name]
        attributes = _node(box)
        if tuning.named:
            attributes["id"] = name
        if name in widths:
            attributes["width"] = f"{widths[name]:.2f}"
        (root if box.frame is None else clusters[box.frame]).node(name, _attributes=attributes)
    for frame in reversed(scene.frames.values()):
        (root if frame.parent is None else clusters[frame.parent]).subgraph(clusters[frame.id])

    unjoined = dict(spine)
    for index, arrow in enumerate(scene.arrows):
        attributes = _edge(arrow, scene)
        if tuning.named:
            attributes["id"] = f"edge-{index}"
        if index in spans:
            attributes["minlen"] = str(spans[index])
        if arrow.repeats is not None:
            if tuning.side and arrow.source != arrow.target:
                attributes.update(tailport=tuning.side, headport=tuning.side)
        elif unjoined.get(arrow.source) == arrow.target:
            del unjoined[arrow.source]
            attributes["weight"] = "20"
        root.edge(arrow.source, arrow.target, _attributes=attributes)
    if tuning.guides:
        for source, target in unjoined.items():
            root.edge(source, target, style="invis", weight="20")
    source_text: str = root.source
    return source_text


def _label(lines: Lines, end: str = "") -> str:
    """Return lines as a label in which every character stands for itself. `end` may justify them."""
    escaped = [line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines]
    label: str = graphviz.nohtml(end.join(escaped) + end if end else "\\n".join(escaped))
    return label


def _root(scene: Scene, direction: str) -> graphviz.Digraph:
    operator = theme.ROLES["operator"]
    return graphviz.Digraph(
        "dataflow",
        graph_attr={
            "bgcolor": theme.PAPER,
            "fontcolor": theme.FAINT,
            "fontname": _SANS,
            "fontsize": "11",
            "label": _label(scene.title),
            "labeljust": "l",
            "labelloc": "b" if direction == "BT" else "t",
            "nodesep": "0.35",
            "pad": "0.2",
            "rankdir": direction,
            "ranksep": "0.3",
        },
        node_attr={
            "color": operator.stroke,
            "fillcolor": operator.fill,
            "fontcolor": theme.INK,
            "fontname": _SANS,
            "fontsize": "12",
            "height": "0.38",
            "margin": "0.16,0.06",
            "shape": "box",
            "style": "filled,rounded",
        },
        edge_attr={
            "arrowsize": "0.7",
            "color": theme.LINE,
            "fontcolor": theme.LINE,
            "fontname": _SANS,
            "fontsize": "10",
        },
    )


def _cluster(frame: Frame, flipped: bool) -> graphviz.Digraph:
    stroke, fill = theme.TONES[frame.tone]
    border, width = _BORDERS.get(frame.tone, ("", "1"))
    side = "r" if flipped else "l"
    attributes = {
        "color": stroke,
        "fillcolor": fill,
        "fontcolor": stroke,
        "fontname": _BOLD,
        "id": frame.id,
        "label": _label(frame.lines, f"\\{side}"),
        "labeljust": side,
        "margin": str(_MARGIN),
        "penwidth": width,
        "style": f"filled,rounded{border}",
    }
    return graphviz.Digraph(f"cluster_{frame.id}", graph_attr=attributes)


def _header_widths(scene: Scene) -> dict[str, float]:
    """Return widths, in inches, at which the edge into the middle of each header clears the loop's heading."""
    widths: dict[str, float] = {}
    for frame in scene.frames.values():
        if frame.header is not None:
            heading = max(map(columns, frame.lines)) * _POINTS_PER_COLUMN
            widths[frame.header] = max(widths.get(frame.header, 0.9), 2 * heading / 72)
    return widths


def _node(box: Box) -> Attributes:
    attributes = {"label": _label(box.lines, "\\l" if box.role == "code" and len(box.lines) > 1 else "")}
    attributes.update(_SHAPES[box.role])
    paint = theme.box_paint(box)
    if paint != theme.ROLES["operator"]:
        attributes.update(color=paint.stroke, fillcolor=paint.fill)
    if box.idle:
        attributes.update(fontcolor=theme.FAINT, style=attributes.get("style", "filled,rounded") + ",dashed")
    if box.alarming:
        attributes["penwidth"] = "2"
    if box.stopped:
        attributes.update(peripheries="2", penwidth="2")
    return attributes


def _edge(arrow: Arrow, scene: Scene) -> Attributes:
    attributes = {}
    if arrow.lines:
        # Graphviz sets a label hard against its edge.
        attributes["label"] = _label(tuple(f"  {line} " for line in arrow.lines), "\\l")
    colour = theme.arrow_colour(arrow, scene)
    if colour != theme.LINE:
        attributes.update(color=colour, fontcolor=theme.FAINT if colour == theme.IDLE else colour)
    if arrow.repeats is not None:
        attributes.update(style="dashed", penwidth="1.5")
    elif arrow.raises:
        attributes.update(style="dotted", penwidth="1.3")
    if arrow.alarming:
        attributes["penwidth"] = "2.8"
    if arrow.idle:
        attributes["arrowhead"] = "empty"
    return attributes
