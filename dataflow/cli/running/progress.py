"""Show on stderr where a run is."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import monotonic

import click

from dataflow.runtime import Observer, Run
from dataflow.runtime.state.program import OPERATE, STATEMENT, LinkedEdge
from dataflow.runtime.state.tokens import Branch, Token
from dataflow.store.urls import scrub

# Where stderr is a log, a fast loop must not flood it: after this many lines there is one a second.
_FREE_LINES = 200
_LIVE_LINES = 8


def position(label: str, loops: Mapping[str, int], branch: Branch) -> str:
    """Return a node with its iterations and its branch."""
    parts = [f"{name} i={count}" for name, count in loops.items()]
    if branch:
        parts.append(f"branch {'.'.join(map(str, branch))}")
    return f"{label} [{', '.join(parts)}]" if parts else label


class Progress(Observer):
    """In a terminal, the operators at work, redrawn in place; elsewhere, a line for each call."""

    def __init__(self, quiet: bool, *, names_run: bool) -> None:
        self.run: Run | None = None
        self.is_budget_kept = self.failed_at_a_raise = False
        self._quiet = quiet
        self._names_run = names_run and not quiet
        self._live = sys.stderr.isatty()
        self._at_work: dict[Branch, str] = {}
        self._lines = 0
        self._last_line = 0.0

    @contextmanager
    def showing(self) -> Iterator[None]:
        self.run = None
        if self._quiet or not self._live:
            yield
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def picture() -> Spinner:
            lines = [line for _, line in sorted(self._at_work.copy().items())]
            if len(lines) > _LIVE_LINES:
                lines[_LIVE_LINES:] = [f"and {len(lines) - _LIVE_LINES} more"]
            spinner.update(text=Text("\n  ".join(lines)))
            return spinner

        with Live(console=Console(file=sys.stderr), get_renderable=picture, refresh_per_second=12, transient=True):
            yield

    def began(self, root: Token) -> None:
        """Say the id at once: a process that is killed will have no chance to."""
        self.is_budget_kept = root.run.meter.lasting_budget is not None
        self._root = root
        if root.run.meter.drops_a_budget:
            text = (
                "these limits replace the run's own budget, and end with this command. To keep them: --budget-per run"
            )
            click.echo(f"warning: {text}", file=sys.stderr)
        if self._names_run:
            self._names_run = False
            click.echo(f"run {root.run.id} is running", file=sys.stderr)

    def entered(self, token: Token) -> None:
        if self._quiet:
            return
        line = self._at_work[token.branch] = position(token.at.node.label, token.loops(), token.branch)
        if not self._live and token.at.op in (OPERATE, STATEMENT):
            self._log(line)

    def left(self, token: Token, linked_edge: LinkedEdge, seconds: float) -> None:
        self._at_work.pop(token.branch, None)

    def retried(self, token: Token, error: Exception) -> None:
        if not self._quiet:
            self._log(
                f"{position(token.at.node.label, token.loops(), token.branch)} tries again after {scrub(repr(error))}"
            )

    def ended(self, run: Run) -> None:
        self.run = run
        self.failed_at_a_raise = getattr(self._root.at.action, "keyword", None) == "raise"
        self._at_work.clear()

    def _log(self, line: str) -> None:
        if self._lines < _FREE_LINES or monotonic() - self._last_line >= 1:
            self._lines += 1
            self._last_line = monotonic()
            click.echo(line, file=sys.stderr)
