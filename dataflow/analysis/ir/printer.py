"""Code as text, for tests and for debugging."""

from __future__ import annotations

from dataflow.analysis.ir.ops import ITEM, Block, Code, Instruction, Op, Storage, Variable

_KEYWORDS = {"module": "module", "class": "class", "function": "def", "graph": "graph"}


def format_all(code: Code) -> str:
    """Return the text of some code and of all that is defined within it."""
    return "\n\n".join(map(format_code, code.nested()))


def format_code(code: Code) -> str:
    """Return the text of one body. A result is named only if something uses it."""
    return "\n".join(_Printer(code).lines())


class _Printer:
    def __init__(self, code: Code) -> None:
        self._code = code
        used = {arg for instruction in code.instructions for arg in instruction.args}
        results = [instruction for instruction in code.instructions if instruction in used]
        self._registers = {instruction: f"r{number}" for number, instruction in enumerate(results)}
        self._same_named: dict[str, dict[Variable, int]] = {}

    def lines(self) -> list[str]:
        code = self._code
        lines = [f"{'async ' * code.is_async}{_KEYWORDS[code.kind]} {code.qualname}:"]
        for block in code.blocks:
            lines.append(_label(block))
            for instruction in block.instructions:
                result = f"{self._registers[instruction]} = " if instruction in self._registers else ""
                lines.append(f"    {result}{self._operation(instruction)}".rstrip())
        return lines

    def _operation(self, instruction: Instruction) -> str:
        op, data, targets = instruction.op, instruction.data, instruction.block.targets
        args = [repr(arg.data) if arg.op is Op.CONST else self._registers.get(arg, "?") for arg in instruction.args]
        match op:
            case Op.PARAM:
                return f"param {data.kind if '*' in data.kind else ''}{data.name}"
            case Op.PRIM | Op.SUSPEND:
                return f"{data} {', '.join(args)}"
            case Op.LOAD | Op.DELETE:
                return f"{'del ' * (op is Op.DELETE)}{self._place(data, args)}{'?' * instruction.may_be_unbound}"
            case Op.STORE:
                return f"{self._place(data, args)} = {args[-1]}"
            case Op.CALL:
                roles = [f"{role}=" if role.strip("*") else role for role in data]
                return f"{args[0]}({', '.join(role + arg for role, arg in zip(roles, args[1:], strict=True))})"
            case Op.CLOSURE:
                return f"closure {data.qualname}({', '.join(args)})"
            case Op.TICK:
                return f"tick {data.name}"
            case Op.JUMP:
                return f"goto {targets[0]}"
            case Op.BRANCH:
                return f"if {args[0]} goto {targets[0]} else {targets[1]}"
            case Op.RETURN | Op.RAISE:
                return f"{op.value} {' from '.join(args)}"
        return f"{op.value} {data}({', '.join(args)})"

    def _place(self, place: Variable | str | None, args: list[str]) -> str:
        if not isinstance(place, Variable):
            return f"{args[0]}[{args[1]}]" if place is ITEM else f"{args[0]}.{place}"
        text = place.name if place.storage is Storage.LOCAL else f"{place.storage.value} {place.name}"
        namesakes = self._same_named.setdefault(text, {})  # As a comprehension's variable may have.
        return text + "'" * namesakes.setdefault(place, len(namesakes))


def _label(block: Block) -> str:
    notes = []
    if block.loop is not None and block.loop.header is block:
        notes.append(f"loop to L{block.loop.last}")
    if block.handler is not None:
        notes.append(f"handler {block.handler}")
    return f"{block}:" + (f" ({', '.join(notes)})" if notes else "")
