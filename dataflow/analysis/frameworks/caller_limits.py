"""Whether a caller's own clock or count ends a library's run. It is a guess, which excuses a loop and proves none."""

from __future__ import annotations

import ast

from dataflow.analysis import limits
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Instruction, Op
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import is_prim, tested, users
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.roles.loop_bodies import name_of, timeouts_round


def caller_limit_on(program: Program, call: Instruction) -> str:
    """Return what ends a run from outside, as it is written, or nothing."""
    return _timeout_round(program, call) or _count_of_events(program, call)


def _count_of_events(program: Program, call: Instruction) -> str:
    """Return a comparison that leaves a `for` over the run's events."""
    uses = [one for alias in program.points_to.onward(call).aliases for one in users(alias)]
    uses += [user for one in uses if one.op is Op.CALL and name_of(one) == "enumerate" for user in users(one)]
    iterators = (one for one in uses if is_prim(one, "iter", "aiter"))
    loops = (step.block.loop for one in iterators for step in users(one) if step.block.loop is not None)
    for loop in loops:
        going_on = control_flow(loop.header.code).repeating(loop)
        for block in (one for one in going_on if one.end.op is Op.BRANCH):
            test = tested(block.end)[0]
            if is_prim(test, *ORDERINGS) and not all(target in going_on for target in block.targets):
                return test.text
    return ""


def _timeout_round(program: Program, call: Instruction, depth: int = limits.SUMMARY_DEPTH) -> str:
    """Return the name of the timeout under which a call is made, or under which each call of its function is."""
    waits = (user for user in users(call) if user.op is Op.CALL and name_of(user).endswith("wait_for"))
    timeouts = timeouts_round(call.block, call.node.lineno) if isinstance(call.node, ast.expr) else ()
    if found := next(waits, None) or next(iter(timeouts), None):
        return name_of(found)
    if not depth or not call.code.is_async:
        return ""
    callers = [one for one in program.points_to.callers(call.code).calls if one.op is Op.CALL]
    names = [_timeout_round(program, caller, depth - 1) for caller in callers]
    return names[0] if names and all(names) else ""
