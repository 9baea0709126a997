"""Find the cap that an endless loop's author wrote, and tell how the witness gets round it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from dataflow.analysis.encode.encoder import Encoder
from dataflow.analysis.encode.encoding import Comparison
from dataflow.analysis.encode.loops import Cycle
from dataflow.analysis.encode.values import NUMERIC, Const, Value, amount, types
from dataflow.analysis.ir import Block, Instruction, Loop, Op
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import is_prim, users
from dataflow.analysis.logic.relation import Var, variables
from dataflow.analysis.logic.terms import Sort, Term, cases, linear, sub, subterms
from dataflow.analysis.roles.control_dependence import is_in_a_handler
from dataflow.analysis.roles.loop_bodies import each_pass_meets
from dataflow.analysis.roles.name_hints import names_a_count, names_a_limit, words
from dataflow.analysis.rules.subject import Cap, Excerpt, Flaw
from dataflow.analysis.witness.recurrent_sets import Witness
from dataflow.graph import Position

_VAGUE_COUNTS = frozenset({"i", "n", "k", "count", "counter", "cnt", "num"})


class DefeatedCap(NamedTuple):
    cap: Cap
    is_named_as_one: bool
    is_in_handler: bool
    is_an_exit: bool  # The loop leaves on it, and not on something that it bears on.
    is_always_stepped: bool
    is_assigned: bool  # The counter is given a number to start from, as a limit that is a parameter is not.


def find_defeated_cap(encoder: Encoder, witness: Witness) -> DefeatedCap | None:
    cycle = witness.system.relation
    assert isinstance(cycle, Cycle)
    inside = [one for one in encoder.comparisons if one.site.is_in(cycle.frame, cycle.loop)]
    inside.sort(key=lambda one: one.site.time)
    found = [cap for one in inside if _decides(witness, cycle, one) for cap in _as_cap(witness, cycle, one)]
    return min(
        found,
        key=lambda one: (one.is_in_handler, not one.is_named_as_one, one.cap.flaw is Flaw.STILL, not one.is_assigned),
        default=None,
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
        flaw = _flaw(witness, step, counter, limit)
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
            cap,
            names_a_count(text) or names_a_limit(limiting.text),
            is_in_a_handler(outer.block, cycle.header),
            _is_an_exit(cycle, comparison),
            cycle.loop is not None and bool(steps) and _is_always_stepped(cycle.loop, steps),
            type(counter) is Const and counter.value in (0, 1),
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
    if text.isupper() or (type(limit) is Const and limit.value == 0 and not names_a_count(text)):
        return False
    is_literal = type(counter) is Const and type(counter.value) is int and counter.value in (0, 1)
    counts = (names_a_count(text) or bool(said & _VAGUE_COUNTS)) and not names_a_limit(text) and "len" not in said
    return counts or (is_literal and isinstance(counted.node, ast.Name))


def _is_always_stepped(loop: Loop, steps: list[Instruction]) -> bool:
    sums = {store.block for store in steps if store.args[-1].op is Op.PRIM}
    return bool(sums) and each_pass_meets(loop, sums)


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
    if site.frame is cycle.frame and _is_an_exit(cycle, comparison):
        return True
    if comparison.outcome.op == "const":
        return site.frame is not cycle.frame and (cycle.frame.code.kind == "graph" or not _branches(comparison))
    tests = {term for term in subterms([comparison.outcome]) if term.op in ("le", "eq")}
    flags = (var.next() for var in witness.system.heads if var.sort is Sort.BOOL)
    return not tests.isdisjoint(subterms([cycle.back, *flags]))


def _is_an_exit(cycle: Cycle, comparison: Comparison) -> bool:
    """One in a helper is taken for one."""
    site, branches = comparison.site, _branches(comparison)
    if site.frame is not cycle.frame:
        return True
    if cycle.loop is None or not branches:
        return False
    repeating = control_flow(cycle.frame.code).repeating(cycle.loop)
    tick = next(one for block in cycle.loop.blocks for one in block.instructions if one.op is Op.TICK)
    return site.instruction.order < tick.order or any(target not in repeating for target in branches[0].targets)


def _branches(comparison: Comparison) -> list[Block]:
    values = [comparison.site.instruction]
    for value in values:
        values += [user for user in users(value) if is_prim(user, "truth", "not")]
    return [user.block for value in values for user in users(value) if user.op is Op.BRANCH]
