"""Make a new stored run from an earlier moment of another."""

from __future__ import annotations

import os
from contextlib import ExitStack, closing
from typing import Any

from dataflow.graph import Graph
from dataflow.runtime.checkpoints.journal import Journal
from dataflow.runtime.results import stopped_at
from dataflow.runtime.resume import editing
from dataflow.runtime.resume.snapshots import Missing
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.timeline import moment_at
from dataflow.runtime.upgrades.options import Upgrade
from dataflow.store import open_store


def fork(
    graph: Graph, place: Any, run_id: str, at: int, value: Any, new_id: str | None, codec: Any, upgrade: Upgrade | None
) -> str:
    """Add the run in one commit, and return its id. The other is only read, so it may be going on meanwhile."""
    with closing(open_store(place)) as store:
        moment = moment_at(store, run_id, at)
    state = RunState(graph, run_id)
    with closing(Journal(place, codec)) as journal, ExitStack() as undo:
        snapshot = journal.load_earlier(state, moment.length, upgrade)
        root, upgrader = snapshot.open(state), snapshot.upgrader
        if value is not Missing.VALUE:
            branch = moment.branch if upgrader is None else upgrader.branches[moment.branch]
            token = next(token for token in root.family() if token.branch == branch)
            editing.set_value(token, moment.depth, value, "value=")
        migration = None if upgrader is None else editing.migrate_once(root, upgrader, undo)
        editing.require_locals(root)
        undo.pop_all()
        state.id = os.urandom(8).hex() if new_id is None else new_id
        journal.create_fork(root, stopped_at(list(root.family())), upgrader, migration)
    return state.id
