"""Recursion as a loop: a pass is one call of the function, and it comes round where the next call begins."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.encode import calls
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Frame, Site, site_of
from dataflow.analysis.encode.loops import Cycle
from dataflow.analysis.encode.memory import Memory
from dataflow.analysis.encode.path_conditions import guard
from dataflow.analysis.encode.values import Head, Value, choice, shape_of
from dataflow.analysis.facts.abstract_values import AbstractValue
from dataflow.analysis.facts.classes import class_of
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.ir.cfg import control_flow, may_follow
from dataflow.analysis.ir.chains import is_prim, users
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import FALSE, TRUE, Term, and_, ite


class Reentry(NamedTuple):
    """A way for the function to be called again. `frame` is that call, or None if it could not be followed."""

    site: Site
    taken: Term
    frame: Frame | None


class Recursion(Cycle):
    def __init__(self, e: Encoding, memory: Memory, cycle: Collection[Code]) -> None:
        super().__init__(e, memory, e.root, None)
        self.cycle = cycle

    @cached_property
    def reentries(self) -> list[Reentry]:
        found: list[Reentry] = []
        for reentry in self._within(self.frame, TRUE):
            is_last = reentry.frame is None or len(found) == limits.RECURSIVE_CALLS
            # One that may be taken at any time stands for all the rest.
            found.append(Reentry(reentry.site, TRUE, None) if is_last else reentry)
            if is_last:
                break
        return found

    def comes_round_in(self, inner: Cycle) -> bool:
        return any(one.site.is_in(inner.frame, inner.loop) for one in self.reentries)

    @cached_property
    def _picks(self) -> list[Term]:
        return [self.e.flag(self.site, Role.OUTSIDE) for _ in self.reentries[:-1]] + [TRUE]

    def _within(self, frame: Frame, entered: Term) -> Iterator[Reentry]:
        e = self.e
        is_live = control_flow(frame.code).is_live
        steps = [step for step in frame.code.instructions if is_live[step.block.number]]
        e.spend(len(steps) // limits.SMALL_FUNCTION + 1)
        direct = {step: None for step in steps if step.op is Op.CALL and self._is_of_the_cycle(step)}
        consumers = {_consumer(call): call for call in direct}
        for step in steps:
            call = consumers.get(step)
            if call is None and (step in direct or not self._leads_back(step, set())):
                continue
            site = site_of(frame, step)
            taken = and_(entered, guard(e, site, frame.code.blocks[0]))
            e.is_seeking_calls = True
            found = (
                calls.callees(
                    e, site if step.op is Op.SUSPEND and step.data == "await" else site_of(frame, call), deferred=True
                )
                if call
                else None
            )
            e.is_seeking_calls = False
            is_prompt = found is not None and all(not one.frame.code.is_deferred or step is not call for one in found)
            if found is None or not is_prompt:
                yield Reentry(site, taken, None)
                continue
            for callee in found:
                if callee.frame.code is e.root.code:
                    yield Reentry(site, taken, callee.frame)
                elif callee.frame.code in self.cycle or any(
                    self._leads_back(one, set()) for one in callee.frame.code.instructions
                ):
                    yield from self._within(callee.frame, taken)

    def _leads_back(self, step: Instruction, seen: set[Code]) -> bool:
        """Whether an instruction may call the root. A method's name alone does not show that: its receiver must."""
        e = self.e
        if e.is_fast:  # One way back is enough for a witness.
            e.used_fast_search = True
            return False
        reentries = e.interferences.reentries
        if reentries.may_reenter:
            e.notes[f"`{e.root.code.qualname}` calls itself by no way that is too long to follow"] = None
        if step not in reentries.at or (step.op is Op.SUSPEND and step.data == "yield"):
            return False
        call = calls.awaited_call(step) or step
        targets = e.points_to.targets(call) if call.op is Op.CALL else None
        if targets is None or targets.is_indirect:
            return True
        # A library that is handed a generator or a function runs that.
        handed = [aval for operand in call.args[1:] for aval in e.resolver.abstract_values(operand)]
        if not targets.functions and not (handed and all(t.kind in ("deferred", "function", "method") for t in handed)):
            return True
        codes = [code for code, _ in targets.functions] or [aval.of for aval in handed]
        codes = [code for code in codes if code not in seen]
        if targets.guessed and targets.method:
            flow = e.points_to.origins(call.args[0].args[0])
            made = tuple(
                aval
                for origin in flow.origins
                for aval in e.resolver.abstract_values(origin)
                if aval.kind == "instance"
            )
            owners = ((code, class_of(code)) for code in codes)
            codes = [
                code
                for code, cls in owners
                if flow.escapes
                or cls is None
                or e.program.classes.may_meet(made, (AbstractValue("instance", cls, False),))
            ]
        seen.update(codes)
        return any(
            code is e.root.code or any(self._leads_back(one, seen) for one in code.instructions) for code in codes
        )

    def _is_of_the_cycle(self, call: Instruction) -> bool:
        targets = self.e.program.calls.targets(call)
        return not targets.guessed and any(code in self.cycle for code, _ in targets.functions)

    def _chosen(self, leaf: Callable[[Reentry], Value | None]) -> Value | None:
        found: Value | None = None
        for reentry, pick in reversed(list(zip(self.reentries, self._picks, strict=False))):
            value = leaf(reentry)
            found = choice(pick, value, found) if value and found else value or found
        return found

    def following(self, read: Callable[[Site], Value | None]) -> Value | None:
        return self._chosen(
            lambda one: read(one.frame.caller) if one.frame and one.frame.caller else self._anything(one)
        )

    def _anything(self, reentry: Reentry) -> Value:
        step = reentry.site.instruction
        found = self.e.symbol(Role.WIDENED, reentry.site, None)
        self.e.obstacles[found] = f"`{step.text}` may call it again, in a way that could not be followed"
        return found

    def passed(self, parameter: Instruction) -> Value | None:
        """Return what the next call gets for a parameter."""
        return self._chosen(lambda one: self.e.value(one.frame, parameter) if one.frame else self._anything(one))

    def head(self, parameter: Instruction, entry: Value) -> Head:
        e = self.e
        head = Head(self, self.site, parameter, self.memory.check(entry), lambda head: self.passed(parameter) or head)
        head.source, head.label, head.avals = parameter, parameter.data.name, e.resolver.abstract_values(parameter)
        head.shape = shape_of(entry).join(e.refinements.shapes.get(parameter, shape_of(entry)))
        e.heads.append(head)
        return head

    @cached_property
    def back(self) -> Term:  # type: ignore[override]
        found = FALSE
        for reentry, pick in reversed(list(zip(self.reentries, self._picks, strict=False))):
            is_sure = (
                TRUE if reentry.frame else self.e.flag(reentry.site, why=self.e.obstacles[self._anything(reentry)])
            )
            found = ite(pick, and_(reentry.taken, is_sure), found)
        return found

    @property
    def branching(self) -> int | None:
        """The most calls of itself that one call may make, or None if one of them is in a loop."""
        sites = list(dict.fromkeys(reentry.site for reentry in self.reentries))
        if any(point.block.loop is not None for site in sites for point in site.chain()):
            return None
        return max((1 + sum(_may_follow(first, second) for second in sites) for first in sites), default=1)


def _consumer(call: Instruction) -> Instruction:
    """Return where a call's code begins to run, if that is straight after it."""
    after = users(call)
    if len(after) == 1 and (
        (after[0].op is Op.SUSPEND and after[0].data != "yield") or is_prim(after[0], "iter", "aiter")
    ):
        return after[0]
    return call


def _may_follow(first: Site, second: Site) -> bool:
    for point in first.chain():
        if (other := second.within(point.frame)) is not None and other != point:
            return may_follow(point.instruction, other.instruction)
    return False
