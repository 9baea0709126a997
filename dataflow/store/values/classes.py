"""Name a class, and find it again.

Stored data must not choose what code runs. So a module is imported only if it belongs to one of a few known libraries,
or if the program has loaded its package and its source defines the class: libraries load their own parts late.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from weakref import WeakValueDictionary

from dataflow.errors import CodecError
from dataflow.store.values.libraries import IMPORTABLE

# A class that was made inside a function has no other address.
_MET: WeakValueDictionary[str, type] = WeakValueDictionary()


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def remember_class(cls: type) -> None:
    _MET[class_name(cls)] = cls


def find_class(name: str) -> type:
    cls = _loaded_class(name) or _MET.get(name) or _imported(name) or pick_class(name, _all_classes())
    if cls is None:
        advice = (
            "It is defined in a function: call that before you resume, or move the class to the top of its module."
            if "<locals>" in name
            else "Import the module that defines it first."
        )
        raise CodecError(f"the run holds a {name}, and no such class is loaded. {advice}")
    return cls


def loaded(name: str) -> Any:
    """Look a name up in the modules' own dicts, or return `None`: `getattr` could run a module's code."""
    module, _, qualified = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        if not issubclass(type(found), type | type(sys)):
            return None
        found = (type if issubclass(type(found), type) else object).__getattribute__(found, "__dict__").get(part)
    return found


def _loaded_class(name: str) -> type | None:
    found = loaded(name)
    return found if issubclass(type(found), type) else None


def _imported(name: str) -> type | None:
    module, _, qualified = name.partition(":")
    package = module.partition(".")[0]
    if module in sys.modules or "__main__" in module.split("."):
        return None
    try:
        if package in IMPORTABLE or (package in sys.modules and _defines(module, qualified.partition(".")[0])):
            import_module(module)
    except ImportError:
        return None
    return _loaded_class(name)


def _defines(module: str, name: str) -> bool:
    loader = getattr(find_spec(module), "loader", None)
    source = loader.get_source(module) if loader is not None and hasattr(loader, "get_source") else None
    return re.search(rf"^\s*class {re.escape(name)}\b", source or "", re.MULTILINE) is not None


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
