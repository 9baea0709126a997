"""Name a class, and find it again among those that are loaded. Nothing is imported, and none of its code runs."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary

from dataflow.errors import CodecError

# A class that was made inside a function has no other address.
_MET: WeakValueDictionary[str, type] = WeakValueDictionary()


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def remember_class(cls: type) -> None:
    _MET[class_name(cls)] = cls


def find_class(name: str) -> type:
    cls = _loaded(name) or _MET.get(name) or pick_class(name, _all_classes())
    if cls is None:
        raise CodecError(
            f"the run holds a {name}, and no such class is loaded. Import the module that defines it first: "
            "a store never imports one."
        )
    return cls


def _loaded(name: str) -> type | None:
    """Look a class up in the modules' own dicts: `getattr` could import a lazy one."""
    module, _, qualified = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        if not issubclass(type(found), type | type(sys)):
            return None
        found = (type if issubclass(type(found), type) else object).__getattribute__(found, "__dict__").get(part)
    return found if issubclass(type(found), type) else None


def pick_class(name: str, classes: Iterable[type]) -> type | None:
    """Return the class of that name. A script's classes are in `__main__` or not, by how it was started."""
    module, _, qualified = name.partition(":")
    named = [cls for cls in classes if cls.__qualname__ == qualified]
    exact = [cls for cls in named if cls.__module__ == module]
    moved = [cls for cls in named if "__main__" in (module, cls.__module__)]
    if len(moved) > 1 and not exact:
        # The script is loaded after the libraries that it imports.
        order = {loaded: index for index, loaded in enumerate(list(sys.modules))}
        return max(moved, key=lambda cls: order.get(cls.__module__, -1))
    return (exact or moved)[-1] if exact or moved else None


def _all_classes() -> list[type]:
    found: list[type] = [object]
    seen = {id(object)}
    for cls in found:
        subclasses: list[type] = type.__subclasses__(cls)
        for subclass in subclasses:
            if id(subclass) not in seen:
                seen.add(id(subclass))
                found.append(subclass)
    return found
