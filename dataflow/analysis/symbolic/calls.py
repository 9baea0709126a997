"""Calls: opened, so that the callee's code is walked, or closed, so that only its possible effects count."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import TRUE, Sort
from dataflow.analysis.symbolic import construction, methods, texts
from dataflow.analysis.symbolic.containers import SIZED
from dataflow.analysis.symbolic.fates import fate_of
from dataflow.analysis.symbolic.heap import CONTENTS
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.models import Call
from dataflow.analysis.symbolic.scalars import NUMERIC, is_only
from dataflow.analysis.symbolic.sites import is_stub, orders
from dataflow.analysis.symbolic.state import Frame
from dataflow.analysis.symbolic.summaries import READERS, variable
from dataflow.analysis.symbolic.values import (
    NONE,
    Const,
    Curried,
    Func,
    Items,
    Keywords,
    Named,
    Number,
    Obj,
    Ref,
    Value,
    Var,
    arms,
    map_arms,
    objects,
)
from dataflow.syntax.known import Class, External, Function, Known
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import FunctionNode, dotted, walk

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

MAX_DEPTH = 6
_SECONDS_METHODS = ("total_seconds", "timestamp")
_METHOD_CALLERS = ("methodcaller(", "operator.methodcaller(")  # As a graph that was read from a file has them.
_CLOCK_METHODS = ("time", "monotonic")


@dataclass(frozen=True)
class Arguments:
    """`spread` are `*` and `**` operands whose contents are not known. `at_once`: the result is awaited here."""

    args: Sequence[Value]
    keywords: Mapping[str, Value]
    node: Hashable
    spread: Sequence[Value] = field(default_factory=tuple)
    at_once: bool = False

    @property
    def values(self) -> list[Value]:
        return [*self.args, *self.keywords.values(), *self.spread]


class Calls:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self.dispatched: set[Obj] = set()  # Attributes that were looked up by a computed name.
        self.suspended: dict[Obj, tuple[Site, tuple[Obj, ...]]] = {}  # Generators and coroutines.

    def call(self, callee: Value, args: Sequence[Value], keywords: Mapping[str, Value], node: Hashable) -> Value:
        return self.apply(callee, Arguments(args, keywords, node))

    def apply(self, callee: Value, given: Arguments) -> Value:
        return self.m.each(callee, lambda arm: self._apply(arm, given))

    def runs_code(self, values: Sequence[Value]) -> bool:
        """Whether a builtin that is given these values may run visible code: a callback, or a generator."""
        return bool(_callables(values)) or any(obj in self.suspended for obj in objects(values))

    def resume(self, value: Value) -> None:
        """Let whatever code is behind an iterator or awaitable run for a while."""
        for obj in objects((value,)):
            if obj in self.suspended:
                self.m.heap.interfere(*self.suspended[obj])

    def _apply(self, callee: Value, given: Arguments) -> Value:
        m = self.m
        if modelled := m.graph_library.call(callee, given):
            return modelled
        match callee:
            case Curried():
                keywords = {**callee.keywords, **given.keywords}
                return self.apply(callee.func, replace(given, args=[*callee.args, *given.args], keywords=keywords))
            case Func():
                return self._visible(callee, given)
            case Named():
                return m.each(callee.owner, lambda owner: self._method(owner, callee.name, given))
            case Ref(External(name)):
                return self._external(name, given)
            case Ref(Class() as cls):
                return construction.construct(m, cls, given)
            case Const(None):
                m.throw(TRUE, "TypeError")
                return NONE
        if hook := m.attributes.special(callee, "__call__"):
            return self.apply(hook, given)
        known = callee.known if isinstance(callee, Obj) else None
        if getattr(callee, "label", "").startswith(_METHOD_CALLERS):
            m.heap.clobber(None, (*CONTENTS, "attr", "var"))
        is_foreign = isinstance(known, External) and known.is_foreign
        name = "*" if callee in self.dispatched else "" if is_foreign else "__call__"
        result = self.closed(self.site(given, name=name), given)
        m.escapes.into_library(known.name if isinstance(known, External) else "", given.values, result)
        return result

    def _clock(self, claim: str) -> Value:
        return Number(Var("clock", Sort.REAL, self.m.origin(Role.CLOCK), claim))

    def site(self, given: Arguments, targets: Sequence[Known] = (), name: str = "", openable: bool = False) -> Site:
        node = given.node if isinstance(given.node, ast.AST) else None
        text = dotted(node) if node else self.m.walker.label
        return Site(given.node, tuple(targets), name, openable, text, self.m.position(node), node)

    def closed(self, site: Site, given: Arguments) -> Obj:
        """Note a call's possible effects, and return its result."""
        m = self.m
        values = given.values
        handed = tuple(obj for obj in objects(values) if not obj.immutable)
        if callbacks := _callables(values):
            m.heap.interfere(
                replace(site, targets=(*site.targets, *callbacks), openable=False, key=(site.key, "callback")), handed
            )
            if not site.targets:
                m.escapes.leak(handed)
        for value in values:
            self.resume(value)
        m.heap.interfere(site, handed)
        if m.loop is not None:
            m.loop.sites.setdefault(site, m.state.guard)
        if m.catching:
            m.may_raise(m.origin(Role.OUTSIDE) if m.sites.may_fail(site) else m.origin(Role.WIDENED, (site,)))
        result = Obj(m.origin(Role.OUTSIDE, (site,)), ("result", site))
        if not site.targets:
            m.escapes.given[result] = handed
        for obj in handed if site.targets else ():
            m.aliases.hold(result.home, obj.home)
        return result

    def _external(self, name: str, given: Arguments) -> Value:
        if not given.spread and (value := self.m.library.call(Call(name, given.args, given.keywords, given.node))):
            return value
        result = self.closed(self.site(given), given)
        self.m.escapes.into_library(name, given.values, result)
        if name in ("io.StringIO", "io.BytesIO", "_io.StringIO", "_io.BytesIO"):
            result.origin = self.m.derived(*given.values)
        made = External(f"{name}()")
        result.known = made if made.is_foreign or name.startswith("contextlib.") else None
        if name in ("collections.defaultdict", "collections.Counter", "collections.OrderedDict"):
            result.fresh, result.origin = True, self.m.derived(*given.values)
        return result

    def _method(self, owner: Value, name: str, given: Arguments) -> Value:
        m = self.m
        visible = bool(m.names.project.having("methods", name))
        textual = is_only(owner, {"str", "none"})
        if not given.spread and (
            name in texts.METHODS | texts.AMBIGUOUS if textual else name in texts.METHODS and not visible
        ):
            for value in given.values:
                self.resume(value)
            return texts.call(m, owner, name, [*given.args, *(m.unknown() for _ in given.keywords)], given.node)
        if name in _SECONDS_METHODS and (is_only(owner, NUMERIC) or isinstance(owner, Obj)) and not visible:
            return Number(m.operators.amount(owner))
        if not isinstance(owner, Obj):
            for obj in objects(given.values) if isinstance(owner, Func | Curried) else ():
                m.heap.clobber(obj, CONTENTS)
            return m.unknown(m.derived(owner, *given.values))
        if name in _CLOCK_METHODS and not given.values and not visible and owner.label and owner.known is None:
            return self._clock(f"`{owner.label}.{name}()` is a clock")
        if name == "model_copy" and not given.args and not visible:
            return construction.model_copy(m, owner, given)
        return self._object_method(owner, name, given, visible)

    def _object_method(self, owner: Obj, name: str, given: Arguments, visible: bool) -> Value:
        m = self.m
        builtin = is_only(owner, SIZED | {"none", "view"})
        known = None if builtin else owner.known
        foreign = known.name if isinstance(known, External) and known.is_foreign else ""
        site = self.site(given, name=name if not builtin and not foreign else "")
        if name in methods.METHODS and not given.spread:
            if not builtin and (visible or not m.names.project.complete):
                m.heap.interfere(site, (owner,) if name not in READERS else ())
            value = methods.call(m, owner, name, given.args, given.keywords, given.node)
            if value is not None or builtin:
                return value or NONE
            if name in READERS:
                result = self.closed(site, given)
                m.escapes.into_library(foreign or "builtins" * (name == "get"), (), result)
                return result
            m.may_raise(m.origin(Role.OUTSIDE))
            return Obj(m.origin(Role.OUTSIDE, (site,)), ("result", site))
        if foreign and (value := m.library.call(Call(f"{foreign}.{name}", given.args, given.keywords, given.node))):
            return value
        # The method may change the object's contents, but `reply.parse()` is no call on the loop's own list.
        if owner in self.suspended:
            m.heap.interfere(self.suspended[owner][0], tuple(objects(given.values)))
        result = self.closed(site, given)
        m.escapes.into_library(foreign, given.values, result)
        if foreign.startswith(("io.", "_io.")):
            result.origin = m.derived(owner)
        elif self._is_its_own_doing(owner, name, foreign):
            result.origin = result.origin._replace(role=Role.WIDENED, causes=frozenset())
        if not owner.immutable:
            m.heap.clobber(owner, CONTENTS, result.origin, alone=name not in methods.METHODS)
        return result

    def _is_its_own_doing(self, owner: Obj, name: str, foreign: str) -> bool:
        """Whether a queue, semaphore or event that the function made tells what was done to it, and no news."""
        if not foreign.startswith(("queue.", "threading.", "asyncio.")) or owner.home[0] not in ("result", "element"):
            return False
        if name == "is_set":
            return any(_sets_at_a_limit(statement) for statement in self.m.scope.statements)
        return name in ("empty", "full", "qsize", "acquire", "locked")

    def _visible(self, callee: Func, given: Arguments) -> Value:
        m, function = self.m, callee.function
        scope = function.scope
        deferred = scope.is_generator or (isinstance(scope.node, ast.AsyncFunctionDef) and not given.at_once)
        openable = (
            not deferred
            and all(map(_only_wraps, function.wrappers))
            and not (scope.receiver and is_stub(scope))
            and len(m.stack) <= MAX_DEPTH
            and all(frame.scope is not scope for frame in m.stack)
        )
        if openable and given.node in m.precision.opened:
            for wrapper in function.wrappers:
                m.notes[f"`@{str(wrapper).removesuffix('()')}` calls `{scope.name}` once and gives its result"] = None
            return self._open(callee, given)
        site = self.site(given, (function,), openable=openable)
        m.escapes.into_function(function, given)
        result = self.closed(site, given)
        if deferred:
            handed = tuple(obj for obj in objects(given.values) if not obj.immutable)
            self.suspended[result] = site, handed
            if not given.at_once:
                m.escapes.leak(handed)
        elif not function.wrappers and scope.parent is not None:
            m.objects.annotate(result, getattr(scope.node, "returns", None), scope.parent)
        return result

    def _open(self, callee: Func, given: Arguments) -> Value:
        m = self.m
        frame = Frame(callee.function.scope, callee.function, callee.closure, m.now())
        m.may_reject(*given.spread)  # They may not fit its parameters.
        bound = self._bind(callee, given)
        with m.inside(frame):
            for name, value in bound.items():
                m.variables.store(name, value)
            earlier = len(m.raised)
            result = m.walker.walk_function()
        for state in m.raised[earlier:] if isinstance(callee.function.scope.node, ast.AsyncFunctionDef) else ():
            state.error = state.error and map_arms(state.error, _out_of_a_coroutine)
        return result

    def _bind(self, callee: Func, given: Arguments) -> dict[str, Value]:
        """Return the value of each parameter."""
        m, scope = self.m, callee.function.scope
        assert isinstance(scope.node, FunctionNode)
        signature = scope.node.args
        positional = [parameter.arg for parameter in signature.posonlyargs + signature.args]
        named = {parameter.arg for parameter in signature.args + signature.kwonlyargs}
        bound = dict(zip(positional, given.args, strict=False))
        bound.update((name, value) for name, value in given.keywords.items() if name in named)
        extra = {name: value for name, value in given.keywords.items() if name not in named}
        if not given.spread:
            if signature.vararg:
                bound[signature.vararg.arg] = Items(tuple(given.args[len(positional) :]))
            if signature.kwarg:
                items = {("key", name): value for name, value in extra.items()}
                handed_on = _only_spread(scope, signature.kwarg.arg)
                bound[signature.kwarg.arg] = (
                    Keywords(extra) if handed_on else m.containers.mapping(signature.kwarg, items)
                )
        for parameter in scope.parameters:
            if parameter.arg not in bound:
                default = None if given.spread else self._default(callee, parameter.arg)
                if default is None and not given.spread:
                    m.may_raise()
                if isinstance(default, Obj) and isinstance(scope.defaults.get(parameter.arg), ast.List | ast.Dict):
                    # Each later call has the same one.
                    changed = fate_of(m.effects, scope, variable(scope, parameter.arg)).changed
                    m.escapes.leak([default] if changed else [])
                bound[parameter.arg] = default or m.containers.element(Items(tuple(given.values)))
        return bound

    def _default(self, callee: Func, name: str) -> Value | None:
        m, function = self.m, callee.function
        scope = function.scope
        if name in callee.defaults or name not in scope.defaults or scope.parent is None:
            return callee.defaults.get(name)
        return m.variables.value_of(m.names.resolve(scope.defaults[name], scope.parent, function.captured))


def _callables(values: Sequence[Value]) -> list[Function]:
    found = []
    for arm in (arm for value in values for arm in arms(value)):
        if isinstance(arm, Func):
            found.append(arm.function)
        elif isinstance(arm, Curried | Items):
            found += _callables([arm.func] if isinstance(arm, Curried) else arm.items)
    return found


def _sets_at_a_limit(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or not orders(statement.test):
        return False
    return any(isinstance(node, ast.Attribute) and node.attr == "set" for node in walk(statement.body))


def _only_wraps(wrapper: Known) -> bool:
    """Whether a decorator is a library's, and no cache: most just trace or register the function."""
    return isinstance(wrapper, External) and not any(
        word in wrapper.name.lower() for word in ("cache", "memo", "retry", "backoff", "context", "dispatch")
    )


def _only_spread(scope: Scope, name: str) -> bool:
    nodes = list(walk(scope.body))
    spread = {node.value for node in nodes if isinstance(node, ast.keyword) and node.arg is None}
    nested = any(isinstance(node, FunctionNode) for node in nodes)
    return not nested and all(node in spread for node in nodes if isinstance(node, ast.Name) and node.id == name)


def _out_of_a_coroutine(error: Value) -> Value:
    is_stop = isinstance(error, Ref) and error.known == External("builtins.StopIteration")
    return Ref(External("builtins.RuntimeError")) if is_stop else error
