"""What the store knows of particular libraries. They are recognised by name, so that none is imported for it."""

from __future__ import annotations

import sys
from typing import Any

# These hand out values of classes that a program never names, so a store may import their modules.
IMPORTABLE = frozenset({"anthropic", "langchain_core", "openai", "pydantic", "pydantic_core"})
# These do not validate a response: a field that the server left out is None, even if it is required.
LENIENT = frozenset({"anthropic", "openai"})

_URLS = {("pydantic_core", "Url"), ("pydantic_core", "MultiHostUrl")}
# Plain classes whose attributes are all that there is to a value.
_RECORDS = {("pydantic", name) for name in ("_BaseUrl", "_BaseMultiHostUrl", "NameEmail", "Color", "RGBA")}
_SECRETS = {("pydantic", "_SecretBase"), ("pydantic", "_SecretField"), ("pydantic", "SecretField")}
# Objects that are compared by identity, by the module that has them.
_SENTINELS = {
    "builtins": ("Ellipsis",),
    "pydantic_core": ("PydanticUndefined", "MISSING"),
    **dict.fromkeys(("anthropic", "openai"), ("NOT_GIVEN", "not_given", "omit")),
}


def package_of(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def _lineage(cls: type) -> set[tuple[str, str]]:
    return {(package_of(base), base.__name__) for base in cls.__mro__}


def is_model(cls: type) -> bool:
    """Return whether a class is a model of pydantic 2."""
    return any((base.__module__, base.__name__) == ("pydantic.main", "BaseModel") for base in cls.__mro__)


def is_url(cls: type) -> bool:
    return (package_of(cls), cls.__name__) in _URLS


def is_offset(cls: type) -> bool:
    """Return whether a class is the fixed offset that pydantic gives a datetime when it parses one."""
    return (package_of(cls), cls.__name__) == ("pydantic_core", "TzInfo")


def has_sentinels(cls: type) -> bool:
    """Return whether some instances of a class are sentinels, and others, such as `Omit()`, are plain values."""
    return package_of(cls) in LENIENT and cls.__name__ in ("NotGiven", "Omit")


def is_plain_record(cls: type) -> bool:
    return has_sentinels(cls) or not _RECORDS.isdisjoint(_lineage(cls))


def is_secret(cls: type) -> bool:
    return not _SECRETS.isdisjoint(_lineage(cls))


def sentinel_name(value: Any) -> list[str] | None:
    """Return the module and the name of a sentinel, or `None` for any other value."""
    for module, names in _SENTINELS.items():
        members = getattr(sys.modules.get(module), "__dict__", {})
        for name in names:
            if name in members and members[name] is value:
                return [module, name]
    return None


def is_sentinel_name(module: str, name: str) -> bool:
    return name in _SENTINELS.get(module, ())
