"""One walk of a graph: its current state, and the parts that act on it."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.solver import OutOfWork
from dataflow.analysis.logic.terms import FALSE, TRUE, Sort, Term, and_, not_
from dataflow.analysis.supersteps.library import GraphLibrary
from dataflow.analysis.symbolic.aliases import Aliases
from dataflow.analysis.symbolic.attributes import Attributes
from dataflow.analysis.symbolic.calls import Calls
from dataflow.analysis.symbolic.containers import Containers
from dataflow.analysis.symbolic.effects import Effects
from dataflow.analysis.symbolic.escapes import Escapes
from dataflow.analysis.symbolic.expressions import Expressions
from dataflow.analysis.symbolic.heap import Heap
from dataflow.analysis.symbolic.interference import Interference
from dataflow.analysis.symbolic.library import Library
from dataflow.analysis.symbolic.log import Entry, Site
from dataflow.analysis.symbolic.loops import LoopRun, Memory
from dataflow.analysis.symbolic.objects import Objects
from dataflow.analysis.symbolic.operators import Operators
from dataflow.analysis.symbolic.origins import Raises
from dataflow.analysis.symbolic.scalars import amount, project
from dataflow.analysis.symbolic.shares import HEAP_ENTRIES
from dataflow.analysis.symbolic.sites import Sites
from dataflow.analysis.symbolic.state import Frame, State, merge
from dataflow.analysis.symbolic.statements import Statements
from dataflow.analysis.symbolic.values import (
    NONE,
    Choice,
    Const,
    Items,
    Number,
    Obj,
    Origin,
    Ref,
    Truth,
    Value,
    Var,
    arms,
    objects,
    variables,
)
from dataflow.analysis.symbolic.variables import Variables
from dataflow.analysis.symbolic.walker import Walker
from dataflow.graph import Graph, Position
from dataflow.syntax.known import External
from dataflow.syntax.scopes import Scope

_RESULT = "<result>"


class TooLarge(OutOfWork):
    """A walk has used up its share of work."""


@dataclass
class Precision:
    """What the walks of one graph share: how closely to look, and what they have learnt."""

    aliases: Aliases
    tracked: set[Hashable] = field(default_factory=set)
    opened: set[Hashable] = field(default_factory=set)
    declined: set[Hashable] = field(default_factory=set)  # Calls that are not worth opening.
    urgent: set[Hashable] = field(default_factory=set)  # Calls to open however large they are.
    exposed: dict[Hashable, None] = field(default_factory=dict)  # The homes of objects whose `__dict__` is used.
    loops: dict[tuple[Graph, str], Memory] = field(default_factory=dict)

    def pending(self, causes: frozenset[Hashable]) -> frozenset[Hashable]:
        """Return the causes that a later walk may remove. An object that has one is not looked into yet."""
        if not causes:
            return causes
        return frozenset(
            cause
            for cause in causes
            if isinstance(cause, tuple)
            or (isinstance(cause, Site) and cause.openable and cause.key not in self.declined)
        )


class Machine:
    """Evaluation changes `state`, and adds to `raised` a state for each way to raise an exception."""

    def __init__(self, graph: Graph, sites: Sites, precision: Precision, own: Callable[[], frozenset[Scope]]) -> None:
        self.graph = graph
        self.sites = sites
        self.effects: Effects = sites.effects
        self.names = self.effects.names
        self.precision = precision
        self.aliases = precision.aliases
        self.own = own
        self.work = 0
        self.allowance = 40_000 + 40 * len(graph.nodes)
        self.steps = 0.0  # As `work`, but with each kind of step weighed by its cost.
        self.most_steps = math.inf
        self._clock = itertools.count(1)
        self._recalled = 0
        self._assumptions: dict[str, Var] = {}
        self.length_assumptions: set[Var] = set()

        self.root = self.frame = Frame(None, None, None, 0)
        self.stack = [self.root]
        self.state = State(TRUE, {}, Entry())
        self.raised: list[State] = []
        self.catching = False  # Whether a handler would see an exception raised here.
        self.repeating: Frame | None = None  # Set while code stands for any number of its own runs.
        self.at: Hashable = None  # The statement or node in hand.
        self.loop: LoopRun | None = None
        self.runs: list[LoopRun] = []
        self.notes: dict[str, None] = {}  # What every proof from this walk assumes.

        self.heap = Heap(self)
        self.escapes = Escapes(self)
        self.interference = Interference(self)
        self.objects = Objects(self)
        self.attributes = Attributes(self)
        self.variables = Variables(self)
        self.operators = Operators(self)
        self.containers = Containers(self)
        self.library = Library(self)
        self.graph_library = GraphLibrary(self)
        self.calls = Calls(self)
        self.expressions = Expressions(self)
        self.statements = Statements(self)
        self.walker = Walker(self)

    @property
    def scope(self) -> Scope:
        assert self.frame.scope is not None
        return self.frame.scope

    def position(self, node: object) -> Position | None:
        return self.frame.scope.module.position(node) if self.frame.scope and isinstance(node, ast.AST) else None

    def now(self) -> int:
        return self._recalled or next(self._clock)

    @contextmanager
    def recalling(self, heap: Entry, time: int) -> Iterator[None]:
        """Work out, late, a value that belongs to an earlier moment. This may have no effects."""
        saved = self.state, self._recalled, self.raised
        self.state, self._recalled, self.raised = State(TRUE, {}, heap), time, []
        try:
            yield
        finally:
            self.state, self._recalled, self.raised = saved

    def spend(self, *, on_heap: bool = False) -> None:
        self.work += 1
        self.steps += 1 / HEAP_ENTRIES if on_heap else 1
        if self.work > self.allowance or self.steps > self.most_steps:
            raise TooLarge

    def origin(self, role: Role, causes: Iterable[Hashable] = ()) -> Origin:
        return Origin(role, self.now(), frozenset(causes))

    def flag(self, name: str, origin: Origin | None = None) -> Var:
        return Var(name, Sort.BOOL, origin or self.origin(Role.WIDENED))

    def assumption(self, claim: str, *, about_length: bool = False) -> Var:
        """Return the variable for a likely fact, which a proof may use if it lists the claim."""
        if claim not in self._assumptions:
            self._assumptions[claim] = Var(claim, Sort.BOOL, Origin(Role.ASSUMED, 0), claim)
        if about_length:
            self.length_assumptions.add(self._assumptions[claim])
        return self._assumptions[claim]

    def unknown(self, origin: Origin | None = None, *kinds: str) -> Obj:
        """Return a value of which only the origin, and perhaps the type, is known."""
        return Obj(origin or self.origin(Role.WIDENED), ("value", self.at), frozenset(kinds) or None)

    def derived(self, *operands: Value) -> Origin:
        """Return the origin of the result of an operation that is not modelled.

        Whoever picks all that goes in is taken to pick what comes out.
        """
        roles: set[Role] = set()
        causes: set[Hashable] = set()
        for arm in (arm for operand in operands for arm in arms(operand)):
            if isinstance(arm, Items):
                origins = [self.derived(*arm.items)] if not all(isinstance(i, Const) for i in arm.items) else []
            elif isinstance(arm, Obj):
                # What a changing variable holds is as free as what the loop assigns to it.
                origins = [Origin(Role.OUTSIDE, 0, frozenset({arm.head})) if arm.head else arm.origin]
            elif isinstance(arm, Number | Truth):
                origins = [var.origin for var in variables([amount(arm)])]
            else:
                continue
            roles.update(origin.role for origin in origins)
            causes.update(*(origin.causes for origin in origins))
        if Role.OUTSIDE in roles or Role.CLOCK in roles:
            return self.origin(Role.OUTSIDE, causes)
        return self.origin(Role.GIVEN if roles == {Role.GIVEN} else Role.WIDENED, causes)

    def assume(self, condition: Term) -> None:
        """Go on only along the paths where a condition holds."""
        self.state.guard = and_(self.state.guard, condition)

    def throw(self, condition: Term, error: Value | str) -> None:
        """Raise an exception, or the builtin of that name, where a condition holds."""
        if condition is FALSE or self.state.dead:
            return
        thrown = self.state.where(condition)
        thrown.error = Ref(External(f"builtins.{error}")) if isinstance(error, str) else error
        if not thrown.dead:
            self.raised.append(thrown)
        self.assume(not_(condition))

    def may_raise(self, origin: Origin | None = None) -> None:
        """Perhaps raise something. With no handler to see it, that only ends a loop early, and is left out."""
        if self.catching:
            origin = origin or self.origin(Role.WIDENED)
            self.throw(Raises(self.sites, origin), self.unknown(origin))

    def may_reject(self, *operands: Value) -> None:
        """Perhaps raise because an outside answer, or something that is not understood, has the wrong type."""
        for obj in objects(operands) if self.catching else ():
            if obj.kinds is None and obj.origin.role is not Role.GIVEN:
                self.may_raise(self.derived(obj))
                return

    def may_misuse(self, *operands: Value) -> None:
        """Perhaps raise because what is indexed, iterated or asked for an attribute is `None`, or an odd answer."""
        for operand in operands if self.catching else ():
            for obj in (arm for arm in arms(operand) if isinstance(arm, Obj) and arm.kinds is None and not arm.fresh):
                if obj.origin.role is Role.OUTSIDE:
                    self.may_raise(self.derived(obj))
                else:
                    self.doubt_type(obj)
            self.throw(self.operators.visibly_none(operand), "TypeError")

    def doubt_type(self, obj: Obj) -> None:
        """Perhaps raise because an object may be an earlier answer. A proof may assume that it does not."""
        if self.catching and obj.origin.role is not Role.GIVEN:
            fits = self.assumption("what is read inside `try` or `with` has the type that it is used as")
            self.throw(and_(not_(fits), Raises(self.sites, self.origin(Role.WIDENED))), self.unknown())

    def branch(self, condition: Term, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        """Evaluate one thing where a condition holds and another where it does not, and merge."""
        start, slot = self.state, (self.frame, _RESULT)
        if condition.op == "const":
            return then() if condition is TRUE else otherwise()
        ends = []
        for test, evaluate in ((condition, then), (not_(condition), otherwise)):
            self.state = start.where(test)
            if not self.state.dead:
                result = evaluate()
                self.state.vars[slot] = result
            ends.append(self.state)
        self.state = merge(ends)
        return self.state.vars.pop(slot, NONE)

    def each(self, value: Value, act: Callable[[Value], Value]) -> Value:
        """Act on whichever arm a value takes, effects and all."""
        if not isinstance(value, Choice):
            return act(value)
        found = list(arms(value))
        if len(found) > 12:
            merged = self.unknown(self.derived(value)._replace(role=Role.WIDENED))
            for arm in found:
                if isinstance(arm, Obj) and not arm.immutable:
                    self.aliases.join(arm.home, merged.home)
            return act(merged)

        def from_index(index: int) -> Value:
            arm = found[index]
            if index == len(found) - 1:
                return act(arm)
            taken = project(value, lambda other: TRUE if other is arm else FALSE)
            return self.branch(taken, lambda: act(arm), lambda: from_index(index + 1))

        return from_index(0)

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        previous, self.frame = self.frame, frame
        self.stack.append(frame)
        try:
            yield
        finally:
            self.stack.pop()
            self.frame = previous

    def run(self) -> bool:
        """Walk the graph. Return false if what it learnt on the way means that it must be walked again."""
        self.aliases.begin()
        exposed = len(self.precision.exposed)
        self.walker.walk_root()
        holds, count = True, -1
        # Settling one loop may read, and so add, a field at the head of another.
        while count != (count := sum(len(run.fields) for run in self.runs)):
            holds &= all([run.settle() for run in self.runs])  # noqa: C419
        return holds and not self.aliases.stale and exposed == len(self.precision.exposed)
