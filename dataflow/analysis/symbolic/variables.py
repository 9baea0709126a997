"""Read and assign names, and turn what is known of a value into a value."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.symbolic.fates import homes_of, layout_of
from dataflow.analysis.symbolic.state import Frame
from dataflow.analysis.symbolic.summaries import MUTATORS, variable
from dataflow.analysis.symbolic.values import (
    Const,
    Curried,
    Field,
    Func,
    Items,
    Named,
    Obj,
    Origin,
    Ref,
    Value,
    choice,
    objects,
)
from dataflow.syntax.known import (
    Class,
    Constant,
    Either,
    Expression,
    External,
    Function,
    Instance,
    Known,
    Method,
    Namespace,
    Partial,
    options,
)
from dataflow.syntax.names import CALL
from dataflow.syntax.scopes import Scope

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

GIVEN = Origin(Role.GIVEN, 0)


class Variables:
    """A variable that only its own function assigns lives in the state; any other is a field on the heap."""

    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self._holders: dict[Hashable, Obj] = {}
        self._values: dict[Hashable, tuple[object, Value]] = {}

    def load(self, name: str) -> Value:
        if name in self.m.frame.shadows:
            return self.m.frame.shadows[name]
        found = self._locate(name)
        if isinstance(found, Value):
            return found
        if isinstance(found, Frame):
            return self.m.state.vars.get((found, name)) or self.m.unknown()
        return self.m.heap.read(*found)

    def store(self, name: str, value: Value) -> None:
        if name in self.m.frame.shadows:
            self.m.frame.shadows[name] = value
            return
        if self.m.repeating is self.m.frame:
            value = self.m.unknown()
        found = self._locate(name, storing=True)
        if isinstance(found, tuple):
            self.m.heap.write(*found, value)
            return
        assert isinstance(found, Frame) and found.scope is not None
        for obj in objects((value,)):
            if not obj.immutable and self._is_shared(found.scope, name):
                self.m.aliases.join(obj.home, variable(found.scope, name))
        self.m.state.vars[found, name] = value

    def global_place(self, top: Scope, name: str) -> tuple[Obj, Field] | Value:
        """Return the field that holds a module's variable, or its value if that never changes."""
        known = self.m.names.lookup(name, top)
        return self._place(top, top, name, known)

    def value_of(self, known: Known) -> Value:
        """Return the value that a description stands for."""
        match known:
            case Constant(value):
                return Items(tuple(map(Const, value))) if type(value) is tuple else Const(value)
            case Function():
                return Func(known)
            case Method():
                return Curried(self.value_of(known.func), (self.value_of(known.owner),))
            case Partial():
                keywords = {name: self.value_of(value) for name, value in known.keywords.items()}
                return Curried(self.value_of(known.func), tuple(map(self.value_of, known.args)), keywords)
            case Class() | Namespace():
                return Ref(known)
            case External(name) if "(" not in name:
                return self.m.library.variable(known)
            case Expression(ast.Name(id=name), scope, captured):
                with self.m.inside(Frame(scope, Function(scope, captured), None, 0, evaluated=False)):
                    return self.load(name)
            case Expression(ast.Attribute(value=owner, attr=name), scope, captured) if name in MUTATORS:
                return Named(self.value_of(Expression(owner, scope, captured)), name)
        key: Hashable = id(known)
        if isinstance(known, Expression):
            key = known.node, id(known.captured)
        if key not in self._values:
            self._values[key] = known, self._object(known)
        return self._values[key][1]

    def or_patch(self, value: Value, holder: str, name: str) -> Value:
        """Return a module's or class's function, or whatever visible code puts in its place by `holder.name = ...`."""
        if self.m.names.is_patched(holder, name):
            return choice(self.m.flag("is replaced"), self.m.unknown(), value)
        return value

    def _object(self, known: Known) -> Value:
        if isinstance(known, Either):
            value = self.value_of(known.options[-1])
            for option in known.options[:-1]:
                value = choice(self.m.flag("option", Origin(Role.WIDENED, 0)), self.value_of(option), value)
            return value
        obj = Obj(GIVEN, ("object", known if not isinstance(known, Expression) else known.node))
        if isinstance(known, Expression):
            obj.label = str(known)
            if isinstance(known.node, ast.Attribute):
                self.m.aliases.join(obj.home, ("attr", known.node.attr))
            elif isinstance(known.node, ast.List | ast.Dict | ast.Set):
                for target in getattr(layout_of(known.scope).parents.get(known.node), "targets", ()):
                    for home in homes_of(target, known.scope):
                        self.m.aliases.join(obj.home, home)
            return obj
        obj.known = known
        return obj

    def _locate(self, name: str, *, storing: bool = False) -> Frame | tuple[Obj, Field] | Value:
        frame = self.m.frame
        scope, function = self.m.scope, frame.function
        owner = scope.owner(name)
        home: Frame | None = frame
        while home is not None and (home.scope is not owner or not home.evaluated):
            function = home.function or function
            home = home.closure
        if home is not None and (owner.parent is not None or name in owner.bindings or name in owner.rebound):
            if not self._is_written(owner, name):
                return home
            return self._holder(home if owner.parent else owner), variable(owner, name)
        captured = function.captured if function else {}
        known = self.m.names.lookup(name, scope, captured)
        if (owner, name) in captured and not storing:
            return self.value_of(captured[owner, name])
        holder = (owner, id(captured.get((owner, CALL)))) if owner.parent else owner
        return self._place(holder, owner, name, known, storing=storing)

    def _place(
        self, holder: Hashable, owner: Scope, name: str, known: Known | None, *, storing: bool = False
    ) -> tuple[Obj, Field] | Value:
        """Return a free variable's value if it is fixed, and else its field."""
        field = variable(owner, name)
        if known is not None and not storing:
            parts = options(known)
            code = all(isinstance(part, Function | Class | Namespace | External | Partial | Method) for part in parts)
            plain = isinstance(known, Constant) or (
                isinstance(known, Instance) and len(owner.bindings.get(name, "x")) == 1
            )
            imported = isinstance(known, Expression) and isinstance(known.node, ast.Name) and known.scope is not owner
            if imported and known.scope.module is not owner.module and len(owner.bindings.get(name, "x")) == 1:  # type: ignore[attr-defined]
                return self.value_of(known)
            if (code and name not in owner.rebound) or (plain and not self._is_written(owner, name)):
                value = self.value_of(known)
                if isinstance(value, Obj):
                    value.label = value.label or name
                    self.m.aliases.join(value.home, field)
                *_, package, stem = owner.module.parts
                module = package if stem == "__init__" else stem
                return self.or_patch(value, module, name) if code and owner.parent is None else value
        return self._holder(holder), field

    def _holder(self, key: Hashable) -> Obj:
        """Return the object whose fields are the shared variables of a frame, a module or a closure."""
        if key not in self._holders:
            self._holders[key] = Obj(Origin(Role.GIVEN, key.time if isinstance(key, Frame) else 0), ("holder",))
        return self._holders[key]

    def _is_written(self, owner: Scope, name: str) -> bool:
        """Whether any function but its owner assigns a variable."""
        if owner.parent is not None:
            return name in owner.rebound
        effects = self.m.effects
        if name in owner.rebound or (
            not self.m.names.project.complete and effects.writers(("var", variable(owner, name)))
        ):
            return True
        names = self.m.names
        stored = names.project.having("other_stores", name) or "globals" in owner.module.outline.words
        return bool(stored) or names.is_set_by_name(owner)

    def _is_shared(self, scope: Scope, name: str) -> bool:
        """Whether code in another scope can name a variable."""
        if ("shared",) not in scope.memo:
            nested = (n for n in ast.walk(scope.node) if n is not scope.node and isinstance(n, _NESTED))
            has_nested = scope.parent is not None and any(word in scope.text[4:] for word in ("def ", "lambda"))
            scope.memo["shared",] = (
                {part.id for node in nested for part in ast.walk(node) if isinstance(part, ast.Name)}
                if has_nested
                else ()
            )
        return scope.parent is None or name in scope.memo["shared",]


_NESTED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
