"""What a constructor leaves in an attribute."""

from __future__ import annotations

import ast

from dataflow.analysis.ceilings.binding import bind, foreign_closure
from dataflow.analysis.ceilings.formulas import (
    NO_ARGUMENTS,
    UNKNOWN,
    Formula,
    either,
    make,
    pairs,
    prefixed,
    substitute,
)
from dataflow.analysis.ceilings.reaching_definitions import Definitions
from dataflow.analysis.ceilings.values import Values
from dataflow.analysis.facts.abstract_values import AbstractValue
from dataflow.analysis.facts.classes import decorators, is_receiver, members
from dataflow.analysis.facts.points_to.search import fields
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.ir.chains import is_attribute, named, users
from dataflow.analysis.roles.loop_bodies import each_call_meets, name_of
from dataflow.syntax.trees import CONSTRUCTORS

# Bases that keep each argument as it is given.
_RECORDS = ("pydantic.BaseModel", "pydantic.v1.BaseModel", "pydantic.main.BaseModel", "typing.NamedTuple")
_FIELDS = ("field", "Field")


class Constructors:
    """`by_default` takes it that no library, validator or environment variable has a say."""

    def __init__(self, resolver: Resolver, values: Values, *, by_default: bool = False) -> None:
        self._resolver, self._values, self._by_default = resolver, values, by_default

    def attribute(self, made: Formula, name: str) -> Formula:
        if made.kind != "object":
            return UNKNOWN
        classes = self._resolver.classes
        order, hooks = classes.order(made.data), ("__new__", "__setattr__", "__getattribute__")
        methods = [method for cls in order for method in cls.body.children if method.kind == "function"]
        is_validated = any("validator" in one for method in methods for one in decorators(method))
        has_hooks = classes.defines(AbstractValue("instance", made.data, True), *hooks) or classes.is_uncertain(
            made.data
        )
        if not self._by_default and (has_hooks or is_validated or self._resolver.has_metaclass(made.data)):
            return UNKNOWN
        found = self._constructed(made, name, order, made.args[0])
        later = [method for method in methods if method.name in CONSTRUCTORS and method.name != "__init__"]
        for store in (store for method in later for store in _stores(method, name)):
            found = either((found, substitute(self._values.of(store.args[1]), lambda _: UNKNOWN, None)))
        return found

    def _constructed(self, made: Formula, name: str, order: list[Code], given: Formula) -> Formula:
        """Return the value after the first `__init__` of some classes."""
        for place, cls in enumerate(order):
            if "__init__" in members(cls):
                defined = [method for method in cls.body.children if method.name == "__init__"]
                is_plain = len(defined) == 1 and not decorators(defined[0])
                return self._initialised(made, name, defined[0], order[place + 1 :], given) if is_plain else UNKNOWN
            if "dataclass" in decorators(cls):
                return self._field(made, name, order[place:], given)
        bases = self._resolver.classes.unseen_bases(made.data)
        is_plain = all(base.of in _RECORDS for base in bases) and not any(map(decorators, order))
        return self._field(made, name, order, given) if is_plain or self._by_default else UNKNOWN

    def _initialised(self, made: Formula, name: str, init: Code, rest: list[Code], given: Formula) -> Formula:
        binding, stores = bind(foreign_closure(init), prefixed(made, given), self._values.of), _stores(init, name)
        calls = [call for load in named(init).get("__init__", ()) if is_attribute(load) for call in users(load)]
        found = []
        if stores:
            definitions = Definitions(stores, self._values.of)
            ends = (definitions.before(b, len(b.instructions)) for b in init.blocks if b.end.op is Op.RETURN)
            found += [substitute(value, binding, made.source) for value in ends if value is not None]
        is_set = each_call_meets(init, {store.block for store in stores})
        if not is_set or any(call.order > stores[0].order for call in calls):
            for call in calls:
                if call.op is not Op.CALL or name_of(call) != "super.__init__":
                    return UNKNOWN
                passed = substitute(self._values.arguments(call), binding, made.source)
                found.append(self._constructed(made, name, rest, passed))
        if not is_set and not each_call_meets(init, {call.block for call in calls}):
            found += self._in_the_class(made.data, name)
        return either(found)

    def _field(self, made: Formula, name: str, order: list[Code], given: Formula) -> Formula:
        roles = [role for role, _ in pairs(given)]
        if name in roles:
            return given.args[roles.index(name)]
        if "*" in roles or "**" in roles:
            return UNKNOWN
        if "" in roles:
            if not (names := fields_in_order(order)[: roles.count("")]):
                return UNKNOWN
            if name in names:
                return given.args[names.index(name)]
        return either(self._in_the_class(made.data, name))

    def _in_the_class(self, cls: Code, name: str) -> list[Formula]:
        members = self._resolver.definitions(AbstractValue("instance", cls, True), name)
        stores = [store for member in members for store in self._resolver.uses.assignments(member)]
        return [self._default(store.args[0]) if store.op is Op.STORE else UNKNOWN for store in stores]

    def _default(self, value: Instruction) -> Formula:
        if value.op is not Op.CALL or name_of(value).rpartition(".")[2] not in _FIELDS:
            found = self._values.of(value)
            return UNKNOWN if found.kind in ("closure", "object") and not self._by_default else found
        given = dict(zip(value.data, value.args[1:], strict=True))
        if any("alias" in role for role in given) and not self._by_default:
            return UNKNOWN
        if default := given.get("default") or given.get(""):
            return self._values.of(default)
        made = self._resolver.abstract_values(given["default_factory"]) if "default_factory" in given else ()
        return either(make("object", one.of, NO_ARGUMENTS) if one.kind == "class" else UNKNOWN for one in made)


def fields_in_order(order: list[Code]) -> list[str]:
    """Return the fields that a generated constructor takes by position, or none if some are left out of the order."""
    texts = [cls.module.source(one) for cls in order if cls.module for one in cls.body.annotations.values()]
    roles = {role for cls in order for step in cls.instructions if step.op is Op.CALL for role in step.data}
    is_mixed = len({tuple(map(ast.unparse, cls.node.decorator_list)) for cls in order if cls.body.annotations}) > 1
    if is_mixed or roles & {"init", "kw_only"} or any("ClassVar" in text or "KW_ONLY" in text for text in texts):
        return []
    return list(dict.fromkeys(fields(order[::-1])))


def _stores(method: Code, name: str) -> list[Instruction]:
    steps = named(method).get(name, ())
    return [step for step in steps if step.op is Op.STORE and step.data == name and is_receiver(step.args[0])]
