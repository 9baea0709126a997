"""Which objects may be one: a union-find over the places where objects are kept (Steensgaard, 1996)."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from dataflow.analysis.symbolic.effects import Effects
from dataflow.analysis.symbolic.fates import fate_of, homes_of
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.summaries import summary_of
from dataflow.analysis.symbolic.values import Home
from dataflow.syntax.known import Function, Known, Method
from dataflow.syntax.scopes import Scope, per_scope
from dataflow.syntax.trees import Def, last_name, targets

# The home of whatever is put into a container, or taken out of one, other than under a constant key.
ELEMENT = ("element",)
# The home of a container that anything may change: one whose `append` was taken as a value, say.
LEAKED = ("leaked",)
# The holder of a container that code outside the walk puts into another, or takes out of one.
STRAYED = ("strayed",)
_FEW_FILES = 4
# Calls that give a part of another container, or a view of it.
_BORROWERS = frozenset("get setdefault keys values items MappingProxyType ChainMap".split())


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
            case ("attr", str(name)) | ("var", None, str(name)):
                # What is imported under another name is listed among the bases.
                if home[0] == "var" and self._effects.names.project.having("bases", name):
                    self.hold(STRAYED, home)
                for scope in self._effects.mentioning(name, self._own()):
                    yield from self._evidence_in(scope, home)
            case ("var", Scope() as owner, str(name)):
                if any(parameter.arg == name for parameter in owner.parameters):
                    yield from self._arguments(owner, name)
                for scope in owner.descendants():
                    yield from self._evidence_in(scope, home)
            case ("result", Site() as site):
                for target in site.targets:
                    yield from self._returned(target)

    def _evidence_in(self, scope: Scope, home: Home) -> Iterator[Home]:
        others, sources = _assignments(scope).get(home, ((), ()))
        yield from others
        if scope in self._own() and home[0] == "var" and home[1] is scope:
            return  # The walk sees the rest for itself.
        for source in sources:
            known = self._effects.names.resolve(source.func, scope) if isinstance(source, ast.Call) else None
            if isinstance(known, Function | Method):
                yield from self._returned(known)
            elif not isinstance(source, ast.Call) or last_name(source) in _BORROWERS:
                self.hold(STRAYED, home)
        if not any(mention.kept for mention in summary_of(scope).mentions.get(home[-1], ())):
            return
        fate = fate_of(self._effects, scope, home)
        yield from fate.kept
        if not fate.later <= self._own():
            yield LEAKED
        if fate.strays:
            self.hold(STRAYED, home)

    def _returned(self, function: Known) -> Iterator[Home]:
        for scope in self._effects.scopes_of(function):
            for statement in scope.statements:
                yield from homes_of(statement.value, scope) if isinstance(statement, ast.Return) else ()

    def _arguments(self, function: Scope, name: str) -> Iterator[Home]:
        """Yield the homes of what visible calls give for a parameter."""
        assert isinstance(function.node, Def | ast.Lambda)
        positional = [p.arg for p in function.node.args.posonlyargs + function.node.args.args]
        positional = positional[1:] if function.receiver else positional
        word = function.parent.name if function.name == "__init__" and function.parent else function.name
        near = [function] if len(self._effects.names.project.having("words", word)) > _FEW_FILES else None
        for scope in self._effects.mentioning(word, near) if name != function.receiver else ():
            for mention in summary_of(scope).mentions.get(word, ()):
                if mention.call is not None:
                    given = dict(zip(positional, mention.call.args, strict=False))
                    given.update((keyword.arg or "", keyword.value) for keyword in mention.call.keywords)
                    yield from homes_of(given.get(name), scope)


@per_scope
def _assignments(scope: Scope) -> dict[Home, tuple[list[Home], list[ast.expr]]]:
    """Return for each home the others that plain assignments, such as `self.a = self.b = c`, give the same object,
    and the calls and items that are assigned to it."""
    found: dict[Home, tuple[list[Home], list[ast.expr]]] = {}
    for statement in scope.statements:
        by_value: dict[ast.expr, list[Home]] = {}
        for target, value in targets(statement):
            if value is not None and not isinstance(value, ast.Constant):
                by_value.setdefault(value, list(homes_of(value, scope))).extend(homes_of(target, scope))
        for value, group in by_value.items():
            is_item = isinstance(value, ast.Subscript) and not isinstance(value.slice, ast.Slice)
            for member in group:
                others, sources = found.setdefault(member, ([], []))
                others += group
                sources += [value] if is_item or isinstance(value, ast.Call) else []
    return found
