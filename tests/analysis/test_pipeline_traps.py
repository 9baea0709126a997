"""Pipelines that never end, in ways that are easy to miss. Each is run to a step cap, then checked."""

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
