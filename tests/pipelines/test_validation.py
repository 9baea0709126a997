import functools

import pytest

from dataflow import (
    DataflowError,
    ForLoopPipeline,
    IfElsePipeline,
    PipelineBase,
    SequentialPipeline,
    SwitchPipeline,
    Topology,
    WhileLoopPipeline,
)


class Judge:
    def __call__(self, x):
        return False

    def decide(self, i, x):
        return i < 1


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: SequentialPipeline([str, None]), "operators[1] is None, which is not callable"),
        (lambda: SequentialPipeline([str, [str]]), "Wrap a nested list in a SequentialPipeline"),
        (lambda: ForLoopPipeline({"text": ""}, 3), "not the result of calling it"),
        (lambda: WhileLoopPipeline("writer"), "loop_body_operators is 'writer' (str), which is not callable"),
        (lambda: ForLoopPipeline(str, 3, on_max_loop=4), "on_max_loop is 4 (int)"),
        (lambda: IfElsePipeline(bool, str, None), "else_body_operators is None"),
        (lambda: SwitchPipeline(str, {"k": 1}), "case_operators['k'] is 1 (int)"),
        (lambda: SwitchPipeline(str, [str]), "Give a mapping"),
        (lambda: Topology().add("a", 1), "node 'a' is 1 (int)"),
        (lambda: WhileLoopPipeline(str, lambda x: True), "lambda i, x: ..."),
        (lambda: WhileLoopPipeline(str, Judge()), "called with (i, x), and `Judge` cannot be"),
        (lambda: WhileLoopPipeline(str, lambda i, x, *, cap: True), "called with (i, x)"),
        (lambda: WhileLoopPipeline(str, True), "True (bool) is not callable"),
        (lambda: ForLoopPipeline(str, 3, lambda i, x: True), "break_func is called with (x)"),
        (lambda: SequentialPipeline([str], name=3), "name must be a string"),
        (lambda: PipelineBase()(), "define its `__call__(self, x)`"),
    ],
)
def test_a_mistake_is_raised_where_it_is_made_with_its_place_and_mend(make, words):
    with pytest.raises(TypeError) as caught:
        make()
    assert isinstance(caught.value, DataflowError)
    assert words in str(caught.value)
    assert f"{__file__}:{make.__code__.co_firstlineno}" in str(caught.value)


@pytest.mark.parametrize(
    "guard",
    [
        lambda *args: args[0] < 1,
        lambda i, x, cap=1: i < cap,
        lambda i, x, *, cap=1: i < cap,
        functools.partial(lambda cap, i, x: i < cap, 1),
        Judge().decide,
    ],
)
def test_any_guard_that_can_take_i_and_x_is_accepted(guard):
    assert WhileLoopPipeline(lambda x: x + 1, guard)(0) == 1


def test_a_mistake_made_after_construction_is_found_before_anything_runs():
    calls = []
    loop = ForLoopPipeline(str, 1)
    loop.loop_body_operators = None
    with pytest.raises(TypeError, match="loop_body_operators is None"):
        SequentialPipeline([calls.append, loop])()
    assert calls == []
