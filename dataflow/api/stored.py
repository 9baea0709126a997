"""Look at stored runs, fork them and delete them. None of these takes a step."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import closing
from typing import Any, overload

from dataflow.api.compiling import as_graph
from dataflow.api.runnable import Runnable
from dataflow.pipelines.operators import B
from dataflow.runtime import Run, Upgrade
from dataflow.runtime.resume.snapshots import Missing
from dataflow.store import RunInfo, open_store


def list_runs(
    store: str | os.PathLike[str],
    *,
    status: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    limit: int | None = None,
) -> list[RunInfo]:
    """Return the runs of a store that have this status and each pair of this metadata, oldest first.

    `limit` keeps the newest of them.
    """
    with closing(open_store(store)) as opened:
        return opened.runs(status=status, metadata=metadata, limit=limit)


@overload
def load_run(pipeline: Runnable[B], run_id: str, *, store: str | os.PathLike[str], codec: Any = None) -> Run[B]: ...


@overload
def load_run(pipeline: object, run_id: str, *, store: str | os.PathLike[str], codec: Any = None) -> Run: ...


def load_run(pipeline: object, run_id: str, *, store: str | os.PathLike[str], codec: Any = None) -> Run:
    """Return a stored run as it was last committed, with its `steps`. The pipeline must have the run's structure.

    With `None` for the pipeline no code is needed, and text stands in for what cannot be rebuilt.
    A run that is still going, or whose process died, has the status "stopped". The `error` of a failed
    one is a `RunError` with the text of the original.
    """
    from dataflow.runtime.history.reading import read_run

    return read_run(None if pipeline is None else as_graph(pipeline), store, run_id, codec)


def fork_run(
    pipeline: object,
    run_id: str,
    *,
    at: int,
    store: str | os.PathLike[str],
    value: Any = Missing.VALUE,
    new_id: str | None = None,
    codec: Any = None,
    upgrade: Upgrade | bool | None = None,
) -> Run:
    """Return a new stopped run that stands where a stored one stood after the visit `steps[at]`.

    Args:
        value: What it has in place of `value_at(at)`.
        new_id: Its id, which is random by default.
        upgrade: As for `resume`, if the structure has changed since that visit.
    """
    from dataflow.runtime.history.forking import fork
    from dataflow.runtime.jobs.job import require_id
    from dataflow.runtime.upgrades.options import as_upgrade

    require_id(new_id)
    graph = as_graph(pipeline)
    new_id = fork(graph, store, run_id, at, value, new_id, codec, as_upgrade(upgrade))
    return load_run(graph, new_id, store=store, codec=codec)


def delete_run(run_id: str, *, store: str | os.PathLike[str]) -> None:
    """Remove a run from a store, unless it is running."""
    with closing(open_store(store)) as opened:
        opened.delete(run_id)
