"""The CPU time of `dataflow check` on published packages, beside agentguard-lint's, and on the standard library.

pip install agentguard-lint==0.3.1 psutil
python benchmarks/scan.py packages [--only NAME...]
python benchmarks/scan.py stdlib
"""

import argparse
import compileall
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from commands import CACHED, UNCACHED, measure, size
from corpus import read_labels, unpack
from measuring import table

import dataflow

EDIT = "\n\ndef added_since_the_last_check(value):\n    return value\n"


def compare(source, edited, peer):
    """Return our CPU time with no cache, the same with a warm cache after an edit to one file, and the peer's."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = Path(scratch, "tree"), str(Path(scratch, "cache"))
        for name, package in source.items():
            shutil.copytree(package, folder / name)
        measure(CACHED, folder, DATAFLOW_CACHE_DIR=cache)
        with (folder / edited).open("a") as file:
            file.write(EDIT)
        warm = measure(CACHED, folder, DATAFLOW_CACHE_DIR=cache)
        cold = measure(UNCACHED, folder, DATAFLOW_CACHE_DIR=cache)
        if warm.report != cold.report:
            sys.exit(f"the cache changed the report after an edit to {edited}")
        return cold.cpu, warm.cpu, measure([peer, ".", "-f", "json", "--scan-anyway"], folder).cpu


def row(name, cold, warm, theirs):
    return [name, f"{cold:.1f}", f"{warm:.1f}", f"{theirs:.1f}", f"{cold / theirs:.2f}", f"{warm / theirs:.2f}"]


def packages(only, peer):
    # The file that is edited holds a labelled loop, so that there is something to prove again.
    labels = [label for label in read_labels("field") if not only or label["package"].split("==")[0] in only]
    edited = {unpack(label["package"]): label["path"] for label in labels}
    if not edited:
        sys.exit(f"no package of labels/field.jsonl is called {' or '.join(only)}")
    each = {folder.name: compare({"": folder}, path, peer) for folder, path in edited.items()}
    first, path = next(iter(edited.items()))
    together = compare({folder.name: folder for folder in edited}, Path(first.name, path), peer)
    rows = [row(name, *times) for name, times in each.items()]
    rows.append(row(f"**All {len(each)}, one process each**", *map(sum, zip(*each.values(), strict=True))))
    rows.append(row(f"**All {len(each)} in one folder**", *together))
    heads = ["", "No cache", "After an edit", "agentguard-lint", "No cache / its", "After an edit / its"]
    table("Seconds of CPU", heads, rows)


def standard_library():
    root = Path(sysconfig.get_path("stdlib"))
    with tempfile.TemporaryDirectory() as scratch:
        for file in root.rglob("*.py"):
            relative = file.relative_to(root)
            if relative.parts[0] not in ("test", "site-packages", "dist-packages"):
                Path(scratch, relative).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, Path(scratch, relative))
        cost = measure(UNCACHED, scratch)
        cells = [len(cost.report["loops"]), f"{cost.wall:.1f} s", f"{cost.cpu:.1f} s", f"{cost.megabytes:.0f} MB"]
        heads = ["Size", "Loops", "Time", "CPU", "Memory"]
        table("The standard library, without its `test` package", heads, [[size(scratch), *cells]])


def find_peer(name):
    beside_python = shutil.which(name, path=sysconfig.get_path("scripts"))
    found = beside_python or shutil.which(name) or sys.exit(f"`{name}` was not found: pip install agentguard-lint")
    return str(Path(found).absolute())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["packages", "stdlib"])
    parser.add_argument("--only", nargs="+", metavar="NAME", help="take only these packages of labels/field.jsonl")
    parser.add_argument("--peer", default="agentguard", help="the command of agentguard-lint")
    options = parser.parse_args()
    compileall.compile_dir(dataflow.__path__[0], quiet=1)  # As pip does for the peer, and not for a clone.
    if options.what == "packages":
        packages(options.only, find_peer(options.peer))
    else:
        standard_library()
