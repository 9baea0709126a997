"""Look at stored runs, and delete them. None of these runs anything."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from dataflow.api.compiling import as_graph
from dataflow.runtime import Run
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


def load_run(pipeline: object, run_id: str, *, store: str | os.PathLike[str], codec: Any = None) -> Run:
    """Return a stored run as it was last committed, with its `steps`. The pipeline must have the run's structure.

    A run that is still going, or whose process died, has the status "stopped". The `error` of a failed
    one is a `RunError` with the text of the original.
    """
    from dataflow.runtime.history import read_run

    return read_run(as_graph(pipeline), store, run_id, codec)


def delete_run(run_id: str, *, store: str | os.PathLike[str]) -> None:
    """Remove a run from a store, unless it is running."""
    with closing(open_store(store)) as opened:
        opened.delete(run_id)
