"""Close up the bands across a plan in which nothing happens."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from dataflow.render.layout.geometry import Point, Rect
from dataflow.render.layout.plan import Plan, Route


def compact(plan: Plan) -> None:
    """Move everything up by the empty height above it. Nothing changes its order, so no fault is added."""
    tops: list[float] = []
    lifts: list[float] = []
    floor, lift = None, 0.0
    for top, bottom in sorted(_bands(plan)):
        if floor is None or top > floor:
            lift += 0 if floor is None else top - floor
            tops.append(top)
            lifts.append(lift)
        floor = bottom if floor is None else max(floor, bottom)

    def move(point: Point) -> Point:
        band = max(bisect_right(tops, point.imag) - 1, 0)
        y = point.imag - lifts[band]
        return complex(point.real, y if band + 1 == len(tops) else min(y, tops[band + 1] - lifts[band + 1]))

    def moved(rect: Rect) -> Rect:
        return Rect.around(map(move, rect.corners))

    for rects in (plan.boxes, plan.frames, plan.headings):
        rects.update({name: moved(rect) for name, rect in rects.items()})
    plan.routes[:] = [
        Route.along(list(map(move, curve)), move(tip), label and moved(label), list(map(move, line)))
        for curve, tip, line, _, label, _ in plan.routes
    ]


def _bands(plan: Plan) -> Iterator[tuple[float, float]]:
    """Yield the heights that each part needs, with room around it."""
    for rect in plan.boxes.values():
        if rect.size.imag > 5:  # Not a latch.
            yield rect.top - 12, rect.bottom + 6
    for rect in plan.frames.values():
        yield rect.top - 4, rect.top + 6
        yield rect.bottom - 7, rect.bottom + 4
    for rect in plan.headings.values():
        yield rect.top, rect.bottom
    for route in plan.routes:
        if route.label:
            yield route.label.top - 2, route.label.bottom + 2
        for start, end in pairwise(route.line):
            if abs(start.real - end.real) > 3:
                yield min(start.imag, end.imag) - 9, max(start.imag, end.imag) + 6
