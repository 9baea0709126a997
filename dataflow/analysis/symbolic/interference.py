"""What a call that was not opened may do to a field."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from dataflow.analysis.effects import CONSTRUCTORS, Reach
from dataflow.analysis.logic.terms import TRUE, Sort, Term, not_
from dataflow.analysis.summaries import ANY_ATTRIBUTE, Write, summary_of
from dataflow.analysis.symbolic.aliases import LEAKED
from dataflow.analysis.symbolic.heap import class_of
from dataflow.analysis.symbolic.log import Interfered, Site
from dataflow.analysis.symbolic.loops import describe_field
from dataflow.analysis.symbolic.values import LEN, Field, Obj, Origin, Role, Var
from dataflow.syntax.scopes import Scope

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine


class Interference:
    """Code that can be seen is asked; code that cannot is assumed to leave counters and limits alone."""

    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self._writes: dict[tuple[Obj, Field], tuple[tuple[Write, ...], Scope | None]] = {}

    def effect(self, entry: Interfered, obj: Obj, field: Field) -> tuple[Term, Origin] | None:
        """Return when the call changes the field, and the origin of the new value; None if it never does."""
        site = entry.site
        changed = Origin(Role.WIDENED, entry.time, frozenset({site}))
        handed = bool(entry.handed) and field[0] != "var" and self._is_handed(obj, entry.handed, field)
        writes, cls = self._writes_to(obj, field)
        reach = self.m.effects.reach(writes, cls, self.m.own())
        if self._hits(site, reach, writes, cls) or (handed and self._may_change_argument(site, field)):
            # What was handed over may be another closed call's result, which holds the object only as far as is known.
            givers = (cause for given in entry.handed if handed and given is not obj for cause in given.origin.causes)
            causes = [cause for cause in (site, *givers) if isinstance(cause, Site)]
            for cause in filter(self.m.sites.is_of_middling_size, causes):
                self.m.precision.urgent.add(cause.key)
                self.m.precision.declined.discard(cause.key)
            return TRUE, changed._replace(causes=frozenset(causes))
        unexplained = changed._replace(causes=frozenset())
        if reach.loose or self._is_exposed(obj, field):
            return Var("another task writes", Sort.BOOL, Origin(Role.OUTSIDE, entry.time)), unexplained
        if reach.doubt and (site.targets or site.name):
            place, writer = describe_field(obj.label or "…", field), reach.doubt.qualname
            claim = f"the loop does not change `{place}` by way of `{writer}`, whose callers are not all known"
            return not_(self.m.assumption(claim, about_length=field == LEN)), unexplained
        if handed and field == LEN and not obj.immutable:
            claim = f"`{site.text}` does not change the length of {f'`{obj.label}`' if obj.label else 'its argument'}"
            return not_(self.m.assumption(claim, about_length=True)), Origin(Role.OUTSIDE, entry.time)
        return None

    def _is_exposed(self, obj: Obj, field: Field) -> bool:
        if field[0] == "attr":
            return obj.home in self.m.precision.exposed
        return field[0] != "var" and LEAKED in self.m.aliases.homes(obj.home)

    def _is_handed(self, obj: Obj, handed: tuple[Obj, ...], field: Field) -> bool:
        if field[0] == "attr":
            return obj in handed
        homes, holders = self.m.aliases.homes(obj.home), self.m.aliases.holders(obj.home)
        return any(given is obj or given.home in holders or given.home in homes for given in handed)

    def _may_change_argument(self, site: Site, field: Field) -> bool:
        """Summaries name attributes, so only what they cannot name depends on having been handed over."""
        targets = self.m.sites.scopes(site)
        if field[0] == "attr":
            return any(scope.name in CONSTRUCTORS or ANY_ATTRIBUTE in summary_of(scope).writes for scope in targets)
        if targets or not site.name:
            return bool(targets)
        # An unknown callable may be any visible function that is handed about.
        write = ("item", field[1] if field[0] == "key" else None)
        return self.m.effects.changes_arguments(write, self.m.own())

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

    def _hits(self, site: Site, reach: Reach, writes: tuple[Write, ...], cls: Scope | None) -> bool:
        if not reach.scopes:
            return False
        if site.suspends is not None:
            others = reach.names - {site.suspends.name}
            return any(
                any(self.m.effects.makes(summary, write, cls) for write in writes)
                or not others.isdisjoint(summary.mentions)
                for summary in self.m.effects.consumers(site.suspends)
            )
        if site.name == "*" or site.name in reach.names:
            return bool(reach.names)
        entered = [scope for target in site.targets for scope in self.m.effects.scopes_of(target)]
        return not reach.scopes.isdisjoint(entered)


def _is_name(home: object) -> bool:
    return isinstance(home, tuple) and home[0] in ("attr", "var")
