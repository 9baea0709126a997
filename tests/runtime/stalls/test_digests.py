"""A digest tells values apart by what they hold."""

import array
import copy
import itertools
import threading

import pytest

from dataflow.runtime.stalls.digests import Opaque, digest
from tests.store.pinned.programs import Draft, Handle, Review, values


class Forgetful(Handle):
    def __getstate__(self):
        return {}


class Slotted:
    __slots__ = ("number",)

    def __init__(self, number):
        self.number = number


def circle(item):
    made = [item]
    made.append(made)
    return made


def different():
    return [
        *(None, 0, 1, 1.0, True, "1", b"1", "", [], (), {}, set(), [[]], [None], ["a", "b"], ["ab"], ["b", "a"]),
        *({1: 2, 3: 4}, {1: 4, 3: 2}, {2: 1, 4: 3}, Draft("a"), Draft("b"), Review(score=1), Review(score=2)),
        *(make(n) for make in (Handle, Forgetful, Slotted, ValueError, KeyError, circle) for n in (1, 2)),
        *(array.array("i", [1]), array.array("i", [2]), len, abs, circle, different, Handle, Slotted, copy),
        values(),
    ]


def test_equal_contents_and_no_others_have_one_digest():
    digests = [digest(value) for value in different()]
    assert digests == [digest(value) for value in different()]
    assert len(set(digests)) == len(digests)


def test_order_and_sharing_do_not_count():
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})
    assert digest({0, 8}) == digest({8, 0})
    assert digest([[1]] * 2) == digest([[1], [1]])


def test_a_part_that_is_shared_is_read_once():
    def doubled(leaf):
        return list(itertools.accumulate(range(100), lambda part, _: [part, part], initial=leaf))[-1]

    assert digest(doubled(1)) == digest(doubled(1)) != digest(doubled(2))


@pytest.mark.parametrize("value", [object(), threading.Lock(), (n for n in "ab"), lambda: 1, Handle(threading.Lock())])
def test_what_cannot_be_read_has_no_digest(value):
    with pytest.raises(Opaque):
        digest({"part": value})


def test_what_is_too_deep_has_no_digest():
    deep = []
    for _ in range(5000):
        deep = [deep]
    with pytest.raises(Opaque, match="nested too deeply"):
        digest(deep)
