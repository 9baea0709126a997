"""What code that is not walked does with an object that it has under a name, read off its syntax."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from dataflow.analysis.symbolic.effects import Effects
from dataflow.analysis.symbolic.summaries import MUTATORS, variable
from dataflow.analysis.symbolic.values import Home
from dataflow.syntax.known import Class, Function, Known, Method, options
from dataflow.syntax.scopes import Scope, per_scope
from dataflow.syntax.trees import CONSTRUCTORS, FunctionNode, last_name, walk

DEPTH = 3  # Calls.
_COPIERS = frozenset({"extend", "extendleft", "update", "remove", "discard", "pop"})  # They keep no argument.


@dataclass
class Fate:
    """`changed` has each key that is written, in the object or in one inside it, and the function that does it.

    The key None stands for the length and any item. `later` are the functions that may change it at any time.
    """

    kept: list[Home] = field(default_factory=list)  # Where it is once the function has returned.
    changed: set[tuple[Hashable, Scope]] = field(default_factory=set)
    later: set[Scope | None] = field(default_factory=set)
    strays: bool = False  # It goes where no name leads: into a container, say.
    reflected: bool = False  # Attributes are written that the code does not name.
    dispatched: bool = False  # A method is called by a computed name.

    def absorb(self, other: Fate) -> None:
        self.kept += other.kept
        self.changed |= other.changed
        self.later |= other.later
        self.strays |= other.strays
        self.reflected |= other.reflected
        self.dispatched |= other.dispatched


class Layout:
    """The parent of each node of a scope, and the nodes that read each name or attribute."""

    def __init__(self, scope: Scope) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.reads: dict[str, list[ast.Name | ast.Attribute]] = {}
        self.functions: list[ast.AST] = []
        for node in walk(scope.body):
            if isinstance(node, ast.Name):
                self.reads.setdefault(node.id, []).append(node)
            elif isinstance(node, FunctionNode):
                self.functions.append(node)
            elif not isinstance(node, ast.Constant):
                if isinstance(node, ast.Attribute):
                    self.reads.setdefault(node.attr, []).append(node)
                self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))


@per_scope
def layout_of(scope: Scope) -> Layout:
    return Layout(scope)


def fate_of(effects: Effects, scope: Scope, home: Home, depth: int = DEPTH) -> Fate:
    """Return what a scope does with a variable or attribute, and what the functions that it hands it to do."""
    key = ("fate", home, depth)
    if key not in scope.memo:
        scope.memo[key] = Fate()
        _Follower(effects, scope, depth, scope.memo[key]).follow(home)
    found: Fate = scope.memo[key]
    return found


def homes_of(node: ast.expr | None, scope: Scope) -> Iterator[Home]:
    """Yield the homes that an expression plainly takes its value from."""
    match node:
        case ast.Name():
            owner = scope.owner(node.id)
            yield ("attr", node.id) if owner.is_class else variable(owner, node.id)
        case ast.Attribute():
            yield "attr", node.attr
        case ast.Subscript(slice=ast.Constant(value=str(key))):
            yield "key", key
        case ast.BoolOp():
            for part in node.values:
                yield from homes_of(part, scope)
        case ast.IfExp():
            yield from homes_of(node.body, scope)
            yield from homes_of(node.orelse, scope)


class _Follower:
    def __init__(self, effects: Effects, scope: Scope, depth: int, fate: Fate) -> None:
        self.effects, self.names = effects, effects.names
        self.scope, self.depth, self.fate = scope, depth, fate
        self.layout = layout_of(scope)
        self.parent = self.layout.parents.get
        self.seen: set[tuple[Home, bool]] = set()

    def follow(self, home: Home, *, inside: bool = False) -> None:
        """With `inside`, the name is that of an item of the object."""
        if (home, inside) in self.seen:
            return
        self.seen.add((home, inside))
        name = home[-1]
        for node in self.layout.reads.get(name, ()):
            is_read = isinstance(node.ctx, ast.Load) or isinstance(self.parent(node), ast.AugAssign)
            if is_read and home in homes_of(node, self.scope):
                self._use(node, inside)
        if home[0] == "var" and home[1] is self.scope and not inside:
            if any(getattr(part, "id", None) == name for node in self.layout.functions for part in ast.walk(node)):
                self.fate.kept.append(home)
            for node in self.layout.reads.get("super", ()) if name == self.scope.receiver else ():
                self._use(self.parent(node), inside)

    def _use(self, node: ast.AST | None, inside: bool) -> None:
        parent = self.parent(node) if node else None
        match parent:
            case ast.Subscript() if parent.value is node:
                if isinstance(parent.ctx, ast.Load):
                    self._use(parent, inside=True)
                else:
                    self._change([parent.slice], inside)
            case ast.Attribute():
                self._member(parent, inside)
            case ast.AugAssign() if parent.target is node:
                if isinstance(parent.value, ast.Dict | ast.List):
                    self._change(getattr(parent.value, "keys", [None]), inside)
            case ast.BoolOp() | ast.IfExp() if getattr(parent, "test", None) is not node:
                self._use(parent, inside)
            case ast.Assign() | ast.AnnAssign() | ast.NamedExpr() if parent.value is node:
                for target in parent.targets if isinstance(parent, ast.Assign) else [parent.target]:
                    self._assigned(target, inside)
            case _ if inside:
                pass
            case ast.keyword(arg=str(name)) if isinstance(call := self.parent(parent), ast.Call):
                self._handed(call, name)
            case ast.Call() if node in parent.args:
                self._handed(parent, parent.args.index(node))
            case ast.Dict() if any(k is None and v is node for k, v in zip(parent.keys, parent.values, strict=True)):
                pass  # `{**state}` is a copy.
            case ast.Tuple() | ast.List() | ast.Set() | ast.Dict():
                self._listed(parent, node)
            case None:  # It is a parameter's default.
                self.fate.strays = True

    def _change(self, keys: list[ast.expr | None], inside: bool) -> None:
        found = [key.value if isinstance(key, ast.Constant) else None for key in keys]
        self.fate.changed.update((key, self.scope) for key in found if key is not None or not inside)

    def _member(self, node: ast.Attribute, inside: bool) -> None:
        call = self._call_of(node)
        if node.attr in MUTATORS and call:
            named: list[ast.expr | None] = [ast.Constant(keyword.arg) for keyword in call.keywords]
            self._change(named if named and not call.args else [None], inside)
        elif inside:
            pass
        elif node.attr in MUTATORS and isinstance(node.ctx, ast.Load):
            self._change([None], inside)
            targets = getattr(self.parent(node), "targets", None)
            if not (self.scope.is_function and targets and all(isinstance(one, ast.Name) for one in targets)):
                self.fate.later.add(None)
        elif node.attr == "get" and call:
            self._use(call, inside=True)
        elif node.attr == "__dict__":
            self.fate.reflected |= self._is_changed(node)
        elif call and node.attr in CONSTRUCTORS:
            self.fate.reflected |= self.scope.name not in CONSTRUCTORS
        elif call and self.depth and self.scope.receiver:
            for callee, is_bound in self._callees(call):
                if is_bound and callee.receiver:
                    self._enter(callee, callee.receiver, call)

    def _assigned(self, target: ast.expr, inside: bool) -> None:
        if isinstance(target, ast.Name) and self.scope.is_function and self.scope.owner(target.id) is self.scope:
            self.follow(variable(self.scope, target.id), inside=inside)
        elif not inside:
            self.fate.kept += homes_of(target, self.scope)
            self.fate.strays |= isinstance(target, ast.Subscript)

    def _listed(self, display: ast.expr, node: ast.AST | None) -> None:
        around = self.parent(display)
        targets = around.targets if isinstance(around, ast.Assign) else []
        if len(targets) == 1 and isinstance(display, ast.Tuple) and isinstance(targets[0], ast.Tuple):
            for target, value in zip(targets[0].elts, display.elts, strict=False):
                if value is node:
                    self._assigned(target, inside=False)
        elif not isinstance(around, ast.Compare | ast.BinOp):
            self.fate.strays = True
            if isinstance(around, ast.keyword) and isinstance(call := self.parent(around), ast.Call):
                self._bound_for_later(call)  # As in `Thread(target=feed, args=(todo,))`.

    def _handed(self, call: ast.Call, place: int | str) -> None:
        name = last_name(call)
        computed = place == 0 and len(call.args) > 1 and not isinstance(call.args[1], ast.Constant)
        if name in ("setattr", "delattr", "__setattr__"):
            self.fate.reflected |= computed
        elif name == "vars":
            self.fate.reflected |= self._is_changed(call)
        elif name == "getattr":
            self.fate.reflected |= computed and getattr(self.parent(call), "attr", "") in MUTATORS
            self.fate.dispatched |= computed and self._is_called(call)
        elif (
            name in MUTATORS and isinstance(call.func, ast.Attribute) and not self.names.project.having("methods", name)
        ):
            self.fate.strays |= name not in _COPIERS
        elif self.depth:
            self._argument(call, place)

    def _argument(self, call: ast.Call, place: int | str) -> None:
        callees = list(self._callees(call))
        for callee, is_bound in callees:
            names = [parameter.arg for parameter in callee.parameters][is_bound and bool(callee.receiver) :]
            for name in names[place : place + 1] if isinstance(place, int) else [place]:
                self._enter(callee, name, call)
            self.fate.reflected |= callee.name in CONSTRUCTORS and not is_bound and self.scope.name not in CONSTRUCTORS
        if isinstance(known := self.names.resolve(call.func, self.scope), Class):
            if self.names.classes.member(known.scope, "__init__") is None:
                fields = self._fields(known.scope)[place : place + 1] if isinstance(place, int) else [place]
                self.fate.kept += (("attr", name) for name in fields)
        elif last_name(call) == "SimpleNamespace":
            self.fate.kept.append(("attr", place))
        elif not callees:
            self._bound_for_later(call)
            self.fate.strays |= last_name(call) in MUTATORS - _COPIERS

    def _enter(self, callee: Scope, name: str, call: ast.Call) -> None:
        inner = fate_of(self.effects, callee, variable(callee, name), self.depth - 1)
        self.fate.absorb(inner)
        deferred = callee.is_generator or isinstance(callee.node, ast.AsyncFunctionDef)
        if deferred and not isinstance(self.parent(call), ast.Await | ast.For | ast.AsyncFor | ast.YieldFrom):
            self.fate.later.update(changer for _, changer in inner.changed)

    def _bound_for_later(self, call: ast.Call) -> None:
        """Unseen code that is given a function beside the object, as `partial` is, may call one with the other."""
        given = (*call.args[:2], *(keyword.value for keyword in call.keywords if keyword.arg in ("target", "func")))
        for node in given if self.depth else ():
            known = self.names.resolve(node, self.scope) if isinstance(node, ast.Name | ast.Attribute) else None
            for callee in self.effects.scopes_of(known) if isinstance(known, Function | Method) else ():
                for name in (parameter.arg for parameter in callee.parameters if parameter.arg != callee.receiver):
                    inner = fate_of(self.effects, callee, variable(callee, name), self.depth - 1)
                    self.fate.later.update(changer for _, changer in inner.changed)

    def _callees(self, call: ast.Call) -> Iterator[tuple[Scope, bool]]:
        """Yield the visible functions that a call enters, and whether their `self` is given already."""
        cls, func = self.scope.parent, call.func
        known: Known | None
        inherited = (
            isinstance(func, ast.Attribute) and isinstance(func.value, ast.Call) and last_name(func.value) == "super"
        )
        if inherited and cls is not None and cls.is_class:
            known = self.names.classes.member(cls, last_name(func), after=cls)
        else:
            known = self.names.resolve(func, self.scope)
        for option in options(known) if known else ():
            for callee in self.effects.scopes_of(option):
                yield callee, inherited or not isinstance(option, Function)

    def _fields(self, cls: Scope) -> list[str]:
        bases = (base for base in reversed(self.names.classes.ancestry(cls)) if isinstance(base, Scope))
        return list(dict.fromkeys(last_name(s.target) for b in bases for s in b.body if isinstance(s, ast.AnnAssign)))

    def _call_of(self, node: ast.AST) -> ast.Call | None:
        parent = self.parent(node)
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def _is_called(self, node: ast.AST) -> bool:
        """Whether a value is called, at once or under the name that it is given."""
        names = [target.id for target in getattr(self.parent(node), "targets", ()) if isinstance(target, ast.Name)]
        return any(map(self._call_of, (node, *(read for name in names for read in self.layout.reads.get(name, ())))))

    def _is_changed(self, node: ast.AST) -> bool:
        parent = self.parent(node)
        stored = isinstance(parent, ast.Subscript) and not isinstance(parent.ctx, ast.Load)
        return stored or isinstance(parent, ast.Assign) or getattr(parent, "attr", "") in MUTATORS
