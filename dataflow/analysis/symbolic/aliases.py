"""Which objects may be one: a union-find over the places where objects are kept (Steensgaard, 1996)."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from dataflow.analysis.effects import Effects
from dataflow.analysis.summaries import summary_of, variable
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.values import Home
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import Def, FunctionNode, targets, walk

# The home of whatever is put into a container, or taken out of one, other than under a constant key.
ELEMENT = ("element",)
# The home of a container that anything may change: one whose `append` was taken as a value, say.
LEAKED = ("leaked",)


class Aliases:
    """Classes of homes, which only ever grow, and outlive a walk.

    A walk may ask about a class before the statement that enlarges it; `stale` tells that it must be redone.
    """

    def __init__(self, effects: Effects, own: Callable[[], frozenset[Scope]]) -> None:
        self._own = own
        self._effects = effects
        self._classes: dict[Home, list[Home]] = {}
        self._holders: dict[Home, dict[Home, None]] = {}
        self._copies: dict[Home, dict[Home, None]] = {}
        self._reach: dict[Home, dict[Home, None]] = {}
        self._asked: dict[Home, int] = {}
        self._studied: set[Home] = set()

    def begin(self) -> None:
        self._asked.clear()
        self._reach.clear()

    @property
    def stale(self) -> bool:
        sizes = {id(members): self._size(members[0]) for members in {id(c): c for c in self._classes.values()}.values()}
        return any(sizes[id(self._class(home))] != size for home, size in self._asked.items())

    def join(self, left: Home, right: Home) -> None:
        first, second = self._class(left), self._class(right)
        if first is not second:
            if len(first) < len(second):
                first, second = second, first
            first += second
            self._classes.update(dict.fromkeys(second, first))

    def hold(self, holder: Home, home: Home) -> None:
        """Note that an object is kept inside another."""
        self._holders.setdefault(home, {})[holder] = None

    def share(self, copy: Home, original: Home) -> None:
        """Note that a shallow copy holds whatever its original does."""
        self._copies.setdefault(original, {})[copy] = None

    def homes(self, home: Home) -> list[Home]:
        """Return every place where the object with this home may be kept too."""
        if home not in self._asked:
            while fresh := [member for member in self._class(home) if member not in self._studied]:
                self._studied.update(fresh)
                for member in fresh:
                    for other in self._evidence(member):
                        self.join(member, other)
            self._asked.update(dict.fromkeys((m for m in self._class(home) if m not in self._asked), self._size(home)))
        return self._class(home)

    def holders(self, home: Home) -> dict[Home, None]:
        """Return the homes of the objects that it may be inside of, at any depth."""
        if home not in self._reach:
            found = self._reach[home] = {}
            queue = list(self.homes(home))
            for member in queue:
                copies = self._copies.get(member, ()) if member in found else ()
                for holder in (*self._holders.get(member, ()), *copies):
                    if holder not in found:
                        added = self.homes(holder)
                        found.update(dict.fromkeys(added))
                        queue += added
        return self._reach[home]

    def _class(self, home: Home) -> list[Home]:
        return self._classes.get(home) or self._classes.setdefault(home, [home])

    def _size(self, home: Home) -> int:
        return sum(
            1 + len(self._holders.get(member, ())) + len(self._copies.get(member, ())) for member in self._class(home)
        )

    def _evidence(self, home: Home) -> Iterator[Home]:
        """Yield the homes that code outside the walk visibly gives the same object."""
        match home:
            case ("attr", str(name)):
                for scope in self._effects.mentioning(name, self._own()):
                    yield from _assigned_with(home, scope)
                    yield from self._handed_on(home, scope)
            case ("var", Scope() as owner, str(name)):
                if any(parameter.arg == name for parameter in owner.parameters):
                    yield from self._arguments(owner, name)
                for scope in owner.descendants():
                    yield from _assigned_with(home, scope)
            case ("result", Site() as site):
                for scope in (scope for target in site.targets for scope in self._effects.scopes_of(target)):
                    for statement in scope.statements:
                        yield from _homes_of(statement.value, scope) if isinstance(statement, ast.Return) else ()
            case ("var", None, str(name)):
                for scope in self._effects.mentioning(name, self._own()):
                    yield from _assigned_with(home, scope)
                    yield from self._handed_on(home, scope)

    def _handed_on(self, home: Home, scope: Scope) -> Iterator[Home]:
        """Yield the homes in which the functions that a scope gives an object to keep it."""
        for call in summary_of(scope).calls:
            given = [*enumerate(call.args), *((keyword.arg, keyword.value) for keyword in call.keywords)]
            for place in (
                place for place, node in given if getattr(node, "attr", getattr(node, "id", None)) == home[-1]
            ):
                for callee in self._effects.scopes_of(self._effects.names.resolve(call.func, scope)):
                    names = [parameter.arg for parameter in callee.parameters if parameter.arg != callee.receiver]
                    for name in names[place : place + 1] if isinstance(place, int) else [str(place)]:
                        yield from kept_in(callee, name)

    def _arguments(self, function: Scope, name: str) -> Iterator[Home]:
        """Yield the homes of what visible calls give for a parameter."""
        assert isinstance(function.node, Def | ast.Lambda)
        positional = [p.arg for p in function.node.args.posonlyargs + function.node.args.args]
        positional = positional[1:] if function.receiver else positional
        word = function.parent.name if function.name == "__init__" and function.parent else function.name
        for scope in self._effects.mentioning(word, [function]) if name != function.receiver else ():
            for mention in summary_of(scope).mentions.get(word, ()):
                if mention.call is not None:
                    given = dict(zip(positional, mention.call.args, strict=False))
                    given.update((keyword.arg or "", keyword.value) for keyword in mention.call.keywords)
                    yield from _homes_of(given.get(name), scope)


def kept_in(function: Scope, parameter: str) -> list[Home]:
    """Return the homes in which a function keeps an argument after it has returned."""
    if ("kept", parameter) not in function.memo:
        home = variable(function, parameter)
        found = [other for other in _assigned_with(home, function) if other[0] != "var" or other[1] is not function]
        inner = (n for n in walk(function.body) if isinstance(n, FunctionNode)) if function.parent else ()
        if any(getattr(part, "id", None) == parameter for node in inner for part in ast.walk(node)):
            found.append(home)
        function.memo["kept", parameter] = found
    kept: list[Home] = function.memo["kept", parameter]
    return kept


def _assigned_with(home: Home, scope: Scope) -> Iterator[Home]:
    """Yield the other homes in each plain assignment, such as `self.a = self.b = c`, that has this one."""
    if ("assignments",) not in scope.memo:
        groups = scope.memo["assignments",] = {}
        for statement in scope.statements:
            by_value: dict[ast.expr, list[Home]] = {}
            for target, value in targets(statement):
                if value is not None and not isinstance(value, ast.Constant):
                    by_value.setdefault(value, list(_homes_of(value, scope))).extend(_homes_of(target, scope))
            for group in by_value.values():
                for member in group:
                    groups.setdefault(member, []).extend(group)
    yield from scope.memo["assignments",].get(home, ())


def _homes_of(node: ast.expr | None, scope: Scope) -> Iterator[Home]:
    match node:
        case ast.Name():
            yield variable(scope.owner(node.id), node.id)
        case ast.Attribute():
            yield "attr", node.attr
        case ast.Subscript(slice=ast.Constant(value=str(key))):
            yield "key", key
        case ast.BoolOp():
            for part in node.values:
                yield from _homes_of(part, scope)
        case ast.IfExp():
            yield from _homes_of(node.body, scope)
            yield from _homes_of(node.orelse, scope)
