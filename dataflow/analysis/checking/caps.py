"""Find the cap that an endless loop's author wrote, and tell how the witness gets round it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from dataflow.analysis.encode.encoder import Encoder
from dataflow.analysis.encode.encoding import Comparison
from dataflow.analysis.encode.loops import Cycle
from dataflow.analysis.encode.values import NUMERIC, Const, Value, amount, types
from dataflow.analysis.ir import Block, Instruction, Op
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import is_prim, users
from dataflow.analysis.logic.relation import Var, variables
from dataflow.analysis.logic.terms import Sort, Term, cases, linear, sub, subterms
from dataflow.analysis.roles.spelling import words
from dataflow.analysis.rules.subject import Cap, Excerpt, Flaw
from dataflow.analysis.witness.recurrence import Witness
from dataflow.graph import Position

_COUNTS = frozenset(
    "attempt attempts retry retries tries try step steps turn turns round rounds iteration iterations iter "
    "iters loop loops revision revisions failures errors calls budget remaining left depth".split()
)
_VAGUE_COUNTS = frozenset({"i", "n", "k", "count", "counter", "cnt", "num"})
_LIMITS = frozenset({"max", "limit", "cap", "maximum"})


class DefeatedCap(NamedTuple):
    cap: Cap
    is_named_as_one: bool
    is_in_handler: bool


def find_defeated_cap(encoder: Encoder, witness: Witness) -> DefeatedCap | None:
    cycle = witness.system.relation
    assert isinstance(cycle, Cycle)
    inside = [one for one in encoder.comparisons if one.site.is_in(cycle.frame, cycle.loop)]
    inside.sort(key=lambda one: one.site.time)
    found = [cap for one in inside if _decides(witness, cycle, one) for cap in _as_cap(witness, cycle, one)]
    return min(
        found, key=lambda one: (one.is_in_handler, not one.is_named_as_one, one.cap.flaw is Flaw.STILL), default=None
    )


def _as_cap(witness: Witness, cycle: Cycle, comparison: Comparison) -> Iterator[DefeatedCap]:
    step, system = comparison.site.instruction, witness.system
    if not isinstance(step.node, ast.Compare) or len(step.node.ops) > 1:
        return
    sides = [(step.args[0], comparison.left), (step.args[1], comparison.right)]
    for (counted, counter), (limiting, limit) in (sides, sides[::-1]):
        if counted.op is Op.CONST or not (_is_number(counter) and _is_number(limit)):
            continue
        if system.depends(system.theory.rewrite(amount(limit))) != (False, False):
            continue
        text = counted.text
        said, flaw = words(text), _flaw(witness, step, counter, limit)
        if flaw is None or (flaw is Flaw.STILL and not _looks_like_a_counter(counted, counter, limit)):
            continue
        blocks = cycle.loop.blocks if cycle.loop else cycle.frame.code.blocks
        stores = [one for block in blocks for one in block.instructions if one.op is Op.STORE and _assigns(one, text)]
        resets = [store for store in stores if store.args[-1].op is Op.CONST]
        steps = [store for store in stores if store not in resets]
        cap = Cap(text, flaw, _excerpt(step), *(_excerpt(found[0]) if found else None for found in (steps, resets)))
        outer = comparison.site.within(cycle.frame)
        assert outer is not None
        yield DefeatedCap(
            cap, bool(said & _COUNTS or words(limiting.text) & _LIMITS), _is_in_handler(outer.block, cycle)
        )


def _excerpt(step: Instruction) -> Excerpt:
    return Excerpt(step.text, step.position or Position("", 0))


def _assigns(store: Instruction, text: str) -> bool:
    node, module = store.node, store.code.module
    targets = getattr(node, "targets", None) or filter(None, [getattr(node, "target", None)])
    return (
        module is not None and isinstance(node, ast.stmt) and any(module.source(target) == text for target in targets)
    )


def _looks_like_a_counter(counted: Instruction, counter: Value, limit: Value) -> bool:
    """Any two fixed numbers look like a cap that stands still, so it takes a name or a literal start to make one."""
    text = counted.text
    said = words(text)
    if text.isupper() or (type(limit) is Const and limit.value == 0 and not said & _COUNTS):
        return False
    is_literal = type(counter) is Const and type(counter.value) is int and counter.value in (0, 1)
    counts = bool(said & (_COUNTS | _VAGUE_COUNTS)) and not said & _LIMITS and "len" not in said
    return counts or (is_literal and isinstance(counted.node, ast.Name))


def _is_in_handler(start: Block, cycle: Cycle) -> bool:
    flow = control_flow(cycle.frame.code)
    block: Block | None = start
    while block is not None and block is not cycle.header:
        if is_prim(block.instructions[0], "caught"):
            return True
        block = flow.dominator[block.number]
    return False


def _is_number(value: Value) -> bool:
    found = types(value)
    return found is None or (bool(found & NUMERIC) and found != {"bool"})


def _flaw(witness: Witness, step: Instruction, counter: Value, limit: Value) -> Flaw | None:
    system = witness.system
    rewrite = system.theory.rewrite
    term, is_equality = rewrite(amount(counter)), step.data in ("eq", "ne")
    if system.depends(term) == (False, False):
        return None if is_equality else Flaw.STILL
    heads = [var for var in variables(cases(term)) if var.loop is system.relation and var.sort is not Sort.BOOL]
    if len(heads) != 1 or not all(_is_step_of(case, heads[0]) for case in cases(term)):
        return None
    head = heads[0]
    following = cases(rewrite(head.next()))
    steps = [change.data for case in following if (change := sub(case, head)).op == "const" and change.data]
    if not steps or head.aspect == "len" or not all(_is_step_of(case, head) for case in following):
        return None
    distance = sub(rewrite(amount(limit)), rewrite(head.entry()))
    moved = witness.moves.get(head)
    if moved is None or (distance.op == "const" and distance.data * steps[0] <= 0):
        return None
    if moved:
        return Flaw.OVERSHOT if is_equality else Flaw.IGNORED
    is_reset = any(case.op == "const" for case in following) or min(steps) * max(steps) < 0
    return Flaw.RESET if is_reset else Flaw.SKIPPED


def _is_step_of(term: Term, head: Var) -> bool:
    """Whether a term is a constant, or the variable and a constant."""
    return list(linear(term)[1]) in ([], [(head, 1)])


def _decides(witness: Witness, cycle: Cycle, comparison: Comparison) -> bool:
    """Whether a comparison is there to end the loop."""
    site = comparison.site
    if site.block.loop is not (cycle.loop if site.frame is cycle.frame else None):
        return False
    values = [site.instruction]
    for value in values:
        values += [user for user in users(value) if is_prim(user, "truth", "not")]
    branches = [user.block for value in values for user in users(value) if user.op is Op.BRANCH]
    if site.frame is cycle.frame and cycle.loop is not None and branches:
        repeating = control_flow(cycle.frame.code).repeating(cycle.loop)
        tick = next(one for block in cycle.loop.blocks for one in block.instructions if one.op is Op.TICK)
        if site.instruction.order < tick.order or any(target not in repeating for target in branches[0].targets):
            return True
    if comparison.outcome.op == "const":
        return site.frame is not cycle.frame and (cycle.frame.code.kind == "graph" or not branches)
    tests = {term for term in subterms([comparison.outcome]) if term.op in ("le", "eq")}
    flags = (var.next() for var in witness.system.heads if var.sort is Sort.BOOL)
    return not tests.isdisjoint(subterms([cycle.back, *flags]))
