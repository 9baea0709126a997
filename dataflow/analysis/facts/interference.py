"""Which instructions may change a place while one function runs: its writers, and every call that may reach one.

A place keeps its value across an instruction only if that is in none of these sets. So a way of calling that has no
rule here counts as "at any time".
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from dataflow.analysis import limits
from dataflow.analysis.facts.classes import is_constructor, is_receiver, receiver_of
from dataflow.analysis.facts.implicit_calls import ImplicitCalls
from dataflow.analysis.facts.library import Effect, effect_of
from dataflow.analysis.facts.lifetimes import Lifetime
from dataflow.analysis.facts.points_to import PointsTo, ValueFlow
from dataflow.analysis.facts.points_to.channels import only_wires
from dataflow.analysis.facts.uses import Reflection, TooCommon
from dataflow.analysis.facts.writers import Change, Field, Place, Write, Writers
from dataflow.analysis.ir import Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_a_decorator, is_attribute, is_prim
from dataflow.analysis.ir.channels import StateGraphCode

_ENTRY = Field("attribute", "")  # Each call of the root is taken to write this, so that its writers are the re-entries.


@dataclass
class Interference:
    at: dict[Instruction, Change] = field(default_factory=dict)
    direct: dict[Instruction, Change] = field(default_factory=dict)  # Those of `at` that write it themselves.
    anytime: Change = Change.NONE  # Wherever other code may run.
    paused: Change = Change.NONE  # While the function is suspended.
    is_threaded: bool = False  # `anytime` holds between any two instructions.
    cause: Code | Instruction | None = None  # Why `anytime` or `paused` is set.
    handed: dict[Instruction, None] = field(default_factory=dict)
    reflective_uses: dict[Reflection, None] = field(default_factory=dict)
    is_given: bool = False
    is_partial: bool = False  # A search stopped early.
    has_other_writers: bool = False  # Code that the function does not run may write it.
    may_reenter: bool = False  # The search for ways by which the function calls itself stopped early.


class Interferences:
    """The answers for one function, the `root`. It is taken not to be started again by code that cannot be seen."""

    def __init__(self, points_to: PointsTo, root: Code) -> None:
        self._points_to, self._resolver, self._root = points_to, points_to.resolver, root
        self.writers = Writers(points_to)
        self._implicit = ImplicitCalls(points_to, root)
        self._known: dict[Place, Interference] = {}

    def of(self, place: Place) -> Interference:
        if place not in self._known:
            writes = self.writers.of(place)
            found = Interference(
                anytime=writes.unbounded,
                is_threaded=bool(writes.unbounded),
                cause=writes.cause,
                handed=writes.handed,
                reflective_uses=writes.reflective_uses,
                is_given=writes.is_given,
                is_partial=writes.is_partial,
            )
            for write in writes.found:
                found.direct[write.instruction] = found.direct.get(write.instruction, Change.NONE) | write.change
            outside = self._close(found, place, writes.found)
            if outside and found.anytime != Change.ANY and not self._points_to.is_fast:
                self._add_interleaved_writes(found, outside)
            if found.has_other_writers and isinstance(self._root, StateGraphCode):
                self._add_stream_consumers(found, place)
            self._known[place] = found
        return self._known[place]

    @cached_property
    def reentries(self) -> Interference:
        """The instructions that may call the root, on the same object if it is a method."""
        found, receiver = Interference(), receiver_of(self._root)
        place = Place(_ENTRY, receiver, self._resolver.abstract_values(receiver) if receiver else ())
        start = self._root.instructions[0]
        self._close(found, place, [Write(start, Change.ANY, receiver is not None)])
        del found.at[start]
        return found

    @cached_property
    def _lifetime(self) -> Lifetime:
        return Lifetime(self._points_to, self._root)

    def _close(self, found: Interference, place: Place, writes: list[Write]) -> dict[Instruction, Change]:
        """Add each call that may reach a write. Return those that do so other than by way of the root."""
        queue = [(write, False) for write in writes]
        seen: dict[tuple[Code, bool, bool], Change] = {}
        outside: dict[Instruction, Change] = {}
        last_step = self._points_to.steps + limits.CALLER_STEPS
        for (instruction, change, is_own), via_root in queue:
            code = instruction.code
            found.at[instruction] = found.at.get(instruction, Change.NONE) | change
            via_root |= code is self._root
            if isinstance(code, StateGraphCode) and instruction in code.concurrent and not self._is_private(place):
                found.anytime, found.is_threaded = found.anytime | change, True
                found.cause = found.cause or instruction
            if _is_saturated(found) and not self._points_to.is_fast:
                continue
            if via_root and self._points_to.is_fast and place.field != _ENTRY:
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
                if self._points_to.is_fast and place.field != _ENTRY and len(seen) > limits.FAST_CALLERS:
                    found.is_partial = True
                elif via_root and place.field != _ENTRY and sum(via for _, _, via in seen) > limits.REENTRY_CALLERS:
                    found.may_reenter = True
                elif len(seen) > limits.CALLERS or (self._points_to.steps > last_step and not via_root):
                    found.may_reenter |= via_root
                    self._expose(found, change, code, via_root)
                else:
                    queue += self._callers(found, place, code, change, is_own, via_root)
        return outside

    def _add_stream_consumers(self, found: Interference, place: Place) -> None:
        """The code that streams a run goes on beside it, and may write to whatever a chunk holds."""
        if place.source is None or place.field.kind == "variable":
            return
        if stream := next(iter(self._points_to.aliases(place.source).streams), None):
            for change in found.direct.values():
                found.anytime |= change
            found.cause = found.cause or stream

    def _is_private(self, place: Place) -> bool:
        """Whether an object belongs to one call of a state graph's node, as its snapshot and its update do."""
        root = self._root
        if not isinstance(root, StateGraphCode) or place.source is None or place.source in root.retried:
            return False
        flow = self._points_to.aliases(place.source)
        is_visible = (flow.is_complete or self._points_to.is_fast) and not (flow.is_shared or flow.is_given)
        is_made_there = place.source.code is root and place.source.op is Op.CALL
        return (is_visible or is_made_there) and root.channel_loads.isdisjoint(flow.aliases)

    def _is_another_call(self, write: Instruction, place: Place) -> bool:
        """Whether a write is to the root's own variable or container, of which another call of it has another."""
        variable, root = place.field.key, self._root
        if write.code is not root or root.parent is None:
            return False
        if place.source is not None and place.field.kind in ("item", "length"):
            flow = self._points_to.aliases_until(place.source, place.until)
            is_visible = flow.is_complete and not (flow.is_shared or flow.wrappers or (flow.is_given and flow.handed))
            return is_visible and root not in flow.entered
        if getattr(variable, "owner", None) is not root:
            return False
        # A closure that came from elsewhere may be that of an earlier call.
        return write.op is not Op.CALL or not self._points_to.calls.targets(write).is_indirect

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
            try:
                sites = () if is_loaded or via_root or self._points_to.is_fast else self._imports(code)
                yield from ((Write(site, change), via_root) for site in sites)
            except TooCommon:
                self._expose(found, change, code, via_root)
            return
        if code.kind == "graph" and code.made_by is None:
            return
        variable = place.field.key
        is_its_cell = isinstance(variable, Variable) and variable.storage is Storage.CELL and variable.owner is code
        if is_its_cell and not code.is_deferred and code is not self._root:
            return  # Another call of it has another variable.
        flow = self._points_to.callers(code)
        found.is_partial |= flow.overflowed and not via_root
        found.may_reenter |= flow.overflowed and via_root
        found.reflective_uses |= {} if via_root else flow.reflective_uses
        # A decorator calls no constructor on an object that exists, and no operator on a run's own value.
        is_an_operator = self._root.kind == "graph" and place.field.kind in ("item", "length")
        is_an_operator = is_an_operator and any(call.code is self._root for call in flow.calls)
        spares_decorators = is_an_operator or (is_own and is_constructor(code))
        escapes = [site for site in (*flow.escapes, *flow.handed) if not (spares_decorators and is_a_decorator(site))]
        is_private = self._is_private(place) and not is_own
        if is_private:
            escapes = [site for site in escapes if self._may_get_at(place, site, code, flow)]
        unnamed, is_listed = self._implicit.sites(code, via_root)
        found.may_reenter |= via_root and self._implicit.may_have_more_sites(code)
        is_implicit = not (is_private and flow.calls) and (
            self._implicit.is_implicit(code, is_own) or self._implicit.is_a_callback(code, flow)
        )
        if (is_implicit and not is_listed) or (flow.overflowed and not self._points_to.is_fast) or escapes:
            self._expose(found, change, code, via_root, flow)
        for site in [*unnamed, *escapes] if via_root else unnamed:
            yield Write(site, change), via_root
        found.has_other_writers |= not (via_root or flow.calls or flow.runs or is_constructor(code))
        for site in (*flow.calls, *flow.runs):
            if is_own and code.name == "__init__" and self._implicit.is_by_its_wrapper(site):
                continue  # Whatever runs the wrapper by name is among these sites too.
            receiver = _receiver(site) if is_own and site in flow.calls else None
            verdict = True if receiver is None else self.writers.may_be(receiver, place)
            if verdict or (verdict is None and not via_root):
                stays_own = receiver is not None and is_receiver(receiver)
                yield Write(site, change, stays_own), via_root or self._runs_the_root(site)

    def _may_get_at(self, place: Place, site: Instruction, code: Code, callers: ValueFlow) -> bool:
        """Whether unseen code that is handed a function can run it on an object that only one node's call has."""
        assert place.source is not None
        is_a_coroutine = code.is_deferred and any(operand in callers.wrappers for operand in site.args)
        is_handed_more = sum(operand.op is not Op.CONST for operand in site.args[1:]) > 1
        flow = self._points_to.aliases(place.source)
        is_handed_both = is_handed_more and site in flow.handed and code in flow.entered
        return (is_a_coroutine or is_handed_both) and not only_wires(site)

    def _runs_the_root(self, site: Instruction) -> bool:
        names = self._points_to.calls.targets(site).externals if site.op is Op.CALL else []
        return self._root.kind == "graph" and any(effect_of(name) is Effect.PIPELINE for name in names)

    def _expose(
        self, found: Interference, change: Change, code: Code, via_root: bool, flow: ValueFlow | None = None
    ) -> None:
        if not via_root:
            found.cause = found.cause if found.anytime == Change.ANY else code
            found.anytime |= change
            found.is_threaded |= flow is None or not flow.is_complete or code.name.startswith("__")

    def _imports(self, module: Code) -> Iterator[Instruction]:
        """Yield the imports within functions that may run a module's own statements."""
        assert module.module is not None
        *_, package, stem = module.module.parts
        for code in self._resolver.uses.codes("mentions", package if stem == "__init__" else stem):
            if code.kind == "function" and code.top is not module:
                yield from (one for one in code.instructions if is_prim(one, "import"))

    def _add_interleaved_writes(self, found: Interference, outside: dict[Instruction, Change]) -> None:
        """Add what the root's consumer does between two of its steps, and its starter while it runs beside it."""
        for instruction, change in outside.items():
            code = instruction.code
            spans = self._lifetime.spans.get(code, ())
            if is_constructor(code) and not spans:
                continue
            if self._lifetime.is_kept or any(span.has(instruction) for span in spans):
                is_thread = any(span.is_threaded for span in spans)
                found.paused |= change
                found.anytime |= change if is_thread else Change.NONE
                found.cause = found.cause or code


def _is_saturated(found: Interference) -> bool:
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
