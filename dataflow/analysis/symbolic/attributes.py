"""Get and set attributes: fields, properties, methods, and the members of modules and classes."""

from __future__ import annotations

import ast
import sys
from collections.abc import Hashable, Set
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import TRUE, Term
from dataflow.analysis.symbolic.aliases import LEAKED
from dataflow.analysis.symbolic.construction import is_unseen
from dataflow.analysis.symbolic.heap import class_of
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.summaries import MUTATORS, summary_of
from dataflow.analysis.symbolic.values import NONE, Const, Curried, Func, Named, Obj, Origin, Ref, Value, choice
from dataflow.syntax.known import (
    Class,
    Constant,
    Either,
    External,
    Function,
    Instance,
    Known,
    Member,
    Method,
    Namespace,
    Partial,
    Property,
    options,
)
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import walk

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

_MAX_OVERRIDES = 8
_BEHAVIOUR = (Function, Method, Partial, Property)


class Attributes:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self.classes = machine.names.classes
        self._private: dict[str, Set[Scope | None]] = {}
        self._selectors: dict[Hashable, Any] = {}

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
        if "__" not in name or name.endswith("__"):
            return False
        if not name.startswith("__"):
            return name.startswith("_") and name[1].isupper()  # It is spelt out, as in `_Agent__count`.
        users = {frame.scope.parent for frame in self.m.stack if frame.scope and frame.scope.receiver}
        if any(cls and self.m.names.project.having("words", f"_{cls.name.lstrip('_')}{name}") for cls in users):
            return True
        return len(self._private.setdefault(name, users) | users) > 1

    def special(self, owner: Value, name: str) -> Value | None:
        """Return a visible special method of an object, bound."""
        if not isinstance(owner, Obj) or owner.immutable or not isinstance(owner.known, Instance):
            return None
        members = [m for m in self.classes.members(owner.known, name) if m and any(self.m.effects.scopes_of(m))]
        if not members:
            return None
        found = self._dispatch(owner, name, members, name)
        # A class that has none of its own does what its bases do, which is not seen.
        lacking = None in self.classes.members(owner.known, name)
        return choice(self._overridden(owner, name, 0), found, Named(owner, name)) if lacking else found

    def _get(self, owner: Value, name: str, node: Hashable, calling: bool) -> Value:
        m = self.m
        match owner:
            case Ref():
                return self._static(owner.known, name, calling)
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

    def _static(self, known: Known, name: str, calling: bool) -> Value:
        m = self.m
        if isinstance(known, Namespace) and m.names.defines(known.module.scope, name):
            found = m.variables.global_place(known.module.scope, name)
            return found if isinstance(found, Value) else m.heap.read(*found)
        member = m.names.attribute(known, name)
        if isinstance(known, External) and isinstance(member, External) and not calling:
            is_standard = known.name.partition(".")[0] in sys.stdlib_module_names
            if not is_standard and m.names.project.having("other_stores", name):
                return m.heap.read(self._class_object(known), ("attr", name))  # A setting that visible code changes.
        if isinstance(known, External) or isinstance(member, Function | Method | Partial | Class | Namespace):
            holder = known.scope.name if isinstance(known, Class) else str(known).rpartition(".")[2]
            value = m.variables.value_of(member) if member else m.unknown()
            return m.variables.or_patch(value, holder, name) if calling else value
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
            elif isinstance(known, External):
                obj.label = known.name
        found: Obj = self._selectors[known]
        return found

    def holds_a_class(self, obj: Obj) -> bool:
        return obj.home[0] == "object" and self._selectors.get(obj.home[1]) is obj

    def _class_constant(self, cls: Scope, name: str, *, exact: bool) -> Value | None:
        member = self.classes.member(cls, name)
        fixed = isinstance(member, Constant) and exact and not self.m.names.project.having("other_stores", name)
        return self.m.variables.value_of(member) if member and fixed and not self.m.names.is_set_by_name(cls) else None

    def _instance(self, owner: Obj, name: str, node: Hashable, calling: bool) -> Value:
        m = self.m
        if name in MUTATORS and not calling:
            m.aliases.join(owner.home, LEAKED)
        if name == "__dict__":
            m.heap.clobber(owner, ("attr",))
            m.precision.exposed[owner.home] = None
        known = owner.known if calling or self._has_behaviour(name) else None
        if isinstance(known, Instance):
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
            kept = self._kept_callable(owner, name) if isinstance(known, Instance) else None
            return kept or Named(owner, name)
        if owner.origin.role is Role.OUTSIDE:
            m.may_raise(m.derived(owner))
        else:
            m.may_misuse(owner)
        if ("attr", name) in m.precision.tracked and self._is_described(owner, name):
            return m.unknown()
        if (fallback := self._fallback(owner, name)) is not None:
            return m.calls.call(fallback, [Const(name)], {}, node)
        return m.heap.read(owner, ("attr", name))

    def _has_behaviour(self, name: str) -> bool:
        project = self.m.names.project
        return not project.complete or bool(project.having("properties", name) or project.having("methods", name))

    def _shadowed(self, known: Known, name: str) -> bool:
        """Whether something may come before the visible method: an attribute of the object's, or an unseen base."""
        return any(self._hides(cls, name) for cls in self.m.objects.classes_of(known))

    def _hides(self, cls: Scope, name: str) -> bool:
        if ("hides", name) not in cls.memo:
            bases = self.classes.ancestry(cls)
            before = takewhile(lambda base: isinstance(base, str) or name not in base.bindings, bases)
            unseen = any(map(is_unseen, before))
            stored = any(isinstance(base, Scope) and f"self.{name}" in base.module.text for base in bases)
            cls.memo["hides", name] = unseen or (
                stored
                and any(scope.is_function for scope, _, _ in self.classes.assignments(cls, name))
                and not isinstance(self.classes.member(cls, name), Property)
            )
        return bool(cls.memo["hides", name])

    def _is_described(self, owner: Obj, name: str) -> bool:
        """Whether an attribute may be a visible descriptor, which decides what is read and written."""
        hooks = [hook for hook in ("__get__", "__set__") if self.m.names.project.having("methods", hook)]
        members = (self.classes.member(cls, name) for cls in self.m.objects.classes_of(owner.known)) if hooks else ()
        return any(isinstance(m, Instance) and any(self.classes.members(m, hook)) for m in members for hook in hooks)

    def _kept_callable(self, owner: Obj, name: str) -> Value | None:
        """Return a callable that an object keeps in an attribute, if anything is known of it."""
        kept = self.m.objects.attribute_type(owner, name)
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
        if (cls := class_of(owner)) and any(self.classes.assignments(cls, name)):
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
            return self.bind(last, owner, node)
        chosen = self._overridden(owner, name, len(others))
        return self.m.branch(
            chosen, lambda: self.bind(last, owner, node), lambda: self._dispatch(owner, name, others, node)
        )

    def bind(self, member: Known, owner: Value, node: Hashable) -> Value:
        """Return what a class's member is when got through an instance."""
        value_of = self.m.variables.value_of
        if isinstance(member, Property):
            return self.m.calls.call(value_of(member.getter), [owner], {}, node)
        if isinstance(member, Function | Either | External):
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
            typed = isinstance(owner.known, Instance)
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
        bases = self.classes.ancestry(cls) if cls else ()
        validates = any(isinstance(b, Scope) and "validate_assignment" in b.module.outline.words for b in bases)
        if validates or (cls is not None and "frozen" in cls.module.outline.words):
            m.may_raise()
        if setters or hook or (validates and any(isinstance(b, Scope) and "validator" in b.text for b in bases)):
            m.heap.keep(owner, ("attr", name), value)
            m.heap.interfere(Site((node, name), tuple(setters), "__setattr__" if hook else "", text=name), (owner,))
            value = m.unknown()
        m.heap.write(owner, ("attr", name), value)


def _only_reads(getter: Scope) -> bool:
    """Whether a getter does nothing but read attributes, and variables that no function assigns."""
    summary = summary_of(getter)
    if summary.calls or any(what in ("attr", "var") for what, _ in summary.writes):
        return False
    return not any(
        isinstance(node, ast.Subscript) or (isinstance(node, ast.Name) and node.id in getter.owner(node.id).rebound)
        for node in walk(getter.body)
    )


def _attributes_read(getter: Scope) -> list[str]:
    return [node.attr for node in ast.walk(getter.node) if isinstance(node, ast.Attribute)]
