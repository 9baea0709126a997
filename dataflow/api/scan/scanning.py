"""Run both passes of a scan, and put the report together."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import accumulate
from typing import Any

from dataflow.analysis.report import FileError, Report
from dataflow.api.scan.finishing import finish
from dataflow.api.scan.scanner import Scanner, collecting_seldom, merged
from dataflow.api.scan.settings import Settings
from dataflow.api.scan.survey import Listing, survey

# Told the name of the pass, the files done, and the files in all.
Progress = Callable[[str, int, int], None]

# Below this much source, starting processes costs more than it saves.
PARALLEL_BYTES = 600_000
# Each process holds every outline, so more would cost memory and gain little.
MAX_JOBS = 4


def scan(listing: Listing, jobs: int | None = None, progress: Progress | None = None) -> Report:
    """Check the listed files, in `jobs` processes: by default, as many as are worth starting."""
    scanner = Scanner()
    jobs = jobs or _jobs_for(listing.paths)
    with ExitStack() as stack:
        stack.enter_context(collecting_seldom())
        workers = None
        if jobs > 1:
            from dataflow.api.scan.workers import Workers

            workers = stack.enter_context(closing(Workers(jobs, scanner)))

        def each(stage: str, method: str, calls: list[tuple[Any, ...]], batch: int) -> Iterator[Any]:
            work = getattr(scanner, method)
            results = workers.map(method, calls, batch) if workers else (work(*call) for call in calls)
            for done, result in enumerate(results, 1):
                if progress:
                    progress(stage, done, len(calls))
                yield result

        outlines, errors = survey(listing, lambda paths: each("Reading", "outline", [(p,) for p in paths], 16))
        scanner.adopt(outlines)
        if workers:
            workers.prepare("adopt", outlines)
        # The largest go first, so that no process is left alone with one at the end.
        paths = sorted(scanner.candidates(list(listing.checked)), key=_size, reverse=True)
        calls = [(path, listing.checked[path].model_calls) for path in paths]
        parts = [Report(errors=[r]) if isinstance(r, FileError) else r for r in each("Proving", "check", calls, 1)]
    report = merged([Report(errors=errors), *parts])
    # A cycle can close in another file than the one that builds its graph, and that file may be excluded.
    excluded = set(listing.excluded)
    fallback = next(iter(listing.checked.values()), Settings())
    findings = [finding for finding in report.findings if finding.path not in excluded]
    loops = [loop for loop in report.loops if loop.path not in excluded]
    report = Report(loops, findings, report.errors, report.calls)
    return finish(report, lambda path: listing.checked.get(path, fallback))


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except (OSError, ValueError):
        return 0


def _jobs_for(paths: list[str]) -> int:
    if not any(size > PARALLEL_BYTES for size in accumulate(map(_size, paths))):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_JOBS, len(paths))
