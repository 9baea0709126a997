"""A list that notes which of its items were handed out, so that a store need not read the others again."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeVar
from weakref import ref

T = TypeVar("T")

# Items are noted by the page. A stored list is a tree of volumes of pages, so that a change rewrites little of it.
PAGE_ITEMS, VOLUME_PAGES = 16, 64


def _touching_all(method: Callable[..., Any]) -> Any:
    @wraps(method)
    def touching(self: TrackedList[Any], /, *args: Any, **options: Any) -> Any:
        self._touch(0, len(self))
        return method(self, *args, **options)

    return touching


class Indexed:
    """Has `iter` or `reversed` go through a sequence by index, with an iterator that can say where it stands."""

    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items

    def __getitem__(self, index: int) -> Any:
        return self.items[index]

    def __len__(self) -> int:
        return len(self.items)


class TrackedList(list[T]):
    """A list for a long history: a stored step costs as much as the items that it reads or changes, not as all.

    A change in place, such as `history[3]["content"] = ""`, is stored. One is missed only if it is made through a
    reference to an old item that was kept from an earlier step, outside `x`, or that native code took from the list.
    """

    __slots__ = ("_watchers",)
    _watchers: tuple[ref[set[int]], ...]

    def __new__(cls, *args: Any, **options: Any) -> Self:
        made = super().__new__(cls)
        made._watchers = ()
        return made

    def _touch(self, start: int, stop: int) -> None:
        for watcher in self._watchers:
            if (pages := watcher()) is not None:
                pages.update(range(start // PAGE_ITEMS, (stop - 1) // PAGE_ITEMS + 1))

    def _touch_at(self, index: SupportsIndex | slice, *, onward: bool = False) -> None:
        """Note the items at an index, and those after them if they are about to shift."""
        if isinstance(index, slice):
            span = range(*index.indices(len(self)))
            ends = (span[0], span[-1]) if span else (max(span.start, 0),) * 2
            start, stop = min(ends), max(ends) + 1
        else:
            start = operator.index(index)
            start = max(start + len(self), 0) if start < 0 else min(start, len(self))
            stop = start + 1
        self._touch(start, len(self) if onward else stop)

    if not TYPE_CHECKING:  # The signatures are those of `list`. `append` and `extend` show in the length.

        def __getitem__(self, index):
            item = list.__getitem__(self, index)
            self._touch_at(index)
            return item

        def __setitem__(self, index, value):
            size = len(self)
            list.__setitem__(self, index, value)
            if len(self) == size:
                self._touch_at(index)
            else:
                self._touch(index.indices(size)[0], len(self))

        def __delitem__(self, index):
            self._touch_at(index, onward=True)
            list.__delitem__(self, index)

        def insert(self, index, item, /):
            self._touch_at(index, onward=True)
            list.insert(self, index, item)

        def pop(self, index=-1, /):
            self._touch_at(index, onward=True)
            return list.pop(self, index)

        def __reversed__(self):
            # A search from the end seldom goes far.
            return reversed(Indexed(self))

        def __add__(self, other):
            return [*self, *other] if isinstance(other, list) else NotImplemented

        def __radd__(self, other):
            self._touch(0, len(self))
            return NotImplemented  # `list` does the adding, in place where it is `+=`.

        def __reduce_ex__(self, protocol):
            return TrackedList.__new__, (type(self),), getattr(self, "__dict__", None), iter(self)

        __init__ = _touching_all(list.__init__)
        __iter__ = _touching_all(list.__iter__)
        __mul__ = _touching_all(list.__mul__)
        __rmul__ = _touching_all(list.__rmul__)
        __imul__ = _touching_all(list.__imul__)
        clear = _touching_all(list.clear)
        copy = _touching_all(list.copy)
        remove = _touching_all(list.remove)
        reverse = _touching_all(list.reverse)
        sort = _touching_all(list.sort)


def watch(items: TrackedList[Any]) -> set[int]:
    """Return a set that gains the number of each page that is touched, for as long as the caller keeps it."""
    pages: set[int] = set()
    with _WATCHING:
        items._watchers = (*(watcher for watcher in items._watchers if watcher() is not None), ref(pages))
    return pages


def touch_ahead(value: Any) -> None:
    """If a value is an iterator of a `TrackedList`, note the items that it may yet hand out, unseen by the list."""
    if type(value) is _ITERATOR:
        state: Any = value.__reduce__()
        _, (items,), *position = state
        if isinstance(items, TrackedList):
            items._touch(position[0], len(items))


_ITERATOR: Any = type(iter([]))
_WATCHING = threading.Lock()
