"""The state of one encoding, and the questions that its parts ask of one another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from dataflow.analysis import limits
from dataflow.analysis.encode.frames import Frame, Site
from dataflow.analysis.encode.values import (
    NUMERIC,
    Const,
    Function,
    Head,
    Shape,
    Symbol,
    Thunk,
    Unknown,
    Value,
    choice,
    unknown,
)
from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValue, AbstractValues, is_standard, types_of
from dataflow.analysis.facts.interference import Interferences
from dataflow.analysis.facts.points_to import PointsTo
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.summaries import data_slice, is_a_count
from dataflow.analysis.facts.uses import Reflection
from dataflow.analysis.facts.writers import Field, Place
from dataflow.analysis.ir import Block, Code, Instruction, Loop, Op, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim
from dataflow.analysis.ir.channels import StateGraphCode
from dataflow.analysis.logic.relation import Relation, Role
from dataflow.analysis.logic.terms import FALSE, Sort, Term
from dataflow.syntax.known import Known

T = TypeVar("T")


class TooLarge(Exception):
    """An encoding has used up its share of work."""


class Restart(Exception):
    """A guess about a place that a loop changes was wrong. The `Refinements` now have a safer one."""


@dataclass
class Refinements:
    """What earlier encodings of one loop found out."""

    shapes: dict[Hashable, Shape] = field(default_factory=dict)
    varying: set[Instruction] = field(default_factory=set)  # The parameters that a recursive call changes.


class Location(NamedTuple):
    """A field of an object; or a variable, of one call if it is not global."""

    holder: Any
    field: Field


class Comparison(NamedTuple):
    site: Site
    left: Value
    right: Value
    outcome: Term


class Callee(NamedTuple):
    """One thing that a call may run, opened. `result` is what the call gives, if not what the function returns."""

    frame: Frame
    when: Callable[[], Term]  # The condition for it to be this one, if it is none of the earlier.
    result: Value | None = None


def among(callees: Sequence[Callee], leaf: Callable[[Callee], Value | None]) -> Value | None:
    """Return what `leaf` gives for whichever is called."""
    found: Value | None = None
    for callee in reversed(callees):
        value = leaf(callee)
        found = choice(callee.when, value, found) if value and found else value or found
    return found


class Encoding(ABC):
    """`target` is the loop of `root` that is in hand, or None if that is the function's recursion.

    Unless it is `deep`, it opens no call, and of the heap looks only at what is ordered or counted.
    If it is `fast`, so are its searches, and what a witness would take for false is left out. It shows whether a
    proof is worth looking for, and gives witnesses.
    """

    def __init__(
        self,
        program: Program,
        code: Code,
        target: Loop | None,
        refinements: Refinements,
        *,
        deep: bool,
        fast: bool = False,
    ) -> None:
        self.program, self.resolver, self.target, self.refinements, self.deep = (
            program,
            program.resolver,
            target,
            refinements,
            deep,
        )
        self.is_fast = fast
        self._points_to = program.fast_points_to if fast else program.points_to
        self.used_fast_search = False  # It rests on what a fast search found.
        self.is_unsure = False  # That search may have missed a step of a counter.
        self.root = Frame(code)
        self.is_recursive = target is None and code.kind != "graph"
        self.is_of_a_state_graph = isinstance(code, StateGraphCode)
        self.is_seeking_calls = False  # The root may be opened once more, to see what a recursive call gives it.
        self.operands: list[Site] = []  # The calls of `range`, whose arguments may stand in a bound as written.
        self.library_values: list[Symbol] = []
        self.named: dict[Value, str] = {}  # The variables that never change.
        self.live_classes: dict[Value, type] = {}
        self.in_memory: dict[Location, Value] = {}  # What a live function's other variables hold now.
        self.heads: list[Head] = []
        self.locations: dict[Location, Instruction] = {}  # Each with the first instruction that read it.
        self.relations: dict[tuple[Frame, Loop | None], Relation] = {}
        self.conditions: dict[Site, Term] = {}  # Of each branch, and of each raise that has a handler.
        self.comparisons: list[Comparison] = []
        self.sums: list[Site] = []  # Where something that is no constant is added or taken away.
        self.notes: dict[str, None] = {}
        self.length_assumptions: list[Unknown] = []
        self.obstacles: dict[Value | Term, str] = {}  # Why a value is not known, where that is worth saying.
        self.reads_shared_state = False
        self.has_durations = False  # Some numbers are a `timedelta`, which equals no number.
        self.has_skipped = False  # A deep encoding would know more.
        self.opened = self._plain = 0
        self._memo: dict[Hashable, Any] = {}
        self._steps = 0
        self._blocks = len(target.blocks) if target else 0
        # Of a long loop, a quick encoding reads only the tests that may be its cap.
        self.is_coarse = not deep and self._blocks > limits.NEIGHBOURING_LOOP
        self._share = limits.RECURSION_STEPS if self.is_recursive else limits.ENCODING_STEPS
        self._share += limits.STEPS_PER_BLOCK * self._blocks

    @abstractmethod
    def value(self, frame: Frame, instruction: Instruction) -> Value: ...

    @abstractmethod
    def read(self, holder: Value, place: Field, site: Site, source: Instruction) -> Value:
        """Return what an object has in a field at a point. `source` is the instruction that asks."""

    @abstractmethod
    def callees(self, site: Site) -> Sequence[Callee] | None:
        """Open all that an instruction may run of the project's code, or return None if that cannot be done."""

    @abstractmethod
    def result(self, site: Site) -> Value | None:
        """Return what the code that an instruction runs gives, if that can be opened."""

    @abstractmethod
    def truth(self, value: Value, site: Site) -> Term: ...

    @abstractmethod
    def condition(self, frame: Frame, block: Block) -> Term:
        """Return the condition for a block to go to its first target, or if it has a handler to that."""

    @abstractmethod
    def completes(self, site: Site) -> Term:
        """Return what it takes for an instruction not to raise, as far as a loop may be meant to end by that."""

    @abstractmethod
    def may_raise(self, site: Site) -> bool: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str, site: Site) -> Value: ...

    @abstractmethod
    def variable(self, variable: Variable, site: Site) -> Value: ...

    @abstractmethod
    def described(self, known: Known, source: Instruction) -> Value:
        """Return the value of something in memory, or of a pipeline's part."""

    @abstractmethod
    def holder_of(self, frame: Frame, variable: Variable) -> Frame | None:
        """Return the call whose variable a name is; None for a global, or if that call is not known."""

    @abstractmethod
    def relation(self, frame: Frame, loop: Loop | None) -> Relation: ...

    @property
    def points_to(self) -> PointsTo:
        self.used_fast_search |= self._points_to.is_fast
        return self._points_to

    @property
    def interferences(self) -> Interferences:
        return self.program.interferences(self.root.code, self.points_to)

    def place(self, field: Field, owner: Symbol) -> Place:
        """Return an object's field, as the facts are asked about it."""
        source, loop = owner.source, self.target
        while loop is not None and loop.parent is not None:
            loop = loop.parent
        is_here = source is not None and source.code is self.root.code and source.code.kind == "function"
        is_given = source is None or source.op is Op.PARAM or is_attribute(source)
        return Place(
            field, source, owner.avals, loop if is_here and not is_given and field.kind != "attribute" else None
        )

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._memo:
            self.spend()
            self._memo[key] = work()
        found: T = self._memo[key]
        return found

    def recall(self, key: Hashable) -> Any:
        return self._memo.get(key)

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > self._share:
            raise TooLarge

    def be_brief(self) -> None:
        """Take the smaller share of work."""
        self._share = limits.BRIEF_ENCODING_STEPS + limits.BRIEF_STEPS_PER_BLOCK * self._blocks

    def may_inline(self, site: Site) -> bool:
        """Whether to open a call that shows no sign of a count. A pipeline's own parts always are."""
        if site.frame.static or site.frame.code.kind == "graph" or ("callees", site) in self._memo:
            return True
        self._plain += 1
        return self._plain <= limits.PLAIN_CALLS

    def is_told_a_count(self, site: Site, call: Instruction) -> bool:
        if call.op is not Op.CALL:
            return False
        is_passed_on = site.frame is not self.root or self.is_recursive or site.frame.code.kind == "graph"
        return (is_passed_on and bool(call.args[1:])) or any(
            is_a_count(arg) or self._is_an_index(arg) or self._starts_at_a_number(arg) for arg in call.args[1:]
        )

    def _starts_at_a_number(self, value: Instruction) -> bool:
        stores = accesses(value.code).get(value.data, ()) if type(value.data) is Variable else ()
        given = [store.args[0] for store in stores if store.op is Op.STORE]
        return len(given) > 1 and any(
            one.op is Op.PARAM or (one.op is Op.CONST and type(one.data) is int) for one in map(_behind_names, given)
        )

    def _is_an_index(self, value: Instruction) -> bool:
        return (
            self.target is not None
            and self.target.origin == "for"
            and any(is_prim(s, "next") for s in data_slice([value], through_calls=False))
        )

    def refresh(self) -> None:
        """Give the next question a share of work of its own."""
        self._steps = self.opened = self._plain = 0

    def operand(self, site: Site, index: int) -> Value:
        return self.value(site.frame, site.instruction.args[index])

    def thunk(self, frame: Frame, instruction: Instruction) -> Thunk:
        return lambda: self.value(frame, instruction)

    def is_in_target(self, site: Site | None) -> bool:
        return site is not None and site.is_in(self.root, self.target)

    def flag(self, site: Site | None, role: Role = Role.WIDENED, why: str = "") -> Term:
        if role is Role.LIKELY and self.is_fast:
            self.used_fast_search = True
            return FALSE
        var = unknown("", Sort.BOOL, role, site)
        if why:
            self.obstacles[var] = why
        return var

    def assumption(self, note: str) -> Unknown:
        return self.once(("assumed", note), lambda: unknown("", Sort.BOOL, Role.ASSUMED, None, note))

    def doubt(self, reflection: Reflection) -> None:
        """Have every proof assume that some reflection, whose object could not be traced, leaves a place alone."""
        use = f"`{reflection.word}` at {reflection.access.instruction.position}"
        self.once("doubt", lambda: self.notes.setdefault(f"untraced reflection, such as {use}, leaves its cap alone"))

    def symbol(
        self, role: Role, site: Site | None, source: Instruction | None, avals: AbstractValues | None = None
    ) -> Symbol:
        """Return a new unknown value. What it may be is taken from its source, unless that is given."""
        if avals is None:
            avals = self.resolver.abstract_values(source) if source else ANYTHING
        if site is not None and site.frame.static:
            role, site = Role.GIVEN, None
        return Symbol(role, site, source, avals, shape_for(avals, role))

    def widened(self, site: Site, why: str = "") -> Symbol:
        """Return the result of an instruction that is not understood."""
        found = self.symbol(Role.WIDENED, site, site.instruction)
        if why:
            self.obstacles[found] = why
        return found

    def derived(self, site: Site, causes: Sequence[Value], avals: AbstractValues | None = None) -> Symbol:
        """Return the result of a computation that is not followed: as free as the freest of its operands."""
        found = self.symbol(Role.WIDENED, site, site.instruction, avals)
        found.causes = causes
        return found

    def static_frame(self, code: Code) -> Frame:
        """Return some call of a module, a class or an enclosing function that was made before the root's."""
        closure = self.static_frame(code.parent) if code.parent else None
        return self.once(("frame", code), lambda: Frame(code, None, closure, static=True))

    def static(self, aval: AbstractValue, source: Instruction | None = None) -> Value:
        """Return the one value for a constant, a top-level function, a class, a module or something of a library's."""

        def make() -> Value:
            if aval.kind == "const":
                return Const(aval.of)
            if aval.kind == "function":
                return Function(aval.of)
            found = Symbol(Role.GIVEN, None, None, (aval,), Shape(None, Sort.PRESUMED))
            found.label = aval.of if aval.kind == "external" else getattr(aval.of, "name", "")
            found.is_checked = True
            if aval.kind == "external":
                found.source = source
                self.library_values += [found] if source and source.op is Op.LOAD and not is_standard(aval.of) else []
            return found

        return self.once(("static", aval), make)


def shape_for(avals: AbstractValues, role: Role) -> Shape:
    """What a caller gives is taken for an integer, and a proof that needs that says so. An answer may be any number."""
    types = types_of(avals)
    is_whole = types is not None and "float" not in types and bool(types & NUMERIC)
    sort = Sort.INT if is_whole else Sort.PRESUMED if role is Role.GIVEN and "float" not in (types or ()) else Sort.REAL
    if role is Role.GIVEN and types is not None and (types & NUMERIC or types == {"NoneType"}):
        types = None  # A setting may be set to anything before the loop begins, whatever the code itself puts there.
    return Shape(types, sort)


def _behind_names(value: Instruction) -> Instruction:
    """Return what a variable that is assigned once was given, or else the value itself."""
    touching = accesses(value.code).get(value.data, ()) if type(value.data) is Variable else ()
    given = [store.args[0] for store in touching if store.op is Op.STORE]
    return _behind_names(given[0]) if len(given) == 1 and given[0].order < value.order else value
