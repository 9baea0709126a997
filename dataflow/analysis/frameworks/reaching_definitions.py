"""The assignments that reach a read of a variable, and what the tests on the way say of their values."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from dataflow.analysis.frameworks.values import Value
from dataflow.analysis.ir import Block, Instruction, Op, Variable
from dataflow.analysis.ir.cfg import Edge, control_flow
from dataflow.analysis.ir.chains import is_prim, tested


class Test(NamedTuple):
    """A branch that was taken: on whether `subject` is `None`, or else on its truth."""

    subject: Instruction
    is_of_none: bool
    outcome: bool

    def admits(self, value: Value) -> bool:
        if value.kind == "const":
            return (value.data is None if self.is_of_none else bool(value.data)) == self.outcome
        if value.kind in ("object", "own") or (self.is_of_none and value.kind in ("number", "display", "keywords")):
            return self.outcome != self.is_of_none
        return True


def test_on(edge: Edge) -> Test | None:
    block = edge.source
    if edge.is_raised or block.end.op is not Op.BRANCH:
        return None
    subject, truth = tested(block.end)
    outcome = truth == (edge.target is block.targets[0])
    if is_prim(subject, "is") and subject.args[1].op is Op.CONST and subject.args[1].data is None:
        return Test(subject.args[0], True, outcome)
    return Test(subject, False, outcome)


def reaching(variable: Variable, block: Block, index: int) -> Iterator[tuple[Instruction, list[Test]]]:
    """Yield each value that a variable may have before an instruction, with the tests that it has passed since."""
    flow = control_flow(block.code)
    queue: list[tuple[Block, int, frozenset[Test]]] = [(block, index, frozenset())]
    seen = set(queue)
    for block, index, tests in queue:
        steps = (one for one in reversed(block.instructions[:index]) if one.data is variable and one.op is not Op.LOAD)
        if store := next(steps, None):
            for value in store.args:
                yield value, [one for one in tests if one.subject is value or _is_read_after(one.subject, store)]
            continue
        # A test in a pass before may have been of another value.
        back = [(edge, frozenset[Test]()) for edge in flow.latches.get(block, ())]
        for edge, kept in [*((edge, tests) for edge in flow.entries[block.number]), *back]:
            test = test_on(edge)
            if test and _is_about(test, variable, edge.source) and all(one[1:] != test[1:] for one in kept):
                kept |= {test}
            if (state := (edge.source, len(edge.source.instructions), kept)) not in seen:
                seen.add(state)
                queue.append(state)


def _is_about(test: Test, variable: Variable, block: Block) -> bool:
    stored = (one.args[0] for one in block.instructions if one.data is variable and one.op is Op.STORE)
    return test.subject.data is variable or test.subject in stored


def _is_read_after(subject: Instruction, store: Instruction) -> bool:
    return subject.data is store.data and (subject.block is not store.block or subject.index > store.index)


def test_before(load: Instruction) -> Test | None:
    """Return a test of the same expression that was made just before it is read, as in `a.n if a.n else 10`."""
    entries = control_flow(load.code).entries[load.block.number]
    is_first = all(one.op is Op.LOAD for one in load.block.instructions[: load.index])
    test = test_on(entries[0]) if is_first and len(entries) == 1 else None
    return test if test and test.subject.op is Op.LOAD and test.subject.text == load.text else None


def dominates(first: Instruction, second: Instruction) -> bool:
    if first.code is not second.code or first.order >= second.order:
        return False
    return control_flow(first.code).common_dominator(first.block, second.block) is first.block


def between(first: Instruction, second: Instruction) -> list[Instruction] | None:
    """Return the instructions from one to another, if no branch lies between them."""
    if not dominates(first, second):
        return None
    blocks = first.code.blocks[first.block.number : second.block.number + 1]
    if any(block.targets != (after,) for block, after in pairwise(blocks)):
        return None
    return [one for block in blocks for one in block.instructions if first.order < one.order < second.order]
