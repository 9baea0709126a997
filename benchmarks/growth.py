"""How the cost of a stored run grows with its size. Ten times the work should take about ten times as long.

python benchmarks/growth.py

Times are of the CPU, so that waiting for the disk, which is the same for every step, does not hide the growth.
"""

import os
import time
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import pydantic
from measuring import table

import dataflow


class Message(pydantic.BaseModel):
    """As many fields as a LangChain message has."""

    content: str
    role: str = "assistant"
    name: str | None = None
    id: str | None = None
    metadata: dict = {}
    tool_calls: list = []


def plain(content):
    return {"role": "assistant", "content": content}


def model(content):
    return Message(content=content)


def chat(kind, make):
    """Each step reads the last message and adds one."""

    def talk(x):
        x["last"] = str(x["messages"][-1])[:20]
        x["messages"].append(make(os.urandom(64).hex()))
        return x

    return lambda size: (dataflow.ForLoopPipeline(talk, size), {"messages": kind([make("")])})


def mapping(wrap, items):
    def case(size):
        each = dataflow.MapPipeline(lambda item: {"id": item["id"], "summary": item["text"][::-1]}, items)
        return each, wrap([{"id": n, "text": os.urandom(64).hex()} for n in range(size)])

    return case


CASES = {
    "`list` of dicts": (chat(list, plain), 1_000),
    "`list` of models": (chat(list, model), 500),
    "`TrackedList` of dicts": (chat(dataflow.TrackedList, plain), 2_000),
    "`TrackedList` of models": (chat(dataflow.TrackedList, model), 2_000),
    "Map over `x`": (mapping(list, list), 1_000),
    'Map over `x["items"]`': (mapping(lambda items: {"items": items}, lambda x: x["items"]), 1_000),
}


def measure(case, size):
    """Return the seconds to run, and to load the run again."""
    pipeline, x = case(size)
    with TemporaryDirectory() as folder:
        path = Path(folder, "runs.db")
        start = time.process_time()
        run = dataflow.run(pipeline, x, store=path)
        middle = time.process_time()
        loaded = dataflow.load_run(pipeline, run.id, store=path)
        end = time.process_time()
    assert loaded.value == run.value
    return middle - start, end - middle


def row(name, case, size):
    measure(case, 10)
    # The small runs go on both sides of the large one, and are as much work, so a busy machine slows both alike.
    before = [measure(case, size) for _ in range(5)]
    large = measure(case, size * 10)
    after = [measure(case, size) for _ in range(5)]
    small = map(mean, zip(*before, *after, strict=True))
    run, load = ([f"{a:.2f}", f"{b:.2f}", f"{b / a:.0f}"] for a, b in zip(small, large, strict=True))
    return [name, f"{size:,}", *run, *load]


if __name__ == "__main__":
    heads = ["", "n", "Run n: s", "Run 10 n: s", "Ratio", "Load n: s", "Load 10 n: s", "Ratio"]
    table("n steps or items, and ten times as many", heads, (row(name, *case) for name, case in CASES.items()))
