"""Check source text, as `dataflow check` would check the files."""

import textwrap

from dataflow.analysis import Checker
from dataflow.analysis.checking.statements import check_module
from dataflow.analysis.report import Report
from dataflow.source.builds import built_graphs
from dataflow.syntax.modules import Module, Project
from dataflow.syntax.names import Names

PRELUDE = "from outside import ask, llm, log\n"


def check_source(text, **others):
    """Return the report on `app.py`, beside other modules by name. `ask`, `llm` and `log` are unseen code."""
    project = Project()
    for name, source in {"app": text, **others}.items():
        project.add(Module(f"{name}.py", project, lambda _, source=source: PRELUDE + textwrap.dedent(source)))
    names = Names(project)
    checker = Checker(names)
    app = project.modules["app.py"]
    reports = [check_module(app, project).report, *map(checker.check, built_graphs(app, names))]
    return Report([loop for r in reports for loop in r.loops], [finding for r in reports for finding in r.findings])


def first_loop(text, **others):
    return min(check_source(text, **others).loops, key=lambda loop: loop.line)


def read_cases(path):
    """Return the (title, expectation, source) of each case in a file, where `#### title: expectation` begins one."""
    cases = []
    for block in f"\n{path.read_text()}".split("\n#### ")[1:]:
        header, _, source = block.partition("\n")
        title, _, expected = header.partition(": ")
        cases.append((title, expected, source))
    return cases
