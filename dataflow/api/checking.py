"""Bound the loops of a pipeline, a graph, or the files under a path."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from dataflow.api.compiling import as_graph

if TYPE_CHECKING:
    from dataflow.analysis.report import Report


def check(target: object) -> Report:
    """Return the verdict on each loop of a pipeline, a `Graph`, a file or a folder.

    No operator or guard is called, and no file is imported or run. `[tool.dataflow]` and `# dataflow: ignore`
    comments hold as they do on the command line.
    """
    from dataflow.analysis import Checker
    from dataflow.api.scan.finishing import finish
    from dataflow.api.scan.scanning import scan
    from dataflow.api.scan.settings import SettingsFinder
    from dataflow.api.scan.survey import list_files

    if isinstance(target, str | bytes | os.PathLike):
        return scan(list_files([os.fsdecode(target)]))
    graph = as_graph(target)
    settings = SettingsFinder().of(graph.position.path if graph.position else os.curdir)
    return finish(Checker(model_calls=settings.model_calls).check(graph), lambda _: settings, live=True)
