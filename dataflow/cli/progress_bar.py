"""Show on stderr how far a scan of files has come, or what else is taking long."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataflow.api.scan.scanning import Progress

# A scan that is over sooner shows no progress.
QUIET_SECONDS = 1.0
# Work that cannot count its progress is announced after this long.
SLOW_SECONDS = 3.0


@contextmanager
def notice_if_slow(message: str) -> Iterator[None]:
    """Say once what is happening, if it goes on for long."""
    timer = threading.Timer(SLOW_SECONDS, print, [message], {"file": sys.stderr, "flush": True})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


@contextmanager
def scan_bar(notice: str = "") -> Iterator[Progress | None]:
    """Show a bar on a terminal, once the scan has proved to be long. Anywhere else, give the `notice`."""
    if not sys.stderr.isatty():
        with notice_if_slow(notice) if notice else nullcontext():
            yield None
        return
    due = time.monotonic() + QUIET_SECONDS
    with ExitStack() as stack:

        @cache
        def start() -> Progress:
            from rich import progress  # Loading it takes as long as a scan of cached files.
            from rich.console import Console

            columns = progress.TextColumn("{task.description}"), progress.BarColumn(), progress.MofNCompleteColumn()
            bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
            task = bar.add_task("")

            def show(stage: str, done: int, total: int) -> None:
                bar.update(task, description=stage, completed=done, total=total)
                if not bar.live.is_started:
                    stack.enter_context(bar)

            return show

        yield lambda stage, done, total: start()(stage, done, total) if time.monotonic() >= due else None
