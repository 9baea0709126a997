"""Bound the loops of a pipeline, a graph, or the files under a path."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataflow.analysis.report import Report
    from dataflow.graph import Graph
    from dataflow.syntax.names import Names


def check(target: object, *, cache: bool = True) -> Report:
    """Return the verdict on each loop of a pipeline, a `Graph`, a file or a folder.

    No operator or guard is called, and no file is imported or run. `[tool.dataflow]` and `# dataflow: ignore`
    comments hold as they do on the command line. The results for a file or folder are kept in the user's cache
    folder, unless `cache` is false; the report is the same either way.
    """
    if not isinstance(target, str | bytes | os.PathLike):
        from dataflow.api.compiling import as_graph

        return check_graph(as_graph(target))
    from dataflow.api.scan.scanning import scan
    from dataflow.api.scan.survey import list_files

    return scan(list_files([os.fsdecode(target)]), cache=cache)


def check_graph(graph: Graph, names: Names | None = None) -> Report:
    """Check a graph that was read with `names`, or else a live one, under its file's settings and comments."""
    from dataflow.analysis import Checker
    from dataflow.api.scan.finishing import finish
    from dataflow.api.scan.settings import SettingsFinder

    settings = SettingsFinder().of(graph.position.path if graph.position else os.curdir)
    report = Checker(names, model_calls=settings.model_calls).check(graph)
    return finish(report, lambda _: settings, live=names is None)
