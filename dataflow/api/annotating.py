"""Gather what a diagram shows: graphs, with the verdicts of a check and the counts of a run as plain data."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from dataflow.analysis.report import Ceiling, FileError, Finding, LoopReport, Report
from dataflow.api.checking import check_graph, graph_ceilings
from dataflow.api.compiling import as_graph
from dataflow.errors import DrawValueError, PipelineTypeError, did_you_mean
from dataflow.graph import Graph
from dataflow.render import limits, overlays
from dataflow.render.overlays import NO_EDGE, AnnotatedGraph, Trace, Verdict, Visit
from dataflow.render.simplify.flows import is_flow
from dataflow.render.simplify.functions import is_function
from dataflow.runtime import Run

if TYPE_CHECKING:
    from dataflow.api.scan.scanning import Progress
    from dataflow.syntax.names import Names

# These say that a loop may not end, so they are never about a bounded one that shares its line.
_ESCAPES = ("defeated-cap", "no-cap", "no-exit", "unbounded-loop")


def annotate_live(target: object, *, run: Run | None, check: bool | None, name: str | None) -> AnnotatedGraph:
    """Return the graph of a flow or a pipeline in memory, with its verdicts and what `run` did."""
    if name is not None:
        raise DrawValueError("a name chooses among the graphs under a path, and this target is one graph.")
    graph = as_graph(target)
    trace = None if run is None else _trace(graph, run)
    return annotate(AnnotatedGraph(graph, trace=trace), check)


def annotate_path(
    path: str, *, check: bool | None, name: str | None, progress: Progress | None = None
) -> tuple[list[AnnotatedGraph], list[FileError]]:
    """Return the graphs under a path with their verdicts, and the files that could not be read or checked."""
    from dataflow.api.reading import read
    from dataflow.api.scan.scanner import file_error

    names, by_file, errors, listed = read([path], as_called=True, progress=progress)
    graphs = [graph for found in by_file.values() for graph in found]
    if name is not None and graphs:
        graphs = _named(graphs, name, path)
    annotated_graphs = []
    for graph in graphs:
        annotated = AnnotatedGraph(graph, listed=listed.get(graph, frozenset()))
        try:
            annotated = annotate(annotated, check, names)
        except Exception as error:  # As in a scan, one file does not stop the rest.
            errors.append(file_error(graph.position.path if graph.position else path, error))
        annotated_graphs.append(annotated)
        if progress:
            progress("Proving", len(annotated_graphs), len(graphs))
    return annotated_graphs, errors


def nothing_to_draw(path: str) -> DrawValueError:
    return DrawValueError(
        f"{path} holds nothing to draw: no pipeline, agent graph, `while` loop or agent loop was found by reading it."
    )


def _report(graph: Graph, names: Names | None = None) -> Report:
    """Check a function, or else a graph's wiring alone: its operators' own loops have no place in its picture."""
    if is_function(graph) or is_flow(graph):
        return check_graph(graph, names)
    from dataflow.analysis import Checker
    from dataflow.api.scan.postprocessing import finish
    from dataflow.api.scan.settings import SettingsFinder

    settings = SettingsFinder().of(graph.position.path if graph.position else os.curdir)
    report = Checker(names, model_calls=settings.model_calls).check(graph, operators=False)
    report = replace(report, ceilings=graph_ceilings(graph, names, settings, report))
    return finish(report, lambda _: settings, live=names is None)


def annotate(annotated: AnnotatedGraph, check: bool | None, names: Names | None = None) -> AnnotatedGraph:
    """Return a graph with its verdicts and its ceiling, if `check` or its size allows."""
    graph = annotated.graph
    loops = len(annotated.listed) + sum(loop.origin != "for" for loop in graph.loops.values())
    if check is False or not (loops or check):
        return annotated
    if check is None and (loops > limits.CHECKED_LOOPS or len(graph.nodes) > limits.CHECKED_NODES):
        return annotated._replace(caveat="too large to check by default: --check or check=True adds verdicts")
    report = _report(graph, names)
    ceiling = next(map(as_ceiling, report.ceilings), None)
    return annotated._replace(verdicts=dict(_verdicts(report, graph)), ceiling=ceiling, calls=report.calls)


def _named(graphs: list[Graph], name: str, path: str) -> list[Graph]:
    found = [graph for graph in graphs if graph.name == name or graph.name.endswith(f".{name}")]
    if not found:
        known = list(dict.fromkeys(graph.name for graph in graphs))
        hint = did_you_mean(name, known) or f" It has {reprlib.repr(known)}."
        raise DrawValueError(f"{path} has no graph, or function with a `while` or agent loop, named {name!r}.{hint}")
    return found


def _verdicts(report: Report, graph: Graph) -> Iterator[tuple[str, Verdict]]:
    # The graph's own loops come first. One in the code that it calls may have the same name.
    for loop, findings in reversed(list(zip(report.loops, findings_by_loop(report), strict=True))):
        if loop.name in graph.loops:
            yield loop.name, as_verdict(loop, findings)


def findings_by_loop(report: Report) -> Iterator[list[Finding]]:
    """Yield the findings about each loop of a report."""
    at: dict[object, list[Finding]] = {}
    for finding in report.findings:
        if finding.rule not in ("unreachable-node", "too-many-calls"):
            at.setdefault((finding.path, finding.cell, finding.line), []).append(finding)
    for loop in report.loops:
        here = at.get((loop.path, loop.cell, loop.line), [])
        yield [finding for finding in here if loop.verdict != "bounded" or finding.rule not in _ESCAPES]


def as_verdict(loop: LoopReport, findings: list[Finding]) -> Verdict:
    witness = [(remark.path, remark.line, remark.message) for remark in loop.witness]
    place = "" if loop.cell is None else f"cell {loop.cell}, line {loop.line}"
    shown = list(map(as_finding, findings))
    return Verdict(loop.verdict, loop.bound, loop.reason, loop.assumes, witness, loop.cycle, shown, place)


def as_finding(finding: Finding) -> overlays.Finding:
    return overlays.Finding(finding.rule, finding.severity, finding.message, finding.help)


def as_ceiling(ceiling: Ceiling) -> overlays.Ceiling:
    return overlays.Ceiling(ceiling.calls, ceiling.reason, ceiling.by_default)


def _trace(graph: Graph, run: Run) -> Trace:
    if not isinstance(run, Run):
        raise PipelineTypeError(
            f"run= takes what `dataflow.run` or `dataflow.load_run` returns, not {reprlib.repr(run)}"
        )
    fits = len(run.edge_counts) == len(graph.edges) and set(run.loops) >= set(graph.loops)
    if not fits or not all(node in graph.nodes for node in (*run.node_seconds, *run.stopped_at)):
        raise DrawValueError(f"run {run.id!r} was made by a pipeline of another structure than {graph.name!r}.")

    def visits() -> list[Visit]:
        """The edges of a flow or a pipeline that was called are numbered in its own graph."""
        return [one if one.node in graph.nodes or one.edge is None else one._replace(edge=NO_EDGE) for one in run.steps]

    def changes() -> list[list[str]]:
        from dataflow.runtime.history.reading import read_changes

        return [] if run.store is None else read_changes(run.store, run.id)

    return Trace(run.status, run.edge_counts, run.node_seconds, run.stopped_at, visits, changes)
