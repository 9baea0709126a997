"""Typed programs, in which a checker must find nothing and infer what `assert_type` says. They are run too."""

from typing import Any, TypeVar, assert_type

import dataflow as df

from . import domain as d
from .domain import Agent, Draft

T = TypeVar("T")


def inferred() -> None:
    x = Draft("a b")
    assert_type(df.SequentialPipeline([d.write, d.reply])(x), Draft)
    assert_type(df.IfElsePipeline(d.is_good, d.write, [d.write, d.write])(x), Draft)
    assert_type(df.SwitchPipeline(d.render, {"a": d.write}, d.write)(x), Draft)
    assert_type(df.ForLoopPipeline(d.reply, 2, d.is_good)(), Draft)
    assert_type(df.WhileLoopPipeline(d.write, lambda i, x: x.score < 3, stall=df.Stall(key=d.render))(x), Draft)
    assert_type(df.WhileLoopPipeline([d.write], d.is_poor, max_loop=2, on_max_loop=d.write)(x), Draft)
    assert_type(df.Step(d.render, retries=1)(x), str)
    assert_type(df.Step(d.parse, input=d.render)(x), Draft)
    assert_type(df.Step(d.shout, input=d.render, output=d.amend)(x), Draft)
    assert_type(df.ParallelPipeline([d.render, d.write])(x), list[Any])
    assert_type(df.ParallelPipeline([d.render, d.render], d.join)(x), Draft)
    assert_type(df.MapPipeline(d.shout, d.words)(x), list[str])
    assert_type(df.MapPipeline(d.shout, d.words, d.join)(x), Draft)
    assert_type(df.whilelooppipeline(d.write, d.is_poor, x), Draft)
    assert_type(df.run(df.Ask(d.render, d.amend), x), df.Run[Draft])
    assert_type(df.run(df.Ask(d.render), x), df.Run[Any])
    assert_type(df.run_many(df.Step(d.render), [x]), list[df.Run[str]])


def explicit() -> None:
    loop = df.WhileLoopPipeline[Draft](
        [d.write, lambda x: Draft(x.text, x.score), df.SequentialPipeline([d.render, d.parse]), df.placeholder],
        lambda i, x: i < 2,
        stall=df.Stall[Draft](key=lambda x: x.score, then=d.write),
    )
    team = df.Topology[Draft]().add("a", loop).edge(df.START, "a").route("a", lambda x: x.score, {}, df.END)
    assert_type(df.run(team, Draft()), df.Run[Draft])
    assert_type(df.Step[Draft, str](d.render)(Draft()), str)
    assert_type(df.Step[Draft](d.shout, input=lambda x: x.text, output=lambda x, text: Draft(text))(Draft()), Draft)
    assert_type(df.MapPipeline[Draft](d.shout, lambda x: x.text.split(), d.join)(Draft()), Draft)
    changing: df.SequentialPipeline[str, list[str]] = df.SequentialPipeline([d.parse, d.words])
    assert_type(changing("a"), list[str])


class Twice(df.ForLoopPipeline[T]):
    def __init__(self, body: df.PipelineBase[T]) -> None:
        super().__init__(body, 2)


class Render(df.PipelineBase[Draft, str]):
    def __call__(self, x: Draft | None = None) -> str:
        return x.text if x else ""


def subclasses() -> None:
    assert_type(Twice[Draft](df.Step(d.write))(Draft()), Draft)
    assert_type(df.run(Render(), Draft()).value, str)


def flows() -> None:
    agent = Agent()
    assert_type(d.refine("a", rounds=1), Draft)
    assert_type(agent.solve("a"), int)
    assert_type(Agent.solve(agent, "a"), int)
    assert_type(Agent.make("a"), int)
    assert_type(agent.make("a"), int)
    assert_type(Agent.size("a"), int)
    assert_type(agent.size("a"), int)
    assert_type(df.run(d.refine, "a"), df.Run[Draft])
    assert_type(df.run(d.refine, df.Args("a", rounds=1)), df.Run[Draft])
    assert_type(df.run(agent.solve, "a"), df.Run[int])
    assert_type(df.run(Agent.make, "a"), df.Run[int])
    assert_type(df.run_many(d.refine, [df.Args("a", 1)]), list[df.Run[Draft]])
    assert_type(df.Step(d.refine)("a"), Draft)


async def awaited() -> None:
    loop = df.WhileLoopPipeline([d.write, d.review], d.is_judged_poor)
    run = await df.arun(df.WhileLoopPipeline[Draft]([d.write, d.review], d.is_judged_poor), Draft())
    assert_type(run, df.Run[Draft])
    assert_type(await df.aresume(df.Step(d.review), await df.arun(df.Step(d.review), Draft())), df.Run[Draft])
    assert (await df.arun(loop, Draft())).value.score == 3
    assert_type(await d.fetch("a"), Draft)
    assert_type(await Agent().asolve("a"), int)
    assert_type(await df.arun(d.fetch, "a"), df.Run[Draft])
    assert_type(await df.arun(Agent().asolve, "a"), df.Run[int])
    assert_type(await df.arun(df.SequentialPipeline([d.review, d.review]), Draft()), df.Run[Draft])
    assert_type(await df.arun(d.fetch, df.Args("a")), df.Run[Draft])
    assert_type(await df.arun(df.Step(d.fetch), "a"), df.Run[Draft])
