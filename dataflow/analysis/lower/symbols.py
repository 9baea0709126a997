"""Which variable a name means, by Python's rules of scope."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from dataflow.analysis.ir import Code, Storage, Variable

_CLOSURES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)
# The fields of other nodes than `Name` that bind a name.
_BINDING = {ast.ExceptHandler: "name", ast.MatchAs: "name", ast.MatchStar: "name", ast.MatchMapping: "rest"}
_fields: dict[type, tuple[str, ...]] = {}


class Enclosing(NamedTuple):
    """What a function sees of the scopes around it. `private` is the class that its names are mangled for."""

    cells: Mapping[str, Variable]
    private: str = ""


class Symbols:
    """The names of one body."""

    def __init__(self, code: Code, enclosing: Enclosing, parameters: Iterable[str], roots: list[Any]) -> None:
        self._code = code
        self._outer = enclosing.cells
        self.private = code.name.lstrip("_") if code.kind == "class" else enclosing.private
        # The targets of the comprehensions being lowered, which hide all else.
        self.hiding: dict[str, Variable] = {}
        self._globals: set[str] = set()
        self._shared: set[str] = set()
        if code.kind != "module":
            found = _Survey(roots, walrus_is_own=not isinstance(code.node, ast.GeneratorExp))
            self._globals = set(map(self.mangle, found.globals))
            # No function sees a class's members, and a method's body need not be parsed yet.
            self._shared = set(map(self.mangle, found.shared if code.kind == "function" else ()))
            foreign = self._globals | set(map(self.mangle, found.nonlocals))
            for name in map(self.mangle, (*parameters, *found.bound)):
                if name not in foreign and name not in code.variables:
                    code.variables[name] = self._own(name)

    def mangle(self, name: str) -> str:
        is_private = self.private and name.startswith("__") and not name.endswith("__")
        return f"_{self.private}{name}" if is_private else name

    def variable(self, name: str) -> Variable:
        name = self.mangle(name)
        if name in self._globals and name not in self.hiding:
            return global_variable(self._code, name)
        found = self.hiding.get(name) or self._code.variables.get(name) or self._outer.get(name)
        return found or global_variable(self._code, name)

    def hide(self, target: ast.expr) -> None:
        """Give a comprehension its own variables for the names in a target."""
        for node in ast.walk(target):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                name = self.mangle(node.id)
                is_shared = name in self._shared or self._code.kind != "function"
                self.hiding[name] = Variable(name, Storage.CELL if is_shared else Storage.LOCAL, self._code)

    def inside(self) -> Enclosing:
        """Return what a function that is defined here sees."""
        if not self._shared and not self.hiding and not self._globals:
            return Enclosing(self._outer, self.private)
        own = self._code.variables if self._code.kind == "function" else {}
        cells = {**self._outer, **{name: own[name] for name in self._shared if name in own}, **self.hiding}
        if self._code.kind == "function":
            cells = {name: cell for name, cell in cells.items() if name not in self._globals or name in self.hiding}
        return Enclosing(cells, self.private)

    def _own(self, name: str) -> Variable:
        if self._code.kind == "function":
            return Variable(name, Storage.CELL if name in self._shared else Storage.LOCAL, self._code)
        member = Variable(name, Storage.MEMBER, self._code)
        member.fallback = global_variable(self._code, name)
        return member


def global_variable(code: Code, name: str) -> Variable:
    """Return a variable of the module that holds some code. A builtin is one that nothing binds."""
    variables = code.top.variables
    return variables.get(name) or variables.setdefault(name, Variable(name, Storage.GLOBAL, code.top))


class _Survey:
    """The names that a body binds and declares, and those that the functions within it may use."""

    def __init__(self, roots: list[Any], *, walrus_is_own: bool) -> None:
        self.bound: list[str] = []
        self.globals: list[str] = []
        self.nonlocals: list[str] = []
        self._closures: list[Any] = []
        nodes = list(roots)
        for node in nodes:
            kind = type(node)
            if kind is ast.Name:
                if type(node.ctx) is not ast.Load:
                    self.bound.append(node.id)
            elif kind is ast.Attribute:
                nodes.append(node.value)
            elif kind is list:
                nodes += node
            elif kind is ast.NamedExpr and not walrus_is_own:
                nodes.append(node.value)
            elif kind is not ast.Constant and isinstance(node, ast.AST):
                nodes += self._parts(node)

    def _parts(self, node: Any) -> list[Any]:
        kind = type(node)
        if isinstance(node, _CLOSURES):
            self._closures.append(node)
            if isinstance(node, ast.GeneratorExp):
                self.bound += [part.target.id for part in ast.walk(node) if isinstance(part, ast.NamedExpr)]
                return []
            self.bound += [] if isinstance(node, ast.Lambda) else [node.name]
            if isinstance(node, ast.ClassDef):
                return [node.decorator_list, node.bases, node.keywords]
            return [getattr(node, "decorator_list", None), node.args.defaults, node.args.kw_defaults]
        if kind is ast.comprehension:
            return [node.iter, node.ifs]
        if kind is ast.alias:
            self.bound.append(node.asname or node.name.partition(".")[0])
        elif kind is ast.Global or kind is ast.Nonlocal:
            (self.globals if kind is ast.Global else self.nonlocals).extend(node.names)
        elif kind in _BINDING and (name := getattr(node, _BINDING[kind])):
            self.bound.append(name)
        if kind not in _fields:
            _fields[kind] = tuple(field for field in kind._fields if field not in ("ctx", "op", "ops", "annotation"))
        return [getattr(node, field, None) for field in _fields[kind]]

    @property
    def shared(self) -> set[str]:
        found: set[str] = set()
        for closure in self._closures:
            for node in ast.walk(closure):
                if isinstance(node, ast.Name):
                    found.add(node.id)
                elif isinstance(node, ast.Nonlocal):
                    found.update(node.names)
        return found
