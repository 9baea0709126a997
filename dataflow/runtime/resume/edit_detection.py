"""Notice that the `value` of a `Run` was edited between the call that returned it and its resume."""

from __future__ import annotations

from typing import Any

from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.resume.editing import is_same, set_locals, set_value
from dataflow.runtime.resume.snapshots import Snapshot
from dataflow.runtime.state.tokens import Token

_SUBJECT = "the edited run.value"


class ValueBaseline:
    """The value of a run that has no store. A change in place takes effect by itself, so only bindings are watched."""

    def __init__(self, value: Any, are_locals: bool) -> None:
        self.are_locals = are_locals
        self._fingerprints = self._fingerprinted(value)

    def renew(self, value: Any) -> None:
        """Take for unedited the value of a `Run` that has been resumed."""
        self._fingerprints = self._fingerprinted(value)

    def is_edited(self, value: Any) -> bool:
        current = self._fingerprinted(value)
        return current.keys() != self._fingerprints.keys() or any(map(self._differs, current, current.values()))

    def apply(self, root: Token, value: Any, held: dict[int, dict[str, Any]]) -> None:
        """Give a run the edited value. `held` has the locals that only the code before an upgrade had."""
        activation = root.sites()[0].value
        if value is activation:  # It was changed in place.
            return
        if type(activation) is not Activation or not isinstance(value, dict):
            set_value(root, 0, value, _SUBJECT)
            return
        edited = {
            name: value[name] for name, current in self._fingerprinted(value).items() if self._differs(name, current)
        }
        before = [name for name in self._fingerprints if name in edited or name not in value]
        set_locals(activation, before, edited, _SUBJECT)
        held.get(id(activation), {}).update(edited)

    def _fingerprinted(self, value: Any) -> dict[Any, Any]:
        parts = value if self.are_locals and isinstance(value, dict) else {None: value}
        return {name: self._fingerprint(part) for name, part in parts.items()}

    def _fingerprint(self, part: Any) -> Any:
        return part

    def _differs(self, name: Any, current: Any) -> bool:
        return name not in self._fingerprints or not is_same(current, self._fingerprints[name])


class StoredValueBaseline(ValueBaseline):
    """The value of a stored run that had `length` records. It is known by digests, as the store has its own copy.

    An edited run goes on from its live `snapshot`, if it has one, so that what was one object with the value still is.
    A value that `is_only_shown` was read without its code, and may have text in place of objects.
    """

    is_only_shown = False

    def __init__(self, value: Any, are_locals: bool, codec: Any, length: int, snapshot: Snapshot | None = None) -> None:
        self.codec, self.length, self.snapshot = codec, length, snapshot
        super().__init__(value, are_locals)

    def renew(self, value: Any) -> None:
        super().renew(value)
        self.snapshot = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "codec": {}, "snapshot": None}

    def _fingerprint(self, part: Any) -> Any:
        from hashlib import sha256

        from dataflow.store.log import pack
        from dataflow.store.values.codec import Encoder, Unstorable

        try:
            return sha256(pack(Encoder(self.codec, _ByName()).encode(part))).digest()
        except Unstorable as problem:
            return problem.fault


class _ByName:
    """Stands in for whatever has no stored form."""

    pinned = ()

    def knows(self, value: Any) -> bool:
        return True

    def describe(self, value: Any) -> list[Any]:
        return [value.__qualname__ if callable(value) and hasattr(value, "__qualname__") else type(value).__qualname__]
