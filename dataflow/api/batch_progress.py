"""Count how the runs of a batch end, and show that on stderr."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from dataflow.runtime.batch.runner import Outcome

_LOG_SECONDS = 5


class BatchProgress:
    """If it `shows`: a bar in a terminal, and elsewhere a line every few seconds."""

    def __init__(self, total: int | None, *, shows: bool) -> None:
        self.statuses: Counter[str] = Counter()
        self._total = total
        self._shows = shows
        self._skipped = 0
        self._update: Callable[[], None] = self._log
        self._logged = monotonic()

    def __str__(self) -> str:
        count = self.statuses.total()
        return f"{count}{'' if self._total is None else f' of {self._total}'} runs ended" + (
            f": {self._detail()}" if count else ""
        )

    def add(self, outcome: Outcome) -> None:
        self.statuses[outcome.run.status] += 1
        self._skipped += outcome.skipped
        if self._shows:
            self._update()

    @contextmanager
    def showing(self) -> Iterator[None]:
        if not self._shows:
            yield
            return
        try:
            if sys.stderr.isatty():
                with self._bar():
                    yield
            else:
                yield
        finally:
            if self.statuses:
                print(self, file=sys.stderr)

    @contextmanager
    def _bar(self) -> Iterator[None]:
        from rich import progress
        from rich.console import Console

        columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
        console = Console(file=sys.stderr)
        # What is printed goes above the bar, unless stdout leads somewhere else.
        options = {"transient": True, "redirect_stdout": sys.stdout.isatty()}
        with progress.Progress(*columns, "{task.description}", console=console, **options) as bar:  # type: ignore[arg-type]
            task = bar.add_task("", total=self._total)
            self._update = lambda: bar.update(task, advance=1, description=self._detail())
            yield

    def _detail(self) -> str:
        earlier = f" ({self._skipped} of them already in the store)" if self._skipped else ""
        counts = sorted(self.statuses.items())
        return ", ".join(f"{count} {status}{earlier * (status == 'done')}" for status, count in counts)

    def _log(self) -> None:
        if monotonic() - self._logged >= _LOG_SECONDS:
            self._logged = monotonic()
            print(self, file=sys.stderr)
