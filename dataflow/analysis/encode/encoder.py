"""The encoder: one rule for each instruction, and the checks that keep its guesses honest."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from dataflow.analysis import limits
from dataflow.analysis.encode import (
    arithmetic,
    attributes,
    calls,
    comparisons,
    completion,
    handlers,
    iteration,
    numbers,
    raising,
    results,
    state_graphs,
    truthiness,
    variables,
)
from dataflow.analysis.encode.encoding import Callee, Encoding, Refinements, Restart
from dataflow.analysis.encode.frames import Frame, Site, end_of, site_of
from dataflow.analysis.encode.loops import Cycle, LoopRelation
from dataflow.analysis.encode.memory import Memory
from dataflow.analysis.encode.models.objects import is_instance
from dataflow.analysis.encode.recursion import Recursion
from dataflow.analysis.encode.values import (
    ABSENT,
    Const,
    Function,
    Head,
    Items,
    Truth,
    Value,
    arms,
    from_term,
    is_set,
    shape_of,
)
from dataflow.analysis.facts.abstract_values import ANYTHING, builtin
from dataflow.analysis.facts.classes import is_receiver
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.summaries import may_be_a_cap
from dataflow.analysis.facts.writers import LENGTH, Field
from dataflow.analysis.ir import ITEM, Block, Code, Instruction, Loop, Op, Variable
from dataflow.analysis.ir.cfg import raiser
from dataflow.analysis.ir.chains import is_attribute, named, users
from dataflow.analysis.ir.channels import is_channel_primitive
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE, ORDERINGS
from dataflow.analysis.logic.relation import Relation, Role
from dataflow.analysis.logic.terms import FALSE, TRUE, ZERO, Sort, Term, add, not_
from dataflow.analysis.proof.system import everything
from dataflow.syntax.known import Known

_TESTS = frozenset({"truth", "is", "eq", "ne", "in"})
_ANY_TESTS = _TESTS | ORDERINGS | {"matches", "is instance"}


class Encoder(Encoding):
    """`cycle` has the functions by way of which a recursive one calls itself."""

    def __init__(
        self,
        program: Program,
        code: Code,
        target: Loop | None,
        refinements: Refinements,
        *,
        deep: bool,
        fast: bool = False,
        cycle: Collection[Code] = (),
    ) -> None:
        super().__init__(program, code, target, refinements, deep=deep, fast=fast)
        self.memory = Memory(
            self, lambda value: numbers.check(self, value), lambda relation: self._cycle(relation).following
        )
        self._cycle_codes = cycle
        self._values: dict[tuple[Frame, Instruction], Value] = {}
        self._depth = 0
        self._checked_heads = 0
        self._unused: list[Head] = []
        self._kept: dict[
            Instruction, Value
        ] = {}  # The parameters that a recursive call is taken to pass on as they are.

    def _cycle(self, relation: Relation) -> Cycle:
        assert isinstance(relation, Cycle)
        return relation

    def relation(self, frame: Frame, loop: Loop | None) -> Cycle:
        if (frame, loop) not in self.relations:
            made = (
                LoopRelation(self, self.memory, frame, loop)
                if loop
                else Recursion(self, self.memory, self._cycle_codes)
            )
            self.relations[frame, loop] = made
        return self._cycle(self.relations[frame, loop])

    def check_guesses(self, relation: Relation | None = None) -> None:
        """Check that each head takes only such values as it was guessed to, and else learn that and start again."""
        is_wrong, is_done = False, False
        unused: list[Head] = []  # Those of which nothing was guessed that has been relied on.
        while not is_done:
            if relation is not None and not is_wrong:
                everything(relation)
            self.heads += [head for head in (*unused, *self._unused) if "amount" in vars(head) and not head.is_length]
            self._unused = [head for head in (*unused, *self._unused) if "amount" not in vars(head)]
            unused.clear()
            is_done = self._checked_heads == len(self.heads) and not self._kept
            while self._checked_heads < len(self.heads):
                head = self.heads[self._checked_heads]
                self._checked_heads += 1
                if head.is_length or (head.shape[:2] == (None, Sort.REAL) and "amount" not in vars(head)):
                    unused.append(head)
                    continue
                shape = head.shape.join(shape_of(numbers.check(self, head.next)))
                if shape != head.shape:
                    self.refinements.shapes[head.key], is_wrong = (
                        shape.join(self.refinements.shapes.get(head.key, shape)),
                        True,
                    )
            while self._kept:
                parameter, given = self._kept.popitem()
                passed = self._recursion.passed(parameter)
                if passed is not None and any(arm is not given for arm in arms(passed)):
                    self.refinements.varying.add(parameter)
                    is_wrong = True
        if is_wrong:
            raise Restart

    @property
    def _recursion(self) -> Recursion:
        found = self.relation(self.root, None)
        assert isinstance(found, Recursion)
        return found

    def value(self, frame: Frame, instruction: Instruction) -> Value:
        found = self._values.get((frame, instruction))
        if found is None:
            if instruction.op is Op.CONST:
                is_known = isinstance(instruction.data, Known)
                found = self.described(instruction.data, instruction) if is_known else Const(instruction.data)
            elif self._depth >= limits.VALUE_DEPTH:
                found = self.widened(site_of(frame, instruction), "the code is too long to follow")
            else:
                self.spend()
                self._depth += 1
                try:
                    found = self._evaluate(site_of(frame, instruction))
                finally:
                    self._depth -= 1
            found = self._values.setdefault((frame, instruction), found)
        return found

    def _evaluate(self, site: Site) -> Value:
        step = site.instruction
        op, data = step.op, step.data
        if op is Op.LOAD:
            if type(data) is Variable:
                return self.variable(data, site)
            if not self.deep and self._is_a_limit_as_written(site):
                return self.widened(site)
            return (
                iteration.subscript(self, site) if data is ITEM else self.attribute(self.operand(site, 0), data, site)
            )
        if op is Op.PRIM:
            return state_graphs.primitive(self, site) if is_channel_primitive(step) else self._primitive(site)
        if op is Op.CALL:
            return (self.is_of_a_state_graph and state_graphs.call(self, site)) or results.result_of_call(self, site)
        if op is Op.PARAM:
            return self._parameter(site)
        if op is Op.NEW:
            return self._new(site)
        if op is Op.CLOSURE:
            return Function(data, site.frame)
        if op is Op.SUSPEND and data == "await":
            return results.result_of_await(self, site)
        if op is Op.CHOOSE:
            return self.symbol(Role.OUTSIDE, site, step, (builtin("bool"),) if data in ("branch", "edge") else ANYTHING)
        return self.widened(site)

    def _is_a_limit_as_written(self, site: Site) -> bool:
        """Whether a load is the one argument of the loop's own `range`, so that its text is the bound."""
        step, loop = site.instruction, self.target
        given = getattr(getattr(loop.node, "iter", None), "args", []) if loop and site.frame is self.root else []
        is_own = len(given) == 1 and given[0] is step.node and step.data is not ITEM and is_receiver(step.args[0])
        is_range = is_own and any(str(call.args[0].data) == "range" for call in users(step))
        return is_range and all(map(is_attribute, named(step.code)[step.data]))

    def _parameter(self, site: Site) -> Value:
        frame, step = site.frame, site.instruction
        if step in frame.arguments:
            given: Value = frame.arguments[step]()
            return given
        found = self.symbol(Role.WIDENED if frame.caller else Role.GIVEN, site if frame.caller else None, step)
        found.label = step.data.name
        if frame is not self.root or not self.is_recursive:
            return found
        if step in self.refinements.varying:
            return self._recursion.head(step, found)
        self._kept[step] = found
        return found

    def _new(self, site: Site) -> Value:
        frame, step = site.frame, site.instruction
        elements = [self.thunk(frame, arg) for arg in step.args]
        if step.data == "tuple":
            return Items(elements)
        found = self.symbol(Role.WIDENED, site, step)
        found.is_fresh = not frame.static
        keys = step.args[::2] if step.data == "dict" else step.args
        is_plain = step.data == "list" or all(key.op is Op.CONST for key in keys)

        def initial(field: Field) -> Value | None:
            if step.data == "dict" and not is_plain and field.kind == "item":
                return self._under_named_keys(site, field)
            if not is_plain or field.kind == "attribute":
                return None
            if field == LENGTH:
                return Const(len(keys) if step.data == "list" else len({key.data for key in keys}))
            if step.data == "dict":
                places = [index for index, key in enumerate(keys) if key.data == field.key]
                return elements[2 * places[-1] + 1]() if places else ABSENT
            is_in = step.data == "list" and type(field.key) is int and -len(keys) <= field.key < len(keys)
            return elements[field.key]() if is_in and type(field.key) is int else None

        found.initial = initial if found.is_fresh else None
        return found

    def _under_named_keys(self, site: Site, field: Field) -> Value | None:
        """Return an item of a dict display whose keys are variables, if those turn out to be constant strings."""
        for index in range(len(site.instruction.args) - 2, -1, -2):
            key = self.operand(site, index)
            if type(key) is not Const or type(key.value) is not str:
                return None
            if key.value == field.key:
                return self.operand(site, index + 1)
        return ABSENT

    def _is_skipped(self, site: Site) -> bool:
        """Whether a test is left unknown: of the heap in a quick encoding, and of a call before the loop in any."""
        step = site.instruction
        if self.is_coarse and self.target is not None and step.data in _ANY_TESTS:
            return not may_be_a_cap(step, self.target)
        if step.data not in _TESTS:
            return False
        if not self.deep:
            return any(map(_is_costly, step.args))
        is_before = site.frame is self.root and self.target is not None and site.block not in self.target
        return (
            is_before
            and step.code.kind != "graph"
            and any(_is_costly(arg) and arg.op is not Op.LOAD for arg in step.args)
        )

    def _primitive(self, site: Site) -> Value:
        step = site.instruction
        name = step.data
        if self._is_skipped(site):
            self.has_skipped = True
            return Truth(self.flag(site, Role.GIVEN if self.deep and site.block.loop is None else Role.WIDENED))
        if name == "truth":
            return from_term(self.truth(self.operand(site, 0), site))
        if name == "not":
            return from_term(not_(is_set(self.operand(site, 0))))
        if name in ORDERINGS or name in ("eq", "ne"):
            return comparisons.comparison(self, site)
        if name in ARITHMETIC or name in IN_PLACE:
            return arithmetic.arithmetic(self, site)
        if name == "done" and step.args[0].data in ("next", "anext"):
            asked = site_of(site.frame, step.args[0])
            stream, done = iteration.stream_of(self, asked)
            return from_term(not_(stream.has_more(done, asked)))
        if name in ("next", "anext"):
            stream, done = iteration.stream_of(self, site)
            return stream.item(done, site)
        return self._rare_primitive(site)

    def _rare_primitive(self, site: Site) -> Value:
        step = site.instruction
        match step.data:
            case "is":
                return from_term(comparisons.identical(self, self.operand(site, 0), self.operand(site, 1), site))
            case "in":
                return from_term(comparisons.contains(self, self.operand(site, 0), self.operand(site, 1), site))
            case "is instance":
                return from_term(is_instance(self, self.operand(site, 0), self.operand(site, 1), site))
            case "neg" | "pos" | "invert":
                return arithmetic.negative(self, site)
            case "unpack":
                return iteration.unpacked(self, site)
            case "caught":
                return handlers.caught(self, site)
            case "matches":
                return from_term(handlers.matches(self, site))
            case "debug":
                return Truth(self.assumption("`assert` statements are run, as they are not under `python -O`"))
            case "import" | "class" | "own class":
                return variables.of_abstract_values(self, self.resolver.abstract_values(step), step)
            case "concat":
                parts = tuple(self.value(site.frame, part) for part in step.args)
                return arithmetic.sized(self, site, "str", lambda: self._total(parts, site), parts)
            case "is sequence" | "is mapping" | "has attribute" | "done":
                return self.derived(site, (self.operand(site, 0),), (builtin("bool"),))
        return self.derived(site, [self.operand(site, 0)] if step.args and self.deep else ())

    def _total(self, parts: Sequence[Value], site: Site) -> Term:
        found = ZERO
        for part in parts:
            found = add(found, arithmetic.length(self, part, site))
        return found

    def read(self, holder: Value, place: Field, site: Site, source: Instruction) -> Value:
        return self.memory.load(holder, place, site, source)

    def variable(self, variable: Variable, site: Site) -> Value:
        return variables.load_variable(self, self.memory, variable, site)

    def attribute(self, owner: Value, name: str, site: Site) -> Value:
        return attributes.load_attribute(self, owner, name, site)

    def described(self, known: Known, source: Instruction) -> Value:
        return variables.described(self, known, source)

    def holder_of(self, frame: Frame, variable: Variable) -> Frame | None:
        return variables.holder_of(self, frame, variable)

    def callees(self, site: Site) -> Sequence[Callee] | None:
        return self.once(("callees", site), lambda: self._callees(site))

    def _callees(self, site: Site) -> Sequence[Callee] | None:
        seeking, self.is_seeking_calls = self.is_seeking_calls, False
        try:
            return calls.callees(self, site)
        finally:
            self.is_seeking_calls = seeking

    def result(self, site: Site) -> Value | None:
        return self.once(("result", site), lambda: results.result(self, site))

    def truth(self, value: Value, site: Site) -> Term:
        return truthiness.truth(self, value, site)

    def completes(self, site: Site) -> Term:
        if type(site.instruction.data) is Variable:
            return TRUE
        return self.once(("completes", site), lambda: completion.completes(self, site))

    def may_raise(self, site: Site) -> bool:
        return self._raises(site) is not FALSE

    def _raises(self, site: Site) -> Term:
        return self.once(("raises", site), lambda: raising.raises(self, site))

    def condition(self, frame: Frame, block: Block) -> Term:
        site = end_of(frame, block)
        if site not in self.conditions:
            if block.handler is not None:
                self.conditions[site] = self._raises(site_of(frame, raiser(block)))
            else:
                self.conditions[site] = is_set(self.value(frame, block.end.args[0]))
        return self.conditions[site]


def _is_costly(operand: Instruction) -> bool:
    """Whether a test is of something on the heap, or of a call's result, that is not plainly a number."""
    if operand.op is Op.CALL:
        return str(operand.args[0].data) not in ("len", "isinstance")
    return operand.op is Op.SUSPEND or (operand.op is Op.LOAD and type(operand.data) is not Variable)
