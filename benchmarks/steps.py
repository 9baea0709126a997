"""The cost of a step, on a while loop of two trivial operators, and of `import dataflow`.

pip install pocketflow langgraph burr && python benchmarks/steps.py
"""

import subprocess
import sys
from typing import TypedDict

from measuring import best_of, table

import dataflow


def write(x):
    return x + 1


def review(x):
    return x


def by_hand(passes):
    def more(i, x):
        return i < passes

    def loop(x=0):
        i = 0
        while more(i, x):
            x = write(x)
            x = review(x)
            i += 1
        return x

    return loop


def pipeline(passes):
    return dataflow.WhileLoopPipeline([write, review], lambda i, x: i < passes)


def called(passes):
    return lambda: pipeline(passes)(0)


def run(passes):
    return lambda: dataflow.run(pipeline(passes), 0).value


def pocketflow(passes):
    from pocketflow import Flow, Node

    class Write(Node):
        def post(self, shared, prepared, result):
            shared["x"] = write(shared["x"])

    class Review(Node):
        def post(self, shared, prepared, result):
            shared["x"] = review(shared["x"])
            shared["i"] += 1
            return "again" if shared["i"] < passes else "done"

    first, second = Write(), Review()
    first >> second
    second - "again" >> first
    second - "done" >> Node()

    def loop():
        shared = {"x": 0, "i": 0}
        Flow(first).run(shared)
        return shared["x"]

    return loop


def langgraph(passes):
    from langgraph.graph import END, START, StateGraph

    class State(TypedDict):
        x: int
        i: int

    graph = StateGraph(State)
    graph.add_node("write", lambda state: {"x": write(state["x"])})
    graph.add_node("review", lambda state: {"x": review(state["x"]), "i": state["i"] + 1})
    graph.add_edge(START, "write").add_edge("write", "review")
    graph.add_conditional_edges("review", lambda state: "write" if state["i"] < passes else END)
    app = graph.compile()
    return lambda: app.invoke({"x": 0, "i": 0}, {"recursion_limit": 2 * passes + 1})["x"]


def steps():
    # Slower contenders get fewer passes, so that each turn takes about as long.
    plan = {
        "hand-written": (by_hand, 50_000),
        "`p(x)`": (called, 20_000),
        "`dataflow.run`": (run, 20_000),
        "PocketFlow": (pocketflow, 1_500),
        "LangGraph": (langgraph, 50),
    }
    loops = {name: make(passes) for name, (make, passes) in plan.items()}
    for name, loop in loops.items():
        assert loop() == plan[name][1], name
    cost = {name: seconds / (2 * plan[name][1]) for name, seconds in best_of(100, loops).items()}
    ours = ["`p(x)`", "`dataflow.run`"]
    rows = [
        [name, f"{each * 1e9:,.0f}", f"{each / cost['hand-written']:,.1f}", *(f"{each / cost[us]:,.1f}" for us in ours)]
        for name, each in cost.items()
    ]
    table("A step", ["", "ns", "times hand-written", *(f"times {us}" for us in ours)], rows)


def imports():
    script = "import time; start = time.process_time(); import {}; print(time.process_time() - start)"
    best = {"dataflow": float("inf"), "burr.core": float("inf")}
    for _ in range(10):
        for module in best:
            best[module] = min(
                best[module], float(subprocess.check_output([sys.executable, "-c", script.format(module)]))
            )
    rows = [[module, f"{seconds * 1e3:.0f}", f"{seconds / best['burr.core']:.2f}"] for module, seconds in best.items()]
    table("Import", ["", "ms", "times Burr's core"], rows)


if __name__ == "__main__":
    steps()
    imports()
