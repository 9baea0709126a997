"""Say what holds a loop where the prover cannot: the test that seems to, or the way round that meets none."""

from __future__ import annotations

from dataclasses import replace

from dataflow.analysis.facts.uses import TooCommon, TooFar
from dataflow.analysis.ir import Block, Loop
from dataflow.analysis.limiters import Limiter, Runaway, TooManyPaths
from dataflow.analysis.reasons import quote, remark
from dataflow.analysis.report import Remark
from dataflow.analysis.roles import Recursion, Roles
from dataflow.analysis.roles.recursion import in_order
from dataflow.analysis.rules.subject import Restraint
from dataflow.analysis.verdicts import Outcome

_PARTIAL_LIMITS = 2


def restraint_of(roles: Roles, loop: Loop | Recursion, outcome: Outcome) -> Restraint:
    """One limiter anywhere in a cycle of functions is taken to hold them all."""
    parts: list[Loop | Recursion] = [loop]
    if isinstance(loop, Recursion):
        parts = [Recursion(code, loop.cycle) for code in in_order(loop.cycle, loop.code)]
    try:
        found = [_restraint(Runaway(roles, part), has_witness=outcome.witness is not None) for part in parts]
    except (TooManyPaths, TooCommon, TooFar):
        return Restraint()
    if isinstance(loop, Recursion) and outcome.witness is None and not roles.recurs_on_an_answer(loop):
        return next((one for one in found if one.limit), Restraint())
    return next((one for one in found if one.limit != ""), found[0])


def _restraint(runaway: Runaway, *, has_witness: bool) -> Restraint:
    def counts(limiter: Limiter) -> bool:
        return not (has_witness and runaway.is_exact(limiter))

    if (path := runaway.path(counts)) is not None:
        return Restraint("", remarks=_remarks(runaway, path))
    holding = [one for one in runaway.limiters if counts(one)]
    if not holding:
        return Restraint()
    off = {one: why for one in holding if (why := runaway.switched_off(one))}
    if off and runaway.path(lambda one: counts(one) and one not in off) is not None:
        limiter, why = next(iter(off.items()))
        return Restraint(limiter.test.text, why)
    enough = (one for one in holding if runaway.path(lambda other, one=one: other is one) is None)  # type: ignore[misc]
    limiter = next(enough, holding[0])
    return Restraint(limiter.test.text, is_data=limiter.kind in ("work", "source"))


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


def without_maxsize(roles: Roles, loop: Loop | Recursion, outcome: Outcome) -> Outcome:
    """Take back a proof that counts to `sys.maxsize`. It is true, and no run would live to see it."""
    try:
        runaway = Runaway(roles, loop)
        huge = [one for one in runaway.limiters if runaway.may_be_no_limit(one)]
        if not huge or runaway.path(lambda one: one not in huge) is None:
            return outcome
        off = runaway.switched_off(huge[0])
    except (TooManyPaths, TooCommon, TooFar):
        return outcome
    if outcome.bound is not None and isinstance(outcome.bound, int):
        return (
            Outcome("unbounded", outcome.relation, remark=": its limit is `sys.maxsize`")
            if outcome.bound > 2**62
            else outcome
        )
    condition = f"the limit in {quote(huge[0].test.text)} is not `sys.maxsize`"
    return replace(
        outcome,
        verdict="conditional",
        assumes=[condition, *outcome.assumes],
        conditions=[condition, *outcome.conditions],
        off_by_default=outcome.off_by_default or off,
    )
