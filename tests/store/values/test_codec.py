import datetime as dt
import enum
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass, field, make_dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from uuid import UUID

import msgspec
import pydantic
import pytest

from dataflow.errors import CodecError
from dataflow.store.values.codec import Encoder, Unstorable, decode


class Colour(enum.StrEnum):
    RED = "red"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: tuple


@dataclass(frozen=True, slots=True)
class Sealed:
    part: object


@dataclass
class Draft:
    notes: list = field(default_factory=list)

    def __post_init__(self):
        self.notes.append("made")


class Review(pydantic.BaseModel, extra="allow"):
    score: int = 0
    draft: object = None
    _secret: str = "unset"


class Msg(dict):
    def __init__(self, name):
        super().__init__(name=name)

    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


class Opaque:
    def __init__(self, inner=None):
        self.inner = inner


def again(value, codec=None):
    packed = msgspec.msgpack.encode(Encoder(codec or {}).encode(value))
    return decode(msgspec.msgpack.decode(packed), codec or {})


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 1, 1.0, -0.0, float("nan"), 2**63, -(2**200), "é", "\ud800", b"\0", bytearray(b"a"), 1j],
        [(), (1, [2]), {1}, frozenset({(1,)}), {(1, 2): 3, None: 4}, ["ref", 1], deque([1], 3), range(1, 9, 2)],
        [dt.date(2020, 2, 29), dt.time(1, 2, fold=1), dt.timedelta(-1, 2, 3), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)],
        dt.datetime(2020, 1, 1, 0, 0, 0, 7, dt.timezone(dt.timedelta(hours=2), "east")),
        [Decimal("1.10"), Fraction(1, 3), UUID(int=5), Path("a/b"), SimpleNamespace(a=(1,))],
        [Colour.RED, Access.READ | Access.WRITE, Point(1, (2,)), Sealed({Colour.RED}), Draft()],
        [Review(draft=Draft(), more=(1,)), Review, OrderedDict(b=1, a=2), Counter("aab"), defaultdict(list, a=[1])],
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_come_back_with_their_types(value):
    assert repr(again(value)) == repr(value)


def test_models_messages_and_local_classes_come_back_whole():
    @dataclass
    class Local:
        when: dt.datetime

    review = Review(score=3)
    review._secret = "set"
    parsed = pydantic.TypeAdapter(dt.datetime).validate_python("2020-01-01T00:00:00+02:00")
    value = [review, Msg("ann"), Local(parsed)]
    back = again(value)
    assert back == value
    assert (back[0]._secret, back[0].model_fields_set, type(back[1]), back[1].name) == ("set", {"score"}, Msg, "ann")


def as_changed(value, cls, monkeypatch):
    """Store a value, and load it with `cls` in the place of its class."""
    tree = Encoder({}).encode(value)
    monkeypatch.setattr(sys.modules[__name__], type(value).__name__, cls)
    return decode(tree, {})


def test_a_named_tuple_goes_by_the_names_of_its_fields(monkeypatch):
    point = Point(1, (2,))
    assert as_changed(point, namedtuple("Point", "y x z", defaults=[9]), monkeypatch) == ((2,), 1, 9)
    for fields in "x", "x y z", "x w":
        with pytest.raises(CodecError, match="with the fields x, y, and the class now has"):
            as_changed(point, namedtuple("Point", fields), monkeypatch)


@pytest.mark.parametrize("slots", [False, True])
def test_a_field_that_a_class_has_gained_gets_its_default(monkeypatch, slots):
    fields = [("notes", list), ("tries", int, 2), ("tags", list, field(default_factory=list))]
    draft = as_changed(Draft(), make_dataclass("Draft", fields, slots=slots), monkeypatch)
    assert (draft.notes, draft.tries, draft.tags) == (["made"], 2, [])
    grown = pydantic.create_model("Review", score=(int, 0), tags=(list, pydantic.Field(default_factory=list)))
    review = as_changed(Review(score=3), grown, monkeypatch)
    assert (type(review), review.score, review.tags) == (grown, 3, [])


def test_a_kind_of_value_from_a_later_release_is_named():
    with pytest.raises(CodecError, match=r"'tensor'.*Upgrade"):
        decode(["tensor", b""], {})


def test_what_was_one_object_comes_back_as_one():
    draft = Draft()
    back = again({"all": [draft], "last": (draft,), "notes": draft.notes, "equal": ["made"]})
    assert back["all"][0] is back["last"][0]
    assert back["notes"] is back["last"][0].notes is not back["equal"]


def test_a_codec_serves_the_rest_and_is_needed_again():
    codec = {Opaque: (lambda value: value.inner, Opaque)}
    assert again([Opaque((1, Opaque(2)))], codec)[0].inner[1].inner == 2
    with pytest.raises(CodecError, match="same codec="):
        decode(Encoder(codec).encode(Opaque()), {})


def test_a_fault_is_named_by_its_path():
    cycle, deep = {"a": []}, []
    cycle["a"].append(cycle)
    for _ in range(5000):
        deep = [deep]
    for value, message in [
        ({"a": [*[0] * 70, Sealed(Opaque()), *[0] * 70]}, r"x\['a'\]\[70\]\.part: .*Opaque"),
        (cycle, r"x\['a'\]\[0\]: it contains itself"),
        (deep, "nested"),
    ]:
        with pytest.raises(Unstorable) as caught:
            Encoder({}).encode(value)
        with pytest.raises(CodecError, match=message):
            raise caught.value.error("x")


@pytest.mark.parametrize("kind", ["record", "mapping", "enum", "flag", "namedtuple", "codec", "model", "other"])
def test_loading_imports_and_calls_nothing_that_the_data_names(kind, tmp_path, monkeypatch):
    calls = []
    (tmp_path / "bait.py").write_text("class Thing(dict): pass")
    monkeypatch.syspath_prepend(tmp_path)
    module = type(sys)("loaded")
    module.function = module.__getattr__ = calls.append
    module.Plain = type("Plain", (), {"__new__": lambda *args: calls.append(args)})
    monkeypatch.setitem(sys.modules, "loaded", module)
    for name in "bait:Thing", "loaded:function", "loaded:Plain", "loaded:lazy":
        with pytest.raises(CodecError):
            decode([kind, name] if kind == "model" else [f"{kind} {name}", 1], {})
    assert not calls and "bait" not in sys.modules


def test_an_encoder_that_remembers_agrees_with_one_that_does_not():
    rng = random.Random(1)

    def item():
        return rng.choice([{"a": 1, "b": [1]}, Draft(), Msg("m"), ([1],), Review(draft=[1]), {1}, 1, ([[1]] * 40,)])

    def change(thing):
        if isinstance(thing, dict):
            key = rng.choice(list(thing))
            thing[rng.choice([key, "z"])] = rng.choice([thing.pop(key), True, 1.0, 1])
        elif isinstance(thing, set):
            thing.add(rng.random())
        elif not isinstance(thing, int):
            inner = thing[0] if isinstance(thing, tuple) else getattr(thing, "notes", None) or thing.draft
            inner[0] = rng.choice([True, 1, rng.choice([i for i in items if isinstance(i, int | set)])])

    items = [item() for _ in range(100)]
    value, encoder = {"before": None, "items": items, "after": None}, Encoder({})
    for _ in range(600):
        move = rng.randrange(8)
        if move < 2:
            value[("before", "after")[move]] = rng.choice([None, *rng.sample(items, 1)])
        elif move == 2:
            items[rng.randrange(100)] = rng.choice([item(), rng.choice(items)])
        elif move < 6:
            change(rng.choice(items))
        assert encoder.encode(value) == Encoder({}).encode(value)
