"""How each type of value is taken apart and put together again.

Stored data names a class, but only as a key: the class must be loaded already and be of the kind that
the tag says, and its instance is filled in directly, with no constructor or validator called.
"""

from __future__ import annotations

import datetime as dt
import struct
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import chain
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, Literal, NamedTuple
from uuid import UUID
from weakref import WeakValueDictionary
from zoneinfo import ZoneInfo, available_timezones

from dataflow.errors import CodecError

Codec = Mapping[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]]


class Form(NamedTuple):
    """`split` gives the parts of a value, and `build` takes them. `layout` says how a path names a part."""

    tag: str
    split: Callable[[Any], list[Any]]
    build: Callable[[list[Any]], Any]
    mutable: bool = False
    layout: Literal["items", "keys", "attributes", "hidden"] = "hidden"


def _items(mapping: dict[Any, Any]) -> list[Any]:
    parts: list[Any] = []
    for pair in mapping.copy().items():  # Another branch may be changing it.
        parts += pair
    return parts


def _pairs(parts: list[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(parts[::2], parts[1::2], strict=False)


def _fields(cls: type, *names: str) -> Form:
    return Form(cls.__name__, lambda value: [getattr(value, name) for name in names], lambda parts: cls(*parts))


def _text(cls: type) -> Form:
    return Form(cls.__name__, lambda value: [str(value)], lambda parts: cls(parts[0]))


def _clock(cls: Any) -> Form:
    return Form(
        cls.__name__,
        lambda value: [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold],
        lambda parts: cls.fromisoformat(parts[0]).replace(tzinfo=parts[1], fold=parts[2]),
    )


_zones = cache(available_timezones)


def _zone(parts: list[Any]) -> ZoneInfo:
    if parts[0] not in _zones():
        raise CodecError(f"the time zone {parts[0]!r} is not known here. Install it: pip install tzdata")
    return ZoneInfo(parts[0])


def _offset(parts: list[Any]) -> dt.timezone:
    plain = dt.timezone(parts[0])
    return plain if parts[1] in (None, plain.tzname(None)) else dt.timezone(*parts)


# The factories that a defaultdict may have.
FACTORIES = {cls.__name__: cls for cls in (list, dict, set, int, float, str, tuple, bool)}
FACTORY = Form("factory", lambda value: [value.__name__], lambda parts: FACTORIES[parts[0]])

# Bools and floats are tagged so that `==` on trees tells 1, 1.0 and True apart, and finds NaN equal to itself.
BUILTIN: dict[type, Form] = {
    list: Form("list", list, list, True, "items"),
    dict: Form("dict", _items, lambda parts: dict(_pairs(parts)), True, "keys"),
    set: Form("set", list, set, True),
    tuple: Form("tuple", list, tuple, False, "items"),
    frozenset: Form("frozenset", list, frozenset),
    deque: Form("deque", lambda value: [*value, value.maxlen], lambda p: deque(p[:-1], p[-1]), True, "items"),
    bytearray: Form("bytearray", lambda value: [bytes(value)], lambda parts: bytearray(parts[0]), True),
    bool: Form("bool", lambda value: [int(value)], lambda parts: bool(parts[0])),
    float: Form("f", lambda value: [struct.pack(">d", value)], lambda parts: struct.unpack(">d", parts[0])[0]),
    # Only for those that MessagePack cannot hold: huge integers, and text with lone surrogates.
    int: Form("int", lambda value: [hex(value)], lambda parts: int(parts[0], 16)),
    str: Form("str", lambda v: [v.encode(errors="surrogatepass")], lambda p: p[0].decode(errors="surrogatepass")),
    complex: _fields(complex, "real", "imag"),
    range: _fields(range, "start", "stop", "step"),
    Fraction: _fields(Fraction, "numerator", "denominator"),
    dt.date: _fields(dt.date, "year", "month", "day"),
    dt.timedelta: _fields(dt.timedelta, "days", "seconds", "microseconds"),
    dt.datetime: _clock(dt.datetime),
    dt.time: _clock(dt.time),
    dt.timezone: Form("timezone", lambda value: [value.utcoffset(None), value.tzname(None)], _offset),
    ZoneInfo: Form("zone", lambda value: [value.key], _zone),
    **{cls: _text(cls) for cls in (Decimal, UUID, PosixPath, PurePosixPath, PureWindowsPath)},
}
_BY_TAG = {form.tag: form for form in (*BUILTIN.values(), FACTORY)}
_HEAP_TYPE = 1 << 9  # Py_TPFLAGS_HEAPTYPE: the class was made by a class statement.

# A class that was made inside a function has no other address.
_MET: WeakValueDictionary[str, type] = WeakValueDictionary()


def form_of(cls: type, codec: Codec) -> Form | None:
    """Return the form for values of a class, if there is one."""
    for base in cls.__mro__:
        if base in codec and (base is cls or cls not in BUILTIN):
            return _custom(base, codec)
    if cls in BUILTIN:
        return BUILTIN[cls]
    if (cls.__name__, cls.__module__.partition(".")[0]) == ("TzInfo", "pydantic_core"):
        return BUILTIN[dt.timezone]  # The fixed offset that pydantic gives a datetime when it parses one.
    _MET[_name(cls)] = cls
    return _class_form(cls)


def form_for(tag: str, codec: Codec) -> Form:
    """Return the form that a stored tag stands for."""
    if tag in _BY_TAG:
        return _BY_TAG[tag]
    kind, _, name = tag.partition(" ")
    if kind == "codec":
        if (cls := _pick(name, codec)) is None:
            raise CodecError(f"the run holds a {name} that was stored with a codec. Give the same codec= again.")
        return _custom(cls, codec)
    cls = _loaded(name) or _MET.get(name) or _pick(name, _all_classes())
    if cls is None:
        raise CodecError(
            f"the run holds a {name}, and no such class is loaded. Import the module that defines it first: "
            "a store never imports one."
        )
    form = _class_form(cls)
    if form is None or form.tag.partition(" ")[0] != kind:
        raise CodecError(
            f"the run holds a {name} as a {kind}, which that class is not. Resume with the class as it was."
        )
    return form


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _custom(cls: type, codec: Codec) -> Form:
    encode, decode = codec[cls]
    return Form(f"codec {_name(cls)}", lambda value: [encode(value)], lambda parts: decode(parts[0]), True)


def _loaded(name: str) -> type | None:
    """Look a class up in the modules' own dicts: `getattr` could import a lazy one."""
    module, _, qualified = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        if not issubclass(type(found), type | type(sys)):
            return None
        found = (type if issubclass(type(found), type) else object).__getattribute__(found, "__dict__").get(part)
    return found if issubclass(type(found), type) else None


def _pick(name: str, classes: Iterable[type]) -> type | None:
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


@lru_cache(maxsize=512)
def _class_form(cls: Any) -> Form | None:
    name = _name(cls)
    if issubclass(cls, Flag):
        return Form(f"flag {name}", lambda value: [value.value], lambda parts: cls(int(parts[0])))
    if issubclass(cls, Enum):
        return Form(f"enum {name}", lambda value: [value.name], lambda parts: cls.__members__[parts[0]])
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Form(f"namedtuple {name}", list, partial(tuple.__new__, cls), False, "items")
    slots = {
        slot: member
        for base in reversed(cls.__mro__)
        for slot, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and slot not in ("__dict__", "__weakref__")
    }
    if issubclass(cls, dict):
        return Form(
            f"mapping {name}", partial(_split_mapping, slots), partial(_build_mapping, cls, slots), True, "keys"
        )
    is_model = any(_name(base) == "pydantic.main:BaseModel" for base in cls.__mro__)
    is_record = is_model or hasattr(cls, "__dataclass_fields__")
    if cls is SimpleNamespace or (is_record and all(base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1])):
        blank = SimpleNamespace if cls is SimpleNamespace else partial(object.__new__, cls)
        return Form(f"record {name}", partial(_state, slots), lambda p: _fill(blank(), slots, p), True, "attributes")
    return None


def _attributes(value: Any) -> Any:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def _state(slots: dict[str, Any], value: Any) -> list[Any]:
    parts = _items(_attributes(value))
    for slot, member in slots.items():
        try:
            parts += (slot, member.__get__(value))
        except AttributeError:
            continue  # The slot is empty.
    return parts


def _fill(value: Any, slots: dict[str, Any], parts: list[Any]) -> Any:
    for name, part in _pairs(parts):
        if name in slots:
            slots[name].__set__(value, part)
        else:
            object.__getattribute__(value, "__dict__")[name] = part
    return value


def _split_mapping(slots: dict[str, Any], value: Any) -> list[Any]:
    """The last part holds the attributes, or is True where the items are the attributes."""
    base: Any = OrderedDict if isinstance(value, OrderedDict) else dict
    return [*chain(*base.items(value)), _attributes(value) is value or _state(slots, value) or None]


def _build_mapping(cls: Any, slots: dict[str, Any], parts: list[Any]) -> Any:
    base: Any = OrderedDict if issubclass(cls, OrderedDict) else dict
    value = base.__new__(cls)
    for key, item in _pairs(parts):
        base.__setitem__(value, key, item)
    if parts[-1] is True:
        object.__setattr__(value, "__dict__", value)
        return value
    return _fill(value, slots, parts[-1] or [])
