"""Run, stream and resume pipelines. Each function takes a pipeline or a `Graph`."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from typing import Any, TypedDict, Unpack, overload

from dataflow.api.compiling import as_graph
from dataflow.api.runnable import Opaque, Runnable
from dataflow.errors import PipelineTypeError
from dataflow.pipelines.operators import A, B, Operator, UncheckedInput
from dataflow.runtime import Args, Budget, Event, Observer, Run, Upgrade
from dataflow.runtime.jobs import lifecycle, streams
from dataflow.runtime.jobs.job import Job


class Options(TypedDict, total=False):
    budget: Budget | None
    store: str | os.PathLike[str] | None
    codec: Mapping[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] | None
    observers: Sequence[Observer]
    deps: Any


class RunOptions(Options, total=False):
    run_id: str | None
    metadata: Mapping[str, Any] | None


class ResumeOptions(Options, total=False):
    answer: Any
    answers: Mapping[str, Any] | None
    upgrade: Upgrade | bool | None


class StreamOptions(RunOptions, ResumeOptions, total=False):
    resume: Run | str | None


@overload
def run(pipeline: Operator[A, B], x: A, **options: Unpack[RunOptions]) -> Run[B]: ...


@overload
def run(pipeline: Runnable[B], x: Args | UncheckedInput = None, **options: Unpack[RunOptions]) -> Run[B]: ...


@overload
def run(pipeline: Opaque, x: Any = None, **options: Unpack[RunOptions]) -> Run: ...


def run(pipeline: object, x: Any = None, **options: Unpack[RunOptions]) -> Run:
    """Run a pipeline on `x` until it is done, pauses or is stopped by its budget. Raise what an operator raises.

    Args:
        budget: Limits on this call or, with `per="run"`, on the whole run.
        store: The SQLite file, or the `postgresql://` address, that every step is committed to.
        run_id: Names the run. It is random by default, and must be new to the store.
        codec: `{Class: (encode, decode)}`, for values that a store has no form for.
        observers: `[Tracing()]` gives spans to OpenTelemetry.
        metadata: Labels that `list_runs` finds a stored run by.
        deps: What `context().deps` gives: clients, connections and secrets. It is never stored.
    """
    return lifecycle.checked(lifecycle.attempt(_starting(pipeline, x, options)))


@overload
async def arun(pipeline: Operator[A, B], x: A, **options: Unpack[RunOptions]) -> Run[B]: ...


@overload
async def arun(pipeline: Runnable[B], x: Args | UncheckedInput = None, **options: Unpack[RunOptions]) -> Run[B]: ...


@overload
async def arun(pipeline: Opaque, x: Any = None, **options: Unpack[RunOptions]) -> Run: ...


async def arun(pipeline: object, x: Any = None, **options: Unpack[RunOptions]) -> Run:
    """As `run`, awaiting async operators and guards, and calling sync ones in threads."""
    from dataflow.runtime.jobs.async_jobs import attempt

    return lifecycle.checked(await attempt(_starting(pipeline, x, options)))


@overload
def resume(pipeline: Runnable[B], run: Run | str, **options: Unpack[ResumeOptions]) -> Run[B]: ...


@overload
def resume(pipeline: object, run: Run | str, **options: Unpack[ResumeOptions]) -> Run: ...


def resume(pipeline: object, run: Run | str, **options: Unpack[ResumeOptions]) -> Run:
    """Go on with a `Run`, or with the run of that id in `store`. A finished run is returned as it is.

    It takes the options of `run`, less `run_id` and `metadata`. A `budget` replaces the one that the run has kept.

    Args:
        answer: The answer, when there is one question.
        answers: Answers by the keys of `run.questions`.
        upgrade: `True`, or an `Upgrade`, to go on though the structure has changed.
    """
    return lifecycle.checked(lifecycle.attempt(_resuming(pipeline, run, options)))


@overload
async def aresume(pipeline: Runnable[B], run: Run | str, **options: Unpack[ResumeOptions]) -> Run[B]: ...


@overload
async def aresume(pipeline: object, run: Run | str, **options: Unpack[ResumeOptions]) -> Run: ...


async def aresume(pipeline: object, run: Run | str, **options: Unpack[ResumeOptions]) -> Run:
    """As `resume`, in the way of `arun`."""
    from dataflow.runtime.jobs.async_jobs import attempt

    return lifecycle.checked(await attempt(_resuming(pipeline, run, options)))


@overload
def stream(pipeline: Operator[A, Any], x: A, **options: Unpack[StreamOptions]) -> Generator[Event, None, None]: ...


@overload
def stream(
    pipeline: object, x: Args | UncheckedInput = None, **options: Unpack[StreamOptions]
) -> Generator[Event, None, None]: ...


@overload
def stream(pipeline: Opaque, x: Any, **options: Unpack[StreamOptions]) -> Generator[Event, None, None]: ...


def stream(pipeline: object, x: Any = None, **options: Unpack[StreamOptions]) -> Generator[Event, None, None]:
    """As `run`, yielding events. The run goes no faster than they are taken, and stops if the stream is dropped.

    With `resume=`, a `Run` or a run's id, it is as `resume`, and takes that function's options.
    """
    return streams.stream(_streaming(pipeline, x, options))


@overload
def astream(pipeline: Operator[A, Any], x: A, **options: Unpack[StreamOptions]) -> AsyncGenerator[Event, None]: ...


@overload
def astream(
    pipeline: object, x: Args | UncheckedInput = None, **options: Unpack[StreamOptions]
) -> AsyncGenerator[Event, None]: ...


@overload
def astream(pipeline: Opaque, x: Any, **options: Unpack[StreamOptions]) -> AsyncGenerator[Event, None]: ...


def astream(pipeline: object, x: Any = None, **options: Unpack[StreamOptions]) -> AsyncGenerator[Event, None]:
    """As `stream`, in the way of `arun`."""
    return streams.astream(_streaming(pipeline, x, options))


def _streaming(pipeline: object, x: Any, options: StreamOptions) -> Job:
    refuse_unknown(options, StreamOptions.__optional_keys__)
    given: Any = dict(options)
    earlier = given.pop("resume", None)
    misplaced = sorted(given.keys() - (RunOptions if earlier is None else ResumeOptions).__optional_keys__)
    if earlier is None and misplaced:
        raise PipelineTypeError(f"{misplaced[0]}= is for a run that goes on. Say which with resume=.")
    if earlier is not None and (misplaced or x is not None):
        raise PipelineTypeError(f"{[*misplaced, 'x'][0]} is for a new run, and resume= goes on with an old one.")
    return _starting(pipeline, x, given) if earlier is None else _resuming(pipeline, earlier, given)


def _starting(pipeline: object, x: Any, options: RunOptions) -> Job:
    refuse_unknown(options, RunOptions.__optional_keys__)
    return Job(as_graph(pipeline), x, **options)


def _resuming(pipeline: object, run: Run | str, options: ResumeOptions) -> Job:
    refuse_unknown(options, ResumeOptions.__optional_keys__)
    if not isinstance(run, Run):
        return Job(as_graph(pipeline), run_id=run, resumes=True, **options)
    if options.get("store") is None:
        options["store"] = run.store
    return Job(as_graph(pipeline), run_id=run.id, resumes=True, earlier=run, **options)


def refuse_unknown(options: Mapping[str, object], known: frozenset[str]) -> None:
    for name in options:
        if name not in known:
            raise PipelineTypeError(f"there is no option {name!r} here. The options are {', '.join(sorted(known))}.")
