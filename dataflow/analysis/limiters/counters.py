"""Tell whether one test is of a count, a clock or a budget."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from dataflow.analysis.facts import library
from dataflow.analysis.facts.classes import is_constructor
from dataflow.analysis.facts.summaries import data_slice
from dataflow.analysis.ir import Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import base_of, is_attribute, is_prim, users
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.limiters.limiter import Limiter
from dataflow.analysis.limiters.slices import Pass, Source, changes, grows, heap_stores, local_stores
from dataflow.analysis.roles import name_hints
from dataflow.analysis.roles.control_dependence import is_temporary, name_of_place, place_of
from dataflow.analysis.roles.loop_bodies import name_of

_STEPS = ("add", "iadd", "sub", "isub", "mul", "imul", "floordiv", "ifloordiv", "truediv", "itruediv")
_OF_ONE_REPLY = frozenset("completion output tokens cost".split())
_ROUNDING = ("round", "int", "float")
_CLOCKS = frozenset(name.rpartition(".")[2] for name in library.CLOCKS) | {"clock"}


def limiters_in(one: Pass, source: Source) -> list[Limiter]:
    """Return the limiters that a value is itself the test of."""
    step, calls = source
    if is_prim(step, *ORDERINGS, "eq", "ne"):
        if any(is_prim(arg, "mod") or (arg.op is Op.CONST and type(arg.data) not in (int, float)) for arg in step.args):
            return []
        left, right = (one.operands(arg, calls) for arg in step.args)
        ways = (left, right), (right, left)
        found = [limiter for measure, limit in ways for limiter in _measured(one, step, measure, limit)]
        return found or [limiter for measure, limit in ways for limiter in _by_name(one, source, measure, limit)][:1]
    if step.op is Op.LOAD and any(is_prim(user, "truth") for user in users(step)):
        if _is_counted_down(one, step):
            return _counters(one, step, [source])
        if calls and is_attribute(step) and _is_a_latch(step):
            return [Limiter("source", step)]
    is_opaque = not calls and (is_attribute(step) or step.op is Op.CALL)
    return (
        [Limiter("budget", step)]
        if is_opaque and name_hints.tests_a_limit(name_of(step)) and not one.callees(step)
        else []
    )


def _measured(one: Pass, test: Instruction, measure: list[Source], sources: list[Source]) -> list[Limiter]:
    limit = [source.step for source in sources]
    if clocks := [source.step for source in measure if _is_a_clock(source.step)]:
        return [Limiter("clock", test, limit=limit)] if _is_a_deadline(one, test, clocks, limit) else []
    found = _counters(one, test, measure)
    is_trivial = len(limit) == 1 and limit[0].op is Op.CONST and limit[0].data in (0, 1)
    # Against 0 or 1, a count that rises only tells the first pass from the rest.
    if is_trivial and found and (test.code is not one.code or found[0].kind == "length"):
        is_falling = any(is_prim(step, "sub") or _is_counted_down(one, step) for step, _ in measure)
        found = found if is_falling else []
    # A count that runs down has its limit where it starts.
    firsts = (store for step, _ in measure if _is_counted_down(one, step) for store in local_stores(step))
    starts = [source.step for store in firsts if store not in one for source in one.operands(store.args[0])]
    return [replace(limiter, limit=limit, start=starts) for limiter in found]


def _is_a_clock(step: Instruction) -> bool:
    return step.op is Op.CALL and name_of(step).rpartition(".")[2] in _CLOCKS


def _is_a_deadline(one: Pass, test: Instruction, clocks: list[Instruction], limit: list[Instruction]) -> bool:
    """Tell a deadline from the timeout of one request, and from the age of something that is cached."""
    readings = {*clocks, *filter(_is_a_clock, limit)}
    if test.code is one.code:
        return len(readings) < 2 or bool(one.again) or not all(reading in one for reading in readings)
    names = " ".join(map(name_of, limit))
    is_named = name_hints.names_a_time(names) or name_hints.names_a_limit(names)
    return is_named and sum(reading.code is test.code for reading in readings) < 2


def _counters(one: Pass, test: Instruction, measure: list[Source]) -> list[Limiter]:
    steps = [source.step for source in measure]
    is_a_mean = any(is_prim(step, "truediv") for step in steps)
    is_a_length = not is_a_mean and any(map(_is_len, steps))
    found: dict[Hashable, Limiter | None] = {}
    for step in steps:
        place = place_of(step)
        if is_prim(step, "next", "anext") and step.block is one.start:
            made = (name_of(call) for call in data_slice([step]) if call.op is Op.CALL)
            is_an_index = any(name.endswith(("count", "enumerate", "range")) for name in made)
            found[step] = Limiter("count", test) if is_an_index else None
        elif step.op is Op.PARAM and step.code is one.code and one.again:
            found[step] = _depth(one, test, step)
        elif place is not None and place not in found and not is_temporary(place):
            found[place] = _counter(one, test, step) or (_length(one, test, step) if is_a_length else None)
    return list(filter(None, found.values()))


def _counter(one: Pass, test: Instruction, load: Instruction) -> Limiter | None:
    name = name_of_place(place := place_of(load))
    stores = [arm for store in one.stores(load) for arm in _arms(store)]
    is_local = type(place) is Variable and place.storage is Storage.LOCAL
    steps = [store for store in stores if _is_a_step(store, place) and (store in one or not is_local)]
    if not steps or any(map(_is_len, users(load))):
        return None
    resets = [store for store in stores if store.args[-1].op is Op.CONST and not is_constructor(store.code)]
    # A helper that both adds to a count of failures and clears it counts those in a row.
    clearing = {store.code for store in resets} - {one.code}
    is_of_failures = name_hints.counts_failures(name) or (name_hints.counts_attempts(name) and test.code in clearing)
    if clearing and (
        name_hints.names_a_streak(name) or (is_of_failures and clearing & {store.code for store in steps})
    ):
        return None
    moves = [store for store in stores if store in one and store not in resets]
    # Where a step is not seen, or in a loop of its own, each pass is taken to make it.
    is_visible = all(store in one for store in steps) and not name_hints.names_a_cost(name)
    is_visible &= all(map(one.is_direct, moves)) or name_hints.counts_failures(name)
    moving = frozenset(block for store in moves for block in (store.block, *dict(one.switches(store.block))))
    clear = frozenset(store.block for store in resets if store in one)
    return Limiter("count", test, load.text, moving if is_visible else None, clear)


def _depth(one: Pass, test: Instruction, parameter: Instruction) -> Limiter | None:
    """Return the limiter of a parameter that recursive calls step. A call that leaves it out sets it back."""
    own = {call: one.arguments(call, parameter) for call in one.again if name_of(call).endswith(one.code.name)}
    sums = {call: data_slice(values, through_calls=False) for call, values in own.items()}
    stepping = {call.block for call, steps in sums.items() if any(is_prim(step, *_STEPS) for step in steps)}
    if name_hints.names_a_count(parameter.data.name):  # Another function of the cycle may step it.
        stepping |= {call.block for call in one.again if call not in own}
    omitting = frozenset(call.block for call, values in own.items() if not values)
    return Limiter("count", test, parameter.data.name, frozenset(stepping), omitting) if stepping else None


def _length(one: Pass, test: Instruction, container: Instruction) -> Limiter | None:
    place = place_of(container)
    # A set that is given what it has already does not grow.
    growing = [step for step in changes(one.steps, place) if grows(step) and not name_of(step).endswith(".add")]
    if not growing or any(store in one and not grows(store) for store in one.stores(container)):
        return None
    is_visible = type(place) is Variable and all(map(one.is_direct, growing))
    steps = frozenset(step.block for step in growing) if is_visible else None
    return Limiter("length", test, f"len({container.text})", steps)


def _by_name(one: Pass, source: Source, measure: list[Source], sources: list[Source]) -> Iterator[Limiter]:
    """Yield the limiter of a number that unseen code keeps, if the two sides are named as that and its limit are."""
    (test, calls), first, limit = source, measure[0].step, [source.step for source in sources]
    bounds = " ".join(map(_name, limit))
    if not is_prim(test, *ORDERINGS) or name_hints.names_a_context(bounds) or _is_invariant(one, first):
        return
    is_a_limit = name_hints.names_a_limit(bounds)
    if _is_len(first) and is_attribute(first.args[-1]):
        if is_a_limit and _is_given(first.args[-1]) and not calls:
            yield Limiter("length", test, first.text, limit=limit)
        return
    if (
        is_a_limit
        and not calls
        and _is_carried(one, first)
        and name_hints.words(_name(first)) & name_hints.words(bounds)
    ):
        yield Limiter("budget", test, first.text, limit=limit)  # As `decisions` is beside `max_decisions`.
    literal = limit[0].data if limit[0].op is Op.CONST and not calls else None
    for step, within in measure:
        # A helper's own numbers begin again with each call.
        is_kept = (is_attribute(step) and _is_given(step)) if within else step.op in (Op.LOAD, Op.CALL)
        if (
            is_kept
            and not (_is_fixed(step) or _is_of_one_reply(one, step))
            and name_hints.names_what_is_used_up(name := _name(step))
        ):
            is_counted_to = literal is not None and (literal > 1 or name_hints.names_what_is_left(name))
            if is_a_limit or is_counted_to or name_hints.names_a_time(bounds):
                yield Limiter("budget", test, name, limit=limit)


def _is_carried(one: Pass, load: Instruction) -> bool:
    """Whether a pass hands a variable to a call, and gives it what that returns."""
    given = data_slice([store.args[0] for store in local_stores(load) if store in one])
    return any(step.op is Op.CALL and any(arg.data is load.data for arg in step.args[1:]) for step in given)


def _name(value: Instruction) -> str:
    return name_of_place(place_of(value)) if value.op is Op.LOAD and value.data is None else name_of(value)


def _is_len(step: Instruction) -> bool:
    return step.op is Op.CALL and name_of(step) == "len"


def _is_invariant(one: Pass, load: Instruction) -> bool:
    """Whether an attribute is the project's own, and is only ever given constants."""
    stores = one.stores(load) if is_attribute(load) else []
    return bool(stores) and all(store.args[-1].op is Op.CONST for store in stores)


def _is_fixed(load: Instruction) -> bool:
    stores = local_stores(load)
    return bool(stores) and all(store.args[0].op in (Op.CONST, Op.PARAM) for store in stores)


def _is_of_one_reply(one: Pass, value: Instruction) -> bool:
    """Whether a number is about this pass's reply alone. A total may be a run's, and a prompt grows as it goes."""
    base = base_of(value) if is_attribute(value) else None
    results = [] if base is None else [base, *(store.args[0] for store in local_stores(base) if store in one)]
    is_fresh = any(result.op in (Op.CALL, Op.SUSPEND) for result in results)
    return is_fresh and name_hints.words(value.data) <= _OF_ONE_REPLY


def _is_given(load: Instruction) -> bool:
    """Whether an attribute is of something that its function is given, and not of something that it makes."""
    base = base_of(load)
    return base.op is Op.LOAD and all(store.args[0].op is Op.PARAM for store in local_stores(base))


def _is_a_latch(load: Instruction) -> bool:
    """Whether a function sets the flag that it tests, and never clears it, so that it does something once."""
    values = [store.args[-1] for store in heap_stores(load.code).get(load.data, ())]
    return bool(values) and all(value.op is Op.CONST and value.data is True for value in values)


def _is_counted_down(one: Pass, load: Instruction) -> bool:
    return load.op is Op.LOAD and any(is_prim(store.args[-1], "sub", "isub") for store in one.stores(load))


def _arms(store: Instruction) -> list[Instruction]:
    """Return the assignments of each arm of `x = a if test else b`, or else the one that is given."""
    return local_stores(store.args[-1]) if is_temporary(store.args[-1].data) else [store]


def _is_a_step(store: Instruction, place: Hashable | None) -> bool:
    """Whether a place is given a number that is computed from its old one."""
    value = store.args[-1]
    value = value.args[1] if value.op is Op.CALL and value.args[1:] and name_of(value) in _ROUNDING else value
    sums = (step for step in data_slice([value], through_calls=False) if is_prim(step, *_STEPS))
    numeric = [step for step in sums if not any(map(_is_no_number, step.args))]
    return any(place_of(step) == place for step in data_slice(numeric, through_calls=False))


def _is_no_number(value: Instruction) -> bool:
    is_text = is_prim(value, "concat", "format") or (value.op is Op.CONST and type(value.data) is str)
    return is_text or value.op is Op.NEW
