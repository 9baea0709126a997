"""The state of a flow's `self`, where that has no `state_dict()`: the attributes that hold data and have changed.

Those that have not changed are settings, which a deploy may alter and which may be secret.
"""

from __future__ import annotations

import os
import weakref
from contextlib import suppress
from typing import Any

from dataflow.store.values.codec import Encoder, Tree, Unstorable

# By id, a name for each object whose attributes have been saved, which no later object at its address has.
_NAMES: dict[int, str] = {}
_UNSTORABLE: Any = object()


class AttributeState:
    def __init__(self, owner: Any) -> None:
        self._owner = owner
        self._encoders: dict[str, Encoder] = {}
        self._initial = {name: self._tree(name, value) for name, value in self._attributes().items()}
        self._changed: set[str] = set()

    def save(self) -> list[Any] | None:
        held = {}
        for name, value in self._attributes().items():
            tree = self._tree(name, value)
            if tree is not _UNSTORABLE and (name in self._changed or tree != self._initial.get(name, _UNSTORABLE)):
                self._changed.add(name)
                held[name] = value
        return [self._name(), held] if held else None

    def load(self, state: Any) -> None:
        """The very object that was saved is left alone: it has all that it had, and what it has gained since."""
        if type(state) is list and len(state) == 2 and type(state[1]) is dict:
            self._changed.update(state[1])
            if state[0] != self._name():
                vars(self._owner).update(state[1])

    def _attributes(self) -> dict[str, Any]:
        return dict(getattr(self._owner, "__dict__", {}))

    def _tree(self, name: str, value: Any) -> Tree:
        if name not in self._encoders:
            self._encoders[name] = Encoder({})
        try:
            return self._encoders[name].encode(value)
        except Unstorable:
            return _UNSTORABLE

    def _name(self) -> str:
        key = id(self._owner)
        if key not in _NAMES:
            with suppress(TypeError):  # Then it is always taken for another.
                weakref.finalize(self._owner, _NAMES.pop, key, None)
                _NAMES[key] = os.urandom(8).hex()
        return f"{os.getpid()} {_NAMES.get(key) or os.urandom(8).hex()}"
