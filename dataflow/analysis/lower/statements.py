"""Lower statements. `with`, `match`, decorators, class bodies, `finally` and `for` all end here."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dataflow.analysis.ir import Block, Instruction, Op, Variable
from dataflow.analysis.lower.expressions import OPERATORS, Expressions
from dataflow.analysis.lower.patterns import Patterns


@dataclass
class _Loop:
    header: Block
    after: Block


@dataclass
class _With:
    leave: Callable[[], object]
    handler: Block | None  # The one around the statement.


@dataclass
class _Finally:
    """Each way in sets `way` to its index in `onward`, which says how to go on afterwards."""

    block: Block
    way: Variable
    onward: list[Callable[[], None]] = field(default_factory=list)


class Statements:
    """One method for each kind of statement, named after its node. A kind without one is a `HAVOC`."""

    def __init__(self, expressions: Expressions) -> None:
        self.e, self.b = expressions, expressions.b
        self._around: list[_Loop | _With | _Finally] = []
        self._handling: Instruction | None = None
        self._loop_names: dict[str, int] = {}

    def block(self, body: Sequence[ast.stmt]) -> None:
        b, outer = self.b, self.b.node
        for statement in body:
            b.node = statement
            if handler := _HANDLERS.get(type(statement).__name__):
                handler(self, statement)
            else:
                self.e.unknown(statement)
        b.node = outer

    def Pass(self, node: ast.stmt) -> None:
        pass

    Global = Nonlocal = Pass

    def Expr(self, node: ast.Expr) -> None:
        self.e.value(node.value)

    def Assign(self, node: ast.Assign) -> None:
        e, target, value = self.e, node.targets[0], node.value
        if len(node.targets) == 1 and isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            starred = any(isinstance(part, ast.Starred) for part in (*target.elts, *value.elts))
            if len(target.elts) == len(value.elts) and not starred:
                for part, item in zip(target.elts, [e.value(item) for item in value.elts], strict=True):
                    e.assign(part, item)
                return
        result = e.value(value)
        for target in node.targets:
            e.assign(target, result)

    def AnnAssign(self, node: ast.AnnAssign) -> None:
        target, mangle = node.target, self.e.symbols.mangle
        if not isinstance(target, ast.Subscript):
            name = mangle(target.id) if isinstance(target, ast.Name) else f".{mangle(target.attr)}"
            self.b.body.annotations[name] = node.annotation
        if node.value is not None:
            self.e.assign(target, self.e.value(node.value))
        elif not isinstance(target, ast.Name):
            self.e.place(target)

    def AugAssign(self, node: ast.AugAssign) -> None:
        b = self.b
        place, operands = self.e.place(node.target)
        b.node = node.target
        old = b.emit(Op.LOAD, operands, place)
        b.node = node
        b.emit(Op.STORE, (*operands, b.prim(f"i{OPERATORS[type(node.op)]}", old, self.e.value(node.value))), place)

    def Delete(self, node: ast.Delete) -> None:
        targets = node.targets[::-1]
        while targets:
            target = targets.pop()
            if isinstance(target, ast.Tuple | ast.List):
                targets += target.elts[::-1]
            else:
                place, operands = self.e.place(target)
                self.b.emit(Op.DELETE, operands, place)

    def Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = self._import(alias.name), alias.name.partition(".")[0]
            self._bind(alias.asname or top, module if alias.asname or top == alias.name else self._import(top))

    def ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._import(node.module or "", node.level, tuple(alias.name for alias in node.names))
        for alias in node.names:
            if alias.name == "*":
                self.b.prim("import all", module)
            else:
                self._bind(alias.asname or alias.name, self.b.emit(Op.LOAD, (module,), alias.name))

    def _import(self, name: str, level: int = 0, wanted: tuple[str, ...] = ()) -> Instruction:
        return self.b.prim("import", *map(self.b.const, (name, level, wanted)))

    def _bind(self, name: str, value: Instruction) -> None:
        self.b.store(self.e.symbols.variable(name), value)

    def FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        b, e = self.b, self.e
        decorators = [e.value(decorator) for decorator in node.decorator_list]
        value = e.closure(node)
        if isinstance(node, ast.ClassDef):
            bases = e.display("tuple", node.bases)
            keywords = e.mapping([(ast.Constant(k.arg) if k.arg else None, k.value) for k in node.keywords])
            value = b.prim("class", b.call(value), bases, keywords)
        for decorator in reversed(decorators):
            b.node = decorator.node
            value = b.call(decorator, value)
        b.node = node
        self._bind(node.name, value)

    AsyncFunctionDef = ClassDef = FunctionDef

    def If(self, node: ast.If) -> None:
        b = self.b
        after = b.new_block()
        while True:  # A long chain of `elif` would exhaust the stack.
            then, otherwise = b.new_block(), b.new_block()
            self.e.test(node.test, then, otherwise)
            b.start(then)
            self.block(node.body)
            b.jump(after)
            b.start(otherwise)
            if len(node.orelse) != 1 or not isinstance(node.orelse[0], ast.If):
                break
            b.node = node = node.orelse[0]
        self.block(node.orelse)
        b.start(after)

    def While(self, node: ast.While | ast.For | ast.AsyncFor) -> None:
        b = self.b
        inside, done, after = b.new_block(), b.new_block(), b.new_block()
        if isinstance(node, ast.While):
            loop = b.open_loop(self._loop_name("while"), "while")
            self.e.test(node.test, inside, done)
        else:
            prefix = "a" if isinstance(node, ast.AsyncFor) else ""
            iterator = b.prim(f"{prefix}iter", self.e.value(node.iter))
            loop = b.open_loop(self._loop_name("for"), "for")
            item = b.prim(f"{prefix}next", iterator)
            b.branch(b.prim("done", item), done, inside)
        b.start(inside)
        b.emit(Op.TICK, (), loop)
        if not isinstance(node, ast.While):
            self.e.assign(node.target, item)
        self._around.append(_Loop(loop.header, after))
        self.block(node.body)
        self._around.pop()
        b.close_loop(loop)
        b.start(done)
        self.block(node.orelse)
        b.start(after)

    For = AsyncFor = While

    def _loop_name(self, keyword: str) -> str:
        count = self._loop_names[keyword] = self._loop_names.get(keyword, 0) + 1
        return f"{self.b.code.qualname}/{keyword}{f'#{count}' if count > 1 else ''}"

    def Break(self, node: ast.Break | ast.Continue) -> None:
        self._leave(node, None)

    Continue = Break

    def Return(self, node: ast.Return) -> None:
        result = self.e.value(node.value) if node.value else self.b.const(None)
        if not any(isinstance(around, _Finally) for around in self._around):
            self._leave(node, lambda: result)
            return
        kept = self.b.temporary("result")
        self.b.store(kept, result)
        self._leave(node, lambda: self.b.load(kept))

    def _leave(self, node: ast.stmt, result: Callable[[], Instruction] | None) -> None:
        """Go to where a `break`, `continue` or `return` leads, by way of each `with` and `finally` between."""
        b, handler = self.b, self.b.handler
        b.node = node
        for around in reversed(self._around):
            if isinstance(around, _With):
                b.handler = around.handler
                around.leave()
            elif isinstance(around, _Finally):
                self._enter_finally(around, partial(self._leave, node, result))
                break
            elif result is None:
                b.end(Op.JUMP, (), (around.after if isinstance(node, ast.Break) else around.header,))
                break
        else:
            b.end(Op.RETURN, (result() if result else b.const(None),))
        b.handler = handler

    def Raise(self, node: ast.Raise) -> None:
        given = tuple([self.e.value(part) for part in (node.exc, node.cause) if part])
        self.b.end(Op.RAISE, given or (self._handling or self.b.prim("handled"),))

    def Assert(self, node: ast.Assert) -> None:
        b = self.b
        fails, after = b.new_block(), b.new_block()
        b.require(b.prim("debug"), after)
        self.e.test(node.test, after, fails)
        b.start(fails)
        error = b.const(AssertionError)
        b.end(Op.RAISE, (b.call(error, self.e.value(node.msg)) if node.msg else error,))
        b.start(after)

    def Try(self, node: ast.Try | ast.TryStar) -> None:
        if not node.finalbody:
            self._try(node)
            return
        b, outer = self.b, self.b.handler
        final = _Finally(b.new_block(), b.temporary("way"))
        error, after = b.temporary("error"), b.new_block()
        raised = b.handler = b.new_block()
        self._around.append(final)
        self._try(node)
        self._around.pop()
        b.handler = outer
        if b.is_open:
            self._enter_finally(final, partial(b.jump, after))
        b.start(raised)
        b.store(error, b.prim("caught"))
        self._enter_finally(final, lambda: b.end(Op.RAISE, (b.load(error),)))
        b.start(final.block)
        self.block(node.finalbody)
        for index, go_on in enumerate(final.onward if b.is_open else ()):
            other = b.new_block()
            b.node = node
            if go_on is not final.onward[-1]:
                b.require(b.prim("is", b.load(final.way), b.const(index)), other)
            go_on()
            if go_on is not final.onward[-1]:
                b.start(other)
        b.start(after)

    TryStar = Try

    def _enter_finally(self, final: _Finally, go_on: Callable[[], None]) -> None:
        self.b.store(final.way, self.b.const(len(final.onward)))
        final.onward.append(go_on)
        self.b.jump(final.block)

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        b, outer, handling = self.b, self.b.handler, self._handling
        if not node.handlers:
            self.block(node.body)
            return
        after = b.new_block()
        raised = b.handler = b.new_block()
        self.block(node.body)
        b.handler = outer
        self.block(node.orelse)
        b.jump(after)
        b.start(raised)
        error = self._handling = b.prim("caught")
        is_group = isinstance(node, ast.TryStar)
        for clause in node.handlers:
            b.node, other = clause, b.new_block()
            if clause.type is not None:
                wanted = self.e.value(clause.type)
                # Each handler may take a part of a group.
                taken = self._either(error) if is_group else b.prim("matches", error, wanted)
                b.require(taken, other)
            if clause.name:
                self._bind(clause.name, error)
            self.block(clause.body)
            b.jump(other if is_group else after)
            b.start(other)
        b.node = node
        if is_group:
            b.require(self._either(error), after)
        b.end(Op.RAISE, (error,))
        self._handling = handling
        b.start(after)

    def _either(self, error: Instruction) -> Instruction:
        return self.e.truth(self.b.emit(Op.LOAD, (error,), "exceptions"))

    def With(self, node: ast.With | ast.AsyncWith, index: int = 0) -> None:
        if index == len(node.items):
            self.block(node.body)
            return
        b, item, outer = self.b, node.items[index], self.b.handler
        prefix = "a" if isinstance(node, ast.AsyncWith) else ""
        manager = self.e.value(item.context_expr)

        def invoke(method: str, *args: Instruction) -> Instruction:
            before, b.node = b.node, item.context_expr
            result = b.call(b.emit(Op.LOAD, (manager,), f"__{prefix}{method}__"), *args)
            result = b.emit(Op.SUSPEND, (result,), "await") if prefix else result
            b.node = before
            return result

        entered, after, nothing = invoke("enter"), b.new_block(), b.const(None)
        around = _With(partial(invoke, "exit", nothing, nothing, nothing), outer)
        raised = b.handler = b.new_block()
        if item.optional_vars:
            self.e.assign(item.optional_vars, entered)
        self._around.append(around)
        self.With(node, index + 1)
        self._around.pop()
        b.handler = outer
        if b.is_open:
            around.leave()
            b.jump(after)
        b.start(raised)
        b.node, error = item.context_expr, b.prim("caught")
        details = b.emit(Op.LOAD, (error,), "__class__"), error, b.emit(Op.LOAD, (error,), "__traceback__")
        b.require(b.prim("not", self.e.truth(invoke("exit", *details))), after)
        b.end(Op.RAISE, (error,))
        b.node = node
        b.start(after)

    AsyncWith = With

    def Match(self, node: ast.Match) -> None:
        b, subject = self.b, self.e.value(node.subject)
        after = b.new_block()
        for case in node.cases:
            patterns, failed = Patterns(self.e), b.new_block()
            patterns.match(case.pattern, subject, failed)
            for name, kept in patterns.captures.items():
                self._bind(name, b.load(kept))
            if case.guard is not None:
                self.e.test(case.guard, onward := b.new_block(), failed)
                b.start(onward)
            self.block(case.body)
            b.jump(after)
            b.start(failed)
        b.start(after)


# By name, as a function whose body is parsed late has a class of its own.
_HANDLERS: dict[str, Callable[[Statements, Any], None]] = {
    name: method for name, method in vars(Statements).items() if name[0].isupper()
}
