"""Bring a run back to where it stood, with its answers, edits and upgrade applied."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from dataflow.errors import ResumeError
from dataflow.runtime.engines.sync_engine import Engine
from dataflow.runtime.jobs.job import Job
from dataflow.runtime.resume import editing
from dataflow.runtime.resume.edit_detection import StoredValueBaseline, ValueBaseline
from dataflow.runtime.resume.operator_state import carry_over, find_accessors
from dataflow.runtime.resume.snapshots import Missing, Snapshot, match_answers
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.tokens import Token
from dataflow.runtime.upgrades.options import Upgrade, as_upgrade

if TYPE_CHECKING:
    from dataflow.runtime.checkpoints.journal import Journal


async def restore_root(job: Job, state: RunState, engine: Engine, journal: Journal | None) -> Token:
    """Return the root token of a run that goes on. If anything is refused, the run is left as it was."""
    earlier, upgrade = job.earlier, as_upgrade(job.upgrade)
    baseline = None if earlier is None else earlier._baseline
    if earlier is None or baseline is None or earlier.status == "done" or not baseline.is_edited(earlier.value):
        baseline = None
    if journal is not None:
        snapshot = await engine.block(partial(_load, state, journal, upgrade, baseline))
    elif earlier is None or earlier._snapshot is None:  # Only a finished run has no snapshot.
        root = Token(state, state.program.nodes[job.graph.end], None)
        root.status = "done"
        return root
    else:
        earlier._snapshot.require_untaken(state.id)
        snapshot = earlier._snapshot.upgraded(state, upgrade)
    root = snapshot.open(state)
    if snapshot.status == "done":
        root.status = "done"
        return root
    if baseline is None and (upgrade is None or upgrade.migrate is None):
        editing.require_locals(root)
    answered = match_answers(root, job.answer, job.answers)
    if earlier is not None and job.answer is not Missing.ANSWER and answered[0][0].key() not in earlier.questions:
        raise ResumeError(f"the question of this Run of {state.id!r} was answered already, and it now asks another")
    if journal is not None:
        await engine.block(partial(journal.load_states, state, snapshot.upgrader))
        if snapshot.is_provisional:
            snapshot = journal.snapshot(state, upgrade, runs_code=True)
            root = snapshot.open(state)
            answered = match_answers(root, job.answer, job.answers)
    upgrader = snapshot.upgrader
    with ExitStack() as undo:
        for site in root.all_sites():
            editing.protect_locals(site.value, undo)
        if earlier is not None and baseline is not None:
            baseline.apply(root, earlier.value, {} if upgrader is None else upgrader.held)
        migration = None if upgrader is None else editing.migrate_once(root, upgrader, undo)
        editing.require_locals(root)
        for token, answer in answered:
            token.asked[1:] = [answer]
        if journal is not None:
            is_new = baseline is not None or migration is not None or (upgrader is not None and upgrader.has_changed)
            changed = list(root.family()) if is_new else [token for token, _ in answered]
            await engine.block(partial(journal.commit_resume, state, changed, upgrader, migration))
        elif earlier is not None and earlier._snapshot is not None:
            accessors, states = find_accessors(state.program) if snapshot.states else {}, snapshot.states or {}
            names = carry_over(states, accessors, upgrader)
            earlier._snapshot.take(state.id)
            for old, new in names.items():
                accessors[new].load(states[old])
        undo.pop_all()
    return root


def _load(state: RunState, journal: Journal, upgrade: Upgrade | None, edited: ValueBaseline | None) -> Snapshot:
    from dataflow.runtime.checkpoints.entries import spending_of

    stored = journal.load(state)
    if isinstance(edited, StoredValueBaseline):
        if edited.is_only_shown:
            raise ResumeError(
                f"the value of this Run of {state.id!r} was edited, but it was read without its code. "
                "Make the edit on what load_run(pipeline, ...) returns."
            )
        if stored.moved_at >= edited.length or stored.info.status == "done":
            raise ResumeError(
                f"the value of this Run of {state.id!r} was edited, but the stored run has moved on since. "
                "Make the edit on what load_run returns now, or resume by the run's id to go on without it."
            )
        if edited.snapshot is not None:
            usage, budget = spending_of(stored)
            return replace(edited.snapshot, usage=usage, budget=budget).upgraded(state, upgrade)
    return journal.snapshot(state, upgrade)
