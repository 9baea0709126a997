"""Run a job beside its consumer, in a thread or a task, so that what an operator emits arrives at once."""

from __future__ import annotations

import sys
import threading
from collections.abc import AsyncGenerator, Generator
from contextvars import copy_context
from dataclasses import replace

from dataflow.runtime.engines.sync_engine import SyncEngine, drive
from dataflow.runtime.events import Event, last_event
from dataflow.runtime.jobs.job import Job
from dataflow.runtime.jobs.lifecycle import checked, perform
from dataflow.runtime.observers.event_queue import EventQueue
from dataflow.runtime.results import Run


def stream(job: Job) -> Generator[Event, None, None]:
    from concurrent.futures import Future

    events, engine = EventQueue(), SyncEngine()
    outcome: Future[Run] = Future()

    def work() -> None:
        try:
            outcome.set_result(drive(perform(replace(job, observers=[*job.observers, events]), engine)))
        except BaseException as error:
            outcome.set_exception(error)
        events.close()

    # A daemon, or a stream that is half read and still held would keep the program from ending.
    thread = threading.Thread(target=copy_context().run, args=[work], name="dataflow-stream", daemon=True)
    thread.start()
    try:
        while event := events.ask().result():
            yield event
    finally:
        engine.stop()
        events.close()
        if not sys.is_finalizing() and thread is not threading.current_thread():
            thread.join()
    yield last_event(outcome.result())
    checked(outcome.result())


async def astream(job: Job) -> AsyncGenerator[Event, None]:
    import asyncio

    from dataflow.runtime.engines.async_engine import AsyncEngine
    from dataflow.runtime.jobs.async_jobs import attempt

    events, engine = EventQueue(), AsyncEngine()
    task = asyncio.create_task(attempt(replace(job, observers=[*job.observers, events]), engine))
    task.add_done_callback(lambda _: events.close())
    try:
        while event := await asyncio.wrap_future(events.ask()):
            yield event
    finally:
        engine.stop()
        events.close()
        await engine.join(task)
    yield last_event(task.result())
    checked(task.result())
