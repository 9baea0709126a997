"""Describe the evaluator's values in the terms that the prover reads."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable

from dataflow.source.evaluation import objects
from dataflow.source.evaluation.conditions import ALWAYS, Condition
from dataflow.source.evaluation.evaluator import Evaluator, Model, name_node
from dataflow.source.evaluation.values import (
    Bound,
    Choice,
    Closure,
    Frame,
    Items,
    Object,
    Selector,
    Site,
    Table,
    Type,
    Unknown,
    Value,
    arms,
    constant,
)
from dataflow.syntax.known import (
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
)
from dataflow.syntax.modules import Scope
from dataflow.syntax.names import CALL

_WORD = re.compile(r"\w+")


class Describer:
    """One value has one description, so that the prover can tell which descriptions are the same object."""

    def __init__(self, evaluator: Evaluator, within: Condition = ALWAYS) -> None:
        self.ev = evaluator
        self.within = within
        self._done: dict[Hashable, Known] = {}

    def known(self, value: Value, site: Site) -> Known:
        if isinstance(value, Constant | External | Namespace):
            return value
        if value not in self._done:
            self._done[value] = self._describe(value, site)
        return self._done[value]

    def _describe(self, value: Value, site: Site) -> Known:
        match value:
            case Choice() if options := arms(value, self.within):
                return either(self.known(arm, site) for _, arm in options)
            case Closure():
                return self._function(value, site)
            case Bound(method=True):
                return Method(self.known(value.func, site), self.known(value.args[0], site))
            case Bound():
                keywords = {name: self.known(given, site) for name, given in value.keywords.items()}
                return Partial(self.known(value.func, site), tuple(self.known(a, site) for a in value.args), keywords)
            case Selector(owner=Items() | Table() as owner) if isinstance(held := self.known(owner, site), Expression):
                method = ast.copy_location(ast.Attribute(held.node, value.name, ast.Load()), held.node)
                return Expression(method, held.scope, held.captured)
            case Type():
                return Class(value.scope)
            case Object():
                return Instance(Class(value.cls.scope), value.exact)
            case Items(kind="tuple") if all(constant(i.value) and i.when is ALWAYS for i in value.items):
                return Constant(tuple(item.value.value for item in value.items))
            case Unknown() if cls := objects.declared_class(self.ev, value):
                if self.ev.names.classes.annotated(name_node(cls.scope.name), cls.frame.scope):
                    return Instance(Class(cls.scope))
        if isinstance(value, Unknown | Items | Table | Model):
            site = value.site
        node = (
            site.node
            if isinstance(site.node, ast.expr)
            else ast.copy_location(ast.Call(name_node("?"), [], []), site.node)
        )
        return Expression(node, site.frame.scope, {(site.frame.scope, CALL): self._activation(site.frame)})

    def _activation(self, frame: Frame) -> Known:
        return self._done.setdefault(frame, Constant(id(frame)))

    def _function(self, closure: Closure, site: Site) -> Known:
        scope = closure.scope
        captured: dict[tuple[Scope, str], Known] = {}
        wrappers = tuple(self.known(wrapper, site) for wrapper in closure.wrappers)
        function = self._done[closure] = Function(scope, captured, wrappers=wrappers)
        for name in dict.fromkeys(_WORD.findall(scope.text)):
            owner = scope.owner(name)
            holder = self.ev.holder(name, closure.frame)
            if owner is scope or name not in holder.vars or name in owner.rebound:
                continue
            # A module's variables are resolved by name, unless a loop or a branch chose among their values.
            # Its constants may have had other values in earlier runs of the graph; an import's fallback has not.
            imported = any(isinstance(binding.value, ast.alias) for binding in owner.bindings.get(name, ()))
            if owner.parent is None and not holder.inner and constant(holder.vars[name]) and not imported:
                continue
            if (
                holder.inner
                or owner.is_function
                or len(owner.bindings.get(name, ())) > 1
                or _is_made(holder.vars[name])
            ):
                captured[owner, CALL] = self._activation(holder)
                value = self.ev.lookup(name, holder)
                if value is not None and (not self._is_vague(value) or _is_a_given_limit(value, name, scope)):
                    captured[owner, name] = self.known(value, Site(name_node(name), holder))
        assert scope.parent is not None
        # A default such as `n=n` is how a function keeps the value of a loop's variable.
        kept = {n: v for n, v in closure.defaults.items() if not isinstance(scope.defaults[n], ast.Constant)}
        keywords = {name: self.known(value, site) for name, value in kept.items() if constant(value)}
        keywords |= {n: self.known(v, site) for n, v in kept.items() if isinstance(v, Closure | Bound | Object)}
        return Partial(function, (), keywords) if keywords else function

    def _is_vague(self, value: Value) -> bool:
        """Whether the prover does as well with the variable itself, and its own name for it."""
        options = [arm for _, arm in arms(value, self.within)]
        if len(options) > 1 and not all(isinstance(arm, Closure | Bound | Object) for arm in options):
            return True
        return not options or isinstance(options[0], Unknown | Items | Table | Model | Selector)


def _is_a_given_limit(value: Value, name: str, scope: Scope) -> bool:
    """Whether a variable holds a builder's argument that a function only compares. It is the same in every pass."""
    if not isinstance(value, Unknown) or not value.given or value.varying or value.owner is not None:
        return False
    nodes = list(ast.walk(scope.node))
    compared = {side for node in nodes if isinstance(node, ast.Compare) for side in (node.left, *node.comparators)}
    is_a_parameter = name in (one.arg for one in scope.owner(name).parameters) and value.site.text == name
    return is_a_parameter and all(node in compared for node in nodes if getattr(node, "id", None) == name)


def _is_made(value: Value) -> bool:
    return isinstance(value, Closure) and value.frame.scope.is_function


def label(value: Value, site: Site) -> str:
    """Return what a callable would be called if it were in memory: its `name`, its `__name__` or its class's."""
    if (
        isinstance(value, Bound)
        and value.method
        and objects.name_of(value) in (Constant("reply"), Constant("__call__"))
    ):
        value = value.args[0]
    if isinstance(value, Object):
        name: Value = value.attributes.get("name")
        return name.value if constant(name, str) and name.value else value.cls.scope.name
    if constant(name := objects.name_of(value), str):
        return str(name.value)
    if isinstance(value, Bound):
        return "partial"
    if isinstance(value, Unknown):
        call = value.site.node
        given = [k.value for k in call.keywords if k.arg == "name"] if isinstance(call, ast.Call) else []
        if given and isinstance(given[0], ast.Constant) and isinstance(given[0].value, str):
            return given[0].value
        return Site(call.func, site.frame).text if isinstance(call, ast.Call) else value.site.text
    return site.text
