"""One call of `run` or `resume`, from its arguments to its `Run`, on either engine."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dataflow.errors import PipelineTypeError, PipelineValueError, ResumeError, StoreError
from dataflow.graph import Graph
from dataflow.graph.callees import Callee, Compiled, callee_of
from dataflow.graph.statements import Enter
from dataflow.runtime.budget import Budget
from dataflow.runtime.engines.sync_engine import Engine, InlineEngine, SyncEngine, drive
from dataflow.runtime.executor.context import CURRENT
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.executor.keyboard import stopping_on_ctrl_c
from dataflow.runtime.executor.traversal import traverse
from dataflow.runtime.flows.activation import Activation, activate, activate_on
from dataflow.runtime.observers.base import Observer
from dataflow.runtime.results import Run, add_note, summarise
from dataflow.runtime.resume import editing
from dataflow.runtime.resume.edit_detection import StoredValueBaseline, ValueBaseline
from dataflow.runtime.resume.operator_state import carry_over, find_accessors
from dataflow.runtime.resume.snapshots import Missing, Snapshot, match_answers
from dataflow.runtime.signals import Interrupt, reraise
from dataflow.runtime.state.program import STATEMENT
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.tokens import Token
from dataflow.runtime.upgrades.upgrader import Upgrade, as_upgrade
from dataflow.store import pinned

if TYPE_CHECKING:
    from dataflow.runtime.checkpoints.journal import Journal


@dataclass
class Job:
    """Start a run on `x` or, if it `resumes`, go on with the run `earlier` or the stored run `run_id`."""

    graph: Graph
    x: Any = None
    budget: Budget | None = None
    store: str | os.PathLike[str] | None = None
    run_id: str | None = None
    codec: Any = None
    observers: Sequence[Observer] = ()
    metadata: Mapping[str, Any] | None = None
    deps: Any = None
    resumes: bool = False
    earlier: Run | None = None
    answer: Any = Missing.ANSWER
    answers: Mapping[str, Any] | None = None
    upgrade: Upgrade | bool | None = None

    def __post_init__(self) -> None:
        if self.budget is not None and not isinstance(self.budget, Budget):
            raise PipelineTypeError(f"budget must be a dataflow.Budget(steps=, seconds=, cost=), not {self.budget!r}")
        if not isinstance(self.observers, Sequence) or not all(isinstance(each, Observer) for each in self.observers):
            raise PipelineTypeError(f"observers must be a list, such as [dataflow.Tracing()], not {self.observers!r}")
        require_id(self.run_id)
        as_upgrade(self.upgrade)
        if self.resumes and self.store is None and self.earlier is None:
            raise ResumeError(f"to resume run {self.run_id!r} by its id, give the store= that it was started with")
        if self.metadata is not None:
            from dataflow.store.metadata import encode

            encode(self.metadata)  # Refused alike with a store and without.
        self.store = pinned(self.store)


def require_id(run_id: object) -> None:
    if run_id is not None and not isinstance(run_id, str):
        raise PipelineTypeError(f"a run's id is a string, not {run_id!r}")
    if run_id is not None and not (run_id and run_id.isprintable()):
        raise PipelineValueError(f"a run's id must be printable and not empty, unlike {run_id!r}")


def call(graph: Graph, x: Any = None) -> Any:
    """Return the result of a graph on `x`: what `p(x)` does."""
    execution, root = start_call(graph, x, SyncEngine())
    execution.run.program.refuse_async()
    with execution:
        drive(traverse(execution, root))
    return finish_call(execution, root)


def call_flow(flow: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return what a flow's function would: its result, or a coroutine."""
    activation = activate(Callee(flow), args, kwargs)
    activation.can_pause = False
    if not activation.routine.is_async:
        execution, root = start_call(flow._graph, activation, SyncEngine())
        del activation  # What its locals hold is let go of when it returns.
        with execution:
            drive(traverse(execution, root))
        return finish_call(execution, root)

    async def awaited() -> Any:
        execution, root = start_call(flow._graph, activation, InlineEngine())
        with execution:
            await traverse(execution, root)
        return finish_call(execution, root)

    coroutine: Any = awaited()
    coroutine.__qualname__ = activation.function.__qualname__
    return coroutine


def start_call(graph: Graph, x: Any, engine: Engine) -> tuple[Execution, Token]:
    state = RunState(graph)
    state.deps = _deps_around()
    execution = Execution(state, engine, bare=True, caller=CURRENT.get(None))
    return execution, Token(state, state.program.nodes[graph.start], x)


def _deps_around() -> Any:
    current = CURRENT.get(None)
    return None if current is None else current[1].run.deps


def finish_call(execution: Execution, root: Token) -> Any:
    if root.status != "done":
        execution.interrupt_stopping_callers()
    if (error := execution.engine.interruption or root.error) is not None:
        if root.at.op != STATEMENT:  # A flow's traceback says where.
            add_note(root)
        reraise(error)
    if root.status == "stopped":  # The run around this call is being stopped.
        raise Interrupt
    return root.value


def attempt(job: Job) -> Run:
    """Do a job in this thread. A run that fails is returned; one that is refused or interrupted raises."""
    engine = SyncEngine()
    with stopping_on_ctrl_c(engine):
        return drive(perform(job, engine))


def checked(run: Run) -> Run:
    """Return a run, or raise its error."""
    if run.error is not None:
        reraise(run.error)
    return run


async def perform(job: Job, engine: Engine) -> Run:
    """As `attempt`, on any engine."""
    journal = None
    if job.store is not None:
        from dataflow.runtime.checkpoints.journal import Journal

        journal = Journal(job.store, job.codec)
    # The journal comes first, so that no other observer hears of what could still be lost.
    observers = [*([] if journal is None else [journal]), *job.observers]
    state = RunState(job.graph, job.run_id, job.budget)
    state.deps = _deps_around() if job.deps is None else job.deps
    execution = Execution(state, engine, observers, caller=CURRENT.get(None))
    execution.watched |= job.resumes  # The run may bring a budget with it.
    if not engine.is_async:
        state.program.refuse_async()
    try:
        root = await (_restore_root if job.resumes else _begin)(job, state, engine, journal)
        if root.status == "done":
            run = job.earlier if job.earlier is not None and journal is None else summarise(root)
            if journal is not None:
                run._baseline = StoredValueBaseline(None, False, job.codec or {}, 0)
        else:
            with execution:
                run = await _proceed(job, execution, root, journal)
    finally:
        if journal is not None:
            await engine.block(journal.close)
    run.store = job.store
    is_cut_short = run.status == "stopped" and execution.interrupt_stopping_callers()
    if engine.interruption is not None:
        reraise(engine.interruption)
    if is_cut_short:
        raise Interrupt
    return run


async def _begin(job: Job, state: RunState, engine: Engine, journal: Journal | None) -> Token:
    root = Token(state, state.program.nodes[job.graph.start], _input(job.graph, job.x))
    if journal is not None:
        await engine.block(partial(journal.create, root, job.metadata))
    return root


def _input(graph: Graph, x: Any) -> Any:
    """Return a token's first value. To a flow that needs no argument, the default `x` is none."""
    enter = graph.nodes[graph.start].action
    if type(enter) is not Enter:
        return x
    callee = callee_of(enter.func)
    assert callee is not None
    if x is None:
        with suppress(TypeError):
            return activate(callee, (), {})
    return activate_on(callee, x)


async def _restore_root(job: Job, state: RunState, engine: Engine, journal: Journal | None) -> Token:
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
    from dataflow.runtime.checkpoints.journal import spending_of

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


def _record_baseline(job: Job, run: Run, root: Token, journal: Journal | None) -> None:
    """Note the value of a `Run` as it is now, so that its resume can tell an edit."""
    are_locals, earlier = type(root.sites()[0].value) is Activation, job.earlier
    if journal is None:
        run._baseline = ValueBaseline(run.value, are_locals)
    elif run.status == "done":
        run._baseline = StoredValueBaseline(None, False, job.codec or {}, 0)
    else:
        live = replace(Snapshot.of(root, run.status), resources=root.run.resources)
        run._baseline = StoredValueBaseline(run.value, are_locals, job.codec or {}, journal.length, live)
    if earlier is not None and earlier._baseline is not None:
        earlier._baseline.renew(earlier.value)


async def _proceed(job: Job, execution: Execution, root: Token, journal: Journal | None) -> Run:
    for observer in execution.observers:
        observer.began(root)
    await traverse(execution, root)
    execution.run_deferred(root)
    meter = execution.run.meter
    if meter.fault is not None and root.status == "stopped":
        root.status, root.error = "failed", meter.fault
    add_note(root)
    run = summarise(root)
    if run.status == "stopped":
        run.stop_reason = "cancelled" if execution.engine.stopping else meter.reason or "cancelled"
    if journal is None and run.status != "done":
        run._snapshot = Snapshot.of(root, run.status)
        if job.earlier is not None and (run.error is not None or execution.engine.stopping):
            # The caller gets an exception and no new Run, so the one that it has must serve again.
            job.earlier._snapshot = run._snapshot
    try:
        if journal is not None:
            await execution.engine.block(partial(journal.finish, run, meter))
    except StoreError as error:
        run.status, run.error, run.stop_reason = "failed", error, None
    finally:
        _record_baseline(job, run, root, journal)
        for observer in execution.observers:
            observer.ended(run)
    return run
