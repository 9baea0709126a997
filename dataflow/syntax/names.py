"""Work out what a name or an expression stands for, across the files, without running anything.

The answer holds whenever the expression is evaluated: a name with several bindings is `Either` of
them, and what depends on a run is left as an `Expression`.
"""

from __future__ import annotations

import ast
import builtins
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dataflow.graph.channels import END, START
from dataflow.syntax import limits
from dataflow.syntax.classes import Classes
from dataflow.syntax.known import (
    Captured,
    Class,
    Constant,
    Expression,
    External,
    Function,
    Instance,
    Known,
    Method,
    Namespace,
    Partial,
    either,
    options,
)
from dataflow.syntax.modules import Module, Project, Scope
from dataflow.syntax.scopes import Binding
from dataflow.syntax.trees import Def, last_name

NOTHING: Captured = {}
# Captured in place of a variable, with a value of its own for each call: it tells two closures of one factory apart.
CALL = "<call>"

# Decorators that leave a call of the function as it is.
TRANSPARENT = frozenset(
    {"staticmethod", "classmethod", "property", "setter", "abstractmethod", "override", "final", "wraps"}
)
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_READS_ARGUMENTS = (External("functools.partial"), External("builtins.float"))
_CONSTANTS: dict[str, object] = {"math.inf": math.inf, "numpy.inf": math.inf, "math.nan": math.nan}
_CONSTANTS["datetime.datetime.max"] = math.inf  # No clock gets there.
_INFINITIES = [[Constant(spelt)] for word in ("inf", "infinity") for spelt in (word, word.title(), word.upper())]
for _module in ("graph", "constants", "graph.state", "graph.graph"):
    _CONSTANTS |= {f"langgraph.{_module}.START": START, f"langgraph.{_module}.END": END}


class Names:
    """Resolves names in one project."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.classes = Classes(project, self)
        self.shared: dict[str, Any] = {}  # For what the checks of one project's files have in common.
        self._depth = self._steps = 0
        self._open: set[tuple[Scope, str]] = set()

    def resolve(self, node: ast.expr, scope: Scope, captured: Captured = NOTHING) -> Known:
        """Return what an expression stands for in a scope."""
        found = None
        self._steps = self._steps + bool(captured) if self._depth else 0
        if self._depth < limits.NAME_DEPTH and not (captured and self._steps > limits.NAME_STEPS):
            self._depth += 1
            try:
                found = self._resolve(node, scope, captured)
            finally:
                self._depth -= 1
        return found or Expression(node, scope, captured)

    def lookup(self, name: str, scope: Scope, captured: Captured = NOTHING) -> Known | None:
        """Return what a name stands for in a scope, or None if that depends on a run."""
        owner = scope.owner(name)
        if (owner, name) in captured:
            return captured[owner, name]
        if (owner, name) in self._open:
            return None
        plain = owner.parent is None or not captured
        if plain and name in owner.memo:
            cached: Known | None = owner.memo[name]
            return cached
        self._open.add((owner, name))
        try:
            found = self._variable(name, owner, NOTHING if plain else captured)
        finally:
            self._open.remove((owner, name))
        if plain:
            owner.memo[name] = found
        return found

    def attribute(self, owner: Known, name: str) -> Known | None:
        """Return what `owner.name` stands for, if it is a module's or class's member, or a method."""
        found = [self._attribute(option, name) for option in options(owner) if option != Constant(None)]
        return either(filter(None, found)) if found and all(found) else None

    def imported(self, statement: ast.AST, alias: ast.alias, module: Module) -> Known | None:
        """Return what an import statement binds."""
        if not isinstance(statement, ast.ImportFrom):
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            found = self.project.find(module, name)
            return Namespace(found) if found else External(name)
        package = statement.module or ""
        source = self.project.find(module, package, statement.level)
        inner = self.project.find(module, f"{package}.{alias.name}".lstrip("."), statement.level)
        if source is not None and source is not module and self.defines(source.scope, alias.name):
            return self.exported(source, alias.name) or (Namespace(inner) if inner else None)
        return Namespace(inner) if inner else _external(f"{package}.{alias.name}".lstrip("."))

    def exported(self, module: Module, name: str) -> Known | None:
        """Return a module's variable; as an `Expression` in that module if its value depends on a run."""
        if (module.scope, name) in self._open:
            return None
        found = self.lookup(name, module.scope)
        if found is None or isinstance(found, Expression):
            return Expression(ast.Name(name, ast.Load(), lineno=1, col_offset=0), module.scope)
        return found

    def defines(self, top: Scope, name: str) -> bool:
        return name in top.bindings or name in top.rebound or "*" in top.bindings

    def function(self, scope: Scope, captured: Captured = NOTHING) -> Known:
        """Return what a `def` binds: the function, or what visible decorators make of it."""
        found: Known = Function(scope, captured)
        for decorator in reversed(getattr(scope.node, "decorator_list", ())):
            is_own = any(isinstance(node, Def) for node, _ in scope.top.bindings.get(getattr(decorator, "id", ""), ()))
            if (last_name(decorator) in TRANSPARENT and not is_own) or scope.parent is None:
                continue
            wrapper = self.resolve(decorator, scope.parent, captured)
            made = self.result(wrapper, [found], {}) if isinstance(wrapper, Function) else None
            if isinstance(made, Function):
                found = made
            elif isinstance(found, Function):
                found = replace(found, wrappers=(*found.wrappers, wrapper))
        return found

    def result(self, callee: Known, args: list[Known], keywords: dict[str, Known]) -> Known | None:
        """Return what a call gives: an instance, a partial, or what a factory returns."""
        match callee:
            case Class():
                return Instance(callee, exact=True)
            case Method():
                return self.result(callee.func, [callee.owner, *args], keywords)
            case External("functools.partial") if args:
                return Partial(args[0], tuple(args[1:]), keywords)
            case External("builtins.float" | "decimal.Decimal") if args in _INFINITIES:
                return Constant(math.inf)
            case External():
                return External(f"{callee.name}()")
            case Function(wrappers=()) if not callee.scope.is_generator:
                captured = self.bind(callee, args, keywords)
                returns = [s.value for s in callee.scope.statements if isinstance(s, ast.Return)]
                if returns and len(returns) <= limits.FACTORY_RETURNS and isinstance(callee.scope.body[-1], ast.Return):
                    found = [self.resolve(v, callee.scope, captured) if v else Constant(None) for v in returns]
                    if not any(isinstance(option, Expression) for item in found for option in options(item)):
                        return either(found)
        return None

    def bind(self, function: Function, args: list[Known], keywords: dict[str, Known]) -> Captured:
        """Return the function's captured variables, with those parameters that it never assigns."""
        scope = function.scope
        assert isinstance(scope.node, Def | ast.Lambda) and scope.parent is not None
        given = {name: self.resolve(value, scope.parent, function.captured) for name, value in scope.defaults.items()}
        given.update(zip((p.arg for p in scope.node.args.posonlyargs + scope.node.args.args), args, strict=False))
        given.update(keywords)
        fixed = [p.arg for p in scope.parameters if len(scope.bindings[p.arg]) == 1 and p.arg not in scope.rebound]
        bound = {(scope, name): given[name] for name in fixed if name in given}
        return {**function.captured, (scope, CALL): Constant(None), **bound}

    def _resolve(self, node: ast.expr, scope: Scope, captured: Captured) -> Known | None:
        match node:
            case ast.Constant():
                return None if node.value is ... or isinstance(node.value, complex) else Constant(node.value)
            case ast.Name():
                return self.lookup(node.id, scope, captured)
            case ast.Attribute():
                return self.attribute(self.resolve(node.value, scope, captured), node.attr)
            case ast.Lambda():
                return Function(scope.child(node), captured)
            case ast.IfExp():
                return either(self.resolve(part, scope, captured) for part in (node.body, node.orelse))
            case ast.BoolOp():
                return either(self.resolve(part, scope, captured) for part in node.values)
            case ast.Tuple():
                parts = [self.resolve(part, scope, captured) for part in node.elts]
                values = tuple(part.value for part in parts if isinstance(part, Constant))
                return Constant(values) if len(values) == len(parts) else None
            case ast.UnaryOp(op=ast.USub()):
                return fold(ast.Sub(), Constant(0), self.resolve(node.operand, scope, captured))
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                left, right = (self.resolve(part, scope, captured) for part in (node.left, node.right))
                return fold(node.op, left, right)
            case ast.Call():
                callee = self.resolve(node.func, scope, captured)
                if isinstance(callee, Class | External) and callee not in _READS_ARGUMENTS:
                    return self.result(callee, [], {})
                if any(isinstance(a, ast.Starred) for a in node.args) or any(k.arg is None for k in node.keywords):
                    return None
                args = [self.resolve(arg, scope, captured) for arg in node.args]
                keywords = {str(k.arg): self.resolve(k.value, scope, captured) for k in node.keywords}
                return self.result(callee, args, keywords)
        return None

    def _variable(self, name: str, owner: Scope, captured: Captured) -> Known | None:
        places = [(owner, binding) for binding in owner.bindings.get(name, ())]
        places += [(scope, binding) for scope in owner.rebound.get(name, ()) for binding in scope.bindings[name]]
        places = [place for place in places if getattr(place[1].value, "id", None) != name] or places  # `x = x`
        if not places:
            return self._starred(name, owner)
        found = [self._binding(name, binding, scope, captured) for scope, binding in places]
        if owner.parent is None:
            found += self._shadowed(name, owner)
        if len(found) == 1 or not any(found):
            return found[0]
        unknown = Expression(ast.Name(name, ast.Load(), lineno=1, col_offset=0), owner)
        return either(option or unknown for option in found)

    def _shadowed(self, name: str, top: Scope) -> list[Known | None]:
        """Return what else a module's name may be: what a later `import *` brings, or a builtin not yet hidden."""
        nodes = [binding.node for binding in top.bindings.get(name, ())]
        last = max((getattr(node, "lineno", 0) for node in nodes), default=0)
        later = any(getattr(node, "lineno", 0) > last for node, _ in top.bindings.get("*", ()))
        if later and not isinstance(other := self._starred(name, top), External | None):
            return [other]
        unsure = hasattr(builtins, name) and not name.startswith("_") and not any(node in top.body for node in nodes)
        return [External(f"builtins.{name}")] if unsure else []

    def _starred(self, name: str, top: Scope) -> Known | None:
        """Return a name that its module does not bind: it comes from `import *`, or is a builtin."""
        unseen = None
        for statement, _ in reversed(top.bindings.get("*", ())):
            assert isinstance(statement, ast.ImportFrom)
            source = self.project.find(top.module, statement.module or "", statement.level)
            if source is None:
                unseen = unseen or _external(f"{statement.module}.{name}")
            elif self.defines(source.scope, name):
                found = self.lookup(name, source.scope)
                if found is not None or name in source.scope.bindings:
                    return self.exported(source, name)
        return External(f"builtins.{name}") if hasattr(builtins, name) else unseen

    def _binding(self, name: str, binding: Binding, scope: Scope, captured: Captured) -> Known | None:
        node, value = binding
        if isinstance(value, ast.alias):
            return self.imported(node, value, scope.module)
        if value is not None:
            return self.resolve(value, scope, captured)
        if isinstance(node, Def):
            return self.function(scope.child(node), captured)
        if isinstance(node, ast.ClassDef):
            return Class(scope.child(node))
        if not isinstance(node, ast.arg):
            return None
        if name == scope.receiver and scope.parent:
            return Class(scope.parent) if "classmethod" in scope.decorators else Instance(Class(scope.parent))
        return self.classes.annotated(node.annotation, scope.parent or scope)

    def _attribute(self, owner: Known, name: str) -> Known | None:
        match owner:
            case External():
                return _external(f"{owner.name}.{name}")
            case Namespace(module):
                found = self.exported(module, name) if self.defines(module.scope, name) else None
                inner = self.project.find(module, name, 1) if module.parts[-1] == "__init__" else None
                return found or (Namespace(inner) if inner else None)
            case Class() | Instance():
                return self.classes.attribute(owner, name)
        return None


def _external(name: str) -> Known:
    return Constant(_CONSTANTS[name]) if name in _CONSTANTS else External(name)


def fold(op: ast.operator, left: object, right: object) -> Constant | None:
    """Work out an operation on two constants, unless it raises or gives something huge."""
    if isinstance(left, Constant) and isinstance(right, Constant) and type(op) in _ARITHMETIC:
        kinds = {type(left.value), type(right.value)}
        if kinds <= {int, float} and max(abs(left.value), abs(right.value)) < 1e30:
            undefined = isinstance(op, ast.FloorDiv | ast.Mod) and not right.value
            return None if undefined else Constant(_ARITHMETIC[type(op)](left.value, right.value))
        if kinds == {str} and isinstance(op, ast.Add) and len(left.value) + len(right.value) < limits.TEXT_LENGTH:
            return Constant(left.value + right.value)
    return None
