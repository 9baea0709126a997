"""`dataflow run`."""

from typing import Any

import click

from dataflow.api.batches import DEFAULT_WORKERS, BatchOptions
from dataflow.cli.errors import CommandError
from dataflow.cli.options.arguments import read_input
from dataflow.cli.running.driver import Driver, RunSettings, run_options
from dataflow.cli.values import read_json


@click.command()
@click.argument("target")
@click.option("--input", "given", metavar="JSON", help="The value of x: JSON, @FILE, or - for standard input.")
@click.option("--args", metavar="JSON", help="A flow's arguments: an object of keywords, or an array. Also @FILE or -.")
@click.option("--inputs", metavar="FILE", help="Run once for each line of a JSON Lines file; - is standard input.")
@click.option("--store", metavar="STORE", help="Commit every step to this file or postgresql:// address.")
@click.option("--run-id", metavar="ID", help="Name the run, or the batch.")
@click.option("--metadata", metavar="JSON", help="Labels to find the run by: a JSON object, or @FILE.")
@click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help=f"The most inputs at once.  [default: {DEFAULT_WORKERS}, or what a cluster can take]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the inputs on this Dask cluster.")
@click.option("--share", is_flag=True, help="Let all inputs use the same operators, and not each a copy.")
@run_options
def run(
    target: str,
    given: str | None,
    args: str | None,
    inputs: str | None,
    store: str | None,
    run_id: str | None,
    metadata: str | None,
    workers: int | None,
    scheduler: str | None,
    share: bool,
    **options: Any,
) -> None:
    """Run a flow or a pipeline, and print its result as JSON.

    TARGET is FILE.py:NAME or MODULE:NAME. Progress, and whatever the target prints, goes to stderr.
    In a terminal, each question is put to you.

    With --inputs there is a line of JSON for each input, in their order. With --store too, the same
    command again skips what is done and resumes the rest.
    """
    settings = RunSettings(**options)
    sources = [
        flag for flag, text in {"--args": args, "--input": given, "--inputs": inputs}.items() if text is not None
    ]
    if len(sources) > 1:
        raise CommandError(f"give {sources[0]} or {sources[1]}, not both.")
    labels = None if metadata is None else read_json(metadata, "--metadata")
    if inputs is None:
        if workers is not None or scheduler is not None or share:
            raise CommandError("--workers, --scheduler and --share are for a batch. Give --inputs FILE.jsonl.")
        x = read_input(target, given, args)
        Driver(target, store, settings).start(x, run_id, labels)
        return
    from dataflow.cli.running.batch import run_batch

    batch = BatchOptions(
        store=store,
        run_id=run_id,
        workers=workers,
        client=scheduler,
        share=share,
        awaits=settings.awaits,
        budget=settings.budget(),
        observers=settings.tracers(),
        metadata=labels,
        deps=settings.dependencies(),
    )
    run_batch(target, inputs, batch, quiet=settings.quiet)
