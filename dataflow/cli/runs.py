"""`dataflow runs`."""

import sys
from datetime import datetime
from typing import Any

import click

import dataflow
from dataflow.cli.mistakes import Mistake
from dataflow.cli.progress import position
from dataflow.cli.values import read_json, to_json, to_text
from dataflow.store.addresses import shown


@click.command()
@click.argument("action", type=click.Choice(["list", "show", "delete", "cancel", "watch"]), default="list")
@click.argument("run_ids", metavar="[RUN_ID]...", nargs=-1)
@click.option("--store", metavar="STORE", required=True, help="The store to look in.")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option("--status", metavar="STATUS", help="List only the runs that have this status.")
@click.option("--metadata", metavar="JSON", help="List only the runs that have each pair of this object.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="List only the newest N.")
def runs(action: str, run_ids: tuple[str, ...], store: str, style: str, **filters: Any) -> None:
    """List stored runs, show or watch their steps, cancel them, or delete them.

    A run is done, paused, stopped, failed, running, or interrupted: its process died, and it can be resumed.
    """
    if (action == "list") == bool(run_ids):
        raise Mistake(f"write `dataflow runs {'show' if run_ids else action} RUN_ID --store {shown(store)}`.")
    if action == "list":
        _list(store, style, filters)
    elif given := [name for name, value in filters.items() if value is not None]:
        raise Mistake(f"--{given[0]} is for `dataflow runs list`.")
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


def _show(store: str, run_id: str, style: str) -> None:
    from dataflow.runtime.history import read_history, read_questions

    info, labels, steps, stopped_at, cost, error, tokens, stop_reason = read_history(store, run_id)
    questions = read_questions(store, run_id)
    if style == "json":
        listed = [{**step._asdict(), "label": labels[step.node]} for step in steps]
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
        )
        for number, step in enumerate(steps, 1)
    ]
    _table([("STEP", "SECONDS", "NODE"), *rows])
    for key, question in questions.items():
        click.echo(f"question {key}: {to_text(question, sys.stdout)}")
    if error is not None:
        click.echo(error)


def _watch(store: str, run_id: str, style: str) -> None:
    from dataflow.runtime.history import read_history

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
