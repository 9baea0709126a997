"""Run both passes of a scan, and put the report together."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from dataflow.analysis.report import FileError, Report
from dataflow.api.scan.cache import GROUP, Cache
from dataflow.api.scan.first_pass import Listing, survey
from dataflow.api.scan.garbage_collection import collecting_seldom
from dataflow.api.scan.postprocessing import finish
from dataflow.api.scan.scanner import Checked, Outlined, Scanner, merged
from dataflow.api.scan.settings import Settings

if TYPE_CHECKING:
    from dataflow.api.scan.workers import Workers

# Told the name of the pass, the files done, and the files in all.
Progress = Callable[[str, int, int], None]

# Each process imports the prover and parses much of the source again. With less to work on, that outweighs the gain.
PARALLEL_BYTES = 8_000_000
# Each process holds every outline, so more would cost memory and gain little.
MAX_JOBS = 4


def scan(
    listing: Listing,
    jobs: int | None = None,
    progress: Progress | None = None,
    *,
    cache: bool = False,
    max_calls: int | None = None,
) -> Report:
    """Check the listed files, in `jobs` processes: by default, as many as are worth starting."""
    with collecting_seldom(), closing(_Passes(jobs, progress, Cache.open() if cache else None)) as passes:
        outlines, errors = survey(listing, passes.outline)
        parts = passes.check(outlines, {path: each for path, each in listing.checked.items() if path in outlines})
    report = merged([Report(errors=errors), *parts])
    # A cycle can close in another file than the one that builds its graph, and that file may be excluded.
    excluded = set(listing.excluded)
    fallback = next(iter(listing.checked.values()), Settings())
    findings = [finding for finding in report.findings if finding.path not in excluded]
    loops = [loop for loop in report.loops if loop.path not in excluded]
    report = replace(report, loops=loops, findings=findings)
    return finish(report, lambda path: listing.checked.get(path, fallback), max_calls=max_calls)


class _Passes:
    """Takes each file's result from the cache, or else has this process or a worker make it."""

    def __init__(self, jobs: int | None, progress: Progress | None, cache: Cache | None) -> None:
        self._jobs = jobs
        self._progress = progress
        self._cache = cache
        self._scanner = Scanner()
        self._workers: Workers | None = None
        self._are_workers_ready = False

    def outline(self, paths: list[str]) -> list[Outlined | FileError]:
        cache = self._cache
        found: dict[str, Any] = {path: cache and cache.outline(path) for path in paths}
        stale = [path for path in paths if not found[path]]
        self._start_workers(stale)
        for path, result in zip(stale, self._each("Reading", "outline", [(p,) for p in stale], 16), strict=True):
            found[path] = result
            if cache and isinstance(result, Outlined):
                cache.keep_outline(path, result)
        return [found[path] for path in paths]

    def check(self, outlines: dict[str, Outlined], settings: dict[str, Settings]) -> list[Report]:
        cache, scanner = self._cache, self._scanner
        scanner.adopt(outlines)
        # Neighbours need the same trees.
        paths = sorted(settings)
        # All that a check is told besides the path is in the cache's key.
        options = {path: settings[path].for_a_check for path in paths}
        found: dict[str, Any] = {path: cache and cache.report(path, options[path], scanner.answers) for path in paths}
        stale = [path for path in paths if not found[path]]
        self._start_workers(stale)
        if self._workers and stale:
            self._workers.prepare("adopt", outlines)
            self._are_workers_ready = True
        calls = [(path, *options[path], cache is not None) for path in stale]
        for path, result in zip(stale, self._each("Proving", "check", calls, 1), strict=True):
            found[path] = Checked(Report(errors=[result])) if isinstance(result, FileError) else result
            if cache:
                cache.keep_report(path, options[path], found[path])
        return [*(found[path].report for path in paths), *self._count(outlines, settings, found)]

    def _count(
        self, outlines: dict[str, Outlined], settings: dict[str, Settings], checked: dict[str, Checked]
    ) -> list[Report]:
        """Ceilings span files, so they are worked out once for each group that imports connect."""
        cache, project = self._cache, self._scanner.project
        groups: dict[object, list[str]] = {}
        for path in checked:
            groups.setdefault((project.around(project.modules[path]), settings[path].for_a_check), []).append(path)
        options = {paths[0]: (tuple(paths), *settings[paths[0]].for_a_check) for paths in groups.values()}
        answers = self._scanner.answers
        found: dict[str, Any] = {path: cache and cache.report(path, options[path], answers, GROUP) for path in options}
        stale = [path for path in options if not found[path]]
        if self._workers and stale and not self._are_workers_ready:
            self._workers.prepare("adopt", outlines)
        loops = {path: [loop for one in options[path][0] for loop in checked[one].report.loops] for path in stale}
        calls = [(path, *options[path], loops[path], cache is not None) for path in stale]
        for path, result in zip(stale, self._each("Counting", "count", calls, 1), strict=True):
            found[path] = Checked(Report(errors=[result])) if isinstance(result, FileError) else result
            if cache and all(checked[one].dependencies for one in options[path][0]):
                cache.keep_report(path, options[path], found[path], GROUP)
        return [one.report for one in found.values()]

    def close(self) -> None:
        if self._workers:
            self._workers.close()
        if self._cache:
            self._cache.save()  # An interrupted scan keeps what it has done.

    def _start_workers(self, paths: list[str]) -> None:
        if self._workers is None and paths and (jobs := self._jobs or _jobs_for(paths)) > 1:
            from dataflow.api.scan.workers import Workers

            self._workers = Workers(jobs, self._scanner)

    def _each(self, stage: str, method: str, calls: list[tuple[Any, ...]], batch: int) -> Iterator[Any]:
        work = getattr(self._scanner, method)
        results = self._workers.map(method, calls, batch) if self._workers else (work(*call) for call in calls)
        for done, result in enumerate(results, 1):
            if self._progress:
                self._progress(stage, done, len(calls))
            yield result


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
