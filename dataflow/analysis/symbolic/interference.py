"""What a call that was not opened may do to a field."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import TRUE, Sort, Term, and_, not_
from dataflow.analysis.symbolic.aliases import LEAKED, STRAYED
from dataflow.analysis.symbolic.construction import is_unseen
from dataflow.analysis.symbolic.effects import Reach
from dataflow.analysis.symbolic.fates import Fate, fate_of
from dataflow.analysis.symbolic.heap import CONTENTS, class_of
from dataflow.analysis.symbolic.log import Interfered, Site
from dataflow.analysis.symbolic.summaries import ANY_ATTRIBUTE, Write, summary_of, variable
from dataflow.analysis.symbolic.values import LEN, Field, Obj, Origin, Var, describe_field
from dataflow.syntax.known import Class
from dataflow.syntax.names import TRANSPARENT
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import CONSTRUCTORS

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

_DRIVERS = frozenset({"stream", "astream", "resume", "aresume"})  # Their callers run between a run's steps.
_SHARED_DICT = re.compile(r"\.__dict__ = |\.\w+ = self\.__dict__$", re.MULTILINE)


class Interference:
    """Code that can be seen is asked; code that cannot is assumed to leave counters and limits alone."""

    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self._writes: dict[tuple[Obj, Field], tuple[tuple[Write, ...], Scope | None]] = {}
        # For each variable that says whether a function that is handed about writes: the place, and the function.
        self.rivals: dict[Var, tuple[str, Scope]] = {}

    def effect(self, entry: Interfered, obj: Obj, field: Field) -> tuple[Term, Origin] | None:
        """Return when the call changes the field, and the origin of the new value; None if it never does."""
        site = entry.site
        changed = Origin(Role.WIDENED, entry.time, frozenset({site}))
        handed = bool(entry.handed) and field[0] in CONTENTS and self._is_handed(obj, entry.handed)
        writes, cls = self._writes_to(obj, field)
        reach = self.m.effects.reach(writes, cls, self.m.own())
        if (
            self._hits(site, reach)
            or (handed and self._may_change_argument(site, field))
            or self._may_reflect(entry, obj if field[0] == "attr" else obj.parent, field, reach)
        ):
            # What was handed over may be another closed call's result, which holds the object only as far as is known.
            givers = (cause for given in entry.handed if handed and given is not obj for cause in given.origin.causes)
            causes = [cause for cause in (site, *givers) if isinstance(cause, Site)]
            for cause in filter(self.m.sites.is_of_middling_size, causes):
                self.m.precision.urgent.add(cause.key)
                self.m.precision.declined.discard(cause.key)
            return TRUE, changed._replace(causes=frozenset(causes))
        unexplained = changed._replace(causes=frozenset())
        # Much that is only handed about counts as resizing a container. Between two passes, only a thread could.
        rests = field == LEN and site.is_a_pause and not reach.threaded
        if (reach.loose and not rests) or self._is_exposed(obj, field):
            writes_now = Var("another task writes", Sort.BOOL, Origin(Role.OUTSIDE, entry.time))
            if reach.loose:
                self.rivals[writes_now] = describe_field(obj.label, field), reach.loose
            return writes_now, unexplained
        claims = [self.m.assumption(claim) for claim in self._doubts(site, obj, field)]
        if reach.loose:
            claims.append(self.m.assumption(f"no other thread changes `{_place(obj, field)}`"))
        claims += map(self.m.assumption, self._unseen_ways(site, obj, field, reach)) if reach.scopes else ()
        if reach.doubt and (site.targets or site.name):
            claim = _not_by_way_of(reach.doubt, obj, field, "whose callers are not all known")
            claims.append(self.m.assumption(claim, about_length=field == LEN))
        if handed and field == LEN and not obj.immutable:
            claim = f"`{site.text}` does not change the length of {f'`{obj.label}`' if obj.label else 'its argument'}"
            claims.append(self.m.assumption(claim, about_length=True))
            unexplained = Origin(Role.OUTSIDE, entry.time)
        return (not_(and_(*claims)), unexplained) if claims else None

    def _doubts(self, site: Site, obj: Obj, field: Field) -> Iterator[str]:
        """Yield what is assumed of visible code that may write the field without naming it."""
        if field[0] in CONTENTS and (site.targets or site.name) and STRAYED in self.m.aliases.holders(obj.home):
            yield f"the loop does not change `{_place(obj, field)}` under another name"
        for scope in self._entered(site) if field[0] == "attr" else ():
            if None in summary_of(scope).writes.get(ANY_ATTRIBUTE, ()):
                yield f"`{scope.qualname}`, which sets attributes by name, does not set `{_place(obj, field)}`"

    def _unseen_ways(self, site: Site, obj: Obj, field: Field, reach: Reach) -> Iterator[str]:
        """Yield what is assumed of the functions that write the field, to which a call may have a hidden way."""
        effects, own = self.m.effects, self.m.own()
        writes, cls = self._writes_to(obj, field)
        writers = [writer for write in writes for writer in effects.writers(write, cls) if writer not in own]
        for scope in reach.scopes if site.is_a_pause else ():
            if scope not in own and not _DRIVERS.isdisjoint(summary_of(scope).mentions):
                yield f"what streams or resumes the run does not change `{_place(obj, field)}`"
        for method in writers if site.node is not None else ():
            if self._is_a_hook(method):
                yield _not_by_way_of(method, obj, field, "which a base class that cannot be seen may call")
        is_unknown = site.name == "__call__"
        for writer in writers if is_unknown else ():
            if not TRANSPARENT.issuperset(writer.decorators):
                yield _not_by_way_of(writer, obj, field, "which a decorator may have registered")
        if writers and any(
            summary_of(scope).dispatches for scope in (reach.scopes if is_unknown else self._entered(site))
        ):
            yield _not_by_way_of(writers[0], obj, field, "which may be found by a computed name")

    def _is_a_hook(self, method: Scope) -> bool:
        """Whether a public method that no visible code calls is there for a library's base class to call."""
        if not method.receiver or method.parent is None or method.name.startswith("_"):
            return False
        unseen = any(map(is_unseen, self.m.names.classes.ancestry(method.parent)))
        return unseen and not self.m.effects.callers_of(method).sure

    def _is_exposed(self, obj: Obj, field: Field) -> bool:
        if field[0] == "attr":
            return obj.home in self.m.precision.exposed or self._shares_its_dict(class_of(obj))
        return field[0] != "var" and LEAKED in self.m.aliases.homes(obj.home)

    def _shares_its_dict(self, cls: Scope | None) -> bool:
        """Whether a class's constructor gives its `__dict__` another name."""
        if cls is not None and ("shares its dict",) not in cls.memo:
            texts = (scope.text for scope in self.m.effects.scopes_of(Class(cls)))
            cls.memo["shares its dict",] = any(map(_SHARED_DICT.search, texts))
        return cls is not None and bool(cls.memo["shares its dict",])

    def _is_handed(self, obj: Obj, handed: tuple[Obj, ...]) -> bool:
        homes, holders = self.m.aliases.homes(obj.home), self.m.aliases.holders(obj.home)
        return any(given is obj or given.home in holders or given.home in homes for given in handed)

    def _may_change_argument(self, site: Site, field: Field) -> bool:
        """Summaries name attributes, so only what they cannot name depends on having been handed over."""
        key = field[1] if field[0] == "key" else None
        targets = self.m.sites.scopes(site)
        if targets or not site.name:
            return bool(targets)
        # An unknown callable may be any visible function that is handed about.
        return self.m.effects.changes_arguments(("item", key), self.m.own()) or (
            isinstance(key, str) and self._has_handler(key, lambda fate: any(k == key for k, _ in fate.changed))
        )

    def _may_reflect(self, entry: Interfered, owner: Obj | None, field: Field, reach: Reach) -> bool:
        """Whether a call that is handed an object gets at its attributes without naming them."""
        if owner is None or field[0] == "var" or owner not in entry.handed:
            return False
        site = entry.site
        targets = self.m.sites.scopes(site)
        if site.name == "__call__" and self._has_handler("setattr", lambda fate: fate.reflected):
            return True
        for scope in targets:
            if field[0] == "attr" and (scope.name in CONSTRUCTORS or ANY_ATTRIBUTE in summary_of(scope).writes):
                return True
            cls = class_of(owner) if scope.receiver and owner not in entry.handed[1:] else None
            is_self = cls is not None and scope.parent is not None and self.m.names.classes.related(cls, scope.parent)
            for name in [scope.receiver] if is_self and scope.receiver else [p.arg for p in scope.parameters]:
                fate = fate_of(self.m.effects, scope, variable(scope, name))
                if fate.reflected or (fate.dispatched and reach.names):
                    return True
        return False

    def _has_handler(self, word: str, acts: Callable[[Fate], bool]) -> bool:
        """Whether a function that is handed about, in a file of the loop's that has a word, acts so on an argument."""
        effects, own = self.m.effects, self.m.own()
        for module in {scope.module for scope in own if word in scope.module.outline.words}:
            if ("handler", word, own) not in module.scope.memo:
                module.scope.memo["handler", word, own] = any(
                    acts(fate_of(effects, scope, variable(scope, parameter.arg))) and effects.callers_of(scope).loose
                    for scope in module.scope.descendants()
                    if scope not in own
                    for parameter in scope.parameters
                    if parameter.arg != scope.receiver
                )
            if module.scope.memo["handler", word, own]:
                return True
        return False

    def _writes_to(self, obj: Obj, field: Field) -> tuple[tuple[Write, ...], Scope | None]:
        if (obj, field) not in self._writes:
            writes: list[Write]
            cls = None
            if field[0] == "attr":
                writes, cls = [("attr", field[1]), ANY_ATTRIBUTE], class_of(obj)
            elif field[0] == "var":
                writes = [("var", field)] + ([("attr", field[2]), ("var", None)] if field[1] is None else [])
            else:
                named: list[Hashable] = [home for home in self.m.aliases.homes(obj.home) if _is_name(home)]
                writes = [("whole", home) for home in named]
                if len(named) == 1 and obj.parent is not None:
                    cls = class_of(obj.parent)
                if any(home[0] in ("key", "element") for home in self.m.aliases.homes(obj.home)):
                    outer = [home for home in self.m.aliases.holders(obj.home) if _is_name(home)]
                    writes.extend((what, home) for home in outer for what in ("whole", "deep"))
            self._writes[obj, field] = tuple(writes), cls
        return self._writes[obj, field]

    def _hits(self, site: Site, reach: Reach) -> bool:
        if not reach.scopes:
            return False
        if site.name == "*" or site.name in reach.names:
            return bool(reach.names)
        return not reach.scopes.isdisjoint(self._entered(site))

    def _entered(self, site: Site) -> list[Scope]:
        return [scope for target in site.targets for scope in self.m.effects.scopes_of(target)]


def _not_by_way_of(function: Scope, obj: Obj, field: Field, why: str) -> str:
    return f"the loop does not change `{_place(obj, field)}` by way of `{function.qualname}`, {why}"


def _place(obj: Obj, field: Field) -> str:
    return describe_field(obj.label or "…", field)


def _is_name(home: object) -> bool:
    return isinstance(home, tuple) and home[0] in ("attr", "var")
