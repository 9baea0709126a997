"""Run `dataflow check --fix` on copies of the labelled packages.

python benchmarks/fixing.py [SET...] [--misses] [--only NAME...]

Of the `while` loops that are rightly warned about, it gives the share that become `bounded`. The exit status is 1 if
a fixed file does not compile, or if a second `--fix` changes anything.
"""

import argparse
import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

from corpus import read_labels, unpack
from measuring import table
from precision import ALARMS, alarms, form_of, share

SETS = ["field", "while"]


class Result(NamedTuple):
    """`warned` has the path and line of each warning before the fix, and `proved` of each that is bounded after it."""

    warned: set
    proved: set
    changed: list
    broken: list
    unsettled: list


def check(folder, *options):
    environment = {**os.environ, "DATAFLOW_CACHE_DIR": str(folder.parent / "cache")}
    command = [sys.executable, "-m", "dataflow", "check", ".", "--format", "json", *options]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    try:
        return json.loads(done.stdout), done.stderr
    except ValueError:
        sys.exit(f"no report for {folder.name}:\n{done.stderr}")


def sources(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.py")}


def loop_lines(source):
    """A fix adds and removes no loop, so a loop is the same one if it has the same place in this list."""
    return sorted(node.lineno for node in ast.walk(ast.parse(source)) if isinstance(node, ast.While | ast.For))


def compiles(source):
    try:
        compile(source, "fixed.py", "exec", dont_inherit=True)
    except SyntaxError:
        return False
    return True


def fix(package, show):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(unpack(package), Path(scratch, package))
        before, (first, _) = sources(folder), check(folder)
        warned = {(one["path"], one["line"]) for one in alarms(first) if one["rule"] in ALARMS}
        if not warned:
            return Result(set(), set(), [], [], [])
        report, said = check(folder, "--fix")
        after = sources(folder)
        check(folder, "--fix")
        unsettled = [path for path, source in sources(folder).items() if source != after[path]]
    if show:
        print(f"{package}\n{said}", flush=True)
    changed = [path for path in after if after[path] != before[path]]
    broken = [path for path in changed if not compiles(after[path])]
    origins = {
        (path, new): (path, old)
        for path in set(changed) - set(broken)
        for old, new in zip(loop_lines(before[path]), loop_lines(after[path]), strict=True)
    }
    proved = {origins.get((one["path"], one["line"])) for one in report["loops"] if one["verdict"] == "bounded"}
    return Result(warned, proved & warned, changed, broken, unsettled)


def deserves_a_warning(label):
    return label.get("warn", label["truth"] == "unbounded" and label["role"] not in ("interactive", "service"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=SETS, help=f"any of {', '.join(SETS)}, or a .jsonl file")
    parser.add_argument("--misses", action="store_true", help="show what each run says it did and did not fix")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="fix only these packages")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # Of escapes in the packages' strings.
    rows, results = [], {}
    for name in options.sets:
        labels = [one for one in read_labels(name) if not options.only or one["package"].split("==")[0] in options.only]
        packages = sorted({label["package"] for label in labels})
        results |= {package: fix(package, options.misses) for package in packages if package not in results}
        right = [
            (place in result.proved, label)
            for label in labels
            for result, place in [(results[label["package"]], (label["path"], label.get("line")))]
            if form_of(label) == "while" and deserves_a_warning(label) and place in result.warned
        ]
        parts = [results[package] for package in packages]
        every = [(place in result.proved, place) for result in parts for place in result.warned]
        counts = [sum(len(getattr(result, field)) for result in parts) for field in ("changed", "broken", "unsettled")]
        rows.append([name, share(right), share(every), *counts])
    heads = ["Right `while` warnings proved", "All warnings proved", "Files changed", "Do not compile", "Changed again"]
    table("Fixes", ["Set", *heads], rows)
    return int(any(result.broken or result.unsettled for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
