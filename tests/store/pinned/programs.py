"""The programs of the pinned runs, as a user of the first release wrote them.

The dumps name these operators and classes. Add to this file, and change nothing that is in it.
"""

import datetime as dt
import enum
import ipaddress
import re
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from typing import Generic, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic

import dataflow as df


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: int


@dataclass
class Draft:
    text: str


@dataclass(frozen=True, slots=True)
class Sealed:
    part: object


class Review(pydantic.BaseModel):
    score: int
    passed: bool = False


class Message(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Handle:
    def __init__(self, number):
        self.number = number

    def __repr__(self):
        return f"Handle({self.number})"


CODEC = {Handle: (lambda handle: handle.number, Handle)}


def values():
    """One of each type that can be stored. A set holds integers, whose order is the same in every process."""
    shared = ["one object"]
    east = dt.timezone(dt.timedelta(hours=2), "east")
    return {
        "atoms": [None, True, -7, 2**63 - 1, 2**70, 1.5, -0.0, float("nan"), 1 + 2j, "é运行", "\ud800", b"\0\xff"],
        "numbers": [Decimal("1.10"), Fraction(1, 3), range(1, 9, 2), UUID(int=5), bytearray(b"a")],
        "containers": [(1, [2]), {1, 2}, frozenset({3}), {(1, 2): 3}, deque([1], 3)],
        "mappings": [OrderedDict(b=1, a=2), Counter("aab"), defaultdict(list, a=[1]), Message(role="user")],
        "times": [dt.date(2020, 2, 29), dt.time(1, 2, fold=1), dt.timedelta(-1, 2, 3)],
        "zones": [dt.datetime(2020, 1, 2, 3, 4, 5, 6, zone) for zone in (None, dt.UTC, east, ZoneInfo("Asia/Tokyo"))],
        "paths": [PosixPath("a/b"), PurePosixPath("c"), PureWindowsPath("d/e")],
        "enums": [Colour.BLUE, Access.READ | Access.WRITE],
        "records": [Point(1, 2), Draft("text"), Sealed((1,)), SimpleNamespace(a=1), Review(score=3), Review, Handle(4)],
        "twice": [shared, shared],
    }


def keep():
    return df.Ask(len, lambda x, answer: x, name="keep")


class Agent:
    name = "writer"

    def __init__(self):
        self.memory = []

    def reply(self, x):
        self.memory.append(x)
        df.context().spend(0.25)
        return f"{x}w"

    def state_dict(self):
        return {"memory": self.memory}

    def load_state_dict(self, state):
        self.memory = state["memory"]


def nested(agent):
    """In the second pass of two loops, one branch of a map asks, inside a step and a second fork."""

    def is_due(x):
        return x.startswith("b") and dict(df.context().loops) == {"outer": 1, "outer/inner": 1}

    ask = df.IfElsePipeline(is_due, df.Ask(lambda x: f"{x}?", lambda x, answer: x + answer))
    both = df.ParallelPipeline([ask, len], lambda x, results: results[0], max_workers=1)
    step = df.Step(both, input=lambda x: x["text"], output=lambda x, text: text, retries=1)
    each = df.MapPipeline([agent.reply, lambda text: {"text": text}, step], list, max_workers=1, name="each")
    return df.ForLoopPipeline(df.WhileLoopPipeline(each, lambda i, x: i < 2, name="inner"), 2, name="outer")


class Outage(Exception):
    def add_note(self, note):
        """A note would put this file's path in the store."""


def team(fails):
    """A topology with a limit, whose reviewer is down in its second pass."""

    def review(x):
        if fails and len(x) == 3:
            raise Outage("the reviewer is down")
        return [*x, "review"]

    made = df.Topology(name="team")
    made.add("write", lambda x: [*x, "write"]).add("review", df.Step(review, name="careful", retries=1))
    made.add("escalate", df.SwitchPipeline(lambda x: Colour.RED, {Colour.RED: tuple, "other": []}))
    made.edge(df.START, "write").edge("write", "review").edge("escalate", df.END)
    made.route("review", lambda x: "approved" in x, {True: df.END}, default="write")
    return made.limit("write", 3, then="escalate")


def history():
    """Each operator changes `x` in a way that has a patch of its own."""

    def grow(x):
        i = df.context().i
        return {"log": f"{x['log']}line {i} of a log that is long enough to patch. ", "seen": [*x["seen"], i, i, i]}

    def slide(x):
        return {**x, "seen": x["seen"][2:]}

    def wrap(x):
        return [0, [x]]

    grows = df.WhileLoopPipeline(grow, lambda i, x: True, max_loop=4, on_max_loop=slide, name="grows")
    return df.SequentialPipeline([grows, df.ForLoopPipeline(wrap, 3, bool, name="wraps")], name="history")


def shapes():
    """The ways to wire a pipeline that the others lack: the ids of nodes and the names of loops are stored too."""
    knot = df.Topology().add("a", abs).add("b", abs).add("c", df.ForLoopPipeline(abs, 1))
    knot.route(df.START, bool, {True: "a", False: "b"}).edge("a", "b").edge("c", "b")
    knot.route("b", lambda x: x, {0: "a", (1, "one"): "c", None: "b"}, default=df.END)
    repeats = [df.ForLoopPipeline(abs, 1), df.ForLoopPipeline(abs, 0, on_max_loop=df.MapPipeline(abs, range))]
    return df.SequentialPipeline([abs, knot, df.Topology().edge(df.START, df.END), *repeats])


def chat(agent):
    return df.ForLoopPipeline(agent.reply, 3, name="chat")


BATCH = [{"n": -1.5, "tags": {"a"}}]


@df.flow
def watched(x):
    for _ in range(9):
        x = [*x, "watch"]
        df.watch({"tool": x[-1], "tags": {"a", "b"}})
    return x


def stalling():
    """After its nudge, a loop with a stall history calls a flow that has one too, inside a step."""
    body = df.IfElsePipeline(lambda x: len(x) == 5, df.Step(watched), lambda x: [*x, "act"])
    return df.ForLoopPipeline(body, 9, stall=df.Stall(key=lambda x: x[-1], then=lambda x: [*x, "nudge"]), name="stalls")


T = TypeVar("T")


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Name(str):
    pass


class Names(list):
    pass


def later_values():
    """The types that the first release could not store."""
    addresses = [
        make(text)
        for make in (ipaddress.ip_address, ipaddress.ip_network, ipaddress.ip_interface)
        for text in ("127.0.0.1", "::1")
    ]
    models = [pydantic.HttpUrl("https://example.com/a"), Page[int](items=[1]), Page[int], Review.model_construct()]
    return [
        re.compile("a+", re.I),
        *addresses,
        list[int],
        ...,
        Name("n"),
        Names([1]),
        df.TrackedList(range(20)),
        *models,
    ]


@df.flow
def confirm(question):
    return df.ask(question)


@df.flow
def guarded(words):
    """It pauses in a call inside a handler, with a closure, an iterator, a resource and an exception."""
    handle, rest, mark = df.resource(Handle, 7), iter(words), "!"

    def shout(word):
        return word + mark

    first = next(rest)
    try:
        raise Outage("down")
    except Outage as error:
        answer = confirm(first)
        return [shout(first), str(error), answer, next(rest), handle.number]


def deployed(agent, release):
    """The second release has a node more before its loop, and one in it."""
    body = [agent.reply, df.Ask(str, lambda x, answer: x + answer), *[str] * (release - 1)]
    return df.SequentialPipeline([*[repr] * (release - 1), df.ForLoopPipeline(body, 2, name="turns")])
