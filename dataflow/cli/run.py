"""`dataflow run`."""

import json

import click

import dataflow
from dataflow.cli import targets
from dataflow.cli.mistakes import Mistake


@click.command()
@click.argument("target")
@click.option("--input", "given", metavar="JSON", default="null", help="The value of x.")
def run(target: str, given: str) -> None:
    """Run the pipeline FILE.py:NAME or MODULE:NAME, and print its result as JSON."""
    try:
        x = json.loads(given)
    except ValueError as error:
        raise Mistake(f"--input is not JSON: {error}") from None
    pipeline = targets.load(target)
    try:
        value = dataflow.run(pipeline, x).value
    except dataflow.DataflowError:
        raise
    except Exception as error:
        click.echo(targets.user_traceback(error), err=True)
        raise SystemExit(1) from None
    click.echo(json.dumps(value, default=repr))
