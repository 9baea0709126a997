"""Check that what a formula reads is still as it was on entry, and read it where it is known."""

from __future__ import annotations

from dataclasses import replace

from dataflow.analysis import limits
from dataflow.analysis.ceilings.binding import value_by_default
from dataflow.analysis.ceilings.constructors import Constructors
from dataflow.analysis.ceilings.formulas import (
    NO_ARGUMENTS,
    READS,
    UNKNOWN,
    Formula,
    Point,
    const,
    either,
    make,
    unknown,
)
from dataflow.analysis.ceilings.values import Values
from dataflow.analysis.facts.classes import is_constructor
from dataflow.analysis.facts.interference import Interferences
from dataflow.analysis.facts.points_to import PointsTo
from dataflow.analysis.facts.writers import Place, Write, Writers, Writes
from dataflow.analysis.ir import Code, Instruction, Op, Variable
from dataflow.analysis.ir.cfg import may_follow

# What is in these is discharged when it is taken out.
_HOLDERS = ("sequence", "mapping", "sized", "arguments", "object", "closure", "partial", "wrapped")


class _LaterWriters(Writers):
    """Leaves out what gives a place its first value: a constructor, or a module's own statements."""

    def __init__(self, points_to: PointsTo) -> None:
        super().__init__(points_to)
        self._known: dict[Place, Writes] = {}

    def of(self, place: Place) -> Writes:
        if place not in self._known:
            writes = super().of(place)
            self._known[place] = replace(writes, found=[one for one in writes.found if not _is_first(one, place)])
        return self._known[place]


def _is_first(write: Write, place: Place) -> bool:
    step, key = write.instruction, place.field.key
    if isinstance(key, Variable):
        return step.code is key.owner
    return write.is_own and is_constructor(step.code) and step.data == key


class EntryValues:
    def __init__(self, points_to: PointsTo, values: Values) -> None:
        self._points_to, self._values, self._objects = points_to, values, Constructors(points_to.resolver, values)
        self._writers = _LaterWriters(points_to)
        self._interferences: dict[Code, Interferences] = {}
        self._depth = 0

    def discharge(self, formula: Formula) -> Formula:
        """Return a formula with no guards, in which what may have changed is unknown."""
        if formula.kind in _HOLDERS or formula.kind == "const":
            return formula
        if self._depth >= limits.FORMULA_SIZE:
            return UNKNOWN
        self._depth += 1
        try:
            formula = formula.with_args(map(self.discharge, formula.args))
            return self._read(formula) if formula.kind in READS else formula
        finally:
            self._depth -= 1

    def fixed_value(self, formula: Formula, depth: int = limits.INLINE_DEPTH) -> Formula:
        """Return what a guard-free read gives, if nothing ever writes there again; or else the read itself."""
        if formula.place is None or not depth or not self._is_final(formula.place):
            return formula
        if formula.kind == "global":
            found = self._first_value(formula.data)
        else:
            owner = self.fixed_value(formula.args[0], depth - 1)
            found = self._content(formula, owner) if owner.kind in _HOLDERS else UNKNOWN
        found = self.discharge(found)
        return formula if found.kind == "unknown" else self.fixed_value(found, depth - 1)

    def _first_value(self, variable: Variable) -> Formula:
        stores = self._points_to.resolver.uses.assignments(variable)
        return self._values.of(stores[0].args[0]) if len(stores) == 1 and stores[0].op is Op.STORE else UNKNOWN

    def _read(self, read: Formula) -> Formula:
        assert read.place is not None
        owner = read.args[0] if read.args else None
        if owner is None:
            for point in read.guards:
                if isinstance(point, Instruction) and point.code is read.data.owner and self._is_final(read.place):
                    return self.discharge(self._values.variable(read.data, point.block, point.index))
        elif owner.kind in ("if", "either"):
            tests = owner.args[: owner.kind == "if"]
            arms = (self._read(replace(read, args=(arm, *read.args[1:]))) for arm in owner.args[len(tests) :])
            return owner.with_args((*tests, *arms))
        elif owner.kind == "unknown":
            return self._of_a_foreign_closure(read)
        elif read.kind == "len" and (owner.kind == "const" or (owner.kind in ("sequence", "sized") and owner.data)):
            return self.discharge(self._content(read, owner))
        if not all(self._is_unchanged(read, point) for point in read.guards):
            return unknown(read.source)
        if owner is not None and (owner.kind in _HOLDERS or owner.kind == "const"):
            is_known = self._is_final(read.place) or (_is_new(owner, read.guards) and self._is_plainly_set(read, owner))
            found = self.discharge(self._content(read, owner)) if is_known else UNKNOWN
            return unknown(read.source) if found == UNKNOWN else found
        return self._named(replace(read, guards=()))

    def _named(self, read: Formula) -> Formula:
        """A setting keeps its name, unless it is a constant."""
        root = read
        while root.args and root.place is not None:
            root = root.args[0]
        value = self.fixed_value(read) if root.kind == "global" else read
        return value if value.kind == "const" else read

    def _of_a_foreign_closure(self, read: Formula) -> Formula:
        return unknown(read.source)

    def _content(self, read: Formula, owner: Formula) -> Formula:
        if read.kind == "attribute":
            return self._objects.attribute(owner, read.data) if owner.kind == "object" else UNKNOWN
        if read.kind == "item" and owner.kind == "mapping":
            items = dict(zip(owner.data, owner.args, strict=True))
            return items.get(read.args[1].data, read.args[2] if read.args[2:] else UNKNOWN)
        if read.kind == "len" and owner.kind == "sized":
            return either((const(0), owner.args[0]))
        if read.kind == "len" and owner.kind == "const":
            return const(len(owner.data) if isinstance(owner.data, str | bytes | tuple) else 0)
        return const(len(owner.args)) if read.kind == "len" and owner.kind in ("sequence", "mapping") else UNKNOWN

    def _is_final(self, place: Place) -> bool:
        writes = self._writers.of(place)
        return not (writes.found or writes.unbounded)

    def _interferences_in(self, code: Code) -> Interferences:
        if code not in self._interferences:
            self._interferences[code] = Interferences(self._points_to, code)
            if not is_constructor(code) and code.kind != "module":
                self._interferences[code].writers = self._writers
        return self._interferences[code]

    def _is_plainly_set(self, read: Formula, owner: Formula) -> bool:
        """Whether constructors write a place only by assigning it: not by reflection, nor in what they call."""
        assert read.place is not None
        if owner.kind != "object":
            return True
        found = self._interferences_in(owner.data).of(read.place)
        return not (found.anytime or any(is_constructor(step.code) for step in found.at))

    def _is_unchanged(self, read: Formula, point: Point) -> bool:
        assert read.place is not None
        code = point if isinstance(point, Code) else point.code
        is_being_made = is_constructor(code) and read.kind == "attribute"
        if not is_being_made and self._is_final(read.place) and not (read.kind == "global" and code is read.data.owner):
            return True
        found = self._interferences_in(code).of(read.place)
        if found.anytime or found.paused:
            return False
        if is_being_made and read.args[0].kind == "object" and len(found.direct) == 1 and self._is_final(read.place):
            return True  # It has its only value already, or the read fails.
        steps = (step for step in found.at if step.code is code)
        if code.kind == "module" and read.kind == "attribute":
            steps = (step for step in steps if not _makes(step, read.args[0]) or not self._is_final(read.place))
        return not any(isinstance(point, Code) or may_follow(step, point) for step in steps)


def _makes(step: Instruction, owner: Formula) -> bool:
    return owner.kind == "object" and owner.source is step


def _is_new(owner: Formula, guards: tuple[Point, ...]) -> bool:
    """Whether something cannot have been changed before the guards began to hold."""
    if owner.source is None:
        return True
    return any(owner.source.code is (point if isinstance(point, Code) else point.code) for point in guards)


class DefaultValues(EntryValues):
    """Gives the value of a formula where whoever calls, constructs or configures says nothing."""

    def __init__(self, points_to: PointsTo, values: Values) -> None:
        super().__init__(points_to, values)
        self._objects = Constructors(points_to.resolver, values, by_default=True)

    def discharge(self, formula: Formula) -> Formula:
        if formula.kind == "param":
            return self.discharge(value_by_default(formula.data, self._values.of))
        return self.discharge(formula.args[1]) if formula.kind == "environ" else super().discharge(formula)

    def _read(self, read: Formula) -> Formula:
        if read.kind != "global":
            return super()._read(read)
        stores = self._points_to.resolver.uses.assignments(read.data)
        first = [store for store in stores if store.code is read.data.owner and store.op is Op.STORE]
        return self.discharge(either(self._values.of(store.args[0]) for store in first))

    def _of_a_foreign_closure(self, read: Formula) -> Formula:
        """An object that must be given is taken to be made with its own defaults."""
        assert read.place is not None
        instances = [aval for aval in read.place.avals if aval.kind == "instance" and read.kind == "attribute"]
        classes = (cls for aval in instances for cls in self._points_to.resolver.classes.of(aval))
        return either(self.discharge(self._content(read, make("object", cls, NO_ARGUMENTS))) for cls in classes)

    def _is_final(self, place: Place) -> bool:
        return True

    def _is_unchanged(self, read: Formula, point: Point) -> bool:
        return True
