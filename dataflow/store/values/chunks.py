"""Tell that some neighbours in a long list are as they were, many times faster than by encoding them again.

A history is long and its past seldom changes. A chunk keeps all that its mutable objects held, and compares
identities, with no Python code run for a list, a dict or a record. `gc.get_referents` would save a fifth of that time,
and is not used: what it shows is up to the interpreter.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from operator import is_
from typing import Any

from dataflow.store.values.forms import Form

Tree = Any
Path = tuple[int, ...]
# The mutable objects that an encoder has met, by id: where each was first, the object, and its form.
Met = dict[int, tuple[Path, Any, Form]]


class Chunk:
    """The trees of some items, and every mutable object under them as it then was."""

    def __init__(self, items: list[Any], trees: list[Tree], met: Met) -> None:
        self.trees = trees
        self.met = met
        self._sized: list[Any] = []
        self._dicts: list[dict[Any, Any]] = []
        self._records: dict[Form, list[Any]] = {}
        self._others: list[tuple[Form, Any]] = []
        for _, value, form in met.values():
            self._watch(value, form)
        self._views = [*self._sized, *map(dict.values, self._dicts)]
        self._sizes, contents = self._look(items)
        self._contents = list(contents)

    def holds(self, items: list[Any]) -> bool:
        try:
            sizes, contents = self._look(items)
            return sizes == self._sizes and all(map(is_, contents, self._contents))
        except Exception:  # Such as an emptied slot. If it is a fault, encoding the items again reports it.
            return False

    def _watch(self, value: Any, form: Form) -> None:
        if form.readers and (held := _read(form, value)) is not None:
            self._records.setdefault(form, []).append(value)
            if not type(value).__dictoffset__:
                return
            value = held[-1]
        elif type(value) not in (dict, list, set):
            self._others.append((form, value))
            return
        self._sized.append(value)
        if isinstance(value, dict):
            self._dicts.append(value)

    def _look(self, items: list[Any]) -> tuple[list[int], Iterator[Any]]:
        parts = [items, *[form.split(value) for form, value in self._others]]
        attributes: list[Iterable[Any]] = [
            map(reader, records) for form, records in self._records.items() for reader in form.readers
        ]
        sizes = [*map(len, parts), *map(len, self._sized)]
        return sizes, chain.from_iterable([*parts, *self._views, *attributes])


def _read(form: Form, record: Any) -> list[Any] | None:
    try:
        return [reader(record) for reader in form.readers]
    except AttributeError:
        return None
