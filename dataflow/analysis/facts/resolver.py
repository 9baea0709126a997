"""What an instruction may stand for: which function, class, module or type. It looks into no container."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Hashable, Iterator, Sequence

from dataflow.analysis import limits
from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import (
    ANY,
    ANYTHING,
    AbstractValue,
    AbstractValues,
    builtin,
    constant,
    external,
    is_open,
    type_name,
    types_of,
    union,
)
from dataflow.analysis.facts.attribute_accesses import AttributeAccesses
from dataflow.analysis.facts.classes import Classes, class_of, decorators, members, names_set_on_self
from dataflow.analysis.facts.known_values import KnownValues
from dataflow.analysis.facts.library import Effect
from dataflow.analysis.facts.library_results import result_of_library, result_of_primitive
from dataflow.analysis.facts.uses import Uses, is_only_called, star_imports
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import is_attribute, is_prim, returns, users
from dataflow.analysis.lower.annotations import named_types
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.lower.symbols import global_variable
from dataflow.syntax.known import Known
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Module

_ALIASES = {f"typing.{name}": f"builtins.{name.lower()}" for name in ("List", "Dict", "Set", "Tuple", "FrozenSet")}
_SAYS_NOTHING = ("Any", "object", "Callable", "Type", "type", "Self", "Literal", "Awaitable", "Coroutine", "()")


class Resolver:
    def __init__(self, uses: Uses, reader: LiveReader, classes: Classes | None = None) -> None:
        self.uses = uses
        # Bases are asked for deep within other questions, where they would come out as anything.
        self.classes: Classes = classes or Classes(uses, lambda base: of_bases.abstract_values(base))
        of_bases = self if classes else Resolver(uses, reader, self.classes)
        self.attribute_accesses = AttributeAccesses(uses, self.classes)
        self.memory = KnownValues(reader, self.abstract_values)
        self._known: dict[Hashable, AbstractValues] = {}
        self._depth = 0
        self._replaced: dict[AbstractValues, list[Instruction | None]] = {}
        self._is_listing = False

    def abstract_values(self, value: Instruction) -> AbstractValues:
        return self._known.get(value) or self._once(value, lambda: self._abstract_values(value))

    def variable(self, variable: Variable) -> AbstractValues:
        return self._known.get(variable) or self._once(variable, lambda: self._variable(variable))

    def attribute(self, owner: AbstractValue, name: str) -> AbstractValues:
        return self._known.get((owner, name)) or self._once((owner, name), lambda: self._attribute(owner, name))

    def _once(self, key: Hashable, work: Callable[[], AbstractValues]) -> AbstractValues:
        """A value that depends on itself may be anything."""
        if key in self._known:
            return self._known[key]
        if self._depth >= limits.RESOLUTION_DEPTH:
            self.uses.is_cut_short = True
            return ANYTHING
        self.uses.spend()
        self._known[key] = ANYTHING
        self._depth += 1
        try:
            found = work()
        finally:
            self._depth -= 1
            del self._known[key]
        self._known[key] = found
        return found

    def _abstract_values(self, value: Instruction) -> AbstractValues:
        op, data = value.op, value.data
        if op is Op.LOAD and type(data) is Variable:
            return self.variable(data)
        if op is Op.LOAD and data is ITEM:
            if self._is_own_module(value):
                return (AbstractValue("module", value.code.module),)
            types = types_of(self.abstract_values(value.args[0]))
            is_slice = is_prim(value.args[1], "slice")
            return union([map(builtin, sorted(types))]) if types and (is_slice or types == {"str"}) else ANYTHING
        if op is Op.LOAD:
            owners = [aval for aval in self.abstract_values(value.args[0]) if aval != constant(None)]
            return union(self._load(owner, value) for owner in owners) or ANYTHING
        if op is Op.CONST:
            if isinstance(data, Known):
                return self.memory.abstract_values(data)
            return (external(f"builtins.{data.__name__}") if isinstance(data, type) else constant(data),)
        if op is Op.CALL:
            return union(self._result(callee, value) for callee in self.abstract_values(value.args[0]))
        if op is Op.PARAM:
            return self._parameter(value)
        if op is Op.CLOSURE:
            return (AbstractValue("function", data),)
        if op is Op.NEW:
            return (builtin(data),)
        if op is Op.SUSPEND and data == "await":
            return union(self._awaited(aval) for aval in self.abstract_values(value.args[0]))
        return self._primitive(value) if op is Op.PRIM else ANYTHING

    def _is_own_module(self, item: Instruction) -> bool:
        """Whether a subscript is `sys.modules[__name__]`."""
        table, key = item.args
        is_own_name = type(key.data) is Variable and key.data.name == "__name__" and not self.uses.assignments(key.data)
        return is_own_name and self.abstract_values(table) == (external("sys.modules"),)

    def _primitive(self, value: Instruction) -> AbstractValues:
        name, args = value.data, value.args
        if name == "import":
            return self.imported(value.code, args[0].data, args[1].data)
        if name == "class":
            return (AbstractValue("class", args[0].args[0].data, True),)
        if name == "own class":
            code: Code | None = value.code.parent
            while code is not None and code.kind != "class":
                code = code.parent
            return (AbstractValue("class", code, True),) if code else ANYTHING
        return result_of_primitive(self, value)

    def imported(self, importer: Code, name: str, level: int) -> AbstractValues:
        assert importer.module is not None
        module = self.uses.project.find(importer.module, name, level)
        return (AbstractValue("module", module) if module else external(library.canonical("." * level + name)),)

    def _parameter(self, given: Instruction) -> AbstractValues:
        code, parameter = given.code, given.data
        if parameter.kind in ("*", "**"):
            return (builtin("tuple" if parameter.kind == "*" else "dict"),)
        if (cls := class_of(code)) and given is code.body.parameters[0]:
            is_class = "classmethod" in decorators(code) or code.name in ("__new__", "__init_subclass__")
            return (AbstractValue("class" if is_class else "instance", cls, False),)
        declared = self.declared(parameter.annotation, code)
        return union([declared, [constant(None)]]) if declared else (AbstractValue("param", given),)

    def declared(self, annotation: ast.expr | None, code: Code) -> AbstractValues:
        """Return the instances that an annotation allows, or nothing if it allows anything."""
        found: list[AbstractValue] = []
        for path in named_types(annotation) if annotation else ():
            for aval in self.named(path or ("",), code):
                if aval.kind == "class" and not self.classes.is_structural(aval.of):
                    found.append(AbstractValue("instance", aval.of, False))
                elif aval.kind == "external" and not aval.of.endswith(_SAYS_NOTHING):
                    found.append(AbstractValue("external", f"{_ALIASES.get(aval.of, aval.of)}()", "declared"))
                else:
                    return ()
        return tuple(found)

    def named(self, path: Sequence[str], code: Code) -> AbstractValues:
        """Return what a dotted name in an annotation stands for."""
        first, scope = path[0], code.parent
        while scope is not None and not (scope.kind == "function" and first in scope.variables):
            scope = scope.parent
        avals = self.variable(scope.variables[first] if scope else global_variable(code, first))
        for name in path[1:]:
            avals = union(self.attribute(aval, name) for aval in avals)
        return avals

    def _variable(self, variable: Variable) -> AbstractValues:
        stores = [store for store in self.uses.assignments(variable) if store.op is Op.STORE]
        # A module that is in memory has been run.
        now = self.memory.of_global(variable)
        found = union(
            [now, *(self.abstract_values(s.args[0]) for s in stores if not now or s.code is not variable.owner)]
        )
        if is_open(found) and (declared := self._declared_in(variable.owner, variable.name)):
            found = union([declared, (aval for aval in found if not is_open((aval,)))])
        if variable.storage is Storage.GLOBAL:
            found = union([found, *self._global_elsewhere(variable)])
            if self.may_be_builtin(variable):
                found = union([found, self.attribute(external("builtins"), variable.name)])
        elif variable.fallback is not None and self._is_bound(variable.fallback):
            found = union([found, self.variable(variable.fallback)])
        if variable.storage in (Storage.GLOBAL, Storage.CELL) and not now:
            found = union([found, self.memory.under(variable.name)])
        return found or ANYTHING

    def _is_bound(self, variable: Variable) -> bool:
        return bool(self.uses.assignments(variable)) or hasattr(builtins, variable.name)

    def _declared_in(self, code: Code, name: str) -> AbstractValues:
        return self.declared(code.body.annotations.get(name), code)

    def _global_elsewhere(self, variable: Variable) -> Iterator[AbstractValues]:
        """Yield what star imports, other files and reflection may put into a module's variable."""
        top, name = variable.owner, variable.name
        for source in union(map(self.abstract_values, star_imports(top))):
            if source.kind == "module" and self.binds(source.of, name):
                yield self.attribute(source, name)
            elif source.kind == "external" and not self._is_bound(variable):
                yield (external(f"{source.of}.{name}"),)
        owners = (AbstractValue("module", top.module),)
        for store in self.attribute_accesses.stores(name, owners):
            assert store.receiver is not None
            if store.value and self.classes.may_meet(self.abstract_values(store.receiver), owners):
                yield self.abstract_values(store.value)

    def star_imports_of(self, variable: Variable) -> list[Instruction]:
        """Return the imports of all of a module that bind a variable."""
        sources = star_imports(variable.owner) if variable.storage is Storage.GLOBAL else []
        modules = (
            (value, aval.of) for value in sources for aval in self.abstract_values(value) if aval.kind == "module"
        )
        return [users(value)[0] for value, module in modules if self.binds(module, variable.name)]

    def may_be_builtin(self, variable: Variable) -> bool:
        """Whether a name may mean the builtin: nothing binds it, or not on every path."""
        name, top = variable.name, variable.owner
        if variable.storage is not Storage.GLOBAL or name.startswith("__") or not hasattr(builtins, name):
            return False
        stores = self.uses.assignments(variable)
        blocks = (store.block for store in stores if store.code is top)
        is_bound = any(control_flow(top).common_dominator(block, top.blocks[-1]) is block for block in blocks)
        return not is_bound or any(store.op is Op.DELETE for store in stores)

    def global_variable(self, module: Module, name: str) -> Variable:
        return global_variable(code_of(module.scope), name)

    def has_metaclass(self, cls: Code) -> bool:
        """Whether a metaclass that is seen has a say in how instances are made."""
        metaclasses = (one for ancestor in self.classes.order(cls) for one in self.classes.metaclasses(ancestor))
        return any("__call__" in members(one) for one in metaclasses)

    def binds(self, module: Module, name: str, seen: tuple[Module, ...] = ()) -> bool:
        top = code_of(module.scope)
        if self.uses.assignments(global_variable(top, name)):
            return True
        sources = (aval for value in star_imports(top) for aval in self.abstract_values(value) if aval.kind == "module")
        return any(one.of not in seen and self.binds(one.of, name, (*seen, module)) for one in sources)

    def _load(self, owner: AbstractValue, load: Instruction) -> AbstractValues:
        source = load.args[0]
        if owner.kind == "external" and "()" not in owner.of and load.code.module is not None:
            # A folder with no `__init__.py` is a package too.
            level = len(owner.of) - len(name := owner.of.lstrip("."))
            inner = self.imported(load.code, f"{name}.{load.data}".lstrip("."), level)
            if inner[0].kind == "module":
                return inner
        if owner.kind == "external" and library.may_hold_anything(owner.of) and is_only_called(load):
            return self._of_a_library(owner, load.data)
        if owner.kind == "module" and (own := load.code.module) and owner.of is own and is_prim(source, "import"):
            return self._submodule(own, load.data) or ANYTHING
        if (
            owner.kind == "module"
            and is_prim(source, "import")
            and self._shares_a_library_name(owner.of, source, load.data)
        ):
            return (external(f"{source.args[0].data}.{load.data}"),)
        return self.attribute(owner, load.data)

    def _shares_a_library_name(self, module: Module, importing: Instruction, name: str) -> bool:
        """Whether an import means a library, though a module of the importer's own package has that name too."""
        importer, (dotted, level, _) = importing.code.module, (arg.data for arg in importing.args)
        if importer is None or level or not self.uses.project.is_beside(importer, dotted.partition(".")[0]):
            return False
        return not (self.binds(module, name) or self.binds(module, "__getattr__") or self._submodule(module, name))

    def _submodule(self, package: Module, name: str) -> AbstractValues:
        inner = self.uses.project.find(package, name, 1) if package.parts[-1] == "__init__" else None
        return (AbstractValue("module", inner),) if inner else ()

    def _attribute(self, owner: AbstractValue, name: str) -> AbstractValues:
        if owner.kind == "module":
            variable, inner = global_variable(code_of(owner.of.scope), name), self._submodule(owner.of, name)
            return union([self.variable(variable) if self.binds(owner.of, name) or not inner else (), inner])
        if owner.kind == "external" and library.may_hold_anything(owner.of):
            return ANYTHING
        if owner.kind == "external" or type_name(owner):
            return self._of_a_library(owner, name)
        if owner.kind in ("getter", "setter") and name in ("setter", "deleter", "getter"):
            return (external(f"builtins.property().{name}"),)
        if owner.kind not in ("class", "instance", "super"):
            return ANYTHING
        if name == "__class__":
            return (AbstractValue("class", owner.of, owner.detail),)
        found = union(self._bound(member, owner) for member in self.lookup(owner, name))
        if is_open(found) or not found:
            ancestors = [one for cls in self.classes.of(owner) for one in self.classes.order(cls)]
            declared = union(self._declared_in(cls, name) for cls in ancestors)
            if declared and not self.lookup_code(owner, name):
                return union([declared, (aval for aval in found if not is_open((aval,))), [constant(None)]])
        return found or ANYTHING

    def _of_a_library(self, owner: AbstractValue, name: str) -> AbstractValues:
        base = owner.of if owner.kind == "external" else f"builtins.{type_name(owner)}()"
        if "()" in base and name.startswith("_") and not name.startswith("__"):
            return ANYTHING
        patches = () if "()" in base else self.stored((owner,), name, certain=True)
        return union([[AbstractValue("external", f"{base}.{name}", owner.detail and "declared")], patches])

    def lookup(self, owner: AbstractValue, name: str) -> AbstractValues:
        """Return all that a class or an instance may have under a name, before it is bound."""
        return self._once((owner, name, "unbound"), lambda: self._lookup(owner, name))

    def lookup_code(self, owner: AbstractValue, name: str) -> list[AbstractValue]:
        """Return the methods and accessors among those."""
        kinds = ("function", "static", "classmethod", "getter", "setter", "descriptor")
        return [aval for aval in self.lookup(owner, name) if aval.kind in kinds]

    def _lookup(self, owner: AbstractValue, name: str) -> AbstractValues:
        parts = [self.member(variable) for variable in self.definitions(owner, name)]
        classes = self.classes.of(owner)
        if self.classes.is_extended_unseen(owner.of) and not owner.detail:
            parts.append(ANYTHING)
        stored = self.stored((owner,), name)
        if not parts and not stored:
            inherited = union(self.classes.unseen_bases(cls) for cls in classes)
            parts += [(external(f"{base.of}().{name}") if base.kind == "external" else ANY,) for base in inherited]
            parts += [ANYTHING] if self.classes.defines(owner, "__getattr__") else []
        return union([*parts, stored, self.memory.under(name) if stored or not parts else ()])

    def member(self, variable: Variable) -> AbstractValues:
        """Return what a class's body leaves in a member."""
        stores = [store for store in self.uses.assignments(variable) if store.op is Op.STORE]
        values = [store.args[0] for store in stores if not _is_an_overload(store.args[0])]
        given = ANYTHING if variable.name in variable.owner.body.annotations else ()
        return union([*map(self.abstract_values, values), given])

    def definitions(self, owner: AbstractValue, name: str) -> list[Variable]:
        """Return the members of classes that a lookup may find."""
        found: dict[Variable, None] = {}
        for cls in self.classes.of(owner):
            order = self.classes.order(cls)
            if owner.kind == "super" and owner.of in order:
                order = order[order.index(owner.of) + 1 :]
            for ancestor in order:
                if name in members(ancestor):
                    found[members(ancestor)[name]] = None
                    if self.uses.assignments(members(ancestor)[name]) and not self.classes.is_uncertain(cls):
                        break
        return list(found)

    def stored(self, owners: AbstractValues, name: str, *, certain: bool = False) -> AbstractValues:
        """Return what is assigned to an attribute of some values. With `certain`, only where it is plainly they."""
        found: list[AbstractValue] = []
        for store in self.attribute_accesses.stores(name, owners):
            assert store.receiver is not None
            receivers = self.abstract_values(store.receiver)
            meets = not set(owners).isdisjoint(receivers) if certain else self.classes.may_meet(receivers, owners)
            if store.value is not None and meets:
                values = self.abstract_values(store.value)
                declared = self._declared_in(store.instruction.code, f".{name}") if is_open(values) else ()
                on_class = all(receiver.kind == "class" for receiver in receivers)
                # A function that an instance holds is not bound.
                found += declared or [
                    AbstractValue("static", one.of) if one.kind == "function" and not on_class else one
                    for one in values
                ]
                found += [ANY] if is_open(receivers) and any(one.kind == "function" for one in values) else []
        if not certain and self._may_be_replaced(owners, name):
            found.append(ANY)
        return union([(ANY if aval.kind == "param" else aval for aval in found)])

    def _may_be_replaced(self, owners: AbstractValues, name: str) -> bool:
        """Whether code that does not spell an attribute's name may put something else in its place."""
        if owners not in self._replaced:
            keys = self._replacements(owners)
            objects = [owner for owner in owners if owner.kind in ("instance", "class")]
            family = (cls for owner in objects for cls in self.classes.relatives(owner))
            keys += [key for cls in family for key in self._computed_names(cls)]
            if self._is_listing:  # What is found meanwhile may lack what is still being resolved.
                return any(self.may_name(key, name) for key in keys)
            self._replaced[owners] = keys
        return any(self.may_name(key, name) for key in self._replaced[owners])

    def _replacements(self, owners: AbstractValues) -> list[Instruction | None]:
        """Return the computed names under which some values may be given a function, and None if their class is set."""
        found = [(store.receiver, store.name) for store in self.uses.stores("__class__") if store.receiver]
        is_inner, self._is_listing = self._is_listing, True
        try:
            for _, _, (_, receiver, value, name) in self.attribute_accesses.reflections(("store",), owners):
                if (
                    receiver
                    and value
                    and any(aval.kind in ("function", "method") for aval in self.abstract_values(value))
                ):
                    found.append((receiver, name))
        finally:
            self._is_listing = is_inner
        return [key for at, key in found if self.classes.may_meet(self.abstract_values(at), owners)]

    def _computed_names(self, cls: Code) -> Iterator[Instruction | None]:
        """Yield the names under which a class's own methods, or its metaclass, store by reflection."""
        yield from names_set_on_self(cls)
        for metaclass in self.classes.metaclasses(cls):
            makers = (code for code in metaclass.body.children if code.name in ("__new__", "__prepare__"))
            steps = (step for maker in makers for step in maker.instructions)
            yield from (step.args[1] for step in steps if step.op is Op.STORE and step.data is ITEM)

    def may_name(self, computed: Instruction | None, name: str) -> bool:
        """Whether a string that is given to `getattr` or the like may be a name."""
        if computed is None:
            return True
        if is_prim(computed, "concat", "add") and computed.args:
            first, last = computed.args[0], computed.args[-1]
            prefix, suffix = (
                part.data if part.op is Op.CONST and type(part.data) is str else "" for part in (first, last)
            )
            return name.startswith(prefix) and name.endswith(suffix)
        return any(aval.kind != "const" or name in _parts(str(aval.of)) for aval in self.abstract_values(computed))

    def _bound(self, member: AbstractValue, owner: AbstractValue) -> AbstractValues:
        kind = member.kind
        if kind == "classmethod" or (kind == "function" and owner.kind != "class"):
            return (AbstractValue("method", member.of),)
        if kind == "static":
            return (AbstractValue("function", member.of),)
        if kind == "getter" and owner.kind != "class":
            return self._returned(member.of, None)
        if kind == "descriptor" or (kind == "instance" and self.classes.defines(member, "__get__")):
            return ANYTHING
        return () if kind == "setter" and owner.kind != "class" else (member,)

    def _result(self, callee: AbstractValue, call: Instruction) -> AbstractValues:
        if callee.kind in ("function", "method"):
            if callee.of.kind == "class":
                return ANYTHING
            return (AbstractValue("deferred", callee.of),) if callee.of.is_deferred else self._returned(callee.of, call)
        if callee.kind == "class" and self.classes.is_a_typed_dict(callee.of):
            return (builtin("dict"),)
        if callee.kind == "class":
            return (
                ANYTHING
                if self.classes.defines(callee, "__new__")
                else (AbstractValue("instance", callee.of, callee.detail),)
            )
        if callee.kind == "external":
            return result_of_library(self, callee.of, call)
        return () if callee == constant(None) else ANYTHING

    def _returned(self, code: Code, call: Instruction | None) -> AbstractValues:
        found = self._once((code, "returns"), lambda: union(map(self.abstract_values, returns(code))))
        if any(aval.kind == "any" for aval in found) and (
            declared := self.declared(getattr(code.node, "returns", None), code)
        ):
            return union([declared, (aval for aval in found if not is_open((aval,)))])
        # A decorator that returns what it was given stands for that very function.
        is_plain = call is not None and call.data == ("",) and code.body.parameters and not class_of(code)
        given = AbstractValue("param", code.body.parameters[0]) if is_plain else None
        return union(
            self.abstract_values(call.args[1]) if call and aval == given else (ANY if aval.kind == "param" else aval,)
            for aval in found
        )

    def _awaited(self, aval: AbstractValue) -> AbstractValues:
        if aval.kind == "deferred":
            return self._returned(aval.of, None)
        is_unseen = aval.kind == "external" and library.effect_of(aval.of) is Effect.UNSEEN
        return (external(f"{aval.of}.__await__()"),) if is_unseen else ANYTHING


def _parts(text: str) -> list[str]:
    """A dotted name is one key, but `attrgetter` takes it for several attributes."""
    return [text, *text.split(".")]


def _is_an_overload(value: Instruction) -> bool:
    callee = value.args[0] if value.op is Op.CALL else value
    return "overload" in (callee.data if is_attribute(callee) else getattr(callee.data, "name", ""),)
