"""Tell which stored runs would resume under some code, without running it or writing anything."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Literal, NamedTuple

from dataflow.errors import CodecError, ResumeError, StoreError, StoreUnreachableError, UnknownRunError
from dataflow.graph import Graph
from dataflow.runtime.checkpoints.entries import snapshot_of, stored_structure
from dataflow.runtime.resume.editing import require_locals
from dataflow.runtime.resume.operator_state import carry_over, find_accessors
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.structure import structure_of
from dataflow.runtime.upgrades.options import Upgrade
from dataflow.store import RunInfo, Store, log, open_store
from dataflow.store.values.codec import decode

Verdict = Literal["resumes", "upgrade", "refused", "other"]


class Compatibility(NamedTuple):
    """What a resume would make of a run: it `resumes` as it is, needs an `upgrade`, or is `refused` for a `reason`.

    A run of an `other` pipeline is not looked into.
    """

    info: RunInfo
    verdict: Verdict
    reason: str | None = None


def verify(graph: Graph, place: object, upgrade: Upgrade, run_ids: Sequence[str] = ()) -> Iterator[Compatibility]:
    """Yield how each unfinished run fits. One that is named is taken for the graph's, whatever its name."""
    with closing(open_store(place)) as store:
        for info in [store.info(run_id) for run_id in run_ids] or store.runs():
            try:
                if info.status != "done":
                    yield Compatibility(info, *_judge(graph, store, info.id, upgrade, is_named=bool(run_ids)))
            except UnknownRunError:
                continue  # It was deleted meanwhile.
            except StoreUnreachableError:
                raise
            except (ResumeError, StoreError) as error:
                yield Compatibility(info, "refused", str(error))


def _judge(graph: Graph, store: Store, run_id: str, upgrade: Upgrade, *, is_named: bool) -> tuple[Verdict, str | None]:
    stored = log.replay(store, run_id)
    has_its_name = graph.name in (stored.name, upgrade.renamed.get(stored.name))
    if not (is_named or has_its_name or stored_structure(stored.header) == structure_of(graph)):
        return "other", None
    try:
        _rehearse(graph, stored, None)
    except (ResumeError, CodecError):
        _rehearse(graph, stored, upgrade)
        return "upgrade", None
    return "resumes", None


def _rehearse(graph: Graph, stored: log.Replay, upgrade: Upgrade | None) -> None:
    state = RunState(graph, stored.info.id)
    snapshot = snapshot_of(stored, state, {}, upgrade)
    root, accessors = snapshot.open(state), find_accessors(state.program)
    if upgrade is None or upgrade.migrate is None:  # A migration is not run, so it is trusted to supply them.
        require_locals(root)
    for name in carry_over(stored.states, accessors, snapshot.upgrader):
        decode(stored.states[name], {})
