"""The most passes of a loop, or levels of a recursion, as a cost. A verdict that is known is not sought again."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from dataflow.analysis.ceilings.costs import ONE, ZERO, Blame, Cost, Endless, count, greatest, of_atom
from dataflow.analysis.ceilings.entry_values import EntryValues
from dataflow.analysis.ceilings.formulas import INFINITY, NONE, Formula, apply, make, substitute
from dataflow.analysis.ceilings.frameworks import LibraryCosts
from dataflow.analysis.ceilings.longest_path import Passes
from dataflow.analysis.ceilings.parsing import Parser
from dataflow.analysis.ceilings.values import Values
from dataflow.analysis.checking.deciding import Decision, decide_loop, decide_recursion
from dataflow.analysis.cost.bounds import find_bound, last_pass_where
from dataflow.analysis.cost.expressions import Bound, reported
from dataflow.analysis.encode.encoding import Restart, TooLarge
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.path_conditions import guard
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.ir import Block, Code, Instruction, Loop, Op
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import is_prim
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.logic.solver import solving
from dataflow.analysis.lower.python import name_in_a_flow
from dataflow.analysis.report import LoopReport, Verdict
from dataflow.syntax.modules import Module
from dataflow.syntax.trees import last_name

_CONDITION = re.compile(r"`([^`]+)`")
_FAULTS = {
    "timed": "is ended only by a clock",
    "unbounded": "can go on for ever",
    "infinite": "never ends",
    "unknown": "has no proved bound",
}

_REFUTED = ("unbounded", "infinite")
_COUNTERS = ("range", "count", "islice")


class _Claim(NamedTuple):
    verdict: Verdict
    bound: int | str | None
    assumes: list[str]


class LoopBounds:
    def __init__(
        self,
        resolver: Resolver,
        values: Values,
        entry_values: EntryValues,
        theirs: LibraryCosts,
        known: Iterable[LoopReport],
    ) -> None:
        self.theirs = theirs
        self._resolver, self._values, self._entry_values = resolver, values, entry_values
        self._known: dict[tuple[str, int, str], list[LoopReport]] = {}
        self._programs: dict[Module, Program] = {}
        self._passes: dict[Loop, Passes] = {}
        self.is_faulty = False
        self.learn(known)

    def learn(self, loops: Iterable[LoopReport]) -> None:
        for loop in loops:
            self._known.setdefault((loop.path, loop.line, loop.name), []).append(loop)

    def reported(self, path: str, line: int, name: str) -> list[LoopReport]:
        return self._known.get((path, line, name), [])

    def known_fault(self, site: Instruction) -> Cost:
        """Return an endless cost if a loop that repeats an instruction has been shown not to end, and else 0."""
        loop, found = site.block.loop, ZERO
        while loop is not None:
            claim = self._reported(name_in_a_flow(loop) or loop.name, _blame(loop))
            if claim and claim.verdict in _REFUTED and site.block in control_flow(site.code).repeating(loop):
                found = _unbounded(_blame(loop), claim.verdict)
            loop = loop.parent
        return found

    def of_loop(self, loop: Loop, costly: list[Block]) -> Passes:
        if loop not in self._passes:
            self._passes[loop] = self._of_loop(loop, costly)
        return self._passes[loop]

    @solving()
    def _of_loop(self, loop: Loop, costly: list[Block]) -> Passes:
        if (attempts := self.theirs.of_loop(loop)) is not None:
            return Passes(attempts)
        code, blame = loop.header.code, _blame(loop)
        entries = control_flow(code).entries[loop.header.number]
        if len(entries) != 1:
            return Passes(_unbounded(blame, "unknown"))
        entry, claim = entries[0].source.end, self._reported(name_in_a_flow(loop) or loop.name, blame)
        if loop.origin != "while":
            is_told = claim is not None and claim.bound is not None
            most = self._cost(claim, entry, blame) if claim and is_told else _unnumbered(blame)
            if most.endless and (length := self._length(loop, blame)) is not None:
                return Passes(length)
            if not _may_be_counted(loop) or (is_told and not _has_a_test(loop)):
                return Passes(most)
        behind = _behind_a_test(loop, costly)
        if claim is not None and (claim.verdict in _FAULTS or (claim.bound is not None and not behind)):
            return Passes(self._cost(claim, entry, blame))
        decision = decide_loop(self._program(code), code, loop, matters=lambda: loop.origin == "while")
        claim = self._claim(decision, decision.outcome.bound)
        if (most := self._cost(claim, entry, blame)).endless:
            return Passes(most)
        levels = {block: self._levels(decision, claim, block, loop.header, entry, blame) for block in behind}
        return Passes(most, [block for block in behind if _is_fewer(levels[block], most)])

    def _reported(self, name: str, blame: Blame) -> _Claim | None:
        known = self.reported(*blame.position[:2], name) if blame.position else []
        return _Claim(known[0].verdict, known[0].bound, known[0].assumes) if known else None

    @solving()
    def of_recursion(self, code: Code, cycle: Collection[Code], costly: list[Block], *, is_plain: bool) -> Passes:
        """Return the most levels of calls that get to some blocks. Only calls by name are `is_plain`, and proved."""
        assert code.module is not None
        blame = Blame(f"the recursion of `{code.qualname}`", code.module.position(code.node))
        known = self._reported(f"{code.qualname}/recursion", blame)
        if known and known.verdict in _FAULTS:
            return Passes(_unbounded(blame, known.verdict))
        if not is_plain:
            return Passes(_unbounded(blame, "unknown"))
        decision, first = decide_recursion(self._program(code), code, cycle), code.blocks[0]
        claim = self._claim(decision, decision.outcome.proof.passes if decision.outcome.proof else None)
        start = first.instructions[min(2 * len(code.body.parameters), len(first.instructions) - 1)]
        most = self._cost(claim, start, blame)
        levels = {block: self._levels(decision, claim, block, first, start, blame) for block in costly}
        if (deepest := greatest(levels.values())) and not deepest.endless and (most.endless or not most <= deepest):
            most = deepest
        return Passes(most, [block for block in costly if _is_fewer(levels[block], most)])

    def _levels(
        self, decision: Decision, claim: _Claim, block: Block, first: Block, at: Instruction, blame: Blame
    ) -> Cost:
        """Return the number of the last pass that can get to a block from the first."""
        last = _last_pass(decision, _outermost(block, first.loop if first.number else None), first)
        return self._cost(claim if last is None else claim._replace(bound=last), at, blame)

    def _program(self, code: Code) -> Program:
        """A loop gets the verdict that it would in a check of its own file."""
        assert code.module is not None
        if code.module not in self._programs:
            self._programs[code.module] = Program(self._resolver.uses.project, checked_module=code.module)
        return self._programs[code.module]

    def _claim(self, decision: Decision, bound: Bound | None) -> _Claim:
        """Where there is no bound in what the loop leaves alone, there may be one in what it starts with."""
        self.is_faulty |= decision.is_faulty
        outcome = decision.outcome
        if bound is None and outcome.proof is not None and outcome.proof.ranking is not None:
            with suppress(Restart, TooLarge):
                bound = find_bound(outcome.proof.ranking, changing=True)
        return _Claim(outcome.verdict, reported(bound), outcome.assumes)

    def _cost(self, claim: _Claim, at: Instruction, blame: Blame) -> Cost:
        if claim.verdict in _FAULTS:
            return _unbounded(blame, claim.verdict)
        if claim.bound is None:
            return of_atom(Endless(blame._replace(fault="ends, but after no number of passes that can be named")))
        parser = Parser(self._resolver, self._values, at)
        bound = self._entry_values.discharge(parser.parse(str(claim.bound)))
        conditions = [found[1] for found in map(_CONDITION.fullmatch, claim.assumes) if found]
        if claim.verdict == "conditional" and not conditions:
            return of_atom(Endless(blame._replace(fault=f"is sure to end only if {claim.assumes[0]}")))
        limit = bound
        for condition in conditions:
            test = self._entry_values.discharge(parser.parse(condition))
            limit = limit if _is_needed_for(test, bound) else make("if", None, test, limit, INFINITY)
        return count(limit, blame)

    def _length(self, loop: Loop, blame: Blame) -> Cost | None:
        """Return the number of items that a `for` or a comprehension goes through. What has a length is not endless."""
        taking = next((step for step in loop.header.instructions if is_prim(step, "next", "anext")), None)
        if taking is None or loop.origin == "while":
            return None
        iterator = taking.args[0]
        iterable = iterator.args[0] if is_prim(iterator, "iter", "aiter") else iterator
        length = self._values.length(self._values.of(iterable), iterable, taking)
        # A view follows its container, so nothing that it rests on may change before the last pass.
        found = count(self._entry_values.discharge(substitute(length, lambda _: None, taking)), blame)
        return None if found.endless else found

    def dismantle(self) -> None:
        for program in self._programs.values():
            program.dismantle()


def _blame(loop: Loop) -> Blame:
    code, kind = loop.header.code, "comprehension" if loop.origin == "comprehension" else f"`{loop.origin}` loop"
    return Blame(f"the {kind} in `{code.qualname}`", code.module.position(loop.node) if code.module else None)


def _may_be_counted(loop: Loop) -> bool:
    """Whether a walk through items of no known number is worth a proof: it has a step, or a test that may end it."""
    iterable = getattr(loop.node, "iter", None)
    return (isinstance(iterable, ast.Call) and last_name(iterable) in _COUNTERS) or _has_a_test(loop)


def _has_a_test(loop: Loop) -> bool:
    """Whether a comparison in a loop's body may lead straight out of it."""
    branches = (block for block in loop.blocks if block.loop is loop and block.end.op is Op.BRANCH)
    tests = (block for block in branches if any(is_prim(step, *ORDERINGS, "eq") for step in block.end.args[0].args))
    repeating = set(control_flow(loop.header.code).repeating(loop))
    return any(not repeating.issuperset(block.targets) for block in tests)


def _unnumbered(blame: Blame) -> Cost:
    return of_atom(Endless(blame._replace(fault="goes through a number of items that is not known before the call")))


def _unbounded(blame: Blame, verdict: Verdict) -> Cost:
    return of_atom(Endless(blame._replace(fault=_FAULTS[verdict])))


def _is_needed_for(test: Formula, bound: Formula) -> bool:
    """Whether a bound is no finite number unless a test holds, and so says as much by itself."""
    if test.kind != "apply":
        return False
    setting = test.args[0]
    tests = (apply("is not", setting, NONE), apply("is number", setting), apply("ne", setting, INFINITY))
    parts = [bound]
    for part in parts:
        parts += part.args if part.kind == "apply" and part.data in ("add", "floordiv", "max") else ()
    return test in tests and setting in parts


def _behind_a_test(loop: Loop, costly: list[Block]) -> list[Block]:
    """Return the blocks, or the inner loops' headers, that come after a way out of a loop's body."""
    tick = next((b.number for b in loop.blocks if b.loop is loop and any(i.op is Op.TICK for i in b.instructions)), -1)
    ways_out = (
        block.number
        for block in loop.blocks
        if block.number >= tick and (not block.targets or any(target not in loop for target in block.targets))
    )
    first = next(ways_out, loop.last)
    return [block for block in dict.fromkeys(_outermost(one, loop) for one in costly) if block.number > first]


def _is_fewer(passes: Cost, most: Cost) -> bool:
    return not passes.endless and passes + ONE <= most


def _outermost(block: Block, loop: Loop | None) -> Block:
    inner = block.loop
    while inner is not None and inner is not loop:
        block, inner = inner.header, inner.parent
    return block


def _last_pass(decision: Decision, block: Block, start: Block) -> int | str | None:
    proof, encoder = decision.outcome.proof, decision.encoder
    if proof is None or proof.ranking is None or encoder is None:
        return None
    with suppress(Restart, TooLarge):
        reached = guard(encoder, Site(encoder.root, block, 0), start)
        encoder.check_guesses()
        return reported(last_pass_where(proof.ranking, reached))
    return None
