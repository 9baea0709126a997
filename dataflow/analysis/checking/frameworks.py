"""Check the loops that libraries run: those of agent frameworks, and retries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from dataflow.analysis.cost.expressions import Bound, maximum, named, plus
from dataflow.analysis.facts.program import Program
from dataflow.analysis.frameworks.caps import Cap
from dataflow.analysis.frameworks.loops import LibraryLoop, LibraryLoops
from dataflow.analysis.frameworks.schema import Library
from dataflow.analysis.frameworks.sites import Site
from dataflow.analysis.ir import Instruction, Loop
from dataflow.analysis.reasons import remark
from dataflow.analysis.report import FileError, LoopReport, Remark, Remedy, Report, Role, Verdict
from dataflow.analysis.roles.loop_bodies import name_of
from dataflow.analysis.rules import RULES, Subject
from dataflow.analysis.rules.subject import ApparentLimit, CheckedLoop
from dataflow.analysis.verdicts import Outcome
from dataflow.errors import fault
from dataflow.syntax.modules import Module

_VERDICTS: dict[str, Verdict] = {"count": "bounded", "clock": "timed", "none": "unbounded", "person": "unbounded"}


class LibraryCheck:
    """The check of one file."""

    def __init__(self, program: Program, module: Module, libraries: Sequence[Library]) -> None:
        self._loops, self._module = LibraryLoops(program, libraries), module
        self.is_faulty = False

    def stands_for(self, loop: Loop) -> bool:
        """Whether a `for` only goes through the attempts of a retrying object, which is listed in its place."""
        return loop.origin == "for" and bool(self._loops.walked_by(loop))

    def report(self, within: Loop | None = None) -> Report:
        """Return the file's loops, or only those that stand for one `for`."""
        sites = self._loops.walked_by(within) if within else self._loops.sites.in_file(self._module)
        loops = map(self._read, sites)
        subject = Subject([LibraryRun(loop) for loop in loops if loop.cap.kind != "unlisted"])
        findings = [finding for rule in RULES.values() for finding in rule.check(subject)]
        errors = [FileError(*error) for one in self._loops.versions.values() for error in one.errors.items()]
        return Report([one.report for one in subject.loops], findings, errors)

    def _read(self, site: Site) -> LibraryLoop:
        try:
            return self._loops.at(site)
        except Exception as error:
            self.is_faulty = True
            return LibraryLoop(site, Cap("unknown", fault(error)))


class LibraryRun(CheckedLoop):
    def __init__(self, loop: LibraryLoop) -> None:
        self._site, self._cap = site, cap = loop.site, loop.cap
        verdict = "conditional" if cap.holds and cap.conditions else _VERDICTS.get(cap.kind, "unknown")
        assumes = [*cap.conditions, *cap.assumes, *site.row.assumes] if cap.holds else []
        outcome = Outcome(
            verdict,
            bound=_bound(cap),
            assumes=[*assumes, *loop.releases],
            conditions=list(cap.conditions),
            off_by_default=loop.off_by_default,
        )
        self._callee = name_of(site.call) or site.name.rpartition(".")[2]
        name = f"{site.call.code.qualname}/{self._callee}"
        super().__init__(name, site.library.origin, site.call.position, outcome)

    @cached_property
    def agent(self) -> str | None:
        return None if self.retries else self._callee

    @cached_property
    def retries(self) -> bool:
        return self.origin == "retry"

    @cached_property
    def waits_for_input(self) -> bool:
        return self._cap.kind == "person"

    @cached_property
    def role(self) -> Role:
        return "interactive" if self.waits_for_input else "retry" if self.retries else "agent"

    @cached_property
    def apparent_limit(self) -> ApparentLimit:
        return ApparentLimit("" if self.missing_cap else None, remarks=self.witness)

    @cached_property
    def witness(self) -> list[Remark]:
        return [remark(step.position, message) for step, message in self._cap.remarks if self._cap.kind == "none"]

    @cached_property
    def missing_cap(self) -> str:
        if self._cap.kind != "none":
            return ""
        lack = f"nothing limits the {self._site.row.unit} of `{self._callee}`"
        return f"{lack}: {self._cap.reason}" if self._cap.reason else lack

    @property
    def fix(self) -> str:
        if not (fix := self._site.row.example):
            return self._site.row.advice
        return f"add `{fix}`" if fix.startswith(".") else f"give it a cap, such as `{fix}`"

    @cached_property
    def report(self) -> LoopReport:
        reason = self.missing_cap or self._cap.reason or "a person is asked whether it goes on"
        remedy = None
        if self._cap.kind == "none" or self.outcome.off_by_default:
            call, switch = self._site.call, self._cap.switch
            is_here = switch is not None and switch.code.module is call.code.module
            remedy = Remedy(self._site.row.fix, _span(call), _span(switch) if switch and is_here else None)
        return replace(super().report, reason=reason, remedy=remedy)


def _span(value: Instruction) -> tuple[int, int, int, int]:
    node = value.node
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _bound(cap: Cap) -> Bound | None:
    options = [plus(named(one.expression.text), one.number) if one.expression else one.number for one in cap.passes]
    return maximum(*options) if options else None
