"""A class that has changed since its instance was stored."""

import dataclasses
import sys
from dataclasses import dataclass, field, make_dataclass

import pydantic
import pytest
from openai.types import CompletionUsage

import dataflow as df
from dataflow.store import open_store
from dataflow.store.values.codec import Encoder, decode
from tests.store.values.test_codec import again


class Ticket(pydantic.BaseModel, extra="allow"):
    title: str


@dataclass
class Note:
    title: str


def model(**fields):
    return pydantic.create_model("Ticket", __module__=__name__, title=(str, ...), **fields)


def note(*fields, **options):
    return make_dataclass("Note", [("title", str), *fields], **options)


def checked_note(default):
    namespace = {"__annotations__": {"title": str, "owner": str}, "owner": default}
    return pydantic.dataclasses.dataclass(type("Note", (), namespace))


@pytest.fixture
def deploy(monkeypatch):
    return lambda cls: monkeypatch.setattr(sys.modules[__name__], cls.__name__, cls)


LATE = ("owner", str, field(init=False))
GROWN = {
    "model": lambda: model(owner=(str, ...)),
    "dataclass": lambda: note(("owner", str)),
    "slots": lambda: note(("owner", str), slots=True),
    "keyword": lambda: note(("owner", str, field(kw_only=True))),
    "set after init": lambda: note(LATE, namespace={"__post_init__": lambda self: None}),
    "set by its own init": lambda: note(LATE, namespace={"__init__": lambda self: None}, init=False),
    "pydantic dataclass": lambda: checked_note(pydantic.Field(min_length=1)),
}


@pytest.mark.parametrize("kind", GROWN)
def test_a_new_required_field_is_refused_by_name(kind, deploy):
    cls = GROWN[kind]()
    tree = Encoder({}).encode([globals()[cls.__name__](title="a")])
    deploy(cls)
    with pytest.raises(df.CodecError, match=rf"{cls.__name__} that lacks 'owner'"):
        decode(tree, {})


class Agent:
    def __init__(self, held):
        self.held = held

    def __call__(self, x):
        return x

    def state_dict(self):
        return {"held": self.held}

    def load_state_dict(self, state):
        self.held = state["held"]


@pytest.mark.parametrize("where", ["x", "state"])
def test_the_refusal_uses_no_answer_and_writes_nothing(where, deploy, tmp_path):
    def records():
        store = open_store(place)
        try:
            return list(store.read("r")), store.info("r")
        finally:
            store.close()

    def pipeline(agent):
        return df.SequentialPipeline([agent, df.Ask(bool)])

    place, ticket = tmp_path / "runs.db", Ticket(title="a")
    x, held = (ticket, 1) if where == "x" else (1, ticket)
    df.run(pipeline(Agent(held)), x, store=place, run_id="r")
    before, agent = records(), Agent("untouched")
    deploy(model(owner=(str, ...)))
    with pytest.raises(df.CodecError, match="Ticket that lacks 'owner'"):
        df.resume(pipeline(agent), "r", store=place, answer="yes")
    assert (records(), agent.held) == (before, "untouched")
    deploy(model(owner=(str, "nobody")))
    assert df.resume(pipeline(agent), "r", store=place, answer="yes").value == "yes"


def test_a_field_that_was_unset_when_stored_stays_unset(deploy):
    late = note(LATE, namespace={"__post_init__": lambda self: None, "__module__": __name__}, slots=True)
    deploy(late)
    ticket, lazy = again([Ticket.model_construct(), late("a")])
    assert (vars(ticket), lazy.title, hasattr(lazy, "owner")) == ({}, "a", False)
    tree = Encoder({}).encode(Ticket.model_construct())
    deploy(model(owner=(str, ...)))
    with pytest.raises(df.CodecError, match="lacks 'owner', which"):
        decode(tree, {})


def test_a_new_field_that_a_new_instance_would_lack_is_no_obstacle(deploy):
    tree = Encoder({}).encode(Note("a"))
    deploy(note(LATE))
    assert vars(decode(tree, {})) == {"title": "a"}


def test_a_default_is_taken_from_pydantics_field(deploy):
    tree = Encoder({}).encode(Note("a"))
    deploy(checked_note(pydantic.Field(default="nobody")))
    assert dataclasses.astuple(decode(tree, {})) == ("a", "nobody")


def test_an_extra_becomes_the_field_and_a_private_attribute_gets_its_default(deploy):
    tree = Encoder({}).encode(Ticket(title="a", owner="ann", more=1))

    class Grown(pydantic.BaseModel, extra="allow"):
        title: str
        owner: str
        _seen: list = pydantic.PrivateAttr(default_factory=list)
        _client: object

    Grown.__name__ = "Ticket"
    deploy(Grown)
    assert decode(tree, {}) == Grown(title="a", owner="ann", more=1)


def test_a_field_that_an_sdk_has_gained_is_none_as_in_its_own_responses():
    tree = Encoder({}).encode(usage := CompletionUsage.construct(prompt_tokens=1))
    at = tree.index("total_tokens")
    assert decode(tree[:at] + tree[at + 2 :], {}) == usage


def test_an_attribute_with_no_slot_left_is_named(deploy):
    tree = Encoder({}).encode(Note("a"))
    deploy(make_dataclass("Note", [], slots=True))
    with pytest.raises(df.CodecError, match="Note with 'title'"):
        decode(tree, {})
