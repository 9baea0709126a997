"""Programs that passed `--strict` when every state was `Any`, and must go on passing. They are run too."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NoReturn, TypeVar

import dataflow as df
from dataflow.pipelines.functional import Operators

from . import domain as d
from .domain import Draft

T = TypeVar("T")


def untyped(x):  # type: ignore[no-untyped-def]
    return x


def log(x: T) -> T:
    return x


def give_up(x: object) -> NoReturn:
    raise RuntimeError


def lambdas() -> None:
    assert df.SequentialPipeline([lambda x: x + 1, lambda x: x * 2])(1) + 1
    assert df.SequentialPipeline([lambda x: x.split(), len, str])("a").upper()
    assert df.ForLoopPipeline(lambda x: x + 1, 3, lambda x: x > 2)(0) + 1
    assert df.ForLoopPipeline(lambda x: [*x, 1], 3, lambda x: len(x) > 9, on_max_loop=lambda x: [*x, "no"])([])
    assert df.WhileLoopPipeline(lambda x: {**x, "n": x["n"] + 1}, lambda i, x: x["n"] < 3)({"n": 0})["n"] + 1
    assert df.IfElsePipeline(lambda x: x > 0, lambda x: -x, lambda x: "no")(2) + 1
    assert df.IfElsePipeline(lambda x: x > 0, lambda x: "yes", lambda x: "no")(1).upper()
    assert df.SequentialPipeline([lambda x: x.text, d.shout])(Draft("a")).upper()
    assert df.SequentialPipeline([d.write, lambda x: x.text, d.shout])(Draft()).lower()
    assert df.SequentialPipeline([lambda x: {"n": x, "of": "a"}, lambda x: x["n"] + 1])(1) + 1
    assert df.Step(lambda x: {"n": x + 1, "of": "a"})(1)["n"] + 1
    assert df.WhileLoopPipeline(lambda x: {"n": 3, "of": "a"}, lambda i, x: x["n"] < 3)({"n": 0})["of"].upper()
    assert df.SwitchPipeline(lambda x: x["kind"], {"a": lambda x: x["kind"], "b": [str, len]})({"kind": "a"}).upper()
    assert df.Step(lambda x: x + 1, input=lambda x: x["n"], output=lambda x, n: {**x, "n": n})({"n": 0})["n"]
    assert df.Step(lambda x: x.text)(Draft("a")).upper()
    assert df.ParallelPipeline([lambda x: x + 1, str], lambda x, results: results[0])(1) + 1
    assert df.ParallelPipeline([lambda x: x + 1, [str, len]])(1)[0] + 1
    assert df.MapPipeline(lambda x: x + 1, lambda x: x["all"], lambda x, results: sum(results))({"all": [1]}) + 1
    assert df.MapPipeline(lambda x: x + 1, range)(2)[0] + 1
    assert df.MapPipeline(str, list)([1])[0].upper()
    assert df.run(df.Ask(lambda x: x["q"], lambda x, answer: {**x, "a": answer}), {"q": 1}).questions
    assert df.run(lambda x: x + 1, 1).value + 1
    assert df.whilelooppipeline(lambda x: x + 1, lambda i, x: x < 3, 0) + 1
    assert df.forlooppipeline(lambda x: [*x, 1], 2, x=[])[0] + 1
    assert df.sequentialpipeline([lambda x: x + 1, str], 1).upper()
    assert df.ifelsepipeline(lambda x: x > 0, lambda x: x + 1, x=1) + 1
    assert df.switchpipeline(lambda x: x, {1: lambda x: "one"}, x=1).upper()


def untyped_and_generic_functions() -> None:
    assert df.WhileLoopPipeline(untyped, lambda i, x: i < x.score)(Draft("a")).text
    assert df.run(df.SequentialPipeline([untyped, d.render]), Draft("a")).value.upper()
    assert df.SequentialPipeline([d.write, log])(Draft()).text
    assert df.SequentialPipeline([log])(Draft("a")).text
    assert df.ForLoopPipeline(log, 2)(Draft("a")).text
    assert df.Step(log)(Draft("a")).text
    assert df.Step(partial(d.amend, answer="a"))(Draft()).text
    ordered: df.Step = df.Step(sorted)
    assert ordered([1])[0] + 1
    assert df.Topology().add("a", d.render).edge(df.START, "a").edge("a", df.END)(Draft("a")).upper()


def on_text(x: str) -> int:
    return len(x)


def is_text(x: str | Draft) -> bool:
    return isinstance(x, str)


def changing_types() -> None:
    x = Draft("a b")
    assert df.SequentialPipeline([d.parse, d.write, d.words])("a")[0].upper()
    assert df.SequentialPipeline([d.render])(x).upper()
    assert df.sequentialpipeline([d.parse, d.render], "a").upper()
    assert df.WhileLoopPipeline([d.render, d.shout, d.parse], lambda i, x: i < 2)(x).text
    assert df.ForLoopPipeline(d.render, 1)(x).upper()
    assert df.ForLoopPipeline(d.write, 1, on_max_loop=d.render)(x).upper()
    assert df.forlooppipeline(d.write, 1, x=x, on_max_loop=[d.render, d.shout]).upper()
    assert df.ForLoopPipeline(d.write, 9, d.is_good, on_max_loop=give_up)(x).text
    either: int | str = df.IfElsePipeline(is_text, on_text, d.render)(x)
    assert either
    assert df.SwitchPipeline(type, {str: d.parse, Draft: d.write})("a").text
    assert df.SwitchPipeline(bool, {True: Draft}, [str, len])("a").text
    assert df.SequentialPipeline((d.parse, d.render))("a").upper()
    assert df.Step([d.render, on_text], retries=1)(x) + 1
    assert df.MapPipeline([d.parse, d.render], d.words)(x)[0].upper()
    assert df.SequentialPipeline([df.Step(d.parse), df.ForLoopPipeline(d.write, 2), df.Step(d.render)])("a").upper()


def copy(x: Mapping[str, int]) -> dict[str, int]:
    return dict(x)


def halve(x: list[float]) -> list[float]:
    return [n / 2 for n in x]


def flip(x: Literal["a", "b"]) -> Literal["a", "b"]:
    return "b" if x == "a" else "a"


def inputs() -> None:
    wide: Mapping[str, int] = {"n": 1}
    assert df.ForLoopPipeline(copy, 2)(wide).pop("n")
    assert df.SequentialPipeline([copy, copy])(wide).pop("n")
    assert df.forlooppipeline(copy, 2, x=wide).pop("n")
    assert df.ForLoopPipeline(d.reply, 2)(None).score == 0
    assert df.run(df.SequentialPipeline([d.reply, d.reply])).value.score == 0
    assert df.forlooppipeline(d.reply, 2).score == 0
    tally = df.ForLoopPipeline(d.count, 2)
    assert tally({"n": 0})["n"] + df.run(tally, {"n": 0}).value["n"] + df.run_many(tally, [{"n": 0}])[0].value["n"]
    assert df.forlooppipeline(d.count, 2, x={"n": 0})["n"]
    assert list(df.stream(tally, {"n": 0}))
    assert df.run(df.Step(halve), [1]).value
    assert df.Step(flip)("a")


class Own(df.PipelineBase):
    def __call__(self, x: dict[str, int] | None = None) -> dict[str, int]:
        return x or {}


class Thrice(df.ForLoopPipeline):
    def __init__(self, body: Operators) -> None:
        super().__init__(body, 3)


class Named(df.SequentialPipeline):
    label = "mine"


def start(target: object, either: df.PipelineBase | df.Graph, x: str) -> df.Run:
    df.run(either, x)
    return df.run(target, x)


def build(body: Operators, after: Operators | None, merge: Callable[[Any, Any], Any] | None) -> list[df.PipelineBase]:
    loop: df.WhileLoopPipeline = df.WhileLoopPipeline(body, on_max_loop=after)
    df.SequentialPipeline(body if isinstance(body, Sequence) else [body])
    loop.loop_body_operators = [d.render, d.parse]
    return [
        loop,
        df.ForLoopPipeline(d.write, 1, on_max_loop=after),
        df.Step(body, output=merge),
        df.ParallelPipeline([body], merge),
        df.MapPipeline(body, d.words, merge),
        df.MapPipeline(d.shout, d.words, merge),
        df.Ask(d.render, merge),
    ]


def nested() -> None:
    loose, typed, x = df.Step(untyped), df.Step(d.write), Draft("a")
    assert df.ParallelPipeline([loose, loose], lambda x, results: {**x, "all": results})({"n": 1})["n"]
    assert df.ParallelPipeline([typed, typed], lambda x, results: x.text)(x).upper()
    assert df.ForLoopPipeline(loose, 2, lambda x: x.score)(x).text
    assert df.WhileLoopPipeline(typed, lambda i, x: x.score < 2)(x).text
    assert df.ForLoopPipeline([loose, typed], 2, lambda x: x.score)(x).text
    assert df.IfElsePipeline(lambda x: x.score, typed, loose)(x).text
    assert df.MapPipeline(loose, d.words, lambda x, results: x.text)(x).upper()
    assert df.run(df.Step(loose, retries=1), x).value.text
    maybe = [x, None]
    assert df.run(df.Step(d.reply), maybe[0]).value.text + typed(maybe[0]).text
    assert df.run(df.SequentialPipeline([d.reply, typed]), maybe[1]).value.text
    assert df.run(df.Step(d.reply), None).value.score == 0
    assert list(map(typed, [x]))


def annotations() -> None:
    assert df.run(Own(), {"n": 1}).value["n"]
    assert Thrice(d.write)(Draft()).score
    assert Named([d.parse, d.render]).label
    step = df.Step(d.shout)
    assert start(step, step.compile(), "a").value.upper()
    assert df.run(step.compile(), "a").value.upper()
    assert build(d.write, None, None)
