"""Name a parametrised type, such as the model `Page[list[Item]]`, so that another process can make it again.

A type is spelled as JSON: null, `"..."`, the name of a class, `["var", name]`, `["Literal", value...]`, or
`[origin, argument...]`. Stored text is never a type's argument, since `typing` and pydantic would evaluate it.
"""

from __future__ import annotations

import json
import typing
from contextlib import suppress
from types import GenericAlias, NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from dataflow.errors import CodecError
from dataflow.store.values.classes import class_name, find_class, loaded, remember_class
from dataflow.store.values.libraries import is_model

_ALIASES = {name: getattr(typing, name) for name in "Dict FrozenSet List Mapping Sequence Set Tuple Union".split()}


def address_of(cls: type) -> str:
    """Return a class's name. A parametrised model's has a second line, which spells it as far as that can be done."""
    origin, _ = _parameters(cls)
    if origin is None:
        remember_class(cls)
        return class_name(cls)
    return f"{class_name(cls)}\n{spell(cls) or json.dumps([address_of(origin)])}"


def class_at(address: str) -> type:
    """Return the class of an address. A model whose arguments cannot be had is its generic class, of equal values."""
    name, _, spelling = address.partition("\n")
    origin, *arguments = json.loads(spelling) if spelling else [name.partition("[")[0]]
    if spelling and isinstance(known := loaded(name), type) and address_of(known) == address:
        return known
    if arguments:
        with suppress(CodecError, TypeError):
            made: type = _read([origin, *arguments])
            return made
    if origin != name:
        with suppress(CodecError):
            return find_class(name)
    return find_class(origin)


def spell(annotation: Any) -> str | None:
    """Return a type as text, unless some part of it has no name."""
    try:
        return json.dumps(_spell(annotation), separators=(",", ":"))
    except ValueError:
        return None


def read(spelling: str) -> Any:
    return _read(json.loads(spelling))


def _parameters(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    if isinstance(annotation, type) and is_model(annotation):
        metadata = getattr(annotation, "__pydantic_generic_metadata__", {})
        return metadata.get("origin"), metadata.get("args", ())
    return get_origin(annotation), get_args(annotation)


def _spell(annotation: Any) -> Any:
    origin, arguments = _parameters(annotation)
    if annotation is None or annotation is NoneType:
        return None
    if annotation is ...:
        return "..."
    if isinstance(annotation, TypeVar):
        return ["var", f"{annotation.__module__}:{annotation.__name__}"]
    if origin is None and isinstance(annotation, type):
        return address_of(annotation)
    if origin is Literal and all(type(value) in (str, int, bool, NoneType) for value in arguments):
        return ["Literal", *arguments]
    if origin in (UnionType, _ALIASES["Union"]):
        return ["Union", *map(_spell, arguments)]
    if arguments and isinstance(origin, type) and origin.__module__ != "typing":
        is_alias = annotation.__module__ == "typing" and annotation.__name__ in _ALIASES
        return [annotation.__name__ if is_alias else address_of(origin), *map(_spell, arguments)]
    raise ValueError(annotation)


def _read(spelled: Any) -> Any:
    if not isinstance(spelled, list):
        return None if spelled is None else ... if spelled == "..." else find_class(spelled)
    head, *rest = spelled
    if head == "Literal":
        return Literal[tuple(rest)]
    if head == "var":
        if not isinstance(variable := loaded(rest[0]), TypeVar):
            raise CodecError(
                f"the run holds the type variable {rest[0]}, which is not loaded. Import its module first."
            )
        return variable
    origin: Any = _ALIASES.get(head) or find_class(head)
    arguments = tuple(map(_read, rest))
    if head in _ALIASES or Generic in origin.__mro__:
        return origin[arguments if len(arguments) > 1 else arguments[0]]
    return GenericAlias(origin, arguments)
