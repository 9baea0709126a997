"""Read files and folders into graphs, without running them."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from dataflow.analysis.report import FileError
from dataflow.errors import SourceError
from dataflow.graph import Graph
from dataflow.source.discovery import find_files
from dataflow.source.reading import graphs_in, may_hold_graphs
from dataflow.syntax.modules import Module, Project
from dataflow.syntax.names import Names


class Reading(NamedTuple):
    """The graphs of each file that has any, in order, and the names that their code refers to."""

    names: Names
    graphs: dict[str, list[Graph]]
    errors: list[FileError]


def read(paths: Iterable[str | os.PathLike[str]]) -> Reading:
    """Read every source file under the paths. A file that cannot be read becomes an error, and stops nothing."""
    project = Project()
    errors = []
    for path in paths:
        for found in find_files(os.fspath(path)):
            if not isinstance(found, str):
                errors.append(FileError(found[0], str(found[1])))
            elif found not in project.modules:
                module = Module(found, project)
                try:
                    _ = module.outline
                except SourceError as error:
                    errors.append(FileError(found, str(error)))
                else:
                    project.add(module).release()
    names = Names(project)
    graphs = {path: list(graphs_in(m, names)) for path, m in project.modules.items() if may_hold_graphs(m)}
    return Reading(names, {path: found for path, found in graphs.items() if found}, errors)
