"""How each type of value is taken apart and put together again.

Stored data names a class, but only as a key: the class must be loaded already and be of the kind that
the tag says, and its instance is filled in directly, with no constructor or validator called.
"""

from __future__ import annotations

import datetime as dt
import struct
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import chain
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, Literal, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

from dataflow.errors import CodecError
from dataflow.store.classes import class_name, find_class, pick_class, remember_class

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


def _split_model_class(cls: type) -> list[Any]:
    remember_class(cls)
    return [class_name(cls)]


def _model_class(parts: list[Any]) -> type:
    if not _is_model(cls := find_class(parts[0])):
        raise _changed(parts[0], "model")
    return cls


# A pydantic model's class, and not an instance: agents keep the one that they ask a reply to fit.
_MODEL_CLASS = Form("model", _split_model_class, _model_class)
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
_BY_TAG = {form.tag: form for form in (*BUILTIN.values(), FACTORY, _MODEL_CLASS)}
_KINDS = ("codec", "flag", "enum", "namedtuple", "mapping", "record")  # Of the tags that go on to name a class.
_HEAP_TYPE = 1 << 9  # Py_TPFLAGS_HEAPTYPE: the class was made by a class statement.


def form_of(cls: type, codec: Codec) -> Form | None:
    """Return the form for values of a class, if there is one."""
    for base in cls.__mro__:
        if base in codec and (base is cls or cls not in BUILTIN):
            return _custom(base, codec)
    if cls in BUILTIN:
        return BUILTIN[cls]
    origin = (cls.__module__.partition(".")[0], cls.__name__)
    if origin == ("pydantic_core", "TzInfo"):
        return BUILTIN[dt.timezone]  # The fixed offset that pydantic gives a datetime when it parses one.
    if origin == ("pydantic", "ModelMetaclass"):
        return _MODEL_CLASS
    remember_class(cls)
    return _class_form(cls)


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
    form = _class_form(find_class(name))
    if form is None or form.tag.partition(" ")[0] != kind:
        raise _changed(name, kind)
    return form


def _changed(name: str, kind: str) -> CodecError:
    return CodecError(f"the run holds a {name} as a {kind}, which that class is not. Resume with the class as it was.")


def _custom(cls: type, codec: Codec) -> Form:
    encode, decode = codec[cls]
    return Form(f"codec {class_name(cls)}", lambda value: [encode(value)], lambda parts: decode(parts[0]), True)


@lru_cache(maxsize=512)
def _class_form(cls: Any) -> Form | None:
    name = class_name(cls)
    if issubclass(cls, Flag):
        return Form(f"flag {name}", lambda value: [value.value], lambda parts: cls(int(parts[0])))
    if issubclass(cls, Enum):
        return Form(f"enum {name}", lambda value: [value.name], lambda parts: cls.__members__[parts[0]])
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Form(f"namedtuple {name}", _split_named, partial(_build_named, cls), False, "attributes")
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
    is_record = _is_model(cls) or hasattr(cls, "__dataclass_fields__")
    if cls is SimpleNamespace or (is_record and all(base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1])):
        return Form(f"record {name}", partial(_state, slots), partial(_build_record, cls, slots), True, "attributes")
    return None


def _is_model(cls: type) -> bool:
    return any(class_name(base) == "pydantic.main:BaseModel" for base in cls.__mro__)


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


def _build_record(cls: Any, slots: dict[str, Any], parts: list[Any]) -> Any:
    if cls is SimpleNamespace:
        return _fill(SimpleNamespace(), slots, parts)
    return _fill(object.__new__(cls), slots, [*parts, *_new_fields(cls, slots, dict(_pairs(parts)))])


def _new_fields(cls: Any, slots: dict[str, Any], stored: dict[str, Any]) -> Iterator[Any]:
    """Yield the name and the default of each field that a class has gained since an instance was stored."""
    if not is_dataclass(cls):
        for name, info in cls.model_fields.items():
            if name not in stored and not info.is_required():
                given = {"validated_data": stored} if getattr(info, "default_factory_takes_validated_data", 0) else {}
                yield from (name, info.get_default(call_default_factory=True, **given))
        return
    for field in fields(cls):
        if field.name not in stored and field.default_factory is not MISSING:
            yield from (field.name, field.default_factory())
        elif field.name not in stored and field.name in slots and field.default is not MISSING:
            yield from (field.name, field.default)  # Without slots, the class itself has it.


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
