"""Memory against the number of passes, and compile time against the number of nodes.

python benchmarks/scaling.py
"""

import gc
import tracemalloc
from itertools import pairwise

from measuring import best_of, table

import dataflow


def step(x):
    return x


def peak(call, passes):
    loop = dataflow.WhileLoopPipeline([step, step], lambda i, x: i < passes)
    tracemalloc.start()
    call(loop)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return most


def memory():
    rows = []
    for name, call in {"`p(x)`": lambda loop: loop(), "`dataflow.run`": dataflow.run}.items():
        peak(call, 10)
        few, many = peak(call, 1_000), peak(call, 1_000_000)
        rows.append([name, f"{few:,}", f"{many:,}", f"{many / few:.2f}"])
    table("Peak bytes allocated", ["", "1,000 passes", "1,000,000 passes", "ratio"], rows)


def sequence(nodes):
    return dataflow.SequentialPipeline([step] * nodes)


def loops(nodes):
    return dataflow.SequentialPipeline([dataflow.ForLoopPipeline([step, step], 3, step) for _ in range(nodes // 4)])


def ring(nodes):
    names = [f"node{number}" for number in range(nodes)]
    topology = dataflow.Topology().edge(dataflow.START, names[0])
    for name in names:
        topology.add(name, step)
    for name, following in pairwise(names):
        topology.edge(name, following)
    return topology.route(names[-1], step, {True: names[0]}, dataflow.END)


def compiling():
    sizes = [500, 5_000, 50_000]
    rows = []
    for name, make in {"one sequence": sequence, "loops in a row": loops, "a topology in a ring": ring}.items():
        compilers = {size: make(size).compile for size in sizes}
        for collector, switch in ("off", gc.disable), ("on", gc.enable):
            switch()
            each = [seconds / size for size, seconds in best_of(3, compilers).items()]
            rows.append([name, collector, *(f"{seconds * 1e6:.0f}" for seconds in each), f"{each[-1] / each[0]:.1f}"])
    table(
        "Microseconds to compile a node",
        ["", "garbage collector", *(f"{size:,} nodes" for size in sizes), "largest / smallest"],
        rows,
    )


if __name__ == "__main__":
    memory()
    compiling()
