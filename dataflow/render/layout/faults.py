"""Count what spoils a picture: text that something covers, and lines that cross or cannot be told apart."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from dataflow.render.layout.geometry import Rect, clash, segments
from dataflow.render.layout.plan import Plan, Route
from dataflow.render.scene.model import Scene


class Faults(NamedTuple):
    overlaps: int
    crossings: int

    @property
    def cost(self) -> int:
        return 3 * self.overlaps + self.crossings


class Inspector:
    """Judges a route, a label or a heading against the rest of a plan. Routes in `pending` do not count yet."""

    def __init__(self, scene: Scene, plan: Plan) -> None:
        self.scene = scene
        self.plan = plan
        self.pending: set[int] = set()
        self.combed: set[int] = set()

    def may_join(self, index: int, other: int) -> bool:
        """Tell whether two arrows may share a line: they options alike, and have one goal or one stem."""
        one, two = self.scene.arrows[index], self.scene.arrows[other]
        if one.target == two.target and one.repeats == two.repeats:
            return one.repeats is not None or one.raises == two.raises
        return one.source == two.source and index in self.combed and other in self.combed

    def frames_around(self, box: str) -> list[str]:
        return list(self.scene.around(self.scene.boxes[box].frame))

    def of_line(self, index: int, route: Route, enough: float = inf) -> Faults:
        """Judge an arrow's line against all but labels, which can move out of its way. Stop at a cost of `enough`."""
        arrow, line, bounds = self.scene.arrows[index], route.line, route.bounds.grown(6)
        ends = (arrow.source, arrow.target)
        overlaps = crossed = 0
        for other, way in self._others(index):
            if way.bounds.meets(bounds):
                crossings, together = clash(route.segments, way.segments, 7)
                if crossings or together:
                    joins = self.may_join(index, other)
                    crossed += crossings * (not joins or arrow.repeats is None)
                    overlaps += together and not joins
                    if (faults := Faults(overlaps, crossed)).cost >= enough:
                        return faults
        for name in self.scene.boxes:
            rect = self.plan.boxes[name]
            overlaps += name not in ends and rect.meets(bounds) and rect.grown(1).is_cut_by(line)
        homes = {*self.frames_around(arrow.source), *self.frames_around(arrow.target)}
        for name, rect in self.plan.frames.items():
            if rect.meets(bounds):
                overlaps += self.plan.headings[name].is_cut_by(line)
                crossings, together = clash(segments(rect.outline), route.segments, 5)
                crossed += together or (crossings > 0 and name not in homes)
        return Faults(overlaps, crossed)

    def of_text(self, rect: Rect, index: int | None = None, line: Route | None = None) -> int:
        """Count what covers a heading, or the label of arrow `index` if that took the way `line`."""
        rect = rect.grown(-0.5)
        count = sum(rect.meets(self.plan.boxes[name]) for name in self.scene.boxes)
        for _, way in self._others(index):
            count += way.label is not None and rect.meets(way.label)
            count += way.bounds.meets(rect) and rect.is_cut_by(way.line)
        if line is not None:
            count += rect.is_cut_by(line.line)
            count += sum(rect.meets(heading) for heading in self.plan.headings.values())
            count += sum(frame.meets(rect) and not frame.holds(rect) for frame in self.plan.frames.values())
        return count

    def total(self) -> Faults:
        routes = list(enumerate(self.plan.routes))
        lines = [self.of_line(index, route) for index, route in routes]
        covered = sum(self.of_text(route.label, index, route) for index, route in routes if route.label)
        return Faults(sum(line.overlaps for line in lines) + covered, (sum(line.crossings for line in lines) + 1) // 2)

    def _others(self, index: int | None) -> Iterator[tuple[int, Route]]:
        return ((at, route) for at, route in enumerate(self.plan.routes) if at != index and at not in self.pending)
