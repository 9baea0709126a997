"""Python's scopes: which names a module, class or function binds, and where."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from dataflow.syntax.trees import Def, FunctionNode, ScopeNode, body_of, last_name, statements, targets, walk


class Source(Protocol):
    """The file that a scope is in."""

    path: str

    @property
    def text(self) -> str: ...

    @property
    def lines(self) -> list[str]: ...


S = TypeVar("S", bound=Source)


class Binding(NamedTuple):
    """One place that binds a name. `value` is the expression of a plain assignment, or an import's alias."""

    node: ast.AST
    value: ast.expr | ast.alias | None = None


class LexicalScope(Generic[S]):
    """A module, class, function or lambda, as far as its own file tells. `modules.Scope` puts it in a project."""

    def __init__(self, node: ScopeNode, module: S, parent: Self | None) -> None:
        self.node = node
        self.module = module
        self.parent: Self | None = parent
        self.name: str = getattr(node, "name", "<lambda>" if parent else "<module>")
        self.is_function = isinstance(node, FunctionNode)
        self.is_class = isinstance(node, ast.ClassDef)
        self._children: dict[ast.AST, Self] = {}

    def __repr__(self) -> str:
        return f"<Scope {self.qualname} of {self.module.path}>"

    @property
    def qualname(self) -> str:
        return f"{self.parent.qualname}.{self.name}" if self.parent and self.parent.parent else self.name

    @property
    def top(self) -> Self:
        return self.parent.top if self.parent else self

    def child(self, node: ScopeNode) -> Self:
        """Return the scope of a function, lambda or class that is defined directly in this one."""
        if node not in self._children:
            self._children[node] = type(self)(node, self.module, self)
        return self._children[node]

    @cached_property
    def body(self) -> list[ast.stmt]:
        return body_of(self.node)

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """Its own statements at every depth."""
        return list(statements(self.body))

    def descendants(self, word: str = "") -> Iterator[Self]:
        """Yield this scope, and in source order every `def` and `class` within it whose text has a word."""
        stack = [self]
        while stack:
            scope = stack.pop()
            yield scope
            inner = map(scope.child, reversed(scope._definitions))
            stack += [child for child in inner if word in child.text] if word else inner

    def around(self, line: int) -> Self:
        """Return the innermost `def` or `class` whose body holds a line, or else this scope."""
        place = bisect_right(self._definitions, line, key=lambda inner: inner.lineno)
        if place and line <= ((inner := self._definitions[place - 1]).end_lineno or 0):
            return self.child(inner).around(line)
        return self

    @cached_property
    def _definitions(self) -> list[Def | ast.ClassDef]:
        found = (statement for statement in self.statements if isinstance(statement, Def | ast.ClassDef))
        return sorted(found, key=lambda inner: inner.lineno)

    @cached_property
    def decorators(self) -> list[str]:
        return [last_name(decorator) for decorator in getattr(self.node, "decorator_list", ())]

    @cached_property
    def parameters(self) -> list[ast.arg]:
        if not isinstance(self.node, FunctionNode):
            return []
        args = self.node.args
        return [*args.posonlyargs, *args.args, *args.kwonlyargs, *filter(None, (args.vararg, args.kwarg))]

    @cached_property
    def defaults(self) -> dict[str, ast.expr]:
        if not isinstance(self.node, FunctionNode):
            return {}
        args = self.node.args
        pairs = [
            *zip(reversed(args.posonlyargs + args.args), reversed(args.defaults), strict=False),
            *zip(args.kwonlyargs, args.kw_defaults, strict=True),
        ]
        return {parameter.arg: default for parameter, default in pairs if default is not None}

    @cached_property
    def receiver(self) -> str | None:
        """The name of a method's `self` or `cls`."""
        if not (self.parent and self.parent.is_class and isinstance(self.node, Def)):
            return None
        positional = self.node.args.posonlyargs + self.node.args.args
        return positional[0].arg if positional and "staticmethod" not in self.decorators else None

    @cached_property
    def is_generator(self) -> bool:
        if not self.is_function or "yield" not in self.text:
            return False
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in walk(self.body))

    @property
    def text(self) -> str:
        """The lines that hold it: a quick way to rule out a word."""
        if isinstance(self.node, ast.Module):
            return self.module.text
        return "\n".join(self.module.lines[self.node.lineno - 1 : self.node.end_lineno])

    @cached_property
    def declared(self) -> dict[str, type[ast.stmt]]:
        """The names that it declares `global` or `nonlocal`."""
        return {name: type(s) for s in self.statements if isinstance(s, ast.Global | ast.Nonlocal) for name in s.names}

    @cached_property
    def bindings(self) -> dict[str, list[Binding]]:
        """Where it binds each name, those in `declared` included. `from m import *` binds `*`."""
        found: dict[str, list[Binding]] = {}
        for name, binding in self._bindings():
            found.setdefault(name, []).append(binding)
        return found

    @cached_property
    def rebound(self) -> dict[str, list[Self]]:
        """Its names that nested functions assign through `global` or `nonlocal`, with those functions."""
        found: dict[str, list[Self]] = {}
        if (keyword := "nonlocal" if self.parent else "global") in self.text:
            for scope in self.descendants(keyword):
                for name in scope.declared if scope is not self else ():
                    if name in scope.bindings and scope.owner(name) is self:
                        found.setdefault(name, []).append(scope)
        return found

    def owner(self, name: str) -> Self:
        """Return the scope whose variable `name` is, as seen from here; the module's if no function has it."""
        scope = self
        while scope.parent is not None:
            if scope is self or scope.is_function:
                declared = scope.declared.get(name)
                if declared is ast.Global:
                    return scope.top
                if declared is None and name in scope.bindings:
                    return scope
            scope = scope.parent
        return scope

    def _bindings(self) -> Iterator[tuple[str, Binding]]:
        for parameter in self.parameters:
            yield parameter.arg, Binding(parameter)
        for statement in self.statements:
            match statement:
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    if "overload" not in map(last_name, statement.decorator_list):
                        yield statement.name, Binding(statement)
                case ast.Import() | ast.ImportFrom():
                    for alias in statement.names:
                        yield alias.asname or alias.name.partition(".")[0], Binding(statement, alias)
                case ast.Try() | ast.TryStar():
                    yield from ((handler.name, Binding(handler)) for handler in statement.handlers if handler.name)
                case ast.Match():
                    for pattern in walk(case.pattern for case in statement.cases):
                        if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                            yield name, Binding(pattern)
                case _:
                    for target, value in targets(statement):
                        if isinstance(target, ast.Name):
                            yield target.id, Binding(statement, value)
        if ":=" in self.text:
            yield from ((n.target.id, Binding(n)) for n in walk(self.body) if isinstance(n, ast.NamedExpr))
