"""How each type of value is taken apart and put together again.

Stored data names a class, but only as a key: the class must be found (see `classes`) and be of the kind that
the tag says, and its instance is filled in directly, with no constructor or validator called.
"""

from __future__ import annotations

import datetime as dt
import ipaddress
import re
import struct
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from functools import cache, lru_cache, partial
from importlib import import_module
from inspect import isdatadescriptor
from itertools import chain
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from types import BuiltinFunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, Literal, NamedTuple, get_origin
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

from dataflow.errors import CodecError
from dataflow.store.values import generics, libraries
from dataflow.store.values.classes import class_name, pick_class, remember_class
from dataflow.store.values.fields import UNSET, Fields
from dataflow.store.values.tracked import TrackedList

Codec = Mapping[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]]


class Form(NamedTuple):
    """`split` gives the parts of a value, and `build` takes them. `layout` says how a path names a part.

    A record's `readers` give what it holds: each slot, and last its `__dict__` if it has one.
    """

    tag: str
    split: Callable[[Any], list[Any]]
    build: Callable[[list[Any]], Any]
    mutable: bool = False
    layout: Literal["items", "keys", "attributes", "hidden"] = "hidden"
    readers: tuple[Callable[[Any], Any], ...] = ()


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


def _split_zone(zone: ZoneInfo) -> list[Any]:
    if zone.key not in _zones():
        raise CodecError(f"{zone!r} is not among the named time zones, so it could not be found again")
    return [zone.key]


def _zone(parts: list[Any]) -> ZoneInfo:
    if parts[0] not in _zones():
        raise CodecError(f"the time zone {parts[0]!r} is not known here. Install it: pip install tzdata")
    return ZoneInfo(parts[0])


def _offset(parts: list[Any]) -> dt.timezone:
    plain = dt.timezone(parts[0])
    return plain if parts[1] in (None, plain.tzname(None)) else dt.timezone(*parts)


def _model_class(parts: list[Any]) -> type:
    if not libraries.is_model(cls := generics.class_at(parts[0])):
        raise _changed(parts[0], "model")
    return cls


def _sentinel(parts: list[Any]) -> Any:
    module, name = parts
    if not libraries.is_sentinel_name(module, name):
        raise _changed(f"{module}:{name}", "sentinel")
    return getattr(import_module(module), name)


# A pydantic model's class, and not an instance: agents keep the one that they ask a reply to fit.
_MODEL_CLASS = Form("model", lambda cls: [generics.address_of(cls)], _model_class)
# A type such as `list[int]`. An instance of a generic dataclass holds its own.
_ALIAS = Form("alias", lambda alias: [generics.spell(alias)], lambda parts: generics.read(parts[0]))
_SENTINEL = Form("sentinel", lambda value: libraries.sentinel_name(value) or [], _sentinel)
# The factories that a defaultdict may have.
_FACTORIES = {cls.__name__: cls for cls in (list, dict, set, int, float, str, tuple, bool)}
_FACTORY = Form("factory", lambda value: [value.__name__], lambda parts: _FACTORIES[parts[0]])

# Its tree has two more levels than its parts: see `tracked`.
TRACKED = Form("tracked", list.copy, lambda volumes: TrackedList(chain(*chain(*volumes))), True, "items")

# Bools and floats are tagged so that `==` on trees tells 1, 1.0 and True apart, and finds NaN equal to itself.
BUILTIN: dict[type, Form] = {
    list: Form("list", list, list, True, "items"),
    TrackedList: TRACKED,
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
    ZoneInfo: Form("zone", _split_zone, _zone),
    re.Pattern: Form("Pattern", lambda value: [value.pattern, value.flags], lambda parts: re.compile(*parts)),
    **{cls: _text(cls) for cls in (Decimal, UUID, PosixPath, PurePosixPath, PureWindowsPath)},
    **{
        cls: _text(cls)
        for cls in (getattr(ipaddress, f"IPv{n}{kind}") for n in (4, 6) for kind in ("Address", "Network", "Interface"))
    },
}
_BY_TAG = {form.tag: form for form in (*BUILTIN.values(), _FACTORY, _MODEL_CLASS, _ALIAS, _SENTINEL)}
# Of the tags that go on to name a class.
_KINDS = ("codec", "flag", "enum", "namedtuple", "mapping", "record", "subclass", "url")
_HEAP_TYPE = 1 << 9  # Py_TPFLAGS_HEAPTYPE: the class was made at run time.
# The types whose subclasses can be stored, and how to read one past whatever the subclass overrides.
_CONTENTS: dict[type, Callable[[Any], list[Any]]] = {
    str: lambda value: [str.__str__(value)],
    bytes: lambda value: [bytes.__bytes__(value)],
    int: lambda value: [int.__int__(value)],
    float: lambda value: [float.__float__(value)],
    list: list.copy,
    tuple: lambda value: [*tuple.__iter__(value)],
    set: lambda value: [frozenset(set.__iter__(value))],
    frozenset: lambda value: [frozenset(frozenset.__iter__(value))],
}


def form_of(cls: type, codec: Codec) -> Form | None:
    """Return the form for all values of a class, if there is one."""
    for base in cls.__mro__:
        if base in codec and (base is cls or cls not in BUILTIN):
            return _custom(base, codec)
    if cls in BUILTIN:
        return BUILTIN[cls]
    if libraries.is_offset(cls):
        return BUILTIN[dt.timezone]
    remember_class(cls)
    return _class_form(cls)


def form_of_constant(value: Any) -> Form | None:
    """Return the form of a value that is stored by its name, such as a class or a sentinel."""
    if issubclass(type(value), type):
        return _FACTORY if value in _FACTORIES.values() else _MODEL_CLASS if libraries.is_model(value) else None
    if libraries.sentinel_name(value) is not None:
        return _SENTINEL
    return _ALIAS if get_origin(value) is not None and generics.spell(value) is not None else None


def form_for(tag: str, codec: Codec) -> Form:
    """Return the form that a stored tag stands for."""
    if tag in _BY_TAG:
        return _BY_TAG[tag]
    kind, _, name = tag.partition(" ")
    if kind not in _KINDS:
        raise CodecError(f"the run holds a value of the kind {kind!r}, which this dataflow lacks. Upgrade dataflow.")
    if kind == "codec":
        if (cls := pick_class(name, codec)) is None:
            raise CodecError(f"the run holds a {name} that was stored with a codec. Give the same codec= again.")
        return _custom(cls, codec)
    form = _class_form(generics.class_at(name))
    if form is None or form.tag.partition(" ")[0] != kind:
        raise _changed(name, kind)
    return form


def _changed(address: str, kind: str) -> CodecError:
    name = address.partition("\n")[0]
    return CodecError(f"the run holds a {name} as a {kind}, which that class is not. Resume with the class as it was.")


def _custom(cls: type, codec: Codec) -> Form:
    encode, decode = codec[cls]
    return Form(f"codec {class_name(cls)}", lambda value: [encode(value)], lambda parts: decode(parts[0]), True)


@lru_cache(maxsize=512)
def _class_form(cls: Any) -> Form | None:
    name = generics.address_of(cls)
    if issubclass(cls, Flag):
        return Form(f"flag {name}", lambda value: [value.value], lambda parts: cls(int(parts[0])))
    if issubclass(cls, Enum):
        return Form(f"enum {name}", _split_enum, partial(_build_enum, cls))
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Form(f"namedtuple {name}", _split_named, partial(_build_named, cls), False, "attributes")
    slots = {
        slot: member
        for base in reversed(cls.__mro__)
        for slot, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
        and slot not in ("__dict__", "__weakref__")
        # A plain attribute of a subclass hides a slot, as in `RootModel`, and the value is then in `__dict__`.
        and isdatadescriptor(_member(cls, slot))
    }
    if libraries.is_url(cls):
        return Form(f"url {name}", lambda value: [str(value)], partial(_build_url, cls))
    is_record = libraries.is_model(cls) or hasattr(cls, "__dataclass_fields__") or libraries.is_plain_record(cls)
    native = _native_base(cls)
    if native not in (object, dict, OrderedDict, defaultdict, *_CONTENTS) and cls is not SimpleNamespace:
        return None
    fields = Fields(cls)
    state, fill = partial(_split_fields, slots, fields), partial(_fill_fields, slots, fields)
    if issubclass(cls, dict):
        return Form(f"mapping {name}", partial(_split_mapping, state), partial(_build_mapping, cls, fill), True, "keys")
    if native in _CONTENTS:
        split, build = partial(_split_subclass, native, state), partial(_build_subclass, cls, native, fill)
        return Form(f"subclass {name}", split, build, True, "items" if native in (list, tuple) else "hidden")
    if is_record or cls is SimpleNamespace:
        members = [*slots.values(), *([_member(cls, "__dict__")] if cls.__dictoffset__ else [])]
        readers = tuple(member.__get__ for member in members)
        return Form(
            f"record {name}", state, lambda parts: fill(native.__new__(cls), parts), True, "attributes", readers
        )
    return None


def _member(cls: type, name: str) -> Any:
    return next(vars(base)[name] for base in cls.__mro__ if name in vars(base))


def _native_base(cls: type) -> Any:
    """Return the nearest base that is not written in Python, and so may hold more than attributes."""
    for base in cls.__mro__:
        is_native = not base.__flags__ & _HEAP_TYPE or isinstance(vars(base).get("__new__"), BuiltinFunctionType)
        # From Python 3.12 `Generic` is native, and holds nothing.
        if (is_native or base in (OrderedDict, defaultdict)) and base.__module__ != "typing":
            return base
    return object


def _split_enum(member: Enum) -> list[Any]:
    if type(member).__members__.get(member.name) is not member:
        raise CodecError(f"{member!r} is not a declared member of its enum, so it could not be found again")
    return [member.name]


def _build_enum(cls: Any, parts: list[Any]) -> Any:
    if parts[0] not in cls.__members__:
        raise CodecError(f"the run holds {class_name(cls)}.{parts[0]}, which that enum lacks. Put the member back.")
    return cls.__members__[parts[0]]


def _build_url(cls: Any, parts: list[Any]) -> Any:
    url = cls(parts[0])
    return url if str(url) == parts[0] else cls(parts[0], preserve_empty_path=True)


def _split_named(value: Any) -> list[Any]:
    return [*chain(*zip(value._fields, tuple.__iter__(value), strict=True))]


def _build_named(cls: Any, parts: list[Any]) -> Any:
    stored = dict(_pairs(parts))
    values = getattr(cls, "_field_defaults", {}) | stored
    if values.keys() != set(cls._fields):
        raise CodecError(
            f"the run holds a {class_name(cls)} with the fields {', '.join(stored)}, and the class now has "
            f"{', '.join(cls._fields)}. Resume with the class as it was, or give each new field a default."
        )
    return tuple.__new__(cls, [values[name] for name in cls._fields])


def _split_fields(slots: dict[str, Any], fields: Fields, value: Any) -> list[Any]:
    parts = _state(slots, value)
    if fields.required and (unset := fields.required.difference(parts[::2])):
        parts += (UNSET, sys.intern(" ".join(sorted(unset))))  # Interned, since changes are found by identity.
    return parts


def _fill_fields(slots: dict[str, Any], fields: Fields, value: Any, parts: list[Any]) -> Any:
    attributes = fields.complete(dict(_pairs(parts)))
    if not type(value).__dictoffset__ and (lost := [name for name in attributes if name not in slots]):
        raise CodecError(
            f"the run holds a {class_name(type(value))} with {', '.join(map(repr, lost))}, for which the class has no "
            "slot now. Resume with the class as it was."
        )
    return _fill(value, slots, _items(attributes))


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


def _split_mapping(state: Callable[[Any], list[Any]], value: Any) -> list[Any]:
    """The last part holds the attributes, or is True where the items are the attributes."""
    base: Any = OrderedDict if isinstance(value, OrderedDict) else dict
    return [*chain(*base.items(value)), _attributes(value) is value or state(value) or None]


def _build_mapping(cls: Any, fill: Callable[[Any, list[Any]], Any], parts: list[Any]) -> Any:
    base: Any = OrderedDict if issubclass(cls, OrderedDict) else dict
    value = base.__new__(cls)
    for key, item in _pairs(parts):
        base.__setitem__(value, key, item)
    if parts[-1] is True:
        object.__setattr__(value, "__dict__", value)
        return value
    return fill(value, parts[-1] or [])


def _split_subclass(base: type, state: Callable[[Any], list[Any]], value: Any) -> list[Any]:
    """The last part holds the attributes."""
    return [*_CONTENTS[base](value), state(value) or None]


def _build_subclass(cls: Any, base: Any, fill: Callable[[Any, list[Any]], Any], parts: list[Any]) -> Any:
    contents = parts[:-1] if base in (list, tuple) else parts[0]
    if base in (list, set):
        value = base.__new__(cls)
        base.__init__(value, contents)
    else:
        value = base.__new__(cls, contents)
    return fill(value, parts[-1] or [])
