"""Settings that each pass may read anew, and that are the same throughout a run."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.state_graphs.copies import copied, original
from dataflow.analysis.encode.state_graphs.library import only_external
from dataflow.analysis.encode.values import Symbol, Value, arms
from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValue, AbstractValues, builtin
from dataflow.analysis.facts.classes import decorators
from dataflow.analysis.facts.library import SETTING_GETTERS, setting_got_by
from dataflow.analysis.facts.writers import Field
from dataflow.analysis.ir import Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_attribute, is_prim, named, returns, users
from dataflow.analysis.logic.relation import Role

_SET_BY_THE_CALLER = ("configurable", "recursion_limit", "context")
_OF_A_STEP = ("__pregel", "checkpoint")  # How the keys begin that LangGraph adds to `configurable`.
_ENVIRONMENT = ("os.getenv", "os.environ.get")
_READS_ENVIRONMENT = re.compile(
    r"environ\.(get|copy|items|keys|values)\(|(\bin |\*\*|dict\()(os\.)?environ\b|environ\[(?!.*\] *\+?=(?!=))"
)
_SETS_ENVIRONMENT = re.compile(r"\benviron\b|\bdel os\.|putenv|override=True")  # In what is left of a function.
_NAMES_ENVIRONMENT = re.compile(r"\benviron as |= *(os\.)?environ *(#.*)?$", re.MULTILINE)
_CACHES = ("functools.cache()", "functools.lru_cache()", "functools.lru_cache()()")


def setting(
    e: Encoding, name: str, source: Instruction, avals: AbstractValues = ANYTHING, key: Hashable = None
) -> Symbol:
    def make() -> Symbol:
        found = e.symbol(Role.GIVEN, None, source, avals)
        found.label = e.named[found] = name
        e.once(("is a setting", found), lambda: True)
        return found

    return e.once(("setting", key or name), make)


def handed(e: Encoding, site: Site, name: str) -> Value:
    """Return a new `config` or the like. What the caller did not set tells of the present step, and so may change."""

    def guarded(value: Value, is_steady: Callable[[str], bool]) -> Value:
        if type(value) is not Symbol or (read := value.initial) is None:
            return value

        def initial(field: Field) -> Value | None:
            if not is_steady(str(field.key)):
                return e.widened(site, f"it turns on the `{field.key}` of `{name}`, which may change with each step")
            found = read(field)
            if found is not None and field.key == "configurable":
                return guarded(found, lambda key: not key.startswith(_OF_A_STEP))
            return found

        value.initial = initial
        return value

    def make() -> Value:
        return guarded(copied(e, setting(e, name, site.instruction), site), lambda key: key in _SET_BY_THE_CALLER)

    return e.once(("handed", site), make)


def _is_a_setting(e: Encoding, value: Value) -> bool:
    """Whether a value is a setting or a copy of one."""
    return all(e.recall(("is a setting", original(e, arm))) for arm in arms(value))


def call(e: Encoding, site: Site) -> Value | None:
    step, name = site.instruction, only_external(e, site)
    if site.frame.static or site.frame is e.root or {"*", "**"} & set(step.data):
        return None
    if getter := setting_got_by(name):
        return handed(e, site, getter)
    if name in _ENVIRONMENT and all(arg.op is Op.CONST for arg in step.args[1:]) and _has_one_environment(e):
        text = f"{name}({', '.join(repr(arg.data) for arg in step.args[1:])})"
        return setting(e, text, step)
    if name == "builtins.int" and step.data == ("",) and type(read := e.operand(site, 1)) is Symbol:
        is_text = e.recall(("is a setting", read)) and read.label.startswith(_ENVIRONMENT)
        return setting(e, f"int({read.label})", step, (builtin("int"),)) if is_text else None
    if name in _CACHES and not step.data:
        return _cached(e, site)
    return _from_the_config(e, site) if is_attribute(step.args[0]) else _from_the_environment(e, site)


def _from_the_config(e: Encoding, site: Site) -> Value | None:
    """Return what a class makes of the run's settings alone, as in `Configuration.from_runnable_config(config)`."""
    step = site.instruction
    method, owners = step.args[0], e.resolver.abstract_values(step.args[0].args[0])
    codes = [code for code, _ in e.program.calls.targets(step).functions]
    is_of_a_class = len(owners) == len(codes) == 1 and owners[0].kind == "class"
    if not (method.data.startswith("from_") or (is_of_a_class and "classmethod" in decorators(codes[0]))):
        return None
    operands = (arg for code in codes for one in code.instructions for arg in one.args)
    if any(arg.op is Op.CONST and arg.data == "metadata" for arg in operands):
        return None  # That tells of the present step.
    if any(is_prim(one, "add", "iadd", "sub", "isub") and _is_kept(one) for code in codes for one in code.instructions):
        return None
    asks_for_them = any(SETTING_GETTERS.keys() & named(code) for code in codes)
    if not (step.data or asks_for_them) or not all(_is_a_setting(e, e.value(site.frame, arg)) for arg in step.args[1:]):
        return None
    avals = (AbstractValue("instance", owners[0].of, False),) if is_of_a_class else ANYTHING
    return _made_anew(e, site, method.text, method.args[0].text, avals)


def _is_kept(total: Instruction) -> bool:
    """Whether a sum is stored where it may outlast the call."""
    places = (user.data for user in users(total) if user.op is Op.STORE)
    return any(type(place) is not Variable or place.storage is not Storage.LOCAL for place in places)


def _from_the_environment(e: Encoding, site: Site) -> Value | None:
    """Return what a `BaseSettings` class makes of no arguments."""
    step = site.instruction
    owners = e.resolver.abstract_values(step.args[0])
    if step.data or len(owners) != 1 or owners[0].kind != "class":
        return None
    bases = e.program.classes.unseen_bases(owners[0].of)
    if not any(str(base.of).endswith(".BaseSettings") for base in bases) or not _has_one_environment(e):
        return None
    return _made_anew(e, site, step.text, step.text, (AbstractValue("instance", owners[0].of, False),))


def _made_anew(e: Encoding, site: Site, maker: str, name: str, avals: AbstractValues) -> Value:
    """What is written to such settings is lost."""
    e.notes[f"`{maker}` gives the same settings throughout a run"] = None
    return copied(e, setting(e, name, site.instruction, avals, (maker, avals)), site)


def _cached(e: Encoding, site: Site) -> Value | None:
    """A module's function of no arguments under `functools.cache` gives one object."""
    step = site.instruction
    codes = [origin.data for origin in e.points_to.origins(step.args[0]).origins if origin.op is Op.CLOSURE]
    if len(codes) != 1 or e.program.uses.project.units("mentions", "cache_clear"):
        return None
    (code,) = codes
    is_plain = code.parent is code.top and not code.body.parameters and not code.is_deferred
    made = {aval for value in returns(code) for aval in e.resolver.abstract_values(value)}
    # A container could be changed under another name. An attribute's writers are found by its own.
    if not is_plain or len(decorators(code)) != 1 or len(made) != 1 or next(iter(made)).kind != "instance":
        return None
    found = setting(e, f"{code.name}()", step, tuple(made), code)
    found.source = None
    return found


def _has_one_environment(e: Encoding) -> bool:
    """Whether no function of the project may set the environment. A module's own statements have run before."""

    def work() -> bool:
        project = e.program.uses.project
        modules = {one for word in ("environ", "putenv", "override") for one in project.having("words", word)}
        functions = (scope for module in modules for scope in module.scope.descendants() if scope.is_function)
        is_set = any(_SETS_ENVIRONMENT.search(_READS_ENVIRONMENT.sub("", scope.text)) for scope in functions)
        return not is_set and not any(_NAMES_ENVIRONMENT.search(module.text) for module in modules)

    return e.once("has one environment", work)
