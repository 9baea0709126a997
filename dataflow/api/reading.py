"""Read files and folders into graphs, without running them."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from dataflow.analysis.checking.listed_loops import listed_in
from dataflow.analysis.report import FileError
from dataflow.api.scan.first_pass import list_files, survey
from dataflow.api.scan.garbage_collection import collecting_seldom
from dataflow.api.scan.scanner import Scanner, cell_errors, file_error
from dataflow.api.scan.scanning import Progress
from dataflow.graph import Graph
from dataflow.source.reading import graphs_in
from dataflow.syntax.modules import Scope
from dataflow.syntax.names import Names


class Reading(NamedTuple):
    """The graphs of each file that has any, in order, and the names that their code refers to.

    `listed` names the `for` loops of a function's graph that a check lists.
    """

    names: Names
    graphs: dict[str, list[Graph]]
    errors: list[FileError]
    listed: dict[Graph, frozenset[str]]


def read(
    paths: Iterable[str | os.PathLike[str]], *, as_called: bool = False, progress: Progress | None = None
) -> Reading:
    """Read the files that a check would. One that cannot be read becomes an error, and stops nothing."""
    listing = list_files(os.fspath(path) for path in paths)
    scanner = Scanner()
    names = Names(scanner.project)
    graphs: dict[str, list[Graph]] = {}
    driving: dict[Graph, frozenset[str]] = {}
    with collecting_seldom():
        outlines, errors = survey(listing, lambda paths: map(scanner.outline, paths))
        scanner.adopt(outlines)
        for done, (path, module) in enumerate(scanner.project.modules.items(), 1):
            if progress:
                progress("Finding graphs", done, len(outlines))
            if path not in listing.checked:
                continue
            try:
                errors += cell_errors(module)
                listed = listed_in(module, scanner.project.around(module), listing.checked[path].model_calls)
                wanted = {scope: one.calls for scope, one in listed.items()}
                for graph in graphs_in(module, names, wanted, as_called=as_called):
                    graphs.setdefault(path, []).append(graph)
                    if isinstance(graph.context, Scope) and graph.context in listed:
                        driving[graph] = _loops_at(graph, listed[graph.context].lines)
            except Exception as error:
                errors.append(file_error(path, error))
    return Reading(names, graphs, errors, driving)


def _loops_at(graph: Graph, lines: set[int]) -> frozenset[str]:
    loops = (loop for loop in graph.loops.values() if loop.origin == "for")
    return frozenset(loop.name for loop in loops if loop.position and loop.position.line in lines)
