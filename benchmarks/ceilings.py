"""How many functions get a ceiling, of those in `labels/field.jsonl` whose labelled loops are all bounded.

python benchmarks/ceilings.py [--only NAME...] [--misses]

A function is known by its labels' `span`. It is asked for its own ceiling, whether or not others call it. One in which
no model call is found has no ceiling to get, and is counted apart: most are retries of other requests. The labels say
nothing of the loops in a function's callees, so some that get none truly have none.
"""

import argparse
import contextlib
from collections import defaultdict

from corpus import read_labels, unpack
from measuring import table

from dataflow.analysis.ceilings.entry_points import Ceilings
from dataflow.analysis.lower.python import code_of
from dataflow.api.scan.first_pass import list_files, survey
from dataflow.api.scan.scanner import Scanner, graph_reader

WRITTEN = {"while", "for", "recursion"}


def bounded_functions(only):
    """Return, for each package, the labels of each function whose labels all say `bounded`."""
    functions = defaultdict(list)
    for label in read_labels("field"):
        if not only or label["package"].split("==")[0] in only:
            functions[label["package"], label["path"], tuple(label["span"])].append(label)
    packages = defaultdict(list)
    for (package, *_), labels in functions.items():
        if all(label["truth"] == "bounded" for label in labels):
            packages[package].append(labels)
    return packages


def ceilings_in(package, functions):
    """Yield each function's labels with its ceiling, or with None if it reaches no model."""
    with contextlib.chdir(unpack(package)):
        scanner, parts = Scanner(), {}
        scanner.adopt(survey(list_files(["."]), lambda paths: map(scanner.outline, paths))[0])
        for labels in functions:
            module = scanner.project.modules[labels[0]["path"]]
            part = scanner.project.around(module)
            if part not in parts:
                parts[part] = Ceilings(part, read=graph_reader(part))
            yield labels, parts[part].of_function(code_of(module.scope.around(labels[0]["line"])))


def row(name, results):
    found = [ceiling for _, ceiling in results if ceiling is not None]
    given = [ceiling for ceiling in found if ceiling.calls is not None]
    share = f"{len(given)} ({len(given) / len(found):.0%})" if found else ""
    return [name, len(results), len(found), share, sum(ceiling.by_default is not None for ceiling in given)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", metavar="NAME", help="take only these packages")
    parser.add_argument("--misses", action="store_true", help="list each function, with its ceiling or the reason")
    options = parser.parse_args()
    results = [one for each in bounded_functions(options.only).items() for one in ceilings_in(*each)]
    for (label, *_), ceiling in results if options.misses else ():
        said = "reaches no model" if ceiling is None else ceiling.reason or f"{ceiling.calls} = {ceiling.by_default}"
        print(f"{label['package']} {label['path']}:{label['line']} {label['form']} {label['role']}: {said}")
    written = [one for one in results if all(label["form"] in WRITTEN for label in one[0])]
    rows = [row("All", results), row("`while`, `for` and recursion alone", written)]
    table(
        "Functions whose labelled loops are all bounded",
        ["Forms", "Functions", "Reach a model", "Have a ceiling", "A number by default"],
        rows,
    )


if __name__ == "__main__":
    main()
