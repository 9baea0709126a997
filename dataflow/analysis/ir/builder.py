"""Put blocks together, keeping the rules that `Block` states."""

from __future__ import annotations

from typing import Any

from dataflow.analysis.ir.ops import Block, Body, Code, Instruction, Loop, Op, Storage, Variable


class Builder:
    """Adds to the current block. New blocks take `handler` and `loop`, and new instructions take `node`."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.body = Body()
        self.handler: Block | None = None
        self.loop: Loop | None = None
        self.node: Any = code.node
        self._temporaries = 0
        self._open: Block | None = None
        self._first = self.start(Block(code))

    def new_block(self) -> Block:
        return Block(self.code)

    def start(self, block: Block) -> Block:
        """Make a block current. One that is still open falls into it."""
        if self._open is not None:
            self.jump(block)
        block.number, block.loop = len(self.body.blocks), self.loop
        self.body.blocks.append(block)
        self._open = block
        return block

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def emit(self, op: Op, args: tuple[Instruction, ...] = (), data: Any = None) -> Instruction:
        block = self._open or self.start(self.new_block())
        instruction = Instruction(op, args, data, self.node, block, len(block.instructions))
        block.instructions.append(instruction)
        if self.handler is not None and instruction.may_raise:
            block.handler = self.handler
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
        return loop

    def close_loop(self, loop: Loop) -> None:
        self.jump(loop.header)
        loop.last = len(self.body.blocks) - 1
        self.loop = loop.parent

    def finish(self) -> Body:
        if self._open is not None:
            self.end(Op.RETURN, (self.const(None),))
        return self.body
