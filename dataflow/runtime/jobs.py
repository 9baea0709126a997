"""One call of `run` or `resume`, from its arguments to its `Run`, on either engine."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from dataflow.errors import PipelineTypeError, PipelineValueError, ResumeError, StoreError
from dataflow.graph import Graph
from dataflow.graph.callees import Callee, Compiled, callee_of
from dataflow.graph.statements import Enter
from dataflow.runtime.budget import Budget
from dataflow.runtime.current import CURRENT
from dataflow.runtime.engines import Engine, InlineEngine, SyncEngine, drive
from dataflow.runtime.execution import Execution
from dataflow.runtime.flows.activation import activate, activate_on
from dataflow.runtime.keyboard import stopping_on_ctrl_c
from dataflow.runtime.observers import Observer
from dataflow.runtime.program import STATEMENT
from dataflow.runtime.results import Run, add_note, summarise
from dataflow.runtime.resuming import Bookmark, Missing, match_answers, require_locals
from dataflow.runtime.run_state import RunState
from dataflow.runtime.signals import Interrupt, reraise
from dataflow.runtime.states import find_keepers
from dataflow.runtime.tokens import Token
from dataflow.runtime.traversal import traverse
from dataflow.store import pinned

if TYPE_CHECKING:
    from dataflow.runtime.journal import Journal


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

    def __post_init__(self) -> None:
        if self.budget is not None and not isinstance(self.budget, Budget):
            raise PipelineTypeError(f"budget must be a dataflow.Budget(steps=, seconds=, cost=), not {self.budget!r}")
        if not isinstance(self.observers, Sequence) or not all(isinstance(each, Observer) for each in self.observers):
            raise PipelineTypeError(f"observers must be a list, such as [dataflow.Tracing()], not {self.observers!r}")
        if self.run_id is not None and not isinstance(self.run_id, str):
            raise PipelineTypeError(f"a run's id is a string, not {self.run_id!r}")
        if self.run_id is not None and not (self.run_id and self.run_id.isprintable()):
            raise PipelineValueError(f"a run's id must be printable and not empty, unlike {self.run_id!r}")
        if self.resumes and self.store is None and self.earlier is None:
            raise ResumeError(f"to resume run {self.run_id!r} by its id, give the store= that it was started with")
        if self.metadata is not None:
            from dataflow.store.metadata import encode

            encode(self.metadata)  # Refused alike with a store and without.
        self.store = pinned(self.store)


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
    return execution, Token(state, state.program.stations[graph.start], x)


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
        from dataflow.runtime.journal import Journal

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
        root = await (_take_up if job.resumes else _begin)(job, state, engine, journal)
        if root.status == "done":
            run = job.earlier if job.earlier is not None and journal is None else summarise(root)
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
    root = Token(state, state.program.stations[job.graph.start], _input(job.graph, job.x))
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


async def _take_up(job: Job, state: RunState, engine: Engine, journal: Journal | None) -> Token:
    if journal is not None:
        bookmark: Bookmark | None = await engine.block(partial(journal.load, state))
    else:
        assert job.earlier is not None
        bookmark = job.earlier._bookmark
    # Only a finished run has no bookmark.
    root = Token(state, state.program.stations[job.graph.end], None) if bookmark is None else bookmark.open(state)
    if bookmark is None or bookmark.status == "done":
        root.status = "done"
        return root
    for site in (site for token in root.family() for site in token.sites(token.floor)):
        require_locals(site.at, site.value)
    answered = match_answers(root, job.answer, job.answers)
    if (
        job.earlier is not None
        and job.answer is not Missing.ANSWER
        and answered[0][0].key() not in job.earlier.questions
    ):
        raise ResumeError(f"the question of this Run of {state.id!r} was answered already, and it now asks another")
    if journal is not None:
        await engine.block(partial(journal.load_states, state))
        if bookmark.is_provisional:
            root = journal.reload(state).open(state)
            answered = match_answers(root, job.answer, job.answers)
    for token, answer in answered:
        token.asked[1:] = [answer]
    if journal is None:
        bookmark.take(state.id)
        if bookmark.states:
            for name, keeper in find_keepers(state.program).items():
                if name in bookmark.states:
                    keeper.load(bookmark.states[name])
    else:
        await engine.block(partial(journal.take_up, state, [token for token, _ in answered]))
    return root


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
        run._bookmark = Bookmark.of(root, run.status)
        if job.earlier is not None and (run.error is not None or execution.engine.stopping):
            # The caller gets an exception and no new Run, so the one that it has must serve again.
            job.earlier._bookmark = run._bookmark
    try:
        if journal is not None:
            await execution.engine.block(partial(journal.finish, run, meter))
    except StoreError as error:
        run.status, run.error, run.stop_reason = "failed", error, None
    finally:
        for observer in execution.observers:
            observer.ended(run)
    return run
