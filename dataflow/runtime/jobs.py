"""One call of `run` or `resume`, from its arguments to its `Run`, on either engine."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from dataflow.errors import PipelineTypeError, PipelineValueError, ResumeError, StoreError
from dataflow.graph import Graph
from dataflow.runtime.budget import Budget
from dataflow.runtime.engines import Engine, SyncEngine, drive
from dataflow.runtime.execution import Execution
from dataflow.runtime.observers import Observer
from dataflow.runtime.results import Run, add_note, summarise
from dataflow.runtime.resuming import Bookmark, Missing, match_answers
from dataflow.runtime.run_state import RunState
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
        self.store = pinned(self.store)


def call(graph: Graph, x: Any = None) -> Any:
    """Return the result of a graph on `x`: what `p(x)` does."""
    state = RunState(graph)
    execution = Execution(state, SyncEngine(), bare=True)
    state.program.refuse_async()
    root = Token(state, state.program.stations[graph.start], x)
    drive(traverse(execution, root))
    if (error := execution.engine.interruption or root.error) is not None:
        add_note(root)
        raise error
    return root.value


def attempt(job: Job) -> Run:
    """Do a job in this thread. A run that fails is returned; one that is refused or interrupted raises."""
    return drive(perform(job, SyncEngine()))


def checked(run: Run) -> Run:
    """Return a run, or raise its error."""
    if run.error is not None:
        raise run.error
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
    execution = Execution(state, engine, observers)
    if not engine.is_async:
        state.program.refuse_async()
    try:
        root = await (_take_up if job.resumes else _begin)(job, state, engine, journal)
        if root.status == "done":
            run = job.earlier if job.earlier is not None and journal is None else summarise(root)
        else:
            run = await _proceed(job, execution, root, journal)
    finally:
        if journal is not None:
            await engine.block(journal.close)
    run.store = job.store
    if engine.interruption is not None:
        raise engine.interruption
    return run


async def _begin(job: Job, state: RunState, engine: Engine, journal: Journal | None) -> Token:
    root = Token(state, state.program.stations[job.graph.start], job.x)
    if journal is not None:
        await engine.block(partial(journal.create, root))
    return root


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
    answered = match_answers(root, job.answer, job.answers)
    if (
        job.earlier is not None
        and job.answer is not Missing.ANSWER
        and answered[0][0].key() not in job.earlier.questions
    ):
        raise ResumeError(f"the question of this Run of {state.id!r} was answered already, and it now asks another")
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
    add_note(root)
    run = summarise(root)
    if journal is None and run.status != "done":
        run._bookmark = Bookmark.of(root, run.status)
        if job.earlier is not None and (run.error is not None or execution.engine.stopping):
            # The caller gets an exception and no new Run, so the one that it has must serve again.
            job.earlier._bookmark = run._bookmark
    try:
        if journal is not None:
            await execution.engine.block(partial(journal.finish, run))
    except StoreError as error:
        run.status, run.error = "failed", error
    finally:
        for observer in execution.observers:
            observer.ended(run)
    return run
