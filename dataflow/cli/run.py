"""`dataflow run`."""

from typing import Any

import click

from dataflow.cli.driving import Driver, driving_options
from dataflow.cli.values import read_json


@click.command()
@click.argument("target")
@click.option("--input", "given", metavar="JSON", help="The value of x: JSON, @FILE, or - for standard input.")
@click.option("--store", metavar="FILE", help="Commit every step here, so that the run can be resumed.")
@click.option("--run-id", metavar="ID", help="Name the run. Random by default.")
@driving_options
def run(target: str, given: str | None, store: str | None, run_id: str | None, **options: Any) -> None:
    """Run a pipeline, and print its result as JSON.

    TARGET is FILE.py:NAME or MODULE:NAME. Progress, and whatever the pipeline prints, goes to stderr.
    In a terminal, the question of an Ask is put to you.
    """
    x = None if given is None else read_json(given, "--input")
    Driver(target, store, **options).start(x, run_id)
