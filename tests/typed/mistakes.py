"""Each line that ends in `# wrong` has one mistake, which a type checker must report there. It is never run."""

import dataflow as df

from . import domain as d
from .domain import Agent, Draft

loop = df.WhileLoopPipeline(d.write, d.is_poor)


def operators() -> None:
    df.SequentialPipeline[Draft]([d.write, d.shout])  # wrong
    df.SequentialPipeline[Draft]([d.write, d.forget])  # wrong
    df.SequentialPipeline[Draft]([d.review, d.parse])  # wrong
    df.IfElsePipeline[Draft](d.is_good, d.write, d.render)  # wrong
    df.SwitchPipeline[Draft](d.render, {"a": d.write, "b": [d.shout]})  # wrong
    df.ForLoopPipeline[Draft](d.render, 3)  # wrong
    df.ForLoopPipeline[Draft](d.write, 3, on_max_loop=d.shout)  # wrong
    df.WhileLoopPipeline[Draft]([d.write, d.shout], d.is_poor)  # wrong
    df.WhileLoopPipeline(d.forget, d.is_poor)  # wrong
    df.ForLoopPipeline[Draft](lambda x: x.text, 3)  # wrong
    df.Topology[Draft]().add("a", d.shout)  # wrong
    df.Step[Draft](d.render, retries=1)  # wrong
    df.Step[Draft](d.shout, input=d.shout, output=d.amend)  # wrong
    df.ParallelPipeline[Draft]([d.render, d.shout], d.join)  # wrong
    df.MapPipeline(d.write, d.words)  # wrong
    df.MapPipeline(d.parse, d.words, d.join)  # wrong
    df.Ask[Draft](d.shout)  # wrong
    df.SequentialPipeline[Draft]([loop, df.Step(d.shout)])  # wrong
    df.SequentialPipeline([d.write, d.amend])  # wrong
    df.SequentialPipeline([d.write(Draft())])  # wrong


def guards() -> None:
    df.WhileLoopPipeline(d.write, d.is_short)  # wrong
    df.WhileLoopPipeline(d.review, d.is_short)  # wrong
    df.WhileLoopPipeline(d.write, d.is_good)  # wrong
    df.WhileLoopPipeline(d.write, lambda i, x: x.scor < 3)  # wrong
    df.WhileLoopPipeline[Draft]([d.write], lambda i, x: x.scor < 3)  # wrong
    df.ForLoopPipeline(d.shout, 3, d.is_good)  # wrong
    df.ForLoopPipeline(d.write, 3, stall=df.Stall(key=d.shout))  # wrong
    df.WhileLoopPipeline[Draft](lambda x: x, d.is_short)  # wrong
    df.IfElsePipeline[Draft](lambda x: x.scor, d.write)  # wrong
    df.IfElsePipeline[str](d.is_good, d.shout)  # wrong
    df.Topology[Draft]().route("a", lambda x: x.scor, {1: df.END})  # wrong
    df.whilelooppipeline(d.write, d.is_short, Draft())  # wrong
    df.forlooppipeline(d.shout, 3, d.is_good, "a")  # wrong


def inputs() -> None:
    loop("text")  # wrong
    df.run(loop, "text")  # wrong
    df.stream(loop, "text")  # wrong
    df.run_many(loop, ["text"])  # wrong
    df.forlooppipeline(d.write, 3, x="text")  # wrong


async def results(run: df.Run[Draft]) -> None:
    print(run.value.txt)  # wrong
    print(loop(Draft()).txt)  # wrong
    print(df.run(loop, Draft()).value.txt)  # wrong
    print(df.run(df.SequentialPipeline([d.write, d.write]), Draft()).value.txt)  # wrong
    print((await df.arun(df.Step(d.review), Draft())).value.txt)  # wrong
    print(df.resume(loop, "id", store="runs.db").value.txt)  # wrong
    print(df.load_run(loop, "id", store="runs.db").value.txt)  # wrong
    print(df.run_many(loop, [Draft()])[0].value.txt)  # wrong
    print(df.sequentialpipeline([d.write], Draft()).txt)  # wrong
    print(df.ifelsepipeline(d.is_good, d.write, x=Draft()).txt)  # wrong
    print(df.switchpipeline(d.render, {"a": d.write}, x=Draft()).txt)  # wrong
    print(df.MapPipeline(d.parse, d.words)(Draft())[0].txt)  # wrong


async def flows(agent: Agent) -> None:
    d.refine(3)  # wrong
    agent.solve(3)  # wrong
    await agent.asolve(3)  # wrong
    Agent.size(3)  # wrong
    Agent.make(3)  # wrong
    df.run(d.refine, 3)  # wrong
    df.run(agent.solve, 3)  # wrong
    await df.arun(d.fetch, 3)  # wrong
    print(df.run(d.refine, df.Args("a", rounds=1)).value.txt)  # wrong
    print((await df.arun(d.fetch, "a")).value.txt)  # wrong
