import copy
import json
import pickle
import random
from collections import OrderedDict
from itertools import islice

import msgspec
import pytest

import dataflow as df
from dataflow import TrackedList
from dataflow.store.values import codec, tracked
from dataflow.store.values.codec import Encoder, Unstorable, decode
from dataflow.store.values.delta import apply, diff
from tests.store.values.test_codec import Draft, Opaque, Review, Sealed, again


def test_it_serves_as_a_list():
    items = TrackedList([{"a": 1}, 2])
    plain = same = [0]
    plain += items
    assert (plain is same, plain, json.dumps(items)) == (True, [0, {"a": 1}, 2], '[{"a": 1}, 2]')
    assert (items + [3], [3] + items, list(reversed(items))) == ([*items, 3], [3, *items], items[::-1])  # noqa: RUF005
    Encoder({}).encode(items)
    for made in copy.copy(items), copy.deepcopy(items), pickle.loads(pickle.dumps(items)), again(items):
        assert (type(made), made) == (TrackedList, items)
    with pytest.raises(IndexError):
        items[2]


def test_a_subclass_is_stored_as_any_subclass_of_list_is():
    class Memory(TrackedList):
        pass

    memory = Memory([1])
    memory.owner = "ann"
    for made in again(memory), copy.deepcopy(memory):
        assert (type(made), made[0], made.owner) == (Memory, 1, "ann")


def test_a_fault_is_named_by_its_index_and_the_encoder_recovers():
    items, encoder = TrackedList([n] for n in range(2000)), Encoder({})
    encoder.encode(items)
    items[1500].append(Opaque())
    with pytest.raises(Unstorable) as caught:
        encoder.encode(items)
    assert str(caught.value.error("x")).startswith("cannot store x[1500][1]: ")
    items[1500][1] = "mended"
    assert decode(encoder.encode(items), {}) == items


def test_a_step_reads_and_writes_only_the_pages_that_it_touched():
    reads = []
    encoder = Encoder({Opaque: (lambda value: reads.append(value.inner) or value.inner, Opaque)})
    items = TrackedList(Opaque(n) for n in range(5000))
    old = encoder.encode({"items": items})
    reads.clear()
    items[100].inner = 101
    items.append(Opaque(5000))
    assert next(item for item in reversed(items) if item.inner == 4990)
    new = encoder.encode({"items": items})
    assert 101 in reads and len(set(reads)) <= 3 * tracked.PAGE_ITEMS
    assert len(msgspec.msgpack.encode(diff(old, new))) < 200


def test_a_change_to_an_old_message_is_there_after_a_resume(tmp_path):
    def talk(x):
        i = df.context().i
        x["messages"].append({"content": f"message {i}"})
        if i == 5:
            x["pinned"] = x["messages"][-1]
        if i == 90:
            x["messages"][40]["content"] = "by index"
            x.pop("pinned")["content"] = "by another name"
        return x

    chat = df.SequentialPipeline([df.ForLoopPipeline(talk, 100), df.Ask(len, lambda x, answer: x)])
    run = df.run(chat, {"messages": TrackedList()}, store=tmp_path / "runs.db")
    messages = df.resume(chat, run.id, store=tmp_path / "runs.db", answer=None).value["messages"]
    assert (type(messages), messages) == (TrackedList, run.value["messages"])
    assert (messages[5]["content"], messages[40]["content"]) == ("by another name", "by index")


@pytest.mark.parametrize("seed", range(5))
def test_encoders_that_remember_agree_with_one_that_does_not(seed, monkeypatch):
    for module in codec, tracked:
        monkeypatch.setattr(module, "PAGE_ITEMS", 2)
        monkeypatch.setattr(module, "VOLUME_PAGES", 3)
    rng = random.Random(seed)

    def item():
        inner = rng.choice([[0], TrackedList([[0]] * 5), [0] * 70][: 2 + (rng.random() < 0.2)])
        return rng.choice([{"a": inner}, Draft(inner), Review(draft=inner), Sealed(inner), OrderedDict(a=inner)])

    def change(thing):
        names = {Draft: "notes", Review: "draft", Sealed: "part"}
        inner = next(iter(thing.values())) if isinstance(thing, dict) else getattr(thing, names[type(thing)])
        inner[0] = rng.random()

    def index():
        return rng.randrange(-len(items), len(items))

    def span():
        return slice(index(), index(), rng.choice([None, None, 2, -1]))

    def replace_span():
        where = span()
        items[where] = [
            item() for _ in range(rng.randrange(3) if where.step is None else len(range(len(items))[where]))
        ]

    def move():
        value[rng.choice(["before", "items", "after"])] = rng.choice([None, items, [items], TrackedList(items)])
        value["last"] = items

    readers = [list, reversed, sorted_somehow, copy.copy, TrackedList.copy, lambda items: [] + items]  # noqa: RUF005
    moves = [
        *[lambda: items.append(item()), lambda: change(items[index()])] * 4,
        lambda: items.extend(item() for _ in range(7)),
        lambda: items.append(items[index()]),
        lambda: items.extend([list.__getitem__(items, index()), item(), item()]),
        lambda: items.insert(index(), item()),
        lambda: change(items.pop(index())),
        lambda: items.__delitem__(span()),
        lambda: items.__setitem__(index(), item()),
        lambda: [change(thing) for thing in items[span()]],
        lambda: change(rng.choice(list(rng.choice(readers)(items)))),
        lambda: rng.choice([items.reverse, items.clear, lambda: items.sort(key=lambda thing: rng.random())])(),
        lambda: items.remove(list.__getitem__(items, index())),
        # An item that comes into the value by a way that the list does not see.
        *[lambda: value.update({rng.choice(["first", "final"]): list.__getitem__(items, index())})] * 2,
        *[lambda: (thing := value[rng.choice(["first", "final"])]) and change(thing)] * 2,
        lambda: value.update({rng.choice(["first", "final"]): None}),
        replace_span,
        move,
    ]
    items = TrackedList()
    value = {"first": None, "before": None, "items": items, "after": None, "last": items, "final": None}
    encoder, other, old = Encoder({}), Encoder({}), None
    for _ in range(200):
        items.extend(item() for _ in range(4 - len(items)))
        rng.choice(moves)()
        kept, new = copy.deepcopy(old), encoder.encode(value)
        assert new == Encoder({}).encode(value) == apply(old, diff(old, new))
        assert old == kept
        old = new
        assert other.encode(value) == new
    assert repr(decode(old, {})) == repr(value)


def sorted_somehow(items):
    return sorted(items, key=lambda thing: type(thing).__name__)


def test_a_list_inside_a_long_list_is_still_tracked():
    shared = ["in the last page too"]
    items = TrackedList([[n] for n in range(63)] + [shared])
    value, encoder = [shared, *[0] * 255, items], Encoder({})
    for padding in [], [], [0] * 15, []:
        value += padding
        items[0][0] += 1
        assert encoder.encode(value) == Encoder({}).encode(value)


def test_adding_two_lists_hands_out_the_items_of_both():
    items, encoder = TrackedList([n] for n in range(99)), Encoder({})
    encoder.encode(items)
    (TrackedList() + items)[0].append("changed")
    assert decode(encoder.encode(items), {})[0] == [0, "changed"]


def test_items_that_a_flow_takes_from_an_iterator_between_commits_are_stored(tmp_path):
    def mark(unread):
        for item in islice(unread, 100):
            item["seen"] = True

    @df.flow
    def review(size):
        items = TrackedList({"n": n} for n in range(size))
        unread = iter(items)
        for _ in range(3):
            mark(unread)
            df.ask("go on?")
        return sum("seen" in item for item in items)

    run = df.run(review, 300, store=tmp_path / "runs.db")
    while run.status == "paused":
        run = df.resume(review, run.id, store=tmp_path / "runs.db", answer="yes")
    assert run.value == 300
