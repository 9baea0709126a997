"""Calls that mean something within a state graph: `Command`, `Send`, messages, and readers of the settings."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import Sort, Term
from dataflow.analysis.supersteps import copies
from dataflow.analysis.supersteps.agents import code_in
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.values import NONE, Const, Curried, Func, Obj, Origin, Ref, Value, arms
from dataflow.graph.channels import Option
from dataflow.syntax.known import Class, External, Instance
from dataflow.syntax.scopes import Scope

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.calls import Arguments
    from dataflow.analysis.symbolic.machine import Machine

# Parameters that LangGraph fills in, with things that stay the same for a whole run.
SETTINGS = ("config", "runtime", "store", "writer")
_GETTERS = {"get_config": "config", "get_runtime": "runtime", "ensure_config": "config"}
_ENVIRONMENT = ("os.getenv", "os.environ.get")
_SETS_ENVIRONMENT = re.compile(r"environ\[.*\] *\+?=(?!=)|environ\.(update|pop)|putenv|override=True")
_CACHES = ("functools.cache", "functools.lru_cache")
_MESSAGES = ("AIMessage", "HumanMessage", "SystemMessage", "ToolMessage")


class Command(NamedTuple):
    goto: Value
    update: Value
    to_parent: bool


class Send(NamedTuple):
    node: Value
    argument: Value


class GraphLibrary:
    """Remembers what the objects that it made stand for."""

    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self.made: dict[Value, Command | Send] = {}
        self.overwrites: dict[Value, Value] = {}
        self._settings: dict[Hashable, Obj] = {}
        self._options: dict[int, Term] = {}

    def setting(self, key: Hashable, label: str) -> Obj:
        if key not in self._settings:
            found = self._settings[key] = Obj(Origin(Role.GIVEN, 0), ("object", "setting", key))
            found.label, found.fresh = label, True  # LangGraph made it, so it is none of the author's objects.
        return self._settings[key]

    def option(self, option: Option) -> Term:
        """Return the answer to a test that the builder made."""
        return self._options.setdefault(
            option.serial, self.m.flag(f"built with `{option.text}`", Origin(Role.GIVEN, 0))
        )

    def call(self, callee: Value, given: Arguments) -> Value | None:
        """Return the result of a call that is modelled here, or None."""
        if made := copies.call(self.m, callee, given) or self._read_anew(callee, given):
            return made
        if given.spread:
            return None
        if isinstance(callee, Ref) and isinstance(callee.known, External):
            package, _, name = callee.known.name.partition(".")
            if ".from_" in name and given.values and all(value in self._settings.values() for value in given.values):
                short = ".".join(name.split(".")[-2:])
                self.m.notes[f"`{short}` gives the same settings throughout a run"] = None
                return self._copy_of(self.setting(callee.known, short.partition(".")[0]), given)
            return self._external(name.rpartition(".")[2], given) if package.startswith("lang") else None
        if (
            isinstance(callee, Curried)
            and isinstance(callee.func, Func)
            and isinstance(callee.args[0] if callee.args else None, Ref)
        ):
            return self._from_settings(callee.func, callee.args[0], given)
        return None

    def _from_settings(self, func: Func, cls: Value, given: Arguments) -> Value | None:
        """A class method that is handed only the run's settings, as `Configuration.from_runnable_config` is."""
        scope = func.function.scope
        handed = all(value in self._settings.values() for value in given.values)
        reads = given.values or any(f"{getter}(" in scope.text for getter in _GETTERS)
        if not (handed and reads and isinstance(cls, Ref) and isinstance(cls.known, Class)):
            return None
        self.m.notes[f"`{scope.qualname}` gives the same settings throughout a run"] = None
        found = self.setting(scope, cls.known.scope.name)
        found.known = Instance(cls.known)
        return self._copy_of(found, given)

    def _copy_of(self, settings: Obj, given: Arguments) -> Obj:
        """Return settings that were read afresh, so that what is written to them is lost."""
        m, heap = self.m, self.m.state.heap
        made = m.objects.fresh(given.node, "object", lambda field: m.heap.read(settings, field, heap))
        made.label, made.known = settings.label, settings.known
        return made

    def _read_anew(self, callee: Value, given: Arguments) -> Value | None:
        """Return the result of a call that each pass may make for its limit, and that gives the same each time."""
        m = self.m
        if given.spread or given.keywords:
            return None
        known = callee.known if isinstance(callee, Ref) else None
        if isinstance(known, External) and known.name in _ENVIRONMENT and self._has_one_environment:
            if not given.args or not all(isinstance(value, Const) for value in given.args):
                return None
            text = f"{known.name}({', '.join(repr(value.value) for value in given.args if isinstance(value, Const))})"
            found = self.setting(text, text)
            found.fresh = False
            return found
        if known == External("builtins.int") and len(given.args) == 1 and isinstance(read := given.args[0], Obj):
            if read.home[:2] != ("object", "setting"):
                return None
            m.may_raise(m.derived(read))
            found = self.setting(("int", read), f"int({read.label})")
            found.kinds, found.sort = frozenset({"int"}), Sort.INT
            return found
        if given.args:
            return None
        if isinstance(known, Class) and _is_read_from_environment(m, known.scope) and self._has_one_environment:
            m.notes[f"`{known.scope.name}()` gives the same settings throughout a run"] = None
            found = self.setting(known, f"{known.scope.name}()")
            found.known = Instance(known, exact=True)
            return self._copy_of(found, given)
        return self._cached(callee) if isinstance(callee, Func) else None

    def _cached(self, callee: Func) -> Value | None:
        """A module's function of no arguments under `functools.cache` gives one object, which others may hold too."""
        m, scope = self.m, callee.function.scope
        caches = [str(wrapper).removesuffix("()") in _CACHES for wrapper in callee.function.wrappers]
        if caches != [True] or scope.parent is not scope.top or scope.parameters or scope.is_generator:
            return None
        if any("cache_clear" in code.text for code in self._code) or isinstance(scope.node, ast.AsyncFunctionDef):
            return None
        made = m.names.result(replace(callee.function, wrappers=()), [], {})
        if not isinstance(made, Instance):
            return None  # A container could be changed under another name, but an attribute has just the one.
        m.heap.interfere(Site((scope, "first call"), (callee.function,), text=scope.name))
        found = self.setting(scope, f"{scope.name}()")
        found.fresh, found.known = False, made
        return found

    @cached_property
    def _code(self) -> list[Scope]:
        return code_in(self.m.sites, self.m.graph)

    @cached_property
    def _has_one_environment(self) -> bool:
        return not any(_SETS_ENVIRONMENT.search(scope.text) for scope in self._code)

    def _external(self, name: str, given: Arguments) -> Value | None:
        m, keywords = self.m, given.keywords
        if name in _GETTERS:
            return self.setting(_GETTERS[name], _GETTERS[name])
        if name in _MESSAGES and "id" in keywords:
            return m.unknown(m.origin(Role.OUTSIDE), "object")  # It may replace a message.
        if name in _MESSAGES and "additional_kwargs" not in keywords:
            fields = {("attr", key): value for key, value in keywords.items()}
            fields.setdefault(("attr", "tool_calls"), m.containers.sequence((given.node, "calls"), "list", []))
            if given.args:
                fields["attr", "content"] = given.args[0]
            return m.objects.fresh(given.node, "object", fields.get, m.origin(Role.OUTSIDE))
        if name not in ("Command", "Send", "Overwrite"):
            return None
        graphs = list(arms(keywords.get("graph", NONE)))
        if len(graphs) > 1 or isinstance(graphs[0], Obj):
            return m.unknown()  # It may be meant for this graph or for its parent.
        made = m.objects.fresh(given.node, "object")
        values = [
            *given.args,
            *(keywords[key] for key in ("node", "arg", "value") if key in keywords),
            m.unknown(),
            m.unknown(),
        ]
        if name == "Command":
            to_parent = not (isinstance(graphs[0], Const) and graphs[0].value is None)
            self.made[made] = Command(keywords.get("goto", NONE), keywords.get("update", NONE), to_parent)
        elif name == "Send":
            self.made[made] = Send(values[0], values[1])
        else:
            self.overwrites[made] = values[0]
        return made


def _is_read_from_environment(m: Machine, cls: Scope) -> bool:
    return any(isinstance(base, str) and base.endswith(".BaseSettings") for base in m.names.classes.ancestry(cls))
