"""A mapping by loop path, in which a bare name works where it is unambiguous."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

from dataflow.errors import LoopNameError

T = TypeVar("T")


class ByLoop(Mapping[str, T]):
    """
    >>> loops = ByLoop({"team/refine": 2})
    >>> loops["team/refine"], loops["refine"]
    (2, 2)
    """

    __slots__ = ("_by_path",)

    def __init__(self, by_path: dict[str, T]) -> None:
        self._by_path = by_path

    def __getitem__(self, name: str) -> T:
        if name in self._by_path:
            return self._by_path[name]
        paths = [path for path in self._by_path if path.endswith(f"/{name}")]
        if len(paths) == 1:
            # `team/refine#2` is a second loop called `refine`.
            paths += [path for path in self._by_path if path.rpartition("#")[0].endswith(f"/{name}")]
        if len(paths) == 1:
            return self._by_path[paths[0]]
        if paths:
            raise LoopNameError(f"{name!r} is ambiguous. Use a full path: {', '.join(map(repr, paths))}.")
        known = f"The loops are {', '.join(map(repr, self._by_path))}." if self._by_path else "There is none."
        raise LoopNameError(f"no loop here is called {name!r}. {known}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_path)

    def __len__(self) -> int:
        return len(self._by_path)

    def __repr__(self) -> str:
        return repr(self._by_path)
