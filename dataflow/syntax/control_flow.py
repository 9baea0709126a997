"""The control flow of a function or module, as a graph whose nodes hold its syntax."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from dataflow.graph import Graph, Kind, On, Position
from dataflow.graph.builder import DanglingEdge, GraphBuilder
from dataflow.graph.model import Origin
from dataflow.syntax import steps
from dataflow.syntax.modules import Scope, per_scope
from dataflow.syntax.trees import Def

_COMPOUND = (ast.If, ast.While, ast.For, ast.AsyncFor, ast.Try, ast.TryStar, ast.With, ast.AsyncWith, ast.Match)
_JUMPS = {ast.Break: "break", ast.Continue: "continue", ast.Return: "return", ast.Raise: "raise"}


@dataclass
class _Trap:
    """A statement that takes some kinds of jump from within it, and the edges that it has taken."""

    takes: tuple[str, ...]
    caught: dict[str, list[DanglingEdge]] = field(default_factory=dict)

    def edges(self, why: str) -> list[DanglingEdge]:
        return self.caught.get(why, [])


@per_scope
def flow_graph(scope: Scope) -> Graph:
    """Return the graph of a scope's own statements. Its `context` is the scope.

    An exception that no handler in the scope could take has an edge only if a `raise` says so.
    Code that cannot be reached has nodes too, which no edge enters.
    """
    return _Flow(scope).graph()


def recursive_flow_graph(scope: Scope, calls: Mapping[ast.AST, str]) -> Graph:
    """Return the graph of a function whose body is a loop, with a back-edge for each of its recursive `calls`.

    Each comes with the name that it calls, which in mutual recursion is another function's.
    """
    return _RecursiveFlow(scope, calls).graph()


class _Flow:
    """Each method takes the loose edges that reach a statement, and returns those that go on after it."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.module = scope.module
        self.builder = GraphBuilder(scope.qualname, self.module.position(scope.node))
        self.traps: list[_Trap] = []

    def graph(self) -> Graph:
        with self.trap(*_JUMPS.values()) as top:
            edges = self.body([DanglingEdge(self.builder.start)])
        return self.builder.finish(edges + [edge for caught in top.caught.values() for edge in caught], self.scope)

    def body(self, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        return self.block(self.scope.body, edges)

    @contextmanager
    def trap(self, *takes: str) -> Iterator[_Trap]:
        self.traps.append(_Trap(takes))
        yield self.traps[-1]
        self.traps.pop()

    def jump(self, why: str, edges: list[DanglingEdge]) -> None:
        trap = next(trap for trap in reversed(self.traps) if why in trap.takes)
        trap.caught.setdefault(why, []).extend(edges)

    def add(
        self, kind: Kind, label: str, step: object, at: ast.AST, edges: list[DanglingEdge], raises: bool = True
    ) -> str:
        node = self.builder.add(kind, label, step, self.module.position(at))
        self.builder.connect(edges, node)
        if raises and any("raise" in trap.takes for trap in self.traps[1:]):
            self.jump("raise", [DanglingEdge(node, On.RAISE, label="raises", exit="break")])
        return node

    def fork(
        self, label: str, step: object, at: ast.AST, edges: list[DanglingEdge], raises: bool = True
    ) -> tuple[list[DanglingEdge], list[DanglingEdge]]:
        node = self.add(Kind.CONDITION, label, step, at, edges, raises)
        return [DanglingEdge(node, On.TRUE, label="true")], [DanglingEdge(node, On.FALSE, label="false")]

    def first_line(self, statement: ast.stmt) -> str:
        if statement.end_lineno == statement.lineno:
            return self.module.source(statement)
        return f"{self.module.lines[statement.lineno - 1].strip()} …"

    def block(self, body: list[ast.stmt], edges: list[DanglingEdge]) -> list[DanglingEdge]:
        straight: list[ast.stmt] = []
        for statement in body:
            if isinstance(statement, (*_COMPOUND, ast.Assert)):
                edges = self.compound(statement, self.straight(straight, edges))
                straight = []
                continue
            straight.append(statement)
            if type(statement) in _JUMPS:
                edges = self.straight(straight, edges)
                straight = []
        return self.straight(straight, edges)

    def straight(self, body: list[ast.stmt], edges: list[DanglingEdge]) -> list[DanglingEdge]:
        if not body:
            return edges
        why = _JUMPS.get(type(body[-1]))
        label = "\n".join(map(self.first_line, body))
        can_raise = why != "raise" and not all(isinstance(s, ast.Break | ast.Continue | ast.Pass) for s in body)
        node = self.add(Kind.OPERATOR, label, steps.Run(tuple(body)), body[0], edges, can_raise)
        if why is None:
            return [DanglingEdge(node)]
        self.jump(why, [DanglingEdge(node, On.RAISE if why == "raise" else On.NEXT, exit="break")])
        return []

    def compound(self, statement: ast.stmt, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        match statement:
            case ast.If():
                return self.if_(statement, edges)
            case ast.While() | ast.For() | ast.AsyncFor():
                return self.loop(statement, edges)
            case ast.Try() | ast.TryStar():
                return self.finally_(statement, edges) if statement.finalbody else self.try_(statement, edges)
            case ast.With() | ast.AsyncWith():
                return self.with_(statement, statement.items, edges)
            case ast.Match():
                return self.match(statement, edges)
        assert isinstance(statement, ast.Assert)
        test = statement.test
        holds, fails = self.fork(f"assert {self.module.source(test)}", steps.Test(test, statement), statement, edges)
        self.jump("raise", fails)
        return holds

    def if_(self, statement: ast.If, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        after: list[DanglingEdge] = []
        while True:  # A long chain of `elif` would exhaust the stack.
            test = statement.test
            taken, edges = self.fork(f"if {self.module.source(test)}", steps.Test(test, statement), statement, edges)
            after += self.block(statement.body, taken)
            if len(statement.orelse) != 1 or not isinstance(statement.orelse[0], ast.If):
                return after + self.block(statement.orelse, edges)
            statement = statement.orelse[0]

    def loop(self, statement: ast.While | steps.ForNode, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        source, position = self.module.source, self.module.position(statement)
        step: object
        if isinstance(statement, ast.While):
            name = self.open_loop("while", position)
            label, step = f"while {source(statement.test)}", steps.Test(statement.test, statement)
        else:
            edges = [
                DanglingEdge(
                    self.add(Kind.OPERATOR, source(statement.iter), steps.Iterate(statement), statement, edges)
                )
            ]
            name = self.open_loop("for", position)
            label, step = f"for {source(statement.target)} in {source(statement.iter)}", steps.Advance(statement)
        inside, done = self.fork(label, step, statement, edges)
        header = inside[0].source
        if isinstance(step, steps.Test) and isinstance(step.test, ast.Constant) and step.test.value:
            done = []
        with self.trap("break", "continue") as trap:
            inside = self.block(statement.body, inside)
        self.builder.connect(inside + trap.edges("continue"), header, repeats=name)
        self.builder.close_loop(name, header, [header])
        return self.block(statement.orelse, done) + trap.edges("break")

    def open_loop(self, keyword: Origin, position: Position) -> str:
        if name := self.module.flows.get(self.scope.node, {}).get(position.line):
            return self.builder.open_loop(name, position, "flow")
        return self.builder.open_loop(f"{self.scope.qualname}/{keyword}", position, keyword)

    def try_(self, statement: ast.Try | ast.TryStar, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        if not statement.handlers:
            return self.block(statement.body, edges)
        with self.trap("raise") as trap:
            edges = self.block(statement.body, edges)
        after = self.block(statement.orelse, edges)
        raised = trap.edges("raise")
        group = isinstance(statement, ast.TryStar)
        for handler in statement.handlers:
            label = f"except {self.module.source(handler.type)}" if handler.type else "except"
            taken, raised = self.fork(label, steps.Catch(handler, group), handler, raised, raises=False)
            handled = self.block(handler.body, taken)
            if group:
                # Several handlers may each take a part of one group.
                step = steps.Catch(ast.copy_location(ast.ExceptHandler(handler.type, None, []), handler), group)
                more, handled = self.fork("more in the group", step, handler, handled, raises=False)
                raised += more
            after += handled
            if handler.type is None:
                raised = []
        self.jump("raise", raised)
        return after

    def finally_(self, statement: ast.Try | ast.TryStar, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        with self.trap(*_JUMPS.values()) as trap:
            edges = self.try_(statement, edges)
        reasons = {why: found for why, found in {"next": edges, **trap.caught}.items() if found}
        at = statement.finalbody[0]
        edges = [
            DanglingEdge(
                self.add(Kind.OPERATOR, f"finally ({why})", steps.Defer(statement, why), at, found, raises=False)
            )
            for why, found in reasons.items()
        ]
        edges = self.block(statement.finalbody, edges)
        if not reasons:
            return edges
        node = self.add(Kind.SWITCH, "end of finally", steps.Resume(statement), at, edges, raises=False)
        for why in reasons:
            if why != "next":
                self.jump(why, [DanglingEdge(node, On.CASE, why, why, "break")])
        return [DanglingEdge(node, On.CASE, "next")] if "next" in reasons else []

    def with_(
        self, statement: ast.With | ast.AsyncWith, items: list[ast.withitem], edges: list[DanglingEdge]
    ) -> list[DanglingEdge]:
        if not items:
            return self.block(statement.body, edges)
        item, text = items[0], self.module.source(items[0].context_expr)
        edges = [DanglingEdge(self.add(Kind.OPERATOR, f"with {text}", steps.Enter(item), item.context_expr, edges))]
        with self.trap("raise") as trap:
            edges = self.with_(statement, items[1:], edges)
        if raised := trap.edges("raise"):
            step = steps.Leave(item, "__exit__" if isinstance(statement, ast.With) else "__aexit__")
            swallowed, raised = self.fork(f"{text} swallows it", step, item.context_expr, raised, False)
            self.jump("raise", raised)
            edges += swallowed
        return edges

    def match(self, statement: ast.Match, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        source = self.module.source
        label = f"match {source(statement.subject)}"
        edges = [DanglingEdge(self.add(Kind.OPERATOR, label, steps.Subject(statement), statement, edges))]
        after: list[DanglingEdge] = []
        for case in statement.cases:
            label = f"case {source(case.pattern)}" + (f" if {source(case.guard)}" if case.guard else "")
            taken, edges = self.fork(label, steps.Case(statement, case), case.pattern, edges)
            after += self.block(case.body, taken)
        return after + edges


class _RecursiveFlow(_Flow):
    def __init__(self, scope: Scope, calls: Mapping[ast.AST, str]) -> None:
        super().__init__(scope)
        self.calls = calls
        self.name = self.header = ""

    def body(self, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        scope = self.scope
        self.name = self.builder.open_loop(f"{scope.qualname}/recursion", self.builder.position, "recursion")
        parameters = ", ".join(one.arg for one in scope.parameters if one.arg != scope.receiver)
        label = f"def {scope.name}({parameters})"
        self.header = self.add(Kind.OPERATOR, label, steps.Begin(scope.node), scope.node, edges)
        edges = super().body([DanglingEdge(self.header)])
        self.builder.close_loop(self.name, self.header)
        return edges

    def calls_in(self, parts: Iterable[ast.AST]) -> list[ast.Call]:
        found = (node for part in parts for node in ast.walk(part))
        return [node for node in found if isinstance(node, ast.Call) and node in self.calls]

    def recur(self, label: str, syntax: ast.stmt | ast.expr, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        """Add a node that calls the function again, and return the edge that is taken when that call returns."""
        node = self.add(Kind.CONDITION, label, steps.Recur(syntax), syntax, edges)
        others = dict.fromkeys(self.calls[call] for call in self.calls_in([syntax]))
        way = "calls itself" if self.scope.name in others else f"back by way of {', '.join(others)}"
        self.builder.connect([DanglingEdge(node, On.TRUE, label=way)], self.header, repeats=self.name)
        return [DanglingEdge(node, On.FALSE)]

    def straight(self, body: list[ast.stmt], edges: list[DanglingEdge]) -> list[DanglingEdge]:
        start = 0
        for index, statement in enumerate(body):
            if isinstance(statement, Def | ast.ClassDef) or not self.calls_in([statement]):
                continue
            edges = self.recur(self.first_line(statement), statement, super().straight(body[start:index], edges))
            start = index + 1
            if why := _JUMPS.get(type(statement)):
                result = getattr(statement, "value", None)
                result = result.value if isinstance(result, ast.Await) else result
                # Nothing is left to do after a tail call, but another function may end the recursion.
                if result is None or self.calls.get(result) != self.scope.name:
                    self.jump(why, [edge._replace(label=why, exit="break") for edge in edges])
                return []
        return super().straight(body[start:], edges)

    def add(
        self, kind: Kind, label: str, step: object, at: ast.AST, edges: list[DanglingEdge], raises: bool = True
    ) -> str:
        """A call in the head of a compound statement gets a node before that of the head."""
        head: list[ast.expr] = []
        match step:
            case steps.Test(test, statement) if not isinstance(statement, ast.While):
                head = [test]
            case steps.Iterate(statement):
                head = [statement.iter]
            case steps.Enter(item):
                head = [item.context_expr]
            case steps.Subject(statement):
                head = [statement.subject]
            case steps.Case(_, case) if case.guard:
                head = [case.guard]
        for call in self.calls_in(head):
            edges = self.recur(self.module.source(call), call, edges)
        return super().add(kind, label, step, at, edges, raises)

    def loop(self, statement: ast.While | steps.ForNode, edges: list[DanglingEdge]) -> list[DanglingEdge]:
        for call in self.calls_in([statement.test]) if isinstance(statement, ast.While) else ():
            edges = self.recur(self.module.source(call), call, edges)
        return super().loop(statement, edges)
