"""Stored runs beside LangGraph's SQLite saver, both in WAL mode with `synchronous = FULL`.

pip install langgraph langgraph-checkpoint-sqlite && python benchmarks/stored.py

Times are by the wall clock, since waiting for the disk is the point. The files go to the temporary folder
(set TMPDIR), where LangGraph's history needs over 2 GB.
"""

import asyncio
import operator
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypedDict

from measuring import table

import dataflow


def message():
    return {"role": "assistant", "content": os.urandom(512).hex()}


def count(x):
    x["n"] += 1
    return x


def talk(x):
    x["messages"].append(message())
    return count(x)


def with_for(path, steps, talks):
    loop = dataflow.ForLoopPipeline(talk if talks else count, steps)
    return dataflow.run(loop, {"n": 0, "messages": []}, store=path).value


def with_while(path, steps, talks):
    loop = dataflow.WhileLoopPipeline(talk if talks else count, lambda i, x: x["n"] < steps)
    return dataflow.run(loop, {"n": 0, "messages": []}, store=path).value


def with_calling_guard(path, steps, talks):
    loop = dataflow.WhileLoopPipeline(talk if talks else count, lambda i, x: x.get("n") < steps)
    return dataflow.run(loop, {"n": 0, "messages": []}, store=path).value


def with_langgraph(path, steps, talks):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    class State(TypedDict):
        n: int
        messages: Annotated[list, operator.add]

    graph = StateGraph(State)
    graph.add_node("step", lambda state: {"n": state["n"] + 1, **({"messages": [message()]} if talks else {})})
    graph.add_edge(START, "step").add_conditional_edges("step", lambda state: "step" if state["n"] < steps else END)
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        config = {"configurable": {"thread_id": "1"}, "recursion_limit": steps + 1}
        app = graph.compile(checkpointer=SqliteSaver(connection))
        return app.invoke({"n": 0, "messages": []}, config, durability="sync")


CONTENDERS = {
    "for loop": with_for,
    "while loop": with_while,
    "while loop whose guard makes a call": with_calling_guard,
    "LangGraph": with_langgraph,
}


def measure(contender, steps, talks):
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        x = contender(Path(folder, "runs.db"), steps, talks)
        seconds = time.perf_counter() - start
        assert (x["n"], len(x["messages"])) == (steps, steps * talks)
        return seconds, sum(file.stat().st_size for file in Path(folder).iterdir())


def compare(title, steps, talks, rounds):
    results = [{name: measure(run, steps, talks) for name, run in CONTENDERS.items()} for _ in range(rounds)]
    best = {name: min(result[name] for result in results) for name in CONTENDERS}
    rows = [
        [name, f"{seconds / steps * 1e3:.2f}", f"{best['LangGraph'][0] / seconds:.1f}", f"{size / 1e6:,.2f}"]
        for name, (seconds, size) in best.items()
    ]
    table(title, ["", "ms a step", "times faster than LangGraph", "MB"], rows)


async def crowd(runs=1_000, steps=3):
    async def wait(x):
        await asyncio.sleep(0.01)
        return x + 1

    loop = dataflow.ForLoopPipeline(wait, steps)
    with TemporaryDirectory() as folder:
        path = Path(folder, "runs.db")
        start = time.perf_counter()
        ends = await asyncio.gather(*(dataflow.arun(loop, n, store=path) for n in range(runs)), return_exceptions=True)
        seconds = time.perf_counter() - start
        right = sum(getattr(end, "value", None) == n + steps for n, end in enumerate(ends))
        errors = sum(isinstance(end, BaseException) for end in ends)
        done = sum(info.status == "done" for info in dataflow.list_runs(path))
    heads = ["right results", "stored as done", "errors", "seconds"]
    table(
        f"{runs:,} async runs of {steps} steps at once on one store", heads, [[right, done, errors, f"{seconds:.1f}"]]
    )


if __name__ == "__main__":
    compare("500 steps that each add 1 to a counter", 500, False, rounds=7)
    compare("2,000 steps that each add a 1 KB message", 2_000, True, rounds=2)
    asyncio.run(crowd())
