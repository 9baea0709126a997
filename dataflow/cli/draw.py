"""`dataflow draw`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import dataflow
from dataflow.cli.mistakes import Mistake
from dataflow.cli.targets import resolve

if TYPE_CHECKING:
    from dataflow.render import Subject


@click.command()
@click.argument("target")
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="A file that ends in .svg, .png, .pdf, .html, .dot or .mmd; or a folder, for a file a graph and an index.",
)
@click.option(
    "--format",
    "style",
    type=click.Choice(["dot", "mmd", "svg", "png", "pdf", "html"]),
    help="The format on stdout (default: dot) or in a folder (default: svg).",
)
@click.option("--name", metavar="NAME", help="Draw only the graph or function of this name.")
@click.option(
    "--direction",
    type=click.Choice(["TB", "LR", "BT", "RL"], case_sensitive=False),
    default="TB",
    help="Where the flow goes. Top to bottom by default.",
)
@click.option("--legend", is_flag=True, help="Add a key to the shapes and lines.")
@click.option(
    "--check/--no-check", default=None, help="Show verdicts, or not. By default, unless the graph is very large."
)
@click.option("--no-fold", is_flag=True, help="Show every branch and exception of a plain function.")
@click.option("--store", metavar="FILE", help="With --run-id: show a stored run on its pipeline.")
@click.option("--run-id", metavar="ID", help="The run to show.")
def draw(
    target: str,
    output: str | None,
    style: str | None,
    name: str | None,
    check: bool | None,
    no_fold: bool,
    store: str | None,
    run_id: str | None,
    **look: Any,
) -> None:
    """Draw the loops of TARGET, each with its verdict.

    A file or folder is read and never run; FILE.py:NAME or MODULE:NAME is imported. Without -o, DOT goes to stdout.
    """
    from dataflow.render.diagram import format_of

    if (store is None) != (run_id is None):
        raise Mistake("--store and --run-id go together. `dataflow runs` lists the runs of a store.")
    to_folder = output is not None and _is_folder(output, target)
    if output is not None and not to_folder and format_of(Path(output)) != style and style is not None:
        raise Mistake(f"--format {style} does not fit the ending of {output}. Leave it out: the ending decides.")
    # What a program prints as it is imported must not end up in the diagram.
    with redirect_stdout(sys.stderr):
        found = resolve(target)
    if isinstance(found, Path) and store is not None:
        raise Mistake(f"a run is drawn on its pipeline. Name it as {target}:NAME.")

    failures: list[str] = []
    if isinstance(found, Path):
        subjects = _read(target, check, name, failures)
    else:
        run = None if store is None or run_id is None else dataflow.load_run(found, run_id, store=store)
        subjects = dataflow.draw(found, run=run, check=check, name=name).subjects
    if subjects or not failures:
        _write(subjects, target, output, to_folder, style, failures, {**look, "fold": not no_fold})
    if failures:
        raise Mistake("\n".join(failures))


def _is_folder(output: str, target: str) -> bool:
    if os.path.isdir(output) or output.endswith(("/", os.sep)):
        return True
    return not Path(output).suffix and os.path.exists(target)


def _read(path: str, check: bool | None, name: str | None, failures: list[str]) -> Sequence[Subject]:
    from dataflow.api.drawing import read_subjects

    subjects, errors = read_subjects(path, check=check, name=name)
    failures += [f"{error.path}: {error.message}" for error in errors]
    return subjects


def _write(
    subjects: Sequence[Subject],
    target: str,
    output: str | None,
    to_folder: bool,
    style: str | None,
    failures: list[str],
    look: dict[str, Any],
) -> None:
    from dataflow.render import Diagram
    from dataflow.render.album import write_album

    if output is not None and to_folder:
        diagrams = [Diagram([subject], **look) for subject in subjects]
        root = target if os.path.isdir(target) else os.path.dirname(target)
        index, failed = write_album(diagrams, Path(output), style or "svg", root)
        failures += failed
        count = len(diagrams) - len(failed)
        click.echo(f"Drew {count} diagram{'s' * (count != 1)}: see {index}", err=True)
    elif not subjects:
        raise Mistake(
            f"{target} holds nothing to draw: no pipeline, agent graph or `while` loop was found by reading it. "
            "To import a pipeline, write FILE.py:NAME."
        )
    elif output is not None:
        click.echo(f"Drew {Diagram(subjects, **look).save(output)}", err=True)
    elif style in ("png", "pdf") and sys.stdout.isatty():
        raise Mistake(f"{style} is not for a terminal. Add -o FILE.{style}.")
    else:
        click.echo(Diagram(subjects, **look).render(style or "dot"), nl=False)
