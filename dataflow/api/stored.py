"""Look at stored runs, and delete them. None of these runs anything."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Any

from dataflow.api.compiling import as_graph
from dataflow.runtime import Run
from dataflow.store import RunInfo, open_store


def list_runs(store: str | os.PathLike[str]) -> list[RunInfo]:
    """Return the id, name, status and times of every run in a store, oldest first."""
    with closing(open_store(store)) as opened:
        return opened.runs()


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
