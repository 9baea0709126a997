"""`dataflow resume`."""

import json
from typing import Any

import click

from dataflow.cli.errors import CommandError
from dataflow.cli.options.upgrades import read_upgrade, upgrade_options
from dataflow.cli.running.driver import Driver, RunSettings, run_options
from dataflow.cli.values import read_json


@click.command()
@click.argument("target")
@click.argument("run_id")
@click.option("--store", metavar="STORE", required=True, help="The store that holds the run.")
@click.option("--answer", metavar="ANSWER", help="The answer to its one question: JSON, or else taken as text.")
@click.option("--answers", metavar="JSON", help="Answers by question key: a JSON object, or @FILE.")
@upgrade_options
@run_options
def resume(target: str, run_id: str, store: str, answer: str | None, answers: str | None, **options: Any) -> None:
    """Continue a stored run, and print its result as JSON.

    TARGET is the pipeline that it was started with, as FILE.py:NAME or MODULE:NAME.
    """
    if answer is not None and answers is not None:
        raise CommandError("give --answer or --answers, not both.")
    given: dict[str, Any] = {"upgrade": read_upgrade(options)}
    if answers is not None:
        given["answers"] = read_json(answers, "--answers")
    if answer is not None:
        try:
            given["answer"] = json.loads(answer)
        except ValueError:
            given["answer"] = answer
    Driver(target, store, RunSettings(**options)).resume(run_id, **given)
