"""Write a scene as DOT."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import graphviz
from graphviz.quoting import quote

from dataflow.render.formats import theme
from dataflow.render.formats.ranks import Ranks, rank
from dataflow.render.scene.model import Arrow, Box, Frame, Lines, Role, Scene
from dataflow.render.text import columns

Attributes = dict[str, str]

_SANS, _BOLD, _MONO = "Helvetica", "Helvetica-Bold", "Courier"
_CODE = {"fontname": _MONO, "fontsize": "11"}
_TERMINAL = {"shape": "ellipse", "fontsize": "11", "height": "0.3", "width": "0.6", "margin": "0.03"}
_SHAPES: dict[Role, Attributes] = {
    "start": _TERMINAL,
    "end": {**_TERMINAL, "penwidth": "2"},
    "operator": {},
    "code": _CODE,
    "auxiliary": {"fontsize": "10", "height": "0.25", "fontcolor": theme.LINE},
    "guard": {**_CODE, "shape": "hexagon"},
    "break": {**_CODE, "shape": "octagon"},
    "switch": {**_CODE, "style": "filled,diagonals", "margin": "0.2,0.08"},
    "fork": {"shape": "trapezium"},
    "join": {"shape": "invtrapezium"},
    "ask": {"shape": "parallelogram"},
    "latch": {"shape": "point", "width": "0.02", "height": "0.02"},
}
# How much wider than its text a shape with slanted sides is: for one line, and for more.
_SLANTS = {"guard": (1.2, 1.32), "break": (1.1, 1.25), "fork": (1.4, 1.55), "join": (1.4, 1.55), "ask": (1.35, 1.6)}
_BORDERS = {"danger": ("", "2.5"), "caution": ("", "1.6"), "unknown": (",dashed", "1")}
_BORDERS |= dict.fromkeys(("step", "group"), (",dotted", "1"))
_MARGIN = "28"
_SPINE_WEIGHT = "300"  # Graphviz would bend a lighter edge to make a frame narrower.
_POINTS_PER_COLUMN = 7


class Draft(NamedTuple):
    """Choices that change where things go, and not what is shown.

    Attributes:
        room: How far apart to set nodes, as a factor.
        is_guided: Add invisible edges, which keep the main flow straight past the foot of a loop.
        skips_arms: Lead the main flow past a step that only one of a loop's exits takes.
        is_reversed: List the edges backwards.
        passes: The most passes for each node that Graphviz may spend on straightening, or 0 for no limit.
    """

    room: float = 1
    is_guided: bool = True
    skips_arms: bool = False
    is_reversed: bool = False
    passes: float = 0


class Pins(NamedTuple):
    """Attributes that fix a layout: those of the graph, and those of its parts by id."""

    root: Attributes
    parts: dict[str, Attributes]


def write_dot(scene: Scene, direction: str) -> str:
    """Return the DOT of a scene, with exactly its nodes and edges."""
    return str(_write(scene, _root(scene, direction), rank(scene), lambda name: {}).source)


def write_draft(scene: Scene, direction: str, draft: Draft) -> str:
    """Return DOT that is to be laid out for an image. Each part has an id."""
    root, ranks = _root(scene, direction), rank(scene, draft.skips_arms)
    root.graph_attr.update(nodesep=f"{0.35 * draft.room:.2f}", ranksep=f"{0.3 * draft.room:.2f}")
    if draft.passes:
        root.graph_attr.update(nslimit=f"{draft.passes:.2f}")
    _write(scene, root, ranks, lambda name: {"id": name}, draft.is_reversed)
    joined = {(arrow.source, arrow.target) for arrow in scene.arrows}
    for pair in ranks.spine.items():
        if draft.is_guided and pair not in joined:
            root.edge(*pair, style="invis", weight=_SPINE_WEIGHT)
    return str(root.source)


def write_pinned(scene: Scene, pins: Pins, direction: str) -> str:
    """Return DOT that needs no layout."""
    root = _root(scene, direction)
    root.graph_attr.update(pins.root)
    _write(scene, root, Ranks(list(scene.boxes), {}, {}, {}), lambda name: {"id": name, **pins.parts[name]})
    return str(root.source)


def _write(
    scene: Scene, root: graphviz.Digraph, ranks: Ranks, more: Callable[[str], Attributes], is_reversed: bool = False
) -> graphviz.Digraph:
    clusters = {name: _cluster(frame, more(name)) for name, frame in scene.frames.items()}
    widths = _header_widths(scene) if root.graph_attr["rankdir"] in ("TB", "BT") else {}
    for name in ranks.order:
        box = scene.boxes[name]
        attributes = _node(box, widths.get(name, 0)) | more(name)
        (root if box.frame is None else clusters[box.frame]).body.append(_statement(name, attributes))
    for frame in reversed(scene.frames.values()):
        (root if frame.parent is None else clusters[frame.parent]).subgraph(clusters[frame.id])
    arrows = list(enumerate(scene.arrows))
    for index, arrow in reversed(arrows) if is_reversed else arrows:
        attributes = _edge(arrow, scene) | more(f"edge-{index}")
        if index in ranks.spans:
            attributes["minlen"] = str(ranks.spans[index])
        if arrow.repeats is None and ranks.spine.get(arrow.source) == arrow.target:
            attributes["weight"] = _SPINE_WEIGHT
        root.body.append(_statement(f"{arrow.source} -> {arrow.target}", attributes))
    return root


def _statement(target: str, attributes: Attributes) -> str:
    """Return what `Digraph.node` and `edge` would write. Most of their time goes on quoting the same few values."""
    return f"\t{target} [{' '.join(map(_attribute, attributes.items()))}]\n" if attributes else f"\t{target}\n"


@lru_cache(maxsize=1024)
def _attribute(pair: tuple[str, str]) -> str:
    return f"{pair[0]}={quote(graphviz.nohtml(pair[1]))}"


def _label(lines: Lines, end: str = "") -> str:
    """Return lines as a label in which every character stands for itself. `end` may justify them."""
    escaped = [line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines]
    return end.join(escaped) + end if end else "\\n".join(escaped)


def _root(scene: Scene, direction: str) -> graphviz.Digraph:
    operator = theme.ROLES["operator"]
    return graphviz.Digraph(
        "dataflow",
        graph_attr={
            "bgcolor": theme.PAPER,
            "fontcolor": theme.FAINT,
            "fontname": _SANS,
            "fontsize": "11",
            "label": graphviz.nohtml(_label(scene.title)),
            "labeljust": "l",
            "labelloc": "b" if direction == "BT" else "t",
            "newrank": "true",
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


def _cluster(frame: Frame, more: Attributes) -> graphviz.Digraph:
    stroke, fill = theme.TONES[frame.tone]
    border, width = _BORDERS.get(frame.tone, ("", "1"))
    attributes = {
        "color": stroke,
        "fillcolor": fill,
        "fontcolor": stroke,
        "fontname": _BOLD,
        "label": _label(frame.lines, "\\l"),
        "labeljust": "l",
        "margin": _MARGIN,
        "penwidth": width,
        "style": f"filled,rounded{border}",
    }
    return graphviz.Digraph(f"cluster_{frame.id}", body=[_statement("graph", attributes | more)])


def _header_widths(scene: Scene) -> dict[str, float]:
    """Return widths at which the edge into the middle of each header clears the loop's heading."""
    widths: dict[str, float] = {}
    for frame in scene.frames.values():
        if frame.header is not None:
            heading = max(map(columns, frame.lines)) * _POINTS_PER_COLUMN
            widths[frame.header] = max(widths.get(frame.header, 0), 2 * heading - 20)
    return widths


def _node(box: Box, width: float) -> Attributes:
    attributes = {"label": _label(box.lines, "\\l" if box.role == "code" and len(box.lines) > 1 else "")}
    attributes.update(_SHAPES[box.role])
    if box.role in _SLANTS:
        # Left to itself, Graphviz makes these shapes far larger than their text needs.
        text = max(map(columns, box.lines)) * _POINTS_PER_COLUMN
        width = max(width, text * _SLANTS[box.role][len(box.lines) > 1] + 18)
        attributes.update(style="filled", fixedsize="true", margin="0", height=f"{(17 * len(box.lines) + 11) / 72:.2f}")
    if width:
        attributes["width"] = f"{width / 72:.2f}"
    paint = theme.box_paint(box)
    if paint != theme.ROLES["operator"]:
        attributes.update(color=paint.stroke, fillcolor=paint.fill)
    if box.unreached:
        attributes.update(fontcolor=theme.FAINT, style=attributes.get("style", "filled,rounded") + ",dashed")
    if box.flagged:
        attributes["penwidth"] = "2"
    if box.stopped:
        attributes.update(peripheries="2", penwidth="2")
    return attributes


def _edge(arrow: Arrow, scene: Scene) -> Attributes:
    attributes = {}
    if arrow.lines:
        # Graphviz sets a label hard against its edge.
        attributes["label"] = _label(tuple(f" {line} " for line in arrow.lines), "\\l")
    colour = theme.arrow_colour(arrow, scene)
    if colour != theme.LINE:
        attributes.update(color=colour, fontcolor=theme.FAINT if colour == theme.UNREACHED else colour)
    if arrow.repeats is not None:
        attributes.update(style="dashed", penwidth="1.5")
    elif arrow.raises:
        attributes.update(style="dotted", penwidth="1.3")
    if arrow.flagged:
        attributes["penwidth"] = "2.8"
    if arrow.unreached:
        attributes["arrowhead"] = "empty"
    return attributes
