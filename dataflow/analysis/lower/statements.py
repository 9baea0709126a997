"""Lower statements. `with`, `match`, decorators, class bodies, `finally` and `for` all end here."""

from __future__ import annotations

import ast
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dataflow.analysis.ir import Block, Instruction, Op, Storage, Variable
from dataflow.analysis.lower.expressions import OPERATORS, Expressions
from dataflow.analysis.lower.patterns import Patterns
from dataflow.analysis.lower.symbol_table import acting_annotations


@dataclass
class _Loop:
    header: Block
    after: Block


@dataclass
class _Cleanup:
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
        self.e, self.b = expressions, (b := expressions.b)
        self._around: list[_Loop | _Cleanup | _Finally] = []
        self._reraise: Callable[[], None] = lambda: b.end(Op.RAISE, (b.prim("handled"),))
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
        if isinstance(target, ast.Name):
            self.b.body.annotations[mangle(target.id)] = node.annotation
        elif isinstance(target, ast.Attribute) and self._is_receiver(target.value):
            self.b.body.annotations[f".{mangle(target.attr)}"] = node.annotation
        if node.value is not None:
            self.e.assign(target, self.e.value(node.value))
        elif not isinstance(target, ast.Name):
            self.e.place(target)
        if self.b.code.kind != "function":
            self._annotations(node)

    def _is_receiver(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and any(node.id == given.data.name for given in self.b.body.parameters[:1])

    def _annotations(self, node: ast.stmt) -> None:
        acting = acting_annotations(node)
        for annotation in acting if acting and not _postpones_annotations(self.b.code.top.node) else ():
            self.e.value(annotation)

    def TypeAlias(self, node: Any) -> None:
        # Its value is evaluated only if something asks for it, as is the bound of a type parameter.
        self.e.assign(node.name, self._typing("TypeAliasType", node.name.id, object))

    def _typing(self, maker: str, *args: object) -> Instruction:
        return self.b.call(*map(self.b.const, (getattr(typing, maker), *args)))

    def AugAssign(self, node: ast.AugAssign) -> None:
        b, bindings = self.b, self.e.bindings
        place, operands = self.e.place(node.target)
        b.node = node.target
        old = b.emit(Op.LOAD, operands, place) if operands else bindings.load(place)
        b.node = node
        new = b.prim(f"i{OPERATORS[type(node.op)]}", old, self.e.value(node.value))
        if operands:
            b.emit(Op.STORE, (*operands, new), place)
        else:
            bindings.store(place, new)

    def Delete(self, node: ast.Delete) -> None:
        targets = node.targets[::-1]
        while targets:
            target = targets.pop()
            if isinstance(target, ast.Tuple | ast.List):
                targets += target.elts[::-1]
            elif isinstance(target, ast.Name):
                self.e.bindings.delete(self.e.symbols.variable(target.id))
            else:
                place, operands = self.e.place(target)
                self.b.emit(Op.DELETE, operands, place)

    def Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = self._import(alias.name), alias.name.partition(".")[0]
            self._bind(alias.asname or top, module if alias.asname or top == alias.name else self._import(top))

    def ImportFrom(self, node: ast.ImportFrom) -> None:
        wanted = tuple([self.e.symbols.mangle(alias.name) for alias in node.names])
        module = self._import(node.module or "", node.level, wanted)
        for alias, name in zip(node.names, wanted, strict=True):
            if name == "*":
                self.b.prim("import all", module)
            else:
                self._bind(alias.asname or name, self.b.emit(Op.LOAD, (module,), name))

    def _import(self, name: str, level: int = 0, wanted: tuple[str, ...] = ()) -> Instruction:
        return self.b.prim("import", *map(self.b.const, (self.e.symbols.mangle(name), level, wanted)))

    def _bind(self, name: str, value: Instruction) -> None:
        self.e.bindings.store(self.e.symbols.variable(name), value)

    def FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        b, e = self.b, self.e
        decorators = [e.value(decorator) for decorator in node.decorator_list]
        defaults = e.defaults(node)
        if parameters := getattr(node, "type_params", None):
            with e.symbols.type_parameters(node) as cells:
                made = [self._typing(type(parameter).__name__, parameter.name) for parameter in parameters]
                for cell, parameter in zip(cells, made, strict=True):
                    e.bindings.store(cell, parameter)
                value = self._definition(node, defaults)
        else:
            value = self._definition(node, defaults)
        for decorator in reversed(decorators):
            b.node = decorator.node
            value = b.call(decorator, value)
        b.node = node
        self._bind(node.name, value)

    AsyncFunctionDef = ClassDef = FunctionDef

    def _definition(self, node: ast.stmt, defaults: tuple[Instruction, ...]) -> Instruction:
        b, e = self.b, self.e
        if not isinstance(node, ast.ClassDef):
            self._annotations(node)
            return e.closure(node, defaults)
        body, bases = e.closure(node), e.display("tuple", node.bases)
        keywords = e.mapping([(ast.Constant(k.arg) if k.arg else None, k.value) for k in node.keywords])
        return b.prim("class", b.call(body), bases, keywords)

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
            if isinstance(around, _Cleanup):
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
        if node.exc is None:
            self._reraise()
        else:
            self.b.end(Op.RAISE, tuple([self.e.value(part) for part in (node.exc, node.cause) if part]))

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
        reraise_outer = self._reraise

        def reraise() -> None:
            b.require(b.prim("is", b.load(final.way), b.const(len(final.onward) - 1)), no_exception := b.new_block())
            b.end(Op.RAISE, (b.load(error),))
            b.start(no_exception)
            reraise_outer()

        self._reraise = reraise
        self.block(node.finalbody)
        self._reraise = reraise_outer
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
        b = self.b
        bound = b.bound & ~b.maybe_deleted

        def resume() -> None:
            b.bound |= bound  # The other ways in do not come out here.
            go_on()

        b.store(final.way, b.const(len(final.onward)))
        final.onward.append(resume)
        b.jump(final.block)

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        b, outer, reraise = self.b, self.b.handler, self._reraise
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
        error = b.prim("caught")
        self._reraise = partial(b.end, Op.RAISE, (error,))
        if isinstance(node, ast.TryStar):
            self._group(node, error, after)
        else:
            for clause in node.handlers:
                self._clause(clause, error, after, other := b.new_block())
                b.start(other)
            b.node = node
            b.end(Op.RAISE, (error,))
        self._reraise = reraise
        b.start(after)

    def _group(self, node: ast.TryStar, error: Instruction, after: Block) -> None:
        """Each clause may take a part of a group, whatever the others did, and a part may be left to raise."""
        b, outer = self.b, self.b.handler
        for clause in node.handlers:
            part, other = b.emit(Op.LOAD, (error,), "exceptions"), b.new_block()
            raised = b.handler = b.new_block()
            self._clause(clause, part, other, other)
            b.handler, b.node = outer, node
            b.start(raised)
            b.prim("caught")
            b.start(other)
        left = b.emit(Op.LOAD, (error,), "exceptions")
        b.require(self.e.truth(left), after)
        b.end(Op.RAISE, (left,))

    def _clause(self, clause: ast.ExceptHandler, error: Instruction, after: Block, other: Block) -> None:
        b, symbols = self.b, self.e.symbols
        b.node = clause
        if clause.type is not None:
            b.require(b.prim("matches", error, self.e.value(clause.type)), other)
        if clause.name:
            variable = symbols.variable(clause.name)
            self.e.bindings.store(variable, error)
            # Python unbinds the name on every way out, which seldom shows.
            if variable.storage is not Storage.LOCAL or not symbols.table.is_confined(variable.name):
                unbind = partial(self.e.bindings.unbind, variable)
                error = self._guarded(partial(self.block, clause.body), unbind, after)
                unbind()
                b.end(Op.RAISE, (error,))
                return
        self.block(clause.body)
        b.jump(after)

    def _guarded(self, body: Callable[[], None], leave: Callable[[], object], after: Block) -> Instruction:
        """Lower a body with `leave` on each way out but an exception. Go on where that is caught, and return it."""
        b, outer = self.b, self.b.handler
        raised = b.handler = b.new_block()
        self._around.append(_Cleanup(leave, outer))
        body()
        self._around.pop()
        b.handler = outer
        if b.is_open:
            leave()
            b.jump(after)
        b.start(raised)
        return b.prim("caught")

    def With(self, node: ast.With | ast.AsyncWith, index: int = 0) -> None:
        if index == len(node.items):
            self.block(node.body)
            return
        b, item = self.b, node.items[index]
        prefix = "a" if isinstance(node, ast.AsyncWith) else ""
        manager = self.e.value(item.context_expr)
        b.node = item.context_expr
        enter, leave = [b.emit(Op.LOAD, (manager,), f"__{prefix}{method}__") for method in ("enter", "exit")]

        def invoke(method: Instruction, *args: Instruction) -> Instruction:
            before, b.node = b.node, item.context_expr
            result = b.call(method, *args)
            result = b.emit(Op.SUSPEND, (result,), "await") if prefix else result
            b.node = before
            return result

        def body() -> None:
            b.node = node
            if item.optional_vars:
                self.e.assign(item.optional_vars, entered)
            self.With(node, index + 1)
            b.node = item.context_expr

        entered, after, nothing = invoke(enter), b.new_block(), b.const(None)
        error = self._guarded(body, partial(invoke, leave, nothing, nothing, nothing), after)
        details = b.emit(Op.LOAD, (error,), "__class__"), error, b.emit(Op.LOAD, (error,), "__traceback__")
        b.require(b.prim("not", self.e.truth(invoke(leave, *details))), after)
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


def _postpones_annotations(module: ast.Module) -> bool:
    futures = [s for s in module.body if isinstance(s, ast.ImportFrom) and s.module == "__future__"]
    return any(alias.name == "annotations" for statement in futures for alias in statement.names)


# By name, as a function whose body is parsed late has a class of its own.
_HANDLERS: dict[str, Callable[[Statements, Any], None]] = {
    name: method for name, method in vars(Statements).items() if name[0].isupper()
}
