"""Encode one loop as closely as its verdict takes, and decide it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from dataflow.analysis import limits
from dataflow.analysis.checking.budgets import budgeted
from dataflow.analysis.cost.expressions import Bound
from dataflow.analysis.encode.encoder import Encoder
from dataflow.analysis.encode.encoding import Refinements, Restart, TooLarge
from dataflow.analysis.encode.recursion import Recursion
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.summaries import may_be_a_cap
from dataflow.analysis.facts.uses import OutOfReadingSteps, TooCommon
from dataflow.analysis.ir import Code, Loop, Op
from dataflow.analysis.ir.chains import is_prim
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.logic.relation import Relation
from dataflow.analysis.verdicts import Outcome, Way, decide, finite, infinite, prove_bounded, unbounded
from dataflow.errors import fault

T = TypeVar("T")


class Decision(NamedTuple):
    """`encoder` is None if the loop could not be encoded. `is_faulty` is for a fault that may not happen again."""

    outcome: Outcome
    encoder: Encoder | None = None
    is_faulty: bool = False


def decide_loop(program: Program, code: Code, loop: Loop, *, matters: Callable[[], bool]) -> Decision:
    """A loop that `matters` gets a full search for a witness. Most others end for reasons in their data."""

    def work() -> Decision:
        attempt = partial(_attempt, program, code, loop)
        quick = _quickly(attempt) if code.kind != "graph" and _may_count(loop) else None
        if quick is None:
            if code.kind == "graph" or matters():
                return _closely(attempt, () if code.kind == "graph" else (finite,), (budgeted,))
            return _closely(partial(attempt, brief=True), (finite, unbounded, infinite))
        if not _is_worth_inlining(program, loop, quick):
            return quick
        attempt = partial(attempt, brief=True)
        closer = _surviving(lambda: attempt(prove_bounded, fast=True))
        is_better = _quality(closer) < _quality(quick)
        return min(quick, _surviving(lambda: attempt(prove_bounded)), key=_quality) if is_better else quick

    with program.uses.within(limits.READING_STEPS):
        return _surviving(work)


def decide_recursion(program: Program, code: Code, cycle: Collection[Code]) -> Decision:
    def work() -> Decision:
        attempt = partial(_attempt, program, code, None, cycle=cycle)
        outcome, encoder, _ = _quickly(attempt) or _closely(attempt, (finite,))
        if isinstance(outcome.relation, Recursion) and outcome.proof is not None:
            outcome = _in_calls(outcome, outcome.relation.branching)
        return Decision(outcome, encoder)

    with program.uses.within(limits.READING_STEPS):
        return _surviving(work)


def _quickly(attempt: Callable[..., Decision]) -> Decision | None:
    """Return a proof that opens no call, if there is one."""
    found = attempt(prove_bounded, deep=False, fast=True)
    if found.outcome.proof is not None and found.encoder is not None and found.encoder.used_fast_search:
        found = attempt(prove_bounded, deep=False)
    return found if found.outcome.proof is not None else None


def _closely(attempt: Callable[..., Decision], brief: tuple[Way, ...], more: tuple[Way, ...] = ()) -> Decision:
    """Most loops have no proof even on a kind reading of who writes what, and are spared the thorough one."""
    judge = partial(decide, brief=brief, more=more)
    fast = attempt(judge, fast=True)
    assert fast.encoder is not None
    needs_more = fast.outcome.proof is not None or fast.outcome.verdict == "infinite" or fast.encoder.is_unsure
    return attempt(judge) if fast.encoder.used_fast_search and needs_more else fast


def _in_calls(outcome: Outcome, branching: int | None) -> Outcome:
    """The proof bounds the depth. Where one call makes several, there are more calls than that."""
    if branching == 1 or outcome.bound in (0, 1):
        return outcome
    depth: Bound | None = outcome.bound
    is_small = isinstance(depth, int) and depth <= limits.TREE_DEPTH
    total = (
        sum(branching**level for level in range(depth)) if branching and isinstance(depth, int) and is_small else None
    )
    return replace(outcome, bound=total, has_entry_bound=False)


def encoded(program: Program, code: Code, ask: Callable[[Encoder], T]) -> T:
    """Return what `ask` finds from an encoding of a whole graph."""
    refinements = Refinements()
    for _ in range(limits.RESTARTS):
        encoder = Encoder(program, code, None, refinements, deep=True)
        try:
            found = ask(encoder)
            encoder.check_guesses()
        except Restart:
            continue
        if program.uses.is_cut_short:
            break
        return found
    raise TooLarge


def _attempt(
    program: Program,
    code: Code,
    loop: Loop | None,
    judge: Callable[[Relation], Outcome],
    *,
    deep: bool = True,
    fast: bool = False,
    brief: bool = False,
    cycle: Collection[Code] = (),
) -> Decision:
    refinements = Refinements()
    for _ in range(limits.RESTARTS):
        encoder = Encoder(program, code, loop, refinements, deep=deep, fast=fast, cycle=cycle)
        if brief:
            encoder.be_brief()
        try:
            relation = encoder.relation(encoder.root, loop)
            encoder.check_guesses(relation)
            outcome = judge(relation)
            encoder.check_guesses()
        except Restart:
            continue
        if program.uses.is_cut_short:
            break
        return Decision(outcome, encoder)
    raise TooLarge


def _surviving(work: Callable[[], Decision]) -> Decision:
    """Whatever goes wrong costs one loop its verdict, and no more."""
    try:
        return work()
    except (TooLarge, TooCommon, OutOfReadingSteps):
        return Decision(Outcome("unknown", obstacle="what it depends on is too large to follow"))
    except Exception as error:
        return Decision(Outcome("unknown", obstacle=fault(error)), None, True)


def _may_count(loop: Loop) -> bool:
    """Whether a loop may be proved from its own numbers and locals alone."""
    tests = (step for block in loop.blocks for step in block.instructions if is_prim(step, *ORDERINGS))
    is_small = len(loop.blocks) <= limits.NEIGHBOURING_LOOP
    return loop.origin == "for" or any(is_small or may_be_a_cap(test, loop) for test in tests)


def _is_worth_inlining(program: Program, loop: Loop, quick: Decision) -> bool:
    """Whether a small loop may have a lower bound, or a bound at all, in what a quick encoding passed over."""
    assert quick.encoder is not None
    steps = [step for block in loop.blocks for step in block.instructions]
    if quick.outcome.bound in (0, 1) or len(steps) > 2 * limits.SMALL_FUNCTION:
        return False
    if quick.encoder.has_skipped and (loop.origin != "for" or any(is_prim(step, *ORDERINGS) for step in steps)):
        return True
    called = (program.calls.targets(step) for step in steps if step.op is Op.CALL)
    codes = (code for targets in called if targets.is_certain for code, _ in targets.functions)
    return isinstance(quick.outcome.bound, int) and any(
        program.summaries.may_raise_at_a_cap(code, True, 1) for code in codes
    )


def _quality(decision: Decision) -> tuple[int, int, int]:
    outcome = decision.outcome
    rank = 3 if outcome.verdict != "bounded" else 0 if isinstance(outcome.bound, int) else 1 if outcome.bound else 2
    return rank, outcome.bound if isinstance(outcome.bound, int) else 0, len(outcome.assumes)
