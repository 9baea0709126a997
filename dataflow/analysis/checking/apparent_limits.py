"""Say what holds a loop where the prover cannot: the test that seems to, or the way round that meets none."""

from __future__ import annotations

import re
from dataclasses import replace

from dataflow.analysis.facts.defaults import MAXSIZE
from dataflow.analysis.facts.uses import OutOfReadingSteps, TooCommon
from dataflow.analysis.ir import Block, Loop
from dataflow.analysis.limiters import Limiter, Runaway, TooManyPaths
from dataflow.analysis.reasons import quote, remark
from dataflow.analysis.report import Remark
from dataflow.analysis.roles import Recursion, Roles
from dataflow.analysis.roles.recursion import in_order
from dataflow.analysis.rules.subject import ApparentLimit
from dataflow.analysis.verdicts import Outcome
from dataflow.syntax.modules import Module

_PARTIAL_LIMITS = 2
_INFINITE_TEXT = re.compile(r"""["']inf(inity)?["']""", re.IGNORECASE)


def apparent_limit_of(roles: Roles, loop: Loop | Recursion, outcome: Outcome) -> ApparentLimit:
    """One limiter anywhere in a cycle of functions is taken to hold them all."""
    if outcome.counts_to_maxsize:
        return ApparentLimit("")
    parts: list[Loop | Recursion] = [loop]
    if isinstance(loop, Recursion):
        parts = [Recursion(code, loop.cycle) for code in in_order(loop.cycle, loop.code)]
    try:
        found = [_apparent_limit(Runaway(roles, part), has_witness=outcome.witness is not None) for part in parts]
    except (TooManyPaths, TooCommon, OutOfReadingSteps):
        return ApparentLimit()
    if isinstance(loop, Recursion) and outcome.witness is None and not roles.recurs_on_an_answer(loop):
        return next((ApparentLimit(one.limit) for one in found if one.limit), ApparentLimit())
    return next((one for one in found if one.limit != ""), found[0])


def _apparent_limit(runaway: Runaway, *, has_witness: bool) -> ApparentLimit:
    def counts(limiter: Limiter) -> bool:
        return not (has_witness and runaway.is_exact(limiter))

    if (path := runaway.path(counts)) is not None:
        return ApparentLimit("", remarks=_remarks(runaway, path))
    holding = [one for one in runaway.limiters if counts(one)]
    if not holding:
        return ApparentLimit()
    off = {one: why for one in holding if (why := runaway.switched_off(one))}
    if off and runaway.path(lambda one: counts(one) and one not in off) is not None:
        limiter, why = next(iter(off.items()))
        return ApparentLimit(limiter.test.text, why)
    enough = (one for one in holding if runaway.path(lambda other, one=one: other is one) is None)  # type: ignore[misc]
    limiter = next(enough, holding[0])
    return ApparentLimit(limiter.test.text, is_data=limiter.kind in ("work", "source"))


def _remarks(runaway: Runaway, path: list[Block]) -> list[Remark]:
    """Return why each limit that the loop does have is none on this path."""
    found = []
    for limiter, block in runaway.limiters.items():
        if limiter.kind in ("source", "work") and not limiter.resets:
            continue
        if not limiter.resets.isdisjoint(path):
            change = "gets more work" if limiter.kind == "work" else "is set back"
            why = f"{quote(limiter.counter or limiter.test.text)} {change} on the way round"
        elif block in path and limiter.counter:
            why = f"a pass can come round without advancing {quote(limiter.counter)}"
        else:
            why = f"a pass can come round without testing {quote(limiter.test.text)}"
        found.append(remark(limiter.test.position, why))
    return list(dict.fromkeys(found))[:_PARTIAL_LIMITS]


def may_count_for_ever(module: Module) -> bool:
    return bool(module.project.units("mentions", "maxsize") or _INFINITE_TEXT.search(module.text))


def without_maxsize(roles: Roles, loop: Loop | Recursion, outcome: Outcome) -> Outcome:
    """Take back a proof that counts to `sys.maxsize`. It is true, and no run would live to see it."""
    if isinstance(outcome.bound, int):
        if outcome.bound <= MAXSIZE // 2:
            return outcome
        return Outcome("unbounded", outcome.relation, counts_to_maxsize=True, remark=": its limit is `sys.maxsize`")
    try:
        runaway = Runaway(roles, loop)
        huge = [one for one in runaway.limiters if runaway.may_be_no_limit(one)]
        if not huge or runaway.path(lambda one: all(one.test is not other.test for other in huge)) is None:
            return outcome
        off = runaway.switched_off(huge[0])
    except (TooManyPaths, TooCommon, OutOfReadingSteps):
        return outcome
    condition = f"the limit in {quote(huge[0].test.text)} is not `sys.maxsize` or infinity"
    return replace(
        outcome,
        verdict="conditional",
        assumes=[condition, *outcome.assumes],
        conditions=[condition, *outcome.conditions],
        off_by_default=outcome.off_by_default or off,
    )
