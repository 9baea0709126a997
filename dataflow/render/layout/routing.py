"""Route the long edges of a plan, and set each label near the node that its edge leaves.

In the plan that Graphviz gives, a loop's back-edges end at its latch: a point at the foot of its
frame. From there they are led back to the header in one lane, outside all else in the loop.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from math import inf

from dataflow.render.layout.faults import Inspector
from dataflow.render.layout.geometry import Point, Rect, length_of, rounded, towards
from dataflow.render.layout.plan import Plan, Route
from dataflow.render.scene.model import Arrow, Frame, Scene

_ARROWHEAD = 8
_LANE = 12
# An edge that is shorter than this stays as Graphviz drew it.
_LONG = 70
_MOST_DETOURS = 24
_COMB = 4


def latch_of(frame: str) -> str:
    return f"{frame}latch"


class Router(Inspector):
    def __init__(self, scene: Scene, plan: Plan) -> None:
        super().__init__(scene, plan)
        self.first = list(plan.routes)
        # A wide fan of edges is drawn as a comb: one stem, and a tooth for each.
        fans: dict[str, dict[str, list[int]]] = {}
        for index, arrow in enumerate(scene.arrows):
            if arrow.repeats is None and arrow.leaves is None and not arrow.raises:
                fans.setdefault(arrow.source, {}).setdefault(arrow.target, []).append(index)
        self.combed = {same[0] for fan in fans.values() if len(fan) >= _COMB for same in fan.values() if len(same) == 1}

    def route(self, side: int) -> None:
        """Route the plan, first with every lane on one side: 0 for the lesser x, and 1 for the greater."""
        arrows, routes = self.scene.arrows, self.plan.routes
        back = {index for index, arrow in enumerate(arrows) if arrow.repeats is not None}
        long = [index for index in range(len(routes)) if index not in back and self._is_long(index)]
        # Those that start lower down go first, and so take the inner lanes.
        long.sort(key=lambda index: (-routes[index].bounds.top, routes[index].bounds.bottom))
        self.pending = {*back, *long}
        self._move_headings()
        for sides in ([side], [side, 1 - side]):
            for frame in reversed(self.scene.frames.values()):
                self._route_back_edges(frame, sides)
            for index in long:
                self._choose(index, chain(self._detours(index), [self.first[index]]))
                self.pending.discard(index)
        self._move_headings()
        for index in (*back, *long):
            routes[index] = routes[index]._replace(label=None)
        for index in (*sorted(back), *long):
            self._place_label(index)
        for index, route in enumerate(routes):
            if route.label and self.of_text(route.label, index, route):
                self._place_label(index)

    def _is_long(self, index: int) -> bool:
        """Tell whether an edge is routed anew: it is long, or part of a comb, or bends where it need not."""
        arrow, size = self.scene.arrows[index], self.first[index].bounds.size
        source, target = self.plan.boxes[arrow.source], self.plan.boxes[arrow.target]
        in_line = abs((source.centre - target.centre).real) <= max(source.size.real, target.size.real) / 5
        return size.imag > _LONG or size.real > _LONG or index in self.combed or (in_line and size.real > 2)

    def _move_headings(self) -> None:
        for name, heading in self.plan.headings.items():
            self.plan.headings[name] = min(heading, self.plan.mirrored_heading(name), key=self.of_text)

    def _choose(self, index: int, options: Iterable[Route]) -> int:
        """Take the first of the ways with the fewest faults, and return their cost."""
        best: tuple[int, Route] | None = None
        for option in options:
            cost = self.of_line(index, option, inf if best is None else best[0]).cost
            if best is None or cost < best[0]:
                best = cost, option
            if not cost:
                break
        assert best is not None
        self.plan.routes[index] = best[1]
        return best[0]

    def _side(self, box: str, x: float, shift: float = 0) -> Point:
        """Return where a level line from `x` meets a box."""
        centre = self.plan.boxes[box].centre
        return centre + (self.plan.waists[box] + 1) * (1 if x > centre.real else -1) + shift * 1j

    def _through(self, index: int, corners: list[Point], lead: list[Point] | None = None) -> Route:
        """Return the route through some corners, which may first follow part of another route's curve."""
        curve = rounded([*corners[:-1], towards(corners[-1], corners[-2], _ARROWHEAD)])
        if lead:
            return Route.along(lead + curve[1:], corners[-1], self.first[index].label)
        return Route.along(curve, corners[-1], self.first[index].label, corners)

    def _route_back_edges(self, frame: Frame, sides: list[int]) -> None:
        edges = [index for index, arrow in enumerate(self.scene.arrows) if arrow.repeats == frame.id]
        if not edges or frame.header is None:
            return
        inside = self._contents(frame)
        rect = self.plan.frames[frame.id]
        header = self.plan.boxes[frame.header]
        left = max(min(inside.left - _LANE, header.left - 22), rect.left + 8)
        right = min(max(inside.right + _LANE, header.right + 22), rect.right - 8)
        foot = min(inside.bottom + _LANE, self.plan.boxes[latch_of(frame.id)].centre.imag)
        trials = []
        for lane in ((left, right)[side] for side in sides):
            self.pending.update(edges)
            cost = 0
            for index in edges:
                cost += self._choose(index, self._returns(index, frame, lane, foot))
                self.pending.remove(index)
            trials.append((cost, [self.plan.routes[index] for index in edges]))
        for index, route in zip(edges, min(trials, key=lambda trial: trial[0])[1], strict=True):
            self.plan.routes[index] = route
        # Graphviz left room for routes that are no longer taken.
        heading = self.plan.headings[frame.id]
        self.plan.frames[frame.id] = rect._replace(
            left=max(rect.left, min(inside.left - _LONG, heading.left - 8)),
            right=min(rect.right, max(inside.right + _LONG, heading.right + 8)),
            bottom=min(rect.bottom, foot + _LANE + 4),
        )

    def _lies_in(self, arrow: Arrow, frame: Frame) -> bool:
        return frame.id in self.frames_around(arrow.source) and frame.id in self.frames_around(arrow.target)

    def _contents(self, frame: Frame) -> Rect:
        """Return the bounds of what is in a frame, less its own back-edges and the edges that leave it."""
        rects = [self.plan.boxes[box.id] for box in self.scene.boxes.values() if box.frame == frame.id]
        rects += [self.plan.frames[inner.id] for inner in self.scene.frames.values() if inner.parent == frame.id]
        for index, arrow in enumerate(self.scene.arrows):
            route, source = self.plan.routes[index], self.plan.boxes[arrow.source]
            if arrow.repeats == frame.id:
                # Room for its label below the node that it leaves.
                below = route.label.size.imag if route.label else 0
                rects.append(source._replace(bottom=source.bottom + below))
            elif arrow.repeats is None and index not in self.pending and self._lies_in(arrow, frame):
                rects += [route.bounds, *([route.label] if route.label and not self._is_long(index) else [])]
        return Rect.around(corner for rect in rects for corner in rect.corners)

    def _returns(self, index: int, frame: Frame, lane: float, foot: float) -> Iterator[Route]:
        """Yield the ways of a back-edge into a lane, the neatest first."""
        arrow, first = self.scene.arrows[index], self.first[index]
        source = self.plan.boxes[arrow.source]
        x = source.centre.real
        outwards = 1 if lane > x else -1
        if arrow.unreached and any(other.repeats == frame.id and not other.unreached for other in self.scene.arrows):
            # A lane of its own, or its grey would be painted over the edges that were taken.
            lane, foot = lane + 4 * outwards, foot + 4
        tip = self._side(arrow.target, lane)

        def below(shift: float, y: float) -> list[Point]:
            return [complex(x + shift, source.bottom), complex(x + shift, y), complex(lane, y)]

        shift = source.size.real / 5 * outwards
        starts = [
            below(0, foot),
            below(shift, foot),
            below(shift, source.bottom + 12),
            below(shift, source.bottom + 24),
        ]
        if source.top > self.plan.boxes[arrow.target].bottom:
            side = self._side(arrow.source, lane)
            starts.insert(2 if foot - source.bottom < _LONG else 0, [side, complex(lane, side.imag)])
        rest = [complex(lane, tip.imag), tip]
        for start in starts:
            yield self._through(index, start + rest)
        # Graphviz's own way to the latch, as far down as the foot.
        joints = [at for at in range(0, len(first.curve), 3) if first.curve[at].imag < foot - 4]
        lead = first.curve[: max(joints, default=0) + 1]
        yield self._through(index, [lead[-1], complex(lead[-1].real, foot), complex(lane, foot), *rest], lead)

    def _detours(self, index: int) -> Iterator[Route]:
        """Yield ways of straight runs for a forward edge, the shortest first."""
        arrow, bounds = self.scene.arrows[index], self.first[index].bounds
        source, target = self.plan.boxes[arrow.source], self.plan.boxes[arrow.target]
        if target.top < source.bottom + 20:
            return
        if index in self.combed:
            x, y = source.centre.real, source.bottom + 10
            tooth = x if abs(target.centre.real - x) < 8 else target.centre.real
            yield self._through(
                index, [complex(x, source.bottom), complex(x, y), complex(tooth, y), complex(tooth, target.top)]
            )
        band = Rect(-inf, source.top, inf, target.bottom)
        passed = [rect for rect in (*self.plan.boxes.values(), *self.plan.frames.values()) if rect.meets(band)]
        lanes = {source.centre.real, target.centre.real, bounds.left, bounds.right}
        lanes |= {round(x) for r in passed for gap in (16, 30, 44) for x in (r.left - gap, r.right + gap)}
        # A lane must be clear from one end to the other.
        between = [
            r.grown(6)
            for r in self.plan.boxes.values()
            if source.bottom < r.centre.imag < target.top and r.size.imag > 5
        ]
        left = self.plan.frames[arrow.leaves] if arrow.leaves else None
        options = []
        for lane in sorted(lane for lane in lanes if not any(r.left < lane < r.right for r in between)):
            # An exit is easier to see if it leaves its loop at once.
            lingers = left.bottom - source.bottom if left and left.left < lane < left.right else 0
            for start in self._ends(arrow.source, lane, 1):
                for end in self._ends(arrow.target, lane, -1):
                    corners = start + end[::-1]
                    length = length_of([source.centre, *corners, target.centre])
                    options.append(
                        (length + 60 * len(corners) + 2 * lingers + (lane > source.centre.real), lane, corners)
                    )
        options.sort(key=lambda option: option[0])
        # After the shortest, those that go round the loop, or round everything.
        around = (left or target, Rect.around(corner for rect in passed for corner in rect.corners))
        outer = {round(x) for rect in around for gap in (16, 30) for x in (rect.left - gap, rect.right + gap)}
        for order, (_, lane, corners) in enumerate(options):
            if order < _MOST_DETOURS or lane in outer:
                yield self._through(index, corners)

    def _ends(self, box: str, lane: float, down: int) -> Iterator[list[Point]]:
        """Yield the corners from a box to a lane: by its foot (`down` is 1) or its head (-1), or by its side."""
        rect = self.plan.boxes[box]
        end = rect.centre + down * rect.size.imag / 2 * 1j
        away = abs(lane - end.real)
        if away <= rect.size.real / 5:
            yield [complex(lane, end.imag)]
        elif away >= self.plan.waists[box] + (_LANE - 1 if down > 0 else 20):
            side = self._side(box, lane)
            yield [side, complex(lane, side.imag)]
        if away > rect.size.real / 5 + _LANE:
            end += rect.size.real / 5 * (1 if lane > end.real else -1)
            yield [end, end + 15j * down, complex(lane, end.imag + 15 * down)]

    def _place_label(self, index: int) -> None:
        """Set a label at the first clear place beside its route, or else at the least covered."""
        route, label = self.plan.routes[index], self.first[index].label
        if label is None:
            return
        best: tuple[int, Rect] | None = None
        # A stem is shared, so the label of a tooth stands at its end.
        line = route.line[::-1] if index in self.combed else route.line
        for place in _beside(line, label.size):
            cost = 2 * self.of_text(place, index, route)
            # A label that stands as near to another line could be taken for that one's.
            near = place.grown(3)
            cost += any(
                way.bounds.meets(near) and near.is_cut_by(way.line)
                for at, way in self._others(index)
                if not self.may_join(index, at)
            )
            if best is None or cost < best[0]:
                best = cost, place
            if not cost:
                break
        self.plan.routes[index] = route._replace(label=label if best is None else best[1])


def _beside(line: list[Point], size: Point) -> Iterator[Rect]:
    """Yield places for a label on either side of a line, from its start on."""
    for start, end in pairwise(line):
        if (length := abs(end - start)) < 1:
            continue
        along = (end - start) / length
        across = along * 1j
        if across.real + across.imag > 0:  # To the right of a line on the page, or above it, comes first.
            across = -across
        reach = (abs(across.real) * size.real + abs(across.imag) * size.imag) / 2 + 2
        half = (abs(along.real) * size.real + abs(along.imag) * size.imag) / 2
        for distance in range(int(min(half + 4, length / 2)), int(length) + 1, 5):
            for side in (1, -1):
                yield Rect.at(start + along * distance + across * reach * side, size)
