"""What the evaluator computes with. `Constant`, `External` and `Namespace` serve as they are."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dataflow.graph import Position
from dataflow.source.evaluation.conditions import ALWAYS, NEVER, Condition
from dataflow.syntax.known import Constant
from dataflow.syntax.modules import Scope

Value = Any
NONE = Constant(None)


@dataclass(eq=False)
class Frame:
    """The variables of one activation. An `inner` frame holds only the targets of a comprehension."""

    scope: Scope
    parent: Frame | None
    created_when: Condition = ALWAYS
    inner: bool = False
    vars: dict[str, Value] = field(default_factory=dict)
    returns: list[tuple[Condition, Value]] = field(default_factory=list)
    yields: Items | None = None
    late: bool = False  # It runs with the graph, not while that is built.
    is_vague: bool = False  # What it returns is not known.


class Site(NamedTuple):
    """A piece of syntax, in the activation that evaluates it."""

    node: ast.AST
    frame: Frame

    @property
    def position(self) -> Position:
        return self.frame.scope.module.position(self.node)

    @property
    def text(self) -> str:
        text = ast.unparse(self.node).partition("\n")[0]
        return text if len(text) <= 60 else f"{text[:59]}…"


@dataclass(eq=False)
class Unknown:
    """A value that depends on a run. Asking it the same thing twice gives the same answer, from `memo`.

    A `varying` one stands for a different value in each pass of a loop, and a `given` one comes from a
    parameter, so that a caller would know more. It is `owner[key]` or `owner.key` if it has an owner.
    `declared` is the annotation that it is said to fit, with the frame that explains it.
    """

    site: Site
    varying: bool = False
    given: bool = False
    owner: Unknown | None = None
    key: Hashable = None
    declared: Site | None = None
    memo: dict[Hashable, Any] = field(default_factory=dict)
    stores: dict[Hashable, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Choice:
    """One of several values, under conditions that exclude each other."""

    arms: list[tuple[Condition, Value]]


class Item(NamedTuple):
    """A member of a container, there only `when` a condition holds. With `many` it stands for any number."""

    value: Value
    when: Condition = ALWAYS
    many: bool = False


@dataclass(eq=False)
class Items:
    """A list, tuple or set."""

    site: Site
    items: list[Item]
    kind: str = "list"
    created_when: Condition = ALWAYS


@dataclass(eq=False)
class Table:
    """A dict. Its keys are values too, and may be unknown."""

    site: Site
    entries: dict[Value, Item] = field(default_factory=dict)
    created_when: Condition = ALWAYS


@dataclass(eq=False)
class Closure:
    """A function. `wrappers` are decorators that cannot be seen, and `wraps` is what it is named after."""

    scope: Scope
    frame: Frame
    defaults: dict[str, Value]
    wrappers: tuple[Value, ...] = ()
    wraps: Value = None
    name: Value = None


@dataclass(eq=False)
class Bound:
    """A method with its object, or a partial with its arguments."""

    func: Value
    args: tuple[Value, ...]
    keywords: dict[str, Value] = field(default_factory=dict)
    method: bool = False


@dataclass(frozen=True)
class Type:
    """A visible class, with the frame that defined it."""

    scope: Scope
    frame: Frame = field(compare=False)


@dataclass(eq=False)
class Object:
    """An instance of a visible class. `base` is what a modelled base class made of it."""

    cls: Type
    site: Site
    created_when: Condition = ALWAYS
    exact: bool = True
    attributes: dict[str, Value] = field(default_factory=dict)
    base: Value = None


class Super(NamedTuple):
    owner: Value
    after: Scope


class Selector(NamedTuple):
    """A method of a container, a string, a model or an unknown object, not yet called."""

    owner: Value
    name: str


@dataclass
class Arguments:
    """The arguments of a call. It is `open` if `*` or `**` gave it more that are not known."""

    site: Site
    args: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)
    open: bool = False

    def get(self, index: int | None, *names: str) -> Value:
        """Return an argument by place or name, or None."""
        if index is not None and index < len(self.args):
            return self.args[index]
        return next((self.keywords[name] for name in names if name in self.keywords), None)

    def values(self) -> list[Value]:
        return [*self.args, *self.keywords.values()]


class Import(NamedTuple):
    """What an import binds, until it is first used: following it means parsing another file."""

    statement: ast.Import | ast.ImportFrom
    alias: ast.alias


@dataclass
class Jumps:
    """The conditions under which a pass of a loop has ended early."""

    broken: Condition = NEVER
    continued: Condition = NEVER


def constant(value: Value, kind: type | tuple[type, ...] = object) -> bool:
    return isinstance(value, Constant) and isinstance(value.value, kind)


def arms(value: Value, within: Condition = ALWAYS) -> list[tuple[Condition, Value]]:
    """Return what a value may be within a condition, each with the condition for it."""
    if not isinstance(value, Choice):
        return [(within, value)]
    return [(both, arm) for when, arm in value.arms if (both := when & within).test or both is ALWAYS]


def choose(options: list[tuple[Condition, Value]]) -> Value:
    """Return the value that is each option under its condition; None if there is no option."""
    found: dict[Hashable, tuple[Condition, Value]] = {}
    for condition, option in options:
        for when, arm in arms(option, condition):
            if when.test or when is ALWAYS:
                key: Any = (arm, type(arm.value)) if isinstance(arm, Constant) else arm
                found[key] = (when | found[key][0] if key in found else when, arm)
    if len(found) < 2:
        return next((arm for _, arm in found.values()), None)
    return Choice(list(found.values()))
