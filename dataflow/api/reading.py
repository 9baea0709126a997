"""Read files and folders into graphs, without running them."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from dataflow.analysis.report import FileError
from dataflow.api.scan.collecting import collecting_seldom
from dataflow.api.scan.scanner import Scanner, cell_errors, file_error
from dataflow.api.scan.survey import list_files, survey
from dataflow.graph import Graph
from dataflow.source.reading import graphs_in
from dataflow.syntax.names import Names


class Reading(NamedTuple):
    """The graphs of each file that has any, in order, and the names that their code refers to."""

    names: Names
    graphs: dict[str, list[Graph]]
    errors: list[FileError]


def read(paths: Iterable[str | os.PathLike[str]]) -> Reading:
    """Read the files that a check would. One that cannot be read becomes an error, and stops nothing."""
    listing = list_files(os.fspath(path) for path in paths)
    scanner = Scanner()
    names = Names(scanner.project)
    graphs: dict[str, list[Graph]] = {}
    with collecting_seldom():
        outlines, errors = survey(listing, lambda paths: map(scanner.outline, paths))
        scanner.adopt(outlines)
        for path, module in scanner.project.modules.items():
            if path not in listing.checked:
                continue
            try:
                errors += cell_errors(module)
                for graph in graphs_in(module, names):
                    graphs.setdefault(path, []).append(graph)
            except Exception as error:
                errors.append(file_error(path, error))
    return Reading(names, graphs, errors)
