"""What a function is like, worked out once: whether it may hold a cap, and whether it just fetches an answer.

These choose how closely a call is looked at, and what a witness may rest on. No proof rests on them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator

from functools import partial

from dataflow.analysis import limits
from dataflow.analysis.facts import library
from dataflow.analysis.facts.calls import Calls
from dataflow.analysis.facts.classes import decorators
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.ir import Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, per_code, returns, users
from dataflow.analysis.ir.ops import ORDERINGS

_STEPS = ("add", "iadd", "sub", "isub")


class Summaries:
    def __init__(self, resolver: Resolver, calls: Calls) -> None:
        self._resolver, self._calls = resolver, calls
        self._known: dict[Hashable, bool] = {}
        self._callees: dict[Code, list[Code]] = {}

    def may_count(self, code: Code, depth: int = limits.SUMMARY_DEPTH) -> bool:
        """Whether its result may turn on a count: it compares a number that outlives it, or is given, with a limit."""
        return self._once(
            ("counts", code, depth),
            lambda: (
                any(self._is_a_limit(test) for test in _tests(code))
                or (depth > 0 and any(self.may_count(callee, depth - 1) for callee in self._deciders(code)))
            ),
        )

    def may_raise_at_a_cap(self, code: Code, depth: int = limits.SUMMARY_DEPTH) -> bool:
        def work() -> bool:
            if (_raises(code) or self._exits(code)) and (self.may_count(code, 1) or self._tests_a_flag(code)):
                return True
            return depth > 0 and any(self.may_raise_at_a_cap(callee, depth - 1) for callee in self.callees(code))

        return self._once(("raises", code, depth), work)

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
            return all(thing.kind == "param" for thing in self._resolver.things(call.args[0])) or is_attribute(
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
        things = self._resolver.things(call.args[0])
        return (thing.of for thing in things if thing.kind in ("function", "method") and thing.of.kind == "function")

    def _deciders(self, code: Code) -> Iterator[Code]:
        """Yield the functions and properties whose results it tests or returns."""
        wanted = [*returns(code), *(block.end.args[0] for block in code.blocks if block.end.op is Op.BRANCH)]
        for step in data_slice(wanted, through_calls=False):
            if step.op is Op.CALL:
                yield from self._plain(step)
            elif is_attribute(step):
                for owner in self._resolver.things(step.args[0]):
                    members = self._resolver.lookup_code(owner, step.data) if owner.kind == "instance" else ()
                    yield from (member.of for member in members if member.kind == "getter")

    def _is_a_limit(self, test: Instruction) -> bool:
        sources = [list(data_slice([side], through_calls=False)) for side in test.args]
        if any(step.op is Op.LOAD and self._is_stepped(step) for side in sources for step in side):
            return True
        if test.data not in ORDERINGS:
            return False
        is_given = [
            any(step.op is Op.PARAM for step in side) and all(s.op is not Op.CALL for s in side) for side in sources
        ]
        is_literal = [side.op is Op.CONST and side.data in (0, 1) for side in test.args]
        is_direct = [any(step.op is Op.PARAM for step in side) and not any(map(is_attribute, side)) for side in sources]
        is_length = [any(self._is_kept_length(step) for step in side) for side in sources]
        return not any(is_literal) and (
            (any(is_direct) and all(g or _is_fixed(a) for g, a in zip(is_given, test.args, strict=True)))
            or any(is_length)
        )

    def _is_kept_length(self, step: Instruction) -> bool:
        is_len = step.op is Op.CALL and getattr(step.args[0].data, "name", "") == "len" and len(step.args) == 2
        return is_len and is_attribute(step.args[1])

    def _is_stepped(self, load: Instruction) -> bool:
        """Whether some code adds to the attribute, item or shared variable that is loaded."""
        place, uses = load.data, self._resolver.uses
        if type(place) is Variable:
            stores = uses.assignments(place) if place.storage in (Storage.CELL, Storage.GLOBAL) else []
        elif place is None:
            return load.args[1].op is Op.CONST and any(s.op is Op.PARAM for s in data_slice([load.args[0]]))
        else:
            stores = [store.instruction for store in uses.stores(place)]
        return any(store.op is Op.STORE and is_prim(store.args[-1], *_STEPS) for store in stores)

    def _tests_a_flag(self, code: Code) -> bool:
        """Whether it tests the truth of something that is stepped, as `if not self.left` does."""
        tested = (step.args[0] for step in code.instructions if is_prim(step, "truth"))
        return any(value.op is Op.LOAD and value.data is not None and self._is_stepped(value) for value in tested)

    def _exits(self, code: Code) -> bool:
        callees = (step.args[0] for step in code.instructions if step.op is Op.CALL)
        named = (callee for callee in callees if "exit" in str(callee.data))
        return any(thing.of in library.EXITS for callee in named for thing in self._resolver.things(callee))

    def _once(self, key: Hashable, work: Callable[[], bool]) -> bool:
        if key not in self._known:
            self._known[key] = False
            self._known[key] = work()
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


def _is_fixed(value: Instruction) -> bool:
    return all(step.op in (Op.CONST, Op.LOAD, Op.PARAM, Op.PRIM) for step in data_slice([value], through_calls=False))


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
def _tests(code: Code) -> list[Instruction]:
    tests = (step for step in code.instructions if is_prim(step, *ORDERINGS, "eq", "ne"))
    return [t for t in tests if not any(arg.op is Op.CONST and not isinstance(arg.data, int | float) for arg in t.args)]


@per_code
def _raises(code: Code) -> bool:
    return any(is_deliberate(block.end) for block in code.blocks if block.end.op is Op.RAISE)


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
