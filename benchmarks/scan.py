"""Time and memory of `dataflow check` beside agentguard-lint, on the same trees and at ten times the size.

pip install agentguard-lint psutil && python benchmarks/scan.py FOLDER... [--scale FOLDER]
"""

import argparse
import contextlib
import json
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from measuring import table

OURS = [sys.executable, "-m", "dataflow", "check", ".", "--format", "json", "--no-cache"]


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    report: dict


def measure(command, folder):
    """Run a command. Its CPU time and its peak memory are those of all its processes together."""
    before, start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(command, cwd=folder, stdout=output)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            time.sleep(0.05)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        output.seek(0)
        report = json.load(output)  # A run that crashed is no measurement.
    return Cost(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak / 1e6, report)


def size(folder):
    files = list(Path(folder).rglob("*.py"))
    return f"{len(files):,} files, {sum(file.stat().st_size for file in files) / 1e6:.1f} MB"


def cells(cost):
    return [len(cost.report["loops"]), f"{cost.wall:.1f} s", f"{cost.cpu:.1f} s", f"{cost.megabytes:.0f} MB"]


def beside_peer(folder, peer):
    ours, theirs = measure(OURS, folder), measure([peer, ".", "-f", "json", "--scan-anyway"], folder)
    ratios = f"{theirs.wall / ours.wall:.1f}x", f"{theirs.cpu / ours.cpu:.1f}x"
    return [Path(folder).resolve().name, size(folder), *cells(ours), f"{theirs.wall:.1f} s", *ratios]


def copies(folder, count):
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(count):
            shutil.copytree(folder, Path(scratch, f"copy{number}"))
        return [count, size(scratch), *cells(measure(OURS, scratch))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*")
    parser.add_argument("--scale", help="a folder to check once, and as ten copies in one tree")
    parser.add_argument("--peer", default="agentguard", help="the command of agentguard-lint")
    options = parser.parse_args()
    heads = ["Size", "Loops", "Time", "CPU", "Memory"]
    if options.folders:
        rows = [beside_peer(folder, options.peer) for folder in options.folders]
        table("Beside agentguard-lint", ["Tree", *heads, "Its time", "Faster by", "Less CPU by"], rows)
    if options.scale:
        table("At ten times the size", ["Copies", *heads], [copies(options.scale, count) for count in (1, 10)])
