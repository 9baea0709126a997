"""Start searches, keep their results, and hold them to a limit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import chain, islice

from dataflow.analysis import limits
from dataflow.analysis.facts.abstract_values import (
    AbstractValue,
    AbstractValues,
    is_open,
    may_be_seen,
    type_name,
    union,
)
from dataflow.analysis.facts.attribute_accesses import name_of
from dataflow.analysis.facts.calls import Calls, Targets
from dataflow.analysis.facts.classes import decorators, receiver_of, statement_of
from dataflow.analysis.facts.library import MUTATING, READING
from dataflow.analysis.facts.points_to.backward import go_back
from dataflow.analysis.facts.points_to.forward import go_forward
from dataflow.analysis.facts.points_to.result import ITSELF, ValueFlow
from dataflow.analysis.facts.points_to.search import Search
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.facts.uses import Reflection, ReflectionKind, TooCommon, codes_with
from dataflow.analysis.ir import ITEM, Code, Instruction, Loop, Op
from dataflow.analysis.ir.chains import is_attribute, is_prim, named, per_code, users
from dataflow.syntax.known import Known

UNSEEN = "<unseen>"  # The name of a callable that unseen code gave.


class _OutOfSteps(Exception):
    pass


class PointsTo:
    """`graph` is the pipeline being checked, whose code no index lists.

    A `fast` one leaves out reflection, and stops early. No proof may rest on it.
    """

    def __init__(self, resolver: Resolver, calls: Calls, graph: Code | None = None, *, fast: bool = False) -> None:
        self.resolver, self.calls, self.graph = resolver, calls, graph
        self.is_fast = fast
        self._flows: dict[Hashable, ValueFlow] = {}
        self._targets: dict[Instruction, Targets] = {}
        self._open: set[Hashable] = set()
        self._reflected: dict[tuple[Instruction, AbstractValues], bool | None] = {}
        self._reflections: dict[tuple[tuple[ReflectionKind, ...], AbstractValues], list[Reflection]] = {}
        self._untraced: dict[tuple[tuple[ReflectionKind, ...], AbstractValues, str], list[Reflection]] = {}
        self.steps = 0  # Of all its searches.
        self._steps_left = 0
        self._is_apart = False

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        self.steps += steps
        if self._steps_left < 0:
            raise _OutOfSteps

    def aliases(self, value: Instruction) -> ValueFlow:
        """Follow whatever object a value may be."""
        return self._search(("aliases", value), lambda search: search.back(value, ITSELF))

    def aliases_until(self, value: Instruction, loop: Loop | None) -> ValueFlow:
        """The same, but not past the end of an outermost loop, if each call of its function has its own object."""

        def start(search: Search) -> None:
            search.until = loop
            search.back(value, ITSELF)

        if loop is not None:
            flow = self._search(("aliases", value, loop), start)
            if flow.is_complete and not (flow.is_shared or loop.header.code in flow.entered):
                return flow
        return self.aliases(value)

    def onward(self, value: Instruction) -> ValueFlow:
        """Follow the object that an instruction makes."""
        return self._apart(("onward", value), lambda search: search.forward(value, ITSELF), onward=True)

    def origins(self, value: Instruction) -> ValueFlow:
        return self._search(("origins", value), lambda search: search.back(value, ITSELF), onward=False)

    def contents(self, container: Instruction) -> ValueFlow:
        """Find the origins of all that a container may hold."""
        access_path = ITSELF.at_any_depth(seeking=True)
        return self._search(("contents", container), lambda search: search.back(container, access_path), onward=False)

    def made(self, flow: ValueFlow) -> AbstractValues:
        """Return what the origins that a search found may be."""
        return union(map(self.resolver.abstract_values, flow.origins))

    def callers(self, code: Code) -> ValueFlow:
        """Follow a function to wherever it may be called."""

        def start(search: Search) -> None:
            search.is_code, search.defers = True, code.is_deferred
            for value in (*self._in_graph(code), *filter(None, [code.made_by])):
                search.forward(value, ITSELF)

        return self._search(("callers", code), start)

    def instantiations(self, cls: Code) -> ValueFlow:
        """Follow a class, and so its subclasses."""

        def start(search: Search) -> None:
            search.is_code = True
            for value in (statement_of(cls), *self._in_graph(cls)):
                search.forward(value, ITSELF)
            for method in (method for one in self.resolver.classes.family(cls) for method in one.body.children):
                if "classmethod" in decorators(method) and (receiver := receiver_of(method)):
                    search.forward(receiver, ITSELF)
                typed = (call for load in named(method).get("type", ()) for call in users(load) if call.op is Op.CALL)
                for value in (*typed, *named(method).get("__class__", ())):
                    if self._is_class(value, cls):
                        search.forward(value, ITSELF)

        return self._search(("instantiations", cls), start)

    def _is_class(self, value: Instruction, cls: Code) -> bool:
        family = self.resolver.classes.family(cls)
        return any(aval.kind == "class" and aval.of in family for aval in self.resolver.abstract_values(value))

    def instances(self, cls: Code) -> ValueFlow:
        """Follow every instance of a class."""

        def start(search: Search) -> None:
            search.instances(cls)
            made = self.instantiations(cls)
            search.absorb(made)
            for call in (*made.calls, *made.runs):
                search.forward(call, ITSELF)

        return self._apart(("instances", cls), start, onward=True)

    def reflections(self, kinds: tuple[ReflectionKind, ...], owners: AbstractValues) -> list[Reflection]:
        """Return the reflection that is to be traced, of that whose object may be of the class of some values."""
        if (kinds, owners) not in self._reflections:
            found = self.resolver.attribute_accesses.reflections(kinds, owners)
            near = [one for one in found if self.may_apply(one, owners) and not self._is_far(one, owners)]
            self._reflections[kinds, owners] = near
        return self._reflections[kinds, owners]

    def untraced(self, kinds: tuple[ReflectionKind, ...], owners: AbstractValues, name: str) -> list[Reflection]:
        """Return one of the rest that may get at an attribute, if any may."""
        uses, near = self.resolver.uses, self.reflections(kinds, owners)
        if (kinds, owners, name) not in self._untraced:
            every = uses.reflections_of(kinds, () if uses.traces_all else uses.reflecting(kinds))
            far = (one for one in every if self.resolver.may_name(one.access.name, name) and one not in near)
            self._untraced[kinds, owners, name] = list(islice((one for one in far if self.may_apply(one, owners)), 1))
        return self._untraced[kinds, owners, name]

    def may_apply(self, reflection: Reflection, owners: AbstractValues) -> bool:
        receiver = reflection.access.receiver if reflection.kind != "exec" else None
        return receiver is None or self.resolver.classes.may_meet(self.resolver.abstract_values(receiver), owners)

    def reflects_on(self, reflection: Reflection, owners: AbstractValues) -> bool | None:
        """Whether reflection may be applied to one of some values, or None if that cannot be told."""
        receiver = reflection.access.receiver
        if receiver is None:
            return True
        avals, classes = self.resolver.abstract_values(receiver), self.resolver.classes
        if not classes.may_meet(avals, owners):
            return False
        if not any(map(may_be_seen, avals)) and not is_open(owners):
            return True
        if (receiver, owners) not in self._reflected:
            self._reflected[receiver, owners] = self._may_come_from(receiver, owners)
        return self._reflected[receiver, owners]

    def _is_far(self, reflection: Reflection, owners: AbstractValues) -> bool:
        """Whether reflection is in a function with no tie to some values, in a project with too much to trace."""
        uses, (instruction, receiver, *_) = self.resolver.uses, reflection.access
        if uses.traces_all or uses.checked_module is instruction.code.module:
            return False
        known = [owner for owner in owners if owner.kind in ("instance", "class", "module")]
        avals = self.resolver.abstract_values(receiver) if receiver and reflection.kind != "exec" else ()
        if self.resolver.classes.may_meet(tuple(aval for aval in avals if not may_be_seen(aval)), tuple(known)):
            return False
        return not any(_is_tied(instruction.code, owner) for owner in known)

    def _may_come_from(self, receiver: Instruction, owners: AbstractValues) -> bool | None:
        sources = self._apart(("reflected", receiver), lambda search: search.back(receiver, ITSELF), onward=False)
        made = tuple(aval for aval in self.made(sources) if not may_be_seen(aval))
        if self.resolver.classes.may_meet(made, owners):
            return True
        if sources.is_complete:
            return False
        if not sources.overflowed:
            return True  # The search lost its way, so the code is hiding something.
        classes = (owner for owner in owners if owner.kind in ("instance", "class"))
        near = (owner.of for owner in classes if _is_tied(receiver.code, owner))
        return any(receiver in self.instances(cls).aliases for cls in near) or self.may_reach(owners, receiver) or None

    def may_reach(self, owners: AbstractValues, value: Instruction) -> bool:
        """Whether a module or a class is seen to reach a value or a call, or in a small project, to escape."""
        for owner in (owner for owner in owners if owner.kind in ("module", "class", "instance")):
            flow = self._of_a_namespace(owner)
            if (
                value in flow.aliases
                or value in flow.escapes
                or (self.resolver.uses.traces_all and not flow.is_complete)
            ):
                return True
        return False

    def _of_a_namespace(self, owner: AbstractValue) -> ValueFlow:
        def start(search: Search) -> None:
            if owner.kind != "module":
                search.forward(statement_of(owner.of), ITSELF)
                return
            own = codes_with(owner.of, "mentions", "modules")  # As in `sys.modules[__name__]`.
            for code in chain(own, self.resolver.uses.codes("mentions", name := name_of(owner))):
                for value in code.instructions:
                    is_named = is_prim(value, "import") or (value.op is Op.LOAD and value.data in (name, ITEM))
                    if is_named and owner in self.resolver.abstract_values(value):
                        search.forward(value, ITSELF)

        return self._apart(("namespace", owner.of), start, onward=True)

    def targets(self, call: Instruction) -> Targets:
        """Return what a call may call, with a callee that is a variable followed to its origins."""
        if call in self._targets:
            return self._targets[call]
        found = self.calls.targets(call)
        callee = call.args[0]
        is_vague = (
            not (self.is_fast and self._open)
            and found.method
            and found.method not in MUTATING | READING
            and is_attribute(callee)
        )
        if not found.is_indirect and not (is_vague and is_open(self.resolver.abstract_values(callee.args[0]))):
            return found
        found = replace(found, functions=dict(found.functions), classes=[*found.classes], externals=[*found.externals])
        settled = True
        if is_vague:
            settled = self._receivers(found, callee)
        if found.is_indirect:
            sources = self.origins(callee)
            settled &= not sources.overflowed
            found.is_indirect = not sources.is_complete
            found.externals += [UNSEEN] * (sources.is_given and not found.method)
            count = len(found.functions)
            for origin in sources.origins:
                avals = self.resolver.abstract_values(origin)
                if is_attribute(origin) and is_open(avals):
                    found.is_indirect |= origin is not callee
                elif is_attribute(origin) and any(map(type_name, self.resolver.abstract_values(origin.args[0]))):
                    found.is_indirect = True
                else:
                    self.calls.add(found, avals)
            found.guessed |= len(found.functions) > count
        if settled or not self._open:
            self._targets[call] = found
        return found

    def _receivers(self, found: Targets, callee: Instruction) -> bool:
        """Add the methods of the standard library's objects that a receiver of no known class turns out to be."""
        sources = self.origins(callee.args[0])
        for origin in sources.origins:
            makers = self.calls.targets(origin).externals if origin.op is Op.CALL and origin in sources.escapes else []
            found.externals += [f"{maker}().{callee.data}" for maker in makers]
        for aval in self.made(sources):
            if aval.kind == "deferred":
                found.is_indirect = True
            elif aval.kind == "external" and not may_be_seen(aval) and not type_name(aval):
                found.externals += [f"{aval.of}.{callee.data}", UNSEEN]
        return not sources.overflowed

    def _in_graph(self, code: Code) -> Iterator[Instruction]:
        for value in _descriptions(self.graph) if self.graph else ():
            for aval in self.resolver.abstract_values(value):
                is_its_method = aval.kind == "instance" and code.name == "__call__"
                is_it = aval.of is code and aval.kind != "instance"
                if is_it or (is_its_method and code.parent in self.resolver.classes.order(aval.of)):
                    yield value

    def _apart(self, key: Hashable, start: Callable[[Search], None], *, onward: bool) -> ValueFlow:
        """Search with a few steps of its own, so that the search which waits for it can go on."""
        if self._is_apart:
            return self._search(key, start, onward=onward)
        waiting = self._open, self._steps_left
        self._open, self._is_apart = set(), True
        try:
            return self._search(key, start, onward=onward)
        finally:
            (self._open, self._steps_left), self._is_apart = waiting, False

    def _allowance(self, *, onward: bool) -> int:
        if self._is_apart:
            return limits.INSTANCE_STEPS if onward else limits.REFLECTION_STEPS
        return limits.FAST_FLOW_STEPS if self.is_fast else limits.FLOW_STEPS if onward else limits.ORIGIN_STEPS

    def _search(self, key: Hashable, start: Callable[[Search], None], *, onward: bool = True) -> ValueFlow:
        if key in self._flows:
            return self._flows[key]
        if key in self._open or len(self._open) >= limits.FLOW_NESTING:
            return ValueFlow(overflowed=True)
        is_outermost = not self._open
        if is_outermost:
            self._steps_left = self._allowance(onward=onward)
        self._open.add(key)
        search = Search(self, onward=onward)
        try:
            start(search)
            while search.queue:
                self.spend(1)
                if search.found.escapes and is_outermost and onward and not search.is_code:
                    self._steps_left = min(self._steps_left, limits.STEPS_AFTER_ESCAPE)
                is_forward, node, access_path = search.queue.popleft()
                try:
                    (go_forward if is_forward else go_back)(search, node, access_path)
                except TooCommon:
                    search.found.overflowed = True
        except TooCommon:
            search.found.overflowed = True
        except _OutOfSteps:
            if not is_outermost:
                raise
            search.found.overflowed = True
        finally:
            self._open.remove(key)
        if is_outermost or not search.found.overflowed:
            self._flows[key] = search.found
        return search.found


@per_code
def _descriptions(graph: Code) -> list[Instruction]:
    operands = (arg for part in graph.nested() for step in part.instructions for arg in step.args)
    return [arg for arg in operands if arg.op is Op.CONST and isinstance(arg.data, Known)]


def _is_tied(code: Code, owner: AbstractValue) -> bool:
    """Whether some code is in the file of a module or a class, or names it."""
    return (owner.of if owner.kind == "module" else owner.of.module) is code.module or name_of(owner) in named(code)
