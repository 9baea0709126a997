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
from dataflow.api.scan.garbage_collection import collecting_seldom
from dataflow.cli.progress_bar import scan_bar
from dataflow.cli.targets import resolve

if TYPE_CHECKING:
    from dataflow.analysis.report import Finding, Report
    from dataflow.api.fixing.fixer import Plan

DEFAULT_CAP = 25

_FILE = click.Path(dir_okay=False, path_type=Path)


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
@click.option(
    "--max-calls", type=click.IntRange(0), metavar="N", help="Report each function that can make more model calls."
)
@click.option("--fix", is_flag=True, help="Mend or add the cap of each runaway loop, where the result is proved.")
@click.option("--diff", is_flag=True, help="Print what --fix would change, as a unified diff, and write nothing.")
@click.option(
    "--cap", type=click.IntRange(1), metavar="N", help=f"The passes that an added cap allows.  [default: {DEFAULT_CAP}]"
)
@click.option("--baseline", type=_FILE, help="Report only the findings that are not in this file.")
@click.option("--write-baseline", type=_FILE, help="Record the present findings in this file.")
@collecting_seldom()
def check(
    targets: tuple[str, ...],
    form: str,
    every_loop: bool,
    fail_on: str | None,
    force_exclude: bool,
    jobs: int | None,
    no_cache: bool,
    max_calls: int | None,
    fix: bool,
    diff: bool,
    cap: int | None,
    baseline: Path | None,
    write_baseline: Path | None,
) -> None:
    """Prove a bound for each loop, or show the path that escapes it.

    A TARGET is a file or folder, which is read and never run, or FILE.py:NAME or MODULE:NAME, which is imported.
    The default is the current folder. Settings come from [tool.dataflow] in pyproject.toml.

    Exit status: 0 fine, 1 a finding, 2 wrong usage or a file that could not be checked.
    """
    from dataflow.api.scan.first_pass import list_files
    from dataflow.api.scan.scanner import merged
    from dataflow.api.scan.scanning import scan
    from dataflow.cli.formats import notices

    _refuse_conflicts(form, fix, diff, cap, write_baseline)
    if baseline or write_baseline:
        from dataflow.api import baselines
    known = baselines.read_baseline(baseline) if baseline else None
    found = [resolve(target) for target in dict.fromkeys(targets or [os.curdir])]
    if (fix or diff) and not all(isinstance(target, Path) for target in found):
        raise click.UsageError("--fix and --diff take files and folders: name the file, without :NAME.")
    listing = list_files((str(path) for path in found if isinstance(path, Path)), force_exclude=force_exclude)
    live = [dataflow.check(target, max_calls=max_calls) for target in found if not isinstance(target, Path)]

    def everything() -> Report:
        with scan_bar() as progress:
            return merged([scan(listing, jobs, progress, cache=not no_cache, max_calls=max_calls), *live])

    def planned(report: Report, separately: bool = False) -> Plan:
        from dataflow.api.fixing.fixer import plan_fixes

        with scan_bar() as progress:
            most = cap or DEFAULT_CAP
            return plan_fixes(listing, report, most, cache=not no_cache, separately=separately, progress=progress)

    def new_in(report: Report) -> Report:
        return report if known is None else baselines.compare(report, known, listing.checked).report

    report = everything()
    said: list[str] = []
    if fix or diff:
        plan = planned(new_in(report))
        if not diff and (plan := plan.written()).revisions:
            report = everything()
            plan = plan.leaving(new_in(report))
        said += notices.of_fixes(plan, written=not diff)
    if write_baseline:
        entries = baselines.write_baseline(write_baseline, report, listing.checked)
        said.append(notices.of_new_baseline(len(entries), write_baseline))
        known = entries if known is None else known
    held: list[Finding] = []
    if known is not None:
        report, held, _ = comparison = baselines.compare(report, known, listing.checked)
        said += notices.of_baseline(comparison, baseline) if baseline else ()

    if diff:
        from dataflow.cli.formats.diff import as_diff

        click.echo(as_diff(plan), nl=False)
        said += notices.of_errors(report)
    elif form == "sarif":
        from dataflow.cli.formats.sarif import as_sarif

        _echo(json.dumps(as_sarif(report, planned(report, separately=True), held), indent=2))
    else:
        _echo(_formatted(report, form, None if live else len(listing.checked), every_loop))
    _echo("\n".join(said), err=diff or form != "text")
    if not live:  # No object of the user's needs finalising, and freeing each tree would take a tenth of the time.
        atexit.register(gc.freeze)
    sys.exit(_status(report, fail_on))


def _refuse_conflicts(form: str, fix: bool, diff: bool, cap: int | None, new_baseline: Path | None) -> None:
    if diff and form != "text":
        raise click.UsageError(f"--diff prints a diff, so it cannot go with --format {form}.")
    if diff and new_baseline:
        raise click.UsageError("--diff writes nothing, so it cannot go with --write-baseline.")
    if cap and not (fix or diff or form == "sarif"):
        raise click.UsageError("--cap is for fixes: add --fix, --diff or --format sarif.")
    if new_baseline and new_baseline.suffix in (".py", ".ipynb", ".toml") and new_baseline.exists():
        raise click.UsageError(f"--write-baseline would overwrite {new_baseline}. Give it a file of its own.")


def _status(report: Report, fail_on: str | None) -> int:
    from dataflow.api.scan.settings import LEVELS, SettingsFinder

    finder = SettingsFinder()
    failed = any(
        LEVELS.index(finding.severity) >= LEVELS.index(fail_on or finder.of(finding.path).fail_on)
        for finding in report.findings
    )
    return 2 if report.errors else 1 if failed else 0


def _formatted(report: Report, form: str, files: int | None, every_loop: bool) -> str:
    if form == "json":
        return json.dumps(report.to_dict(), indent=2)
    if form == "github":
        from dataflow.cli.formats.github import as_github

        return as_github(report)
    from dataflow.cli.formats.text import as_text

    return as_text(report, files=files, every_loop=every_loop)


def _echo(text: str, *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    colour = False if os.environ.get("NO_COLOR") else True if os.environ.get("FORCE_COLOR") else None
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=bool(text), color=colour, err=err)
