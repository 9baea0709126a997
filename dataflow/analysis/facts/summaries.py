"""What a function is like, worked out once: whether it may hold a cap, and whether it just fetches an answer.

These choose how closely a call is looked at, and what a witness may rest on. No proof rests on them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import islice

from dataflow.analysis import limits
from dataflow.analysis.facts import library
from dataflow.analysis.facts.calls import Calls
from dataflow.analysis.facts.classes import decorators
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.ir import Block, Code, Instruction, Loop, Op, Storage, Variable
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, named, per_code, returns, users
from dataflow.analysis.ir.ops import ORDERINGS

_STEPS = ("add", "iadd", "sub", "isub")


class Summaries:
    def __init__(self, resolver: Resolver, calls: Calls) -> None:
        self._resolver, self._calls = resolver, calls
        self._known: dict[Hashable, bool] = {}
        self._callees: dict[Code, list[Code]] = {}

    def may_count(self, code: Code, depth: int = limits.SUMMARY_DEPTH) -> bool:
        """Whether its result may turn on a count that outlives it."""
        return self._once(
            ("counts", code, depth),
            lambda: (
                self.tests_a_count(code)
                or (
                    depth > 0
                    and any(
                        self.may_count(callee, depth - 1) for callee in self._control_dependencies(code, returns(code))
                    )
                )
            ),
        )

    def tests_a_count(self, code: Code) -> bool:
        return self._once(("tests", code), lambda: any(self._is_a_count(test) for test in _tests(code)))

    def orders_a_parameter(self, code: Code, depth: int = 1) -> bool:
        """Whether it compares a number that it is given with a limit, or hands one to a function that does."""

        def work() -> bool:
            if any(map(_is_of_a_parameter, _tests(code))):
                return True
            calls = (
                step for step in code.instructions if step.op is Op.CALL and any(map(_is_a_parameter, step.args[1:]))
            )
            return depth > 0 and any(
                self.orders_a_parameter(one, depth - 1) for call in calls for one in self._plain(call)
            )

        return self._once(("orders", code, depth), work)

    def may_raise_at_a_cap(self, code: Code, is_told: bool = False, depth: int = limits.SUMMARY_DEPTH) -> bool:
        """`is_told` says that it is handed a count."""

        def work() -> bool:
            tests = _before_raising(code, self._exits(code))
            steps = list(data_slice(tests, through_calls=False))
            if any(self._is_a_count(s) or (is_told and _is_of_a_parameter(s)) for s in steps if s in _tests(code)):
                return True
            if any(
                self.may_count(one, 1) or (is_told and self.orders_a_parameter(one))
                for one in self._control_dependencies(code, tests, branches=False)
            ):
                return True
            callees = self.callees(code) if depth > 0 else ()
            return any(
                self.may_raise_at_a_cap(one, is_told and depth == limits.SUMMARY_DEPTH, depth - 1) for one in callees
            )

        return self._once(("raises", code, is_told, depth), work)

    def passes_on_state(self, code: Code) -> bool:
        """Whether it returns what it is given, a copy of that, or a number that it steps."""
        return self._once(("passes", code), lambda: any(map(_passes_on_state, returns(code))))

    def answers(self, code: Code, depth: int = limits.SUMMARY_DEPTH) -> bool:
        """Whether it returns an outside answer, perhaps parsed or wrapped, and nothing that its caller counts with."""

        def work() -> bool:
            if is_abstract(code):
                return True
            results = [
                *returns(code),
                *(s.args[0] for s in code.instructions if s.op is Op.SUSPEND and s.data != "await"),
            ]
            if any(_passes_on_state(value) for value in results):
                return False
            return any(step.op is Op.CALL and self.is_answer(step, depth - 1) for step in data_slice(results))

        return self._once(("answers", code, depth), work)

    def is_answer(self, call: Instruction, depth: int = limits.SUMMARY_DEPTH) -> bool:
        targets = self._calls.targets(call)
        if any(map(library.is_outside, targets.externals)):
            return True
        if targets.method and targets.method not in library.READING | library.MUTATING:
            return True
        if targets.is_indirect and not targets.functions:
            return all(aval.kind == "param" for aval in self._resolver.abstract_values(call.args[0])) or is_attribute(
                call.args[0]
            )
        return depth >= 0 and not targets.classes and any(self.answers(code, depth) for code, _ in targets.functions)

    def reaches_outside(self, call: Instruction, depth: int = limits.SUMMARY_DEPTH) -> bool:
        """Whether a call may fail because of something outside the program."""

        def within(code: Code) -> bool:
            calls = (step for step in code.instructions if step.op is Op.CALL)
            return is_abstract(code) or any(self.reaches_outside(inner, depth - 1) for inner in calls)

        codes = [code for code, _ in self._calls.targets(call).functions][: limits.INLINE_TARGETS] if depth else []
        return self.is_answer(call, -1) or any(self._once(("outside", c, depth), partial(within, c)) for c in codes)

    def callees(self, code: Code) -> list[Code]:
        """Return the functions that it plainly calls."""
        if code not in self._callees:
            calls = (step for step in code.instructions if step.op is Op.CALL)
            self._callees[code] = list(dict.fromkeys(callee for call in calls for callee in self._plain(call)))
        return self._callees[code]

    def _plain(self, call: Instruction) -> Iterator[Code]:
        avals = self._resolver.abstract_values(call.args[0])
        return (aval.of for aval in avals if aval.kind in ("function", "method") and aval.of.kind == "function")

    def _control_dependencies(self, code: Code, values: list[Instruction], *, branches: bool = True) -> Iterator[Code]:
        """Yield the functions and properties that some values, or its branches, are computed from."""
        tested = (block.end.args[0] for block in code.blocks if block.end.op is Op.BRANCH and branches)
        for step in data_slice([*values, *tested], through_calls=False):
            if step.op is Op.CALL:
                yield from self._plain(step)
            elif is_attribute(step):
                for owner in self._resolver.abstract_values(step.args[0]):
                    members = self._resolver.lookup_code(owner, step.data) if owner.kind == "instance" else ()
                    yield from (member.of for member in members if member.kind == "getter")

    def _is_a_count(self, test: Instruction) -> bool:
        if test.data == "truth":
            return is_attribute(test.args[0]) and self._is_stepped(test.args[0], ("sub", "isub"))
        steps = list(data_slice(list(test.args), through_calls=False))
        if any(step.op is Op.LOAD and self._is_stepped(step, _STEPS) for step in steps):
            return True
        is_literal = any(side.op is Op.CONST and side.data in (0, 1) for side in test.args)
        is_small = len(test.code.instructions) <= limits.SMALL_FUNCTION
        return is_small and test.data in ORDERINGS and not is_literal and any(map(self._is_kept_length, steps))

    def _is_kept_length(self, step: Instruction) -> bool:
        is_len = step.op is Op.CALL and getattr(step.args[0].data, "name", "") == "len" and len(step.args) == 2
        return is_len and is_attribute(step.args[1])

    def _is_stepped(self, load: Instruction, steps: tuple[str, ...]) -> bool:
        """Whether some code adds to the attribute, item or shared variable that is loaded."""
        place, resolver = load.data, self._resolver
        if place is None:
            is_named = load.args[1].op is Op.CONST and type(load.args[1].data) is str
            return is_named and len(load.code.instructions) <= limits.SMALL_FUNCTION
        if type(place) is Variable:
            is_shared = place.storage is Storage.GLOBAL or (
                place.storage is Storage.CELL and place.owner is not load.code
            )
            stores = resolver.uses.assignments(place) if is_shared else []
            return any(store.op is Op.STORE and is_prim(store.args[-1], *steps) for store in stores)
        written = resolver.attribute_accesses.stores(place, resolver.abstract_values(load.args[0]))
        found = (store for store in written if store.value and is_prim(store.value, *steps))
        return any(
            resolver.classes.may_meet(
                resolver.abstract_values(one.instruction.args[0]), resolver.abstract_values(load.args[0])
            )
            for one in found
        )

    def _exits(self, code: Code) -> list[Block]:
        calls = (step for step in code.instructions if step.op is Op.CALL and str(step.args[0].data).endswith("exit"))
        return [
            call.block
            for call in calls
            if any(t.of in library.EXITS for t in self._resolver.abstract_values(call.args[0]))
        ]

    def _once(self, key: Hashable, work: Callable[[], bool]) -> bool:
        if key not in self._known:
            self._known[key] = False
            try:
                found = work()
            finally:
                del self._known[key]
            self._known[key] = found
        return self._known[key]


def data_slice(values: list[Instruction], *, through_calls: bool = True) -> Iterator[Instruction]:
    """Yield the instructions of one function that some values are computed from, whatever the order."""
    seen = dict.fromkeys(values)
    queue = list(seen)
    for step in queue:
        yield step
        sources = list(step.args) if through_calls or step.op is not Op.CALL else []
        if step.op is Op.LOAD and type(step.data) is Variable and step.data.owner is step.code and step.code.parent:
            touching = accesses(step.code)[step.data]
            sources += [store.args[0] for store in touching if store.op is Op.STORE]
            sources += [value for load in touching if through_calls for value in _put_into(load)]
        elif step.op is Op.NEW and through_calls:
            sources += _put_into(step)
        for source in sources:
            if source not in seen:
                seen[source] = None
                queue.append(source)


def _put_into(container: Instruction) -> Iterator[Instruction]:
    for user in users(container):
        if is_prim(user, "append", "extend", "merge") or (user.op is Op.STORE and user.args[0] is container):
            yield user.args[-1]
        elif is_attribute(user) and user.data in library.GROWING:
            yield from (value for call in users(user) for value in call.args[1:])


def _is_a_parameter(value: Instruction) -> bool:
    steps = list(data_slice([value], through_calls=False))
    return any(step.op is Op.PARAM for step in steps) and not any(s.op is Op.CALL or is_attribute(s) for s in steps)


def _is_of_a_parameter(test: Instruction) -> bool:
    """Against 0 or 1, as in `attempt > 1`, a count only picks a message or a delay."""
    is_literal = any(side.op is Op.CONST and side.data == 1 for side in test.args)
    return test.data != "truth" and not is_literal and any(map(_is_a_parameter, test.args))


def _before_raising(code: Code, exits: list[Block]) -> list[Instruction]:
    """Return the last few tests on the way to each `raise` that is written in a function."""
    ends = [block for block in code.blocks if block.end.op is Op.RAISE and is_deliberate(block.end)] + exits
    found = []
    for start in ends:
        flow, tests = control_flow(code), 0
        block = flow.dominator[start.number]
        while block is not None and tests < limits.TESTS_BEFORE_RAISE:
            if block.end.op is Op.BRANCH:
                found.append(block.end.args[0])
                tests += 1
            block = flow.dominator[block.number]
    return found


def _passes_on_state(result: Instruction) -> bool:
    """Whether a result is a parameter, a copy of one, or holds a number that is stepped."""
    for step in data_slice([result], through_calls=False):
        if is_prim(step, *_STEPS) and any(arg.op is Op.CONST and type(arg.data) is int for arg in step.args):
            return True
    seen = [result]
    for step in seen:
        if step.op is Op.PARAM:
            return True
        if step.op is Op.LOAD and type(step.data) is Variable and step.data.owner is step.code:
            sources = [store.args[0] for store in accesses(step.code)[step.data] if store.op is Op.STORE]
        else:
            sources = [user.args[1] for user in users(step) if is_prim(user, "merge")] if step.op is Op.NEW else []
        seen += [source for source in sources if source not in seen]
    return False


@per_code
def _tests(code: Code) -> dict[Instruction, None]:
    """The comparisons that may be of numbers, and the tests of truth."""
    tests = (step for step in code.instructions if is_prim(step, *ORDERINGS, "eq", "ne", "truth"))
    return {t: None for t in tests if not any(a.op is Op.CONST and not isinstance(a.data, int | float) for a in t.args)}


def is_deliberate(statement: Instruction) -> bool:
    """Whether a `RAISE` was written, and is not an exception going on past a handler or a `finally`."""
    return type(statement.node).__name__ in ("Raise", "Assert") or statement.code.kind == "graph"


@per_code
def is_abstract(code: Code) -> bool:
    """Whether a method stands for its overrides."""
    if "abstractmethod" in decorators(code):
        return True
    first = next(block for block in code.blocks if block.end.op is not Op.JUMP)
    names = (getattr(step.data, "name", "") for step in first.instructions)
    return first.end.op is Op.RAISE and "NotImplementedError" in names


def is_a_count(value: Instruction) -> bool:
    """Whether a value is computed from something that its function steps."""
    steps = islice(data_slice([value], through_calls=False), limits.SMALL_FUNCTION)
    return any(is_prim(step, *_STEPS) and any(type(arg.data) is int for arg in step.args) for step in steps)


def may_be_a_cap(test: Instruction, loop: Loop) -> bool:
    """Whether a test is in a loop's own head, or is of a count or of a local flag."""
    if test.position is not None and loop.node.lineno <= test.position.line < loop.node.body[0].lineno:
        return True
    if test.data == "truth":
        variable = test.args[0].data
        stores = accesses(test.code)[variable] if type(variable) is Variable else []
        values = [store.args[0] for store in stores if store.op is Op.STORE]
        return bool(values) and all(value.op is Op.CONST or is_prim(value, *ORDERINGS) for value in values)
    return test.data in (*ORDERINGS, "eq", "ne") and any(
        is_a_count(side) or _is_stepped_in(side, loop) for side in test.args
    )


def _is_stepped_in(value: Instruction, loop: Loop) -> bool:
    stores = named(value.code).get(value.data, ()) if is_attribute(value) else ()
    return any(store.op is Op.STORE and store.block in loop and is_prim(store.args[-1], *_STEPS) for store in stores)
