"""Find a checkpoint's objects among those that outlast it: around its flows, in deps, and in resources."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from dataflow.runtime.flows.addresses import Address, Environment, follow, survey
from dataflow.runtime.flows.descriptions import Parts


class Place(NamedTuple):
    """`kind` is that of its description, whose `base` is a flow's level or a resource."""

    kind: str
    base: Any
    address: Address

    def parts(self) -> Parts:
        return [self.kind, self.base, self.address]

    def then(self, step: Any) -> Place:
        return self._replace(address=(*self.address, step))


class Region(NamedTuple):
    """`roots` gives the objects that a search starts from, and `at` the one at an address."""

    kind: str
    base: Any
    roots: Callable[[], Iterator[tuple[Address, Any]]]
    at: Callable[[Address], Any]

    @classmethod
    def around(cls, level: int, environment: Environment, *, has_given: bool) -> Region:
        return cls("address", level, partial(environment.roots, has_given=has_given), environment.at)

    @classmethod
    def inside(cls, kind: str, base: Any, value: Any) -> Region:
        return cls(kind, base, lambda: iter([((), value)]), partial(follow, value))

    def places(self, opens: Callable[[Any], bool] | None = None) -> Iterator[tuple[Place, Any]]:
        return ((Place(self.kind, self.base, address), value) for address, value in survey(self.roots(), opens))


class Locator:
    """A search is slow, so its answers are kept for as long as they hold."""

    def __init__(self) -> None:
        self._found: dict[int, Place] = {}
        self._surveys: dict[int, tuple[Region, dict[int, Place]]] = {}

    def forget_surveys(self) -> None:
        self._surveys = {}

    def locate(self, value: Any, regions: list[Region]) -> Place | None:
        known = self._found.get(id(value))
        for region in regions if known else ():
            if known and region.kind == known.kind and region.at(known.address) is value:
                return known._replace(base=region.base)
        for region in regions:
            if id(region) not in self._surveys:
                self._surveys[id(region)] = region, {id(one): place for place, one in region.places()}
            place = self._surveys[id(region)][1].get(id(value))
            if place is not None and region.at(place.address) is value:
                self._found[id(value)] = place._replace(base=None)
                return place
        return None
