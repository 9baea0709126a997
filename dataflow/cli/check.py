"""`dataflow check`."""

from __future__ import annotations

import atexit
import gc
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

import dataflow
from dataflow.api.scan.collecting import collecting_seldom
from dataflow.cli.bar import scan_bar
from dataflow.cli.targets import resolve

if TYPE_CHECKING:
    from dataflow.analysis.report import Report


@click.command()
@click.argument("targets", metavar="[TARGET]...", nargs=-1)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "sarif", "github"]),
    default="text",
    show_default=True,
    help="How to print the report.",
)
@click.option("--all", "every_loop", is_flag=True, help="In text, also list every loop with its verdict and bound.")
@click.option(
    "--fail-on",
    type=click.Choice(["note", "warning", "error", "never"]),
    help="The least severity that gives exit status 1.  [default: warning]",
)
@click.option("--force-exclude", is_flag=True, help="Leave out excluded files even when they are named outright.")
@click.option(
    "-j", "--jobs", type=click.IntRange(1, 64), metavar="N", help="Processes to use.  [default: by the cores and files]"
)
@click.option("--no-cache", is_flag=True, help="Neither use nor keep results in the cache folder.")
@collecting_seldom()
def check(
    targets: tuple[str, ...],
    form: str,
    every_loop: bool,
    fail_on: str | None,
    force_exclude: bool,
    jobs: int | None,
    no_cache: bool,
) -> None:
    """Prove a bound for each loop, or show the path that escapes it.

    A TARGET is a file or folder, which is read and never run, or FILE.py:NAME or MODULE:NAME, which is imported.
    The default is the current folder. Settings come from [tool.dataflow] in pyproject.toml.

    Exit status: 0 fine, 1 a finding, 2 wrong usage or a file that could not be checked.
    """
    from dataflow.api.scan.scanner import merged
    from dataflow.api.scan.scanning import scan
    from dataflow.api.scan.settings import LEVELS, SettingsFinder
    from dataflow.api.scan.survey import list_files

    found = [resolve(target) for target in dict.fromkeys(targets or [os.curdir])]
    listing = list_files((str(path) for path in found if isinstance(path, Path)), force_exclude=force_exclude)
    with scan_bar() as progress:
        scanned = scan(listing, jobs, progress, cache=not no_cache)
    live = [dataflow.check(target) for target in found if not isinstance(target, Path)]
    report = merged([scanned, *live])
    _print(report, form, None if live else len(listing.checked), every_loop)

    finder = SettingsFinder()
    failed = any(
        LEVELS.index(finding.severity) >= LEVELS.index(fail_on or finder.of(finding.path).fail_on)
        for finding in report.findings
    )
    if not live:  # No object of the user's needs finalising, and freeing each tree would take a tenth of the time.
        atexit.register(gc.freeze)
    sys.exit(2 if report.errors else 1 if failed else 0)


def _print(report: Report, form: str, files: int | None, every_loop: bool) -> None:
    if form == "json":
        text = json.dumps(report.to_dict(), indent=2)
    elif form == "sarif":
        from dataflow.cli.formats.sarif import as_sarif

        text = json.dumps(as_sarif(report), indent=2)
    elif form == "github":
        from dataflow.cli.formats.github import as_github

        text = as_github(report)
    else:
        from dataflow.cli.formats.text import as_text

        text = as_text(report, files=files, every_loop=every_loop)
    encoding = sys.stdout.encoding or "utf-8"
    colour = False if os.environ.get("NO_COLOR") else True if os.environ.get("FORCE_COLOR") else None
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=bool(text), color=colour)
