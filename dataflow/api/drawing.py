"""Draw a pipeline, a graph, or what the files under a path hold."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING

from dataflow.api.compiling import as_graph
from dataflow.errors import DrawValueError, PipelineTypeError, SourceError
from dataflow.graph import Graph
from dataflow.runtime import Run

if TYPE_CHECKING:
    from dataflow.analysis.report import FileError, Report
    from dataflow.render import Diagram, Subject, Trace, Verdict
    from dataflow.syntax.names import Names

# Proving takes far longer than drawing, so a larger graph gets verdicts only on request.
MAX_CHECKED_LOOPS = 30
MAX_CHECKED_NODES = 2000

# These say that a loop may not end, so they are never about a bounded one that shares its line.
_ESCAPES = ("defeated-cap", "no-exit", "unbounded-loop")


def draw(
    target: object,
    *,
    run: Run | None = None,
    direction: str = "TB",
    legend: bool = False,
    check: bool | None = None,
    fold: bool = True,
    name: str | None = None,
) -> Diagram:
    """Return the diagram of a pipeline, a `Graph`, or a file or folder, which is read and never run.

    Args:
        run: A run of this pipeline, whose counts, times and stopping place to show.
        direction: Where the flow goes: "TB" (top to bottom), "LR", "BT" or "RL".
        legend: Add a key to the shapes and lines.
        check: Head each loop with its verdict. No operator or guard is called for it. By default this is
            done unless the graph has more than 30 loops or 2,000 nodes.
        fold: Fold a plain function down to its loops, exits and calls.
        name: Of the graphs and functions under a path, draw only those of this name.
    """
    from dataflow.render import Diagram, Subject

    if isinstance(target, str | bytes | os.PathLike):
        if run is not None:
            raise DrawValueError("a run is drawn on its pipeline, not on a path. Pass the pipeline itself.")
        path = os.fsdecode(target)
        subjects, errors = read_subjects(path, check=check, name=name)
        if errors:
            raise SourceError("\n".join(f"{error.path}: {error.message}" for error in errors))
        if not subjects:
            raise DrawValueError(f"{path} holds nothing to draw: no pipeline, agent graph or `while` loop.")
    else:
        if name is not None:
            raise DrawValueError("name= chooses among the graphs under a path, and this target is one graph.")
        graph = as_graph(target)
        trace = None if run is None else _trace(graph, run)
        subjects = [Subject(graph, _Judge(None).verdicts(graph) if _is_checked(graph, check) else {}, trace)]
    return Diagram(subjects, direction=direction, legend=legend, fold=fold)


def read_subjects(path: str, *, check: bool | None, name: str | None) -> tuple[list[Subject], list[FileError]]:
    """Return the graphs under a path with their verdicts, and the files that could not be read or checked."""
    from dataflow.api.reading import read
    from dataflow.api.scan.scanner import file_error
    from dataflow.render import Subject

    names, by_file, errors = read([path])
    graphs = [graph for found in by_file.values() for graph in found]
    if name is not None and graphs:
        graphs = _named(graphs, name, path)
    judge = _Judge(names)
    subjects = []
    for graph in graphs:
        verdicts = {}
        try:
            verdicts = judge.verdicts(graph) if _is_checked(graph, check) else {}
        except Exception as error:  # As in a scan, one file does not stop the rest.
            errors.append(file_error(graph.position.path if graph.position else path, error))
        subjects.append(Subject(graph, verdicts))
    return subjects, errors


def _is_checked(graph: Graph, check: bool | None) -> bool:
    loops = sum(loop.origin != "for" for loop in graph.loops.values())
    if check is None:
        check = loops <= MAX_CHECKED_LOOPS and len(graph.nodes) <= MAX_CHECKED_NODES
    return check and loops > 0


def _named(graphs: list[Graph], name: str, path: str) -> list[Graph]:
    found = [graph for graph in graphs if graph.name == name or graph.name.endswith(f".{name}")]
    if not found:
        known = list(dict.fromkeys(graph.name for graph in graphs))
        near = get_close_matches(name, known, 1)
        hint = f"Did you mean {near[0]!r}?" if near else f"It has {reprlib.repr(known)}."
        raise DrawValueError(f"{path} has no graph, or function with a `while` loop, named {name!r}. {hint}")
    return found


class _Judge:
    """Checks graphs under the settings and `# dataflow: ignore` comments that a check would obey."""

    def __init__(self, names: Names | None) -> None:
        from dataflow.api.scan.settings import SettingsFinder

        self.names = names
        self.settings = SettingsFinder()

    def verdicts(self, graph: Graph) -> dict[str, Verdict]:
        from dataflow.analysis import Checker
        from dataflow.api.scan.finishing import finish

        settings = self.settings.of(graph.position.path if graph.position else os.curdir)
        report = Checker(self.names, model_calls=settings.model_calls).check(graph)
        return dict(_verdicts(finish(report, lambda _: settings, live=self.names is None)))


def _verdicts(report: Report) -> Iterator[tuple[str, Verdict]]:
    from dataflow.render import Alert, Verdict

    alerts: dict[object, list[Alert]] = {}
    for finding in report.findings:
        if finding.rule != "unreachable-node":
            alert = Alert(finding.rule, finding.severity, finding.message, finding.help)
            alerts.setdefault((finding.path, finding.cell, finding.line), []).append(alert)
    for loop in report.loops:
        here = alerts.get((loop.path, loop.cell, loop.line), [])
        mine = [alert for alert in here if loop.verdict != "bounded" or alert.rule not in _ESCAPES]
        witness = [(remark.path, remark.line, remark.message) for remark in loop.witness]
        place = "" if loop.cell is None else f"cell {loop.cell}, line {loop.line}"
        yield loop.name, Verdict(loop.verdict, loop.bound, loop.reason, loop.assumes, witness, loop.cycle, mine, place)


def _trace(graph: Graph, run: Run) -> Trace:
    from dataflow.render import Trace

    if not isinstance(run, Run):
        raise PipelineTypeError(
            f"run= takes what `dataflow.run` or `dataflow.load_run` returns, not {reprlib.repr(run)}"
        )
    fits = len(run.edge_counts) == len(graph.edges) and set(run.loops) == set(graph.loops)
    if not fits or not all(node in graph.nodes for node in (*run.node_seconds, *run.stopped_at)):
        raise DrawValueError(f"run {run.id!r} was made by a pipeline of another structure than {graph.name!r}.")
    return Trace(run.status, run.edge_counts, run.node_seconds, run.stopped_at, lambda: run.steps)
