"""Settings that each pass may read anew, and that are the same throughout a run."""

from __future__ import annotations

import re
from collections.abc import Hashable

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.state_graphs.copies import copied
from dataflow.analysis.encode.state_graphs.library import only_external
from dataflow.analysis.encode.values import Symbol, Value, arms
from dataflow.analysis.facts.classes import decorators
from dataflow.analysis.facts.things import ANYTHING, Thing, Things, builtin
from dataflow.analysis.ir import Instruction, Op
from dataflow.analysis.ir.chains import is_attribute, named, returns
from dataflow.analysis.logic.relation import Role

_GETTERS = {"get_config": "config", "ensure_config": "config", "get_runtime": "runtime"}
_ENVIRONMENT = ("os.getenv", "os.environ.get")
_SETS_ENVIRONMENT = re.compile(r"environ\[.*\] *\+?=(?!=)|environ\.(update|pop|setdefault)|putenv|override=True")
_CACHES = ("functools.cache()", "functools.lru_cache()", "functools.lru_cache()()")


def setting(e: Encoding, name: str, source: Instruction, things: Things = ANYTHING, key: Hashable = None) -> Symbol:
    def make() -> Symbol:
        found = e.symbol(Role.GIVEN, None, source, things)
        found.label = e.named[found] = name
        e.once(("is a setting", found), lambda: True)
        return found

    return e.once(("setting", key or name), make)


def _is_a_setting(e: Encoding, value: Value) -> bool:
    """Whether a value is a setting or a copy of one."""
    origins = (arm.causes[0] if isinstance(arm, Symbol) and arm.source in _copies(arm) else arm for arm in arms(value))
    return all(e.recall(("is a setting", origin)) for origin in origins)


def _copies(value: Symbol) -> list[Instruction]:
    return [value.source] if value.source is not None and value.source.data == "copied" else []


def call(e: Encoding, site: Site) -> Value | None:
    step, name = site.instruction, only_external(e, site)
    if site.frame.static or site.frame is e.root or {"*", "**"} & set(step.data):
        return None
    if name.startswith("lang") and (getter := _GETTERS.get(name.rpartition(".")[2])):
        return copied(e, setting(e, getter, step), site)
    if name in _ENVIRONMENT and all(arg.op is Op.CONST for arg in step.args[1:]) and _has_one_environment(e):
        text = f"{name}({', '.join(repr(arg.data) for arg in step.args[1:])})"
        return setting(e, text, step)
    if name == "builtins.int" and step.data == ("",) and type(read := e.operand(site, 1)) is Symbol:
        is_text = e.recall(("is a setting", read)) and read.label.startswith(_ENVIRONMENT)
        return setting(e, f"int({read.label})", step, (builtin("int"),)) if is_text else None
    if name in _CACHES and not step.data:
        return _cached(e, site)
    return _read_by_a_class(e, site)


def _read_by_a_class(e: Encoding, site: Site) -> Value | None:
    """Return what a `BaseSettings` class makes, or a class method that is handed only the run's settings."""
    step, classes = site.instruction, e.program.classes
    callee = step.args[0]
    owners = e.resolver.things(callee.args[0] if is_attribute(callee) else callee)
    if len(owners) != 1 or owners[0].kind != "class":
        return None
    cls = owners[0].of
    if is_attribute(callee):
        codes = [code for code, _ in e.program.calls.targets(step).functions]
        if len(codes) != 1 or "classmethod" not in decorators(codes[0]):
            return None
        given = [e.value(site.frame, arg) for arg in step.args[1:]]
        if not all(_is_a_setting(e, one) for one in given) or not (given or _GETTERS.keys() & named(codes[0])):
            return None
        text = f"{cls.name}.{callee.data}"
    elif step.data or not any(str(base.of).endswith(".BaseSettings") for base in classes.unseen_bases(cls)):
        return None
    elif _has_one_environment(e):
        text = f"{cls.name}()"
    else:
        return None
    e.notes[f"`{text}` gives the same settings throughout a run"] = None
    label = cls.name if is_attribute(callee) else text
    return copied(e, setting(e, label, step, (Thing("instance", cls, False),), (cls, text)), site)


def _cached(e: Encoding, site: Site) -> Value | None:
    """A module's function of no arguments under `functools.cache` gives one object."""
    step = site.instruction
    codes = [origin.data for origin in e.tracer.origins(step.args[0]).origins if origin.op is Op.CLOSURE]
    if len(codes) != 1 or e.program.uses.project.units("mentions", "cache_clear"):
        return None
    (code,) = codes
    is_plain = code.parent is code.top and not code.body.parameters and not code.is_deferred
    made = {thing for value in returns(code) for thing in e.resolver.things(value)}
    # A container could be changed under another name. An attribute's writers are found by its own.
    if not is_plain or len(decorators(code)) != 1 or len(made) != 1 or next(iter(made)).kind != "instance":
        return None
    found = setting(e, f"{code.name}()", step, tuple(made), code)
    found.source = None
    return found


def _has_one_environment(e: Encoding) -> bool:
    """Whether no function of the project sets the environment. A module's own statements have run before."""

    def work() -> bool:
        modules = {
            one for word in ("environ", "putenv", "override") for one in e.program.uses.project.having("words", word)
        }
        functions = (scope for module in modules for scope in module.scope.descendants() if scope.is_function)
        return not any(_SETS_ENVIRONMENT.search(scope.text) for scope in functions)

    return e.once("has one environment", work)
