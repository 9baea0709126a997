"""Bound the loops of a pipeline, a graph, or the files under a path."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from dataflow.api.compiling import as_graph

if TYPE_CHECKING:
    from dataflow.analysis.report import Report


def check(target: object) -> Report:
    """Return the verdict on each loop of a pipeline, a `Graph`, a file or a folder.

    No operator or guard is called, and no file is imported or run.
    """
    from dataflow.analysis import Checker
    from dataflow.analysis.report import Report
    from dataflow.api.reading import read

    if not isinstance(target, str | os.PathLike):
        return Checker().check(as_graph(target))
    reading = read([target])
    checker = Checker(reading.names)
    reports = [checker.check(graph) for graphs in reading.graphs.values() for graph in graphs]
    return Report([o for r in reports for o in r.loops], [f for r in reports for f in r.findings], reading.errors)
