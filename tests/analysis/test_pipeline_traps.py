"""Pipelines that never end, in ways that are easy to miss. Each is run to a step cap, then checked."""

import collections
import copy
import decimal
import functools
import itertools
import math

import pytest

import dataflow
from dataflow import MapPipeline, ParallelPipeline, SequentialPipeline, WhileLoopPipeline

CALLS = []


class Stop(BaseException):
    pass


_cap = {"CALLS": CALLS, "Stop": Stop}
# The step cap has no source, or the checker would (rightly) count it as the loop's bound.
exec("def tick():\n    CALLS.append(1)\n    if len(CALLS) >= 200: raise Stop", _cap)
tick = _cap["tick"]


def work(x):
    tick()
    return x


def zero(x):
    return {"n": 0}


def bump(x):
    x["n"] += 1
    return x


def reset(x):
    x["n"] = 0
    return x


def below(i, x):
    return x["n"] < 3


def counted(*body):
    return SequentialPipeline([zero, WhileLoopPipeline([work, bump, *body], below)])


def parallel_shared():
    return counted(ParallelPipeline([reset], lambda x, r: x, copy=None))


def map_items_hold_x():
    return counted(MapPipeline(reset, lambda x: [x], lambda x, r: x, copy=None))


def parallel_lambda():
    return counted(ParallelPipeline([lambda x: x.update(n=0)], lambda x, r: x, copy=None))


def list_two_closures():
    todo = [1]

    def mk(z):
        def add(x):
            z.append(1)
            return x

        return add

    return WhileLoopPipeline([work, mk(todo)], lambda i, x: i < len(todo))


def bound_append():
    todo = [1]
    return WhileLoopPipeline([work, todo.append], lambda i, x: i < len(todo))


def bound_update():
    cfg = {"n": 0}

    def up(x):
        cfg["n"] += 1
        return {"n": 0}

    return WhileLoopPipeline([work, up, cfg.update], lambda i, x: cfg["n"] < 3)


def by_hand_run():
    inner = SequentialPipeline([reset])

    def fire(x):
        dataflow.run(inner, x)
        return x

    return counted(fire)


def by_hand_functional():
    def fire(x):
        dataflow.sequentialpipeline([reset], x)
        return x

    return counted(fire)


def callable_object_holds_list():
    todo = [1]

    class Add:
        def __init__(self, z):
            self.z = z

        def __call__(self, x):
            self.z.append(1)
            return x

    return WhileLoopPipeline([work, Add(todo)], lambda i, x: i < len(todo))


def replaced_method():
    class Meter:
        def __init__(self):
            self.n = 0

        def count(self):
            self.n += 1

        def __call__(self, x):
            self.count()
            return x

    meter = Meter()
    meter.count = lambda: None
    return WhileLoopPipeline([work, meter], lambda i, x: meter.n < 3)


def class_method_of_a_subclass():
    class Policy:
        @classmethod
        def limit(cls, i):
            return 3

        @classmethod
        def allows(cls, i, x):
            return i < cls.limit(i)

    class Patient(Policy):
        @classmethod
        def limit(cls, i):
            return i + 1

    return WhileLoopPipeline(work, Patient.allows)


def difference_of_sets():
    start = lambda x: {"wanted": set(str(x)), "found": set()}  # noqa: E731
    return SequentialPipeline([start, WhileLoopPipeline(work, lambda i, x: len(x["wanted"] - x["found"]) > 0)])


def limit_on_a_function():
    def extend(x):
        extend.limit += 1

    extend.limit = 3
    return WhileLoopPipeline([work, extend], lambda i, x: i < extend.limit)


def suspended_generator():
    todo = [1]

    def feed(queue):
        while True:
            yield queue.append(1)

    feeder = feed(todo)
    return WhileLoopPipeline([work, lambda x: next(feeder)], lambda i, x: i < len(todo))


def partial_holds_list():
    todo = [1]

    def push(queue, x):
        queue.append(1)

    submit = functools.partial(push, todo)

    def relay(x):
        return submit(x)

    return WhileLoopPipeline([work, relay], lambda i, x: i < len(todo))


def cached_operator():
    seen = {"n": 0}

    @functools.cache
    def count(x):
        seen["n"] += 1

    return WhileLoopPipeline([work, count], lambda i, x: seen["n"] < 3)


def ring_buffer():
    recent = collections.deque(maxlen=2)
    return WhileLoopPipeline([work, lambda x: recent.append(x)], lambda i, x: len(recent) < 3)


def limit_is_nan():
    limit = math.nan
    return WhileLoopPipeline(work, lambda i, x: not i >= limit)


def limit_is_a_decimal_infinity():
    limit = decimal.Decimal("Infinity")
    return WhileLoopPipeline(work, lambda i, x: i < limit)


def limit_has_its_own_order():
    class Unlimited(int):
        def __gt__(self, other):
            return True

    limit = Unlimited(3)
    return WhileLoopPipeline(work, lambda i, x: i < limit)


def step_writes_back_the_old_count():
    return counted(dataflow.Step(work, input=dict, output=lambda x, result: {**result, "n": x["n"] - 1}))


def retried_step_gives_back_twice():
    tries = itertools.cycle([0, 1])

    def refund(x):
        x["n"] -= 1
        return 1 // next(tries) and x

    return counted(bump, dataflow.Step(refund, retries=1))


def shallow_copies_share_a_list():
    start = lambda x: {"todo": [1]}  # noqa: E731
    branches = ParallelPipeline([lambda x: x["todo"].append(1)], lambda x, r: x, copy=copy.copy)
    return SequentialPipeline([start, WhileLoopPipeline([work, branches], lambda i, x: i < len(x["todo"]))])


@pytest.mark.parametrize(
    "make",
    [
        parallel_shared,
        map_items_hold_x,
        parallel_lambda,
        list_two_closures,
        bound_append,
        bound_update,
        by_hand_run,
        by_hand_functional,
        callable_object_holds_list,
        replaced_method,
        class_method_of_a_subclass,
        difference_of_sets,
        limit_on_a_function,
        suspended_generator,
        partial_holds_list,
        cached_operator,
        ring_buffer,
        limit_is_nan,
        limit_is_a_decimal_infinity,
        limit_has_its_own_order,
        step_writes_back_the_old_count,
        retried_step_gives_back_twice,
        shallow_copies_share_a_list,
    ],
)
def test_an_endless_loop_is_not_proved(make):
    CALLS.clear()
    with pytest.raises(Stop):
        make()(None)
    CALLS.clear()
    report = dataflow.check(make())
    assert report.loops[0].verdict in ("unbounded", "infinite", "unknown")
    assert report.calls["work"] is None
