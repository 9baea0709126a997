"""`dataflow run --inputs`: a line of JSON out for each line in."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, redirect_stdout
from typing import Any, TextIO

import click

import dataflow
from dataflow.api.batch_progress import BatchProgress
from dataflow.api.batches import BatchOptions, batch_runs
from dataflow.cli import targets
from dataflow.cli.inputs import Inputs
from dataflow.cli.running.termination import Termination
from dataflow.cli.values import to_json
from dataflow.store.urls import error_text, scrub


def run_batch(target: str, path: str, options: BatchOptions, *, quiet: bool) -> None:
    """Run a target on each input in a file. Whatever the target prints goes to stderr."""
    stdout, stored = sys.stdout, options.get("store") is not None
    with ExitStack() as stack:
        inputs = Inputs(path, stack)
        batch_progress = BatchProgress(inputs.count(), shows=not quiet)
        lines: deque[int] = deque()

        def values() -> Iterator[Any]:
            for number, x in inputs:
                lines.append(number)
                yield x

        stack.enter_context(redirect_stdout(sys.stderr))
        runs = batch_runs(targets.load(target), values(), options, lazy=True, batch_progress=batch_progress)
        explained, termination = quiet, stack.enter_context(Termination())
        try:
            with closing(runs):
                for run in runs:
                    number = lines.popleft()
                    _write(number, run, stdout)
                    if run.error is not None and not explained:
                        explained = True
                        trace = scrub(targets.user_traceback(run.error))
                        print(f"line {number} is the first to fail:\n{trace}", file=sys.stderr)
        except KeyboardInterrupt:
            click.echo("the batch was interrupted" + ". To go on, give the same command again" * stored, err=True)
            raise SystemExit(termination.exit_status) from None
    if not batch_progress.statuses:
        click.echo(f"{inputs.name} has no inputs, so nothing was run", err=True)
    if batch_progress.statuses["failed"] or (
        not stored and batch_progress.statuses["done"] < batch_progress.statuses.total()
    ):
        raise SystemExit(1)


def _write(number: int, run: dataflow.Run, stdout: TextIO) -> None:
    record: dict[str, Any] = {"line": number, "id": run.id, "status": run.status}
    if run.status == "done":
        record["value"] = run.value
    if run.error is not None:
        record["error"] = error_text(run.error)
    if run.questions:
        record["questions"] = run.questions
    if run.cost:
        record["cost"] = run.cost
    if run.tokens:
        record["tokens"] = run.tokens
    if run.stop_reason:
        record["stop_reason"] = run.stop_reason
    # On a terminal it is written above the bar, which has taken over `sys.stdout`.
    print(to_json(record, stdout), file=sys.stdout if stdout.isatty() and sys.stdout.isatty() else stdout, flush=True)
