"""The place of everything in a scene, in coordinates in which the flow goes down whatever the direction."""

from __future__ import annotations

import json
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from dataflow.render.formats.dot import Pins
from dataflow.render.layout.geometry import Point, Rect, Segment, flatten, segments
from dataflow.render.scene.model import Scene

# Multiplying by this turns Graphviz's page so that the flow goes towards a greater y.
_TURNS = {"TB": -1, "BT": 1, "LR": 1j, "RL": -1j}
_LINE_HEIGHT = 11.5
_TITLE_HEIGHT = 16


class Route(NamedTuple):
    """An arrow's way. `curve` is a chain of Béziers, `line` follows it, and the arrowhead goes on to `tip`."""

    curve: list[Point]
    tip: Point
    line: list[Point]
    bounds: Rect
    label: Rect | None
    segments: list[Segment]

    @classmethod
    def along(cls, curve: list[Point], tip: Point, label: Rect | None, line: list[Point] | None = None) -> Route:
        line = line or [*flatten(curve), tip]
        return cls(curve, tip, line, Rect.around(line), label, segments(line))


@dataclass
class Plan:
    """`waists` has half the width of each box at its middle. `routes` follows the scene's arrows."""

    turn: complex
    boxes: dict[str, Rect]
    waists: dict[str, float]
    frames: dict[str, Rect]
    headings: dict[str, Rect]
    routes: list[Route]

    def mirrored_heading(self, frame: str) -> Rect:
        """Return the heading's place at the other end of its frame."""
        offset = (self.frames[frame].centre - self.headings[frame].centre) / self.turn
        return Rect.at(self.headings[frame].centre + 2 * offset.real * self.turn, self.headings[frame].size)

    def pins(self, scene: Scene) -> Pins:
        """Return the attributes that hold each part of the scene where this plan has it."""
        labels = [route.label for route in self.routes if route.label]
        rects = [
            *(self.boxes[name] for name in scene.boxes),
            *self.frames.values(),
            *labels,
            *(route.bounds for route in self.routes),
        ]
        page = Rect.around(corner / self.turn for rect in rects for corner in rect.corners)
        title = complex(max(map(len, scene.title), default=0) * 7, len(scene.title) * _TITLE_HEIGHT)

        def at(point: Point) -> str:
            point = point / self.turn - page.corners[0]
            return f"{point.real:.1f},{point.imag:.1f}"

        width, height = max(page.size.real, title.real), page.size.imag + title.imag
        start = self.boxes[next(iter(scene.boxes))].centre / self.turn - page.corners[0]
        middle = min(max(start.real, title.real / 2), width - title.real / 2)
        root = {"bb": f"0,0,{width:.1f},{height:.1f}", "lp": f"{middle:.1f},{height - title.imag / 2 + 4:.1f}"}
        parts = {name: {"pos": at(self.boxes[name].centre)} for name in scene.boxes}
        for name, rect in self.frames.items():
            low, high = Rect.around(corner / self.turn for corner in rect.corners).corners
            parts[name] = {"bb": f"{at(low * self.turn)},{at(high * self.turn)}", "lp": at(self.headings[name].centre)}
        for index, (arrow, route) in enumerate(zip(scene.arrows, self.routes, strict=True)):
            if arrow.repeats is None:
                edge = {"pos": f"e,{at(route.tip)} {' '.join(map(at, route.curve))}"}
            else:
                # Painted from the header, the dashes of back-edges that share a lane fall on each other.
                edge = {"pos": f"s,{at(route.tip)} {' '.join(map(at, reversed(route.curve)))}", "dir": "back"}
            parts[f"edge-{index}"] = edge | ({"lp": at(route.label.centre)} if route.label else {})
        return Pins(root, parts)


def read_plan(output: bytes, direction: str, arrows: int) -> Plan:
    """Return what Graphviz's JSON says of a scene's parts and its first `arrows` arrows."""
    graph = json.loads(output.decode(errors="replace"), strict=False)
    turn = _TURNS[direction]
    plan = Plan(turn, {}, {}, {}, {}, [])
    for part in graph["objects"]:
        name = part["id"]
        if "bb" in part and "pos" not in part:
            left, low, right, high = map(float, part["bb"].split(","))
            plan.frames[name] = Rect.around((complex(left, low) * turn, complex(right, high) * turn))
            size = complex(float(part["lwidth"]), float(part["lheight"])) * 72
            plan.headings[name] = Rect.at(_point(part["lp"]) * turn, size * turn)
        else:
            size = complex(float(part["width"]), float(part["height"])) * 72
            plan.boxes[name] = Rect.at(_point(part["pos"]) * turn, size * turn)
            plan.waists[name] = _waist(part, plan.boxes[name], turn)
    edges = {edge.get("id"): edge for edge in graph["edges"]}
    plan.routes = [_route(edges[f"edge-{index}"], turn) for index in range(arrows)]
    return plan


def _point(text: str) -> Point:
    x, y = text.split(",")[-2:]
    return complex(float(x), float(y))


def _waist(node: dict[str, Any], rect: Rect, turn: complex) -> float:
    for shape in node.get("_draw_", ()):
        if shape["op"] == "P":
            corners = [complex(*point) * turn - rect.centre for point in shape["points"]]
            sides = [(a, b) for a, b in pairwise([*corners, corners[0]]) if a.imag * b.imag <= 0 and a.imag != b.imag]
            return max(abs((a + (b - a) * a.imag / (a.imag - b.imag)).real) for a, b in sides)
    return rect.size.real / 2


def _route(edge: dict[str, Any], turn: complex) -> Route:
    words = edge["pos"].split()
    curve = [_point(word) * turn for word in words if word[0] not in "es"]
    tip = next((_point(word) * turn for word in words if word[0] == "e"), curve[-1])
    label = None
    if widths := [text["width"] for text in edge.get("_ldraw_", ()) if text["op"] == "T"]:
        label = Rect.at(_point(edge["lp"]) * turn, complex(max(widths), len(widths) * _LINE_HEIGHT) * turn)
    return Route.along(curve, tip, label)
