"""Run a job beside its consumer, in a thread or a task, so that what an operator emits arrives at once."""

from __future__ import annotations

import sys
import threading
from collections.abc import AsyncGenerator, Generator
from contextvars import copy_context
from dataclasses import replace

from dataflow.runtime.engines import SyncEngine, drive
from dataflow.runtime.events import Event, Feed, last_event
from dataflow.runtime.jobs import Job, checked, perform
from dataflow.runtime.results import Run


def stream(job: Job) -> Generator[Event, None, None]:
    from concurrent.futures import Future

    feed, engine = Feed(), SyncEngine()
    outcome: Future[Run] = Future()

    def work() -> None:
        try:
            outcome.set_result(drive(perform(replace(job, observers=[*job.observers, feed]), engine)))
        except BaseException as error:
            outcome.set_exception(error)
        feed.close()

    # A daemon, or a stream that is half read and still held would keep the program from ending.
    thread = threading.Thread(target=copy_context().run, args=[work], name="dataflow-stream", daemon=True)
    thread.start()
    try:
        while event := feed.ask().result():
            yield event
    finally:
        engine.stop()
        feed.close()
        if not sys.is_finalizing() and thread is not threading.current_thread():
            thread.join()
    yield last_event(outcome.result())
    checked(outcome.result())


async def astream(job: Job) -> AsyncGenerator[Event, None]:
    import asyncio

    from dataflow.runtime.async_engine import AsyncEngine, attempt

    feed, engine = Feed(), AsyncEngine()
    task = asyncio.create_task(attempt(replace(job, observers=[*job.observers, feed]), engine))
    task.add_done_callback(lambda _: feed.close())
    try:
        while event := await asyncio.wrap_future(feed.ask()):
            yield event
    finally:
        engine.stop()
        feed.close()
        await engine.join(task)
    yield last_event(task.result())
    checked(task.result())
