"""Show on stderr how far a scan of files has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataflow.api.scan.scanning import Progress

# A scan that is over sooner shows no progress.
QUIET_SECONDS = 1.0


@contextmanager
def scan_bar() -> Iterator[Progress | None]:
    """Show a bar on a terminal, once the scan has proved to be long."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("{task.description}"), progress.BarColumn(), progress.MofNCompleteColumn()
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
    task = bar.add_task("")
    due = time.monotonic() + QUIET_SECONDS

    def update(stage: str, done: int, total: int) -> None:
        bar.update(task, description=stage, completed=done, total=total)
        if time.monotonic() >= due:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
