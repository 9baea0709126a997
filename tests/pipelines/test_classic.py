import pytest

import dataflow
from dataflow import pipelines
from dataflow.pipelines import (
    ForLoopPipeline,
    IfElsePipeline,
    PipelineBase,
    SequentialPipeline,
    SwitchPipeline,
    WhileLoopPipeline,
    placeholder,
)


def put(letter):
    return lambda x: (x or "") + letter


a, b, c = map(put, "abc")

# Each class's parameters by name, an input, and the result.
MEANINGS = [
    (SequentialPipeline, {"operators": [a, b, c]}, ">", ">abc"),
    (SequentialPipeline, {"operators": (a,)}, None, "a"),
    (IfElsePipeline, {"condition_func": len, "if_body_operators": [a, b], "else_body_operators": c}, ">", ">ab"),
    (IfElsePipeline, {"condition_func": len, "if_body_operators": a, "else_body_operators": [b, c]}, "", "bc"),
    (IfElsePipeline, {"condition_func": len, "if_body_operators": a}, "", ""),
    (SwitchPipeline, {"condition_func": len, "case_operators": {0: a, 1: [b, c]}}, ">", ">bc"),
    (SwitchPipeline, {"condition_func": len, "case_operators": {0: a}, "default_operators": c}, ">", ">c"),
    (SwitchPipeline, {"condition_func": len, "case_operators": {}}, ">", ">"),
    (SwitchPipeline, {"condition_func": placeholder, "case_operators": {None: a}}, None, "a"),
    (ForLoopPipeline, {"loop_body_operators": [a, b], "max_loop": 3}, "", "ababab"),
    (ForLoopPipeline, {"loop_body_operators": a, "max_loop": 0}, ">", ">"),
    (ForLoopPipeline, {"loop_body_operators": a, "max_loop": -1}, ">", ">"),
    (ForLoopPipeline, {"loop_body_operators": a, "max_loop": 9, "break_func": lambda x: x == "aa"}, "", "aa"),
    (ForLoopPipeline, {"loop_body_operators": a, "max_loop": 9, "break_func": lambda x: True}, "", "a"),
    (WhileLoopPipeline, {"loop_body_operators": [a, b], "condition_func": lambda i, x: i < 2}, "", "abab"),
    (WhileLoopPipeline, {"loop_body_operators": a, "condition_func": lambda i, x: len(x) < 3}, ">", ">aa"),
    (WhileLoopPipeline, {"loop_body_operators": a}, ">", ">"),
]


@pytest.mark.parametrize(("cls", "parameters", "x", "expected"), MEANINGS)
def test_a_class_and_its_function_form(cls, parameters, x, expected):
    function = getattr(pipelines, cls.__name__.lower())
    assert cls(**parameters)(x) == expected
    assert cls(*parameters.values(), name="named")(x) == expected
    assert function(**parameters, x=x) == expected


def test_x_comes_last_in_a_function_form_and_is_none_by_default():
    assert pipelines.sequentialpipeline([a], ">") == ">a"
    assert pipelines.ifelsepipeline(len, a, b, ">") == ">a"
    assert pipelines.switchpipeline(len, {}, b, ">") == ">b"
    assert pipelines.forlooppipeline(a, 2, len, ">") == ">a"
    assert pipelines.whilelooppipeline(a, lambda i, x: i < 1, ">") == ">a"
    assert pipelines.sequentialpipeline([repr]) == SequentialPipeline([repr])() == "None"


def test_the_module_paths_of_agentscope_exist():
    from dataflow.pipelines.functional import whilelooppipeline
    from dataflow.pipelines.pipeline import WhileLoopPipeline

    assert (whilelooppipeline, WhileLoopPipeline) == (dataflow.whilelooppipeline, dataflow.WhileLoopPipeline)


def test_guards_are_asked_before_a_while_pass_and_after_a_for_pass():
    asked = []
    WhileLoopPipeline(a, lambda i, x: asked.append((i, x)) or i < 2)("")
    ForLoopPipeline(b, 2, asked.append)("")
    assert asked == [(0, ""), (1, "a"), (2, "aa"), "b", "bb"]


def test_a_while_loop_has_no_hidden_limit():
    assert WhileLoopPipeline(lambda x: x + 1, lambda i, x: i < 50_000)(0) == 50_000


def test_max_loop_is_tested_before_the_condition():
    asked = []
    assert WhileLoopPipeline(a, lambda i, x: asked.append(i) or True, max_loop=2)("") == "aa"
    assert asked == [0, 1]


@pytest.mark.parametrize(
    ("cls", "parameters", "value", "passes", "reason"),
    [
        (ForLoopPipeline, {"max_loop": 2}, "aac", 2, "max_loop"),
        (ForLoopPipeline, {"max_loop": 0}, "c", 0, "max_loop"),
        (ForLoopPipeline, {"max_loop": 2, "break_func": lambda x: x == "aa"}, "aa", 2, "break"),
        (WhileLoopPipeline, {"max_loop": 2, "condition_func": lambda i, x: i < 1}, "a", 1, "condition"),
        (WhileLoopPipeline, {"max_loop": 2, "condition_func": lambda i, x: i < 2}, "aac", 2, "max_loop"),
        (WhileLoopPipeline, {"max_loop": 0, "condition_func": lambda i, x: True}, "c", 0, "max_loop"),
    ],
)
def test_on_max_loop_runs_only_if_the_cap_ended_the_loop(cls, parameters, value, passes, reason):
    run = dataflow.run(cls(a, **parameters, on_max_loop=c, name="loop"), "")
    assert (run.value, run.loops["loop"].iterations, run.loops["loop"].exit) == (value, passes, reason)


def test_x_is_passed_by_reference():
    x = object()
    assert ForLoopPipeline([IfElsePipeline(bool, placeholder), SwitchPipeline(id, {})], 2)(x) is x


def test_attributes_are_named_after_the_parameters():
    for cls, parameters, *_ in MEANINGS:
        pipeline = cls(**parameters)
        for name, value in parameters.items():
            assert getattr(pipeline, name.removesuffix("s") if cls is IfElsePipeline else name) is value
    assert SequentialPipeline([a, b]).participants == [a, b]
    assert IfElsePipeline(len, a).participants == [a, placeholder]
    assert SwitchPipeline(len, {1: a}, b).participants == [a, b]
    assert ForLoopPipeline(a, 1).participants == WhileLoopPipeline(a).participants == [a]


def test_a_change_between_two_calls_takes_effect():
    body = [a]
    loop = ForLoopPipeline(body, 1)
    outer = SequentialPipeline([loop])
    assert outer("") == "a"
    loop.max_loop = 2
    assert outer("") == "aa"
    body.append(b)
    assert outer("") == "abab"


def test_the_structure_is_fixed_during_a_call():
    loop = ForLoopPipeline([a, lambda x: setattr(loop, "max_loop", 1) or x], 3)
    assert [loop(""), loop("")] == ["aaa", "a"]


def test_a_subclass_that_overrides_call_is_one_operator():
    class Shouting(ForLoopPipeline):
        def __call__(self, x=None):
            return super().__call__(x).upper()

    class Custom(PipelineBase):
        def __call__(self, x=None):
            return x + "!"

    pipeline = SequentialPipeline([Shouting(a, 2), Custom()])
    assert pipeline("") == "AA!"
    assert [node.label for node in pipeline.compile().nodes.values()] == ["start", "Shouting", "Custom", "end"]


def test_an_exception_reaches_the_caller_with_the_node_and_the_iteration():
    error = KeyError("lost")

    def fragile(x):
        if x == "aaa":
            raise error
        return x

    with pytest.raises(KeyError) as caught:
        ForLoopPipeline([a, fragile], 5, name="tries")("")
    assert caught.value is error
    (note,) = error.__notes__
    assert all(part in note for part in ("fragile", "tries", "2"))


def test_no_operators_at_all():
    with pytest.raises(ValueError, match="No operators provided"):
        pipelines.sequentialpipeline([])


def test_an_empty_body_raises_only_when_reached():
    pipeline = IfElsePipeline(len, [], b)
    assert pipeline("") == "b"
    with pytest.raises(ValueError, match=r"if_body_operators of IfElsePipeline .* is empty"):
        pipeline(">")


@pytest.mark.parametrize("cap", [2.0, "2", None, float("inf")])
def test_a_cap_that_is_no_integer_raises_only_when_reached(cap):
    pipeline = IfElsePipeline(len, ForLoopPipeline(a, cap), b)
    assert pipeline("") == "b"
    with pytest.raises(TypeError, match="max_loop must be an integer"):
        pipeline(">")


def test_an_async_operator_in_a_sync_run():
    async def fetch(x):
        return x

    with pytest.raises(dataflow.DataflowError, match=r"(?s)fetch.*arun"):
        SequentialPipeline([fetch])()
