"""Gather the map of a folder: what a check reports of it, joined to the graphs that show each part."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from dataflow.analysis import Checker
from dataflow.analysis import report as reported
from dataflow.analysis.ceilings.entry_points import TOP_LEVEL
from dataflow.api.annotating import annotate, as_ceiling, as_finding, as_verdict, findings_by_loop
from dataflow.api.reading import Reading, read
from dataflow.api.scan.first_pass import list_files
from dataflow.api.scan.scanner import file_error
from dataflow.api.scan.scanning import scan
from dataflow.api.scan.settings import SettingsFinder
from dataflow.errors import SourceError
from dataflow.graph import Graph, Position
from dataflow.graph.gaps import gaps_of
from dataflow.render.overlays import AnnotatedGraph
from dataflow.render.project.model import EntryPoint, Location, ProjectFinding, ProjectLoop, ProjectMap
from dataflow.render.viewer.document import shown_path
from dataflow.render.viewer.excerpts import around
from dataflow.source.discovery import tidy
from dataflow.source.notebooks import Notebook
from dataflow.syntax.control_flow import flow_graph
from dataflow.syntax.modules import Scope

if TYPE_CHECKING:
    from dataflow.api.scan.scanning import Progress

# A path and a line. A notebook's lines are those of its cells joined, as in a graph.
_Place = tuple[str, int]


def map_project(folder: str, progress: Progress | None = None) -> ProjectMap:
    """Return the map. Its verdicts, ceilings and findings are those of `dataflow check`, whose cache it shares."""
    report = scan(list_files([folder]), progress=progress, cache=True)
    return _Mapper(folder, _from_within(folder, report), read([folder], as_called=True, progress=progress)).project(
        progress
    )


def _from_within(folder: str, report: reported.Report) -> reported.Report:
    """Take the folder out of the paths that a report's prose names: a map is made to be passed on."""
    prefix = re.compile(rf"(?<![^\s(]){re.escape(os.path.join(tidy(folder), ''))}")
    return replace(
        report,
        loops=[replace(loop, reason=prefix.sub("", loop.reason)) for loop in report.loops],
        findings=[
            replace(one, message=prefix.sub("", one.message), help=prefix.sub("", one.help)) for one in report.findings
        ],
        ceilings=[replace(ceiling, reason=prefix.sub("", ceiling.reason)) for ceiling in report.ceilings],
    )


class _Mapper:
    def __init__(self, folder: str, report: reported.Report, reading: Reading) -> None:
        self.folder, self.report, self.reading = folder, report, reading
        self.modules = reading.names.project.modules
        self.errors = [*report.errors, *reading.errors]
        graphs = (graph for found in reading.graphs.values() for graph in found)
        self.graphs = [AnnotatedGraph(graph, listed=reading.listed.get(graph, frozenset())) for graph in graphs]
        self.by_scope = {one.graph.context: index for index, one in enumerate(self.graphs) if _is_code(one.graph)}
        self.joined_lines = cache(self._joined_lines)

    def project(self, progress: Progress | None) -> ProjectMap:
        loops = list(self._loops())
        entry_points = [*self._functions(loops)]
        findings = list(self._findings(loops))
        self._annotate(loops, entry_points, progress)
        entry_points[:0] = self._wired_graphs(loops)
        errors = [f"{shown_path(error.path, self.folder)}: {error.message}" for error in dict.fromkeys(self.errors)]
        name = os.path.basename(os.path.abspath(self.folder))
        return ProjectMap(name, entry_points, loops, findings, self.graphs, errors)

    def _loops(self) -> Iterator[ProjectLoop]:
        drawn: dict[tuple[_Place, str], int] = {}
        for index, one in enumerate(self.graphs):
            for name, frame in one.graph.loops.items():
                if frame.position:
                    drawn.setdefault((frame.position[:2], name), index)
                    # A helper's loop has a longer name in the pipeline that calls the helper.
                    drawn.setdefault((frame.position[:2], ""), index)
        for loop, findings in zip(self.report.loops, findings_by_loop(self.report), strict=True):
            place = self._place(loop)
            graph = drawn.get((place, loop.name), drawn.get((place, "")))
            if graph is None:  # A library's loop is shown by the function that sets it up.
                graph = self._graph_of(self._scope(place))
            yield ProjectLoop(loop.name, self._location(place), loop.role, as_verdict(loop, findings), graph)

    def _functions(self, loops: list[ProjectLoop]) -> Iterator[EntryPoint]:
        inside: dict[_Place, list[int]] = {}
        for index, loop in enumerate(self.report.loops):
            if scope := self._scope(self._place(loop)):
                inside.setdefault((loop.path, getattr(scope.node, "lineno", 0)), []).append(index)
        for ceiling in self.report.ceilings:
            place = self._place(ceiling)
            # The function around a lambda has another ceiling, so its picture would mislead.
            scope = None if ceiling.function.endswith("<lambda>") else self._scope(place)
            graph = self._graph_of(scope and (scope.top if ceiling.function == TOP_LEVEL else scope))
            reached = sorted({index for function in ceiling.reaches for index in inside.get(function, ())})
            yield EntryPoint(ceiling.function, self._location(place), as_ceiling(ceiling), reached, graph)

    def _wired_graphs(self, loops: list[ProjectLoop]) -> Iterator[EntryPoint]:
        """Yield each pipeline and state graph, which other programs may run."""
        at: dict[_Place, list[int]] = {}
        for index, listed in enumerate(self.report.loops):
            at.setdefault(self._place(listed), []).append(index)
        for index, one in enumerate(self.graphs):
            graph = one.graph
            position = graph.position or next((gap.position for gap in gaps_of(graph)), None)
            if position and not _is_code(graph):
                own = set()
                for loop in graph.loops.values():
                    here = at.get((loop.position or Position("", 0))[:2], [])
                    own.update([each for each in here if loops[each].name == loop.name] or here)
                yield EntryPoint(graph.name, self._location(position[:2]), one.ceiling, sorted(own), index)

    def _findings(self, loops: list[ProjectLoop]) -> Iterator[ProjectFinding]:
        owners = {id(found): index for index, mine in enumerate(findings_by_loop(self.report)) for found in mine}
        wired = {
            node.position[:2]: index
            for index, one in enumerate(self.graphs)
            for node in (() if _is_code(one.graph) else one.graph.nodes.values())
            if node.position
        }
        for finding in self.report.findings:
            place, loop = self._place(finding), owners.get(id(finding))
            graph = wired.get(place) if loop is None else loops[loop].graph
            graph = self._graph_of(self._scope(place)) if graph is None else graph
            yield ProjectFinding(as_finding(finding), self._location(place), loop, graph)

    def _annotate(self, loops: list[ProjectLoop], entry_points: list[EntryPoint], progress: Progress | None) -> None:
        """Put the report on the graphs. It has all that a function's picture needs but the nodes of a witness."""
        verdicts: dict[int | None, dict[str, ProjectLoop]] = {}
        for loop in loops:
            verdicts.setdefault(loop.graph, {})[loop.name] = loop
        ceilings = {entry.graph: entry.ceiling for entry in reversed(entry_points)}
        for index, one in enumerate(self.graphs):
            graph = one.graph
            own = {name: loop.verdict for name, loop in verdicts.get(index, {}).items() if name in graph.loops}
            self.graphs[index] = one._replace(verdicts=own, ceiling=ceilings.get(index))
            try:
                if not _is_code(graph):
                    self.graphs[index] = annotate(one, True, self.reading.names)
                elif any(verdict.problems for verdict in own.values()):
                    cycles = self._cycles(graph)
                    own |= {name: verdict._replace(cycle=cycles.get(name, ())) for name, verdict in own.items()}
            except Exception as error:  # As in a scan, one file does not stop the rest.
                self.errors.append(file_error(graph.position.path if graph.position else self.folder, error))
            if progress:
                progress("Tracing", index + 1, len(self.graphs))

    def _cycles(self, graph: Graph) -> dict[str, list[str]]:
        settings = SettingsFinder().of(graph.position.path if graph.position else self.folder)
        return {loop.name: loop.cycle for loop in Checker(self.reading.names, settings.model_calls).check(graph).loops}

    def _graph_of(self, scope: Scope | None) -> int | None:
        """Return the index of a function's graph. One that has no loop of its own is read only now."""
        if scope is not None and scope not in self.by_scope:
            try:
                self.graphs.append(AnnotatedGraph(flow_graph(scope)))
            except (SourceError, RecursionError):
                return None
            self.by_scope[scope] = len(self.graphs) - 1
        return self.by_scope.get(scope)

    def _scope(self, place: _Place) -> Scope | None:
        try:
            return self.modules[place[0]].scope.around(place[1])
        except (KeyError, SourceError):
            return None

    def _place(self, part: reported.LoopReport | reported.Finding | reported.Ceiling) -> _Place:
        if part.cell is None:
            return part.path, part.line
        return part.path, self.joined_lines(part.path).get((part.cell, part.line), 1)

    def _joined_lines(self, path: str) -> dict[tuple[int, int], int]:
        notebook = self.modules.get(path)
        if not isinstance(notebook, Notebook):
            return {}
        return {notebook.locate(line): line for line in range(1, len(notebook.lines) + 1)}

    def _location(self, place: _Place) -> Location:
        (path, line), scope = place, self._scope(place)
        name, excerpt = shown_path(path, self.folder), around(scope, line) if scope else None
        if scope is None or not isinstance(notebook := scope.module, Notebook):
            return Location(f"{name}:{line}", line, excerpt)
        cell, within = notebook.locate(line)
        if excerpt:
            located = ((notebook.locate(number), text) for number, text in excerpt.lines)
            excerpt = excerpt._replace(lines=[(at[1], text) for at, text in located if at[0] == cell])
        return Location(f"{name}, cell {cell}, line {within}", within, excerpt)


def _is_code(graph: Graph) -> bool:
    return isinstance(graph.context, Scope)
