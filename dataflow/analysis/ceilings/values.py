"""The formula for what an instruction gives. What it reads from memory is guarded, until that is discharged."""

from __future__ import annotations

from dataclasses import replace

from dataflow.analysis import limits
from dataflow.analysis.ceilings import libraries
from dataflow.analysis.ceilings.binding import bind, closure, foreign_closure
from dataflow.analysis.ceilings.formulas import (
    INFINITY,
    NONE,
    OPERATIONS,
    UNKNOWN,
    Formula,
    apply,
    arguments,
    const,
    either,
    make,
    prefixed,
    substitute,
    unknown,
)
from dataflow.analysis.ceilings.reaching_definitions import Definitions
from dataflow.analysis.facts.abstract_values import AbstractValues, constant, external
from dataflow.analysis.facts.classes import decorators, is_receiver, receiver_of
from dataflow.analysis.facts.library import Effect, effect_of
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.writers import LENGTH, Field, Place
from dataflow.analysis.ir import ITEM, Block, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.cfg import may_follow
from dataflow.analysis.ir.chains import is_a_decorator, is_attribute, is_prim, returns, users
from dataflow.analysis.ir.ops import IN_PLACE
from dataflow.syntax.trees import Def

_NUMERIC = {f"builtins.{name}": name for name in ("min", "max", "int", "abs")}
# These give at most one item for each that their first argument has.
_NO_LONGER = frozenset(
    [f"builtins.{name}" for name in "list tuple set frozenset sorted reversed enumerate zip iter".split()]
    + ["tqdm.tqdm", "tqdm.auto.tqdm", "rich.progress.track", "asyncio.as_completed", "concurrent.futures.as_completed"]
)
_ENVIRONMENT = ("os.getenv", "os.environ.get")
_VIEWS = ("keys", "values", "items")


class Values:
    def __init__(self, program: Program) -> None:
        self._program, self._resolver = program, program.resolver
        self._known: dict[Instruction, Formula] = {}
        self._definitions: dict[Variable, Definitions] = {}
        self._depth = 0

    def of(self, value: Instruction) -> Formula:
        if value not in self._known:
            self._known[value] = unknown(value)  # For one that depends on itself.
            found = self._of(value)
            self._known[value] = unknown(value) if found.kind == "unknown" and found.source is None else found
        return self._known[value]

    def arguments(self, call: Instruction) -> Formula:
        return arguments(list(zip(call.data, map(self.of, call.args[1:]), strict=True)))

    def _of(self, value: Instruction) -> Formula:
        data, args = value.data, value.args
        match value.op:
            case Op.CONST:
                return const(data)
            case Op.PARAM:
                return Formula("param", value, source=value)
            case Op.CLOSURE:
                return closure(data)
            case Op.LOAD if type(data) is Variable:
                return self.variable(data, value.block, value.index, source=value)
            case Op.LOAD if data is ITEM:
                return self._item(value, args[0], args[1])
            case Op.LOAD:
                return self.attribute(
                    self.of(args[0]), data, args[0], self._resolver.abstract_values(args[0]), value, value
                )
            case Op.NEW:
                return self._display(value)
            case Op.PRIM if data == "truth":
                return self.of(args[0])
            case Op.PRIM if data in ("iter", "aiter"):
                return self._no_longer(args[0], value)
            case Op.PRIM if (name := IN_PLACE.get(data, data)) in OPERATIONS:
                return apply(name, *map(self.of, args))
            case Op.CALL:
                return self._result(value)
        return UNKNOWN

    def variable(self, variable: Variable, block: Block, index: int, source: Instruction | None = None) -> Formula:
        """Return its value before an instruction."""
        code, stores = block.code, self._program.uses.assignments(variable)
        is_confined = bool(stores) and all(store.code is variable.owner for store in stores)
        if variable.storage is Storage.GLOBAL and not (is_confined and code is variable.owner):
            return self._global(variable, source or block.instructions[index], source)
        if not is_confined:
            return UNKNOWN
        if code is not variable.owner:
            return self._captured(variable, code, stores)
        if variable not in self._definitions:
            self._definitions[variable] = Definitions(stores, self.of)
        return self._definitions[variable].before(block, index) or UNKNOWN

    def _global(self, variable: Variable, at: Instruction, source: Instruction | None) -> Formula:
        if not self._program.uses.assignments(variable):
            imports = self._resolver.star_imports_of(variable)
            modules = [aval.of for one in imports for aval in self._resolver.abstract_values(one.args[0])]
            if len(modules) != 1:
                return UNKNOWN
            variable = self._resolver.global_variable(modules[0], variable.name)
            if len(self._program.uses.assignments(variable)) != 1:
                return UNKNOWN
        return make("global", variable, guards=(at,), place=Place(Field("variable", variable)), source=source)

    def _captured(self, variable: Variable, code: Code, stores: list[Instruction]) -> Formula:
        """An inner function sees the value that a variable has when it is made, if nothing assigns it later."""
        while code.parent is not None and code.parent is not variable.owner:
            code = code.parent
        if len(stores) == 1 and stores[0].op is Op.STORE:
            return self.of(stores[0].args[0])
        if code.made_by is None or any(may_follow(code.made_by, store) for store in stores):
            return UNKNOWN
        return self.variable(variable, code.made_by.block, code.made_by.index)

    def attribute(
        self,
        owner: Formula,
        name: str,
        holder: Instruction | None,
        avals: AbstractValues,
        at: Instruction,
        source: Instruction | None = None,
    ) -> Formula:
        """Return an attribute as it is read `at` a point. `holder` gives the object, which is one of `avals`."""
        avals = tuple(aval for aval in avals if aval != constant(None))
        if len(avals) == 1 and avals[0].kind == "module":
            return self._global(self._resolver.global_variable(avals[0].of, name), at, source)
        if avals == (external("math"),) and name == "inf":
            return INFINITY
        if (defined := self._defined(owner, name, avals, at)) is not None:
            return defined
        place = Place(Field("attribute", name), holder, avals)
        return make("attribute", name, owner, guards=(at,), place=place, source=source)

    def _defined(self, owner: Formula, name: str, avals: AbstractValues, at: Instruction) -> Formula | None:
        """Return a decorated method or the value of a property, if the name is one in each class that there may be."""
        resolver, found = self._resolver, []
        if not avals or any(aval.kind != "instance" for aval in avals):
            return None
        members = dict.fromkeys(member for aval in avals for member in resolver.definitions(aval, name))
        for member in members:
            stores = self._program.uses.assignments(member)
            if not stores or not all(isinstance(store.node, Def) for store in stores):
                return None
            function, first = definition_in(stores[0]), arguments([("", owner)])
            if function is None or not (named := decorators(function)):
                return None
            if named == ["property"]:
                found.append(self._returned(foreign_closure(function), first, at))
            elif stores[1:] or not {"property", "cached_property", "classmethod", "staticmethod"}.isdisjoint(named):
                return None
            else:
                found.append(make("partial", None, self.of(stores[0].args[0]), first))
        return either(found) if found and not resolver.stored(avals, name) else None

    def _item(self, load: Instruction, container: Instruction, key: Instruction, *default: Formula) -> Formula:
        if is_prim(key, "slice"):
            start, stop, step = map(self.of, key.args)
            whole = self.length(self.of(container), container, load)
            is_a_prefix = start == NONE and step == NONE and stop != NONE
            if is_a_prefix and stop.kind == "const":
                is_a_prefix = isinstance(stop.data, int) and stop.data >= 0
                return make("sized", None, apply("min", whole, stop) if is_a_prefix else whole, source=load)
            return make("sized", None, whole, source=load)
        if key.op is not Op.CONST or type(key.data) is not str:
            return UNKNOWN
        return replace(self.item(self.of(container), key.data, container, load, *default), source=load)

    def item(self, owner: Formula, key: str, holder: Instruction, at: Instruction, *default: Formula) -> Formula:
        place = Place(Field("item", key), holder, self._resolver.abstract_values(holder))
        return make("item", None, owner, const(key), *default, guards=(at,), place=place)

    def length(self, owner: Formula, holder: Instruction, at: Instruction) -> Formula:
        return make(
            "len", None, owner, guards=(at,), place=Place(LENGTH, holder, self._resolver.abstract_values(holder))
        )

    def _no_longer(self, iterable: Instruction, at: Instruction, *, is_fixed: bool = True) -> Formula:
        return make("sized", is_fixed, self.length(self.of(iterable), iterable, at), source=at)

    def _display(self, new: Instruction) -> Formula:
        if any(is_prim(user, "append", "extend", "merge") or user.op is Op.STORE for user in _builders(new)):
            return UNKNOWN
        if new.data != "dict":
            return make("sequence", new.data == "tuple", *map(self.of, new.args), source=new)
        keys = new.args[::2]
        if not all(key.op is Op.CONST for key in keys):
            return UNKNOWN
        return make("mapping", tuple(key.data for key in keys), *map(self.of, new.args[1::2]), source=new)

    def _result(self, call: Instruction) -> Formula:
        callee, given = call.args[0], call.args[1:]
        if is_receiver(call) and (receiver := receiver_of(call.code)):
            return self.of(receiver)  # It is `super()`.
        avals = tuple(aval for aval in self._resolver.abstract_values(callee) if aval.kind != "const")
        if avals and all(aval.kind == "external" for aval in avals):
            names = [aval.of for aval in avals]
            if len(names) == 1 and (found := self._of_a_library(names[0], call)) is not None:
                return found
            if call.data == ("",) and all(map(libraries.is_transparent, names)):
                is_a_function = self.of(given[0]).kind in ("closure", "param") and names[0].endswith("()")
                if is_a_function or (is_a_decorator(call) and callee.node is call.node):
                    return self.of(given[0])
            if call.data == ("",) and is_a_decorator(call) and callee.node is call.node:
                return make("wrapped", call, self.of(given[0]))
        if is_attribute(callee) and not any(call.data) and not any(t.kind in ("method", "function") for t in avals):
            if callee.data == "get" and len(given) in (1, 2):
                return self._item(call, callee.args[0], given[0], self.of(given[1]) if given[1:] else NONE)
            if callee.data in _VIEWS and not given:
                return self._no_longer(callee.args[0], call)
        if len(avals) == 1 and avals[0].kind == "class" and avals[0].detail:
            return make("object", avals[0].of, self.arguments(call), source=call)
        if not avals or any(aval.kind not in ("function", "method") for aval in avals):
            return UNKNOWN
        function, passed = self.of(callee), self.arguments(call)
        made = function.args if function.kind == "either" else (function,)
        if all(one.kind == "closure" for one in made):
            return either(self._returned(one, passed, call) for one in made)
        if len(avals) > 1:
            return UNKNOWN
        if avals[0].kind == "method":
            is_own = is_attribute(callee) and callee.data == avals[0].of.name
            passed = prefixed(self.of(callee.args[0]) if is_own else UNKNOWN, passed)
        return self._returned(foreign_closure(avals[0].of), passed, call)

    def _returned(self, function: Formula, given: Formula, at: Instruction) -> Formula:
        code: Code = function.data
        if function.kind != "closure" or code.is_deferred or self._depth == limits.SUMMARY_DEPTH:
            return UNKNOWN
        is_small = len(code.instructions) <= limits.FORMULA_HELPER
        self._depth += 1
        try:
            found = either(map(self.of, returns(code))) if is_small else UNKNOWN
        finally:
            self._depth -= 1
        return substitute(found, bind(function, given, self.of), at)

    def _of_a_library(self, name: str, call: Instruction) -> Formula | None:
        given, is_plain = call.args[1:], not any(call.data)
        if not given or call.data[0]:
            return None
        if name == "functools.partial":
            return make(
                "partial",
                None,
                self.of(given[0]),
                arguments(list(zip(call.data, map(self.of, given), strict=True))[1:]),
            )
        if name in _NO_LONGER and (name != "builtins.iter" or len(given) == 1):
            return self._no_longer(given[0], call, is_fixed=not name.endswith((".list", ".set", ".sorted")))
        if not is_plain:
            return None
        if name in _NUMERIC and (len(given) > 1) == name.endswith(("min", "max")):
            return apply(_NUMERIC[name], *map(self.of, given))
        if name == "builtins.len":
            return self.length(self.of(given[0]), given[0], call)
        if name == "builtins.float" and str(given[0].data).lower() in ("inf", "infinity"):
            return INFINITY
        if name == "builtins.range" and len(given) < 3:
            *start, stop = map(self.of, given)
            return make("sized", True, apply("sub", stop, *start) if start else stop, source=call)
        if name == "itertools.islice" and len(given) == 2 and given[1].op is Op.CONST and given[1].data is not None:
            return make("sized", True, self.of(given[1]), source=call)
        if name in _ENVIRONMENT and given[0].op is Op.CONST:
            return make("environ", None, self.of(given[0]), self.of(given[1]) if given[1:] else NONE)
        return self.of(given[-1]) if effect_of(name) is Effect.SAME else None


def _builders(new: Instruction) -> list[Instruction]:
    """Return the instructions that fill a display further, as those of a comprehension do."""
    return [user for user in users(new) if user.args[0] is new and (user.op is not Op.STORE or user.data is ITEM)]


def definition_in(store: Instruction) -> Code | None:
    """Return the function that the store of a `def` binds, under its decorators."""
    value = store.args[0] if store.args else store
    while value.op is Op.CALL and value.args[1:]:
        value = value.args[1]
    return value.data if value.op is Op.CLOSURE else None
