"""Say why a value has no stored form, and what would work."""

from __future__ import annotations

import reprlib
import types
from typing import Any

from dataflow.store.values.classes import class_name, loaded
from dataflow.store.values.libraries import is_secret


def no_form(value: Any) -> str:
    cls = type(value)
    if is_secret(cls):
        name = _expression(cls)
        return (
            f"it is a {cls.__qualname__}, and a store is not encrypted. Keep it out of the value, or store it as "
            f"plain text with codec={{{name}: ({name}.get_secret_value, {name})}}."
        )
    return (
        f"{reprlib.repr(value)} is a {cls.__qualname__}, which has no stored form. "
        f"Keep it out of the value, or give codec={{{_expression(cls)}: (encode, decode)}}."
    )


def no_factory(mapping: Any) -> str:
    """For a defaultdict whose factory is what cannot be stored."""
    name = _expression(type(mapping))
    return (
        f"the factory of this {type(mapping).__qualname__} has no stored form. Use a dict with `get` or `setdefault`, "
        f"or give codec={{{name}: (dict, lambda items: {name}(factory, items))}} with your factory."
    )


def _expression(cls: type) -> str:
    """Return what a user can type to mean a class. Many, such as `function`, are not found under their own names."""
    found: object = loaded(class_name(cls))
    is_hidden = cls.__module__.startswith("_") and cls.__module__ != "__main__"  # Such as `_thread.lock`.
    if found is cls and not is_hidden:
        return cls.__qualname__
    names = [f"types.{name}" for name in types.__all__ if getattr(types, name) is cls]
    return names[0] if names else "type(value)"
