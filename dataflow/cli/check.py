"""`dataflow check`."""

import json

import click

import dataflow
from dataflow.cli.targets import resolve


@click.command()
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@click.option("--format", "style", type=click.Choice(["json"]), default="json")
def check(targets: tuple[str, ...], style: str) -> None:
    """Prove a bound for each loop, or show the path that escapes it."""
    from dataflow.analysis.report import Report

    reports = [dataflow.check(resolve(target)) for target in targets]
    report = Report(
        [loop for part in reports for loop in part.loops],
        [finding for part in reports for finding in part.findings],
        [error for part in reports for error in part.errors],
        {label: most for part in reports for label, most in part.calls.items()},
    )
    click.echo(json.dumps(report.to_dict(), indent=2))
    raise SystemExit(2 if report.errors else 0 if report.ok else 1)
