"""The loads and stores of some objects' attributes. What unrelated classes do to their own `self` is never opened."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

from dataflow.analysis import limits
from dataflow.analysis.facts.abstract_values import AbstractValue, AbstractValues, may_be_seen
from dataflow.analysis.facts.classes import OF_A_CLASS, Classes
from dataflow.analysis.facts.uses import (
    Access,
    Reflection,
    ReflectionKind,
    TooCommon,
    Unit,
    Uses,
    codes_of,
    loads_among,
    stores_among,
)
from dataflow.analysis.ir import Code, Instruction
from dataflow.analysis.ir.chains import named, per_code
from dataflow.syntax.modules import Module


class AttributeAccesses:
    """It may give more than was asked for, so each receiver must still be tested."""

    def __init__(self, uses: Uses, classes: Classes) -> None:
        self._uses, self._classes = uses, classes
        self._split: dict[tuple[str, str], tuple[list[Unit], set[Unit]]] = {}
        self._found: dict[tuple[str, str, tuple[Unit, ...]], list[Instruction]] = {}
        self._nearby: dict[tuple[object, ...], list[Instruction]] = {}
        self._naming: dict[str, dict[Module, None]] = {}

    def loads(self, name: str, owners: AbstractValues, limit: int = limits.UNITS_PER_NAME) -> Iterator[Access]:
        return loads_among(self._instructions("mentions", name, owners, limit), name)

    def stores(self, name: str, owners: AbstractValues) -> Iterator[Access]:
        """Yield assignments and deletions."""
        return stores_among(self._instructions("stores", name, owners, None), name)

    def mentions(self, name: str, owners: AbstractValues) -> list[Instruction]:
        """Return all that have a name, or if it is common, those in the files which have to do with some values."""
        try:
            return self._uses.named(name)
        except TooCommon:
            files = self._near(owners)
        if (key := (name, *files)) not in self._nearby:
            units = (unit for unit in self._units("mentions", name)[0] if unit[0] in files)
            codes = (code for unit in units for code in codes_of(*unit))
            self._nearby[key] = [found for code in codes for found in named(code).get(name, ())]
        return self._nearby[key]

    def reflections(self, kinds: tuple[ReflectionKind, ...], owners: AbstractValues) -> Iterator[Reflection]:
        """Yield all reflection if there is little, or else that in the files which have to do with some values."""
        uses = self._uses
        return uses.reflections_of(kinds, uses.reflecting(kinds) if uses.traces_all else self._near(owners))

    def _near(self, owners: AbstractValues) -> dict[Module, None]:
        return dict.fromkeys(filter(None, chain([self._uses.checked_module], *map(self._files, owners))))

    def _files(self, owner: AbstractValue) -> Iterable[Module | None]:
        if owner.kind != "module" and owner.kind not in OF_A_CLASS:
            return ()
        if (name := name_of(owner)) not in self._naming:
            self._naming[name] = {module: None for module, _ in self._uses.units("mentions", name)}
        own = [owner.of] if owner.kind == "module" else [cls.module for cls in self._classes.family(owner.of)]
        return chain(own, self._naming[name])

    def _instructions(self, table: str, name: str, owners: AbstractValues, limit: int | None) -> list[Instruction]:
        foreign, own = self._units(table, name)
        if not own:
            related: Iterable[Unit] = ()
        elif any(map(self._may_have_any_method, owners)):
            related = filter(own.__contains__, self._uses.units(table, name))
        else:
            family = (cls for owner in owners if owner.kind in OF_A_CLASS for cls in self._classes.family(owner.of))
            related = dict.fromkeys(unit for cls in family for unit in _methods(cls) if unit in own)
        key = table, name, tuple(related)
        if limit is not None and len(foreign) + len(key[2]) > limit:
            raise TooCommon(name)
        if key not in self._found:
            codes = (code for unit in (*key[2], *foreign) for code in codes_of(*unit))
            self._found[key] = [found for code in codes for found in named(code).get(name, ())]
        return self._found[key]

    def _may_have_any_method(self, owner: AbstractValue) -> bool:
        return may_be_seen(owner) or (owner.kind in OF_A_CLASS and self._classes.is_mixed_with_any(owner.of))

    def _units(self, table: str, name: str) -> tuple[list[Unit], set[Unit]]:
        """Return the units that touch an attribute on other objects, and those that do so only on `self`."""
        if (table, name) not in self._split:
            units, own = self._uses.units(table, name), set(self._uses.units("own", name))
            self._split[table, name] = [unit for unit in units if unit not in own], own.intersection(units)
        return self._split[table, name]


def name_of(owner: AbstractValue) -> str:
    """Return the name by which other files know a module or a class."""
    if owner.kind != "module":
        return str(owner.of.name)
    return str(owner.of.parts[-2 if owner.of.parts[-1] == "__init__" else -1])


@per_code
def _methods(cls: Code) -> list[Unit]:
    return [(cls.module, child.node.lineno) for child in cls.body.children if cls.module]
