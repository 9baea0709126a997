"""Put blocks together, keeping the rules that `Block` states."""

from __future__ import annotations

from typing import Any

from dataflow.analysis.ir.ops import Block, Body, Code, Instruction, Loop, Op, Storage, Variable


class Builder:
    """Adds to the current block. New blocks take `handler` and `loop`, and new instructions take `node`.

    `bound` has a bit for each variable that is bound on every way here, for a front end that sets them. A pass of a
    loop may unbind those in `maybe_deleted`.
    """

    def __init__(self, code: Code) -> None:
        self.code = code
        self.body = Body()
        self.handler: Block | None = None
        self.loop: Loop | None = None
        self.node: Any = code.node
        self.bound = self.maybe_deleted = 0
        self._temporaries = 0
        self._open: Block | None = None
        self._first = Block(code)
        self._bound_at = {self._first: 0}
        self.start(self._first)

    def new_block(self) -> Block:
        return Block(self.code)

    def start(self, block: Block) -> Block:
        """Make a block current. One that is still open falls into it."""
        if self._open is not None:
            self.jump(block)
        block.number, block.loop = len(self.body.blocks), self.loop
        self.body.blocks.append(block)
        self._open = block
        self.bound = self._bound_at.pop(block, -1)
        return block

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def emit(
        self, op: Op, args: tuple[Instruction, ...] = (), data: Any = None, may_be_unbound: bool = False
    ) -> Instruction:
        block = self._open or self.start(self.new_block())
        instruction = Instruction(op, args, data, self.node, block, len(block.instructions))
        if may_be_unbound:
            instruction.may_be_unbound = True
        if self.handler is None or not instruction.may_raise:
            block.instructions.append(instruction)
            return instruction
        if any(earlier.may_raise for earlier in block.instructions):  # They come before the `try`.
            block = instruction.block = self.start(self.new_block())
            instruction.index = 0
        block.instructions.append(instruction)
        block.handler = self.handler
        self._reach(self.handler)
        if op is not Op.RAISE:
            self.start(self.new_block())
        return instruction

    def const(self, value: Any) -> Instruction:
        return Instruction(Op.CONST, (), value, self.node, self._first, -1)

    def prim(self, name: str, *args: Instruction) -> Instruction:
        return self.emit(Op.PRIM, args, name)

    def call(self, callee: Instruction, *args: Instruction) -> Instruction:
        return self.emit(Op.CALL, (callee, *args), ("",) * len(args))

    def temporary(self, hint: str = "t") -> Variable:
        self._temporaries += 1
        return Variable(f"{hint}%{self._temporaries}", Storage.LOCAL, self.code)

    def load(self, variable: Variable) -> Instruction:
        return self.emit(Op.LOAD, (), variable)

    def store(self, variable: Variable, value: Instruction) -> None:
        self.emit(Op.STORE, (value,), variable)

    def end(self, op: Op, args: tuple[Instruction, ...] = (), targets: tuple[Block, ...] = ()) -> None:
        self.emit(op, args).block.targets = targets
        self._open = None
        for target in targets:
            self._reach(target)

    def _reach(self, block: Block) -> None:
        if block.number < 0:
            self._bound_at[block] = self._bound_at.get(block, -1) & self.bound

    def jump(self, target: Block) -> None:
        """Go to a block, unless control cannot be here."""
        if self._open is not None:
            self.end(Op.JUMP, (), (target,))

    def branch(self, condition: Instruction, then: Block, otherwise: Block) -> None:
        self.end(Op.BRANCH, (condition,), (then, otherwise))

    def require(self, condition: Instruction, otherwise: Block) -> None:
        """Go on only if a bool is true."""
        onward = self.new_block()
        self.branch(condition, onward, otherwise)
        self.start(onward)

    def open_loop(self, name: str, origin: str, header: Block | None = None) -> Loop:
        loop = Loop(name, origin, self.node, header or self.new_block(), self.loop)
        self.jump(loop.header)
        self.loop = loop
        self.body.loops.append(loop)
        self.start(loop.header)
        self.bound &= ~self.maybe_deleted
        return loop

    def close_loop(self, loop: Loop) -> None:
        self.jump(loop.header)
        loop.last = len(self.body.blocks) - 1
        self.loop = loop.parent

    def finish(self) -> Body:
        if self._open is not None:
            self.end(Op.RETURN, (self.const(None),))
        return self.body
