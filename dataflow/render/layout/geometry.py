"""Points, rectangles and lines, in points of 1/72 inch. A point is a complex number, `x + y*1j`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

Point = complex

_CORNER = 12


class Rect(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: Iterable[Point]) -> Rect:
        xs, ys = zip(*((point.real, point.imag) for point in points), strict=True)
        return cls(min(xs), min(ys), max(xs), max(ys))

    @classmethod
    def at(cls, centre: Point, size: Point) -> Rect:
        return cls.around((centre - size / 2, centre + size / 2))

    @property
    def corners(self) -> tuple[Point, Point]:
        return complex(self.left, self.top), complex(self.right, self.bottom)

    @property
    def centre(self) -> Point:
        return complex(self.left + self.right, self.top + self.bottom) / 2

    @property
    def size(self) -> Point:
        return complex(self.right - self.left, self.bottom - self.top)

    @property
    def outline(self) -> list[Point]:
        first, last = self.corners
        return [first, complex(self.right, self.top), last, complex(self.left, self.bottom), first]

    def grown(self, by: float) -> Rect:
        return Rect(self.left - by, self.top - by, self.right + by, self.bottom + by)

    def meets(self, other: Rect) -> bool:
        return (
            self.left <= other.right
            and other.left <= self.right
            and self.top <= other.bottom
            and other.top <= self.bottom
        )

    def holds(self, other: Rect) -> bool:
        return (
            self.left <= other.left
            and other.right <= self.right
            and self.top <= other.top
            and other.bottom <= self.bottom
        )

    def is_cut_by(self, line: Sequence[Point]) -> bool:
        for start, end in pairwise(line):
            if (
                (start.real >= self.left or end.real >= self.left)
                and (start.real <= self.right or end.real <= self.right)
                and (start.imag >= self.top or end.imag >= self.top)
                and (start.imag <= self.bottom or end.imag <= self.bottom)
            ):
                sides = [_turn(start, end, corner) for corner in self.outline]
                if min(sides) <= 0 <= max(sides):
                    return True
        return False


class Segment(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    start: Point
    end: Point


def segments(line: Sequence[Point]) -> list[Segment]:
    return [
        Segment(min(a.real, b.real), min(a.imag, b.imag), max(a.real, b.real), max(a.imag, b.imag), a, b)
        for a, b in pairwise(line)
    ]


def clash(one: Sequence[Segment], other: Sequence[Segment], gap: float) -> tuple[int, bool]:
    """Return how often two lines cross, and whether they keep within `gap` for long enough to be taken for one."""
    crossings, together = 0, False
    for left, top, right, bottom, a, b in one:
        left, top, right, bottom = left - gap, top - gap, right + gap, bottom + gap
        for its_left, its_top, its_right, its_bottom, c, d in other:
            if its_left > right or its_right < left or its_top > bottom or its_bottom < top or a == b:
                continue
            # Turn the plane so that the first segment lies along the x axis.
            length = abs(b - a)
            near, far = (c - a) * length / (b - a), (d - a) * length / (b - a)
            if abs(near.imag) < gap and abs(far.imag) < gap:
                shared = min(length, max(near.real, far.real)) - max(0, min(near.real, far.real))
                together = together or shared > gap
            elif near.imag * far.imag < -1e-6:
                crossings += 0.01 < near.real + (far - near).real * near.imag / (near - far).imag < length - 0.01
    return crossings, together


def length_of(line: Sequence[Point]) -> float:
    return sum(abs(end - start) for start, end in pairwise(line))


def flatten(curve: Sequence[Point]) -> list[Point]:
    """Return a line that follows a chain of cubic Béziers."""
    line = [curve[0]]
    for at in range(0, len(curve) - 1, 3):
        a, b, c, d = curve[at : at + 4]
        is_straight = max(abs(_turn(a, d, b)), abs(_turn(a, d, c))) <= 1.5 * abs(d - a)
        for t in () if is_straight else (0.25, 0.5, 0.75):
            line.append((1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d)
        line.append(d)
    return line


def rounded(line: Sequence[Point]) -> list[Point]:
    """Return the chain of cubic Béziers that follows a line and rounds its corners."""
    line = [line[0], *(point for last, point in pairwise(line) if abs(point - last) > 0.01)]
    curve = [line[0]]
    for before, corner, after in zip(line, line[1:], line[2:], strict=False):
        radius = min(_CORNER, abs(corner - before) / 2, abs(after - corner) / 2)
        into, out = towards(corner, before, radius), towards(corner, after, radius)
        curve += [curve[-1], into, into, (into + 2 * corner) / 3, (out + 2 * corner) / 3, out]
    return [*curve, curve[-1], line[-1], line[-1]]


def towards(start: Point, end: Point, distance: float) -> Point:
    return start + (end - start) * distance / (abs(end - start) or 1)


def _turn(a: Point, b: Point, c: Point) -> float:
    """Return a number whose sign says on which side of the line from `a` to `b` the point `c` lies."""
    return ((b - a).conjugate() * (c - a)).imag
