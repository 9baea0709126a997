"""The evaluator's state: the condition for being where it is, the frames of modules, and its limits."""

from __future__ import annotations

import ast
import builtins
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from contextlib import contextmanager
from typing import Any, Protocol

from dataflow.errors import SourceError
from dataflow.source.evaluation.conditions import ALWAYS, NEVER, Condition, decided, undecided
from dataflow.source.evaluation.importers import writers_of
from dataflow.source.evaluation.values import (
    Arguments,
    Bound,
    Choice,
    Closure,
    Frame,
    Import,
    Items,
    Jumps,
    Object,
    Selector,
    Site,
    Table,
    Type,
    Unknown,
    Value,
    arms,
    choose,
    constant,
)
from dataflow.syntax import limits
from dataflow.syntax.known import Constant, External, Namespace
from dataflow.syntax.modules import Module, Scope
from dataflow.syntax.names import Names
from dataflow.syntax.trees import Def, dotted


class Model:
    """An object of a library that a front end understands."""

    site: Site

    def call(self, evaluator: Evaluator, method: str, arguments: Arguments) -> Value:
        """Return the result of a method, or None if it is not known."""
        return None

    def copied(self, site: Site) -> Value:
        """Return a copy of it, or None if that is not known."""
        return None

    def attribute(self, name: str) -> Value:
        """Return what it keeps under a name, or None if that is not known."""
        return None

    def assign(self, evaluator: Evaluator, name: str, value: Value) -> None:
        """Take note of a new value for an attribute."""

    def escape(self, site: Site) -> None:
        """Take note that code which is not followed can change it."""


class Library(Protocol):
    """What a front end knows of one library. Its `packages` are never read, even if they are among the files."""

    packages: tuple[str, ...]
    words: Set[str]  # A function that has none of these builds nothing by itself.

    def constant(self, name: str) -> Value:
        """Return the value of a dotted name, or None."""

    def call(self, evaluator: Evaluator, name: str, arguments: Arguments) -> Value:
        """Return the result of calling a dotted name, or None."""

    def adopt(self, evaluator: Evaluator, owner: Unknown, method: str, arguments: Arguments) -> Value:
        """Return the result of a method of an unknown object that may be the library's, or None."""


class Evaluator(ABC):
    """`path` is the condition for the current statement to run, and `repeating` counts loops of unknown length."""

    def __init__(self, names: Names, libraries: Iterable[Library]) -> None:
        self.names = names
        self.libraries = list(libraries)
        self.path = ALWAYS
        self.raised = NEVER
        self.repeating = 0
        self.steps = 0
        self.late = False
        self.given_up: list[Site] = []
        self.stack: list[Scope] = []
        self.loops: list[Jumps] = []
        self.entered: Counter[Scope] = Counter()
        self.closures: dict[Scope, Closure] = {}
        self.types: dict[Scope, Type] = {}
        self.returned: set[tuple[Model, Scope]] = set()  # Each with a function that has given it to its caller.
        self.memo: dict[Hashable, Any] = {}
        self._modules: dict[Scope, Frame] = {}
        self._executed: set[Scope] = set()
        self._packages = {package for library in self.libraries for package in library.packages}

    @abstractmethod
    def value(self, node: ast.expr, frame: Frame) -> Value: ...

    @abstractmethod
    def run(self, body: list[ast.stmt], frame: Frame) -> None: ...

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str, site: Site) -> Value: ...

    @abstractmethod
    def define(self, node: Def | ast.Lambda, frame: Frame) -> Value: ...

    @abstractmethod
    def holds_model(self, value: Value) -> bool: ...

    @abstractmethod
    def forget(self, container: Items | Table, site: Site) -> None:
        """Take a container to hold anything from now on."""

    def unknown(self, site: Site, *sources: Value) -> Unknown:
        """Return a new unknown that was computed from some values."""
        parts = [arm for source in sources for _, arm in arms(source) if isinstance(arm, Unknown)]
        return Unknown(site, self.repeating > 0 or any(p.varying for p in parts), any(p.given for p in parts))

    def derived(self, site: Site, operation: Hashable, *sources: Value) -> Unknown:
        """Return the unknown result of a pure operation: the same one whenever it is repeated."""
        key = (operation, *sources)
        if key not in self.memo:
            found = self.memo[key] = self.unknown(site, *sources)
            found.varying = any(isinstance(arm, Unknown) and arm.varying for s in sources for _, arm in arms(s))
        result: Unknown = self.memo[key]
        return result

    def narrow(self, value: Value) -> Value:
        """Return a value without the arms that the path rules out."""
        if not isinstance(value, Choice):
            return value
        kept = [(when, arm) for when, arm in value.arms if when & self.path is not NEVER]
        return value if len(kept) == len(value.arms) else choose(kept)

    def each(self, value: Value, action: Callable[[Value], Value], site: Site) -> Value:
        """Apply an action to each arm of a value, under the arm's condition. None stands for an unknown result."""
        if not isinstance(value, Choice):
            return action(value) or self.unknown(site, value)
        options = arms(value, self.path)
        if len(options) > limits.CHOICE_ARMS:
            self.escape([value], site)
            return self.unknown(site, value)
        results, after = [], NEVER
        for self.path, arm in options:
            result = action(arm) or self.unknown(site, arm)
            results.append((self.path, result))
            after |= self.path
        self.path = after
        return choose(results) or self.unknown(site, value)

    def updated(self, old: Value, new: Value, created_when: Condition) -> Value:
        """Return what a place holds after a write on this path, if it has existed since `created_when`."""
        if old is None or created_when.implies(self.path):
            return new
        found = choose([(self.path, new), (~self.path, old)])
        if isinstance(found, Choice) and sum(when.weight for when, _ in found.arms) > 4 * limits.WIDENING_PATHS:
            site = Site(name_node("a choice"), self.frame_of(self.stack[-1].top)) if self.stack else None
            return self._with_fresh_conditions(found, site) if site else found
        return found

    def _with_fresh_conditions(self, value: Choice, site: Site) -> Value:
        """Return the same arms under new, plain conditions; or an unknown, if nothing is known of most."""
        if self.holds_model(value):
            return value
        if len(value.arms) > limits.WIDENED_ARMS:
            return self.unknown(site, value)
        options, rest = [], ALWAYS
        for when, arm in value.arms[:-1]:
            options.append((rest & self.question(when, site), arm))
            rest &= ~self.question(when, site)
        return choose([*options, (rest, value.arms[-1][1])])

    def truth(self, value: Value, site: Site) -> Condition:
        """Return the condition for a value to be true. An intricate one becomes a test of its own."""
        found = self._truth(value, site)
        if found.weight <= limits.WIDENING_PATHS:
            return found
        if self.path.implies(found) or self.path & found is NEVER:
            return decided(self.path.implies(found))
        return self.question(found, site)

    def _truth(self, value: Value, site: Site) -> Condition:
        match value:
            case Constant():
                return decided(value.value)
            case Choice():
                found = NEVER
                for when, arm in value.arms:
                    found |= when & self.truth(arm, site)
                return found
            case Items() | Table():
                found = NEVER
                for item in value.items if isinstance(value, Items) else value.entries.values():
                    found |= item.when & (self.question(item, site) if item.many else ALWAYS)
                return found
            case Unknown():
                return self.question(value, site)
            case External(name) if name.endswith("TYPE_CHECKING"):
                return ALWAYS
            case External():
                return self.question(value, site)
        return ALWAYS

    def simplify(self, since: Condition, site: Site) -> None:
        """Keep the path small: if it has grown intricate, forget what it has added to an earlier one."""
        if self.path.weight > since.weight + limits.WIDENING_PATHS:
            self.path = since & self.question(self.path, site)

    def fail(self) -> None:
        """End the path with an exception."""
        if self.raised.weight <= limits.WIDENING_PATHS:
            self.raised |= self.path
        self.path = NEVER

    def question(self, key: Hashable, site: Site) -> Condition:
        """Return an undecided condition: the same one for the same key."""
        if ("?", key) not in self.memo:
            self.memo["?", key] = undecided(site.text, site.position)
        found: Condition = self.memo["?", key]
        return found

    def escape(self, values: Iterable[Value], site: Site, *, containers_too: bool = False) -> None:
        """Note that code which is not followed has these values."""
        values = self.reachable(values, deep=containers_too)
        # A `def` that uses a model is evaluated in its own right, but a lambda is not.
        lambdas = (one for one in values if isinstance(one, Closure) and isinstance(one.scope.node, ast.Lambda))
        for value in self.reachable((named for one in lambdas for named in self._named_by(one)), deep=False):
            if isinstance(value, Model):
                value.escape(site)
        for value in values:
            if isinstance(value, Model):
                value.escape(site)
            elif containers_too and isinstance(value, Items | Table):
                self.forget(value, site)

    def _named_by(self, closure: Closure) -> Iterator[Value]:
        """Yield what the dotted names in a function stand for so far, without evaluating anything."""
        nodes = [node for node in ast.walk(closure.scope.node) if isinstance(node, ast.Name | ast.Attribute)]
        prefixes = {node.value for node in nodes if isinstance(node, ast.Attribute)}
        for first, *rest in (dotted(node).split(".") for node in nodes if node not in prefixes):
            if first and first not in closure.scope.bindings:
                found = self.holder(first, closure.frame).vars.get(first)
                for name in rest:
                    found = found.attributes.get(name) if isinstance(found, Object) else found
                yield found

    def reachable(self, values: Iterable[Value], *, deep: bool = True) -> list[Value]:
        """Return the values, and what their containers hold; if `deep`, what their objects hold too."""
        found = list({id(value): value for value in values}.values())
        seen = set(map(id, found))
        for value in found:
            inner: Iterable[Value] = ()
            match value:
                case Choice():
                    inner = [arm for _, arm in value.arms]
                case Items():
                    inner = [item.value for item in value.items]
                case Table():
                    inner = [item.value for item in value.entries.values()]
                case Selector(owner=Model()):
                    inner = (value.owner,)
                case Bound(func=Selector()) if not deep:
                    inner = (value.func,)
                case Bound() if deep:
                    inner = (value.func, *value.args, *value.keywords.values())
                case Object():
                    inner = (*(value.attributes.values() if deep else ()), value.base)
            for part in inner:
                if id(part) not in seen:
                    seen.add(id(part))
                    found.append(part)
        return found

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Evaluate something that does not depend on the current path, with limits of its own."""
        saved = self.path, self.raised, self.repeating, self.steps, self.loops
        self.path, self.raised, self.repeating, self.steps, self.loops = ALWAYS, NEVER, 0, 0, []
        try:
            yield
        finally:
            self.path, self.raised, self.repeating, self.steps, self.loops = saved

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Evaluate code that runs many times, long after the build. What it finds in objects may have changed."""
        saved, self.late = self.late, True
        try:
            yield
        finally:
            self.late = saved

    def is_final(self, attribute: str, value: Value) -> bool:
        """Whether an attribute keeps a value that its constructor gave it."""
        project = self.names.project
        plain = any(isinstance(arm, Constant) for _, arm in arms(value))
        return not plain or not (project.having("own_stores", attribute) or project.having("other_stores", attribute))

    def frame_of(self, scope: Scope) -> Frame:
        """Return the one frame of a module, or a frame without values for any other scope."""
        if scope not in self._modules:
            self._modules[scope] = Frame(scope, self.frame_of(scope.parent) if scope.parent else None)
        return self._modules[scope]

    def execute(self, top: Scope) -> None:
        """Evaluate a module's statements, unless that has begun already."""
        if top not in self._executed:
            self._executed.add(top)
            self.entered[top] += 1
            with self.isolated():
                stack, self.stack = self.stack, [top]
                try:
                    for statement in top.body:
                        self.path = ALWAYS  # Whatever imports the module finds it run to its end.
                        self.run([statement], self.frame_of(top))
                finally:
                    self.stack = stack

    def holder(self, name: str, frame: Frame) -> Frame:
        """Return the frame whose variable `name` is."""
        owner = frame.scope.owner(name)
        current: Frame | None = frame
        while current is not None:
            if (name in current.vars) if current.inner else (current.scope is owner):
                return current
            current = current.parent
        return self.frame_of(owner)

    def lookup(self, name: str, frame: Frame) -> Value:
        """Return a variable's value, or None if it has none that can be known."""
        holder = self.holder(name, frame)
        scope = holder.scope
        if name not in holder.vars and holder is self._modules.get(scope):
            self._load(name, holder)
        if name not in holder.vars and scope.is_class and holder.parent:
            return self.lookup(name, holder.parent)
        found = holder.vars.get(name)
        if isinstance(found, Import):
            found = holder.vars[name] = self.imported(found.statement, found.alias, scope.module)
        stored = scope.parent is None and constant(found) and self.names.project.having("other_stores", name)
        rebound = name in scope.rebound and (constant(found) if scope.parent is None else self.late and not holder.late)
        if stored or rebound:
            return None  # Some function may have changed it by now.
        is_open = isinstance(found, Items | Table) or (
            isinstance(found, Closure) and self.names.project.having("other_stores", name)
        )
        return None if scope.parent is None and is_open and self._is_changed_elsewhere(name, scope) else found

    def _is_changed_elsewhere(self, name: str, top: Scope) -> bool:
        """Whether a file that has not been evaluated may change a global, as plug-ins do a registry."""
        if ("writers", top, name) not in self.memo:
            self.memo["writers", top, name] = set(writers_of(top.module, name))
        return any(module.scope not in self._executed for module in self.memo["writers", top, name])

    def is_a_library(self, name: str) -> bool:
        return name.partition(".")[0] in self._packages

    def assign(self, name: str, value: Value, frame: Frame) -> None:
        holder = frame if frame.inner else self.holder(name, frame)
        old = None if holder.created_when.implies(self.path) or name not in holder.vars else self.lookup(name, holder)
        holder.vars[name] = self.updated(old, value, holder.created_when)

    def imported(self, statement: ast.Import | ast.ImportFrom, alias: ast.alias, module: Module) -> Value:
        project = self.names.project
        if isinstance(statement, ast.Import):
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            found = None if name.partition(".")[0] in self._packages else project.find(module, name)
            return Namespace(found) if found else External(name)
        package = statement.module or ""
        path = f"{package}.{alias.name}".lstrip(".")
        if not statement.level and package.partition(".")[0] in self._packages:
            return self.external(path)
        source, inner = project.find(module, package, statement.level), project.find(module, path, statement.level)
        found = self.exported(source, alias.name) if source and source is not module else None
        return found or (Namespace(inner) if inner else self.external(path))

    def exported(self, module: Module, name: str) -> Value:
        key = ("exporting", module, name)
        try:
            if key in self.memo or not self.names.defines(module.scope, name):
                return None
        except SourceError:
            return None
        self.memo[key] = True
        try:
            frame = self.frame_of(module.scope)
            unknown = name in module.scope.bindings and self.derived(Site(name_node(name), frame), key)
            return self.lookup(name, frame) or unknown or None
        finally:
            del self.memo[key]

    def external(self, name: str) -> Value:
        return next(filter(None, (library.constant(name) for library in self.libraries)), External(name))

    def _load(self, name: str, frame: Frame) -> None:
        """Give a value to a variable of a scope that has not been evaluated, with as little work as will do."""
        scope = frame.scope
        bindings = scope.bindings.get(name, [])
        node, value = bindings[0] if len(bindings) == 1 else (None, None)
        with self.isolated():
            if isinstance(value, ast.alias) and isinstance(node, ast.Import | ast.ImportFrom):
                frame.vars[name] = Import(node, value)
            elif isinstance(node, Def | ast.ClassDef):
                frame.vars[name] = None  # Ends a cycle of decorators.
                self.run([node], frame)
            elif isinstance(value, ast.Constant):
                frame.vars[name] = self.value(value, frame)
            elif scope.parent is None and bindings:
                self.execute(scope)
            elif scope.parent is None:
                frame.vars[name] = self._starred(name, scope)

    def _starred(self, name: str, top: Scope) -> Value:
        unseen = None
        for statement, _ in reversed(top.bindings.get("*", ())):
            assert isinstance(statement, ast.ImportFrom)
            found = self.imported(statement, ast.alias(name), top.module)
            if found != External(f"{statement.module}.{name}"):
                return found
            if unseen is None or (statement.module or "").partition(".")[0] in self._packages:
                unseen = found
        return External(f"builtins.{name}") if hasattr(builtins, name) else unseen


def name_node(name: str) -> ast.Name:
    return ast.Name(name, ast.Load(), lineno=1, col_offset=0)
