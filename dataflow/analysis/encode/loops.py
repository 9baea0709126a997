"""One loop as a relation. Each of its terms is encoded when it is first asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property

from dataflow.analysis import limits
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Frame, Site, end_of
from dataflow.analysis.encode.memory import Memory
from dataflow.analysis.encode.naming import Naming
from dataflow.analysis.encode.path_conditions import guard, merge, reaches
from dataflow.analysis.encode.values import HeadVariable, Unknown, Value, amount, is_outside, unknown
from dataflow.analysis.facts.calls import Targets
from dataflow.analysis.facts.library import GROWING, Effect, effect_of
from dataflow.analysis.facts.summaries import is_deliberate
from dataflow.analysis.ir import Block, Instruction, Loop, Op, Variable
from dataflow.analysis.ir.cfg import Edge, control_flow
from dataflow.analysis.ir.chains import is_prim
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.logic.relation import Relation, Rewrite, Role, Setting, Var, is_number
from dataflow.analysis.logic.terms import FALSE, ONE, TRUE, ZERO, Sort, Term, add, and_, boolean, implies, le, not_, or_


class _Iterations(Unknown):
    def entry(self) -> Term:
        return ZERO if self.loop else self

    def next(self) -> Term:
        return add(self, ONE) if self.loop else self


class Cycle(Relation):
    """What a loop and a recursion have in common. With no `loop`, a pass is a call of the root."""

    def __init__(self, e: Encoding, memory: Memory, frame: Frame, loop: Loop | None) -> None:
        self.e, self.memory, self.frame, self.loop = e, memory, frame, loop
        self.header = loop.header if loop else frame.code.blocks[0]
        self.site = Site(frame, self.header, -1)

    def following(self, read: Callable[[Site], Value | None]) -> Value | None:
        """Return what a place holds when a pass comes round, given what reads it."""
        raise NotImplementedError

    def comes_round_in(self, inner: Cycle) -> bool:
        """Whether the next pass may begin in the midst of an inner loop, which is then seen in any of its passes."""
        return False

    def contains(self, var: Var) -> bool:
        return self._is_within(getattr(var, "site", None))

    def _is_within(self, site: Site | None) -> bool:
        return site is not None and site.is_in(self.frame, self.loop)

    def encloses(self, other: Relation) -> bool:
        return (
            other is not self
            and isinstance(other, Cycle)
            and other.site.is_in(self.frame, self.loop)
            and other.loop is not None
        )

    def new_choice(self, data: str) -> Var:
        above = control_flow(self.frame.code).dominator[self.header.number]
        parent = self.loop.parent if self.loop else None
        block = (
            above
            if above is not None and (above.loop is parent or parent is None)
            else parent.header
            if parent
            else self.header
        )
        return unknown(data, Sort.BOOL, Role.OUTSIDE, end_of(self.frame, block))

    def is_free(self, var: Var) -> bool:
        owner = getattr(var, "owner", None)
        if var.role is Role.WIDENED and owner is not None:
            return is_outside(owner, self._is_within if self.contains(var) else None)
        return var.role in (Role.GIVEN, Role.OUTSIDE)

    def guesses(self, var: Var) -> Iterable[Term]:
        return [is_number(var)] if isinstance(var, HeadVariable) and var.aspect == "type" else []

    @cached_property
    def iterations(self) -> Term:  # type: ignore[override]
        if self.loop is not None and self.loop.counter is not None:
            return self._at_head(self.loop.counter)
        target = getattr(self.loop.node, "target", None) if self.loop else None
        var = _Iterations(getattr(target, "id", "").strip("_"), Sort.INT, Role.HEAD)
        var.site, var.loop, var.facts = self.site, self, le(ZERO, var)
        return var

    def _at_head(self, variable: Variable) -> Term:
        return amount(self.e.variable(variable, Site(self.frame, self.header, 0)))

    @property
    def inner(self) -> Sequence[Relation]:  # type: ignore[override]
        return [other for other in self.e.relations.values() if self.encloses(other)]

    @property
    def notes(self) -> Collection[str]:  # type: ignore[override]
        return self.e.notes

    @property
    def length_assumptions(self) -> Collection[Var]:  # type: ignore[override]
        return self.e.length_assumptions

    @property
    def observed(self) -> Sequence[Term]:  # type: ignore[override]
        found = [
            term
            for site, term in self.e.conditions.items()
            if site.frame is self.frame and site.is_in(self.frame, self.loop)
        ]
        return [*found, *map(not_, found)]

    def names(self, rewrite: Rewrite, *, changing: bool) -> Mapping[Term, str]:
        return Naming(self.e, self.memory, self.site, rewrite, changing=changing or self.loop is None).numbers()

    def settings(self, rewrite: Rewrite, fixed: Sequence[Var]) -> Sequence[Setting]:
        return Naming(self.e, self.memory, self.site, rewrite, changing=True).settings()


class LoopRelation(Cycle):
    loop: Loop

    def following(self, read: Callable[[Site], Value | None]) -> Value | None:
        latches = control_flow(self.frame.code).latches.get(self.header, [])
        return merge(self.e, self.frame, latches, self.header, lambda edge: read(end_of(self.frame, edge.source)))

    def _reaches(self, goal: Callable[[Edge], bool | None], on_raise: Term = FALSE) -> Term:
        return reaches(self.e, self.frame, self.header, self.loop.blocks[::-1], goal, on_raise=on_raise)

    @cached_property
    def back(self) -> Term:  # type: ignore[override]
        def goal(edge: Edge) -> bool | None:
            if edge.target is self.header and edge.source.targets:
                return True
            return None if edge.target in self.loop else False

        if not self.e.deep and self.loop is self.e.target and _is_decided_by_its_header(self.loop):
            self.e.has_skipped = True
            return self.counted if self.header in control_flow(self.frame.code).latches else FALSE
        return self._reaches(goal)

    @cached_property
    def counted(self) -> Term:  # type: ignore[override]
        steps = (step for block in self.loop.blocks if block.loop is self.loop for step in block.instructions)
        # A graph has a tick on each edge from the loop's tests into a pass.
        ticks = (Site(self.frame, step.block, step.index) for step in steps if step.op is Op.TICK)
        return or_(*(guard(self.e, tick, self.header) for tick in ticks))

    @cached_property
    def exits(self) -> Term:  # type: ignore[override]
        def goal(edge: Edge) -> bool | None:
            end = edge.source.end
            if edge.target is self.header and edge.source.targets:
                return False
            if end.op is Op.RAISE and (edge.source.handler is None or edge.target not in self.loop):
                return is_deliberate(end)
            if end.op is Op.RETURN:
                return end.data is None or self.loop.name in end.data
            if edge.is_raised and edge.target not in self.loop:
                return self.e.completes(Site(self.frame, edge.source, len(edge.source.instructions) - 2)) is not TRUE
            return None if edge.target in self.loop else True

        found = self._reaches(goal, TRUE)
        # Another thread may write what is shared, and that may be how the loop is meant to end.
        return TRUE if self.back is not FALSE and self.e.reads_shared_state else found

    @cached_property
    def avoided(self) -> Term:  # type: ignore[override]
        """A loop that asks nothing of the outside, and works on data, may well end when that runs out and raises."""
        calls = [step for block in self.loop.blocks for step in block.instructions if step.op in (Op.CALL, Op.DELETE)]
        summaries, targets = self.e.program.summaries, self.e.program.calls.targets
        if self.frame.code.kind == "graph" or any(c.op is Op.CALL and summaries.reaches_outside(c) for c in calls):
            return TRUE
        is_harmless = (not call.args if call.op is Op.DELETE else _consumes_nothing(targets(call)) for call in calls)
        return boolean(all(is_harmless))

    @cached_property
    def side_entry(self) -> Term:  # type: ignore[override]
        return ZERO if self.loop.side_entry is None else self._at_head(self.loop.side_entry)

    @cached_property
    def reach(self) -> Term:  # type: ignore[override]
        """The tests on the way here that are about what the encoding has read."""
        flow, found = control_flow(self.frame.code), list[Term]()
        read = {key.name if isinstance(key := place.key, Variable) else key for _, place in self.e.locations}
        read.update(self.e.named.values())
        block: Block | None = self.header
        for _ in range(limits.ENTRY_BLOCKS):
            if block is None or len(found) == limits.ENTRY_TESTS:
                break
            edges = flow.entries[block.number]
            source = edges[0].source if len(edges) == 1 else None
            if (
                source is not None
                and source.end.op is Op.BRANCH
                and _is_worth_knowing(source.end, read - {"self", None})
            ):
                condition = self.e.condition(self.frame, source)
                found.append(condition if source.targets[0] is block else not_(condition))
            block = flow.dominator[block.number]
        known = and_(*found)
        return TRUE if known is FALSE else known

    @cached_property
    def finished(self) -> Term:  # type: ignore[override]
        """If control gets to the loop, its last pass does not come round."""
        e, entered = self.e, TRUE
        if any(other.comes_round_in(self) for other in list(e.relations.values()) if isinstance(other, Cycle)):
            return TRUE
        if self.frame is not e.root and not (e.target is None or self.site.is_in(e.root, e.target)):
            return TRUE
        for site in Site(self.frame, self.header, 0).chain():
            entered = and_(
                entered, guard(e, site, self._anchor(site) if site.frame is e.root else site.frame.code.blocks[0])
            )
            if site.frame.caller is not None and len(e.callees(site.frame.caller) or ()) != 1:
                return TRUE
        return implies(entered, not_(self.back)) if not self.frame.static else TRUE

    def _anchor(self, site: Site) -> Block | None:
        """Return a block that is surely run, in whatever pass the loop's variables are asked about."""
        flow, target = control_flow(site.frame.code), self.e.target
        outermost = _outermost(
            site.block.loop if site.block.loop is not self.loop or site.frame is not self.frame else self.loop.parent
        )
        if outermost is not None and target is not None and target.header in outermost:
            return outermost.header
        outer = _outermost(target)
        return flow.common_dominator(site.block, outer.header) if outer else site.frame.code.blocks[0]


def _is_decided_by_its_header(loop: Loop) -> bool:
    """Whether a loop is a `for` whose body compares no numbers, so that its other exits cannot lower its bound."""
    tests = (step for block in loop.blocks for step in block.instructions if is_prim(step, *ORDERINGS, "eq", "ne"))
    is_of_numbers = (all(arg.op is not Op.CONST or type(arg.data) is int for arg in test.args) for test in tests)
    return loop.origin == "for" and (len(loop.blocks) > limits.NEIGHBOURING_LOOP or not any(is_of_numbers))


def _consumes_nothing(targets: Targets) -> bool:
    if targets.method in GROWING:
        return True
    if targets.is_certain and not targets.classes:
        steps = (step for code, _ in targets.functions for step in code.instructions)
        return not any(step.op in (Op.CALL, Op.DELETE, Op.RAISE, Op.SUSPEND) for step in steps)
    is_library = bool(targets.externals) and not (targets.functions or targets.classes or targets.is_indirect)
    return is_library and all(effect_of(name) is Effect.READS for name in targets.externals)


def _outermost(loop: Loop | None) -> Loop | None:
    while loop is not None and loop.parent is not None:
        loop = loop.parent
    return loop


def _is_worth_knowing(branch: Instruction, read: set[Hashable]) -> bool:
    """Whether a test is a plain one, of a name that has been read or of the `for` around."""
    steps = list(branch.args)
    for step in steps:
        steps += step.args
        is_expensive = step.op is Op.CALL and str(step.args[0].data) not in ("len", "isinstance")
        if is_expensive or len(steps) > limits.SMALL_FUNCTION:
            return False
    names = (getattr(step.data, "name", step.data) for step in steps if step.op is Op.LOAD)
    return any(is_prim(step, "next") for step in steps) or not read.isdisjoint(names)
