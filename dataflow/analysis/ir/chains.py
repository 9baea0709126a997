"""Def-use chains of one function: who uses each result, and who touches each variable and name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TypeVar

from dataflow.analysis.ir.ops import Code, Instruction, Op, Storage, Variable

T = TypeVar("T")


def per_code(work: Callable[[Code], T]) -> Callable[[Code], T]:
    """Keep the results of a function that looks at nothing but the file of the code that it is given."""

    @wraps(work)
    def kept(code: Code) -> T:
        if work not in code.derived:
            code.derived[work] = work(code)
        found: T = code.derived[work]
        return found

    return kept


@per_code
def _users(code: Code) -> dict[Instruction, list[Instruction]]:
    found: dict[Instruction, list[Instruction]] = {}
    for instruction in code.instructions:
        for operand in instruction.args:
            if not (known := found.setdefault(operand, [])) or known[-1] is not instruction:
                known.append(instruction)
    return found


def users(value: Instruction) -> Sequence[Instruction]:
    return _users(value.code).get(value, ())


@per_code
def accesses(code: Code) -> dict[Variable, list[Instruction]]:
    """The loads, stores and deletions of each variable, in order."""
    found: dict[Variable, list[Instruction]] = {}
    for instruction in code.instructions:
        if type(instruction.data) is Variable:
            found.setdefault(instruction.data, []).append(instruction)
    return found


@per_code
def named(code: Code) -> dict[str, list[Instruction]]:
    """By name: the accesses to attributes and global variables, and the calls with such a keyword or string."""
    found: dict[str, list[Instruction]] = {}
    for instruction in code.instructions:
        data, op = instruction.data, instruction.op
        if op is Op.CALL:
            texts = [arg.data for arg in instruction.args if arg.op is Op.CONST and type(arg.data) is str]
            texts += [text.rpartition(".")[2] for text in texts[:1]]  # As in `patch("package.name")`.
            for name in dict.fromkeys([*data, *texts]) if texts or any(data) else ():
                found.setdefault(name, []).append(instruction)
        elif op is Op.LOAD or op is Op.STORE or op is Op.DELETE:
            if type(data) is str:
                found.setdefault(data, []).append(instruction)
            elif data is not None and (data.storage is Storage.GLOBAL or data.storage is Storage.MEMBER):
                found.setdefault(data.name, []).append(instruction)
    return found


@per_code
def returns(code: Code) -> list[Instruction]:
    """The values that it returns."""
    return [block.end.args[0] for block in code.blocks if block.end.op is Op.RETURN]


def is_prim(instruction: Instruction, *names: str) -> bool:
    return instruction.op is Op.PRIM and instruction.data in names


def is_attribute(instruction: Instruction) -> bool:
    """Whether it loads an attribute."""
    return instruction.op is Op.LOAD and type(instruction.data) is str


def base_of(value: Instruction) -> Instruction:
    """Return the `a` of `a.b.c`."""
    while is_attribute(value):
        value = value.args[0]
    return value


def tested(branch: Instruction) -> tuple[Instruction, bool]:
    """Return the value whose truth a branch tests, and which truth leads to its first target."""
    value, truth = branch.args[0], True
    while is_prim(value, "truth", "not"):
        value, truth = value.args[0], truth != (value.data == "not")
    return value, truth


def decorations(code: Code) -> list[Instruction]:
    """Return what each decorator makes of a function, from the innermost out."""
    found = [code.made_by] if code.made_by else []
    for _ in getattr(code.node, "decorator_list", ()) if found else ():
        found.append(users(found[-1])[0])
    return found[1:]


def is_a_decorator(site: Instruction) -> bool:
    """Whether a call is a decorator's, or makes one."""
    values = [site]
    for value in values:
        values += [user for user in users(value) if user.op is Op.CALL]
    return site.op is Op.CALL and any(
        user.op is Op.STORE and hasattr(user.node, "decorator_list") for value in values for user in users(value)
    )
