"""One call of `run` or `resume`, from its arguments to its `Run`, on either engine."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dataflow.errors import StoreError
from dataflow.graph import Graph
from dataflow.graph.callees import callee_of
from dataflow.graph.statements import Enter
from dataflow.runtime.engines.sync_engine import Engine, SyncEngine, drive
from dataflow.runtime.executor.context import CURRENT
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.executor.keyboard import stopping_on_ctrl_c
from dataflow.runtime.executor.traversal import traverse
from dataflow.runtime.flows.activation import Activation, activate, activate_on
from dataflow.runtime.jobs.direct_calls import inherited_deps
from dataflow.runtime.jobs.job import Job
from dataflow.runtime.jobs.resuming import restore_root
from dataflow.runtime.results import Run, add_note, summarise
from dataflow.runtime.resume.edit_detection import StoredValueBaseline, ValueBaseline
from dataflow.runtime.resume.snapshots import Snapshot
from dataflow.runtime.signals import Interrupt, reraise
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.tokens import Token

if TYPE_CHECKING:
    from dataflow.runtime.checkpoints.journal import Journal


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
    state.deps = inherited_deps() if job.deps is None else job.deps
    execution = Execution(state, engine, observers, caller=CURRENT.get(None))
    execution.watched |= job.resumes  # The run may bring a budget with it.
    if not engine.is_async:
        state.program.refuse_async()
    try:
        root = await (restore_root if job.resumes else _begin)(job, state, engine, journal)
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
