"""What `dataflow run` and `dataflow resume` share: see a run through, put its questions, and report how it ended."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import click

import dataflow
from dataflow.api.compiling import as_graph
from dataflow.cli import targets
from dataflow.cli.errors import CommandError
from dataflow.cli.running.progress import Progress
from dataflow.cli.running.termination import Termination
from dataflow.cli.values import to_json, to_text
from dataflow.runtime.state.program import Program
from dataflow.store.urls import scrub, shown

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = [
    click.option("--max-steps", type=click.IntRange(0), metavar="N", help="Stop after this many operator calls."),
    click.option("--max-seconds", type=click.FloatRange(0), metavar="S", help="Start no operator after this long."),
    click.option("--max-cost", type=click.FloatRange(0), metavar="C", help="Stop once operators have spent this much."),
    click.option("--max-tokens", type=click.IntRange(0), metavar="N", help="Stop once this many tokens are used."),
    click.option(
        "--budget-per",
        type=click.Choice(["call", "run"]),
        default="call",
        show_default=True,
        help="Whether those limits are for this command, or are kept with the run and hold across resumes.",
    ),
    click.option("--deps", metavar="TARGET", help="The object that `context().deps` gives, as FILE.py:NAME."),
    click.option("--async", "awaits", is_flag=True, help="Use an event loop, though no operator looks async."),
    click.option("--trace", is_flag=True, help="Give spans to the global OpenTelemetry tracer provider."),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
]


def run_options(command: F) -> F:
    """Add the options that `RunSettings` holds."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


class RunSettings(NamedTuple):
    """The options that a single run, a resumed one and a batch all take."""

    max_steps: int | None
    max_seconds: float | None
    max_cost: float | None
    max_tokens: int | None
    budget_per: Literal["call", "run"]
    deps: str | None
    awaits: bool
    trace: bool
    quiet: bool

    def budget(self) -> dataflow.Budget | None:
        limits = self.max_steps, self.max_seconds, self.max_cost, self.max_tokens
        if any(limit is not None for limit in limits):
            return dataflow.Budget(*limits, per=self.budget_per)
        if self.budget_per == "run":
            raise CommandError(
                "--budget-per run needs a limit: --max-steps, --max-seconds, --max-cost or --max-tokens."
            )
        return None

    def dependencies(self) -> Any:
        return None if self.deps is None else targets.load_object(self.deps)

    def tracers(self) -> list[dataflow.Tracing]:
        return [dataflow.Tracing()] if self.trace else []


class Driver:
    """Runs one target. Whatever the target prints goes to stderr, so that stdout holds only the value."""

    def __init__(self, target: str, store: str | None, settings: RunSettings) -> None:
        self._target, self._store = target, store
        self._budget = settings.budget()
        self._progress = Progress(settings.quiet, names_run=store is not None)
        self._observers = [self._progress, *settings.tracers()]
        self._graph = as_graph(targets.load(target))
        self._deps = settings.dependencies()
        self._termination = click.get_current_context().with_resource(Termination())
        self._runner = None
        if settings.awaits or Program(self._graph).looks_async():
            import asyncio

            # One loop for every call: the target's clients stay bound to it across a pause.
            self._runner = click.get_current_context().with_resource(asyncio.Runner())

    def start(self, x: Any, run_id: str | None, metadata: Any) -> None:
        run = self._call(dataflow.run, dataflow.arun, x, run_id=run_id, metadata=metadata)
        if x is None and run.value is None and "'NoneType'" in str(run.error):
            click.echo("x is None. To start with a value, give --input JSON.", err=True)
        self._see_through(run)

    def resume(self, run_id: str, **answers: Any) -> None:
        self._see_through(self._call(dataflow.resume, dataflow.aresume, run_id, **answers))

    def _call(
        self, plain: Callable[..., Any], awaited: Callable[..., Any], subject: Any, **options: Any
    ) -> dataflow.Run:
        options.update(store=self._store, budget=self._budget, observers=self._observers, deps=self._deps)
        try:
            with redirect_stdout(sys.stderr), self._progress.showing():
                run: dataflow.Run | None = (
                    plain(self._graph, subject, **options)
                    if self._runner is None
                    else self._runner.run(self._until_terminated(awaited(self._graph, subject, **options)))
                )
            if run is None:
                raise KeyboardInterrupt
            return run
        except KeyboardInterrupt:
            self._leave(self._progress.run, "was interrupted", self._termination.exit_status)
            raise
        except Exception as error:
            failed = self._progress.run
            if failed is None or failed.error is not error:
                raise
            ours = isinstance(error, dataflow.DataflowError)
            notes = getattr(error, "__notes__", ())
            text = "\n".join([f"Error: {error}", *notes]) if ours else targets.user_traceback(error)
            if isinstance(error, dataflow.CodecError):
                text += "\nThe command line takes no codec: give it to `dataflow.run` in Python, or leave out --store."
            click.echo(scrub(text), err=True)
            return failed

    async def _until_terminated(self, call: Coroutine[Any, Any, dataflow.Run]) -> dataflow.Run | None:
        import asyncio

        task = asyncio.current_task()
        assert task is not None
        self._termination.cancel = partial(task.get_loop().call_soon_threadsafe, task.cancel)
        try:
            return await call
        except asyncio.CancelledError:
            if not self._termination.was_asked:
                raise
            return None
        finally:
            self._termination.cancel = None

    def _see_through(self, run: dataflow.Run) -> None:
        while run.status == "paused" and sys.stdin.isatty():
            answers = self._ask(run)
            run = self._call(dataflow.resume, dataflow.aresume, run, answers=answers)
        if run.status == "done":
            click.echo(to_json(run.value, sys.stdout))
            if self._store is not None:
                click.echo(f"run {run.id} is done", err=True)
            return
        for key, question in run.questions.items():
            click.echo(f"question {key}: {to_text(question, sys.stderr)}", err=True)
        if run.status == "failed":
            if self._store is not None and self._progress.failed_at_a_raise:
                command = shlex.join(["dataflow", "runs", "fork", self._target, run.id, "--store", shown(self._store)])
                click.echo(f"a resume goes on from that `raise`. To try again from earlier: {command} --at N", err=True)
            self._leave(run, "failed", 1)
        elif run.stop_reason == "cancelled":
            self._leave(run, "was cancelled", 0)
        elif run.status == "stopped":
            if self._progress.is_budget_kept and self._store is not None:
                advice = f"--max-{run.stop_reason} N --budget-per run"
                click.echo(f"the budget is kept with the run. To replace it, resume with {advice}", err=True)
            self._leave(run, "was stopped by its budget", 0 if self._store else 1)
        elif self._store is None:
            raise CommandError(
                "the run has a question, and there is no terminal to ask at. Give --store to answer it later."
            )
        else:
            self._leave(run, "is paused", 0)

    def _ask(self, run: dataflow.Run) -> dict[str, str]:
        """Put the first open question to the person: each answer is committed before the next is asked for."""
        key, question = next(iter(run.questions.items()))
        click.echo(f"{to_text(question, sys.stderr)}\n> ", nl=False, err=True)
        try:
            line = sys.stdin.readline()
        except KeyboardInterrupt:
            line = ""
        if not line:
            click.echo(err=True)
            self._leave(run, "is paused", self._termination.exit_status)
        return {key: line.removesuffix("\n")}

    def _leave(self, run: dataflow.Run | None, outcome: str, status: int) -> None:
        message = f"the run {outcome}" if run is None or self._store is None else f"run {run.id} {outcome}"
        if run is not None and self._store is not None:
            answer = ["", " --answer ANSWER", " --answers '{\"KEY\": ANSWER}'"][min(len(run.questions), 2)]
            command = shlex.join(["dataflow", "resume", self._target, run.id, "--store", shown(self._store)])
            message += f". To go on: {command}{answer}"
        click.echo(message, err=True)
        raise SystemExit(status)
