"""Lower expressions, and assignments to targets."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from dataflow.analysis.ir import ITEM, Block, Code, Instruction, Op, Storage
from dataflow.analysis.ir.builder import Builder
from dataflow.analysis.lower.bindings import Bindings
from dataflow.analysis.lower.symbol_table import SymbolTable
from dataflow.analysis.lower.symbols import Enclosing, Symbols

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Div: "truediv",
    ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.BitOr: "or", ast.BitXor: "xor", ast.BitAnd: "and", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.Is: "is", ast.IsNot: "is", ast.In: "in", ast.NotIn: "in",
}  # fmt: skip
_BOOLS = frozenset({"is", "in", "not", "truth"})

# Makes the code of a function or class, given its syntax, the code around it, and what it sees.
Define = Callable[[Any, Code, Enclosing], Code]


class Expressions:
    """One method for each kind of expression, named after its node. A kind without one is a `HAVOC`."""

    def __init__(self, builder: Builder, symbols: Symbols, bindings: Bindings, define: Define) -> None:
        self.b = builder
        self.symbols = symbols
        self.bindings = bindings
        self._define = define

    def value(self, node: ast.expr) -> Instruction:
        b, outer = self.b, self.b.node
        b.node = node
        result: Instruction = _HANDLERS.get(type(node), Expressions.unknown)(self, node)
        b.node = outer
        return result

    def unknown(self, node: ast.AST) -> Instruction:
        """Let anything happen, to whatever the syntax names too."""
        names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
        read = tuple(self.value(name) for name in names if isinstance(name.ctx, ast.Load))
        result = self.b.emit(Op.HAVOC, read, type(node).__name__)
        for name in names:
            if not isinstance(name.ctx, ast.Load):
                self.assign(name, result)
        return result

    def test(self, node: ast.expr, then: Block, otherwise: Block) -> None:
        """Go to one block or the other by an expression's truth."""
        b, outer = self.b, self.b.node
        b.node = node
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            self.test(node.operand, otherwise, then)
        elif isinstance(node, ast.BoolOp):
            for part in node.values[:-1]:
                onward = b.new_block()
                self.test(part, *((onward, otherwise) if isinstance(node.op, ast.And) else (then, onward)))
                b.start(onward)
            self.test(node.values[-1], then, otherwise)
        elif isinstance(node, ast.Compare) and len(node.ops) > 1:
            left = self.value(node.left)
            for op, comparator in zip(node.ops, node.comparators, strict=True):
                right = self.value(comparator)
                b.require(self.truth(self._compare(op, left, right)), otherwise)
                left = right
            b.jump(then)
        elif isinstance(node, ast.Constant):
            b.end(Op.JUMP, (), (then if node.value else otherwise,))
        else:
            b.branch(self.truth(self.value(node)), then, otherwise)
        b.node = outer

    def truth(self, value: Instruction) -> Instruction:
        return value if value.op is Op.PRIM and value.data in _BOOLS else self.b.prim("truth", value)

    def place(self, node: ast.expr) -> tuple[Any, tuple[Instruction, ...]]:
        """Evaluate a name, attribute or subscript as far as its place and operands."""
        if isinstance(node, ast.Name):
            return self.symbols.variable(node.id), ()
        if isinstance(node, ast.Attribute):
            return self.symbols.mangle(node.attr), (self.value(node.value),)
        assert isinstance(node, ast.Subscript)
        return ITEM, (self.value(node.value), self.value(node.slice))

    def assign(self, target: ast.expr, value: Instruction) -> None:
        b = self.b
        if isinstance(target, ast.Tuple | ast.List):
            star = next((i for i, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
            items = b.prim("unpack", value, b.const(len(target.elts)), b.const(star))
            for index, part in enumerate(target.elts):
                item = b.emit(Op.LOAD, (items, b.const(index)), ITEM)
                self.assign(part.value if isinstance(part, ast.Starred) else part, item)
        elif isinstance(target, ast.Name):
            self.bindings.store(self.symbols.variable(target.id), value)
        else:
            place, operands = self.place(target)
            b.emit(Op.STORE, (*operands, value), place)

    def defaults(self, node: Any) -> tuple[Instruction, ...]:
        arguments = getattr(node, "args", None)
        given = [*arguments.defaults, *filter(None, arguments.kw_defaults)] if arguments else []
        return tuple([self.value(default) for default in given])

    def closure(self, node: Any, defaults: tuple[Instruction, ...] = ()) -> Instruction:
        code = self._define(node, self.b.code, self.symbols.inside(self.bindings.from_here_on()))
        code.made_by = self.b.emit(Op.CLOSURE, defaults, code)
        self.b.body.children.append(code)
        return code.made_by

    def display(self, kind: str, elements: Sequence[ast.expr]) -> Instruction:
        b = self.b
        plain = next((i for i, part in enumerate(elements) if isinstance(part, ast.Starred)), len(elements))
        first = tuple([self.value(part) for part in elements[:plain]])
        if plain == len(elements):
            return b.emit(Op.NEW, first, kind)
        result = b.emit(Op.NEW, first, "list" if kind == "tuple" else kind)
        for part in elements[plain:]:
            if isinstance(part, ast.Starred):
                b.prim("extend", result, self.value(part.value))
            else:
                b.prim("append", result, self.value(part))
        return b.prim("tuple", result) if kind == "tuple" else result

    def mapping(self, pairs: Sequence[tuple[ast.expr | None, ast.expr]]) -> Instruction:
        b = self.b
        plain = next((i for i, (key, _) in enumerate(pairs) if key is None), len(pairs))
        result = b.emit(Op.NEW, tuple([self.value(part) for pair in pairs[:plain] for part in pair if part]), "dict")
        for key, value in pairs[plain:]:
            if key is None:
                b.prim("merge", result, self.value(value))
            else:
                b.emit(Op.STORE, (result, self.value(key), self.value(value)), ITEM)
        return result

    def iterate(self, clauses: list[ast.comprehension], iterator: Instruction, each: Callable[[], object]) -> None:
        """Lower a comprehension's loops, given the iterator of the first."""
        b, clause = self.b, clauses[0]
        after, onward = b.new_block(), b.new_block()
        loop = b.open_loop(f"{b.code.qualname}/comprehension", "comprehension")
        item = b.prim("anext" if clause.is_async else "next", iterator)
        b.branch(b.prim("done", item), after, onward)
        b.start(onward)
        b.emit(Op.TICK, (), loop)
        self.assign(clause.target, item)
        for condition in clause.ifs:
            onward = b.new_block()
            self.test(condition, onward, loop.header)
            b.start(onward)
        if clauses[1:]:
            self.iterate(clauses[1:], self.iterator(clauses[1]), each)
        else:
            each()
        b.close_loop(loop)
        b.start(after)

    def collect(self, node: ast.ListComp | ast.SetComp | ast.DictComp, iterator: Instruction) -> Instruction:
        b = self.b
        result = b.emit(Op.NEW, (), type(node).__name__.removesuffix("Comp").lower())

        def each() -> object:
            if isinstance(node, ast.DictComp):
                return b.emit(Op.STORE, (result, self.value(node.key), self.value(node.value)), ITEM)
            return b.prim("append", result, self.value(node.elt))

        self.iterate(node.generators, iterator, each)
        return result

    def iterator(self, clause: ast.comprehension) -> Instruction:
        return self.b.prim("aiter" if clause.is_async else "iter", self.value(clause.iter))

    def Constant(self, node: ast.Constant) -> Instruction:
        return self.b.const(node.value)

    def Name(self, node: ast.Name) -> Instruction:
        variable = self.symbols.variable(node.id)
        if node.id == "__class__" and variable.storage is Storage.GLOBAL and self.symbols.is_in_class:
            return self.b.prim("own class")
        return self.bindings.load(variable)

    def Attribute(self, node: ast.Attribute | ast.Subscript) -> Instruction:
        place, operands = self.place(node)
        return self.b.emit(Op.LOAD, operands, place)

    Subscript = Attribute

    def Slice(self, node: ast.Slice) -> Instruction:
        parts = [self.value(part) if part else self.b.const(None) for part in (node.lower, node.upper, node.step)]
        return self.b.prim("slice", *parts)

    def NamedExpr(self, node: ast.NamedExpr) -> Instruction:
        value = self.value(node.value)
        self.assign(node.target, value)
        return value

    def BinOp(self, node: ast.BinOp) -> Instruction:
        chain = [node]  # A long sum would exhaust the stack.
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        result = self.value(chain[-1].left)
        for self.b.node in reversed(chain):
            result = self.b.prim(OPERATORS[type(self.b.node.op)], result, self.value(self.b.node.right))
        return result

    def UnaryOp(self, node: ast.UnaryOp) -> Instruction:
        operand = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            return self.b.prim("not", self.truth(operand))
        if isinstance(node.op, ast.USub) and operand.op is Op.CONST and type(operand.data) in (int, float):
            return self.b.const(-operand.data)
        return self.b.prim(OPERATORS[type(node.op)], operand)

    def BoolOp(self, node: ast.BoolOp) -> Instruction:
        b = self.b
        result, after = b.temporary(), b.new_block()
        for part in node.values[:-1]:
            b.store(result, value := self.value(part))
            onward = b.new_block()
            b.branch(self.truth(value), *((onward, after) if isinstance(node.op, ast.And) else (after, onward)))
            b.start(onward)
        b.store(result, self.value(node.values[-1]))
        b.start(after)
        return b.load(result)

    def IfExp(self, node: ast.IfExp) -> Instruction:
        b = self.b
        result, then, otherwise, after = b.temporary(), b.new_block(), b.new_block(), b.new_block()
        self.test(node.test, then, otherwise)
        for block, part in ((then, node.body), (otherwise, node.orelse)):
            b.start(block)
            b.store(result, self.value(part))
            b.jump(after)
        b.start(after)
        return b.load(result)

    def Compare(self, node: ast.Compare) -> Instruction:
        b, left = self.b, self.value(node.left)
        if len(node.ops) == 1:
            return self._compare(node.ops[0], left, self.value(node.comparators[0]))
        result, after = b.temporary(), b.new_block()
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.value(comparator)
            b.store(result, outcome := self._compare(op, left, right))
            if comparator is not node.comparators[-1]:
                b.require(self.truth(outcome), after)
            left = right
        b.start(after)
        return b.load(result)

    def _compare(self, op: ast.cmpop, left: Instruction, right: Instruction) -> Instruction:
        outcome = self.b.prim(OPERATORS[type(op)], left, right)
        return self.b.prim("not", outcome) if isinstance(op, ast.IsNot | ast.NotIn) else outcome

    def Call(self, node: ast.Call) -> Instruction:
        b, callee = self.b, self.value(node.func)
        if self._is_bare_super(node):
            receiver = b.code.variables[b.body.parameters[0].data.name]
            return b.call(callee, b.prim("own class"), self.bindings.load(receiver))
        parts, roles = list(node.args), [""] * len(node.args)
        for index, part in enumerate(parts):
            if isinstance(part, ast.Starred):
                parts[index], roles[index] = part.value, "*"
        for keyword in node.keywords:
            parts.append(keyword.value)
            roles.append(keyword.arg or "**")
        args = [callee]
        for index, part in enumerate(parts):
            # Python spreads an argument before it evaluates the next, except for a lone `*`.
            is_spread = roles[index] == "**" or (roles[index] == "*" and len(node.args) > 1)
            if not is_spread or all(map(self._is_steady, parts[index + 1 :])):
                args.append(self.value(part))
            else:
                args.append(
                    self.display("tuple", [node.args[index]]) if roles[index] == "*" else self.mapping([(None, part)])
                )
        return b.emit(Op.CALL, tuple(args), tuple(roles))

    def _is_bare_super(self, node: ast.Call) -> bool:
        if not isinstance(node.func, ast.Name) or node.func.id != "super" or node.args or node.keywords:
            return False
        has_receiver = any(given.data.kind in ("only", "either") for given in self.b.body.parameters)
        return has_receiver and self.symbols.is_in_class and self.symbols.variable("super").storage is Storage.GLOBAL

    def _is_steady(self, node: ast.expr) -> bool:
        """Whether it makes no difference when an expression is evaluated."""
        if not isinstance(node, ast.Name):
            return isinstance(node, ast.Constant)
        variable = self.symbols.variable(node.id)
        return variable.storage is Storage.LOCAL and self.bindings.is_bound(variable)

    def Lambda(self, node: ast.Lambda) -> Instruction:
        return self.closure(node, self.defaults(node))

    def GeneratorExp(self, node: ast.GeneratorExp) -> Instruction:
        return self.b.call(self.closure(node), self.iterator(node.generators[0]))

    def List(self, node: ast.List | ast.Set | ast.Tuple) -> Instruction:
        return self.display(type(node).__name__.lower(), node.elts)

    Set = Tuple = List

    def Dict(self, node: ast.Dict) -> Instruction:
        return self.mapping(list(zip(node.keys, node.values, strict=True)))

    def ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Instruction:
        b, table = self.b, SymbolTable(node, self.symbols.private)
        iterator = self.iterator(node.generators[0])
        # Closures made by one evaluation must not see the variables of the next, and only a call makes new cells.
        if b.loop is not None and table.is_captured and "super" not in table.mentioned:
            result = b.call(self.closure(node), iterator)
            return b.emit(Op.SUSPEND, (result,), "await") if table.awaits else result
        with self.symbols.comprehension(table):
            return self.collect(node, iterator)

    SetComp = DictComp = ListComp

    def JoinedStr(self, node: ast.JoinedStr) -> Instruction:
        return self.b.prim("concat", *[self.value(part) for part in node.values])

    def FormattedValue(self, node: ast.FormattedValue) -> Instruction:
        value = self.value(node.value)
        specification = self.value(node.format_spec) if node.format_spec else self.b.const("")
        conversion = self.b.const("" if node.conversion < 0 else chr(node.conversion))
        return self.b.prim("format", value, conversion, specification)

    def Await(self, node: ast.Await) -> Instruction:
        return self.b.emit(Op.SUSPEND, (self.value(node.value),), "await")

    def Yield(self, node: ast.Yield | ast.YieldFrom) -> Instruction:
        self.b.body.is_generator = True
        value = self.value(node.value) if node.value else self.b.const(None)
        return self.b.emit(Op.SUSPEND, (value,), "yield" if isinstance(node, ast.Yield) else "yield from")

    YieldFrom = Yield


_HANDLERS: dict[type, Callable[[Expressions, Any], Instruction]] = {
    getattr(ast, name): method for name, method in vars(Expressions).items() if name[0].isupper()
}
