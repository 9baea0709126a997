"""The terms in which the table describes a library.

A *path* leads from a call to one of its settings. Each step is an argument, a key of a dict, or a field of one of the
library's records: `config.recursion_limit`. The step `self` is the object whose method is called, and `name()` is a
call of the object's method of that name.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Setting:
    """A number that limits passes, seconds, or a sum of tokens or costs."""

    path: str
    default: int | Limit | None = None  # A limit is what holds where the setting is left out.
    kind: Literal["count", "clock", "budget"] = "count"
    none: Literal["off", "default", "error"] = "off"  # What `None` means.
    zero: Literal["count", "off", "default"] = "count"  # The same for 0 or less.
    extra: int = 0  # Passes beyond the number.


@dataclass(frozen=True)
class Policy:
    """An object, or a list of them, whose class says whether it is a cap. Objects combine with `|` and `&`.

    The paths under `classes` begin at the call that makes the object. With `is_open`, no other class is a cap.
    """

    path: str
    classes: Mapping[str, Limit]
    default: Limit | None = None
    is_open: bool = False
    needs_all: bool = False  # Of a list: each must be met.


@dataclass(frozen=True)
class When:
    """One limit if a setting has one of some values, and else another."""

    path: str
    values: tuple[object, ...]
    then: Limit
    otherwise: Limit
    default: object = None


@dataclass(frozen=True)
class Since:
    """One limit from a release of a distribution on, and another before it. With no other, nothing is known there."""

    distribution: str
    release: str
    then: Limit
    before: Limit | None = None


@dataclass(frozen=True)
class EachRun:
    """A setting of the calls that run an object. Its `default` is read where the object is made.

    The method `rebind` gives a copy that has a default of its own, at one of the paths in `rebound`.
    """

    setting: Setting
    rebind: str = ""
    rebound: tuple[str, ...] = ()


@dataclass(frozen=True)
class Elsewhere:
    """A setting of some other object, which is looked for by its name in the whole project."""

    setting: Setting
    condition: str = ""  # Under which it holds this loop.


@dataclass(frozen=True)
class Default:
    """A number of passes that no setting changes."""

    passes: int


@dataclass(frozen=True)
class Fixed:
    """What holds whatever the settings are. `unlisted` is for a call that starts no loop of its own."""

    kind: Literal["count", "none", "unknown", "person", "unlisted"]
    reason: str = ""


@dataclass(frozen=True)
class FirstMet:
    limits: tuple[Limit, ...]


Limit = Setting | Policy | When | Since | EachRun | Elsewhere | Default | Fixed | FirstMet


def first_met(*limits: Limit) -> FirstMet:
    return FirstMet(limits)


@dataclass(frozen=True)
class Row:
    """One kind of loop. Names are given with spaces between."""

    calls: str  # Those that set or omit the cap, without their modules: `Agent` and `Agent().run`.
    unit: str  # What a pass is called.
    cap: Limit
    at_the_cap: str = ""
    fix: str = ""  # An argument, or a call to chain, that gives a cap of `{cap}` passes. `{steps}` is twice that.
    look_alikes: Mapping[str, str] = field(default_factory=dict)  # Paths that are no cap, and what each does.
    advice: str = "stop the run from a hook, or put it under a timeout"  # With no `fix`.
    runs: str = ""  # The methods that run the call's result.
    tools: str = ""  # Paths. If nothing is at any, the model has nothing to call.
    edges: str = ""  # The path to the calls that wire a graph, which is a loop only if they make a cycle.
    other_caps: str = ""  # Names by which a project may cap the loop in a way that is not read.
    counters: str = ""  # Attributes in which the library counts, and which it lets a callback write.
    assumes: tuple[str, ...] = ()
    extra_calls: int | None = None  # Where a pass makes one model call: how many a run may make besides.
    multipliers: str = ""  # Names by which a project may make a pass call more.

    @property
    def example(self) -> str:
        return fix_for(self.fix, 20)


def fix_for(fix: str, passes: int) -> str:
    return fix.format(cap=passes, steps=2 * passes)


@dataclass(frozen=True)
class Library:
    """`signatures` has, by last name, the parameters that may be given by position to each call that a path reads."""

    distribution: str
    release: str  # Whose source was read.
    packages: str
    rows: tuple[Row, ...]
    signatures: Mapping[str, str] = field(default_factory=dict)
    origin: Literal["framework", "retry"] = "framework"
    aliases: str = ""  # Other distributions that install it.


# One of a project's own runners, from its settings: the call, the keyword that caps it, and that keyword's default.
Runner = tuple[str, str, int | None]
