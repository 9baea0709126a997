"""Run one pipeline over many inputs, here or on a Dask cluster."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence, Sized
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, overload

from dataflow.api.compiling import as_graph
from dataflow.api.runnable import Opaque, Runnable
from dataflow.api.running import RunOptions, refuse_unknown
from dataflow.errors import PipelineTypeError, require_extra
from dataflow.pipelines.operators import A, B, Operator, UncheckedInput
from dataflow.runtime import Args, Run
from dataflow.runtime.budget import require_amount

if TYPE_CHECKING:
    from dataflow.api.batch_progress import BatchProgress
    from dataflow.runtime.batch.ordering import Pool

DEFAULT_WORKERS = 8


class BatchOptions(RunOptions, total=False):
    workers: int | None
    client: Any
    share: bool | Sequence[object]
    progress: bool | None
    awaits: bool


@overload
def run_many(pipeline: Operator[A, B], inputs: Iterable[A], **options: Unpack[BatchOptions]) -> list[Run[B]]: ...


@overload
def run_many(
    pipeline: Runnable[B], inputs: Iterable[Args | UncheckedInput], **options: Unpack[BatchOptions]
) -> list[Run[B]]: ...


@overload
def run_many(pipeline: Opaque, inputs: Iterable[Any], **options: Unpack[BatchOptions]) -> list[Run]: ...


def run_many(pipeline: object, inputs: Iterable[Any], **options: Unpack[BatchOptions]) -> list[Run]:
    """Return a `Run` for each input, in their order. One that fails is among them, with its `error`.

    Each input gets its own copy of the operators that are objects. With a `store`, the same batch again skips
    what is done and resumes the rest. It takes the options of `run`, where a `budget` holds for each run, and:

    Args:
        workers: The most runs at once: by default 8 threads, or as many as a cluster has.
        client: A Dask client, or a scheduler's address.
        run_id: The batch's name, which the ids of its runs begin with. A store cannot see a changed prompt or
            operator body: give a new name to run all afresh.
        share: Objects that all inputs use, instead of each a copy. True shares every operator.
        progress: Whether to show progress on stderr. By default it is shown in a terminal.
        awaits: Use an event loop, though no operator looks async.
    """
    return list(batch_runs(pipeline, inputs, options, lazy=False))


@overload
def stream_many(
    pipeline: Operator[A, B], inputs: Iterable[A], **options: Unpack[BatchOptions]
) -> Generator[Run[B], None, None]: ...


@overload
def stream_many(
    pipeline: Runnable[B], inputs: Iterable[Args | UncheckedInput], **options: Unpack[BatchOptions]
) -> Generator[Run[B], None, None]: ...


@overload
def stream_many(
    pipeline: Opaque, inputs: Iterable[Any], **options: Unpack[BatchOptions]
) -> Generator[Run, None, None]: ...


def stream_many(pipeline: object, inputs: Iterable[Any], **options: Unpack[BatchOptions]) -> Generator[Run, None, None]:
    """As `run_many`, reading inputs and yielding runs as it goes, so that memory does not grow with the batch."""
    return batch_runs(pipeline, inputs, options, lazy=True)


def batch_runs(
    pipeline: object,
    inputs: Iterable[Any],
    options: BatchOptions,
    *,
    lazy: bool,
    batch_progress: BatchProgress | None = None,
) -> Generator[Run, None, None]:
    """Check the arguments now, and return what runs the batch."""
    from dataflow.api.batch_progress import BatchProgress
    from dataflow.runtime.batch.ordering import in_order
    from dataflow.runtime.batch.runner import Batch

    refuse_unknown(options, BatchOptions.__optional_keys__)
    if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable):
        raise PipelineTypeError(f"inputs is a {type(inputs).__name__}. Give a list, or other iterable, of inputs.")
    given: dict[str, Any] = dict(options)
    workers, client, progress = (given.pop(name, None) for name in ("workers", "client", "progress"))
    if workers is not None:
        require_amount(workers, "workers", whole=True, least=1)
    if not isinstance(given.get("share", ()), bool | list | tuple):
        raise PipelineTypeError("share must be a list of the objects that all inputs use, or True")
    batch = Batch(as_graph(pipeline), given.pop("run_id", None), **given)

    make_pool: Callable[[], Pool]
    if client is None:
        from dataflow.runtime.batch.threads import ThreadPool

        make_pool = partial(ThreadPool, batch, workers or DEFAULT_WORKERS)
    else:
        require_extra("distributed", "dask", "a batch on a cluster")
        from dataflow.runtime.batch.cluster import ClusterPool

        make_pool = partial(ClusterPool, batch, client, workers)
    shows = sys.stderr is not None and sys.stderr.isatty() if progress is None else progress
    counts = batch_progress or BatchProgress(len(inputs) if isinstance(inputs, Sized) else None, shows=shows)

    def runs() -> Generator[Run, None, None]:
        with counts.showing(), closing(in_order(batch, make_pool, inputs, counts.add, lazy=lazy)) as outcomes:
            for outcome in outcomes:
                yield outcome.run

    return runs()
