"""Run, stream and resume pipelines."""

from typing import Any

from dataflow.api.compiling import as_graph
from dataflow.runtime import Budget, Run, jobs


def run(pipeline: object, x: Any = None, *, budget: Budget | None = None) -> Run:
    """Run a pipeline or a graph on `x`."""
    return jobs.run(as_graph(pipeline), x, budget)
