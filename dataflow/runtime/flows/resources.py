"""Locals that are made again on resume, and never stored."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import CellType, FunctionType
from typing import Any, NamedTuple


class Recipe(NamedTuple):
    factory: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    cells: Sequence[tuple[CellType, Any]] = ()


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
        self.recipes[key] = recipe if recipe.cells else recipe._replace(cells=_cells(recipe.factory))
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


def _cells(factory: Any) -> list[tuple[CellType, Any]]:
    """Return the cells of a closure, and of those in them, each with what it holds now."""
    found: dict[int, tuple[CellType, Any]] = {}
    functions = [factory]
    for func in functions:
        for cell in (func.__closure__ or ()) if type(func) is FunctionType else ():
            with suppress(ValueError):
                if id(cell) not in found:
                    found[id(cell)] = cell, cell.cell_contents
                    functions.append(cell.cell_contents)
    return list(found.values())


@contextmanager
def as_they_were(cells: Sequence[tuple[CellType, Any]]) -> Iterator[None]:
    """Have a factory see the flow's locals as it did at first, so that it makes the same again."""
    now = [CellType(cell.cell_contents) if cell != CellType() else None for cell, _ in cells]
    for cell, value in cells:
        cell.cell_contents = value
    try:
        yield
    finally:
        for (cell, _), kept in zip(cells, now, strict=True):
            if kept is None:
                del cell.cell_contents
            else:
                cell.cell_contents = kept.cell_contents
