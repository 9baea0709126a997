"""Control dependence within one pass of a loop or one call of a function, and the places that values are kept in."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from dataflow.analysis.ir import ITEM, Block, Code, Instruction, Op, Variable
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import is_attribute, is_prim, per_code
from dataflow.analysis.roles.loop_bodies import successors


def place_of(access: Instruction) -> Hashable | None:
    """Return the variable, attribute name or constant key that is loaded or stored. `counts[name]` is `counts`."""
    if access.op not in (Op.LOAD, Op.STORE, Op.DELETE):
        is_get = access.op is Op.CALL and is_attribute(access.args[0]) and access.args[0].data == "get"
        return _item(access.args[0].args[0], access.args[1]) if is_get and access.args[1:] else None
    found: Hashable = _item(*access.args[:2]) if access.data is ITEM else access.data
    return found


def _item(container: Instruction, key: Instruction) -> Hashable | None:
    return key.data if key.op is Op.CONST and type(key.data) is str else place_of(container)


def name_of_place(place: Hashable | None) -> str:
    return place.name if isinstance(place, Variable) else str(place or "")


def is_temporary(place: Hashable | None) -> bool:
    return isinstance(place, Variable) and "%" in place.name


@per_code
def _onward(code: Code) -> list[int]:
    """For each block, as bits, those that follow it with no exception and no back edge. It is among them."""
    found = [0] * len(code.blocks)
    for block in reversed(code.blocks):
        found[block.number] = 1 << block.number
        for other in successors(block, raising=False):
            if other.number > block.number:
                found[block.number] |= found[other.number]
    return found


def _only_after(branch: Block, side: int) -> int:
    onward = _onward(branch.code)
    taken, other = (
        onward[one.number] if one.number > branch.number else 0 for one in branch.targets[:: -1 if side else 1]
    )
    return taken & ~other


def only_after(branch: Block, side: int) -> Iterator[Block]:
    """Yield the blocks that one side of a branch leads to, and the other does not. Side 0 is for true."""
    bits, blocks = _only_after(branch, side), branch.code.blocks
    while bits:
        yield blocks[(bits & -bits).bit_length() - 1]
        bits &= bits - 1


def dominators(block: Block, start: Block | None = None) -> Iterator[Block]:
    """Yield a block, and those since `start` that every way to it goes through, nearest first."""
    table = control_flow(block.code).dominator
    above: Block | None = block
    while above is not None and (start is None or above.number >= start.number):
        yield above
        above = table[above.number]


def controllers(block: Block, start: Block | None = None) -> Iterator[tuple[Block, int]]:
    """Yield the branches since `start` that decide whether a block runs, nearest first, with the side that runs it."""
    for above in reversed(block.code.blocks[start.number if start else 0 : block.number]):
        if len(successors(above, raising=False)) == 2:
            yield from ((above, side) for side in (0, 1) if _only_after(above, side) >> block.number & 1)


def is_in_a_handler(block: Block, start: Block | None = None) -> bool:
    return any(is_prim(above.instructions[0], "caught") for above in dominators(block, start))
