"""Classes among the files: their bases, subclasses, members, and the types of their attributes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Protocol

from dataflow.syntax.known import (
    Class,
    Constant,
    Expression,
    External,
    Function,
    Instance,
    Known,
    Member,
    Method,
    Partial,
    Property,
    either,
    options,
)
from dataflow.syntax.modules import Project, Scope, per_scope
from dataflow.syntax.trees import GETTERS, Def, last_name, targets

_ENUMS = frozenset({"enum.Enum", "enum.StrEnum", "enum.IntEnum"})


class Resolver(Protocol):
    """What `Classes` asks of `Names`: a base or a member may be any expression."""

    def resolve(self, node: ast.expr, scope: Scope) -> Known: ...

    def lookup(self, name: str, scope: Scope) -> Known | None: ...

    def function(self, scope: Scope) -> Known: ...


class Classes:
    """Answers questions about classes. The answers are kept with each class's scope."""

    def __init__(self, project: Project, names: Resolver) -> None:
        self.project = project
        self.names = names

    def ancestry(self, cls: Scope) -> list[Scope | str]:
        """Return a class and its bases in method resolution order; one that cannot be seen is a dotted name."""
        if ("ancestry",) not in cls.memo:
            cls.memo["ancestry",] = [cls]  # Ends a cycle of bases.
            assert isinstance(cls.node, ast.ClassDef) and cls.parent is not None
            lines: list[list[Scope | str]] = []
            for node in cls.node.bases:
                base = self.names.resolve(node.value if isinstance(node, ast.Subscript) else node, cls.parent)
                for option in options(base):
                    lines.append(self.ancestry(option.scope) if isinstance(option, Class) else [_base_name(option)])
            cls.memo["ancestry",] = [cls, *_linearise([*lines, [line[0] for line in lines]])]
        found: list[Scope | str] = cls.memo["ancestry",]
        return found

    def family(self, cls: Scope) -> list[Scope]:
        """Return a class and all of its visible subclasses."""
        if ("family",) not in cls.memo:
            found = [cls]
            for base in found:
                for module in self.project.having("bases", base.name):
                    renamed = f"{base.name} as " in module.text or f"= {base.name}\n" in module.text
                    for scope in classes_in(module.scope):
                        named = renamed or base.name in map(last_name, getattr(scope.node, "bases", ()))
                        if named and scope not in found and base in self.ancestry(scope):
                            found.append(scope)
            cls.memo["family",] = found
        family: list[Scope] = cls.memo["family",]
        return family

    def related(self, left: Scope, right: Scope) -> bool:
        """Whether one object can be an instance of both."""
        return left is right or any(right in self.ancestry(member) for member in self.family(left))

    def member(self, cls: Scope, name: str, after: Scope | None = None) -> Known | None:
        """Return what a class or its bases define under `name`, methods unbound. `after` is for `super()`."""
        bases = self.ancestry(cls)
        for base in bases[bases.index(after) + 1 :] if after in bases else bases:
            if isinstance(base, Scope) and name in base.bindings:
                return self._own_member(base, name, cls)
        return None

    def members(self, owner: Known, name: str) -> list[Known | None]:
        """Return what the class of an object may define under `name`: one entry for each override."""
        if not isinstance(owner, Instance):
            return []
        cls = owner.cls.scope
        key = ("members", name, owner.exact)
        if key not in cls.memo:
            defined = self.project.having("methods", name) or self.project.having("properties", name)
            family = self.family(cls) if defined and not owner.exact else [cls]
            cls.memo[key] = list(dict.fromkeys(self.member(member, name) for member in family))
        found: list[Known | None] = cls.memo[key]
        return found

    def behaviour(self, owner: Known, name: str) -> list[Known]:
        """Return the methods, bound, and the properties that `owner.name` may be."""
        found = [option for member in self.members(owner, name) if member for option in options(member)]
        return [
            Method(member, owner) if isinstance(member, Function) else member
            for member in found
            if isinstance(member, Function | Method | Partial | Property)
        ]

    def named(self, name: str, field: str = "methods") -> list[Known]:
        """Return every visible method (or property) of that name, for an object whose class is not known."""
        found: list[Known] = []
        for module in self.project.having(field, name):
            for cls in classes_in(module.scope):
                if name in cls.bindings:
                    members = options(self._own_member(cls, name, cls))
                    found += [m for m in members if isinstance(m, Property) == (field == "properties")]
        return found

    def attribute(self, owner: Class | Instance, name: str) -> Known | None:
        """Return a method or enum member, or the type of what an instance keeps under `name`."""
        if isinstance(owner, Class):
            found = self.member(owner.scope, name)
            bases = set(self.ancestry(owner.scope))
            if found is not None and bases & _ENUMS and not isinstance(found, Function | Method | Partial | Property):
                return _enum_member(owner.scope, name, found, bases)
            return None if isinstance(found, Constant) else found
        if behaviour := self.behaviour(owner, name):
            return either(behaviour)
        kept = [option for known in self.assigned(owner.cls.scope, name) for option in options(known)]
        kept = [Instance(k.cls) if isinstance(k, Instance) else k for k in kept if k != Constant(None)]
        return either(kept) if kept and not any(isinstance(k, Constant | Expression) for k in kept) else None

    def assigned(self, cls: Scope, name: str) -> list[Known]:
        """Return what a class and its bases declare or assign as the attribute `name` of their instances."""
        key = ("assigned", name)
        if key not in cls.memo:
            cls.memo[key] = []  # Ends a cycle of attributes.
            found = []
            for scope, annotation, value in self.assignments(cls, name):
                known = self.annotated(annotation, scope) or (value and self.names.resolve(value, scope))
                found.append(known or Expression(ast.Name(name), scope))
            cls.memo[key] = found
        assigned: list[Known] = cls.memo[key]
        return assigned

    def assignments(self, cls: Scope, name: str) -> Iterator[tuple[Scope, ast.expr | None, ast.expr | None]]:
        """Yield the scope, annotation and value of each `self.name = value`, and of each field `name`."""
        for base in self.ancestry(cls):
            if isinstance(base, Scope):
                yield from _attributes(base).get(name, ())

    def annotated(self, annotation: ast.expr | None, scope: Scope) -> Known | None:
        """Return an instance of the one class that an annotation names, `None` apart."""
        named = annotated_types(annotation)
        if len(named) != 1 or last_name(named[0]) in ("Any", "object", "Callable"):
            return None
        found = self.names.resolve(named[0], scope)
        if isinstance(found, Class):
            # Anything with the right methods passes for a protocol, and a TypedDict is a plain dict.
            loose = any(str(base).endswith(("Protocol", "TypedDict")) for base in self.ancestry(found.scope))
            return None if loose else Instance(found)
        concrete = isinstance(found, External) and not found.name.startswith(("typing", "collections.abc"))
        return External(f"{found}()") if concrete and "(" not in str(found) else None

    def _own_member(self, base: Scope, name: str, cls: Scope) -> Known:
        defs = [base.child(node) for node, _ in base.bindings[name] if isinstance(node, Def)]
        getter = next((scope for scope in defs if not GETTERS.isdisjoint(scope.decorators)), None)
        setter = next((scope for scope in defs if "setter" in scope.decorators), None)
        if getter or setter:
            function = self.names.function
            return Property(
                function(getter) if getter else Expression(ast.Name(name), base), function(setter) if setter else None
            )
        value = base.bindings[name][-1].value
        if isinstance(value, ast.Call) and last_name(value) == "property":
            parts = [self.names.resolve(arg, base) for arg in (*value.args, *(k.value for k in value.keywords))]
            return Property(either(parts[:1] if value.args else parts), either(parts[1:2] if value.args else parts))
        found = self.names.lookup(name, base) or Expression(ast.Name(name), base)
        if defs and "staticmethod" in defs[-1].decorators:
            return Partial(found)
        if defs and "classmethod" in defs[-1].decorators:
            return Method(found, Class(cls))
        return found


@per_scope
def classes_in(top: Scope) -> list[Scope]:
    """Return a module's classes, at any depth."""
    return [scope for scope in top.descendants("class") if scope.is_class]


def annotated_types(annotation: ast.expr | None) -> list[ast.expr]:
    """Return the types that an annotation allows, other than `None`, without their arguments."""
    found: list[ast.expr] = []
    stack = [annotation]
    while stack:
        match node := stack.pop():
            case None | ast.Constant(value=None):
                pass
            case ast.Constant(value=str(text)):
                try:
                    stack.append(ast.parse(text, mode="eval").body)
                except (SyntaxError, ValueError):
                    found.append(node)
            case ast.BinOp():
                stack += (node.left, node.right)
            case ast.Subscript():
                parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                if last_name(node) in ("Optional", "Union"):
                    stack += parts
                elif last_name(node) in ("Annotated", "Final", "ClassVar", "Required", "NotRequired"):
                    stack += parts[:1]
                else:
                    found.append(node.value)
            case _:
                found.append(node)
    return found


def _base_name(base: Known) -> str:
    return base.name if isinstance(base, External) else "?"


@per_scope
def _attributes(cls: Scope) -> dict[str, list[tuple[Scope, ast.expr | None, ast.expr | None]]]:
    found: dict[str, list[tuple[Scope, ast.expr | None, ast.expr | None]]] = {}
    for scope in (cls, *(cls.child(s) for s in cls.statements if isinstance(s, Def))):
        for statement in scope.statements:
            annotation = getattr(statement, "annotation", None)
            pairs = [(statement.target, statement.value)] if isinstance(statement, ast.AnnAssign) else None
            for target, value in pairs or targets(statement):
                if scope is cls and isinstance(target, ast.Name):
                    found.setdefault(target.id, []).append((scope, annotation, value))
                elif isinstance(target, ast.Attribute) and getattr(target.value, "id", "") == scope.receiver:
                    found.setdefault(target.attr, []).append((scope, annotation, value))
    return found


def _enum_member(cls: Scope, name: str, value: Known, bases: set[Scope | str]) -> Known | None:
    plain = bases & {"builtins.str", "builtins.int", "enum.StrEnum", "enum.IntEnum"}
    if not plain:
        place = (*cls.module.parts[-2:], cls.qualname) if cls.module.project.complete else 0
        return Constant(Member(cls.name, value.value if isinstance(value, Constant) else (name,), name, place))
    if value == External("enum.auto()") and "enum.StrEnum" in plain:
        return Constant(name.lower())
    return value if isinstance(value, Constant) else None


def _linearise(lines: list[list[Scope | str]]) -> list[Scope | str]:
    """Merge the orders of the bases (C3), and go on by first place where they conflict."""
    order: list[Scope | str] = []
    while lines := [line for line in lines if line]:
        heads = [line[0] for line in lines]
        head = next((h for h in heads if not any(h in line[1:] for line in lines)), heads[0])
        order.append(head)
        lines = [[entry for entry in line if entry != head] for line in lines]
    return order
