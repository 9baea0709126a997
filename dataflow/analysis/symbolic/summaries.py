"""What one function's own code writes and mentions, read off its syntax."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from dataflow.syntax.scopes import Scope, per_scope
from dataflow.syntax.trees import FunctionNode, last_name, walk

MUTATORS = frozenset(
    "append appendleft extend extendleft insert add update pop popleft popitem remove discard clear "
    "setdefault sort reverse rotate difference_update intersection_update symmetric_difference_update "
    "subtract __setitem__ __delitem__ __iadd__".split()
)
# Methods and builtins that leave a container as it is.
READERS = frozenset("get keys values items copy index count issubset issuperset isdisjoint union intersection".split())
PURE_BUILTINS = frozenset(
    "len str repr int float bool print isinstance issubclass sum min max abs round any all sorted list tuple "
    "set frozenset dict enumerate zip reversed range type id hash format hasattr callable ord chr divmod "
    "bytes".split()
)

# A write is (what, name): `attr` or `var` rebinds the name; `whole` may change the container that is kept
# under a name, and `deep` one inside that container. A name is ("attr", text) or ("var", owner, text).
Write = tuple[str, Hashable]
ANY_ATTRIBUTE: Write = ("attr", None)


class Use(Enum):
    """What becomes of an expression's value."""

    READ = "read"
    CALLED = "called"
    KEPT = "kept"  # Changed, stored, returned or handed on.
    PART_KEPT = "part kept"


class Mention(NamedTuple):
    """A use of a name. `call` is set if it is called, and `at_once` if that call is awaited or iterated there."""

    node: ast.expr
    call: ast.Call | None = None
    at_once: bool = False
    kept: bool = False


@dataclass
class Summary:
    """`writes` has, for each write, the classes whose `self` it goes through; None for any other object."""

    scope: Scope
    writes: dict[Write, set[Scope | None]] = field(default_factory=dict)
    mentions: dict[str, list[Mention]] = field(default_factory=dict)
    calls: list[ast.Call] = field(default_factory=list)
    lambdas: list[Scope] = field(default_factory=list)
    raises: bool = False
    counts: bool = False  # It steps something that outlives the call.
    dispatches: bool = False  # It looks up an attribute by a computed name.


def variable(owner: Scope, name: str) -> tuple[str, Scope | None, str]:
    """Name a variable. Globals go by their name alone: imports and notebook cells share them."""
    return ("var", owner if owner.parent else None, name)


@per_scope
def summary_of(scope: Scope) -> Summary:
    return summarise(scope, scope.body)


def summarise(scope: Scope, roots: Iterable[ast.AST]) -> Summary:
    """Summarise some statements of a scope."""
    reader = _Reader(scope)
    for node in walk(roots):
        reader.visit(node)
    return reader.summary


class _Reader:
    """Visits parents first, each of which says how its children are used; by default they are kept."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.summary = Summary(scope)
        self.uses: dict[ast.AST, Use] = {}
        self.callees: dict[ast.AST, ast.Call] = {}
        self.consumed: set[ast.AST] = set()
        self.arguments: set[ast.AST] = set()
        self.deferred: set[ast.AST] = set()  # Inside a generator expression that is kept for later.

    def visit(self, node: ast.AST) -> None:
        use = self.uses.get(node, Use.KEPT)
        inner = Use.READ if use is Use.READ else Use.PART_KEPT
        match node:
            case ast.Name():
                self.name(node, use)
            case ast.Attribute():
                self.attribute(node, use)
            case ast.Call():
                self.call(node, inner)
            case ast.Subscript():
                self.uses[node.value] = inner if isinstance(node.ctx, ast.Load) else Use.KEPT
                self.uses[node.slice] = Use.READ
                if not isinstance(node.ctx, ast.Load):
                    self.item(node.value, [getattr(node.slice, "value", None)] * isinstance(node.slice, ast.Constant))
            case ast.GeneratorExp() if node not in self.arguments and node not in self.consumed:
                self.deferred.update(walk([node]))
            case ast.Compare() | ast.UnaryOp() | ast.FormattedValue():
                self.uses.update(dict.fromkeys(ast.iter_child_nodes(node), Use.READ))
            case ast.BinOp() | ast.Starred():
                self.uses.update(dict.fromkeys(ast.iter_child_nodes(node), inner))
            case ast.BoolOp():
                self.uses.update(dict.fromkeys(node.values, Use.READ if use is Use.READ else Use.KEPT))
            case ast.If() | ast.While() | ast.IfExp() | ast.Assert():
                self.uses[node.test] = Use.READ
                self.summary.raises |= isinstance(node, ast.Assert)
            case ast.For() | ast.AsyncFor() | ast.comprehension():
                self.uses[node.iter] = Use.PART_KEPT
                self.consumed.add(node.iter)
            case ast.Await() | ast.YieldFrom():
                self.consumed.add(node.value)
            case ast.Raise():
                self.summary.raises = True
            case ast.AugAssign():
                self.summary.counts |= self.outlives(node.target) and isinstance(node.op, ast.Add | ast.Sub)
                self.uses[node.target] = Use.CALLED  # `items += more` changes the list too.
            case ast.Assign(value=ast.BinOp(op=ast.Add() | ast.Sub(), right=ast.Constant(value=int()))):
                self.summary.counts |= any(map(self.outlives, node.targets))
            case ast.Lambda():
                self.summary.lambdas.append(self.scope.child(node))

    def outlives(self, target: ast.expr) -> bool:
        return not isinstance(target, ast.Name) or target.id in self.scope.declared

    def name(self, node: ast.Name, use: Use) -> None:
        stored = not isinstance(node.ctx, ast.Load)
        if not stored:
            self.mention(node.id, node, use)
        if use is Use.READ or (node in self.callees) or (stored and not self.outlives(node)):
            return
        owner = self.scope.owner(node.id)
        if owner is not self.scope or owner.parent is None:
            if stored:
                self.write("var", variable(owner, node.id), None)
            if not stored or use is Use.CALLED:
                self.write("deep" if use is Use.PART_KEPT else "whole", variable(owner, node.id), None)

    def attribute(self, node: ast.Attribute, use: Use) -> None:
        stored = not isinstance(node.ctx, ast.Load)
        cls = self.class_of(node.value)
        self.mention(node.attr, node, use)
        self.uses.setdefault(node.value, Use.KEPT if node.attr in MUTATORS else Use.READ)
        if node.attr == "__dict__" and use is Use.KEPT:
            self.write(*ANY_ATTRIBUTE, cls)
        if stored:
            self.write("attr", node.attr, cls)
        if use is not Use.READ and node not in self.callees and (not stored or use is Use.CALLED):
            self.write("deep" if use is Use.PART_KEPT else "whole", ("attr", node.attr), cls)

    def call(self, node: ast.Call, inner: Use) -> None:
        self.summary.calls.append(node)
        self.callees[node.func] = node
        self.arguments.update(node.args)
        name = last_name(node.func)
        if isinstance(node.func, ast.Attribute) and name in MUTATORS:
            self.item(node.func.value, [keyword.arg for keyword in node.keywords] if not node.args else [])
        if isinstance(node.func, ast.Attribute) and name in READERS:
            self.uses[node.func.value] = inner
        elif isinstance(node.func, ast.Name) and name in PURE_BUILTINS and name not in self.scope.owner(name).bindings:
            self.uses.update(dict.fromkeys(node.args, inner))
            self.consumed.update(node.args if name in ("list", "tuple", "sum", "sorted", "set") else ())
        elif name in ("setattr", "delattr", "__setattr__", "getattr", "vars") and node.args:
            self.reflection(node, name)
        elif name == "globals":
            self.write("var", None, None)
        self.summary.raises |= name in ("exit", "_exit", "quit")

    def item(self, container: ast.expr, keys: list[Any]) -> None:
        """Note a change to what a parameter holds: under these keys, or else to its length and any item."""
        if isinstance(container, ast.Name) and any(p.arg == container.id for p in self.scope.parameters):
            for key in keys or [None]:
                self.write("item", key, None)

    def reflection(self, node: ast.Call, name: str) -> None:
        bound = name == "__setattr__" and len(node.args) == 2 and isinstance(node.func, ast.Attribute)
        target, *rest = [node.func.value, *node.args] if bound and isinstance(node.func, ast.Attribute) else node.args
        text = rest[0].value if rest and isinstance(rest[0], ast.Constant) else None
        cls = self.class_of(target)
        if name != "getattr":
            self.write("attr", text, cls)
        elif isinstance(text, str):
            self.write("whole", ("attr", text), cls)
            self.mention(text, ast.Attribute(target, text, ast.Load()), Use.KEPT)
        else:
            self.summary.dispatches = True

    def class_of(self, node: ast.expr) -> Scope | None:
        """Return the class of a method whose `self` this is."""
        name = "super" if isinstance(node, ast.Call) and last_name(node) == "super" else getattr(node, "id", None)
        owner = self.scope if name == "super" else self.scope.owner(name) if name else None
        if owner is None or not isinstance(owner.node, FunctionNode) or "classmethod" in owner.decorators:
            return None
        return owner.parent if owner.receiver and name in ("super", owner.receiver) else None

    def mention(self, name: str, node: ast.expr, use: Use) -> None:
        call = None if node in self.deferred else self.callees.get(node)
        if call or use is not Use.READ or isinstance(node, ast.Attribute):
            kept = use is Use.KEPT and isinstance(getattr(node, "ctx", None), ast.Load)
            self.summary.mentions.setdefault(name, []).append(Mention(node, call, call in self.consumed, kept))

    def write(self, what: str, name: Hashable, cls: Scope | None) -> None:
        self.summary.writes.setdefault((what, name), set()).add(cls)
