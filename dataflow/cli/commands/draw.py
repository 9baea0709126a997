"""`dataflow draw`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

import dataflow
from dataflow.cli.errors import CommandError
from dataflow.cli.progress_bar import notice_if_slow, scan_bar
from dataflow.cli.targets import resolve
from dataflow.render.formats.names import DIRECTIONS, FORMATS, format_of
from dataflow.render.overlays import AnnotatedGraph


@click.command()
@click.argument("target")
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="A file that ends in .svg, .png, .pdf, .html, .dot or .mmd; or a folder, for one file per graph.",
)
@click.option(
    "--format",
    "style",
    type=click.Choice(FORMATS),
    help="The format on stdout (default: dot) or in a folder (default: svg).",
)
@click.option("--name", metavar="NAME", help="Draw only the graph or function of this name.")
@click.option(
    "--direction",
    type=click.Choice(DIRECTIONS, case_sensitive=False),
    metavar=f"[{'|'.join(DIRECTIONS)}]",
    default="TB",
    help="Where the flow goes. Top to bottom by default.",
)
@click.option("--legend", is_flag=True, help="Add a key to the shapes and lines.")
@click.option(
    "--check/--no-check", default=None, help="Show verdicts, or not. By default, unless the graph is very large."
)
@click.option("--no-fold", is_flag=True, help="Show every node: each branch and exception, and the ends of each Step.")
@click.option("--store", metavar="STORE", help="With --run-id: show a stored run on its pipeline.")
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
    **options: Any,
) -> None:
    """Draw the loops of TARGET, each with its verdict.

    A file or folder is read and never run; FILE.py:NAME or MODULE:NAME is imported. Without -o, DOT goes to stdout.
    A folder drawn to one .html file is a map of the project: its entry points, loops and findings.
    """
    from dataflow.api.annotating import annotate_live, annotate_path

    if (store is None) != (run_id is None):
        raise CommandError("--store and --run-id go together. `dataflow runs` lists the runs of a store.")
    to_folder = output is not None and _is_folder(output, target)
    if output is not None and not to_folder and style not in (None, format_of(Path(output))):
        raise CommandError(f"--format {style} does not fit the ending of {output}. Leave it out: the ending decides.")
    found = resolve(target)
    options["fold"] = not no_fold
    is_page = not to_folder and (format_of(Path(output)) if output else style) == "html"
    if is_page and isinstance(found, Path) and found.is_dir() and not (name or store or check is False):
        _write_map(target, output, options)
        return
    if not isinstance(found, Path):
        run = None if store is None or run_id is None else dataflow.load_run(found, run_id, store=store)
        with notice_if_slow("Checking the loops. --no-check leaves their verdicts out."):
            graphs, failures = [annotate_live(found, run=run, check=check, name=name)], []
    elif store is not None:
        raise CommandError(f"a run is drawn on its pipeline. Name it as {target}:NAME.")
    else:
        with scan_bar() as progress:
            graphs, errors = annotate_path(target, check=check, name=name, progress=progress)
        failures = [f"{error.path}: {error.message}" for error in errors]

    if graphs or not failures:
        if output is not None and to_folder:
            failures += _write_folder(graphs, target, Path(output), style or "svg", options)
        else:
            _write_one(graphs, target, output, style or "dot", options)
    if failures:
        raise CommandError("\n".join(failures))


def _is_folder(output: str, target: str) -> bool:
    if os.path.isdir(output) or output.endswith(("/", os.sep)):
        return True
    return not Path(output).suffix and os.path.exists(target)


def _write_map(folder: str, output: str | None, options: dict[str, Any]) -> None:
    from dataflow.api.project_map import map_project
    from dataflow.render.files import write_file
    from dataflow.render.layout.engine import require_graphviz
    from dataflow.render.project.map_page import write_map

    require_graphviz()
    with scan_bar("Checking and drawing each file. A large project takes minutes.") as progress:
        project = map_project(folder, progress)
        page = write_map(project, progress, **options).encode()
    if output is None:
        click.echo(page, nl=False)
    else:
        write_file(Path(output), page)
        click.echo(f"Drew {output}", err=True)
    if project.errors:
        raise CommandError("\n".join(project.errors))


def _write_folder(
    graphs: list[AnnotatedGraph], target: str, folder: Path, style: str, options: dict[str, Any]
) -> list[str]:
    """Return a message for each diagram that could not be written."""
    from dataflow.render.project.index import write_folder

    root = target if os.path.isdir(target) else os.path.dirname(target)
    index, failures = write_folder(graphs, folder, style, root, **options)
    count = len(graphs) - len(failures)
    click.echo(f"Drew {count} diagram{'s' * (count != 1)}: see {index}", err=True)
    return failures


def _write_one(
    graphs: list[AnnotatedGraph], target: str, output: str | None, style: str, options: dict[str, Any]
) -> None:
    from dataflow.api.annotating import nothing_to_draw

    if not graphs:
        raise CommandError(f"{nothing_to_draw(target)} To import a pipeline, write FILE.py:NAME.")
    diagram = dataflow.Diagram(graphs, **options)
    if output is None and style in ("png", "pdf") and sys.stdout.isatty():
        raise CommandError(f"{style} is not for a terminal. Add -o FILE.{style}.")
    nodes = sum(len(annotated.graph.nodes) for annotated in graphs)
    with notice_if_slow(f"Laying out a graph of {nodes:,} nodes. The formats dot and mmd need no layout."):
        drawn = diagram.render(style) if output is None else diagram.save(output)
    if output is None:
        click.echo(drawn, nl=False)
    else:
        click.echo(f"Drew {drawn!s}", err=True)
