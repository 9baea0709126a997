"""Lower a function's statements to a graph: a node for each that calls something, and for each decision.

`for`, `with`, `match`, `except` and `finally` keep their state in a stack of blocks, whose depth at each node is known
here. A `finally` clause, like the end of a `with` block, is lowered once: its block remembers how control was leaving,
and its last node goes on that way.
"""

from __future__ import annotations

import ast
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from dataflow.flows.basic_blocks import Blocks, expression, quote
from dataflow.flows.definitions import Definition
from dataflow.flows.scopes import Def, acts, bound_names, callee_name, calls, evaluated, mangled
from dataflow.flows.unsupported import IsAsk
from dataflow.graph import Graph, Kind, On
from dataflow.graph.builder import DanglingEdge, GraphBuilder

_JUMPS = ("break", "continue", "return", "raise")
_LONGEST_KEY = 60
_MENDING_UNBOUND = """
try: body
except:
    try: A.raise_if_unbound()
    except:
        A.retrace()
        raise
    raise
"""
# The statements that are more than a part of one node.
_CONTROL = (
    *(ast.If, ast.While, ast.For, ast.AsyncFor, ast.Try, ast.TryStar, ast.With, ast.AsyncWith, ast.Match),
    *(ast.Break, ast.Continue, ast.Return, ast.Raise),
)


@dataclass
class Draft:
    """A node before its code is compiled. `syntax` is what it runs of the user's; `binds` always bind, at its end."""

    body: list[ast.stmt]
    syntax: Sequence[ast.AST]
    binds: Sequence[ast.AST]
    is_step: bool
    depth: int
    opens: bool
    shape: str
    is_implied: bool
    keyword: str


@dataclass
class _Target:
    """A statement that takes some kinds of jump from within it, and the edges that it has taken."""

    takes: tuple[str, ...]
    edges: dict[str, list[DanglingEdge]] = field(default_factory=dict)


def lower(definition: Definition, name: str, is_ask: IsAsk) -> Graph:
    """Return a function's graph, whose actions are drafts."""
    return _Lowering(definition, name, is_ask).graph()


class _Lowering:
    """Each method takes the dangling edges that reach a statement, and returns those that go on after it."""

    def __init__(self, definition: Definition, name: str, is_ask: IsAsk) -> None:
        self.definition, self.name, self.is_ask = definition, name, is_ask
        self.text = definition.text
        self.builder = GraphBuilder(name, definition.position(definition.syntax), prefix=name)
        self.targets: list[_Target] = []
        self.path: list[str] = []
        self.depth = 0

    def graph(self) -> Graph:
        with self.taking(*_JUMPS) as top:
            edges = self.block(self.definition.syntax.body, [DanglingEdge(self.builder.start)])
        return self.builder.finish(edges + [edge for taken in top.edges.values() for edge in taken])

    @contextmanager
    def taking(self, *jumps: str) -> Iterator[_Target]:
        self.targets.append(_Target(jumps))
        yield self.targets[-1]
        self.targets.pop()

    @contextmanager
    def inside(self, word: str, blocks: int = 0) -> Iterator[None]:
        self.path += [word] if word else []
        self.depth += blocks
        yield
        self.depth -= blocks
        del self.path[len(self.path) - bool(word) :]

    def target_of(self, why: str) -> _Target:
        return next(target for target in reversed(self.targets) if why in target.takes)

    def jump(self, why: str, edges: list[DanglingEdge]) -> None:
        self.target_of(why).edges.setdefault(why, []).extend(edge._replace(exit="break") for edge in edges)

    def is_remembered(self, why: str) -> bool:
        """Return whether a jump from here is still under way at its next node. At its loop it is over."""
        return why != "next" and self.target_of(why).takes == _JUMPS

    def add(
        self,
        edges: list[DanglingEdge],
        word: str,
        label: str,
        at: ast.AST,
        code: Blocks,
        syntax: Sequence[ast.AST] = (),
        *,
        kind: Kind = Kind.OPERATOR,
        binds: Sequence[ast.AST] = (),
        opens: bool = False,
        is_step: bool = False,
        is_implied: bool = False,
        ends: bool = False,
    ) -> str:
        """Add a node, named by `word` and what it calls. One that `ends` has no way on but to raise."""
        called = calls(*syntax)
        names = "+".join(dict.fromkeys(map(callee_name, called)))
        if len(names) > _LONGEST_KEY:
            names = f"{names[: _LONGEST_KEY - 9]}~{zlib.crc32(names.encode()):08x}"
        key = "/".join([*self.path, f"{word}({names})" if word else f"{names}()" if names else "(...)"])
        is_step = is_step or acts(*syntax)
        draft = Draft(code.body(at), syntax, binds, is_step, self.depth, opens, code.shape, is_implied, word)
        kind = Kind.ASK if any(map(self.is_ask, called)) else kind
        node = self.builder.add(kind, label, draft, self.definition.position(at), key)
        self.builder.connect(edges, node)
        is_handled = any("raise" in target.takes for target in self.targets[1:])
        if ends or (is_handled and word not in ("break", "continue", "finally")):
            self.jump("raise", [DanglingEdge(node, On.RAISE, label="raises")])
        return node

    def fork(self, node: str) -> tuple[list[DanglingEdge], list[DanglingEdge]]:
        return [DanglingEdge(node, On.TRUE, label="true")], [DanglingEdge(node, On.FALSE, label="false")]

    def block(self, body: Sequence[ast.stmt], edges: list[DanglingEdge]) -> list[DanglingEdge]:
        quiet: list[ast.stmt] = []  # Neighbours that call nothing make one node.
        for statement in body:
            if _does_nothing(statement):
                continue
            if not isinstance(statement, _CONTROL) and not acts(statement):
                quiet.append(statement)
                continue
            edges, quiet = self.simple(quiet, edges), []
            if not edges:  # The rest cannot be reached.
                return edges
            edges = self.statement(statement, edges)
        return self.simple(quiet, edges)

    def simple(self, body: Sequence[ast.stmt], edges: list[DanglingEdge]) -> list[DanglingEdge]:
        if not body or not edges:
            return edges
        code = Blocks()
        for statement in body:
            code.statement(statement)
        label, binds = "\n".join(map(self.text, body)), [part for one in body for part in _always_bound(one)]
        return [DanglingEdge(self.add(edges, "", label, body[0], code, body, binds=binds))]

    def statement(self, statement: ast.stmt, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        match statement:
            case ast.If():
                return self.if_(statement, edges)
            case ast.While():
                return self.while_(statement, edges)
            case ast.For() | ast.AsyncFor():
                return self.for_(statement, edges)
            case ast.Try() | ast.TryStar():
                return self.finally_(statement, edges) if statement.finalbody else self.try_(statement, edges)
            case ast.With() | ast.AsyncWith():
                return self.with_(statement, statement.items, edges)
            case ast.Match():
                return self.match(statement, edges)
            case ast.Break() | ast.Continue() | ast.Return() | ast.Raise():
                return self.leave(statement, edges)
        return self.simple([statement], edges)

    def leave(
        self, statement: ast.Break | ast.Continue | ast.Return | ast.Raise, edges: list[DanglingEdge]
    ) -> list[DanglingEdge]:
        why, code = type(statement).__name__.lower(), Blocks()
        if isinstance(statement, ast.Raise):
            code.statement(statement)
        elif self.is_remembered(why):
            value = code.value(statement.value) if isinstance(statement, ast.Return) and statement.value else None
            code.emit("A.leave(why, value)", statement, why=why, value=value)
        node = self.add(edges, why, self.text(statement), statement, code, [statement], ends=why == "raise")
        if why != "raise":
            self.jump(why, [DanglingEdge(node)])
        return []

    def test(self, word: str, statement: ast.If | ast.While, edges: list[DanglingEdge]) -> str:
        code = Blocks()
        code.decide(statement.test)
        label = f"{word} {self.text(statement.test)}"
        return self.add(edges, word, label, statement, code, [statement.test], kind=Kind.CONDITION)

    def if_(self, statement: ast.If, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        after: list[DanglingEdge] = []
        while True:  # A long chain of `elif` would exhaust the stack.
            taken, edges = self.fork(self.test("if", statement, edges))
            with self.inside("if"):
                after += self.block(statement.body, taken)
            if len(statement.orelse) != 1 or not isinstance(statement.orelse[0], ast.If):
                with self.inside("else"):
                    return after + self.block(statement.orelse, edges)
            statement = statement.orelse[0]

    def while_(self, statement: ast.While, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        loop = self.builder.open_loop(f"{self.name}/while", self.definition.position(statement), "flow")
        header = self.test("while", statement, edges)
        inside, done = self.fork(header)
        is_endless = isinstance(statement.test, ast.Constant) and statement.test.value
        broken = self.passes(statement, loop, header, inside, "while")
        return self.block(statement.orelse, [] if is_endless else done) + broken

    def for_(self, statement: ast.For | ast.AsyncFor, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        is_async, items = isinstance(statement, ast.AsyncFor), statement.iter
        start, advance = Blocks(), Blocks()
        value = start.value(items)
        start.emit("A.iterate(x, line, is_async)", items, x=value, line=statement.lineno, is_async=is_async)
        node = self.add(edges, "in", self.text(items), items, start, [items], is_step=is_async, is_implied=True)

        names = [name for name, _ in bound_names(evaluated(statement.target)) if name.strip("_")]
        position = self.definition.position(statement)
        loop = self.builder.open_loop(f"{self.name}/{names[0] if names else 'for'}", position, "flow")
        text = f"{'async ' * is_async}for target in A.blocks[-1]: return True\nreturn False"
        advance.emit(text, items, target=statement.target)
        label = f"{'async ' * is_async}for {self.text(statement.target)} in {self.text(items)}"
        with self.inside("", 1):
            target, binds = [statement.target], _stored_names(statement.target)
            header = self.add(
                [DanglingEdge(node)], "for", label, statement, advance, target, kind=Kind.CONDITION, binds=binds
            )
            inside, done = self.fork(header)
            broken = self.passes(statement, loop, header, inside, "for")
        return self.block(statement.orelse, done) + broken

    def passes(
        self,
        statement: ast.While | ast.For | ast.AsyncFor,
        loop: str,
        header: str,
        edges: list[DanglingEdge],
        word: str,
    ) -> list[DanglingEdge]:
        """Lower a loop's body, close the loop, and return the edges of its `break` statements."""
        with self.taking("break", "continue") as target, self.inside(word):
            edges = self.block(statement.body, edges)
        self.builder.connect(edges + target.edges.get("continue", []), header, repeats=loop)
        self.builder.close_loop(loop, header, [header])
        return target.edges.get("break", [])

    def try_(self, statement: ast.Try | ast.TryStar, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        if not statement.handlers:
            with self.inside("try"):
                return self.block(statement.body, edges)
        with self.taking("raise") as target, self.inside("try"):
            edges = self.block(statement.body, edges)
        after = self.block(statement.orelse, edges)
        if raised := target.edges.get("raise"):
            with self.inside("", 1):
                is_group = isinstance(statement, ast.TryStar)
                after += (self.group_handlers if is_group else self.handlers)(statement.handlers, raised)
        return after

    def handlers(self, handlers: list[ast.ExceptHandler], raised: list[DanglingEdge]) -> list[DanglingEdge]:
        after: list[DanglingEdge] = []
        for handler in handlers:
            code, is_last = Blocks(), handler is handlers[-1]
            kind = code.value(handler.type) if handler.type else expression("A.anything", handler)
            name = handler.name and mangled(handler.name, self.definition.owner)
            code.emit("if A.handle(kind, name): return True", handler, kind=kind, name=name)
            code.emit("raise" if is_last else "return False", handler)
            label = f"except {self.text(handler.type)}" if handler.type else "except"
            label += f" as {handler.name}" if handler.name else ""
            syntax, opens = [handler.type] if handler.type else [], handler is handlers[0]
            node = self.add(
                raised, "except", label, handler, code, syntax, kind=Kind.CONDITION, binds=[handler], opens=opens
            )
            taken, raised = self.fork(node)
            with self.inside("except"):
                after += self.block(handler.body, taken)
        return after

    def group_handlers(self, handlers: list[ast.ExceptHandler], raised: list[DanglingEdge]) -> list[DanglingEdge]:
        """Python alone knows how to share a group out, so all the `except*` clauses are one step."""
        code = Blocks()
        (whole,) = quote("try: raise\nexcept* A: pass", handlers[0])
        assert isinstance(whole, ast.TryStar)
        whole.handlers = deepcopy(handlers)
        for call in calls(*whole.handlers):
            if not call.args and not call.keywords:
                call.func = expression("A.in_frame(func)", call, func=call.func)
        whole.handlers = [_InPlace().visit(handler) for handler in whole.handlers]
        code.emit("A.hold_on()\nwhole", handlers[0], whole=[whole])
        label = "\n".join(f"except* {self.text(handler.type)}: …" for handler in handlers if handler.type)
        return [DanglingEdge(self.add(raised, "except*", label, handlers[0], code, handlers, opens=True, is_step=True))]

    def finally_(self, statement: ast.Try | ast.TryStar, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        with self.taking(*_JUMPS) as target:
            edges = self.try_(statement, edges)
        ways = {why: found for why, found in {"next": edges, **target.edges}.items() if found}
        if not ways:
            return []
        at, code = statement.finalbody[0], Blocks()
        code.emit("if A.blocks[-1].why == 'raise': raise", statement.finalbody[-1])
        with self.inside("", 1):
            arriving = [edge for found in ways.values() for edge in found]
            node = self.add(arriving, "finally", "finally", at, Blocks(), opens=True, is_implied=True)
            with self.inside("finally"):
                edges = self.block(statement.finalbody, [DanglingEdge(node)])
            return self.go_on(edges, list(ways), "end of finally", at, code) if edges else []

    def with_(
        self, statement: ast.With | ast.AsyncWith, items: list[ast.withitem], edges: list[DanglingEdge]
    ) -> list[DanglingEdge]:
        if not items:
            return self.block(statement.body, edges)
        manager, name = items[0].context_expr, items[0].optional_vars
        is_async = isinstance(statement, ast.AsyncWith)
        enter, leave = Blocks(), Blocks()
        value = enter.value(manager)
        text = "await A.enter_async(x, line)" if is_async else "A.enter(x, line)"
        enter.emit(text, statement, x=value, line=statement.lineno)
        label = f"{'async ' * is_async}with {self.text(manager)}" + (f" as {self.text(name)}" if name else "")
        assign = enter if isinstance(name, ast.Name) else Blocks()
        if name is not None:
            assign.emit("name = A.blocks[-1].take()", name, name=name)
        binds = [name] if isinstance(name, ast.Name) else []
        edges = [DanglingEdge(self.add(edges, "with", label, manager, enter, [manager], binds=binds, is_step=True))]
        with self.taking(*_JUMPS) as target, self.inside("with", 1):
            if name is not None and assign is not enter:  # It can fail, and then the manager is told.
                edges = [DanglingEdge(self.add(edges, "as", self.text(name), name, assign, [name], is_implied=True))]
            edges = self.with_(statement, items[1:], edges)
        ways = {"next": edges, **target.edges}
        text = "await A.exit_async()" if is_async else "A.exit()"
        leave.emit(f"if not {text}: raise", statement)
        with self.inside("", 2):
            arriving = [edge for found in ways.values() for edge in found]
            return self.go_on(arriving, list(ways), "end of with", manager, leave, opens=True)

    def go_on(
        self, edges: list[DanglingEdge], ways: list[str], label: str, at: ast.AST, code: Blocks, *, opens: bool = False
    ) -> list[DanglingEdge]:
        """Add the node that leaves a block in whichever of `ways` control was leaving it."""
        ways = [why for why in ways if why != "raise"]
        code.emit("return A.go_on(remembered)", at, remembered=tuple(filter(self.is_remembered, ways)))
        kind = Kind.SWITCH if len(ways) > 1 else Kind.OPERATOR
        word = label.replace(" ", "-")
        node = self.add(edges, word, label, at, code, kind=kind, opens=opens, is_implied=True, ends=not ways)
        onward = {why: DanglingEdge(node, On.CASE, why, why) if len(ways) > 1 else DanglingEdge(node) for why in ways}
        for why, edge in onward.items():
            if why != "next":
                self.jump(why, [edge])
        return [onward["next"]] if "next" in onward else []

    def match(self, statement: ast.Match, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        code, subject = Blocks(), statement.subject
        value = code.value(subject)
        code.emit("A.match(x)", subject, x=value)
        edges = [DanglingEdge(self.add(edges, "match", f"match {self.text(subject)}", statement, code, [subject]))]
        after: list[DanglingEdge] = []
        for case in statement.cases:
            code, pattern = Blocks(), case.pattern
            (trial,) = quote("match A.blocks[-1].value:\n case 0 if True: pass\n case _: return False", pattern)
            assert isinstance(trial, ast.Match)
            trial.cases[0].pattern = pattern  # With its guard, a pattern that cannot fail may still come first.
            code.emit("trial", pattern, trial=[trial])
            code.decide(case.guard or ast.copy_location(ast.Constant(True), pattern))
            label = f"case {self.text(pattern)}" + (f" if {self.text(case.guard)}" if case.guard else "")
            syntax = [pattern, *filter(None, [case.guard])]
            with self.inside("", 1):
                binds = [] if case.guard else list(ast.walk(pattern))
                node = self.add(edges, "case", label, pattern, code, syntax, kind=Kind.CONDITION, binds=binds)
            taken, edges = self.fork(node)
            with self.inside("case"):
                after += self.block(case.body, taken)
        return after + edges


class _InPlace(ast.NodeTransformer):
    """Fits a clause to run as it is in a statement's code, where the locals are free variables."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Global | ast.Nonlocal) or (isinstance(node, ast.AnnAssign) and node.value is None):
            return ast.copy_location(ast.Pass(), node)
        if isinstance(node, ast.AnnAssign) and node.value is not None:
            node = ast.copy_location(ast.Assign([node.target], node.value), node)
        if isinstance(node, ast.expr | ast.ClassDef | Def):
            return node
        self.generic_visit(node)
        if isinstance(node, ast.ExceptHandler | ast.Try | ast.TryStar | ast.With | ast.AsyncWith):
            node.body = quote(_MENDING_UNBOUND, node, body=node.body)
        return node


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.Expr(value=ast.Constant()):
            return True
        case ast.AnnAssign(target=ast.Name(), value=None):
            return True
    return False


def _always_bound(statement: ast.stmt) -> list[ast.AST]:
    match statement:
        case ast.Assign() if not calls(*statement.targets):
            return [name for target in statement.targets for name in _stored_names(target)]
        case ast.AnnAssign():
            return _stored_names(statement.target)
        case ast.Import() | ast.ImportFrom():
            return list(statement.names)
    return [statement]


def _stored_names(target: ast.expr) -> list[ast.AST]:
    if isinstance(target, ast.Tuple | ast.List):
        return [name for part in target.elts for name in _stored_names(part)]
    return _stored_names(target.value) if isinstance(target, ast.Starred) else [target]
