"""The project's classes: what each inherits from, what inherits from it, and what each defines."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from dataflow.analysis import limits
from dataflow.analysis.facts.abstract_values import AbstractValue, AbstractValues, external, is_open, may_be_seen
from dataflow.analysis.facts.uses import Uses, codes_of, file_reflections
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, named, per_code, users
from dataflow.syntax.index import COMPUTED_CLASS
from dataflow.syntax.inheritance import CLASS_MAKERS, names_within
from dataflow.syntax.modules import Module
from dataflow.syntax.trees import CONSTRUCTORS, last_name

# Bases that add nothing which an analysis could miss.
T = TypeVar("T")

OF_A_CLASS = frozenset({"instance", "class", "super"})  # The kinds of value whose attributes a class gives.
_PLAIN_BASES = frozenset(map(external, ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")))
# These store only what was stored under that name already, or is being.
_FORWARDERS = ("__setattr__", "__setstate__")
_CLASS_MAKERS = (external("builtins.type"), external("types.new_class"))


class Classes:
    """`resolve` says what an instruction may stand for."""

    def __init__(self, uses: Uses, resolve: Callable[[Instruction], AbstractValues]) -> None:
        self._uses, self._resolve = uses, resolve
        self._bases: dict[Code, list[AbstractValues]] = {}
        self._orders: dict[Code, list[Code]] = {}
        self._children: dict[Code, list[Code]] = {}
        self._subclasses: dict[Code, list[Code]] = {}
        self._families: dict[Code, dict[Code, None]] = {}
        self._mixed: dict[Code, bool] = {}
        self._open: set[tuple[int, Code]] = set()
        self._used_provisionally: set[tuple[int, Code]] = set()
        self._provisional: list[tuple[dict[Code, Any], Code]] = []
        self._extended: set[Code] = set()

    def _once(self, table: dict[Code, T], cls: Code, provisional: T, work: Callable[[Code], T]) -> T:
        """To resolve a base may take the very answer that waits for it. What rests on a stand-in is not kept."""
        key = id(table), cls
        if cls in table:
            if key in self._open:
                self._used_provisionally.add(key)
            return table[cls]
        self._uses.spend()
        table[cls] = provisional
        self._open.add(key)
        try:
            found = work(cls)
        finally:
            del table[cls]
            self._open.remove(key)
            if key in self._used_provisionally:
                self._used_provisionally.remove(key)
                while self._provisional:
                    other, one = self._provisional.pop()
                    del other[one]
        table[cls] = found
        if self._used_provisionally:
            self._provisional.append((table, cls))
        return found

    def bases(self, cls: Code) -> list[AbstractValues]:
        return self._once(self._bases, cls, [], self._find_bases)

    def _find_bases(self, cls: Code) -> list[AbstractValues]:
        given = statement_of(cls).args[1]
        return list(map(self._base, given.args)) if given.op is Op.NEW else [self._resolve(given)]

    def _base(self, base: Instruction) -> AbstractValues:
        while base.op is Op.LOAD and base.data is ITEM and not is_open(self._resolve(base.args[0])):
            if any(aval.kind != "class" and "()" in str(aval.of) for aval in self._resolve(base.args[0])):
                break
            base = base.args[0]  # A generic class, given its parameters.
        return self._resolve(base)

    def order(self, cls: Code) -> list[Code]:
        """Return a class and its seen ancestors, in the order that Python searches them (C3)."""
        return (not self._open and self._orders.get(cls)) or self._once(self._orders, cls, [cls], self._linearize)

    def _linearize(self, cls: Code) -> list[Code]:
        parents = [aval.of for base in self.bases(cls) for aval in base if aval.kind == "class"]
        lines = [list(self.order(parent)) for parent in parents if parent is not cls] + [parents]
        found = [cls]
        while lines := [rest for line in lines if (rest := [one for one in line if one not in found])]:
            heads = (line[0] for line in lines if not any(line[0] in other[1:] for other in lines))
            found.append(next(heads, lines[0][0]))
        return found

    def unseen_bases(self, cls: Code) -> list[AbstractValue]:
        avals = (aval for ancestor in self.order(cls) for base in self.bases(ancestor) for aval in base)
        return [aval for aval in avals if aval.kind != "class" and aval not in _PLAIN_BASES]

    def is_uncertain(self, cls: Code) -> bool:
        """Whether a base may be one of several, or anything."""
        return any(len(base) > 1 or is_open(base) for ancestor in self.order(cls) for base in self.bases(ancestor))

    def is_structural(self, cls: Code) -> bool:
        """Whether an annotation that names it says nothing of an object's class."""
        names = (str(aval.of) for base in self.bases(cls) for aval in base if aval.kind == "external")
        return any(name.endswith((".Protocol", ".TypedDict")) for name in names)

    def is_a_typed_dict(self, cls: Code) -> bool:
        return any(str(base.of).endswith(".TypedDict") for base in self.unseen_bases(cls))

    def subclasses(self, cls: Code) -> list[Code]:
        """Return a class and all that may inherit from it."""
        return self._once(self._subclasses, cls, [cls], self._descend)

    def _descend(self, cls: Code) -> list[Code]:
        found, seen = [cls], {cls}
        for one in found:
            children = [child for child in self._once(self._children, one, [], self._direct) if child not in seen]
            seen.update(children)
            found += children
        return found

    def is_extended_unseen(self, cls: Code) -> bool:
        """Whether a call of `type` makes a subclass of it."""
        return not self._extended.isdisjoint(self.subclasses(cls))

    def family(self, cls: Code) -> dict[Code, None]:
        """Return the classes whose methods may get an instance of this one as `self`."""
        return (not self._open and self._families.get(cls)) or self._once(
            self._families, cls, {cls: None}, self._gather
        )

    def _gather(self, cls: Code) -> dict[Code, None]:
        return dict.fromkeys(one for sub in self.subclasses(cls) for one in self.order(sub))

    def of(self, aval: AbstractValue) -> list[Code]:
        """Return the classes that a class or an instance may have."""
        return [aval.of] if aval.detail else self.subclasses(aval.of)

    def defines(self, aval: AbstractValue, *names: str) -> bool:
        return any(not members(cls).keys().isdisjoint(names) for cls in self.relatives(aval))

    def relatives(self, aval: AbstractValue) -> Iterable[Code]:
        """Return the classes in which an attribute of a class or an instance may be looked up."""
        return self.order(aval.of) if aval.detail else self.family(aval.of)

    def metaclasses(self, cls: Code) -> list[Code]:
        """Return the seen classes that a class's own statement gives as keywords, with their ancestors."""
        avals = (aval for given in statement_of(cls).args[2].args[1::2] for aval in self._resolve(given))
        return [one for aval in avals if aval.kind == "class" for one in self.order(aval.of)]

    def may_meet(self, left: AbstractValues, right: AbstractValues) -> bool:
        """Whether an attribute that is stored on one value may be loaded from another."""
        for a in left:
            for b in right:
                if self._meets(a, b) or self._meets(b, a) or self._share_a_subclass(a, b):
                    return True
        return False

    def is_mixed_with_any(self, cls: Code) -> bool:
        """Whether a subclass also has a base that may be anything."""
        return self._once(self._mixed, cls, True, self._find_mixed)

    def _find_mixed(self, cls: Code) -> bool:
        orders = (order for sub in self.subclasses(cls) if cls in (order := self.order(sub)))
        return any(is_open(base) for order in orders for one in order for base in self.bases(one))

    def _share_a_subclass(self, a: AbstractValue, b: AbstractValue) -> bool:
        """It spares the search for the subclasses of `a`, as one `b` is compared with many."""
        if a.kind not in OF_A_CLASS or b.kind not in OF_A_CLASS or a.detail or b.detail:
            return False
        return a.of in self.family(b.of) or (self.is_mixed_with_any(b.of) and b.of in self.family(a.of))

    def _meets(self, a: AbstractValue, b: AbstractValue) -> bool:
        if a.kind in ("any", "param"):
            return b.kind != "const" and not (b.kind == "external" and b.of.startswith("builtins."))
        if a.kind in OF_A_CLASS and b.kind in OF_A_CLASS:
            if a.detail or (a.of in self.order(b.of)):
                return b.of in self.order(a.of) or (a.of in self.order(b.of) and (a.kind == "class" or not a.detail))
            return False
        if a.kind == "external" and b.kind == "instance":
            is_typed = a.detail == "declared" or a.of.rpartition(".")[2][:1].isupper()
            is_protocol = a.of.startswith(("typing.", "collections.abc."))
            return may_be_seen(a) and (is_protocol or not is_typed or bool(self.unseen_bases(b.of)))
        if a.kind == b.kind == "external":
            return bool(a.of == b.of) or ("()" in a.of and "()" in b.of and (may_be_seen(a) or may_be_seen(b)))
        return a.kind != "const" and a[:2] == b[:2]

    def _direct(self, cls: Code) -> list[Code]:
        others = dict.fromkeys(other for other in (*self._candidates(cls), *self._computed(cls)) if other is not cls)
        return [other for other in others if self._may_inherit(other, cls)]

    def _may_inherit(self, child: Code, parent: Code) -> bool:
        avals = (aval for base in self.bases(child) for aval in base)
        return any(aval.kind in ("any", "param") or (aval.kind == "class" and aval.of is parent) for aval in avals)

    def _candidates(self, cls: Code) -> Iterator[Code]:
        """Yield the classes that have this one among their bases, under any name."""
        names = [cls.name]
        for name in names:
            for module in self._uses.project.having("names.aliases", name):
                names += [alias for alias in module.outline.names.aliases[name] if alias not in names]
            for code in self._uses.codes("extends", name, None):
                if code.kind == "class" and name in _names_in_bases(code):
                    yield code
                if any(maker in named(code) for maker in CLASS_MAKERS) and any(
                    map(self._is_extended, named(code).get(name, ()))
                ):
                    self._extended.add(cls)

    def _computed(self, cls: Code) -> Iterator[Code]:
        """Yield the classes that stand beside one whose base is computed, and so may be this one."""
        is_many = sum(map(len, self._computing.values())) > limits.COMPUTED_BASES
        for module, lines in self._computing.items():
            if (
                not is_many
                or module in (cls.module, self._uses.checked_module)
                or cls.name in module.outline.names.mentions
            ):
                yield from (code for line in lines for code in codes_of(module, line) if code.kind == "class")

    @cached_property
    def _computing(self) -> dict[Module, list[int]]:
        found: dict[Module, list[int]] = {}
        for module, line in self._uses.project.units("defines", COMPUTED_CLASS):
            found.setdefault(module, []).append(line)
        return found

    def _is_extended(self, load: Instruction) -> bool:
        calls = (call for bases in users(load) if bases.op is Op.NEW for call in users(bases) if call.op is Op.CALL)
        return any(aval in _CLASS_MAKERS for call in calls for aval in self._resolve(call.args[0]))


@per_code
def _names_in_bases(cls: Code) -> set[str]:
    return set(names_within(cls.node.bases))


@per_code
def statement_of(cls: Code) -> Instruction:
    """Return the instruction that makes a class."""
    assert cls.made_by is not None
    return next(user for user in users(users(cls.made_by)[0]) if is_prim(user, "class"))


def members(cls: Code) -> dict[str, Variable]:
    """Return the names that a class's own body binds or annotates."""
    assert cls.body
    return cls.variables


def class_of(code: Code) -> Code | None:
    """Return the class of whose instance, or of which itself, a function's first parameter is."""
    if code.kind != "function" or code.parent is None or code.parent.kind != "class":
        return None
    first = code.body.parameters[:1]
    takes_one = first and first[0].data.kind in ("only", "either") and first[0].data.name != ".0"
    return code.parent if takes_one and "staticmethod" not in decorators(code) else None


def receiver_of(code: Code) -> Instruction | None:
    return code.body.parameters[0] if class_of(code) else None


def is_receiver(value: Instruction) -> bool:
    """Whether a value is surely the `self` of the method that it stands in."""
    if value.op is Op.CALL and len(value.args) == 3 and is_prim(value.args[1], "own class"):
        value = value.args[2]
    receiver = receiver_of(value.code)
    if receiver is None or value.op is not Op.LOAD or type(value.data) is not Variable:
        return value is receiver
    stores = [access for access in accesses(value.code)[value.data] if access.op is not Op.LOAD]
    return len(stores) == 1 and stores[0].args == (receiver,)


@per_code
def names_set_on_self(cls: Code) -> list[Instruction | None]:
    """Return the computed names that a class's methods give to `setattr` on `self`, and None for its `__dict__`."""
    found: list[Instruction | None] = []
    for kind, _, (instruction, receiver, value, name) in file_reflections(cls.top):
        method = instruction.code
        if method.parent is not cls or method.name in _FORWARDERS or receiver is None or not is_receiver(receiver):
            continue
        if kind == "store" and value is not None:
            found.append(name)
        elif kind == "namespace":
            for user in users(instruction):
                if user.op is Op.STORE and user.data is ITEM and user.args[0] is instruction:
                    found.append(user.args[1])
                elif is_attribute(user) and user.data in ("update", "setdefault"):
                    found.append(None)
    return found


def decorators(code: Code) -> list[str]:
    return [last_name(decorator) for decorator in getattr(code.node, "decorator_list", ())]


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_constructor(code: Code) -> bool:
    return code.name in CONSTRUCTORS and class_of(code) is not None
