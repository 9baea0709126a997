"""Do a job, or a direct call, on the running event loop. A sync run never imports this, nor `asyncio`."""

from __future__ import annotations

from functools import partial
from typing import Any

from dataflow.graph import Graph
from dataflow.runtime.engines.async_engine import AsyncEngine
from dataflow.runtime.executor.traversal import traverse
from dataflow.runtime.jobs.direct_calls import finish_call, start_call
from dataflow.runtime.jobs.job import Job
from dataflow.runtime.jobs.lifecycle import perform
from dataflow.runtime.results import Run


async def attempt(job: Job, engine: AsyncEngine | None = None) -> Run:
    """Do a job on the running event loop. A run that fails is returned; one that is refused or cancelled raises."""
    engine = engine or AsyncEngine()
    return await engine.host(partial(perform, job, engine))


async def call(graph: Graph, x: Any = None) -> Any:
    """Return the result of a graph on `x`: what `await p(x)` does in a flow that cannot pause."""
    engine = AsyncEngine()

    async def run() -> Any:
        execution, root = start_call(graph, x, engine)
        with execution:
            await traverse(execution, root)
        return finish_call(execution, root)

    return await engine.host(run)
