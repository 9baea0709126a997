"""What an expression may be: followed back through variables, attributes, results and parameters."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from dataflow.analysis import limits
from dataflow.analysis.facts.abstract_values import AbstractValues, constant, is_open, union
from dataflow.analysis.facts.classes import class_of, is_constructor, receiver_of
from dataflow.analysis.facts.defaults import MAXSIZE, NO_LIMITS
from dataflow.analysis.facts.library import Effect, effect_of
from dataflow.analysis.facts.points_to.search import fields
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.writers import Field, Place, Writers
from dataflow.analysis.frameworks.contents import Contents
from dataflow.analysis.frameworks.reaching_definitions import Test, between, reaching, test_before
from dataflow.analysis.frameworks.values import (
    UNKNOWN,
    Frame,
    Source,
    Value,
    Values,
    coming_from,
    distinct,
)
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_attribute, returns
from dataflow.analysis.ir.ops import IN_PLACE

_NUMERIC: dict[str, Callable[..., Any]] = {f"builtins.{one.__name__}": one for one in (int, float, min, max, len, abs)}
_NUMERIC |= {name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "truediv", "neg")}
_ENVIRONMENT = ("os.getenv", "os.environ.get")
_FIELDS = ("field", "Field")

View = Literal["any", "callers", "defaults"]


class ValueTracer:
    """`view` says what a parameter is: anything, what its seen callers give, or its default where one leaves it out.

    The last is a guess, for findings.
    """

    def __init__(self, program: Program, view: View = "any") -> None:
        self._program, self._resolver, self._view = program, program.resolver, view
        self._by_callers = view != "any"
        self.contents = Contents(program, self.values)
        self.met_a_setting = False  # Whether the other kind of follower may find something else.
        self._open: set[tuple[Instruction, Frame]] = set()
        self._steps = 0

    def values(self, value: Instruction, frame: Frame = ()) -> Values:
        self._steps += 1
        if self._steps > limits.SETTING_STEPS:
            return [UNKNOWN]
        if (value, frame) in self._open:
            return [Value("again", (value, frame))]
        self._open.add((value, frame))
        try:
            return distinct(
                [one for one in self._values(value, frame) if (one.kind, one.data) != ("again", (value, frame))]
            )
        finally:
            self._open.remove((value, frame))

    def names(self, callee: Instruction, frame: Frame = ()) -> list[str]:
        """Return the dotted names that a callee has in libraries, or none if it may be something else."""
        if callee.op is Op.LOAD and callee.data is ITEM:  # A generic class, given its parameters.
            return [name for name in self.names(callee.args[0], frame) if "()" not in name]
        avals = [aval for aval in self._resolver.abstract_values(callee) if aval.kind != "const"]
        if avals and all(aval.kind == "external" for aval in avals):
            return [_plain(aval.of) for aval in avals]
        return []

    def _values(self, value: Instruction, frame: Frame) -> Values:
        data = value.data
        match value.op:
            case Op.CONST:
                return [Value("const", data, value)]
            case Op.NEW:
                return [Value("display", data, value, frame)]
            case Op.CLOSURE:
                return [Value("own", None, value)]
            case Op.PARAM:
                return self._parameter(value, frame)
            case Op.LOAD if data is ITEM:
                return self._item(value, value.args[0], value.args[1], frame, [])
            case Op.LOAD if names := self._globals(value):
                return [
                    Value("const", NO_LIMITS[n], value) if n in NO_LIMITS else Value("name", n, value) for n in names
                ]
            case Op.LOAD if type(data) is Variable:
                return self._variable(data, value, frame)
            case Op.LOAD:
                return _narrowed(self._attribute(value, frame), [*filter(None, [test_before(value)])])
            case Op.CALL:
                return self._result(value, frame)
            case Op.SUSPEND if data == "await":
                return self.values(value.args[0], frame)
            case Op.PRIM:
                return self._operation(IN_PLACE.get(data, data), value, frame)
        return [UNKNOWN]

    def _globals(self, load: Instruction) -> list[str]:
        """Return the names of libraries' globals that a load gives, if it gives nothing else."""
        avals = self._resolver.abstract_values(load)
        return [one.of for one in avals] if all(one.kind == "external" and "()" not in one.of for one in avals) else []

    def _given(self, at: Instruction, *, is_spread: bool = False) -> Values:
        self.met_a_setting = True
        return [Value("given", is_spread, at)]

    def _variable(self, variable: Variable, load: Instruction, frame: Frame) -> Values:
        stores = self._program.uses.assignments(variable)
        if variable.storage is Storage.MEMBER and not stores and variable.fallback is not None:
            return self._variable(variable.fallback, load, frame)
        own = [store for store in stores if store.code is variable.owner]
        if variable.storage is Storage.GLOBAL and not stores:
            imports = (one.args[0] for one in self._resolver.star_imports_of(variable))
            modules = [aval.of for one in imports for aval in self._resolver.abstract_values(one)]
            found = [self._variable(self._resolver.global_variable(m, variable.name), load, ()) for m in modules]
            return [one for part in found for one in part] or [UNKNOWN]
        frame = () if variable.storage is Storage.GLOBAL else frame
        if load.code is variable.owner and load.data is variable:
            sources = list(reaching(variable, load.block, load.index))
        else:
            sources = [(store.args[0], []) for store in self._lasting(own) if store.op is Op.STORE]
        found_here = [one for value, tests in sources for one in _narrowed(self.values(value, frame), tests)]
        if variable.storage is Storage.LOCAL:
            return found_here if sources else [UNKNOWN]
        later = self._written(Place(Field("variable", variable)), variable, own)
        return [*found_here, *later] if sources or later else [UNKNOWN]

    def _lasting(self, stores: list[Instruction]) -> Iterator[Instruction]:
        """Leave out each that is overwritten before any of the project's code can read it."""
        for store, following in zip(stores, [*stores[1:], None], strict=False):
            steps = between(store, following) if following else None
            if steps is None or any(self._may_run_seen_code(one) for one in steps if one.op is Op.CALL):
                yield store

    def _may_run_seen_code(self, call: Instruction) -> bool:
        targets = self._program.calls.targets(call)
        return bool(targets.functions) or targets.is_indirect

    def _written(self, place: Place, key: object, known: list[Instruction]) -> Values:
        """Return what is assigned to a place, anywhere in the project."""
        writes = Writers(self._program.points_to).of(place)
        steps = [write.instruction for write in writes.found if write.instruction not in known]
        stored = (self.values(step.args[-1]) for step in steps if step.op is Op.STORE)
        found = [one for values in stored for one in coming_from(values, Source.ASSIGNED)]
        return found if writes.are_all_by(key) or self._view == "defaults" else [*found, UNKNOWN]

    def _attribute(self, load: Instruction, frame: Frame) -> Values:
        receiver, name = load.args[0], load.data
        owners = tuple(aval for aval in self._resolver.abstract_values(receiver) if aval != constant(None))
        if is_open(owners):
            made = [one for one in self.values(receiver, frame) if not one.is_none]
            if not made or any(one.kind != "own" for one in made):
                return self._given(load) if made and all(one.kind == "given" for one in made) else [UNKNOWN]
            owners = union(self._resolver.abstract_values(one.at) for one in made if one.at)
        if owners and all(owner.kind == "module" for owner in owners):
            variables = (self._resolver.global_variable(owner.of, name) for owner in owners)
            return [one for variable in variables for one in self._variable(variable, load, ())]
        if not owners or any(owner.kind not in ("instance", "class") for owner in owners):
            return [UNKNOWN]
        return self._member(load, owners) or [UNKNOWN]

    def _member(self, load: Instruction, owners: AbstractValues) -> Values:
        resolver, name = self._resolver, load.data
        members = dict.fromkeys(member for owner in owners for member in resolver.definitions(owner, name))
        stores = [store for member in members for store in resolver.uses.assignments(member)]
        found = self._written(Place(Field("attribute", name), load.args[0], owners), name, stores)
        for member in members:
            if getters := [aval.of for aval in resolver.member(member) if aval.kind == "getter"]:
                found += [one for getter in getters for value in returns(getter) for one in self.values(value)]
                continue
            own = [store for store in resolver.uses.assignments(member) if store.op is Op.STORE]
            defaults = [one for store in own for one in self._field_default(store.args[0])]
            if self._is_a_field(member) and any(owner.kind == "instance" for owner in owners):
                found += self._field(member, defaults, load)
            else:
                found += defaults
        return found

    def _is_a_field(self, member: Variable) -> bool:
        cls = member.owner
        is_generated = bool(cls.node.decorator_list or self._resolver.classes.unseen_bases(cls))
        return member.name in cls.body.annotations and is_generated

    def _field_default(self, value: Instruction) -> Values:
        names = self.names(value.args[0]) if value.op is Op.CALL else []
        if not any(name.rpartition(".")[2] in _FIELDS for name in names):
            return self.values(value)
        given = dict(zip(value.data, value.args[1:], strict=True))
        if default := given.get("default") or given.get(""):
            return self.values(default)
        return [] if "init" in given and "default_factory" not in given else [UNKNOWN]

    def _field(self, member: Variable, defaults: Values, load: Instruction) -> Values:
        """A field is a parameter of a constructor that is generated."""
        if not self._by_callers:
            return self._given(load)
        order = self._resolver.classes.order(member.owner)
        positional = list(dict.fromkeys(fields(order[::-1])))
        calls = [call for call in self._program.points_to.instantiations(member.owner).calls if call.op is Op.CALL]
        given = [one for call in calls for one in self.contents.argument(call, (), member.name, positional)]
        found = [one for one in given if one.kind != "absent"]
        is_spread = any("**" in call.data and member.name not in call.data for call in calls)
        if self._view == "defaults" and defaults and (len(found) < len(given) or is_spread):
            return coming_from(defaults, Source.DEFAULT)
        if len(found) < len(given) or not calls:
            found += coming_from(defaults, Source.DEFAULT)
        return found if found or calls else self._given(load)

    def _parameter(self, parameter: Instruction, frame: Frame) -> Values:
        code = parameter.code
        if parameter is receiver_of(code):
            return [Value("own", None, parameter)]
        if frame and any(one is code for one, _ in self._program.calls.targets(frame[-1]).functions):
            return self._argument(parameter, frame[-1], frame[:-1], Source.WRITTEN)
        if not self._by_callers:
            return self._given(parameter, is_spread=parameter.data.kind == "**")
        flows = [self._program.points_to.callers(code)]
        if is_constructor(code) and (cls := class_of(code)):
            flows.append(self._program.points_to.instantiations(cls))
        calls = [call for flow in flows for call in flow.calls if call.op is Op.CALL]
        found = [one for call in calls for one in self._argument(parameter, call, (), Source.PASSED)]
        if not calls:
            found = coming_from(self._default(parameter), Source.DEFAULT)
        if self._view == "defaults" and (defaults := [one for one in found if one.source is Source.DEFAULT]):
            return defaults
        has_escaped = bool(calls) and not all(flow.is_complete for flow in flows)
        is_missing = not calls and not found
        return found + (
            self._given(parameter, is_spread=parameter.data.kind == "**") if has_escaped or is_missing else []
        )

    def _default(self, parameter: Instruction) -> Values:
        made_by, index = parameter.code.made_by, parameter.data.default
        return [] if made_by is None or index is None else self.values(made_by.args[index])

    def _argument(self, parameter: Instruction, call: Instruction, frame: Frame, source: Source) -> Values:
        code, (name, kind, *_) = parameter.code, parameter.data
        if kind == "**":
            return [Value("keywords", parameter, call, frame, source)]
        offsets = [1] if is_constructor(code) else self._program.calls.offsets(call, code)
        if kind == "*" or len(offsets) > 1:
            return [UNKNOWN]
        positional = [one.data.name for one in code.body.parameters if one.data.kind in ("only", "either")]
        given = self.contents.argument(call, frame, name, positional[offsets[0] :])
        found = coming_from([one for one in given if one.kind != "absent"], source)
        if len(found) < len(given):
            found += coming_from(self._default(parameter) or [UNKNOWN], min(source, Source.DEFAULT))
        return found

    def _item(self, at: Instruction, holder: Instruction, key: Instruction, frame: Frame, default: Values) -> Values:
        keys = self.values(key, frame)
        if len(keys) != 1 or keys[0].kind != "const" or type(keys[0].data) is not str:
            return [UNKNOWN]
        holders = [one for one in self.values(holder, frame) if not one.is_none]
        items = [one for held in holders for one in self.contents.item(held, keys[0].data, at)]
        found = []
        for one in items:
            if one.kind == "absent":
                found += coming_from(default, min(one.source, Source.DEFAULT))
            elif one.kind == "given" and default and self._by_callers:
                found += coming_from(default, Source.DEFAULT)
            else:
                found.append(replace(one, written=None))
        return found or [UNKNOWN]

    def _result(self, call: Instruction, frame: Frame) -> Values:
        callee, given = call.args[0], call.args[1:]
        names = self.names(callee, frame)
        if names and names[0] in _ENVIRONMENT and given:
            default = self.values(given[1], frame) if given[1:] else [Value("const", None, call)]
            return coming_from(default, Source.DEFAULT) if self._by_callers else self._given(call)
        if len(names) == 1 and names[0] in _NUMERIC and not any(call.data):
            return self._operation(names[0], call, frame)
        if names and given and all(effect_of(name) is Effect.SAME for name in names):
            return self.values(given[-1], frame)
        targets = self._program.calls.targets(call)
        if is_attribute(callee) and callee.data in ("get", "pop") and given and not targets.is_certain:
            default = self.values(given[1], frame) if given[1:] else [Value("const", None, call)]
            return self._item(call, callee.args[0], given[0], frame, default)
        if is_attribute(callee) and callee.data in ("__enter__", "__aenter__") and not targets.is_certain:
            return [one if one.kind == "object" else UNKNOWN for one in self.values(callee.args[0], frame)]
        if names:
            return [Value("object", name, call, frame) for name in names]
        if targets.is_certain and targets.classes:
            return [Value("own", None, call)]
        if targets.is_certain and targets.functions and len(frame) < limits.INLINE_DEPTH:
            return [one for code, _ in targets.functions for one in self._returned(code, (*frame, call))]
        if is_attribute(callee) and not targets.is_certain:
            owners = [one for one in self.values(callee.args[0], frame) if not one.is_none]
            if owners and all(one.kind == "object" for one in owners):
                return [Value("object", f"{one.data}().{callee.data}", call, frame) for one in owners]
        return [UNKNOWN]

    def _returned(self, code: Code, frame: Frame) -> Values:
        return [UNKNOWN] if code.body.is_generator else [v for one in returns(code) for v in self.values(one, frame)]

    def _operation(self, name: str, step: Instruction, frame: Frame) -> Values:
        if name not in (*_NUMERIC, "or", "and"):
            return [UNKNOWN]
        operands = [self.values(arg, frame) for arg in step.args[step.op is Op.CALL :]]
        every = [one for options in operands for one in options]
        if name in ("or", "and") or (name == "add" and not any(one.is_a_number for one in every)):
            return [Value("operation", name, step, frame)]
        if all(len(options) == 1 and options[0].kind == "const" for options in operands):
            with suppress(TypeError, ValueError, ArithmeticError):
                source = max((one.source for one in every), default=Source.WRITTEN)
                return [Value("const", _NUMERIC[name](*(one.data for one in every)), step, source=source)]
        huge = [one for one in every if one.kind == "const" and one.data in (math.inf, MAXSIZE)]
        return [Value("number", None, step), *(huge if name != "builtins.min" else ())]


def _narrowed(values: Values, tests: list[Test]) -> Values:
    is_set = any(test.outcome != test.is_of_none for test in tests)
    found = [one for one in values if all(test.admits(one) for test in tests)]
    if any(test.outcome and test.is_of_none for test in tests):
        return (
            [] if is_set else [replace(one, kind="const", data=None) if one.kind == "given" else one for one in found]
        )
    return [replace(one, is_set=True) if is_set and one.kind == "given" else one for one in found]


def _plain(name: str) -> str:
    for step in (".__await__()", ".__enter__()", ".__aenter__()"):
        name = name.replace(step, "")
    return name.removesuffix("().__init__")  # As in `super().__init__(...)`.
