"""Make objects, and tell what is known of an object and of its fields."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import Sort
from dataflow.analysis.symbolic import texts
from dataflow.analysis.symbolic.heap import class_of
from dataflow.analysis.symbolic.log import Entry
from dataflow.analysis.symbolic.values import (
    ABSENT,
    LEN,
    NONE,
    Const,
    Field,
    Items,
    Keywords,
    Number,
    Obj,
    Origin,
    Ref,
    Span,
    Value,
    describe_field,
    from_number,
    map_arms,
)
from dataflow.syntax.classes import annotated_types
from dataflow.syntax.known import Constant, External, Instance, Known, options
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import last_name, targets

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

_SIZED = {"str": "str", "list": "list", "List": "list", "dict": "dict", "Dict": "dict", "tuple": "tuple"}


class Objects:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self.classes = machine.names.classes

    def fresh(
        self,
        key: Hashable,
        kind: str,
        initial: Callable[[Field], Value | None] | None = None,
        origin: Origin | None = None,
    ) -> Obj:
        """Return an object that is made here and now."""
        obj = Obj(origin or self.m.origin(Role.WIDENED), ("made", key), frozenset({kind}))
        obj.fresh, obj.initial = True, initial
        return obj

    def classes_of(self, known: Known | None) -> list[Scope]:
        """Return the visible classes that an instance may be of."""
        if not isinstance(known, Instance):
            return []
        return [known.cls.scope] if known.exact else self.classes.family(known.cls.scope)

    def field(self, value: Value, name: Field, entry: Entry | None = None) -> Value:
        """Return a field of any value, with no regard to properties or errors."""
        return map_arms(value, lambda arm: self._field(arm, name, entry))

    def _field(self, value: Value, name: Field, entry: Entry | None) -> Value:
        if isinstance(value, Obj):
            return self.m.heap.read(value, name, entry)
        plain = value.items if isinstance(value, Items) else value.value if isinstance(value, Const) else None
        if name == LEN:
            # What was taken for a number may be the difference of two sets, or a repeated list.
            if isinstance(value, Span | Keywords | Ref | Number):
                return from_number(self.m.containers.count(Origin(Role.WIDENED, entry.time) if entry else None))
            return Const(len(plain) if isinstance(plain, tuple | str | bytes) else 0)
        if isinstance(value, Const) and isinstance(plain, str):
            if name[0] == "pure":
                return texts.on_constant(plain, name) or self.m.unknown()
            if name[0] == "key" and isinstance(name[1], str):
                return NONE if name[1] in plain else ABSENT
        if isinstance(value, Keywords) and name[0] == "key":
            return value.named.get(name[1], ABSENT)
        if (
            isinstance(value, Items)
            and name[0] == "key"
            and type(name[1]) is int
            and -len(value.items) <= name[1] < len(value.items)
        ):
            return value.items[name[1]]
        return self.m.unknown(Origin(Role.WIDENED, entry.time) if entry else None)

    def furnish(self, value: Obj, owner: Obj, field: Field) -> None:
        """Give a field's unknown value a name, and the type and defaults that the owner's class declares."""
        value.label = describe_field(owner.label, field)
        if field[0] == "pure":
            texts.furnish(self.m, value, owner, field)
        elif field[0] == "attr":
            value.describe = lambda: self.attribute_type(owner, field[1])
            value.defaults = lambda: list(self._defaults(owner, field[1]))

    def may_be_measured(self, obj: Obj) -> bool:
        """Whether an attribute is seen to be used as a container, by its class or by the code in hand."""
        cls = class_of(obj.parent) if obj.parent else None
        scope = cls or self.m.frame.scope
        if scope is None or not self.m.names.project.complete:
            return True
        key = ("measured", obj.field)
        scope.memo[key] = (
            scope.memo[key]
            if key in scope.memo
            else bool(
                re.search(
                    rf"\.{obj.field[1]}\.(pop|remove|clear|discard)|(del|pop\()\s*[\w.]*\.{obj.field[1]}\b",
                    scope.text if cls else scope.module.text,
                )
            )
        )
        return bool(scope.memo[key])

    def annotate(self, obj: Obj, annotation: ast.expr | None, scope: Scope) -> None:
        """Trust an annotation for an object's class, and for whether a number is whole. Anything may be None."""
        names = {last_name(node) for node in annotated_types(annotation)}
        if names and names <= {"int", "bool"}:
            obj.sort = Sort.INT
        elif "float" in names:
            obj.sort = Sort.REAL
        elif len(names) == 1 and (kind := _SIZED.get(min(names))):
            obj.kinds = frozenset({kind, "none"})
        elif names:
            obj.describe = lambda: self.classes.annotated(annotation, scope)

    def set_defaults(self, obj: Obj, defaults: list[Any]) -> None:
        obj.defaults = lambda: defaults
        if any(type(default) is float and math.isfinite(default) for default in defaults):
            obj.sort = Sort.REAL

    def attribute_type(self, owner: Obj, name: str) -> Known | None:
        known = owner.known
        if isinstance(known, External):
            return None
        found = self.classes.attribute(known, name) if isinstance(known, Instance) else None
        if isinstance(found, Instance):
            return None if self._is_swapped(known, name, found) else found
        return found if isinstance(found, External) and (found.is_foreign or "(" not in found.name) else None

    def _is_swapped(self, owner: Known | None, name: str, usual: Instance) -> bool:
        """Whether a subclass or a user of a class gives its attribute an instance of some other class."""
        family, project = self.classes_of(owner), self.m.names.project
        if not family:
            return False
        key = ("swapped", name, len(family))
        if key not in family[0].memo:
            given = [known for cls in family[1:] for known in self.classes.assigned(cls, name)]
            users = [m for m in project.having("other_stores", name) if any(c.name in m.outline.words for c in family)]
            for scope in (scope for module in users for scope in module.scope.descendants()):
                for target, value in (pair for statement in scope.statements for pair in targets(statement)):
                    if value and getattr(target, "attr", "") == name and getattr(target.value, "id", "") != "self":  # type: ignore[attr-defined]
                        given.append(self.m.names.resolve(value, scope))
            family[0].memo[key] = any(
                usual.cls.scope not in self.classes.ancestry(known.cls.scope)
                for known in given
                if isinstance(known, Instance)
            )
        return bool(family[0].memo[key])

    def _defaults(self, owner: Obj, name: str) -> Iterator[Any]:
        """Yield the constants that an attribute starts as, if its constructor's caller says nothing, and any
        infinity that a method gives it."""
        cls = class_of(owner)
        for scope, _, value in self.classes.assignments(cls, name) if cls else ():
            starts = scope.name == "__init__" or not scope.is_function
            if isinstance(value, ast.Call) and last_name(value).lower() == "field":
                value = next(
                    (k.value for k in value.keywords if k.arg == "default"), value.args[0] if value.args else None
                )
            if isinstance(value, ast.Name) and value.id in scope.defaults:
                value, scope, starts = scope.defaults[value.id], scope.parent or scope, True
            elif not starts and not re.search(r"\binf\b", scope.text):
                continue
            known = self.m.names.resolve(value, scope) if value else None
            if isinstance(known, Constant) and starts:
                yield known.value
            elif known and Constant(math.inf) in options(known):
                yield math.inf
