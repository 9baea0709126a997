"""Access paths from a value to the callable that is followed."""

from __future__ import annotations

from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.ir import Instruction, Op


class AccessPath(NamedTuple):
    """`path` has the keys that lead to it through containers, each None for any key; or is None for any depth."""

    path: tuple[str | None, ...] | None = ()
    is_wrapped: bool = False  # It is a library's object, which may call it.
    is_doubtful: bool = False  # It has been in a container or been looked up, so the value is as likely plain data.
    is_property: bool = False
    is_guess: bool = False  # It got here by a name alone, or at second hand. That counts calls, and lists no function.

    @property
    def may_be_a_container(self) -> bool:
        return self.path != ()

    def within(self, key: str | None = None) -> AccessPath:
        """Return the access path of a container that has this value under a key."""
        is_known = self.path is not None and len(self.path) < limits.ACCESS_PATH_DEPTH
        return self._replace(path=(key, *(self.path or ())) if is_known else None, is_doubtful=True)

    def item(self, key: str | None = None) -> AccessPath | None:
        """Return the access path of the item under a key, if that may have one."""
        if self.path is None:
            return self
        is_there = self.path and (key is None or self.path[0] in (None, key))
        return self._replace(path=self.path[1:]) if is_there else None

    def rekeyed(self) -> AccessPath | None:
        """Return the access path of a container with the same items under other keys."""
        return self if self.path is None else self._replace(path=(None, *self.path[1:])) if self.path else None

    def at_any_depth(self) -> AccessPath:
        return self._replace(path=None, is_doubtful=True, is_guess=True)

    def guessed(self, is_guess: bool = True) -> AccessPath:
        return self._replace(is_guess=True) if is_guess else self

    def wrapped(self) -> AccessPath:
        return AccessPath(is_wrapped=True, is_guess=self.is_guess)


ITSELF = AccessPath()


def key_of(key: Instruction) -> str | None:
    return key.data if key.op is Op.CONST and type(key.data) is str else None
