"""`dataflow runs`."""

import shlex
import sys
from datetime import datetime
from typing import Any

import click

import dataflow
from dataflow.api.compiling import as_graph
from dataflow.cli import targets
from dataflow.cli.errors import CommandError
from dataflow.cli.options.upgrades import read_upgrade, upgrade_options
from dataflow.cli.running.progress import position
from dataflow.cli.values import read_json, to_json, to_text
from dataflow.store.urls import shown

_ACTIONS = ["list", "show", "delete", "cancel", "watch", "verify", "fork"]
# The actions that take each option, where not all do.
_TAKERS = {
    **dict.fromkeys(["status", "metadata", "limit"], ("list",)),
    **dict.fromkeys(["at", "value", "new_id"], ("fork",)),
    **dict.fromkeys(["upgrade", "renamed", "migrate"], ("verify", "fork")),
}
_PROSPECTS = {
    "resumes": "resumes as it is",
    "upgrade": "resumes with upgrade",
    "refused": "would not resume",
    "other": "is of another pipeline",
}


@click.command()
@click.argument("action", type=click.Choice(_ACTIONS), default="list")
@click.argument("run_ids", metavar="[TARGET] [RUN_ID]...", nargs=-1)
@click.option("--store", metavar="STORE", required=True, help="The store to look in.")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option("--status", metavar="STATUS", help="List only the runs that have this status.")
@click.option("--metadata", metavar="JSON", help="List only the runs that have each pair of this object.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="List only the newest N.")
@click.option("--at", type=int, metavar="N", help="Fork after this visit, as `runs show` numbers them.")
@click.option("--value", metavar="JSON", help="The fork's value, in place of the one that it had: JSON, or @FILE.")
@click.option("--new-id", metavar="ID", help="The fork's id. It is random by default.")
@upgrade_options
def runs(action: str, run_ids: tuple[str, ...], store: str, style: str, **options: Any) -> None:
    """List stored runs, show or watch their steps, cancel them, or delete them.

    A run is done, paused, stopped, failed, running, or interrupted: its process died, and it can be resumed.

    `verify TARGET` tells which unfinished runs would resume under that code, and exits with 1 if any would not.
    `fork TARGET RUN_ID --at N` makes a new stopped run from an earlier visit.
    """
    for name, value in options.items():
        if value is not None and value is not False and value != () and action not in _TAKERS[name]:
            raise CommandError(f"--{name.replace('_', '-')} is for `dataflow runs {'` and `'.join(_TAKERS[name])}`.")
    if action in ("verify", "fork"):
        (_verify if action == "verify" else _fork)(store, run_ids, style, options)
        return
    if (action == "list") == bool(run_ids):
        raise CommandError(f"write `dataflow runs {'show' if run_ids else action} RUN_ID --store {shown(store)}`.")
    if action == "list":
        _list(store, style, {name: options[name] for name in ("status", "metadata", "limit")})
    for run_id in run_ids:
        if action == "show":
            _show(store, run_id, style)
        elif action == "watch":
            _watch(store, run_id, style)
        elif action == "cancel":
            is_running = dataflow.cancel_run(run_id, store=store)
            outcome = "stops after its steps in flight" if is_running else "is not running"
            click.echo(f"run {run_id} {outcome}", err=True)
        else:
            dataflow.delete_run(run_id, store=store)
            click.echo(f"deleted run {run_id}", err=True)


def _list(store: str, style: str, filters: dict[str, Any]) -> None:
    if filters["metadata"] is not None:
        filters["metadata"] = read_json(filters["metadata"], "--metadata")
    found = dataflow.list_runs(store, **filters)
    if style == "json":
        click.echo(to_json([info._asdict() for info in found]))
    elif not found:
        click.echo(f"{shown(store)} has no {'such ' * any(one is not None for one in filters.values())}runs", err=True)
    else:
        rows = [(info.id, info.status, info.name, _time(info.created), _time(info.updated)) for info in found]
        _table([("ID", "STATUS", "PIPELINE", "STARTED", "STATUS SINCE"), *rows])


def _verify(store: str, words: tuple[str, ...], style: str, options: dict[str, Any]) -> None:
    from dataflow.runtime.history.compatibility import verify

    if not words:
        raise CommandError(f"write `dataflow runs verify FILE.py:NAME --store {shown(store)}`.")
    graph = as_graph(targets.load(words[0]))
    found = list(verify(graph, store, read_upgrade(options) or dataflow.Upgrade(), words[1:]))
    verdicts = [one.verdict for one in found]
    if style == "json":
        click.echo(to_json([{**info._asdict(), "verdict": verdict, "reason": why} for info, verdict, why in found]))
    else:
        for info, verdict, why in found:
            click.echo(f"{info.id} ({info.name}, {info.status}) {_PROSPECTS[verdict]}" + (f": {why}" if why else ""))
        counts = [f"{text}: {verdicts.count(verdict)}" for verdict, text in _PROSPECTS.items() if verdict in verdicts]
        click.echo("; ".join(counts) or f"{shown(store)} has no unfinished runs", err=True)
    if "refused" in verdicts:
        raise SystemExit(1)


def _fork(store: str, words: tuple[str, ...], style: str, options: dict[str, Any]) -> None:
    if len(words) != 2 or options["at"] is None:
        raise CommandError(f"write `dataflow runs fork FILE.py:NAME RUN_ID --at N --store {shown(store)}`.")
    target, run_id = words
    pipeline = targets.load(target)
    given = {"at": options["at"], "new_id": options["new_id"], "upgrade": read_upgrade(options)}
    if options["value"] is not None:
        given["value"] = read_json(options["value"], "--value")
    run = dataflow.fork_run(pipeline, run_id, store=store, **given)
    click.echo(to_json({"id": run.id}) if style == "json" else run.id)
    click.echo(f"To go on: {shlex.join(['dataflow', 'resume', target, run.id, '--store', shown(store)])}", err=True)


def _show(store: str, run_id: str, style: str) -> None:
    from dataflow.runtime.history.reading import read_changes, read_history, read_questions

    info, labels, steps, stopped_at, cost, error, tokens, stop_reason = read_history(store, run_id)
    questions = read_questions(store, run_id)
    # The run may have gone on since its steps were read.
    changed = list(zip(steps, read_changes(store, run_id), strict=False))
    if style == "json":
        listed = [{**step._asdict(), "label": labels[step.node], "change": lines} for step, lines in changed]
        state = {"cost": cost, "error": error, "questions": questions, "stopped_at": stopped_at}
        state |= {"tokens": tokens, "stop_reason": stop_reason}
        click.echo(to_json({**info._asdict(), **state, "steps": listed}, sys.stdout))
        return
    where = f" at {', '.join(labels[node] for node in stopped_at)}" if stopped_at else ""
    why = f" ({stop_reason})" if stop_reason else ""
    used = (f", cost {cost:g}" if cost else "") + (f", {tokens} tokens" if tokens else "")
    click.echo(f"run {info.id} of {info.name}: {info.status}{where}{why}{used}")
    rows = [
        (
            str(number),
            f"{step.seconds:.3f}",
            position(labels[step.node], step.counters, step.branch) + (" raised" if step.edge is None else ""),
            "; ".join(lines),
        )
        for number, (step, lines) in enumerate(changed)
    ]
    _table([("STEP", "SECONDS", "NODE", "CHANGE"), *rows])
    for key, question in questions.items():
        click.echo(f"question {key}: {to_text(question, sys.stdout)}")
    if error is not None:
        click.echo(error)


def _watch(store: str, run_id: str, style: str) -> None:
    from dataflow.runtime.history.reading import read_history

    labels: dict[str, str] = {}
    for step in dataflow.watch_run(run_id, store=store):
        if step.node not in labels:  # The run has gone into another flow.
            labels = read_history(store, run_id).labels
        label = labels[step.node]
        line = position(label, step.counters, step.branch) + (" raised" if step.edge is None else "")
        click.echo(to_json({**step._asdict(), "label": label}, sys.stdout) if style == "json" else line)
    click.echo(f"run {run_id} is {read_history(store, run_id).info.status}", err=True)


def _table(rows: list[tuple[str, ...]]) -> None:
    """Never cut or wrap a cell: ids are copied from here, and lines are searched."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")
