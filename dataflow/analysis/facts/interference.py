"""Which instructions may change a place while one function runs: its writers, and every call that may reach one.

A place keeps its value across an instruction only if that is in none of these sets. So a way of calling that has no
rule here counts as "at any time".
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from dataflow.analysis import limits
from dataflow.analysis.facts.classes import class_of, is_constructor, is_receiver, is_special, receiver_of
from dataflow.analysis.facts.flow import Flow, Tracer
from dataflow.analysis.facts.library import PASSIVE_BASES, PROTOCOL_METHODS, Effect, effect_of
from dataflow.analysis.facts.things import Thing
from dataflow.analysis.facts.uses import Reflection, TooCommon
from dataflow.analysis.facts.writers import Change, Field, Place, Write, Writers
from dataflow.analysis.ir import Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_attribute, is_prim, users

# These fill in an object that nobody else has yet.
_RESTORERS = ("__setstate__",)
_MANAGING = ("__enter__", "__exit__")


@dataclass
class Interference:
    at: dict[Instruction, Change] = field(default_factory=dict)
    direct: dict[Instruction, Change] = field(default_factory=dict)  # Those of `at` that write it themselves.
    anytime: Change = Change.NONE  # Wherever other code may run.
    paused: Change = Change.NONE  # While the function is suspended.
    is_threaded: bool = False  # `anytime` holds between any two instructions.
    culprit: Code | Instruction | None = None  # Why `anytime` or `paused` is set.
    handed: dict[Instruction, None] = field(default_factory=dict)
    doubts: dict[Reflection, None] = field(default_factory=dict)
    is_given: bool = False
    is_partial: bool = False  # A search stopped early.
    has_other_writers: bool = False  # Code that the function does not run may write it.


class Interferences:
    """The answers for one function, the `root`. It is taken not to be started again by code that cannot be seen."""

    def __init__(self, tracer: Tracer, root: Code) -> None:
        self._tracer, self._resolver, self._root = tracer, tracer.resolver, root
        self.writers = Writers(tracer)
        self._known: dict[Place, Interference] = {}

    def of(self, place: Place) -> Interference:
        if place not in self._known:
            writes = self.writers.of(place)
            found = self._known[place] = Interference(
                anytime=writes.unbounded,
                is_threaded=bool(writes.unbounded),
                culprit=writes.cause,
                handed=writes.handed,
                doubts=writes.doubts,
                is_given=writes.is_given,
                is_partial=writes.is_partial,
            )
            for write in writes.found:
                found.direct[write.instruction] = found.direct.get(write.instruction, Change.NONE) | write.change
            outside = self._close(found, place, writes.found)
            if outside and found.anytime != Change.ANY and not self._tracer.is_hasty:
                self._meanwhile(found, outside)
        return self._known[place]

    @cached_property
    def reentries(self) -> dict[Instruction, Change]:
        """The instructions that may call the root, on the same object if it is a method."""
        found, receiver = Interference(), receiver_of(self._root)
        place = Place(Field("attribute", ""), receiver, self._resolver.things(receiver) if receiver else ())
        start = self._root.instructions[0]
        self._close(found, place, [Write(start, Change.ANY, receiver is not None)])
        return {step: change for step, change in found.at.items() if step is not start}

    def _close(self, found: Interference, place: Place, writes: list[Write]) -> dict[Instruction, Change]:
        """Add each call that may reach a write. Return those that do so other than by way of the root."""
        queue = [(write, False) for write in writes]
        seen: dict[tuple[Code, bool, bool], Change] = {}
        outside: dict[Instruction, Change] = {}
        for (instruction, change, is_own), via_root in queue:
            code = instruction.code
            found.at[instruction] = found.at.get(instruction, Change.NONE) | change
            via_root |= code is self._root
            if _is_hopeless(found) and not self._tracer.is_hasty:
                continue
            if via_root and self._tracer.is_hasty and place.field.key:
                continue
            if self._is_another_call(instruction, place):
                continue
            if not via_root and not self._is_other(instruction, place, is_own):
                outside[instruction] = outside.get(instruction, Change.NONE) | change
            elif not via_root and instruction in found.direct:
                continue
            before = seen.get((code, is_own, via_root), Change.NONE)
            if change & ~before:
                seen[code, is_own, via_root] = change = before | change
                if self._tracer.is_hasty and place.field.key != "" and len(seen) > limits.HASTY_CALLERS:
                    found.is_partial = True
                elif via_root and place.field.key != "" and sum(key[2] for key in seen) > limits.REENTRY_CALLERS:
                    continue
                elif len(seen) > limits.CALLERS:
                    self._expose(found, change, code, via_root)
                else:
                    queue += self._callers(found, place, code, change, is_own, via_root)
        return outside

    def _is_another_call(self, write: Instruction, place: Place) -> bool:
        """Whether a write is to the root's own variable or container, of which another call of it has another."""
        variable, root = place.field.key, self._root
        if write.code is not root or root.parent is None:
            return False
        if place.source is not None and place.field.kind in ("item", "length"):
            flow = self._tracer.aliases(place.source)
            is_in_sight = flow.is_complete and not (flow.is_shared or flow.wrappers or (flow.is_given and flow.handed))
            return is_in_sight and root not in flow.entered
        if getattr(variable, "owner", None) is not root:
            return False
        # A closure that came from elsewhere may be that of an earlier call.
        return write.op is not Op.CALL or not self._tracer.calls.targets(write).is_indirect

    def _is_other(self, instruction: Instruction, place: Place, is_own: bool) -> bool:
        """Whether a store is surely to another object."""
        if place.field.kind != "attribute" or is_own or instruction.op not in (Op.STORE, Op.DELETE):
            return False
        return type(instruction.data) is str and self.writers.may_be(instruction.args[0], place) is False

    def _callers(
        self, found: Interference, place: Place, code: Code, change: Change, is_own: bool, via_root: bool
    ) -> Iterator[tuple[Write, bool]]:
        if code.kind == "module":
            found.has_other_writers |= not via_root
            is_loaded = code is self._root.top or getattr(place.field.key, "owner", None) is code
            sites = () if is_loaded or via_root or self._tracer.is_hasty else self._imports(code)
            yield from ((Write(site, change), via_root) for site in sites)
            return
        if code.kind == "graph" and code.made_by is None:
            return
        variable = place.field.key
        if isinstance(variable, Variable) and variable.storage is Storage.CELL and variable.owner is code:
            if not code.is_deferred and code is not self._root:
                return  # Another call of it has another variable.
        flow = self._tracer.callers(code)
        found.is_partial |= flow.overflowed and not via_root
        found.doubts |= {} if via_root else flow.doubts
        # A decorator calls no constructor on an object that exists, and no operator on a run's own value.
        is_an_operator = self._root.kind == "graph" and place.field.kind in ("item", "length")
        is_an_operator = is_an_operator and any(call.code is self._root for call in flow.calls)
        spares_decorators = is_an_operator or (is_own and is_constructor(code))
        escapes = [site for site in (*flow.lost, *flow.handed) if not (spares_decorators and _is_a_decorator(site))]
        unnamed, is_listed = self._special_sites(code, via_root)
        is_implicit = not is_listed and (self._is_implicit(code, is_own) or self._is_a_callback(code, flow))
        if is_implicit or (flow.overflowed and not self._tracer.is_hasty) or escapes:
            self._expose(found, change, code, via_root, flow)
        for site in [*unnamed, *escapes] if via_root else unnamed:
            yield Write(site, change), via_root
        found.has_other_writers |= not (via_root or flow.calls or flow.runs or is_constructor(code))
        for site in (*flow.calls, *flow.runs):
            receiver = _receiver(site) if is_own and site in flow.calls else None
            verdict = True if receiver is None else self.writers.may_be(receiver, place)
            if verdict or (verdict is None and not via_root):
                stays_own = receiver is not None and is_receiver(receiver)
                yield Write(site, change, stays_own), via_root or self._runs_the_root(site)

    def _special_sites(self, code: Code, via_root: bool) -> tuple[list[Instruction], bool]:
        """Return where Python may call a special method, and whether that is all. Only `with` is followed in full."""
        cls, is_managing = class_of(code), code.name in _MANAGING
        if cls is None or not is_special(code.name) or is_constructor(code):
            return [], False
        if not (is_managing or (via_root and not self._tracer.is_hasty)):
            return [], False
        flow = self._tracer.instances(cls)
        if code.name == "__call__":
            return list(flow.calls), False
        uses = [user for value in flow.aliases for user in users(value)]
        if not is_managing:
            return [user for user in uses if self._may_call_a_special(user)], False
        methods = [user for user in uses if is_attribute(user) and user.data == code.name]
        calls = [user for method in methods for user in users(method)]
        is_direct = all(call.op is Op.CALL and call.args[0] in methods for call in calls)
        stays_in_sight = flow.is_complete and not (flow.handed or flow.doubts)
        return calls, bool(calls) and is_direct and stays_in_sight and not code.is_deferred

    def _may_call_a_special(self, use: Instruction) -> bool:
        if use.op is Op.CALL:
            return not self._tracer.calls.targets(use).is_certain
        return use.may_raise and not (use.op in (Op.LOAD, Op.STORE) and type(use.data) is str)

    def _is_a_callback(self, code: Code, flow: Flow) -> bool:
        """Whether a function is a field's factory, or a method that only the unseen code which gets its object calls."""
        calls = self._tracer.calls
        if any(run.op is Op.CALL and "dataclasses.field" in calls.targets(run).externals for run in flow.runs):
            return True
        cls = class_of(code)
        if cls is None or flow.calls or flow.runs or is_constructor(code) or self._tracer.is_hasty:
            return False
        is_own_class = class_of(self._root) in self._resolver.classes.family(cls)
        return not is_own_class and bool(self._tracer.instances(cls).handed)

    def _runs_the_root(self, site: Instruction) -> bool:
        names = self._tracer.calls.targets(site).externals if site.op is Op.CALL else []
        return self._root.kind == "graph" and any(effect_of(name) is Effect.PIPELINE for name in names)

    def _is_implicit(self, code: Code, is_own: bool) -> bool:
        """Whether Python or a library may call a method without its name being written."""
        cls = class_of(code)
        if cls is None:
            return False
        instance, classes = Thing("instance", cls, False), self._resolver.classes
        if is_constructor(code) or code.name in _RESTORERS:
            is_shared = classes.defines(instance, "__new__") or self._resolver.has_metaclass(cls)
            return not is_own or (is_shared and code.name != "__new__") or code.name == "__new__"
        if is_special(code.name) or code.name in PROTOCOL_METHODS:
            return True
        # A base that is not seen may call what overrides its methods, as `Thread.start` calls `run`.
        bases = classes.unseen_bases(cls)
        return any(base.kind != "external" or not base.of.startswith(PASSIVE_BASES) for base in bases)

    def _expose(
        self, found: Interference, change: Change, code: Code, via_root: bool, flow: Flow | None = None
    ) -> None:
        if not via_root:
            found.culprit = found.culprit if found.anytime == Change.ANY else code
            found.anytime |= change
            found.is_threaded |= flow is None or not flow.is_complete or code.name.startswith("__")

    def _imports(self, module: Code) -> Iterator[Instruction]:
        """Yield the imports within functions that may run a module's own statements."""
        assert module.module is not None
        *_, package, stem = module.module.parts
        try:
            for code in self._resolver.uses.codes("mentions", package if stem == "__init__" else stem):
                if code.kind == "function" and code.top is not module:
                    yield from (one for one in code.instructions if is_prim(one, "import"))
        except TooCommon:
            return

    def _meanwhile(self, found: Interference, outside: dict[Instruction, Change]) -> None:
        """Add what the root's consumer does between two of its steps, and its starter while it runs beside it."""
        for instruction, change in outside.items():
            code = instruction.code
            if is_constructor(code) and code not in self._spans:
                continue
            if self._is_kept or any(_between(first, instruction, last) for first, last, _ in self._spans.get(code, ())):
                is_thread = any(threaded for _, _, threaded in self._spans.get(code, ()))
                found.paused |= change
                found.anytime |= change if is_thread else Change.NONE
                found.culprit = found.culprit or code

    @property
    def _is_kept(self) -> bool:
        """Whether the root's generator is stored, so that any code may run between two of its steps."""
        return self._lifetimes[1]

    @property
    def _spans(self) -> dict[Code, list[tuple[Instruction, Instruction | None, bool]]]:
        return self._lifetimes[0]

    @cached_property
    def _lifetimes(self) -> tuple[dict[Code, list[tuple[Instruction, Instruction | None, bool]]], bool]:
        """For each function, the stretches in which the root may have been started and not have ended.

        One with no end begins where the root is handed to a task or, if the flag says so, to a thread.
        """
        spans: dict[Code, list[tuple[Instruction, Instruction | None, bool]]] = {}
        is_kept = False
        # Each with: whether the root may be suspended while it is; whether the root outlives it; whether in a thread.
        queue = [(self._root, self._root.is_deferred, False, False)]
        for rank, (code, suspends, outlives, threaded) in enumerate(queue):
            is_consumed = suspends and code.body.is_generator
            if code.made_by is None or rank > (limits.CALLERS if is_consumed else limits.STARTERS):
                continue
            flow = self._tracer.callers(code)
            is_kept |= suspends and (
                flow.is_kept or not flow.is_complete and not code.is_async or _is_an_iterator(code)
            )
            spawns = [site for site in (*flow.lost, *flow.handed) if not _is_a_decorator(site)]
            steps: list[tuple[Instruction, bool, bool]] = []
            for site in spawns:
                steps.append((site, True, threaded or not code.is_deferred))
            for site in (*flow.calls, *flow.runs):
                if not (site.op is Op.CALL and self._tracer.calls.targets(site).guessed) or suspends:
                    steps.append((site, outlives, threaded))
            for site, is_open, is_thread in steps:
                if is_open:
                    spans.setdefault(site.code, []).append((site, None, is_thread))
                elif suspends and site in flow.runs:
                    firsts = (first for first in flow.wrappers if first.code is site.code)
                    spans.setdefault(site.code, []).extend((first, site, False) for first in firsts)
                entry = (site.code, suspends and site.code.is_deferred, is_open, is_thread)
                queue += [entry] if entry not in queue else []
        return spans, is_kept


def _is_hopeless(found: Interference) -> bool:
    """Whether more writers would change nothing. A witness still looks at how a flag is set."""
    if found.anytime != Change.ANY or not found.is_threaded:
        return False
    return any(store.op is not Op.STORE or store.args[-1].op is not Op.CONST for store in found.direct)


def _receiver(site: Instruction) -> Instruction | None:
    """Return the object that a method or a property is used on, if that is plain."""
    if site.op is not Op.CALL:
        return site.args[0] if type(site.data) is str else None
    callee = site.args[0]
    if not is_attribute(callee):
        return None
    is_unbound = callee.data == "__init__" and site.data[:1] == ("",) and is_receiver(site.args[1])
    return site.args[1] if is_unbound and not is_receiver(callee.args[0]) else callee.args[0]


def _is_an_iterator(code: Code) -> bool:
    """Whether Python itself starts a generator, so that its consumers cannot be found by name."""
    return code.body.is_generator and code.name.startswith("__")


def _is_a_decorator(site: Instruction) -> bool:
    values = [site]
    for value in values:
        values += [user for user in users(value) if user.op is Op.CALL]
    return site.op is Op.CALL and any(
        user.op is Op.STORE and hasattr(user.node, "decorator_list") for value in values for user in users(value)
    )


def _between(first: Instruction, write: Instruction, last: Instruction | None) -> bool:
    """Whether a write may come after one instruction, and before another if there is one."""

    def repeats_with(other: Instruction) -> bool:
        loop = write.block.loop
        while loop is not None and (other.block not in loop or (last is not None and first.block in loop)):
            loop = loop.parent
        return loop is not None

    if last is None:
        return write.order > first.order or (write is not first and repeats_with(first))
    if write is last:
        return last.op is Op.CALL  # It may call something else between two items, as `max` does its key.
    return write.order > first.order and (write.order < last.order or repeats_with(last))
