"""Locals that are made again on resume, and never stored."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any, NamedTuple


class Recipe(NamedTuple):
    factory: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Resources:
    """The recipe of each resource of one run, by the id of what it made, for as long as that is alive."""

    def __init__(self) -> None:
        self.recipes: dict[int, Recipe] = {}
        self._alive: dict[int, Any] = {}

    def add(self, value: Any, recipe: Recipe) -> None:
        key = id(value)
        # Python shares the likes of these among all who make one, so their identity says nothing.
        if (
            value is None
            or type(value) in (bool, int, float)
            or (type(value) in (str, bytes, tuple) and len(value) < 2)
        ):
            return
        self.recipes[key] = recipe._replace(factory=_as_it_is_now(recipe.factory, set()))
        try:
            self._alive[key] = weakref.ref(value, lambda _: self._forget(key))
        except TypeError:
            self._alive[key] = value

    def alive(self) -> list[Any]:
        found = (one() if type(one) is weakref.ref else one for one in list(self._alive.values()))
        return [one for one in found if one is not None]

    def _forget(self, key: int) -> None:
        self.recipes.pop(key, None)
        self._alive.pop(key, None)


def _as_it_is_now(factory: Any, around: set[int]) -> Any:
    """Return a closure with cells of its own, so that it makes the same again when the flow's locals have moved on."""
    if type(factory) is not FunctionType or not factory.__closure__ or id(factory) in around:
        return factory
    cells = tuple(CellType() for _ in factory.__closure__)
    for cell, original in zip(cells, factory.__closure__, strict=True):
        with suppress(ValueError):
            cell.cell_contents = _as_it_is_now(original.cell_contents, around | {id(factory)})
    made = FunctionType(factory.__code__, factory.__globals__, factory.__name__, factory.__defaults__, cells)
    made.__kwdefaults__ = factory.__kwdefaults__
    return made
