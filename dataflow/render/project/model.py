"""What the map of a project shows, as plain data. Its parts refer to each other by index."""

from collections.abc import Sequence
from typing import NamedTuple

from dataflow.render.overlays import AnnotatedGraph, Ceiling, Finding, Verdict
from dataflow.render.viewer.excerpts import Excerpt


class Location(NamedTuple):
    """A line of a file, as `text` names it to a reader, and the code around it."""

    text: str
    line: int
    excerpt: Excerpt | None


class EntryPoint(NamedTuple):
    """A function that calls a model and that no other calls, or a pipeline or state graph; and the loops it may run."""

    name: str
    location: Location
    ceiling: Ceiling | None
    loops: Sequence[int]
    graph: int | None


class ProjectLoop(NamedTuple):
    """A loop that a check lists. `name` is also its name in its graph, if it has one."""

    name: str
    location: Location
    role: str
    verdict: Verdict
    graph: int | None


class ProjectFinding(NamedTuple):
    finding: Finding
    location: Location
    loop: int | None
    graph: int | None


class ProjectMap(NamedTuple):
    """`errors` says which files could not be checked."""

    name: str
    entry_points: Sequence[EntryPoint]
    loops: Sequence[ProjectLoop]
    findings: Sequence[ProjectFinding]
    graphs: Sequence[AnnotatedGraph]
    errors: Sequence[str]
