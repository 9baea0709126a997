"""Attributes of values: fields, properties, methods, and the members of modules and classes."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Hashable, Iterator, Set
from typing import TYPE_CHECKING, Any

from dataflow.analysis.logic.terms import TRUE, Sort, Term
from dataflow.analysis.summaries import MUTATORS, summary_of
from dataflow.analysis.symbolic import texts
from dataflow.analysis.symbolic.aliases import LEAKED
from dataflow.analysis.symbolic.heap import class_of
from dataflow.analysis.symbolic.log import Entry, Site
from dataflow.analysis.symbolic.loops import describe_field
from dataflow.analysis.symbolic.values import (
    ABSENT,
    LEN,
    NONE,
    Const,
    Curried,
    Field,
    Func,
    Items,
    Keywords,
    Named,
    Obj,
    Origin,
    Ref,
    Role,
    Span,
    Value,
    choice,
    from_number,
    map_arms,
)
from dataflow.syntax.classes import annotated_types
from dataflow.syntax.known import (
    Class,
    Constant,
    Either,
    External,
    Function,
    Instance,
    Known,
    Live,
    Member,
    Method,
    Namespace,
    Partial,
    Property,
    options,
)
from dataflow.syntax.live import own_attributes
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import last_name

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

_SIZED = {"str": "str", "list": "list", "List": "list", "dict": "dict", "Dict": "dict", "tuple": "tuple"}
_MAX_OVERRIDES = 8
_LIVE_CONTAINERS = (list, dict, set, tuple, frozenset)


class Objects:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self.classes = machine.names.classes
        self._private: dict[str, Set[Scope | None]] = {}
        self._selectors: dict[Hashable, Any] = {}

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

    def type_of(self, obj: Obj) -> Known | None:
        """Return what is known of an object's class, and not of the object itself."""
        known = obj.known
        return Instance(Live(type(known.value)), exact=True) if isinstance(known, Live) else known

    def field(self, value: Value, name: Field, entry: Entry | None = None) -> Value:
        """Return a field of any value, with no regard to properties or errors."""
        return map_arms(value, lambda arm: self._field(arm, name, entry))

    def _field(self, value: Value, name: Field, entry: Entry | None) -> Value:
        if isinstance(value, Obj):
            return self.m.heap.read(value, name, entry)
        plain = value.items if isinstance(value, Items) else value.value if isinstance(value, Const) else None
        if name == LEN:
            if isinstance(value, Span | Keywords | Ref):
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
            value.describe = lambda: self._attribute_type(owner, field[1])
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

    def live_field(self, obj: Obj, live: Any, field: Field) -> Value | None:
        """Return what a live object holds now."""
        known = None
        if field[0] == "attr":
            known = self.m.names.live.attribute(live, field[1])
        elif field == LEN and type(live) in _LIVE_CONTAINERS:
            return Const(len(live))
        elif field[0] == "key" and type(live) is dict and all(type(key) in (str, int) for key in live):
            known = self.m.names.live.describe(live[field[1]]) if field[1] in live else None
            if known is None:
                return ABSENT
        elif field[0] == "key" and type(live) in (list, tuple) and type(field[1]) is int:
            known = self.m.names.live.describe(live[field[1]]) if -len(live) <= field[1] < len(live) else None
        value = None if known is None else self.m.variables.value_of(known)
        if value is not None:
            self.m.heap.keep(obj, field, value)
        return value

    def get(self, owner: Value, name: str, node: Hashable, *, calling: bool = False) -> Value:
        """Evaluate `owner.name`."""
        if self._is_mangled(name) and not calling:
            return self.m.unknown()
        return self.m.each(owner, lambda arm: self._get(arm, name, node, calling))

    def set(self, owner: Value, name: str, value: Value, node: Hashable) -> None:
        """Evaluate `owner.name = value`."""
        value = self.m.unknown() if self._is_mangled(name) else value
        self.m.each(owner, lambda arm: self._set(arm, name, value, node))

    def _is_mangled(self, name: str) -> bool:
        """Whether a private name may mean another attribute here than where the walk began."""
        if not name.startswith("__") or name.endswith("__"):
            return False
        users = {frame.scope.parent for frame in self.m.stack if frame.scope and frame.scope.receiver}
        return len(self._private.setdefault(name, users) | users) > 1

    def special(self, owner: Value, name: str) -> Value | None:
        """Return a visible special method of an object, bound."""
        if not isinstance(owner, Obj) or owner.immutable or not isinstance(owner.known, Instance | Live):
            return None
        members = [m for m in self.classes.members(owner.known, name) if m and any(self.m.effects.scopes_of(m))]
        return self._dispatch(owner, name, members, name) if members else None

    def member(self, owner: Value, member: Known, node: Hashable) -> Value:
        """Return what a class's member is when got through an instance."""
        return self._bind(member, owner, node)

    def _get(self, owner: Value, name: str, node: Hashable, calling: bool) -> Value:
        m = self.m
        match owner:
            case Ref():
                return self._static(owner.known, name, node)
            case Const(None):
                m.throw(TRUE, "AttributeError")
                return NONE
            case Const(Member() as member) if name in ("value", "name"):
                plain = getattr(member, name)
                return m.unknown() if isinstance(plain, tuple) else Const(plain)
            case Const(str() | int()) if name == "value":
                return owner
            case Obj():
                return self._instance(owner, name, node, calling)
        return Named(owner, name) if calling else m.unknown(m.derived(owner))

    def _static(self, known: Known, name: str, node: Hashable) -> Value:
        m = self.m
        if isinstance(known, Namespace) and m.names.defines(known.module.scope, name):
            found = m.variables.global_place(known.module.scope, name)
            return found if isinstance(found, Value) else m.heap.read(*found)
        member = m.names.live.member(known.value, name) if isinstance(known, Live) else m.names.attribute(known, name)
        if isinstance(known, External) or isinstance(member, Function | Method | Partial | Class | Namespace):
            return m.variables.value_of(member) if member else m.unknown()
        if isinstance(member, Constant) and (isinstance(known, Class) or isinstance(member.value, Member)):
            return Const(member.value)
        return m.heap.read(self._class_object(known), ("attr", name))

    def _class_object(self, known: Known) -> Obj:
        """Return the object that holds a class's own attributes."""
        if known not in self._selectors:
            obj = self._selectors[known] = Obj(Origin(Role.GIVEN, 0), ("object", known))
            if isinstance(known, Class):
                obj.label = known.scope.name
                obj.initial = lambda field: self._class_constant(known.scope, field[1], exact=True)
            elif isinstance(known, Live):
                obj.initial = lambda field: self.live_field(obj, known.value, field)
        found: Obj = self._selectors[known]
        return found

    def _class_constant(self, cls: Scope, name: str, *, exact: bool) -> Value | None:
        member = self.classes.member(cls, name)
        fixed = isinstance(member, Constant) and exact and not self.m.names.project.having("other_stores", name)
        return self.m.variables.value_of(member) if member and fixed else None

    def _instance(self, owner: Obj, name: str, node: Hashable, calling: bool) -> Value:
        m = self.m
        if name in MUTATORS and not calling:
            m.aliases.join(owner.home, LEAKED)
        if name == "__dict__":
            m.heap.clobber(owner, ("attr",))
            m.precision.exposed[owner.home] = None
        known = owner.known if calling or self._has_behaviour(name) else None
        if isinstance(known, Instance | Live):
            members = self.classes.members(known, name)
            behaviour = [b for b in members if b and all(isinstance(o, _BEHAVIOUR) for o in options(b))]
            replaced = m.names.project.having("other_stores", name) or m.names.project.having("own_stores", name)
            certain = len(behaviour) == len(members) > 0 and not self._shadowed(known, name)
            if certain and (isinstance(behaviour[0], Property) or not replaced):
                return self._dispatch(owner, name, behaviour, node)
            if behaviour and not calling:
                return self._by_name(owner, name, node, behaviour)
        elif not calling and not isinstance(known, External) and m.names.project.having("properties", name):
            return self._by_name(owner, name, node, self.classes.named(name, "properties"))
        if calling:
            kept = self._kept_callable(owner, name) if isinstance(known, Instance | Live) else None
            return kept or Named(owner, name)
        if owner.origin.role is Role.OUTSIDE:
            m.may_raise(m.derived(owner))
        if (fallback := self._fallback(owner, name)) is not None:
            return m.calls.call(fallback, [Const(name)], {}, node)
        return m.heap.read(owner, ("attr", name))

    def _has_behaviour(self, name: str) -> bool:
        project = self.m.names.project
        return not project.complete or bool(project.having("properties", name) or project.having("methods", name))

    def _shadowed(self, known: Known, name: str) -> bool:
        """Whether a live object has an attribute of its own in front of its class's method."""
        return isinstance(known, Live) and name in own_attributes(known.value)

    def _kept_callable(self, owner: Obj, name: str) -> Value | None:
        """Return a callable that an object keeps in an attribute, if anything is known of it."""
        known = owner.known
        if isinstance(known, Live):
            fixed = not self.m.effects.writers(("attr", name)) and name in own_attributes(known.value)
            return self.live_field(owner, known.value, ("attr", name)) if fixed else None
        kept = self._attribute_type(owner, name)
        if isinstance(kept, Instance):
            return self.m.heap.read(owner, ("attr", name))
        if isinstance(kept, External) and "(" not in kept.name:
            return Ref(kept)
        return None

    def _fallback(self, owner: Obj, name: str) -> Value | None:
        """Return the `__getattr__` or `__getattribute__` that answers for an attribute."""
        project = self.m.names.project
        if project.having("methods", "__getattribute__") and (hook := self.special(owner, "__getattribute__")):
            members = self.classes.members(owner.known, "__getattribute__") if owner.known else []
            scopes = [scope for member in members if member for scope in self.m.effects.scopes_of(member)]
            if not all(".__getattribute__(" in scope.text and name not in scope.text for scope in scopes):
                return hook
            self.m.notes[f"`{scopes[0].qualname}` gives attributes as they are stored"] = None
        if not project.having("methods", "__getattr__") or name.startswith("__"):
            return None
        cls, known = class_of(owner), owner.known
        if (cls and any(self.classes.assignments(cls, name))) or (
            isinstance(known, Live) and self.m.names.live.attribute(known.value, name)
        ):
            return None
        return self.special(owner, "__getattr__")

    def _by_name(self, owner: Obj, name: str, node: Hashable, members: list[Known]) -> Value:
        """Read an attribute that is a property on some visible class, which the owner may or may not be."""
        m = self.m
        plain = m.heap.read(owner, ("attr", name))
        getters = [member.getter for member in members if isinstance(member, Property)]
        if not getters or all(_only_reads(scope) for getter in getters for scope in m.effects.scopes_of(getter)):
            moving = [n for g in getters for s in m.effects.scopes_of(g) for n in _attributes_read(s)]
            if not any(m.effects.writers(("attr", read)) for read in moving):
                return plain
        site = Site((node, name), tuple(getters), text=name, position=m.position(node))
        m.heap.interfere(site)
        computed = m.unknown(m.origin(Role.WIDENED))
        claim = (
            f"`{owner.label + '.' if owner.label else ''}{name}` is a plain attribute, not the property of that name"
        )
        if len(getters) == 1 and len(m.names.project.modules) == 1:
            return choice(m.flag("is plain", owner.origin._replace(role=Role.WIDENED)), plain, computed)
        return choice(m.assumption(claim), plain, computed)

    def _overridden(self, owner: Obj, name: str, index: int) -> Term:
        """Return the condition for one of several overrides, the same for as long as the owner is the same object."""
        if (owner, name, index) not in self._selectors:
            origin = Origin(Role.GIVEN, owner.origin.time)
            self._selectors[owner, name, index] = self.m.flag(f"`{name}` is overridden", origin)
        selector: Term = self._selectors[owner, name, index]
        return selector

    def _dispatch(self, owner: Obj, name: str, members: list[Known], node: Hashable) -> Value:
        """Get whichever of some members the owner's class has."""
        if len(members) > _MAX_OVERRIDES and not any(isinstance(member, Property) for member in members):
            return Named(owner, name)
        *others, last = members
        if not others:
            return self._bind(last, owner, node)
        chosen = self._overridden(owner, name, len(others))
        return self.m.branch(
            chosen, lambda: self._bind(last, owner, node), lambda: self._dispatch(owner, name, others, node)
        )

    def _bind(self, member: Known, owner: Value, node: Hashable) -> Value:
        value_of = self.m.variables.value_of
        if isinstance(member, Property):
            return self.m.calls.call(value_of(member.getter), [owner], {}, node)
        if isinstance(member, Function | Either | External | Live):
            return Curried(value_of(member), (owner,))
        return value_of(member)

    def _set(self, owner: Value, name: str, value: Value, node: Hashable) -> Value:
        m = self.m
        if isinstance(owner, Ref) and isinstance(owner.known, Namespace):
            found = m.variables.global_place(owner.known.module.scope, name)
            if isinstance(found, tuple):
                m.heap.write(*found, value)
        elif isinstance(owner, Ref):
            m.heap.write(self._class_object(owner.known), ("attr", name), value)
        elif isinstance(owner, Func):
            m.heap.clobber(None, ("attr",))
        elif isinstance(owner, Obj):
            self._set_on_instance(owner, name, value, node)
        return NONE

    def _set_on_instance(self, owner: Obj, name: str, value: Value, node: Hashable) -> None:
        m, project = self.m, self.m.names.project
        setters: list[Known] = []
        if project.having("properties", name) or not project.complete:
            typed = isinstance(owner.known, Instance | Live)
            members = (
                self.classes.members(owner.known, name)
                if owner.known and typed
                else self.classes.named(name, "properties")
            )
            setters = [member.setter for member in members if isinstance(member, Property) and member.setter]
            if typed and len(setters) == len(members) > 0:
                m.calls.call(self._dispatch(owner, name, setters, node), [value], {}, node)
                return
        hook = self.special(owner, "__setattr__") if project.having("methods", "__setattr__") else None
        cls = class_of(owner)
        described = (
            cls is not None
            and isinstance(member := self.classes.member(cls, name), Instance)
            and any(self.classes.members(member, "__set__"))
        )
        if cls is not None and "frozen" in cls.module.outline.words:
            m.may_raise()
        if setters or hook or described:
            m.heap.keep(owner, ("attr", name), value)
            m.heap.interfere(Site((node, name), tuple(setters), "__setattr__" if hook else "", text=name), (owner,))
            value = m.unknown()
        m.heap.write(owner, ("attr", name), value)

    def _attribute_type(self, owner: Obj, name: str) -> Known | None:
        known = owner.known
        if isinstance(known, External):
            return None
        found = self.classes.attribute(known, name) if isinstance(known, Instance) else None
        return (
            found
            if isinstance(found, Instance)
            or (isinstance(found, External) and (found.is_foreign or "(" not in found.name))
            else None
        )

    def _defaults(self, owner: Obj, name: str) -> Iterator[Any]:
        """Yield the constants that an attribute starts as, if its constructor's caller says nothing."""
        cls = class_of(owner)
        for scope, _, value in self.classes.assignments(cls, name) if cls else ():
            if isinstance(value, ast.Call) and last_name(value).lower() == "field":
                value = next(
                    (k.value for k in value.keywords if k.arg == "default"), value.args[0] if value.args else None
                )
            if isinstance(value, ast.Name) and value.id in scope.defaults:
                value, scope = scope.defaults[value.id], scope.parent or scope
            elif scope.is_function and scope.name != "__init__":
                continue
            known = self.m.names.resolve(value, scope) if value else None
            if isinstance(known, Constant):
                yield known.value
            elif isinstance(known, Either):
                yield from (o.value for o in known.options if o == Constant(float("inf")) and isinstance(o, Constant))


_BEHAVIOUR = (Function, Method, Partial, Property)


def _only_reads(getter: Scope) -> bool:
    summary = summary_of(getter)
    return not summary.calls and not any(what in ("attr", "var") for what, _ in summary.writes)


def _attributes_read(getter: Scope) -> list[str]:
    return [node.attr for node in ast.walk(getter.node) if isinstance(node, ast.Attribute)]
