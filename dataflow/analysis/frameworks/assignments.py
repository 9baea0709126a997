"""Where a project gives a value to a name: as a keyword, a key of a dict, an attribute or a field of a class."""

from __future__ import annotations

from collections.abc import Iterator

from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import ITEM, Instruction, Op, Storage, Variable


def mentions_of(program: Program, name: str) -> Iterator[Instruction]:
    for code in program.uses.codes("mentions", name):
        yield from (step for step in code.instructions if _gives(step, name))


def _gives(step: Instruction, name: str) -> bool:
    def is_it(key: Instruction) -> bool:
        return key.op is Op.CONST and key.data == name

    if step.op is Op.CALL:
        return name in step.data or (step.args[0].data == "setdefault" and any(map(is_it, step.args[1:2])))
    if step.op is Op.NEW:
        return step.data == "dict" and any(map(is_it, step.args[::2]))
    if step.op is Op.STORE and type(step.data) is Variable:
        return step.data.storage is Storage.MEMBER and step.data.name == name
    return step.op is Op.STORE and (is_it(step.args[1]) if step.data is ITEM else step.data == name)
