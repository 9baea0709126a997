"""How a function uses a place, which tells what it is taken to hold."""

from __future__ import annotations

from collections.abc import Hashable

from dataflow.analysis.facts import library
from dataflow.analysis.ir import Code, Instruction, Op, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, per_code, users
from dataflow.analysis.ir.ops import IN_PLACE


@per_code
def epochs(code: Code) -> dict[Instruction, int]:
    """Number the stretches of a function in which nothing writes to the heap, and no loop begins or ends."""
    found, epoch, loop = {}, 0, None
    for block in code.blocks:
        epoch += block.loop is not loop
        loop = block.loop
        for step in block.instructions:
            found[step] = epoch
            is_local = type(step.data) is Variable
            epoch += step.op in (Op.CALL, Op.SUSPEND, Op.HAVOC) or (step.op in (Op.STORE, Op.DELETE) and not is_local)
            epoch += step.op is Op.PRIM and (
                step.data in ("next", "anext")
                or (step.data in IN_PLACE and type(step.args[1].data) not in (int, float))
            )
    return found


def _same_place(left: Instruction, right: Instruction) -> bool:
    return left.op is right.op is Op.LOAD and left.data is not None and left.data == right.data


def _uses_of_place(value: Instruction) -> list[Instruction]:
    """Return what a function does with the variable or attribute that a value is loaded from."""
    if value.op is not Op.LOAD or value.data is None:
        return []
    if type(value.data) is Variable:
        loads = accesses(value.code)[value.data]
    else:
        loads = _attribute_loads(value.code).get(value.data, [])
    return [user for load in loads if _same_place(load, value) for user in users(load) if load in user.args[:2]]


@per_code
def _attribute_loads(code: Code) -> dict[str, list[Instruction]]:
    found: dict[str, list[Instruction]] = {}
    for step in filter(is_attribute, code.instructions):
        found.setdefault(step.data, []).append(step)
    return found


def is_used_as_a_container(value: Instruction) -> bool:
    for user in _uses_of_place(value):
        if is_attribute(user) and user.data in library.GROWING | library.SHRINKING:
            return True
        if user.op is Op.CALL and getattr(user.args[0].data, "name", "") == "len":
            return True
        if user.op is Op.LOAD and user.data is None and is_prim(user.args[1], "slice"):
            return True
    return False


def is_used_as_a_dict(value: Instruction, key: Hashable) -> bool:
    subscripts = (user for user in _uses_of_place(value) if user.op in (Op.LOAD, Op.STORE) and user.data is None)
    return isinstance(key, str) and any(user.args[1].op is Op.CONST and user.args[1].data == key for user in subscripts)
