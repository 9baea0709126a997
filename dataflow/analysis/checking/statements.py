"""Check the loops that are written in Python: `while`, `for` and recursion."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.checking.checked_loops import StatementLoop
from dataflow.analysis.checking.deciding import Decision, decide_loop, decide_recursion
from dataflow.analysis.checking.resumes import resume_assumptions
from dataflow.analysis.facts.program import Program
from dataflow.analysis.frameworks.schema import Library
from dataflow.analysis.ir import Code, Loop
from dataflow.analysis.logic.solver import solving
from dataflow.analysis.lower.python import code_of, name_in_a_flow
from dataflow.analysis.report import Report
from dataflow.analysis.roles import Recursion, Roles
from dataflow.analysis.rules import RULES, Subject
from dataflow.analysis.verdicts import Outcome
from dataflow.graph import Graph
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Module, Project, Scope

_APART = "code outside its own package leaves its cap alone"


class Checked(NamedTuple):
    report: Report
    is_faulty: bool = False  # A fault cost some loop its verdict, and may not happen again.


@contextmanager
def deep_stack() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, limits.RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


@deep_stack()
def check_module(
    module: Module, project: Project, model_calls: Iterable[str] = (), libraries: Sequence[Library] = ()
) -> Checked:
    """Check one file, as a part of a project. `libraries` are those whose own loops are looked for."""
    program = Program(project, checked_module=module)
    roles = Roles(program, model_calls)
    near = (
        Program(project.package_of(module), checked_module=module)
        if project.has_more_units_than(limits.LARGE_PROJECT)
        else None
    )
    listed, parts = loops_in(module, roles), []
    if libraries:
        from dataflow.analysis.checking.frameworks import LibraryCheck

        theirs = LibraryCheck(program, module, libraries)
        listed = {one: listed[one] for one in listed if not (isinstance(one, Loop) and theirs.stands_for(one))}
        parts.append(Checked(theirs.report(), theirs.is_faulty))
    parts += [
        check_loop(program, roles, loop, warns=warns)[0]
        if near is None or _matters(roles, loop)
        else _check_within(near, roles, loop, warns)
        for loop, warns in listed.items()
    ]
    for done in filter(None, (program, near)):
        done.dismantle()
    loops = [loop for part in parts for loop in part.report.loops]
    findings = [finding for part in parts for finding in part.report.findings]
    errors = [error for part in parts for error in part.report.errors]
    return Checked(Report(loops, findings, errors), any(part.is_faulty for part in parts))


def loops_in(module: Module, roles: Roles) -> dict[Loop | Recursion, bool]:
    """Return the loops to report in source order, and whether the rules apply to each.

    Every loop of a flow gets a verdict, but being a flow earns a function no finding.
    """
    found = dict.fromkeys(roles.listed(module), True)
    for line in (line for names in module.flows.values() for line in names):
        for loop in filter(name_in_a_flow, code_of(module.scope.around(line)).body.loops):
            found.setdefault(loop, False)
    return dict(sorted(found.items(), key=lambda pair: _syntax_of(pair[0]).node.lineno))


def code_around(loop: Loop | Recursion) -> Code:
    return loop.header.code if isinstance(loop, Loop) else loop.code


def _syntax_of(loop: Loop | Recursion) -> Loop | Code:
    return loop if isinstance(loop, Loop) else loop.code


def check_function(graph: Graph, project: Project, model_calls: Iterable[str] = ()) -> Report:
    """Check the graph of a function that was read from a file."""
    assert isinstance(graph.context, Scope)
    return check_code(code_of(graph.context), graph, project, model_calls)


@deep_stack()
def check_code(
    code: Code, graph: Graph, project: Project, model_calls: Iterable[str] = (), reader: LiveReader | None = None
) -> Report:
    """Check a function's own loops, and say which nodes of its graph each witness passes."""
    assert code.module is not None
    program = Program(project, reader, checked_module=code.module)
    roles, loops, findings = Roles(program, model_calls), [], []
    for loop, warns in loops_in(code.module, roles).items():
        if code_around(loop) is not code:
            continue
        if isinstance(loop, Loop) and (theirs := _retries_of_a_flow(program, loop)):
            loops += theirs.loops
            findings += theirs.findings
        else:
            (report, _), checked = check_loop(program, roles, loop, warns=warns)
            lines = {step.position.line for block in checked.taken for step in block.instructions if step.position}
            inside = (node for node in graph.nodes.values() if report.loops[0].name in graph.enclosing(node.loop))
            cycle = [node.id for node in inside if node.position and node.position.line in lines]
            loops += [replace(one, cycle=cycle) for one in report.loops]
            findings += report.findings
    return Report(loops, findings)


def _retries_of_a_flow(program: Program, loop: Loop) -> Report | None:
    """Return the verdict on a flow's `for` that goes through the attempts of one retrying object: the object's."""
    from dataflow.analysis.checking.frameworks import LibraryCheck
    from dataflow.analysis.frameworks.detection import libraries_for

    module, name = loop.header.code.module, name_in_a_flow(loop)
    if module is None or name is None or not (libraries := libraries_for(module, program.uses.project, ())):
        return None
    theirs = LibraryCheck(program, module, libraries)
    if not theirs.stands_for(loop) or len((found := theirs.report(loop)).loops) != 1:
        return None
    return replace(found, loops=[replace(found.loops[0], name=name, origin="flow", keyword="for")])


def _matters(roles: Roles, loop: Loop | Recursion) -> bool:
    return roles.role(loop) in ("agent", "retry")


def _check_within(package: Program, roles: Roles, loop: Loop | Recursion, warns: bool) -> Checked:
    """Check a loop as if the rest of the project were a library, and have a proof say so."""
    checked, _ = check_loop(package, roles, loop, warns=warns)
    loops = [
        replace(one, assumes=[*one.assumes, _APART]) if one.verdict in ("bounded", "conditional", "timed") else one
        for one in checked.report.loops
    ]
    return checked._replace(report=Report(loops, checked.report.findings))


@solving()
def check_loop(program: Program, roles: Roles, loop: Loop | Recursion, *, warns: bool) -> tuple[Checked, StatementLoop]:
    if isinstance(loop, Loop):
        decision = decide_loop(program, loop.header.code, loop, matters=lambda: _matters(roles, loop))
    else:
        decision = decide_recursion(program, loop.code, loop.cycle)
    try:
        return _reported(StatementLoop(loop, decision, roles), decision, warns)
    except Exception as error:
        outcome = Outcome("unknown", obstacle=f"its analysis failed, through a fault in dataflow: {error!r}")
        return _reported(StatementLoop(loop, decision := Decision(outcome, None, True), roles), decision, warns)


def _reported(checked: StatementLoop, decision: Decision, warns: bool) -> tuple[Checked, StatementLoop]:
    subject = Subject([checked])
    findings = [finding for rule in RULES.values() for finding in rule.check(subject)] if warns else []
    report = checked.report
    if isinstance(checked.loop, Loop) and (name := name_in_a_flow(checked.loop)):
        report = replace(report, name=name, origin="flow", keyword=report.origin)
        if report.verdict in ("bounded", "conditional", "timed") and (relation := checked.outcome.relation):
            assumes = resume_assumptions(checked.roles.program.resolver, relation)
            report = replace(report, assumes=[*report.assumes, *assumes])
    return Checked(Report([report], findings), decision.is_faulty), checked
