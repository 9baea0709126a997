"""The time and memory of a command that prints a report. It needs psutil."""

import contextlib
import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

CACHED = [sys.executable, "-m", "dataflow", "check", ".", "--format", "json"]
UNCACHED = [*CACHED, "--no-cache"]


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    report: dict


def measure(command, folder, **environment):
    """Run a command. Its CPU time and its peak memory are those of all its processes together."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    peak, sampled = 0, {}
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(command, cwd=folder, stdout=output, env=os.environ | environment)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                sampled |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            time.sleep(0.02)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        output.seek(0)
        try:
            report = json.load(output)
        except ValueError:
            sys.exit(f"`{' '.join(command)}` gave no report in {folder}, and exit status {process.returncode}")
    # The kernel's count is exact, but leaves out a process that nobody waited for, such as a fork server's workers.
    counted = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(wall, max(counted, sum(sampled.values())), peak / 1e6, report)


def size(folder):
    files = list(Path(folder).rglob("*.py"))
    return f"{len(files):,} files, {sum(file.stat().st_size for file in files) / 1e6:.1f} MB"
