"""Instructions, blocks, loops and functions. An instruction stands for its own result, as in LLVM."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cached_property
from typing import Any, Literal, NamedTuple

from dataflow.graph import Position
from dataflow.syntax.modules import Module

ITEM = None  # The place of `x[key]`.


class Op(Enum):
    """What `args` and `data` hold for each instruction.

    A place is a `Variable`, an attribute's name or `ITEM`. Its operands are none, the object, or the object and key.
    """

    CONST = "const"  # data: the value. It stands in no block.
    PARAM = "param"  # data: a `Parameter`.
    PRIM = "prim"  # data: the name of an operation in `PRIMITIVES`.
    LOAD = "load"  # data: the place; args: its operands.
    STORE = "store"  # The same, and then the value.
    DELETE = "delete"
    NEW = "new"  # data: "list", "set", "tuple" or "dict"; args: the elements, or keys and values by turns.
    CLOSURE = "closure"  # data: a `Code`; args: its defaults, in the order of its parameters.
    CALL = "call"  # args: the callee and its arguments; data: for each of those "", "*", "**" or a keyword.
    SUSPEND = "suspend"  # data: "await", "yield" or "yield from".
    CHOOSE = "choose"  # Any value, picked from outside. data: a label.
    HAVOC = "havoc"  # Anything may happen, to its operands too. data: why.
    TICK = "tick"  # A pass of the `Loop` in data counts.
    JUMP = "jump"  # These four end a block, whose `targets` say where to.
    BRANCH = "branch"  # args: a bool.
    RETURN = "return"
    RAISE = "raise"  # args: the exception, and perhaps its cause.

    __hash__ = object.__hash__  # An enum's own runs Python code.


ARITHMETIC = frozenset("add sub mul matmul truediv floordiv mod pow lshift rshift or xor and".split())
IN_PLACE = {f"i{name}": name for name in ARITHMETIC}
ORDERINGS = frozenset({"lt", "le", "gt", "ge"})
# These run none of the program's code, and cannot raise.
INERT = frozenset({"is", "not", "done", "caught", "handled", "debug", "own class", "slice", "concat"})
PRIMITIVES = {
    **dict.fromkeys((*ARITHMETIC, *IN_PLACE, *ORDERINGS, "eq", "ne", "is", "neg", "pos", "invert"), "as in `operator`"),
    "in": "(item, container)",
    "truth": "(value): `bool(value)`",
    "not": "(a bool)",
    "slice": "(start, stop, step)",
    "format": "(value, conversion, specification): one field of an f-string",
    "concat": "(strings...)",
    "iter": "(iterable): the iterator of a loop, which nothing else can name",
    "aiter": "(iterable)",
    "next": "(iterator): its next item, or a mark that it has none",
    "anext": "(iterator): the same, awaited",
    "done": "(item): whether it is that mark",
    "unpack": "(iterable, count, index of the starred target or None): a tuple of that many",
    "append": "(list or set, item), while a display is built",
    "extend": "(list or set, iterable)",
    "merge": "(dict, mapping)",
    "tuple": "(list)",
    "caught": "(): the exception that brought control to this block",
    "handled": "(): the exception that a caller is handling, for a bare `raise`",
    "matches": "(exception, class or tuple)",
    "debug": "(): whether `assert` statements are run",
    "import": "(name, level, names wanted from it): the module of that full name",
    "import all": "(module): bind its public names",
    "class": "(the finished call of a class body, bases as a tuple, keywords as a dict)",
    "own class": "(): the class whose body holds this function",
    "is instance": "(subject, class), for a pattern",
    "is sequence": "(subject, least length, whether it may be longer)",
    "is mapping": "(subject)",
    "has attribute": "(subject, name)",
    "positional": "(subject, class, index): what a class pattern matches there, or the mark of `done`",
    "rest": "(mapping, keys...): a dict of its other items",
}


class Storage(Enum):
    LOCAL = "local"  # Only its own function names it.
    CELL = "cell"  # A function within names it too.
    GLOBAL = "global"
    MEMBER = "member"  # Of a class body.

    __hash__ = object.__hash__


class Variable:
    """`fallback` is what a class body reads while its member is unbound."""

    __slots__ = ("fallback", "name", "owner", "storage")

    def __init__(self, name: str, storage: Storage, owner: Code) -> None:
        self.name = name
        self.storage = storage
        self.owner = owner
        self.fallback: Variable | None = None

    def __repr__(self) -> str:
        return self.name


class Parameter(NamedTuple):
    """`default` is an index into the operands of the function's `CLOSURE`."""

    name: str
    kind: Literal["only", "either", "keyword", "*", "**"]
    default: int | None = None
    annotation: ast.expr | None = None


class Instruction:
    """`node` is the syntax, or the node of a graph, that it came from.

    `may_be_unbound` marks a load or delete of a variable that may raise `NameError`. No other can.
    """

    __slots__ = ("args", "block", "code", "data", "index", "may_be_unbound", "node", "op")

    def __init__(self, op: Op, args: tuple[Instruction, ...], data: Any, node: Any, block: Block, index: int) -> None:
        self.op = op
        self.args = args
        self.data = data
        self.node = node
        self.block = block
        self.code: Code = block.code
        self.index = index
        self.may_be_unbound = False

    def __repr__(self) -> str:
        return f"<{self.op.value} {self.data!r} in {self.code.qualname}:{getattr(self.node, 'lineno', '')}>"

    @property
    def order(self) -> tuple[int, int]:
        return self.block.number, self.index

    @property
    def position(self) -> Position | None:
        module = self.code.module
        if module is not None and isinstance(self.node, ast.AST):
            return module.position(self.node)
        return getattr(self.node, "position", None)

    @property
    def text(self) -> str:
        """What its author wrote."""
        module = self.code.module
        if module is not None and isinstance(self.node, ast.expr | ast.stmt | ast.pattern):
            return module.source(self.node)
        return str(getattr(self.node, "label", ""))

    @property
    def may_raise(self) -> bool:
        op = self.op
        if op is Op.PRIM:
            return self.data not in INERT
        if op is Op.LOAD or op is Op.STORE or op is Op.DELETE:
            return self.may_be_unbound or type(self.data) is not Variable
        return op in _RAISING or (op is Op.NEW and self.data in ("set", "dict") and not _has_constant_keys(self))


_RAISING = frozenset({Op.CALL, Op.SUSPEND, Op.HAVOC, Op.RAISE})


def _has_constant_keys(display: Instruction) -> bool:
    return all(key.op is Op.CONST for key in display.args[:: 2 if display.data == "dict" else 1])


class Block:
    """Blocks are numbered so that each edge goes to a later one, or back to the header of a loop.

    Under a `handler`, only the last instruction before a block's end may raise, or else the end itself.
    """

    __slots__ = ("code", "handler", "instructions", "loop", "number", "targets")

    def __init__(self, code: Code) -> None:
        self.code = code
        self.number = -1
        self.instructions: list[Instruction] = []
        self.targets: tuple[Block, ...] = ()  # Of a branch: for true, and for false.
        self.handler: Block | None = None
        self.loop: Loop | None = None

    def __repr__(self) -> str:
        return f"L{self.number}"

    @property
    def end(self) -> Instruction:
        return self.instructions[-1]


class Loop:
    """The blocks from `header` to the one numbered `last`. Every way in is through the header.

    `counter` holds the passes made so far, where the code can read that. `side_entry` is above 0 in a pass that
    begins in the middle.
    """

    def __init__(self, name: str, origin: str, node: Any, header: Block, parent: Loop | None) -> None:
        self.name = name
        self.origin = origin  # "while", "for", "comprehension" or "pipeline".
        self.node = node
        self.header = header
        self.parent = parent
        self.last = -1
        self.counter: Variable | None = None
        self.side_entry: Variable | None = None

    def __repr__(self) -> str:
        return f"<Loop {self.name}>"

    def __contains__(self, block: Block) -> bool:
        return self.header.number <= block.number <= self.last and block.code is self.header.code

    @property
    def blocks(self) -> list[Block]:
        return self.header.code.blocks[self.header.number : self.last + 1]


Kind = Literal["module", "class", "function", "graph"]


class Code:
    """The body of a module, class, function or graph. It is lowered when its blocks are first asked for."""

    def __init__(self, name: str, kind: Kind, node: Any, module: Module | None, parent: Code | None) -> None:
        self.name = name
        self.kind = kind
        self.node = node
        self.module = module
        self.parent = parent
        self.top: Code = parent.top if parent else self
        self.is_async = False
        self.made_by: Instruction | None = None  # Its `CLOSURE`.
        self.variables: dict[str, Variable] = {}
        self.lower: Callable[[Code], Body] = _nothing
        self.derived: dict[Any, Any] = {}  # For `per_code`.

    def __repr__(self) -> str:
        return f"<Code {self.qualname}>"

    @property
    def qualname(self) -> str:
        return f"{self.parent.qualname}.{self.name}" if self.parent and self.parent.parent else self.name

    @cached_property
    def body(self) -> Body:
        return self.lower(self)

    @property
    def blocks(self) -> list[Block]:
        return self.body.blocks

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [instruction for block in self.blocks for instruction in block.instructions]

    @property
    def is_deferred(self) -> bool:
        """Whether calling it runs nothing yet, and gives a generator or a coroutine."""
        return self.is_async or self.body.is_generator

    def nested(self) -> Iterator[Code]:
        """Yield this code and all that is defined within it."""
        codes: list[Code] = [self]
        for code in codes:
            yield code
            codes += code.body.children

    def dismantle(self) -> None:
        """Break the cycles in this code and all within, so that freeing them takes no garbage collection."""
        codes: list[Code] = [self]
        for code in codes:
            if "body" in vars(code):
                codes += code.body.children
                for block in code.blocks:
                    block.instructions, block.targets, block.handler, block.loop = [], (), None, None
            vars(code).clear()


class Body:
    """What lowering makes of a `Code`."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.loops: list[Loop] = []  # Outer ones first.
        self.parameters: list[Instruction] = []
        self.children: list[Code] = []
        self.annotations: dict[str, ast.expr] = {}  # Of variables by name, and of `self.name` as `.name`.
        self.is_generator = False


def _nothing(code: Code) -> Body:
    return Body()
