"""Calls into libraries: by a model where there is one, and else by what their module is known to do."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import FALSE
from dataflow.analysis.symbolic.aliases import ELEMENT
from dataflow.analysis.symbolic.heap import CONTENTS
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.models import MODELS, Call
from dataflow.analysis.symbolic.summaries import PURE_BUILTINS
from dataflow.analysis.symbolic.values import Const, Obj, Origin, Ref, Value, objects
from dataflow.syntax.known import External

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

# Functions of their arguments alone: their results are no outside answers.
_PURE_MODULES: tuple[str, ...] = (
    "re.",
    "math.",
    "json.loads",
    "json.dumps",
    "string.",
    "textwrap.",
    "itertools.",
    "posixpath.",
    "bisect.bisect",
    "struct.",
)
_PURE_MODULES += tuple(f"os.path.{name}" for name in ("dirname", "basename", "split", "join", "normpath"))
_MUTATING_MODULES = (
    "operator.",
    "_operator.",
    "builtins.list.",
    "builtins.dict.",
    "builtins.set.",
    "builtins.object.",
    "heapq.",
    "bisect.insort",
    "random.shuffle",
)

_PICKERS = ("builtins.min", "builtins.max", "builtins.next")  # They may give back an argument.
_CHOOSY = frozenset({"len", "range", "abs", "divmod", "dict", "list", "tuple", "sorted", "set", "datetime.timedelta"})


class Library:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self._objects: dict[str, Obj] = {}

    def call(self, call: Call) -> Value | None:
        """Return a call's result, or None if it is to be treated as any other unseen code."""
        m = self.m
        name = call.name.replace("_heapq.", "heapq.").replace("_collections.", "collections.")
        name = "dataflow.context" if name.startswith("dataflow.") and name.endswith(".context") else name
        if name.removeprefix("builtins.") in _CHOOSY:
            m.may_reject(*call.args)
            for arg in call.args if m.catching else ():
                m.throw(m.operators.visibly_none(arg), "TypeError")
        if name in MODELS and (value := MODELS[name](m, call._replace(name=name))) is not None:
            return value
        operands = [*call.args, *call.keywords.values()]
        if name.startswith("dataflow.") or name.endswith("operator.methodcaller"):
            # A pipeline that is run by hand calls operators, which may do anything to what they can reach.
            m.heap.clobber(None, (*CONTENTS, "attr", "var"))
            return m.unknown()
        if name.startswith(_MUTATING_MODULES):
            for obj in objects(operands[:1]):
                m.heap.clobber(obj, (*CONTENTS, "attr"))
            result = m.unknown()
            m.escapes.into_library("builtins", operands, result)
            return result
        pure = name.startswith(_PURE_MODULES) or name.removeprefix("builtins.") in PURE_BUILTINS | {"iter", "next"}
        if pure and not m.calls.runs_code(operands):
            m.may_raise(m.derived(*operands))
            result = m.unknown(m.derived(*operands))
            result.home = ELEMENT if name.startswith(("builtins.", "itertools.")) else result.home
            if name in _PICKERS and len(call.args) > 1:
                m.escapes.into_library(name, call.args[name == "builtins.next" :], result)
            if name == "builtins.next":
                m.heap.interfere(Site((call.node, "next")))
                m.throw(m.flag("is used up", result.origin) if len(operands) == 1 else FALSE, "StopIteration")
            result.known = External(f"{name}()") if External(f"{name}()").is_foreign else None
            return result
        return None

    def variable(self, known: External) -> Value:
        """Return what a library has under a name, such as `signal.SIGINT`: unknown, but the same each time."""
        if known.name not in self._objects:
            self._objects[known.name] = Obj(Origin(Role.GIVEN, 0), ("object", known))
            self._objects[known.name].label = known.name
        return Const(sys.maxsize) if known.name == "sys.maxsize" else Ref(known, self._objects[known.name])
